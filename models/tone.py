"""Brightens dark pictures for the detector's eyes only."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

DARK_MEAN = 50
_STRONGEST_GAMMA = 0.5


def brightening_curve(rgb: NDArray[np.uint8]) -> NDArray[np.uint8] | None:
    """A look-up table that lifts the mean towards DARK_MEAN, or None for a picture that is bright enough."""
    mean = float(np.mean(cv2.mean(rgb)[:3]))
    if mean >= DARK_MEAN:
        return None
    gamma = max(math.log(DARK_MEAN / 255) / math.log(max(mean, 1) / 255), _STRONGEST_GAMMA)
    return np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
