"""Which video frames may skip the orientation estimate."""

import av
import cv2
import numpy as np
import pytest
from samples import astronaut

from streetveil.jobs.settings import Settings
from streetveil.jobs.videos.orientation import PROBE_INTERVAL_FRAMES, FinderSelector
from streetveil.protos.records_pb2 import Page
from streetveil.video.pixels import small_grey

SIDE_PX = 256


def make_frame(quarter_turns=0):
    return np.ascontiguousarray(np.rot90(cv2.resize(astronaut(), (SIDE_PX, SIDE_PX)), quarter_turns))


def list_estimate_flags(images, first_number=0):
    page = Page(width=SIDE_PX, height=SIDE_PX, orientation=1)
    selector = FinderSelector(Settings(workers=1).model_choice().load().finder, page)
    frames = enumerate(map(av.VideoFrame.from_ndarray, images), first_number)
    finders = [selector.select_finder(number, frame, small_grey(frame, page)) for number, frame in frames]
    return [finder.estimates_orientation for finder in finders]


def test_upright_frames_skip_the_estimate():
    assert list_estimate_flags([make_frame()] * 3, first_number=77) == [False] * 3


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_frames_are_all_estimated(quarter_turns):
    assert list_estimate_flags([make_frame(quarter_turns)] * 3) == [True] * 3


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotation_between_probes_is_estimated_from_its_first_frame(quarter_turns):
    images = [make_frame()] * 2 + [make_frame(quarter_turns)] * PROBE_INTERVAL_FRAMES
    assert list_estimate_flags(images) == [False] * 2 + [True] * PROBE_INTERVAL_FRAMES


def test_blank_frame_does_not_decide_for_later_frames():
    assert list_estimate_flags([np.full((SIDE_PX, SIDE_PX, 3), 90, np.uint8)] * 2) == [True] * 2
