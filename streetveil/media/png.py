"""PNG of every depth and colour type, still or animated."""

import io
import itertools
import struct
import zlib
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray
from PIL import ImageSequence, PngImagePlugin

from streetveil.errors import MediaError
from streetveil.media import png_chunks, xmp
from streetveil.media.exif import allowed_exif
from streetveil.media.iptc import wrap_in_photoshop_resource
from streetveil.media.limits import check_sizes
from streetveil.media.metadata import allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import Painters, Picture
from streetveil.media.png_chunks import COLOUR_TYPE_BY_CHANNELS, PALETTE, Chunk
from streetveil.media.png_text import TEXT_CHUNKS, XMP_KEYWORD, TextChunks, encode_raw_profile, inflate

# In the order that the format wants, each with the most bytes that it can rightly have.
_COLOUR_CHUNKS = {b"cICP": 4, b"mDCV": 24, b"cLLI": 8, b"gAMA": 4, b"cHRM": 32, b"sRGB": 1, b"pHYs": 9, b"tIME": 7}
_SAMPLE_CHUNKS = {b"sBIT": 4, b"PLTE": 768, b"tRNS": 256, b"bKGD": 6}
_OTHER_KEPT_CHUNKS = (b"IDAT", b"acTL", b"fcTL", b"fdAT", b"iCCP", b"eXIf", *TEXT_CHUNKS)


class Png(Picture):
    def __init__(self, data: bytes) -> None:
        self._header, self._chunks, self._omitted = png_chunks.split(data)
        self._first = dict(reversed(self._chunks))
        kinds = [kind for kind, _ in self._chunks]
        if b"IDAT" not in kinds:
            raise MediaError("damaged: the PNG has no picture data")
        self._controls = [body for kind, body in self._chunks if kind == b"fcTL" and b"acTL" in self._first]
        # An animation may start with a still that only viewers without animation show.
        self._stills = int(not self._controls or kinds.index(b"IDAT") < kinds.index(b"fcTL"))
        check_sizes([self._header[:2]] * (self._stills + len(self._controls)))
        if self._controls and self._header.depth > 8:
            raise MediaError("animated 16-bit PNG is not supported; save its frames as separate files")
        self._text = text = TextChunks(self._chunks)
        exif = self._first.get(b"eXIf") or text.read_raw_profile(b"exif") or text.read_raw_profile(b"APP1")
        self.metadata = build_metadata(
            allowed_exif(exif),
            [text.read_raw_profile(b"xmp"), text.read(XMP_KEYWORD)],
            [text.read_raw_profile(b"iptc"), text.read_raw_profile(b"8bim")],
        )

    def pages(self) -> Iterator[Page]:
        if not self._controls:
            samples = png_chunks.decode(self._header, self._of_kind(b"IDAT"))
            yield Page(samples, self.metadata.orientation, palette=self._palette(), peak=2**self._header.depth - 1)
            return
        drawing = [
            chunk for chunk in self._chunks if chunk.kind in (b"PLTE", b"tRNS", b"IDAT", b"acTL", b"fcTL", b"fdAT")
        ]
        image = PngImagePlugin.PngImageFile(io.BytesIO(png_chunks.join(self._header, drawing)))
        if image.n_frames != self._stills + len(self._controls):
            raise MediaError("damaged: the animation's frame count is wrong")
        mode = ("L" if image.mode in ("1", "L", "LA") else "RGB") + "A" * image.has_transparency_data
        for frame in ImageSequence.Iterator(image):
            yield Page(np.array(frame.convert(mode)), self.metadata.orientation)

    def render(self, painters: Painters) -> bytes:
        if self._controls:
            return self._render_animation(painters)
        described = [*self._allowed(_COLOUR_CHUNKS), *self._metadata_chunks(), *self._allowed(_SAMPLE_CHUNKS)]
        if not painters:
            return png_chunks.join(self._header, described + self._of_kind(b"IDAT"))
        (page,) = self.painted_pages(painters)
        pixels = [Chunk(b"IDAT", body) for body in png_chunks.encode(page.samples, self._header.depth)]
        return png_chunks.join(self._header._replace(interlace=0), described + pixels)

    def _render_animation(self, painters: Painters) -> bytes:
        """Writes whole frames as they were examined, so nothing survives that a blend or disposal hid."""
        chunks = [*self._allowed(_COLOUR_CHUNKS), *self._metadata_chunks(), *self._allowed({b"acTL": 8})]
        sequence = (number.to_bytes(4) for number in itertools.count())
        for number, page in enumerate(self.painted_pages(painters)):
            if number >= self._stills:
                delay = bytes(self._controls[number - self._stills][20:24])
                chunks.append(Chunk(b"fcTL", next(sequence) + struct.pack(">II8x4s2x", *self._header[:2], delay)))
            for body in png_chunks.encode(page.samples, 8):
                chunks.append(Chunk(b"fdAT", next(sequence) + body) if number else Chunk(b"IDAT", body))
        colour_type = COLOUR_TYPE_BY_CHANNELS[page.samples.shape[2]]
        return png_chunks.join(self._header._replace(depth=8, colour_type=colour_type, interlace=0), chunks)

    def _of_kind(self, *kinds: bytes) -> list[Chunk]:
        return [chunk for chunk in self._chunks if chunk.kind in kinds]

    def _allowed(self, most_bytes: dict[bytes, int]) -> list[Chunk]:
        return [Chunk(kind, self._first[kind][:most]) for kind, most in most_bytes.items() if kind in self._first]

    def _palette(self) -> NDArray[np.uint8] | None:
        if self._header.colour_type != PALETTE:
            return None
        if not self._first.get(b"PLTE"):
            raise MediaError("damaged: the PNG's palette is missing")
        colours = np.frombuffer(self._first[b"PLTE"], np.uint8).reshape(-1, 3)[: 2**self._header.depth]
        opacity = bytes(self._first.get(b"tRNS", b"")).ljust(len(colours), b"\xff")
        return np.column_stack([colours, np.frombuffer(opacity, np.uint8, len(colours))])

    def _metadata_chunks(self) -> Iterator[Chunk]:
        if profile := allowed_icc(inflate(bytes(self._first.get(b"iCCP", b"")).partition(b"\0")[2][1:])):
            yield Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile))
        if stream := self.metadata.exif.to_bytes():
            yield Chunk(b"eXIf", stream)
        if packet := xmp.to_bytes(self.metadata.xmp):
            yield Chunk(b"iTXt", XMP_KEYWORD + bytes(5) + packet)
        if datasets := self.metadata.iptc:
            yield encode_raw_profile(b"iptc", wrap_in_photoshop_resource(datasets))
        yield from self._text.filter_chunks()

    def _list_dropped_parts(self) -> Iterator[str]:
        yield from self._omitted
        yield from self._text.list_dropped()
        for kind in self._first.keys() - {*_COLOUR_CHUNKS, *_SAMPLE_CHUNKS, *_OTHER_KEPT_CHUNKS}:
            yield f"PNG {kind.decode('latin-1')} chunk"
