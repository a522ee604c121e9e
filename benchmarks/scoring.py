"""Whether an object is really covered, and what that costs in area."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import Labelled
from streetveil.evaluation.cover import COVERED_FROM_SHARE, covered_shares
from streetveil.evaluation.matching import MATCH_IOU
from streetveil.geometry.boxes import Boxes, areas, shared_areas
from streetveil.jobs.examining import examine_pages
from streetveil.jobs.settings import LoadedModel
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.protos.columns import shapes_of
from streetveil.protos.records_pb2 import Frame, Region
from streetveil.redaction import raster
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy

type Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class Examined:
    labelled: Labelled
    frame: Frame

    def mask(self, thresholds: Mapping[str, float]) -> Mask:
        page = self.frame.pages[0]
        return raster.touched(shapes_of(plan_frame(self.frame, Policy(thresholds)).regions), (page.height, page.width))


def examine(
    images: Sequence[Labelled], model: LoadedModel, pixels: Callable[[Labelled], NDArray[np.uint8]] = Labelled.rgb
) -> list[Examined]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(lambda one: Examined(one, examine_pages([Page(pixels(one))], Metadata(), model)), images))


def rasterize_manifest_regions(regions: Sequence[Any], height: int, width: int, unit_px: int = 1) -> Mask:
    """Returns the pixels that a manifest's `regions` fully destroy, rounded out to squares of `unit_px`."""
    records = [
        Region(
            **dict(zip(("left", "top", "right", "bottom"), region["box"], strict=True)),
            ellipse=region["shape"] == "ellipse",
            outline=np.ravel(region.get("outline", ())).tolist(),
            rounded_box=region.get("rounded_box"),
        )
        for region in regions
    ]
    units = raster.touched(shapes_of(records).in_units(unit_px), (-(-height // unit_px), -(-width // unit_px)))
    return units.repeat(unit_px, 0).repeat(unit_px, 1)[:height, :width]


def is_missed(mask: Mask, truth: Boxes, least_share: float = COVERED_FROM_SHARE) -> Mask:
    """True for each box with less than `least_share` of its inscribed ellipse destroyed."""
    return covered_shares(mask, truth) < least_share


def misses(examined: Iterable[Examined], kind: str, thresholds: Mapping[str, float]) -> int:
    return sum(int(is_missed(one.mask(thresholds), one.labelled.truth(kind)).sum()) for one in examined)


def mean_area(examined: Iterable[Examined], thresholds: Mapping[str, float]) -> float:
    return float(np.mean([one.mask(thresholds).mean() for one in examined]))


def matches(first: Boxes, second: Boxes) -> Mask:
    """(first, second): which pairs are the same object."""
    shared = shared_areas(first[:, None], second[None])
    return np.asarray(shared >= MATCH_IOU * (areas(first)[:, None] + areas(second) - shared))


def print_table(title: str, header: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
