"""Builds a release of a screened archive: only what is cleared, and nothing that no longer is."""

import functools
import itertools
import os
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import UsageError
from streetveil.pipelines.release_writer import KEPT, STRIPPED, MediaWriter, WriteResult
from streetveil.screening.archive import plain_name
from streetveil.screening.camtrap_dp import CamtrapPackage, open_package
from streetveil.screening.clearing import CLEARED, HELD, Clearance, Clearing
from streetveil.screening.inventory import Cells, InventoryMatch, build_path_matcher, check_inventory, write_inventory
from streetveil.screening.release_ledger import ReleaseLedger
from streetveil.screening.results import TABLES, Results, Screened
from streetveil.screening.rule import FAILED
from streetveil.screening.triage import Tally
from streetveil.screening.trim_plans import PLAN_FILE
from streetveil.storage.atomic import move_whole
from streetveil.storage.buckets import BucketPath
from streetveil.storage.places import check_apart, check_new, make_folder
from streetveil.storage.sources import digest_of, digest_of_file

_FILES_AT_ONCE = 1024
_FOREIGN_FILE_NOTE = "streetveil did not write it, or it was modified since; delete it to have it replaced"


@dataclass(frozen=True)
class Release:
    results: Results
    screened: Screened
    out: Path
    links: bool
    workers: int

    def build(self, inventories: Sequence[Path] = (), path_title: str | None = None) -> Tally:
        archive = self.screened.archive.root
        if isinstance(archive, BucketPath):
            raise UsageError(
                f"{archive}: a release is built from a disk; copy or mount the archive, and screen it there"
            )
        if not archive.is_dir():
            raise UsageError(f"{archive}: the archive is not there; mount it, or screen it again where it is now")
        check_apart([archive, self.results.root, *inventories], self.out, "release")
        ledger_name = f"{digest_of(os.fsencode(os.path.realpath(self.out)))[:32]}.jsonl"
        if not (ledger_path := self.results.root / "releases" / ledger_name).exists():
            check_new(self.out, "a release")
        sources = self._open_inventories(inventories, path_title)
        with self.results.work.claimed():
            clearing = Clearing(self.results, self.screened)
            make_folder(self.out)
            make_folder(ledger_path.parent)
            with ReleaseLedger(ledger_path, self.out, archive, self.results.root / "withdrawn") as ledger:
                writer = MediaWriter(self.results, self.screened, self.out, self.links, ledger)
                tally, matches = self._release_media(clearing, writer, ledger, bool(sources))
                for source in sources:
                    self._release_inventory(source, path_title, matches, ledger, tally)
        return tally

    def _open_inventories(self, paths: Sequence[Path], path_title: str | None) -> list[Path | CamtrapPackage]:
        """Raises for an inventory that cannot be written, before anything is released."""
        sources, names = list(dict.fromkeys(open_package(path) or path for path in paths)), list[str]()
        for source in sources:
            if isinstance(source, CamtrapPackage):
                check_inventory(source.media_path, "filePath")
                source.list_other_tables()
                names.append(self._get_name_prefix(source.directory) + source.media_path.name)
            else:
                check_inventory(source, path_title)
                names.append(self._get_name_prefix(source.parent) + source.name)
        if len(set(names)) < len(names):
            raise UsageError("two inventories have the same name; rename one")
        return sources

    def _get_name_prefix(self, directory: Path) -> str:
        """An inventory keeps its path in the archive. One from elsewhere goes to the root of the release."""
        archive = self.screened.archive.root
        parts = directory.relative_to(archive).parts if directory.is_relative_to(archive) else ()
        return "".join(f"{part}/" for part in parts)

    def _release_media(
        self, clearing: Clearing, writer: MediaWriter, ledger: ReleaseLedger, has_inventories: bool
    ) -> tuple[Tally, dict[str, InventoryMatch]]:
        tally, matches, clearances = Tally(), dict[str, InventoryMatch](), iter(clearing)
        archive, unlisted_names = self.screened.archive.root, ledger.list_media_names()
        with ThreadPoolExecutor(self.workers) as pool:
            for batch in itertools.batched(clearances, _FILES_AT_ONCE, strict=False):
                for clearance, result in zip(batch, pool.map(writer.apply_clearance, batch), strict=True):
                    unlisted_names.discard(name := clearance.record["file"])
                    _count_result(tally, result, archive / name, self.out / name)
                    if has_inventories:
                        outcome = KEPT if result.has_foreign_file and result.outcome != FAILED else result.outcome
                        cells = _build_cells(
                            outcome, clearance.is_reviewed, self._get_evidence(clearance), self._method
                        )
                        matches[plain_name(name)] = InventoryMatch(name, cells, outcome in (*CLEARED, STRIPPED, KEPT))
        for name in sorted(unlisted_names):
            # Of a file that has left the archive, the release may hold the last copy.
            remarks = (table.get(plain_name(name)) for table in clearing.remarks.values())
            is_refused = any(remark and remark.decision not in ("", "release") for remark in remarks)
            if (is_refused or os.path.lexists(archive / name)) and not writer.withdraw({"file": name}):
                _count_result(tally, WriteResult(KEPT, has_foreign_file=True), archive / name, self.out / name)
        return tally, matches

    def _release_inventory(
        self,
        source: Path | CamtrapPackage,
        path_title: str | None,
        matches: dict[str, InventoryMatch],
        ledger: ReleaseLedger,
        tally: Tally,
    ) -> None:
        source_directory = source.directory if isinstance(source, CamtrapPackage) else source.parent
        prefix = self._get_name_prefix(source_directory)
        match_path = build_path_matcher(source_directory, self.screened.archive.root, matches)
        with tempfile.TemporaryDirectory(dir=self.results.work.staging) as scratch:
            if isinstance(source, CamtrapPackage):
                unscreened_count = source.write(Path(scratch), prefix, match_path)
            else:
                unscreened_count = write_inventory(source, Path(scratch, source.name), path_title, match_path)
            tally.counts["inventory rows not screened"] += unscreened_count
            for path in sorted(filter(Path.is_file, Path(scratch).rglob("*"))):
                name, digest = prefix + path.relative_to(scratch).as_posix(), digest_of_file(path) or ""
                if digest_of_file(self.out / name) == digest:
                    continue
                if ledger.is_foreign(name):
                    tally.add(FAILED, self.out / name, f"it is kept, and may be out of date: {_FOREIGN_FILE_NOTE}")
                else:
                    ledger.record_output(name, digest, is_media=False)
                    move_whole(path, self.out / name)

    @functools.cached_property
    def _method(self) -> str:
        return f"{self.screened.detector}: {self.screened.rule}"

    def _get_evidence(self, clearance: Clearance) -> str:
        return f"{self.results.root.name}/{PLAN_FILE if clearance.is_trimmed else TABLES[clearance.record['is_video']]}"


def _count_result(tally: Tally, result: WriteResult, original: Path, target: Path) -> None:
    tally.add(result.outcome, original if result.outcome == FAILED else None, result.cause)
    if result.cause and result.outcome != FAILED:
        tally.add_notice(result.outcome.capitalize(), original, result.cause)
    if result.has_foreign_file:
        tally.counts[KEPT] += result.outcome != KEPT
        tally.add_notice("Kept", target, _FOREIGN_FILE_NOTE)


@functools.cache
def _build_cells(outcome: str, is_reviewed: bool, evidence: str, method: str) -> Cells:
    """One tuple serves all the rows that are alike."""
    review_status = "reviewed" if is_reviewed else "pending" if outcome in (HELD, FAILED, KEPT) else "not required"
    return outcome, method, review_status, evidence
