import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from model_directories import get_uncalibrated_model
from streets import (
    FACE,
    PLATE,
    PROJECTIONS,
    SIZES_M,
    WIDTH,
    box_of,
    covers,
    frame_of,
    planned,
    reasons,
    surveyed,
    watching,
)

from streetveil.jobs.settings import Settings
from streetveil.protos.records_pb2 import REASON_THRESHOLD, Pose
from streetveil.redaction.planning import plan_frame

STANDING = (4, 22, 1.6)
SURE, FAINT = 0.9, 0.06


def walking(time_s):
    return 4 + 0.3 * time_s, 24 - 1.4 * time_s, 1.6


def shapes(regions):
    return sorted((region.left, region.top, region.right, region.bottom, region.score) for region in regions)


@pytest.mark.parametrize("projection", PROJECTIONS)
@pytest.mark.parametrize("path", [STANDING, walking])
def test_a_faint_candidate_is_promoted_and_one_elsewhere_is_not(projection, path):
    frames, boxes = watching(path, [FAINT, SURE, SURE, FAINT], projection=projection, heading=10)
    elsewhere = box_of((-4, 22, 1.6), frames[3].pose)
    frames[3] = frame_of(3, frames[3].pose, [(boxes[3], FAINT), (elsewhere, 0.15)])
    plans = planned(frames)
    assert list(map(reasons, plans)) == [["promoted"], ["threshold"], ["threshold"], ["promoted"]]
    assert all(covers(plan.regions, box) for plan, box in zip(plans, boxes, strict=True))


@pytest.mark.parametrize("projection", PROJECTIONS)
@pytest.mark.parametrize(
    ("path", "kind"),
    [(STANDING, FACE), (walking, FACE), ((3, 22, 0.5), PLATE), (lambda time_s: (-3, 45 - 9 * time_s, 0.5), PLATE)],
)
def test_a_frame_with_no_candidate_gets_a_fallback_on_the_object(projection, path, kind):
    frames, boxes = watching(path, [SURE, SURE, None, SURE], kind, projection=projection, heading=-5)
    plans = planned(frames)
    assert reasons(plans[2]) == ["fallback"]
    assert covers(plans[2].regions, boxes[2])
    assert len({region.identity for plan in plans for region in plan.regions} - {0}) == 1


@pytest.mark.parametrize("score", [FAINT, 0.3])
def test_a_candidate_beside_the_object_does_not_stand_in_for_it(score):
    frames, boxes = watching(STANDING, [SURE, SURE, None, SURE])
    frames[2] = frame_of(2, frames[2].pose, [(box_of((4.17, 22, 1.6), frames[2].pose), score)])
    regions = planned(frames)[2].regions
    assert covers(regions, boxes[2])
    assert len({region.identity for region in regions}) == 1 < len(regions)


def test_a_fallback_crosses_the_seam():
    frames, boxes = watching((0, -12, 1.6), [SURE, None, SURE], spacing_m=2)
    regions = planned(frames)[1].regions
    assert [(region.left == 0, region.right == WIDTH) for region in regions] in ([(1, 0), (0, 1)], [(0, 1), (1, 0)])
    assert covers(regions, boxes[1])


def test_crossing_rays_find_an_object_of_an_unusual_size(monkeypatch):
    monkeypatch.setitem(SIZES_M, PLATE, (0.34, 0.22))
    frames, boxes = watching((5, 20, 0.5), [SURE, SURE, SURE, None], PLATE)
    assert covers(planned(frames)[3].regions, boxes[3])


def test_an_uncertain_place_goes_to_review_and_is_not_painted():
    frames, boxes = watching(STANDING, [SURE, SURE, None, SURE], position_error_m=3, angle_error_deg=5)
    plan = planned(frames)[2]
    assert (len(plan.regions), len(plan.review)) == (0, 1)
    assert covers(plan.review, boxes[2])


def test_with_consumer_poses_a_near_miss_is_still_promoted():
    frames, _ = watching(STANDING, [SURE, SURE, 0.13, SURE, SURE], spacing_m=3)
    random = np.random.default_rng(0)
    for frame in frames:
        east, north = random.normal((0, frame.pose.north_m), 3)
        noisy = Pose(latitude_deg=north / 110_574, longitude_deg=9 + east / 111_319, lens=frame.pose.lens)
        frame.pose.CopyFrom(noisy)
        frame.pose.heading_deg, frame.pose.time_s = random.normal(0, 5), frame.source.index
    assert reasons(planned(frames)[2]) == ["promoted"]


@pytest.mark.parametrize("place", [(0.1, -0.6, 1.7), (0.02, -0.25, 1.4)])
def test_whoever_holds_the_camera_is_followed_however_poor_the_gps(place):
    random, frames, boxes = np.random.default_rng(0), [], []
    for number, score in enumerate([SURE, SURE, 0.1, SURE, SURE, None, SURE]):
        boxes.append(box_of(place + random.normal(0, 0.015, 3), surveyed(0)))
        east, north = random.normal((0, 5 * number), 3)
        pose = Pose(east_m=east, north_m=north, time_s=number, lens={"projection": 1})
        frames.append(frame_of(number, pose, [(boxes[-1], score)] if score else []))
    plans = planned(frames)
    assert [set(reasons(plans[number])) for number in (2, 5)] == [{"promoted"}, {"fallback"}]
    assert covers(plans[5].regions, boxes[5])
    assert len({region.identity for plan in plans for region in plan.regions}) == 1


def test_only_sure_sightings_propagate():
    frames, _ = watching(STANDING, [0.45, 0.45, FAINT, None])
    assert list(map(reasons, planned(frames))) == [["threshold"], ["threshold"], [], []]


def test_an_added_region_adds_no_more():
    """A stationary camera sees one face surely, then faintly for far longer than a sighting reaches."""
    frames, _ = watching((3, 6, 1.6), [SURE, SURE, *[0.12] * 20], spacing_m=0, interval_s=0.1)
    assert [len(plan.regions) for plan in planned(frames)] == [1] * 10 + [0] * 12


def test_a_plate_that_has_been_passed_is_not_painted_from_behind():
    frames, _ = watching((3, 10, 0.5), [SURE, SURE, None, None, None], PLATE, spacing_m=6)
    assert [(len(plan.regions), len(plan.review)) for plan in planned(frames)[2:]] == [(0, 0)] * 3


def test_a_keep_region_stops_both_a_seed_and_an_addition():
    frames, _ = watching(STANDING, [SURE, FAINT])
    assert list(map(reasons, planned(frames))) == [["threshold"], ["promoted"]]
    assert list(map(reasons, planned(frames, keep=["0.jpg:0,0,100%,100%"]))) == [[], []]
    frames, _ = watching(STANDING, [SURE, SURE, None, SURE])
    assert not planned(frames, keep=["2.jpg:0,0,100%,100%"])[2].regions


def test_single_view_and_other_classes_add_nothing():
    frames, _ = watching(STANDING, [SURE, FAINT])
    assert reasons(planned(frames, single_view=True)[1]) == reasons(planned(frames, classes="plate")[1]) == []


def test_the_cameras_of_a_rig_share_their_sightings():
    """Ahead in the first camera, and then only in the one that looks right."""
    frames = []
    for number, (station, (camera, heading)) in enumerate(itertools.product(range(4), {"a": 0, "b": 90}.items())):
        pose = surveyed(station, heading=heading, projection=PROJECTIONS[1], run="drive", camera=camera)
        score = {(0, "a"): SURE, (1, "a"): SURE, (3, "b"): FAINT}.get((station, camera))
        frames.append(frame_of(number, pose, [(box_of((5, 12, 1.6), pose), score)] if score else [], camera))
    assert reasons(planned(frames)[7]) == ["promoted"]


def crowd(count, seed=0):
    random, frames = np.random.default_rng(seed), []
    people = random.uniform((-9, -20, 1.4, -1.5), (9, 4 * count + 20, 1.8, 1.5), (count, 4))
    for number in range(count):
        pose, seen = surveyed(number), []
        escort = (3, pose.north_m + 9, 1.5)
        seen += [(box_of((0.3, -0.7, 1.7), surveyed(0)), SURE)] * (number % 50 < 20 and number % 7 > 0)
        for point in [escort, *((x, y + speed * (pose.time_s - y / 8), z) for x, y, z, speed in people)]:
            if 2 < math.dist(point, (0, pose.north_m, 2)) < 25 and (
                score := random.choice([0, FAINT, 0.3, SURE, SURE])
            ):
                seen.append((np.array(box_of(point, pose)) + random.normal(0, 0.5, 4), score))
        frames.append(frame_of(number, pose, seen))
    return frames


def test_the_result_depends_on_neither_chunk_size_nor_order():
    frames = crowd(200)
    whole = planned(frames)
    assert {"promoted", "fallback"} < {reason for plan in whole for reason in reasons(plan)}
    shuffled = [frames[at] for at in np.random.default_rng(1).permutation(len(frames))]
    for chunk_frames in (7, 64):
        assert planned(shuffled, chunk_frames) == whole


def test_two_people_have_two_identities():
    poses = list(map(surveyed, range(4)))
    frames = [
        frame_of(number, pose, [(box_of(point, pose), SURE) for point in (STANDING, (-5, 20, 1.7))[:: (-1) ** number]])
        for number, pose in enumerate(poses)
    ]
    seen = {(region.left > WIDTH / 2, region.identity) for plan in planned(frames) for region in plan.regions}
    assert len(seen) == len({identity for _, identity in seen}) == 2


def geotagged(frames):
    for frame in frames:
        frame.pose.latitude_deg, frame.pose.longitude_deg = 1 + frame.pose.north_m / 110_574, 180
        for name in ("east_m", "north_m"):
            frame.pose.ClearField(name)
    return frames


GLITCHES = {
    "no fix": lambda pose: (pose.ClearField("latitude_deg"), pose.ClearField("longitude_deg")),
    "jump": lambda pose: pose.MergeFrom(Pose(latitude_deg=-48, longitude_deg=11)),
    "pole": lambda pose: pose.MergeFrom(Pose(latitude_deg=90)),
    "antimeridian": lambda pose: pose.MergeFrom(Pose(longitude_deg=-180)),
    "stationary": lambda pose: pose.MergeFrom(Pose(latitude_deg=1)),
    "same time": lambda pose: pose.MergeFrom(Pose(time_s=0)),
    "far time": lambda pose: pose.MergeFrom(Pose(time_s=-6e10)),
    "no time": lambda pose: pose.ClearField("time_s"),
    "no heading": lambda pose: pose.ClearField("heading_deg"),
    "no altitude": lambda pose: pose.ClearField("altitude_m"),
    "straight down": lambda pose: pose.MergeFrom(Pose(pitch_deg=-90)),
    "no error": lambda pose: pose.MergeFrom(Pose(position_error_m=0, angle_error_deg=0)),
    "vast error": lambda pose: pose.MergeFrom(Pose(position_error_m=1e8, angle_error_deg=360)),
    "other camera": lambda pose: pose.MergeFrom(Pose(camera="other")),
    "wild lens": lambda pose: pose.lens.MergeFrom(type(pose.lens)(projection=2, focal_x_px=1, k1=-10, k2=10)),
    "missing depth": lambda pose: pose.MergeFrom(Pose(depth_path=b"/no/such/file.png")),
}


@pytest.mark.filterwarnings("error")
@given(
    st.lists(st.tuples(st.sampled_from(sorted(GLITCHES)), st.sets(st.integers(0, 7)) | st.just(range(8))), max_size=4)
)
def test_no_glitch_loses_a_single_view_region(glitches):
    frames = geotagged(crowd(8))
    for glitch, numbers in glitches:
        for number in numbers:
            GLITCHES[glitch](frames[number].pose)
    for frame, plan in zip(frames, planned(frames), strict=True):
        own = [region for region in plan.regions if region.reason == REASON_THRESHOLD]
        assert shapes(own) == shapes(plan_frame(frame, Settings(model=get_uncalibrated_model()).policy).regions)


@pytest.mark.parametrize(
    ("glitch", "numbers"),
    [
        ("jump", [2]),
        ("no time", [2]),
        ("no time", range(5)),
        ("same time", range(5)),
        ("no heading", range(5)),
        ("antimeridian", [1, 3]),
        ("missing depth", range(5)),
    ],
)
def test_a_glitch_is_mended_well_enough_to_promote(glitch, numbers):
    frames = geotagged(watching(STANDING, [SURE, SURE, 0.1, SURE, SURE])[0])
    for number in numbers:
        GLITCHES[glitch](frames[number].pose)
    assert reasons(planned(frames)[2]) == ["promoted"]


def test_gaps_in_time_and_place_and_other_cameras_start_new_runs():
    poses = [surveyed(number) for number in range(9)]
    for pose in poses[2:]:
        pose.time_s += 100
    for pose in poses[4:]:
        pose.north_m += 500
    poses[6].camera = poses[7].camera = "Acme"
    poses[8].time_s += 100
    plans = planned([frame_of(number, pose, []) for number, pose in enumerate(poses)])
    names = ["/run #1"] * 2 + ["/run #2"] * 2 + ["/run #3"] * 2 + ["/run, Acme #1"] * 2 + [""]
    assert [plan.frame.view.run for plan in plans] == names
    assert "no other picture" in plans[8].frame.pose.note


@pytest.mark.parametrize("camera_yaw", [0, 90])
def test_heading_comes_from_the_track_and_stays_through_a_stop(camera_yaw):
    places = [0, 4, 8, 12, *[16] * 12]
    poses = [Pose(east_m=-at, north_m=-at, time_s=number, lens={"projection": 1}) for number, at in enumerate(places)]
    plans = planned([frame_of(number, pose, []) for number, pose in enumerate(poses)], camera_yaw=camera_yaw)
    assert [plan.frame.view.heading_deg for plan in plans] == pytest.approx([225 + camera_yaw] * 16, abs=0.1)


def test_frames_without_times_are_ordered_by_the_number_in_their_names():
    frames = [frame_of(number, surveyed(number, time_s=None), []) for number in range(8, 13)]
    for frame in frames:
        frame.source.index = sorted(str(number) for number in range(8, 13)).index(str(frame.source.index))
    numbers = {plan.frame.source.name: plan.frame.view.number for plan in planned(frames)}
    assert numbers == {f"{number}.jpg".encode(): number - 8 for number in range(8, 13)}
