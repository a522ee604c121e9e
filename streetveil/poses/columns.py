"""The columns of a pose table, under the names that people and other tools give them."""

import functools
import math
import re
from collections.abc import Iterable
from typing import NamedTuple

from streetveil.errors import MediaError

_NAMES = {
    "file": "file filename filepath sourcefile path image imagename imagefile imagepath img photo picture name frame",
    "time": "time timestamp datetime capturetime capturedat datetimeoriginal mapcapturetime gpstime utc t",
    "date": "date",
    "latitude": "latitude lat gpslatitude maplatitude",
    "longitude": "longitude lon lng long gpslongitude maplongitude",
    "altitude": "altitude alt elevation ele gpsaltitude mapaltitude z up tz",
    "east": "east easting x tx",
    "north": "north northing y ty",
    "heading": "heading trueheading compassangle gpsimgdirection azimuth bearing yaw direction",
    "magnetic_heading": "magneticheading",
    "pitch": "pitch",
    "roll": "roll",
    "run": "run runid sequence sequenceid mapsequenceuuid",
    "camera": "camera cameraid cam mapcamerauuid mapdevicemodel",
    "projection": "projection",
    "fx": "fx focal",
    "fov": "fov hfov",
    "position_error": "positionerror",
    "angle_error": "angleerror",
    "depth": "depth depthfile depthpath depthmap",
    "depth_scale": "depthscale",
    **{name: name for name in ("qw", "qx", "qy", "qz", "fy", "cx", "cy", "k1", "k2")},
}
_COLUMNS = {name: (column, rank) for column, names in _NAMES.items() for rank, name in enumerate(names.split())}
_FACTORS = {
    **dict.fromkeys(("deg", "degrees", "m", "metres", "meters", "s", "sec", "seconds", "px", "utc"), 1.0),
    **dict.fromkeys(("rad", "radians"), math.degrees(1)),
    **dict.fromkeys(("ft", "feet"), 0.3048),
    **{"cm": 1e-2, "mm": 1e-3, "ms": 1e-3, "us": 1e-6, "ns": 1e-9},
}


class Column(NamedTuple):
    title: str
    factor: float
    """To degrees, metres or seconds, from the unit in its title."""


@functools.lru_cache(maxsize=64)
def recognise(titles: tuple[str, ...]) -> dict[str, Column]:
    """The known columns among some titles. Of two for one thing, such as heading and yaw, the plainer name wins."""
    ranked: dict[tuple[str, int], Column] = {}
    for title in titles:
        known, factor = _read_title(title)
        # A focal length in millimetres says nothing without the sensor's size.
        if known and not (known[0] in ("fx", "fy") and factor != 1):
            if known in ranked:
                raise MediaError(f"two columns are named {title!r}; remove one")
            ranked[known] = Column(title, factor)
    return {name: column for (name, _), column in sorted(ranked.items(), reverse=True)}


def count_known(titles: Iterable[str]) -> int:
    return len({known[0] for known, _ in map(_read_title, titles) if known})


def _read_title(title: str) -> tuple[tuple[str, int] | None, float]:
    """Its column and that name's rank, if it is known; and the factor of its unit."""
    words = re.findall(r"[a-z0-9]+", title.lower())
    factor = _FACTORS[words.pop()] if len(words) > 1 and words[-1] in _FACTORS else 1
    return _COLUMNS.get("".join(words)), factor
