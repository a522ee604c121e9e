"""Covers the wanted parts of a picture with as little tile area as is cheap to find."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.models.network import MAX_TILE_SIDE_PX, PAD_VALUE

CELL_PX = 64
"""Tiles are whole cells, and have one cell of context around their core."""
MAX_CORE_CELLS = 26 * 26
_CALL_COST_CELLS = 6
_FULL_ENOUGH = 0.8
_EDGE_PX = 4

type Cells = NDArray[np.bool_]
type Rect = tuple[int, int, int, int]


@dataclass(frozen=True)
class Tile:
    core: Rect
    """The pixels that this tile answers for. Cores never overlap."""
    window: Rect
    """The pixels that the network sees. On a panorama it may reach past the seam."""

    @property
    def cells(self) -> int:
        left, top, right, bottom = self.window
        return (right - left) * (bottom - top) // CELL_PX**2

    def cuts(self, boxes: Boxes) -> NDArray[np.bool_]:
        """Which boxes reach a side of the window beyond which the picture goes on."""
        window, outward = np.array(self.window), np.array([-1, -1, 1, 1])
        return np.asarray((((boxes - window) * outward > -_EDGE_PX) & (window != self.core)).any(1))

    def holds_centres(self, boxes: Boxes) -> NDArray[np.bool_]:
        centres = (boxes[:, :2] + boxes[:, 2:]) / 2
        return np.asarray(((centres >= self.core[:2]) & (centres < self.core[2:])).all(1))


def all_cells(width: int, height: int) -> Cells:
    return np.ones((-(-height // CELL_PX), -(-width // CELL_PX)), bool)


def select_rows(cells: Cells, rows: range) -> Cells:
    """Clears the cells outside the pixel rows `rows`."""
    tops = np.arange(len(cells))[:, None] * CELL_PX
    return np.asarray(cells & (tops + CELL_PX > rows.start) & (tops < rows.stop))


def plan_tiles(wanted: Cells, wraps: bool) -> list[Tile]:
    """Halves the picture again and again, for as long as that leaves enough unwanted cells out."""

    def cover(left: int, top: int, right: int, bottom: int) -> list[Tile]:
        x, y, columns, rows = cv2.boundingRect(wanted[top:bottom, left:right].view(np.uint8))
        if not columns:
            return []
        left, top, right, bottom = left + x, top + y, left + x + columns, top + y + rows
        whole = [_tile_around((left, top, right, bottom), wanted.shape, wraps)]
        window_sides = np.subtract(whole[0].window[2:], whole[0].window[:2])
        fits = columns * rows <= MAX_CORE_CELLS and window_sides.max() <= MAX_TILE_SIDE_PX
        if fits and np.count_nonzero(wanted[top:bottom, left:right]) >= _FULL_ENOUGH * columns * rows:
            return whole
        if columns >= rows:
            halves = cover(left, top, left + columns // 2, bottom) + cover(left + columns // 2, top, right, bottom)
        else:
            halves = cover(left, top, right, top + rows // 2) + cover(left, top + rows // 2, right, bottom)
        return min(whole, halves, key=_cost) if fits else halves

    return cover(0, 0, wanted.shape[1], wanted.shape[0])


def cut_out(rgb: NDArray[np.uint8], tile: Tile, wraps: bool) -> NDArray[np.uint8]:
    """The tile's window as RGBX: continued across the seam on a panorama, and padded elsewhere."""
    left, top, right, bottom = tile.window
    rows, width = rgb[top:bottom], rgb.shape[1]
    rgbx = np.empty((bottom - top, right - left, 4), np.uint8)
    rgbx[len(rows) :] = PAD_VALUE
    rgbx[:, rgbx.shape[1] if wraps else width - left :] = PAD_VALUE
    for turn in range(left // width * width, right, width) if wraps else (0,):
        start, stop = max(left, turn), min(right, turn + width)
        target = rgbx[: len(rows), start - left : stop - left]
        cv2.cvtColor(rows[:, start - turn : stop - turn], cv2.COLOR_RGB2RGBA, dst=target)
    return rgbx


def _tile_around(core: Rect, grid: tuple[int, ...], wraps: bool) -> Tile:
    left, top, right, bottom = (side * CELL_PX for side in core)
    height, width = (cells * CELL_PX for cells in grid)
    window_left, window_right = left - CELL_PX, right + CELL_PX
    if not wraps:
        window_left, window_right = max(window_left, 0), min(window_right, width)
    window = window_left, max(top - CELL_PX, 0), window_right, min(bottom + CELL_PX, height)
    return Tile((left, top, right, bottom), window)


def _cost(tiles: list[Tile]) -> int:
    return sum(tile.cells + _CALL_COST_CELLS for tile in tiles)
