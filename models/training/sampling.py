"""Draws augmented crops from labelled images. A batch depends only on the seed and its number."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from streetveil.geometry.boxes import centres, sides
from streetveil.geometry.outlines import bounds_of
from streetveil.kinds import DEFAULT_KINDS, DETECTED_KINDS
from streetveil.labels.pictures import labelled_rgb
from streetveil.labels.truth import LabelledImage
from streetveil.models.network import PAD_VALUE
from streetveil.models.training import augmenting
from streetveil.models.training.crops import Crop, Pixels

_MAX_CACHE_BYTES = 2**30
_CHANCES = {"paste": 0.1, "glass": 0.04, "fisheye": 0.1, "tunnel": 0.1, "smear": 0.1, "downscale": 0.1, "jpeg": 0.2}
_ANYWHERE_SHARE, _OWN_SCALE_SHARE = 0.25, 0.4
_FACE_WIDTHS_PX, _PLATE_TIMES = (7, 200), 1.8
_SCALES = (0.06, 2.2)


class DecodedImages:
    """Decodes images on demand, and keeps the most recently used up to `_MAX_CACHE_BYTES`."""

    def __init__(self, images: Sequence[LabelledImage]) -> None:
        self._images, self._byte_count = images, 0
        self._cache: OrderedDict[int, Pixels] = OrderedDict()

    def __len__(self) -> int:
        return len(self._images)

    def __getitem__(self, index: int) -> Pixels:
        if index not in self._cache:
            self._cache[index] = labelled_rgb(self._images[index])
            self._byte_count += self._cache[index].nbytes
        self._cache.move_to_end(index)
        while self._byte_count > _MAX_CACHE_BYTES and len(self._cache) > 1:
            self._byte_count -= self._cache.popitem(last=False)[1].nbytes
        return self._cache[index]


class Sampler:
    def __init__(self, images: Sequence[LabelledImage], side_px: int, batch: int, seed: int) -> None:
        self._images, self._side, self._batch, self._seed = images, side_px, batch, seed
        self._decoded = DecodedImages(images)

    def __getitem__(self, step: int) -> list[Crop]:
        random = np.random.default_rng([self._seed, step])
        return [self.draw_crop(random) for _ in range(self._batch)]

    def draw_crop(self, random: Generator) -> Crop:
        crop, is_chosen = self._view(random), {name: random.random() < chance for name, chance in _CHANCES.items()}
        if is_chosen["paste"]:
            crop = augmenting.with_pasted(crop, self._view(random), random)
        if is_chosen["glass"]:
            crop = augmenting.behind_glass(crop, self._view(random), random)
        if is_chosen["fisheye"]:
            crop = augmenting.through_fisheye(crop, random)
        elif is_chosen["tunnel"]:
            crop = augmenting.through_tunnel(crop, random)
        if is_chosen["smear"]:
            crop = augmenting.smeared(crop, random)
        rgb = augmenting.exposed(
            augmenting.downscaled(crop.rgb, random) if is_chosen["downscale"] else crop.rgb, random
        )
        return replace(crop, rgb=augmenting.compressed(rgb, random) if is_chosen["jpeg"] else rgb)

    def _view(self, random: Generator) -> Crop:
        """A scaled, turned and perhaps mirrored part of one image."""
        number = int(random.integers(len(self._images)))
        image, rgb = self._images[number], self._decoded[number]
        unsought = np.array([kind not in image.sought for kind in DETECTED_KINDS])
        whole = Crop(
            rgb, image.boxes, image.kinds, np.array([not label.is_ignored for label in image.labels], bool), unsought
        )
        scale, middle = self._aim(whole, random)
        angle = np.radians(
            random.choice(
                [0, random.normal(0, 6), random.uniform(-45, 45), random.uniform(-180, 180)], p=[0.5, 0.38, 0.09, 0.03]
            )
        )
        stretch = np.exp(random.normal(0, 0.07))
        linear = (
            np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            * [random.choice([-1, 1]) * stretch, 1 / stretch]
            * scale
        )
        shift = self._side / 2 - linear @ middle

        # Only the part in sight is shrunk, by halves, since warping alone would alias.
        reach = self._side / scale
        left, top, right, bottom = (
            np.r_[middle - reach, middle + reach + 1].clip(0, rgb.shape[1::-1] * 2).astype(int).tolist()
        )
        part, step = rgb[top:bottom, left:right], 1
        while scale * step < 0.6 and min(part.shape[:2]) > 1:
            even = part[: len(part) // 2 * 2, : part.shape[1] // 2 * 2]
            part = np.asarray(cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)
            step = 2 * step
        warp = np.column_stack([linear * step, linear @ (np.array([left, top]) + step / 2) + shift - 0.5])
        pixels = cv2.warpAffine(part, warp, (self._side, self._side), borderValue=(PAD_VALUE,) * 3)
        return whole.moved(pixels, bounds_of(augmenting.outline_of(whole.boxes) @ linear.T + shift))

    def _aim(self, whole: Crop, random: Generator) -> tuple[float, np.typing.NDArray[np.float64]]:
        """A scale and a middle: mostly near a face or plate, at the camera's own size or at any that streets show."""
        size = np.array(whole.rgb.shape[1::-1])
        rows = np.flatnonzero(whole.is_learnt & (whole.kinds < len(DEFAULT_KINDS)))
        scale, point = float(np.exp(random.uniform(np.log(0.25), np.log(1.4)))), random.uniform(0, size)
        if len(rows) and random.random() > _ANYWHERE_SHARE:
            row = random.choice(rows)
            width_px = np.exp(random.uniform(*np.log(_FACE_WIDTHS_PX))) * (_PLATE_TIMES if whole.kinds[row] else 1)
            scale, point = float(np.clip(width_px / sides(whole.boxes)[row, 0], *_SCALES)), centres(whole.boxes)[row]
        if random.random() < _OWN_SCALE_SHARE:
            scale = float(np.exp(random.normal(0, 0.12)))
        half = self._side / scale / 2
        return scale, np.clip(
            point + random.uniform(-0.8, 0.8, 2) * half, np.minimum(half, size / 2), np.maximum(size - half, size / 2)
        )
