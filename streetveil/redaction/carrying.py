"""Keeps regions that an earlier plan of the same picture had, where a new one would uncover them without a word."""

from collections.abc import MutableSequence, Sequence

import numpy as np

from streetveil.geometry.boxes import shared_areas
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import (
    REASON_EARLIER,
    REASON_FALLBACK,
    REASON_FIXED,
    REASON_PROMOTED,
    REASON_REVIEWER,
    Page,
    Plan,
    Region,
)
from streetveil.redaction import raster
from streetveil.redaction.planning import is_kept
from streetveil.redaction.policy import FixedRegion, Policy


def carry_over(plan: Plan, earlier: Plan, policy: Policy, keeps_all: bool = False) -> None:
    """Keeps what neighbours that are not in this run added, and what a backfill kept; or in a backfill, everything."""
    if earlier.frame.source.digest != plan.frame.source.digest:
        return
    absent = sorted(set(earlier.neighbours) - set(plan.neighbours))
    if absent and policy.links_views:
        plan.neighbours.extend(absent)
        added = [
            region
            for region in (*earlier.regions, *earlier.dropped)
            if region.reason in (REASON_PROMOTED, REASON_FALLBACK)
        ]
        for own, before in ((plan.regions, added), (plan.review, list(earlier.review))):
            _add(own, [region for region in before if region.kind in policy.thresholds], plan)
    if keeps_all:
        # A reviewer's regions come from their decision, and fixed ones from the source's requirements.
        kept = [region for region in earlier.regions if region.reason != REASON_REVIEWER and not _is_fixed(region)]
    else:
        kept = [
            region for region in earlier.regions if region.reason == REASON_EARLIER and region.kind in policy.thresholds
        ]
    count = len(plan.regions)
    _add(plan.regions, [region for region in kept if not _is_inside(region, plan.regions)], plan)
    for region in plan.regions[count:]:
        region.reason = REASON_EARLIER


def get_fixed_specs(plan: Plan) -> list[str]:
    """Returns the always-redact regions of `plan`, as `FixedRegion.format_sides` writes them."""
    if (source := plan.frame.source).HasField("requirements"):
        return [*source.requirements.requested_regions, *source.requirements.retained_regions]
    # Release 0.4.0 stored only the resulting pixel boxes.
    fixed_regions = filter(_is_fixed, plan.regions)
    return list(dict.fromkeys(f"{box.left},{box.top},{box.right},{box.bottom}" for box in fixed_regions))


def select_retained_specs(specs: Sequence[str], excluded: Sequence[FixedRegion], pages: Sequence[Page]) -> list[str]:
    """Returns the `specs` that match none of `excluded`, by the same sides or the same pixels in any of `pages`."""
    if not specs or not all(region.sides for region in excluded):
        return []

    sizes = {(page.width, page.height) for page in pages}

    def compute_keys(region: FixedRegion) -> set[object]:
        boxes = (raster.spans(np.array([region.box(width, height)]), (height, width))[0] for width, height in sizes)
        return {region.sides, *(tuple(box.tolist()) for box in boxes)}

    excluded_keys = set().union(*map(compute_keys, excluded))
    return [
        spec for spec in dict.fromkeys(specs) if excluded_keys.isdisjoint(compute_keys(FixedRegion.parse_sides(spec)))
    ]


def _is_fixed(region: Region) -> bool:
    """A backfill of release 0.4.0 kept fixed regions with the reason `earlier`, and no class."""
    return region.reason == REASON_FIXED or (region.reason == REASON_EARLIER and not region.kind)


def _add(own: MutableSequence[Region], regions: Sequence[Region], plan: Plan) -> None:
    """Those that are not there yet, and that no keep region spares."""
    if not regions:
        return
    present = {
        (region.page, *box, *region.rounded_box)
        for region, box in zip(own, shapes_of(own).boxes.tolist(), strict=True)
        if not region.outline
    }
    boxes = shapes_of(regions).boxes
    spared = is_kept(boxes, shapes_of(plan.kept).boxes, plan.frame.pages[0])
    for region, box, is_spared in zip(regions, boxes.tolist(), spared, strict=True):
        is_present = (region.page, *box) in present or (region.page, *box, *region.rounded_box) in present
        if not is_spared and (region.ellipse or not is_present):
            own.append(region)


def _is_inside(region: Region, others: Sequence[Region]) -> bool:
    """Returns whether a single one of `others` destroys every pixel that `region` does."""
    shape, candidates = shapes_of([region]), shapes_of([other for other in others if other.page == region.page])
    overlapping_rows = np.flatnonzero(shared_areas(shape.extents(), candidates.extents()) > 0)
    return any(raster.contains_shape(candidates[row : row + 1], shape) for row in overlapping_rows.tolist())
