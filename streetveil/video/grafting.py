"""Carries into a new MP4 what FFmpeg's muxer leaves out: 360 and HDR boxes, and dashcams' GPS logs."""

import math
import re
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import BinaryIO

from streetveil.media.isobmff import box, boxes
from streetveil.video.mp4_boxes import Box, top_boxes
from streetveil.video.telemetry_text import filter_telemetry_text
from streetveil.video.telemetry_tracks import DATA_FILTERS_BY_SAMPLE_ENTRY

# Stereo, projection, spatial sound, three kinds of HDR lighting, and the clean aperture.
_ENTRY_BOXES = (b"st3d", b"sv3d", b"SA3D", b"mdcv", b"clli", b"amve", b"clap")
_DOLBY_VISION_BOXES = (b"dvcC", b"dvvC")
_SPHERICAL_V1 = bytes.fromhex("ffcc8263f8554a938814587a02521fdd")
_MOST_BOX_BYTES = 4096
_MOST_MESH_BYTES = 2**20
_PLAIN_ENTRY = struct.pack(">6xH4x", 1)
_GPS_LOG, _GPS_BLOCK = b"gps ", b"freeGPS "
_GPS_BLOCK_BYTES = 1024
# Azdome's fixes are XORed with 0xAA, and hold the 15 characters that the owner typed in as a plate or driver ID.
_OBFUSCATED_FIX = re.compile(rb"(.{20}\xf2\xe1\xf0\xee.{17}).{15}", re.DOTALL)
_MOST_LOG_BYTES = 2**26


def graft_boxes(old: Box, new: Box, old_track_ids: Sequence[int], copied_track_indices: Collection[int]) -> None:
    """`old_track_ids` are in the order of the new tracks, to which `copied_track_indices` refers."""
    for track_index, (track_id, track) in enumerate(zip(old_track_ids, new.tracks(), strict=False)):
        _graft_track(old.track_with(track_id), track, track_index in copied_track_indices)


def graft_gps_logs(source: Path, old_moov: Box, new: BinaryIO, new_moov: Box) -> None:
    with source.open("rb") as old:
        new.writelines(_text_logs(old))
        _copy_gps_blocks(old, old_moov, new, new_moov)


def end_track(moov: Box, number: int, end_s: Fraction) -> None:
    """Hides the last frames again, which the source's edit list hid. The muxer hides only first ones."""
    track, movie = moov.tracks()[number], moov.find(b"mvhd")
    end = math.ceil(end_s * movie.number(12, 20))
    edits = track.find(b"edts", b"elst")
    if edits.body and end < track.find(b"tkhd").number(20, 28, is_time=True):
        # An empty edit may come first, for a late start.
        has_delay = edits.number(4, 4) > 1
        delay = edits.number(8, 8, is_time=True) * has_delay
        edits.set_time(8 + 12 * has_delay, 8 + 20 * has_delay, end - delay)
        track.find(b"tkhd").set_time(20, 28, end)
        movie.set_time(16, 24, max(one.find(b"tkhd").number(20, 28, is_time=True) for one in moov.tracks()))


def has_gps_log(source: Path, moov: Box) -> bool:
    with source.open("rb") as old:
        return bool(moov.find(_GPS_LOG).body) or any(_text_logs(old))


def _graft_track(old: Box, new: Box, is_copy: bool) -> None:
    old_entry, new_entry = old.sample_entry(), new.sample_entry()
    if old_entry.kind in DATA_FILTERS_BY_SAMPLE_ENTRY:
        # FFmpeg can describe only GoPro's telemetry, and only in an MP4.
        new.find(b"mdia", b"minf", b"stbl", b"stsd").children = [Box(old_entry.kind, _PLAIN_ENTRY)]
        handler = new.find(b"mdia", b"hdlr")
        handler.body = b"".join([handler.body[:8], b"meta", handler.body[12:]])
        return
    # Dolby Vision lives in the coded frames too, so only a copy still has it.
    kinds = _ENTRY_BOXES + _DOLBY_VISION_BOXES * is_copy
    carried = _small(child for child in old_entry.children if child.kind in kinds)
    new_entry.children = [
        child for child in new_entry.children if child.kind not in {one.kind for one in carried}
    ] + carried
    new.children += _small(
        child for child in old.children if child.kind == b"uuid" and child.body[:16] == _SPHERICAL_V1
    )


def _small(found: Iterable[Box]) -> list[Box]:
    firsts = {one.kind: one for one in reversed(list(found))}
    limits = {b"sv3d": _MOST_MESH_BYTES}
    return [one for one in reversed(firsts.values()) if len(one.body) <= limits.get(one.kind, _MOST_BOX_BYTES)]


def _text_logs(old: BinaryIO) -> Iterator[bytes]:
    """BlackVue's NMEA log, which shares a `free` box with a thumbnail."""
    for kind, start, end in top_boxes(old):
        if kind == b"free" and end - start <= _MOST_LOG_BYTES:
            old.seek(start)
            for inner, body in boxes(old.read(end - start)):
                if inner == _GPS_LOG and (text := re.match(rb"[\s -~]+", body)):
                    yield box(b"free", box(_GPS_LOG, filter_telemetry_text(text[0])))


def _blank_driver_label(block: bytes) -> bytes:
    fix = _OBFUSCATED_FIX.match(block)
    return fix[1].ljust(fix.end(), b"\xaa") + block[fix.end() :] if fix else block


def _copy_gps_blocks(old: BinaryIO, old_moov: Box, new: BinaryIO, new_moov: Box) -> None:
    """Novatek's dashcams list a block for each fix. The fix is at its start; the rest is whatever memory held."""
    listing, places = bytes(old_moov.find(_GPS_LOG).body), []
    for offset, size in sorted(set(struct.iter_unpack(">II", listing[8 : len(listing) // 8 * 8]))):
        old.seek(offset)
        block = old.read(min(size, _GPS_BLOCK_BYTES))
        if block[4:12] == _GPS_BLOCK and new.tell() < 2**32:
            places.append(struct.pack(">II", new.tell(), len(block)))
            new.write(box(b"free", _blank_driver_label(block)[8:]))
    if places:
        new_moov.children.append(Box(_GPS_LOG, listing[:4] + struct.pack(">I", len(places)) + b"".join(places)))
