"""Links the views of capture runs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import apache_beam as beam
from apache_beam.pvalue import PCollection

from streetveil.jobs.associating import Chunk, chunk_sequence, key_by_sequence, plan_chunk
from streetveil.jobs.redacting import Redacting
from streetveil.protos.records_pb2 import Frame, Plan
from streetveil.redaction.policy import Policy
from streetveil.storage.work import WorkFolder
from streetveil.transforms.counting import count, count_receipt


@dataclass
class Associate(beam.PTransform):  # type: ignore[type-arg]
    """Publishes the frames that have a position, and gives their shards. Only names, poses and regions are shuffled."""

    job: Redacting

    def expand(self, frames: PCollection[Frame]) -> PCollection[int]:
        return (  # type: ignore[no-any-return]
            frames
            | "Key by sequence" >> beam.Map(key_by_sequence)
            | "Group sequences" >> beam.GroupByKey()
            | "Order and cut" >> beam.FlatMap(_chunk, self.job.steps.policy)
            | "Group chunks" >> beam.GroupByKey()
            | "Link views" >> beam.FlatMap(_plan, self.job.steps.policy, self.job.steps.work)
            # Or one worker would render a whole chunk.
            | "Spread" >> beam.Reshuffle()
            | "Publish" >> beam.Map(_settle, self.job)
        )


def _chunk(sequence: tuple[bytes, Iterable[bytes]], policy: Policy) -> Iterator[tuple[Chunk, bytes]]:
    count(capture_runs=1)
    return chunk_sequence(*sequence, policy)


def _plan(chunk: tuple[Chunk, Iterable[bytes]], policy: Policy, work: WorkFolder) -> Iterator[Plan]:
    return plan_chunk(*chunk, policy, work)


def _settle(plan: Plan, job: Redacting) -> int:
    count_receipt(job.settle_linked(plan))
    return plan.frame.source.shard
