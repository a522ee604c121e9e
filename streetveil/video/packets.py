"""A video stream's packets, each with what a player makes of it."""

import enum
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from av.packet import Packet
from av.video.stream import VideoStream

from streetveil.video.bitstreams import Bitstream, Contents
from streetveil.video.containers import damaged, get_packet_stream


class Role(enum.Enum):
    SHOWN = enum.auto()
    HIDDEN = enum.auto()
    """Decoded for the sake of others, and left out by an edit list."""
    ORPHAN = enum.auto()
    """Made from frames before the start, so that nothing can decode it."""


class Coded(NamedTuple):
    number: int
    packet: Packet[VideoStream]
    role: Role
    contents: Contents


def with_roles(packets: Iterable[Packet[VideoStream]], stream: VideoStream, first_number: int = 0) -> Iterator[Coded]:
    """For a decoder that starts with the first of `packets`."""
    bitstream, keyframes, shown_from = Bitstream(stream), 0, None
    for number, packet in enumerate((packet for packet in packets if packet.size), first_number):
        if packet.is_corrupt:
            raise damaged("a coded frame is cut short")
        contents = bitstream.contents(packet)
        keyframes += packet.is_keyframe
        if packet.is_keyframe:
            shown_from = packet.pts if keyframes == 1 and not contents.is_closed and has_pts(stream) else None
        is_early = shown_from is not None and packet.pts is not None and packet.pts < shown_from
        if not keyframes or (keyframes == 1 and (contents.needs_earlier or is_early)):
            yield Coded(number, packet, Role.ORPHAN, contents)
        else:
            yield Coded(
                number, packet, Role.SHOWN if contents.has_frame and not packet.is_discard else Role.HIDDEN, contents
            )


def replace_packet_data(packet: Packet[Any], data: bytes) -> Packet[Any]:
    """Returns a new packet with `data`, and the stream, times and keyframe flag of `packet`. Side data is dropped."""
    replacement = Packet(data)
    replacement.stream, replacement.time_base = packet.stream, packet.time_base
    replacement.pts, replacement.dts, replacement.duration = packet.pts, packet.dts, packet.duration
    replacement.is_keyframe = packet.is_keyframe
    return replacement


def has_pts(stream: VideoStream) -> bool:
    """AVI only counts its packets, and FFmpeg guesses the rest."""
    return stream.container.format.name != "avi"


def time_of(packet: Packet[VideoStream]) -> int:
    time = packet.pts if has_pts(get_packet_stream(packet)) and packet.pts is not None else packet.dts
    if time is None:
        raise damaged("a frame has no time")
    return time
