"""Between pixels and rays. A camera's axes are right, down and forward."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.geometry.columns import Columns
from streetveil.geometry.world import Floats, lengths

EQUIRECTANGULAR, PINHOLE, FISHEYE = 1, 2, 3
"""The numbers of the records' Projection."""

_NEWTON_STEPS = 10
_WIDEST_PINHOLE_RAD, _WIDEST_FISHEYE_RAD = np.radians(85), np.radians(170)


@dataclass(frozen=True)
class Cameras(Columns):
    """One camera for each row of the points or rays that it is given."""

    projection: NDArray[np.intp]
    focal_px: Floats
    """(n, 2): pixels a radian at the centre, across and down."""
    centre_px: Floats
    distortion: Floats
    """(n, 2): k1 and k2. A radius r, the tangent or in a fisheye the angle, is drawn at r (1 + k1 r^2 + k2 r^4)."""

    def rays(self, pixels: Floats) -> Floats:
        plane, on_sphere = (pixels - self.centre_px) / self.focal_px, self.projection == EQUIRECTANGULAR
        longitude, dip = plane.T
        level = np.cos(dip)
        rays = np.column_stack([level * np.sin(longitude), np.sin(dip), level * np.cos(longitude)])
        if on_sphere.all():
            return rays

        lenses, plane = self[~on_sphere], plane[~on_sphere]
        drawn = np.maximum(lengths(plane), 1e-12)
        radius = lenses._undistorted(drawn)
        angle = np.where(lenses.projection == PINHOLE, np.arctan(radius), radius)
        rays[~on_sphere] = np.column_stack([plane * (np.sin(angle) / drawn)[:, None], np.cos(angle)])
        return rays

    def pixels(self, rays: Floats) -> Floats:
        """NaN for a ray that the lens can't draw. Others may lie outside the picture."""
        x, y, z = rays.T
        on_sphere = np.column_stack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
        if (self.projection == EQUIRECTANGULAR).all():
            return np.asarray(self.centre_px + on_sphere * self.focal_px)
        aside = np.maximum(np.hypot(x, y), 1e-12)
        angle = np.arctan2(aside, z)
        radius = np.where(self.projection == PINHOLE, np.tan(np.minimum(angle, _WIDEST_PINHOLE_RAD)), angle)
        drawn = np.where(radius < self._widest_radius(), self._distorted(radius), np.nan)
        through_lens = rays[:, :2] * (drawn / aside)[:, None]
        plane = np.where((self.projection == EQUIRECTANGULAR)[:, None], on_sphere, through_lens)
        return self.centre_px + plane * self.focal_px

    def bounds(self, middles: Floats, outlines: Floats) -> Boxes:
        """The boxes around (n, points, 3) outlines. On a sphere a box may run on past the seam, or span a pole."""
        points = np.stack([self.pixels(outline) for outline in outlines.swapaxes(0, 1)], 1)
        middle, turn_px = self.pixels(middles), 2 * np.pi * self.focal_px[:, :1]
        on_sphere = self.projection == EQUIRECTANGULAR
        points[on_sphere, :, 0] -= (np.round((points[..., 0] - middle[:, :1]) / turn_px) * turn_px)[on_sphere]
        boxes = np.hstack([np.fmin.reduce(points, 1), np.fmax.reduce(points, 1)])

        at_pole = on_sphere & (boxes[:, 2] - boxes[:, 0] > turn_px[:, 0] / 2)
        whole = np.tile(self.centre_px, 2) + np.tile(self.focal_px, 2) * np.pi * [-1, -0.5, 1, 0.5]
        is_nadir = middles[:, 1] > 0
        return np.where(np.column_stack([at_pole, at_pole & ~is_nadir, at_pole, at_pole & is_nadir]), whole, boxes)

    def _distorted(self, radius: Floats) -> Floats:
        k1, k2 = self.distortion.T
        return np.asarray(radius * (1 + radius**2 * (k1 + k2 * radius**2)))

    def _undistorted(self, drawn: Floats) -> Floats:
        if not self.distortion.any():
            return np.minimum(drawn, self._widest_radius())
        (k1, k2), low, high = self.distortion.T, np.zeros_like(drawn), self._widest_radius()
        radius = np.where(drawn < high, drawn, np.where(self.distortion.any(1), high / 2, high))
        for _ in range(_NEWTON_STEPS):
            excess = self._distorted(radius) - drawn
            low, high = np.where(excess <= 0, radius, low), np.where(excess > 0, radius, high)
            newton = radius - excess / np.maximum(1 + radius**2 * (3 * k1 + 5 * k2 * radius**2), 1e-9)
            radius = np.where((low <= newton) & (newton <= high), newton, (low + high) / 2)
        return radius

    def _widest_radius(self) -> Floats:
        """Past its first turning point, a distortion polynomial would draw what is outside the view back into it."""
        k1, k2 = self.distortion.T
        discriminant = 9 * k1**2 - 20 * k2
        inverse_square = np.where(discriminant >= 0, (np.sqrt(np.abs(discriminant)) - 3 * k1) / 2, 0)
        limit = np.where(self.projection == PINHOLE, np.tan(_WIDEST_PINHOLE_RAD), _WIDEST_FISHEYE_RAD)
        return np.asarray(np.minimum(np.maximum(inverse_square, 1e-12) ** -0.5, limit))
