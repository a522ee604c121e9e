"""Turns many sightings of an object, from cells, tiles and scales, into one candidate."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import (
    Boxes,
    Indices,
    areas,
    centres,
    overlapping_pairs,
    ranges,
    shared_areas,
    shifted,
    sides,
)
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import enclosing_groups

_SAME_IN_TILE_IOU = 0.35
_SUPPRESSED_AT_ONCE = 512
_SAME_OBJECT_IOU = 0.5
_SAME_PIECE_SHARE = 0.25
_WIDENS_FROM_SCORE_SHARE = 0.75


def suppress(found: Candidates) -> Candidates:
    """Keeps the best of the cells of one tile that point at the same object."""
    corner_and_size = np.hstack([found.boxes[:, :2], sides(found.boxes)])
    order, kept = np.argsort(-found.scores, kind="stable"), [np.empty(0, np.intp)]
    for kind in set(found.kinds.tolist()):
        left = order[found.kinds[order] == kind]
        # OpenCV compares each box with all that it has kept, so a crowd goes through it in rounds.
        while len(left):
            rows, left = left[:_SUPPRESSED_AT_ONCE], left[_SUPPRESSED_AT_ONCE:]
            best = cv2.dnn.NMSBoxes(corner_and_size[rows], found.scores[rows], 0, _SAME_IN_TILE_IOU)
            kept.append(rows[np.asarray(best, np.intp)])
            left = np.delete(left, _outdone(found.boxes[left], found.boxes[kept[-1]])) if len(left) else left
    return found[np.concatenate(kept)]


def _outdone(boxes: Boxes, better: Boxes) -> Indices:
    """The rows that are the same object as any better box."""
    by_x = np.argsort(x := centres(boxes)[:, 0])
    middle, reach = centres(better)[:, 0], sides(better)[:, 0] * (1 / _SAME_IN_TILE_IOU - 1) / 2
    one, places = ranges(x[by_x].searchsorted(middle - reach), x[by_x].searchsorted(middle + reach, "right"))
    is_level = (boxes[by_x, 1][places] < better[:, 3][one]) & (boxes[by_x, 3][places] > better[:, 1][one])
    one, rows = one[is_level], by_x[places[is_level]]
    shared = shared_areas(better[one], boxes[rows])
    return np.asarray(rows[shared > _SAME_IN_TILE_IOU * (areas(better)[one] + areas(boxes)[rows] - shared)])


def merge(
    found: Candidates, is_cut: NDArray[np.bool_], seam_px: int | None = None, cores: Candidates | None = None
) -> Candidates:
    """Joins sightings in the picture's own coordinates, best first, into their union.

    `is_cut` marks the pieces that a tile's border cut short. On a panorama `seam_px` is the width;
    a box across the seam comes back with its right side beyond it. A much weaker sighting does not widen a
    better one, except by its row in `cores`.
    """
    order, given = np.argsort(-found.scores, kind="stable"), found.boxes
    found, is_cut = found[order], is_cut[order]
    boxes = found.boxes.copy()
    if seam_px and len(found):
        boxes = shifted(boxes, -(boxes[:, 0] // seam_px) * seam_px)
        boxes = shifted(boxes, (boxes[:, 0] < _overhangs(boxes, found.kinds, seam_px)) * seam_px)

    (better, worse), (piece, other_piece) = _duplicates(boxes, found.kinds), _pieces(boxes, found.kinds, is_cut)
    widens = np.r_[found.scores[worse] >= _WIDENS_FROM_SCORE_SHARE * found.scores[better], np.ones(len(piece), bool)]
    better, worse = np.r_[better, piece], np.r_[worse, other_piece]

    absorbed: dict[int, int] = {}
    links = np.lexsort((~widens, better))
    for link, keeper, other in zip(links.tolist(), better[links].tolist(), worse[links].tolist(), strict=True):
        if keeper not in absorbed:
            absorbed.setdefault(other, link)
    used = np.fromiter(absorbed.values(), np.intp)
    found = found.with_boxes(boxes)
    keepers, parts = better[used[widens[used]]], found[worse[used[widens[used]]]]
    if cores is not None:
        held = used[~widens[used]]
        cores = cores[order[worse[held]]]
        turns = (boxes - given[order])[worse[held]]
        keepers, parts = np.r_[keepers, better[held]], Candidates.join([parts, cores.with_boxes(cores.boxes + turns)])
        keepers, parts = keepers[areas(parts.boxes) > 0], parts[areas(parts.boxes) > 0]
    found = _widened(found, keepers, parts)
    boxes = found.boxes
    if seam_px:
        boxes = shifted(boxes, -(boxes[:, 0] // seam_px) * seam_px)
    return found.with_boxes(boxes)[np.delete(np.arange(len(found)), list(absorbed))]


def _widened(found: Candidates, keepers: Indices, parts: Candidates) -> Candidates:
    """Each keeper's box, and its mask if it has one, takes in its parts."""
    boxes = found.boxes.copy()
    np.minimum.at(boxes[:, :2], keepers, parts.boxes[:, :2])
    np.maximum.at(boxes[:, 2:], keepers, parts.boxes[:, 2:])
    if not found.has_outline.any():
        return found.with_boxes(boxes)
    owners, borders = np.r_[np.arange(len(found)), keepers], np.vstack([found.borders(), parts.borders()])
    unions = enclosing_groups(borders[owners.argsort()], np.sort(owners).searchsorted(np.arange(len(found))))
    return found.with_boxes(boxes).with_outlines(found.has_outline, unions[found.has_outline])


def _duplicates(boxes: Boxes, kinds: NDArray[np.integer]) -> tuple[Indices, Indices]:
    # Above an IoU of a half the middle thirds overlap too, and far fewer of those do.
    third = np.tile(boxes[:, 2:] - boxes[:, :2], 2) / 3
    one, other = overlapping_pairs(boxes + third * [1, 1, -1, -1], kinds)
    shared, sizes = shared_areas(boxes[one], boxes[other]), areas(boxes)
    same = shared > _SAME_OBJECT_IOU * (sizes[one] + sizes[other] - shared)
    return one[same], other[same]


def _pieces(boxes: Boxes, kinds: NDArray[np.integer], is_cut: NDArray[np.bool_]) -> tuple[Indices, Indices]:
    cut = np.flatnonzero(is_cut)
    one, other = (cut[side] for side in overlapping_pairs(boxes[cut], kinds[cut]))
    smaller = np.minimum(areas(boxes[one]), areas(boxes[other]))
    same = shared_areas(boxes[one], boxes[other]) > _SAME_PIECE_SHARE * smaller
    return one[same], other[same]


def _overhangs(boxes: NDArray[np.floating], kinds: NDArray[np.integer], seam_px: int) -> NDArray[np.floating]:
    """For each box, how far past the seam the boxes of its kind reach."""
    reach = np.zeros(kinds.max() + 1)
    np.maximum.at(reach, kinds, boxes[:, 2] - seam_px)
    return reach.take(kinds)
