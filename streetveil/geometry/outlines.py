"""Convex polygons: the form in which masks travel. A hull also covers whatever hides a part of its object."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, centres, sides
from streetveil.geometry.columns import Columns

CORNERS = 24

type Outline = NDArray[np.floating[Any]]
"""(corners, 2): x and y, clockwise as seen. Several are (outlines, corners, 2)."""

_ANGLES = np.arange(CORNERS) * (2 * np.pi / CORNERS)
_NORMALS = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1)
_CORNER_OF_EDGES = np.linalg.inv(np.stack([_NORMALS, np.roll(_NORMALS, -1, 0)], 1))
_WHOLE_BOX = np.repeat([[0, 0], [1, 0], [1, 1], [0, 1]], CORNERS // 4, 0).astype(np.float32)


def bounds_of(points: Outline) -> Boxes:
    return np.concatenate([points.min(-2), points.max(-2)], -1)


def enclosing(points: Outline, share: float | NDArray[Any] = 0, least_px: float = 0) -> Outline:
    """The outline around (..., n, 2) points, `share` wider and taller, with each edge at least `least_px` out.

    Its edges face evenly round the points' own bounding box, so a long thin plate is held as tightly as a head.
    """
    bounds = bounds_of(points)[..., None, :]
    middle, half = centres(bounds), np.maximum(sides(bounds) / 2, 1e-6)
    reach = (((points - middle) / half) @ _NORMALS.T).max(-2)
    breadth = (reach + np.roll(reach, CORNERS // 2, -1)) / 2
    margins = breadth * share, least_px * np.linalg.norm(_NORMALS / half, axis=-1)
    # Either margin alone keeps a polygon convex, and their larger might not, so the two polygons' hull is taken.
    both = np.concatenate([_corners(reach + margin) for margin in margins], -2)
    return np.asarray(middle + half * _corners((both @ _NORMALS.T).max(-2)))


def enclosing_groups(outlines: Outline, firsts: NDArray[np.intp]) -> Outline:
    """One outline around each run of outlines that starts at one of `firsts`."""
    each = bounds_of(outlines)
    bounds = np.hstack([np.minimum.reduceat(each[:, :2], firsts), np.maximum.reduceat(each[:, 2:], firsts)])
    fractions = to_fractions(outlines, np.repeat(bounds, np.diff(firsts, append=len(outlines)), 0))
    return to_pixels(_corners(np.maximum.reduceat((fractions @ _NORMALS.T).max(-2), firsts)), bounds)


def _corners(reach: NDArray[Any]) -> Outline:
    return np.asarray(np.einsum("cij,...cj->...ci", _CORNER_OF_EDGES, np.stack([reach, np.roll(reach, -1, -1)], -1)))


def corners_of(boxes: Boxes) -> Outline:
    return boxes[..., [0, 1, 2, 1, 2, 3, 0, 3]].reshape(*boxes.shape[:-1], 4, 2)


def ovals_of(boxes: Boxes, roundness: float = 1) -> Outline:
    """Points round each box: on its ellipse at a roundness of 1, and nearer its corners below that."""
    unit = np.sign(_NORMALS) * np.abs(_NORMALS) ** roundness
    return np.asarray(centres(boxes)[..., None, :] + sides(boxes)[..., None, :] / 2 * unit)


def to_fractions(points: Outline, boxes: Boxes) -> Outline:
    return np.asarray((points - boxes[..., None, :2]) / np.maximum(sides(boxes)[..., None, :], 1e-6))


def to_pixels(fractions: Outline, boxes: Boxes) -> Outline:
    return np.asarray(boxes[..., None, :2] + fractions * sides(boxes)[..., None, :])


def area_of(points: Outline) -> NDArray[np.floating[Any]]:
    x, y = np.moveaxis(points - points[..., :1, :], -1, 0)
    return np.asarray(np.abs((x * np.roll(y, -1, -1) - y * np.roll(x, -1, -1)).sum(-1)) / 2)


def polygons_of(mask: NDArray[Any]) -> list[Outline]:
    """The borders of a mask's pieces, along the edges of its pixels to within a quarter of one."""
    left, top, width, height = cv2.boundingRect(np.ascontiguousarray(mask, np.uint8))
    doubled = np.kron(mask[top : top + height, left : left + width].astype(np.uint8), np.ones((2, 2), np.uint8))
    borders = cv2.findContours(doubled.astype(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0] if width else ()
    return [(border[:, 0] + 0.5) / 2 + [left, top] for border in borders]


@dataclass(frozen=True)
class Outlined(Columns):
    """A table of boxes of which some have a mask."""

    outlines: Outline = field(default=None, kw_only=True)  # type: ignore[arg-type]
    """In fractions of each box; NaN for a row that has none. A table with none has no corners, and so costs nothing."""

    def __post_init__(self) -> None:
        if self.outlines is None:
            object.__setattr__(self, "outlines", np.empty((len(vars(self)["boxes"]), 0, 2), np.float32))

    @property
    def has_outline(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.outlines[:, :1, 0]).any(1))

    def all_outlines(self) -> Outline:
        """A copy that has room for every corner."""
        return self.outlines.copy() if self.outlines.shape[1] else np.full((len(self), CORNERS, 2), np.nan, np.float32)

    def borders(self) -> Outline:
        """In pixels: each row's outline, or else its box."""
        fractions = np.where(self.has_outline[:, None, None], self.all_outlines(), _WHOLE_BOX)
        return to_pixels(fractions, vars(self)["boxes"])

    def with_outlines(self, rows: NDArray[Any], outlines: Outline) -> Self:
        """Takes them in pixels. The boxes stay as they are."""
        fractions = self.all_outlines()
        fractions[rows] = to_fractions(outlines, vars(self)["boxes"][rows])
        return replace(self, outlines=fractions)

    def without_outlines(self) -> Self:
        return replace(self, outlines=self.outlines[:, :0])

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        if any(part.outlines.shape[1] for part in parts):
            parts = [replace(part, outlines=part.all_outlines()) for part in parts]
        return super().stacked(parts)
