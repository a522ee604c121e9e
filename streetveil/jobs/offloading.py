"""Gives shards to other processes. Small files are mostly Python's work, on which threads can only take turns."""

import contextlib
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor, Executor
from dataclasses import dataclass

from streetveil.allocator import enable_buffer_reuse
from streetveil.jobs.job import Event
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.sharding import Census
from streetveil.models.runtime import CUDA
from streetveil.protos.records_pb2 import Shard

LEAST_FILES = 500

# Python's part of a file takes about as long as the libraries' part of this many bytes.
_BYTES_A_WORKER = 64_000
_WATCH_S = 0.02

# By run, since a job must pickle.
_pools: dict[str, Executor] = {}


@dataclass(frozen=True)
class _Offloaded(Redacting):
    plain: Redacting

    def handle(self, shard: Shard) -> Iterator[Event]:
        # The files that a dead process leaves have no result, and so fail.
        with contextlib.suppress(BrokenExecutor):
            yield from _pools[self.journal.run].submit(_events, self.plain, shard).result()


@contextlib.contextmanager
def offloaded(job: Redacting, census: Census, workers: int) -> Iterator[Redacting]:
    """The job itself, where threads do as well or a GPU's one session is better shared."""
    is_small = census.pending >= LEAST_FILES and census.size < _BYTES_A_WORKER * workers * census.pending
    is_possible = workers > 1 and job.shares_a_disk and os.name == "posix"
    if not (is_small and is_possible) or job.steps.model.load().finder.detector.network.provider == CUDA:
        yield job
        return
    # Unlike the standard library's pools, it neither forks threads nor runs the user's script again.
    import loky

    # The helper that tidies up after an interrupt takes its options from here, and would list what it found.
    if (quiet := "ignore:resource_tracker") not in sys.warnoptions:
        sys.warnoptions.append(quiet)
    pool = loky.ProcessPoolExecutor(workers, initializer=_initialise_worker, initargs=(os.getpid(),))
    _pools[job.journal.run] = pool
    try:
        yield _Offloaded(**vars(job), plain=job)
    finally:
        del _pools[job.journal.run]
        pool.shutdown(kill_workers=True)


def _events(job: Redacting, shard: Shard) -> list[Event]:
    return list(job.handle(shard))


def _initialise_worker(launcher_pid: int) -> None:
    enable_buffer_reuse()
    _follow(launcher_pid)


def _follow(launcher: int) -> None:
    """It must not go on writing once the launcher, and so the lock, is gone."""

    def watch() -> None:
        while os.getppid() == launcher:
            time.sleep(_WATCH_S)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
