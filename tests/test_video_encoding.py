"""Colour matrices, encoder input formats, reproducible output and AVI timing."""

import errno
import os

import av
import numpy as np
import pytest
from clips import (
    CORNER,
    PAINT_CORNER,
    SOLID,
    frame_times,
    is_dark,
    marked,
    numbered,
    scenery,
    see_marks,
    write_clip,
)
from samples import NOTHING_FOUND, manifest

import streetveil
from streetveil.protos.records_pb2 import Page
from streetveil.video.encoders import ENCODERS
from streetveil.video.pixels import upright_rgb

ENCODED_AND_COPIED = pytest.mark.parametrize("options", [PAINT_CORNER, NOTHING_FOUND], ids=["encoded", "copied"])
YCGCO, BT2020_CONSTANT_LUMINANCE, ICTCP, YCGCO_REVERSIBLE = 8, 10, 14, 16


@pytest.fixture(autouse=True)
def use_mark_detector(monkeypatch):
    see_marks(monkeypatch)


def convert_to_ycgco(rgb, is_full_range=True):
    levels = rgb.astype(float) if is_full_range else rgb * (219 / 255) + 16
    red, green, blue = np.moveaxis(levels, 2, 0)
    planes = [green / 2 + (red + blue) / 4, green / 2 - (red + blue) / 4 + 128, (red - blue) / 2 + 128]
    frame = av.VideoFrame.from_ndarray(np.clip(planes, 0, 255).round().astype(np.uint8), "yuv444p")
    frame.colorspace, frame.color_range = YCGCO, 1 + is_full_range
    return frame


@pytest.mark.parametrize("is_full_range", [False, True])
def test_ycgco_converts_to_its_rgb(is_full_range):
    rgb = np.random.default_rng(0).integers(0, 256, (16, 16, 3), np.uint8)
    assert np.abs(upright_rgb(convert_to_ycgco(rgb, is_full_range), Page(orientation=1)) - rgb.astype(int)).max() <= 3


def test_reversible_ycgco_converts_to_its_rgb():
    rgb = np.random.default_rng(0).integers(0, 256, (16, 16, 3))
    red, green, blue = np.moveaxis(rgb, 2, 0)
    red_blue_mean = blue + (red - blue >> 1)
    planes = [red_blue_mean + (green - red_blue_mean >> 1), green - red_blue_mean + 512, red - blue + 512]
    frame = av.VideoFrame(16, 16, "yuv444p10le")
    for plane, samples in zip(frame.planes, planes, strict=True):
        np.frombuffer(plane, "<u2").reshape(16, -1)[:, :16] = samples
    frame.colorspace, frame.color_range = YCGCO_REVERSIBLE, 2
    assert np.abs(upright_rgb(frame, Page(orientation=1)) - rgb).max() <= 3


@pytest.mark.parametrize("encoder", ["auto", "mpeg4"])
@pytest.mark.parametrize("matrix", [YCGCO, BT2020_CONSTANT_LUMINANCE, ICTCP])
def test_video_with_matrix_unknown_to_swscale_is_redacted(inbox, out, matrix, encoder):
    rgb = marked(scenery(), CORNER)
    with av.open(str(inbox / "a.mkv"), "w") as container:
        stream = container.add_stream("libx264", 25, {"qp": "0"}, width=160, height=96, pix_fmt="yuv444p")
        stream.codec_context.colorspace = matrix
        for _ in range(3):
            bt2020 = av.VideoFrame.from_ndarray(rgb).reformat(format="yuv444p", dst_colorspace="bt2020")
            container.mux(stream.encode(convert_to_ycgco(rgb, False) if matrix == YCGCO else bt2020))
        container.mux(stream.encode())
    assert streetveil.redact(inbox, out, encoder=encoder, **SOLID).failures == []
    with av.open(str(out / "a.mkv")) as container:
        frames = list(container.decode(video=0))
    assert [frame.colorspace for frame in frames] == [matrix] * 3
    assert all(is_dark(upright_rgb(frame, Page(orientation=1)), CORNER) for frame in frames)


@pytest.mark.parametrize("encoder_name", ENCODERS)
@pytest.mark.parametrize("source_format", ["yuv420p", "yuv420p10le", "yuv422p10le", "yuv444p12le", "rgb24"])
def test_encoder_supports_the_format_that_it_is_given(encoder_name, source_format):
    encoder = ENCODERS[encoder_name]
    if encoder.library not in av.codecs_available:
        pytest.skip(f"this build of PyAV lacks {encoder.library}")
    source = av.VideoFrame.from_ndarray(marked(scenery(), CORNER)).reformat(format=source_format)
    planar = source.reformat(format=encoder.pixel_format(source))
    packed = encoder.pack_frame(planar)
    assert packed.format.name in [supported.name for supported in av.Codec(encoder.library, "w").video_formats]
    unpacked = packed.reformat(format=planar.format.name)
    assert np.array_equal(unpacked.to_ndarray(format="rgb48le"), planar.to_ndarray(format="rgb48le"))


@ENCODED_AND_COPIED
@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [
        ("a.mkv", "libx264", "flac"),
        ("a.webm", "libvpx-vp9", "libopus"),
        ("a.mp4", "libx264", "aac"),
        ("a.mov", "libx264", "pcm_s16le"),
        ("a.avi", "mpeg4", "pcm_s16le"),
    ],
)
def test_two_runs_write_identical_bytes(tmp_path, name, codec, sound, options):
    source = write_clip(tmp_path / name, numbered(8), codec, sound=sound)
    assert streetveil.redact(source, **options) == streetveil.redact(source, **options)


@ENCODED_AND_COPIED
@pytest.mark.parametrize("empty_indices", [{0}, {0, 1, 2}, {0, 4, 5}, {4}, {0, 9}])
def test_avi_with_zero_length_frames_keeps_its_timestamps(inbox, out, tmp_path, empty_indices, options):
    complete = write_clip(tmp_path / "a.avi", numbered(10), "mjpeg", sound="pcm_s16le", pix_fmt="yuvj420p")
    with av.open(str(complete)) as container, av.open(str(inbox / "a.avi"), "w") as output:
        streams = [output.add_stream_from_template(stream, opaque=True) for stream in container.streams]
        streams[1].time_base = container.streams[1].time_base
        for packet in [packet for packet in container.demux() if packet.size]:
            is_emptied = packet.stream.type == "video" and packet.dts in empty_indices
            written = av.Packet(b"") if is_emptied else packet
            written.pts, written.dts, written.time_base = packet.pts, packet.dts, packet.time_base
            written.stream = streams[packet.stream.index]
            output.mux(written)
    expected_times = [time for index, time in enumerate(frame_times(complete)) if index not in empty_indices]
    assert frame_times(inbox / "a.avi") == expected_times
    assert streetveil.redact(inbox, out, **options).failures == []
    assert frame_times(out / "a.avi") == expected_times
    assert bool(manifest(out)["a.avi"]["video"]["encoder"]) == (options is PAINT_CORNER)


@pytest.mark.parametrize(
    ("failing_function", "error_number", "expected_cause"),
    [
        ("examining.upright_rgb", errno.ENOTSUP, "FFmpeg cannot process it: Operation not supported"),
        ("joining.write_video", errno.ENOTSUP, "FFmpeg cannot write its output: Operation not supported"),
        ("rendering.Encoding.write", errno.ENOSPC, "cannot write to the work folder: No space left on device"),
    ],
)
def test_failure_names_its_cause(inbox, out, monkeypatch, failing_function, error_number, expected_cause):
    def raise_ffmpeg_error(*_arguments):
        raise av.error.OSError(error_number, os.strerror(error_number))

    write_clip(inbox / "a.mp4", numbered(2))
    monkeypatch.setattr(f"streetveil.jobs.videos.{failing_function}", raise_ffmpeg_error)
    assert [failure.cause for failure in streetveil.redact(inbox, out, **PAINT_CORNER).failures] == [expected_cause]


def test_source_that_disappears_is_reported_as_unreadable(inbox, out, monkeypatch):
    source = write_clip(inbox / "a.mp4", numbered(2))
    monkeypatch.setattr("streetveil.jobs.videos.steps.plan_video", lambda *_arguments: source.unlink())
    (failure,) = streetveil.redact(inbox, out).failures
    assert failure.cause == "cannot read it: No such file or directory"
