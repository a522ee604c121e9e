"""PNG's container, and the coding of its pixel data."""

import struct
import zlib
from typing import Any, NamedTuple

import imagecodecs
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError
from streetveil.media.picture import TRAILER

SIGNATURE = b"\x89PNG\r\n\x1a\n"
GREY, PALETTE = 0, 3
COLOUR_TYPE_BY_CHANNELS = {1: 0, 2: 4, 3: 2, 4: 6}
_FILTER_UP = 2
_DEFLATE_LEVEL = 3
_MAX_CHUNK_BYTES = 2**30


class Chunk(NamedTuple):
    kind: bytes
    body: bytes | memoryview


class Header(NamedTuple):
    width: int
    height: int
    depth: int
    colour_type: int
    interlace: int = 0

    def chunk(self) -> Chunk:
        return Chunk(b"IHDR", struct.pack(">IIBBxxB", *self))


def split(data: bytes) -> tuple[Header, list[Chunk], list[str]]:
    """Returns the header, the chunks before IEND, and the names of what is omitted: damaged chunks and a trailer."""
    view, position, chunks, omitted = memoryview(data), len(SIGNATURE), [], []
    while True:
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if end > len(data):
            raise MediaError("truncated: the PNG data stops before its end marker")
        kind = data[position + 4 : position + 8]
        if kind == b"IEND":
            break
        if zlib.crc32(view[position + 4 : end - 4]) == int.from_bytes(data[end - 4 : end]):
            chunks.append(Chunk(kind, view[position + 8 : end - 4]))
        elif not kind[:1].islower() or kind in (b"acTL", b"fcTL", b"fdAT"):
            raise MediaError("damaged: a PNG checksum is wrong")
        else:
            omitted.append("damaged PNG chunk")
        position = end
    if not chunks or chunks[0].kind != b"IHDR" or len(chunks[0].body) != 13:
        raise MediaError("damaged: the PNG has no header")
    return Header(*struct.unpack(">IIBBxxB", chunks[0].body)), chunks[1:], omitted + [TRAILER] * (end < len(data))


def join(header: Header, chunks: list[Chunk]) -> bytes:
    pieces: list[bytes | memoryview] = [SIGNATURE]
    for kind, body in (header.chunk(), *chunks, Chunk(b"IEND", b"")):
        pieces += [len(body).to_bytes(4), kind, body, zlib.crc32(body, zlib.crc32(kind)).to_bytes(4)]
    return b"".join(pieces)


def decode(header: Header, pixel_chunks: list[Chunk]) -> NDArray[Any]:
    """Samples as stored: palette indices stay indices, and nothing is scaled."""
    as_grey = header._replace(colour_type=GREY) if header.colour_type == PALETTE else header
    samples = imagecodecs.png_decode(join(as_grey, pixel_chunks))
    return samples >> (8 - header.depth) if header.depth < 8 else samples


def encode(samples: NDArray[Any], depth: int) -> list[memoryview]:
    """The bodies of the pixel chunks for (height, width, channels) samples, not interlaced."""
    if depth < 8:
        bits = np.unpackbits(samples, axis=2)[..., 8 - depth :]
        rows = np.packbits(bits.reshape(len(samples), -1), axis=1)
    else:
        rows = samples.astype(f">u{depth // 8}", copy=False).reshape(len(samples), -1).view(np.uint8)
    buffer = bytearray(rows.size + len(rows))
    filtered = np.frombuffer(buffer, np.uint8).reshape(len(rows), -1)
    filtered[:, 0], filtered[0, 1:] = _FILTER_UP, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    stream = memoryview(imagecodecs.deflate_encode(buffer, _DEFLATE_LEVEL))
    return [stream[start : start + _MAX_CHUNK_BYTES] for start in range(0, len(stream), _MAX_CHUNK_BYTES)]
