"""Completes plates of two lines, of which the network is often sure of one line only."""

import numpy as np

from streetveil.geometry.boxes import overlapping_pairs
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import KINDS

_SURE_SCORE = 0.5
_WIDEST_LINE_ASPECT = 3
_READABLE_LINE_PX = 24
_SAME_COLUMNS_IOU = 0.65
_LINE_GAP_SHARE = 0.15
# The faint candidate may span both lines.
_TALLEST_OTHER_LINE = 2


def with_other_lines(found: Candidates) -> Candidates:
    """Stretches each sure, short plate over any candidate, however faint, that is stacked on it."""
    (plates,) = np.nonzero(found.kinds == KINDS.index("plate"))
    boxes = found.boxes[plates]
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    pairs = overlapping_pairs(boxes + np.outer(heights, [0, -1, 0, 1]) * _LINE_GAP_SHARE, np.zeros_like(plates))
    line, other = np.concatenate(pairs), np.concatenate(pairs[::-1])
    shared = np.minimum(boxes[line, 2], boxes[other, 2]) - np.maximum(boxes[line, 0], boxes[other, 0])
    is_stacked = shared >= _SAME_COLUMNS_IOU * (widths[line] + widths[other] - shared)
    is_stacked &= heights[other] <= _TALLEST_OTHER_LINE * heights[line]
    is_line = (found.detector_scores[plates] >= _SURE_SCORE) & (widths < _WIDEST_LINE_ASPECT * heights)
    is_line &= widths >= _READABLE_LINE_PX
    line, other = line[is_stacked & is_line[line]], other[is_stacked & is_line[line]]
    stretched = found.boxes.copy()
    np.minimum.at(stretched[:, 1], plates[line], boxes[other, 1])
    np.maximum.at(stretched[:, 3], plates[line], boxes[other, 3])
    return found.with_boxes(stretched)
