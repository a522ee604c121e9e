"""The comment and application extensions of a GIF."""

from dataclasses import dataclass, field

from streetveil.media.credits import is_copyright_comment
from streetveil.media.picture import TRAILER

_EXTENSION, _IMAGE = b"!", b","
_COMMENT, _GRAPHIC_CONTROL = b"!\xfe", b"!\xf9"
_XMP, _LOOP_COUNT = b"!\xff\x0bXMP DataXMP", b"!\xff\x0bNETSCAPE2.0"
# XMP is not divided into sub-blocks. A reader that skips it as sub-blocks arrives at the end of this sequence.
_XMP_TRAILER = bytes([1, *range(255, -1, -1), 0])
_MAX_SUB_BLOCK_BYTES = 255


@dataclass
class GifExtensions:
    xmp_packets: list[bytes] = field(default_factory=list)
    copyright_comments: list[bytes] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)


def read_extensions(data: bytes) -> GifExtensions:
    extensions, position = GifExtensions(), 13 + _get_colour_table_size(data[10:11])
    while (introducer := data[position : position + 1]) in (_EXTENSION, _IMAGE):
        start, sub_blocks = position, []
        position += 2 if introducer == _EXTENSION else 11 + _get_colour_table_size(data[start + 9 : start + 10])
        is_comment = data.startswith(_COMMENT, start)
        while position < len(data) and (length := data[position]):
            if is_comment:
                sub_blocks.append(data[position + 1 : position + 1 + length])
            position += 1 + length
        position += 1
        if data.startswith(_XMP, start):
            extensions.xmp_packets.append(data[start + len(_XMP) : position])
        elif is_comment and not extensions.copyright_comments and is_copyright_comment(b"".join(sub_blocks)):
            extensions.copyright_comments.append(b"".join(sub_blocks))
        elif introducer == _EXTENSION and not data.startswith((_GRAPHIC_CONTROL, _LOOP_COUNT), start):
            extensions.dropped.append("GIF comment" if is_comment else "GIF extension")
    if position + 1 < len(data):
        extensions.dropped.append(TRAILER)
    return extensions


def encode_extensions(comments: list[bytes], xmp_packet: bytes) -> bytes:
    pieces = [_XMP, xmp_packet, _XMP_TRAILER] if xmp_packet else []
    for comment in comments:
        offsets = range(0, len(comment), _MAX_SUB_BLOCK_BYTES)
        sub_blocks = (comment[offset : offset + _MAX_SUB_BLOCK_BYTES] for offset in offsets)
        pieces += [_COMMENT, *(bytes([len(sub_block)]) + sub_block for sub_block in sub_blocks), b"\0"]
    return b"".join(pieces)


def _get_colour_table_size(packed_fields: bytes) -> int:
    flags = int.from_bytes(packed_fields)
    return 6 << (flags & 7) if flags & 0x80 else 0
