"""Computes the opacity of the `fill` style, and the weights of the samples from which its colours come.

Both are functions of a sample's distance from the nearest shape, so they vary continuously as a shape moves.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Indices, areas
from streetveil.geometry.shapes import Shapes
from streetveil.media.planes import CELL, Plane
from streetveil.redaction.distances import DistanceField, Floats

FEATHER_FRACTION, FEATHER_RANGE_PX = 0.12, (4, 48)
"""The feather's width as a fraction of the geometric mean of a shape's sides, and its limits."""
BLOCK_MARGIN_PX = 5
"""Added to the feather in a JPEG, where it also has to hide the corners of the replaced blocks."""
BLOCK_RAMP_PX = 6
"""A JPEG block that a shape touches is replaced whole. The opacity falls to 0 over this distance around it."""

_BLUR_FRACTION, _MIN_BLUR_PX = 0.015, 2
_CELLS_PER_BATCH = 512
_NEIGHBOUR_OFFSETS = np.array([(y, x) for y in (-1, 0, 1) for x in (-1, 0, 1) if x or y])


@dataclass(frozen=True)
class Coverage:
    """The cells of a plane that the fill uses, in this order: only read, read and written, only written."""

    rows: Indices
    columns: Indices
    unpainted_count: int
    """The number of cells that are only read."""
    opacity: NDArray[np.float32]
    """(cells that are read, 64): 1 in a shape, and 0 beyond its feather."""
    weights: NDArray[np.float32]
    """(cells that are read, 64): each sample's contribution to the fill. Exactly 0 in every shape."""
    weight_sums: NDArray[np.float32]


def wrap_feathers(shapes: Shapes, seam_px: float) -> tuple[Shapes, bool]:
    """Adds a copy, beyond the opposite edge, of each shape near the seam. Also returns whether there is any."""
    extents, reach_px = shapes.extents(), FEATHER_RANGE_PX[1]
    at_left, at_right = shapes[extents[:, 0] < reach_px], shapes[extents[:, 2] > seam_px - reach_px]
    copies = [at_left.in_units(1, (-seam_px, 0)), at_right.in_units(1, (seam_px, 0))]
    return Shapes.stacked([shapes, *copies]), bool(len(at_left) + len(at_right))


def compute_coverage(shapes: Shapes, plane: Plane) -> Coverage:
    """`shapes` is in pixels. A box has no feather, but the same ring of weights as any other shape."""
    sizes_px = np.sqrt(areas(shapes.get_rounded_boxes()[:, :4]))
    widths_px = (FEATHER_FRACTION * sizes_px).clip(*FEATHER_RANGE_PX) + BLOCK_MARGIN_PX * plane.whole_cells
    field = DistanceField(shapes, widths_px, plane.sample_px, plane.shape)
    is_opaque, shape_indices, pair_cells = field.classify_cells(plane.whole_cells)
    cells, slots = np.unique(pair_cells, return_inverse=True)
    # A low gain shifts the fill to coarser pyramid levels, so that the blur radius follows the shape's size.
    shape_gains = (math.prod(plane.sample_px) / (_BLUR_FRACTION * sizes_px + _MIN_BLUR_PX) ** 2).astype(np.float32)
    gains = np.zeros(len(cells), np.float32)
    np.maximum.at(gains, slots, shape_gains[shape_indices])

    distances = soft_distances = _find_minimum_distances(field, shape_indices, slots, cells)
    is_soft = ~shapes.is_box[shape_indices]
    if has_boxes := not is_soft.all():
        soft_distances = _find_minimum_distances(field, shape_indices[is_soft], slots[is_soft], cells)
    if plane.whole_cells:
        ramps = _build_block_ramps(plane.sample_px)[_encode_neighbours(is_opaque.reshape(field.grid_shape), cells)]
        np.minimum(distances, ramps, out=distances)
        if has_boxes:
            soft_slots = slots[is_soft]
            soft_distances[soft_slots] = np.minimum(soft_distances[soft_slots], ramps[soft_slots])
    elif has_boxes:
        soft_distances *= distances > 0

    read_slots, unpainted_count = np.flatnonzero(_find_rows_with_any(distances < 1)), 0
    if has_boxes:
        is_painted = _find_rows_with_any(soft_distances < 1)[read_slots]
        read_slots, unpainted_count = read_slots[is_painted.argsort(kind="stable")], int((~is_painted).sum())
    opacity, weights = np.empty((2, len(read_slots), CELL * CELL), np.float32)
    for start in range(0, len(read_slots), _CELLS_PER_BATCH):
        batch = slice(start, start + _CELLS_PER_BATCH)
        batch_distances = distances.take(read_slots[batch], 0)
        falloff = np.square(1 - batch_distances)
        # The weights peak near the shape, where the colours are most like those of the hidden object.
        np.multiply(falloff * batch_distances, gains[read_slots[batch], None], out=weights[batch])
        if has_boxes:
            batch_distances = soft_distances.take(read_slots[batch], 0)
            falloff = np.square(1 - batch_distances)
        np.multiply(falloff, 2 * batch_distances + 1, out=opacity[batch])  # The smoothstep of 1 - distance.
    rows, columns = np.divmod(np.concatenate([cells[read_slots], is_opaque.nonzero()[0]]), field.grid_shape[1])
    return Coverage(rows, columns, unpainted_count, opacity, weights, np.einsum("ij->i", weights))


def _find_minimum_distances(
    field: DistanceField, shape_indices: Indices, slots: Indices, cells: Indices
) -> NDArray[np.float32]:
    """Returns (cells, 64) distances, from 0 to 1, to the nearest shape. Each pair's slot is an index into `cells`."""
    distances = np.ones((len(cells), CELL * CELL), np.float32)
    remaining, chosen_pairs = np.arange(len(slots)), np.empty(len(cells), np.intp)
    # Each pass takes one pair of every cell, so that no vectorised update has a duplicate index.
    while len(remaining):
        chosen_pairs[slots[remaining]] = remaining
        is_chosen = chosen_pairs[slots[remaining]] == remaining
        pairs, remaining = remaining[is_chosen], remaining[~is_chosen]
        for start in range(0, len(pairs), _CELLS_PER_BATCH):
            batch = pairs[start : start + _CELLS_PER_BATCH]
            batch_slots = slots[batch]
            batch_distances = field.measure_samples(shape_indices[batch], cells[batch_slots])
            distances[batch_slots] = np.minimum(batch_distances, distances.take(batch_slots, 0), out=batch_distances)
    return np.maximum(distances, 0, out=distances)


def _find_rows_with_any(flags: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Equals `flags.any(1)` for rows of 64, and is several times faster."""
    return np.asarray(np.packbits(flags.ravel()).view(np.uint64) != 0)


def _encode_neighbours(is_opaque: NDArray[np.bool_], cells: Indices) -> NDArray[np.uint8]:
    """Returns one byte for each of `cells`, with a bit set for each of its 8 neighbours that is opaque."""
    padded, stride = np.pad(is_opaque, 1).ravel(), is_opaque.shape[1] + 2
    padded_cells = cells + cells // is_opaque.shape[1] * 2 + stride + 1
    return np.packbits(padded[padded_cells[:, None] + _NEIGHBOUR_OFFSETS @ (stride, 1)], axis=1)[:, 0]


@functools.cache
def _build_block_ramps(sample_px: tuple[float, float]) -> Floats:
    """Returns (256, 64) distances in units of `BLOCK_RAMP_PX`, from the neighbours that each byte encodes."""
    positions = np.indices((CELL, CELL)).reshape(2, -1).T - (CELL - 1) / 2
    gaps = np.maximum(np.abs(positions - _NEIGHBOUR_OFFSETS[:, None] * CELL) - CELL / 2, 0)
    distances = np.linalg.norm(gaps * sample_px[::-1], axis=-1) / BLOCK_RAMP_PX
    is_opaque = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1).astype(bool)
    return np.where(is_opaque[..., None], distances, 1).min(1).astype(np.float32)
