"""What a coded packet holds, as far as splitting and copying need to know."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from av.packet import Packet
from av.video.stream import VideoStream

from streetveil.video.containers import damaged
from streetveil.video.sei import SeiMessage, contains_text, parse_sei_messages

START_CODE = b"\0\0\0\1"

_MOST_NOTE_BYTES, _MOST_HEADER_BYTES = 128, 4096
_ENCODER_BANNER = re.compile(rb"x26[45] [ -~]+\0*\x80")
_BANNER_WITHIN_BYTES = 64
_START_CODE = re.compile(b"\0\0\1")
_JPEG_START = b"\xff\xd8\xff"
_JPEG_COMMENT, _JPEG_SCAN = 0xFE, 0xDA
# Application segments and comments that only describe the coding.
_JPEG_CODING_SEGMENT = re.compile(rb"JFIF\0|AVI1|Adobe|CS=ITU601|Lavc[\d.]+\0*$|....mjpg", re.DOTALL)
# Sequence header, delimiter, frame header, tiles, frame, redundant header.
_AV1_PICTURE_UNITS = {1, 2, 3, 4, 6, 7}
_AV1_FRAME_HEADERS = {3, 6}
_STANDALONE_KEYFRAMES = {"vp8", "vp9", "mjpeg", "prores"}


@dataclass(frozen=True)
class NalSyntax:
    """The types of H.264's or HEVC's units."""

    shift: int
    mask: int
    length_byte: int
    pictures: frozenset[int]
    """With what only delimits or pads them."""
    parameters: frozenset[int]
    restarts: frozenset[int]
    sei_types: frozenset[int]
    sei_header: bytes
    last_slice_type: int

    def get_unit_type(self, unit: bytes | memoryview) -> int:
        return unit[0] >> self.shift & self.mask


NAL_SYNTAXES = {
    "h264": NalSyntax(
        shift=0,
        mask=31,
        length_byte=4,
        pictures=frozenset([1, 2, 3, 4, 5, 9, 10, 11, 12]),
        parameters=frozenset([7, 8]),
        restarts=frozenset([5]),
        sei_types=frozenset([6]),
        sei_header=b"\x06",
        last_slice_type=5,
    ),
    "hevc": NalSyntax(
        shift=1,
        mask=63,
        length_byte=21,
        pictures=frozenset([*range(22), 35, 36, 37, 38, 62]),
        parameters=frozenset([32, 33, 34]),
        restarts=frozenset(range(16, 22)),
        sei_types=frozenset([39, 40]),
        sei_header=b"\x4e\x01",
        last_slice_type=31,
    ),
}
_HEVC_DECODABLE_LEADING, _HEVC_SKIPPED_LEADING = {6, 7}, {8, 9}


@dataclass
class Contents:
    is_plain: bool = True
    """Nothing but its frame and small notes: no thumbnail, second view or alpha layer."""
    can_start: bool = False
    """A new decoder gives the same pictures from here on."""
    is_closed: bool = False
    """No later packet depends on an earlier one."""
    has_frame: bool = True
    held_back: int = 0
    """AV1: the frames that it codes for showing later, less those that it shows."""
    is_leading: bool = False
    """HEVC: shown before the keyframe that it follows."""
    needs_earlier: bool = False
    """HEVC: leading, and made from pictures before that keyframe."""
    has_sei_user_data: bool = False
    has_jpeg_metadata: bool = False


class Bitstream:
    """Reads a stream's packets in order."""

    def __init__(self, stream: VideoStream) -> None:
        self.codec = stream.codec_context.codec.canonical_name
        self._syntax = NAL_SYNTAXES.get(self.codec)
        self._header = stream.codec_context.extradata or b""
        self._needs_parameters = False
        self._length_bytes = 0
        """The size of the length before each NAL unit, or 0 where start codes separate them."""
        if self._syntax and self._header.startswith(b"\1") and len(self._header) > self._syntax.length_byte:
            self._length_bytes = (self._header[self._syntax.length_byte] & 3) + 1

    def contents(self, packet: Packet[VideoStream]) -> Contents:
        if packet.has_sidedata("new_extradata"):
            self._needs_parameters |= bytes(packet.get_sidedata("new_extradata")) != self._header
        if self._syntax:
            found = self._unit_contents(memoryview(packet), self._syntax)
        else:
            found = Contents(can_start=self.codec in _STANDALONE_KEYFRAMES)
            if self.codec == "mjpeg":
                found = _parse_jpeg_contents(bytes(packet))
            elif self.codec == "av1":
                found = _av1_contents(memoryview(packet))
            elif self.codec == "vp8":
                found.has_frame = bool(memoryview(packet)[0] & 0x10)
        found.is_plain &= (
            not packet.has_sidedata("matroska_block_additional") and len(self._header) <= _MOST_HEADER_BYTES
        )
        found.can_start &= packet.is_keyframe
        return found

    def _unit_contents(self, data: memoryview, syntax: NalSyntax) -> Contents:
        found, kinds = Contents(), set()
        for unit in self.split_units(data):
            kinds.add(kind := syntax.get_unit_type(unit))
            if kind in syntax.parameters:
                self._needs_parameters |= bytes(unit).rstrip(b"\0") not in self._header
            elif kind not in syntax.pictures:
                found.is_plain &= kind in syntax.sei_types and _is_harmless_note(unit)
                found.has_sei_user_data |= any(message.is_user_data for message in self.read_sei_messages(unit))
            # HEVC's further layers are another eye's view, or alpha.
            found.is_plain &= self.codec != "hevc" or int.from_bytes(unit[:2]) & 0x1F8 == 0
        found.can_start = bool(kinds & syntax.restarts) and (kinds >= syntax.parameters or not self._needs_parameters)
        if self.codec == "hevc":
            found.needs_earlier = bool(kinds & _HEVC_SKIPPED_LEADING)
            found.is_leading = found.needs_earlier or bool(kinds & _HEVC_DECODABLE_LEADING)
        found.is_closed = self.codec == "hevc" or bool(kinds & syntax.restarts)
        return found

    def read_sei_messages(self, unit: memoryview) -> list[SeiMessage]:
        """Returns no messages for a NAL unit that is not SEI."""
        if not self._syntax or self._syntax.get_unit_type(unit) not in self._syntax.sei_types:
            return []
        return parse_sei_messages(bytes(unit[len(self._syntax.sei_header) :]))

    def join_units(self, units: Iterable[bytes]) -> bytes:
        """The inverse of `split_units`."""
        if self._length_bytes:
            return b"".join(len(unit).to_bytes(self._length_bytes) + unit for unit in units)
        return b"".join(START_CODE + unit.rstrip(b"\0") for unit in units)

    def split_units(self, packet: Packet[Any] | memoryview) -> Iterator[memoryview]:
        """Yields the NAL units of an H.264 or HEVC packet."""
        data, position, width = memoryview(packet), 0, self._length_bytes
        if not width:
            yield from split_annex_b_units(data)
            return
        while position + width < len(data):
            start = position + width
            position = start + int.from_bytes(data[position:start])
            if position > len(data):
                raise damaged("a coded frame is cut short")
            if position > start:
                yield data[start:position]


def split_annex_b_units(data: memoryview) -> Iterator[memoryview]:
    """Yields the NAL units between start codes. Each may end with the first zero of a 4-byte start code."""
    starts = [match.end() for match in _START_CODE.finditer(data)]
    stops = [*(start - 3 for start in starts[1:]), len(data)]
    return filter(len, (data[start:stop] for start, stop in zip(starts, stops, strict=False)))


def _is_harmless_note(unit: memoryview) -> bool:
    banner = _ENCODER_BANNER.search(unit)
    is_banner = banner is not None and banner.start() < _BANNER_WITHIN_BYTES and len(unit) - banner.end() < 2
    return len(unit) <= _MOST_NOTE_BYTES or is_banner


def _parse_jpeg_contents(data: bytes) -> Contents:
    contents, position = Contents(is_plain=data.count(_JPEG_START) == 1, can_start=True), 2
    while position + 4 <= len(data) and (marker := data[position + 1]) != _JPEG_SCAN:
        size = int.from_bytes(data[position + 2 : position + 4])
        if marker >> 4 == 0xE or marker == _JPEG_COMMENT:
            segment = data[position + 4 : position + 2 + size]
            is_metadata = any(segment) and not _JPEG_CODING_SEGMENT.match(segment)
            contents.has_jpeg_metadata |= is_metadata
            contents.is_plain &= size <= _MOST_NOTE_BYTES and not (is_metadata and contains_text(segment))
        position += 2 + size
    return contents


def _av1_contents(data: memoryview) -> Contents:
    found, position = Contents(can_start=True), 0
    while position < len(data):
        header = data[position]
        position += 2 if header & 4 else 1
        size, shift, has_more = 0 if header & 2 else len(data) - position, 0, bool(header & 2)
        while has_more and position < len(data) and shift < 56:
            size, has_more = size | (data[position] & 127) << shift, data[position] > 127
            position, shift = position + 1, shift + 7
        kind = header >> 3 & 15
        found.is_plain &= kind in _AV1_PICTURE_UNITS or size <= _MOST_NOTE_BYTES
        if kind in _AV1_FRAME_HEADERS and position < len(data):
            shows_earlier, is_shown = data[position] & 0x80, data[position] & 0x10
            found.held_back += -1 if shows_earlier else not is_shown
        position += size
    return found


def showing_references(stream: VideoStream) -> list[Packet[Any]]:
    """Packets that make a VP9 decoder show its eight reference frames, and none for another codec.

    A stream that was cut without encoding ends with a picture from after the cut among them.
    """
    context = stream.codec_context
    if context.codec.canonical_name != "vp9":
        return []
    profile = int((context.profile or "0")[-1])
    # A marker, the profile's low and high bits, a reserved one in profile 3, the order to show, and the slot.
    head = f"10{profile & 1}{profile >> 1}{'0' * (profile == 3)}1"
    return [Packet(int(f"{head}{slot:03b}".ljust(16, "0"), 2).to_bytes(2)) for slot in range(8)]
