"""The capture time, camera and licence credit survive in every container, and what is removed is reported."""

import struct
from fractions import Fraction

import av
import pytest
from clips import PAINT_CORNER, numbered, see_marks, with_box, write_clip
from samples import NOTHING_FOUND, SECRET, manifest

import streetveil
from streetveil.media.isobmff import box

CREDIT = "© 2026 Straßenbilder e.V., CC BY-SA 4.0. " * 5


@pytest.fixture(autouse=True)
def use_mark_detector(monkeypatch):
    see_marks(monkeypatch)


def write_tagged_clip(path, tags, muxer=(), frame_count=3):
    codec = {".webm": "libvpx-vp9", ".avi": "mpeg4"}.get(path.suffix, "libx264")
    return write_clip(
        path, numbered(frame_count), codec, muxer=muxer, prepare=lambda container, _: container.metadata.update(tags)
    )


def redact_clip(source, out, **options):
    """Returns the output's tags by lower-case name, and the manifest's list of dropped parts."""
    assert streetveil.redact(source, out, **options).failures == []
    with av.open(str(out / source.name)) as container:
        tags = {name.lower(): value for name, value in container.metadata.items()}
    return tags, manifest(out)[source.name]["video"]["dropped"]


@pytest.mark.parametrize("options", [PAINT_CORNER, NOTHING_FOUND], ids=["encoded", "copied"])
@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv", "a.webm", "a.avi"])
def test_copyright_survives_and_removed_tags_are_reported(inbox, out, name, options):
    source = write_tagged_clip(inbox / name, {"copyright": CREDIT, "title": SECRET, "comment": SECRET})
    tags, dropped = redact_clip(source, out, **options)
    assert (tags["copyright"], dropped) == (CREDIT, ["tags (comment, title)"])
    assert SECRET.encode() not in (out / name).read_bytes()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_tag_that_is_not_utf8_keeps_its_bytes(inbox, out, name):
    credit = "© Müller".encode("latin-1")
    redact_clip(write_tagged_clip(inbox / name, {"copyright": credit.decode(errors="surrogateescape")}), out)
    assert credit in (out / name).read_bytes()


def test_tag_name_that_is_not_utf8_is_reported_escaped(inbox, out):
    assert redact_clip(write_tagged_clip(inbox / "a.mkv", {"k\udcff": "x"}), out)[1] == ["tags (k\\udcff)"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
def test_camera_and_position_survive(inbox, out, name):
    expected = {"make": "Acme", "model": "Dash 2", "firmware": "1.2", "location": "+48.8577+002.2950/"}
    muxer_options = {} if name == "a.mkv" else {"movflags": "use_metadata_tags"}
    tags, dropped = redact_clip(write_tagged_clip(inbox / name, expected, muxer_options), out)
    assert ({name: tags.get(name) for name in expected}, dropped) == (expected, [])


def test_time_range_shifts_the_capture_time(inbox, out):
    local_time = "com.apple.quicktime.creationdate"
    source_tags = {"creation_time": "2026-05-04T23:59:59.000000Z", local_time: "2026-05-05T01:59:59+0200"}
    source = write_tagged_clip(inbox / "a.mov", source_tags, {"movflags": "use_metadata_tags"}, 52)
    tags, _ = redact_clip(source, out, start=2)
    assert (tags["creation_time"], tags[local_time]) == ("2026-05-05T00:00:01.000000Z", "2026-05-05T02:00:01+0200")


def test_avi_keeps_its_capture_time_and_reports_camera_chunks(inbox, out):
    data = bytearray(write_tagged_clip(inbox / "a.avi", {}).read_bytes())
    start = data.rindex(b"JUNK", 0, data.index(b"movi"))
    chunks = struct.pack("<4sI26s4sI8s", b"IDIT", 26, b"Mon May 04 03:02:01 2026\n", b"strd", 8, b"AVIF")
    (padding_size,) = struct.unpack_from("<I", data, start + 4)
    data[start : start + len(chunks) + 8] = chunks + struct.pack("<4sI", b"JUNK", padding_size - len(chunks))
    (inbox / "a.avi").write_bytes(data)
    tags, dropped = redact_clip(inbox / "a.avi", out, **PAINT_CORNER)
    assert (tags["creation_time"], dropped) == ("2026-05-04 03:02:01", ["AVI chunks (strd)"])


def test_mp4_keeps_attitude_and_camera_settings_and_reports_other_boxes(inbox, out):
    gimbal_pitch, max_iso = box(b"\xa9gpt", b"\0\6\xff\x7f-89.90"), b"PIMXL\4\0\1" + (1600).to_bytes(4)
    settings = max_iso + b"CASNc\1\0\x08C3353424"
    gopro = box(b"GPMF", b"DEVC\0\1", len(settings).to_bytes(2), settings)
    data = write_tagged_clip(inbox / "a.mp4", {}).read_bytes()
    data = with_box(data, [b"moov", b"udta"], gimbal_pitch + gopro + box(b"LENS", b"C3353424"))
    (inbox / "a.mp4").write_bytes(data + box(b"uuid", bytes(16), b"C3353424") + b"\xff" * 20)
    _, dropped = redact_clip(inbox / "a.mp4", out)
    written = (out / "a.mp4").read_bytes()
    assert (gimbal_pitch in written, b"DEVC\0\1\0\x0c" + max_iso in written, b"C335" in written) == (True, True, False)
    assert dropped == ["MP4 boxes (GPMF identifiers, LENS, uuid, trailer)"]


def test_dashcam_logs_lose_the_driver_label(inbox, out):
    nmea = b"[1777898119000]$GPRMC,123519,A,4807.038,N,01131.000,E\n"
    fix, label = b"XKZD\xfe\xfe20260504123519\x0c%bN48070380E011310000", b"M-AB 1234".ljust(15)
    fix, label, expected = (bytes(byte ^ 0xAA for byte in text) for text in (fix % label, label, fix % bytes(15)))
    data, block = write_tagged_clip(inbox / "a.mp4", {}).read_bytes(), box(b"free", b"GPS ", bytes(8), fix)
    data = with_box(data, [b"moov"], box(b"gps ", struct.pack(">4I", 0x101, 1, len(data) + 24, len(block))))
    (inbox / "a.mp4").write_bytes(data + block + box(b"free", box(b"gps ", nmea, b"Driver: Mustermann\n", nmea)))
    redact_clip(inbox / "a.mp4", out)
    written = (out / "a.mp4").read_bytes()
    assert (expected in written, written.count(nmea.strip())) == (True, 2)
    assert label not in written
    assert b"Mustermann" not in written


def test_chapters_and_alpha_are_reported(inbox, out):
    def add_chapter(container, _video):
        chapter = {"id": 1, "start": 0, "end": 100, "time_base": Fraction(1, 1000), "metadata": {"title": SECRET}}
        container.set_chapters([chapter])

    source = write_clip(inbox / "a.webm", numbered(3), "libvpx-vp9", pix_fmt="yuva420p", prepare=add_chapter)
    assert {"chapters", "alpha"} <= set(redact_clip(source, out)[1])
    assert SECRET.encode() not in (out / "a.webm").read_bytes()


def test_name_in_a_jpeg_frame_comment_is_dropped_and_reported(inbox, out):
    source = write_clip(inbox / "a.avi", numbered(3), "mjpeg", pix_fmt="yuvj420p")
    source.write_bytes(source.read_bytes().replace(b"\0\x10Lavc", b"\0\x10Erik").replace(b"\0\x0fLavc", b"\0\x0fErik"))
    assert b"Erik" in source.read_bytes()
    assert redact_clip(source, out)[1] == ["the metadata segments of its JPEG frames"]
    assert b"Erik" not in (out / "a.avi").read_bytes()
