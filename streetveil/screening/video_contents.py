"""Accounts for all of a video file: its main frames, hidden frames, further streams and container data."""

import mmap
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from av.stream import Disposition
from av.video.frame import VideoFrame
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.screening import carving
from streetveil.screening.embedded import EmbeddedMedia, carve_media
from streetveil.video.containers import MP4_FAMILY, blaming_the_video, container_of, open_video, video_stream
from streetveil.video.decoding import HIDDEN, frames_of, prepare_decoder
from streetveil.video.index import Index, read_index
from streetveil.video.looks import Look
from streetveil.video.pixels import upright_rgb
from streetveil.video.similarity import FrameSignature, compute_frame_signature, is_frame_similar

# Compressed bytes outside all packets that are not suspect: headers and tags, and an index entry for each packet.
MAX_CONTAINER_BYTES, MAX_INDEX_BYTES_PER_PACKET = 2**17, 32

# A packet's stated position is that of its header in Matroska and MPEG-TS, which also interleaves further headers.
_MAX_HEADER_BYTES, _MAX_HEADER_FRACTION = 16, 0.05


def decode_main_frames(path: Path, index: Index) -> Iterator[tuple[int, VideoFrame]]:
    """Yields every frame of the indexed stream with its number, or with `HIDDEN` if no player shows it."""
    for stretch in index.stretches(0, index.frames):
        frames = frames_of(path, index.stream, stretch)
        yield from ((number, frame) for number, frame in frames if number != stretch.stop)


def decode_secondary_frames(path: Path, includes_main: bool) -> Iterator[tuple[str, NDArray[np.uint8]]]:
    """Yields a label and the pixels of the hidden frames and of all other video streams, without repeats."""
    index = read_index(path)
    if includes_main or index.hidden or not index.is_plain:
        frames = (frame for number, frame in decode_main_frames(path, index) if includes_main or number == HIDDEN)
        yield from (("a frame that no player shows", rgb) for rgb in _convert_distinct_frames(frames))
    with blaming_the_video(), open_video(path) as container:
        labels = {
            stream.index: "cover art" if stream.disposition & Disposition.attached_pic else f"stream {stream.index}"
            for stream in container.streams.video
            if stream.index != index.stream
        }
    for stream_index, label in labels.items():
        yield from ((label, rgb) for rgb in _convert_distinct_frames(_decode_stream(path, stream_index)))


def find_container_media(path: Path) -> Iterator[EmbeddedMedia]:
    """Yields the media in tags, attachments, data streams and trailers. Raises if much else is unaccounted for."""
    video_spans, packet_spans = _locate_packets(path)
    with path.open("rb") as stream:
        # The mapping is closed when the last view of it is released.
        data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    media_spans = []
    for start, stop in carving.invert_spans(video_spans, len(data)):
        # The first signature is the file's own.
        if stop - (start := max(start, 8)) > 4 * _MAX_HEADER_BYTES:
            yield from carve_media([data[start:stop]])
            spans = carving.find_media_spans(data[start:stop])
            media_spans += [carving.Span(start + span.start, start + span.stop) for span in spans]
    gaps = carving.invert_spans(sorted(packet_spans + media_spans), len(data))
    max_bytes = MAX_CONTAINER_BYTES + MAX_INDEX_BYTES_PER_PACKET * len(packet_spans)
    if carving.exceeds_compressed_size((data[start:stop] for start, stop in gaps), max_bytes):
        raise MediaError(f"more than {max_bytes:,} bytes belong to no stream, and may be frames")


def _locate_packets(path: Path) -> tuple[list[carving.Span], list[carving.Span]]:
    """Returns the sorted byte ranges of the video packets, and generous ranges of all packets."""
    video_spans, packet_spans = [], []
    with blaming_the_video(), open_video(path) as container:
        packet_counts = {stream.index: 0 for stream in container.streams.video}
        for packet in container.demux():
            if packet.size and packet.pos is not None and packet.pos >= 0:
                stop = packet.pos + packet.size
                packet_spans.append(carving.Span(packet.pos, stop + round(packet.size * _MAX_HEADER_FRACTION)))
                if packet.stream_index in packet_counts:
                    packet_counts[packet.stream_index] += 1
                    video_spans.append(carving.Span(packet.pos, stop))
        if container_of(path) in MP4_FAMILY:
            for stream in container.streams.video:
                omitted_count = stream.frames - packet_counts[stream.index]
                if omitted_count > 0 and not stream.disposition & Disposition.attached_pic:
                    raise MediaError(f"an edit list omits {omitted_count:,} frames of stream {stream.index}")
    return sorted(video_spans), packet_spans


def _decode_stream(path: Path, stream_index: int) -> Iterator[VideoFrame]:
    frame_count, options = 0, {"ignore_editlist": "1"} if container_of(path) in MP4_FAMILY else {}
    with blaming_the_video(f"in stream {stream_index}:"), open_video(path, False, **options) as container:
        stream = video_stream(container, stream_index)
        if stream.codec_context:
            prepare_decoder(stream, 1)
            for frame in container.decode(stream):
                if frame.is_corrupt:
                    raise MediaError(f"frame {frame_count:,} of stream {stream_index} is corrupt")
                frame_count += 1
                yield frame
    if not frame_count:
        raise MediaError(f"video stream {stream_index} cannot be decoded")


def _convert_distinct_frames(frames: Iterable[VideoFrame]) -> Iterator[NDArray[np.uint8]]:
    """Yields upright RGB for each frame that differs from the last one yielded."""
    reference: FrameSignature | None = None
    for frame in frames:
        signature = compute_frame_signature(frame)
        if not (reference and is_frame_similar(signature, reference)):
            reference = signature
            yield upright_rgb(frame, Look(frame).page())
