"""TIFF and BigTIFF of any depth, with any number of pages."""

import io
import math
import os
from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import tifffile
from PIL.ExifTags import Base
from tifffile import COMPRESSION, PHOTOMETRIC

from streetveil.errors import MediaError
from streetveil.media import ifd, xmp
from streetveil.media.exif import allowed_tags
from streetveil.media.exif_tags import tags_named
from streetveil.media.limits import check_page_count, check_sizes
from streetveil.media.metadata import Metadata, allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import Painters, Picture

_DRAWING_TAGS = tags_named(
    """
    ImageWidth ImageLength BitsPerSample Compression PhotometricInterpretation FillOrder SamplesPerPixel
    RowsPerStrip PlanarConfiguration T4Options T6Options Predictor ColorMap TileWidth TileLength InkSet ExtraSamples
    SampleFormat JPEGTables YCbCrCoefficients YCbCrSubSampling YCbCrPositioning ReferenceBlackWhite
    """
)
_BYTE_COUNTS_BY_OFFSETS = {Base.StripOffsets: Base.StripByteCounts, Base.TileOffsets: Base.TileByteCounts}
# GeoTIFF's pixel scale, tie points, transformation and keys, and GDAL's mark for no data.
_GEOGRAPHIC_TAGS = {33550, 33922, 34264, 34735, 34736, 34737, 42113}
_IPTC_TAGS = (Base.IPTCNAA, Base.ImageResources)
# The tags that this module filters or rewrites, and that the EXIF allow-list therefore does not see.
_CONTAINER_TAGS = {
    *(_DRAWING_TAGS - {Base.YCbCrPositioning}),
    *(*_BYTE_COUNTS_BY_OFFSETS, *_BYTE_COUNTS_BY_OFFSETS.values(), *_GEOGRAPHIC_TAGS, *_IPTC_TAGS),
    *tags_named("NewSubfileType XMLPacket InterColorProfile"),
}
_REDUCED_OR_MASK = 0b101
_JPEG_CODINGS = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_COLOURS: dict[int, Literal["light", "cmyk", "inverted"]] = {
    PHOTOMETRIC.MINISBLACK: "light",
    PHOTOMETRIC.RGB: "light",
    PHOTOMETRIC.PALETTE: "light",
    PHOTOMETRIC.MINISWHITE: "inverted",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_MAX_SAMPLES = 2_000_000_000
_MAX_TILE_SAMPLES = 2**27
_CLASSIC_MAX_BYTES = 2**32 - 2**26


class Tiff(Picture):
    def __init__(self, data: bytes) -> None:
        self._data, self._reader = data, ifd.Reader(data)
        chain = self._read_chain()
        if any(Base.DNGVersion in directory for directory in chain):
            raise MediaError("camera raw files are not supported; export it as JPEG or TIFF")
        # Thumbnails and overviews show a page again, smaller, and are dropped.
        self._directories = {
            index: directory
            for index, directory in enumerate(chain)
            if not self._number(directory, Base.NewSubfileType) & _REDUCED_OR_MASK
        }
        self._has_dropped_pages = len(self._directories) < len(chain)
        if not self._directories:
            raise MediaError("holds only a preview; export the picture itself as JPEG or TIFF")
        pages = self._directories.values()
        sizes = [(self._number(page, Base.ImageWidth), self._number(page, Base.ImageLength)) for page in pages]
        check_sizes(sizes)
        bands = max(self._number(page, Base.SamplesPerPixel) for page in pages)
        if bands * sum(width * height for width, height in sizes) > _MAX_SAMPLES:
            raise MediaError(f"too large: more than the limit of {_MAX_SAMPLES:,} samples in all bands")
        self.metadata = self._metadata_of(next(iter(pages)))

    def pages(self) -> Iterator[Page]:
        return (self._decode(index, stored) for index, stored in self._stored_pages())

    def render(self, painters: Painters) -> bytes:
        trees, stored_bytes = [], 0
        for number, (index, stored) in enumerate(self._stored_pages()):
            reader, directory = self._reader, self._directories[index]
            stored_bytes += sum(stored.databytecounts)
            # Old-style JPEG keeps its tables outside the strips; strips that overlap would multiply when copied.
            if number in painters or stored.compression == COMPRESSION.OJPEG or stored_bytes > len(self._data):
                page = self._decode(index, stored)
                if number in painters:
                    painters[number](page.plane())
                reader = ifd.Reader(self._encode(page, stored))
                directory, _ = reader.directory(reader.first_offset)
            trees.append({**self._description(self._directories[index]), **_drawing(reader, directory)})
        strips = (strip for tree in trees for tag in _BYTE_COUNTS_BY_OFFSETS for strip in tree.get(tag, ()))
        is_big = self._reader.layout.is_big or sum(map(len, strips)) > _CLASSIC_MAX_BYTES
        return ifd.write(trees, ifd.Layout(self._reader.layout.order, is_big))

    def _read_chain(self) -> list[ifd.Directory]:
        chain: dict[int, ifd.Directory] = {}
        offset = self._reader.first_offset
        while offset:
            if offset in chain:
                raise MediaError("damaged: the TIFF's pages form a loop")
            chain[offset], following = self._reader.directory(offset)
            check_page_count(len(chain))
            offset = following
        return list(chain.values())

    def _number(self, directory: ifd.Directory, tag: int) -> int:
        return int(next(iter(self._reader.layout.numbers(directory.get(tag))), 0))

    def _stored_pages(self) -> Iterator[tuple[int, tifffile.TiffPage]]:
        with tifffile.TiffFile(io.BytesIO(self._data), is_ome=False, is_lsm=False, is_scanimage=False) as file:
            for index in self._directories:
                yield index, file.pages[index].aspage()

    def _decode(self, index: int, stored: tifffile.TiffPage) -> Page:
        directory = self._directories[index]
        _drawing(self._reader, directory)
        colour = "light" if _decodes_to_rgb(stored) else _COLOURS.get(stored.photometric)
        if colour is None or stored.imagedepth > 1 or stored.dtype is None or stored.dtype.kind not in "buif":
            raise MediaError("this kind of TIFF is not supported; convert it to RGB, grey or CMYK")
        if math.prod(stored.shaped) > _MAX_SAMPLES or math.prod(stored.chunks) > stored.size + _MAX_TILE_SAMPLES:
            raise MediaError("damaged: the TIFF's sizes contradict each other")
        planes = stored.asarray(squeeze=False, maxworkers=_threads_for(stored))[:, 0]
        samples = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        palette = None
        if stored.photometric == PHOTOMETRIC.PALETTE and stored.colormap is not None:
            colours = stored.colormap.T >> (8 if stored.colormap.max() > 255 else 0)
            palette = np.pad(colours, ((0, 0), (0, 1)), constant_values=255).astype(np.uint8)
        peak = 2**stored.bitspersample - 1 if samples.dtype.kind in "bu" else None
        samples = samples.astype(np.uint8) if samples.dtype.kind == "b" else samples
        return Page(samples, self._metadata_of(directory).orientation, colour, palette, peak)

    def _encode(self, page: Page, stored: tifffile.TiffPage) -> bytes:
        coding: dict[str, Any] = {"compression": COMPRESSION.ADOBE_DEFLATE, "compressionargs": {"level": 3}}
        samples = page.samples.astype(bool) if stored.bitspersample == 1 else page.samples
        colour_map = None
        if page.palette is not None and stored.colormap is not None:
            # The writer takes whole bytes only as indices.
            samples = page.samples
            colour_map = np.pad(stored.colormap, ((0, 0), (0, 256**samples.itemsize - stored.colormap.shape[1])))
        if colour_map is None and stored.bitspersample not in (1, 8 * samples.itemsize):
            coding = {"bitspersample": stored.bitspersample}
        elif stored.compression in (COMPRESSION.NONE, COMPRESSION.LZW):
            coding = {"compression": stored.compression}
        elif stored.compression in _JPEG_CODINGS and samples.shape[2] in (1, 3):
            coding = {"compression": COMPRESSION.JPEG, "compressionargs": {"level": 95}}
        out = io.BytesIO()
        tifffile.imwrite(
            out,
            samples if samples.shape[2] > 1 else samples[..., 0],
            byteorder="<" if self._reader.layout.order == "<" else ">",
            bigtiff=self._reader.layout.is_big or None,
            photometric=PHOTOMETRIC.RGB if _decodes_to_rgb(stored) else stored.photometric,
            planarconfig="contig" if samples.shape[2] > 1 else None,
            extrasamples=stored.extrasamples or None,
            colormap=colour_map,
            predictor=stored.predictor > 1
            and coding.get("compression") in (COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE),
            maxworkers=_threads_for(stored),
            **coding,
        )
        return out.getvalue()

    def _metadata_of(self, directory: ifd.Directory) -> Metadata:
        packet, *iptc_blocks = (
            directory[tag].raw if tag in directory else b"" for tag in (Base.XMLPacket, *_IPTC_TAGS)
        )
        tags = {tag: entry for tag, entry in directory.items() if tag not in _CONTAINER_TAGS}
        return build_metadata(allowed_tags(self._reader, tags), [packet], iptc_blocks)

    def _list_dropped_parts(self) -> Iterator[str]:
        for directory in self._directories.values():
            yield from self._metadata_of(directory).dropped
        if self._has_dropped_pages:
            yield "TIFF overviews and masks"

    def _description(self, directory: ifd.Directory) -> dict[int, Any]:
        metadata = self._metadata_of(directory)
        tree = {**metadata.exif.tree(), **{tag: directory[tag] for tag in _GEOGRAPHIC_TAGS & set(directory)}}
        if packet := xmp.to_bytes(metadata.xmp):
            tree[Base.XMLPacket] = ifd.Entry(ifd.BYTE, packet)
        if datasets := metadata.iptc:
            tree[Base.IPTCNAA] = ifd.Entry(ifd.UNDEFINED, datasets)
        if Base.InterColorProfile in directory and (profile := allowed_icc(directory[Base.InterColorProfile].raw)):
            tree[Base.InterColorProfile] = ifd.Entry(ifd.UNDEFINED, profile)
        return tree


def _threads_for(stored: tifffile.TiffPage) -> int:
    """Smaller files come many at a time, and each has a core."""
    return min(os.cpu_count() or 1, 8) if stored.size > 10**8 else 1


def _decodes_to_rgb(stored: tifffile.TiffPage) -> bool:
    return stored.photometric == PHOTOMETRIC.YCBCR and stored.compression in _JPEG_CODINGS


def _drawing(reader: ifd.Reader, directory: ifd.Directory) -> dict[int, Any]:
    """The tags and strips that draw a page. Raises if a strip is not all there."""
    tree: dict[int, Any] = {tag: entry for tag, entry in directory.items() if tag in _DRAWING_TAGS}
    for offsets_tag, counts_tag in _BYTE_COUNTS_BY_OFFSETS.items():
        offsets, counts = (reader.layout.numbers(directory.get(tag)) for tag in (offsets_tag, counts_tag))
        if offsets and len(offsets) == len(counts):
            spans = [(int(offset), int(offset + count)) for offset, count in zip(offsets, counts, strict=True)]
            if max(stop for _, stop in spans) <= len(reader.data):
                return tree | {
                    offsets_tag: [reader.data[start:stop] for start, stop in spans],
                    counts_tag: directory[counts_tag],
                }
    raise MediaError("truncated or damaged: some of the TIFF's picture data is missing")
