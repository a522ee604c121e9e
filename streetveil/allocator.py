"""Tunes memory management in the processes that streetveil starts. The Python API leaves its caller's alone."""

import contextlib
import ctypes
import gc
import platform
import sys
from collections.abc import Iterator

# Parameters of glibc's mallopt(3).
_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_MAX = -1, -2, -4
_THREAD_HEAP_BYTES = 64 * 2**20
_MAX_RETAINED_BYTES = 256 * 2**20


def enable_buffer_reuse() -> None:
    """Makes glibc reuse freed image buffers instead of unmapping them. Other C libraries are left alone.

    libjpeg allocates two coefficient arrays for each file, and faulting in their pages takes as long as transcoding.
    In a worker thread, a buffer above `_THREAD_HEAP_BYTES` is still mapped and unmapped on its own.
    """
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TOP_PAD, _THREAD_HEAP_BYTES)
        mallopt(_M_TRIM_THRESHOLD, _MAX_RETAINED_BYTES)


@contextlib.contextmanager
def pause_garbage_collection() -> Iterator[None]:
    """For imports, which allocate many objects and free almost none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # This pair moves all objects to the oldest generation, so that the next young collection skips them.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
