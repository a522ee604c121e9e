"""How the picture moves from one frame to the next, measured while both are at hand."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, centres

type Grey = NDArray[np.uint8]

_GRID = np.stack(np.meshgrid((np.arange(8) + 0.5) / 8, (np.arange(5) + 0.5) / 5), -1).reshape(-1, 2)
_LEAST_TEXTURED_SHARE = 0.25
_WINDOW_PX, _PYRAMID_LEVELS = 16, 3
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.05)
_SEAM_PX = 64
_THUMBNAIL = (32, 18)
_FLAT_LEVELS, _CHANGED_LEVELS = 3, 10


class Motion(NamedTuple):
    steps: NDArray[np.float32]
    """(boxes, 2): how far right and down each has moved."""
    shift: NDArray[np.float32]
    """The same for the picture as a whole."""
    change: float
    """0 for the same scene, and near 1 for another."""


def no_motion(boxes: Boxes) -> Motion:
    return Motion(np.zeros((len(boxes), 2), np.float32), np.zeros(2, np.float32), 0)


def measure(before: Grey, after: Grey, boxes: Boxes, size: tuple[int, int], wraps: bool) -> Motion:
    """Boxes and results are in pixels of a picture of `size`, of which the two frames are small copies."""
    scale = np.divide(before.shape[::-1], size)
    places = np.vstack([_GRID * size, centres(boxes) % (size[0], np.inf) if wraps else centres(boxes)])
    beyond = _SEAM_PX * wraps
    points = places * scale + [beyond, 0]
    one, other = (cv2.copyMakeBorder(grey, 0, 0, beyond, beyond, cv2.BORDER_WRAP) for grey in (before, after))
    moved, found, _ = cv2.calcOpticalFlowPyrLK(
        one, other, points.astype(np.float32), None, winSize=(_WINDOW_PX,) * 2, maxLevel=_PYRAMID_LEVELS, criteria=_STOP
    )
    steps, is_found = (moved - points) / scale, found.ravel() > 0
    on_grid = steps[: len(_GRID)][is_found[: len(_GRID)]]
    shift = np.median(on_grid, 0) if len(on_grid) >= _LEAST_TEXTURED_SHARE * len(_GRID) else np.zeros(2)
    steps[~is_found] = shift
    change = measure_layout_change(before, after)
    return Motion(steps[len(_GRID) :].astype(np.float32), shift.astype(np.float32), change)


def measure_layout_change(before: Grey, after: Grey) -> float:
    """High only if the layout differs, which new lighting leaves alone, and most places do, unlike under one mover."""
    one, other = (_thumbnail(grey) for grey in (before, after))
    changed_share = np.mean(np.abs(one - other) > _CHANGED_LEVELS)
    one, other = ((small - small.mean()) / np.hypot(small.std(), _FLAT_LEVELS) for small in (one, other))
    return float(min(np.mean((one - other) ** 2), changed_share))


def _thumbnail(grey: Grey) -> NDArray[np.float32]:
    # Whole ratios are several times faster.
    coarse = cv2.resize(grey, (8 * _THUMBNAIL[0], 8 * _THUMBNAIL[1]))
    return cv2.resize(coarse, _THUMBNAIL, interpolation=cv2.INTER_AREA).astype(np.float32)
