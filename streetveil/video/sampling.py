"""Decodes chosen frames, and only the packets that those frames need."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from av.packet import Packet
from av.sidedata.sidedata import Type
from av.video.frame import VideoFrame
from av.video.stream import VideoStream
from numpy.typing import NDArray

from streetveil.media.panorama import has_continuous_edges
from streetveil.protos.records_pb2 import Page
from streetveil.video.containers import blaming_the_video, damaged, open_video, video_stream
from streetveil.video.decoding import prepare_decoder
from streetveil.video.index import LEAST_PIECE_FRAMES, Index, read_indexes
from streetveil.video.looks import Look, has_panorama_aspect, look_at
from streetveil.video.packets import Role, with_roles
from streetveil.video.pixels import upright_rgb

_PROBED_FRAME_COUNT = 5


def sampled_frames(path: Path, index: Index, numbers: Sequence[int]) -> Iterator[tuple[int, VideoFrame]]:
    """Raises unless every one of them decodes whole."""
    keyframes = [start.frame for start in index.starts]
    starts = {number: index.starts[bisect.bisect(keyframes, number) - 1].packet for number in sorted(numbers)}
    wanted = {int(packet): number for number, packet in zip(numbers, index.packets[list(numbers)], strict=True)}
    missing, position = set(numbers), 0
    with blaming_the_video(), open_video(path) as container:
        stream = video_stream(container, index.stream)
        packets, decoder = (packet for packet in container.demux(stream) if packet.size), prepare_decoder(stream, 1)
        for start, stop in _runs([(starts[number], packet + 1) for packet, number in wanted.items()]):
            run = itertools.islice(packets, start - position, stop - position)
            for frame in _decoded(stream, run, start, wanted):
                if frame.pts in wanted and not frame.is_corrupt:
                    missing.discard(wanted[frame.pts])
                    yield wanted[frame.pts], frame
            decoder.flush_buffers()
            position = stop
    if missing:
        raise damaged(f"frame {min(missing):,} does not decode whole")


def frame_rgb(path: Path, number: int) -> NDArray[np.uint8]:
    """Returns one frame, upright. Frame numbers continue from the main stream through the other video streams."""
    for index in read_indexes(path):
        frame_index, number = min(max(number, 0), index.frames - 1), number - index.frames
        if number < 0:
            break
    ((_, frame),) = sampled_frames(path, index, [frame_index])
    return upright_rgb(frame, look_at(path, index.stream).page())


def probe_page(path: Path, index: Index, look: Look) -> Page:
    """Returns the stream's page. For untagged 2:1 video several frames vote on `wraps`: the first may be black."""
    page = look.page()
    if has_panorama_aspect(page) and not look.side_data(Type.SPHERICAL):
        keyframes = [start.frame for start in index.starts]
        candidates = (
            keyframes if len(keyframes) >= _PROBED_FRAME_COUNT else range(min(index.frames, LEAST_PIECE_FRAMES))
        )
        numbers = {candidates[len(candidates) * step // _PROBED_FRAME_COUNT] for step in range(_PROBED_FRAME_COUNT)}
        frames = sampled_frames(path, index, sorted(numbers))
        page.wraps = 2 * sum(has_continuous_edges(upright_rgb(frame, page)) for _, frame in frames) >= len(numbers)
    return page


def _runs(spans: list[tuple[int, int]]) -> list[list[int]]:
    """Joins those that overlap."""
    runs: list[list[int]] = []
    for start, stop in sorted(spans):
        if runs and start < runs[-1][1]:
            runs[-1][1] = max(runs[-1][1], stop)
        else:
            runs.append([start, stop])
    return runs


def _decoded(
    stream: VideoStream, run: Iterator[Packet[VideoStream]], first: int, wanted: dict[int, int]
) -> Iterator[VideoFrame]:
    """Each has its packet's number in place of a time."""
    decoder = stream.codec_context
    for number, packet, role, _ in with_roles(run, stream, first):
        if role != Role.ORPHAN:
            packet.pts = packet.dts = number
            decoder.skip_frame = "DEFAULT" if number in wanted else "NONREF"
            yield from decoder.decode(packet)
    yield from decoder.decode(None)
