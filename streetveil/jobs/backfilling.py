"""Redacts chosen files again. All are planned and weighed first; none is rewritten unless the whole is in bounds."""

import base64
import datetime
import fnmatch
import hashlib
import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from streetveil.errors import UsageError
from streetveil.jobs.job import Event, Round
from streetveil.jobs.publishing import publish_decided
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.requirements import restore_regions
from streetveil.protos.columns import pixel_count
from streetveil.protos.records_pb2 import (
    REASON_FALLBACK,
    REASON_PROMOTED,
    REASON_THRESHOLD,
    STATUS_FAILED,
    STATUS_PENDING,
    STATUS_SKIPPED,
    Plan,
    Receipt,
    Shard,
    Source,
)
from streetveil.redaction.rendering import area_share
from streetveil.reports.entries import capture_run_of, earlier_entry, receipt_entry
from streetveil.storage.journal import Entry

_PROPOSAL, _FIGURES = "proposal", "figures"


def get_utc_date() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


@dataclass(frozen=True)
class Selection:
    """A file must meet all that is given."""

    models: Sequence[str] = ()
    since: datetime.date | None = None
    until: datetime.date | None = None
    runs: Sequence[str] = ()
    failed: bool = False
    share: float = 1
    rotation_day: datetime.date | None = None
    """If set, consecutive days select consecutive slices of size `share`, and not always the first."""

    def __post_init__(self) -> None:
        if not 0 < self.share <= 1:
            raise UsageError(f"the share is {self.share:g}, and must be like 0.1 or 10%")
        if self.failed and (self.models or self.since or self.until):
            raise UsageError("a file that failed has no model or date; give --failed alone, or with --run")

    def takes(self, source: Source, earlier: Receipt | None) -> bool:
        if self.failed == bool(earlier):
            return False
        run, day = capture_run_of(earlier.plan.frame if earlier else None, source), earlier.time[:10] if earlier else ""
        model = earlier.plan.frame.model_id if earlier else ""
        # A run's position in [0, 1) depends only on its name, so a larger share holds every smaller one.
        position = int.from_bytes(hashlib.sha256(os.fsencode(run)).digest()[:6]) / 2**48
        slice_start = self.rotation_day.toordinal() * self.share % 1 if self.rotation_day else 0
        return (
            (position - slice_start) % 1 < self.share
            and (not self.runs or any(run == one or fnmatch.fnmatchcase(run, one) for one in self.runs))
            and (not self.models or any(f"{model}.".startswith(f"{one}.") for one in self.models))
            and (not self.since or day >= self.since.isoformat())
            and (not self.until or day <= self.until.isoformat())
        )


@dataclass(frozen=True)
class Bounds:
    """Of the chosen files that were published before, taken together."""

    area_times: float = 1.5
    detection_times: float = 1.5
    fallback_rise: float = 0.1
    failed_share: float = 0.05

    def __post_init__(self) -> None:
        for option, value, minimum in (
            ("--max-area-growth", self.area_times, 1),
            ("--max-detection-change", self.detection_times, 1),
            ("--max-fallback-rise", self.fallback_rise, 0),
        ):
            if not value >= minimum:
                raise UsageError(f"{option} must be >= {minimum}, got {value:g}")

    def breaches(self, total: Counter[str]) -> Iterator[str]:
        if total["area"] > self.area_times * total["area before"] + 1e-9:
            means = (total[name] / total["compared"] for name in ("area before", "area"))
            yield "the mean area would go from {:.3%} to {:.3%}".format(*means)
        before, now = total["detections before"], total["detections"]
        if max(before, now) > self.detection_times * min(before, now):
            yield f"detections would go from {before} to {now}"
        rates = [total[f"fallbacks{when}"] / max(total[f"additions{when}"], 1) for when in (" before", "")]
        if rates[1] > rates[0] + self.fallback_rise:
            yield "the fallback rate would go from {:.0%} to {:.0%}".format(*rates)
        if total["failing"] > max(self.failed_share * (total["compared"] + total["failing"]), 1):
            yield f"{total['failing']} files that were published now fail"


@dataclass(frozen=True)
class Backfilling(Redacting):
    selection: Selection
    bounds: Bounds
    is_dry: bool

    @property
    def rounds(self) -> Sequence[Round]:
        return [Round(self._weigh, self._judge), Round(self._carry_out)]

    def handle(self, shard: Shard) -> Iterator[Event]:
        steps, model = self.steps.for_shard(shard), self.steps.model.load().id
        for source in shard.sources:
            earlier = self._earlier(source)
            made_with = earlier and (earlier.plan.frame.model_id, earlier.plan.policy_digest)
            is_current = made_with == (model, steps.policy.digest)
            is_chosen = source.status == STATUS_PENDING and not is_current and self.selection.takes(source, earlier)
            # A video's earlier regions are not kept frame by frame, so redoing it could uncover one.
            if not is_chosen or (source.is_video and earlier):
                self._leave(source, earlier, {"videos left": int(is_chosen)})
            elif self.is_dry:
                pixels = pixel_count(earlier.plan.frame) if earlier else 0
                is_stored = earlier and steps.work.load_frame(model, earlier.plan.frame.source.digest)
                unseen = {} if is_stored else {"to examine": 1, "pixels to examine": pixels}
                self._leave(source, earlier, {"chosen": 1, "pixels": pixels, **unseen})
            elif source.is_video:
                self.journal.record(source, self.entry_of(_left_out(source)) | {_FIGURES: {"chosen": 1}, _PROPOSAL: ""})
            else:
                yield from (event for event in self._still(source, steps) if not isinstance(event, Receipt))

    @property
    def split_videos(self) -> None:
        return None

    def settle(self, plan: Plan) -> Receipt:
        """Only proposes it."""
        plan = Plan.FromString(plan.SerializeToString())
        source, figures = plan.frame.source, Counter({"chosen": 1, "to examine": int(not plan.frame.reused)})
        earlier, own_figures, work = self._earlier(source), _figures_of(plan), self.steps.work
        restore_regions(plan, work.load_last_receipt(self.out, source.name), work, self.steps.policy, keeps_all=True)
        if source.status == STATUS_FAILED:
            # Its earlier output stands: an archive that is out of reach must not empty the published one.
            self.journal.record(
                source, self.entry_of(source) | {_FIGURES: {"chosen": 1, "failing": int(bool(earlier))}}
            )
            return Receipt(plan=plan)
        if earlier:
            figures.update(own_figures, compared=1)
            figures.update({f"{name} before": figure for name, figure in _figures_of(earlier.plan).items()})
            areas = {"area": area_share(plan), "area before": area_share(earlier.plan)}
            figures.update({} if earlier.plan.dropped else areas)
        proposal = base64.b64encode(plan.SerializeToString()).decode()
        self.journal.record(source, self.entry_of(_left_out(source)) | {_FIGURES: figures, _PROPOSAL: proposal})
        return Receipt(plan=plan)

    def verdict(self) -> Entry:
        """The totals, and the `breaches`."""
        return dict(json.loads(self.journal.get("verdict") or '{"breaches": ["the runner did not finish; run again"]}'))

    def entries_of(self, shard: Shard) -> list[Entry]:
        """Carries out the shard's proposals."""
        entries = super().entries_of(shard)
        for place, (source, entry) in enumerate(zip(shard.sources, entries, strict=True)):
            self.journal.verify_lease()
            entry.pop(_FIGURES, None)
            if _PROPOSAL in entry and source.is_video and self.videos:
                entries[place] = receipt_entry(self.videos.whole(source, is_recorded=False), self.out)
            elif _PROPOSAL in entry:
                plan = Plan.FromString(base64.b64decode(entry[_PROPOSAL]))
                made = publish_decided(
                    plan, self._earlier(source), self.out, self.steps.work, self.steps.policy.hold_from
                )
                entries[place] = receipt_entry(made, self.out)
                self.journal.count_step()
            elif "name" in entry and (receipt := self._earlier(source)):
                # Or it would be listed once more, as of an earlier run.
                self.steps.work.store_receipt(self.out, receipt)
        return entries

    def _earlier(self, source: Source) -> Receipt | None:
        return self.steps.work.load_receipt(self.out, source.name)

    def _leave(self, source: Source, earlier: Receipt | None, figures: dict[str, int]) -> None:
        entry = earlier_entry(earlier, self.out) if earlier else self.entry_of(_left_out(source))
        self.journal.record(source, entry | {_FIGURES: figures})
        self.journal.count_step(2)

    def _weigh(self, number: int) -> None:
        self.journal.put(f"weights/{number}", json.dumps(self._weight_of(number)).encode())

    def _weight_of(self, number: int) -> Counter[str]:
        total: Counter[str] = Counter()
        for entry in self.journal.reconciled(self.journal.shard(number), self.entry_of):
            total.update(entry.get(_FIGURES, {"failing": 1}))
        return total

    def _judge(self) -> None:
        self.journal.verify_lease()
        total: Counter[str] = Counter()
        for number in range(self.journal.shard_count()):
            total.update(
                json.loads(stored) if (stored := self.journal.get(f"weights/{number}")) else self._weight_of(number)
            )
        breaches = [] if self.is_dry else list(self.bounds.breaches(total))
        if not (breaches or self.is_dry):
            self.steps.work.drop_manifest()
        self.journal.put("verdict", json.dumps({**total, "breaches": breaches}).encode())

    def _carry_out(self, number: int) -> None:
        if not (self.is_dry or self.verdict()["breaches"]):
            with self.journal.keep_lease_renewed():
                self.account(number)


def _figures_of(plan: Plan) -> dict[str, int]:
    reasons = Counter(region.reason for region in (*plan.regions, *plan.dropped))
    fallbacks = reasons[REASON_FALLBACK] + len(plan.review)
    return {
        "detections": reasons[REASON_THRESHOLD],
        "fallbacks": fallbacks,
        "additions": fallbacks + reasons[REASON_PROMOTED],
    }


def _left_out(source: Source) -> Source:
    return (
        Source(
            path=source.path, status=STATUS_SKIPPED, cause="it is not published, and this backfill did not choose it"
        )
        if source.status == STATUS_PENDING
        else source
    )
