"""The main job: each shard is published and accounted for, and the accounts are then joined."""

import contextlib
import functools
import json
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from streetveil.jobs.associating import is_linkable
from streetveil.jobs.job import Event, Job, Posed, Round
from streetveil.jobs.steps import Steps
from streetveil.protos.records_pb2 import Frame, Plan, Receipt, Shard, Source
from streetveil.redaction.planning import plan_frame
from streetveil.reports.entries import receipt_entry
from streetveil.reports.orphans import build_earlier_entry
from streetveil.reports.report import write_report
from streetveil.reports.summary import Summary
from streetveil.storage.atomic import replacing, write_whole
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Entry, Journal

if TYPE_CHECKING:
    from streetveil.jobs.videos.steps import VideoSteps

MOST_JOINED_SHARDS = 4096
"""About a million files. A larger manifest in a bucket stays in parts."""


@dataclass(frozen=True)
class Redacting(Job):
    steps: Steps
    out: Path
    videos: VideoSteps | None
    shares_a_disk: bool
    """Only then can several workers take the pieces of one video."""

    @property
    def split_videos(self) -> VideoSteps | None:
        return self.videos if self.shares_a_disk else None

    @property
    def rounds(self) -> Sequence[Round]:
        return [Round(self.account)]

    def handle(self, shard: Shard) -> Iterator[Event]:
        steps = self.steps.for_shard(shard)
        for source in shard.sources:
            if source.is_video and self.videos:
                yield source if self.shares_a_disk else self.videos.whole(source)
            else:
                yield from self._still(source, steps)

    def _still(self, source: Source, steps: Steps) -> Iterator[Event]:
        yield (frame := steps.examine(source))
        yield Posed(frame) if is_linkable(frame, steps.policy) else self.settle(plan_frame(frame, steps.policy))

    def work_on(self, number: int) -> Iterator[Event]:
        """Also records the worker's model, whose precision and device may differ from the launcher's."""
        yield from Job.work_on(self, number)
        if not self.shares_a_disk:
            _record_model(self.journal, self.steps.model.load().describe())

    def settle(self, plan: Plan) -> Receipt:
        return self.steps.publish(plan, self.out)

    def settle_linked(self, plan: Plan) -> Receipt:
        self.journal.verify_lease()
        receipt = self.settle(plan)
        self.journal.flush(plan.frame.source.shard)
        return receipt

    def entry_of(self, source: Source) -> Entry:
        return receipt_entry(Receipt(plan=Plan(frame=Frame(source=source))), self.out)

    def entries_of(self, shard: Shard) -> list[Entry]:
        return self.journal.reconciled(shard, self.entry_of)

    def account(self, number: int) -> None:
        self.journal.verify_lease()
        # What can't be written here is made again when the run is closed.
        with contextlib.suppress(OSError):
            figures, lines = self._account_of(number)
            self.journal.put(f"accounts/{number}", json.dumps(figures).encode() + b"\n" + lines)

    def _account_of(self, number: int) -> tuple[Entry, bytes]:
        """Its figures, and its part of the manifest."""
        summary, entries = Summary(self.out), self.entries_of(shard := self.journal.shard(number))
        for entry in entries:
            summary.add(entry)
        for said in shard.pose_files:
            summary.runs.pose_files.update([said.decode(errors="surrogateescape").split("\0", 1)])  # type: ignore[list-item]
        return summary.figures(), b"".join(map(_line, entries))

    def close(self, summary: Summary) -> None:
        """Fills in the summary, and writes the manifest and the report."""
        self.journal.verify_lease()
        work, count = self.steps.work, self.journal.shard_count()
        worker_models = {path.read_text("utf-8") for path in (self.journal.folder / "models").glob("*")}
        summary.model = "; ".join(sorted(worker_models)) or summary.model

        def parts() -> Iterator[bytes]:
            for number in range(count):
                first, _, lines = (self.journal.get(f"accounts/{number}") or b"").partition(b"\n")
                figures, lines = (json.loads(first), lines) if first else self._account_of(number)
                summary.combine(figures)
                yield lines

        unwritten = parts()
        with summary.noting_failure(work.manifest):
            if isinstance(work.root, BucketPath) and count > MOST_JOINED_SHARDS:
                for number, lines in enumerate(unwritten):
                    write_whole(work.manifest_parts / f"{number:08}.jsonl", lines, work.staging)
                with replacing(work.manifest_parts / f"{count:08}.jsonl") as partial, partial.open("wb") as stream:
                    stream.writelines(self._read_earlier_lines(summary))
                summary.manifest = work.manifest_parts
            else:
                with replacing(work.manifest) as partial, partial.open("wb") as stream:
                    stream.writelines(unwritten)
                    stream.writelines(self._read_earlier_lines(summary))
                summary.manifest = work.manifest
        for _ in unwritten:
            pass
        summary.stop_clock()
        with summary.noting_failure(work.report):
            write_report(work.report, summary, self.steps.policy)
            summary.report = work.report

    def _read_earlier_lines(self, summary: Summary) -> Iterator[bytes]:
        """Yields the manifest lines of earlier runs' files that are not among this run's inputs."""
        listed_outputs = {earlier_output.path for earlier_output in summary.earlier_outputs}
        for receipt in self.steps.work.read_receipts(self.out, stored_before=self.journal.folder / "started"):
            entry = build_earlier_entry(receipt, self.out, self.steps.policy)
            if entry and entry["output"] not in listed_outputs:
                summary.add_earlier(entry)
                yield _line(entry)


@functools.lru_cache(maxsize=16)
def _record_model(journal: Journal, description: str) -> None:
    """Writes once for each process. The name is unique, since a bucket allows one write a second to an object."""
    with contextlib.suppress(OSError):
        journal.put(f"models/{uuid.uuid4().hex}", description.encode())


def _line(entry: Entry) -> bytes:
    return json.dumps(entry).encode() + b"\n"
