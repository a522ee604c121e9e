"""From one file of an archive to its record. Pixels go no further than this."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import cause_of
from streetveil.jobs.job import Event, Job
from streetveil.protos.records_pb2 import Shard, Source
from streetveil.screening.archive import Archive
from streetveil.screening.examination import Examiner
from streetveil.storage import logs
from streetveil.storage.buckets import local_file
from streetveil.storage.journal import Entry
from streetveil.storage.listing import name_of, path_of
from streetveil.storage.sources import read_source

USUAL_INTERVAL_S, DRONE_INTERVAL_S = 1.0, 2.0


@dataclass(frozen=True)
class Looking(Job):
    """Its records go to a log that outlives the journal, for the next run to go on from."""

    archive: Archive
    examiner: Examiner
    interval_s: float | None
    log: Path

    steps_a_file = 1

    def interval_for(self, name: str) -> float:
        return self.interval_s or (DRONE_INTERVAL_S if self.archive.is_drone(name) else USUAL_INTERVAL_S)

    def handle(self, shard: Shard) -> Iterator[Event]:
        for source in shard.sources:
            logs.log(self.log, json.dumps(self._record_of(source)).encode())
            self.journal.count_step()
        logs.flush(self.log)
        yield from ()

    def _record_of(self, source: Source) -> Entry:
        """A failure is a field of the record."""
        path, name = path_of(source), name_of(source)
        record: Entry = {"file": name, "stamp": source.stamp, "is_video": source.is_video}
        try:
            if not source.is_video:
                return record | self.examiner.examine_still(read_source(path))
            with local_file(path) as copy:
                return record | self.examiner.examine_video(copy, self.interval_for(name))
        except Exception as error:
            return record | {"detections": None, "failure": cause_of(error)}
