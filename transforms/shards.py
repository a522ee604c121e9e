"""The start and the end of every pipeline. Steps write inside `process`, which every runner gets right."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import apache_beam as beam
from apache_beam.pvalue import PCollection

from streetveil.jobs.job import Job, Posed, Round
from streetveil.protos.records_pb2 import Frame, Receipt, Source
from streetveil.transforms.counting import count_frame, count_receipt

DONE, POSED, VIDEO = range(3)
Tagged = tuple[int, bytes]
"""Not Beam's tagged outputs, which Dask's runner mixes up."""


class Accelerator(NamedTuple):
    resource_hint: str
    verify: Callable[[], None]
    """Runs on the worker before each shard, and raises if the device is not in use."""


@dataclass
class WorkOnShards(beam.PTransform):  # type: ignore[type-arg]
    """Decodes, detects and publishes as one step, so that pixels never meet a coder."""

    job: Job
    accelerator: Accelerator | None = None

    def expand(self, numbers: PCollection[int]) -> PCollection[Tagged]:
        step = beam.FlatMap(_work_on, self.job, self.accelerator and self.accelerator.verify)
        if self.accelerator:
            step = step.with_resource_hints(accelerator=self.accelerator.resource_hint)
        return numbers | "Work" >> step  # type: ignore[no-any-return]


def only(tagged: Tagged, tag: int, parse: Callable[[bytes], object]) -> Iterator[object]:
    if tagged[0] == tag:
        yield parse(tagged[1])


@dataclass
class Finish(beam.PTransform):  # type: ignore[type-arg]
    """Takes a shard's number whenever some work on it is done. The shuffles are what makes each step wait."""

    job: Job
    round: Round

    def expand(self, numbers: PCollection[int]) -> PCollection[int]:
        numbers = (
            numbers | "Key" >> beam.Map(keyed) | "Wait for the shard" >> beam.GroupByKey() | beam.Map(_each, self.round)
        )
        if self.round.then is None:
            return numbers
        return (  # type: ignore[no-any-return]
            numbers
            | "One key" >> beam.Map(_one_key)
            | "Wait for all" >> beam.GroupByKey()
            | beam.FlatMap(_then, self.round, self.job)
        )


def keyed(number: int) -> tuple[int, int]:
    return number, 0


def _one_key(_number: int) -> tuple[int, int]:
    return 0, 0


def _each(group: tuple[int, Iterable[int]], turn: Round) -> int:
    if group[0] >= 0:
        turn.each(group[0])
    return group[0]


def _then(_group: tuple[int, Iterable[int]], turn: Round, job: Job) -> Iterator[int]:
    count = job.journal.shard_count()
    if turn.then:
        turn.then()
    yield from range(-1, count)


def _work_on(number: int, job: Job, verify_accelerator: Callable[[], None] | None) -> Iterator[Tagged]:
    """Shard -1 holds nothing. It makes the last steps run when there is no other."""
    if verify_accelerator:
        verify_accelerator()
    for event in job.work_on(number) if number >= 0 else ():
        if isinstance(event, Posed):
            yield POSED, event.frame.SerializeToString()
        elif isinstance(event, Source):
            yield VIDEO, event.SerializeToString()
        elif isinstance(event, Frame):
            count_frame(event)
        elif isinstance(event, Receipt):
            count_receipt(event)
    yield DONE, b"%d" % number
