"""From the rows of a pose table to poses."""

import os
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from streetveil.errors import MediaError, printable
from streetveil.poses import numbers, times
from streetveil.poses.matching import Matcher, Reading
from streetveil.poses.merging import has_position
from streetveil.poses.rows import Row
from streetveil.protos.records_pb2 import PROJECTION_EQUIRECTANGULAR, PROJECTION_FISHEYE, PROJECTION_PINHOLE, Pose

_POSE_FIELDS = {
    "east": "east_m", "north": "north_m", "altitude": "altitude_m", "heading": "heading_deg", "pitch": "pitch_deg",
    "roll": "roll_deg", "position_error": "position_error_m", "angle_error": "angle_error_deg",
    "depth_scale": "depth_scale",
}  # fmt: skip
_LENS_FIELDS = {
    "fx": "focal_x_px", "fy": "focal_y_px", "cx": "centre_x_px", "cy": "centre_y_px", "k1": "k1", "k2": "k2",
    "fov": "fov_deg",
}  # fmt: skip
_QUATERNION = ("qx", "qy", "qz", "qw")
_NUMERIC = (*_POSE_FIELDS, *_LENS_FIELDS, *_QUATERNION, "latitude", "longitude", "time", "magnetic_heading")
_LARGEST = {
    **dict.fromkeys(("heading", "magnetic_heading", "pitch", "roll", "angle_error", "fov"), 360.0),
    **dict.fromkeys((*_QUATERNION, "k1", "k2"), 10.0),
    "time": 1e20,
}
_LARGEST_LENGTH = 1e8
_LEAST = {"fx": 1, "fy": 1, "fov": 0.1, "depth_scale": 1e-9, "position_error": 0, "angle_error": 0}
_PROJECTIONS = {
    **dict.fromkeys(("equirectangular", "spherical", "360"), PROJECTION_EQUIRECTANGULAR),
    **dict.fromkeys(("pinhole", "perspective"), PROJECTION_PINHOLE),
    "fisheye": PROJECTION_FISHEYE,
}
_LATEST_EPOCH_S = 1e11
_SPREADSHEET_DAYS, _SPREADSHEET_1970 = range(30_000, 60_000), 25569


def read_table(rows: Iterable[Row], path: Path, matcher: Matcher) -> Reading:
    """A row at fault is named and left out. Rows for other files, such as totals, are not read at all."""
    reading = Reading()
    matched = list(matcher.best(_named(rows, reading), path.parent))
    mark = numbers.decimal_mark(row.cells[name] for _, row in matched for name in _NUMERIC if name in row.cells)
    try:
        day_first = times.is_day_first(_time_text(row) for _, row in matched)
    except ValueError as error:
        raise MediaError(str(error)) from error

    turned, firsts = [], dict[int, Row]()
    for image, row in matched:
        try:
            if image is None:
                raise ValueError(f"{row.cells['file']!r} could be several images; give its folder and extension")
            if (first := firsts.setdefault(image, row)) is not row:
                if first.cells == row.cells:
                    continue
                reading.poses.pop(image, None)
                raise ValueError(f"{row.cells['file']!r} has another pose at {first.place}; remove one")
            pose, quaternion = _pose(row, path, mark, day_first)
            reading.poses[image] = pose
            turned += [(pose, quaternion)] * bool(quaternion)
        except ValueError as error:
            reading.faults.append(f"{row.place}: {error}")
    _set_angles(turned)
    _unify_spellings(reading.poses.values())
    _check_metres(reading.poses.values())
    _convert_spreadsheet_days([pose for pose in reading.poses.values() if pose.HasField("time_s")])
    for pose in reading.poses.values():
        pose.is_surveyed = has_position(pose) and all(map(pose.HasField, ("heading_deg", "pitch_deg", "roll_deg")))
    return reading


def _named(rows: Iterable[Row], reading: Reading) -> Iterator[tuple[str, Row]]:
    for row in rows:
        if row.fault:
            reading.faults.append(f"{row.place}: {row.fault}")
        elif "file" in row.cells and len(row.cells) > 1:
            yield row.cells["file"], row


def _pose(row: Row, path: Path, mark: str | None, day_first: bool) -> tuple[Pose, list[float]]:
    cells = row.cells
    pose = Pose(run=printable(cells.get("run", "")), camera=printable(cells.get("camera", "")))
    quaternion = {}
    for name, text in cells.items():
        try:
            if name in ("latitude", "longitude"):
                degrees = numbers.degrees_of(text, *(("NS", 90) if name == "latitude" else ("EW", 360)))
                setattr(pose, f"{name}_deg", degrees * row.columns[name].factor)
            elif name == "time" or (name == "date" and "time" not in cells and ":" in text):
                _set_time(pose, row, mark, day_first)
            elif name == "projection":
                if text.lower() not in _PROJECTIONS:
                    raise ValueError("is not equirectangular, pinhole or fisheye")
                pose.lens.projection = _PROJECTIONS[text.lower()]
            elif name == "depth":
                pose.depth_path = os.fsencode(path.parent / text.replace("\\", "/"))
            elif name == "magnetic_heading" and not cells.keys() & {"heading", "qw"}:
                pose.heading_deg, pose.heading_is_magnetic = _number(row, name, mark), True
            elif name in _QUATERNION:
                quaternion[name] = _number(row, name, mark)
            elif name in _LENS_FIELDS:
                setattr(pose.lens, _LENS_FIELDS[name], _number(row, name, mark))
            elif name in _POSE_FIELDS:
                setattr(pose, _POSE_FIELDS[name], _number(row, name, mark))
        except ValueError as error:
            raise ValueError(f"{row.columns[name].title} {text[:40]!r} {error}") from error
    for together in (("latitude", "longitude"), ("east", "north"), _QUATERNION):
        if 0 < len(lacking := [name for name in together if name not in cells]) < len(together):
            raise ValueError(f"{lacking[0]} is missing")
    if quaternion and not 0.8 < sum(part**2 for part in quaternion.values()) < 1.2:
        raise ValueError("qw, qx, qy and qz are not a unit quaternion")
    if {"latitude", "longitude"} <= row.columns.keys():
        pose.ClearField("east_m")
        pose.ClearField("north_m")
    return pose, [quaternion[name] for name in _QUATERNION if quaternion]


def _number(row: Row, name: str, mark: str | None) -> float:
    number = numbers.number_of(row.cells[name], mark, _LARGEST.get(name, _LARGEST_LENGTH)) * row.columns[name].factor
    if number < _LEAST.get(name, number):
        raise ValueError("is out of range")
    return number


def _time_text(row: Row) -> str:
    date, time = row.cells.get("date", ""), row.cells.get("time", "")
    return f"{date} {time}".strip() if ":" in time[:3] else time or date


def _set_time(pose: Pose, row: Row, mark: str | None, day_first: bool) -> None:
    text = _time_text(row)
    try:
        moment = times.moment_of(text, day_first)
        pose.time_s, pose.time_lacks_zone = times.seconds_of(moment), moment.tzinfo is None
    except ValueError:
        if not numbers.looks_numeric(text):
            raise ValueError("is not a time such as 2026-03-04 12:30:05.25, or a number of seconds") from None
        pose.time_s = _number(row, "time", mark)
        # No one is in the year 5000: these are milli-, micro- or nanoseconds.
        while abs(pose.time_s) > _LATEST_EPOCH_S:
            pose.time_s /= 1000


def _set_angles(turned: list[tuple[Pose, list[float]]]) -> None:
    if turned:
        from scipy.spatial.transform import Rotation

        from streetveil.geometry.attitudes import angles_deg

        poses, quaternions = zip(*turned, strict=True)
        for pose, angles in zip(poses, angles_deg(Rotation.from_quat(quaternions)).tolist(), strict=True):
            pose.heading_deg, pose.pitch_deg, pose.roll_deg = angles


def _unify_spellings(poses: Iterable[Pose]) -> None:
    """Morning and morning are one run, under the spelling that comes first."""
    spellings: dict[str, str] = {}
    for pose in poses:
        pose.run, pose.camera = (
            spellings.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
            for name in (pose.run, pose.camera)
        )


def _check_metres(poses: Iterable[Pose]) -> None:
    """A GIS exports degrees as X and Y, which would pass for a camera that hardly moves."""
    places = np.unique([(pose.east_m, pose.north_m) for pose in poses if pose.HasField("east_m")], axis=0)
    is_on_globe = len(places) > 1 and (np.abs(places) <= 180).all() and (np.abs(places) > 1).any(1).all()
    if is_on_globe and np.median(np.abs(np.diff(places, axis=0)).max(1)) < 0.001:
        raise MediaError("x and y look like degrees, not metres; name them longitude and latitude")


def _convert_spreadsheet_days(timed: list[Pose]) -> None:
    """As seconds, these would be hundreds of pictures a second."""
    moments = np.unique([pose.time_s for pose in timed])
    if len(moments) > 1 and int(moments[0]) in _SPREADSHEET_DAYS and np.median(np.diff(moments)) < 0.005:
        for pose in timed:
            pose.time_s = round((pose.time_s - _SPREADSHEET_1970) * 86400, 3)
