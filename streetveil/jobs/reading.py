"""The two jobs that publish nothing: detecting, and scoring."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from streetveil.errors import cause_of
from streetveil.jobs.job import Event, Job
from streetveil.jobs.steps import Scorer, Steps
from streetveil.protos.records_pb2 import STATUS_PENDING, Shard
from streetveil.reports.entries import detections_entry, source_entry

if TYPE_CHECKING:
    from streetveil.jobs.videos.steps import VideoSteps


@dataclass(frozen=True)
class Detecting(Job):
    steps: Steps
    videos: VideoSteps | None

    @property
    def split_videos(self) -> VideoSteps | None:
        return self.videos

    def handle(self, shard: Shard) -> Iterator[Event]:
        for source in shard.sources:
            if source.is_video:
                yield source
                continue
            yield (frame := self.steps.examine(source))
            self.journal.record(source, detections_entry(frame, self.steps.policy))
            self.journal.count_step()


@dataclass(frozen=True)
class Scores(Job):
    steps: Steps
    scorer: Scorer

    steps_a_file = 1

    def handle(self, shard: Shard) -> Iterator[Event]:
        for source in shard.sources:
            entry = source_entry(source, "scored")
            if source.status == STATUS_PENDING:
                try:
                    entry |= self.scorer(source, self.steps)
                except Exception as error:
                    entry |= {"status": "failed", "error": cause_of(error)}
            self.journal.record(source, entry)
            self.journal.count_step()
        yield from ()
