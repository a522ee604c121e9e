"""Rates by day and by capture run, from a manifest, and which of them are out of line."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from streetveil.storage.journal import Entry

_OWN_REASONS = ("threshold", "tracked")


class Rates(NamedTuple):
    files: int
    failed: float
    area: float
    detections: float
    """For each file."""
    fallback_rate: float

    @staticmethod
    def of(sums: Counter[str]) -> Rates:
        done = max(sums["files"] - sums["failed"], 1)
        failed, fallback_rate = sums["failed"] / max(sums["files"], 1), sums["fallbacks"] / max(sums["additions"], 1)
        return Rates(sums["files"], failed, sums["area"] / done, sums["detections"] / done, fallback_rate)


@dataclass(frozen=True)
class Limits:
    times: float = 3
    """How far area and detections may lie from those of all other files, either way."""
    area: float = 1
    fallback_rate: float = 0.8
    failed: float = 0.05
    least_files: int = 30


class Row(NamedTuple):
    by: str
    name: str
    rates: Rates
    alarms: list[str]


def monitor(entries: Iterable[Entry], limits: Limits, since: str = "") -> Iterator[Row]:
    """Days before `since`, and runs that ended before it, serve only to compare with."""
    groups: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    total, last_days = Counter[str](), dict[tuple[str, str], str]()
    for entry in (entry for entry in entries if entry["status"] != "skipped"):
        sums, day = _sums_of(entry), (entry.get("processed") or "undated")[:10]
        total.update(sums)
        for key in (("day", day), ("run", entry.get("capture_run", "unknown"))):
            groups[key].update(sums)
            last_days[key] = max(day, last_days.get(key, ""))
    for key, sums in sorted(groups.items()):
        if last_days[key] >= since:
            yield Row(*key, Rates.of(sums), list(_alarms(Rates.of(sums), Rates.of(total - sums), limits)))


def _sums_of(entry: Entry) -> Entry:
    reasons = Counter(region["reason"] for region in entry["regions"])
    fallbacks = reasons["fallback"] + len(entry.get("review", ()))
    return {
        "files": 1,
        "failed": int(entry["status"] == "failed"),
        "area": entry.get("area", 0),
        "detections": sum(reasons[reason] for reason in _OWN_REASONS),
        "fallbacks": fallbacks,
        "additions": fallbacks + reasons["promoted"],
    }


def _alarms(own: Rates, others: Rates, limits: Limits) -> Iterator[str]:
    if own.files < limits.least_files:
        return
    for name in ("failed", "area", "fallback_rate"):
        if getattr(own, name) > getattr(limits, name):
            yield f"{name.replace('_', ' ')} is above {getattr(limits, name):.1%}"
    for name in ("area", "detections") if others.files >= limits.least_files else ():
        figure, usual = getattr(own, name), getattr(others, name)
        if max(figure, usual) > limits.times * min(figure, usual):
            side = "above" if figure > usual else "below"
            yield f"{name} {side} the others' {usual:.3g}, by over {limits.times:g} times"
