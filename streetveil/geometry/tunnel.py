"""The tunnel warp of Korb and Bailer (2025), which looks like a fisheye picture with its lines made straight.

A point at radius r shows what lay at r (1 + s (1 - r^(1/4))), with radii in half widths and half heights.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.outlines import Outline

STRENGTH = 1.8

# Even steps in the fourth root follow the curve's steep start. Its turning point lies beyond a picture's corners.
_RADII = np.linspace(0, 1.2, 512) ** 4


def _spread(radii: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(1 + STRENGTH * (1 - np.sqrt(np.sqrt(radii))))


_SOURCE_RADII = _RADII * _spread(_RADII)


@dataclass(frozen=True)
class Tunnel:
    centre: NDArray[Any]
    half_sides: NDArray[Any]

    @staticmethod
    def over(width: int, height: int) -> Tunnel:
        return Tunnel(np.array([width, height]) / 2, np.array([width, height]) / 2)

    def sources_of(self, points: Outline) -> Outline:
        """Where points of the warped picture lie in the plain one."""
        return np.asarray(self.centre + (points - self.centre) * _spread(self._radii(points)))

    def warped(self, points: Outline) -> Outline:
        radii = np.interp(self._radii(points), _SOURCE_RADII, _RADII)
        return np.asarray(self.centre + (points - self.centre) / _spread(radii))

    def warped_picture(self, rgb: NDArray[np.uint8], blank: int = 0) -> NDArray[np.uint8]:
        """Sampled at twice the size, since the middle shrinks to little over a third."""
        sources = self.sources_of(pixel_centres(2 * rgb.shape[1], 2 * rgb.shape[0]) / 2)
        return np.asarray(cv2.resize(sampled(rgb, sources, blank), rgb.shape[1::-1], interpolation=cv2.INTER_AREA))

    def _radii(self, points: Outline) -> NDArray[Any]:
        offsets = (points - self.centre) / self.half_sides
        return np.asarray(np.hypot(offsets[..., :1], offsets[..., 1:]))


def pixel_centres(width: int, height: int) -> NDArray[np.float32]:
    return np.stack(np.meshgrid(*(np.arange(side, dtype=np.float32) + 0.5 for side in (width, height))), -1)


def sampled(rgb: NDArray[np.uint8], sources: Outline, blank: int) -> NDArray[np.uint8]:
    """The picture's colours at (rows, columns, 2) points."""
    places = (sources - 0.5).astype(np.float32)
    return np.asarray(cv2.remap(rgb, places[..., 0], places[..., 1], cv2.INTER_LINEAR, borderValue=(blank,) * 3))
