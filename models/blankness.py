"""Where a picture is one flat colour, such as burnt-out sky. The network imagines faces there."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes

_SQUARE_PX = 16
_FLAT_RANGE = 1


@dataclass(frozen=True)
class Blankness:
    _sums: NDArray[np.int32]
    """An integral image of the squares that have any contrast."""

    @staticmethod
    def of_half_size(half: NDArray[np.uint8]) -> Blankness:
        step = _SQUARE_PX // 2
        whole = cv2.copyMakeBorder(half, 0, -len(half) % step, 0, -half.shape[1] % step, cv2.BORDER_REPLICATE)
        bands = whole.reshape(-1, step, *whole.shape[1:])
        # One sample past each side, so that an edge between two flat squares counts.
        across, down = np.ones((1, step + 2), np.uint8), np.ones((2, 1), np.uint8)
        highest = cv2.dilate(cv2.dilate(bands.max(1), across)[:, step // 2 :: step], down)
        lowest = cv2.erode(cv2.erode(bands.min(1), across)[:, step // 2 :: step], down)
        has_contrast = (cv2.subtract(highest, lowest) > _FLAT_RANGE).any(2)
        return Blankness(np.asarray(cv2.integral(np.asarray(has_contrast, np.uint8)), np.int32))

    def is_blank(self, boxes: Boxes) -> NDArray[np.bool_]:
        """For each box, whether every square that it touches is flat."""
        last = np.array(self._sums.shape[::-1]) - 1
        left, top = np.floor(boxes[:, :2] / _SQUARE_PX).clip(0, last - 1).astype(np.intp).T
        right, bottom = np.ceil(boxes[:, 2:] / _SQUARE_PX).clip(1, last).astype(np.intp).T
        sums = self._sums
        return np.asarray(sums[bottom, right] - sums[top, right] - sums[bottom, left] + sums[top, left] == 0)
