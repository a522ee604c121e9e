"""Checks that a container is all there. FFmpeg reads a cut or holed one without a word, and loses frames."""

import os
import struct
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import BinaryIO

from streetveil.video.containers import MATROSKA_FAMILY, MP4_FAMILY, damaged
from streetveil.video.mp4_boxes import top_boxes

_SEGMENT, _CLUSTER = b"\x18\x53\x80\x67", b"\x1f\x43\xb6\x75"
# With those: header, seek table, information, tracks, cues, attachments, chapters and tags.
_OUTSIDE_CLUSTER = {
    _SEGMENT,
    _CLUSTER,
    *map(
        bytes.fromhex, ["1a45dfa3", "114d9b74", "1549a966", "1654ae6b", "1c53bb6b", "1941a469", "1043a770", "1254c367"]
    ),
}
# Timestamp, silent tracks, position, previous size, simple block, block group, void and checksum.
_IN_CLUSTER = {b"\xe7", b"\x58\x54", b"\xa7", b"\xab", b"\xa3", b"\xa0", b"\xec", b"\xbf"}
_GROUP, _BLOCKS, _BLOCK_HEADER_BYTES = b"\xa0", (b"\xa1", b"\xa3"), 4
_LONGEST_EBML_HEADER = 18


def check_whole(path: Path, container: str) -> Collection[int]:
    """For Matroska, which states it nowhere, returns how many blocks each track has."""
    with path.open("rb") as stream:
        file_size = os.fstat(stream.fileno()).st_size
        if container in MATROSKA_FAMILY:
            return _check_matroska(stream, file_size)
        (_check_mp4 if container in MP4_FAMILY else _check_avi)(stream, file_size)
        return ()


def _check_fits(end: int, file_size: int) -> None:
    if end > file_size:
        raise damaged(f"at least {end - file_size:,} bytes are missing at its end")


def _check_mp4(stream: BinaryIO, file_size: int) -> None:
    has_index = False
    for kind, _, end in top_boxes(stream):
        has_index |= kind == b"moov"
        # Cameras append trailers that are no boxes.
        if kind in (b"moov", b"moof", b"mdat"):
            _check_fits(end, file_size)
    if not has_index:
        raise damaged("its index (moov) is missing")


def _check_matroska(stream: BinaryIO, file_size: int) -> Collection[int]:
    position, segment_end, group_end, blocks = 0, file_size, 0, Counter[int]()
    while position < segment_end:
        stream.seek(position)
        head = stream.read(_LONGEST_EBML_HEADER).ljust(_LONGEST_EBML_HEADER, b"\x81")
        id_bytes = 9 - head[0].bit_length()
        kind, size_bytes = head[:id_bytes], 9 - head[id_bytes].bit_length()
        if size_bytes > 8 or not (kind in _OUTSIDE_CLUSTER or kind in _IN_CLUSTER or position < group_end):
            raise damaged(f"byte {position:,} starts no part of a Matroska file")
        # A live recording leaves sizes unknown, as all ones.
        unknown = (1 << 7 * size_bytes) - 1
        size = int.from_bytes(head[id_bytes : id_bytes + size_bytes]) & unknown
        position += id_bytes + size_bytes
        end = position + (0 if size == unknown else size)
        _check_fits(end, file_size)
        if kind == _SEGMENT and size not in (0, unknown):
            segment_end = end
        elif kind == _GROUP:
            group_end = end
        elif kind in _BLOCKS and size > _BLOCK_HEADER_BYTES:
            blocks[head[id_bytes + size_bytes]] += 1
        if kind not in (_SEGMENT, _CLUSTER, _GROUP):
            position = end
    return blocks.values()


def _check_avi(stream: BinaryIO, file_size: int) -> None:
    position = frames_end = 0
    while position + 8 <= file_size:
        stream.seek(position)
        kind, size, form = struct.unpack("<4sI4s", stream.read(12).ljust(12))
        if not all(32 <= byte < 127 for byte in kind):
            if position < frames_end:
                raise damaged(f"byte {position:,} starts no part of an AVI file")
            return
        if kind == b"LIST" and form == b"movi":
            frames_end = position + 8 + size
            _check_fits(frames_end, file_size)
        elif (kind == b"RIFF" and form == b"AVIX") or position < frames_end:
            _check_fits(position + 8 + size, file_size)
        position += 12 if kind == b"RIFF" or (kind == b"LIST" and form in (b"movi", b"rec ")) else 8 + size + size % 2
