"""Does chosen files of an earlier `redact` again, with another model or policy."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from streetveil.jobs.backfilling import Backfilling, Bounds, Selection
from streetveil.jobs.runs import load_run
from streetveil.pipelines.engines import HERE, Engine
from streetveil.pipelines.launching import Launch, Watcher
from streetveil.pipelines.redact import Request
from streetveil.reports.summary import Summary
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.work import WorkFolder

EXAMINING_S, RENDERING_S = 0.0315, 0.004
"""Core-seconds a megapixel of a real panorama, as docs/scale.md measures them."""
USUAL_CORE_HOUR_USD = 0.07


class Outcome(NamedTuple):
    verdict: Entry
    summary: Summary | None
    """None if nothing was rewritten, in a dry run or after a halt."""

    @property
    def core_hours(self) -> float:
        return (
            float(EXAMINING_S * self.verdict.get("pixels to examine", 0) + RENDERING_S * self.verdict.get("pixels", 0))
            / 3.6e9
        )


@dataclass(frozen=True)
class Backfill:
    request: Request
    selection: Selection
    bounds: Bounds
    is_dry: bool = False

    @staticmethod
    def of(
        work: Path, changes: Mapping[str, Any], selection: Selection, bounds: Bounds, is_dry: bool = False
    ) -> Backfill:
        """`changes` is settings; those that are None stay as the last `redact` had them."""
        inputs, places, settings = load_run(WorkFolder.at(work))
        settings = settings.override(**changes)
        return Backfill(Request(inputs, places, settings), selection, bounds, is_dry)

    def job(self, launch: Launch) -> Backfilling:
        return Backfilling(
            **vars(self.request.job(launch)), selection=self.selection, bounds=self.bounds, is_dry=self.is_dry
        )

    def end(self, job: Backfilling, summary: Summary) -> Outcome:
        if (verdict := job.verdict())["breaches"] or self.is_dry:
            return Outcome(verdict, None)
        job.close(summary)
        return Outcome(verdict, summary)

    def run(self, engine: Engine = HERE, watcher: Watcher | None = None) -> Outcome:
        request = self.request
        launch = Launch(Journal(WorkFolder(request.places.work)), request.settings.worker_count, engine, watcher)
        summary = Summary(request.places.target)
        with launch.listed(request.shards(), request.settings):
            job = self.job(launch)
            summary.model = job.steps.model.load().describe()
            launch.run(job, summary.model)
            return self.end(job, summary)
