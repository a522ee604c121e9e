"""Each frame's tracked boxes, on their way from the tracker to whoever paints or lists them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.geometry.boxes import Indices
from streetveil.geometry.shapes import Shapes
from streetveil.protos.columns import candidates_of, set_candidates, shapes_of
from streetveil.protos.records_pb2 import (
    REASON_REVIEWER,
    REASON_THRESHOLD,
    REASON_TRACKED,
    Cover,
    Frame,
    Receipt,
    Region,
)
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy
from streetveil.redaction.tint import MIN_TINT_SCORE
from streetveil.storage.work import WorkFolder
from streetveil.tracking.filling import Tracked
from streetveil.tracking.tracker import CHUNK_FRAMES

_IDENTITY_DIGITS = 15


class Destroyed(NamedTuple):
    """What is destroyed in one frame, in upright pixels of the video's first."""

    shapes: Shapes
    identities: NDArray[np.uint64]
    is_confident: NDArray[np.bool_]
    """From each track's best score, and so constant along the track."""


def select_confident_tracks(regions: Iterable[Region], frames: range) -> list[Region]:
    """Returns what `shapes_by_frame` needs of the confident tracks among `regions` that overlap `frames`."""
    return [
        Region(identity=track.identity, score=track.score, first_frame=track.first_frame, last_frame=track.last_frame)
        for track in regions
        if track.score >= MIN_TINT_SCORE and track.first_frame < frames.stop and track.last_frame >= frames.start
    ]


def identities_of(tracks: Indices, video: Frame) -> NDArray[np.uint64]:
    """They seed the noise of `blocks`, so they come from the source's digest. Each stream has its own range."""
    return (tracks + 1 + (video.film.frame_offset << 32) + int(video.source.digest[:_IDENTITY_DIGITS], 16)).astype(
        np.uint64
    )


def store_cover(receipt: Receipt, start: int, tracked: Tracked, work: WorkFolder) -> None:
    """`start` and the frames count from the first wanted frame."""
    cover = Cover(
        frames=(tracked.frames + receipt.plan.frame.film.first).astype("<u4").tobytes(),
        tracks=tracked.tracks.astype("<u4").tobytes(),
        reasons=np.where(tracked.is_confident, REASON_THRESHOLD, REASON_TRACKED).astype(np.uint8).tobytes(),
    )
    set_candidates(cover.page, tracked.candidates)
    work.store_scratch(receipt, _get_cover_name(receipt, start), cover)


def tracked_by_frame(receipt: Receipt, frames: range, work: WorkFolder) -> Iterator[Tracked]:
    """One for each of these frames."""
    first, chunk = receipt.plan.frame.film.first, None
    for number in frames:
        if chunk is None or not (number - first) % CHUNK_FRAMES:
            chunk = _load_cover(receipt, (number - first) // CHUNK_FRAMES * CHUNK_FRAMES, work)
        yield chunk[slice(*chunk.frames.searchsorted([number, number + 1]))]


def shapes_by_frame(receipt: Receipt, frames: range, policy: Policy, work: WorkFolder) -> Iterator[Destroyed]:
    video, page = receipt.plan.frame, receipt.plan.frame.pages[0]
    fixed = plan_frame(video, replace(policy, keep=())).regions
    drawn = [region for region in receipt.plan.regions if region.reason == REASON_REVIEWER]
    dropped = np.array([region.identity for region in receipt.plan.dropped], np.uint64)
    confident_frames = {
        track.identity: range(track.first_frame, track.last_frame + 1)
        for track in select_confident_tracks(receipt.plan.regions, frames)
    }
    for number, tracked in zip(frames, tracked_by_frame(receipt, frames, work), strict=True):
        tracked = tracked[~np.isin(identities_of(tracked.tracks, video), dropped)] if len(dropped) else tracked
        shapes, rows = grown_shapes(tracked.candidates, page, policy)
        still = shapes_of([*fixed, *(region for region in drawn if region.first_frame <= number <= region.last_frame)])
        identities = identities_of(np.r_[tracked.tracks[rows], np.full(len(still), -1)], video)
        is_confident = np.array(
            [number in confident_frames.get(identity, ()) for identity in identities.tolist()], bool
        )
        yield Destroyed(Shapes.stacked([shapes, still]), identities, is_confident)


def _get_cover_name(receipt: Receipt, start: int) -> str:
    return f"cover {receipt.plan.frame.film.first + start}"


def _load_cover(receipt: Receipt, start: int, work: WorkFolder) -> Tracked:
    if (cover := work.load_scratch(receipt, _get_cover_name(receipt, start), Cover)) is None:
        raise MediaError("its tracks left the work folder; run again")
    found = candidates_of(cover.page)
    frames, tracks = (np.frombuffer(column, "<u4").astype(np.intp) for column in (cover.frames, cover.tracks))
    return Tracked(
        frames,
        tracks,
        found.boxes,
        found.kinds,
        found.scores,
        np.frombuffer(cover.reasons, np.uint8) == REASON_THRESHOLD,
        outlines=found.outlines,
    )
