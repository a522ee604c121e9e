"""The results folder: each shard's log, and what triage made of them all."""

import contextlib
import functools
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from streetveil.errors import UsageError, cause_of
from streetveil.screening.archive import Archive, Shard
from streetveil.screening.rule import Rule
from streetveil.storage.atomic import writing_text
from streetveil.storage.buckets import place_of
from streetveil.storage.journal import Entry
from streetveil.storage.logs import lines_with_offsets
from streetveil.storage.sources import digest_of
from streetveil.storage.work import WorkFolder

FORMAT_VERSION = 1
TABLES = {False: "person_screening_images.csv", True: "person_screening_videos.csv"}
"""By whether they list videos."""
DESCRIPTION_FILE = "screening.json"

_DONE_FILE = "done.json"


@dataclass(frozen=True)
class Screened:
    """What a finished screening was of."""

    archive: Archive
    detector: str
    rule: Rule
    is_imported: bool


@dataclass(frozen=True)
class Results:
    root: Path

    @property
    def work(self) -> WorkFolder:
        """For the lock, and the review page's decisions."""
        return WorkFolder(self.root)

    @property
    def records_path(self) -> Path:
        return self.root / "records.jsonl"

    def crop_path(self, record: Entry) -> Path:
        digest: str = record["sha256"]
        return self.root / "crops" / digest[:2] / f"{digest}.jpg"

    def shard_folder(self, shard: Shard) -> Path:
        return self.root / "shards" / str(shard)

    def log_path(self, shard: Shard, method: str) -> Path:
        return self.shard_folder(shard) / digest_of(method.encode())[:16]

    def mark_shard(self, shard: Shard, settings: Entry | None) -> None:
        """As done with these settings, or as not done."""
        (self.shard_folder(shard) / _DONE_FILE).unlink(missing_ok=True)
        if settings:
            with writing_text(self.shard_folder(shard) / _DONE_FILE) as stream:
                json.dump(settings, stream)

    def settings_of_shards(self, count: int) -> Entry:
        """Raises unless all are done, and alike."""
        paths = {number: self.shard_folder(Shard(number, count)) / _DONE_FILE for number in range(1, count + 1)}
        if missing := [f"{number}/{count}" for number, path in paths.items() if not path.is_file()]:
            raise UsageError(f"{self.root}: not every shard has finished; run --shard {', '.join(missing[:20])}")
        first, *others = (json.loads(path.read_bytes()) for path in paths.values())
        for number, other in enumerate(others, 2):
            if changed := [name for name in first if other.get(name) != first[name]]:
                raise UsageError(
                    f"{self.root}: shards 1/{count} and {number}/{count} differ in {changed[0]}; run one again"
                )
        return dict(first)

    def logged(self, method: str, shard: Shard) -> Callable[[str], Entry | None]:
        """Gives the function that finds a file's latest record, however the archive was sharded at the time."""
        logs = sorted(
            (self.root / "shards").glob(f"*/{self.log_path(shard, method).name}/*.jsonl"),
            key=lambda log: log.stat().st_mtime_ns,
        )
        places: dict[str, int] = {}
        for number, log in enumerate(logs):
            for offset, line in lines_with_offsets(log):
                with contextlib.suppress(ValueError):
                    if len(line) > 1 and shard.holds(name := json.loads(line)["file"]):
                        places[name] = offset * len(logs) + number

        # Files are asked for in the order in which they were logged, so a few open logs serve most.
        opened = functools.lru_cache(64)(lambda number: logs[number].open("rb"))

        def record_of(name: str) -> Entry | None:
            if name not in places:
                return None
            offset, number = divmod(places[name], len(logs))
            opened(number).seek(offset)
            return dict(json.loads(opened(number).readline()))

        return record_of

    def records(self) -> Iterator[Entry]:
        with self.records_path.open("rb") as stream:
            yield from map(json.loads, stream)

    def describe(self, screened: Screened | None) -> None:
        """Without a description, the folder is of no use to those who would release from it."""
        (self.root / DESCRIPTION_FILE).unlink(missing_ok=True)
        if screened:
            archive = vars(screened.archive) | {"root": str(screened.archive.root)}
            fields = vars(screened) | {"archive": archive, "rule": vars(screened.rule)}
            with writing_text(self.root / DESCRIPTION_FILE) as stream:
                json.dump({"format_version": FORMAT_VERSION, **fields}, stream, indent=2)

    def retain_exclusions(self, archive: Archive, withdrawn: Sequence[str] = ()) -> Archive:
        """Adds the previous run's exclusions to `archive`, so that omitting `--exclude` cannot release anything."""
        previous = self.screened().archive.excluded if (self.root / DESCRIPTION_FILE).exists() else ()
        if unknown := sorted({*withdrawn} - {*previous}):
            raise UsageError(f"--withdraw-exclusion {unknown[0]!r} is not among the stored exclusions {list(previous)}")
        retained = [name for name in previous if name not in withdrawn]
        return replace(archive, excluded=sorted({*archive.excluded, *retained}), retained=retained)

    def screened(self) -> Screened:
        try:
            fields = json.loads((self.root / DESCRIPTION_FILE).read_bytes())
            if fields["format_version"] > FORMAT_VERSION:
                raise UsageError(f"{self.root}: written by a newer streetveil; upgrade to use it")
            archive = Archive(**fields["archive"] | {"root": place_of(fields["archive"]["root"])})
            return Screened(archive, fields["detector"], Rule(**fields["rule"]), fields["is_imported"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            cause = f"{DESCRIPTION_FILE}: {cause_of(error)}"
            raise UsageError(
                f"{self.root}: no finished screening is here ({cause}); run `streetveil screen`"
            ) from error
