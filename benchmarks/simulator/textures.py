"""What the street is made of: real faces, plates and facades, cut from the evaluation sets."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks import datasets
from streetveil.geometry.boxes import Box, areas, grown, shared_areas

type Pixels = NDArray[np.uint8]

FACADE_PX_A_METRE = 40
_PERSON_PX_A_METRE, _CAR_PX_A_METRE = 400, 300
_LEAST_FACE_PX = 24


@dataclass(frozen=True, eq=False)
class Texture:
    rgba: Pixels
    size_m: tuple[float, float]
    subject: Box | None = None
    """The face or plate, in shares of the width and height."""

    @cached_property
    def levels(self) -> list[Pixels]:
        levels = [self.rgba]
        while min(levels[-1].shape[:2]) > 4:
            height, width = levels[-1].shape[:2]
            levels.append(np.asarray(cv2.resize(levels[-1], (width // 2, height // 2), interpolation=cv2.INTER_AREA)))
        return levels


@dataclass(frozen=True)
class Cutting:
    rgb: Pixels
    box: Box


def face_cuttings(data: Path, part: str) -> list[Cutting]:
    """Every face large enough to be seen from near by and with no other face against it, however hard it is."""
    cuttings = []
    for labelled in datasets.load(data, part, "faces"):
        boxes, rgb = labelled.truth("face"), labelled.rgb()
        crowding = (shared_areas(grown(boxes, 0.8, 0)[:, None], boxes) / areas(boxes)).sum(1)
        wanted = boxes[(boxes[:, 2] - boxes[:, 0] >= _LEAST_FACE_PX) & (crowding < 1.1)]
        cuttings += [Cutting(rgb, tuple(box)) for box in wanted.tolist()]
    return cuttings


def plate_cuttings(data: Path, part: str) -> list[Cutting]:
    return [Cutting(one.rgb(), tuple(one.truth("plate")[0])) for one in datasets.load(data, part, "plates")]


def facade(data: Path, part: str, height_m: float) -> Pixels:
    """The parts of real streets above their people and cars, side by side."""
    streets = datasets.load(data, part, "streets")
    strips = [one.rgb()[:200, 128:-128] for one in streets if (one.boxes[:, 1] > 190).all()]
    size = (1000, round(height_m * FACADE_PX_A_METRE))
    return np.hstack([np.asarray(cv2.resize(strip, size), np.uint8) for strip in strips[:30]])


def person(face: Cutting, random: np.random.Generator) -> tuple[Texture, Texture]:
    """From the front and from behind: a real head and shoulders on a drawn body."""
    face_m, height_m = random.normal(0.155, 0.012), random.normal(1.72, 0.09)
    size_m = (0.7, height_m + 0.06)
    back = np.zeros((round(size_m[1] * _PERSON_PX_A_METRE), round(size_m[0] * _PERSON_PX_A_METRE), 4), np.uint8)

    def oval(x_m: float, y_m: float, half_width_m: float, half_height_m: float, colour: NDArray[np.int64]) -> None:
        x, y, *axes = (round(value * _PERSON_PX_A_METRE) for value in (x_m, y_m, half_width_m, half_height_m))
        cv2.ellipse(back, (x, y), axes, 0, 0, 360, (*colour.tolist(), 255), -1)

    coat, trousers, hair = (random.integers(10, most, 3) // 2 + random.integers(most // 2) for most in (220, 120, 70))
    for side in (-1, 1):
        oval(0.35 + side * 0.09, height_m - 0.42, 0.085, 0.5, trousers)
        oval(0.35 + side * 0.22, 0.68, 0.055, 0.33, coat * 4 // 5)
    oval(0.35, 0.66, 0.21, 0.37, coat)
    oval(0.35, 0.18, 0.085, 0.125, hair)

    head, box = _placed(face, face_m * _PERSON_PX_A_METRE, (0.35 * _PERSON_PX_A_METRE, 0.2 * _PERSON_PX_A_METRE), back)
    mask = np.zeros(back.shape[:2], np.float32)
    centre, half = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2), ((box[2] - box[0]) / 2, (box[3] - box[1]) / 2)
    cv2.ellipse(mask, (centre, (half[0] * 3, half[1] * 2.9), 0), (1,), -1)
    cv2.ellipse(mask, ((centre[0], box[3] + 50), (150, 110), 0), (1,), -1)
    blend = cv2.GaussianBlur(mask, (0, 0), 2)[..., None]
    front = np.where(
        back[..., 3:] > 0, back * (1 - blend) + head * blend, head * np.dstack([np.ones_like(blend)] * 3 + [blend])
    )
    return Texture(front.astype(np.uint8), size_m, _shares(box, back)), Texture(back, size_m)


def car(plate: Cutting, random: np.random.Generator) -> tuple[Texture, Texture, Texture]:
    """Its end, side and roof. The end is the photo around a real plate, at the plate's real size."""
    left, top, right, bottom = plate.box
    plate_m = 0.52 if right - left > 3.2 * (bottom - top) else 0.305
    end = np.zeros((round(1.4 * _CAR_PX_A_METRE), round(1.8 * _CAR_PX_A_METRE), 4), np.uint8)
    end, box = _placed(plate, plate_m * _CAR_PX_A_METRE, (end.shape[1] / 2, random.uniform(0.5, 0.7) * len(end)), end)
    paint = (*np.median(end[..., :3], (0, 1)).tolist(), 255)
    side = np.zeros((140, 430, 4), np.uint8)
    cv2.rectangle(side, (0, 0), (430, 118), paint, -1)
    for x in (40, 225):
        cv2.rectangle(side, (x, 12), (x + 165, 52), (35, 42, 50, 255), -1)
    for x in (80, 350):
        cv2.circle(side, (x, 108), 32, (18, 18, 18, 255), -1)
        cv2.circle(side, (x, 108), 17, (140, 140, 145, 255), -1)
    return Texture(end, (1.8, 1.4), _shares(box, end)), Texture(side, (4.3, 1.4)), plain(paint, (4.3, 1.8))


def plain(rgba: tuple[float, ...], size_m: tuple[float, float]) -> Texture:
    return Texture(np.full((4, 4, 4), rgba, np.uint8), size_m)


def pane(facades: Pixels, size_m: tuple[float, float], random: np.random.Generator) -> Texture:
    """Glass that mirrors some of the street."""
    left = random.integers(facades.shape[1] - 200)
    mirrored = facades[:200, left : left + 200]
    return Texture(np.dstack([mirrored, np.full(mirrored.shape[:2], random.integers(70, 150), np.uint8)]), size_m)


def _placed(cutting: Cutting, width_px: float, centre: tuple[float, float], like: Pixels) -> tuple[Pixels, Box]:
    left, top, right, bottom = cutting.box
    scale = width_px / (right - left)
    shift = centre[0] - scale * (left + right) / 2, centre[1] - scale * (top + bottom) / 2
    source = cv2.GaussianBlur(cutting.rgb, (0, 0), 0.4 / scale) if scale < 0.7 else cutting.rgb
    warp = np.array([[scale, 0, shift[0]], [0, scale, shift[1]]])
    rgb = cv2.warpAffine(source, warp, like.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)
    box = left * scale + shift[0], top * scale + shift[1], right * scale + shift[0], bottom * scale + shift[1]
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), np.uint8), box


def _shares(box: Box, rgba: Pixels) -> Box:
    height, width = rgba.shape[:2]
    return box[0] / width, box[1] / height, box[2] / width, box[3] / height
