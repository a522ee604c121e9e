"""The figures of a run, gathered in one pass and in bounded memory."""

import contextlib
import heapq
import itertools
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streetveil.errors import MediaError, cause_of
from streetveil.reports.runs import Runs
from streetveil.storage.journal import Entry

LISTED_FILES = 25
_COUNTS = ("done", "skipped", "held", "removed", "retained", "inferred", "rewritten")
_MAX_DROPPED_NAMES = 500
_COUNTERS = ("regions", "videos", "totals", "dropped_metadata")
_COLLECTIONS = ("failures", "earlier_outputs", "skipped_files", "dropped", "leaders")
_SUMMED = ("area", "replaced_area", "promoted_area", "fallback_area", "examined", "pixels")


class Failure(NamedTuple):
    source: str
    cause: str


class EarlierOutput(NamedTuple):
    """The output of an earlier run, for a source that failed in this run."""

    source: str
    state: str
    """`kept`, `withdrawn`, `modified` or `outdated`."""
    path: str


class Orphan(NamedTuple):
    """A published file whose source is no longer at its recorded path."""

    output: str
    source: str
    missing_classes: list[str]
    """The classes of this run that were not redacted in it."""


@dataclass
class Summary:
    output: Path
    model: str = ""
    manifest: Path | None = None
    report: Path | None = None
    seconds: float = 0
    done: int = 0
    """Files published, or examined by `detect`."""
    skipped: int = 0
    skipped_files: list[tuple[str, str]] = field(default_factory=list)
    """The path and reason of the first `LISTED_FILES` skipped files."""
    held: int = 0
    """Files that wait for review."""
    removed: int = 0
    failures: list[Failure] = field(default_factory=list)
    earlier_outputs: list[EarlierOutput] = field(default_factory=list)
    retained: int = 0
    """Files that keep an always-redact region of an earlier run."""
    published_earlier: int = 0
    """Published files, orphans included, that were not among this run's inputs."""
    orphaned: int = 0
    orphans: list[Orphan] = field(default_factory=list)
    """The first `LISTED_FILES` orphans, those with missing classes first."""
    inferred: int = 0
    """Files that cost inference in this run."""
    rewritten: int = 0
    regions: Counter[str] = field(default_factory=Counter)
    counters: dict[str, int] = field(default_factory=dict)
    """Beam's counters, where Beam ran and its runner reports them."""
    runs: Runs = field(default_factory=Runs)
    """What association did."""
    videos: Counter[str] = field(default_factory=Counter)
    """How many `files`, those `copied`, and their frames: `examined`, `interpolated` and `left_out`."""
    dropped: list[tuple[str, str]] = field(default_factory=list)
    """The first videos that lost a stream or other part, each with what it lost."""
    dropped_metadata: Counter[str] = field(default_factory=Counter)
    """For each metadata field or embedded part, the number of stills from which it was removed."""
    totals: Counter[str] = field(default_factory=Counter, repr=False)
    leaders: dict[str, list[tuple[float, str]]] = field(default_factory=lambda: defaultdict(list), repr=False)
    started: float = field(default_factory=time.time, repr=False)

    def stop_clock(self) -> None:
        self.seconds = max(time.time() - self.started, 1e-6)

    def figures(self) -> Entry:
        """As JSON, for another summary to combine."""
        plain = {name: getattr(self, name) for name in (*_COUNTS, *_COUNTERS, *_COLLECTIONS)}
        return plain | {"runs": self.runs.figures()}

    def combine(self, figures: Entry) -> None:
        for name in _COUNTS:
            setattr(self, name, getattr(self, name) + figures[name])
        for name in _COUNTERS:
            getattr(self, name).update(figures[name])
        self.failures += itertools.starmap(Failure, figures["failures"])
        self.earlier_outputs += itertools.starmap(EarlierOutput, figures["earlier_outputs"])
        self.skipped_files = [*self.skipped_files, *map(tuple, figures["skipped_files"])][:LISTED_FILES]
        self.dropped = [*self.dropped, *map(tuple, figures["dropped"])][:LISTED_FILES]
        for name, leaders in figures["leaders"].items():
            self.leaders[name] = heapq.nlargest(LISTED_FILES, [*self.leaders[name], *map(tuple, leaders)])[::-1]
        self.runs.combine(figures["runs"])

    @property
    def ok(self) -> bool:
        """False if any file failed, or if the inputs held no image or video."""
        return not self.failures and bool(self.done or self.held or self.removed)

    def mean(self, figure: str) -> float:
        """The mean over the files done of one of the manifest's areas, of `examined` or of `pixels`."""
        return self.totals[figure] / max(self.done, 1)

    @contextlib.contextmanager
    def noting_failure(self, written: Path) -> Iterator[None]:
        """A manifest, report or export that can't be written is a failure like any other."""
        try:
            yield
        except (OSError, MediaError) as error:
            self.failures.append(Failure(str(written), f"cannot write it: {cause_of(error)}"))

    def add_earlier(self, entry: Entry) -> None:
        """Counts a file of an earlier run that is not among this run's inputs."""
        self.published_earlier += entry["status"] == "published"
        if entry["orphan"]:
            self.orphaned += 1
            self.orphans.append(Orphan(entry["output"], entry["source"], entry["missing_classes"] or []))
            self.orphans.sort(key=lambda orphan: not orphan.missing_classes)
            del self.orphans[LISTED_FILES:]

    def add(self, entry: Entry) -> None:
        if entry["status"] == "failed":
            self.failures.append(Failure(entry["source"], entry["error"]))
            if earlier := entry.get("earlier_output"):
                self.earlier_outputs.append(EarlierOutput(entry["source"], earlier["state"], earlier["path"]))
            return
        if entry["status"] == "skipped" and len(self.skipped_files) < LISTED_FILES:
            self.skipped_files.append((entry["source"], entry["skipped_because"]))
        self.retained += bool(entry.get("retained_regions"))
        if (status := entry["status"]) in ("skipped", "held", "removed"):
            setattr(self, status, getattr(self, status) + 1)
            if status == "held":
                self._add_leader("held", entry["priority"], entry["source"])
            return
        self.done += 1
        self.inferred += entry["inferred"]
        self.rewritten += entry.get("rewritten", False)
        boxes = entry["regions" if "regions" in entry else "detections"]
        self.regions.update(box["class"] or "fixed" for box in boxes)
        self.totals.update({name: entry.get(name, 0) for name in _SUMMED})
        self.runs.add(entry)
        if "video" not in entry:
            for name in entry.get("dropped", ()):
                is_counted = name in self.dropped_metadata or len(self.dropped_metadata) < _MAX_DROPPED_NAMES
                self.dropped_metadata[name if is_counted else "further fields"] += 1
        if video := entry.get("video"):
            streams = [video, *video.get("extra_streams", ())]
            self.videos.update(files=1, copied=int(not any(stream["encoder"] for stream in streams)))
            for stream in streams:
                self.videos.update(stream["unexamined_frames"], examined=stream["examined_frames"])
            if video["dropped"] and len(self.dropped) < LISTED_FILES:
                self.dropped.append((entry["source"], ", ".join(video["dropped"])))
        figures = {"doubt": entry.get("doubt"), "area": entry.get("area"), "review": len(entry.get("review", ()))}
        for name, figure in figures.items():
            if figure and (name == "area" or not entry.get("reviewed")):
                self._add_leader(name, figure, entry["source"])

    def _add_leader(self, name: str, figure: float, source: str) -> None:
        push = heapq.heappush if len(self.leaders[name]) < LISTED_FILES else heapq.heappushpop
        push(self.leaders[name], (figure, source))
