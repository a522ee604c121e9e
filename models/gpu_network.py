"""Runs the detector's network on a GPU, with one session for each of a few tile sizes."""

import logging
import threading
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.kinds import DETECTED_KINDS
from streetveil.models import gpu_graph, runtime
from streetveil.models.folder import ModelFolder
from streetveil.models.network import (
    GATE_STRIDE,
    MAX_TILE_SIDE_PX,
    STRIDES,
    Network,
    TileResult,
    compute_logits,
    decode_candidates,
    get_box_channels,
)

SIDES_PX = (768, MAX_TILE_SIDE_PX)
MAX_CONCURRENT_RUNS = 4
"""Each run has its own stream and its own activations in the GPU's memory."""

_CHECK_FLOORS = (1e-30,) * len(DETECTED_KINDS)
_MAX_LOGIT_ERROR, _MAX_MEDIAN_BOX_ERROR_PX = 0.2, 1

_log = logging.getLogger(__name__)


def open_gpu_network(directory: ModelFolder, precision: str) -> GpuNetwork | None:
    """Returns None, with a warning, if CUDA does not start or does not reproduce the CPU's result on a test tile."""
    tile = np.random.default_rng(0).integers(0, 256, (32, 48, 4), np.uint8).repeat(4, 0).repeat(4, 1)
    expected, sessions = Network(directory, "float32", allows_cuda=False).detect(tile, _CHECK_FLOORS), {}
    try:
        for side in SIDES_PX:
            graph = gpu_graph.build_gpu_graph(directory.network_path("float32"), side, precision)
            if (session := runtime.open_cuda_session(graph, channels_last=precision == "float16")) is None:
                return None
            _check_result(GpuNetwork({side: session}, precision).detect(tile, _CHECK_FLOORS), expected)
            sessions[side] = session
    except Exception as error:  # ONNX Runtime's errors share no narrower base class.
        _log.warning("The network does not run on the GPU in %s: %s", precision, error)
        return None
    return GpuNetwork(sessions, precision)


def _check_result(actual: TileResult, expected: TileResult) -> None:
    if not (
        np.array_equal(actual.candidates.kinds, expected.candidates.kinds)
        and np.abs(actual.gate_logits - expected.gate_logits).max() <= _MAX_LOGIT_ERROR
        and np.median(np.abs(actual.candidates.boxes - expected.candidates.boxes)) <= _MAX_MEDIAN_BOX_ERROR_PX
    ):
        raise ValueError("its output differs from the CPU's")


class GpuNetwork:
    """Safe to share between threads. `sessions` is keyed by the side in pixels that each pads a tile to."""

    def __init__(self, sessions: Mapping[int, Any], precision: str) -> None:
        self._sessions, self._dtype = sessions, np.dtype(precision)
        self._semaphore = threading.Semaphore(MAX_CONCURRENT_RUNS)

    def detect(self, rgbx: NDArray[np.uint8], floors: Sequence[float]) -> TileResult:
        height, width = rgbx.shape[:2]
        side = min(side for side in self._sessions if side >= max(height, width))
        mask = np.zeros((1, 1, side // STRIDES[-1], side // STRIDES[-1]), self._dtype)
        mask[..., : height // STRIDES[-1], : width // STRIDES[-1]] = 1
        inputs = {
            "rgbx": rgbx[None],
            "pads": np.array([0, 0, 0, 0, 0, side - height, side - width, 0], np.int64),
            "mask": mask,
            "min_logits": compute_logits(floors).astype(self._dtype),
        }
        with self._semaphore:
            (cell_indices, class_ids), cells, gate = self._sessions[side].run(["indices", "cells", "gate"], inputs)
        if not np.isfinite(cells).all():
            raise MediaError(f"the network overflowed in {self._dtype}; use --precision float32")

        first_indices = np.cumsum([0, *((side // stride) ** 2 for stride in STRIDES)])
        levels = first_indices.searchsorted(cell_indices, "right") - 1
        strides = np.take(STRIDES, levels)
        rows, columns = np.divmod(cell_indices - first_indices[levels], side // strides)
        selection = np.arange(len(cells))
        offsets = cells[selection[:, None], len(DETECTED_KINDS) + get_box_channels(class_ids)]
        candidates = decode_candidates(strides, rows, columns, class_ids, cells[selection, class_ids], offsets)
        return TileResult(candidates, gate[0, : height // GATE_STRIDE, : width // GATE_STRIDE, 0])
