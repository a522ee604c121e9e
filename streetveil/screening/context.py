"""Judges a still together with the others of its camera: bursts add holds, and the static background removes them."""

import bisect
import math
import posixpath
from array import array
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from streetveil.screening.appearance import Appearance, decode_patch
from streetveil.screening.archive import Archive
from streetveil.screening.rule import CONFIRMED_CONFIDENCE, Rule
from streetveil.storage.journal import Entry

MAX_BURST_GAP_S, MAX_BURST_REACH_S = 10, 30
"""Consecutive stills of a burst are at most the first apart. A person holds those within the second."""
MIN_BACKGROUND_HOURS, MIN_BACKGROUND_SPAN_S = 4, 12 * 3600
"""An object is background once it is unchanged in this many different clock hours, over at least this time."""

_MAX_TRACKED_OBJECTS = 64


@dataclass(slots=True)
class _FixedObject:
    """The capture times of the detections that share one position and appearance."""

    first_s: float = math.inf
    last_s: float = -math.inf
    hours: set[int] = field(default_factory=set)

    def add_capture_time(self, time_s: float) -> None:
        self.first_s, self.last_s = min(self.first_s, time_s), max(self.last_s, time_s)
        if len(self.hours) < MIN_BACKGROUND_HOURS:
            self.hours.add(int(time_s // 3600))

    @property
    def is_background(self) -> bool:
        return len(self.hours) >= MIN_BACKGROUND_HOURS and self.last_s - self.first_s >= MIN_BACKGROUND_SPAN_S


@dataclass
class _Camera:
    capture_times_s: array[float] = field(default_factory=lambda: array("d"))
    hits: list[tuple[float, str]] = field(default_factory=list)
    """The capture time and name of each still with an identifiable person."""
    tracked_objects: list[tuple[Appearance, _FixedObject]] = field(default_factory=list)
    """Most recently seen first."""

    def track_detection(self, detection: Entry, time_s: float) -> _FixedObject:
        """A confirmed person gets an object of its own, which never becomes background."""
        if "patch" not in detection or detection["conf"] >= CONFIRMED_CONFIDENCE:
            return _FixedObject()
        appearance = Appearance(tuple(detection["bbox"]), "face" in detection, decode_patch(detection["patch"]))
        matches = (index for index, (known, _) in enumerate(self.tracked_objects) if appearance.matches(known))
        index = next(matches, None)
        entry = (appearance, _FixedObject()) if index is None else self.tracked_objects.pop(index)
        self.tracked_objects = [entry, *self.tracked_objects[: _MAX_TRACKED_OBJECTS - 1]]
        entry[1].add_capture_time(time_s)
        return entry[1]

    def find_burst_hit(self, time_s: float) -> str | None:
        """Returns the name of a still with a person in the burst at `time_s`. Both lists must be sorted."""
        index = bisect.bisect(self.hits, (time_s, ""))
        for hit_time_s, name in self.hits[max(index - 1, 0) : index + 1]:
            position_s, end_s = sorted((time_s, hit_time_s))
            if end_s - position_s <= MAX_BURST_REACH_S:
                while (next_s := self._find_latest_capture(position_s + MAX_BURST_GAP_S)) > position_s < end_s:
                    position_s = next_s
                if position_s >= end_s:
                    return name
        return None

    def _find_latest_capture(self, max_time_s: float) -> float:
        return self.capture_times_s[bisect.bisect(self.capture_times_s, max_time_s) - 1]


class ArchiveContext:
    """A camera is a directory and an EXIF model. Stills without a capture time, and a drone's, are judged alone."""

    def __init__(self, records: Iterable[Entry], rule: Rule, archive: Archive) -> None:
        self._rule, self._cameras = rule, defaultdict[tuple[str, str], _Camera](_Camera)
        self._objects_by_name: dict[str, list[_FixedObject]] = {}
        for record in (record for record in records if "captured_s" in record):
            camera, time_s, name = self._get_camera(record), record["captured_s"], record["file"]
            camera.capture_times_s.append(time_s)
            if (hits := rule.identifiable(record)) and not archive.is_drone(name):
                self._objects_by_name[name] = [camera.track_detection(hit, time_s) for hit in hits]
                camera.hits.append((time_s, name))
        for camera in self._cameras.values():
            camera.capture_times_s = array("d", sorted(camera.capture_times_s))
            camera.hits = sorted(
                (time_s, name)
                for time_s, name in camera.hits
                if not all(fixed_object.is_background for fixed_object in self._objects_by_name[name])
            )

    def apply(self, record: Entry) -> Entry:
        """Moves background objects from `detections` to `background`, sets `burst`, and deletes the patches."""
        for detection in record["detections"] or ():
            detection.pop("patch", None)
        if "captured_s" not in record:
            return record
        pairs = zip(self._rule.identifiable(record), self._objects_by_name.get(record["file"], ()), strict=False)
        if background := [hit for hit, fixed_object in pairs if fixed_object.is_background]:
            record["background"] = background
            record["detections"] = [detection for detection in record["detections"] if detection not in background]
        if not self._rule.identifiable(record) and (
            name := self._get_camera(record).find_burst_hit(record["captured_s"])
        ):
            record["burst"] = posixpath.basename(name)
        return record

    def _get_camera(self, record: Entry) -> _Camera:
        return self._cameras[posixpath.dirname(record["file"]), record["camera"]]
