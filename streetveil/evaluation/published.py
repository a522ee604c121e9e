"""Judges any tool's output by what is left of the original's detail. Pixels can't tell: tools encode them again."""

import os
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.geometry.boxes import Boxes, sides
from streetveil.labels.pictures import is_still, read_rgb
from streetveil.labels.truth import LabelledImage
from streetveil.redaction.raster import spans

type Pixels = NDArray[np.uint8]

_SUFFIXES = ("_anonymized", "_anonymised", "_blurred", "_redacted")
_OBJECT_SAMPLES = 24
"""Across an object. A face at this size can still be recognised, so finer detail does not matter."""
_DETAIL_SIGMA, _WINDOW_SIGMA = 2.0, 1.5
_LOST_SHARE, _NOISE_LEVELS = 0.4, 1.0
_AREA_LEVELS = 12


def find_outputs(images: Sequence[LabelledImage], folder: Path) -> list[Path | None]:
    """By the longest ending of its path, with any extension and the usual suffixes, where only one file has it."""
    by_ending: dict[tuple[str, ...], list[Path]] = {}
    for path in sorted(filter(is_still, folder.rglob("*"))):
        *folders, stem = path.relative_to(folder).with_suffix("").parts
        plain = next((stem.removesuffix(suffix) for suffix in _SUFFIXES if stem.endswith(suffix)), stem)
        for name in {stem, plain}:
            for start in range(len(folders) + 1):
                by_ending.setdefault((*folders[start:], name), []).append(path)

    def output_of(image: LabelledImage) -> Path | None:
        parts = PurePosixPath(image.path.as_posix()).with_suffix("").parts
        for start in range(len(parts)):
            # A tool may write beside the originals.
            paths = [path for path in by_ending.get(parts[start:], ()) if not _is_same(path, image.path)]
            if paths := [path for path in paths if path.suffix == image.path.suffix] or paths:
                return paths[0] if len(paths) == 1 else None
        return None

    return list(map(output_of, images))


def _is_same(one: Path, other: Path) -> bool:
    return os.path.abspath(one) == os.path.abspath(other)


def read_output(path: Path | None, original: Pixels) -> Pixels:
    if path is None:
        raise MediaError("the published folder has no one file of its name")
    output, (height, width) = read_rgb(path), original.shape[:2]
    if abs(output.shape[1] * height / len(output) - width) > max(2, 0.01 * width):
        raise MediaError(f"{path} is {output.shape[1]} x {len(output)}, and the original {width} x {height}")
    return output if output.shape == original.shape else np.asarray(cv2.resize(output, (width, height)), np.uint8)


def destroyed_shares(original: Pixels, output: Pixels, boxes: Boxes) -> NDArray[np.float64]:
    """For each box, the share of its ellipse whose detail is gone. Flat parts count for little, having none."""
    shares = []
    for box, (left, top, right, bottom) in zip(boxes, spans(boxes, original.shape[:2]).tolist(), strict=True):
        if left == right or top == bottom:
            shares.append(1.0)
            continue
        shrink = min(_OBJECT_SAMPLES / max(float(np.sqrt(sides(box).prod())), 1), 1)
        size = max(round((right - left) * shrink), 1), max(round((bottom - top) * shrink), 1)
        before, after = (_detail(rgb[top:bottom, left:right], size) for rgb in (original, output))
        energy, lost = (cv2.GaussianBlur(values**2, (0, 0), _WINDOW_SIGMA) for values in (before, before - after))
        y, x = np.meshgrid(*((np.arange(side) + 0.5) / side * 2 - 1 for side in size[::-1]), indexing="ij")
        weights = (np.sqrt(energy) + 1e-3) * (np.hypot(x, y) <= 1)
        shares.append(float((weights * (lost > _LOST_SHARE * energy + _NOISE_LEVELS**2)).sum() / weights.sum()))
    return np.array(shares)


def changed_share(original: Pixels, output: Pixels) -> float:
    """Of the picture, beyond what encoding again does. Regions on flat ground go unnoticed."""
    difference = cv2.blur(cv2.absdiff(*(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in (original, output))), (7, 7))
    return float(np.mean(difference > _AREA_LEVELS))


def _detail(rgb: Pixels, size: tuple[int, int]) -> NDArray[np.float32]:
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return np.asarray(grey - cv2.GaussianBlur(grey, (0, 0), _DETAIL_SIGMA), np.float32)
