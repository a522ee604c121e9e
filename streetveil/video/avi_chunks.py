"""The parts of an AVI file that FFmpeg's muxer does not copy: its capture time, and cameras' own chunks."""

import datetime
import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_CHUNK_HEADER = struct.Struct("<4sI")
_OPENED_LISTS = {b"AVI ", b"hdrl", b"strl"}
# Structure, padding, and chunks whose content FFmpeg exposes as tags, which are reported by name.
_UNREPORTED_CHUNKS = frozenset(b"AVIX avih strh strf strn indx vprp odml movi idx1 JUNK INFO IDIT".split())


def write_capture_time(path: Path, creation_time: str) -> None:
    """Writes an IDIT chunk, as cameras do, into the padding that FFmpeg leaves in the header list."""
    try:
        captured = datetime.datetime.fromisoformat(creation_time)
    except ValueError:
        return
    text = f"{captured.ctime()}\n\0".encode()
    with path.open("r+b") as file:
        # The first is in a stream's list. FFmpeg reserves the last one before the frames for an OpenDML header.
        padding = [(start, size) for name, start, size in _walk_chunks(file) if name == b"JUNK"]
        start, size = next((start, size) for start, size in padding[-2:] if size >= len(text) + _CHUNK_HEADER.size)
        file.seek(start)
        file.write(_CHUNK_HEADER.pack(b"IDIT", len(text)) + text)
        file.write(_CHUNK_HEADER.pack(b"JUNK", size - len(text) - _CHUNK_HEADER.size))


def list_removed_chunks(source: Path) -> list[str]:
    """Returns the names of the chunks outside the frames that no output has, such as `strd`, which holds EXIF."""
    with source.open("rb") as file:
        names = {name for name, _, _ in _walk_chunks(file)}
    return sorted(name.decode() for name in names - _UNREPORTED_CHUNKS)


def _walk_chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Yields the name, header position and size of each chunk. A list that is not opened is named by its type."""
    position, file_size = 0, os.fstat(file.fileno()).st_size
    while position + _CHUNK_HEADER.size <= file_size:
        file.seek(position)
        name, size = _CHUNK_HEADER.unpack(file.read(_CHUNK_HEADER.size))
        if name in (b"RIFF", b"LIST") and (name := file.read(4)) in _OPENED_LISTS:
            position += _CHUNK_HEADER.size + 4
            continue
        if not name.replace(b" ", b"").replace(b"_", b"").isalnum():
            return
        yield name, position, size
        position += _CHUNK_HEADER.size + size + size % 2
