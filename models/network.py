"""Runs the network on one tile and reads its maps."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import UsageError
from streetveil.geometry.boxes import Indices
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DETECTED_KINDS
from streetveil.models import runtime
from streetveil.models.folder import ModelFolder

if TYPE_CHECKING:
    from streetveil.models.gpu_network import GpuNetwork

STRIDES = (4, 8, 16, 32, 64)
GATE_STRIDE = 8
PAD_VALUE = 114
INPUT_DEVIATION = 64
GATE_CHANNEL = 20
MAX_LOG_SIZE = 5
MAX_TILE_SIDE_PX = 2048


def score_channels_of(stride: int) -> list[int]:
    """The float32 network's channels that hold logits: one per kind, then the gate's."""
    return [*range(len(DETECTED_KINDS)), *([GATE_CHANNEL] if stride == GATE_STRIDE else [])]


@dataclass(frozen=True)
class TileResult:
    candidates: Candidates
    """Every cell that scores at least its class's floor, in the tile's pixels."""
    gate_logits: NDArray[np.float32]

    @property
    def gate_scores(self) -> NDArray[np.float32]:
        return _sigmoid(self.gate_logits)


@dataclass(frozen=True)
class Maps:
    """The network's output for a tile: by stride, arrays of (rows, columns, channels)."""

    logits: dict[int, NDArray[np.float32]]
    boxes: dict[int, NDArray[np.float32]]

    def select_candidates(self, floors: Sequence[float]) -> Candidates:
        min_logits, selected = np.append(compute_logits(floors), np.float32(np.inf)), []
        for stride, logits in self.logits.items():
            # Whole rows at a time: NumPy is slow to repeat a short last axis.
            row_min_logits = np.tile(min_logits[: logits.shape[2]], (logits.shape[1], 1))
            rows, columns, class_ids = np.unravel_index(np.flatnonzero(logits >= row_min_logits), logits.shape)
            offsets = self.boxes[stride][rows[:, None], columns[:, None], get_box_channels(class_ids)]
            strides = np.full(len(rows), stride)
            selected.append((strides, rows, columns, class_ids, logits[rows, columns, class_ids], offsets))
        return decode_candidates(*map(np.concatenate, zip(*selected, strict=True)))


def compute_logits(scores: Sequence[float]) -> NDArray[np.float32]:
    return np.array([math.log(score / (1 - score)) for score in scores], np.float32)


def get_box_channels(class_ids: Indices) -> Indices:
    return 4 * class_ids[:, None] + np.arange(4)


def decode_candidates(
    strides: Indices,
    rows: Indices,
    columns: Indices,
    class_ids: Indices,
    logits: NDArray[np.float32],
    offsets: NDArray[np.float32],
) -> Candidates:
    """Each argument has one row per cell. `offsets` holds the centre's x and y, then the log width and log height."""
    centres = (np.stack([columns, rows], 1) + 0.5 + offsets[:, :2]) * strides[:, None]
    half_sizes = np.exp(np.minimum(offsets[:, 2:], MAX_LOG_SIZE)) * (strides[:, None] / 2)
    return Candidates(np.hstack([centres - half_sizes, centres + half_sizes]), _sigmoid(logits), class_ids)


class Network:
    """Runs on a GPU if `allows_cuda` is true, `precision` is not int8 and CUDA starts. Thread-safe."""

    def __init__(
        self, folder: ModelFolder, precision: str = "auto", threads: int = 1, allows_cuda: bool = True
    ) -> None:
        try:
            self.precision = "float32" if precision == "float32" else "float16"
            self._gpu = _open_gpu_network(folder, self.precision) if allows_cuda and precision != "int8" else None
            if not self._gpu:
                self.precision = _choose_cpu_precision(folder, precision)
                self._session = runtime.open_cpu_session(folder.network_path(self.precision), threads)
        except UsageError:
            raise
        except Exception as error:  # The runtime's errors share no narrower base.
            raise UsageError(f"{folder.path}: the network does not load: {error}") from error
        self.provider = runtime.CUDA if self._gpu else runtime.CPU

    def detect(self, rgbx: NDArray[np.uint8], floors: Sequence[float]) -> TileResult:
        """Takes (height, width, 4) bytes with sides that are multiples of 64; the fourth channel is ignored."""
        if self._gpu:
            return self._gpu.detect(rgbx, floors)
        maps = self.run(rgbx)
        return TileResult(maps.select_candidates(floors), maps.logits[GATE_STRIDE][..., len(DETECTED_KINDS)])

    def run(self, rgbx: NDArray[np.uint8]) -> Maps:
        """Returns the output at every cell. Only the CPU's session has it."""
        if self.precision == "int8":
            names = [f"{part}{stride}" for part in ("logits", "boxes") for stride in STRIDES]
            maps = [output[0] for output in self._session.run(names, {"rgbx": rgbx[None]})]
            return Maps(dict(zip(STRIDES, maps, strict=False)), dict(zip(STRIDES, maps[len(STRIDES) :], strict=True)))
        planar = np.array(cv2.split(rgbx)[:3], np.float32)
        outputs = self._session.run([f"stride{stride}" for stride in STRIDES], {"rgb": planar[None]})
        whole = {stride: output[0].transpose(1, 2, 0) for stride, output in zip(STRIDES, outputs, strict=True)}
        return Maps(
            {stride: cells[..., score_channels_of(stride)] for stride, cells in whole.items()},
            {stride: cells[..., len(DETECTED_KINDS) : GATE_CHANNEL] for stride, cells in whole.items()},
        )


def _open_gpu_network(folder: ModelFolder, precision: str) -> GpuNetwork | None:
    if not runtime.has_cuda():
        return None
    if not importlib.util.find_spec("onnx"):
        runtime.warn_cuda_unusable()
        return None
    from streetveil.models.gpu_network import open_gpu_network

    return open_gpu_network(folder, precision)


def _choose_cpu_precision(folder: ModelFolder, precision: str) -> str:
    if precision == "float16":
        raise UsageError("--precision float16 needs an NVIDIA GPU and the extra `gpu`")
    if precision != "auto":
        return precision
    return "int8" if folder.network_path("int8").exists() and runtime.int8_is_faster() else "float32"


def _sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)
