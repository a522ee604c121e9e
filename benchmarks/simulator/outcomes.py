"""What became of each face and plate in each view of a simulated run."""

import json
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.scoring import is_missed, matches
from streetveil.jobs.associating import plan_runs
from streetveil.jobs.settings import Settings
from streetveil.jobs.sharding import Census
from streetveil.kinds import KINDS
from streetveil.pipelines.launching import Launch
from streetveil.poses.discovery import discover
from streetveil.protos.columns import candidates_of, shapes_of
from streetveil.protos.records_pb2 import REASON_FALLBACK, REASON_PROMOTED, REASON_THRESHOLD, Frame, Plan, Region
from streetveil.redaction import raster
from streetveil.redaction.planning import sure_ones
from streetveil.redaction.policy import Policy
from streetveil.storage.journal import Journal
from streetveil.storage.listing import list_sources
from streetveil.storage.work import WorkFolder

EXPOSED_UNDER_SHARE = 0.5

_COLUMNS = np.dtype(
    [
        *(("frame", int), ("subject", int), ("kind", int), ("width_px", float), ("behind_glass", bool)),
        *(("is_sure", bool), ("missed_alone", bool), ("missed", bool), ("in_review", bool)),
        *(("exposed_alone", bool), ("exposed", bool), ("identity", np.uint64)),
    ]
)


@dataclass(frozen=True)
class Outcomes:
    views: NDArray[np.void]
    """A row for each time that a face or plate is in sight."""
    area_alone: float
    """As a share of the whole sphere, like `area`."""
    area: float
    promoted: int
    fallbacks: int
    for_review: int

    def ever_sure(self) -> NDArray[np.bool_]:
        return np.isin(self.views["subject"], self.views["subject"][self.views["is_sure"]])


def examine_run(folder: Path, settings: Settings) -> list[Frame]:
    """As `redact` does, with the frames stored in `folder`/work."""
    sources = list_sources([folder / "run"])
    tracks = discover(sources).tracks
    launch = Launch(Journal(WorkFolder(folder / "work")), settings.worker_count, census=Census(pending=len(sources)))
    with launch.journal.opened(), ThreadPoolExecutor(launch.workers) as pool:
        return [frame for frame in pool.map(launch.steps(settings, tracks).examine, sources) if frame.pages]


def outcomes(folder: Path, frames: list[Frame], policy: Policy) -> Outcomes:
    plans = sorted(plan_runs(frames, policy, WorkFolder(folder / "work")), key=lambda plan: plan.frame.source.index)
    truths, rows, areas = json.loads((folder / "truth.json").read_bytes()), [], []
    for number, (frame, plan, truth) in enumerate(zip(frames, plans, truths, strict=True)):
        page, found = frame.pages[0], candidates_of(frame.pages[0])
        boxes = np.array([one["box"] for one in truth]).reshape(-1, 4)
        kinds = np.array([KINDS.index(one["kind"]) for one in truth], np.intp)
        alone = [region for region in plan.regions if region.reason == REASON_THRESHOLD]
        masks = [_mask(regions, plan) for regions in (alone, plan.regions, [*plan.regions, *plan.review])]
        areas.append([np.count_nonzero(mask[:, : page.width]) / (page.width**2 / 2) for mask in masks[:2]])
        missed_alone, missed, unlisted = (is_missed(mask, boxes) for mask in masks)
        exposed = [is_missed(mask, boxes, EXPOSED_UNDER_SHARE) for mask in masks[:2]]
        sure = found[sure_ones(found, policy)]
        is_sure = (matches(boxes, sure.boxes) & (kinds[:, None] == sure.kinds)).any(1)
        same = np.column_stack([np.zeros(len(boxes), bool), matches(boxes, shapes_of(alone).boxes)])
        identity = np.array([0, *(region.identity for region in alone)], np.uint64)[same.argmax(1)]
        rows += [
            (number, one["subject"], kind, one["box"][2] - one["box"][0], one["behind_glass"], *flags)
            for one, kind, *flags in zip(
                truth, kinds, is_sure, missed_alone, missed, missed & ~unlisted, *exposed, identity, strict=True
            )
        ]
    reasons = [region.reason for plan in plans for region in plan.regions]
    counts = reasons.count(REASON_PROMOTED), reasons.count(REASON_FALLBACK), sum(len(plan.review) for plan in plans)
    area_alone, area = np.mean(areas, 0)
    return Outcomes(np.array(rows, _COLUMNS), area_alone, area, *counts)


def _mask(regions: Iterable[Region], plan: Plan) -> NDArray[np.bool_]:
    """It runs on past the seam, as true boxes may."""
    page, shapes = plan.frame.pages[0], shapes_of(list(regions))
    both = shapes.stacked([shapes, shapes.in_units(1, (-page.width, 0))])
    return raster.touched(both, (page.height, page.width * 9 // 8))
