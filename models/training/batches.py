"""Crops as tensors, with the gate's labels derived from their boxes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from streetveil.geometry.shapes import Shapes
from streetveil.kinds import DETECTED_KINDS
from streetveil.models.network import GATE_STRIDE, STRIDES
from streetveil.models.training.crops import Crop
from streetveil.redaction.raster import touched


class Batch(NamedTuple):
    rgb: Tensor
    """(crops, side, side, 3) bytes."""
    objects: Tensor
    """(objects, 6): crop, class and box."""
    unsought: Tensor
    """(crops, classes)."""
    unjudged: Tensor
    """(crops, classes, rows, columns) at the finest stride: where a label is ignored, a scrap or a speck."""
    occupied: Tensor
    """(crops, rows, columns) at the gate's stride: where any label lies."""

    def to(self, device: torch.device) -> Batch:
        return Batch(*(tensor.to(device) for tensor in self))


def batch_of(crops: Sequence[Crop]) -> Batch:
    def cells(crop: Crop, rows: np.typing.NDArray[np.bool_], stride: int) -> np.typing.NDArray[np.bool_]:
        count = len(crop.rgb) // stride
        return touched(Shapes.of_boxes(crop.boxes[rows] / stride), (count, count))

    objects = [
        np.column_stack([np.full(len(crop.kinds), number), crop.kinds, crop.boxes])[crop.is_learnt]
        for number, crop in enumerate(crops)
    ]
    arrays = (
        [crop.rgb for crop in crops],
        np.vstack(objects).astype(np.float32),
        [crop.unsought for crop in crops],
        [
            [cells(crop, ~crop.is_learnt & (crop.kinds == kind), STRIDES[0]) for kind in range(len(DETECTED_KINDS))]
            for crop in crops
        ],
        [cells(crop, np.ones(len(crop.kinds), bool), GATE_STRIDE) for crop in crops],
    )
    return Batch(*(torch.from_numpy(np.array(array)) for array in arrays))
