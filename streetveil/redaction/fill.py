"""The `fill` style: it looks like a blur, and is computed only from samples outside all regions."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.media.planes import CELL, Indices, Plane, Values
from streetveil.redaction.feather import Coverage
from streetveil.redaction.surface import Surface, interpolate_surface
from streetveil.redaction.tint import TINT_RGB, Tint

_CELLS_PER_BATCH = 512
_MAX_WRAPPED_FRACTION = 0.25


def paint_fill(plane: Plane, coverage: Coverage, tint: Tint | None, wraps_horizontally: bool) -> None:
    """Replaces the opaque cells of `coverage`, and blends the surface into its feathered cells."""
    rows, columns, source_count = coverage.rows, coverage.columns, len(coverage.weights)
    if not len(rows):
        return
    source = plane.read(rows[:source_count], columns[:source_count])
    channel_sums = coverage.weights[:, None] @ source.reshape(source_count, CELL * CELL, source.shape[3])
    sums = np.concatenate([channel_sums[:, 0], coverage.weight_sums[:, None]], 1, dtype=np.float32)
    # The surface's window has to include the tinted cells.
    all_rows, all_columns = np.concatenate([(rows, columns), tint[:2]], 1) if tint else (rows, columns)
    surface = _build_surface(plane, all_rows, all_columns, sums, wraps_horizontally)
    if tint and plane.rgb_matrix is not None:
        surface.blend_colour(*tint, plane.black_and_white[0, :3] + TINT_RGB @ plane.rgb_matrix)
    for start in range(coverage.unpainted_count, len(rows), _CELLS_PER_BATCH):
        batch = slice(start, start + _CELLS_PER_BATCH)
        samples, is_painted = surface.sample_cells(rows[batch], columns[batch]), None
        if len(opacity := coverage.opacity[batch]):
            _blend_source(samples[: len(opacity)], source[batch], opacity)
            if not (plane.is_exact or plane.whole_cells):
                is_painted = np.ones(samples.shape[:3], bool)
                is_painted[: len(opacity)] = opacity.reshape(-1, CELL, CELL) > 0
        plane.write(rows[batch], columns[batch], samples, is_painted)


def _build_surface(
    plane: Plane, rows: Indices, columns: Indices, sums: NDArray[np.float32], wraps_horizontally: bool
) -> Surface:
    """`sums` holds, for the first cells, the weighted sum of each channel and then the sum of the weights."""
    left, top, right, bottom = int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1
    if not sums[:, -1].any():
        # The regions cover the whole plane.
        sums = np.append(plane.black_and_white.mean(0), 1).astype(np.float32)[None]
    rows, columns = rows[: len(sums)], columns[: len(sums)]
    if wraps_horizontally:
        # Each side of the seam also gets the samples of the other side.
        column_count = -(-plane.shape[1] // CELL)
        offsets = np.where(columns < column_count / 2, column_count, -column_count)
        is_near = np.minimum(columns, column_count - 1 - columns) < column_count * _MAX_WRAPPED_FRACTION
        rows, sums = np.concatenate([rows, rows[is_near]]), np.concatenate([sums, sums[is_near]])
        columns = np.concatenate([columns, (columns + offsets)[is_near]])
        left, right = min(left, int(columns.min())), max(right, int(columns.max()) + 1)
    return interpolate_surface(rows, columns, sums, (left, top, right, bottom))


def _blend_source(fill: Values, source: Values, opacity: NDArray[np.float32]) -> None:
    """Overwrites `fill` with the blend. Where `opacity` is 1, `source` is multiplied by exactly 0."""
    channel_count = fill.shape[3]
    alpha = (cv2.merge([opacity] * channel_count) if channel_count > 1 else opacity).reshape(fill.shape)
    fill *= alpha
    fill += (1 - alpha) * source
