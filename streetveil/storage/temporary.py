"""Temporary directories that hold originals, and so must not outlive a killed process for long."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

_LOCK_FILE, _READY_FILE = ".lock", ".locked"


@contextlib.contextmanager
def create_private_directory(prefix: str) -> Iterator[Path]:
    """Yields a new temporary directory, after deleting those with this `prefix` whose process has died."""
    for directory in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        with contextlib.suppress(OSError):
            _delete_if_abandoned(directory)
    with tempfile.TemporaryDirectory(prefix=prefix) as name, filelock.FileLock(Path(name, _LOCK_FILE)):
        Path(name, _READY_FILE).touch()
        yield Path(name)


def _delete_if_abandoned(directory: Path) -> None:
    """Raises `filelock.Timeout`, an `OSError`, if the directory's process is alive."""
    is_own = not hasattr(os, "getuid") or directory.lstat().st_uid == os.getuid()
    if is_own and (directory / _READY_FILE).exists():
        with filelock.FileLock(directory / _LOCK_FILE, timeout=0):
            pass
        shutil.rmtree(directory)
