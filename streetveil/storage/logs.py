"""Lines that many workers add to one folder. Each process has its own file, since few file systems can share one."""

import contextlib
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from streetveil.storage.buckets import BucketPath

_PROCESS = uuid.uuid4().hex

# An object can't be added to, so its lines wait here.
_waiting: dict[Path, list[bytes]] = defaultdict(list)
_flushing = threading.Lock()


class RunStoppedError(Exception):
    """The launcher has closed the journal."""


def log(folder: Path, line: bytes) -> bool:
    """Says whether that worked. The folder's parent must exist, or the run has stopped."""
    # The first line break closes any line that a failed write left open.
    line = b"\n" + line + b"\n"
    if isinstance(folder, BucketPath):
        with _flushing:
            _waiting[folder].append(line)
        return True
    with contextlib.suppress(OSError):
        folder.mkdir()
    return append(folder / f"{_PROCESS}-{os.getpid()}.jsonl", line, os.O_CREAT)


def flush(folder: Path) -> None:
    with _flushing:
        lines = _waiting.pop(folder, None)
    if lines and isinstance(folder, BucketPath):
        (folder / f"{uuid.uuid4().hex}.{len(lines)}.jsonl").upload(b"".join(lines))


def append(path: Path, data: bytes, flags: int = 0) -> bool:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0) | flags, 0o666)
        with open(descriptor, "wb", buffering=0) as stream:
            return stream.write(data) == len(data)
    except FileNotFoundError as error:
        raise RunStoppedError from error
    except OSError:
        return False


def lines_with_offsets(path: Path) -> Iterator[tuple[int, bytes]]:
    offset = 0
    with path.open("rb") as stream:
        for line in stream:
            yield offset, line
            offset += len(line)
