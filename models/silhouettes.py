"""Outlines people and vehicles without a network, by comparing the colours inside a box with those around it."""

import functools

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, grown, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, enclosing, to_pixels
from streetveil.kinds import PERSON, VEHICLE
from streetveil.models.prompts import CROP_PX, crop_of

SILHOUETTE_VERSION = 1
"""Part of the model id. Increment it when the outlines change."""
MIN_SIDE_PX = 48
"""An object whose long side is shorter keeps the default shape."""

_CONTEXT_FRACTION = 1 / 3
_BITS_PER_CHANNEL = 4
_MIN_PROBABILITY = 0.3
_SMOOTHING_PX = 1.5
_PRIOR_EXPONENTS = {PERSON: 2.5, VEHICLE: 3.5}
"""Of the superellipse, inscribed in the box, on which the prior probability is 0.5."""


def add_silhouettes(rgb: NDArray[np.uint8], candidates: Candidates, wraps: bool) -> Candidates:
    """Returns `candidates` with a convex outline for each large person and vehicle."""
    is_large = sides(candidates.boxes).max(1, initial=0) >= MIN_SIDE_PX
    rows = np.flatnonzero(np.isin(candidates.kinds, list(_PRIOR_EXPONENTS)) & is_large)
    if not len(rows):
        return candidates
    windows = grown(candidates.boxes[rows], _CONTEXT_FRACTION, 0)
    outlines = [
        _trace_outline(segment_crop(crop_of(rgb, window, wraps), kind), window)
        for window, kind in zip(windows, candidates.kinds[rows].tolist(), strict=True)
    ]
    return candidates.with_outlines(rows, np.array(outlines))


def segment_crop(crop: NDArray[np.uint8], kind: int) -> NDArray[np.bool_]:
    """Returns the pixels that may be the object's. A colour found both in it and around it is left to the prior."""
    prior, is_core = _build_prior(kind)
    red, green, blue = np.moveaxis(crop.astype(np.intp) >> 8 - _BITS_PER_CHANNEL, 2, 0)
    bins = (red << _BITS_PER_CHANNEL | green) << _BITS_PER_CHANNEL | blue
    probability = prior
    for _ in range(2):
        inside, outside = (_estimate_likelihood(bins, weights) for weights in (probability, 1 - probability))
        posterior = prior * inside / (prior * inside + (1 - prior) * outside)
        probability = np.asarray(cv2.GaussianBlur(posterior, (0, 0), _SMOOTHING_PX), np.float64)
    return np.asarray((probability > _MIN_PROBABILITY) | is_core)


def _estimate_likelihood(bins: NDArray[np.intp], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Returns each pixel's frequency in the weighted colour histogram, with add-one smoothing."""
    return np.asarray((np.bincount(bins.ravel(), weights.ravel()) + 1)[bins] / weights.sum())


@functools.cache
def _build_prior(kind: int) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Returns each pixel's prior probability, and the core that every silhouette contains."""
    y, x = np.abs((np.indices((CROP_PX, CROP_PX)) + 0.5) * 2 / CROP_PX - 1) * (1 + _CONTEXT_FRACTION)
    exponent = _PRIOR_EXPONENTS[kind]
    radii = (x**exponent + y**exponent) ** (1 / exponent)
    prior = np.maximum(1 / (1 + np.exp(6 * (radii - 0.9))), 0.1) / (1 + np.exp(30 * (np.maximum(x, y) - 1.05)))
    # An object touches all four sides of its box, whatever its colours.
    return prior, x**1.5 + y**1.5 <= 1


def _trace_outline(mask: NDArray[np.bool_], window: Boxes) -> Outline:
    hull = cv2.convexHull(cv2.findNonZero(mask.view(np.uint8))).reshape(-1, 2)
    return to_pixels(enclosing(hull + 0.5, least_px=0.5) / CROP_PX, window)
