"""Decodes one stretch of a video, and accounts for every frame of it."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from av.packet import Packet
from av.video.codeccontext import VideoCodecContext
from av.video.frame import VideoFrame
from av.video.stream import VideoStream

from streetveil.protos.records_pb2 import Stretch
from streetveil.video.bitstreams import showing_references
from streetveil.video.containers import DECODER_LIMITS, blaming_the_video, damaged, open_video, video_stream
from streetveil.video.packets import Coded, Role, with_roles

HIDDEN = -1
"""In place of a number, for a frame that no player shows."""


def frames_of(path: Path, stream_index: int, stretch: Stretch, threads: int = 1) -> Iterator[tuple[int, VideoFrame]]:
    """The wanted frames with their numbers and the hidden ones among them, and then the one after, if there is one."""
    number = stretch.keyframe
    with contextlib.ExitStack() as stack:
        with blaming_the_video():
            stream, packets = _packets_from(stack, path, stream_index, stretch)
        decoded = _decoded(stream, with_roles(packets, stream, stretch.packet), threads)
        while True:
            with blaming_the_video(f"near frame {number:,}:"):
                packet_number, frame = next(decoded, (None, None))
            if frame is None:
                break
            if frame.is_corrupt:
                raise damaged(f"frame {number:,} does not decode whole")
            if packet_number == HIDDEN:
                yield HIDDEN, frame
                continue
            is_next_keyframe = stretch.HasField("next_packet") and packet_number == stretch.next_packet
            if is_next_keyframe != (number == stretch.next_keyframe):
                raise damaged(f"its frames before frame {stretch.next_keyframe:,} are not those of its index")
            if number >= stretch.first:
                yield number, frame
            if number == stretch.stop:
                return
            number += 1
    if number < stretch.next_keyframe or stretch.HasField("next_packet"):
        raise damaged(f"only {number:,} of its first {stretch.next_keyframe:,} frames decode")


def _packets_from(
    stack: contextlib.ExitStack, path: Path, stream_index: int, stretch: Stretch
) -> tuple[VideoStream, Iterator[Packet[VideoStream]]]:
    """A seek may land anywhere, so the keyframe is known by its place in the file. Counting always finds it."""
    for seeks in (True, False) if stretch.packet else (False,):
        container = stack.enter_context(open_video(path))
        stream = video_stream(container, stream_index)
        if seeks:
            container.seek(stretch.seek_time, stream=stream)
        packets = (packet for packet in container.demux(stream) if packet.size)
        if not seeks:
            break
        for packet in itertools.takewhile(lambda packet: (packet.pos or 0) <= stretch.position, packets):
            # An edit list can play the same bytes twice.
            if packet.pos == stretch.position and stretch.seek_time in (packet.pts, packet.dts):
                return stream, itertools.chain([packet], packets)
    return stream, itertools.islice(packets, stretch.packet, None)


def prepare_decoder(stream: VideoStream, threads: int) -> VideoCodecContext:
    decoder = stream.codec_context
    decoder.thread_count, decoder.thread_type = threads, "FRAME"
    # H.264's decoder marks the frames that it mends. Told to stop instead, it also stops at harmless quirks.
    checks = "crccheck" if decoder.name == "h264" else "crccheck+explode"
    decoder.options = {"err_detect": checks, **DECODER_LIMITS}
    return decoder


def _decoded(stream: VideoStream, coded: Iterator[Coded], threads: int) -> Iterator[tuple[int, VideoFrame]]:
    """Each frame with the number of its packet, which travels through the decoder in place of a time."""
    decoder = prepare_decoder(stream, threads)
    for packet in _packets_to_decode(stream, coded):
        for frame in decoder.decode(packet):
            if frame.pts is None:
                raise damaged("a frame belongs to no packet")
            yield HIDDEN if frame.pts % 2 else frame.pts // 2, frame


def _packets_to_decode(stream: VideoStream, coded: Iterator[Coded]) -> Iterator[Packet[Any] | None]:
    yield from (_tagged(one.packet, one.number, one.role) for one in coded if one.role != Role.ORPHAN)
    yield from (_tagged(packet, 0, Role.HIDDEN) for packet in showing_references(stream))
    yield None


def _tagged(packet: Packet[Any], number: int, role: Role) -> Packet[Any]:
    if packet.is_discard:
        # The decoder would keep its frame back, and the flag can't be cleared.
        flagged, packet = packet, Packet(bytes(packet))
        for side_data in flagged.iter_sidedata():
            packet.set_sidedata(side_data)
    packet.pts = packet.dts = 2 * number + (role == Role.HIDDEN)
    return packet
