"""The one Beam graph of every job."""

import random
from collections.abc import Callable, Iterator

from streetveil.jobs.job import Job, Round
from streetveil.jobs.redacting import Redacting
from streetveil.pipelines.runners import beam
from streetveil.protos.records_pb2 import Frame, Source
from streetveil.transforms.associating import Associate
from streetveil.transforms.shards import DONE, POSED, VIDEO, Accelerator, Finish, WorkOnShards, only


def add_listed(pipeline: beam.Pipeline, job: Job, shard_count: int, is_mixed: bool) -> None:
    """Of the launcher's listing. Shards grow along it, so a runner that deals out stretches needs them mixed."""
    numbers = list(range(-1, shard_count))
    if is_mixed:
        random.Random(0).shuffle(numbers)
    _add(pipeline | "Shards" >> beam.Create(numbers), job, list(job.rounds))


def add_whole(
    pipeline: beam.Pipeline,
    job: Job,
    begin: Callable[[], int],
    end: Callable[[], None],
    accelerator: Accelerator | None,
) -> None:
    """For a launcher that does not stay. `begin` writes the listing, and returns how many shards it has."""
    numbers = pipeline | beam.Create([0]) | "List" >> beam.FlatMap(_listed, begin) | "Spread shards" >> beam.Reshuffle()
    *rounds, last = job.rounds or [Round(int)]  # type: ignore[arg-type]
    _add(numbers, job, [*rounds, last._replace(then=end)], accelerator)


def _listed(_start: int, begin: Callable[[], int]) -> Iterator[int]:
    yield from range(-1, begin())


def _add(
    numbers: beam.pvalue.PCollection[int], job: Job, rounds: list[Round], accelerator: Accelerator | None = None
) -> None:
    events = numbers | WorkOnShards(job, accelerator)
    branches = [events | "Done" >> beam.FlatMap(only, DONE, int).with_output_types(int)]
    if isinstance(job, Redacting):
        branches.append(events | "Posed" >> beam.FlatMap(only, POSED, _frame).with_output_types(Frame) | Associate(job))
    if steps := job.split_videos:
        # Not sooner: PyAV takes time to load.
        from streetveil.transforms.videos import RecordTracks, RedactVideos, TrackVideos

        tracked = events | "Videos" >> beam.FlatMap(only, VIDEO, _source).with_output_types(Source) | TrackVideos(steps)
        branches.append(tracked | (RedactVideos(steps) if steps.out else RecordTracks(steps)))
    # Dask's runner runs only the last leaf.
    done = branches | "One leaf" >> beam.Flatten()
    for number, one in enumerate(rounds, 1):
        done = done | f"Round {number}" >> Finish(job, one)


def _frame(record: bytes) -> Frame:
    return Frame.FromString(record)


def _source(record: bytes) -> Source:
    return Source.FromString(record)
