"""HEIC and still AVIF. Each picture is lifted out alone, so what is examined is all that is written."""

import dataclasses
import struct
from collections.abc import Iterator

import numpy as np

from streetveil.errors import MediaError
from streetveil.geometry.orientation import upright
from streetveil.media import heif_codecs, heif_items, xmp
from streetveil.media.exif import allowed_exif
from streetveil.media.heif_items import Container, Item, Property
from streetveil.media.isobmff import boxes
from streetveil.media.limits import check_sizes
from streetveil.media.metadata import Metadata, allowed_icc, build_metadata
from streetveil.media.page import Page
from streetveil.media.picture import TRAILER, Painters, Picture

_CODED, _DERIVED = (b"hvc1", b"av01"), (b"grid", b"iden", b"iovl")
_TURNS = (b"irot", b"imir")
_SHOWING_PROPERTIES = (*_TURNS, b"pasp", b"clli", b"mdcv", b"amve")
_CODING_PROPERTIES = (b"hvcC", b"av1C", b"ispe", b"pixi", b"colr", b"auxC", b"clap", b"a1op", b"a1lx", b"lsel")
_ALPHA_TYPES = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
_BRANDS = (b"mif1", b"miaf", b"heic", b"heix", b"avif")
_XMP_TYPE = b"application/rdf+xml"
# Encoders pad a picture by less than this, and crop the padding away.
_PADDING_PX = 64


class Heif(Picture):
    def __init__(self, data: bytes) -> None:
        self._data = data
        self._file = file = heif_items.read(data)
        parts = {part for item in file.items for part in item.references.get(b"dimg", [])}
        others = [
            item
            for item in file.items
            if item.kind in _CODED + _DERIVED
            and not (
                item is file.primary or item.is_hidden or item in parts or {b"thmb", b"auxl"} & set(item.references)
            )
        ]
        self._pictures = [file.primary, *others]
        check_sizes([_size(picture) for picture in self._pictures])
        self._alphas = {
            target: item
            for item in file.items
            for target in item.references.get(b"auxl", [])
            if item.property(b"auxC")[4:].partition(b"\0")[0] in _ALPHA_TYPES
        }
        self._descriptions: dict[Item, list[Item]] = {}
        for item in file.items:
            for target in item.references.get(b"cdsc", []):
                self._descriptions.setdefault(target, []).append(item)
        self.metadata = self._metadata_of(file.primary)

    def pages(self) -> Iterator[Page]:
        for picture in self._pictures:
            yield self._decode(picture)

    def render(self, painters: Painters) -> bytes:
        written: list[Item] = []
        for number, picture in enumerate(self._pictures):
            items = self._lifted(picture)
            if number in painters or _hides_pixels(items):
                page = self._decode(picture)
                if number in painters:
                    painters[number](page.plane())
                items = _encoded_again(page, items)
            written += [*items, *self._metadata_items(picture, items[0])]
        return heif_items.write(Container(self._brands(), written[0], written))

    def _list_dropped_parts(self) -> Iterator[str]:
        kept = set()
        for picture in self._pictures:
            yield from self._metadata_of(picture).dropped
            kept.update(self._find_parts(picture))
            descriptions = self._descriptions.get(picture, [])
            kept.update(item for item in descriptions if item.kind == b"Exif" or item.content_type == _XMP_TYPE)
        for item in self._file.items:
            if item in kept:
                kinds = {entry.kind for entry in item.properties} - {*_SHOWING_PROPERTIES, *_CODING_PROPERTIES}
                yield from (f"HEIF {kind.decode('latin-1')} property" for kind in kinds)
            elif b"thmb" in item.references:
                yield "HEIF thumbnail"
            elif item.kind in _CODED + _DERIVED:
                yield "HEIF auxiliary image"
            else:
                yield f"HEIF {item.kind.decode('latin-1').strip()} item"
        for kind, _ in boxes(self._data):
            if kind not in (b"ftyp", b"meta", b"mdat", b"free"):
                yield "motion-photo video" if kind == b"mpvd" else TRAILER

    def _brands(self) -> bytes:
        stated = [self._file.brands[start : start + 4] for start in range(0, len(self._file.brands), 4)]
        kept = list(dict.fromkeys([*(brand for brand in stated if brand in _BRANDS), b"mif1"]))
        return kept[0] + bytes(4) + b"".join(kept)

    def _find_parts(self, picture: Item) -> list[Item]:
        """Returns `picture`, its tiles and its alpha."""
        reached, seen = [picture], {picture}
        for item in reached:
            if item.kind not in _CODED + _DERIVED:
                raise MediaError("only HEVC and AV1 are supported inside HEIF; convert it to JPEG")
            for linked in (*item.references.get(b"dimg", []), self._alphas.get(item)):
                if linked and linked not in seen:
                    reached.append(linked)
                    seen.add(linked)
        return reached

    def _lifted(self, picture: Item) -> list[Item]:
        """Copies of the picture, its tiles and its alpha, with allowed properties only."""
        reached = self._find_parts(picture)
        copies = {item: dataclasses.replace(item, properties=list(_allowed(item.properties))) for item in reached}
        for copy in copies.values():
            copy.references = {
                kind: [copies[target] for target in targets if target in copies]
                for kind, targets in copy.references.items()
                if kind in (b"dimg", b"auxl", b"prem")
            }
        return list(copies.values())

    def _decode(self, picture: Item) -> Page:
        items = self._lifted(picture)
        coding = _coding(items)
        # One decoder turns the picture and the other does not, so neither is told to.
        for item in items:
            if item is items[0] or b"auxl" in item.references:
                item.properties = [entry for entry in item.properties if entry.kind not in _TURNS]
        samples = heif_codecs.decode(heif_items.write(Container(self._brands(), items[0], items)), coding)
        return Page(samples, _orientation(picture), peak=2**coding.bits - 1)

    def _metadata_of(self, picture: Item) -> Metadata:
        exif, packet = b"", b""
        for item in self._descriptions.get(picture, []):
            if item.kind == b"Exif":
                exif = item.data()[4 + int.from_bytes(item.data()[:4]) :]
            elif item.content_type == _XMP_TYPE:
                packet = item.data()
        return build_metadata(allowed_exif(exif), [packet])

    def _metadata_items(self, picture: Item, written: Item) -> Iterator[Item]:
        metadata = self._metadata_of(picture)
        if stream := metadata.exif.to_bytes():
            yield Item(b"Exif", [b"\0\0\0\6Exif\0\0", stream], references={b"cdsc": [written]})
        if packet := xmp.to_bytes(metadata.xmp):
            yield Item(b"mime", [packet], content_type=_XMP_TYPE, references={b"cdsc": [written]})


def _size(item: Item) -> tuple[int, int]:
    extents = item.property(b"ispe")
    return int.from_bytes(extents[4:8]), int.from_bytes(extents[8:12])


def _allowed(properties: list[Property]) -> Iterator[Property]:
    for entry in properties:
        if _is_profile(entry):
            if profile := allowed_icc(entry.body[4:]):
                yield entry._replace(body=entry.body[:4] + profile)
        elif entry.kind in _SHOWING_PROPERTIES + _CODING_PROPERTIES:
            yield entry


def _is_profile(entry: Property) -> bool:
    return entry.kind == b"colr" and not entry.body.startswith(b"nclx")


def _coding(items: list[Item]) -> heif_codecs.Coding:
    colour_items = [item for item in items if not item.property(b"auxC")]
    coded = next(item for item in colour_items if item.kind in _CODED)
    colours = (entry for item in colour_items for entry in item.properties if entry.kind == b"colr")
    nclx = next((entry.body for entry in colours if not _is_profile(entry)), b"")
    return heif_codecs.coding_of(coded.property(b"av1C"), coded.property(b"hvcC"), nclx)


def _orientation(picture: Item) -> int:
    """The EXIF orientation that does what the picture's rotation and mirroring do."""
    stored = shown = np.arange(6, dtype=np.uint8).reshape(2, 3)
    for kind, body, _ in picture.properties:
        if kind in _TURNS:
            shown = np.rot90(shown, body[0] & 3) if kind == b"irot" else np.flip(shown, body[0] & 1)
    return next(number for number in range(1, 9) if np.array_equal(upright(stored, number), shown))


def _hides_pixels(items: list[Item]) -> bool:
    """Whether the coded data may hold more than the decoder shows."""
    for item in items:
        if item.kind in (b"iden", b"iovl"):
            return True
        if crop := item.property(b"clap"):
            width, per_width, height, per_height = struct.unpack_from(">4I", crop)
            if max(_size(item)[0] - width // per_width, _size(item)[1] - height // per_height) >= _PADDING_PX:
                return True
        if item.kind == b"grid" and (tiles := item.references.get(b"dimg")):
            rows, columns = (count + 1 for count in item.data()[2:4])
            spare = np.multiply(_size(tiles[0]), (columns, rows)) - _size(item)
            if (spare >= _size(tiles[0])).any():
                return True
    return False


def _encoded_again(page: Page, original: list[Item]) -> list[Item]:
    coding = _coding(original)
    file = heif_items.read(heif_codecs.encode(page.samples, coding))
    # The AVIF decoder ignores a crop, so that one still has to be stated.
    kinds = (*_SHOWING_PROPERTIES, b"clap") if coding.codec == "avif" else _SHOWING_PROPERTIES
    showing = [entry for entry in original[0].properties if entry.kind in kinds]
    profiles = [entry for item in original for entry in item.properties if _is_profile(entry)]
    # Descriptions must come before crops and turns.
    file.primary.properties = profiles[:1] + file.primary.properties + showing
    for item in file.items:
        if b"auxl" in item.references:
            item.properties += [entry for entry in showing if entry.kind in (*_TURNS, b"clap")]
    return [file.primary, *(item for item in file.items if item is not file.primary)]
