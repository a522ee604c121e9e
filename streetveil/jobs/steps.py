"""The steps on one still, with their settings bound."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from streetveil.jobs.examining import examine_source
from streetveil.jobs.publishing import publish
from streetveil.jobs.settings import ModelChoice
from streetveil.poses.gpx import Track, read_gpx
from streetveil.poses.merging import Locator
from streetveil.protos.records_pb2 import Frame, Plan, Receipt, Shard, Source
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import receipt_entry
from streetveil.storage.buckets import place_of
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.work import WorkFolder


@dataclass(frozen=True)
class Steps:
    model: ModelChoice
    policy: Policy
    journal: Journal
    locator: Locator

    @property
    def work(self) -> WorkFolder:
        return self.journal.work

    def for_shard(self, shard: Shard) -> Steps:
        """With its GPX tracks."""
        pairs = (track.split(b"\0") for track in shard.tracks)
        tracks = [(start, _track(path, self.journal.run)) for start, path in pairs]
        return replace(self, locator=replace(self.locator, tracks=tracks)) if tracks else self

    def examine(self, source: Source) -> Frame:
        frame = examine_source(source, self.model.load(), self.work)
        if frame.pages:
            self.locator.settle(frame)
        self.journal.count_step()
        return frame

    def publish(self, plan: Plan, out: Path) -> Receipt:
        receipt = publish(plan, out, self.work, self.policy)
        self.journal.record(plan.frame.source, receipt_entry(receipt, out))
        self.journal.count_step()
        return receipt


@functools.lru_cache(maxsize=64)
def _track(path: bytes, _run: str) -> Track:
    return read_gpx(place_of(path))[0]


type Scorer = Callable[[Source, Steps], Entry]
