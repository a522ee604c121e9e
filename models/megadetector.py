"""MegaDetector v5 as YOLOv5's exporter writes it: animals, people and vehicles."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import UsageError
from streetveil.geometry.candidates import Candidates
from streetveil.models import runtime
from streetveil.models.network import PAD_VALUE

SIDE_PX, FLOOR = 1280, 0.005

_STRIDE, _ROW = 64, 8
_SAME_IOU, _MOST_DETECTIONS = 0.45, 300


class MegaDetector:
    def __init__(self, path: Path, threads: int = 1) -> None:
        try:
            self._session: Any = runtime.open_cuda_session(path) or runtime.open_cpu_session(path, threads)
        except Exception as error:  # The runtime's errors share no narrower base.
            raise UsageError(f"{path}: the network does not load: {error}") from error
        (self._input, *others), output = self._session.get_inputs(), self._session.get_outputs()[0]
        if others or self._input.type != "tensor(float)" or not _fits(self._input.shape, (1, 3, None, None)):
            raise UsageError(f"{path}: MegaDetector takes float32 [N, 3, H, W], unlike this: export it with YOLOv5")
        sides = [side if isinstance(side, int) else None for side in self._input.shape[:1:-1]]
        if max(side or SIDE_PX for side in sides) < SIDE_PX:
            raise UsageError(f"{path}: it is fixed at {sides[0]} px, and would miss people: export it at {SIDE_PX}")
        if not _fits(output.shape, (1, None, _ROW)):
            raise UsageError(
                f"{path}: MegaDetector gives [N, rows, {_ROW}], and this {output.shape}: export it without NMS"
            )
        self._path, self._fixed_sides = path, sides

    def __call__(self, rgb: NDArray[np.uint8]) -> Candidates:
        """Here a kind is 0 for an animal, 1 for a person and 2 for a vehicle."""
        own = np.array(rgb.shape[1::-1])
        scale = (np.array([side or SIDE_PX for side in self._fixed_sides]) / own).min()
        size = np.maximum(np.rint(own * scale), 1).astype(int)
        width, height = (
            fixed or -(-side // _STRIDE) * _STRIDE for fixed, side in zip(self._fixed_sides, size, strict=True)
        )
        left, top = (np.array([width, height]) - size) // 2
        padded = np.full((1, 3, height, width), PAD_VALUE / 255, np.float32)
        scaled = cv2.resize(rgb, size.tolist(), interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        padded[0, :, top : top + size[1], left : left + size[0]] = scaled.transpose(2, 0, 1) / np.float32(255)
        rows = self._session.run(None, {self._input.name: padded})[0][0]
        if rows.shape[1:] != (_ROW,) or not ((rows[:, 4:] >= 0) & (rows[:, 4:] <= 1)).all():
            raise UsageError(f"{self._path}: its output is not MegaDetector's: {_ROW} columns, with scores from 0 to 1")
        rows = rows[rows[:, 4] * rows[:, 5:].max(1) >= FLOOR]
        scores, kinds, corners = rows[:, 4] * rows[:, 5:].max(1), rows[:, 5:].argmax(1), rows[:, :2] - rows[:, 2:4] / 2
        sized = np.hstack([corners, rows[:, 2:4]]).tolist()
        best = np.asarray(cv2.dnn.NMSBoxesBatched(sized, scores.tolist(), kinds.tolist(), 0, _SAME_IOU), np.intp)
        boxes = (np.hstack([corners, corners + rows[:, 2:4]]) - [left, top] * 2) * np.tile(own / size, 2)
        return Candidates(boxes, scores, kinds)[best[:_MOST_DETECTIONS]]


def _fits(shape: list[Any], wanted: tuple[int | None, ...]) -> bool:
    pairs = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(not isinstance(side, int) or size in (None, side) for side, size in pairs)
