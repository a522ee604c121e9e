"""The tracker on records alone."""

import io

import cv2
import numpy as np
import pytest
from clips import scenery
from hypothesis import given
from hypothesis import strategies as st

from streetveil.tracking.filling import Tracked
from streetveil.tracking.linking import Sightings
from streetveil.tracking.motion import measure
from streetveil.tracking.pacing import Pacing
from streetveil.tracking.shots import Shots
from streetveil.tracking.tracker import track


def tracked(rows, count, cuts=(), seam_px=None, shifts=0, batch_frames=1000, chunk_frames=256):
    """Each row is a frame, a box, a score and perhaps a step."""
    rows = sorted(rows, key=lambda row: row[0])
    frames, scores = np.array([row[0] for row in rows], int), np.array([row[2] for row in rows], np.float32)
    boxes = np.array([row[1] for row in rows], float).reshape(-1, 4)
    steps = np.array([row[3] if row[3:] else (0, 0) for row in rows], np.float32).reshape(-1, 2)
    seen = Sightings(frames, boxes, scores, 0 * frames, scores >= 0.2, scores >= 0.5, steps)
    motions = np.zeros((count, 3), np.float32)
    motions[:, :2], motions[np.array(cuts, int) - 1, 2] = shifts, 1
    batches = [seen[frames // batch_frames == batch] for batch in range(count // batch_frames + 1)]
    chunks = track(batches, Shots.of(motions), Pacing(30), seam_px, io.BytesIO(), chunk_frames)
    return Tracked.stacked([chunk.tracked for chunk in chunks])


def box_at(x, y=100, size=30):
    return np.array([x, y, x + size, y + size], float)


def holds(result, frame, box, margin=1e-3):
    boxes = result.boxes[result.frames == frame]
    return bool(((boxes[:, :2] <= box[:2] + margin) & (boxes[:, 2:] >= box[2:] - margin)).all(1).any())


@pytest.mark.parametrize("sure", [0, 300, 599])
def test_one_confident_sighting_covers_a_long_faint_track(sure):
    result = tracked([(n, box_at(2 * n), 0.5 if n == sure else 0.06) for n in range(600)], 600, batch_frames=100)
    assert all(holds(result, n, box_at(2 * n)) for n in range(600))
    assert (set(result.tracks), np.flatnonzero(result.is_confident).tolist()) == ({0}, [sure])


def test_a_track_that_is_never_confident_is_left():
    result = tracked([(n, box_at(x), score) for n in range(40) for x, score in ((0, 0.19), (300, 0.9))], 40)
    assert result.boxes[:, 0].min() > 250


@given(st.floats(-40, 40), st.floats(-10, 10), st.sets(st.integers(0, 39), max_size=12))
def test_steady_motion_is_covered_whichever_frames_are_missed(speed, climb, missed):
    missed -= {3, 4, 36}
    path = [box_at(speed * n, climb * n) for n in range(40)]
    result = tracked([(n, path[n], 0.9) for n in range(40) if n not in missed], 40)
    assert all(holds(result, n, path[n]) for n in range(40))


@pytest.mark.parametrize("every", [1, 3])
def test_a_weak_box_on_a_part_does_not_lose_the_whole(every):
    path = [box_at(7 * n, size=40) for n in range(40)]
    rows = [(n, path[n] - [0, 12, 0, 25], 0.37) if 9 <= n < 15 else (n, path[n], 0.95) for n in range(0, 40, every)]
    result = tracked(rows, 40)
    assert all(holds(result, n, path[n]) for n in range(40))


def test_cover_ends_some_frames_from_the_track():
    frames = tracked([(n, box_at(5 * n), 0.9) for n in range(50, 70)], 120).frames
    assert frames.tolist() == list(range(38, 82))


def test_cover_stops_at_a_cut_and_no_track_crosses_it():
    result = tracked([(n, box_at(50), 0.9 if n < 30 else 0.1) for n in range(22, 50)], 60, cuts=[20, 30])
    assert result.frames.tolist() == list(range(20, 30))


def test_a_track_goes_round_the_seam():
    path = [box_at((900 + 15 * n) % 1000) for n in range(160)]
    result = tracked(
        [(n, path[n], 0.9 if n == 0 else 0.1, (15, 0)) for n in range(160) if n not in (6, 7)], 160, seam_px=1000
    )
    assert all(holds(result, n, path[n]) or holds(result, n, path[n] + [1000, 0] * 2) for n in range(160))
    assert (result.boxes[:, 2] - result.boxes[:, 0]).max() < 60


def test_a_gap_follows_the_cameras_shake():
    shifts = np.zeros((30, 2))
    shifts[[11, 13]] = [[0, 25], [0, -25]]
    result = tracked([(n, box_at(50), 0.9) for n in range(30) if not 10 < n < 16], 30, shifts=shifts)
    assert holds(result, 12, box_at(50, 125))


def test_a_small_fast_object_is_linked_by_its_measured_steps():
    result = tracked([(n, box_at(40 * n, size=10), 0.9 if n == 19 else 0.1, (40, 0)) for n in range(20)], 20)
    assert all(holds(result, n, box_at(40 * n, size=10)) for n in range(20))


def test_gaps_leave_room_for_a_bowed_path():
    path = [box_at(200 + 80 * np.sin(n / 8), 200 + 80 * np.cos(n / 8)) for n in range(61)]
    result = tracked([(n, path[n], 0.9) for n in range(0, 61, 5)], 61)
    assert all(holds(result, n, path[n], margin=2) for n in range(61))


@given(st.integers(0, 1000), st.integers(1, 200), st.integers(7, 200), st.sampled_from([1, 3]))
def test_batches_and_chunks_change_nothing_and_every_confident_box_is_held(seed, batch_frames, chunk_frames, every):
    random = np.random.default_rng(seed)
    rows = [
        (int(n) // every * every, box_at(*random.uniform(0, 120, 2), random.uniform(20, 40)), random.uniform(0.05, 0.7))
        for n in random.integers(0, 200, 90)
    ]
    whole = tracked(rows, 200, [77])
    parts = tracked(rows, 200, [77], batch_frames=batch_frames, chunk_frames=chunk_frames)
    assert all(
        np.array_equal(one, other) for one, other in zip(vars(whole).values(), vars(parts).values(), strict=True)
    )
    assert all(holds(whole, frame, box) for frame, box, score in rows if score > 0.201)


def grey(seed=0):
    return cv2.GaussianBlur(scenery((320, 192), seed)[..., 0], (0, 0), 2)


@pytest.mark.parametrize("wraps", [False, True])
def test_motion_is_measured_in_the_pictures_own_pixels(wraps):
    boxes = np.array([box_at(625 if wraps else 300, 180)])
    motion = measure(grey(), np.roll(grey(), (-3, 5), (0, 1)), boxes, (640, 384), wraps)
    assert np.allclose([motion.shift, *motion.steps], [10, -6], atol=0.7)


@pytest.mark.parametrize(
    ("frames", "cuts"),
    [
        ([grey()] * 8 + [grey(1)] * 8, [8]),
        ([grey()] * 8 + [0 * grey()] * 8, [8]),
        ([grey()] * 8 + [grey() // 2] * 8, []),
        ([grey()] * 8 + [0 * grey() + 255] + [grey()] * 8, []),
        ([grey()] * 4 + [grey(seed) for seed in range(8)] + [grey(7)] * 4, []),
        ([0 * grey() + 99] * 8 + [np.pad(grey()[:60, :60], ((0, 132), (0, 260)), constant_values=99)] * 8, []),
    ],
    ids=["cut", "to black", "lights dimmed", "flash", "whip pan", "something enters"],
)
def test_only_a_new_scene_is_a_cut(frames, cuts):
    motions = [
        measure(one, other, np.empty((0, 4)), (320, 192), False)
        for one, other in zip(frames, [*frames[1:], frames[-1]], strict=True)
    ]
    assert Shots.of(np.array([(*motion.shift, motion.change) for motion in motions])).cuts().tolist() == cuts
