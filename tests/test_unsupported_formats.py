"""Files that may hold pictures in an unsupported format are named failures, never silently skipped."""

import av
import numpy as np
import pytest
from samples import manifest

from streetveil.media.formats import format_by_content

SUFFIXES = ("ts", "MXF", "ogv", "h264", "hevc", "mjpeg", "tar", "tar.gz", "zip", "mcap", "bag", "raw", "3fr", "jxl")


@pytest.mark.parametrize(("command", "summary"), [("redact", "{} failed, 0 skipped"), ("screen", "failed: {}")])
def test_unsupported_suffixes_are_named_failures(cli, inbox, out, command, summary):
    for suffix in SUFFIXES:
        (inbox / f"drive.{suffix}").write_bytes(b"\x7f" * 100)
    status, printed = cli(command, inbox, "-o", out)
    assert status == 1
    assert summary.format(len(SUFFIXES)) in printed
    assert all(f"drive.{suffix}: " in printed for suffix in SUFFIXES)
    assert printed.count("not supported") == len(SUFFIXES)


@pytest.mark.parametrize(
    ("container_format", "codec"),
    [
        *(("mpegts", "h264"), ("mpeg", "mpeg2video"), ("h264", "h264"), ("hevc", "hevc"), ("mxf", "mpeg2video")),
        *(("flv", "h264"), ("asf", "mpeg4"), ("ivf", "vp9")),
    ],
)
def test_unsupported_video_is_recognised_by_content(cli, inbox, out, container_format, codec):
    with av.open(inbox / "recording.dat", "w", container_format) as container:
        stream = container.add_stream(codec, 25, width=64, height=64)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(np.zeros((64, 64, 3), np.uint8))))
        container.mux(stream.encode())
    assert cli("redact", inbox, "-o", out)[0] == 1
    assert "this video format is not supported" in manifest(out)["recording.dat"]["error"]


@pytest.mark.parametrize("head", [b"GPS log, day 1", b"G@example", b"PK\3\4[Content_Types].xml", b"\0" * 64])
def test_other_files_match_no_signature(head):
    assert format_by_content(head) is None
