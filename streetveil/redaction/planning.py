"""From one file's candidates to the regions that will be destroyed."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.geometry.boxes import Boxes, areas, grown, pieces_in_picture, shared_areas
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.shapes import Shapes
from streetveil.kinds import KINDS
from streetveil.protos.columns import candidates_of, set_candidates
from streetveil.protos.records_pb2 import (
    REASON_FALLBACK,
    REASON_FIXED,
    REASON_KEEP,
    REASON_THRESHOLD,
    STATUS_FAILED,
    Frame,
    Page,
    Plan,
    Region,
    Source,
)
from streetveil.redaction import doubts, raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.policy import DEFAULT_GROW, LEAST_GROWTH_PX, MOST_BLOCKS, FixedRegion, Policy

_KEPT_FROM_SHARE = 0.75
DOUBTFUL_FROM_SHARE = 0.5
_MOST_HINTS = 20
_BELOW_ONE = np.float32(0.999)


class Linked(NamedTuple):
    """A still's own candidates, with what the other views of its run add."""

    found: Candidates
    reasons: NDArray[np.integer]
    """REASON_THRESHOLD leaves a candidate to its score."""
    identities: NDArray[np.uint64]
    review: Candidates
    neighbours: Sequence[int] = ()

    @staticmethod
    def alone(found: Candidates) -> Linked:
        return Linked(found, np.full(len(found), REASON_THRESHOLD), np.zeros(len(found), np.uint64), found[:0])


def plan_frame(frame: Frame, policy: Policy, linked: Linked | None = None) -> Plan:
    plan = Plan(
        frame=frame,
        style=policy.style,
        policy_digest=policy.digest,
        blocks=policy.blocks % MOST_BLOCKS,
        neighbours=linked.neighbours if linked else (),
    )
    try:
        for number, page in enumerate(plan.frame.pages):
            _plan_page(plan, number, linked or Linked.alone(candidates_of(page)), policy)
            set_candidates(page, Candidates.join([]))
    except MediaError as error:
        plan.frame.source.status, plan.frame.source.cause = STATUS_FAILED, str(error)
    return plan


def score_over_threshold(found: Candidates, thresholds: Mapping[str, float]) -> NDArray[np.float32]:
    """1 or more for a candidate that counts; 0 for a kind that was not asked for."""
    return np.asarray(
        found.scores / np.array([thresholds.get(kind, np.inf) for kind in KINDS], np.float32)[found.kinds]
    )


def compute_standing(candidates: Candidates, policy: Policy) -> NDArray[np.float32]:
    """Returns `score_over_threshold`, with its values under 1 taken on the detector's scale for any model."""
    ratios = score_over_threshold(candidates, policy.thresholds)
    if not policy.has_calibrated_scores:
        return ratios
    return np.where(ratios < 1, (ratios ** (1 / policy.score_temperature)).clip(max=_BELOW_ONE), ratios)


def sure_ones(found: Candidates, policy: Policy) -> raster.Flags:
    """Which candidates are carried into other views."""
    return (score_over_threshold(found, policy.thresholds) >= 1) & (score_over_threshold(found, policy.propagate) >= 1)


def wanted_candidates(frame: Frame, policy: Policy) -> Candidates:
    """A still's candidates of the chosen kinds that no keep region spares."""
    found = candidates_of(frame.pages[0])
    return found[are_wanted(found, frame, policy)]


def are_wanted(found: Candidates, frame: Frame, policy: Policy) -> raster.Flags:
    page, is_wanted = frame.pages[0], np.isin(found.kinds, [KINDS.index(kind) for kind in policy.thresholds])
    if policy.keep:
        is_wanted &= ~is_kept(found.boxes, _fixed_boxes(policy.keep, input_name(frame.source), page), page)
    return is_wanted


def _plan_page(plan: Plan, number: int, linked: Linked, policy: Policy) -> None:
    name, page, found = input_name(plan.frame.source), plan.frame.pages[number], linked.found
    keep = _fixed_boxes(policy.keep, name, page)
    standing = np.where(linked.reasons == REASON_THRESHOLD, compute_standing(found, policy), 1)
    standing[is_kept(found.boxes, keep, page)] = 0
    acted = np.flatnonzero(standing >= 1)

    # A fallback holds its margin already.
    shapes, rows = grown_shapes(found[acted], page, policy, linked.reasons[acted] == REASON_FALLBACK)
    regions = _scored_regions(shapes, found[acted[rows]], number, page)
    reasons, identities = (column[acted[rows]].tolist() for column in (linked.reasons, linked.identities))
    for region, reason, identity in zip(regions, reasons, identities, strict=True):
        region.reason, region.identity = reason, identity
    if len(linked.review):
        review = linked.review[~is_kept(linked.review.boxes, keep, page)]
        pieces, rows = pieces_in_picture(review.boxes, page.width, page.height, page.wraps)
        plan.review.extend(_scored_regions(Shapes.of_boxes(pieces), review[rows], number, page, reason=REASON_FALLBACK))
    for fixed in policy.always:
        boxes = _fixed_boxes([fixed], name, page)
        if fixed.applies_to(name) and not len(boxes):
            raise MediaError(f"an always-redact region misses this {page.width} x {page.height} picture; give it in %")
        regions += _regions(boxes, number, page, reason=REASON_FIXED)
    plan.regions.extend(regions)
    plan.kept.extend(_regions(keep, number, page, reason=REASON_KEEP))
    near = doubts.visible(found[(standing >= DOUBTFUL_FROM_SHARE) & (standing < 1)], regions, page)
    plan.doubt += float(near.scores.sum())
    add_hints(plan, number, Candidates.join([near, doubts.bare_ones(candidates_of(page), regions, policy)]), policy)
    plan.priority += doubts.FALLBACK_PRIORITY * len(linked.review)


def add_hints(plan: Plan, number: int, doubtful: Candidates, policy: Policy) -> None:
    page = plan.frame.pages[number]
    likeliest = doubtful[np.argsort(-doubtful.scores)[: max(_MOST_HINTS - len(plan.hints), 0)]]
    pieces, rows = pieces_in_picture(
        grown(likeliest.boxes, DEFAULT_GROW, LEAST_GROWTH_PX), page.width, page.height, page.wraps
    )
    plan.hints.extend(_scored_regions(Shapes.of_boxes(pieces), likeliest[rows], number, page))
    plan.priority += doubts.compute_priority(doubtful, policy)


def input_name(source: Source) -> str:
    """What a region's file pattern refers to. `source.name` is the output's, which the user may have changed."""
    return os.fsdecode(posixpath.join(posixpath.dirname(source.name), os.path.basename(source.path or source.name)))


def _fixed_boxes(fixed: Iterable[FixedRegion], name: str, page: Page) -> Boxes:
    boxes = [region.box(page.width, page.height) for region in fixed if region.applies_to(name)]
    return pieces_in_picture(np.array(boxes, np.float64).reshape(-1, 4), page.width, page.height, wraps=False)[0]


def is_kept(boxes: Boxes, keep: Boxes, page: Page) -> raster.Flags:
    """A box that only reaches into a keep region is still destroyed whole."""
    if not len(keep):
        return np.zeros(len(boxes), bool)
    pieces, rows = pieces_in_picture(boxes, page.width, page.height, page.wraps)
    inside = np.bincount(rows, shared_areas(pieces[:, None], keep).max(1), len(boxes))
    return np.asarray((inside > 0) & (inside >= _KEPT_FROM_SHARE * np.bincount(rows, areas(pieces), len(boxes))))


def _regions(boxes: Boxes, number: int, page: Page, **fields: int) -> list[Region]:
    return [
        Region(page=number, left=left, top=top, right=right, bottom=bottom, **fields)  # type: ignore[arg-type]
        for left, top, right, bottom in raster.spans(boxes, (page.height, page.width)).tolist()
    ]


def _scored_regions(shapes: Shapes, found: Candidates, number: int, page: Page, **fields: int) -> list[Region]:
    regions = _regions(shapes.boxes, number, page, **fields)
    columns = found.kinds.tolist(), found.scores.tolist(), shapes.is_ellipse.tolist()
    for region, kind, score, is_ellipse in zip(regions, *columns, strict=True):
        region.kind, region.score, region.ellipse = KINDS[kind], score, is_ellipse
    rounded = np.flatnonzero(shapes.is_rounded)
    for row, rounded_box in zip(rounded.tolist(), shapes.get_rounded_boxes()[rounded].round(2).tolist(), strict=True):
        regions[row].rounded_box.extend(rounded_box)
    masked = np.flatnonzero(shapes.has_outline)
    for row, outline in zip(masked.tolist(), shapes[masked].borders().round(2), strict=True):
        regions[row].outline.extend(outline.ravel().tolist())
    return regions
