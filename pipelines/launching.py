"""What the launcher does for every job: write the listing, choose Beam or a pool, and watch progress."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from streetveil.errors import StreetveilError, UsageError, cause_of
from streetveil.jobs.associating import plan_runs
from streetveil.jobs.devices import select_device
from streetveil.jobs.job import Job, Posed
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.settings import Settings
from streetveil.jobs.sharding import Census
from streetveil.jobs.steps import Steps
from streetveil.periodic import every
from streetveil.pipelines.engines import HERE, Engine
from streetveil.poses.merging import Locator, Tracks
from streetveil.protos.records_pb2 import Shard, Source
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Journal

if TYPE_CHECKING:
    from streetveil.jobs.videos.steps import VideoSteps

MOST_FILES_WITHOUT_BEAM = 256
"""Beam takes a second to start, which is a tenth of what this many photos take on two cores."""

_POLL_SECONDS, _BUCKET_POLL_SECONDS = 0.2, 5
_SHARDS_BEFORE_WRITING = 200


class Watcher(Protocol):
    def start(self, files: int, model: str) -> None: ...

    def advance(self, files_done: float) -> None: ...


@dataclass
class Launch:
    journal: Journal
    workers: int
    engine: Engine = HERE
    watcher: Watcher | None = None
    census: Census = field(default_factory=Census)
    shard_count: int = 0
    selects_device: bool = True
    """Whether `auto` may keep a small job off the GPU."""

    @contextlib.contextmanager
    def listed(
        self, shards: Iterable[Shard], settings: Settings | None = None, make_places: Callable[[], object] = int
    ) -> Iterator[None]:
        """Holds the work folder, with the journal open. In all but a long listing, wrong usage leaves no trace."""
        if self.engine.beam_args:
            from streetveil.pipelines import runners

            runners.new_pipeline(self.engine, self.workers)
        rest = self.census.counting(shards)
        first = list(itertools.islice(rest, _SHARDS_BEFORE_WRITING))
        if settings:
            # Not sooner: the session's threads depend on how many files there are.
            _ = settings.video, self.steps(settings).model.load()
        make_places()
        with self.journal.work.claimed(self.journal.run), contextlib.ExitStack() as stack:
            try:
                stack.enter_context(self.journal.opened())
                self.shard_count = self.journal.write_listing(itertools.chain(first, rest))
            except OSError as error:
                raise UsageError(f"{self.journal.work.root}: cannot write here: {cause_of(error)}") from error
            first.clear()
            yield

    def steps(self, settings: Settings, tracks: Tracks = ()) -> Steps:
        # A video's frames keep every worker busy, and on a cluster each worker is one core.
        is_busy = self.census.has_video or not self.engine.is_local
        model = settings.model_choice(self.workers if is_busy else self.census.pending)
        if self.selects_device and self.engine.is_local:
            model = select_device(model, self.census, self.workers)
        return Steps(model, settings.policy, self.journal, Locator(tracks, settings.clock_offset_s))

    def video_steps(self, settings: Settings, steps: Steps, out: Path | None) -> VideoSteps | None:
        if not self.census.has_video:
            return None
        from streetveil.jobs.videos.steps import VideoSteps

        # Tracking is no association, and --single-view leaves it on.
        policy = replace(settings.policy, propagate=settings.folder.propagate)
        return VideoSteps(
            replace(steps, policy=policy), settings.video, self.workers if self.engine.is_local else 1, out
        )

    def run(self, job: Job, model: str) -> dict[str, int]:
        """Returns Beam's counters."""
        with self._watched(job, model):
            if not (self.engine.beam_args or self.engine.cluster) and self.census.pending <= MOST_FILES_WITHOUT_BEAM:
                run_in_pool(job, self.shard_count, self.workers)
                return {}
            from streetveil.pipelines import graphs, runners

            try:
                return runners.run(
                    self.engine,
                    self.workers,
                    self.shard_count,
                    lambda pipeline: graphs.add_listed(pipeline, job, self.shard_count, bool(self.engine.cluster)),
                )
            except Exception as error:
                if self.engine.is_local or isinstance(error, UsageError):
                    raise
                advice = "every worker needs this version of streetveil, and the same paths or gs://; run again"
                raise StreetveilError(f"the runner stopped: {cause_of(error)[-300:]}; {advice}") from error

    @contextlib.contextmanager
    def _watched(self, job: Job, model: str) -> Iterator[None]:
        if (watcher := self.watcher) is None:
            yield
            return
        pause_s = _BUCKET_POLL_SECONDS if isinstance(self.journal.folder, BucketPath) else _POLL_SECONDS
        watcher.start(self.census.files, model)
        with every(pause_s, lambda: watcher.advance(min(self.journal.files_done(job.steps_a_file), self.census.files))):
            yield


def run_in_pool(job: Job, shard_count: int, workers: int) -> None:
    """The same steps as the Beam graph, for jobs that end before Beam would have started."""
    with _pool(workers, job) as pool, _pool(workers, job) as leaders:
        left = pool.map(
            lambda number: [one for one in job.work_on(number) if isinstance(one, Posed | Source)], range(shard_count)
        )
        events = list(itertools.chain(*left))
        if isinstance(job, Redacting):
            posed = (event.frame for event in events if isinstance(event, Posed))
            list(pool.map(job.settle_linked, plan_runs(posed, job.steps.policy, job.steps.work)))
        if videos := job.split_videos:
            # One video's serial steps overlap with another's pieces.
            list(
                leaders.map(
                    lambda source: videos.whole(source, pool.map), (one for one in events if isinstance(one, Source))
                )
            )
        for each, then in job.rounds:
            list(pool.map(each, range(shard_count)))
            if then:
                then()


@contextlib.contextmanager
def _pool(workers: int, job: Job) -> Iterator[ThreadPoolExecutor]:
    """An interrupt does not wait for a video's long steps."""
    pool = ThreadPoolExecutor(workers)
    try:
        yield pool
    finally:
        pool.shutdown(wait=job.split_videos is None, cancel_futures=True)
