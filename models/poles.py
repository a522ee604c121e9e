"""Reprojections of an equirectangular panorama's polar rows, which are stretched by 1 / cos(latitude).

A band is a range of latitudes, narrowed so that its objects have about their true shape and stay upright. A cap is a
small stereographic view of a pole, for objects so large or so near the pole that no band shows them undistorted.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import centres, sides
from streetveil.geometry.cameras import EQUIRECTANGULAR, Cameras
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline
from streetveil.geometry.tunnel import pixel_centres
from streetveil.models.turning import View, compute_rims, rotate_image, unrotate_candidates


class Cap(NamedTuple):
    is_zenith: bool
    radius_deg: float
    max_side_px: int
    min_face_px: int
    """In the view's pixels. Another view shows smaller faces better."""
    odds_divisor: float


MAX_EQUATORIAL_LATITUDE_DEG = 48
BANDS = ((MAX_EQUATORIAL_LATITUDE_DEG, 70, 2), (70, 90, 4))
"""Each band's lowest and highest latitude in degrees, and the factor by which it is narrowed."""
CAPS = (Cap(False, 55, 320, 20, 2), Cap(True, 55, 320, 20, 2), Cap(False, 15, 256, 0, 4))
"""The last is for an operator below a long pole. A false region so near the nadir spans much of the width."""

_MIN_PANORAMA_WIDTH_PX = 512
_BAND_CONTEXT_DEG = 8
_MIN_CAP_SIDE_PX, _CAP_WIDTH_FRACTION = 128, 1 / 12


def is_full_sphere(rgb: NDArray[np.uint8], wraps: bool) -> bool:
    height, width = rgb.shape[:2]
    return wraps and abs(width - 2 * height) <= 1 and width >= _MIN_PANORAMA_WIDTH_PX


def get_equatorial_rows(height: int) -> range:
    return _get_rows(height, -MAX_EQUATORIAL_LATITUDE_DEG, MAX_EQUATORIAL_LATITUDE_DEG)


def _get_rows(height: int, *latitudes_deg: float) -> range:
    return range(*sorted(round(height * (90 - np.clip(latitude, -90, 90)) / 180) for latitude in latitudes_deg))


def build_polar_views(rgb: NDArray[np.uint8]) -> Iterator[View]:
    yield from _build_band_views(rgb)
    yield from _build_cap_views(rgb)


def _build_band_views(rgb: NDArray[np.uint8]) -> Iterator[View]:
    height, width = rgb.shape[:2]
    for sign in (1, -1):
        for low_deg, high_deg, factor in BANDS:
            rows = _get_rows(height, sign * low_deg, sign * high_deg)
            context = _get_rows(height, sign * (low_deg - _BAND_CONTEXT_DEG), sign * (high_deg + _BAND_CONTEXT_DEG))
            band = _resize(rgb[context.start : context.stop], width // factor, len(context))
            to_source = functools.partial(_map_band_to_source, width / band.shape[1], context.start)
            band_rows = range(rows.start - context.start, rows.stop - context.start)
            yield View(band, to_source, "band", wraps=True, rows=band_rows)


def _resize(rgb: NDArray[np.uint8], width: int, height: int) -> NDArray[np.uint8]:
    return np.asarray(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _map_band_to_source(x_scale: float, top_px: int, candidates: Candidates) -> Candidates:
    return candidates.with_boxes(candidates.boxes * [x_scale, 1, x_scale, 1] + [0, top_px, 0, top_px])


def _build_cap_views(rgb: NDArray[np.uint8]) -> Iterator[View]:
    """Yields each cap at each quarter turn, since no direction is up at a pole."""
    height, width = rgb.shape[:2]
    for cap in CAPS:
        side = int(np.clip(width * _CAP_WIDTH_FRACTION // 64 * 64, _MIN_CAP_SIDE_PX, cap.max_side_px))
        # The zenith is the nadir of the panorama with its rows reversed. A mirrored face is detected just as well.
        pixels = _project_nadir(rgb[::-1] if cap.is_zenith else rgb, cap.radius_deg, side)
        for quarter_turns in range(4):
            to_source = functools.partial(_map_cap_to_source, cap, side, quarter_turns, (width, height))
            yield View(rotate_image(pixels, quarter_turns), to_source, "cap", cap.odds_divisor)


def _project_nadir(rgb: NDArray[np.uint8], radius_deg: float, side: int) -> NDArray[np.uint8]:
    """Takes 2 x 2 samples per pixel, from a sparse copy of the rows that reach the view's corners."""
    height, width = rgb.shape[:2]
    top = int(height * (1 - radius_deg * np.sqrt(2) / 180))
    sparse_width, sparse_height = min(width, 8 * side), min(height - top, 2 * side)
    rows = top + ((np.arange(sparse_height) + 0.5) * (height - top) / sparse_height).astype(np.intp)
    sparse = cv2.resize(rgb[rows], (sparse_width, sparse_height), interpolation=cv2.INTER_LINEAR)
    x, y = _compute_nadir_sources(radius_deg, 2 * side)
    x, y = x * sparse_width - 0.5, (y * height - top) * (sparse_height / (height - top)) - 0.5
    samples = cv2.remap(sparse, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return _resize(np.asarray(samples, np.uint8), side, side)


@functools.cache
def _compute_nadir_sources(radius_deg: float, side: int) -> NDArray[np.float32]:
    """Returns (2, side, side): the x and y of each pixel's source, in fractions of the panorama."""
    rays = _compute_downward_rays(2 * pixel_centres(side, side).reshape(-1, 2) / side - 1, radius_deg)
    return _make_cameras(len(rays), (1, 1)).pixels(rays).T.reshape(2, side, side).astype(np.float32, order="C")


def _map_cap_to_source(
    cap: Cap, side: int, quarter_turns: int, size: tuple[int, int], candidates: Candidates
) -> Candidates:
    """Drops outlines: near a pole, a convex polygon does not stay convex."""
    candidates = candidates[sides(candidates.boxes).max(1) >= cap.min_face_px]
    candidates = unrotate_candidates(candidates.without_outlines(), quarter_turns, (side, side))
    centre_rays, rim_rays = (
        _compute_downward_rays(2 * points / side - 1, cap.radius_deg) * [1, -1 if cap.is_zenith else 1, 1]
        for points in (centres(candidates.boxes), compute_rims(candidates))
    )
    return candidates.with_boxes(_make_cameras(len(candidates), size).bounds(centre_rays, rim_rays))


def _compute_downward_rays(points: Outline, radius_deg: float) -> NDArray[np.float64]:
    """`points` run from -1 to 1 across the view, whose top is the forward direction."""
    x, y = np.moveaxis(points * np.tan(np.radians(radius_deg) / 2), -1, 0)
    return np.asarray(np.stack([2 * x, 1 - x**2 - y**2, -2 * y], -1) / (1 + x**2 + y**2)[..., None])


def _make_cameras(count: int, size: tuple[int, int]) -> Cameras:
    focal, centre = np.divide(size, (2 * np.pi, np.pi)), np.divide(size, 2)
    return Cameras(np.full(count, EQUIRECTANGULAR), *(np.tile(row, (count, 1)) for row in (focal, centre, np.zeros(2))))
