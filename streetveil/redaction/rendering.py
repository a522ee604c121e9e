"""Carries out a plan on a file's bytes."""

import hashlib
import itertools
from collections.abc import Iterator

import numpy as np

from streetveil.geometry.orientation import is_sideways, stored_size
from streetveil.geometry.shapes import Shapes
from streetveil.media.formats import blaming_the_file, open_picture
from streetveil.media.picture import Painters
from streetveil.protos.columns import pixel_count, shapes_of
from streetveil.protos.records_pb2 import REASON_FALLBACK, REASON_PROMOTED, Page, Plan, Region
from streetveil.redaction.painter import Painter
from streetveil.redaction.policy import MOST_BLOCKS
from streetveil.redaction.raster import Flags, covered_share
from streetveil.redaction.tint import MIN_TINT_SCORE

RENDERER_VERSION = 2
"""Raise it whenever published files should be made again, such as after a change to the allow-lists."""


def render(data: bytes, plan: Plan) -> bytes:
    return render_and_list_dropped(data, plan)[0]


def render_and_list_dropped(data: bytes, plan: Plan) -> tuple[bytes, list[str]]:
    """Returns the output, and the names of the metadata and embedded data that it lacks."""
    with blaming_the_file():
        picture = open_picture(data)
        return picture.render(painters_for(plan)), picture.list_dropped()


def painters_for(plan: Plan) -> Painters:
    unpainted: Painters = {number: lambda _plane: None for number, page in enumerate(plan.frame.pages) if page.padded}
    return {**unpainted} | {
        regions[0].page: Painter(
            shapes,
            plan.style,
            is_sideways(page.orientation),
            _noise_seeds(plan, regions),
            plan.blocks or MOST_BLOCKS,
            page.width if page.wraps else None,
            _find_confident_regions(regions),
        )
        for regions, page, shapes in _stored_shapes(plan)
    }


def _find_confident_regions(regions: list[Region]) -> Flags:
    return np.array([region.score >= MIN_TINT_SCORE for region in regions])


def _noise_seeds(plan: Plan, regions: list[Region]) -> list[tuple[int, ...]]:
    """Both kinds come from a source's digest. Whoever has only the published file can't know it to take noise off."""
    own = int(plan.frame.source.digest or "0", 16)
    return [(region.identity,) if region.identity else (own, index) for index, region in enumerate(regions)]


def added_area_shares(plan: Plan, area: float) -> tuple[float, float]:
    """The parts of the plan's `area` that only promoted regions cover, and then only fallbacks."""
    areas, regions = [area], list(plan.regions)
    for reason in (REASON_FALLBACK, REASON_PROMOTED):
        others = [region for region in regions if region.reason != reason]
        areas.append(area_share(Plan(frame=plan.frame, regions=others)) if len(others) < len(regions) else areas[-1])
        regions = others
    return areas[1] - areas[2], areas[0] - areas[1]


def area_share(plan: Plan, unit_px: int = 1) -> float:
    """The share of the file's pixels that regions touch, in whole squares of `unit_px`."""
    covered = 0.0
    for _, page, shapes in _stored_shapes(plan):
        width, height = stored_size(page.width, page.height, page.orientation)
        covered += covered_share(shapes, width, height, unit_px) * width * height
    return covered / pixel_count(plan.frame)


def recipe_digest(plan: Plan) -> str:
    """Equal for two plans exactly when they give the same output."""
    recipe = hashlib.sha256(
        f"{RENDERER_VERSION} {plan.frame.source.digest} {bool(plan.regions) and plan.style}".encode()
    )
    for regions, _, shapes in _stored_shapes(plan):
        recipe.update(f" {regions[0].page} {len(shapes)} ".encode() + shapes.boxes.astype("<f8").tobytes())
        recipe.update(shapes.is_ellipse.tobytes() + np.nan_to_num(shapes.outlines).astype("<f4").tobytes())
        if shapes.is_rounded.any():
            recipe.update(shapes.roundings.astype("<f4").tobytes() + _find_confident_regions(regions).tobytes())
    if plan.style == "blocks" and any(identities := [region.identity for region in plan.regions]):
        recipe.update(str(identities).encode())
    if plan.style == "blocks" and plan.blocks:
        recipe.update(f" by {plan.blocks}".encode())
    return recipe.hexdigest()


def _stored_shapes(plan: Plan) -> Iterator[tuple[list[Region], Page, Shapes]]:
    """For each page that has regions."""
    for number, group in itertools.groupby(sorted(plan.regions, key=lambda r: r.page), lambda region: region.page):
        page, regions = plan.frame.pages[number], list(group)
        yield regions, page, shapes_of(regions).as_stored(page.width, page.height, page.orientation)
