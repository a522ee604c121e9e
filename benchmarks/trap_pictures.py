"""Simulates infrared, in which public camera-trap sets have no people."""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streetveil.geometry.tunnel import pixel_centres

type Pixels = NDArray[np.uint8]


def as_infrared(rgb: Pixels, random: Generator) -> Pixels:
    """Grey by the red channel, flat, lit from the middle, soft and noisy. Real cloth and skin reflect otherwise."""
    size = np.array(rgb.shape[1::-1])
    light = 1 - random.uniform(0.2, 0.7) * (((pixel_centres(*size) / size - 0.5) * 1.4) ** 2).sum(-1)
    grey = (rgb @ np.array([0.75, 0.2, 0.05], np.float32) / 255) ** random.uniform(0.55, 1.1)
    soft = cv2.GaussianBlur(255 * grey * light * random.uniform(0.6, 1.2), (0, 0), random.uniform(0.6, 1.4))
    return np.dstack([(soft + random.normal(0, random.uniform(1, 5), soft.shape)).clip(0, 255).astype(np.uint8)] * 3)
