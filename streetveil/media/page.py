"""One decoded page or frame, and how it looks to the detector."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.orientation import upright
from streetveil.media.planes import PixelPlane

_CLIPPED_PERCENT = 0.05
_RANGE_SAMPLES = 250_000


@dataclass
class Page:
    samples: NDArray[Any]
    """(height, width, channels) as stored: the colour channels, then alpha or other extras."""
    orientation: int = 1
    colour: Literal["light", "cmyk", "inverted"] = "light"
    """`light` is RGB from three channels up, else grey. In the others, more is darker."""
    palette: NDArray[np.uint8] | None = None
    """(entries, 4) RGBA, where samples are indices."""
    peak: float | None = None
    """The largest value, where that is not the largest of the samples' type."""
    is_padded: bool = False
    """The coded data has bytes that draw nothing, and must not be copied as it is."""

    def __post_init__(self) -> None:
        self.samples = np.require(np.atleast_3d(self.samples), requirements=["C", "W"])

    def plane(self) -> PixelPlane:
        channels = self.samples.shape[2] if self.palette is None else 4
        levels = np.full((2, channels), self._peak if self.palette is None else 255, np.float64)
        levels[0 if self.colour == "light" else 1, : self._colour_channels(channels)] = 0
        is_rgb = self.colour == "light" and channels >= 3
        return PixelPlane(self.samples, levels, self.palette, rgb_matrix=np.diag(levels[1, :3]) if is_rgb else None)

    def views(self) -> Iterator[NDArray[np.uint8]]:
        """Upright 8-bit RGB pictures that between them show everything that the page holds.

        Transparency gives two, since colour can hide under it and it can draw a picture by itself.
        """
        samples = self.samples if self.palette is None else self.palette.take(self.samples[..., 0], 0, mode="clip")
        count = self._colour_channels(samples.shape[2])
        rgb = self._as_rgb(samples[..., :count])
        yield upright(rgb, self.orientation)
        if samples.shape[2] > count and (alpha := samples[..., count]).min() != alpha.max():
            opacity = self._as_rgb(alpha[..., None])
            backdrop = 255 if cv2.mean(rgb)[1] < 128 else 0
            shown = cv2.multiply(rgb, opacity, scale=1 / 255)
            yield upright(cv2.add(shown, ~opacity) if backdrop else shown, self.orientation)
        extras = range(count + 1, samples.shape[2], 3)
        for first in extras:
            bands = np.minimum(np.arange(first, first + 3), samples.shape[2] - 1)
            yield upright(self._as_rgb(samples[..., bands]), self.orientation)

    @property
    def _peak(self) -> float:
        return self.peak or (1 if self.samples.dtype.kind == "f" else np.iinfo(self.samples.dtype).max)

    def _colour_channels(self, channels: int) -> int:
        return 4 if self.colour == "cmyk" else 3 if channels >= 3 else 1

    def _as_rgb(self, colours: NDArray[Any]) -> NDArray[np.uint8]:
        is_bytes = colours.dtype == np.uint8 and (self.palette is not None or self._peak == 255)
        levels: NDArray[Any] = np.ascontiguousarray(colours) if is_bytes else _stretched(colours)
        if self.colour != "light":
            levels = ~levels
        if levels.shape[2] == 4:
            return np.asarray(cv2.multiply(levels[..., :3], levels[..., [3, 3, 3]], scale=1 / 255), np.uint8)
        return np.asarray(cv2.cvtColor(levels, cv2.COLOR_GRAY2RGB) if levels.shape[2] == 1 else levels, np.uint8)


def _stretched(colours: NDArray[Any]) -> NDArray[np.uint8]:
    """Spreads the range in use over 8 bits: sensors often fill only a corner of their type's range."""
    step = max(round((colours.size / _RANGE_SAMPLES) ** 0.5), 1)
    sampled = colours[::step, ::step].astype(np.float64)
    sampled = sampled[np.isfinite(sampled)]
    # Where one value marks "no data", it is an extreme, and may be far from all the others.
    inner = sampled[(sampled > sampled.min(initial=np.inf)) & (sampled < sampled.max(initial=-np.inf))]
    low, high = np.percentile(inner, [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]) if inner.size else (0, 0)
    if high <= low:
        low, high = sampled.min(initial=0), sampled.max(initial=0)
    stretched = np.empty(colours.shape, np.uint8)
    rows = max(_RANGE_SAMPLES // colours[0].size, 1)
    for top in range(0, len(colours), rows):
        scaled = (colours[top : top + rows].astype(np.float64) - low) * (255 / (high - low or 1))
        stretched[top : top + rows] = np.nan_to_num(scaled.clip(0, 255), copy=False) + 0.5
    return stretched
