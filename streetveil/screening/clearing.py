"""Puts triage, decisions and trims together: what may be released, in what form, and on whose word."""

from collections.abc import Iterator
from typing import NamedTuple

from streetveil.errors import UsageError, printable
from streetveil.protos.records_pb2 import VERDICT_REDACT, VERDICT_RELEASE, VERDICT_REMOVE, Decision
from streetveil.screening.archive import plain_name
from streetveil.screening.results import TABLES, Results, Screened
from streetveil.screening.rule import FAILED, RELEASE
from streetveil.screening.trim_plans import PLAN_FILE, approved_cuts
from streetveil.screening.trims import Trims
from streetveil.screening.worksheets import REDACT, REMOVE, Remarks, read_remarks, strictest
from streetveil.storage.journal import Entry

RELEASED, REDACTED, TRIMMED, REMOVED, HELD = "released", "redacted", "trimmed", "removed", "held"
CLEARED = (RELEASED, REDACTED, TRIMMED)
VERDICTS = {VERDICT_RELEASE: RELEASE, VERDICT_REDACT: REDACT, VERDICT_REMOVE: REMOVE}


class Clearance(NamedTuple):
    record: Entry
    outcome: str
    is_reviewed: bool = False
    on_page: Decision | None = None
    is_trimmed: bool = False


class Clearing:
    def __init__(self, results: Results, screened: Screened) -> None:
        """Raises for any decision that can't be read or names no file, before anything is released."""
        self._results, self._trims = results, Trims(results, screened)
        for name in TABLES.values():
            if not (results.root / name).exists():
                raise UsageError(
                    f"{results.root / name} is gone, with any decisions in it; put it back, or run `screen` again"
                )
        self.remarks = {is_video: read_remarks(results.root / name) for is_video, name in TABLES.items()}
        self._cuts = (
            {cut.name: cut for cut in approved_cuts(plan)} if (plan := results.root / PLAN_FILE).exists() else {}
        )
        self._on_page = results.work.decided_digests()
        check_names(self.remarks, results)

    def __iter__(self) -> Iterator[Clearance]:
        return map(self._clearance, self._results.records())

    def _clearance(self, record: Entry) -> Clearance:
        name, digest = plain_name(record["file"]), record.get("sha256", "")
        on_page = self._results.work.load_decision(digest) if digest in self._on_page else None
        written = self.remarks[record["is_video"]].get(name)
        decision = strictest(
            written.decision_on(record) if written else "", VERDICTS[on_page.verdict] if on_page else ""
        )
        if decision == REMOVE:
            return Clearance(record, REMOVED, True)
        if record["triage"] == FAILED:
            return Clearance(record, FAILED)
        if name in self._cuts:
            proof = self._trims.proof_of(self._cuts[name], record)
            if not proof or (not decision and self._trims.people_left(proof, record)):
                return Clearance(record, HELD)
            return Clearance(record, REDACTED if decision == REDACT else TRIMMED, True, on_page, True)
        if decision:
            return Clearance(record, REDACTED if decision == REDACT else RELEASED, True, on_page)
        return Clearance(record, RELEASED if record["triage"] == RELEASE else HELD)


def check_names(remarks: dict[bool, dict[str, Remarks]], results: Results) -> None:
    """A `remove` whose name was mangled would otherwise let its file through."""
    unmet = {
        (is_video, name)
        for is_video, some in remarks.items()
        for name, one in some.items()
        if one.decision and not one.is_absent
    }
    if unmet and results.records_path.exists():
        unmet.difference_update((record["is_video"], plain_name(record["file"])) for record in results.records())
        for is_video, name in sorted(unmet)[:1]:
            cause = f"{name} is decided, and no such file was screened; correct the name, and save as CSV UTF-8"
            raise UsageError(printable(f"{results.root / TABLES[is_video]}: {cause}"))
