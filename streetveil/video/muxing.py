"""Writes the published file: coded frames from pieces or from the source, at the source's times, with passengers."""

import contextlib
import heapq
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from av.packet import Packet
from av.stream import Stream
from av.video.stream import VideoStream

from streetveil.errors import printable
from streetveil.video import mp4_boxes
from streetveil.video.avi_chunks import list_removed_chunks, write_capture_time
from streetveil.video.containers import MP4_FAMILY, get_packet_stream, open_video, video_stream
from streetveil.video.encoders import ENCODERS
from streetveil.video.encoding import PIECE_FORMAT
from streetveil.video.frame_metadata import FrameMetadataFilter
from streetveil.video.grafting import end_track, graft_boxes, graft_gps_logs, has_gps_log
from streetveil.video.index import read_index
from streetveil.video.mp4_user_data import graft_user_data, list_removed_boxes, write_creation_time
from streetveil.video.outputs import add_passenger, add_video, mux, muxer_for, open_output
from streetveil.video.passengers import choose_passengers
from streetveil.video.reels import Pieces, Reel, copied_packets, encoded_packets, passenger_packets
from streetveil.video.tags import list_removed_tags, select_file_tags, select_stream_tags

_MAX_LISTED_NAMES, _MAX_NAME_LENGTH = 30, 80

type _StreamPackets = Iterator[tuple[Stream, Packet[Any]]]


class VideoTrack(NamedTuple):
    """One video stream of the output. Without `pieces`, the source's coded frames are copied."""

    reel: Reel
    pieces: Pieces | None = None


def write_video(target: Path, tracks: Sequence[VideoTrack], mute: bool) -> list[str]:
    """Writes `tracks` with the source's allowed streams and tags, and returns descriptions of what it dropped.

    The first track is the main stream, whose frames decide where the other streams are cut.
    """
    main = tracks[0].reel
    tracks_by_stream_index = {track.reel.index.stream: track for track in tracks}
    source_moov = mp4_boxes.Box(b"")
    if main.index.container in MP4_FAMILY:
        with main.path.open("rb") as file:
            source_moov = mp4_boxes.read_index(file)[0]
    with contextlib.ExitStack() as stack:
        source = stack.enter_context(open_video(main.path, as_template=True))
        passengers = choose_passengers(main.path, source, source_moov, tracks_by_stream_index, mute)
        readers = {index: _TrackReader(stack, track) for index, track in tracks_by_stream_index.items()}
        muxer = muxer_for(main.index.container, [*(reader.template for reader in readers.values()), *passengers.kept])
        streams = sorted([*(reader.source for reader in readers.values()), *passengers.kept], key=lambda s: s.index)
        tags = select_file_tags(source.metadata, main.offset_s)
        with open_output(target, muxer, [track.reel for track in tracks], streams, tags) as output:
            output_streams = {}
            for stream in streams:
                if reader := readers.get(stream.index):
                    output_stream = add_video(output, reader.source, reader.template, *reader.track)
                else:
                    output_stream = add_passenger(output, stream, main)
                output_stream.metadata.update(select_stream_tags(stream, main.offset_s))
                output_stream.disposition = stream.disposition
                output_streams[stream.index] = output_stream
            passenger_samples = passengers.filter_packets(passenger_packets(source, passengers.kept, main))
            interleaved = _interleave_packets(
                *(reader.read_packets(output_streams[index]) for index, reader in readers.items()),
                ((output_streams[get_packet_stream(packet).index], packet) for packet in passenger_samples),
            )
            mux(output, interleaved)
        dropped = passengers.dropped + sorted({loss for reader in readers.values() for loss in reader.filter.dropped})
        if muxer in MP4_FAMILY:
            dropped += _graft_mp4_metadata(target, source_moov, streams, tracks, tags)
        elif muxer == "avi":
            write_capture_time(target, tags.get("creation_time", ""))
            dropped += _describe_names("AVI chunks", list_removed_chunks(main.path))
        with open_video(target) as written:
            dropped += _describe_names("tags", list_removed_tags(source, streams, written))
        return dropped + ["chapters"] * bool(source.chapters())


class _TrackReader:
    """Reads one track's packets. Its containers stay open until `stack` closes."""

    def __init__(self, stack: contextlib.ExitStack, track: VideoTrack) -> None:
        self.track, (reel, pieces) = track, track
        self._container = stack.enter_context(open_video(reel.path, as_template=True))
        self.source = video_stream(self._container, reel.index.stream)
        self.template = stack.enter_context(_open_piece(pieces.paths[0])).streams.video[0] if pieces else self.source
        self.filter = FrameMetadataFilter(self.source)

    def read_packets(self, output_stream: Stream) -> _StreamPackets:
        reel, pieces = self.track
        packets = encoded_packets(pieces.paths, reel) if pieces else copied_packets(self._container, self.source, reel)
        if reel.index.has_sei_user_data and pieces:
            packets = self.filter.carry_telemetry(
                (packet for packet in self._container.demux(self.source) if packet.size),
                reel.index.packets[reel.first : reel.stop].tolist(),
                packets,
                ENCODERS[pieces.encoding.encoder].codec,
            )
        elif reel.index.has_sei_user_data:
            packets = map(self.filter.filter_copied_packet, packets)
        return ((output_stream, packet) for packet in packets)


def _interleave_packets(*sources: _StreamPackets) -> _StreamPackets:
    return heapq.merge(
        *sources, key=lambda pair: (pair[1].dts if pair[1].dts is not None else pair[1].pts or 0) * pair[1].time_base
    )


def _graft_mp4_metadata(
    target: Path,
    source_moov: mp4_boxes.Box,
    streams: Sequence[Stream],
    tracks: Sequence[VideoTrack],
    tags: Mapping[str, str],
) -> list[str]:
    """Adds the allowed boxes that the muxer does not write. `streams` are the source's, in the output's order."""
    main, stream_indices = tracks[0].reel, [stream.index for stream in streams]
    copied_reels = {stream_indices.index(reel.index.stream): reel for reel, pieces in tracks if not pieces}
    with mp4_boxes.editing_index(target) as (file, moov):
        graft_boxes(source_moov, moov, [stream.id for stream in streams], copied_reels)
        graft_user_data(source_moov, moov, tags)
        write_creation_time(moov, tags.get("creation_time", ""))
        if main.is_whole:
            graft_gps_logs(main.path, source_moov, file, moov)
        for track_index, reel in copied_reels.items():
            if reel.index.hidden:
                end_track(moov, track_index, int(reel.times[-1]) * reel.index.time_base)
    dropped = _describe_names("MP4 boxes", list_removed_boxes(main.path, source_moov, moov))
    if has_gps_log(main.path, source_moov):
        is_kept = main.is_whole
        dropped.insert(0, "all beside the fixes in the dashcam's GPS log" if is_kept else "the dashcam's GPS log")
    return dropped


def _describe_names(category: str, names: Sequence[str]) -> list[str]:
    listed = [printable(name[:_MAX_NAME_LENGTH]) for name in names[:_MAX_LISTED_NAMES]]
    listed += [f"{len(names) - len(listed)} more"] * (len(names) > len(listed))
    return [f"{category} ({', '.join(listed)})"] if names else []


def write_silent_video(target: Path, pieces: Sequence[Path], reels: Sequence[Reel]) -> None:
    """Writes an MP4 with one stream for each of `pieces`, at the times of the corresponding reel."""
    with contextlib.ExitStack() as stack:
        templates: list[VideoStream] = [stack.enter_context(_open_piece(piece)).streams.video[0] for piece in pieces]
        output = stack.enter_context(open_output(target, "mp4", reels, [], {}))

        def add_track(template: VideoStream, piece: Path, reel: Reel) -> _StreamPackets:
            stream = output.add_stream_from_template(template, opaque=True)
            stream.time_base = reel.index.time_base
            return ((stream, packet) for packet in encoded_packets([piece], reel))

        mux(output, _interleave_packets(*map(add_track, templates, pieces, reels, strict=True)))


def list_video_stream_indices(target: Path) -> list[int]:
    """Returns the indices of an output's video streams, which are in the order of the source's."""
    with open_video(target) as container:
        return [stream.index for stream in container.streams.video]


def has_right_times(target: Path, reels: Sequence[Reel]) -> bool:
    """Returns whether each video stream of `target` has exactly its reel's frames, each at its time."""
    reels = sorted(reels, key=lambda reel: reel.index.stream)
    for stream_index, reel in zip(list_video_stream_indices(target), reels, strict=True):
        written = read_index(target, stream_index)
        if written.frames != reel.stop - reel.first:
            return False
        written_s = (written.times - written.times[0]) * float(written.time_base)
        expected_s = (reel.times - reel.times[0]) * float(reel.index.time_base)
        if np.abs(written_s - expected_s)[:-1].max() > float(written.time_base):
            return False
    return True


def _open_piece(path: Path) -> InputContainer:
    return av.open(f"file:{path}", "r", PIECE_FORMAT)
