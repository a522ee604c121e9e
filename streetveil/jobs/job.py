"""What any runner needs of a job. A job is a value that travels to workers, and all its state is in its journal."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from streetveil.protos.records_pb2 import Frame, Receipt, Shard, Source
from streetveil.storage.journal import Journal

if TYPE_CHECKING:
    from streetveil.jobs.videos.steps import VideoSteps


class Posed(NamedTuple):
    """A frame that waits for the other views of its run."""

    frame: Frame


Event = Frame | Receipt | Posed | Source
"""A frame was examined; a file was settled; a frame is to be linked; a video is left to the runner, to be split."""


class Round(NamedTuple):
    """Follows once all work on a shard is done, and `then` once that is so of all shards."""

    each: Callable[[int], None]
    then: Callable[[], None] | None = None


@dataclass(frozen=True)
class Job(ABC):
    journal: Journal

    steps_a_file = 2

    @abstractmethod
    def handle(self, shard: Shard) -> Iterator[Event]:
        """Must do no harm when it is repeated, in whole or in part."""

    @property
    def rounds(self) -> Sequence[Round]:
        return ()

    @property
    def split_videos(self) -> VideoSteps | None:
        """The steps for the videos that `handle` leaves to the runner."""
        return None

    def work_on(self, number: int) -> Iterator[Event]:
        with self.journal.keep_lease_renewed():
            for event in self.handle(self.journal.shard(number)):
                self.journal.verify_lease()
                yield event
        self.journal.flush(number)
