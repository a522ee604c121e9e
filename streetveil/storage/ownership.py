"""Guards for outputs: a file is replaced or deleted only if its SHA-256 is one that streetveil recorded for it."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import IO

from streetveil.errors import MediaError, printable
from streetveil.storage.atomic import replacing, writing_text
from streetveil.storage.sources import digest_of_file, is_taken


class ForeignFileError(MediaError):
    """An output path holds content that streetveil has no record of writing."""

    def __init__(self, path: Path, has_record: bool) -> None:
        state = "was modified after streetveil wrote it" if has_record else "exists and has no receipt"
        super().__init__(printable(f"{path} {state}, so it is kept; move it away or choose another output"))


def verify_ownership(path: Path, recorded_digests: Collection[str | None], new_digest: str | None = None) -> str | None:
    """Returns the SHA-256 of the local or gs:// file at `path`, or None if the path is free.

    Args:
        new_digest: The digest of the content about to be written. Replacing an identical file loses nothing.

    Raises:
        ForeignFileError: The digest is not in `recorded_digests`, or `path` is a directory or a dangling link.
    """
    if not is_taken(path):
        return None
    if not (digest := digest_of_file(path)) or digest not in (*recorded_digests, new_digest):
        raise ForeignFileError(path, any(recorded_digests))
    return digest


def verify_export_ownership(path: Path, new_digest: str | None = None) -> str | None:
    """`verify_ownership` against the digests that `replace_export` recorded."""
    try:
        recorded_digests = _get_digest_path(path).read_text("ascii", "replace").split()
    except FileNotFoundError:
        recorded_digests = []
    return verify_ownership(path, recorded_digests, new_digest)


@contextlib.contextmanager
def replace_export(path: Path) -> Iterator[Path]:
    """Yields a temporary path whose file then replaces `path`, for outputs that have no work directory.

    The digest is recorded in a hidden sidecar file. A foreign file at `path` raises `ForeignFileError`, unless it
    equals the new content.
    """
    with replacing(path) as temporary_path:
        yield temporary_path
        new_digest = digest_of_file(temporary_path)
        old_digest = verify_export_ownership(path, new_digest)
        # Both digests are recorded before the rename, so that a killed process leaves a file that is still owned.
        with writing_text(_get_digest_path(path)) as stream:
            stream.writelines(f"{digest}\n" for digest in dict.fromkeys((new_digest, old_digest)) if digest)


@contextlib.contextmanager
def open_export(path: Path) -> Iterator[IO[str]]:
    """`replace_export` for UTF-8 text."""
    with replace_export(path) as temporary_path, temporary_path.open("w", encoding="utf-8", newline="\n") as stream:
        yield stream


def _get_digest_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.streetveil-sha256")
