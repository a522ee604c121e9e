"""The JSON object that Mapillary's apps and tools store in the EXIF ImageDescription."""

import contextlib
import datetime
import json
import re
from dataclasses import dataclass, field
from typing import Any

from PIL.ExifTags import GPS, Base

from streetveil.media import ifd

_NUMERIC_KEYS = {
    "MAPLatitude", "MAPLongitude", "MAPAltitude", "MAPGPSAccuracyMeters", "MAPGPSSpeed", "MAPOrientation",
    "MAPAtanAngle", "MAPLightSensor", "MAPCameraRotation", "MAPCaptureTime", "MAPGpsTime",
}  # fmt: skip
_CAMERA_KEYS = {"MAPDeviceMake": Base.Make, "MAPDeviceModel": Base.Model}
_TEXT_KEYS = {*_CAMERA_KEYS, "MAPLocalTimeZone"}
_OBJECT_KEYS = {
    "MAPCompassHeading": {"TrueHeading", "MagneticHeading", "AccuracyDegrees"},
    "MAPAccelerometerVector": {"x", "y", "z"},
}
# Older apps write numbers as strings, and times are digits with separators.
_NUMERIC_TEXT = re.compile(r"[-+\d.eE_: TZ]{1,32}")
# A compass that states a larger error is uncalibrated, and the direction of travel is the better heading.
_MAX_COMPASS_ERROR_DEG = 15
_MAX_TEXT_LENGTH = 80
_MAX_DESCRIPTION_BYTES = 65_536


@dataclass
class MapillaryData:
    """The allowed JSON, and standard EXIF entries with the same values, in groups that are only valid whole."""

    description: ifd.Entry
    dropped: list[str]
    camera_tags: ifd.Directory = field(default_factory=dict)
    time_tags: ifd.Directory = field(default_factory=dict)
    position_tags: ifd.Directory = field(default_factory=dict)
    altitude_tags: ifd.Directory = field(default_factory=dict)
    heading_tags: ifd.Directory = field(default_factory=dict)


def read_mapillary_description(text: ifd.Bytes, layout: ifd.Layout) -> MapillaryData | None:
    """Returns None unless `text` is a JSON object with at least one allowed key."""
    try:
        values = json.loads(bytes(text[:_MAX_DESCRIPTION_BYTES]).partition(b"\0")[0].decode(errors="replace"))
    except ValueError, RecursionError:
        return None
    if not isinstance(values, dict):
        return None
    allowed, dropped = _filter_values(values)
    if not allowed:
        return None
    data = MapillaryData(ifd.encode_text(json.dumps(allowed, separators=(",", ":"))), dropped)
    data.camera_tags = {tag: ifd.encode_text(allowed[key]) for key, tag in _CAMERA_KEYS.items() if key in allowed}
    data.time_tags = _encode_time(str(allowed.get("MAPCaptureTime", "")))
    # The tools write UTC. The apps also write MAPLocalTimeZone, and some of their versions then write local time.
    if data.time_tags and "MAPLocalTimeZone" not in values:
        data.time_tags[Base.OffsetTimeOriginal] = ifd.encode_text("+00:00")
    latitude, longitude = _get_number(allowed, "MAPLatitude", 90), _get_number(allowed, "MAPLongitude", 180)
    if latitude is not None and longitude is not None and (latitude or longitude):
        data.position_tags = {
            GPS.GPSLatitudeRef: ifd.encode_text("S" if latitude < 0 else "N"),
            GPS.GPSLatitude: _encode_degrees(latitude, layout),
            GPS.GPSLongitudeRef: ifd.encode_text("W" if longitude < 0 else "E"),
            GPS.GPSLongitude: _encode_degrees(longitude, layout),
        }
    if (altitude := _get_number(allowed, "MAPAltitude", 100_000)) is not None:
        data.altitude_tags = {
            GPS.GPSAltitudeRef: ifd.Entry(ifd.BYTE, bytes([altitude < 0])),
            GPS.GPSAltitude: layout.encode_rationals([abs(altitude)]),
        }
    compass = allowed.get("MAPCompassHeading", {})
    is_calibrated = (_get_number(compass, "AccuracyDegrees", 360) or 0) <= _MAX_COMPASS_ERROR_DEG
    # A heading of exactly 0 is a placeholder, and iOS gives -1 for an unknown one.
    for key, reference in (("MagneticHeading", "M"), ("TrueHeading", "T")):
        if is_calibrated and (heading := _get_number(compass, key, 360) or 0) > 0:
            data.heading_tags = {
                GPS.GPSImgDirectionRef: ifd.encode_text(reference),
                GPS.GPSImgDirection: layout.encode_rationals([heading]),
            }
    return data


def _filter_values(values: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    allowed, dropped = {}, []
    for key, value in values.items():
        if key in _OBJECT_KEYS and isinstance(value, dict):
            allowed[key] = {
                name: item for name, item in value.items() if name in _OBJECT_KEYS[key] and _is_numeric(item)
            }
            dropped += [f"Mapillary {key}.{name}" for name in value if name not in allowed[key]]
        elif (key in _NUMERIC_KEYS and _is_numeric(value)) or (key in _TEXT_KEYS and _is_short_text(value)):
            allowed[key] = value
        else:
            dropped.append(f"Mapillary {key}")
    return allowed, dropped


def _is_numeric(value: object) -> bool:
    return bool(_NUMERIC_TEXT.fullmatch(str(value)))


def _is_short_text(value: object) -> bool:
    return isinstance(value, str) and 0 < len(value) <= _MAX_TEXT_LENGTH and value.isprintable()


def _get_number(values: dict[str, Any], key: str, max_magnitude: float) -> float | None:
    with contextlib.suppress(KeyError, ValueError):
        if abs(number := float(values[key])) <= max_magnitude:
            return number
    return None


def _encode_time(text: str) -> ifd.Directory:
    """Converts a MAPCaptureTime such as 2026_03_04_12_00_01_250."""
    fields = re.split(r"[-_:. T]", text.removesuffix("Z"))
    try:
        time = datetime.datetime.strptime(" ".join(fields[:6]), "%Y %m %d %H %M %S")
    except ValueError:
        return {}
    return {
        Base.DateTimeOriginal: ifd.encode_text(f"{time:%Y:%m:%d %H:%M:%S}"),
        Base.SubsecTimeOriginal: ifd.encode_text(fields[6] if len(fields) == 7 and fields[6].isdecimal() else "0"),
    }


def _encode_degrees(degrees: float, layout: ifd.Layout) -> ifd.Entry:
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return layout.encode_rationals([*divmod(minutes, 60), seconds])
