"""Where a picture may still show a face or plate, and so how soon a person should look at it."""

from collections.abc import Sequence

import numpy as np

from streetveil.geometry.boxes import centres, pairs_between, sides
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import FACE, HEAD, KINDS, PERSON, PLATE, VEHICLE
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import Page, Region
from streetveil.redaction import raster
from streetveil.redaction.policy import Policy

FALLBACK_PRIORITY = 0.5
"""Of each place that another view points to, too uncertain to paint."""

_GRID_PX = 8
_SURE_BEARER_SCORE = 0.5
_BARE_SHARE = 0.1
# Most people and vehicles without a region face away from the camera.
_BARE_MISS_PROBABILITY = 0.003
# Measured: a miss can also be a fainter candidate, a box that covers too little, or no candidate at all.
_MISSES_PER_NEAR_OBJECT = 4
_LEAST_PERSON_PX, _LEAST_VEHICLE_PX = 60, 40
"""High and wide: a face or plate on a smaller one is under 8 px."""


def compute_priority(doubtful: Candidates, policy: Policy) -> float:
    """Returns the expected number of misses if scores are calibrated, and otherwise their sum."""
    return float(doubtful.scores.sum()) * (_MISSES_PER_NEAR_OBJECT if policy.has_calibrated_scores else 1)


def visible(found: Candidates, regions: Sequence[Region], page: Page) -> Candidates:
    """Those whose middle no region covers."""
    shape = page.height // _GRID_PX + 1, page.width // _GRID_PX + 1
    covered = raster.touched(shapes_of(regions).in_units(_GRID_PX), shape)
    x, y = (centres(found.boxes) // _GRID_PX).astype(np.intp).T
    return found[~covered[y.clip(0, shape[0] - 1), x.clip(0, shape[1] - 1)]]


def bare_ones(found: Candidates, regions: Sequence[Region], policy: Policy) -> Candidates:
    """Sure people with no region on their face, and vehicles with none on their plate, scored by what they add."""
    classes = policy.thresholds
    size, is_sure = sides(found.boxes), found.scores >= _SURE_BEARER_SCORE
    is_person = (found.kinds == PERSON) & (size[:, 1] >= _LEAST_PERSON_PX) & bool({"face", "head"} & set(classes))
    is_vehicle = (found.kinds == VEHICLE) & (size[:, 0] >= _LEAST_VEHICLE_PX) & ("plate" in classes)
    bearers = found[is_sure & (is_person | is_vehicle)]
    borne = {
        KINDS[kind]: bearer
        for bearer, kinds in {PERSON: (FACE, HEAD, PERSON), VEHICLE: (PLATE, VEHICLE)}.items()
        for kind in kinds
    }
    middles = centres(shapes_of(regions).boxes)
    owners = np.array([borne.get(region.kind, 0) for region in regions], np.intp)
    served = pairs_between(bearers.boxes, bearers.kinds, np.hstack([middles - 0.5, middles + 0.5]), owners)[0]
    bare = bearers[np.delete(np.arange(len(bearers)), served)]
    return Candidates(
        bare.boxes, bare.scores * (_BARE_MISS_PROBABILITY if policy.has_calibrated_scores else _BARE_SHARE), bare.kinds
    )
