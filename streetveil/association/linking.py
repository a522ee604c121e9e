"""Links the views of a stretch of frames. It only ever adds to what each frame shows by itself."""

from collections.abc import Iterator, Sequence

import numpy as np

from streetveil.association import fallbacks, identities, leads, tracks
from streetveil.association.search import search
from streetveil.association.sightings import Depths, sight
from streetveil.association.views import Views
from streetveil.geometry.candidates import Candidates
from streetveil.protos.records_pb2 import REASON_FALLBACK, REASON_PROMOTED, REASON_THRESHOLD, Frame
from streetveil.redaction.planning import Linked, compute_standing, sure_ones, wanted_candidates
from streetveil.redaction.policy import Policy

CONTEXT_FRAMES = (
    leads.REACHED_FRAMES + 2 * identities.SPAN_FRAMES + tracks.LINKED_FRAMES,
    leads.REACHED_FRAMES + tracks.LINKED_FRAMES,
)
"""For each camera, how many frames before and after a frame can change its result."""


def link(frames: Sequence[Frame], planned: range, depths: Depths, policy: Policy) -> Iterator[tuple[Frame, Linked]]:
    """Takes frames in order, and gives those whose numbers are in `planned`. The others lend their sure sightings."""
    views = Views.of(frames)
    is_planned = (planned.start <= views.number) & (views.number < planned.stop)
    found = (wanted_candidates(frame, policy) for frame in frames)
    used = (own if whole else own[sure_ones(own, policy)] for own, whole in zip(found, is_planned, strict=True))
    sightings = sight(views, used, depths)
    standing, is_sure = compute_standing(sightings.found, policy), sure_ones(sightings.found, policy)
    earlier, claims, gaps = search(views, sightings, standing.astype(np.float64), is_sure, is_planned)

    secrets = np.array([int(frame.source.digest[:16], 16) for frame in frames], np.uint64)
    identity = identities.identities(views, sightings.view, earlier, is_sure, secrets)
    claims = claims[~is_sure[claims.sighting]]
    identity[claims.sighting] = identity[claims.seed]
    reason = np.full(len(standing), REASON_THRESHOLD)
    reason[claims.sighting[standing[claims.sighting] < 1]] = REASON_PROMOTED

    gaps = fallbacks.unless_hidden(fallbacks.tightest(gaps, identity), depths)
    placed = sightings.found[gaps.seed].with_boxes(gaps.box).without_outlines()
    reach = leads.REACHED_FRAMES * views.stride
    for view in np.flatnonzero(is_planned).tolist():
        own = slice(*sightings.view.searchsorted([view, view + 1]))
        gap = np.arange(*gaps.view.searchsorted([view, view + 1]))
        useful = gap[gaps.is_useful[gap]]
        reasons = np.concatenate([reason[own], np.full(len(useful), REASON_FALLBACK)])
        names = np.concatenate([identity[own], identity[gaps.seed[useful]]])
        review = placed[gap[~gaps.is_useful[gap]]]
        near = slice(max(view - reach, 0), view + reach + 1)
        neighbours = (secrets[near][views.leg[near] == views.leg[view]] >> 32).tolist()
        joined = Candidates.stacked([sightings.found[own], placed[useful]])
        yield frames[view], Linked(joined, reasons, names, review, neighbours)
