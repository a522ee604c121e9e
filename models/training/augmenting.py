"""What cameras and streets do to a picture, done to a crop."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from streetveil.geometry.boxes import Boxes, areas, grown, shared_areas, sides
from streetveil.geometry.outlines import bounds_of, ovals_of
from streetveil.geometry.tunnel import Tunnel, pixel_centres, sampled
from streetveil.models.network import PAD_VALUE
from streetveil.models.training.crops import Crop, Pixels

_PASTE_MARGIN = 0.8
_LONGEST_SMEAR_PX = 13


def outline_of(boxes: Boxes) -> Boxes:
    """Points round each box, with its corners a little rounded, as objects' are."""
    return ovals_of(boxes, 0.7)


def through_fisheye(crop: Crop, random: Generator) -> Crop:
    """As a part of an equidistant lens's picture, whose centre may lie outside the crop."""
    side = len(crop.rgb)
    centre, focal = random.uniform(-0.2, 1.2, 2) * side, random.uniform(0.9, 1.8) * side
    offsets = pixel_centres(side, side) - centre
    angles = np.maximum(np.hypot(*np.moveaxis(offsets, -1, 0)) / focal, 1e-6)[..., None]
    rgb = sampled(crop.rgb, centre + offsets * np.tan(np.minimum(angles, 1.5)) / angles, PAD_VALUE)
    points = outline_of(crop.boxes) - centre
    slopes = np.maximum(np.linalg.norm(points, axis=2, keepdims=True) / focal, 1e-6)
    return crop.moved(rgb, bounds_of(centre + points * np.arctan(slopes) / slopes))


def through_tunnel(crop: Crop, random: Generator) -> Crop:
    """As a part of a larger picture that has the tunnel warp."""
    side = len(crop.rgb)
    half_sides = random.uniform(0.7, 2) * side * np.array([1.5, 1])
    tunnel = Tunnel(side / 2 + random.uniform(-1, 1, 2) * (half_sides - side / 2), half_sides)
    # The warp draws everything inward, so the crop follows its own middle.
    move = tunnel.warped(np.full(2, side / 2)) - side / 2
    rgb = sampled(crop.rgb, tunnel.sources_of(pixel_centres(side, side) + move), PAD_VALUE)
    return crop.moved(rgb, bounds_of(tunnel.warped(outline_of(crop.boxes)) - move))


def with_pasted(crop: Crop, donor: Crop, random: Generator) -> Crop:
    """One of the donor's objects on a free place. Poisson blending leaves no seam for the network to learn instead."""
    side = len(crop.rgb)
    patches = np.rint(grown(donor.boxes, _PASTE_MARGIN, 3))
    is_alone = (shared_areas(patches[:, None], donor.boxes) * (donor.kinds[:, None] == donor.kinds) > 0).sum(1) == 1
    fits = (patches >= 0).all(1) & (patches <= side).all(1) & (sides(patches) < side // 2).all(1)
    if not len(
        rows := np.flatnonzero(donor.is_learnt & is_alone & fits & ~crop.unsought[donor.kinds] & (donor.kinds < 2))
    ):
        return crop
    row = random.choice(rows)
    left, top, right, bottom = patches[row].astype(int).tolist()
    corner = random.integers(1, [side - right + left - 1, side - bottom + top - 1])
    move = np.tile(corner - [left, top], 2)
    if (shared_areas(patches[row] + move, crop.boxes) > 0.2 * areas(crop.boxes)).any():
        return crop
    patch, middle = donor.rgb[top:bottom, left:right].copy(), corner + np.array([right - left, bottom - top]) // 2
    rgb = cv2.seamlessClone(patch, crop.rgb, np.full(patch.shape[:2], 255, np.uint8), middle.tolist(), cv2.NORMAL_CLONE)
    boxes, kinds = np.vstack([crop.boxes, donor.boxes[row] + move]), np.r_[crop.kinds, donor.kinds[row]]
    return Crop(np.asarray(rgb, np.uint8), boxes, kinds, np.r_[crop.is_learnt, True], crop.unsought)


def behind_glass(crop: Crop, mirrored: Crop, random: Generator) -> Crop:
    """What the glass reflects is left unjudged."""
    share = random.uniform(0.2, 0.5)
    return Crop(
        np.asarray(cv2.addWeighted(crop.rgb, 1 - share, mirrored.rgb, share, 0), np.uint8),
        np.vstack([crop.boxes, mirrored.boxes]),
        np.r_[crop.kinds, mirrored.kinds],
        np.r_[crop.is_learnt, np.zeros(len(mirrored.kinds), bool)],
        crop.unsought | mirrored.unsought,
    )


def smeared(crop: Crop, random: Generator) -> Crop:
    """Mostly sideways, as from a passing camera."""
    reach, angle = int(random.integers(1, _LONGEST_SMEAR_PX // 2 + 1)), random.normal(0, 0.4)
    kernel = np.zeros((2 * reach + 1,) * 2, np.float32)
    end = np.rint(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    cv2.line(kernel, (reach - end).tolist(), (reach + end).tolist(), (1.0,))
    is_legible = sides(crop.boxes).max(1, initial=0) > 2 * reach
    return replace(
        crop,
        rgb=np.asarray(cv2.filter2D(crop.rgb, -1, kernel / kernel.sum()), np.uint8),
        is_learnt=crop.is_learnt & is_legible,
    )


def exposed(rgb: Pixels, random: Generator) -> Pixels:
    """Another exposure and white balance. One in five is so dark that noise shows, and a few are grey."""
    is_dark = random.random() < 0.2
    gains = random.uniform(*((0.2, 0.7) if is_dark else (0.75, 1.35))) * random.uniform(0.9, 1.1, 3)
    curves = 255 * gains * np.linspace(0, 1, 256)[:, None] ** np.exp(random.uniform(-0.35, 0.35))
    if random.random() < 0.07:
        rgb = np.dstack([cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)] * 3)
    lit = cv2.LUT(rgb, curves.clip(0, 255).astype(np.uint8)[None])
    if is_dark:
        lit = cv2.add(
            lit, random.standard_normal(rgb.shape, np.float32) * np.float32(random.uniform(0, 5)), dtype=cv2.CV_8U
        )
    return np.asarray(lit, np.uint8)


def downscaled(rgb: Pixels, random: Generator, least_scale: float = 0.5) -> Pixels:
    """As from a soft lens, or a small picture enlarged."""
    scale = random.uniform(least_scale, 0.9)
    return np.asarray(
        cv2.resize(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), rgb.shape[1::-1]), np.uint8
    )


def compressed(rgb: Pixels, random: Generator) -> Pixels:
    coded = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 86))])[1]
    return np.asarray(cv2.imdecode(coded, cv2.IMREAD_COLOR), np.uint8)
