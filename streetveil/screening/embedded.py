"""Lists what a still image file contains besides its pages: thumbnails, previews, auxiliary images and videos."""

import dataclasses
import io
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL.ExifTags import Base

from streetveil.errors import MediaError
from streetveil.media import heif_items, ifd, jpeg_segments, png_chunks
from streetveil.media.formats import HEAD_BYTES, format_by_content
from streetveil.media.limits import check_sizes
from streetveil.media.page import Page
from streetveil.media.png_text import TEXT_CHUNKS
from streetveil.screening import carving

# Compressed sizes. Cameras write short trailers, and tens of kilobytes of exposure statistics into APPn segments.
MAX_TRAILER_BYTES, MAX_PRIVATE_METADATA_BYTES = 2**12, 2**16

_THUMBNAIL_LABEL = "a thumbnail or preview"

_MAX_TEXT_BYTES = 2**26
_XMP_EXTENSION_ID, _XMP_EXTENSION_HEADER_BYTES = b"http://ns.adobe.com/xmp/extension/\0", 75
_TEXT_AND_PROFILE_IDS = (b"http://ns.adobe.com/", b"ICC_PROFILE\0", b"Exif\0")
_EXIF_HEADERS = [re.compile(rb"%b(?=II\*\0|MM\0\*)" % tag, re.DOTALL) for tag in (b"Exif\0\0", b"eXIf", b"EXIF....")]
_PNG_RAW_PROFILE = re.compile(rb"\n[^\n]*\n *\d+\n([0-9a-f\n]+)")
_JFIF_THUMBNAIL_OFFSETS = {b"JFIF\0": 12, b"JFXX\0\x13": 6}
_HEIF_DECODABLE_TYPES = (b"hvc1", b"av01", b"grid", b"iovl")
# These hold metadata, or only refer to other items.
_HEIF_PIXELLESS_TYPES = (b"Exif", b"mime", b"uri ", b"iden", b"tmap", b"rgan")


class EmbeddedMedia(NamedTuple):
    label: str
    content: bytes | memoryview | Page
    """An encoded image or video file, or decoded pixels."""


def find_embedded_media(data: bytes) -> Iterator[EmbeddedMedia]:
    """Yields the media inside the still image `data`. Call it again on each result for deeper levels.

    Raises:
        MediaError: After the last result, if `data` may contain an image in a form that cannot be decoded.
    """
    view, format_name = memoryview(data), format_by_content(data[:HEAD_BYTES])
    size = carving.measure_leading_file(view)
    if format_name == "JPEG":
        yield from _find_in_jpeg_segments(data)
    elif format_name == "PNG":
        yield from _find_in_png_chunks(data)
    elif format_name == "TIFF":
        yield from _find_in_tiff(data)
    else:
        # The first signature is the file's own.
        yield from carve_media([view[8:size]])
        if format_name == "HEIF":
            yield from _find_heif_items(data)
    yield from carve_media([view[size:]], MAX_TRAILER_BYTES, "an appended image")


def carve_media(
    parts: Iterable[memoryview], max_unknown_bytes: int = 0, label: str = _THUMBNAIL_LABEL
) -> Iterator[EmbeddedMedia]:
    """Yields the media in `parts`. Raises if `max_unknown_bytes` is set and all other bytes deflate to more."""
    unknown_parts = []
    for part in parts:
        spans = carving.find_media_spans(part)
        yield from (EmbeddedMedia(label, part[start:stop]) for start, stop in spans)
        for start, stop in carving.invert_spans(spans, len(part)):
            yield from (EmbeddedMedia(label, image) for image in carving.decode_base64_images(part[start:stop]))
            unknown_parts.append(part[start:stop])
        for match in (match for header in _EXIF_HEADERS for match in header.finditer(part)):
            yield from _find_uncompressed_exif_thumbnail(part[match.end() :])
    if max_unknown_bytes and carving.exceeds_compressed_size(unknown_parts, max_unknown_bytes):
        raise MediaError(f"{sum(map(len, unknown_parts)):,} bytes are in an unknown format")


def _find_in_jpeg_segments(data: bytes) -> Iterator[EmbeddedMedia]:
    # An image over 64 kB continues in further segments with the same marker.
    standard_payloads, private_payloads = defaultdict[int, bytearray](bytearray), defaultdict[int, bytearray](bytearray)
    for marker, payload in jpeg_segments.split(data).applications:
        identifier = bytes(payload[: len(_XMP_EXTENSION_ID)])
        payloads = standard_payloads if identifier.startswith(_TEXT_AND_PROFILE_IDS) else private_payloads
        payloads[marker] += payload[_XMP_EXTENSION_HEADER_BYTES:] if identifier == _XMP_EXTENSION_ID else payload
        for prefix, offset in _JFIF_THUMBNAIL_OFFSETS.items():
            if identifier.startswith(prefix) and len(payload) > offset + 2 and payload[offset] and payload[offset + 1]:
                yield _read_rgb_thumbnail(payload[offset + 2 :], payload[offset], payload[offset + 1])
    yield from carve_media(map(memoryview, standard_payloads.values()))
    yield from carve_media(map(memoryview, private_payloads.values()), MAX_PRIVATE_METADATA_BYTES)


def _find_in_png_chunks(data: bytes) -> Iterator[EmbeddedMedia]:
    for chunk_type, body in png_chunks.split(data)[1]:
        if chunk_type in TEXT_CHUNKS:
            yield from carve_media([memoryview(_decode_png_text(chunk_type, bytes(body)))])
        elif chunk_type not in (b"IDAT", b"fdAT"):
            max_unknown_bytes = 0 if chunk_type == b"iCCP" else MAX_PRIVATE_METADATA_BYTES
            yield from carve_media([memoryview(chunk_type + bytes(body))], max_unknown_bytes)


def _decode_png_text(chunk_type: bytes, body: bytes) -> bytes:
    """Also decodes the hexadecimal text in which ImageMagick stores EXIF."""
    text = body.partition(b"\0")[2]
    is_compressed = chunk_type == b"zTXt" or (chunk_type == b"iTXt" and text.startswith(b"\1"))
    text = text[2:].split(b"\0", 2)[-1] if chunk_type == b"iTXt" else text[is_compressed:]
    if is_compressed:
        text = zlib.decompressobj().decompress(text, _MAX_TEXT_BYTES)
        if len(text) == _MAX_TEXT_BYTES:
            raise MediaError(f"a PNG text chunk exceeds {_MAX_TEXT_BYTES:,} bytes")
    return bytes.fromhex(match[1].decode()) if (match := _PNG_RAW_PROFILE.match(text)) else text


def _find_in_tiff(data: bytes) -> Iterator[EmbeddedMedia]:
    import tifffile

    pixel_spans = []
    with tifffile.TiffFile(io.BytesIO(data), is_ome=False, is_lsm=False, is_scanimage=False) as file:
        pending = [(page.aspage(), False) for page in file.pages]
        while pending:
            page, is_sub_ifd = pending.pop()
            pending += [(child.aspage(), True) for child in page.pages or ()]
            strips = zip(page.dataoffsets, page.databytecounts, strict=True)
            pixel_spans += [carving.Span(offset, offset + size) for offset, size in strips]
            if is_sub_ifd or page.is_reduced:
                check_sizes([(page.imagewidth * -(-page.samplesperpixel // 4), page.imagelength * page.imagedepth)])
                planes = page.asarray(squeeze=False)[:, 0]
                samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
                yield EmbeddedMedia(
                    "a TIFF preview", Page(samples.astype(np.uint8) if samples.dtype == bool else samples)
                )
    gaps = carving.invert_spans(sorted(pixel_spans), len(data))
    yield from carve_media((memoryview(data)[start:stop] for start, stop in gaps))


def _find_heif_items(data: bytes) -> Iterator[EmbeddedMedia]:
    """Yields each thumbnail, auxiliary, hidden or cropped image as an uncropped HEIF file of its own."""
    file = heif_items.read(data)
    tiles = {
        tile for item in file.items if item.kind in (b"grid", b"iovl") for tile in item.references.get(b"dimg", [])
    }
    for item in file.items:
        is_examined = item in tiles or (item is file.primary and not item.property(b"clap"))
        if item.kind in _HEIF_DECODABLE_TYPES and not is_examined:
            item_tiles = item.references.get(b"dimg", [])
            # An `auxC` property would make the decoder look for a master image.
            properties = [entry for entry in item.properties if entry.kind not in (b"clap", b"auxC")]
            references = {b"dimg": item_tiles} if item_tiles else {}
            primary = dataclasses.replace(item, is_hidden=False, properties=properties, references=references)
            container = heif_items.Container(file.brands, primary, [primary, *dict.fromkeys(item_tiles)])
            yield EmbeddedMedia("a HEIF thumbnail or auxiliary image", heif_items.write(container))
    for item in file.items:
        if item.kind not in (*_HEIF_DECODABLE_TYPES, *_HEIF_PIXELLESS_TYPES, b"jpeg"):
            raise MediaError(f"a HEIF item has the unsupported type {item.kind.decode('latin-1')!r}")


def _find_uncompressed_exif_thumbnail(exif: memoryview) -> Iterator[EmbeddedMedia]:
    try:
        reader = ifd.Reader(exif)
        thumbnail, _ = reader.directory(reader.directory(reader.first_offset)[1])
    except MediaError:
        return  # There is no second directory.

    def read_integers(tag: int) -> Sequence[int]:
        return [int(number) for number in reader.layout.numbers(thumbnail.get(tag))] or [0]

    strips = zip(read_integers(Base.StripOffsets), read_integers(Base.StripByteCounts), strict=False)
    pixels = b"".join(exif[offset : offset + size] for offset, size in strips if offset)
    if pixels and not pixels.startswith(jpeg_segments.START):
        yield _read_rgb_thumbnail(pixels, read_integers(Base.ImageWidth)[0], read_integers(Base.ImageLength)[0])


def _read_rgb_thumbnail(pixels: bytes | memoryview, width: int, height: int) -> EmbeddedMedia:
    if not 0 < width * height * 3 <= len(pixels):
        raise MediaError("an uncompressed thumbnail is not 8-bit RGB")
    rgb = np.frombuffer(pixels, np.uint8, width * height * 3).reshape(height, width, 3)
    return EmbeddedMedia("an uncompressed thumbnail", Page(rgb))
