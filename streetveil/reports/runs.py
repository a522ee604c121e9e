"""What association did, in all and for each capture run, gathered from the manifest's entries."""

import heapq
from collections import Counter
from dataclasses import astuple, dataclass, field

from streetveil.storage.journal import Entry

LISTED_RUNS, MAPPED_RUNS = 200, 12
_MOST_POINTS = 500
_MAP_PX, _MAP_MARGIN_PX = 280, 14
_SCALE_BARS_M = [digit * 10**power for power in range(8) for digit in (1, 2, 5)]


@dataclass(slots=True)
class Tally:
    frames: int = 0
    promoted: int = 0
    fallbacks: int = 0
    for_review: int = 0

    @property
    def fallback_rate(self) -> float:
        """The share of additions that had no candidate to go by, whether painted or left to review."""
        return (self.fallbacks + self.for_review) / max(self.promoted + self.fallbacks + self.for_review, 1)

    def add(self, other: Tally) -> None:
        self.frames += other.frames
        self.promoted += other.promoted
        self.fallbacks += other.fallbacks
        self.for_review += other.for_review


@dataclass
class Route:
    """Some of a run's frames, evenly spread, so that a run of any length draws in bounded space."""

    points: dict[int, tuple[float, float, str]] = field(default_factory=dict)
    """By each stretch of `every` frames: metres east and north, and the most notable thing that happened there."""
    every: int = 1

    def add(self, number: int, east_m: float, north_m: float, tally: Tally) -> None:
        mark = "review" if tally.for_review else "promoted" if tally.promoted + tally.fallbacks else ""
        self.add_point(number, (east_m, north_m, mark))

    def add_point(self, number: int, point: tuple[float, float, str]) -> None:
        self._keep(number // self.every, point)
        while len(self.points) > _MOST_POINTS:
            finer, self.points, self.every = self.points, {}, self.every * 2
            for stretch, point in finer.items():
                self._keep(stretch // 2, point)

    def _keep(self, stretch: int, point: tuple[float, float, str]) -> None:
        self.points[stretch] = max(self.points.get(stretch, point), point, key=lambda one: one[2])

    def drawing(self) -> tuple[list[tuple[float, float, str]], int, float]:
        """Its points in order, in a square with north up; then a round distance in metres, and that in pixels."""
        east, north, marks = zip(*(self.points[stretch] for stretch in sorted(self.points)), strict=True)
        span_m = max(max(east) - min(east), max(north) - min(north), 5)
        scale, middle = (_MAP_PX - 2 * _MAP_MARGIN_PX) / span_m, _MAP_PX / 2
        mid_east, mid_north = (max(east) + min(east)) / 2, (max(north) + min(north)) / 2
        points = [
            (round(middle + (x - mid_east) * scale, 1), round(middle - (y - mid_north) * scale, 1), mark)
            for x, y, mark in zip(east, north, marks, strict=True)
        ]
        bar_m = max(metres for metres in _SCALE_BARS_M if metres <= span_m / 2)
        return points, bar_m, round(bar_m * scale, 1)


@dataclass
class Runs:
    total: Tally = field(default_factory=Tally)
    """Over the frames with a usable pose."""
    by_run: dict[tuple[str, str], Tally] = field(default_factory=dict, repr=False)
    """By the run's name and its pose file."""
    routes: dict[tuple[str, str], Route] = field(default_factory=dict, repr=False)
    notes: Counter[str] = field(default_factory=Counter)
    """How many frames each remark on a pose is about."""
    pose_files: dict[str, str] = field(default_factory=dict)
    """What came of each."""

    def add(self, entry: Entry) -> None:
        if note := entry.get("pose_note"):
            self.notes[note] += 1
        if not (view := entry.get("view")):
            return
        reasons = [region["reason"] for region in entry["regions"]]
        tally = Tally(1, reasons.count("promoted"), reasons.count("fallback"), len(entry["review"]))
        run = view["run"], view["pose_file"] or ""
        for part in (self.total, self.by_run.setdefault(run, Tally())):
            part.add(tally)
        if run in self.routes or len(self.routes) < MAPPED_RUNS:
            self.routes.setdefault(run, Route()).add(view["number"], view["east_m"], view["north_m"], tally)

    def figures(self) -> Entry:
        routes = [
            (run, [(stretch * route.every, point) for stretch, point in route.points.items()])
            for run, route in self.routes.items()
        ]
        tallies = [(run, astuple(tally)) for run, tally in self.by_run.items()]
        return {"tallies": tallies, "routes": routes, "notes": self.notes, "pose_files": self.pose_files}

    def combine(self, figures: Entry) -> None:
        for run, counts in figures["tallies"]:
            for part in (self.total, self.by_run.setdefault(tuple(run), Tally())):
                part.add(Tally(*counts))
        for run, points in figures["routes"]:
            for number, point in points if tuple(run) in self.routes or len(self.routes) < MAPPED_RUNS else ():
                self.routes.setdefault(tuple(run), Route()).add_point(number, tuple(point))
        self.notes.update(figures["notes"])
        self.pose_files |= figures["pose_files"]

    def listed(self) -> list[tuple[tuple[str, str], Tally]]:
        """The highest fallback rates first."""
        return heapq.nlargest(LISTED_RUNS, self.by_run.items(), lambda pair: pair[1].fallback_rate)
