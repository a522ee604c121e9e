"""The two CSV files: what triage found, beside the cells that belong to the reviewer."""

import contextlib
import csv
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from streetveil.errors import UsageError
from streetveil.screening.archive import plain_name
from streetveil.screening.rule import RELEASE, Rule
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Entry
from streetveil.storage.sources import stamp_of
from streetveil.storage.tables import Table, as_text, from_text, key_of, open_table, writing_table

REMOVE, REDACT = "remove", "redact"
BY_STRICTNESS = ("", RELEASE, REDACT, REMOVE)
ABSENT = "absent"
"""The triage of a row that is kept for its reviewer's sake, though its file is gone or excluded."""

_OWN_TITLES = ("file", "triage", "reason", "decision", "reviewer", "notes", "people", "confidence", "size_px")
_LAST_TITLES = {False: ("sheet", "content"), True: ("first_s", "last_s", "sheet", "content")}
_OWN_KEYS = {key_of(title) for title in (*_OWN_TITLES, *_LAST_TITLES[True])} - {"reviewer", "notes"}
_WORDS = {
    **dict.fromkeys(("release", "released"), RELEASE),
    **dict.fromkeys(("remove", "removed"), REMOVE),
    **dict.fromkeys(("redact", "redacted"), REDACT),
    **dict.fromkeys(("", "review", "pending", "na"), ""),
}
_CONTENT_DIGITS = 16


@dataclass
class Remarks:
    """What a reviewer wrote in one row."""

    decision: str = ""
    content: str = ""
    cells: dict[str, str] = field(default_factory=dict)
    """By title: reviewer, notes, and columns of their own."""
    is_absent: bool = False

    def decision_on(self, record: Entry) -> str:
        """Leave to release holds only for the content that was looked at."""
        has_changed = self.content.startswith("sha256:") and self.content != content_of(record)
        return "" if self.decision == RELEASE and has_changed and record["triage"] != RELEASE else self.decision


def content_of(record: Entry) -> str:
    """The prefix keeps a spreadsheet from taking it for a number."""
    return f"sha256:{record['sha256'][:_CONTENT_DIGITS]}" if "sha256" in record else ""


def read_remarks(path: Path) -> dict[str, Remarks]:
    """By plain file name. Raises for a decision that can't be understood, since it may have meant `remove`."""
    if not path.is_file():
        return {}
    with open_table(path, ["file"], ["decision"]) as table:
        found: dict[str, Remarks] = {}
        for name, remarks in _written_rows(table):
            earlier = found.setdefault(name, remarks)
            if earlier.decision and remarks.decision not in ("", earlier.decision):
                raise table.fault(
                    f"{name} is decided twice, as {earlier.decision} and {remarks.decision}; delete one row"
                )
            earlier.decision, earlier.cells = earlier.decision or remarks.decision, remarks.cells | earlier.cells
        return found


def _written_rows(table: Table) -> Iterator[tuple[str, Remarks]]:
    places = [table.column(title) for title in ("file", "decision", "triage", "reason", "content")]
    free = {
        place: title or f"column {place + 1}"
        for place, title in enumerate(table.titles)
        if key_of(title) not in _OWN_KEYS
    }
    watched = [places[1] or 0, *free]
    for cells in table.rows():
        name, decision, triage, reason, content = ("" if place is None else cells[place] for place in places)
        if (
            triage == RELEASE
            and not reason
            and len(cells) == len(table.titles)
            and not any(map(cells.__getitem__, watched))
        ):
            continue
        if key_of(name) == "file":
            continue
        if key_of(decision) not in _WORDS or (decision.strip() not in ("", "-") and not key_of(decision)):
            raise table.fault(f"the decision {decision[:40]!r} must be release, remove, redact or empty")
        # Some type their decision over the triage. Only a file that was not released has a reason.
        overtyped = _WORDS.get(key_of(triage), "") if reason.strip() or key_of(triage) != RELEASE else ""
        titles = free | {place: f"column {place + 1}" for place in range(len(table.titles), len(cells))}
        written = {_usual(title): cells[place] for place, title in titles.items() if cells[place].strip()}
        remarks = Remarks(
            strictest(_WORDS[key_of(decision)], overtyped), content.strip().lower(), written, key_of(triage) == ABSENT
        )
        if remarks.decision and not name.strip():
            raise table.fault("this decision names no file")
        if name.strip() and (remarks.decision or written):
            yield plain_name(from_text(name)), remarks


def _usual(title: str) -> str:
    return key_of(title) if key_of(title) in ("reviewer", "notes") else title


def strictest(*decisions: str) -> str:
    return max(decisions, key=BY_STRICTNESS.index)


@contextlib.contextmanager
def writing_worksheet(path: Path, is_video: bool, rule: Rule) -> Iterator[Callable[[Entry], None]]:
    """Gives the function that takes each record. Rows that need a person come first, and no remark is lost."""
    read_at, remarks = stamp_of(path), read_remarks(path)
    added = list(dict.fromkeys(title for one in remarks.values() for title in one.cells if title not in _OWN_TITLES))
    titles = [*_OWN_TITLES, *_LAST_TITLES[is_video], *added]
    with (
        writing_table(path) as stream,
        tempfile.TemporaryFile(
            "w+",
            encoding="utf-8",
            errors="surrogateescape",
            newline="",
            dir=None if isinstance(path, BucketPath) else path.parent,
        ) as later,
    ):
        first, rest, padding = csv.DictWriter(stream, titles), csv.writer(later), [""] * (len(titles) - 2)
        first.writeheader()

        def write(record: Entry) -> None:
            own = remarks.pop(plain_name(record["file"]), None) if remarks else None
            if own or record["triage"] != RELEASE:
                first.writerow(_cells(record, rule, own or Remarks()))
            else:
                rest.writerow([as_text(record["file"]), RELEASE, *padding])

        yield write
        for name, own in remarks.items():
            first.writerow(
                {"file": as_text(name), "triage": ABSENT, "decision": own.decision, "content": own.content} | own.cells
            )
        later.seek(0)
        shutil.copyfileobj(later, stream)
        if stamp_of(path) != read_at:
            raise UsageError(f"{path} was saved while this ran, and is left as it is; run again")


def _cells(record: Entry, rule: Rule, remarks: Remarks) -> dict[str, object]:
    decision = remarks.decision_on(record) if "sha256" in record else remarks.decision
    cells: dict[str, object] = {
        "file": as_text(record["file"]),
        "triage": record["triage"],
        "reason": as_text(record["reason"]),
    }
    cells |= {"decision": decision, "sheet": record.get("sheet", ""), "content": content_of(record) or remarks.content}
    cells |= remarks.cells
    if decision != remarks.decision:
        cells["notes"] = f"{cells.get('notes', '')} [release was decided before the file changed]".strip()
    if hits := rule.identifiable(record) if "width" in record else []:
        cells |= {
            "people": len(hits),
            "confidence": hits[0]["conf"],
            "size_px": max(rule.size_px(one, record) for one in hits),
        }
        if record["is_video"] and (times := [one["time_s"] for one in hits if "time_s" in one]):
            cells |= {"first_s": round(min(times), 1), "last_s": round(max(times), 1)}
    return cells
