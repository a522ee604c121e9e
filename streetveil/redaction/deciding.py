"""Lays a reviewer's decision over a plan, whichever model and settings made that."""

from collections.abc import Sequence

import numpy as np

from streetveil.geometry.boxes import areas, shared_areas
from streetveil.kinds import KINDS
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import (
    REASON_FIXED,
    REASON_REVIEWER,
    STATUS_HELD,
    STATUS_PENDING,
    STATUS_REMOVED,
    VERDICT_RELEASE,
    VERDICT_REMOVE,
    Decision,
    Plan,
    Region,
)

_SAME_OBJECT_IOU = 0.6


def decide(plan: Plan, decision: Decision | None, hold_from: float) -> None:
    """What the reviewer saw covered stays covered. What they dropped is dropped again if it is found again."""
    source = plan.frame.source
    if source.status != STATUS_PENDING:
        return
    if decision is None:
        if plan.priority >= hold_from or source.requirements.is_decision_stale:
            source.status = STATUS_HELD
        return
    plan.reviewer, plan.reviewed = decision.reviewer, decision.time
    kept, is_video = [], plan.frame.HasField("film")
    for region in plan.regions:
        # Its twin may have been left standing, and a track has no other stand-in.
        is_dropped = _is_among(region, decision.dropped) and not _is_among(region, decision.confirmed, 0.999)
        is_released = decision.verdict == VERDICT_RELEASE and region.kind in (decision.classes or KINDS)
        if region.reason != REASON_FIXED and (is_dropped or is_released):
            plan.dropped.append(region)
        else:
            kept.append(Region.FromString(region.SerializeToString()))
    if decision.verdict != VERDICT_RELEASE:
        kept += [] if is_video else [region for region in decision.confirmed if region not in kept]
        kept += decision.added
    del plan.regions[:]
    plan.regions.extend(kept)
    if decision.verdict == VERDICT_REMOVE:
        source.status = STATUS_REMOVED


def undecided(plan: Plan) -> Plan:
    """As the model made it, with the regions of earlier models that a reviewer confirmed."""
    fresh = Plan.FromString(plan.SerializeToString())
    del fresh.regions[:], fresh.dropped[:]
    fresh.regions.extend(region for region in (*plan.regions, *plan.dropped) if region.reason != REASON_REVIEWER)
    fresh.frame.source.status, fresh.reviewer, fresh.reviewed = STATUS_PENDING, "", ""
    return fresh


def _is_among(region: Region, others: Sequence[Region], least_iou: float = _SAME_OBJECT_IOU) -> bool:
    boxes = shapes_of(
        [region, *(other for other in others if (other.page, other.kind) == (region.page, region.kind))]
    ).boxes
    shared = shared_areas(boxes[0], boxes[1:])
    return bool(np.any(shared >= least_iou * (areas(boxes[0]) + areas(boxes[1:]) - shared)))
