"""What became of one labelled image, as an entry that a worker can journal."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil.evaluation import cover, published
from streetveil.evaluation.matching import match
from streetveil.evaluation.slices import LEAST_WIDTH_PX, lights_of
from streetveil.geometry.boxes import pieces_in_picture, sides
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import KINDS
from streetveil.labels.truth import LabelledImage
from streetveil.protos.columns import candidates_of
from streetveil.protos.records_pb2 import Frame
from streetveil.redaction import raster
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import detection_entries
from streetveil.storage.journal import Entry

ABSENT_SCORE = -1
"""Replaces NaN, which JSON lacks, in an entry's "network_scores"."""


def counted(image: LabelledImage) -> raster.Flags:
    is_ignored = np.array([label.is_ignored for label in image.labels], bool)
    return np.asarray((sides(image.boxes)[:, 0] >= LEAST_WIDTH_PX) & ~is_ignored)


def score_frame(
    image: LabelledImage, rgb: NDArray[np.uint8], frame: Frame, policy: Policy, kinds: Collection[str]
) -> Entry:
    """Cover is by the regions that `redact` would paint. Curves are for `kinds`."""
    page = frame.pages[0]
    found = _select_classes(candidates_of(page), kinds)
    mask, levels = cover.destroyed_mask(frame, policy), cover.level_map(found, page, policy)
    outlines = [one.get("outline") for one in detection_entries(found, page, 0, policy)[0]]
    masks = [label.polygons for label in image.labels]
    return {
        "covered": cover.covered_shares(mask, image.boxes, masks).tolist(),
        "lights": lights_of(rgb, image.boxes),
        "area": float(mask.mean()),
        "levels": cover.covering_levels(levels, image.boxes, masks).tolist(),
        "level_shares": list(cover.level_shares(levels).items()),
        **({"outlines": outlines, "size": (page.width, page.height)} if policy.shape == "mask" else {}),
        **match_detections(image, frame, kinds),
    }


def match_detections(image: LabelledImage, frame: Frame, kinds: Collection[str]) -> Entry:
    """Returns the candidates of `kinds`, clipped to the image, as columns, with the label that each matches."""
    page = frame.pages[0]
    candidates = _select_classes(candidates_of(page), kinds)
    pieces, rows = pieces_in_picture(candidates.boxes, page.width, page.height, page.wraps)
    candidates = candidates[rows].with_boxes(pieces)
    return {
        "boxes": candidates.boxes.round(2).tolist(),
        "scores": candidates.scores.tolist(),
        "network_scores": np.nan_to_num(candidates.network_scores, nan=ABSENT_SCORE).tolist(),
        "kinds": candidates.kinds.tolist(),
        "matches": match(candidates, image.boxes, image.kinds, ~counted(image)).tolist(),
    }


def _select_classes(candidates: Candidates, kinds: Collection[str]) -> Candidates:
    return candidates[np.isin(candidates.kinds, [KINDS.index(kind) for kind in kinds])]


def score_output(image: LabelledImage, rgb: NDArray[np.uint8], output_path: Path | None) -> Entry:
    output = published.read_output(output_path, rgb)
    return {
        "covered": published.destroyed_shares(rgb, output, image.boxes).tolist(),
        "lights": lights_of(rgb, image.boxes),
        "area": published.changed_share(rgb, output),
    }
