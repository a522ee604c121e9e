"""TIFF directories, which EXIF also uses. Entries are copied byte for byte, so no value is rounded or retyped."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streetveil.errors import MediaError

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED, SIGNED_RATIONAL, LONG8 = 1, 2, 3, 4, 5, 7, 10, 16
_ITEM_TYPES = {
    1: "u1", 2: "u1", 3: "u2", 4: "u4", 5: "2u4", 6: "i1", 7: "u1", 8: "i2",
    9: "i4", 10: "2i4", 11: "f4", 12: "f8", 13: "u4", 16: "u8", 17: "i8", 18: "u8",
}  # fmt: skip
_ITEM_BYTES = {number: np.dtype(name).itemsize for number, name in _ITEM_TYPES.items()}
_MAX_ENTRIES = 4096

type Bytes = bytes | memoryview


class Entry(NamedTuple):
    type: int
    raw: Bytes


type Directory = dict[int, Entry]
type Tree = Mapping[int, Entry | Tree | Sequence[Bytes]]
"""A tag may also point at a directory, or at a list of strips."""


@dataclass(frozen=True)
class Layout:
    order: str
    """`<` or `>`."""
    is_big: bool = False

    @property
    def offset(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.is_big else "I"))

    @property
    def count(self) -> struct.Struct:
        return struct.Struct(self.order + ("Q" if self.is_big else "H"))

    @property
    def entry(self) -> struct.Struct:
        return struct.Struct(self.order + ("HHQ8s" if self.is_big else "HHI4s"))

    def numbers(self, entry: Entry | None) -> list[float]:
        if entry is None:
            return []
        items = np.frombuffer(entry.raw, self.order + _ITEM_TYPES[entry.type].lstrip("2")).tolist()
        if entry.type in (RATIONAL, SIGNED_RATIONAL):
            return [
                above / below if below else float("nan") for above, below in zip(items[::2], items[1::2], strict=True)
            ]
        return list(items)

    def encode_rationals(self, values: Sequence[float], item_type: int = RATIONAL) -> Entry:
        """Returns an entry of `values`, whose magnitudes must be below 200,000."""
        fractions = [Fraction(value).limit_denominator(10_000) for value in values]
        return Entry(item_type, b"".join(struct.pack(f"{self.order}2i", *one.as_integer_ratio()) for one in fractions))

    def offsets_entry(self, offsets: Sequence[int]) -> Entry:
        return Entry(LONG8 if self.is_big else LONG, b"".join(map(self.offset.pack, offsets)))


def encode_text(text: str) -> Entry:
    return Entry(ASCII, text.encode() + b"\0")


class Reader:
    def __init__(self, data: Bytes) -> None:
        self.data = memoryview(data)
        marker = bytes(data[:4])
        if marker not in (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+") or len(data) < 16:
            raise MediaError("damaged: no TIFF header")
        self.layout = Layout("<" if marker.startswith(b"II") else ">", b"+" in marker)
        (self.first_offset,) = self.layout.offset.unpack_from(data, self.layout.offset.size)

    def directory(self, offset: int, maker_note: Bytes | None = None) -> tuple[Directory, int]:
        """Returns the entries at `offset` whose values are in the file, and the offset of the next directory.

        Args:
            maker_note: If given, `offset` refers to it. Value offsets still refer to the whole stream.
        """
        pointer, counter, record = self.layout.offset, self.layout.count, self.layout.entry
        table, min_offset = (self.data, 1) if maker_note is None else (maker_note, 0)
        start = offset + counter.size
        count = counter.unpack_from(table, offset)[0] if min_offset <= offset <= len(table) - counter.size else 0
        stop = start + count * record.size
        if not 0 < count <= _MAX_ENTRIES or stop > len(table):
            raise MediaError("truncated or damaged: a TIFF directory is missing")
        entries = {}
        for tag, item_type, items, field in record.iter_unpack(table[start:stop]):
            size = items * _ITEM_BYTES.get(item_type, 0)
            (place,) = pointer.unpack(field)
            raw = field[:size] if size <= pointer.size else self.data[place : place + size]
            if 0 < size == len(raw):
                entries[tag] = Entry(item_type, raw)
        has_next = stop + pointer.size <= len(table)
        return entries, pointer.unpack_from(table, stop)[0] if has_next else 0


def write(directories: Sequence[Tree], layout: Layout) -> bytes:
    """A whole TIFF stream with one chain of directories."""
    pointer = layout.offset
    out = bytearray(b"II" if layout.order == "<" else b"MM")
    out += struct.pack(layout.order + "HHH", 43, 8, 0) if layout.is_big else struct.pack(layout.order + "H", 42)
    link = len(out)
    out += bytes(pointer.size)

    def append(raw: Bytes) -> int:
        out.extend(bytes(len(out) % 2))
        out.extend(raw)
        return len(out) - len(raw)

    def append_directory(tree: Tree) -> int:
        start = append(layout.count.pack(len(tree)) + bytes(len(tree) * layout.entry.size + pointer.size))
        for index, (tag, value) in enumerate(sorted(tree.items())):
            if isinstance(value, Mapping):
                value = layout.offsets_entry([append_directory(value)])
            elif not isinstance(value, Entry):
                value = layout.offsets_entry([append(strip) for strip in value])
            field = bytes(value.raw) if len(value.raw) <= pointer.size else pointer.pack(append(value.raw))
            place = start + layout.count.size + index * layout.entry.size
            layout.entry.pack_into(out, place, tag, value.type, len(value.raw) // _ITEM_BYTES[value.type], field)
        return start

    for tree in directories:
        start = append_directory(tree)
        pointer.pack_into(out, link, start)
        link = start + layout.count.size + len(tree) * layout.entry.size
    return bytes(out)
