"""Compares what two boxes of a fixed camera contain, whatever the exposure."""

import base64
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

PATCH_PX = 16

_MIN_IOU = 0.7
# Of the difference between two patches, each scaled to unit variance: over the patch, and in its worst 4 x 4 window.
_MAX_RMS_DIFFERENCE, _MAX_WINDOW_RMS_DIFFERENCE, _WINDOW_PX = 0.5, 1.0, 4
_MIN_DEVIATION = 2


class Appearance(NamedTuple):
    bbox: tuple[float, ...]
    """Left, top, width and height, as fractions of the image."""
    is_face: bool
    patch: NDArray[np.uint8]
    """The box's luma, resized to `PATCH_PX` x `PATCH_PX`."""

    def matches(self, other: Appearance) -> bool:
        """Whether both boxes are at the same position and show the same object."""
        if self.is_face != other.is_face or _compute_iou(self.bbox, other.bbox) < _MIN_IOU:
            return False
        squares = np.square(_standardize_patch(self.patch) - _standardize_patch(other.patch))
        worst_window = cv2.blur(squares, (_WINDOW_PX, _WINDOW_PX)).max()
        return bool(squares.mean() <= _MAX_RMS_DIFFERENCE**2 and worst_window <= _MAX_WINDOW_RMS_DIFFERENCE**2)


def extract_patch(rgb: NDArray[np.uint8], bbox: tuple[float, ...]) -> NDArray[np.uint8]:
    height, width = rgb.shape[:2]
    left, top = min(int(bbox[0] * width), width - 1), min(int(bbox[1] * height), height - 1)
    pixels = rgb[top : top + max(round(bbox[3] * height), 1), left : left + max(round(bbox[2] * width), 1)]
    resized = cv2.resize(pixels, (PATCH_PX, PATCH_PX), interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.cvtColor(resized, cv2.COLOR_RGB2GRAY), np.uint8)


def encode_patch(patch: NDArray[np.uint8]) -> str:
    return base64.b64encode(patch.tobytes()).decode()


def decode_patch(text: str) -> NDArray[np.uint8]:
    return np.frombuffer(base64.b64decode(text), np.uint8).reshape(PATCH_PX, PATCH_PX)


def _standardize_patch(patch: NDArray[np.uint8]) -> NDArray[np.float32]:
    # The blur absorbs the detector's box jitter.
    blurred = cv2.GaussianBlur(patch.astype(np.float32), (3, 3), 0)
    mean, deviation = (float(value[0, 0]) for value in cv2.meanStdDev(blurred))
    return np.asarray((blurred - mean) / max(deviation, _MIN_DEVIATION), np.float32)


def _compute_iou(first: tuple[float, ...], second: tuple[float, ...]) -> float:
    width, height = (
        min(first[axis] + first[axis + 2], second[axis] + second[axis + 2]) - max(first[axis], second[axis])
        for axis in (0, 1)
    )
    intersection = max(width, 0) * max(height, 0)
    return intersection / (first[2] * first[3] + second[2] * second[3] - intersection or 1)
