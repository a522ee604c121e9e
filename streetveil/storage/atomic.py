"""Writes files so that their name never shows half of one."""

import contextlib
import errno
import itertools
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO

from streetveil.storage.buckets import BucketPath

PARTIAL_SUFFIX = ".streetveil-partial"

_DELETES_AT_ONCE = 8


def write_whole(target: Path, data: bytes, staging: Path) -> None:
    """Writes in `staging` and renames, so that even a killed run leaves nothing partial near `target`."""
    if isinstance(target, BucketPath):
        return target.upload(data)
    with partial_file(staging) as partial:
        partial.write_bytes(data)
        move_whole(partial, target)


@contextlib.contextmanager
def partial_file(staging: Path) -> Iterator[Path]:
    """A new name, whose file goes when the block ends, or else when the next run starts."""
    partial = staging / f"{uuid.uuid4().hex}{PARTIAL_SUFFIX}"
    try:
        yield partial
    finally:
        partial.unlink(missing_ok=True)


def move_whole(finished: Path, target: Path) -> None:
    if isinstance(target, BucketPath):
        return target.upload(finished)
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.replace(finished, target)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        _copy_to_another_disk(finished, target)


def move_file(source: Path, target: Path, digest: str) -> None:
    """Moves `source`, whose SHA-256 is `digest`. Either path may be in a bucket."""
    if not isinstance(source, BucketPath):
        move_whole(source, target)
    elif isinstance(target, BucketPath):
        target.copy_from(source, source.stat().generation, digest)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as partial:
            source.download(partial)
    source.unlink(missing_ok=True)


def remove_tree(folder: Path) -> None:
    """As far as it can."""
    if not isinstance(folder, BucketPath):
        return shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(OSError), ThreadPoolExecutor(_DELETES_AT_ONCE) as pool:
        names = (folder / folder.name_below(blob.name) for blob in folder.objects())
        while some := list(itertools.islice(names, 1000)):
            list(pool.map(BucketPath.unlink, some))


def flush_to_disk(path: Path) -> None:
    """With the folders that name it, where the system lets those be opened."""
    for part in (path, *path.parents[:2]) if os.name == "posix" else (path,):
        descriptor = os.open(part, os.O_RDWR if part == path else os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextlib.contextmanager
def writing_text(target: Path) -> Iterator[IO[str]]:
    """Text that replaces `target` when the block ends well."""
    with replacing(target) as partial, partial.open("w", encoding="utf-8", newline="\n") as stream:
        yield stream


@contextlib.contextmanager
def replacing(target: Path) -> Iterator[Path]:
    if isinstance(target, BucketPath):
        with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
            yield Path(folder, "whole")
            target.upload(Path(folder, "whole"))
        return
    # The same name every time, so that the next run takes over what a killed one left.
    partial = target.with_name(f".{uuid.uuid5(uuid.NAMESPACE_URL, ascii(target.name)).hex}{PARTIAL_SUFFIX}")
    try:
        yield partial
        os.replace(partial, target)
    finally:
        partial.unlink(missing_ok=True)


def _copy_to_another_disk(finished: Path, target: Path) -> None:
    """A rename can't cross file systems. Most of Linux's can write a file first and name it afterwards."""
    with contextlib.suppress(AttributeError, OSError):
        nameless = os.open(target.parent, os.O_TMPFILE | os.O_WRONLY, 0o666)
        with open(nameless, "wb") as stream, finished.open("rb") as content:
            shutil.copyfileobj(content, stream)
            stream.flush()
            target.unlink(missing_ok=True)
            # Any descriptor makes Python call linkat, which alone follows the link in /proc.
            os.link(f"/proc/self/fd/{nameless}", target, src_dir_fd=nameless)
            return
    with replacing(target) as partial:
        shutil.copyfile(finished, partial)
