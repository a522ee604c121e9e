"""Runs one way of scoring over many stills, in Beam or in a pool."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from streetveil.jobs.reading import Scores
from streetveil.jobs.settings import ModelChoice, Settings
from streetveil.jobs.sharding import sharded
from streetveil.jobs.steps import Scorer
from streetveil.labels.truth import LabelledImage
from streetveil.pipelines.engines import HERE, Engine
from streetveil.pipelines.launching import Launch, Watcher
from streetveil.poses.discovery import Discovered
from streetveil.poses.merging import Tracks
from streetveil.protos.records_pb2 import STATUS_PENDING, STATUS_SKIPPED, Source
from streetveil.reports.entries import source_entry
from streetveil.reports.summary import Failure
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.listing import list_sources
from streetveil.storage.places import AnyPath
from streetveil.storage.work import WorkFolder


@dataclass
class Scoring:
    """Gathers the failures of all its runs."""

    settings: Settings
    work: WorkFolder
    engine: Engine = HERE
    watcher: Watcher | None = None
    failures: list[Failure] = field(default_factory=list)

    def run(
        self, sources: Sequence[Source], scorer: Scorer, model: ModelChoice | None = None, tracks: Tracks = ()
    ) -> dict[int, Entry]:
        """The entries of those that were scored, by index."""
        # The device decides the precision, and scores must not depend on the size of the set.
        launch = Launch(Journal(self.work), self.settings.worker_count, self.engine, self.watcher, selects_device=False)
        with launch.listed(sharded([(sources, Discovered())], launch.workers), self.settings):
            steps = launch.steps(self.settings, tracks)
            steps = replace(steps, model=model or steps.model)
            launch.run(Scores(launch.journal, steps, scorer), steps.model.load().describe())
            entries = list(launch.journal.entries(lambda source: source_entry(source, "scored")))
        self.failures += [Failure(entry["source"], entry["error"]) for entry in entries if entry["status"] == "failed"]
        return {index: entry for index, entry in enumerate(entries) if entry["status"] == "scored"}


def sources_of(images: Sequence[LabelledImage]) -> list[Source]:
    return [
        Source(path=os.fsencode(image.path), name=os.fsencode(image.path.name), index=index)
        for index, image in enumerate(images)
    ]


def list_stills(inputs: Sequence[AnyPath], own_folders: Sequence[Path]) -> list[Source]:
    sources = list_sources(inputs, own_folders)
    for source in sources:
        if source.is_video and source.status == STATUS_PENDING:
            source.status, source.cause = STATUS_SKIPPED, "a video; give its frames as images"
        source.is_video = False
    return sources
