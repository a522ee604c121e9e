"""Screens an archive, whole or a shard at a time, and triages it."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from streetveil.errors import UsageError, printable
from streetveil.jobs.sharding import sharded
from streetveil.pipelines.engines import HERE, Engine
from streetveil.pipelines.launching import Launch, Watcher
from streetveil.poses.discovery import Discovered
from streetveil.protos import records_pb2
from streetveil.protos.records_pb2 import STATUS_PENDING, STATUS_SKIPPED
from streetveil.screening.archive import Archive, Shard
from streetveil.screening.batches import Batch
from streetveil.screening.clearing import check_names
from streetveil.screening.context import ArchiveContext
from streetveil.screening.examination import Examiner
from streetveil.screening.looking import Looking
from streetveil.screening.results import TABLES, Results, Screened
from streetveil.screening.rule import ANIMAL, Rule
from streetveil.screening.spotters import CATEGORIES, OwnSpotter, Spotter
from streetveil.screening.triage import Tally, triage, write_sheets
from streetveil.screening.worksheets import read_remarks
from streetveil.storage.atomic import remove_tree
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.listing import source_of
from streetveil.storage.places import check_apart, make_folder
from streetveil.storage.walking import Found
from streetveil.storage.work import WorkFolder

INTERVALS_S = (0.01, 10)


@dataclass(frozen=True)
class Screening:
    archive: Archive
    results: Results
    rule: Rule
    workers: int
    draws_sheets: bool = True

    def __post_init__(self) -> None:
        if not self.archive.root.is_dir():
            raise UsageError(f"{self.archive.root}: no such folder; an archive is the folder that holds all campaigns")
        check_apart([self.archive.root], self.results.root, "results folder")

    def look(
        self,
        spotter: Spotter,
        shard: Shard,
        interval_s: float | None,
        engine: Engine = HERE,
        watcher: Watcher | None = None,
    ) -> int:
        """Examines the shard's files that have no record yet, and returns how many those were."""
        launch = Launch(Journal(WorkFolder(self.results.shard_folder(shard))), self.workers, engine, watcher)
        job = self.job(launch.journal, spotter, shard, interval_s)
        with launch.listed(self.shards(job, shard)):
            self.results.mark_shard(shard, None)
            launch.run(job, spotter.name)
            self.mark_done(job, shard)
        return launch.census.files

    def job(self, journal: Journal, spotter: Spotter, shard: Shard, interval_s: float | None) -> Looking:
        if interval_s is not None and not INTERVALS_S[0] <= interval_s <= INTERVALS_S[1]:
            raise UsageError("the interval must be from {} to {} seconds".format(*INTERVALS_S))
        examiner = Examiner(spotter, replace(self.rule, has_slack=isinstance(spotter, OwnSpotter)))
        return Looking(journal, self.archive, examiner, interval_s, self.results.log_path(shard, spotter.method))

    def shards(self, job: Looking, shard: Shard) -> Iterator[records_pb2.Shard]:
        record_of = self.results.logged(job.examiner.spotter.method, shard)
        own = (
            found
            for found in self.archive.media([self.results.root])
            if found.status == STATUS_PENDING and shard.holds(found.name)
        )
        sources = (source_of(found) for found in own if not _is_current(record_of(found.name), found, job))
        return sharded([(sources, Discovered())], self.workers)

    def mark_done(self, job: Looking, shard: Shard) -> None:
        settings = {
            "model": job.examiner.spotter.method,
            "detector": job.examiner.spotter.name,
            "is_own": isinstance(job.examiner.spotter, OwnSpotter),
        }
        settings |= {
            "interval": job.interval_s,
            "exclusions": sorted(self.archive.excluded),
            "drones": sorted(self.archive.drones),
        }
        self.results.mark_shard(shard, settings)

    def merge(self, shard_count: int) -> Tally:
        """Every file of the archive is accounted for, whatever the shards saw."""
        settings = self.results.settings_of_shards(shard_count)
        excluded = sorted({*settings["exclusions"], *self.archive.excluded})
        archive = replace(self.archive, excluded=excluded, drones=sorted({*settings["drones"], *self.archive.drones}))
        record_of, tally = self.results.logged(settings["model"], Shard()), Tally()

        def fields_of(found: Found) -> Entry:
            if (record := record_of(found.name)) and record["stamp"] == found.stamp:
                return record
            return {"detections": None, "failure": "it is new or changed, and was not screened; run again"}

        categories = {key: name for key, name in CATEGORIES.items() if key != ANIMAL or not settings["is_own"]}
        screened = Screened(
            archive, settings["detector"], replace(self.rule, has_slack=settings["is_own"]), is_imported=False
        )
        context = ArchiveContext(self._records(archive, fields_of, Tally()), screened.rule, archive)
        return self._triage(map(context.apply, self._records(archive, fields_of, tally)), screened, categories, tally)

    def take(self, path: Path, prefix: str = "") -> Tally:
        """From MegaDetector's own output."""
        batch, tally = Batch(path, self.archive.root, prefix), Tally()

        def records() -> Iterator[Entry]:
            yield from self._records(self.archive, lambda found: batch.fields_of(found.name), tally)
            if batch.example and not batch.matched:
                advice = "give the folder that its paths start from, or what to take off them with --prefix"
                raise UsageError(
                    printable(
                        f"{path}: none of its files, such as {batch.example}, is in {self.archive.root}; {advice}"
                    )
                )

        return self._triage(
            records(), Screened(self.archive, batch.name, self.rule, is_imported=True), batch.categories, tally
        )

    def _records(self, archive: Archive, fields_of: Callable[[Found], Entry], tally: Tally) -> Iterator[Entry]:
        """Files that are neither images nor videos have no record, and are counted in `tally`."""
        for found in archive.media([self.results.root]):
            if found.status == STATUS_SKIPPED:
                tally.add("skipped")
                tally.add_notice("Skipped", found.path, found.cause)
                continue
            fields = (
                fields_of(found) if found.status == STATUS_PENDING else {"detections": None, "failure": found.cause}
            )
            yield {"file": found.name, "stamp": found.stamp, "is_video": found.is_video, **fields}

    def _triage(self, records: Iterable[Entry], screened: Screened, categories: dict[str, str], tally: Tally) -> Tally:
        make_folder(self.results.root)
        with self.results.work.claimed(), ThreadPoolExecutor(self.workers) as pool:
            check_names(
                {is_video: read_remarks(self.results.root / name) for is_video, name in TABLES.items()}, self.results
            )
            queue = triage(records, screened, categories, self.results, pool, tally)
            remove_tree(self.results.root / "sheets")
            if self.draws_sheets:
                write_sheets(queue, self.archive.root, self.results, pool)
        return tally


def _is_current(record: Entry | None, found: Found, looking: Looking) -> bool:
    """A failure is tried again."""
    if not record or record["stamp"] != found.stamp or record["detections"] is None:
        return False
    if looking.examiner.rule.needs_examination(record):
        return False
    return not found.is_video or record["interval_s"] == looking.interval_for(found.name)
