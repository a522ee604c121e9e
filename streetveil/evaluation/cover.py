"""Whether an object is really covered, at one threshold or at all of them at once."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools import mask as coco_mask

from streetveil.geometry.boxes import Boxes, centres, sides
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import KINDS
from streetveil.labels.truth import Polygons
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction import raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy

COVERED_FROM_SHARE = 0.9
"""Of an object's mask, or else of the ellipse inscribed in its box."""
LEVEL_SCORES = np.r_[np.arange(10) / 10_000, np.arange(1, 100) / 1000, np.arange(10, 101) / 100]
"""The thresholds at which curves have a point. A level is an index into them; low probabilities need finer steps."""
MAX_LEVEL = len(LEVEL_SCORES) - 1

_ROWS_AT_ONCE = 256


def inside_each(picture: NDArray[Any], boxes: Boxes, masks: Sequence[Polygons] = ()) -> Iterator[NDArray[Any]]:
    """The values in each label's mask, or else in the ellipse of its box. Empty for one outside the picture."""
    spans = raster.spans(boxes, picture.shape[:2]).tolist()
    for box, (left, top, right, bottom), polygons in zip_longest(boxes, spans, masks):
        if polygons and right > left and bottom > top:
            moved = [(np.reshape(polygon, (-1, 2)) - [left, top]).ravel().tolist() for polygon in polygons]
            if (inside := _drawn(moved, bottom - top, right - left)).any():
                yield picture[top:bottom, left:right][inside]
                continue
        (x, y), (across, down) = centres(box), np.maximum(sides(box) / 2, 0.75)
        rows, columns = np.ogrid[top:bottom, left:right]
        yield picture[top:bottom, left:right][np.hypot((columns + 0.5 - x) / across, (rows + 0.5 - y) / down) <= 1]


def _drawn(polygons: list[list[float]], height: int, width: int) -> raster.Flags:
    return np.asarray(coco_mask.decode(coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))), bool)


def covered_shares(mask: raster.Flags, boxes: Boxes, masks: Sequence[Polygons] = ()) -> NDArray[np.float64]:
    return np.array([values.mean() if len(values) else 1 for values in inside_each(mask, boxes, masks)], np.float64)


def destroyed_mask(frame: Frame, policy: Policy) -> raster.Flags:
    """What `redact` would paint on the first page."""
    page, regions = frame.pages[0], [region for region in plan_frame(frame, policy).regions if not region.page]
    return raster.touched(shapes_of(regions), (page.height, page.width))


def level_map(found: Candidates, page: Page, policy: Policy) -> NDArray[np.uint8]:
    """(height, width, classes): the highest level at which each class's regions hold a pixel."""
    levels = np.zeros((page.height, page.width, len(KINDS)), np.uint8)
    shapes, rows = grown_shapes(found, page, policy)
    bounds = raster.spans(shapes.extents(), levels.shape[:2]).tolist()
    for row in np.argsort(found.scores[rows]).tolist():
        left, top, right, bottom = bounds[row]
        inside = raster.touched(shapes[row : row + 1].in_units(1, (left, top)), (bottom - top, right - left))
        levels[top:bottom, left:right, found.kinds[rows[row]]][inside] = level_of(found.scores[rows[row]])
    return levels


def level_of(scores: Any) -> Any:
    """Returns the highest level whose threshold each score reaches, compared in float32 as `redact` compares them."""
    return (LEVEL_SCORES.astype(np.float32).searchsorted(np.asarray(scores, np.float32), "right") - 1).astype(np.uint8)


def covering_levels(levels: NDArray[np.uint8], boxes: Boxes, masks: Sequence[Polygons] = ()) -> NDArray[np.uint8]:
    """(boxes, classes): the highest level at which a class's regions alone cover each."""
    found = [
        np.sort(values, 0)[int((1 - COVERED_FROM_SHARE) * len(values) + 1e-9)]
        if len(values)
        else [MAX_LEVEL] * len(KINDS)
        for values in inside_each(levels, boxes, masks)
    ]
    return np.array(found, np.uint8).reshape(-1, len(KINDS))


def level_shares(levels: NDArray[np.uint8]) -> dict[int, float]:
    """The share of the picture with each combination of levels, keyed by their bytes as one number."""
    shares, pixels = dict[int, float](), levels.size // len(KINDS)
    for top in range(0, len(levels), _ROWS_AT_ONCE):
        rows = levels[top : top + _ROWS_AT_ONCE].reshape(-1, len(KINDS))
        band = sum((rows[:, kind].astype(np.int64) << 8 * kind for kind in range(len(KINDS))), np.zeros(1, np.int64))
        for key, count in zip(*(part.tolist() for part in np.unique(band[band > 0], return_counts=True)), strict=True):
            shares[key] = shares.get(key, 0) + count / pixels
    return shares
