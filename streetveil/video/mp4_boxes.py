"""An MP4's index as a tree that can be read and edited."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from streetveil.errors import MediaError
from streetveil.media.isobmff import LONGEST_HEADER_BYTES, Bytes, box, box_header, boxes

# The bytes that come before the children of each box that is opened.
_OPENED = {b"moov": 0, b"trak": 0, b"edts": 0, b"mdia": 0, b"minf": 0, b"stbl": 0, b"stsd": 8}
_VIDEO_ENTRY_BYTES = 78
_SOUND_ENTRY_BYTES = {b"\0\0": 28, b"\0\1": 44, b"\0\2": 64}
_DEEPEST = 6
_MOST_INDEX_BYTES = 2**30


@dataclass
class Box:
    kind: bytes
    body: Bytes = b""
    """Without the children."""
    children: list[Box] = field(default_factory=list)

    def find(self, *path: bytes) -> Box:
        """An empty box if there is none."""
        child = next((child for child in self.children if child.kind == path[0]), Box(b""))
        return child.find(*path[1:]) if path[1:] else child

    def tracks(self) -> list[Box]:
        """Of a `moov`, in the order of FFmpeg's streams."""
        return [child for child in self.children if child.kind == b"trak"]

    def track_with(self, track_id: int) -> Box:
        return next((track for track in self.tracks() if track.find(b"tkhd").number(12, 20) == track_id), Box(b""))

    @property
    def handler(self) -> bytes:
        """The handler type of a `trak`, such as `vide` or `soun`."""
        return bytes(self.find(b"mdia", b"hdlr").body[8:12])

    def sample_entry(self) -> Box:
        """Of a `trak`: the first, opened if it is for video or sound."""
        entry = next(iter(self.find(b"mdia", b"minf", b"stbl", b"stsd").children), Box(b""))
        sound_bytes = _SOUND_ENTRY_BYTES.get(bytes(entry.body[8:10]))
        fixed = {b"vide": _VIDEO_ENTRY_BYTES, b"soun": sound_bytes}.get(self.handler)
        if fixed and not entry.children:
            entry.children = [Box(kind, body) for kind, body in boxes(entry.body[fixed:])]
            entry.body = entry.body[:fixed]
        return entry

    def number(self, at: int, at_in_version_1: int, is_time: bool = False) -> int:
        """Version 1 of a box has times of 8 bytes, where version 0 has 4."""
        is_wide = any(self.body[:1])
        start = at_in_version_1 if is_wide else at
        return int.from_bytes(self.body[start : start + (8 if is_wide and is_time else 4)])

    def set_time(self, at: int, at_in_version_1: int, time: int) -> None:
        start, width = (at_in_version_1, 8) if any(self.body[:1]) else (at, 4)
        self.body = b"".join([self.body[:start], time.to_bytes(width), self.body[start + width :]])

    def to_bytes(self) -> bytes:
        return box(self.kind, bytes(self.body), *(child.to_bytes() for child in self.children))


def top_boxes(stream: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """The kind of each, and where its body starts and ends."""
    position, file_size = 0, os.fstat(stream.fileno()).st_size
    while position + 8 <= file_size:
        stream.seek(position)
        kind, header, size = box_header(stream.read(LONGEST_HEADER_BYTES), file_size - position)
        if size < header:
            return
        yield kind, position + header, position + size
        position += size


def read_index(stream: BinaryIO) -> tuple[Box, int]:
    """The `moov` box, and where its body starts."""
    start, end = next((start, end) for kind, start, end in top_boxes(stream) if kind == b"moov")
    if end - start > _MOST_INDEX_BYTES:
        raise MediaError(f"too large: its index is past the limit of {_MOST_INDEX_BYTES >> 30} GiB")
    stream.seek(start)
    return _parsed(b"moov", memoryview(stream.read(end - start)), 0), start


@contextlib.contextmanager
def editing_index(path: Path) -> Iterator[tuple[BinaryIO, Box]]:
    """For a file that ends with its index. What is written to the file goes before it, so no offset changes."""
    with path.open("r+b") as file:
        moov, start = read_index(file)
        file.truncate(file.seek(start - 8))
        yield file, moov
        file.write(moov.to_bytes())


def _parsed(kind: bytes, body: memoryview, depth: int) -> Box:
    if kind not in _OPENED or depth >= _DEEPEST:
        return Box(kind, body)
    return Box(kind, body[: _OPENED[kind]], [_parsed(*child, depth + 1) for child in boxes(body[_OPENED[kind] :])])
