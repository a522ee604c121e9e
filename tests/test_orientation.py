"""Images that are stored sideways or upside down, with no orientation tag."""

import numpy as np
import pytest
from clips import is_dark, pictures, walking_face, write_clip
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import astronaut, manifest

import streetveil
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import bounds_of, enclosing
from streetveil.models.folder import open_model_folder
from streetveil.models.network import Network
from streetveil.models.orientation import estimate_quarter_turns
from streetveil.models.turning import rotate_image, unrotate_candidates


@pytest.fixture(scope="module")
def network():
    return Network(open_model_folder(), allows_cuda=False)


@pytest.mark.parametrize("quarter_turns", range(4))
def test_estimate_undoes_the_rotation(network, quarter_turns):
    stored = np.ascontiguousarray(np.rot90(astronaut()[:400], -quarter_turns))
    assert estimate_quarter_turns(network, stored, wraps=False) == quarter_turns


@pytest.mark.parametrize(("quarter_turns", "allowed"), [(1, (0, 2)), (2, (2,))])
def test_panorama_is_only_turned_upside_down(network, quarter_turns, allowed):
    stored = np.ascontiguousarray(np.rot90(astronaut(), quarter_turns))
    assert estimate_quarter_turns(network, stored, wraps=True) in allowed


@pytest.mark.parametrize("shape", [(1, 1), (3, 9000), (300, 200)])
def test_blank_image_is_not_rotated(network, shape):
    assert estimate_quarter_turns(network, np.full((*shape, 3), 90, np.uint8), wraps=False) == 0


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_image_gets_the_regions_of_the_upright_image(quarter_turns):
    upright = astronaut()[:400]
    expected = streetveil.detect(upright, classes="face")[0]
    stored = np.ascontiguousarray(np.rot90(upright, quarter_turns))
    assert streetveil.detect(stored, classes="face")[0].score >= expected.score
    assert streetveil.detect(stored, classes="face", lens="plain", min_score=0.001)[0].score < expected.score
    left, top, right, bottom = np.rint(expected.box).astype(int)
    is_destroyed = np.rot90(streetveil.redact(stored, style="solid", shape="box"), -quarter_turns).max(-1) == 0
    assert is_destroyed[top:bottom, left:right].all()


@settings(derandomize=True, max_examples=30)
@given(st.integers(0, 3), st.integers(0, 26), st.integers(0, 14))
def test_boxes_and_outlines_map_back_to_their_pixels(quarter_turns, left, top):
    rgb = np.zeros((20, 30, 3), np.uint8)
    rgb[top : top + 6, left : left + 4] = 1
    rows, columns = np.nonzero(rotate_image(rgb, quarter_turns)[..., 0])
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], float)
    rotated = Candidates(box, np.ones(1), np.zeros(1, np.intp))
    rotated = rotated.with_outlines(np.array([True]), enclosing(rotated.borders()))
    actual = unrotate_candidates(rotated, quarter_turns, (30, 20))
    np.testing.assert_allclose(actual.boxes, [[left, top, left + 4, top + 6]])
    np.testing.assert_allclose(bounds_of(actual.borders()), actual.boxes, atol=0.01)


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_rotated_video_is_redacted_in_every_frame(tmp_path, quarter_turns):
    frames, boxes = zip(*walking_face(4, face_width=14), strict=True)
    write_clip(tmp_path / "clip.mp4", (np.ascontiguousarray(np.rot90(frame, quarter_turns)) for frame in frames))

    for lens in ("plain", "auto"):
        streetveil.redact(tmp_path / "clip.mp4", tmp_path / lens, style="solid", shape="box", lens=lens)
    outputs = (np.rot90(frame, -quarter_turns) for frame in pictures(tmp_path / "auto" / "clip.mp4"))
    assert all(is_dark(frame, box) for frame, box in zip(outputs, boxes, strict=True))
    plain_score, auto_score = (
        max((region["score"] for region in manifest(tmp_path / lens)["clip.mp4"]["regions"]), default=0)
        for lens in ("plain", "auto")
    )
    assert auto_score > plain_score
