"""The review queue of a `redact` run. A decision makes its file again, from the source, at once."""

import json
import os
import threading
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from streetveil.errors import MediaError
from streetveil.jobs.publishing import publish_decided
from streetveil.jobs.runs import load_run
from streetveil.jobs.sharding import Census, sharded
from streetveil.pipelines.launching import Launch, run_in_pool
from streetveil.pipelines.redact import Request
from streetveil.poses.discovery import Discovered
from streetveil.protos.columns import find_video_stream, list_video_streams
from streetveil.protos.records_pb2 import Frame, Page, Receipt, Source
from streetveil.redaction.deciding import undecided
from streetveil.reports.entries import receipt_entry
from streetveil.reports.report import refresh_report
from streetveil.reviewing.queues import Case, DecisionNotAppliedError, EditOptions, Item, Queue
from streetveil.storage.atomic import replacing
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.logs import lines_with_offsets
from streetveil.storage.work import WorkFolder


class RedactionQueue(Queue):
    usual_kind = "face"

    def __init__(self, work: WorkFolder) -> None:
        _, self._places, self._settings = load_run(work)
        self._out = self._places.out
        self.classes, self.grow = frozenset(self._settings.classes), self._settings.grow
        self._reviewed: dict[Item, str] = {}
        self._alike: dict[str, list[Item]] = defaultdict(list)
        self._new_entries: dict[int, Entry] = {}
        self._rendering, self._noting, self._flushing = (threading.Lock() for _ in range(3))
        self._held_again: set[str] = set()
        super().__init__(work, list(self._read_items(work.manifest)))
        self.decided -= self._held_again

    def _read_items(self, manifest: Path) -> Iterator[Item]:
        """An item's offset is its line's number, since the lines are rewritten."""
        for number, (_, line) in enumerate(lines_with_offsets(manifest)):
            if "name" in (entry := json.loads(line)) and not entry.get("orphan"):
                item = Item(
                    entry["source"], entry["name"], entry["source_sha256"], entry["priority"], "video" in entry, number
                )
                self._alike[item.digest].append(item)
                if entry["reviewed"]:
                    self._reviewed[item] = entry["reviewed"]["time"]
                    if entry["status"] == "held":
                        self._held_again.add(item.digest)
                yield item

    def case_of(self, item: Item) -> Case:
        plan = undecided(self._receipt_of(item).plan)
        hints = sorted([*plan.review, *plan.hints], key=lambda hint: -hint.score)
        return Case(
            list(plan.regions),
            hints,
            _count_pages(plan.frame),
            [(page.width, page.height) for page in _list_pages(plan.frame)],
            f"priority {item.priority:.2f}",
        )

    def get_edit_options(self, item: Item) -> EditOptions:
        return EditOptions([page.wraps for page in _list_pages(self._receipt_of(item).plan.frame)])

    def carry_out(self, item: Item) -> str:
        """A decision is on a content, so it holds for every copy."""
        with self._rendering:
            entries = {one.offset: self._made_again(one) for one in self._alike[item.digest]}
        with self._noting:
            self._new_entries |= entries
        for entry in entries.values():
            if entry["error"]:
                raise DecisionNotAppliedError(f"the decision is saved, but {entry['error']}")
        return str(entries[item.offset]["status"])

    def catch_up(self) -> None:
        for item in (item for digest in self.decided & self._alike.keys() for item in self._alike[digest]):
            try:
                decision = self.work.load_decision(item.digest)
            except MediaError:
                self.decided = self.decided - {item.digest}
                continue
            if decision and decision.time != self._reviewed.get(item):
                with self._rendering, self._noting:
                    self._new_entries[item.offset] = self._made_again(item)
        self.flush()

    def flush(self) -> None:
        with self._flushing:
            with self._noting:
                entries = dict(self._new_entries)
            if not entries:
                return
            manifest = self.work.manifest
            with replacing(manifest) as partial, partial.open("wb") as stream, manifest.open("rb") as lines:
                for number, line in enumerate(lines):
                    stream.write(f"{json.dumps(entries[number])}\n".encode() if number in entries else line)
            refresh_report(self.work, self._out, self._settings.policy)
            with self._noting:
                self._new_entries = {
                    number: one for number, one in self._new_entries.items() if entries.get(number) is not one
                }

    def _receipt_of(self, item: Item) -> Receipt:
        if (receipt := self.work.load_receipt(self._out, os.fsencode(item.name))) is None:
            raise MediaError("it has failed since, or its receipt left the work folder; run `redact` again")
        return receipt

    def _made_again(self, item: Item) -> Entry:
        source = Source(path=os.fsencode(item.path), name=os.fsencode(item.name), is_video=item.is_video)
        receipt = self.work.load_receipt(self._out, source.name)
        if receipt and not item.is_video:
            return receipt_entry(publish_decided(undecided(receipt.plan), receipt, self._out, self.work), self._out)
        census = Census(files=1, pending=1, has_video=item.is_video)
        launch = Launch(Journal(self.work), self._settings.worker_count, census=census)
        with launch.journal.opened():
            launch.journal.write_listing(sharded([([source], Discovered())], 1))
            run_in_pool(job := Request([item.path], self._places, self._settings).job(launch), 1, launch.workers)
            return next(launch.journal.entries(job.entry_of))


def _count_pages(frame: Frame) -> int:
    return list_video_streams(frame)[-1].film.stop or len(frame.pages)


def _list_pages(frame: Frame) -> list[Page]:
    """Returns one entry for a single-stream video. The frames of extra streams follow those of the main stream."""
    if not frame.extra_streams:
        return list(frame.pages)
    return [find_video_stream(frame, number).pages[0] for number in range(_count_pages(frame))]
