"""Plans the cuts of an archive's drone videos, and applies those that are approved."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from streetveil.errors import UsageError, cause_of
from streetveil.screening.archive import plain_name
from streetveil.screening.results import Results, Screened
from streetveil.screening.rule import FAILED, REVIEW
from streetveil.screening.triage import Tally
from streetveil.screening.trim_plans import PLAN_FILE, Cut, approved_cuts, propose, write_plan
from streetveil.screening.trims import Trims
from streetveil.storage.ownership import ForeignFileError
from streetveil.storage.places import check_local


def plan_trims(results: Results) -> int:
    """Returns how many rows the plan has."""
    screened = _on_disk(results)
    if screened.is_imported:
        raise UsageError(
            "imported detections may list only one frame of a video, so no cut can rest on them; screen with a model"
        )
    with results.work.claimed():
        flights = (
            one
            for one in results.records()
            if one["is_video"] and one["triage"] == REVIEW and screened.archive.is_drone(one["file"])
        )
        return write_plan(
            results.root / PLAN_FILE,
            (propose(one, screened.rule) for one in flights if screened.rule.identifiable(one)),
        )


def apply_trims(results: Results, workers: int, say: Callable[[str], None]) -> Tally:
    """A cut that is no longer approved is taken away."""
    trims, tally = Trims(results, _on_disk(results)), Tally()
    if not (results.root / PLAN_FILE).exists():
        raise UsageError(f"{results.root}: there is no {PLAN_FILE}; run `streetveil trim plan` first")
    cuts = {cut.name: cut for cut in approved_cuts(results.root / PLAN_FILE)}
    records = {name: one for one in results.records() if (name := plain_name(one["file"])) in cuts}

    def apply(cut: Cut) -> tuple[str, str]:
        if cut.name not in records:
            return FAILED, "no such file was screened; correct the name in the plan"
        try:
            proof = trims.apply(cut, records[cut.name])
        except Exception as error:
            return FAILED, cause_of(error)
        remarks = [f"dropped {part}" for part in proof["dropped"]] + ["people are left"] * trims.people_left(
            proof, records[cut.name]
        )
        return "trimmed", "; ".join(["kept {:g} to {:g} s".format(*proof["kept_s"]), *remarks])

    with results.work.claimed(), ThreadPoolExecutor(workers) as pool:
        for name in trims.names():
            if plain_name(name) not in cuts:
                try:
                    trims.withdraw(name)
                except ForeignFileError as error:
                    say(f"Kept: {error}")
        for name, (outcome, text) in zip(cuts, pool.map(apply, cuts.values()), strict=True):
            tally.add(outcome, trims.screened.archive.root / name if outcome == FAILED else None, text)
            if outcome != FAILED:
                say(f"{name}: {text}")
    return tally


def _on_disk(results: Results) -> Screened:
    check_local(results.root, (screened := results.screened()).archive.root)
    return screened
