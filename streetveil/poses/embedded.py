"""The pose that a picture's own EXIF and XMP give."""

import contextlib
import math
import re

from PIL.ExifTags import GPS, Base

from streetveil.media.metadata import Metadata
from streetveil.poses.times import moment_of, seconds_of
from streetveil.protos.records_pb2 import PROJECTION_EQUIRECTANGULAR, PROJECTION_FISHEYE, PROJECTION_PINHOLE, Lens, Pose

_FILM_DIAGONAL_MM = math.hypot(36, 24)
_USUAL_FOCAL_SHARE = 0.85
_ACTION_CAMERAS = re.compile("gopro|insta360|arashi|virb|osmo ?action", re.IGNORECASE)
_WIDEST_PLAIN_LENS_MM = 19
_SAME_HEADING_DEG = 0.5
_STATED_LENS_ERROR_DEG, GUESSED_LENS_ERROR_DEG = 1.5, 4


def embedded_pose(metadata: Metadata, width: int, height: int, wraps_horizontally: bool = False) -> Pose:
    """Returns the pose in `metadata`. It always has a lens, if only a guess.

    Args:
        wraps_horizontally: Whether the picture's left edge continues its right edge.
    """
    exif = metadata.exif
    camera = " ".join(filter(None, (exif.text(Base.Make), exif.text(Base.Model))))
    pose = Pose(camera=camera, **_angles_deg(metadata))  # type: ignore[arg-type]
    if heading := _read_heading(metadata):
        pose.heading_deg, pose.heading_is_magnetic = heading
    panorama_lens = _panorama_lens(metadata, width, height, wraps_horizontally)
    pose.lens.CopyFrom(panorama_lens or _plain_lens(metadata, camera, width, height))
    if position := _read_position(metadata):
        pose.latitude_deg, pose.longitude_deg = position
    for text in _times(metadata):
        with contextlib.suppress(ValueError):
            moment = moment_of(text)
            pose.time_s, pose.time_lacks_zone = seconds_of(moment), moment.tzinfo is None
            break
    return pose


def _xmp_number(metadata: Metadata, *names: str) -> float | None:
    for name in names:
        with contextlib.suppress(ValueError, ZeroDivisionError):
            above, _, below = metadata.get_xmp_text(name).partition("/")
            if abs(number := float(above) / float(below or 1)) < 1e9:
                return number
    return None


def _has_void_status(metadata: Metadata) -> bool:
    """Returns whether the receiver had no fix. Cameras then write zeros, or the position and time of the last one."""
    statuses = metadata.exif.text(GPS.GPSStatus), *map(metadata.get_xmp_text, ("exif:GPSStatus", "drone-dji:GpsStatus"))
    return any(status.lower() in ("v", "invalid") for status in statuses)


def _read_position(metadata: Metadata) -> tuple[float, float] | None:
    if _has_void_status(metadata):
        return None
    return metadata.exif.latitude_and_longitude_deg if metadata.exif.has_valid_fix else _xmp_position(metadata)


def _xmp_position(metadata: Metadata) -> tuple[float, float] | None:
    angles = [
        _xmp_number(metadata, "drone-dji:GpsLatitude", "drone-dji:Latitude"),
        _xmp_number(metadata, "drone-dji:GpsLongitude", "drone-dji:GpsLongtitude", "drone-dji:Longitude"),
    ]
    for axis, name in enumerate(("exif:GPSLatitude", "exif:GPSLongitude")):
        if match := re.fullmatch(r"(\d+(?:,\d+(?:\.\d*)?){1,2})([NSEW])", metadata.get_xmp_text(name)):
            degrees = sum(float(part) / 60**place for place, part in enumerate(match[1].split(",")))
            angles[axis] = -degrees if match[2] in "SW" else degrees
    latitude, longitude = angles
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        return None
    return latitude, longitude


def _read_heading(metadata: Metadata) -> tuple[float, bool] | None:
    """Returns the heading in degrees, and whether it refers to magnetic north."""
    exif = metadata.exif
    candidates = (
        (_xmp_number(metadata, "GPano:PoseHeadingDegrees", "drone-dji:GimbalYawDegree", "Camera:Yaw"), "T"),
        (exif.number(GPS.GPSImgDirection), exif.text(GPS.GPSImgDirectionRef)),
        (_xmp_number(metadata, "exif:GPSImgDirection"), metadata.get_xmp_text("exif:GPSImgDirectionRef")),
    )
    # Cameras without a compass, the GoPro Max among them, write a heading of exactly 0.
    if not (heading := next((degrees for degrees, _ in candidates if degrees), None)):
        return None
    # A panorama camera writes one compass reading to both GPano and EXIF, and only EXIF has a reference.
    return heading, any(
        degrees and abs((degrees - heading + 180) % 360 - 180) < _SAME_HEADING_DEG and reference.upper() == "M"
        for degrees, reference in candidates
    )


def _angles_deg(metadata: Metadata) -> dict[str, float | None]:
    pitch = _xmp_number(metadata, "GPano:PosePitchDegrees", "drone-dji:GimbalPitchDegree")
    if pitch is None and (from_nadir := _xmp_number(metadata, "Camera:Pitch")) is not None:
        pitch = from_nadir - 90
    return {
        "pitch_deg": metadata.exif.number(Base.CameraElevationAngle) if pitch is None else pitch,
        "roll_deg": _xmp_number(metadata, "GPano:PoseRollDegrees", "drone-dji:GimbalRollDegree"),
    }


def _times(metadata: Metadata) -> list[str]:
    """Best first. The receiver's time comes last, since it is that of a fix, which may be old."""
    exif, times = metadata.exif, []
    for whole, fraction, zone in (
        (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
        (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
    ):
        digits, offset = exif.text(fraction), re.fullmatch(r"[-+]\d\d:\d\d", exif.text(zone))
        if exif.text(whole):
            times.append(f"{exif.text(whole)}.{digits if digits.isdecimal() else 0}{offset[0] if offset else ''}")
    times += map(metadata.get_xmp_text, ("exif:DateTimeOriginal", "xmp:CreateDate"))
    if _has_void_status(metadata):
        return list(filter(None, times))
    times.append(metadata.get_xmp_text("exif:GPSTimeStamp"))
    if len(clock := exif.layout.numbers(exif.position.get(GPS.GPSTimeStamp))) == 3:
        times.append(f"{exif.text(GPS.GPSDateStamp)} {clock[0]:02.0f}:{clock[1]:02.0f}:{clock[2]:09.6f}Z")
    return list(filter(None, times))


def _panorama_lens(metadata: Metadata, width: int, height: int, wraps_horizontally: bool) -> Lens | None:
    # A stated focal length outweighs edges that happen to match.
    is_sphere = wraps_horizontally and (_film_focal_mm(metadata) or 0) <= _WIDEST_PLAIN_LENS_MM
    if not (is_sphere or metadata.get_xmp_text("GPano:ProjectionType") == "equirectangular"):
        return None
    lens = Lens(projection=PROJECTION_EQUIRECTANGULAR)
    parts = ("FullPanoWidth", "FullPanoHeight", "CroppedAreaImageWidth", "CroppedAreaLeft", "CroppedAreaTop")
    full_width, full_height, shown_width, left, top = (
        _xmp_number(metadata, f"GPano:{part}Pixels") or 0 for part in parts
    )
    if min(full_width, full_height, shown_width) >= 1:
        scale = width / shown_width
        lens.focal_x_px, lens.focal_y_px = full_width * scale / math.tau, full_height * scale / math.pi
        lens.centre_x_px, lens.centre_y_px = (full_width / 2 - left) * scale, (full_height / 2 - top) * scale
    return lens


def _plain_lens(metadata: Metadata, camera: str, width: int, height: int) -> Lens:
    if not (focal_mm := _film_focal_mm(metadata)):
        focal_px = _USUAL_FOCAL_SHARE * max(width, height)
        return Lens(projection=PROJECTION_PINHOLE, focal_x_px=focal_px, error_deg=GUESSED_LENS_ERROR_DEG)
    focal_px = focal_mm / _FILM_DIAGONAL_MM * math.hypot(width, height)
    if focal_mm < _WIDEST_PLAIN_LENS_MM and _ACTION_CAMERAS.search(camera):
        return Lens(projection=PROJECTION_FISHEYE, focal_x_px=focal_px, error_deg=GUESSED_LENS_ERROR_DEG)
    return Lens(projection=PROJECTION_PINHOLE, focal_x_px=focal_px, error_deg=_STATED_LENS_ERROR_DEG)


def _film_focal_mm(metadata: Metadata) -> float | None:
    focal_mm = metadata.exif.number(Base.FocalLengthIn35mmFilm) or _xmp_number(metadata, "exif:FocalLengthIn35mmFilm")
    return focal_mm if focal_mm and focal_mm >= 1 else None
