"""Opens ONNX Runtime sessions, and decides where and at what precision they run."""

import ctypes
import logging
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2

CPU = "CPUExecutionProvider"
CUDA = "CUDAExecutionProvider"


_OPENCV_AVX2 = 11

_log = logging.getLogger(__name__)


def import_onnxruntime() -> ModuleType:
    """The only way in: the runtime reads its telemetry switch as it loads."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    module: ModuleType = onnxruntime
    return module


def open_cpu_session(network: Path | bytes, threads: int) -> Any:
    runtime = import_onnxruntime()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Tiles come in many shapes, and a memory plan would be kept for each.
    options.enable_mem_pattern = False
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return runtime.InferenceSession(network, options, providers=[CPU])


def has_cuda() -> bool:
    """ONNX Runtime's GPU build lists CUDA as available on any machine, so this also looks for the driver."""
    return CUDA in import_onnxruntime().get_available_providers() and _has_nvidia_driver()


def open_cuda_session(network: Path | bytes, channels_last: bool = False) -> Any | None:
    """Returns None if CUDA does not start. `channels_last` is the layout in which float16 convolutions are fastest."""
    if not has_cuda():
        return None
    runtime = import_onnxruntime()
    runtime.preload_dlls()
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # The default search times every algorithm again for each new input shape.
    cuda_options = {"cudnn_conv_algo_search": "HEURISTIC", "prefer_nhwc": int(channels_last)}
    session = runtime.InferenceSession(network, options, providers=[(CUDA, cuda_options), CPU])
    if CUDA in session.get_providers():
        return session
    warn_cuda_unusable()
    return None


def warn_cuda_unusable() -> None:
    _log.warning("An NVIDIA driver is installed, but CUDA did not start. To use the GPU, install the extra `gpu`.")


def int8_is_faster() -> bool:
    """True for x86 with AVX2 or better, which is where it has been measured."""
    return cv2.checkHardwareSupport(_OPENCV_AVX2)


def _has_nvidia_driver() -> bool:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return False
    return True
