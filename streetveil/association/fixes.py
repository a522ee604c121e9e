"""The poses of a sequence of frames as one table, small enough to hold millions."""

import os
import re
import zlib
from collections.abc import Iterable
from math import nan

import numpy as np
from numpy.typing import NDArray

from streetveil.protos.records_pb2 import Frame

type Fixes = NDArray[np.void]

_GIVEN = {
    "index": "u8", "counter": "u8", "digest": "u4", "camera": "u4", "is_surveyed": "?", "time_s": "f8",
    # Longitude and latitude, until they are turned into metres.
    "east_m": "f8", "north_m": "f8", "up_m": "f4",
    "heading_deg": "f4", "pitch_deg": "f4", "roll_deg": "f4",
    "position_error_m": "f4", "heading_error_deg": "f4", "lens_error_deg": "f4", "heading_is_magnetic": "?",
}  # fmt: skip
_DERIVED = {"tilt_error_deg": "f4", "leg": "u4"}
VIEW_COLUMNS = (
    *("leg", "time_s", "east_m", "north_m", "up_m", "heading_deg", "pitch_deg", "roll_deg"),
    *("position_error_m", "heading_error_deg", "tilt_error_deg"),
)
"""Those that a View has too."""
_OPTIONAL = ("altitude_m", "heading_deg", "pitch_deg", "roll_deg", "position_error_m", "angle_error_deg")
_COUNTER_DIGITS = 19


def fixes_of(frames: Iterable[Frame]) -> Fixes:
    """What a pose leaves out is NaN."""
    return np.fromiter(map(_row, frames), np.dtype(list((_GIVEN | _DERIVED).items())))


def _row(frame: Frame) -> tuple[float, ...]:
    pose, (folder, name) = frame.pose, os.path.split(frame.source.path)
    return (
        frame.source.index,
        # Orders 9.jpg before 10.jpg, where no time does.
        int(re.sub(rb"\D", b"", name.rpartition(b".")[0])[-_COUNTER_DIGITS:] or 0),
        int(frame.source.digest[:8], 16),
        zlib.crc32(pose.camera.encode(), zlib.crc32(folder)),
        pose.is_surveyed,
        pose.time_s if pose.HasField("time_s") else nan,
        *((pose.east_m, pose.north_m) if pose.HasField("east_m") else (pose.longitude_deg, pose.latitude_deg)),
        *[getattr(pose, name) if pose.HasField(name) else nan for name in _OPTIONAL],
        pose.lens.error_deg,
        pose.heading_is_magnetic,
        0,
        0,
    )
