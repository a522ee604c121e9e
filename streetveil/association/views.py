"""Consecutive frames of a run, as columns."""

import dataclasses
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streetveil.association.fixes import VIEW_COLUMNS
from streetveil.geometry.attitudes import rotations
from streetveil.geometry.boxes import Indices
from streetveil.geometry.cameras import Cameras
from streetveil.geometry.world import Floats, across_and_above
from streetveil.protos.records_pb2 import Frame

_LONGEST_LINK_S = 20
# Without altitudes the ground is taken as level, which a hill between two frames makes wrong.
_HEIGHT_ERROR_SHARE = 0.15
_MOST_ANGLE_ERROR_RAD, _SWAY_RAD = 0.7, 0.05

_VIEW = operator.attrgetter("number", *VIEW_COLUMNS)
_LENS = operator.attrgetter("projection", "focal_x_px", "focal_y_px", "centre_x_px", "centre_y_px", "k1", "k2")


@dataclass(frozen=True)
class Views:
    number: Indices
    leg: Floats
    time_s: Floats
    place: Floats
    to_world: Floats
    position_error_m: Floats
    angle_errors_rad: Floats
    """(n, 2): of the heading and of the tilt."""
    cameras: Cameras
    size_px: Floats
    stride: int
    """How many frames it takes for one camera to come round again."""

    @staticmethod
    def of(frames: Sequence[Frame]) -> Views:
        view = np.array([_VIEW(frame.view) for frame in frames])
        lens = np.array([_LENS(frame.pose.lens) for frame in frames])
        return Views(
            number=view[:, 0].astype(np.intp),
            leg=view[:, 1],
            time_s=view[:, 2],
            place=view[:, 3:6],
            to_world=rotations(view[:, 6:9]),
            position_error_m=view[:, 9],
            angle_errors_rad=np.minimum(np.radians(view[:, 10:]), _MOST_ANGLE_ERROR_RAD),
            cameras=Cameras(lens[:, 0].astype(np.intp), lens[:, 1:3], lens[:, 3:5], lens[:, 5:]),
            size_px=np.array([(frame.pages[0].width, frame.pages[0].height) for frame in frames], np.float64),
            stride=frames[0].view.cameras,
        )

    def held_still(self) -> Views:
        """The same pictures in the camera's own frame, which only sways."""
        return dataclasses.replace(
            self,
            place=np.zeros_like(self.place),
            to_world=rotations(np.zeros_like(self.place)),
            position_error_m=np.zeros_like(self.position_error_m),
            angle_errors_rad=np.full_like(self.angle_errors_rad, _SWAY_RAD),
        )

    def neighbours(self, views: Indices, offset: int) -> tuple[Indices, Indices, Floats]:
        """The rows of `views` that have a neighbour this many frames on, those neighbours, and the seconds to them."""
        others = (views + offset).clip(0, len(self.leg) - 1)
        seconds = self.time_s[others] - self.time_s[views]
        is_linked = (self.number[others] == self.number[views] + offset) & (self.leg[others] == self.leg[views])
        (rows,) = np.nonzero(is_linked & (np.abs(seconds) <= _LONGEST_LINK_S))
        return rows, others[rows], seconds[rows]

    def in_world(self, views: Indices, rays: Floats) -> Floats:
        return np.einsum("nij,nj->ni", self.to_world[views], rays)  # type: ignore[no-any-return]

    def in_camera(self, views: Indices, rays: Floats) -> Floats:
        return np.einsum("nij,n...i->n...j", self.to_world[views], rays)  # type: ignore[no-any-return]

    def covariances(self, views: Indices, rays: Floats, range_m: Floats, along_m: Floats, aside_m: Floats) -> Floats:
        """Of points seen from these views: the pose's errors, and the point's own along and aside from its ray."""
        across, above = across_and_above(rays)
        errors_m = np.column_stack(
            [along_m, np.hypot(self.angle_errors_rad[views] * range_m[:, None], aside_m[:, None])]
        )
        axes = np.stack([rays, across, above], 2) * errors_m[:, None]
        of_place = self.position_error_m[views, None, None] ** 2 * np.diag([1, 1, _HEIGHT_ERROR_SHARE**2])
        return np.asarray(axes @ axes.swapaxes(1, 2) + of_place)
