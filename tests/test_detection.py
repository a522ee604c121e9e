"""The real network, on scenes made from the bundled photo."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import FACE, XMP, astronaut, encoded, inside, is_black, portrait, scene, shown

import streetveil
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.settings import Settings
from streetveil.models import merging


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_both_precisions_find_the_face(precision):
    best = streetveil.detect(astronaut(), precision=precision)[0]
    assert (best.kind, best.page) == ("face", 0)
    assert best.box == pytest.approx(FACE, abs=20)


@pytest.mark.parametrize("face_width", [10, 24, 90, 400, 1100])
def test_faces_of_every_size_are_covered(face_width):
    rgb, (face,) = scene(4000, 3800, [(700, 100, face_width)])
    after = streetveil.redact(rgb, style="solid")
    assert is_black(after, face)
    assert (after != rgb).any(2).sum() < 5 * (face_width + 10) ** 2


@pytest.mark.parametrize("face_width", [40, 500, 2500])
def test_a_face_that_fills_the_picture_is_covered(face_width):
    pixels, face = portrait(face_width)
    close = inside(pixels, face)
    assert is_black(streetveil.redact(close, style="solid"), (0, 0, *close.shape[1::-1]))


def test_no_face_falls_between_tiles():
    # A step that shares no factor with the tiles puts faces on every border.
    rgb, faces = scene(3600, 2000, [(x, y, 22) for x in range(0, 3500, 71) for y in range(0, 1900, 83)])
    after = streetveil.redact(rgb, style="solid")
    assert len(faces) > 1000
    assert all(is_black(after, face) for face in faces)


@pytest.mark.parametrize(("size", "options"), [((2050, 1025), {}), ((2050, 700), {"xmp": XMP})])
@pytest.mark.parametrize("face_width", [16, 60, 200])
@pytest.mark.parametrize("share_before_seam", [0.15, 0.5, 0.85])
def test_a_face_across_the_seam_is_covered_on_both_sides(size, options, face_width, share_before_seam):
    rgb, (face,) = scene(*size, [(500, 20, face_width)])
    turn = round(face[0] + share_before_seam * face_width)
    after = streetveil.redact(encoded(np.roll(rgb, -turn, 1), quality=92, **options), style="solid")
    assert is_black(np.roll(shown(after), turn, 1), face)


def test_a_flat_photo_does_not_wrap():
    rgb, _ = scene(900, 600, [(300, 100, 90)])
    after = streetveil.redact(rgb[:, 380:], style="solid")
    assert (after[:, -50:] == 150).all()


def test_the_gate_skips_an_empty_wall_and_keeps_the_face():
    rgb, (face,) = scene(4000, 3000, [(2000, 1000, 20)])
    detector = Settings().model_choice().load().finder.detector
    gated, ungated = detector(rgb), dataclasses.replace(detector, gate=0)(rgb)
    assert gated.examined_share < 0.1
    assert ungated.examined_share == 1
    assert gated.candidates[gated.candidates.kinds == 0].boxes[0] == pytest.approx(face, abs=5)


@pytest.mark.parametrize("level", [0, 150, 255])
def test_a_blank_picture_holds_nothing(level):
    assert streetveil.detect(np.full((900, 1200, 3), level, np.uint8), min_score=0) == []


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (3000, 2), (63, 65)])
def test_odd_sizes_pass(shape):
    blank = np.full((*shape, 3), 90, np.uint8)
    assert np.array_equal(streetveil.redact(blank), blank)


def test_a_person_is_covered_when_asked_for():
    after = streetveil.redact(astronaut(), classes="person", style="solid")
    assert is_black(after, (80, 200, 330, 450))


@given(st.integers(0, 10**6), st.integers(1, 40))
def test_suppressing_in_rounds_keeps_what_one_round_does(seed, at_once):
    random = np.random.default_rng(seed)
    corners, sizes = random.uniform(0, 60, (200, 2)), np.exp(random.uniform(1, 4.5, (200, 2)))
    scores = random.integers(1, 20, 200).astype(np.float32) / 20
    found = Candidates(np.hstack([corners, corners + sizes]), scores, random.integers(0, 2, 200))
    whole = merging.suppress(found)
    with mock.patch.object(merging, "_SUPPRESSED_AT_ONCE", at_once):
        assert merging.suppress(found).boxes.tolist() == whole.boxes.tolist()
    assert len(whole) < 200
