"""Arithmetic on arrays of boxes, each row being left, top, right, bottom."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Box = tuple[float, float, float, float]
type Boxes = NDArray[np.floating[Any]]
type Indices = NDArray[np.intp]

_BAND_PX = 32


def sides(boxes: Boxes) -> NDArray[np.floating[Any]]:
    return boxes[..., 2:] - boxes[..., :2]


def centres(boxes: Boxes) -> NDArray[np.floating[Any]]:
    return boxes[..., :2] + sides(boxes) / 2


def areas(boxes: Boxes) -> NDArray[np.floating[Any]]:
    both = np.maximum(sides(boxes), 0)
    return np.asarray(both[..., 0] * both[..., 1])


def shared_areas(first: Boxes, second: Boxes) -> NDArray[np.floating[Any]]:
    corners = np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:])
    return areas(np.concatenate(corners, -1))


def grown(boxes: Boxes, share: float, least_px: float) -> Boxes:
    """Makes each box `share` wider and taller, moving every side out by at least `least_px`."""
    step = np.maximum(sides(boxes) * (share / 2), least_px)
    return np.hstack([boxes[:, :2] - step, boxes[:, 2:] + step])


def shifted(boxes: Boxes, right_px: Any, down_px: float = 0) -> Boxes:
    """`right_px` is one distance, or one for each box."""
    return boxes + np.multiply.outer(right_px, [1, 0, 1, 0]) + [0, down_px, 0, down_px]  # type: ignore[no-any-return]


def pieces_in_picture(boxes: Boxes, width: int, height: int, wraps: bool) -> tuple[Boxes, Indices]:
    """Clips boxes to the picture. One across a panorama's seam gives a piece on each side.

    Returns the pieces, and for each the row that it came from.
    """
    turns = (0, -width, width) if wraps else (0,)
    pieces = np.stack([shifted(boxes, turn) for turn in turns], 1).clip(0, [width, height, width, height])
    rows, turn = np.nonzero(areas(pieces) > 0)
    return pieces[rows, turn], rows


def overlapping_pairs(boxes: Boxes, groups: NDArray[np.integer[Any]]) -> tuple[Indices, Indices]:
    """Every pair of rows (lower index first) in one group whose boxes overlap.

    Sweeps along horizontal bands, so the cost follows the number of close pairs and not its square.
    """
    if not len(boxes):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    boxes = boxes - np.tile(boxes[:, :2].min(0), 2)
    first_band, last_band = (boxes[:, [1, 3]] // _BAND_PX).astype(np.intp).T
    rows, bands = ranges(first_band, last_band + 1)
    lane_start = (groups[rows] * (last_band.max() + 1) + bands) * (boxes[:, 2].max() + 1.0)
    order = np.argsort(lane_start + boxes[rows, 0])
    rows, bands, lane_start = rows[order], bands[order], lane_start[order]
    reach = np.searchsorted(lane_start + boxes[rows, 0], lane_start + boxes[rows, 2], "right")
    left, right = ranges(np.arange(len(rows)) + 1, reach)
    one, other = rows[left], rows[right]
    # Two tall boxes meet in several bands, and count in the first only.
    counts = bands[left] == np.maximum(first_band[one], first_band[other])
    counts &= shared_areas(boxes[one], boxes[other]) > 0
    return np.minimum(one, other)[counts], np.maximum(one, other)[counts]


def pairs_between(
    first: Boxes, first_groups: Indices, second: Boxes, second_groups: Indices
) -> tuple[Indices, Indices]:
    """The row in `first` and the row in `second` of every two boxes of one group that overlap."""
    one, other = overlapping_pairs(np.vstack([first, second]), np.r_[first_groups, second_groups])
    is_mixed = (one < len(first)) & (other >= len(first))
    return one[is_mixed], other[is_mixed] - len(first)


def ranges(starts: Indices, stops: Indices) -> tuple[Indices, Indices]:
    """For every value of every range: the range's index, and the value."""
    lengths = np.maximum(stops - starts, 0)
    owners = np.repeat(np.arange(len(starts)), lengths)
    return owners, np.arange(len(owners)) + (starts + lengths - np.cumsum(lengths))[owners]
