"""Which frames count as similar to an examined frame."""

import av
import numpy as np
import pytest
from clips import scenery
from hypothesis import given
from hypothesis import strategies as st
from samples import portrait

from streetveil.video.similarity import compute_frame_signature, is_frame_similar


def compare_frames(rgb, examined_rgb, pixel_format="yuv420p"):
    frames = (av.VideoFrame.from_ndarray(pixels).reformat(format=pixel_format) for pixels in (rgb, examined_rgb))
    return is_frame_similar(*map(compute_frame_signature, frames))


def paste_face(rgb, left, top, width_px=8):
    pixels, box = portrait(width_px)
    face = pixels[round(box[1]) : round(box[3]), round(box[0]) : round(box[2])]
    rgb = rgb.copy()
    rgb[top : top + face.shape[0], left : left + face.shape[1]] = face
    return rgb


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "gray", "rgb24"])
def test_8_px_face_in_1080p_frame_is_dissimilar(pixel_format):
    background = scenery((1920, 1080))
    assert compare_frames(background, background, pixel_format)
    assert not compare_frames(paste_face(background, 1201, 703), background, pixel_format)


@given(st.integers(0, 152), st.integers(0, 85), st.integers(0, 255))
def test_8_px_face_is_dissimilar_at_any_position_and_background_level(left, top, level):
    background = np.full((97, 161, 3), level, np.uint8)
    assert not compare_frames(paste_face(background, left, top), background)


def test_face_in_dark_frame_is_dissimilar():
    background = scenery()
    assert not compare_frames(paste_face(background, 60, 40, 16) // 6, background // 6)


def test_change_of_colour_at_equal_luma_is_dissimilar():
    background = np.full((96, 160, 3), 128, np.uint8)
    tinted = background.copy()
    tinted[40:48, 60:68] = 170, 115, 85
    assert not compare_frames(tinted, background)


def test_sensor_noise_is_similar():
    background = scenery((640, 360)) // 2 + 100
    noise = np.random.default_rng(0).normal(0, 4, (2, 360, 640, 1))
    assert compare_frames(*(background + noise).round().astype(np.uint8))


def test_frame_of_another_size_is_dissimilar():
    assert not compare_frames(np.zeros((96, 160, 3), np.uint8), np.zeros((48, 80, 3), np.uint8))
