"""Decides whether a job on this machine finishes sooner on its GPU or on its cores alone."""

import functools
import timeit
from dataclasses import replace

import numpy as np

from streetveil.jobs.settings import ModelChoice
from streetveil.jobs.sharding import Census
from streetveil.models import runtime
from streetveil.models.network import MAX_TILE_SIDE_PX, Network

MIN_GPU_BYTES_PER_WORKER = 20_000_000
"""The input size from which a GPU repays the seconds that CUDA takes to start."""

# A byte of video holds at least this many times the pixels of a byte of JPEG.
_VIDEO_BYTE_WEIGHT = 4
_CPU_PROBE_SIDE_PX, _PROBE_COUNT = 512, 3
_PROBE_FLOORS = (0.5, 0.5, 0.5, 0.5)


def select_device(model: ModelChoice, census: Census, worker_count: int) -> ModelChoice:
    """Returns `model`, restricted to the CPU if its precision is `auto` and the GPU would be slower."""
    if model.precision != "auto" or not runtime.has_cuda():
        return model
    weighted_bytes = census.size + (_VIDEO_BYTE_WEIGHT - 1) * census.video_size
    is_large = weighted_bytes >= MIN_GPU_BYTES_PER_WORKER * worker_count
    return model if is_large and _is_gpu_faster(model, worker_count) else replace(model, allows_cuda=False)


@functools.lru_cache(maxsize=4)
def _is_gpu_faster(model: ModelChoice, worker_count: int) -> bool:
    """A small GPU is slower than many cores. The result is cached, so that one job uses one device."""
    gpu_network = model.load().finder.detector.network
    if gpu_network.provider != runtime.CUDA:
        # The loaded model runs on the CPU already.
        return True
    cpu_rate = measure_pixel_rate(Network(model.folder, allows_cuda=False), _CPU_PROBE_SIDE_PX)
    return measure_pixel_rate(gpu_network, MAX_TILE_SIDE_PX) > cpu_rate * worker_count


def measure_pixel_rate(network: Network, side_px: int) -> float:
    """Returns the pixels per second of one thread."""
    tile = np.full((side_px, side_px, 4), 128, np.uint8)
    return side_px**2 / min(timeit.repeat(lambda: network.detect(tile, _PROBE_FLOORS), number=1, repeat=_PROBE_COUNT))
