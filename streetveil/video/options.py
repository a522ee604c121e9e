"""What a user can set for video. PyAV is not loaded to read it."""

import math
import re
from dataclasses import dataclass

from streetveil.errors import UsageError
from streetveil.serialisation import JsonObject

QUALITIES = {"lossless": 0, "high": 19, "medium": 26, "low": 32}
DEFAULT_QUALITY = "high"
MOST_EVERY = 30
VIDEO_OPTIONS_FORMAT_VERSION = 2
"""Increment when a key of `VideoOptions.serialise` changes meaning. Version 1 was the dataclass's `repr`."""

_WORST_QUALITY = 51
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,6}):([0-5]?\d(?:\.\d*)?)")
_UNITS = re.compile(r"(?:([\d.]{1,12})h)?(?:([\d.]{1,12})m(?:in)?)?(?:([\d.]{1,24})s?)?")


@dataclass(frozen=True)
class VideoOptions:
    every: int = 1
    start_s: float = 0
    end_s: float = math.inf
    mute: bool = False
    quality: int = QUALITIES[DEFAULT_QUALITY]
    """H.264's quantiser, or the like of it."""
    encoder: str = "auto"

    def serialise(self) -> JsonObject:
        """Returns every field under a stable key. An unbounded `end_s` is null."""
        return {
            "format_version": VIDEO_OPTIONS_FORMAT_VERSION,
            "every": int(self.every),
            "start_s": float(self.start_s),
            "end_s": float(self.end_s) if math.isfinite(self.end_s) else None,
            "mute": bool(self.mute),
            "quality": int(self.quality),
            "encoder": self.encoder,
        }


def parse_options(
    every: int, start: float | str | None, end: float | str | None, mute: bool, quality: int | str, encoder: str
) -> VideoOptions:
    if every not in range(1, MOST_EVERY + 1):
        raise UsageError(f"every is {every}, and must be a whole number from 1 to {MOST_EVERY}")
    start_s, end_s = 0 if start is None else parse_time_s(start), math.inf if end is None else parse_time_s(end)
    if start_s >= end_s:
        raise UsageError(f"the video's end, at {end_s:g} s, must come after its start, at {start_s:g} s")
    word = str(quality).strip().lower()
    quantiser = int(word) if re.fullmatch(r"\d\d?", word) else QUALITIES.get(word)
    if quantiser is None or quantiser > _WORST_QUALITY:
        raise UsageError(f"quality {quality!r} must be {', '.join(QUALITIES)}, or from 0 (best) to {_WORST_QUALITY}")
    if encoder != "auto":
        from streetveil.video.encoders import working_encoder

        encoder = working_encoder(encoder, quantiser)
    return VideoOptions(int(every), start_s, end_s, bool(mute), quantiser, encoder)


def parse_time_s(stated: float | str) -> float:
    """Seconds, or a player's 1:30 and 0:01:30.5, or 1m30s."""
    text = "".join(str(stated).lower().split()).replace(",", ".")
    try:
        if text and (match := _CLOCK.fullmatch(text) or _UNITS.fullmatch(text)):
            return sum(float(part) * unit for part, unit in zip(match.groups("0"), (3600, 60, 1), strict=True))
    except ValueError:
        pass
    raise UsageError(f"time {stated!r} must be seconds or a player's time, like 90, 1:30 or 0:01:30.5")
