"""Capture data that cameras store only in their maker notes. Layouts follow ExifTool's tag documentation."""

import contextlib
import datetime
import struct
from dataclasses import dataclass, field
from typing import NamedTuple

from PIL.ExifTags import Base

from streetveil.errors import MediaError
from streetveil.media import ifd


class _ReconyxLayout(NamedTuple):
    """Byte offsets in a little-endian Reconyx maker note."""

    kept_ranges: tuple[tuple[int, int], ...]
    """Firmware, trigger, sequence, time, moon phase, temperature and sensor settings; no serial number or label."""
    size: int
    time_offset: int
    time_format: str
    """Of second, minute, hour, two date fields and year."""
    is_month_first: bool
    celsius_offset: int


_RECONYX_LAYOUTS = {
    b"\x01\xf1": _ReconyxLayout(((0, 0x2A), (0x48, 0x56)), 0x6C, 0x16, "<6H", True, 0x28),
    b"RECONYXUF\0": _ReconyxLayout(((0, 0x4B),), 0x6F, 0x3B, "<5BH", False, 0x46),
    # ExifTool reads this date day first, but in the files of a HyperFire 2 that contradicts their EXIF date.
    b"RECONYXH2\0": _ReconyxLayout(((0, 0x14), (0x2A, 0x68)), 0x9C, 0x3E, "<6H", True, 0x50),
    b"RECONYXMF\0": _ReconyxLayout(((0, 0x18), (0x2A, 0x76)), 0xAA, 0x4E, "<6H", True, 0x60),
    b"RECONYXHF4K\0": _ReconyxLayout(((0, 0x51), (0x93, 0x97)), 0x97, 0x2F, "<5BH", False, 0x3A),
}
_DJI_PROPERTIES = {
    3: "FlightXSpeed", 4: "FlightYSpeed", 5: "FlightZSpeed", 6: "FlightPitchDegree", 7: "FlightYawDegree",
    8: "FlightRollDegree", 9: "GimbalPitchDegree", 10: "GimbalYawDegree", 11: "GimbalRollDegree",
}  # fmt: skip
_NIKON_ISO, _NIKON_WORLD_TIME, _CANON_TIME_INFO, _CANON_LENS_MODEL, _PANASONIC_ISO = 0x02, 0x24, 0x35, 0x95, 0xD1
_MAX_ZONE_MINUTES = 14 * 60
_MAX_LENS_MODEL_BYTES = 128


@dataclass
class MakerNoteData:
    capture_tags: ifd.Directory = field(default_factory=dict)
    """Standard EXIF entries with the same meaning as the note's values."""
    xmp_properties: dict[str, str] = field(default_factory=dict)
    filtered_note: bytes = b""
    """The note with all but its capture data zeroed, where its layout is fixed."""
    dropped_name: str = "EXIF MakerNote"
    """Describes what is removed. Empty if nothing is."""


def read_maker_note(note: ifd.Bytes, make: str, parent: ifd.Reader) -> MakerNoteData:
    """Returns the capture data of a known maker note. An unknown or damaged one gives no data.

    Args:
        make: The EXIF Make.
        parent: The EXIF stream, to which most makers' value offsets refer.
    """
    data, layout, signature = MakerNoteData(), parent.layout, bytes(note[:12])
    with contextlib.suppress(MediaError, LookupError, ValueError, OverflowError, struct.error):
        if prefix := next(filter(signature.startswith, _RECONYX_LAYOUTS), None):
            if prefix.startswith(b"RECONYX") or make.upper() == "RECONYX" or signature[2:4] in (b"\2\0", b"\3\0"):
                _read_reconyx(bytes(note), _RECONYX_LAYOUTS[prefix], layout, data)
        elif signature.startswith(b"Nikon\0\2"):
            _read_nikon(ifd.Reader(note[10:]), layout, data)
        elif signature.startswith(b"Panasonic"):
            _set_iso(layout.numbers(parent.directory(12, note)[0][_PANASONIC_ISO])[0], layout, data)
        elif make.startswith("Canon"):
            _read_canon(parent.directory(0, note)[0], layout, data)
        elif make == "DJI":
            for tag, entry in parent.directory(0, note)[0].items():
                if tag in _DJI_PROPERTIES and abs(value := layout.numbers(entry)[0]) <= 360:
                    data.xmp_properties[f"drone-dji:{_DJI_PROPERTIES[tag]}"] = f"{value:+.2f}"
    return data


def _read_reconyx(note: bytes, fields: _ReconyxLayout, layout: ifd.Layout, data: MakerNoteData) -> None:
    (celsius,) = struct.unpack_from("<h", note, fields.celsius_offset)
    data.capture_tags[Base.AmbientTemperature] = layout.encode_rationals([celsius], ifd.SIGNED_RATIONAL)
    filtered = bytearray(min(len(note), fields.size))
    for start, stop in fields.kept_ranges:
        filtered[start:stop] = note[start:stop]
    data.filtered_note = bytes(filtered)
    is_unchanged = filtered.rstrip(b"\0") == note.rstrip(b"\0")
    data.dropped_name = "" if is_unchanged else "Reconyx serial number and user label"

    time_fields = struct.unpack_from(fields.time_format, note, fields.time_offset)
    if max(time_fields[:5]) > 255:
        # Some firmware writes these fields big-endian.
        time_fields = struct.unpack_from(fields.time_format.replace("<", ">"), note, fields.time_offset)
    second, minute, hour, *date, year = time_fields
    month, day = date if fields.is_month_first else date[::-1]
    if month > 12:
        month, day = day, month
    time = datetime.datetime(year, month, day, hour, minute, second)
    data.capture_tags[Base.DateTimeOriginal] = ifd.encode_text(f"{time:%Y:%m:%d %H:%M:%S}")


def _read_nikon(reader: ifd.Reader, layout: ifd.Layout, data: MakerNoteData) -> None:
    directory, _ = reader.directory(reader.first_offset)
    if len(iso := reader.layout.numbers(directory.get(_NIKON_ISO))) == 2:
        _set_iso(iso[1], layout, data)
    minutes, is_summer_time = struct.unpack_from(f"{reader.layout.order}h?", directory[_NIKON_WORLD_TIME].raw)
    _set_zone(minutes + 60 * is_summer_time, data)


def _read_canon(directory: ifd.Directory, layout: ifd.Layout, data: MakerNoteData) -> None:
    if lens := directory.get(_CANON_LENS_MODEL):
        model = bytes(lens.raw[:_MAX_LENS_MODEL_BYTES]).partition(b"\0")[0]
        data.capture_tags |= {Base.LensModel: ifd.Entry(ifd.ASCII, model + b"\0")} if model else {}
    _size, minutes, _city, summer_time = struct.unpack_from(f"{layout.order}4i", directory[_CANON_TIME_INFO].raw)
    _set_zone(minutes + 60 * bool(summer_time), data)


def _set_iso(iso: float, layout: ifd.Layout, data: MakerNoteData) -> None:
    if 0 < iso < 2**16:
        data.capture_tags[Base.ISOSpeedRatings] = ifd.Entry(ifd.SHORT, struct.pack(f"{layout.order}H", int(iso)))


def _set_zone(minutes: int, data: MakerNoteData) -> None:
    """Sets OffsetTime. OffsetTimeOriginal would shift the pose's time by a menu setting that is often left wrong."""
    if abs(minutes) <= _MAX_ZONE_MINUTES:
        hours, remainder = divmod(abs(minutes), 60)
        data.capture_tags[Base.OffsetTime] = ifd.encode_text(f"{'-' if minutes < 0 else '+'}{hours:02}:{remainder:02}")
