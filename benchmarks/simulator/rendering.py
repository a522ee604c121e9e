"""Draws the street as a level camera sees it: the band of a panorama that holds its people and cars.

It shares no geometry with streetveil, so that a wrong convention there can't cancel out here.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.simulator.street import FACADE_HEIGHT_M, HALF_WIDTH_M, Quad, Street, Vector
from benchmarks.simulator.textures import FACADE_PX_A_METRE, Pixels
from streetveil.evaluation.slices import LEAST_WIDTH_PX
from streetveil.geometry.boxes import Box

_TOP_DEG, _BOTTOM_DEG = 10, -35
_FURTHEST_M = 150
_SKY, _ROAD = (205, 220, 240), (96, 96, 99)
_VISIBLE_FROM_SHARE = 0.7


class Shown(NamedTuple):
    subject: int
    box: Box
    """Of the part that is in sight."""
    behind_glass: bool


class Rendered(NamedTuple):
    rgb: Pixels
    range_m: NDArray[np.float32]
    """To the first surface, glass included."""
    shown: list[Shown]
    """The faces and plates that are mostly in sight, and large enough to count."""


@dataclass
class _Canvas:
    rgb: Pixels
    solid_m: NDArray[np.float32]
    range_m: NDArray[np.float32]
    subject: NDArray[np.int16]


class Renderer:
    def __init__(self, street: Street, width: int, eye_height_m: float) -> None:
        self.street, self.width, self._px_a_rad = street, width, width / (2 * np.pi)
        self.top = round(width / 4 - np.radians(_TOP_DEG) * self._px_a_rad)
        self.height = round(np.radians(_TOP_DEG - _BOTTOM_DEG) * self._px_a_rad) // 16 * 16
        x, y, z = self._rays(0, 0, width, self.height)
        wall_m, road_m = HALF_WIDTH_M / np.abs(x), np.where(z < 0, eye_height_m / np.abs(z), np.inf)
        self._is_wall = (wall_m < road_m) & (eye_height_m + z * wall_m < FACADE_HEIGHT_M) & (wall_m < _FURTHEST_M)
        self._range_m = np.minimum(np.minimum(wall_m, road_m), _FURTHEST_M).astype(np.float32)
        self._along_px = ((y * wall_m + np.sign(x) * 170) * FACADE_PX_A_METRE).astype(np.float32)
        self._down_px = ((FACADE_HEIGHT_M - eye_height_m - z * wall_m) * FACADE_PX_A_METRE).astype(np.float32)
        self._plain = np.where((z < 0)[..., None], np.array(_ROAD, np.uint8), np.array(_SKY, np.uint8))

    def __call__(self, time_s: float, eye: Vector) -> Rendered:
        """The middle of the picture looks north."""
        along_px = (self._along_px + np.float32(eye[1] * FACADE_PX_A_METRE)) % self.street.facades.shape[1]
        walls = cv2.remap(self.street.facades, along_px, self._down_px, cv2.INTER_LINEAR)
        rgb = np.asarray(cv2.copyTo(walls, self._is_wall.view(np.uint8), self._plain.copy()), np.uint8)
        canvas = _Canvas(rgb, self._range_m.copy(), self._range_m.copy(), np.full(rgb.shape[:2], -1, np.int16))
        quads = [quad for quad in self.street.quads(time_s, eye) if abs(quad.top_left[1] - eye[1]) < _FURTHEST_M]
        for quad in sorted(quads, key=lambda quad: (quad.is_glass, -np.linalg.norm(quad.top_left - eye))):
            self._draw(canvas, quad, eye)
        shown = (self._shown(canvas, quad, eye) for quad in quads if quad.subject >= 0)
        return Rendered(canvas.rgb, canvas.range_m, [one for one in shown if one])

    def _rays(self, left: int, top: int, right: int, bottom: int) -> tuple[NDArray[np.float32], ...]:
        bearing = ((np.arange(left, right) + 0.5 - self.width / 2) / self._px_a_rad).astype(np.float32)
        rise = ((self.width / 4 - self.top - np.arange(top, bottom)[:, None] - 0.5) / self._px_a_rad).astype(np.float32)
        return np.broadcast_arrays(np.cos(rise) * np.sin(bearing), np.cos(rise) * np.cos(bearing), np.sin(rise))

    def _project(self, quad: Quad, part: Box, eye: Vector) -> tuple[Vector, Vector, Vector]:
        """The columns, rows and ranges of a grid over a part of the quad. Columns may run on past the seam."""
        across, down = np.meshgrid(np.linspace(part[0], part[2], 11), np.linspace(part[1], part[3], 11))
        x, y, z = (quad.top_left - eye + across.reshape(-1, 1) * quad.right + down.reshape(-1, 1) * quad.down).T
        bearing = np.arctan2(x, y)
        bearing += 2 * np.pi * ((np.ptp(bearing) > np.pi) & (bearing < 0))
        rows = self.width / 4 - self.top - np.arctan2(z, np.hypot(x, y)) * self._px_a_rad
        return self.width / 2 + bearing * self._px_a_rad, rows, np.sqrt(x**2 + y**2 + z**2)

    def _draw(self, canvas: _Canvas, quad: Quad, eye: Vector) -> None:
        columns, rows, ranges_m = self._project(quad, (0, 0, 1, 1), eye)
        top, bottom = max(int(rows.min()) - 1, 0), min(int(rows.max()) + 2, self.height)
        texels_a_pixel = len(quad.texture.rgba) / np.linalg.norm(quad.down) * ranges_m.mean() / self._px_a_rad
        texture = quad.texture.levels[int(np.clip(np.log2(texels_a_pixel) + 0.5, 0, len(quad.texture.levels) - 1))]
        normal, corner = np.cross(quad.right, quad.down), quad.top_left - eye
        for turn in (0, self.width):
            left, right = max(int(columns.min()) - 1 - turn, 0), min(int(columns.max()) + 2 - turn, self.width)
            if left >= right or top >= bottom:
                continue
            rays, window = np.dstack(self._rays(left, top, right, bottom)), np.s_[top:bottom, left:right]
            range_m = np.float32(corner @ normal) / (rays @ normal.astype(np.float32) + np.float32(1e-9))
            u, v = ((range_m * (rays @ edge) - corner @ edge) / (edge @ edge) for edge in (quad.right, quad.down))
            map_x, map_y = (
                np.asarray(share * side - 0.5, np.float32)
                for share, side in zip((u, v), texture.shape[1::-1], strict=True)
            )
            rgba = cv2.remap(texture, map_x, map_y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            is_hit = (abs(u - 0.5) < 0.5) & (abs(v - 0.5) < 0.5) & (range_m > 0) & (range_m < canvas.solid_m[window])
            alpha = is_hit * rgba[..., 3].astype(np.float32) / 255
            canvas.rgb[window] = cv2.blendLinear(rgba[..., :3].copy(), canvas.rgb[window], alpha, 1 - alpha)
            np.copyto(canvas.range_m[window], range_m, where=is_hit if quad.is_glass else alpha > 0.5)
            if not quad.is_glass:
                np.copyto(canvas.solid_m[window], range_m, where=alpha > 0.5)
                canvas.subject[window][alpha > 0.5] = quad.subject

    def _shown(self, canvas: _Canvas, quad: Quad, eye: Vector) -> Shown | None:
        assert quad.texture.subject
        columns, rows, _ = self._project(quad, quad.texture.subject, eye)
        if np.ptp(columns) < LEAST_WIDTH_PX or rows.min() < 0 or rows.max() >= self.height:
            return None
        # A plate seen nearly edge on is a sliver that no one can read.
        if np.ptp(columns) < 0.5 * np.ptp(rows):
            return None
        at = rows.astype(np.intp), columns.astype(np.intp) % self.width
        in_sight = canvas.subject[at] == quad.subject
        if in_sight.mean() < _VISIBLE_FROM_SHARE:
            return None
        columns, rows = columns[in_sight], rows[in_sight]
        behind_glass = bool((canvas.range_m[at] < canvas.solid_m[at]).mean() > 0.5)
        return Shown(quad.subject, (columns.min(), rows.min(), columns.max(), rows.max()), behind_glass)
