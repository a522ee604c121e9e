"""The wanted part of a video, and the packets that make it up."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.audio.codeccontext import AudioCodecContext
from av.container import InputContainer
from av.packet import Packet
from av.stream import Stream
from av.video.stream import VideoStream
from numpy.typing import NDArray

from streetveil.video.containers import MP4_FAMILY, UNPROBED, get_packet_stream, read_only
from streetveil.video.encoding import PIECE_FORMAT, Encoding
from streetveil.video.index import Index
from streetveil.video.looks import Look
from streetveil.video.packets import Role, has_pts, with_roles

NEVER = 2**62


@dataclass(frozen=True)
class Reel:
    """The frames of a source that are wanted."""

    path: Path
    index: Index
    look: Look
    first: int
    stop: int
    main: Reel | None = None
    """For an extra stream: the main stream's reel, with which it must stay synchronised."""

    @property
    def shift(self) -> int:
        """The ticks to subtract from the source's times, so that a later part of the main stream starts at 0."""
        if self.main:
            return int(self.main.shift * self.main.index.time_base / self.index.time_base)
        return int(self.index.times[self.first]) if self.first else 0

    @property
    def offset_s(self) -> float:
        """How long after the source's first frame this part starts."""
        return float(int(self.index.times[self.first] - self.index.times[0]) * self.index.time_base)

    @property
    def times(self) -> NDArray[np.int64]:
        return self.index.times[self.first : self.stop + 1] - self.shift

    @property
    def is_whole(self) -> bool:
        return (self.first, self.stop) == (0, self.index.frames)


@dataclass(frozen=True)
class Pieces:
    paths: Sequence[Path]
    encoding: Encoding
    varies: bool


def encoded_packets(paths: Sequence[Path], reel: Reel) -> Iterator[Packet[Any]]:
    times, count = reel.times, 0
    for path in paths:
        with av.open(f"file:{path}", "r", PIECE_FORMAT, options=UNPROBED) as piece:
            for packet in (packet for packet in piece.demux() if packet.size):
                packet.time_base, packet.duration = reel.index.time_base, int(times[count + 1] - times[count])
                packet.pts = packet.dts = int(times[count])
                count += 1
                yield packet


def copied_packets(container: InputContainer, stream: VideoStream, reel: Reel) -> Iterator[Packet[Any]]:
    wanted = reel.index.packets_of(reel.first, reel.stop) or range(0)
    for number, packet, role, _ in with_roles(container.demux(stream), stream):
        if number in wanted and role != Role.ORPHAN:
            if not has_pts(stream):
                packet.pts = packet.dts
            elif packet.dts is not None:
                packet.dts -= reel.index.decoding_lag
            yield _shifted(packet, reel.shift)


def passenger_packets(container: InputContainer, streams: Sequence[Stream], reel: Reel) -> Iterator[Packet[Any]]:
    """Those that sound during the wanted frames."""
    if not streams:
        return
    read_only(container, [stream.index for stream in streams])
    start_s, end_s = (int(reel.index.times[frame]) * reel.index.time_base for frame in (reel.first, reel.stop))
    latest: dict[int, int] = {}
    for packet in (packet for packet in container.demux(*streams) if packet.size):
        previous = latest.get(packet.stream_index)
        if packet.pts is None:
            packet.pts = previous or 0
        start, end = round(start_s / packet.time_base), round(end_s / packet.time_base)
        is_cut = reel.stop < reel.index.frames
        end = end if is_cut else _end_of(get_packet_stream(packet), reel.index.container)
        if packet.pts >= end and (is_cut or packet.is_discard):
            continue
        if reel.index.container in MP4_FAMILY and packet.duration and packet.pts < end:
            packet.duration = min(packet.duration, end - packet.pts)
        kept = _from(packet, start, reel.index.container) if reel.first and packet.pts < start else packet
        # Between the parts of an edit list, FFmpeg gives packets that only prime a decoder.
        if kept is not None and not (packet.is_discard and previous is not None and packet.pts <= previous):
            latest[packet.stream_index] = packet.pts
            yield _shifted(kept, start if reel.first else 0)


def _end_of(stream: Stream, container: str) -> int:
    """An edit list can end the sound before its last packet does."""
    is_stated = container in MP4_FAMILY and stream.type == "audio" and stream.frames and stream.duration
    return (stream.start_time or 0) + (stream.duration or 0) if is_stated else NEVER


def _from(packet: Packet[Any], start: int, container: str) -> Packet[Any] | None:
    """What is kept of a packet that begins before `start`."""
    early, duration = start - (packet.pts or 0), packet.duration or 0
    if early >= duration:
        return None
    context = get_packet_stream(packet).codec_context
    if isinstance(context, AudioCodecContext) and context.name.startswith("pcm_"):
        # Such packets can last a second, and AVI has no times to place them by.
        samples = round(duration * packet.time_base * context.sample_rate)
        rest: Packet[Any] = Packet(bytes(packet)[round(samples * early / duration) * (packet.size // samples) :])
        rest.stream, rest.time_base, rest.is_keyframe = packet.stream, packet.time_base, True
        rest.pts, rest.dts, rest.duration = start, start, duration - early
        return rest
    # Only an edit list can hide a packet's beginning.
    return packet if container in MP4_FAMILY else None


def _shifted(packet: Packet[Any], earlier: int) -> Packet[Any]:
    packet.pts, packet.dts = (None if time is None else time - earlier for time in (packet.pts, packet.dts))
    return packet
