"""Interpolates the smooth surface of the `fill` style from weighted samples around the regions."""

import functools
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.media.planes import CELL, Indices, Values, product

type Layers = NDArray[np.float32]
"""(channels, rows, columns)."""

_PADDING = 2
_MAX_TOP_LEVEL_SIDE = 12
_PRIOR_WEIGHT = np.float32(0.25)


@dataclass(frozen=True)
class Surface:
    """One value for each channel and cell of a window, whose first cell is at `top`, `left`."""

    layers: Layers
    top: int
    left: int

    def blend_colour(self, rows: Indices, columns: Indices, opacity: NDArray[np.float32], colour: NDArray[Any]) -> None:
        """Blends `colour` into the first channels. A repeated cell takes its last `opacity`."""
        cells = (rows - self.top) * self.layers.shape[2] + (columns - self.left)
        for layer, level in zip(self.layers, colour.tolist(), strict=False):
            values = layer.take(cells)
            layer.put(cells, values + opacity * (level - values))

    def sample_cells(self, rows: Indices, columns: Indices) -> Values:
        """Returns the samples of a quadratic B-spline, which has no creases at cell borders."""
        channel_count, height, width = self.layers.shape
        cells = (rows - self.top) * width + (columns - self.left)
        taps = np.add.outer(np.add.outer([-width, 0, width], [-1, 0, 1]), np.arange(channel_count) * height * width)
        samples = product(self.layers.take(cells[:, None] + taps.ravel()), _build_spline_matrix(channel_count))
        return samples.reshape(-1, CELL, CELL, channel_count)


def interpolate_surface(
    rows: Indices, columns: Indices, sums: NDArray[np.float32], window: tuple[int, int, int, int]
) -> Surface:
    """Push-pull interpolation: where weights are low, values come from ever coarser averages.

    The pyramid is aligned with the plane's origin, not the window, so regions elsewhere cannot shift it.

    Args:
        rows: The cell row of each sum.
        columns: The cell column of each sum.
        sums: (cells, channels + 1): the weighted sum of each channel, then the sum of the weights.
        window: Left, top, right and bottom of the cells to be sampled. It includes all `rows` and `columns`.
    """
    left, top, right, bottom = window[0] - 1, window[1] - 1, window[2] + 1, window[3] + 1
    layers, padded_top, padded_left = _allocate_level(sums.shape[1], top, left, bottom - top, right - left)
    layers[:, rows - padded_top, columns - padded_left] = sums.T
    return Surface(_push_pull(layers, padded_top, padded_left, _PRIOR_WEIGHT), padded_top, padded_left)


def _allocate_level(layer_count: int, top: int, left: int, height: int, width: int) -> tuple[Layers, int, int]:
    """Returns zeroed layers and their top and left. They pad the window, and start and end at even coordinates."""
    padded_top, padded_left = (top - _PADDING) & ~1, (left - _PADDING) & ~1
    bottom, right = (top + height + _PADDING + 1) & ~1, (left + width + _PADDING + 1) & ~1
    return np.zeros((layer_count, bottom - padded_top, right - padded_left), np.float32), padded_top, padded_left


def _push_pull(sums: Layers, top: int, left: int, prior_weight: np.float32) -> Layers:
    """Overwrites `sums`. All layers are filtered as one image, in which the padding keeps them apart."""
    layer_count, height, width = sums.shape
    values, weights = sums[:-1], sums[-1]
    if max(height, width) > _MAX_TOP_LEVEL_SIDE:
        reduced = cv2.pyrDown(sums.reshape(-1, width), borderType=cv2.BORDER_REPLICATE)
        coarse, coarse_top, coarse_left = _allocate_level(layer_count, top // 2, left // 2, height // 2, width // 2)
        y, x = top // 2 - coarse_top, left // 2 - coarse_left
        window = np.s_[:, y : y + height // 2, x : x + width // 2]
        coarse[window] = reduced.reshape(layer_count, height // 2, -1)
        estimate = _push_pull(coarse, coarse_top, coarse_left, prior_weight / 4)[window]
        values += cv2.pyrUp((estimate * prior_weight).reshape(-1, width // 2)).reshape(values.shape)
    else:
        values += prior_weight * (values.sum((1, 2), keepdims=True) / weights.sum())
    weights += prior_weight
    values /= weights
    return values


@functools.cache
def _build_spline_matrix(channel_count: int) -> NDArray[np.float32]:
    """Returns the matrix that maps the 3 x 3 cells around a cell to its 64 samples, with interleaved channels."""
    positions = (np.arange(CELL) + 0.5) / CELL
    basis = np.stack([(1 - positions) ** 2 / 2, 0.5 + positions * (1 - positions), positions**2 / 2])
    return np.kron(np.kron(basis, basis), np.eye(channel_count)).astype(np.float32)
