"""The shapes that are destroyed: boxes, rounded boxes, ellipses and masks."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, sides
from streetveil.geometry.orientation import is_sideways, stored_boxes
from streetveil.geometry.outlines import Outlined

type RoundedBoxes = NDArray[np.floating[Any]]
"""Rows of left, top, right, bottom, corner radius in x, corner radius in y. Radii of half the sides give an ellipse."""

_SQUARE_CORNERS = np.array([[0.0, 0, 1, 1, 0, 0]])


@dataclass(frozen=True)
class Shapes(Outlined):
    """A mask is the intersection of `boxes` and `outlines`; a rounded shape, that of `boxes` and `roundings`."""

    boxes: Boxes
    is_ellipse: NDArray[np.bool_]
    """True for an ellipse through the corners of the box."""
    roundings: RoundedBoxes = field(default=None, kw_only=True)  # type: ignore[arg-type]
    """In fractions of each box. It exceeds a box that the image border or a seam has clipped."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.roundings is None:
            object.__setattr__(self, "roundings", _SQUARE_CORNERS.repeat(len(self.boxes), 0))

    @staticmethod
    def of_boxes(boxes: Boxes) -> Shapes:
        return Shapes(boxes, np.zeros(len(boxes), bool))

    @property
    def is_rounded(self) -> NDArray[np.bool_]:
        return self.roundings[:, 4] > 0

    @property
    def is_inscribed_ellipse(self) -> NDArray[np.bool_]:
        """True for a rounded shape whose radii are half its sides: the default shape of a face or head."""
        return np.asarray(self.roundings[:, 4] > 0.499 * (self.roundings[:, 2] - self.roundings[:, 0]))

    @property
    def is_box(self) -> NDArray[np.bool_]:
        return np.asarray(~(self.is_rounded | self.is_ellipse | self.has_outline))

    def extents(self) -> Boxes:
        """An ellipse passes through its box's corners, so it contains the box."""
        reach = sides(self.boxes) / 2 * (np.sqrt(2) - 1) * self.is_ellipse[:, None]
        return np.hstack([self.boxes[:, :2] - reach, self.boxes[:, 2:] + reach])

    def get_rounded_boxes(self) -> RoundedBoxes:
        """Returns every shape as a rounded box in the units of `boxes`. A box or a mask has radii of 0."""
        pairs = self.roundings.reshape(-1, 3, 2) * sides(self.boxes)[:, None]
        pairs[:, :2] += self.boxes[:, None, :2]
        rounded_boxes = pairs.reshape(-1, 6)
        if self.is_ellipse.any():
            extents = self.extents()[self.is_ellipse]
            rounded_boxes[self.is_ellipse] = np.hstack([extents, sides(extents) / 2])
        return np.asarray(rounded_boxes)

    def with_rounded_boxes(self, rows: NDArray[Any], rounded_boxes: RoundedBoxes) -> Self:
        """Returns a copy in which `rows` are rounded. `rounded_boxes` is in the units of `boxes`."""
        roundings, boxes = self.roundings.copy(), self.boxes[rows]
        roundings[rows] = rounded_boxes
        roundings[rows, :4] -= np.tile(boxes[:, :2], 2)
        roundings[rows] /= np.tile(np.maximum(sides(boxes), 1e-6), 3)
        return replace(self, roundings=roundings)

    def in_units(self, unit_px: Any, origin: Any = (0, 0)) -> Self:
        """Measured from `origin` in units of one length, or of one across and another down."""
        return replace(self, boxes=(self.boxes - np.tile(origin, 2)) / np.resize(unit_px, 4))

    def as_stored(self, upright_width: int, upright_height: int, orientation: int) -> Self:
        dots = stored_boxes(np.tile(self.outlines, 2).reshape(-1, 4), 1, 1, orientation)
        radii = self.roundings[:, [5, 4] if is_sideways(orientation) else [4, 5]]
        return replace(
            self,
            boxes=stored_boxes(self.boxes, upright_width, upright_height, orientation),
            outlines=dots[:, :2].reshape(self.outlines.shape),
            roundings=np.hstack([stored_boxes(self.roundings[:, :4], 1, 1, orientation), radii]),
        )
