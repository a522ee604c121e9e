"""Which detection is which labelled object."""

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, areas, pairs_between, shared_areas
from streetveil.geometry.candidates import Candidates

MATCH_IOU = 0.35
FALSE, EXCUSED = -1, -2


def match(found: Candidates, boxes: Boxes, kinds: Indices, is_ignored: NDArray[np.bool_]) -> Indices:
    """For each detection its label, or FALSE, or EXCUSED if it lies on an ignored one.

    Best score first, each takes the free label of its class that it overlaps most, so a threshold changes no match
    above it.
    """
    detection, label = pairs_between(found.boxes, found.kinds, boxes, kinds)
    shared, own = shared_areas(found.boxes[detection], boxes[label]), areas(found.boxes[detection])
    overlap = shared / np.where(is_ignored[label], own, own + areas(boxes[label]) - shared)
    order = np.lexsort((-overlap, is_ignored[label], detection, -found.scores[detection]))
    order = order[overlap[order] >= MATCH_IOU]

    matches, taken = np.full(len(found), FALSE), set()
    for row, candidate in zip(detection[order].tolist(), label[order].tolist(), strict=True):
        if matches[row] == FALSE and candidate not in taken:
            matches[row] = EXCUSED if is_ignored[candidate] else candidate
            if not is_ignored[candidate]:
                taken.add(candidate)
    return matches
