"""How well `--shape mask` covers people and vehicles: `python -m benchmarks.silhouettes DATA CACHE.npz`.

The silhouettes are model-labelled: facebook/sam-vit-base is prompted with the labelled boxes of the calibration street
scenes. That needs torch and transformers, unless CACHE.npz holds the result of an earlier run.
"""

import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.datasets import Labelled, load
from benchmarks.scoring import Mask, examine, print_table
from streetveil.evaluation.cover import COVERED_FROM_SHARE, destroyed_mask
from streetveil.geometry.boxes import centres, sides
from streetveil.jobs.settings import Settings
from streetveil.kinds import KINDS

MODEL = "facebook/sam-vit-base"
CLASSES = ("person", "vehicle")

_MIN_SIDE_PX, _OBJECTS_PER_CLASS = 48, 54
_MOSAIC_PX, _CROP_PX, _CROPS_PER_ROW, _CONTEXT = 1024, 170, 6, 1.4
_MEAN, _DEVIATION = np.array([123.675, 116.28, 103.53]), np.array([58.395, 57.12, 57.375])


def select_objects(images: Sequence[Labelled]) -> list[tuple[int, int]]:
    """Returns the image index and box index of a seeded sample of each class."""
    random, selected = np.random.default_rng(0), []
    for name in CLASSES:
        pairs = [
            (image_index, box_index)
            for image_index, image in enumerate(images)
            for box_index, (box, kind) in enumerate(zip(image.boxes, image.kinds, strict=True))
            if KINDS[kind] == name and sides(box).max() >= _MIN_SIDE_PX
        ]
        selected += [pairs[index] for index in random.permutation(len(pairs))[:_OBJECTS_PER_CLASS]]
    return selected


def label_silhouettes(images: Sequence[Labelled]) -> Iterator[tuple[str, Mask]]:
    """Yields `image index,box index` and a mask of the whole image. Crops share a mosaic, which is encoded once."""
    import torch
    import transformers

    model: Any = transformers.SamModel.from_pretrained(MODEL)
    for batch in itertools.batched(select_objects(images), _CROPS_PER_ROW**2, strict=False):
        mosaic, prompts, warps = np.zeros((_MOSAIC_PX, _MOSAIC_PX, 3), np.uint8), [], []
        for index, (image_index, box_index) in enumerate(batch):
            box, (row, column) = images[image_index].boxes[box_index], divmod(index, _CROPS_PER_ROW)
            scale = _CROP_PX / (_CONTEXT * sides(box).max())
            offset, corner = _CROP_PX / 2 - scale * centres(box), np.array([column, row]) * _CROP_PX
            crop = cv2.warpAffine(images[image_index].rgb(), _build_warp(scale, offset), (_CROP_PX, _CROP_PX))
            mosaic[corner[1] :, corner[0] :][:_CROP_PX, :_CROP_PX] = crop
            prompts.append(scale * box + np.tile(offset + corner, 2))
            warps.append(_build_warp(scale / 4, (offset + corner) / 4))
        with torch.no_grad():
            pixels = torch.tensor((mosaic - _MEAN) / _DEVIATION).permute(2, 0, 1)[None].float()
            output = model(pixels, input_boxes=torch.tensor(np.array([prompts])).float(), multimask_output=False)
        for (image_index, box_index), logits, warp in zip(batch, output.pred_masks[0, :, 0], warps, strict=True):
            size, flags = images[image_index].image().size, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            is_object = cv2.warpAffine(logits.numpy(), warp, size, flags=flags) > 0
            left, top, right, bottom = np.rint(images[image_index].boxes[box_index]).clip(0).astype(int)
            mask = np.zeros_like(is_object)
            mask[top:bottom, left:right] = is_object[top:bottom, left:right]
            if mask.any():
                yield f"{image_index},{box_index}", mask


def _build_warp(scale: float, offset: NDArray[Any]) -> NDArray[Any]:
    """Returns OpenCV's matrix, which counts from pixel centres, for `scale * point + offset`."""
    return np.column_stack([scale * np.eye(2), offset + (scale - 1) / 2])


def measure_class(images: Sequence[Labelled], silhouettes: Any, name: str) -> Iterator[list[str]]:
    settings = Settings(name, shape="mask")
    frames = [image.frame for image in examine(images, settings.model_choice().load())]
    for shape in ("rounded", "mask"):
        masks = [destroyed_mask(frame, Settings(name, shape=shape).policy) for frame in frames]
        fractions = np.array(
            [
                masks[image_index][silhouettes[key]].mean()
                for key in silhouettes
                for image_index, box_index in [map(int, key.split(","))]
                if KINDS[images[image_index].kinds[box_index]] == name
            ]
        )
        counts = [len(fractions), np.sum(fractions >= COVERED_FROM_SHARE), np.sum(fractions >= 0.99)]
        yield [name, shape, *map(str, counts), f"{np.mean([mask.mean() for mask in masks]):.2%}"]


def main(data: Path, cache: Path) -> None:
    images = load(data, "calibration", "streets")
    if not cache.exists():
        silhouettes: dict[str, Any] = dict(label_silhouettes(images))
        np.savez_compressed(cache, **silhouettes)
    rows = (row for name in CLASSES for row in measure_class(images, np.load(cache), name))
    print_table("Silhouettes", ["Class", "Shape", "Objects", "90% covered", "99% covered", "Area"], rows)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
