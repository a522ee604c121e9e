"""Sets up an output's container and streams to match the source's."""

import io
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
from av.bitstream import BitStreamFilterContext
from av.container import OutputContainer
from av.packet import Packet
from av.rational import AVRational
from av.stream import Stream
from av.video.stream import VideoStream

from streetveil.errors import MediaError
from streetveil.video.containers import MATROSKA_FAMILY, MP4_FAMILY, open_video
from streetveil.video.encoders import copy_colour_tags
from streetveil.video.reels import NEVER, Pieces, Reel
from streetveil.video.telemetry_tracks import ASS_HEADER

_WIDER = {"mp4": "mov", "mov": "mp4", "webm": "matroska"}
_FASTEST_MOVIE_CLOCK = 2_000_000
_INTERLEAVE_MICROSECONDS = 500_000


def muxer_for(container: str, streams: Sequence[Stream]) -> str:
    """Cameras put codecs into MP4 that FFmpeg writes only as QuickTime, and browsers do the like to WebM."""
    for muxer in (container, _WIDER.get(container, container)):
        refused = [stream for stream in streams if stream.type != "data" and not _takes(muxer, stream)]
        if not refused:
            return muxer
    advice = "; --mute drops it" if refused[0].type == "audio" else ""
    name = refused[0].codec_context.name if refused[0].codec_context else "an unknown codec"
    raise MediaError(f"its {refused[0].type} stream, in {name}, can't be written again{advice}")


def _takes(muxer: str, stream: Stream) -> bool:
    try:
        with av.open(io.BytesIO(), "w", muxer) as trial:
            trial.add_stream_from_template(stream, opaque=True)
            trial.start_encoding()
    except ValueError, av.FFmpegError:
        return False
    return True


def open_output(
    target: Path, muxer: str, reels: Sequence[Reel], streams: Sequence[Stream], tags: dict[str, str]
) -> OutputContainer:
    # Without bitexact, Matroska's muxer draws random segment and track UIDs.
    options = {"max_interleave_delta": str(_INTERLEAVE_MICROSECONDS), "fflags": "+bitexact"}
    if muxer in MP4_FAMILY:
        video_clocks = [reel.index.time_base.denominator for reel in reels]
        video_clock = math.lcm(*video_clocks) if math.lcm(*video_clocks) <= _FASTEST_MOVIE_CLOCK else max(video_clocks)
        # A stream's start is rounded down to the movie's clock. At twice its own, no tick is lost.
        clock = max([video_clock, *(one.time_base.denominator for one in streams if one.time_base)])
        options["movie_timescale"] = str(min(2 * clock, _FASTEST_MOVIE_CLOCK))
        options["video_track_timescale"] = str(video_clock)
        if any("." in name for name in tags):
            options["movflags"] = "use_metadata_tags"
        # `write_creation_time` sets it in the headers. With that flag the muxer would write it a second time.
        tags = {name: value for name, value in tags.items() if name != "creation_time"}
    output = av.open(f"file:{target}", "w", muxer, container_options=options)
    output.metadata.update(tags)
    return output


def add_video(
    output: OutputContainer, old: VideoStream, template: VideoStream, reel: Reel, pieces: Pieces | None
) -> Stream:
    codec = template.codec_context.codec.canonical_name
    # The source's stream brings what PyAV can't set, such as Matroska's projection.
    inherits = pieces is None or (reel.index.container in MATROSKA_FAMILY and codec == reel.index.codec)
    new = output.add_stream_from_template(old if inherits else template, opaque=True)
    context = new.codec_context
    if pieces:
        if inherits and codec in ("hevc", "av1"):
            BitStreamFilterContext("dovi_rpu=strip=1", old, new)
        for name in ("extradata", "pix_fmt", "width", "height", "level"):
            setattr(context, name, getattr(template.codec_context, name))
        if template.codec_context.profile in context.profiles:
            context.profile = template.codec_context.profile
        copy_colour_tags(pieces.encoding.prepared(reel.look.frame), context)
        new.set_display_matrix(reel.look.display_matrix)
    if reel.look.pixel_aspect:
        context.sample_aspect_ratio = reel.look.pixel_aspect
    new.time_base = reel.index.time_base
    context.framerate = old.average_rate or Fraction(reel.index.rate).limit_denominator()
    if reel.index.container == "avi" and not pieces:
        context.codec_tag = old.codec_context.codec_tag
    elif reel.index.container in MP4_FAMILY and codec == "hevc":
        # Apple's players want hvc1, which allows no change of size.
        is_fixed = not pieces.varies if pieces else old.codec_context.codec_tag.endswith(("c1", "h1"))
        context.codec_tag = "hvc1" if is_fixed else "hev1"
    return new


def add_passenger(output: OutputContainer, old: Stream, reel: Reel) -> Stream:
    if old.type == "data" and output.format.name == "mp4":
        new: Stream = output.add_data_stream("bin_data")
        new.time_base = old.time_base
        return new
    new = output.add_stream_from_template(old, opaque=True)
    if old.type == "subtitle" and old.name != "mov_text" and new.codec_context:
        # The header of ASS or WebVTT can hold a title and comments.
        new.codec_context.extradata = ASS_HEADER if old.name in ("ass", "ssa") else None
    if reel.index.container == "avi" and new.codec_context and new.codec_context.name.startswith("adpcm"):
        # The muxer times the blocks by their bit rate, which writers often state wrongly.
        with open_video(reel.path) as container:
            if (first := next(container.demux(container.streams[old.index]))).duration:
                new.codec_context.bit_rate = round(8 * first.size / (first.duration * first.time_base))
    return new


def mux(output: OutputContainer, packets: Iterator[tuple[Stream, Packet[Any]]]) -> None:
    output.start_encoding()
    latest: dict[int, int] = {}
    for stream, packet in packets:
        if stream.type != "video" and stream.time_base and packet.pts is not None:
            # The muxer may have chosen a coarser clock, on which two packets would meet.
            ticks = packet.time_base / stream.time_base
            time = max(round(packet.pts * ticks), latest.get(stream.index, -NEVER) + 1)
            packet.duration, packet.time_base = round((packet.duration or 0) * ticks), stream.time_base
            packet.pts = packet.dts = latest[stream.index] = time
        elif output.format.name == "avi" and stream.index not in latest and packet.dts is not None:
            latest[stream.index] = packet.dts
            if packet.dts > 0:
                output.mux(_make_empty_first_packet(stream, packet.time_base))
        packet.stream = stream
        output.mux(packet)


def _make_empty_first_packet(stream: Stream, time_base: AVRational) -> Packet[Stream]:
    """AVI times frames by counting chunks. Its muxer fills a gap with empty ones, but only after a first packet."""
    packet = Packet(b"")
    packet.stream, packet.time_base, packet.pts, packet.dts = stream, time_base, 0, 0
    return packet
