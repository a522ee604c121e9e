"""The two steps between a frame with a position and its plan: ordering a sequence, and planning a chunk of it.

Records cross both shuffles serialised and without candidates, which wait in the work folder: a local runner holds a
whole shuffle in memory.
"""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from streetveil.association.fixes import VIEW_COLUMNS, fixes_of
from streetveil.errors import MediaError, cause_of, printable
from streetveil.geometry.boxes import Boxes
from streetveil.geometry.candidates import Candidates
from streetveil.poses.depth import ranges_m
from streetveil.poses.merging import has_position
from streetveil.protos.columns import set_candidates
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, Frame, Plan, View
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy
from streetveil.storage.work import WorkFolder

CHUNK_FRAMES = 256

Chunk = tuple[bytes, int, int]
"""A sequence, and the numbers of the first frame to plan and of the one after the last."""


_ALONE = "no other picture is near it in time and place"


def is_linkable(frame: Frame, policy: Policy) -> bool:
    is_still = frame.source.status == STATUS_PENDING and len(frame.pages) == 1
    return policy.links_views and is_still and has_position(frame.pose)


def key_by_sequence(frame: Frame) -> tuple[bytes, bytes]:
    """A sequence is the frames of one run id, or else of one folder and camera, in one frame of reference."""
    pose, slim = frame.pose, Frame()
    slim.CopyFrom(frame)
    set_candidates(slim.pages[0], Candidates.join([]))
    own_frame = b"local " + pose.origin if pose.HasField("east_m") else b""
    parts = (
        (b"run", pose.origin, pose.run.encode())
        if pose.run
        else (os.path.dirname(frame.source.path), pose.camera.encode())
    )
    return b"\0".join([own_frame, *parts]), slim.SerializeToString()


def chunk_sequence(
    key: bytes, records: Iterable[bytes], policy: Policy, chunk_frames: int = CHUNK_FRAMES
) -> Iterator[tuple[Chunk, bytes]]:
    """Gives each frame its view, and sends it to its own chunk and to those that it is a neighbour of.

    `records` is read twice, in any order, and only about 100 bytes of each frame are held.
    """
    fixes = fixes_of(map(Frame.FromString, records))
    # A runner may deliver a frame twice.
    fixes = fixes[np.unique(fixes["index"], return_index=True)[1]]
    if len(fixes) == 1:
        frame = Frame.FromString(next(iter(records)))
        frame.pose.note = _ALONE
        yield (key, 0, 1), frame.SerializeToString()
        return
    # Not sooner: scipy takes as long to load as one photo takes to redact.
    from streetveil.association import linking, runs

    fixes = runs.in_order(fixes)
    runs.settle(fixes, key.startswith(b"local"), policy.camera_yaw_deg)
    cameras, by_index = runs.cameras_in_turn(fixes), np.argsort(fixes["index"])
    indices, leg_sizes, views = fixes["index"][by_index], np.bincount(fixes["leg"]), fixes[list(VIEW_COLUMNS)]
    before, after = (frames * cameras for frames in linking.CONTEXT_FRAMES)
    for frame in map(Frame.FromString, records):
        number = int(by_index[indices.searchsorted(np.uint64(frame.source.index))])
        view = dict(zip(VIEW_COLUMNS, views[number].item(), strict=True))
        if leg_sizes[view["leg"]] > 1:
            frame.view.CopyFrom(View(run=_run_name(frame, view["leg"]), number=number, cameras=cameras, **view))
            first, last = max(number - after, 0), min(number + before, len(fixes) - 1)
        else:
            frame.pose.note, first, last = _ALONE, number, number
        record = frame.SerializeToString()
        for start in range(first - first % chunk_frames, last + 1, chunk_frames):
            yield (key, start, start + chunk_frames), record


def plan_chunk(chunk: Chunk, records: Iterable[bytes], policy: Policy, work: WorkFolder) -> Iterator[Plan]:
    by_index = {frame.source.index: frame for frame in map(Frame.FromString, records)}
    frames = [_with_candidates(frame, work) for frame in by_index.values()]
    yield from (plan_frame(frame, policy) for frame in frames if not frame.HasField("view"))
    frames = sorted((frame for frame in frames if frame.HasField("view")), key=lambda frame: frame.view.number)
    planned = range(*chunk[1:])
    if not any(frame.view.number in planned for frame in frames):
        return
    from streetveil.association.linking import link

    try:
        linked = link(frames, planned, lambda view, boxes: _ranges_m(frames[view], boxes), policy)
        plans = [plan_frame(frame, policy, links) for frame, links in linked]
    except Exception as error:
        cause = f"its views could not be linked ({cause_of(error)}); --single-view does without"
        plans = [plan_frame(_failed(frame, cause), policy) for frame in frames if frame.view.number in planned]
    yield from plans


def plan_runs(
    frames: Iterable[Frame], policy: Policy, work: WorkFolder, chunk_frames: int = CHUNK_FRAMES
) -> Iterator[Plan]:
    """Both steps, with their shuffles in this process."""
    for key, sequence in _grouped(map(key_by_sequence, frames)):
        for chunk, records in _grouped(chunk_sequence(key, sequence, policy, chunk_frames)):
            yield from plan_chunk(chunk, records, policy, work)


def _grouped[Key](pairs: Iterable[tuple[Key, bytes]]) -> Iterable[tuple[Key, list[bytes]]]:
    groups = defaultdict(list)
    for key, record in pairs:
        groups[key].append(record)
    return groups.items()


def _run_name(frame: Frame, leg: int) -> str:
    folder = printable(os.fsdecode(os.path.dirname(frame.source.path)))
    return frame.pose.run or f"{', '.join(filter(None, (folder, frame.pose.camera)))} #{leg + 1}"


def _with_candidates(frame: Frame, work: WorkFolder) -> Frame:
    try:
        stored = work.load_frame(frame.model_id, frame.source.digest)
    except MediaError as error:
        return _failed(frame, str(error))
    if stored:
        frame.pages[0].CopyFrom(stored.pages[0])
        return frame
    return _failed(frame, "its detections left the work folder; run again")


def _failed(frame: Frame, cause: str) -> Frame:
    frame.source.status, frame.source.cause = STATUS_FAILED, cause
    return frame


def _ranges_m(frame: Frame, boxes: Boxes) -> NDArray[np.float64]:
    if frame.pose.depth_path and len(boxes):
        try:
            return ranges_m(frame.pose, frame.pages[0], boxes)
        except MediaError as error:
            frame.pose.note = f"its depth map was not used: {error}"
    return np.full(len(boxes), np.nan)
