"""Finds pictures that are the same, or the same but for size, compression or exposure."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError, UsageError
from streetveil.labels.pictures import read_rgb
from streetveil.labels.truth import LabelledImage

type Print = NDArray[np.float32]

_SIDE, _HASHED_SIDE = 32, 9
_FLAT_LEVELS = 2
_SAME_FROM = 0.9
_KEYS, _KEY_BITS = 12, 16


def print_of(image: LabelledImage) -> Print:
    """Its coarse detail, of unit length; zeros for a blank one, which is like every other and leaks nothing."""
    try:
        grey = cv2.cvtColor(read_rgb(image.path), cv2.COLOR_RGB2GRAY)
    except MediaError as error:
        raise UsageError(f"{image.path}: {error}") from error
    small = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    # Sky above road makes any two streets alike, so the broadest shading is taken off.
    detail = small - cv2.GaussianBlur(small, (0, 0), 3)
    return np.asarray(detail / np.linalg.norm(detail) if detail.std() > _FLAT_LEVELS else 0 * detail, np.float32)


def near_duplicates(prints: Sequence[Print], groups: Sequence[int]) -> Iterator[tuple[int, int]]:
    """For each picture that has a like in a lower group, one such pair, lower group first.

    Only pictures that share the signs of some low frequencies are compared, which keeps the cost near their number.
    """
    signs = np.array([cv2.dct(one)[1:_HASHED_SIDE, 1:_HASHED_SIDE].ravel() > 0 for one in prints]).reshape(
        len(prints), -1
    )
    chosen = [np.random.default_rng(key).permutation(signs.shape[1])[:_KEY_BITS] for key in range(_KEYS)]
    keys = np.column_stack([signs[:, bits] @ (1 << np.arange(_KEY_BITS)) for bits in chosen]).tolist()
    earlier: dict[tuple[int, int], list[int]] = defaultdict(list)
    rows = sorted((row for row, one in enumerate(prints) if one.any()), key=groups.__getitem__)
    for _, members in itertools.groupby(rows, groups.__getitem__):
        group = list(members)
        for row in group:
            alike = (other for key in enumerate(keys[row]) for other in earlier.get(key, ()))
            if (
                twin := next((other for other in alike if np.vdot(prints[row], prints[other]) >= _SAME_FROM), None)
            ) is not None:
                yield twin, row
        for row in group:
            for key in enumerate(keys[row]):
                earlier[key].append(row)
