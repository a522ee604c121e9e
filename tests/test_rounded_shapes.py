"""The default shapes: an ellipse for a face or head, and a rounded rectangle for every other class."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streetveil.geometry.candidates import Candidates
from streetveil.geometry.orientation import upright
from streetveil.geometry.shapes import Shapes
from streetveil.kinds import FACE, KINDS, PLATE
from streetveil.protos.columns import set_candidates, shapes_of
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction import raster
from streetveil.redaction.carrying import carry_over
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import GROW_RANGE, Policy, parse_region

WIDTH, HEIGHT = 400, 200
THRESHOLDS = dict.fromkeys(KINDS, 0.5)
boxes = st.builds(
    lambda left, top, width, height: (left, top, left + width, top + height),
    *(st.floats(low, high, width=32) for low, high in ((-3, 390), (-3, 190), (4, 140), (4, 140))),
)


def make_candidates(box, kind):
    return Candidates(np.array([box], np.float32).astype(float), np.ones(1, np.float32), np.array([kind]))


def make_plan(box, kind, wraps=False, **options):
    page = Page(width=WIDTH, height=HEIGHT, orientation=1, wraps=wraps)
    set_candidates(page, make_candidates(box, kind))
    return plan_frame(Frame(pages=[page]), Policy(THRESHOLDS, **options))


def rasterize_plan(plan):
    return raster.touched(shapes_of(plan.regions), (HEIGHT, WIDTH))


def rasterize_box(box):
    return raster.touched(Shapes.of_boxes(np.array([box])), (HEIGHT, WIDTH))


@given(boxes)
def test_default_ellipse_contains_the_ellipse_of_the_grown_box(box):
    left, top, right, bottom = box
    y, x = np.indices((HEIGHT, WIDTH)) + 0.5
    radii = np.hypot((2 * x - left - right) / (right - left), (2 * y - top - bottom) / (bottom - top))
    assert rasterize_plan(make_plan(box, FACE))[radii <= 1.3].all()


@given(boxes.filter(lambda box: max(box[2] - box[0], box[3] - box[1]) <= 44) | st.just((50.1, 50.1, 94.1, 94.1)))
def test_default_ellipse_contains_the_whole_box_of_a_small_face(box):
    assert rasterize_plan(make_plan(box, FACE))[rasterize_box(box)].all()


@given(boxes, st.floats(*GROW_RANGE))
def test_rounded_rectangle_contains_the_detected_box_at_any_growth(box, grow):
    assert rasterize_plan(make_plan(box, PLATE, grow=grow))[rasterize_box(box)].all()


def test_face_is_elliptical_and_plate_has_rounded_corners():
    face, plate = (rasterize_plan(make_plan((150, 50, 250, 150), kind)) for kind in (FACE, PLATE))
    assert face.sum() == pytest.approx(np.pi * 67.75**2, rel=0.03)
    assert plate.sum() == pytest.approx(130**2 - (4 - np.pi) * 28.5**2, rel=0.01)


@pytest.mark.parametrize("kind", [FACE, PLATE])
@pytest.mark.parametrize("offset_px", [-190, 170, 230])
def test_seam_cuts_a_shape_without_deforming_it(kind, offset_px):
    box = np.array([150.0, 50, 250, 130])
    expected = np.roll(rasterize_plan(make_plan(box, kind, wraps=True)), offset_px, 1)
    assert np.array_equal(rasterize_plan(make_plan(box + offset_px * np.array([1, 0, 1, 0]), kind, True)), expected)


def test_region_at_a_pole_covers_whole_rows():
    assert rasterize_plan(make_plan((0, 170, WIDTH, 200), FACE, wraps=True))[166:].all()


@given(boxes, st.sampled_from([FACE, PLATE]), st.integers(1, 8))
def test_stored_region_matches_the_grown_shape_in_every_orientation(box, kind, orientation):
    shapes, _ = grown_shapes(make_candidates(box, kind), Page(width=WIDTH, height=HEIGHT), Policy(THRESHOLDS))
    stored_shape = (WIDTH, HEIGHT) if orientation > 4 else (HEIGHT, WIDTH)
    stored = raster.touched(shapes.as_stored(WIDTH, HEIGHT, orientation), stored_shape)
    assert np.array_equal(upright(stored.view(np.uint8), orientation), rasterize_plan(make_plan(box, kind)))


def test_always_redact_region_is_a_whole_rectangle():
    plan = make_plan((300, 50, 320, 70), FACE, always=(parse_region("10,20,110,90"),))
    assert np.array_equal(rasterize_plan(plan)[:, :200], rasterize_box((10.0, 20, 110, 90))[:, :200])


@pytest.mark.parametrize(("earlier_shape", "region_count"), [("box", 2), ("rounded", 1)])
def test_backfill_keeps_an_earlier_region_unless_the_ellipse_contains_it(earlier_shape, region_count):
    earlier, plan = (make_plan((150, 50, 250, 150), FACE, shape=shape) for shape in (earlier_shape, "rounded"))
    carry_over(plan, earlier, Policy(THRESHOLDS), keeps_all=True)
    assert len(plan.regions) == region_count
    assert rasterize_plan(plan)[rasterize_plan(earlier)].all()
