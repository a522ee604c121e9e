"""A training crop: pixels, the objects to learn, and where nothing is known."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, areas, sides
from streetveil.kinds import DETECTED_KINDS

type Pixels = NDArray[np.uint8]

LEAST_SIDES_PX = np.array([(5.5, 6), (9, 3), (5, 14), (10, 7)])
"""By class: the least width and height that can be learnt."""
_LEAST_SHARE_IN_SIGHT = 0.4


@dataclass
class Crop:
    rgb: Pixels
    boxes: Boxes = field(default_factory=lambda: np.empty((0, 4)))
    kinds: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    is_learnt: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))
    """The others are ignored labels, scraps or specks. Their class is neither there nor absent."""
    unsought: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(len(DETECTED_KINDS), bool))
    """The classes that nobody looked for."""

    def moved(self, rgb: NDArray[Any], boxes: Boxes) -> Crop:
        """With these pixels, in which its objects have these boxes, not yet clipped."""
        clipped = boxes.clip(0, rgb.shape[1::-1] * 2)
        is_learnt = self.is_learnt & (areas(clipped) >= _LEAST_SHARE_IN_SIGHT * areas(boxes))
        is_learnt &= (sides(clipped) >= LEAST_SIDES_PX[self.kinds]).all(1)
        kept = areas(clipped) > 0
        return Crop(rgb, clipped[kept], self.kinds[kept], is_learnt[kept], self.unsought)
