"""The boxes that HEIF, MP4 and QuickTime files are made of."""

import struct
from collections.abc import Iterator

type Bytes = bytes | memoryview

LONGEST_HEADER_BYTES = 16


def box_header(head: Bytes, rest_bytes: int) -> tuple[bytes, int, int]:
    """The kind of the box that starts with `head`, and its header's and its own size. It may take all the rest."""
    size, kind = struct.unpack_from(">I4s", head)
    return (kind, 16, int.from_bytes(head[8:16])) if size == 1 else (kind, 8, size or rest_bytes)


def boxes(data: Bytes) -> Iterator[tuple[bytes, memoryview]]:
    """The kind and body of each box. The last may be cut short: what counts is whether anything needs it."""
    view, position = memoryview(data), 0
    while position + 8 <= len(view):
        kind, header, size = box_header(view[position:], len(view) - position)
        if size < header:
            return
        yield kind, view[position + header : position + size]
        position += size


def box(kind: bytes, *parts: bytes) -> bytes:
    return b"".join([struct.pack(">I4s", 8 + sum(map(len, parts)), kind), *parts])
