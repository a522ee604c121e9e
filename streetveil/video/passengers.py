"""The allow-list of the streams that are copied beside the video: audio and telemetry."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from av.container import InputContainer
from av.packet import Packet
from av.stream import Disposition, Stream

from streetveil.video.containers import open_video, read_only
from streetveil.video.mp4_boxes import Box
from streetveil.video.packets import replace_packet_data
from streetveil.video.telemetry_tracks import (
    CUE_FILTERS_BY_CODEC,
    DATA_FILTERS_BY_SAMPLE_ENTRY,
    SampleFilter,
    is_telemetry_cue,
)


@dataclass
class Passengers:
    kept: list[Stream] = field(default_factory=list)
    dropped: list[str] = field(default_factory=list)
    filters_by_stream_index: dict[int, SampleFilter] = field(default_factory=dict)

    def filter_packets(self, packets: Iterable[Packet[Any]]) -> Iterator[Packet[Any]]:
        """Yields `packets` with only allowed telemetry, and adds each stream that lost anything to `dropped`."""
        for packet in packets:
            sample_filter = self.filters_by_stream_index.get(packet.stream_index)
            if sample_filter is None or (filtered := sample_filter(bytes(packet))) == bytes(packet):
                yield packet
                continue
            description = f"all but time, position, speed and sensor settings in stream {packet.stream_index}"
            if description not in self.dropped:
                self.dropped.append(description)
            if filtered:
                yield replace_packet_data(packet, filtered)


def choose_passengers(
    path: Path, container: InputContainer, moov: Box, video_stream_indices: Collection[int], mute: bool
) -> Passengers:
    """Classifies every stream outside `video_stream_indices`. `moov` is empty unless the file is an MP4 or MOV."""
    passengers = Passengers()
    for stream in (stream for stream in container.streams if stream.index not in video_stream_indices):
        sample_entry = moov.track_with(stream.id).sample_entry().kind
        if stream.type == "audio" and not mute:
            passengers.kept.append(stream)
        elif sample_filter := _choose_telemetry_filter(path, stream, sample_entry):
            passengers.kept.append(stream)
            passengers.filters_by_stream_index[stream.index] = sample_filter
        # The muxer writes a timecode track again, from the tag.
        elif sample_entry != b"tmcd":
            stream_type = "cover art" if stream.disposition & Disposition.attached_pic else stream.type
            passengers.dropped.append(f"stream {stream.index} ({stream_type})")
    return passengers


def _choose_telemetry_filter(path: Path, stream: Stream, sample_entry: bytes) -> SampleFilter | None:
    """Returns None for a stream without telemetry. Every cue is read, since a GPS fix can come minutes late."""
    if stream.type == "data":
        return DATA_FILTERS_BY_SAMPLE_ENTRY.get(sample_entry)
    if stream.type != "subtitle" or stream.name not in CUE_FILTERS_BY_CODEC:
        return None
    with open_video(path) as container:
        read_only(container, [stream.index])
        cues = container.demux(container.streams[stream.index])
        has_telemetry = any(is_telemetry_cue(bytes(cue)) for cue in cues if cue.size)
    return CUE_FILTERS_BY_CODEC[stream.name] if has_telemetry else None
