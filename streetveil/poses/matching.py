"""Which input a name in a pose file means. The file may come from another folder, machine or system."""

import os
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from streetveil.media.formats import format_by_name
from streetveil.protos.records_pb2 import Pose
from streetveil.storage.sources import is_readable_file

_MOST_PARTS = 4


@dataclass
class Reading:
    """What one pose file gave."""

    poses: dict[int, Pose] = field(default_factory=dict)
    """By the image's place in the listing."""
    faults: list[str] = field(default_factory=list)


class Matcher:
    def __init__(self, images: Mapping[str, int]) -> None:
        """Takes each image's place in the listing, by its absolute path."""
        self._by_path = images
        self._by_ending: dict[str, int | None] = {}

    def best[Entry](self, entries: Iterable[tuple[str, Entry]], folder: Path) -> Iterator[tuple[int | None, Entry]]:
        """Each image's entries that name it most fully. None stands for a name that fits several images."""
        matches = [(*match, entry) for name, entry in entries if (match := self._match(name, folder))]
        fullest: dict[int | None, int] = {}
        for image, fit, _ in matches:
            fullest[image] = max(fit, fullest.get(image, 0))
        return ((image, entry) for image, fit, entry in matches if image is None or fit == fullest[image])

    def _match(self, name: str, folder: Path) -> tuple[int | None, int] | None:
        path = os.path.normpath(os.path.join(folder, name.replace("\\", "/")))
        if path in self._by_path:
            return self._by_path[path], _MOST_PARTS + 1
        if not self._by_ending:
            self._index_endings()
        # It is about a file that is no input. An absolute name may be of the original that an input was copied from.
        if not os.path.isabs(name) and is_readable_file(type(folder)(path)):
            return None
        for ending in _endings(name):
            if ending in self._by_ending:
                return self._by_ending[ending], ending.count("/") + 1
        return None

    def _index_endings(self) -> None:
        for path, image in self._by_path.items():
            for ending in {*_endings(path), *_endings(os.path.splitext(path)[0] if format_by_name(path) else path)}:
                self._by_ending[ending] = None if ending in self._by_ending else image


def _endings(path: str) -> list[str]:
    """Longest first. Spreadsheets drop a number's leading zeros, so they never count."""
    parts = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")[-_MOST_PARTS:]
    if parts[-1].isdecimal():
        parts[-1] = parts[-1].lstrip("0")
    return ["/".join(parts[start:]) for start in range(len(parts))]
