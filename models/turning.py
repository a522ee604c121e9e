"""Rotated views of an image, in which objects that lean are upright."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, centres, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, bounds_of, corners_of, enclosing, ovals_of
from streetveil.kinds import PLATE
from streetveil.models.network import PAD_VALUE

LENS_TURNS_DEG = (60, 120, 180, 240, 300)
LENS_ODDS_DIVISOR = 2

_ROUNDNESS, _PLATE_ROUNDNESS = 0.7, 0.3
_ROTATE_CODES = {1: cv2.ROTATE_90_COUNTERCLOCKWISE, 2: cv2.ROTATE_180, 3: cv2.ROTATE_90_CLOCKWISE}


@dataclass(frozen=True)
class View:
    rgb: NDArray[np.uint8]
    to_source: Callable[[Candidates], Candidates]
    """Maps candidates from the view's pixels to the source image's."""
    projection: Literal["lens", "band", "cap"]
    odds_divisor: float = 1
    """Lowers the scores, since each further view of the same pixels adds its own false candidates."""
    wraps: bool = False
    rows: range | None = None
    """The rows in which to detect. The others are context."""


def build_lens_views(rgb: NDArray[np.uint8], lens: Boxes, is_round: bool) -> Iterator[View]:
    """`lens` is the box of one lens's image, which may extend beyond `rgb`."""
    for angle in np.radians(LENS_TURNS_DEG):
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        size = np.ceil(sides(lens) if is_round else np.abs(turn) @ sides(lens)).astype(int)
        shift = centres(lens) - turn @ (size / 2)
        warp, flags = np.column_stack([turn, shift + turn.sum(1) / 2 - 0.5]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        turned = cv2.warpAffine(rgb, warp, size.tolist(), flags=flags, borderValue=(0 if is_round else PAD_VALUE,) * 3)
        to_source = functools.partial(_map_lens_to_source, turn, shift)
        yield View(np.asarray(turned, np.uint8), to_source, "lens", LENS_ODDS_DIVISOR)


def _map_lens_to_source(rotation: Outline, shift: Outline, candidates: Candidates) -> Candidates:
    return _transform(candidates, compute_rims(candidates), rotation, shift)


def compute_rims(candidates: Candidates) -> Outline:
    """Returns points around each box, without the corners, which the object leaves empty and a rotation enlarges."""
    is_plate = (candidates.kinds == PLATE)[:, None, None]
    return np.where(is_plate, ovals_of(candidates.boxes, _PLATE_ROUNDNESS), ovals_of(candidates.boxes, _ROUNDNESS))


def rotate_image(rgb: NDArray[np.uint8], quarter_turns: int) -> NDArray[np.uint8]:
    """A faster, contiguous `np.rot90`, for `quarter_turns` from 0 to 3."""
    return np.asarray(cv2.rotate(rgb, _ROTATE_CODES[quarter_turns]), np.uint8) if quarter_turns else rgb


def unrotate_candidates(candidates: Candidates, quarter_turns: int, size: tuple[int, int]) -> Candidates:
    """Maps candidates of `rotate_image(rgb, quarter_turns)` to `rgb`, whose width and height are `size`."""
    rotation = np.linalg.matrix_power([[0, -1], [1, 0]], quarter_turns)
    return _transform(candidates, corners_of(candidates.boxes), rotation, (rotation.sum(1) < 0) * np.array(size))


def _transform(candidates: Candidates, rims: Outline, rotation: Outline, shift: Outline) -> Candidates:
    moved = candidates.with_boxes(bounds_of(rims @ rotation.T + shift))
    if not (has_outline := candidates.has_outline).any():
        return moved
    return moved.with_outlines(has_outline, enclosing(candidates[has_outline].borders() @ rotation.T + shift))
