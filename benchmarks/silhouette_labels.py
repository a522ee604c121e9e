"""Cuts head masks from the person outlines of a set of labels, at the neck. Plate masks pass through.

python -m benchmarks.silhouette_labels OUTLINES.json MASKS.json
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from streetveil.geometry.outlines import bounds_of, enclosing, polygons_of
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import Label, flat
from streetveil.labels.writing import write_labels

LEAST_HEIGHT_PX = 56
ROWS = 400
"""An outline is drawn this high, and the other lengths are in its rows."""
NECK_ROWS, HEAD_WIDTHS = (46, 66), (32, 70)


def head_of(person: Label) -> Label | None:
    """None unless the outline is of someone upright and whole, whose top is about as wide as a head."""
    left, top, right, bottom = person.box
    if not person.polygons or bottom - top < max(LEAST_HEIGHT_PX, 1.4 * (right - left)):
        return None
    scale = ROWS / (bottom - top)
    drawn = np.zeros((ROWS, round((right - left) * scale) + 1), np.uint8)
    for polygon in person.polygons:
        cv2.fillPoly(drawn, [np.rint((np.reshape(polygon, (-1, 2)) - [left, top]) * scale).astype(np.int32)], (1,))
    widths = drawn.sum(1)
    neck = NECK_ROWS[0] + int(widths[slice(*NECK_ROWS)].argmin())
    pieces = polygons_of(drawn[: neck + 4])
    if len(pieces) != 1 or not HEAD_WIDTHS[0] < np.ptp(pieces[0][:, 0]) < HEAD_WIDTHS[1]:
        return None
    outline = enclosing(pieces[0] / scale + [left, top])
    return Label("head", tuple(bounds_of(outline).tolist()), polygons=flat([outline]))


def main(outlines: Path, masks: Path) -> None:
    images = []
    for image in read_labels([outlines]).images:
        heads = [(label, head_of(label)) for label in image.labels if label.kind == "person"]
        labels = [one for person, head in heads if head for one in (replace(person, polygons=()), head)]
        if labels := labels + [label for label in image.labels if label.kind == "plate"]:
            images.append(replace(image, labels=labels, sought=frozenset()))
    write_labels(masks, images, "Head masks cut by rule from person outlines")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
