"""Estimates which way up an image is, for cameras that are mounted sideways or upside down and write no tag.

The detector scores upright objects higher than rotated ones, so it is run on a thumbnail at each quarter turn.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.kinds import DETECTED_KINDS
from streetveil.models.merging import suppress
from streetveil.models.network import MAX_TILE_SIDE_PX, Network
from streetveil.models.tiling import CELL_PX
from streetveil.models.tone import brightening_curve
from streetveil.models.turning import rotate_image

# Thumbnail sizes, as the square root of the area.
_SMALL_THUMBNAIL_PX, _LARGE_THUMBNAIL_PX = 128, 320
_LARGE_THUMBNAIL_SCALE_RANGE = (1 / 6, 1)
_SAMPLES_PER_SIDE = 3
# One confident box must outweigh the many weak ones of a rotated image.
_MIN_SCORE, _SCORE_EXPONENT = 0.2, 6
_UPRIGHT_RATIO, _UPRIGHT_MARGIN = 1.2, 0.1
_CONFIRMED_RATIO = 2
_ROTATED_MARGIN = 0.02


def estimate_quarter_turns(network: Network, rgb: NDArray[np.uint8], wraps: bool) -> int:
    """Returns k such that `np.rot90(rgb, k)` is upright, or 0 in doubt. A panorama can only be upside down."""
    choices = _list_choices(wraps)
    evidence = _accumulate_evidence(network, rgb, choices, _UPRIGHT_RATIO)
    return choices[int(evidence.argmax())] if evidence.max() > evidence[0] + _ROTATED_MARGIN else 0


def confirm_upright(network: Network, rgb: NDArray[np.uint8], wraps: bool) -> bool:
    """Returns False in doubt. Stricter than `estimate_quarter_turns`, since the result applies to other frames too."""
    return _is_upright(_accumulate_evidence(network, rgb, _list_choices(wraps), _CONFIRMED_RATIO), _CONFIRMED_RATIO)


def _list_choices(wraps: bool) -> Sequence[int]:
    return (0, 2) if wraps else (0, 1, 2, 3)


def _is_upright(evidence: NDArray[np.float64], min_ratio: float) -> bool:
    return bool(evidence[0] > min_ratio * evidence[1:].max() + _UPRIGHT_MARGIN)


def _accumulate_evidence(
    network: Network, rgb: NDArray[np.uint8], choices: Sequence[int], min_ratio: float
) -> NDArray[np.float64]:
    """Adds the large thumbnail's evidence, unless the small one is upright by `min_ratio`."""
    evidence = _compute_evidence(network, rgb, _SMALL_THUMBNAIL_PX, choices)
    if _is_upright(evidence, min_ratio):
        return evidence
    size_range_px = np.multiply(_LARGE_THUMBNAIL_SCALE_RANGE, np.sqrt(rgb.shape[0] * rgb.shape[1]))
    if (size_px := float(np.clip(_LARGE_THUMBNAIL_PX, *size_range_px))) > _SMALL_THUMBNAIL_PX:
        evidence += _compute_evidence(network, rgb, size_px, choices)
    return evidence


def _compute_evidence(
    network: Network, rgb: NDArray[np.uint8], size_px: float, choices: Sequence[int]
) -> NDArray[np.float64]:
    """Returns one sum of scores for each number of quarter turns in `choices`."""
    thumbnail, floors = _make_thumbnail(rgb, size_px), (_MIN_SCORE,) * len(DETECTED_KINDS)
    results = (network.detect(rotate_image(thumbnail, quarter_turns), floors) for quarter_turns in choices)
    return np.array([(suppress(result.candidates).scores ** _SCORE_EXPONENT).sum() for result in results], np.float64)


def _make_thumbnail(rgb: NDArray[np.uint8], size_px: float) -> NDArray[np.uint8]:
    """Returns RGBX, stretched to whole cells, since padding would lie on a different side at each rotation."""
    height, width = rgb.shape[:2]
    cell_counts = np.rint(np.array([width, height]) * size_px / np.sqrt(width * height) / CELL_PX)
    sides_px = (cell_counts * CELL_PX).clip(CELL_PX, MAX_TILE_SIDE_PX).astype(int)
    sampled = cv2.resize(rgb, (_SAMPLES_PER_SIDE * sides_px).tolist(), interpolation=cv2.INTER_LINEAR)
    thumbnail = cv2.resize(sampled, sides_px.tolist(), interpolation=cv2.INTER_AREA)
    rgbx = np.asarray(cv2.cvtColor(thumbnail, cv2.COLOR_RGB2RGBA), np.uint8)
    curve = brightening_curve(rgbx)
    return rgbx if curve is None else curve[rgbx]
