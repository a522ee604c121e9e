"""One pose for a picture from all that speaks of it: a table beats its own tags, which beat a track."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from streetveil.poses.embedded import GUESSED_LENS_ERROR_DEG
from streetveil.poses.gpx import Track
from streetveil.protos.records_pb2 import PROJECTION_EQUIRECTANGULAR, PROJECTION_PINHOLE, Frame, Lens, Page, Pose

_POSITION = ("latitude_deg", "longitude_deg", "east_m", "north_m", "altitude_m", "position_error_m", "is_surveyed")
# By EXIF orientation: the quarter turns clockwise that show the stored pixels upright.
_QUARTER_TURNS = {6: 1, 3: 2, 8: 3}
_WIDEST_PINHOLE_DEG = 170

type Tracks = Sequence[tuple[bytes, Track]]
"""Each with the start of the paths that it is for; the last is asked first."""


def has_position(pose: Pose) -> bool:
    return bool(pose.latitude_deg or pose.longitude_deg or pose.HasField("east_m"))


def overlay(pose: Pose, better: Pose) -> None:
    """A position is taken whole or not at all, and so is a lens that states its focal length or projection."""
    if has_position(better):
        for name in _POSITION:
            pose.ClearField(name)
    if better.HasField("heading_deg"):
        pose.heading_is_magnetic = False
    if better.HasField("time_s"):
        pose.time_lacks_zone = False
    lens, before = better.lens, pose.lens.projection
    is_sphere, was_sphere = (one == PROJECTION_EQUIRECTANGULAR for one in (lens.projection, before))
    states_focal = lens.HasField("focal_x_px") or lens.HasField("fov_deg")
    if states_focal or (lens.projection and is_sphere != was_sphere):
        pose.ClearField("lens")
        # An untagged picture whose edges match is taken for a sphere until a pose file gives its lens.
        is_narrow = lens.HasField("focal_x_px") or 0 < lens.fov_deg < _WIDEST_PINHOLE_DEG
        pose.lens.projection = PROJECTION_PINHOLE if was_sphere and is_narrow else before
    origin = better.origin if has_position(better) or better.run or not pose.origin else pose.origin
    pose.MergeFrom(better)
    pose.origin = origin


@dataclass(frozen=True)
class Locator:
    tracks: Tracks = ()
    clock_offset_s: float | None = None

    def settle(self, frame: Frame) -> None:
        """Leaves in `frame.pose` all that is known, with a whole lens for the upright picture."""
        pose = frame.pose
        overlay(pose, frame.source.pose)
        frame.source.ClearField("pose")
        _complete_lens(pose, frame.pages[0])
        if not has_position(pose):
            self._follow_track(pose, frame.source.path)

    def _follow_track(self, pose: Pose, path: bytes) -> None:
        tracks = [track for start, track in reversed(self.tracks) if path.startswith(start)]
        positions = (track.position_at(pose.time_s + (self.clock_offset_s or 0)) for track in tracks)
        if not tracks:
            return
        if not pose.HasField("time_s"):
            pose.note = "no time to look up in the GPX track"
        elif position := next(filter(None, positions), None):
            pose.latitude_deg, pose.longitude_deg = position
            if pose.time_lacks_zone and self.clock_offset_s is None:
                pose.note = "the camera's time names no zone, and was taken as UTC; if it isn't, give --clock-offset"
        else:
            pose.note = "taken outside the GPX track's times; if the camera's clock isn't UTC, give --clock-offset"


def _complete_lens(pose: Pose, page: Page) -> None:
    lens = pose.lens
    if lens.HasField("stored_width_px"):
        _turn_upright(pose, page)
    if not lens.HasField("focal_x_px"):
        lens.focal_x_px = _focal_px(lens, page.width)
        if not lens.fov_deg and lens.projection != PROJECTION_EQUIRECTANGULAR:
            lens.error_deg = GUESSED_LENS_ERROR_DEG
    for name, usual in (
        ("focal_y_px", lens.focal_x_px),
        ("centre_x_px", page.width / 2),
        ("centre_y_px", page.height / 2),
    ):
        if not lens.HasField(name):
            setattr(lens, name, usual)


def _focal_px(lens: Lens, width: int) -> float:
    if lens.projection == PROJECTION_PINHOLE:
        return width / 2 / math.tan(math.radians(min(lens.fov_deg or 90, _WIDEST_PINHOLE_DEG)) / 2)
    return width / math.radians(lens.fov_deg or (360 if lens.projection == PROJECTION_EQUIRECTANGULAR else 180))


def _turn_upright(pose: Pose, page: Page) -> None:
    lens, turns = pose.lens, _QUARTER_TURNS.get(page.orientation, 0)
    width, height = (page.height, page.width) if turns % 2 else (page.width, page.height)
    scale = width / lens.stored_width_px
    focal = (lens.focal_x_px * scale, lens.focal_y_px * scale)
    (x, y) = (lens.centre_x_px * scale, lens.centre_y_px * scale)
    for _ in range(turns):
        focal, (x, y), (width, height) = focal[::-1], (height - y, x), (height, width)
    (lens.focal_x_px, lens.focal_y_px), lens.centre_x_px, lens.centre_y_px = focal, x, y
    pose.roll_deg -= 90 * turns
    lens.ClearField("stored_width_px")
