"""A video in a bucket is read many times, so its worker has a copy for as long as it works on it."""

import contextlib
import threading
from collections.abc import Iterator
from pathlib import Path

from streetveil.protos.records_pb2 import Source
from streetveil.storage.buckets import local_file
from streetveil.storage.listing import path_of

_own = threading.local()


@contextlib.contextmanager
def fetched(source: Source) -> Iterator[None]:
    """For this thread."""
    with local_file(path_of(source)) as _own.copy:
        try:
            yield
        finally:
            del _own.copy


def file_of(source: Source) -> Path:
    return getattr(_own, "copy", None) or path_of(source)
