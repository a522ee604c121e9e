"""Pairs labelled masks with the boxes that will ask for them, and draws augmented crops of the pairs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, areas, centres, grown, shared_areas, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outline, bounds_of, ovals_of, to_fractions, to_pixels
from streetveil.geometry.tunnel import Tunnel, pixel_centres, sampled
from streetveil.kinds import FACE, PERSON, PLATE
from streetveil.labels.truth import LabelledImage
from streetveil.models.network import PAD_VALUE
from streetveil.models.prompts import CROP_PX, MASK_PX, inputs_of, windows_of
from streetveil.models.training import augmenting
from streetveil.models.training.crops import Pixels

MASKED_KINDS = ("head", "plate")

_LEAST_WIDTH_PX = 6
_KEPT_WINDOW_PX = 80
_TUNNEL_CHANCE, _SOFT_CHANCE, _JPEG_CHANCE = 0.2, 0.5, 0.2
_BOX_ERROR_SHARE = 0.05
_GRID = pixel_centres(CROP_PX, CROP_PX) / CROP_PX
_SUBPIXELS, _FRACTION_BITS = 4, 4


@dataclass(frozen=True)
class Pair:
    """In pixels of `rgb`, a small copy of the surroundings."""

    rgb: Pixels
    kind: int
    prompt: Outline
    """Points whose bounds, however they are turned, are the box that the detector would give."""
    whole: Outline
    face: Outline


def pairs_of(image: LabelledImage, rgb: Pixels, found: Candidates) -> Iterator[Pair]:
    """Labelled faces and people are used where there are any, and else the detector's."""
    for label in image.labels:
        if label.kind not in MASKED_KINDS or label.is_ignored or not label.polygons:
            continue
        whole = cv2.convexHull(label.points.astype(np.float32))[:, 0].astype(np.float64)
        if (sides(box := bounds_of(whole)) < (_LEAST_WIDTH_PX, 2)).any():
            continue
        if label.kind == "plate":
            yield _cut_out(rgb, PLATE, whole, whole, whole[:0])
            continue
        for kind, fits in ((FACE, _face_fits), (PERSON, _person_fits)):
            boxes = np.vstack([image.boxes[image.kinds == kind], found.boxes[found.kinds == kind]])
            for owner in boxes[fits(boxes, box)][:1]:
                face = _face_of(owner, whole) if kind == FACE else whole[:0]
                prompt = face if kind == FACE else np.vstack([ovals_of(owner, 0.7), whole])
                yield _cut_out(rgb, kind, prompt, np.vstack([whole, face]), face)


def _face_fits(faces: Boxes, head: Boxes) -> NDArray[np.bool_]:
    return np.asarray((shared_areas(faces, head) > 0.8 * areas(faces)) & (areas(faces) > 0.2 * areas(head)))


def _person_fits(people: Boxes, head: Boxes) -> NDArray[np.bool_]:
    is_on_top = np.abs(people[:, 1] - head[1]) < 0.35 * sides(head)[1]
    is_in_proportion = (sides(people) * (0.14, 0.09) < sides(head)).all(1)
    return np.asarray(is_on_top & is_in_proportion & (shared_areas(people, head) > 0.75 * areas(head)))


def _face_of(box: Boxes, head: Outline) -> Outline:
    """The box's oval, and the nose or chin that reaches into its corners."""
    points = ovals_of(box, 0.6)
    is_on_head = [cv2.pointPolygonTest(head.astype(np.float32), point, False) > 0 for point in points.tolist()]
    return np.where(np.array(is_on_head)[:, None], points, ovals_of(box))


def _cut_out(rgb: Pixels, kind: int, prompt: Outline, whole: Outline, face: Outline) -> Pair:
    window = windows_of(bounds_of(prompt)[None], np.array([kind]))
    around = grown(window, 0.2, sides(window).max() / 2)[0].clip(0, rgb.shape[1::-1] * 2)
    left, top, right, bottom = np.r_[np.floor(around[:2]), np.ceil(around[2:])].astype(int).tolist()
    size = np.array([right - left, bottom - top])
    kept = np.maximum(np.rint(size * min(_KEPT_WINDOW_PX / sides(window).max(), 1)), 1).astype(int)
    small = np.asarray(cv2.resize(rgb[top:bottom, left:right], kept.tolist(), interpolation=cv2.INTER_AREA), np.uint8)
    return Pair(small, kind, *((points - [left, top]) * kept / size for points in (prompt, whole, face)))


class MaskSampler:
    """A batch depends only on the seed and its number."""

    def __init__(self, pairs: Sequence[Pair], batch: int, seed: int) -> None:
        self._pairs, self._batch, self._seed = pairs, batch, seed

    def __getitem__(self, step: int) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """The network's inputs, and its two masks from 0 to 255."""
        random = np.random.default_rng([self._seed, step])
        pairs = [self._pairs[row] for row in random.integers(len(self._pairs), size=self._batch)]
        crops, boxes, masks = map(np.array, zip(*(_augmented(pair, random) for pair in pairs), strict=True))
        return inputs_of(crops, boxes, np.array([pair.kind for pair in pairs])), masks


def _augmented(pair: Pair, random: Generator) -> tuple[Pixels, Boxes, NDArray[np.uint8]]:
    widest_deg = random.choice([6, 25, 180 if pair.kind == FACE else 50], p=[0.55, 0.3, 0.15])
    angle, stretch = np.radians(random.uniform(-widest_deg, widest_deg)), np.exp(random.normal(0, 0.08))
    linear = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    linear = linear * [random.choice([-1, 1]) * stretch, 1 / stretch]
    prompt, whole, face = (points @ linear.T for points in (pair.prompt, pair.whole, pair.face))
    tunnel = None
    if random.random() < _TUNNEL_CHANCE:
        half_sides = sides(bounds_of(prompt)).max() * random.uniform(3, 12) * np.array([1.5, 1])
        tunnel = Tunnel(centres(bounds_of(prompt)) - random.uniform(-0.8, 0.8, 2) * half_sides, half_sides)
        prompt, whole, face = map(tunnel.warped, (prompt, whole, face))

    box = bounds_of(prompt)
    error_px = np.tile(sides(box), 2) * _BOX_ERROR_SHARE * ([1, 0.25, 1, 2] if pair.kind == PERSON else np.ones(4))
    box = box + error_px * random.standard_t(4, 4).clip(-4.5, 4.5)
    window = windows_of(box[None], np.array([pair.kind]))[0]
    sources = to_pixels(_GRID.reshape(-1, 2), window)
    sources = (tunnel.sources_of(sources) if tunnel else sources) @ np.linalg.inv(linear).T
    rgb = sampled(pair.rgb, sources.reshape(_GRID.shape), PAD_VALUE)
    if random.random() < _SOFT_CHANCE:
        rgb = augmenting.downscaled(rgb, random, least_scale=0.3)
    rgb = augmenting.exposed(rgb, random)
    rgb = augmenting.compressed(rgb, random) if random.random() < _JPEG_CHANCE else rgb
    return rgb, box, np.array([_drawn(to_fractions(points, window)) for points in (whole, face)])


def _drawn(fractions: Outline) -> NDArray[np.uint8]:
    fine = np.zeros((MASK_PX * _SUBPIXELS,) * 2, np.uint8)
    if len(fractions):
        corners = np.rint((fractions * len(fine) - 0.5) * 2**_FRACTION_BITS).astype(np.int32)
        cv2.fillConvexPoly(fine, cv2.convexHull(corners), (255,), shift=_FRACTION_BITS)
    return np.asarray(cv2.resize(fine, (MASK_PX, MASK_PX), interpolation=cv2.INTER_AREA), np.uint8)
