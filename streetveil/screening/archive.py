"""An archive's media: what is left out, which shard a file belongs to, and which videos are a drone's."""

import fnmatch
import os
import re
import unicodedata
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streetveil.errors import UsageError
from streetveil.storage.sources import is_readable_file
from streetveil.storage.walking import Found, Walker

MOST_SHARDS = 10_000

_DRONE_NAME = re.compile(r"(^|/)DJI_[^/]*$|(?<![a-z])(drones?|uavs?)(?![a-z])", re.IGNORECASE)


class Shard(NamedTuple):
    number: int = 1
    of: int = 1

    @staticmethod
    def parse(text: str) -> Shard:
        match = re.fullmatch(r"\s*(\d{1,6})\s*(?:/|of)\s*(\d{1,6})\s*", text)
        if not (match and 1 <= int(match[1]) <= int(match[2]) <= MOST_SHARDS):
            raise UsageError(f"shard {text!r} must be like 2/8: counted from 1, of at most {MOST_SHARDS:,}")
        return Shard(int(match[1]), int(match[2]))

    def holds(self, name: str) -> bool:
        return zlib.crc32(os.fsencode(name)) % self.of == self.number - 1

    def __str__(self) -> str:
        return f"{self.number}-of-{self.of}"


@dataclass(frozen=True)
class Archive:
    root: Path
    excluded: Sequence[str] = ()
    drones: Sequence[str] = ()
    retained: Sequence[str] = ()
    """Those of `excluded` that an earlier run gave. They may match nothing by now."""

    def media(self, own_folders: Sequence[Path] = ()) -> Iterator[Found]:
        """With skipped and unreadable files. A mistyped exclusion must not let a withdrawn deployment through."""
        patterns, unused = {given: self._pattern(given) for given in self.excluded}, {*self.excluded} - {*self.retained}

        def is_left_out(name: str) -> bool:
            met = [given for given, pattern in patterns.items() if pattern.match(plain_name(name))]
            unused.difference_update(met)
            return bool(met)

        for found in Walker(own_folders, is_left_out if patterns else None).walk(self.root):
            yield (
                found if found.name else found._replace(name=found.path.removeprefix(str(self.root)).lstrip("/") or ".")
            )
        if unused:
            raise UsageError(f"--exclude {min(unused)!r} matches nothing in {self.root}")

    def is_drone(self, name: str) -> bool:
        is_named = _DRONE_NAME.search(name) or any(self._pattern(one).match(plain_name(name)) for one in self.drones)
        return bool(is_named or sidecar_of(self.root / name))

    def _pattern(self, given: str) -> re.Pattern[str]:
        """For a file or folder of this name or path, at any depth and in any case, and all that it holds."""
        text = plain_name(given).removeprefix(f"{plain_name(str(self.root))}/").strip("/")
        choices = (
            f"{above}{form}{below}"
            for form in (text, text.replace("[", "[[]"))
            for above in ("", "*/")
            for below in ("", "/*")
        )
        return re.compile("|".join(map(fnmatch.translate, choices)), re.IGNORECASE)


def plain_name(name: str) -> str:
    """The same for a path that was written on Windows or macOS."""
    name = name if name.isascii() else unicodedata.normalize("NFC", name)
    return name.replace("\\", "/").removeprefix("./")


def sidecar_of(video: Path) -> Path | None:
    return next(filter(is_readable_file, map(video.with_suffix, (".SRT", ".srt", ".Srt"))), None)
