"""One pass over a video's packets, without decoding: when each frame is shown, and where the work can be split."""

import array
from collections.abc import Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path

import numpy as np
from av.container import InputContainer
from av.video.stream import VideoStream
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.media.limits import MAX_FRAME_PIXELS, MAX_VIDEO_FRAMES
from streetveil.protos.records_pb2 import Stretch
from streetveil.video.containers import (
    MP4_FAMILY,
    blaming_the_video,
    container_of,
    convert_to_fraction,
    damaged,
    list_extra_video_streams,
    main_stream,
    open_video,
    video_stream,
)
from streetveil.video.packets import Role, time_of, with_roles
from streetveil.video.wholeness import check_whole

LEAST_PIECE_FRAMES = 240
# Each piece reads the container's index, or where it has none, all that comes before the piece.
_MOST_PIECES, _MOST_UNINDEXED_PIECES = 512, 8
_USUAL_RATE = 25


@dataclass
class _Start:
    packet: int
    position: int
    seek_time: int
    frame: int
    is_closed: bool = True


@dataclass
class Index:
    container: str
    stream: int
    codec: str
    time_base: Fraction
    zero_s: Fraction
    """The time at which a player's clock starts."""
    is_indexed: bool = True
    times: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """When each frame is shown, and then when the last one ends."""
    packets: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    """The number of each frame's packet."""
    starts: list[_Start] = field(default_factory=list)
    is_plain: bool = True
    has_sei_user_data: bool = False
    has_jpeg_metadata: bool = False
    hidden: int = 0
    orphans: int = 0
    decoding_lag: int = 0
    """iPhones state that frames are decoded this long after they are shown, which no muxer takes."""

    @property
    def frames(self) -> int:
        return len(self.times) - 1

    @property
    def rate(self) -> float:
        return float(self.frames / (int(self.times[-1] - self.times[0]) * self.time_base))

    def seconds(self) -> NDArray[np.float64]:
        """Of each frame and of the end, on a player's clock."""
        return self.times * float(self.time_base) - float(self.zero_s)

    def packets_of(self, first: int, stop: int) -> range | None:
        """The packets that hold just these frames, if they need no others."""
        if (first, stop) == (0, self.frames):
            return range(MAX_VIDEO_FRAMES)
        bounds = {start.frame: start.packet for start in self.starts if start.is_closed} | {
            self.frames: MAX_VIDEO_FRAMES
        }
        return range(bounds[first], bounds[stop]) if {first, stop} <= bounds.keys() and not self.hidden else None

    def stretches(self, first: int, stop: int, frame_offset: int = 0) -> list[Stretch]:
        """Splits frames `first` to `stop` at keyframes, and adds `frame_offset` to the result's frame numbers.

        The result depends on nothing else, so stored work fits every run.
        """
        least = max(LEAST_PIECE_FRAMES, (stop - first) // (_MOST_PIECES if self.is_indexed else _MOST_UNINDEXED_PIECES))
        chosen = [next(start for start in reversed(self.starts) if start.frame <= first)]
        for start in self.starts:
            if max(chosen[-1].frame, first) + least <= start.frame <= stop - least // 2:
                chosen.append(start)
        after = next((start for start in self.starts if start.frame >= stop), None)
        return [
            Stretch(
                packet=start.packet,
                position=start.position,
                seek_time=start.seek_time,
                keyframe=frame_offset + start.frame,
                first=frame_offset + max(start.frame, first),
                stop=frame_offset + (min(following.frame, stop) if following else stop),
                next_packet=following.packet if following else None,
                next_keyframe=frame_offset + (following.frame if following else self.frames),
            )
            for start, following in zip(chosen, [*chosen[1:], after], strict=True)
        ]


def read_indexes(path: Path) -> Iterator[Index]:
    """Yields the index of the main stream, then of each other video stream that is redacted."""
    yield (main := read_index(path))
    for stream_index in list_extra_video_streams(path, main.stream):
        yield read_index(path, stream_index)


def read_index(path: Path, stream_index: int | None = None) -> Index:
    """Indexes one video stream, by default the main one. Raises for a file that is damaged or past a limit."""
    kind = container_of(path)
    block_counts = check_whole(path, kind)
    with blaming_the_video(), open_video(path) as container:
        stream = video_stream(container, main_stream(container).index if stream_index is None else stream_index)
        _check_limits(stream, stream.frames)
        index = Index(
            kind,
            stream.index,
            stream.codec_context.codec.canonical_name,
            convert_to_fraction(stream.time_base) or Fraction(1),
            Fraction(container.start_time or 0, 1_000_000),
        )
        packets = _read_packets(container, stream, index)
        if (block_counts and packets not in block_counts) or (
            kind in MP4_FAMILY and _lacks_samples(path, stream, packets)
        ):
            raise damaged(f"only {packets:,} of its frames can be read")
        index.is_indexed = index.frames < _MOST_UNINDEXED_PIECES * LEAST_PIECE_FRAMES or _has_index(path, index)
        return index


def _lacks_samples(path: Path, stream: VideoStream, packets: int) -> bool:
    """FFmpeg stops at a fault in an MP4's tables. An edit list leaves samples out too, and that is no fault."""
    if packets < sum(entry.size > 0 for entry in stream.index_entries):
        return True
    if packets >= stream.frames:
        return False
    with open_video(path, ignore_editlist="1") as unedited:
        return len(unedited.streams[stream.index].index_entries) < stream.frames


def _has_index(path: Path, index: Index) -> bool:
    with open_video(path) as container:
        stream = video_stream(container, index.stream)
        if index.container != "avi":
            # Matroska's index is read at the first seek.
            container.seek(stream.start_time or 0, stream=stream)
        entries = stream.index_entries
        return len(entries) > 0 and 2 * entries[len(entries) - 1].pos > (container.size or 0)


def _read_packets(container: InputContainer, stream: VideoStream, index: Index) -> int:
    """Fills in the index, and returns how many packets there are."""
    times, last, last_duration, packets = array.array("q"), None, 0, 0
    numbers = array.array("q")
    index.starts, newest, held_back = [_Start(0, 0, 0, 0)], None, 0
    for number, packet, role, contents in with_roles(container.demux(stream), stream):
        packets = number + 1
        _check_limits(stream, packets)
        index.is_plain &= contents.is_plain
        index.has_sei_user_data |= contents.has_sei_user_data
        index.has_jpeg_metadata |= contents.has_jpeg_metadata
        held_back += contents.held_back
        index.hidden += role == Role.HIDDEN
        index.orphans += role == Role.ORPHAN
        if packet.pts is not None and packet.dts is not None:
            index.decoding_lag = max(index.decoding_lag, packet.dts - packet.pts)
        if packet.is_keyframe:
            newest = None
        if contents.can_start and role == Role.SHOWN and times and packet.pos is not None:
            newest = _Start(number, packet.pos, time_of(packet), len(times))
            index.starts.append(newest)
        elif newest and contents.needs_earlier:
            newest.frame += role == Role.SHOWN
            newest.is_closed = False
        elif newest and contents.is_leading:
            newest = None
            index.starts.pop()
        if role == Role.SHOWN:
            times.append(time := time_of(packet))
            numbers.append(number)
            if last is None or time >= last:
                last, last_duration = time, packet.duration or 0
    index.is_plain &= not held_back
    if not times:
        raise damaged("no frame can be decoded")
    index.times = _with_end(np.sort(np.frombuffer(times, np.int64)), last_duration, stream)
    index.packets = np.frombuffer(numbers, np.int64)[np.argsort(np.frombuffer(times, np.int64), kind="stable")]
    return packets


def _with_end(times: NDArray[np.int64], last_duration: int, stream: VideoStream) -> NDArray[np.int64]:
    # No muxer takes two frames at one time.
    ramp = np.arange(len(times))
    times = np.maximum.accumulate(times - ramp) + ramp
    usual = np.median(np.diff(times)) if len(times) > 1 else 1 / (_USUAL_RATE * (stream.time_base or 1))
    ends = [int(times[-1]) + (last_duration or max(round(usual), 1))]
    if stream.container.format.name.startswith("mov") and stream.duration:
        # An edit list can end within the last frame.
        ends.append((stream.start_time or 0) + stream.duration)
    return np.append(times, min(end for end in ends if end > times[-1]))


def _check_limits(stream: VideoStream, frames: int) -> None:
    if frames > MAX_VIDEO_FRAMES:
        raise MediaError(f"too large: more than the limit of {MAX_VIDEO_FRAMES:,} frames")
    if stream.codec_context.width * stream.codec_context.height > MAX_FRAME_PIXELS:
        raise MediaError(f"too large: a frame is past the limit of {MAX_FRAME_PIXELS // 10**6} megapixels")
