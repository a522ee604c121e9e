"""Decides from the coarse passes which cells deserve a look at native size."""

from collections.abc import Mapping

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import pieces_in_picture
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DEFAULT_KINDS
from streetveil.models.blankness import Blankness
from streetveil.models.tiling import CELL_PX, Cells, all_cells

_HINTED_BELOW_PX = CELL_PX


def wanted_cells(
    gate_scores: Mapping[int, NDArray[np.float32]],
    threshold: float,
    hints: Candidates,
    blankness: Blankness,
    size: tuple[int, int],
    wraps: bool,
) -> Cells:
    """Cells where a gate, or a faint face or plate, shows any sign of a subject; `size` is (width, height).

    `gate_scores` has a map for each coarse pass, keyed by the pixels that one of its scores stands for.
    """
    wanted = ~all_cells(*size)
    rows, columns = wanted.shape
    for score_px, scores in gate_scores.items():
        is_open = np.zeros((rows * CELL_PX // score_px, columns * CELL_PX // score_px), np.uint8)
        is_open[: scores.shape[0], : scores.shape[1]] = scores >= threshold
        wanted |= cv2.resize(is_open * 255, (columns, rows), interpolation=cv2.INTER_AREA) > 0
    is_small = (hints.boxes[:, 2:] - hints.boxes[:, :2]).max(1) < _HINTED_BELOW_PX
    pieces, _ = pieces_in_picture(hints.boxes[is_small & (hints.kinds < len(DEFAULT_KINDS))], *size, wraps)
    left, top, right, bottom = (pieces // CELL_PX).astype(np.intp).clip(0, [columns - 1, rows - 1] * 2).T
    for row in (top, bottom):
        wanted[row, left] = wanted[row, right] = True
    corners = np.argwhere(wanted)[:, ::-1] * float(CELL_PX)
    wanted[np.nonzero(wanted)] = ~blankness.is_blank(np.hstack([corners, corners + CELL_PX]))
    return wanted
