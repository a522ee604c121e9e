"""Model-labels head and plate masks with Segment Anything, from face and plate boxes.

python -m benchmarks.mask_labels BOXES.json MASKS.json; needs torch and transformers.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from streetveil.geometry.boxes import areas, centres, sides
from streetveil.geometry.outlines import area_of, bounds_of, enclosing, ovals_of, to_pixels
from streetveil.labels.pictures import labelled_rgb
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import Label, LabelledImage, flat
from streetveil.labels.writing import write_labels

MODEL = "facebook/sam-vit-base"
SIDE_PX, CROPS_ACROSS = 1024, 6
"""The encoder's cost is fixed, so it is given a mosaic of crops."""
CROP_PX = SIDE_PX // CROPS_ACROSS
CROP_TIMES = {"face": 2.1, "plate": 1.3}
PROMPTS = {
    "face": [(-0.4, -0.42), (1.4, 1.02), (0.5, 0.6), (0.5, -0.04)],
    "plate": [(0, 0), (1, 1), (0.5, 0.5), (0.5, 0.5)],
}
"""In fractions of the label's box: two corners, and two points that belong to the object."""
LIKELY_AREAS = {"face": (1.0, 2.3), "plate": (0.45, 1.2)}
"""Beside the box's. A mask outside these has missed the hair, or taken in the background."""
LEAST_SOLIDITY, LEAST_WIDTH_PX = 0.82, 24
MEAN, DEVIATION = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


def masked(model: Any, boxed: Sequence[tuple[LabelledImage, Label]]) -> Iterator[Label | None]:
    mosaic, scales, shifts = np.zeros((SIDE_PX, SIDE_PX, 3), np.uint8), [], []
    for number, (image, label) in enumerate(boxed):
        box, (y, x) = np.array(label.box), np.multiply(divmod(number, CROPS_ACROSS), CROP_PX)
        scale = CROP_PX / (sides(box).max() * CROP_TIMES[label.kind])
        shift = CROP_PX / 2 - scale * centres(box)
        rgb = cv2.GaussianBlur(labelled_rgb(image), (0, 0), 0.4 / scale) if scale < 0.6 else labelled_rgb(image)
        warp = np.column_stack([np.eye(2) * scale, shift + (scale - 1) / 2])
        mosaic[y : y + CROP_PX, x : x + CROP_PX] = cv2.warpAffine(rgb, warp, (CROP_PX, CROP_PX), flags=cv2.INTER_CUBIC)
        scales.append(scale)
        shifts.append(shift + np.array([x, y]))
    prompts = np.array([to_pixels(np.array(PROMPTS[label.kind]), np.array(label.box)) for _, label in boxed])
    given = torch.tensor(prompts * np.array(scales)[:, None, None] + np.array(shifts)[:, None]).float()[None]
    with torch.no_grad():
        answer = model(
            pixel_values=torch.tensor((mosaic - MEAN) / DEVIATION).permute(2, 0, 1)[None].bfloat16(),
            input_boxes=given[:, :, :2].flatten(2),
            input_points=given[:, :, 2:],
            input_labels=torch.ones(1, len(boxed), 2, dtype=torch.long),
            multimask_output=False,
        )
    for (_, label), logits, scale, shift in zip(boxed, answer.pred_masks[0, :, 0], scales, shifts, strict=True):
        yield _judged(label, cv2.resize(logits.float().numpy(), (SIDE_PX, SIDE_PX)) > 0, scale, shift)


def _judged(label: Label, mask: NDArray[np.bool_], scale: float, shift: NDArray[Any]) -> Label | None:
    box = np.array(label.box)
    mask[round(scale * (box[3] + 0.02 * sides(box)[1]) + shift[1]) :] = False
    opened = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    if not (borders := cv2.findContours(opened, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]):
        return None
    points = (max(borders, key=cv2.contourArea)[:, 0] + 0.5 - shift) / scale
    is_face, (least, most) = label.kind == "face", LIKELY_AREAS[label.kind]
    outline = enclosing(np.vstack([points, ovals_of(box)]) if is_face else points)
    if not (least < area_of(outline) / areas(box) < most and area_of(points) > LEAST_SOLIDITY * area_of(outline)):
        return None
    return Label("head" if is_face else "plate", tuple(bounds_of(outline).tolist()), polygons=flat([outline]))


def main(boxes: Path, masks: Path) -> None:
    import transformers

    model = transformers.SamModel.from_pretrained(MODEL, dtype=torch.bfloat16)
    images = read_labels([boxes]).images
    boxed = (
        (image, label)
        for image in images
        for label in tuple(image.labels)
        if label.kind in PROMPTS and not label.is_ignored and label.box[2] - label.box[0] >= LEAST_WIDTH_PX
    )
    while some := list(itertools.islice(boxed, CROPS_ACROSS**2)):
        for (image, label), mask in zip(some, masked(model, some), strict=True):
            if mask:
                image.labels = [*(one for one in image.labels if one is not label or mask.kind == "head"), mask]
        with_masks = [replace(one, sought=frozenset()) for one in images if any(its.polygons for its in one.labels)]
        write_labels(masks, with_masks, f"Masks model-labelled by {MODEL}")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
