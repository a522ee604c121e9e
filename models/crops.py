"""Extracts the square RGBX crops that the verifier and the classifier take."""

import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, centres, sides
from streetveil.models.network import INPUT_DEVIATION, PAD_VALUE

type Pyramid = Sequence[NDArray[np.uint8]]
"""An RGB image at full size, followed by successive halvings."""

VERIFIER_CROP_PX, CLASSIFIER_CROP_PX = 64, 128
MIN_BOX_SIDE_PX = 3

_VERIFIER_CONTEXT, _VERIFIER_MARGIN_PX = 2, 24
# Crop side over the box's long side, indexed by class: face, plate, person.
_CLASSIFIER_CONTEXTS = np.array([3.0, 3.0, 1.25])
_MIN_LEVEL_COUNT, _MAX_COARSEST_SIDE_PX = 3, 192


def build_pyramid(rgb: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
    """Halves `rgb` at least twice, and until its long side is at most `_MAX_COARSEST_SIDE_PX`."""
    levels = [rgb]
    while len(levels) < _MIN_LEVEL_COUNT or max(levels[-1].shape[:2]) > _MAX_COARSEST_SIDE_PX:
        finer = levels[-1]
        rows, columns = (max(side // 2, 1) for side in finer.shape[:2])
        # An exact factor of 2 is several times faster than any other ratio.
        even = finer[: 2 * rows, : 2 * columns]
        levels.append(np.asarray(cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA), np.uint8))
    return levels


def extract_verifier_crops(pyramid: Pyramid, boxes: Boxes, wraps: bool = False) -> NDArray[np.uint8]:
    """Returns (n, 64, 64, 4) bytes. Channel 3 is the box mask: PAD_VALUE outside, plus INPUT_DEVIATION inside."""
    box_sides = sides(boxes).clip(MIN_BOX_SIDE_PX)
    crop_sides = _VERIFIER_CONTEXT * box_sides.max(1) + _VERIFIER_MARGIN_PX
    crops = _extract_crops(pyramid, centres(boxes), crop_sides, VERIFIER_CROP_PX, wraps)
    half_extents = box_sides / crop_sides[:, None] * (VERIFIER_CROP_PX / 2)
    distances = np.abs(np.arange(VERIFIER_CROP_PX) - (VERIFIER_CROP_PX - 1) / 2)
    coverage = (half_extents[:, :, None] - distances + 0.5).clip(0, 1).astype(np.float32)
    crops[..., 3] = coverage[:, 1, :, None] * (coverage[:, 0, None, :] * INPUT_DEVIATION) + (PAD_VALUE + 0.5)
    return crops


def extract_classifier_crops(
    pyramid: Pyramid, boxes: Boxes, class_ids: NDArray[np.intp], wraps: bool = False
) -> NDArray[np.uint8]:
    """Returns (n, 128, 128, 4) bytes for faces, plates or people. Channel 3 is unused."""
    crop_sides = _CLASSIFIER_CONTEXTS[class_ids] * sides(boxes).max(1).clip(MIN_BOX_SIDE_PX)
    return _extract_crops(pyramid, centres(boxes), crop_sides, CLASSIFIER_CROP_PX, wraps)


def _extract_crops(
    pyramid: Pyramid, crop_centres: NDArray[np.floating], crop_sides: NDArray[np.floating], size_px: int, wraps: bool
) -> NDArray[np.uint8]:
    """Resamples each square to `size_px` from the pyramid level that is nearest in scale."""
    crops = np.empty((len(crop_sides), size_px, size_px, 4), np.uint8)
    for crop, (x, y), side in zip(crops, crop_centres.tolist(), crop_sides.tolist(), strict=True):
        level = min(max(round(math.log2(side / size_px)), 0), len(pyramid) - 1)
        step = side / size_px / 2**level
        left, top = ((centre - side / 2) / 2**level + step / 2 - 0.5 for centre in (x, y))
        cv2.cvtColor(_resample_square(pyramid[level], left, top, step, size_px, wraps), cv2.COLOR_RGB2RGBA, dst=crop)
    return crops


def _resample_square(
    rgb: NDArray[np.uint8], left: float, top: float, step: float, size_px: int, wraps: bool
) -> NDArray[np.uint8]:
    """Samples `rgb` every `step` pixels from (`left`, `top`). Pixels outside the image are PAD_VALUE."""
    # Slicing first keeps the source under warpAffine's limit of 32,767 px a side.
    span = math.ceil(step * size_px) + 2
    first_column, first_row = math.floor(left), max(math.floor(top), 0)
    rows = rgb[first_row : max(math.floor(top) + span, 0)]
    if wraps and not 0 <= first_column <= rgb.shape[1] - span:
        window = rows[:, np.arange(first_column, first_column + span) % rgb.shape[1]]
    else:
        window = rows[:, max(first_column, 0) : max(first_column + span, 0)]
        first_column = max(first_column, 0)
    if not window.size:
        return np.full((size_px, size_px, 3), PAD_VALUE, np.uint8)
    matrix = np.array([[step, 0, left - first_column], [0, step, top - first_row]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.asarray(cv2.warpAffine(window, matrix, (size_px, size_px), flags=flags, borderValue=(PAD_VALUE,) * 3))
