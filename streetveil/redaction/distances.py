"""Distances from shapes to the samples of a plane, evaluated for many (shape, cell) pairs at once."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Indices, centres, ranges, sides
from streetveil.geometry.shapes import Shapes
from streetveil.media.planes import CELL, product
from streetveil.redaction import raster

type Floats = NDArray[np.floating[Any]]

_MAX_PAIRS_PER_BATCH = 2**15
# In samples. Far above the float32 error, so that rounding never excludes a sample that `raster.touched` includes.
_TOLERANCE = 0.02
_CELL_RADIUS = (CELL - 1) / 2
_SAMPLE_OFFSETS = np.arange(CELL, dtype=np.float32) - _CELL_RADIUS
# Matrix products replace broadcasts over axes of length 8, which are several times slower.
_OUTER_SUM = np.vstack([np.tile(np.eye(CELL), CELL), np.eye(CELL).repeat(CELL, 1)]).astype(np.float32)
_AFFINE_BASIS = np.stack([np.tile(_SAMPLE_OFFSETS, CELL), _SAMPLE_OFFSETS.repeat(CELL), np.ones(CELL * CELL, "f")])


class DistanceField:
    """Each shape's distance is in a unit of its own, and is at most 0 for every sample that the shape touches.

    A cell index is `row * column_count + column`.

    Args:
        shapes: In pixels.
        units_px: For each shape, the length in pixels of a distance of 1.
        sample_px: The width and height of a sample in pixels.
        plane_shape: The plane's rows and columns of samples.
    """

    def __init__(
        self, shapes: Shapes, units_px: Floats, sample_px: tuple[float, float], plane_shape: tuple[int, int]
    ) -> None:
        self.grid_shape = -(-plane_shape[0] // CELL), -(-plane_shape[1] // CELL)
        self._plane_shape, is_box = plane_shape, shapes.is_box[:, None]
        rounded_boxes = shapes.get_rounded_boxes() / (sample_px * 3)
        bounds, radii = rounded_boxes[:, :4], rounded_boxes[:, 4:]
        # A box is exact: it has no tolerance, and so ends on the edges of the samples that it touches.
        self._bounds = np.where(is_box, np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])]), bounds)
        self._centres = centres(self._bounds)
        self._half_sides = sides(self._bounds) / 2 - radii + np.where(is_box, 0, 0.5 + _TOLERANCE)
        # Scaling each axis turns the ellipse of a corner into a circle of the same area.
        radii_px = np.maximum(radii * sample_px, 1e-9)
        mean_radii = np.sqrt(radii_px[:, 0] * radii_px[:, 1]) / units_px
        self._scales = mean_radii[:, None] * sample_px / radii_px
        self._radii = mean_radii * (radii[:, 0] > 0)
        self._has_outline = shapes.has_outline
        self._half_planes = np.zeros((*shapes.outlines.shape[:2], 3), np.float32)
        if (rows := self._has_outline).any():
            corners = shapes[rows].borders() / sample_px - self._centres[rows, None]
            self._half_planes[rows] = _build_half_planes(corners, self._scales[rows, None])

    def classify_cells(self, whole_cells: bool) -> tuple[NDArray[np.bool_], Indices, Indices]:
        """Returns whether each cell is opaque, then the shape index and cell index of each border pair.

        A cell is opaque if all its samples touch one shape. Any other with a sample at a distance under 1 is a border.

        Args:
            whole_cells: Makes a cell opaque if any sample touches a shape, and its neighbours border cells.
        """
        reach = np.maximum(1 / self._scales, CELL * whole_cells) + 1
        bounds = self._bounds + np.concatenate([-reach, reach], 1)
        left, top, right, bottom = raster.spans(bounds / CELL, self.grid_shape).T
        is_opaque, border_pairs = np.zeros(self.grid_shape[0] * self.grid_shape[1], bool), []
        batch_numbers = np.cumsum((right - left) * (bottom - top)) // _MAX_PAIRS_PER_BATCH
        for batch_number in set(batch_numbers.tolist()):
            (batch,) = (batch_numbers == batch_number).nonzero()
            batch_indices, rows = ranges(top[batch], bottom[batch])
            row_owners = batch[batch_indices]
            row_indices, columns = ranges(left[row_owners], right[row_owners])
            shape_indices, rows = row_owners[row_indices], rows[row_indices]
            cells = rows * self.grid_shape[1] + columns
            if whole_cells:
                nearest, to_neighbours = self._measure_squares(shape_indices, rows, columns, _CELL_RADIUS + CELL)
                is_inside, is_near = nearest <= 0, (nearest < 1) | (to_neighbours <= 0)
            else:
                nearest, farthest = self._measure_squares(shape_indices, rows, columns, -_CELL_RADIUS)
                is_inside, is_near = farthest <= 0, nearest < 1
            is_opaque[cells[is_inside]] = True
            is_near &= ~is_inside
            border_pairs.append((shape_indices[is_near], cells[is_near]))
        shape_indices, cells = np.concatenate(border_pairs, 1)
        is_border = ~is_opaque[cells]
        return is_opaque, shape_indices[is_border], cells[is_border]

    def measure_samples(self, shape_indices: Indices, cells: Indices) -> NDArray[np.float32]:
        """Returns (pairs, 64) distances. Inside a shape only their sign is meaningful.

        Samples beyond the plane's edge are at an infinite distance: they repeat samples that may lie inside a shape.
        """
        rows, columns = np.divmod(cells, self.grid_shape[1])
        offsets = ((np.column_stack([columns, rows]) + 0.5) * CELL - self._centres[shape_indices]).astype(np.float32)
        gaps = np.abs(offsets[..., None] + _SAMPLE_OFFSETS) - self._half_sides[shape_indices, :, None].astype("f")
        gaps = np.maximum(gaps, 0) * self._scales[shape_indices, :, None].astype(np.float32)
        distances = np.sqrt(product((gaps * gaps).reshape(-1, 2 * CELL), _OUTER_SUM), dtype=np.float32)
        distances -= self._radii[shape_indices, None].astype(np.float32)
        if (is_masked := self._has_outline[shape_indices]).any():
            half_planes = self._half_planes[shape_indices[is_masked]]
            half_planes[..., 2] += (half_planes[..., :2] @ offsets[is_masked, :, None])[..., 0]
            distances[is_masked] = np.maximum(distances[is_masked], (half_planes @ _AFFINE_BASIS).max(1))
        (last_row, row_count), (last_column, column_count) = (divmod(side, CELL) for side in self._plane_shape)
        if row_count or column_count:
            samples = distances.reshape(-1, CELL, CELL)
            samples[rows == last_row, row_count:] = samples[columns == last_column, :, column_count:] = np.inf
        return distances

    def _measure_squares(self, shape_indices: Indices, rows: Indices, columns: Indices, radius: float) -> Floats:
        """Returns (2, pairs) distances: of each cell's nearest sample, and of a square around the cell's centre.

        Args:
            radius: Half the square's side, in samples. If negative, its farthest point counts and not its nearest.
        """
        radii = np.array([[_CELL_RADIUS], [radius]])
        offsets = (np.array([columns, rows]) + 0.5) * CELL - self._centres.T.take(shape_indices, 1)
        gaps = np.maximum(np.abs(offsets) - self._half_sides.T.take(shape_indices, 1) - radii[..., None], 0)
        gaps *= self._scales.T.take(shape_indices, 1)
        gaps *= gaps
        distances = np.sqrt(gaps[:, 0] + gaps[:, 1]) - self._radii[shape_indices]
        if (is_masked := self._has_outline[shape_indices]).any():
            a, b, c = self._half_planes.T.take(shape_indices[is_masked], 2)
            x, y = offsets[:, is_masked].astype(np.float32)
            to_edges = a * x + b * y + c - radii[..., None].astype(np.float32) * (np.abs(a) + np.abs(b))
            distances[:, is_masked] = np.maximum(distances[:, is_masked], to_edges.max(1))
        return np.asarray(distances)


def _build_half_planes(corners: Floats, scales: Floats) -> Floats:
    """Returns (outlines, edges, 3) coefficients a, b, c: `a * x + b * y + c` is the distance beyond each edge."""
    following = np.roll(corners, -1, 1)
    areas = (corners[..., 0] * following[..., 1] - corners[..., 1] * following[..., 0]).sum(1)
    # A mirrored outline runs counter-clockwise.
    normals = (following - corners)[..., ::-1] * (1, -1) * np.sign(areas)[:, None, None]
    lengths = np.linalg.norm(normals / scales, axis=-1, keepdims=True)
    normals = np.where(lengths > 1e-6, normals / np.maximum(lengths, 1e-6), scales * (1, 0))
    # The farthest corner sets each offset, so that a very short edge with an inexact normal cuts nothing off.
    offsets = (normals @ corners.transpose(0, 2, 1)).max(-1) + np.abs(normals).sum(-1) * (0.5 + _TOLERANCE)
    return np.concatenate([normals, -offsets[..., None]], -1)
