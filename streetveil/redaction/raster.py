"""Which pixels or cells a set of regions touches."""

import math

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.geometry.outlines import Outline, to_pixels
from streetveil.geometry.shapes import Shapes

type Flags = NDArray[np.bool_]

# A shape may meet a unit at exactly one point, and rounding must not decide those.
_JUST_INSIDE = 1 - 1e-9


def spans(bounds: Boxes, shape: tuple[int, int]) -> NDArray[np.intp]:
    """For each box, the whole units of a (rows, columns) grid that it touches."""
    whole = np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])])
    return whole.clip(0, shape[::-1] * 2).astype(np.intp)


def touched(shapes: Shapes, shape: tuple[int, int]) -> Flags:
    """A (rows, columns) grid that is true wherever a shape covers any part of a unit. Shapes are in those units."""
    grid, bounds = np.zeros(shape, bool), shapes.extents()
    forms = zip(spans(bounds, shape).tolist(), shapes.get_rounded_boxes().tolist(), shapes.has_outline, strict=True)
    for row, ((left, top, right, bottom), rounded_box, has_outline) in enumerate(forms):
        if rounded_box[4]:
            across, down = _squared_gaps(left, right, *rounded_box[::2]), _squared_gaps(top, bottom, *rounded_box[1::2])
            grid[top:bottom, left:right] |= across < _JUST_INSIDE - down[:, None]
        elif has_outline:
            starts, stops = _reach_in_rows(to_pixels(shapes.outlines[row], bounds[row]), np.arange(top, bottom))
            columns = np.arange(left, right)
            grid[top:bottom, left:right] |= (columns + _JUST_INSIDE > starts) & (columns + 1 - _JUST_INSIDE < stops)
        else:
            grid[top:bottom, left:right] = True
    return grid


def contains_shape(outer: Shapes, inner: Shapes) -> bool:
    """Returns whether `outer` touches every unit of non-negative coordinates that the single shape `inner` touches."""
    left, top, right, bottom = inner.extents()[0].clip(0)
    origin = math.floor(left), math.floor(top)
    grid_shape = math.ceil(bottom) - origin[1], math.ceil(right) - origin[0]
    outer_grid, inner_grid = (touched(shapes.in_units(1, origin), grid_shape) for shapes in (outer, inner))
    return bool(outer_grid[inner_grid].all())


def covered_share(shapes: Shapes, width: int, height: int, unit_px: int = 1) -> float:
    """The share of a picture that the shapes touch, in whole units, counting overlaps once."""
    if not len(shapes):
        return 0.0
    shape, shapes = (-(-height // unit_px), -(-width // unit_px)), shapes.in_units(unit_px)
    bounds = spans(shapes.extents(), shape)
    corner, (right, bottom) = bounds[:, :2].min(0), bounds[:, 2:].max(0)
    grid = touched(shapes.in_units(1, corner), (bottom - corner[1], right - corner[0]))
    return float(np.count_nonzero(grid) / (shape[0] * shape[1]))


def _reach_in_rows(outline: Outline, rows: NDArray[np.integer]) -> tuple[Outline, Outline]:
    """As columns: the least and the greatest x of the parts of its edges that lie in each row."""
    (x, y), (run, rise) = outline.T, (np.roll(outline, -1, 0) - outline).T
    lines = rows[:, None] + np.array([1 - _JUST_INSIDE, _JUST_INSIDE])[:, None, None]
    along = (lines - y) / np.where(np.abs(rise) < 1e-12, 1e-12, rise)
    ends, is_met = x + run * along.clip(0, 1), (along.max(0) >= 0) & (along.min(0) <= 1)
    return np.where(is_met, ends.min(0), np.inf).min(1)[:, None], np.where(is_met, ends.max(0), -np.inf).max(1)[:, None]


def _squared_gaps(start: int, stop: int, low: float, high: float, radius: float) -> NDArray[np.float64]:
    """Returns the squared distance, in radii, from the interval `low + radius .. high - radius` to each unit."""
    gaps = np.abs(np.arange(start, stop) + (0.5 - (low + high) / 2)) - (0.5 + (high - low) / 2 - radius)
    return (np.maximum(gaps, 0) / radius) ** 2
