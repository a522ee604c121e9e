"""The tunnel warp, round images, and the view from below."""

import cv2
import numpy as np
import pytest
from clips import scenery
from hypothesis import given
from hypothesis import strategies as st
from samples import astronaut, is_black, portrait

import streetveil
from streetveil.geometry.tunnel import Tunnel
from streetveil.labels.pictures import read_rgb
from streetveil.models.circles import image_circles


def rounded(rgb, radius=None):
    mask = np.zeros(rgb.shape[:2], np.uint8)
    cv2.circle(mask, (rgb.shape[1] // 2, rgb.shape[0] // 2), radius or min(rgb.shape[:2]) // 2, 1, -1)
    return rgb * mask[..., None] + np.random.default_rng(0).integers(0, 10, rgb.shape, np.uint8)


def leaning(angle_deg, side=480, face_width=36):
    """A face off the middle, turned about the middle, and its box."""
    rgb, (pixels, box) = np.full((side, side, 3), 150, np.uint8), portrait(face_width)
    rgb[60 : 60 + len(pixels), 190 : 190 + pixels.shape[1]] = pixels
    turn = cv2.getRotationMatrix2D((side / 2, side / 2), angle_deg, 1)
    x, y = turn @ [*((box[:2] + box[2:]) / 2 + [190, 60]), 1]
    turned = cv2.warpAffine(rgb, turn, (side, side), borderValue=(150,) * 3)
    return turned, np.array([x, y, x, y]) + np.array([-1, -1, 1, 1]) * face_width / 2


def test_the_tunnel_is_the_papers():
    assert Tunnel.over(400, 200).sources_of(np.array([[212.5, 100], [200, 200]])) == pytest.approx(
        np.array([[200 + 12.5 * (1 + 1.8 * 0.5), 100], [200, 200]])
    )


@given(st.floats(0, 400), st.floats(0, 200))
def test_points_come_back_through_the_tunnel(x, y):
    tunnel = Tunnel.over(400, 200)
    assert tunnel.warped(tunnel.sources_of(np.array([x, y]))) == pytest.approx([x, y], abs=0.01)


def test_points_follow_the_pixels_through_the_tunnel():
    rgb, tunnel = np.zeros((200, 400, 3), np.uint8), Tunnel.over(400, 200)
    rgb[48:52, 298:302] = 255
    brightness = tunnel.warped_picture(rgb)[..., 0]
    middle = np.average(np.argwhere(brightness), 0, brightness[brightness > 0])[::-1] + 0.5
    assert middle == pytest.approx(tunnel.warped(np.array([300.0, 50])), abs=0.3)


@pytest.mark.parametrize(
    ("rgb", "circles"),
    [
        (rounded(scenery((800, 600))), [[100, 0, 700, 600]]),
        (rounded(scenery((800, 600)), 380), [[20, -80, 780, 680]]),
        (rounded(scenery((1280, 720))), [[280, 0, 1000, 720]]),
        (np.hstack([rounded(scenery((600, 600)))] * 2), [[0, 0, 600, 600], [600, 0, 1200, 600]]),
        (np.vstack([rounded(scenery((600, 600)))] * 2), [[0, 0, 600, 600], [0, 600, 600, 1200]]),
        (scenery((800, 600)), []),
        (astronaut(), []),
        (np.pad(scenery((800, 400)), ((100, 100), (0, 0), (0, 0))), []),
        (np.pad(scenery((400, 400)), ((100, 100), (100, 100), (0, 0))), []),
        (np.zeros((300, 300, 3), np.uint8), []),
    ],
)
def test_round_images_are_recognised(rgb, circles):
    assert image_circles(rgb) == pytest.approx(np.reshape(circles, (-1, 4)), abs=40)


def test_no_ordinary_photo_passes_for_a_round_one(data):
    photos = sorted((data / "eval" / "calibration").glob("*/images/*.jpg"))
    assert sum(len(image_circles(read_rgb(path))) for path in photos) <= 1


@pytest.mark.parametrize("shape", ["box", "mask"])
@pytest.mark.parametrize("angle_deg", [30, 90, 150, 180, 265])
def test_a_face_at_any_angle_is_sure_in_a_round_image(angle_deg, shape):
    rgb, face = leaning(angle_deg)
    assert is_black(streetveil.redact(rounded(rgb), style="solid", shape=shape, threshold=0.6), face)


def test_each_of_a_pair_of_lenses_is_turned_about_its_own_middle():
    (left, left_face), (right, right_face) = leaning(180), leaning(200)
    rgb = streetveil.redact(np.hstack([rounded(left), rounded(right)]), style="solid", threshold=0.6)
    assert (is_black(rgb, left_face), is_black(rgb[:, 480:], right_face)) == (True, True)


def test_fisheye_lens_raises_the_score_of_a_leaning_face():
    rgb, _ = leaning(120)
    scores = {
        lens: max((face.score for face in streetveil.detect(rgb, classes="face", lens=lens)), default=0)
        for lens in ("plain", "fisheye")
    }
    assert scores["fisheye"] > max(scores["plain"], 0.9)


@pytest.mark.parametrize(("angle_deg", "off_px"), [(0, 0), (100, 60), (180, 110), (290, 110)])
def test_the_operator_under_a_panorama_is_covered(angle_deg, off_px):
    ground = np.full((800, 800, 3), 150, np.uint8)
    is_face = np.zeros((800, 800), np.uint8)
    (pixels, box) = portrait(130)
    left, top = np.rint([400, 400 + off_px] - (box[:2] + box[2:]) / 2).astype(int)
    part = ground[top : top + len(pixels), left : left + pixels.shape[1]]
    part[:] = pixels[: len(part)]
    cv2.ellipse(is_face, (400, 400 + off_px), (60, 72), 0, 0, 360, 1, -1)
    bearings, from_nadir = np.meshgrid(np.linspace(-np.pi, np.pi, 3072), np.linspace(np.pi, 0, 1536))
    radii, bearings = 330 * np.tan(np.minimum(from_nadir, 1.5)), bearings + np.radians(angle_deg)
    x, y = (400 + radii * np.sin(bearings)).astype(np.float32), (400 - radii * np.cos(bearings)).astype(np.float32)
    panorama = cv2.remap(ground, x, y, cv2.INTER_LINEAR, borderValue=(150,) * 3)
    is_black_now = streetveil.redact(panorama, style="solid").max(-1) == 0
    assert is_black_now[cv2.remap(is_face, x, y, cv2.INTER_NEAREST) > 0].mean() > 0.98
    assert not is_black_now[:900].any()
