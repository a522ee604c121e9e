"""Finds encoded images and videos inside arbitrary bytes by their signatures, whichever tag or box holds them."""

import base64
import re
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streetveil.media.isobmff import box_header
from streetveil.media.jpeg_segments import MARKER_PATTERN

_JPEG_END, _JPEG_SCAN = 0xD9, 0xDA
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_BOX_TYPE = re.compile(rb"[a-z][a-z0-9]{3}")
# Separate patterns with literal prefixes are searched about ten times faster than their alternation.
_SIGNATURES = {
    "jpeg": re.compile(rb"\xff\xd8\xff[\xc0-\xc4\xdb\xdd\xe0-\xef\xfe]"),
    "png": re.compile(rb"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"),
    "gif": re.compile(rb"GIF8[79]a"),
    "riff": re.compile(rb"RIFF....(?:WEBP|AVI )", re.DOTALL),
    "matroska": re.compile(rb"\x1a\x45\xdf\xa3.{1,8}\x42\x86\x81\x01", re.DOTALL),
    "isobmff": re.compile(rb"ftyp(?<=\0\0\0.ftyp)[ -~]{4}", re.DOTALL),
}
# JPEG, PNG, WebP and GIF, as XMP stores thumbnails and depth maps.
_BASE64_IMAGES = [
    re.compile(prefix + rb"(?:[A-Za-z0-9+/\s]++|&#\w{1,4};)++")
    for prefix in (rb"/9j/", rb"iVBORw0KGg", rb"UklGR", rb"R0lGOD")
]
_NOT_BASE64 = re.compile(rb"&#\w{1,4};|\s")
_MIN_BASE64_BYTES, _COMPRESSION_CHUNK_BYTES = 128, 2**18


class Span(NamedTuple):
    start: int
    stop: int


def find_media_spans(data: memoryview) -> list[Span]:
    """Returns the byte ranges of the files inside `data`, in order. Files nested in those are not listed."""
    candidates = sorted(
        (match.start() - 4 * (format_name == "isobmff"), format_name)
        for format_name, signature in _SIGNATURES.items()
        for match in signature.finditer(data)
    )
    spans: list[Span] = []
    for start, format_name in candidates:
        if (not spans or start >= spans[-1].stop) and (size := _measure_file(data[start:], format_name)):
            spans.append(Span(start, start + size))
    return spans


def measure_leading_file(data: memoryview) -> int:
    """Returns the size of the file at the start of `data`, or `len(data)` if its format does not state one."""
    for format_name, signature in _SIGNATURES.items():
        if signature.match(data, 4 * (format_name == "isobmff")):
            return _measure_file(data, format_name) or len(data)
    return len(data)


def decode_base64_images(data: memoryview) -> Iterator[bytes]:
    for pattern in _BASE64_IMAGES:
        for match in pattern.finditer(data):
            text = _NOT_BASE64.sub(b"", match[0])
            # A single surplus character encodes no byte.
            decoded = base64.b64decode(text[: len(text) - (len(text) % 4 == 1)] + b"==")
            if len(decoded) >= _MIN_BASE64_BYTES and any(pattern.match(decoded) for pattern in _SIGNATURES.values()):
                yield decoded


def invert_spans(spans: Iterable[Span], size: int) -> Iterator[Span]:
    """Yields the parts of `range(size)` that no span covers. `spans` must be sorted, and may overlap."""
    position = 0
    for start, stop in (*spans, Span(size, size)):
        if (start := min(start, size)) > position:
            yield Span(position, start)
        position = max(position, stop)


def exceeds_compressed_size(parts: Iterable[memoryview], max_bytes: int) -> bool:
    """Whether `parts` deflate to more than `max_bytes`, which padding does not and image data does."""
    compressor, size = zlib.compressobj(1), 0
    for part in parts:
        for start in range(0, len(part), _COMPRESSION_CHUNK_BYTES):
            size += len(compressor.compress(part[start : start + _COMPRESSION_CHUNK_BYTES]))
            if size > max_bytes:
                return True
    return size + len(compressor.flush()) > max_bytes


def _measure_file(data: memoryview, format_name: str) -> int:
    """Returns 0 if the signature is a coincidence. A truncated file extends to the end of `data`."""
    match format_name:
        case "jpeg":
            return _measure_jpeg(data)
        case "png":
            position = 8
            while position + 12 <= len(data) and bytes(data[position + 4 : position + 8]) != b"IEND":
                position += 12 + int.from_bytes(data[position : position + 4])
            return min(position + 12, len(data))
        case "riff":
            return min(8 + int.from_bytes(data[4:8], "little"), len(data))
        case "isobmff":
            return _measure_boxes(data)
        case _:
            return len(data)


def _measure_jpeg(data: memoryview) -> int:
    position, has_frame, has_scan = 2, False, False
    while match := (MARKER_PATTERN.search if has_scan else MARKER_PATTERN.match)(data, position):
        if (marker := match[0][1]) == _JPEG_END:
            return match.end() if has_frame and has_scan else 0
        has_frame, has_scan = has_frame or marker in _JPEG_FRAMES, has_scan or marker == _JPEG_SCAN
        position = match.end() + int.from_bytes(data[match.end() : match.end() + 2])
        while not has_scan and bytes(data[position : position + 2]) == b"\xff\xff":
            position += 1
    return len(data) if has_frame and has_scan else 0


def _measure_boxes(data: memoryview) -> int:
    position = 0
    while position + 8 <= len(data):
        box_type, header_size, size = box_header(data[position:], len(data) - position)
        # A second `ftyp` starts another file.
        if size < header_size or not _BOX_TYPE.fullmatch(box_type) or (position and box_type == b"ftyp"):
            break
        position += size
    return min(position, len(data))
