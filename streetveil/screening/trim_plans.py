"""drone_trim_plan.csv: the cuts that are proposed, and those that a reviewer has approved."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import UsageError
from streetveil.screening.archive import plain_name
from streetveil.screening.rule import Rule
from streetveil.screening.worksheets import content_of
from streetveil.storage.journal import Entry
from streetveil.storage.tables import Table, as_text, from_text, key_of, open_table, writing_table
from streetveil.video.options import parse_time_s

PLAN_FILE = "drone_trim_plan.csv"
GROUND_S, MARGIN_S = 120, 1

_TITLES = (
    *("file", "approved", "keep_from_s", "keep_to_s", "mid_flight", "reviewer", "notes"),
    *("advice", "duration_s", "proposed_from_s", "proposed_to_s", "content"),
)
_OURS = ("mid_flight", "advice", "duration_s", "proposed_from_s", "proposed_to_s")
_ANSWERS = dict.fromkeys(("yes", "y", "true", "1", "approved"), True) | dict.fromkeys(
    ("", "no", "n", "false", "0", "na"), False
)

type Row = dict[str, str]


@dataclass(frozen=True)
class Cut:
    name: str
    start_s: float
    end_s: float
    content: str


def propose(record: Entry, rule: Rule) -> Row:
    """A person may stay until just before the next sample, so each cut reaches past that."""
    times, duration = sorted({one["time_s"] for one in rule.identifiable(record)}), record["duration_s"]
    at_launch = [time for time in times if time <= min(GROUND_S, duration / 2)]
    at_landing = [time for time in times if time >= duration - GROUND_S and time > duration / 2]
    margin = record["interval_s"] + MARGIN_S
    start = math.ceil(10 * (max(at_launch) + margin)) / 10 if at_launch else 0
    end = math.floor(10 * (min(at_landing) - margin)) / 10 if at_landing else math.ceil(10 * duration) / 10
    aloft = [time for time in times if start <= time <= end]
    advice = "people are left in mid-flight: decide in person_screening_videos.csv" if aloft else ""
    if start >= end:
        start, end, advice = 0, 0, "nothing would be left: remove or redact it"
    cells = {
        "keep_from_s": start,
        "keep_to_s": end,
        "proposed_from_s": start,
        "proposed_to_s": end,
        "duration_s": round(duration, 1),
    }
    row = {"file": as_text(record["file"]), "mid_flight": _spans(aloft, record["interval_s"]), "advice": advice}
    return row | {title: f"{number:.1f}" for title, number in cells.items()} | {"content": content_of(record)}


def _spans(times: Sequence[float], interval_s: float) -> str:
    """With units, or a spreadsheet would take them for dates."""
    spans: list[list[float]] = []
    for time in times:
        if spans and time - spans[-1][1] <= 1.5 * interval_s:
            spans[-1][1] = time
        else:
            spans.append([time, time])
    return " ".join(f"{first:.0f}s" if first == last else f"{first:.0f}s-{last:.0f}s" for first, last in spans)


def write_plan(path: Path, proposals: Iterable[Row]) -> int:
    """Returns how many rows there are. What a reviewer typed stays, and approval lapses only with the content."""
    earlier = (
        {plain_name(from_text(row["file"])): row for _, row in _rows(path) if _is_touched(row)} if path.exists() else {}
    )
    rows = []
    for proposal in proposals:
        row = (
            proposal
            | earlier.pop(plain_name(from_text(proposal["file"])), {})
            | {title: proposal[title] for title in _OURS}
        )
        if row["content"].strip().lower() not in ("", proposal["content"]):
            lapsed = (
                f"[the file changed after: approved {row['approved']}, from {row['keep_from_s']} to {row['keep_to_s']}]"
            )
            row |= proposal | {"approved": "", "notes": f"{row.get('notes', '')} {lapsed}".strip()}
        rows.append(row)
    rows += earlier.values()
    with writing_table(path) as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys([*_TITLES, *(title for row in rows for title in row)])))
        writer.writeheader()
        writer.writerows(rows)
    return len(rows)


def _is_touched(row: Row) -> bool:
    has_moved = any(row[f"keep_{end}_s"] != row.get(f"proposed_{end}_s") for end in ("from", "to"))
    untyped = {"file", "keep_from_s", "keep_to_s", "content", *_OURS}
    return has_moved or any(cell.strip() for title, cell in row.items() if title not in untyped)


def approved_cuts(path: Path) -> Iterator[Cut]:
    seen: set[Cut] = set()
    for table, row in _rows(path):
        if key_of(row["approved"]) not in _ANSWERS:
            raise table.fault(f"approved is {row['approved'][:40]!r}, and must be yes, no or empty")
        if _ANSWERS[key_of(row["approved"])]:
            start_s, end_s = (_seconds(table, row, title) for title in ("keep_from_s", "keep_to_s"))
            cut = Cut(plain_name(from_text(row["file"])), start_s, end_s, row.get("content", "").strip().lower())
            if cut not in seen:
                if any(other.name == cut.name for other in seen):
                    raise table.fault(f"{cut.name} is approved twice, with other times; delete one row")
                seen.add(cut)
                yield cut


def _seconds(table: Table, row: Row, title: str) -> float:
    text = from_text(row[title])
    if re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", text):
        raise table.fault(f"{title} {text!r} could be thousands or a decimal; write it with fewer decimals")
    try:
        return parse_time_s(text)
    except UsageError as error:
        raise table.fault(f"{title}: {error}") from error


def _rows(path: Path) -> Iterator[tuple[Table, Row]]:
    usual = {key_of(title): title for title in _TITLES}
    with open_table(path, *([title] for title in _TITLES[:4])) as table:
        for title in _TITLES:
            table.column(title)
        for cells in table.rows():
            titles = [*table.titles, *[""] * (len(cells) - len(table.titles))]
            row = {
                usual.get(key_of(title), title or f"column {place}"): cell
                for place, (title, cell) in enumerate(zip(titles, cells, strict=True), 1)
                if title or cell
            }
            if row["file"].strip() and key_of(row["file"]) != "file":
                yield table, row
