"""A video's scene cuts, and where its camera points in each frame."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Indices

_LEAST_CHANGE = 0.45
_STANDS_OUT_BY = 1.6
_CALM_FRAMES = 4


@dataclass(frozen=True)
class Shots:
    """Frames are counted from the first that is wanted."""

    shot: Indices
    """For each frame."""
    camera: NDArray[np.float64]
    """For each frame and one more: how far the scenery has moved right and down since the first."""

    @staticmethod
    def of(motions: NDArray[np.float32]) -> Shots:
        """Takes each frame's shift and change. A cut stands out alone: a flash, a whip pan or a passing truck don't.

        A false cut would leave a gap in a track uncovered, while a missed one only covers some frames too many.
        """
        changes = motions[:-1, 2]
        is_cut = changes >= _LEAST_CHANGE
        for apart in range(1, _CALM_FRAMES + 1):
            is_cut[apart:] &= changes[apart:] >= _STANDS_OUT_BY * changes[:-apart]
            is_cut[:-apart] &= changes[:-apart] >= _STANDS_OUT_BY * changes[apart:]
        shifts = np.where(np.r_[is_cut, False][:, None], 0, motions[:, :2])
        return Shots(np.r_[0, np.cumsum(is_cut)], np.cumsum(np.vstack([[0, 0], shifts]), 0, np.float64))

    def cuts(self) -> Indices:
        """The first frame of each shot but the first."""
        return np.flatnonzero(np.diff(self.shot)) + 1
