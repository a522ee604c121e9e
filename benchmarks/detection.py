"""Misses, false regions, false area and held files, beside CenterFace and streetveil 0.4.0, and the verifier's cost.

python -m benchmarks.detection DATA DEFACE_ENVIRONMENT ENVIRONMENT_0_4 CACHE [--split calibration] [--model DIR]

CACHE keeps each tool's candidates, so a second run detects only with a model that has changed.
"""

import argparse
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from benchmarks import cascade_cost, detection_sets
from benchmarks.scoring import Mask, is_missed, print_table
from streetveil.evaluation.matching import FALSE, match
from streetveil.evaluation.scoring import counted
from streetveil.geometry.boxes import centres, sides
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.settings import Settings
from streetveil.kinds import FACE
from streetveil.labels.truth import LabelledImage
from streetveil.models.folder import SENSITIVITIES
from streetveil.protos.columns import candidates_of
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction import raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.planning import plan_frame, score_over_threshold
from streetveil.redaction.policy import USUAL_HOLD_FROM, Policy

FACE_WIDTHS_PX, PLATE_WIDTHS_PX = (8, 16, 32, 96, np.inf), (8, 24, 48, 96, np.inf)
PLATE_SETS = ("plates", "two-line", "close-up")
FALSE_REGION_RATES = (0.3, 1, 2, 5, 12, 18)
HELD_FRACTIONS = (0.05, 0.1, 0.2, 0.3)
# CenterFace has deface's threshold and our shapes; 0.4.0 has its own defaults.
PEER_POLICIES = {"CenterFace": Policy({"face": 0.2}), "0.4.0": Policy({"face": 0.18, "plate": 0.46}, shape="box")}


class ImageResult(NamedTuple):
    missed_widths_px: list[float]
    false_count: int
    area: float
    false_area: float
    """Destroyed by unmatched regions only."""


@dataclass(frozen=True)
class Tool:
    policy: Policy
    images: Mapping[str, Sequence[LabelledImage]]
    frames: Mapping[str, Sequence[Frame]]

    def score_set(self, name: str) -> list[ImageResult]:
        pairs = zip(self.images[name], self.frames[name], strict=True)
        return [_score_image(image, frame.pages[0], self.policy) for image, frame in pairs]

    def with_false_rate(self, false_regions_per_image: float) -> Tool:
        """Returns this tool for faces alone, at the threshold that gives so many false regions on `faces`."""
        false_scores = []
        for image, frame in zip(self.images["faces"], self.frames["faces"], strict=True):
            faces = _select_detections(frame.pages[0], Policy({"face": 1e-6}))
            false_scores += faces.scores[_find_false(image, faces)].tolist()
        threshold = sorted(false_scores)[-round(false_regions_per_image * len(self.images["faces"]))]
        return replace(self, policy=replace(self.policy, thresholds={"face": threshold}))


def _select_detections(page: Page, policy: Policy) -> Candidates:
    candidates = candidates_of(page)
    return candidates[score_over_threshold(candidates, policy.thresholds) >= 1]


def _find_false(image: LabelledImage, detections: Candidates) -> Mask:
    """On a real panorama, a face is false unless its centre is on a head."""
    if heads := detection_sets.PANORAMA_HEADS.get(image.name):
        points, boxes = centres(detections.boxes)[:, None], np.array(heads)
        is_on_head = ((points >= boxes[:, :2]) & (points <= boxes[:, 2:])).all(2).any(1)
        return np.asarray(~is_on_head | (detections.kinds != FACE))
    return np.asarray(match(detections, image.boxes, image.kinds, ~counted(image)) == FALSE)


def _score_image(image: LabelledImage, page: Page, policy: Policy) -> ImageResult:
    detections, truth = _select_detections(page, policy), image.boxes[counted(image)]
    is_false = _find_false(image, detections)
    mask, true_mask = (
        raster.touched(grown_shapes(rows, page, policy)[0], (page.height, page.width))
        for rows in (detections, detections[~is_false])
    )
    area, true_area = (np.count_nonzero(one) / one.size for one in (mask, true_mask))
    return ImageResult(sides(truth)[is_missed(mask, truth), 0].tolist(), int(is_false.sum()), area, area - true_area)


def _count_by_width(widths_px: Sequence[float], edges_px: Sequence[float]) -> list[int]:
    """Returns the total, followed by the count in each range of `edges_px`."""
    return [len(widths_px), *np.histogram(widths_px, edges_px)[0].tolist()]


def _count_misses(results: Sequence[ImageResult], edges_px: Sequence[float]) -> list[int]:
    return _count_by_width([width for result in results for width in result.missed_widths_px], edges_px)


def _name_widths(images: Sequence[LabelledImage], edges_px: Sequence[float]) -> list[str]:
    widths_px = [width for image in images for width in sides(image.boxes[counted(image)])[:, 0].tolist()]
    ranges = (f"{low}-{high} px" if high < np.inf else f"{low}+ px" for low, high in itertools.pairwise(edges_px))
    counts = _count_by_width(widths_px, edges_px)
    return [f"{name}, {count:,}" for name, count in zip(("all", *ranges), counts, strict=True)]


def _list_default_figures(tool: Tool) -> Iterator[tuple[str, object]]:
    results = {name: tool.score_set(name) for name in tool.frames}

    def compute_mean(name: str, field: str) -> float:
        return float(np.mean([getattr(result, field) for result in results[name]]))

    for name, edges_px in (("faces", FACE_WIDTHS_PX), ("plates", PLATE_WIDTHS_PX)):
        if name not in results:
            continue
        labels = (f"{name.capitalize()} missed: {width}" for width in _name_widths(tool.images[name], edges_px))
        yield from zip(labels, _count_misses(results[name], edges_px), strict=True)
    for name in filter(results.__contains__, PLATE_SETS[1:]):
        yield f"Plates missed: {name}, {len(results[name])}", _count_misses(results[name], PLATE_WIDTHS_PX)[0]
    for name in ("faces", "negatives"):
        yield f"`{name}`: false regions an image", f"{compute_mean(name, 'false_count'):.2f}"
        yield f"`{name}`: false area", f"{compute_mean(name, 'false_area'):.2%}"
    yield "`streets`: area", f"{compute_mean('streets', 'area'):.3%}"
    for image, result in zip(tool.images["panoramas"], results["panoramas"], strict=True):
        yield f"False regions on {image.name}", result.false_count


def _list_hold_rows(tool: Tool) -> Iterator[list[str]]:
    def compute_priorities(name: str) -> NDArray[np.float64]:
        return np.array([plan_frame(frame, tool.policy).priority for frame in tool.frames[name]])

    priorities = compute_priorities("faces")
    misses = np.array([len(result.missed_widths_px) for result in tool.score_set("faces")])
    others = [compute_priorities(name) for name in ("streets", "negatives")]
    for limit in (USUAL_HOLD_FROM, *np.quantile(priorities, [1 - fraction for fraction in HELD_FRACTIONS])):
        fractions = (priorities >= limit).mean(), misses[priorities >= limit].sum() / misses.sum()
        yield [f"{limit:.2g}", *(f"{one:.0%}" for one in (*fractions, *((other >= limit).mean() for other in others)))]


def _load_tools(arguments: argparse.Namespace) -> dict[str, Tool]:
    cache = arguments.cache.absolute() / arguments.split
    images = detection_sets.load_sets(arguments.data.absolute(), arguments.split, cache)

    def load_tool(policy: Policy, cache_key: str, detect: Callable[[Sequence[LabelledImage]], list[Frame]]) -> Tool:
        frames = {
            name: detection_sets.load_frames(cache / f"{cache_key}.{name}.pickle", functools.partial(detect, members))
            for name, members in images.items()
            if "plate" in policy.thresholds or name not in PLATE_SETS
        }
        return Tool(policy, images, frames)

    settings = Settings(model=arguments.model, precision=arguments.precision, workers=1)
    model = settings.model_choice().load()
    ours = load_tool(settings.policy, model.id, functools.partial(detection_sets.detect_with_model, model=model))
    tools = {name: replace(ours, policy=replace(settings, sensitivity=name).policy) for name in SENSITIVITIES}
    for name, environment, peer in (
        ("0.4.0", arguments.old, "streetveil"),
        ("CenterFace", arguments.deface, "CenterFace"),
    ):
        detect = functools.partial(detection_sets.detect_with_peer, environment=environment, peer=peer)
        tools[name] = load_tool(PEER_POLICIES[name], name, detect)
    return tools


def main(arguments: argparse.Namespace) -> None:
    tools = _load_tools(arguments)
    columns = [dict(_list_default_figures(tool)) for tool in tools.values()]
    print_table(
        "Under defaults", ["", *tools], ([key, *(column.get(key, "") for column in columns)] for key in columns[0])
    )

    def list_curve_rows() -> Iterator[list[object]]:
        for rate, name in itertools.product(FALSE_REGION_RATES, ("normal", *PEER_POLICIES)):
            results = tools[name].with_false_rate(rate).score_set("faces")
            false_area = np.mean([result.false_area for result in results])
            yield [rate, name, *_count_misses(results, FACE_WIDTHS_PX), f"{false_area:.2%}"]

    widths = _name_widths(tools["normal"].images["faces"], FACE_WIDTHS_PX)
    print_table("Faces missed", ["False regions an image", "", *widths, "False area"], list_curve_rows())
    header = ["--hold-from", "`faces` held", "Their misses", "`streets` held", "`negatives` held"]
    print_table("Held files; the default first", header, _list_hold_rows(tools["normal"]))
    if not arguments.skip_cost:
        cascade_cost.main(arguments.data, arguments.model)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for positional in ("data", "deface", "old", "cache"):
        parser.add_argument(positional, type=Path)
    parser.add_argument("--split", choices=("test", "calibration"), default="test")
    parser.add_argument("--model", type=Path)
    parser.add_argument("--precision", default="int8")
    parser.add_argument("--skip-cost", action="store_true", help="do not measure CPU time")
    main(parser.parse_args())
