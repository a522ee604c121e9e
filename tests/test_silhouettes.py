"""`--shape mask` on people and vehicles."""

import cv2
import numpy as np
import pytest
from samples import astronaut

import streetveil
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import FACE, PERSON, VEHICLE
from streetveil.models.silhouettes import add_silhouettes
from streetveil.protos.records_pb2 import Page
from streetveil.redaction import raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.policy import Policy

BOX = (100, 60, 300, 240)
# It leans, so it reaches two corners of its box and leaves the other two empty.
POLYGON = np.array([(100, 239), (100, 170), (220, 60), (299, 60), (299, 130), (180, 239)])


def draw_object(polygon=POLYGON, colour=(200, 30, 30)):
    mask = cv2.fillPoly(np.zeros((300, 400), np.uint8), [polygon], 1) > 0
    rgb = np.where(mask[..., None], colour, (70, 130, 90)) + np.random.default_rng(0).integers(-12, 12, (300, 400, 3))
    return rgb.astype(np.uint8), mask


def rasterize_region(rgb, kind, box=BOX, shape="mask", wraps=False):
    candidates = add_silhouettes(rgb, Candidates(np.array([box], float), np.ones(1, "f"), np.array([kind])), wraps)
    shapes, _ = grown_shapes(candidates, Page(width=400, height=300, wraps=wraps), Policy({}, shape=shape))
    return raster.touched(shapes, (300, 400))


@pytest.mark.parametrize("kind", [PERSON, VEHICLE])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_mask_covers_the_object_and_leaves_empty_corners(kind, is_mirrored):
    rgb, mask = draw_object(POLYGON * (-1, 1) + (399, 0) if is_mirrored else POLYGON)
    region = rasterize_region(rgb, kind)
    assert region[mask].all()
    assert not region[60, 299 if is_mirrored else 100]
    assert region.sum() < 0.8 * rasterize_region(rgb, kind, shape="rounded").sum()


@pytest.mark.parametrize("kind", [PERSON, VEHICLE])
def test_object_of_the_background_colour_keeps_the_ellipse_of_its_box(kind):
    rgb, _ = draw_object(colour=(70, 130, 90))
    y, x = np.indices((300, 400)) + 0.5
    assert rasterize_region(rgb, kind)[np.hypot((x - 200) / 100, (y - 150) / 90) <= 1].all()


def test_mask_continues_across_the_seam():
    rgb, mask = draw_object((POLYGON - (100, 0)) // (2, 1) + (150, 0))
    region = rasterize_region(np.roll(rgb, 200, 1), PERSON, (350, 60, 450, 240), wraps=True)
    assert region[np.roll(mask, 200, 1)].all()
    assert region.sum() < 1.4 * 100 * 180


def test_small_objects_and_other_classes_get_no_silhouette():
    candidates = Candidates(np.array([(10, 10, 25, 50), BOX, BOX], float), np.ones(3), np.array([PERSON, FACE, PERSON]))
    assert add_silhouettes(draw_object()[0], candidates, False).has_outline.tolist() == [False, False, True]


def test_detect_gives_a_person_an_outline():
    person = streetveil.detect(astronaut(), classes="person", shape="mask")[0]
    assert len(np.unique(person.outline, axis=0)) > 4
