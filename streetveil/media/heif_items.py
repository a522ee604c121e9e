"""The HEIF container, which HEIC and AVIF share: items, their properties and their references."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from streetveil.errors import MediaError
from streetveil.media.isobmff import Bytes, box, boxes


class Property(NamedTuple):
    kind: bytes
    body: bytes
    is_essential: bool = False


@dataclass(eq=False)
class Item:
    kind: bytes
    extents: list[Bytes] = field(default_factory=list)
    is_hidden: bool = False
    content_type: bytes = b""
    properties: list[Property] = field(default_factory=list)
    references: dict[bytes, list[Item]] = field(default_factory=dict)

    def data(self) -> bytes:
        return b"".join(self.extents)

    def property(self, kind: bytes) -> bytes:
        return next((entry.body for entry in self.properties if entry.kind == kind), b"")


class Container(NamedTuple):
    brands: bytes
    """The body of the file type box."""
    primary: Item
    items: list[Item]


class _Cursor:
    def __init__(self, data: Bytes) -> None:
        self._data, self._position = memoryview(data), 0

    def take(self, count: int) -> memoryview:
        self._position += count
        if count < 0 or self._position > len(self._data):
            raise MediaError("truncated or damaged: a HEIF box is not all there")
        return self._data[self._position - count : self._position]

    def number(self, width: int) -> int:
        return int.from_bytes(self.take(width))

    def rest(self) -> memoryview:
        return self.take(len(self._data) - self._position)


def read(data: bytes) -> Container:
    top = dict(boxes(data))
    meta = dict(boxes(top.get(b"meta", b"")[4:]))
    if not {b"iinf", b"iloc", b"pitm", b"iprp"} <= set(meta):
        raise MediaError("truncated or damaged: the HEIF index is missing")
    items = _read_infos(meta[b"iinf"])
    try:
        _read_locations(meta[b"iloc"], items, (memoryview(data), meta.get(b"idat", memoryview(b""))))
        _read_properties(meta[b"iprp"], items)
        id_bytes = 4 if any(meta.get(b"iref", b"")[:1]) else 2
        for kind, body in boxes(meta.get(b"iref", b"")[4:]):
            cursor = _Cursor(body)
            targets = items[cursor.number(id_bytes)].references.setdefault(kind, [])
            targets += [items[cursor.number(id_bytes)] for _ in range(cursor.number(2))]
        return Container(bytes(top[b"ftyp"]), items[int.from_bytes(meta[b"pitm"][4:])], list(items.values()))
    except LookupError as error:
        raise MediaError("damaged: the HEIF index names something that is not there") from error


def _read_infos(body: memoryview) -> dict[int, Item]:
    items = {}
    for _, entry in boxes(body[8 if any(body[:1]) else 6 :]):
        cursor = _Cursor(entry)
        version, flags = cursor.number(1), cursor.number(3)
        number, _protection, kind = cursor.number(4 if version > 2 else 2), cursor.number(2), bytes(cursor.take(4))
        _name, content_type, *_ = (bytes(cursor.rest()) + b"\0").split(b"\0")
        items[number] = Item(kind, is_hidden=bool(flags & 1), content_type=content_type)
    return items


def _read_locations(body: memoryview, items: dict[int, Item], stores: Sequence[memoryview]) -> None:
    cursor = _Cursor(body)
    version, _flags, widths = cursor.number(1), cursor.number(3), cursor.number(2)
    offset_bytes, length_bytes, base_bytes, index_bytes = (widths >> shift & 15 for shift in (12, 8, 4, 0))
    id_bytes, total = 4 if version == 2 else 2, 0
    for _ in range(cursor.number(id_bytes)):
        item = items[cursor.number(id_bytes)]
        store = stores[cursor.number(2) & 15 if version else 0]
        _file, base = cursor.number(2), cursor.number(base_bytes)
        for _ in range(cursor.number(2)):
            cursor.take(index_bytes if version else 0)
            start, length = base + cursor.number(offset_bytes), cursor.number(length_bytes)
            if start + length > len(store):
                raise MediaError("truncated: some of the picture data is missing")
            item.extents.append(store[start : start + length] if length else store[start:0])
            if (total := total + max(length, 16)) > 4 * len(stores[0]):
                raise MediaError("damaged: the HEIF index claims more data than the file has")


def _read_properties(body: memoryview, items: dict[int, Item]) -> None:
    parts = list(boxes(body))
    shared = [Property(kind, bytes(value)) for kind, value in boxes(dict(parts)[b"ipco"])]
    for cursor in (_Cursor(value) for kind, value in parts if kind == b"ipma"):
        id_bytes, index_bytes = 4 if cursor.number(1) else 2, 1 + (cursor.number(3) & 1)
        for _ in range(cursor.number(4)):
            item = items[cursor.number(id_bytes)]
            for _ in range(cursor.number(1)):
                is_essential, index = divmod(cursor.number(index_bytes), 2 ** (8 * index_bytes - 1))
                if index:
                    item.properties.append(shared[index - 1]._replace(is_essential=bool(is_essential)))


def write(container: Container) -> bytes:
    """A file with these items only. References to any others are left out."""
    ids = {item: number for number, item in enumerate(container.items, 1)}
    shared: dict[tuple[bytes, bytes], int] = {}
    infos, references, associations = [], [], []
    for item, number in ids.items():
        content_type = item.content_type + b"\0" if item.kind == b"mime" else b""
        infos.append(box(b"infe", struct.pack(">B2xBH2x4sx", 2, item.is_hidden, number, item.kind), content_type))
        for kind, targets in item.references.items():
            if kept := [ids[target] for target in targets if target in ids]:
                references.append(box(kind, struct.pack(f">HH{len(kept)}H", number, len(kept), *kept)))
        if indices := [shared.setdefault(entry[:2], len(shared) + 1) | entry[2] << 15 for entry in item.properties]:
            associations.append(struct.pack(f">HB{len(indices)}H", number, len(indices), *indices))
    properties = box(
        b"iprp",
        box(b"ipco", *(box(*entry) for entry in shared)),
        box(b"ipma", struct.pack(">II", 1, len(associations)), *associations),
    )
    payloads = [item.data() for item in container.items]

    def head(position: int) -> bytes:
        locations = []
        for number, payload in enumerate(payloads, 1):
            if payload:
                locations.append(struct.pack(">H2xHII", number, 1, position, len(payload)))
            position += len(payload)
        return box(b"ftyp", container.brands) + box(
            b"meta",
            bytes(4),
            box(b"hdlr", bytes(8), b"pict", bytes(13)),
            box(b"pitm", struct.pack(">4xH", ids[container.primary])),
            box(b"iloc", struct.pack(">4xBxH", 0x44, len(locations)), *locations),
            box(b"iinf", struct.pack(">4xH", len(infos)), *infos),
            box(b"iref", bytes(4), *references) if references else b"",
            properties,
        )

    return head(len(head(0)) + 8) + box(b"mdat", *payloads)
