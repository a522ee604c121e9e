"""The allow-list of an MP4's user data boxes, which FFmpeg's muxer does not copy, and the list of boxes removed."""

import datetime
import os
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path

from streetveil.media.isobmff import Bytes, box, boxes
from streetveil.video.mp4_boxes import Box, top_boxes

_MP4_EPOCH = datetime.datetime(1904, 1, 1, tzinfo=datetime.UTC)
_ENGLISH = b"\x15\xc7"
_TEXT_BOXES_BY_TAG = {"location": b"\xa9xyz", "make": b"\xa9mak", "model": b"\xa9mod"}
_MAX_BYTES_BY_COPIED_BOX = {
    # 3GPP's copyright; Canon's model and firmware; DJI's model.
    b"cprt": 2048,
    **dict.fromkeys((b"CNMN", b"CNFV", b"\xa9mdl"), 64),
    # DJI's speed, aircraft attitude and gimbal attitude.
    **{b"\xa9" + name: 32 for name in (b"xsp", b"ysp", b"zsp", b"fpt", b"fyw", b"frl", b"gpt", b"gyw", b"grl")},
}
_GOPRO_SETTINGS = b"GPMF"
# Device, firmware, model, orientation, Protune, lens, readout time and stabilisation. CASN, LINF, CINF and MUID
# identify the camera.
_GOPRO_SETTING_KEYS = frozenset(
    b"DEVC DVID DVNM VERS FMWR MINF OREN DZOM PRTN PTWB PTSH PTCL EXPT PIMX PIMN PTEV RATE VFOV ZFOV SROT EISE EISA "
    b"AUDO POLY ZMPL ARUW ARWA".split()
)
_GPMF_HEADER = struct.Struct(">4sBBH")
_MAX_GOPRO_SETTING_BYTES = 128
# Structure, padding, and boxes whose content FFmpeg exposes as tags or chapters, which are reported by name.
_UNREPORTED_BOXES = frozenset(
    b"ftyp styp moov mvhd mvex iods trak udta meta mdat moof mfra sidx free skip wide chpl loci manu modl "
    b"\xa9xyz \xa9mak \xa9mod \xa9cpy \xa9day \xa9swr \xa9too \xa9enc \xa9nam \xa9ART \xa9cmt \xa9des".split()
) | {b"gps "}


def graft_user_data(source_moov: Box, output_moov: Box, tags: Mapping[str, str]) -> None:
    """Adds the allowed boxes of the source's `udta`, and the `tags` that FFmpeg writes only to QuickTime files."""
    if not output_moov.find(b"udta").kind:
        output_moov.children.append(Box(b"udta"))
    user_data, added = output_moov.find(b"udta"), {}
    for name, box_type in _TEXT_BOXES_BY_TAG.items():
        if text := tags.get(name, "").encode(errors="surrogateescape"):
            added[box_type] = len(text).to_bytes(2) + _ENGLISH + text
    if firmware := tags.get("firmware"):
        added[b"FIRM"] = firmware.encode(errors="surrogateescape")
    for box_type, body in _list_user_data(source_moov):
        if box_type == _GOPRO_SETTINGS:
            added[box_type] = _filter_gopro_settings(body)
        elif len(body) <= _MAX_BYTES_BY_COPIED_BOX.get(box_type, -1):
            added[box_type] = bytes(body)
    written_types = {box_type for box_type, _ in boxes(user_data.body)}
    added_boxes = (box(box_type, body) for box_type, body in added.items() if box_type not in written_types)
    user_data.body = b"".join([*added_boxes, user_data.body])


def write_creation_time(moov: Box, creation_time: str) -> None:
    """Sets the creation and modification times of the movie and its tracks, if `creation_time` is ISO 8601."""
    try:
        created = datetime.datetime.fromisoformat(creation_time)
    except ValueError:
        return
    seconds = int((created.replace(tzinfo=created.tzinfo or datetime.UTC) - _MP4_EPOCH).total_seconds())
    track_headers = (track.find(*path) for track in moov.tracks() for path in ([b"tkhd"], [b"mdia", b"mdhd"]))
    for header in (moov.find(b"mvhd"), *track_headers) if 0 < seconds < 2**32 else ():
        header.set_time(4, 4, seconds)
        header.set_time(8, 12, seconds)


def list_removed_boxes(source: Path, source_moov: Box, output_moov: Box) -> list[str]:
    """Returns the types of the source's top-level, `moov` and `udta` boxes that the output lacks, and any trailer."""
    removed = {child.kind for child in source_moov.children}
    written = dict(_list_user_data(output_moov))
    removed |= {box_type for box_type, body in _list_user_data(source_moov) if box_type not in written}
    if _GOPRO_SETTINGS in written:
        removed.add(b"GPMF identifiers")
    with source.open("rb") as file:
        file_size, parsed_size = os.fstat(file.fileno()).st_size, 0
        for box_type, _, end in top_boxes(file):
            if end > file_size or not box_type.replace(b" ", b"").replace(b"_", b"").isalnum():
                break
            removed.add(box_type)
            parsed_size = end
    names = sorted(box_type.decode("latin-1") for box_type in removed - _UNREPORTED_BOXES)
    return names + ["trailer"] * (parsed_size < file_size)


def _list_user_data(moov: Box) -> Iterator[tuple[bytes, memoryview]]:
    return (item for child in moov.children if child.kind == b"udta" for item in boxes(child.body))


def _filter_gopro_settings(data: Bytes, is_nested: bool = False) -> bytes:
    """GPMF entries have a key, a type (0 for a container), an item size and an item count, and align to 4 bytes."""
    entries, position = [], 0
    while position + _GPMF_HEADER.size <= len(data):
        key, value_type, item_size, item_count = _GPMF_HEADER.unpack_from(data, position)
        start = position + _GPMF_HEADER.size
        end = start + (item_size * item_count + 3) // 4 * 4
        if key in _GOPRO_SETTING_KEYS and value_type and end - start <= _MAX_GOPRO_SETTING_BYTES:
            entries.append(bytes(data[position:end]).ljust(end - position, b"\0"))
        elif key in _GOPRO_SETTING_KEYS and not (value_type or is_nested):
            children = _filter_gopro_settings(data[start:end], is_nested=True)[: 2**16 - 4]
            entries.append(_GPMF_HEADER.pack(key, 0, 1, len(children)) + children)
        position = end
    return b"".join(entries)
