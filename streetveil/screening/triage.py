"""One pass over an archive's records, which writes everything that people and other tools read."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass, field
from pathlib import Path

from streetveil.errors import MediaError, cause_of
from streetveil.labels.pictures import picture_of, upright_size
from streetveil.reports.summary import Failure
from streetveil.screening import sheets
from streetveil.screening.batches import writing_batch
from streetveil.screening.embedded_images import read_embedded_image
from streetveil.screening.results import TABLES, Results, Screened
from streetveil.screening.rule import FAILED, REVIEW, Rule
from streetveil.screening.worksheets import writing_worksheet
from streetveil.storage.atomic import writing_text
from streetveil.storage.buckets import local_file
from streetveil.storage.journal import Entry
from streetveil.storage.sources import digest_of_file

BATCH_FILE, FRAMES_FILE = "megadetector.json", "person_frames.jsonl"
NAMED_FAILURES = 1000

_RECORDS_AT_ONCE = 2048
_WHOLE_PICTURE = {"bbox": [0, 0, 1, 1]}


@dataclass
class Tally:
    counts: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    """The first of them."""
    notices: list[str] = field(default_factory=list)
    """The first files that the user should know of, although they did not fail."""

    def add_notice(self, label: str, path: Path | str, cause: str) -> None:
        if len(self.notices) < NAMED_FAILURES:
            self.notices.append(f"{label}: {path}: {cause}")

    def add(self, outcome: str, path: Path | None = None, cause: str = "") -> None:
        self.counts[outcome] += 1
        if path and len(self.failures) < NAMED_FAILURES:
            self.failures.append(Failure(str(path), cause))


def triage(
    records: Iterable[Entry],
    screened: Screened,
    categories: dict[str, str],
    results: Results,
    pool: Executor,
    tally: Tally,
) -> list[Entry]:
    """Counts into `tally`, and returns the files that need review. An error leaves all earlier files as they were."""
    queue, rule = list[Entry](), screened.rule
    with contextlib.ExitStack() as stack:
        stored, frames = (
            stack.enter_context(writing_text(path)) for path in (results.records_path, results.root / FRAMES_FILE)
        )
        write_image = stack.enter_context(writing_batch(results.root / BATCH_FILE, screened.detector, categories))
        write_row = {
            is_video: stack.enter_context(writing_worksheet(results.root / name, is_video, rule))
            for is_video, name in TABLES.items()
        }
        for record in _judged(records, screened, pool):
            if record["triage"] == REVIEW:
                record["sheet"] = sheets.sheet_name(len(queue))
                kept = {name: record[name] for name in ("file", "is_video", "sha256", "reason", "sheet")}
                queue.append(kept | _choose_crop(record, rule))
            has_failed = record["triage"] == FAILED
            tally.add(
                record["triage"], screened.archive.root / record["file"] if has_failed else None, record["reason"]
            )
            stored.write(json.dumps(record) + "\n")
            write_image(record)
            write_row[record["is_video"]](record)
            if record["is_video"]:
                frames.writelines(json.dumps(line) + "\n" for line in _frame_lines(record, rule))
        results.describe(None)
    results.describe(screened)
    return queue


def _choose_crop(record: Entry, rule: Rule) -> Entry:
    if not (hits := rule.identifiable(record)) and (image := rule.find_embedded_hit(record)):
        return {"hit": rule.identifiable(image)[0], "embedded_index": image["index"]}
    return {"hit": hits[0] if hits else _WHOLE_PICTURE}


def _judged(records: Iterable[Entry], screened: Screened, pool: Executor) -> Iterator[Entry]:
    """Only files with people are opened: for their size, which MegaDetector does not state, and their digest."""
    rule, records = screened.rule, iter(records)

    def complete(record: Entry) -> None:
        path = screened.archive.root / record["file"]
        try:
            if "width" not in record:
                record["width"], record["height"] = _video_size(path) if record["is_video"] else upright_size(path)
            if "sha256" not in record and rule.judge(record)[0] == REVIEW:
                record["sha256"] = digest_of_file(path) or ""
        except (MediaError, OSError) as error:
            record |= {"detections": None, "failure": cause_of(error)}

    def needs_completion(record: Entry) -> bool:
        if record["detections"] is None or "sha256" in record:
            return False
        return "width" in record or bool(record["detections"] and rule.people(record))

    while some := list(itertools.islice(records, _RECORDS_AT_ONCE)):
        list(pool.map(complete, filter(needs_completion, some)))
        for record in some:
            record["triage"], record["reason"] = rule.judge(record)
        yield from some


def _video_size(path: Path) -> tuple[int, int]:
    from streetveil.video.looks import page_of

    with local_file(path) as copy:
        page = page_of(copy)
    return page.width, page.height


def _frame_lines(record: Entry, rule: Rule) -> Iterator[Entry]:
    def number_of(detection: Entry) -> int:
        return int(detection.get("frame_number", 0))

    for number, group in itertools.groupby(sorted(rule.people(record), key=number_of), number_of):
        found = list(group)
        yield {
            "file": record["file"],
            "frame": number,
            "time_s": found[0].get("time_s"),
            "identifiable": bool(rule.identifiable(record | {"detections": found})),
            "detections": [
                {"conf": one["conf"], "bbox": one["bbox"], "face": "face" in one, "size_px": rule.size_px(one, record)}
                for one in found
            ],
        }


def write_sheets(queue: list[Entry], archive: Path, results: Results, pool: Executor) -> None:
    """A crop is made once for each content. A file that can't be drawn leaves its place black, and stays in review."""

    def crop(one: Entry) -> None:
        with contextlib.suppress(MediaError, OSError, IndexError):
            if not (target := results.crop_path(one)).is_file():
                number = one["hit"].get("frame_number" if one["is_video"] else "page", 0)
                if "embedded_index" in one:
                    rgb = read_embedded_image(archive / one["file"], one["is_video"], one["embedded_index"])
                else:
                    rgb = picture_of(archive / one["file"], one["is_video"], number)
                sheets.write_crop(target, rgb, one["hit"], results.work.staging)

    def sheet(some: list[Entry]) -> None:
        sheets.write_sheet(
            results.root / some[0]["sheet"], [(results.crop_path(one), one["file"], one["reason"]) for one in some]
        )

    list(pool.map(crop, queue))
    list(pool.map(sheet, (list(some) for _, some in itertools.groupby(queue, lambda one: one["sheet"]))))
