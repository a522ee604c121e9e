"""The main job: files in, publishable files out, with a manifest and a report."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from streetveil.jobs.offloading import offloaded
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.requirements import migrate_fixed_regions
from streetveil.jobs.runs import store_run
from streetveil.jobs.settings import Settings
from streetveil.jobs.sharding import sharded, with_poses
from streetveil.pipelines.engines import HERE, Engine
from streetveil.pipelines.launching import Launch, Watcher
from streetveil.protos.records_pb2 import Shard, Source
from streetveil.reports.summary import Summary
from streetveil.storage.buckets import SCHEME, BucketPath
from streetveil.storage.journal import Journal
from streetveil.storage.listing import name_of, stream_sources
from streetveil.storage.places import AnyPath, Places, choose_places
from streetveil.storage.work import WorkFolder


@dataclass(frozen=True)
class Request:
    inputs: Sequence[AnyPath]
    places: Places
    settings: Settings

    def shards(self) -> Iterator[Shard]:
        settings = self.settings
        sources = self._checked(stream_sources(self.inputs, [self.places.target, self.places.work]))
        for shard in sharded(with_poses(sources, settings.pose_files, not settings.single_view), settings.worker_count):
            if self.places.file_name and not shard.number:
                shard.sources[0].name = os.fsencode(self.places.file_name)
            yield shard

    def _checked(self, sources: Iterable[Source]) -> Iterator[Source]:
        policy = self.settings.policy
        unmet, examples = {region for region in (*policy.always, *policy.keep, *policy.withdrawn) if region.pattern}, []
        for source in sources:
            if met := {region for region in unmet if region.applies_to(name_of(source))}:
                unmet -= met
                examples.append(name_of(source))
            yield source
        policy.check_patterns(examples)

    def job(self, launch: Launch) -> Redacting:
        steps, out = launch.steps(self.settings), self.places.out
        is_remote = isinstance(self.places.work, BucketPath) or any(
            os.fspath(one).startswith(SCHEME) for one in self.inputs
        )
        videos = launch.video_steps(self.settings, steps, out)
        return Redacting(launch.journal, steps, out, videos, launch.engine.is_local and not is_remote)

    def begin(self, work: WorkFolder, summary: Summary) -> None:
        with summary.noting_failure(work.fixed_regions_marker):
            migrate_fixed_regions(work, self.places.out)
        # Should this run be killed, no manifest is left to call a replaced output current.
        work.drop_manifest()
        with summary.noting_failure(work.root):
            store_run(work, self.inputs, self.places, self.settings)


def redact_files(
    inputs: Sequence[AnyPath],
    output: AnyPath,
    settings: Settings,
    work: AnyPath | None = None,
    engine: Engine = HERE,
    watcher: Watcher | None = None,
) -> Summary:
    request = Request(inputs, choose_places(inputs, output, work), settings)
    summary = Summary(request.places.target)
    launch = Launch(Journal(WorkFolder(request.places.work)), settings.worker_count, engine, watcher)
    with launch.listed(request.shards(), settings, request.places.create):
        job = request.job(launch)
        summary.model = job.steps.model.load().describe()
        request.begin(launch.journal.work, summary)
        with offloaded(job, launch.census, launch.workers) as running:
            summary.counters = launch.run(running, summary.model)
        job.close(summary)
    return summary
