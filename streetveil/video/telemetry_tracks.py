"""Filters the samples of subtitle and data tracks that hold telemetry."""

import re
from collections.abc import Callable

from streetveil.video.telemetry_text import contains_telemetry, filter_telemetry_text

type SampleFilter = Callable[[bytes], bytes]

ASS_HEADER = (
    b"[Script Info]\nScriptType: v4.00+\n\n[Events]\n"
    b"Format: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
)

# Read order, layer, style, speaker, three margins and effect precede the text.
_ASS_PREFIX = re.compile(rb"(\d{0,9})(?:[^,]*,){8}")
# Garmin's binary fix in a text track ends with the longitude, 20 bytes from this signature's start.
_GARMIN_FIX = re.compile(rb".{0,4}PNDM.{16}", re.DOTALL)
_EMBEDDED_JPEG = re.compile(rb"\xff\xd8\xff(?:\xe0..JFIF|\xe1..Exif|\xdb\0[\x43\x84])", re.DOTALL)
# A protobuf string with its length byte, and a tag of Sony's with its 16-bit length.
_DJI_SERIAL_NUMBER = re.compile(rb"([\x0a-\x20])([0-9A-Z]{10,})")
_SONY_SERIAL_NUMBER = re.compile(rb"\x81\x14\0([\x01-\x7f])([ -~]+)")


def is_telemetry_cue(cue: bytes) -> bool:
    """Returns whether a subtitle packet holds telemetry, unlike dialogue or a title."""
    return contains_telemetry(cue) or _GARMIN_FIX.match(cue) is not None


def _filter_mp4_cue(cue: bytes) -> bytes:
    """The text follows its 16-bit length, which some dashcams omit. Style boxes after it are dropped."""
    if fix := _GARMIN_FIX.match(cue):
        return fix[0].ljust(len(cue), b"\0")
    length = int.from_bytes(cue[:2])
    text = filter_telemetry_text(cue[2 : 2 + length] if 0 < length <= len(cue) - 2 else cue.lstrip(b"\0"))[: 2**16 - 1]
    return len(text).to_bytes(2) + text


def _filter_ass_cue(cue: bytes) -> bytes:
    prefix = _ASS_PREFIX.match(cue)
    text = filter_telemetry_text(cue[prefix.end() if prefix else 0 :].replace(b"\\N", b"\n"))
    return text and (prefix[1] if prefix else b"0") + b",0,Default,,0,0,0,," + text.replace(b"\n", b"\\N")


def _filter_binary_sample(sample: bytes, serial_number: re.Pattern[bytes] | None = None) -> bytes:
    """Overwrites serial numbers in place, which keeps the sample's structure. Drops a sample that holds a JPEG."""
    if _EMBEDDED_JPEG.search(sample):
        return b""
    filtered = bytearray(sample)
    for match in serial_number.finditer(sample) if serial_number else ():
        length = match[1][0]
        if len(match[2]) >= length or sample[match.end() : match.end() + 1] == b"\0":
            length = min(length, len(match[2]))
            filtered[match.start(2) : match.start(2) + length] = b"0" * length
    return bytes(filtered)


CUE_FILTERS_BY_CODEC: dict[str, SampleFilter] = {
    "mov_text": _filter_mp4_cue,
    **dict.fromkeys(("ass", "ssa"), _filter_ass_cue),
    **dict.fromkeys(("subrip", "srt", "text", "webvtt"), filter_telemetry_text),
}
"""An empty result drops the sample."""
DATA_FILTERS_BY_SAMPLE_ENTRY: dict[bytes, SampleFilter] = {
    b"gpmd": _filter_binary_sample,
    b"camm": _filter_binary_sample,
    b"djmd": lambda sample: _filter_binary_sample(sample, _DJI_SERIAL_NUMBER),
    b"rtmd": lambda sample: _filter_binary_sample(sample, _SONY_SERIAL_NUMBER),
}
"""GoPro's GPMF, Google's camera motion, DJI's and Sony's per-frame metadata."""
