"""EXIF orientations 1 to 8: between pixels as stored and as shown."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes

# To show stored pixels: whether to transpose, then to mirror left and right, then top and bottom.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def is_sideways(orientation: int) -> bool:
    return _STEPS[orientation][0]


def orientation_of(transpose: bool, mirror_x: bool, mirror_y: bool) -> int:
    return next(number for number, steps in _STEPS.items() if steps == (transpose, mirror_x, mirror_y))


def stored_size(upright_width: int, upright_height: int, orientation: int) -> tuple[int, int]:
    return (upright_height, upright_width) if is_sideways(orientation) else (upright_width, upright_height)


def upright(stored: NDArray[Any], orientation: int) -> NDArray[Any]:
    transpose, mirror_x, mirror_y = _STEPS[orientation]
    pixels = cv2.transpose(stored) if transpose else stored
    if mirror_x or mirror_y:
        axis = -1 if mirror_x and mirror_y else int(mirror_x)
        pixels = cv2.flip(pixels, axis, dst=pixels if transpose else None)
    return pixels


def stored_boxes(boxes: Boxes, upright_width: int, upright_height: int, orientation: int) -> Boxes:
    """Where boxes of the upright picture lie among the stored pixels."""
    transpose, mirror_x, mirror_y = _STEPS[orientation]
    left, top, right, bottom = boxes.T
    if mirror_x:
        left, right = upright_width - right, upright_width - left
    if mirror_y:
        top, bottom = upright_height - bottom, upright_height - top
    return np.stack([top, left, bottom, right] if transpose else [left, top, right, bottom], 1)
