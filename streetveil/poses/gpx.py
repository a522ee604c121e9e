"""GPX tracks, which give a position to each picture taken while they were recorded."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.poses import numbers, times

_LONGEST_GAP_S = 60
_PAST_THE_END_S = 2


@dataclass(frozen=True, eq=False)
class Track:
    points: NDArray[np.float64]
    """Three rows, in order of time: seconds, latitudes and longitudes."""

    @staticmethod
    def of(points: Sequence[Sequence[float]]) -> Track:
        rows = np.array(points, np.float64).reshape(-1, 3)
        return Track(np.ascontiguousarray(rows[np.unique(rows[:, 0], return_index=True)[1]].T))

    def position_at(self, time_s: float) -> tuple[float, float] | None:
        """None outside the track, and inside its gaps."""
        after = int(self.points[0].searchsorted(time_s))
        around = self.points[:, max(after - 1, 0) : after + 1].T.tolist()
        if len(around) == 2 and around[1][0] - around[0][0] <= _LONGEST_GAP_S:
            (start_s, latitude, longitude), (end_s, next_latitude, next_longitude) = around
            share = (time_s - start_s) / (end_s - start_s)
            longitude += share * math.remainder(next_longitude - longitude, 360)
            return latitude + share * (next_latitude - latitude), math.remainder(longitude, 360)
        return next(((lat, lon) for at_s, lat, lon in around if abs(at_s - time_s) <= _PAST_THE_END_S), None)


def read_gpx(path: Path) -> tuple[Track, list[str]]:
    """Its track points that have a time and a fix, and the faults of those that can't be read."""
    points, faults, count = [], [], 0
    try:
        with path.open("rb") as stream:
            # XML allows nothing before its declaration, but editors and loggers put blank lines there.
            head = stream.read(1024)
            stream.seek(len(head) - len(head.lstrip()))
            for _, element in ElementTree.iterparse(stream):
                if _name(element) == "trkpt":
                    count += 1
                    try:
                        points += _point(element)
                    except ValueError as error:
                        faults.append(f"track point {count}: {error}")
                    element.clear()
    except (ParseError, ValueError, LookupError) as error:
        raise MediaError(f"not GPX, or cut short: {error}") from error
    return Track.of(points), faults


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].lower()


def _point(element: Element) -> list[tuple[float, float, float]]:
    time = next(((child.text or "").strip() for child in element if _name(child) == "time"), "")
    given = {name.lower(): text.strip() for name, text in element.attrib.items()}
    if not time or any(numbers.is_missing(given.get(name, "")) for name in ("lat", "lon")):
        return []
    angles = []
    for name, sides, largest in (("lat", "NS", 90), ("lon", "EW", 360)):
        try:
            angles.append(numbers.degrees_of(given[name], sides, largest))
        except ValueError as error:
            raise ValueError(f"{name} {given[name][:40]!r} {error}") from error
    try:
        # The date matters here, so only GPX's own order is taken.
        if not time[:4].isdecimal():
            raise ValueError(time)
        time_s = times.seconds_of(times.moment_of(time))
    except ValueError:
        raise ValueError(f"time {time[:40]!r} is not like 2026-03-04T12:30:05Z") from None
    return [(time_s, angles[0], angles[1])] if any(angles) else []
