"""Labelled images as a fisheye camera might have taken them. A label without a mask gets its box's oval as one."""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.outlines import Outline, bounds_of, ovals_of
from streetveil.geometry.tunnel import Tunnel, pixel_centres, sampled
from streetveil.labels.truth import Label, flat

type Warped = tuple[NDArray[np.uint8], Callable[[Outline], Outline]]
"""The pixels, and where points go."""

_CORNER_DEG = 65


def plain(rgb: NDArray[np.uint8], _seed: int) -> Warped:
    return rgb, lambda points: points


def tunnel(rgb: NDArray[np.uint8], _seed: int) -> Warped:
    warp = Tunnel.over(rgb.shape[1], rgb.shape[0])
    return warp.warped_picture(rgb), warp.warped


def circular(rgb: NDArray[np.uint8], seed: int) -> Warped:
    """An equidistant lens's round image, of a camera that is rolled by any angle. Its middle keeps its scale."""
    middle, angle = np.array(rgb.shape[1::-1]) / 2, np.random.default_rng(seed).uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    focal = np.hypot(*middle) / np.tan(np.radians(_CORNER_DEG))
    radius = int(focal * np.radians(_CORNER_DEG))
    offsets = pixel_centres(4 * radius, 4 * radius) / 2 - radius
    angles = np.maximum(np.hypot(offsets[..., :1], offsets[..., 1:]) / focal, 1e-6)
    seen = sampled(rgb, middle + offsets @ turn * np.tan(np.minimum(angles, 1.5)) / angles, blank=128)
    seen[angles[..., 0] > radius / focal] = 0

    def moved(points: Outline) -> Outline:
        slopes = np.maximum(np.linalg.norm(points - middle, axis=-1, keepdims=True) / focal, 1e-6)
        return np.asarray(radius + (points - middle) @ turn.T * np.arctan(slopes) / slopes)

    return np.asarray(cv2.resize(seen, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8), moved


def moved_label(label: Label, move: Callable[[Outline], Outline]) -> Label:
    outlines = [np.reshape(polygon, (-1, 2)) for polygon in label.polygons] or [ovals_of(np.array(label.box))]
    moved = [move(outline) for outline in outlines]
    return replace(label, box=tuple(bounds_of(np.vstack(moved)).tolist()), polygons=flat(moved))
