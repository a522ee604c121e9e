"""Capture runs of records alone, with boxes worked out by trigonometry of their own."""

import hashlib
import math

import numpy as np
from model_directories import get_uncalibrated_model

from streetveil.geometry.candidates import Candidates
from streetveil.jobs.associating import is_linkable, plan_runs
from streetveil.jobs.settings import Settings
from streetveil.poses.merging import Locator
from streetveil.protos import records_pb2 as records
from streetveil.protos.columns import set_candidates
from streetveil.redaction.planning import plan_frame

WIDTH, HEIGHT, FOCAL_PX = 8000, 4000, 3000
FACE, PLATE = 0, 1
SIZES_M = {FACE: (0.16, 0.21), PLATE: (0.52, 0.13)}
PROJECTIONS = records.PROJECTION_EQUIRECTANGULAR, records.PROJECTION_PINHOLE, records.PROJECTION_FISHEYE


def surveyed(number, spacing_m=4, interval_s=0.5, heading=0, projection=PROJECTIONS[0], **fields):
    """The pose of one frame of a camera that goes north."""
    lens = records.Lens(projection=projection, focal_x_px=None if projection == PROJECTIONS[0] else FOCAL_PX)
    given = {"east_m": 0, "north_m": number * spacing_m, "altitude_m": 2, "time_s": number * interval_s}
    angles = {"heading_deg": heading, "pitch_deg": 0, "roll_deg": 0, "is_surveyed": True}
    return records.Pose(lens=lens, **given | angles | fields)


def box_of(point, pose, kind=FACE):
    east, north, up = np.array(point) - (pose.east_m, pose.north_m, pose.altitude_m)
    turn = math.radians(pose.heading_deg)
    right, ahead = east * math.cos(turn) - north * math.sin(turn), east * math.sin(turn) + north * math.cos(turn)
    bearing, rise = math.atan2(right, ahead), math.atan2(up, math.hypot(right, ahead))
    half_bearing, half_rise = np.array(SIZES_M[kind]) / 2 / math.hypot(right, ahead, up)

    def pixel(bearing, rise):
        if pose.lens.projection == PROJECTIONS[0]:
            return WIDTH / 2 + bearing * WIDTH / math.tau, HEIGHT / 2 - rise * WIDTH / math.tau
        x, y, z = math.cos(rise) * math.sin(bearing), -math.sin(rise), math.cos(rise) * math.cos(bearing)
        scale = 1 / z if pose.lens.projection == PROJECTIONS[1] else math.acos(z) / math.hypot(x, y)
        return WIDTH / 2 + FOCAL_PX * x * scale, HEIGHT / 2 + FOCAL_PX * y * scale

    return (*pixel(bearing - half_bearing, rise + half_rise), *pixel(bearing + half_bearing, rise - half_rise))


def frame_of(number, pose, candidates, folder="run"):
    """`candidates` are (box, score) or (box, score, kind)."""
    name = f"{number}.jpg".encode()
    path = f"/{folder}/".encode() + name
    source = records.Source(path=path, name=name, index=number, digest=hashlib.sha256(path).hexdigest())
    frame = records.Frame(source=source, model_id="test", pose=pose)
    page = frame.pages.add(width=WIDTH, height=HEIGHT, orientation=1, wraps=pose.lens.projection == PROJECTIONS[0])
    boxes, scores, kinds = ([(*one, FACE)[column] for one in candidates] for column in range(3))
    set_candidates(page, Candidates(np.array(boxes, float).reshape(-1, 4), np.array(scores), np.array(kinds)))
    Locator().settle(frame)
    return frame


def watching(path, scores, kind=FACE, **pose_options):
    """A frame for each score of one object, with no candidate for None; and the object's true boxes."""
    poses = [surveyed(number, **pose_options) for number in range(len(scores))]
    boxes = [box_of(path(pose.time_s) if callable(path) else path, pose, kind) for pose in poses]
    seen = [[(box, score, kind)] if score else [] for box, score in zip(boxes, scores, strict=True)]
    return [frame_of(number, *pair) for number, pair in enumerate(zip(poses, seen, strict=True))], boxes


class MemoryWork:
    def __init__(self, frames):
        self._frames = {frame.source.digest: frame for frame in frames}

    def load_frame(self, _model_id, digest):
        return self._frames.get(digest)


def planned(frames, chunk_frames=256, **settings):
    """Plans in the order of the frames' indices."""
    policy = Settings(**{"model": get_uncalibrated_model(), **settings}).policy
    linkable = [frame for frame in frames if is_linkable(frame, policy)]
    plans = [plan_frame(frame, policy) for frame in frames if not is_linkable(frame, policy)]
    plans += plan_runs(linkable, policy, MemoryWork(frames), chunk_frames)
    return sorted(plans, key=lambda plan: plan.frame.source.index)


def reasons(plan):
    return [records.Reason.Name(region.reason).removeprefix("REASON_").lower() for region in plan.regions]


def covers(regions, box):
    left, top, right, bottom = box
    corners = [(x % WIDTH, y) for x in (left, right) for y in (top, bottom)]
    return all(any(r.left <= x <= r.right and r.top <= y <= r.bottom for r in regions) for x, y in corners)
