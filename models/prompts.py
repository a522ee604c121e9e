"""What the mask network is shown: a crop around a face, plate or person, and planes that say where its box lies."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, centres, sides
from streetveil.kinds import PERSON, PLATE
from streetveil.models.network import PAD_VALUE

CROP_PX, MASK_PX = 64, 32
PROMPT_KINDS = PERSON + 1
WHOLE, FACE_ONLY = 0, 1
"""The network's two masks: the head or plate, and for a face the face alone."""

_FACE_TIMES, _PLATE_TIMES = 2.0, (1.5, 2.0)
_PERSON_WIDTHS, _PERSON_HEIGHTS, _PERSON_HEADROOM = 1.25, 0.42, 0.14
_MOST_SAMPLES_A_PIXEL = 3


def windows_of(boxes: Boxes, kinds: Indices) -> Boxes:
    """A square round a face, a square round a person's upper end, and a plate's own box grown."""
    size, middle, is_person = sides(boxes), centres(boxes), kinds == PERSON
    square = np.where(is_person, (size * [_PERSON_WIDTHS, _PERSON_HEIGHTS]).max(1), size.max(1) * _FACE_TIMES)
    middle[is_person, 1] = (boxes[:, 1] + square * (0.5 - _PERSON_HEADROOM))[is_person]
    half = np.where((kinds == PLATE)[:, None], size * _PLATE_TIMES, square[:, None]) / 2
    return np.hstack([middle - half, middle + half])


def crop_of(rgb: NDArray[np.uint8], window: Boxes, wraps: bool) -> NDArray[np.uint8]:
    left, top = np.floor(window[:2] - 1).astype(int).tolist()
    right, bottom = np.ceil(window[2:] + 1).astype(int).tolist()
    part, top = rgb[max(top, 0) : max(bottom, 0)], max(top, 0)
    if wraps and (left < 0 or right > rgb.shape[1]):
        part = part[:, np.arange(left, right) % rgb.shape[1]]
    else:
        part, left = part[:, max(left, 0) : max(right, 0)], max(left, 0)
    if not part.size:
        return np.full((CROP_PX, CROP_PX, 3), PAD_VALUE, np.uint8)
    side = CROP_PX * int(np.clip(np.rint(sides(window).max() / CROP_PX), 1, _MOST_SAMPLES_A_PIXEL))
    steps = sides(window) / side
    warp = np.column_stack([np.diag(steps), window[:2] - [left, top] + steps / 2 - 0.5])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    crop = cv2.warpAffine(part, warp, (side, side), flags=flags, borderValue=(PAD_VALUE,) * 3)
    return np.asarray(cv2.resize(crop, (CROP_PX, CROP_PX), interpolation=cv2.INTER_AREA), np.uint8)


def inputs_of(crops: NDArray[np.uint8], boxes: Boxes, kinds: Indices) -> NDArray[np.uint8]:
    """(crops, 6, 64, 64): red, green and blue, then a plane for each kind, of which the box's own is 255 inside it."""
    windows = windows_of(boxes, kinds)
    places = np.rint((boxes - np.tile(windows[:, :2], 2)) / np.tile(sides(windows), 2) * CROP_PX).clip(0, CROP_PX)
    inputs = np.zeros((len(crops), 3 + PROMPT_KINDS, CROP_PX, CROP_PX), np.uint8)
    inputs[:, :3] = crops.transpose(0, 3, 1, 2)
    for planes, kind, (left, top, right, bottom) in zip(inputs, kinds, places.astype(int).tolist(), strict=True):
        planes[3 + kind, top:bottom, left:right] = 255
    return inputs
