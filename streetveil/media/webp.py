"""WebP, lossy or lossless, still or animated."""

import io
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageSequence, WebPImagePlugin

from streetveil.errors import MediaError
from streetveil.media import xmp
from streetveil.media.exif import allowed_exif
from streetveil.media.limits import check_page_count, check_sizes
from streetveil.media.metadata import allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import TRAILER, Painters, Picture

type Chunks = list[tuple[bytes, bytes]]

_PIXEL_CHUNKS = (b"ALPH", b"VP8 ", b"VP8L")
_FLAG_BY_CHUNK = {b"ICCP": 0x20, b"EXIF": 0x08, b"XMP ": 0x04, b"ANIM": 0x02}
_ALPHA_FLAG, _NO_BLEND = 0x10, b"\2"
_RIFF_HEADER_BYTES, _FRAME_HEADER_BYTES = 12, 16
_LOSSY_QUALITY = 92


class Webp(Picture):
    def __init__(self, data: bytes) -> None:
        end = 8 + int.from_bytes(data[4:8], "little")
        if end > len(data):
            raise MediaError("truncated: the WebP data stops before the end of the picture")
        self._data = data[:end]
        self._chunks = _split(self._data[_RIFF_HEADER_BYTES:])
        self._first = dict(reversed(self._chunks))
        self._frames = [body for kind, body in self._chunks if kind == b"ANMF"]
        check_page_count(len(self._frames))
        if canvas := self._first.get(b"VP8X"):
            width, height = (int.from_bytes(canvas[start : start + 3], "little") + 1 for start in (4, 7))
            check_sizes([(width, height)] * max(len(self._frames), 1))
        self._has_trailer = end < len(data)
        self.metadata = build_metadata(allowed_exif(self._first.get(b"EXIF", b"")), [self._first.get(b"XMP ", b"")])

    def pages(self) -> Iterator[Page]:
        for frame in ImageSequence.Iterator(self._open()):
            yield Page(np.array(frame), self.metadata.orientation)

    def render(self, painters: Painters) -> bytes:
        image = self._open()
        size = b"".join((side - 1).to_bytes(3, "little") for side in image.size)
        if self._frames:
            # Whole frames as they were examined, so nothing survives that a blend or disposal hid.
            pixels = [(b"ANIM", self._first[b"ANIM"][:6])]
            for page, frame in zip(self.painted_pages(painters), self._frames, strict=True):
                coded = _join(_encode(page, _split(frame[_FRAME_HEADER_BYTES:])))
                pixels.append((b"ANMF", bytes(6) + size + frame[12:15] + _NO_BLEND + coded))
        elif painters:
            (page,) = self.painted_pages(painters)
            pixels = _encode(page, self._chunks)
        else:
            kinds = _PIXEL_CHUNKS if image.has_transparency_data else _PIXEL_CHUNKS[1:]
            ends = next(index for index, (kind, _) in enumerate(self._chunks) if kind in _PIXEL_CHUNKS[1:]) + 1
            pixels = [(kind, body) for kind, body in self._chunks[:ends] if kind in kinds]
        described = [
            (b"ICCP", allowed_icc(self._first.get(b"ICCP", b""))),
            *pixels,
            (b"EXIF", self.metadata.exif.to_bytes()),
            (b"XMP ", xmp.to_bytes(self.metadata.xmp)),
        ]
        chunks = [(kind, body) for kind, body in described if body]
        flags = sum(_FLAG_BY_CHUNK.get(kind, 0) for kind, _ in chunks) + _ALPHA_FLAG * image.has_transparency_data
        return _join([(b"RIFF", b"WEBP" + _join([(b"VP8X", bytes([flags, 0, 0, 0]) + size), *chunks]))])

    def _list_dropped_parts(self) -> Iterator[str]:
        for kind in self._first.keys() - {b"VP8X", b"ANMF", *_PIXEL_CHUNKS, *_FLAG_BY_CHUNK}:
            yield f"WebP {kind.decode('latin-1').strip()} chunk"
        if self._has_trailer:
            yield TRAILER

    def _open(self) -> WebPImagePlugin.WebPImageFile:
        return WebPImagePlugin.WebPImageFile(io.BytesIO(self._data))


def _encode(page: Page, original: Chunks) -> Chunks:
    """Lossless where the original chunks were."""
    lossless, out = any(kind == b"VP8L" for kind, _ in original), io.BytesIO()
    # In lossless coding, quality is only effort.
    quality = 25 if lossless else _LOSSY_QUALITY
    Image.fromarray(page.samples).save(out, "WEBP", lossless=lossless, quality=quality, method=2, exact=True)
    return [(kind, body) for kind, body in _split(out.getvalue()[_RIFF_HEADER_BYTES:]) if kind in _PIXEL_CHUNKS]


def _split(data: bytes) -> Chunks:
    chunks, position = [], 0
    while position + 8 <= len(data):
        end = position + 8 + int.from_bytes(data[position + 4 : position + 8], "little")
        if end > len(data):
            raise MediaError("truncated: the WebP data stops inside a chunk")
        chunks.append((data[position : position + 4], data[position + 8 : end]))
        position = end + end % 2
    return chunks


def _join(chunks: Chunks) -> bytes:
    return b"".join(kind + len(body).to_bytes(4, "little") + body + bytes(len(body) % 2) for kind, body in chunks)
