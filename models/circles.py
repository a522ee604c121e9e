"""Recognises the round images of raw fisheye frames, one or a pair, by the dark around them."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes

_THUMBNAIL_PX = 128
_DARKEST_LIT, _DARK_SHARE_OF_MEDIAN = (6, 40), 0.4
_LEAST_DARK_SHARE, _LEAST_DIAMETER_SHARE = 0.03, 0.7
_RIM_SHARE, _LEAST_LIT_SHARE = 0.8, 0.6


def image_circles(rgb: NDArray[np.uint8]) -> Boxes:
    """The box around each. A circle may be cut off by the picture's edges."""
    step = max(max(rgb.shape[:2]) // _THUMBNAIL_PX, 1)
    thumbnail = rgb[step // 2 :: step, step // 2 :: step]
    brightness = np.maximum(np.maximum(thumbnail[..., 0], thumbnail[..., 1]), thumbnail[..., 2])
    rows, columns = brightness.shape
    if min(rows, columns) < 16:
        return np.empty((0, 4))
    is_lit = brightness > np.clip(_DARK_SHARE_OF_MEDIAN * np.median(brightness), *_DARKEST_LIT)
    # A clock or a camera's name may be printed on the dark.
    lit = np.asarray(cv2.morphologyEx(is_lit.view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8)), np.uint8)
    layouts = [[(0, 0, columns, rows)]]
    if max(rows, columns) > 1.5 * min(rows, columns):
        side_by_side = [(0, 0, columns // 2, rows), (columns // 2, 0, columns, rows)]
        layouts.insert(
            0, side_by_side if columns > rows else [(0, 0, columns, rows // 2), (0, rows // 2, columns, rows)]
        )
    for parts in layouts if lit.mean() < 1 - _LEAST_DARK_SHARE else ():
        circles = [_circle_in(lit[top:bottom, left:right]) for left, top, right, bottom in parts]
        if all(map(len, circles)):
            return np.asarray((np.vstack(circles) + np.tile(np.array(parts)[:, :2], 2)) * step)
    return np.empty((0, 4))


def _circle_in(lit: NDArray[np.uint8]) -> Boxes:
    """The least circle round all that is lit, if it leaves the corners out and is lit up to its rim."""
    if lit.any():
        (x, y), radius = cv2.minEnclosingCircle(cv2.findNonZero(lit))
        rows, columns = np.ogrid[: lit.shape[0], : lit.shape[1]]
        radii = np.hypot(columns - x, rows - y) / (radius + 0.5)
        is_rim = (radii > _RIM_SHARE) & (radii <= 1)
        is_wide = 2 * radius >= _LEAST_DIAMETER_SHARE * min(lit.shape)
        leaves_corners = (radii[:: lit.shape[0] - 1, :: lit.shape[1] - 1] > 1).all() and (
            radii > 1
        ).mean() > _LEAST_DARK_SHARE
        if is_wide and leaves_corners and lit[is_rim].mean() > _LEAST_LIT_SHARE:
            return np.array([[x - radius - 1, y - radius - 1, x + radius + 2, y + radius + 2]])
    return np.empty((0, 4))
