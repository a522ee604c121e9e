"""Candidates as points in the world, each with its error."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from streetveil.association import priors
from streetveil.association.views import Views
from streetveil.geometry.boxes import Boxes, Indices
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.world import Floats, lengths

_DEPTH_ERROR_M, _DEPTH_ERROR_SHARE = 0.25, 0.02
_DEPTH_AGREES_WITHIN_SPREADS = 2.5
_CENTRE_ERROR_SHARE, _BOX_ERROR_PX = 0.15, 2
_ROWS_AT_ONCE = 16384

type Depths = Callable[[int, Boxes], Floats]
"""For a view and boxes in it, the ranges in metres that its depth map gives; NaN where it gives none."""


@dataclass(frozen=True)
class Sightings:
    """In order of view."""

    found: Candidates
    view: Indices
    ray: Floats
    size_rad: Floats
    """(n, 2): width and height."""
    range_m: Floats
    range_error_m: Floats

    def located(self, views: Views, rows: Indices) -> tuple[Floats, Floats]:
        """Points and their covariances. Most candidates are near no path, so these are made only when asked for."""
        view, ray, range_m = self.view[rows], self.ray[rows], self.range_m[rows]
        aside_m = _CENTRE_ERROR_SHARE * range_m * np.sqrt(self.size_rad[rows, 0] * self.size_rad[rows, 1])
        covariances = views.covariances(view, ray, range_m, self.range_error_m[rows], aside_m)
        return views.place[view] + ray * range_m[:, None], covariances


def sight(views: Views, by_view: Iterable[Candidates], depths: Depths) -> Sightings:
    parts = list(by_view)
    depth_m = np.concatenate([depths(view, part.boxes) for view, part in enumerate(parts)])
    found, view = Candidates.join(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    del parts
    ray, size_rad = np.empty((len(view), 3)), np.empty((len(view), 2))
    for rows in (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(view), _ROWS_AT_ONCE)):
        cameras, low, high = views.cameras[view[rows]], found.boxes[rows, :2], found.boxes[rows, 2:]
        middle = cameras.rays((low + high) / 2)
        ray[rows] = views.in_world(view[rows], middle)
        for axis, way in enumerate(np.eye(2)):
            side = cameras.rays((low + high + (high - low) * way) / 2)
            size_rad[rows, axis] = np.maximum(2 * lengths(side - middle), 1e-6)
    return Sightings(found, view, ray, size_rad, *_ranges_m(found, size_rad[:, 1], depth_m))


def _ranges_m(found: Candidates, height_rad: Floats, depth_m: Floats) -> tuple[Floats, Floats]:
    """The depth where the object's size agrees with it, and else the size alone, each with its error.

    They disagree at glass, and where a coarse map gives what is behind a small face.
    """
    by_size_m, height_px = priors.HEIGHT_M[found.kinds] / height_rad, found.boxes[:, 3] - found.boxes[:, 1]
    spread = np.hypot(priors.HEIGHT_SPREAD[found.kinds], _BOX_ERROR_PX / np.maximum(height_px, _BOX_ERROR_PX))
    agrees = np.abs(np.log(depth_m / by_size_m)) < _DEPTH_AGREES_WITHIN_SPREADS * spread
    depth_error_m = np.maximum(_DEPTH_ERROR_M, _DEPTH_ERROR_SHARE * depth_m)
    return np.where(agrees, depth_m, by_size_m), np.where(agrees, depth_error_m, spread * by_size_m)
