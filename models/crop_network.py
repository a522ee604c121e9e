"""Runs a network that takes fixed-size crops, such as the verifier or the classifier, in float32 or int8."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import UsageError
from streetveil.models import runtime
from streetveil.models.network import INPUT_DEVIATION, PAD_VALUE

# Larger batches are no faster on a CPU, because their activations exceed the cache.
_CPU_BATCH_SIZE, _CUDA_BATCH_SIZE = 16, 32


class CropNetwork:
    """One ONNX session, safe to share between threads. The file's input name determines its precision."""

    def __init__(self, path: Path, threads: int = 1, uses_cuda: bool = False) -> None:
        try:
            self._session = (uses_cuda and runtime.open_cuda_session(path)) or runtime.open_cpu_session(path, threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise UsageError(f"{path}: the network does not load: {error}") from error
        self.path = path
        self._input = self._session.get_inputs()[0]
        self._uses_cuda = runtime.CUDA in self._session.get_providers()
        self._batch_size = _CUDA_BATCH_SIZE if self._uses_cuda else _CPU_BATCH_SIZE

    def run(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Takes (n, side, side, 4) bytes from `models.crops`, with n >= 1. Returns the network's first output."""
        batches = (crops[start : start + self._batch_size] for start in range(0, len(crops), self._batch_size))
        return np.concatenate([self._run_batch(batch) for batch in batches])

    def _run_batch(self, crops: NDArray[np.uint8]) -> NDArray[np.float32]:
        tensor: NDArray[np.generic] = (
            crops if self._input.name == "rgbx" else convert_to_planar(crops, self._input.shape[1])
        )
        if self._uses_cuda:
            # ONNX Runtime rebuilds cuDNN's plans whenever the batch size changes.
            tensor = np.pad(tensor, ((0, self._batch_size - len(crops)), (0, 0), (0, 0), (0, 0)))
        return np.asarray(self._session.run(None, {self._input.name: tensor})[0][: len(crops)])


def convert_to_planar(crops: NDArray[np.uint8], channel_count: int) -> NDArray[np.float32]:
    """Returns a float32 network's (n, `channel_count`, side, side) input: RGB from 0 to 255, box mask from 0 to 1."""
    planar = crops.transpose(0, 3, 1, 2)[:, :channel_count].astype(np.float32, order="C")
    planar[:, 3:] = (planar[:, 3:] - PAD_VALUE) / INPUT_DEVIATION
    return planar
