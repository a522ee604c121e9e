"""Walks folders in order, quickly and without holding more than one folder's names."""

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from streetveil.errors import cause_of
from streetveil.media.formats import HEAD_BYTES, VIDEO, format_by_content, format_by_name
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, STATUS_SKIPPED, Status
from streetveil.storage.buckets import BucketPath, place_of, status_of
from streetveil.storage.sources import stamp_from

_APPLE_DOUBLE = b"\0\5\x16\7"


class Found(NamedTuple):
    path: str
    name: str
    """Its path below the input folder, with forward slashes. Empty if it can claim no output."""
    status: Status = STATUS_PENDING
    cause: str = ""
    is_video: bool = False
    stamp: str = ""


class Walker:
    def __init__(self, own_folders: Sequence[Path], is_left_out: Callable[[str], object] | None = None) -> None:
        """Nothing in `own_folders`, where the run writes, is taken. `is_left_out` judges files and folders by name."""
        self._own_folders, self._is_left_out = [folder.resolve() for folder in own_folders], is_left_out
        self._linked_folders: set[Path] = set()

    def walk(self, folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[Found]:
        if isinstance(folder, BucketPath):
            yield from self._walk_bucket(folder)
            return
        real = folder.resolve()
        if self.is_own(real):
            yield Found(str(folder), "", STATUS_SKIPPED, "it is where this run writes")
            return
        if above and folder.is_symlink():
            if any(ancestor.is_relative_to(real) for ancestor in above):
                yield Found(str(folder), "", STATUS_FAILED, "symlink loop: it points at a folder that holds it")
                return
            if real in self._linked_folders:
                yield Found(str(folder), "", STATUS_SKIPPED, "another link to this folder was followed already")
                return
            self._linked_folders.add(real)
        try:
            children = sorted(os.scandir(folder), key=attrgetter("name"))
        except OSError as error:
            yield Found(str(folder), "", STATUS_FAILED, f"cannot read the folder: {cause_of(error)}")
            return
        for child in children:
            name, is_link = prefix + child.name, child.is_symlink()
            if self._is_left_out and self._is_left_out(name):
                continue
            if os.path.isdir(child) if is_link else child.is_dir():
                yield from self.walk(Path(child), f"{name}/", (*above, real))
            else:
                yield self.classify(child.path, name, is_link)

    def _walk_bucket(self, folder: BucketPath) -> Iterator[Found]:
        try:
            for blob in folder.objects():
                parts, path = (name := folder.name_below(blob.name)).split("/"), f"{folder}/{name}"
                names = ("/".join(parts[:count]) for count in range(1, len(parts) + 1))
                # Consoles make an empty object to stand for a folder.
                if (not parts[-1] and not blob.size) or (self._is_left_out and any(map(self._is_left_out, names))):
                    continue
                if {"", ".", ".."} & set(parts):
                    yield Found(
                        path, "", STATUS_FAILED, "its name has an empty or dotted part, so no path can mirror it"
                    )
                elif not self.is_own(folder / name):
                    yield self.classify(path, name, False, status_of(blob))
        except OSError as error:
            yield Found(str(folder), "", STATUS_FAILED, f"cannot list all of it: {cause_of(error)}")

    def classify(self, path: str, name: str, is_link: bool, known: os.stat_result | None = None) -> Found:
        if is_link and self.is_own(Path(path)):
            return Found(path, "", STATUS_FAILED, "it links to a file in the output or work folder")
        try:
            status, own_name = known or os.stat(path), name.rpartition("/")[2]
            named_format = None if own_name.startswith("._") else format_by_name(own_name)
            if not stat.S_ISREG(status.st_mode):
                return Found(path, name, STATUS_FAILED if named_format else STATUS_SKIPPED, "not a regular file")
            if media_format := named_format or _held_format(path):
                return Found(path, name, STATUS_PENDING, "", media_format == VIDEO, stamp_from(status))
            return Found(path, name, STATUS_SKIPPED, "not an image or video")
        except OSError as error:
            return Found(path, name, STATUS_FAILED, f"cannot read it: {cause_of(error)}")

    def is_own(self, path: Path) -> bool:
        real = path if isinstance(path, BucketPath) else Path(os.path.realpath(path))
        return any(real.is_relative_to(folder) for folder in self._own_folders)


def _held_format(path: str) -> str | None:
    with place_of(path).open("rb", buffering=0) as stream:
        head = stream.read(HEAD_BYTES)
    return None if head.startswith(_APPLE_DOUBLE) else format_by_name(path) or format_by_content(head)
