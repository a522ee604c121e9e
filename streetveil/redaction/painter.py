"""Destroys regions of a plane, in one of three styles."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.geometry.shapes import Shapes
from streetveil.media.planes import CELL, Indices, Plane, Values
from streetveil.redaction import raster
from streetveil.redaction.feather import Coverage, compute_coverage, wrap_feathers
from streetveil.redaction.fill import paint_fill
from streetveil.redaction.policy import MOST_BLOCKS
from streetveil.redaction.tint import Tint, compute_tint

_CELLS_AT_ONCE = 2048
_LEAST_BLOCK_PX = 6
_NOISE_SHARE = 0.02

type Source = Callable[[Indices, Indices], Values]


@dataclass(frozen=True)
class Painter:
    shapes: Shapes
    """In pixels as stored."""
    style: str
    is_sideways: bool = False
    noise_seeds: Sequence[Sequence[int]] = ()
    """For each shape, in the style `blocks`."""
    most_blocks: int = MOST_BLOCKS
    seam_px: float | None = None
    """The width of a panorama whose stored left and right edges meet."""
    is_confident: raster.Flags | bool = True
    """For each shape. The style `fill` tints only confident faces, so that a false region stays unobtrusive."""
    _coverages: dict[object, tuple[Coverage, Tint | None]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """By plane geometry, which two chroma planes share."""

    def __call__(self, plane: Plane) -> None:
        if self.style == "fill":
            self._fill_plane(plane)
            return
        shapes = self.shapes.in_units(plane.sample_px)
        if self.style == "blocks":
            for index in range(len(shapes)):
                cover = _Cover(plane, shapes[index : index + 1])
                noise = np.random.default_rng(self.noise_seeds[index])
                cover.paint(_block_means(cover, self._block_counts(self.shapes.boxes[index]), noise))
        else:
            _Cover(plane, shapes).paint(_flat(plane.black_and_white[0]))

    def _fill_plane(self, plane: Plane) -> None:
        shapes, crosses_seam = self.shapes, False
        faces = shapes.get_rounded_boxes()[shapes.is_inscribed_ellipse & self.is_confident, :4]
        if self.seam_px and not self.is_sideways:
            shapes, crosses_seam = wrap_feathers(shapes, self.seam_px)
        geometry = plane.shape, plane.sample_px, plane.whole_cells
        if geometry not in self._coverages:
            self._coverages.clear()
            self._coverages[geometry] = (
                compute_coverage(shapes, plane),
                compute_tint(faces, plane) if len(faces) else None,
            )
        paint_fill(plane, *self._coverages[geometry], crosses_seam)

    def _block_counts(self, box: Boxes) -> tuple[int, int]:
        """Rows and columns as stored: n = clamp(floor(w / 6), 1, 8) across the upright box, none flatter than wide."""
        width, height = (box[2:] - box[:2])[:: -1 if self.is_sideways else 1]
        across = int(np.clip(width // _LEAST_BLOCK_PX, 1, self.most_blocks))
        down = int(np.clip(height * across // max(width, _LEAST_BLOCK_PX), 1, self.most_blocks))
        return (across, down) if self.is_sideways else (down, across)


class _Cover:
    """The cells of a plane that some shapes touch, inside a window with one cell to spare on each side."""

    def __init__(self, plane: Plane, shapes: Shapes) -> None:
        self.plane = plane
        self.spans = raster.spans(shapes.extents(), plane.shape)
        grid = -(-plane.shape[0] // CELL), -(-plane.shape[1] // CELL)
        hull = np.hstack([self.spans[:, :2].min(0) / CELL - 1, self.spans[:, 2:].max(0) / CELL + 1])
        ((self.left, self.top, right, bottom),) = raster.spans(hull[None], grid).tolist()
        rows, columns = bottom - self.top, right - self.left
        shapes = shapes.in_units(1, (self.left * CELL, self.top * CELL))
        self.cells = raster.touched(shapes.in_units(CELL), (rows, columns))
        self._samples = None
        if not plane.whole_cells:
            samples = raster.touched(shapes, (rows * CELL, columns * CELL))
            samples[plane.shape[0] - self.top * CELL :] = samples[:, plane.shape[1] - self.left * CELL :] = False
            self._samples = samples.reshape(rows, CELL, columns, CELL)

    def read(self, cells: raster.Flags) -> Iterator[tuple[Indices, Indices, Values]]:
        for rows, columns in _batches(cells):
            yield rows, columns, self.plane.read(rows + self.top, columns + self.left)

    def paint(self, source: Source) -> None:
        for rows, columns in _batches(self.cells):
            inside = None if self._samples is None else self._samples[rows, :, columns]
            self.plane.write(rows + self.top, columns + self.left, source(rows, columns), inside)


def _batches(cells: raster.Flags) -> Iterator[tuple[Indices, Indices]]:
    rows, columns = np.divmod(np.flatnonzero(cells), cells.shape[1])
    for start in range(0, len(rows), _CELLS_AT_ONCE):
        yield rows[start : start + _CELLS_AT_ONCE], columns[start : start + _CELLS_AT_ONCE]


def _flat(colour: NDArray[Any]) -> Source:
    return lambda rows, _columns: np.broadcast_to(colour, (len(rows), CELL, CELL, len(colour)))


def _block_means(cover: _Cover, counts: tuple[int, int], noise: np.random.Generator) -> Source:
    """Each block's mean plus zero-mean noise. Samples of a cell that lie beyond the region take the nearest block."""
    (left, top, right, bottom), (black, white) = cover.spans[0], cover.plane.black_and_white

    def place(rows: Indices, columns: Indices) -> tuple[Indices, raster.Flags]:
        y = (((rows + cover.top)[:, None] * CELL + np.arange(CELL) - top) * counts[0]) // (bottom - top)
        x = (((columns + cover.left)[:, None] * CELL + np.arange(CELL) - left) * counts[1]) // (right - left)
        row, column = y.clip(0, counts[0] - 1), x.clip(0, counts[1] - 1)
        return row[:, :, None] * counts[1] + column[:, None, :], (row == y)[:, :, None] & (column == x)[:, None, :]

    blocks = counts[0] * counts[1]
    sums, sizes = np.zeros((blocks, len(black))), np.zeros((blocks, 1))
    for rows, columns, values in cover.read(cover.cells):
        block, inside = place(rows, columns)
        sizes[:, 0] += np.bincount(block[inside], minlength=blocks)
        sums += np.stack([np.bincount(block[inside], channel, blocks) for channel in values[inside].T], 1)
    means = np.where(sizes > 0, sums / np.maximum(sizes, 1), sums.sum(0) / max(sizes.sum(), 1))
    # One pattern for every size, so that the views of one object share it.
    picked = [(2 * np.arange(count) + 1) * MOST_BLOCKS // (2 * count) for count in counts]
    jitter = noise.standard_normal((MOST_BLOCKS, MOST_BLOCKS))[np.ix_(*picked)].reshape(blocks, 1)
    means += (jitter - jitter.mean()) * _NOISE_SHARE * (white - black)
    return lambda rows, columns: means[place(rows, columns)[0]]
