"""Tracks through all the pieces of a video at once, and leaves each frame's boxes in the work folder."""

import tempfile
from collections.abc import Iterator

import numpy as np

from streetveil.errors import MediaError
from streetveil.geometry.boxes import areas, pieces_in_picture, shared_areas
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.videos.covers import identities_of, store_cover, tracked_by_frame
from streetveil.jobs.videos.streams import get_stream_policy, list_stream_receipts, select_stream_receipt
from streetveil.kinds import KINDS
from streetveil.protos.columns import candidates_of, find_video_stream, list_video_streams, shapes_of
from streetveil.protos.records_pb2 import (
    REASON_THRESHOLD,
    STATUS_HELD,
    VERDICT_REDACT,
    Decision,
    Frame,
    Plan,
    Receipt,
    Region,
    Span,
)
from streetveil.redaction.deciding import decide
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.planning import (
    DOUBTFUL_FROM_SHARE,
    Linked,
    add_hints,
    are_wanted,
    compute_standing,
    plan_frame,
    score_over_threshold,
    sure_ones,
)
from streetveil.redaction.policy import Policy
from streetveil.storage.work import WorkFolder
from streetveil.tracking.filling import Tracked
from streetveil.tracking.linking import Sightings
from streetveil.tracking.pacing import Pacing
from streetveil.tracking.shots import Shots
from streetveil.tracking.tracker import track

_MIN_CONFIRMED_OVERLAP = 0.5


def plan_video(receipt: Receipt, policy: Policy, work: WorkFolder, decision: Decision | None = None) -> None:
    """Gives the receipt's plan a region for each track, and clears the encoder of each stream that can be copied."""
    plan, stream_receipts = receipt.plan, list_stream_receipts(receipt)
    hides_subjects = [
        _plan_stream(stream_receipt, get_stream_policy(policy, stream_receipt.plan.frame), work)
        for stream_receipt in stream_receipts
    ]
    for stream, stream_receipt in zip(plan.frame.extra_streams, stream_receipts[1:], strict=True):
        _merge_stream_plan(plan, stream, stream_receipt.plan)
    decide(plan, decision, policy.hold_from)
    if decision:
        _restore_unreviewed_regions(plan, decision)
        if decision.verdict == VERDICT_REDACT and not all(
            _is_still_tracked(region, receipt, policy, work) for region in decision.confirmed
        ):
            plan.frame.source.status = STATUS_HELD
    for stream, hides_subject in zip(list_video_streams(plan.frame), hides_subjects, strict=True):
        film = stream.film
        has_region = any(region.first_frame < film.stop and region.last_frame >= film.first for region in plan.regions)
        if film.is_copyable and not (has_region or hides_subject):
            film.encoder = ""


def _is_still_tracked(confirmed: Region, receipt: Receipt, policy: Policy, work: WorkFolder) -> bool:
    """Returns False if no track covers a region that a reviewer confirmed, in the frame where the reviewer saw it.

    A decision stores one box for each track, so it cannot restore a track that another model or threshold loses.
    """
    stream = find_video_stream(receipt.plan.frame, confirmed.page)
    if confirmed.kind not in policy.thresholds or not stream.film.first <= confirmed.page < stream.film.stop:
        return True
    frames = range(confirmed.page, confirmed.page + 1)
    tracked = next(tracked_by_frame(select_stream_receipt(receipt, stream), frames, work))
    box, shapes = shapes_of([confirmed]).boxes[0], grown_shapes(tracked.candidates, stream.pages[0], policy)[0]
    return bool((shared_areas(box, shapes.boxes) >= _MIN_CONFIRMED_OVERLAP * areas(box)).any())


def _restore_unreviewed_regions(plan: Plan, decision: Decision) -> None:
    """Keeps the regions of an extra stream of which `decision` lists none, even if its verdict is release.

    Version 0.4.0 showed a reviewer only the main stream.
    """
    reviewed_pages = [0, *(region.page for region in (*decision.confirmed, *decision.dropped))]
    reviewed_streams = {find_video_stream(plan.frame, page).film.stream for page in reviewed_pages}
    for index in reversed(range(len(plan.dropped))):
        if find_video_stream(plan.frame, plan.dropped[index].page).film.stream not in reviewed_streams:
            plan.regions.append(plan.dropped.pop(index))


def _merge_stream_plan(plan: Plan, stream: Frame, stream_plan: Plan) -> None:
    """Adds an extra stream's results to the file's `plan`, of which `stream` is a part."""
    stream.film.CopyFrom(stream_plan.frame.film)
    stream.pages[0].CopyFrom(stream_plan.frame.pages[0])
    plan.regions.extend(stream_plan.regions)
    plan.hints.extend(stream_plan.hints)
    plan.doubt, plan.priority = max(plan.doubt, stream_plan.doubt), max(plan.priority, stream_plan.priority)


def _plan_stream(receipt: Receipt, policy: Policy, work: WorkFolder) -> bool:
    """Tracks one video stream. Returns whether a frame that no player shows holds a face or a plate."""
    video = receipt.plan.frame
    film, page, motions, hidden = video.film, video.pages[0], [], np.zeros(len(KINDS))
    for span in load_spans(video, work):
        film.examined_frames += sum(get_examined_flags(span))
        motions.append(np.frombuffer(span.motions, "<f4").reshape(-1, 3))
        page.examined_share += span.page.examined_share * (span.stop - span.first) / (film.stop - film.first)
        hidden = np.maximum(hidden, np.pad(list(span.hidden_scores), (0, len(KINDS) - len(span.hidden_scores))))
    shots = Shots.of(np.vstack(motions))
    film.cuts.extend((shots.cuts() + film.first).tolist())

    bests, extents, doubt, doubtful = [], [], 0.0, None
    batches = (_sightings(span, video, policy) for span in load_spans(video, work))
    pacing = Pacing(film.rate, policy.score_temperature)
    with tempfile.TemporaryFile(dir=work.staging) as spill:
        for chunk in track(batches, shots, pacing, page.width if page.wraps else None, spill):
            tracked = _in_sight(chunk.tracked, video, policy)
            store_cover(receipt, chunk.frames.start, tracked, work)
            bests.append(_best_of_each(tracked))
            extents.append(_ends_of_each(tracked))
            if (worst := _worst_frame(chunk.left_out, policy)).scores.sum() > doubt:
                doubt, doubtful = float(worst.scores.sum()), worst

    _add_regions(receipt, _best_of_each(Tracked.stacked(bests)), _ends_of_each(Tracked.stacked(extents)), policy)
    receipt.plan.doubt = doubt
    if doubtful:
        add_hints(receipt.plan, 0, Candidates(doubtful.boxes, doubtful.scores, doubtful.kinds), policy)
        for hint in receipt.plan.hints:
            hint.page = int(doubtful.frames[0]) + film.first
    return any(hidden[KINDS.index(kind)] >= least for kind, least in policy.thresholds.items())


def get_examined_flags(span: Span) -> bytes:
    """Returns 1 for each frame that the detector saw. A span without flags is reused only if it saw them all."""
    return span.examined_flags or b"\1" * (span.stop - span.first)


def load_spans(video: Frame, work: WorkFolder) -> Iterator[Span]:
    """Yields the stored detections of one video stream, in order."""
    first = video.film.first
    while first < video.film.stop:
        if not (span := work.load_span(video, first)):
            raise MediaError("its detections left the work folder; run again")
        yield span
        first = span.stop


def _sightings(span: Span, video: Frame, policy: Policy) -> Sightings:
    found = candidates_of(span.page)
    frames = np.frombuffer(span.frames, "<u4").astype(np.intp) - video.film.first
    is_confident, steps = score_over_threshold(found, policy.thresholds) >= 1, np.frombuffer(span.steps, "<f4")
    seen = Sightings(
        frames,
        found.boxes,
        found.scores,
        found.kinds,
        is_confident,
        sure_ones(found, policy),
        steps.reshape(-1, 2),
        outlines=found.outlines,
    )
    return seen[are_wanted(found, video, policy)]


def _in_sight(tracked: Tracked, video: Frame, policy: Policy) -> Tracked:
    """A track's lead may run out of the picture, or into a keep region."""
    page, is_inside = video.pages[0], np.zeros(len(tracked), bool)
    is_inside[pieces_in_picture(tracked.boxes, page.width, page.height, page.wraps)[1]] = True
    is_wanted = are_wanted(tracked.candidates, video, policy)
    return tracked[tracked.is_confident | (is_inside & is_wanted)]


def _best_of_each(tracked: Tracked) -> Tracked:
    ordered = tracked[np.lexsort((-tracked.scores, tracked.tracks))]
    return ordered[np.diff(ordered.tracks, prepend=-1) > 0]


def _ends_of_each(tracked: Tracked) -> Tracked:
    """Two rows for each track: its first, then its last."""
    ordered = tracked[np.lexsort((tracked.frames, tracked.tracks))]
    numbers = np.unique(ordered.tracks)
    return ordered[
        np.stack([ordered.tracks.searchsorted(numbers), ordered.tracks.searchsorted(numbers, "right") - 1], 1).ravel()
    ]


def _worst_frame(left_out: Sightings, policy: Policy) -> Sightings:
    """Its candidates that nearly counted."""
    standing = compute_standing(Candidates(left_out.boxes, left_out.scores, left_out.kinds), policy)
    near = left_out[standing >= DOUBTFUL_FROM_SHARE]
    places = np.unique(near.frames, return_inverse=True)[1]
    return near[places == np.bincount(places, near.scores, 1).argmax()]


def _add_regions(receipt: Receipt, best: Tracked, ends: Tracked, policy: Policy) -> None:
    video, found = receipt.plan.frame, best.candidates
    identities, film = identities_of(best.tracks, video), video.film
    plan = plan_frame(video, policy, Linked(found, np.full(len(best), REASON_THRESHOLD), identities, found[:0]))
    frames = np.column_stack([best.frames, ends.frames.reshape(-1, 2)]) + film.first
    by_identity = dict(zip(identities.tolist(), frames.tolist(), strict=True))
    for region in (*plan.regions, *plan.kept):
        region.page, region.first_frame, region.last_frame = by_identity.get(region.identity) or (
            film.first,
            film.first,
            film.stop - 1,
        )
    if plan.frame.source.cause:
        raise MediaError(plan.frame.source.cause)
    receipt.plan.CopyFrom(plan)
