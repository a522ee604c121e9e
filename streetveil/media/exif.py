"""Filters EXIF by the allow-list in exif_tags.py, and completes it from vendors' own fields."""

import contextlib
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

from PIL.ExifTags import GPS, GPSTAGS, IFD, TAGS, Base

from streetveil.errors import MediaError, printable
from streetveil.media import ifd
from streetveil.media.credits import is_credit_text
from streetveil.media.exif_tags import CAPTURE_TAGS, CREDIT_TAGS, INTEROPERABILITY_TAGS, POSITION_TAGS
from streetveil.media.maker_notes import MakerNoteData, read_maker_note
from streetveil.media.mapillary import MapillaryData, read_mapillary_description

PREFIX = b"Exif\0\0"
# No allowed value is longer, and no picture fits in so little.
_MAX_VALUE_BYTES = 128
_MAX_BLANK_BYTES = 65_536
_MAX_NUMBER = 1e9
_HEMISPHERE_TAGS = (GPS.GPSLatitudeRef, GPS.GPSLongitudeRef)
_DIRECTORY_POINTERS = {IFD.Exif, IFD.GPSInfo, IFD.Interop}


@dataclass(frozen=True)
class Exif:
    layout: ifd.Layout = field(default=ifd.Layout("<"))
    main: ifd.Directory = field(default_factory=dict)
    capture: ifd.Directory = field(default_factory=dict)
    position: ifd.Directory = field(default_factory=dict)
    interoperability: ifd.Directory = field(default_factory=dict)
    maker_note_properties: dict[str, str] = field(default_factory=dict)
    """Values of the maker note that have an XMP equivalent and no EXIF one."""
    dropped: list[str] = field(default_factory=list)
    """The names of the tags that were removed."""

    @property
    def orientation(self) -> int | None:
        values = self.layout.numbers(self.main.get(Base.Orientation))
        return int(values[0]) if values and values[0] in range(1, 9) else None

    @property
    def latitude_and_longitude_deg(self) -> tuple[float, float] | None:
        angles = []
        for tag, side_tag in ((GPS.GPSLatitude, GPS.GPSLatitudeRef), (GPS.GPSLongitude, GPS.GPSLongitudeRef)):
            parts = self.layout.numbers(self.position.get(tag))[:3]
            degrees = sum(part / 60**place for place, part in enumerate(parts)) if parts else math.nan
            side = bytes(self.position[side_tag].raw[:1]) if side_tag in self.position else b""
            angles.append(-degrees if side.upper() in (b"S", b"W") else degrees)
        latitude, longitude = angles
        return (latitude, longitude) if abs(latitude) <= 90 and abs(longitude) <= 180 and any(angles) else None

    @property
    def has_valid_fix(self) -> bool:
        """Whether there is a position that the receiver has not marked void, by GPSStatus V or a blank hemisphere."""
        has_blank_side = any(tag in self.position and not self.text(tag) for tag in _HEMISPHERE_TAGS)
        is_void = has_blank_side or self.text(GPS.GPSStatus).upper() == "V"
        return self.latitude_and_longitude_deg is not None and not is_void

    def text(self, tag: int) -> str:
        entry = self._entry(tag)
        return printable(bytes(entry.raw).partition(b"\0")[0].decode("latin-1").strip()) if entry else ""

    def number(self, tag: int) -> float | None:
        values = self.layout.numbers(self._entry(tag))
        return values[0] if values and abs(values[0]) < _MAX_NUMBER else None

    def _entry(self, tag: int) -> ifd.Entry | None:
        """The allowed GPS tags share no number with the others."""
        return self.capture.get(tag) or self.main.get(tag) or self.position.get(tag)

    def tree(self) -> ifd.Tree:
        capture: ifd.Tree = {**self.capture, **_pointing(IFD.Interop, self.interoperability)}
        return {**self.main, **_pointing(IFD.Exif, capture), **_pointing(IFD.GPSInfo, self.position)}

    def to_bytes(self) -> bytes:
        """A TIFF stream, or nothing if no tag survives."""
        return ifd.write([tree], self.layout) if (tree := self.tree()) else b""


def allowed_exif(stream: ifd.Bytes) -> Exif:
    """What survives of an EXIF block. Whatever is unreadable is dropped, as viewers drop it."""
    try:
        reader = ifd.Reader(bytes(stream).removeprefix(PREFIX))
        main, thumbnail_offset = reader.directory(reader.first_offset)
    except MediaError:
        return Exif(dropped=["unreadable EXIF"] if stream else [])
    exif = allowed_tags(reader, main)
    if thumbnail_offset:
        exif.dropped.append("EXIF thumbnail")
    return exif


def allowed_tags(reader: ifd.Reader, main: ifd.Directory) -> Exif:
    """Filters `main` and the directories that it points to."""
    exif = Exif(reader.layout)

    def read_child(parent: ifd.Directory, tag: IFD) -> ifd.Directory:
        with contextlib.suppress(MediaError, IndexError, ValueError, OverflowError):
            return reader.directory(int(reader.layout.numbers(parent.get(tag))[0]))[0]
        return {}

    def filter_directory(source: ifd.Directory, tags: Container[int], names: Mapping[int, str]) -> ifd.Directory:
        kept = {tag: entry for tag, entry in source.items() if _is_allowed(tag, entry, tags)}
        for tag, entry in source.items():
            if tag not in kept and tag not in _DIRECTORY_POINTERS and not _is_blank(entry):
                exif.dropped.append(f"EXIF {names.get(tag, f'tag 0x{tag:04X}')}")
        return kept

    main, capture = dict(main), read_child(main, IFD.Exif)
    description, maker_note = main.get(Base.ImageDescription), capture.pop(Base.MakerNote, None)
    if mapillary := description and read_mapillary_description(description.raw, reader.layout):
        del main[Base.ImageDescription]
    exif.main.update(filter_directory(main, CAPTURE_TAGS, TAGS))
    exif.capture.update(filter_directory(capture, CAPTURE_TAGS, TAGS))
    exif.position.update(filter_directory(read_child(main, IFD.GPSInfo), POSITION_TAGS, GPSTAGS))
    exif.interoperability.update(filter_directory(read_child(capture, IFD.Interop), INTEROPERABILITY_TAGS, TAGS))
    if maker_note and not _is_blank(maker_note):
        _merge_maker_note(exif, read_maker_note(maker_note.raw, exif.text(Base.Make), reader))
    if mapillary:
        _merge_mapillary(exif, mapillary)
    return exif


def _is_allowed(tag: int, entry: ifd.Entry, tags: Container[int]) -> bool:
    if tag == Base.XPAuthor:
        return is_credit_text(bytes(entry.raw).decode("utf-16-le", "replace").encode())
    return is_credit_text(entry.raw) if tag in CREDIT_TAGS else tag in tags and len(entry.raw) <= _MAX_VALUE_BYTES


def _is_blank(entry: ifd.Entry) -> bool:
    """Returns whether `entry` is a placeholder, such as a UserComment with only its character code."""
    return len(entry.raw) <= _MAX_BLANK_BYTES and not bytes(entry.raw).removeprefix(b"ASCII").strip(b"\0 ")


def _lacks_value(exif: Exif, tag: int) -> bool:
    """Returns whether `tag` is absent, zero, or an unset time such as 0000:00:00 00:00:00."""
    entry = exif.capture.get(tag) or exif.main.get(tag)
    return entry is None or not bytes(entry.raw).strip(b"\0 0:" if entry.type == ifd.ASCII else b"\0")


def _merge_maker_note(exif: Exif, note: MakerNoteData) -> None:
    exif.capture.update({tag: entry for tag, entry in note.capture_tags.items() if _lacks_value(exif, tag)})
    exif.maker_note_properties.update(note.xmp_properties)
    if note.filtered_note:
        exif.capture[Base.MakerNote] = ifd.Entry(ifd.UNDEFINED, note.filtered_note)
    if note.dropped_name:
        exif.dropped.append(note.dropped_name)


def _merge_mapillary(exif: Exif, data: MapillaryData) -> None:
    exif.main[Base.ImageDescription] = data.description
    exif.dropped.extend(data.dropped)
    exif.main.update({tag: entry for tag, entry in data.camera_tags.items() if _lacks_value(exif, tag)})
    if _lacks_value(exif, Base.DateTimeOriginal):
        exif.capture.update(data.time_tags)
    if data.position_tags and not exif.has_valid_fix:
        exif.position.pop(GPS.GPSStatus, None)
        exif.position.update(data.position_tags)
    if not exif.number(GPS.GPSAltitude):
        exif.position.update(data.altitude_tags)
    if not exif.number(GPS.GPSImgDirection):
        exif.position.update(data.heading_tags)


def _pointing(tag: int, directory: ifd.Tree) -> ifd.Tree:
    return {tag: directory} if directory else {}
