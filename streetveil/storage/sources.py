"""Reads a source file, and notices when it has changed."""

import hashlib
import os
from pathlib import Path

from streetveil.errors import MediaError, cause_of
from streetveil.media.formats import HEAD_BYTES, VIDEO, check_format
from streetveil.media.limits import MAX_FILE_BYTES
from streetveil.storage.buckets import BucketPath


def read_source(path: Path) -> bytes:
    """Looks at the first bytes before the rest, so that a long file of another kind costs nothing to refuse."""
    try:
        with path.open("rb", buffering=0) as stream:
            if check_format(stream.read(HEAD_BYTES), path.name) == VIDEO:
                raise MediaError("it became a video while it was being processed; run again")
            if stream.seek(0, os.SEEK_END) > MAX_FILE_BYTES:
                raise MediaError(f"too large: the limit is {MAX_FILE_BYTES >> 30} GiB a file")
            stream.seek(0)
            return stream.read()
    except OSError as error:
        raise MediaError(f"cannot read it: {cause_of(error)}") from error


def digest_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def digest_of_file(path: Path) -> str | None:
    if not (path.is_file() if isinstance(path, BucketPath) else os.path.isfile(path)):
        return None
    if isinstance(path, BucketPath) and (stated := path.stated_digest()):
        return stated
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def is_readable_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError, ValueError:
        return False


def is_taken(path: Path) -> bool:
    return path.is_file() if isinstance(path, BucketPath) else os.path.lexists(path)


def stamp_of(path: Path) -> str:
    """A cheap stand-in for the digest; empty if the file is gone."""
    try:
        return stamp_from(path.stat())
    except OSError:
        return ""


def stamp_from(status: os.stat_result) -> str:
    """Returns the size and version of a file: its modification time, or a Cloud Storage object's generation."""
    return f"{status.st_size} {getattr(status, 'generation', status.st_mtime_ns)}"
