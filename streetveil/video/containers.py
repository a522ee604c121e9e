"""Opens a video file as the one container that its first bytes promise."""

import contextlib
import itertools
from collections.abc import Collection, Iterator
from fractions import Fraction
from pathlib import Path

import av
from av.container import InputContainer
from av.packet import Packet
from av.rational import AVRational
from av.stream import Discard, Disposition, Stream
from av.video.stream import VideoStream

from streetveil.errors import MediaError
from streetveil.media.formats import HEAD_BYTES, check_format
from streetveil.media.limits import MAX_FRAME_PIXELS
from streetveil.video import mp4_boxes

MP4_FAMILY, MATROSKA_FAMILY = ("mp4", "mov"), ("webm", "matroska")
MAX_VIDEO_STREAMS = 16
DECODER_LIMITS = {"max_pixels": str(MAX_FRAME_PIXELS)}
UNPROBED = {"skip_frame": "all"}
"""Opening decodes some frames to learn their format, which only a stream that is a template needs."""

_DEMUXERS = {"mp4": "mov", "webm": "matroska"}
_STILL = Disposition.attached_pic | Disposition.timed_thumbnails


def container_of(path: Path) -> str:
    """The name of FFmpeg's muxer for it."""
    with path.open("rb") as stream:
        head = stream.read(HEAD_BYTES)
    check_format(head, path.name)
    if head.startswith(b"RIFF"):
        return "avi"
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return "webm" if b"webm" in head or path.suffix.lower() == ".webm" else "matroska"
    return "mp4" if head[4:8] == b"ftyp" and head[8:12] != b"qt  " else "mov"


def open_video(path: Path, as_template: bool = False, **options: str) -> InputContainer:
    """The demuxer is named, since FFmpeg would take a playlist for a video and fetch whatever it lists."""
    container = container_of(path)
    return av.open(
        f"file:{path}",
        "r",
        _DEMUXERS.get(container, container),
        options={**DECODER_LIMITS, **({} if as_template else UNPROBED)},
        container_options={"protocol_whitelist": "file", **options},
    )


def main_stream(container: InputContainer) -> VideoStream:
    """The video stream with the most pixels in all. Cover art is none."""
    streams = [stream for stream in container.streams.video if not stream.disposition & _STILL]
    if not streams:
        raise MediaError("holds no video stream")
    main = max(
        streams,
        key=lambda s: s.codec_context.width * s.codec_context.height * max(s.frames, 1) if s.codec_context else 0,
    )
    if not main.codec_context:
        raise MediaError("its video codec is not supported")
    return main


def list_extra_video_streams(path: Path, main_stream_index: int) -> list[int]:
    """Returns the indices of the other cameras' streams.

    Thumbnails, streams that FFmpeg cannot decode and auxiliary streams are left out. The detector would find no face
    in a depth map or a matte, although it shows the face's shape.
    """
    with blaming_the_video(), open_video(path) as container:
        streams = [
            (stream.index, stream.id)
            for stream in container.streams.video
            if stream.index != main_stream_index and stream.codec_context and not stream.disposition & _STILL
        ]
    if len(streams) >= MAX_VIDEO_STREAMS:
        raise MediaError(f"too large: {len(streams) + 1} video streams, past the limit of {MAX_VIDEO_STREAMS}")
    if streams and container_of(path) in MP4_FAMILY:
        with path.open("rb") as file:
            moov = mp4_boxes.read_index(file)[0]
        streams = [(index, track_id) for index, track_id in streams if moov.track_with(track_id).handler == b"vide"]
    return [index for index, _ in streams if _has_several_frames(path, index)]


def _has_several_frames(path: Path, stream_index: int) -> bool:
    with blaming_the_video(), open_video(path) as container:
        packets = (packet for packet in container.demux(video_stream(container, stream_index)) if packet.size)
        return len(list(itertools.islice(packets, 2))) == 2


def video_stream(container: InputContainer, index: int) -> VideoStream:
    """Leaves the container reading this stream alone."""
    read_only(container, [index])
    return next(stream for stream in container.streams.video if stream.index == index)


def get_packet_stream[StreamT: Stream](packet: Packet[StreamT]) -> StreamT:
    """Returns the stream of a demuxed packet."""
    assert packet.stream is not None
    return packet.stream


def convert_to_fraction(rational: AVRational) -> Fraction:
    """Returns 0 for a rational that FFmpeg left unset."""
    return Fraction(rational.numerator, rational.denominator) if rational else Fraction()


def read_only(container: InputContainer, wanted: Collection[int]) -> None:
    for stream in container.streams:
        stream.discard = Discard.default if stream.index in wanted else Discard.all


@contextlib.contextmanager
def blaming_the_video(place: str = "") -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        if isinstance(error, MemoryError):
            raise
        raise damaged(f"{place} {error.strerror}".strip()) from error


def damaged(detail: str) -> MediaError:
    return MediaError(f"truncated or damaged video: {detail}")
