"""What the review page needs of a folder, whether `redact` or `screen` wrote it."""

import datetime
import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError, StreetveilError
from streetveil.labels.pictures import picture_of
from streetveil.protos.columns import FORMAT_VERSION
from streetveil.protos.records_pb2 import REASON_FIXED, REASON_REVIEWER, Decision, Region, Source, Verdict
from streetveil.reviewing.drafts import DraftStore
from streetveil.storage.buckets import place_of
from streetveil.storage.sources import digest_of, digest_of_file, stamp_of
from streetveil.storage.work import WorkFolder


class DecisionConflictError(StreetveilError):
    """The stored decision is not the version that the reviewer saw."""


class DecisionNotAppliedError(MediaError):
    """The decision is stored, but its output could not be written."""


@dataclass(slots=True, frozen=True)
class Item:
    path: str
    name: str
    digest: str
    priority: float
    is_video: bool
    offset: int
    """Of its line in the folder's list of files."""


class Case(NamedTuple):
    """What the model made of one file."""

    regions: list[Region]
    hints: list[Region]
    """Places to look at, most doubtful first."""
    pages: int
    sizes: list[tuple[int, int]]
    """Of each page, or of all if there is one."""
    reason: str


class DecisionState(NamedTuple):
    decision: Decision | None
    version: str
    """The digest of `decision`, so that it needs no stored field. Empty for an undecided file."""
    error: str = ""


class EditOptions(NamedTuple):
    wraps_horizontally: list[bool]
    """Parallel to `Case.sizes`."""
    can_drop_regions: bool = True


class Queue(ABC):
    items: list[Item]
    """Most doubtful first."""
    usual_kind: str
    classes: frozenset[str]
    grow: float

    def __init__(self, work: WorkFolder, items: list[Item]) -> None:
        self.work, self.items = work, sorted(items, key=lambda item: -item.priority)
        self.decided = work.decided_digests()
        self.drafts, self._decision_lock = DraftStore(work), threading.Lock()

    @abstractmethod
    def case_of(self, item: Item) -> Case: ...

    @abstractmethod
    def get_edit_options(self, item: Item) -> EditOptions: ...

    @abstractmethod
    def carry_out(self, item: Item) -> str:
        """Acts on its stored decision, and says what became of the file."""

    def catch_up(self) -> None:  # noqa: B027
        """Carries out the decisions that a crash came between."""

    def flush(self) -> None:  # noqa: B027
        """Brings the folder's manifest and report up to date."""

    def next_undecided(self, after: int) -> int | None:
        places = (place % len(self.items) for place in range(after + 1, after + 1 + len(self.items)))
        return next((place for place in places if self.items[place].digest not in self.decided), None)

    def decide(
        self,
        item: Item,
        verdict: Verdict,
        kept: Sequence[Region],
        added: Sequence[Region],
        reviewer: str,
        expected_version: str | None = None,
    ) -> str:
        """Stores and applies a decision. `kept` is those of the case's regions that the reviewer left.

        Raises `DecisionConflictError` if `expected_version` is given and differs from the stored decision's.
        """
        own = [region for region in self.case_of(item).regions if region.reason != REASON_FIXED]
        decision = Decision(
            format_version=FORMAT_VERSION,
            source=Source(path=item.path.encode(errors="surrogateescape"), digest=item.digest, is_video=item.is_video),
            verdict=verdict,
            added=added,
            dropped=[region for region in own if region not in kept],
            confirmed=[region for region in own if region in kept],
            classes=sorted(self.classes),
            reviewer=reviewer,
            time=datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds"),
        )
        for region in decision.added:
            region.reason = REASON_REVIEWER
        with self._decision_lock:
            if expected_version is not None and expected_version != self.load_decision_state(item).version:
                raise DecisionConflictError("not saved, because a newer decision exists")
            self.work.store_decision(decision)
            self.decided.add(item.digest)
            self.drafts.delete_draft(item.digest)
        return self.carry_out(item)

    def load_decision_state(self, item: Item) -> DecisionState:
        try:
            decision = self.work.load_decision(item.digest)
        except MediaError as error:
            return DecisionState(None, "damaged", str(error))
        return DecisionState(decision, digest_of(decision.SerializeToString(deterministic=True)) if decision else "")


def pixels_of(item: Item, page: int) -> NDArray[np.uint8]:
    """Raises unless the file is still the one that the model saw, since a decision is tied to that."""
    _check_content(item, stamp := stamp_of(place_of(item.path)))
    return _decoded(item, page, stamp)


@functools.lru_cache(maxsize=64)
def _check_content(item: Item, _stamp: str) -> None:
    if digest_of_file(place_of(item.path)) != item.digest:
        raise MediaError("it has changed or gone since it was examined; run the job again")


@functools.lru_cache(maxsize=3)
def _decoded(item: Item, page: int, _stamp: str) -> NDArray[np.uint8]:
    return picture_of(place_of(item.path), item.is_video, page)
