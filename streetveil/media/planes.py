"""What a painter draws on: pixels or JPEG coefficients, both addressed in cells of 8 x 8 samples."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

CELL = 8
RGB_TO_YCBCR = np.array([[0.299, -0.1687, 0.5], [0.587, -0.3313, -0.4187], [0.114, 0.5, -0.0813]])
"""BT.601, for rows of RGB from 0 to 1."""
_ROWS_AT_ONCE = 32
_MIN_NO_DATA_MAGNITUDE = 1e30
"""Float images mark gaps with NaN, infinity or the type's limit, any of which would overflow a weighted sum."""

type Indices = NDArray[np.intp]
type Values = NDArray[np.floating[Any]]
"""(cells, 8, 8, channels)."""


class Plane(Protocol):
    @property
    def shape(self) -> tuple[int, int]:
        """Rows and columns of samples."""

    @property
    def sample_px(self) -> tuple[float, float]:
        """The width and height in pixels that one sample stands for."""

    @property
    def whole_cells(self) -> bool:
        """Whether every sample of a cell carries information about all the others."""

    @property
    def is_exact(self) -> bool:
        """Whether `write` restores a sample from the value that `read` gave, and so needs no mask to keep it."""

    @property
    def black_and_white(self) -> NDArray[np.floating[Any]]:
        """(2, channels): opaque black and opaque white."""

    @property
    def rgb_matrix(self) -> NDArray[np.floating[Any]] | None:
        """(3, colour channels): what full red, green and blue each add to black. None if not RGB or YCbCr."""

    def read(self, rows: Indices, columns: Indices) -> Values: ...

    def write(self, rows: Indices, columns: Indices, values: Values, inside: NDArray[np.bool_] | None) -> None:
        """`inside` is (cells, 8, 8) and says which samples to replace; None replaces all."""


@dataclass(frozen=True)
class PixelPlane:
    """(height, width, channels) samples, or indices into a palette, painted in place."""

    samples: NDArray[Any]
    black_and_white: NDArray[np.floating[Any]]
    palette: NDArray[np.uint8] | None = None
    sample_px: tuple[float, float] = (1.0, 1.0)
    peak: float | None = None
    """The largest value, where that is above white."""
    rgb_matrix: NDArray[np.floating[Any]] | None = None
    whole_cells = False

    @property
    def shape(self) -> tuple[int, int]:
        return self.samples.shape[0], self.samples.shape[1]

    @property
    def is_exact(self) -> bool:
        return bool(
            self.palette is None and self.samples.dtype == np.uint8 and (self.peak or self.black_and_white.max()) >= 255
        )

    def read(self, rows: Indices, columns: Indices) -> Values:
        cells = self._gather_cells(rows, columns)
        if self.palette is not None:
            cells = self.palette.take(cells[..., 0], axis=0, mode="clip")
        colours = cells.astype(np.float32)
        if cells.dtype.kind == "f":
            colours[~(np.abs(colours) < _MIN_NO_DATA_MAGNITUDE)] = 0
        return colours

    def write(self, rows: Indices, columns: Indices, values: Values, inside: NDArray[np.bool_] | None) -> None:
        if not len(rows):
            return
        cells = self._as_samples(values)
        if inside is not None:
            replacements, cells = cells, self._gather_cells(rows, columns)
            sample_type = f"V{cells.shape[3] * cells.itemsize}" if cells.shape[3] > 1 else cells.dtype
            np.copyto(cells.view(sample_type)[..., 0], replacements.view(sample_type)[..., 0], where=inside)
        cell_rows, is_whole = self._view_whole_cells(rows, columns)
        if not is_whole.all():
            y, x = np.broadcast_arrays(*self._pixels_of(rows[~is_whole], columns[~is_whole]))
            # The other samples of a cut cell repeat the plane's last row or column.
            is_in_plane = (y % CELL == np.arange(CELL)[:, None]) & (x % CELL == np.arange(CELL))
            self.samples[y[is_in_plane], x[is_in_plane]] = cells[~is_whole][is_in_plane]
            rows, columns, cells = rows[is_whole], columns[is_whole], cells[is_whole]
        cell_rows[rows, :, columns] = cells.reshape(-1).view(cell_rows.dtype).reshape(-1, CELL)

    def _gather_cells(self, rows: Indices, columns: Indices) -> NDArray[Any]:
        """Returns a (cells, 8, 8, channels) copy of the samples."""
        cell_rows, is_whole = self._view_whole_cells(rows, columns)
        whole_cells = np.ascontiguousarray(cell_rows[rows[is_whole], :, columns[is_whole]]).view(self.samples.dtype)
        whole_cells = whole_cells.reshape(-1, CELL, CELL, self.samples.shape[2])
        if len(whole_cells) == len(rows):
            return whole_cells
        cells = np.empty((len(rows), *whole_cells.shape[1:]), self.samples.dtype)
        cells[is_whole], cells[~is_whole] = (
            whole_cells,
            self.samples[self._pixels_of(rows[~is_whole], columns[~is_whole])],
        )
        return cells

    def _as_samples(self, colours: Values) -> NDArray[Any]:
        dtype = self.samples.dtype
        if self.palette is not None:
            palette, flat = self.palette.astype(np.float32), colours.reshape(-1, 4).astype(np.float32)
            indices = ((palette**2).sum(1) - 2 * flat @ palette.T).argmin(1)
            return np.asarray(indices.reshape(-1, CELL, CELL, 1), self.samples.dtype)
        if dtype.kind != "f":
            # float32 cannot hold the limits of wider integers.
            colours = np.rint(colours, dtype=colours.dtype if dtype.itemsize <= 2 else np.float64)
            colours.clip(np.iinfo(dtype).min, float(self.peak or self.black_and_white.max()), out=colours)
        return colours.astype(dtype, order="C")

    def _view_whole_cells(self, rows: Indices, columns: Indices) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """Returns a (rows, 8, columns) view of the cells that the edge does not cut, and which given cells are in it.

        An element is one row of a cell as raw bytes, which NumPy copies several times faster than its samples.
        """
        row_count, column_count = self.shape[0] // CELL, self.shape[1] // CELL
        samples = self.samples[: row_count * CELL, : column_count * CELL]
        shape = row_count, CELL, column_count, CELL * samples.shape[2]
        view = samples.reshape(shape, copy=False).view(f"V{shape[3] * samples.itemsize}")[..., 0]
        return view, (rows < row_count) & (columns < column_count)

    def _pixels_of(self, rows: Indices, columns: Indices) -> tuple[Indices, Indices]:
        """Cells that hang over the edge repeat its pixels."""
        y = np.minimum(rows[:, None] * CELL + np.arange(CELL), self.shape[0] - 1)
        x = np.minimum(columns[:, None] * CELL + np.arange(CELL), self.shape[1] - 1)
        return y[:, :, None], x[:, None, :]


def product(rows: Values, matrix: Values) -> Values:
    """As many small products. A large one wakes OpenBLAS's threads, which then spin on the detector's cores."""
    whole = len(rows) - len(rows) % _ROWS_AT_ONCE
    result = np.empty((len(rows), matrix.shape[1]), np.result_type(rows, matrix))
    stacked = result[:whole].reshape(-1, _ROWS_AT_ONCE, matrix.shape[1])
    np.matmul(rows[:whole].reshape(-1, _ROWS_AT_ONCE, len(matrix)), matrix, out=stacked)
    np.matmul(rows[whole:], matrix, out=result[whole:])
    return result
