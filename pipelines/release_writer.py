"""Copies, strips, redacts or withdraws the files of a release."""

import errno
import os
import shutil
import tempfile
import threading
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from streetveil.errors import MediaError, cause_of
from streetveil.jobs.settings import Settings
from streetveil.labels.pictures import has_single_page
from streetveil.media.formats import VIDEO, blaming_the_file, format_by_name, open_picture
from streetveil.pipelines.redact import redact_files
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import REASON_REVIEWER, VERDICT_REDACT
from streetveil.screening.archive import sidecar_of
from streetveil.screening.clearing import CLEARED, HELD, REDACTED, RELEASED, Clearance
from streetveil.screening.examination import Examiner, is_fully_examined
from streetveil.screening.looking import USUAL_INTERVAL_S
from streetveil.screening.release_ledger import ReleaseLedger
from streetveil.screening.results import Results, Screened
from streetveil.screening.rule import FAILED
from streetveil.screening.sheets import regions_of
from streetveil.screening.spotters import open_spotter
from streetveil.screening.trims import Trims
from streetveil.storage.atomic import move_whole, partial_file
from streetveil.storage.journal import Entry
from streetveil.storage.sources import digest_of_file, read_source, stamp_of

STRIPPED, KEPT = "stripped", "kept"
"""A still that is released without its embedded content; a file in the release that streetveil did not write."""


_WHOLE_PICTURE = "0,0,100%,100%"


class WriteResult(NamedTuple):
    outcome: str
    cause: str = ""
    has_foreign_file: bool = False


class MediaWriter:
    """Writes or withdraws one file of a release at a time. It is safe to share between threads."""

    def __init__(
        self, results: Results, screened: Screened, output_directory: Path, links: bool, ledger: ReleaseLedger
    ) -> None:
        self._ledger, self._links, self._output_directory = ledger, links, output_directory
        self._archive_directory, self._rule = screened.archive.root, screened.rule
        self._trims, self._staging = Trims(results, screened), results.work.staging
        self._examiner: Examiner | None = None
        self._examiner_lock = threading.Lock()

    def apply_clearance(self, clearance: Clearance) -> WriteResult:
        record, name = clearance.record, clearance.record["file"]
        result = WriteResult(clearance.outcome, record["reason"] if clearance.outcome == FAILED else "")
        try:
            if clearance.outcome in CLEARED and (result := self._write_output(clearance)).outcome != HELD:
                return result
        except Exception as error:
            result = WriteResult(FAILED, cause_of(error))
        try:
            if self.withdraw(record):
                return result
            if digest_of_file(self._output_directory / name) in (record.get("sha256", ""), self._hash_original(name)):
                return WriteResult(
                    FAILED, "it is not cleared, yet the release has a copy that streetveil did not write"
                )
        except OSError as error:
            return WriteResult(
                FAILED, f"it is not cleared, and its earlier copy could not be removed: {cause_of(error)}"
            )
        return result._replace(has_foreign_file=True)

    def withdraw(self, record: Entry) -> bool:
        """Returns False if a foreign file stays at the record's name. A video's subtitles then stay too."""
        if not os.path.lexists(target := self._output_directory / (name := record["file"])):
            return True
        self._adopt_legacy_outputs(record)
        if not self._ledger.withdraw(name):
            return False
        if format_by_name(name) == VIDEO and (sidecar := sidecar_of(target)):
            self._ledger.withdraw(_replace_file_name(name, sidecar.name))
        return True

    def _write_output(self, clearance: Clearance) -> WriteResult:
        record, name = clearance.record, clearance.record["file"]
        original, outcome, cause = self._archive_directory / name, clearance.outcome, ""
        source = self._trims.path_of(name) if clearance.is_trimmed else original
        is_last_copy = not os.path.lexists(original) and stamp_of(self._output_directory / name) == record["stamp"]
        if outcome == RELEASED and is_last_copy:
            return WriteResult(outcome)
        _check_unchanged(original, record)
        if outcome == RELEASED:
            outcome, cause = self._check_hidden_content(clearance)
            if outcome == HELD:
                return WriteResult(outcome, cause)
        is_copy = outcome not in (REDACTED, STRIPPED)
        if not (is_copy and self._is_current_copy(source, name)):
            self._adopt_legacy_outputs(record)
            if self._ledger.is_foreign(name):
                return WriteResult(KEPT, has_foreign_file=True)
            if is_copy:
                self._copy_file(source, name, "" if clearance.is_trimmed else record.get("sha256", ""))
            else:
                with tempfile.TemporaryDirectory(dir=self._staging) as scratch:
                    self._commit_output(self._render_output(source, Path(scratch), clearance, outcome), name)
        _check_unchanged(original, record)
        if record["is_video"] and (sidecar := sidecar_of(source)):
            sidecar_name = _replace_file_name(name, sidecar.name)
            if not (self._is_current_copy(sidecar, sidecar_name) or self._ledger.is_foreign(sidecar_name)):
                self._copy_file(sidecar, sidecar_name, is_media=False)
        return WriteResult(outcome, cause)

    def _check_hidden_content(self, clearance: Clearance) -> tuple[str, str]:
        """Returns the outcome for a file that would be copied byte for byte, and the cause unless it is `RELEASED`.

        What the screening did not cover is examined now. A reviewer's `release` covers only what a viewer shows.
        """
        record, name = clearance.record, clearance.record["file"]
        if is_fully_examined(record):
            # The reason in the table names a video's embedded hit, and a player can show its other streams.
            hidden = record | {"embedded": []} if record["is_video"] else record
        elif self._ledger.is_examined(name, record["stamp"]):
            return RELEASED, ""
        else:
            hidden, rule = self._examine_remainder(record), self._get_examiner().rule
            if not (reason := rule.judge(hidden)[1]):
                self._ledger.record_examination(name, record["stamp"])
            elif not clearance.is_reviewed:
                return HELD, f"{reason}, which the screening had not examined; enter a decision in the table"
        if not (cause := replace(self._rule, has_slack=True).describe_hidden_content(hidden)):
            return RELEASED, ""
        if record["is_video"]:
            return HELD, f"{cause}; decide `redact`, which removes it"
        dropped = open_picture(read_source(self._archive_directory / name)).list_dropped()
        return STRIPPED, f"{cause}; removed: {', '.join(dropped)}"

    def _examine_remainder(self, record: Entry) -> Entry:
        path, examiner = self._archive_directory / record["file"], self._get_examiner()
        if record["is_video"]:
            return examiner.examine_video(path, USUAL_INTERVAL_S, set(record.get("frames_processed", ())))
        return examiner.examine_still(read_source(path), first_page=1)

    def _get_examiner(self) -> Examiner:
        with self._examiner_lock:
            if not self._examiner:
                self._examiner = Examiner(open_spotter(None, 1, notify=None), replace(self._rule, has_slack=True))
            return self._examiner

    def _adopt_legacy_outputs(self, record: Entry) -> None:
        name = record["file"]
        sources = (self._archive_directory / name, self._trims.path_of(name))
        self._ledger.adopt_legacy_output(name, name, sources, record.get("sha256", ""))
        if format_by_name(name) == VIDEO and (sidecar := sidecar_of(self._output_directory / name)):
            sidecar_sources = filter(None, map(sidecar_of, sources))
            self._ledger.adopt_legacy_output(_replace_file_name(name, sidecar.name), name, sidecar_sources, "")

    def _hash_original(self, name: str) -> str:
        return digest_of_file(self._archive_directory / name) or ""

    def _is_current_copy(self, source: Path, name: str) -> bool:
        target = self._output_directory / name
        return stamp_of(source) == stamp_of(target) and source.samefile(target) == self._links

    def _copy_file(self, source: Path, name: str, expected_digest: str = "", is_media: bool = True) -> None:
        target, status = self._output_directory / name, source.stat()
        if self._links:
            self._record_output(source, name, expected_digest, is_media)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.unlink(missing_ok=True)
            try:
                os.link(source.resolve(), target)
            except OSError as error:
                advice = "; --link needs the release on the same file system" * (error.errno == errno.EXDEV)
                raise MediaError(f"cannot link it: {cause_of(error)}{advice}") from error
            return
        with partial_file(self._staging) as partial:
            shutil.copyfile(source, partial)
            self._commit_output(partial, name, expected_digest, is_media)
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))

    def _commit_output(self, path: Path, name: str, expected_digest: str = "", is_media: bool = True) -> None:
        self._record_output(path, name, expected_digest, is_media)
        move_whole(path, self._output_directory / name)

    def _record_output(self, path: Path, name: str, expected_digest: str, is_media: bool) -> None:
        if (digest := digest_of_file(path) or "") != expected_digest != "":
            raise MediaError("its content changed after it was screened; update its modification time and run `screen`")
        self._ledger.record_output(name, digest, stamp_of(self._archive_directory / name), is_media)

    def _render_output(self, source: Path, scratch: Path, clearance: Clearance, outcome: str) -> Path:
        """Writes the stripped or redacted file under `scratch`, and returns its path."""
        if outcome == STRIPPED:
            with blaming_the_file():
                (path := scratch / source.name).write_bytes(open_picture(read_source(source)).render({}))
            return path
        record, decision = clearance.record, clearance.on_page
        # The detector may not find what the screening or the review page marked.
        if decision and decision.verdict == VERDICT_REDACT:
            marked = [*decision.added, *decision.confirmed]
        else:
            marked = regions_of(self._rule.people(record), record)
        # A detection in one frame says nothing of the others, but what a reviewer drew holds throughout.
        regions = shapes_of([region for region in marked if not record["is_video"] or region.reason == REASON_REVIEWER])
        settings = Settings("face,person", always_redact=regions.boxes.tolist(), single_view=True, workers=1)
        if is_exact := _has_exact_regions(clearance, source):
            settings = replace(settings, keep=[_WHOLE_PICTURE])
        summary = redact_files([source], scratch / "out", settings)
        for failure in summary.failures:
            raise MediaError(failure.cause)
        # Redaction also removes hidden content, which may be all that the reviewer objected to.
        if not (summary.regions or is_exact) and (
            self._rule.identifiable(record) or not self._has_hidden_content(record)
        ):
            raise MediaError("it is to be redacted, and no person is found in it; decide on release or remove")
        return scratch / "out" / source.name

    def _has_hidden_content(self, record: Entry) -> bool:
        examined = record if is_fully_examined(record) else self._examine_remainder(record)
        return bool(self._rule.describe_hidden_content(examined))


def _has_exact_regions(clearance: Clearance, source: Path) -> bool:
    """Whether the review page showed the whole file with its regions, so that detection must add none.

    A decision of version 0.4.0 has no `classes`. Detection added to its regions, and those must stay covered.
    """
    decision = clearance.on_page
    if not decision or decision.verdict != VERDICT_REDACT or not decision.classes or clearance.record["is_video"]:
        return False
    return bool(decision.added or decision.confirmed or decision.dropped) and has_single_page(read_source(source))


def _replace_file_name(name: str, file_name: str) -> str:
    return name[: name.rfind("/") + 1] + file_name


def _check_unchanged(original: Path, record: Entry) -> None:
    if stamp_of(original) != record["stamp"]:
        raise MediaError("it changed or went after it was screened; run `screen` again")
