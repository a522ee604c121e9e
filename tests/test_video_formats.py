"""What survives in a video, and what does not."""

import struct
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from clips import (
    CORNER,
    PAINT_CORNER,
    SIZE,
    first_frame,
    frame_times,
    is_dark,
    marked,
    number_in,
    numbered,
    packet_for,
    packets,
    pictures,
    remux,
    scenery,
    see_marks,
    sound_of,
    stream_types,
    with_box,
    write_clip,
)
from samples import NOTHING_FOUND, SECRET, encoded, manifest, noise

import streetveil
from streetveil.media.isobmff import box
from streetveil.video import index

ODD = (161, 97)
BOTH_WAYS = pytest.mark.parametrize("options", [PAINT_CORNER, NOTHING_FOUND], ids=["encoded", "copied"])
SAMPLE_ENTRY = [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", b"avc1"]
EQUIRECTANGULAR = box(
    b"sv3d",
    box(b"svhd", bytes(5)),
    box(b"proj", box(b"prhd", struct.pack(">4i", 0, 30 << 16, 0, 0)), box(b"equi", bytes(20))),
)


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 8)
    monkeypatch.setenv("SVT_LOG", "1")
    see_marks(monkeypatch)


def published(source, out, **options):
    summary = streetveil.redact(source, out, **options)
    assert summary.failures == []
    return out / source.name


@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "codec", "sound", "pix_fmt", "size"),
    [
        ("a.mp4", "libx264", "aac", "yuv420p", SIZE),
        ("a.mp4", "libx264", None, "yuv444p", ODD),
        ("a.mp4", "libx265", "aac", "yuv420p", SIZE),
        ("a.mp4", "libsvtav1", "aac", "yuv420p", SIZE),
        ("a.mp4", "libvpx-vp9", None, "yuv420p", ODD),
        ("a.mp4", "mpeg4", None, "yuv420p", SIZE),
        ("a.MOV", "libx265", "pcm_s16le", "yuv420p10le", SIZE),
        ("a.mov", "mjpeg", "aac", "yuvj422p", SIZE),
        ("a.mov", "qtrle", None, "rgb24", SIZE),
        ("a.mkv", "libx264", "flac", "yuv420p10le", SIZE),
        ("a.mkv", "libsvtav1", "libopus", "yuv420p10le", SIZE),
        ("a.mkv", "ffv1", None, "gray", SIZE),
        ("a.webm", "libvpx-vp9", "libopus", "yuv420p", ODD),
        ("a.webm", "libsvtav1", None, "yuv420p10le", SIZE),
        ("a.avi", "mjpeg", "pcm_s16le", "yuvj420p", ODD),
        ("a.avi", "libx264", "adpcm_ima_wav", "yuv420p", SIZE),
    ],
)
def test_frames_times_depth_and_sound_survive(inbox, out, name, codec, sound, pix_fmt, size, options):
    source = write_clip(inbox / name, numbered(30, size), codec, sound=sound, pix_fmt=pix_fmt, gop_size=6)
    result = published(source, out, **options)
    before, after = pictures(source), pictures(result)
    assert [number_in(rgb) for rgb in after] == list(range(30))
    assert (frame_times(result), sound_of(result)) == (frame_times(source), sound_of(source))
    assert stream_types(result) == stream_types(source)
    assert first_frame(result).format.components[0].bits == first_frame(source).format.components[0].bits
    if options is NOTHING_FOUND:
        assert [data for _, data in packets(result, "video")] == [data for _, data in packets(source, "video")]
    else:
        assert all(is_dark(rgb, CORNER) for rgb in after)
        assert min(cv2.PSNR(one[48:], other[48:]) for one, other in zip(before, after, strict=True)) > 40


@pytest.mark.parametrize("encoder", ["h264", "H.265", "libvpx-vp9", "av1", "mjpeg", "mpeg4"])
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_each_encoder_follows_the_quality(tmp_path, encoder, name):
    source = write_clip(
        tmp_path / name, (rgb // 2 + noise(*SIZE, seed=n) // 8 for n, rgb in enumerate(numbered(20))), gop_size=8
    )
    results = [
        published(source, tmp_path / quality, encoder=encoder, quality=quality, **PAINT_CORNER)
        for quality in ("high", "low")
    ]
    high, low = (cv2.PSNR(pictures(source)[-1][48:], pictures(result)[-1][48:]) for result in results)
    assert (high > low + 2, frame_times(results[0])) == (True, frame_times(source))
    with av.open(str(results[0])) as container:
        assert container.streams.video[0].codec_context.codec.canonical_name == {"H.265": "hevc"}.get(
            encoder, encoder.removeprefix("libvpx-")
        )


@pytest.mark.parametrize("encoder", ["h264", "hevc", "vp9", "av1"])
def test_lossless_is_exact(inbox, out, encoder):
    source = write_clip(inbox / "a.mkv", [noise(*SIZE) // 3] * 3)
    result = published(source, out, encoder=encoder, quality="lossless", **PAINT_CORNER)
    assert np.array_equal(pictures(source)[-1][48:], pictures(result)[-1][48:])


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    "timing",
    [
        {"rate": 10},
        {"rate": Fraction(30000, 1001)},
        {"times": np.cumsum([7000, *[3003, 1500, 9000, 3111] * 7]).tolist()},
    ],
    ids=["10", "29.97", "variable"],
)
def test_any_frame_rate_keeps_its_times(inbox, out, name, timing, options):
    source = write_clip(inbox / name, numbered(29), sound="aac", gop_size=7, **timing)
    result = published(source, out, **options)
    assert (frame_times(result), packets(result, "audio")) == (frame_times(source), packets(source, "audio"))


def test_mute(cli, inbox, out):
    write_clip(inbox / "a.mp4", numbered(10), sound="aac")
    cli("redact", inbox, "-o", out, "--mute")
    assert (stream_types(out / "a.mp4"), manifest(out)["a.mp4"]["video"]["dropped"]) == (
        ["video"],
        ["stream 0 (audio)"],
    )


@BOTH_WAYS
@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "libx265"), ("a.mkv", "libx265"), ("a.webm", "libsvtav1")])
def test_colour_tags_survive(inbox, out, name, codec, options):
    tags = {"color_range": 2, "colorspace": 9, "color_primaries": 9, "color_trc": 16}
    lighting = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,1):max-cll=1000,400"
    hdr10 = {"x265-params": f"log-level=none:{lighting}"} if codec == "libx265" else {}
    source = write_clip(inbox / name, numbered(3), codec, options=hdr10, pix_fmt="yuv420p10le", **tags)
    before, after = first_frame(source), first_frame(published(source, out, **options))
    assert {tag: getattr(after, tag) for tag in tags} == tags
    for kind in ("MASTERING_DISPLAY_METADATA", "CONTENT_LIGHT_LEVEL") if hdr10 else ():
        assert bytes(after.side_data[kind]) == bytes(before.side_data[kind])


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_the_shape_of_a_pixel_survives(inbox, out, name, options):
    source = write_clip(inbox / name, numbered(3), sample_aspect_ratio=Fraction(4, 3))
    with av.open(str(published(source, out, **options))) as container:
        assert container.streams.video[0].sample_aspect_ratio == Fraction(4, 3)


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_360_projection_survives_and_makes_the_seam_count(inbox, out, tmp_path, name, options):
    plain = write_clip(tmp_path / "plain.mp4", numbered(3))
    (tmp_path / "a.mp4").write_bytes(with_box(plain.read_bytes(), SAMPLE_ENTRY, EQUIRECTANGULAR))
    source = remux([tmp_path / "a.mp4"], inbox / name) if name == "a.mkv" else tmp_path / "a.mp4"
    result = published(source, out, **options)
    assert bytes(first_frame(result).side_data["SPHERICAL"]) == bytes(first_frame(source).side_data["SPHERICAL"])
    assert manifest(out)[name]["panorama"]


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
@pytest.mark.parametrize("tag", [b"gpmd", b"camm", b"mebx"])
def test_telemetry_tracks_survive_and_other_data_does_not(inbox, out, tmp_path, name, tag, options):
    def add_track(container, _):
        stream = container.add_data_stream("bin_data")
        stream.time_base = Fraction(1, 1000)
        return [packet_for(stream, b"fix %d here" % second, second) for second in range(2)]

    data = write_clip(tmp_path / "a.mp4", numbered(50), prepare=add_track).read_bytes().replace(b"gpmd", tag)
    (inbox / name).write_bytes(data.replace(b"ftypisom", b"ftypqt  ") if name == "a.mov" else data)
    result = published(inbox / name, out, **options)
    assert packets(result, "data") == ([] if tag == b"mebx" else packets(inbox / name, "data"))
    assert (tag in result.read_bytes()) == (tag != b"mebx")


@pytest.mark.parametrize(
    ("text", "survives"),
    [
        ("[latitude: 48.123456] [longitude: 9.1]", True),
        ("F/2.8, GPS (8.6146, 47.3769, 19)", True),
        ("$GPRMC,123519,A,4807.038,N,01131.000,E", True),
        ("54km/h N48.1173 E11.5167", True),
        (f"{SECRET}: turn left in 2.5 km", False),
    ],
)
def test_only_subtitles_of_positions_survive(inbox, out, text, survives):
    def add_track(container, _):
        stream = container.add_mux_stream("subrip")
        return [packet_for(stream, text.encode(), 0)]

    source = write_clip(inbox / "a.mkv", numbered(25), prepare=add_track)
    assert packets(published(source, out, **PAINT_CORNER), "subtitle") == [(0, text.encode())] * survives


@BOTH_WAYS
def test_dashcams_gps_logs_survive_without_what_lies_beside_them(inbox, out, tmp_path, options):
    data, nmea = write_clip(tmp_path / "a.mp4", numbered(5)).read_bytes(), b"[1]$GPRMC,123519,A,4807.038,N\n"
    block = box(b"free", b"GPS a fix".ljust(2000, b"\0"), SECRET.encode())
    data = with_box(data, [b"moov"], box(b"gps ", struct.pack(">4I", 0x101, 1, len(data) + 24, len(block))))
    (inbox / "a.mp4").write_bytes(
        data + block + box(b"free", box(b"thum", SECRET.encode()), box(b"gps ", nmea, bytes(9)))
    )
    result = published(inbox / "a.mp4", out, **options).read_bytes()
    offset, size = struct.unpack(">II", result[-8:])
    assert (result[offset + 4 : offset + size], box(b"free", box(b"gps ", nmea)) in result) == (block[4:size], True)
    assert SECRET.encode() not in result
    published(inbox / "a.mp4", out, start=0.1, **options)
    assert "GPS log" in manifest(out)["a.mp4"]["video"]["dropped"][0]


@BOTH_WAYS
@pytest.mark.parametrize("name", ["a.mp4", "a.mov", "a.mkv"])
def test_other_pictures_and_names_are_dropped(inbox, out, name, options):
    thumbnail, place = encoded(noise(64, 48)), "+48.8577+002.2950/"

    def add_extras(container, video):
        container.metadata.update(
            title=SECRET, artist=SECRET, location=place, creation_time="2026-05-04T03:02:01.000000Z"
        )
        video.metadata.update(title=SECRET, handler_name=SECRET)
        if name == "a.mkv":
            container.add_attachment("cover.jpg", "image/jpeg", thumbnail)
        streams = [container.add_mux_stream("mjpeg", 1, width=64, height=48) for _ in range(1 + (name == "a.mp4"))]
        for cover in streams[1:]:
            cover.disposition = av.stream.Disposition.attached_pic
        return [packet_for(stream, thumbnail, 0) for stream in streams]

    source = write_clip(inbox / name, numbered(10), prepare=add_extras)
    source.write_bytes(source.read_bytes() + thumbnail)
    result = published(source, out, **options)
    assert (stream_types(result), len(pictures(result))) == (["video"], 10)
    assert thumbnail[-200:] not in result.read_bytes()
    assert SECRET.encode() not in result.read_bytes()
    with av.open(str(result)) as container, av.open(str(source)) as original:
        kept = [{key.lower(): value for key, value in one.metadata.items()} for one in (container, original)]
    assert [kept[0][key] for key in ("location", "creation_time")] == [
        kept[1][key] for key in ("location", "creation_time")
    ]


@pytest.mark.parametrize("codec", ["mjpeg", "libx264"])
def test_a_thumbnail_inside_a_coded_frame_is_not_copied(inbox, out, tmp_path, codec):
    secret = b"\7secret picture" * 14
    note = b"\6\5" + bytes([len(secret)]) + secret + b"\x80"
    plain = write_clip(tmp_path / "a.mov", numbered(4), codec, pix_fmt="yuvj420p")
    with av.open(str(plain)) as container, av.open(str(inbox / "a.mov"), "w") as output:
        stream = output.add_stream_from_template(container.streams[0], opaque=True)
        for old in (packet for packet in container.demux() if packet.size):
            data = bytes(old)
            jpeg = data[:2] + b"\xff\xe5" + (len(secret) + 2).to_bytes(2) + secret + data[2:]
            new = av.Packet(jpeg if codec == "mjpeg" else len(note).to_bytes(4) + note + data)
            for field in ("pts", "dts", "duration", "time_base", "is_keyframe"):
                setattr(new, field, getattr(old, field))
            new.stream = stream
            output.mux(new)
    result = published(inbox / "a.mov", out)
    assert (b"secret" in result.read_bytes(), len(pictures(result))) == (False, 4)


@pytest.mark.parametrize("hides_a_plate", [False, True])
def test_frames_that_an_edit_list_hides_are_examined_before_they_are_copied(inbox, out, tmp_path, hides_a_plate):
    frames = [marked(rgb, CORNER) if hides_a_plate and n == 2 else rgb for n, rgb in enumerate(numbered(20))]
    source = remux([write_clip(tmp_path / "a.mp4", frames)], inbox / "a.mp4", earlier_s=Fraction(5, 25))
    result = published(source, out)
    assert [number_in(rgb) for rgb in pictures(result)] == list(range(5, 20))
    assert [number_in(rgb) for rgb in pictures(result, ignore_editlist="1")] == list(range(5 * hides_a_plate, 20))


@BOTH_WAYS
def test_an_edit_list_of_several_parts_is_played_out(inbox, out, tmp_path, options):
    plain = write_clip(tmp_path / "a.mp4", numbered(50), gop_size=10, max_b_frames=0).read_bytes()
    # Lengths in milliseconds, and starts in ticks of 512 a frame.
    edits = [struct.pack(">III", 40 * frames, 512 * start, 1 << 16) for start, frames in ((33, 12), (4, 20), (35, 3))]
    parts = box(b"edts", box(b"elst", struct.pack(">II", 0, len(edits)), *edits))
    (inbox / "a.mp4").write_bytes(with_box(plain.replace(b"edts", b"free"), [b"moov", b"trak"], parts))
    result = published(inbox / "a.mp4", out, **options)
    assert [number_in(rgb) for rgb in pictures(result, ignore_editlist="1")] == [
        *range(33, 45),
        *range(4, 24),
        35,
        36,
        37,
    ]


@pytest.mark.parametrize("codec", ["libsvtav1", "libvpx-vp9"])
def test_a_reference_frame_from_after_a_cut_is_not_copied(inbox, out, tmp_path, codec):
    frames = [marked(scenery(), CORNER) if n >= 4 else scenery() for n in range(40)]
    whole = write_clip(tmp_path / "a.webm", frames, codec, **({"gop_size": 4} if "vp9" in codec else {}))
    with av.open(str(whole)) as container, av.open(str(inbox / "a.webm"), "w") as cut:
        stream = cut.add_stream_from_template(container.streams[0], opaque=True)
        coded = list(map(bytes, container.demux()))
        if "vp9" in codec:
            # libvpx codes ahead only in two passes, so a later keyframe is made hidden and joined to the last frame.
            parts = coded[2], bytes([coded[4][0] & ~2]) + coded[4][1:]
            coded[2] = b"".join([*parts, struct.pack("<BIIB", 0xD9, *map(len, parts), 0xD9)])
        for second, data in enumerate(coded[:3]):
            packet = packet_for(stream, data, second)
            packet.is_keyframe = not second
            cut.mux(packet)
    published(inbox / "a.webm", out)
    assert (manifest(out)["a.webm"]["regions"], manifest(out)["a.webm"]["video"]["encoder"]) == ([], "vp9")


@pytest.mark.parametrize("hiding", ["crop", "alpha"])
def test_pixels_that_the_detector_does_not_see_are_not_copied(inbox, out, hiding):
    if hiding == "crop":
        source = write_clip(inbox / "a.mp4", numbered(3), options={"x264-params": "crop-rect=0,0,64,0"})
    else:
        source = write_clip(inbox / "a.webm", numbered(3), "libvpx-vp9", pix_fmt="yuva420p")
    published(source, out)
    assert manifest(out)[source.name]["video"]["encoder"]


@BOTH_WAYS
@pytest.mark.parametrize(
    ("name", "codec", "sound"),
    [("a.mp4", "libx264", "aac"), ("a.mkv", "libx265", "aac"), ("a.avi", "mjpeg", "pcm_s16le")],
)
@pytest.mark.parametrize(
    ("start", "end", "kept"), [("0.5", "0:01.3", range(13, 33)), (0.4, 1.2, range(10, 30)), (None, 0.2, range(5))]
)
def test_a_part_holds_no_other_frame(inbox, out, name, codec, sound, start, end, kept, options):
    pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
    source = write_clip(inbox / name, numbered(50), codec, sound=sound, gop_size=10, pix_fmt=pix_fmt)
    result = published(source, out, start=start, end=end, **options)
    assert [number_in(rgb) for rgb in pictures(result, ignore_editlist="1")] == list(kept)
    assert manifest(out)[name]["video"]["unexamined_frames"]["left_out"] == 50 - len(kept)
    shift = frame_times(source)[kept.start] - frame_times(result)[0]
    (time, data), times = packets(result, "audio")[-2], {data: time for time, data in packets(source, "audio")}
    assert abs(times[data] - shift - time) < 0.002
    assert abs(time - frame_times(result)[-1]) < 0.2


def test_a_part_without_regions_is_copied_where_it_starts_and_ends_on_keyframes(inbox, out):
    source = write_clip(inbox / "a.mp4", numbered(50), gop_size=10, options={"sc_threshold": "0"})
    result = published(source, out, start=0.4, end=1.2)
    assert [data for _, data in packets(result, "video")] == [data for _, data in packets(source, "video")[10:30]]
