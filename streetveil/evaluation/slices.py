"""The slices that every object has, whatever its labels say: its size and its light."""

import itertools

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, grown
from streetveil.redaction.raster import spans

LEAST_WIDTH_PX = 8
"""A narrower label is ignored: nobody is recognised from it."""
_WIDTHS_PX = (LEAST_WIDTH_PX, 16, 32, 96)
_GREY_LEVELS = (60, 110)

SIZES = (*(f"{low}-{high} px" for low, high in itertools.pairwise(_WIDTHS_PX)), f"{_WIDTHS_PX[-1]}+ px")
LIGHTS = ("dark", "dim", "bright")


def size_of(width_px: float) -> str:
    return SIZES[int(np.searchsorted(_WIDTHS_PX[1:], width_px, "right"))]


def lights_of(rgb: NDArray[np.uint8], boxes: Boxes) -> list[str]:
    """By the mean of an area three times as wide as the object, so that its own colour counts for little."""
    around = spans(grown(boxes, 2, 0), rgb.shape[:2]).tolist()
    means = [
        np.mean(cv2.mean(rgb[top:bottom, left:right])[:3]) if left < right and top < bottom else 0
        for left, top, right, bottom in around
    ]
    return [LIGHTS[level] for level in np.searchsorted(_GREY_LEVELS, means, "right").tolist()]
