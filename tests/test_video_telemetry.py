"""Time, position and sensor settings survive in subtitle tracks, data tracks and SEI. Names and plates do not."""

import struct
from fractions import Fraction

import av
import pytest
from clips import PAINT_CORNER, number_in, numbered, packet_for, packets, pictures, see_marks, write_clip
from hypothesis import given
from hypothesis import strategies as st
from samples import NOTHING_FOUND, encoded, manifest, noise

import streetveil
from streetveil.video import index
from streetveil.video.sei import SeiMessage, build_sei_body, parse_sei_messages
from streetveil.video.telemetry_text import contains_telemetry, filter_telemetry_text

ENCODED_AND_COPIED = pytest.mark.parametrize("options", [PAINT_CORNER, NOTHING_FOUND], ids=["encoded", "copied"])
NMEA = b"$GPRMC,123519.00,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A"
UUID = bytes(range(128, 144))
TELEMETRY_LINES = [
    NMEA,
    b"$GNGGA,123519,4807.038,N,01131.000,E,1,08,0.9,545.4,M,46.9,M,,*47",
    b"2026/05/04 12:35:19 54km/h N48.1173 E11.5167",
    b"04-05-26 12:35:19 PM 33 MPH 48.1173S, 11.5167W",
    "2026-05-04T12:35:19.5+02:00 48°07'02.3\"N 11°31'00.1\"E".encode(),
    b"04.05.2026 12:35:19 N48,1173 E11,5167 54,3 km/h",
    b"48 07.038N 011 31.000E Speed: 54,3",
    b"48.117300, -11.516700",
    b'{"lat": 48.1173, "lon": 11.5167, "speed": 15.2, "time": 1777898119}',
    b"F/3.5, SS 1000, ISO 100, EV -1/3, GPS (8.6499, 53.1665, 18), D 24.26m, H 6.00m, H.S 2.10m/s, V.S 0.00m/s \n",
    b'<font size="28">FrameCnt: 1, DiffTime: 33ms\n2026-05-04 12:35:19.774\n[iso: 100] [shutter: 1/80.0] [ev: 0] '
    b"[latitude: 41.424724] [longitude: -2.234156] [rel_alt: 1.200 abs_alt: 117.000] [color_md: dlog_m] </font>",
    b"A,270519,201555.000,3356.8925,N,08420.2071,W,000.0,331.0M,+01.84,-09.80,-00.61;\n",
]
PRIVATE_TEXTS = [
    "Driver: Erika Mustermann",
    "M-AB 1234",
    "EV 4821",
    "H 7391",
    "7ABC123",
    "12-34-56",
    "[driver: Zoë] [plate: N123456]",
    "张伟 京A12345",
    "+49 171 5550123",
]


@pytest.fixture(autouse=True)
def use_mark_detector_and_short_pieces(monkeypatch):
    see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 4)


def redact_clip(source, out, **options):
    """Returns the output's path and the manifest's list of dropped parts."""
    assert streetveil.redact(source, out, **options).failures == []
    return out / source.name, manifest(out)[source.name]["video"]["dropped"]


@pytest.mark.parametrize("line", TELEMETRY_LINES)
def test_telemetry_passes_unchanged_and_private_text_beside_it_does_not(line):
    assert contains_telemetry(line)
    assert filter_telemetry_text(line) == line
    for private in (text.encode() for text in PRIVATE_TEXTS):
        for separator in (b" ", b"\n", b" | ", b";"):
            filtered = filter_telemetry_text(separator.join([private, line, private]))
            assert filtered.strip(b' \n;{}"<') == line.strip(b' \n;{}"<')


def test_unrecognised_value_is_dropped_and_not_truncated():
    assert filter_telemetry_text(b"lat=48.1173x alt=545 1054.3km/h") == b"alt=545"


def test_real_dji_cues_pass_unchanged(data):
    cues = [cue.split(b"\n", 2)[2] for cue in (data / "real/drone/air2s.srt").read_bytes().strip().split(b"\n\n")]
    assert list(map(filter_telemetry_text, cues)) == cues


@given(st.lists(st.text(st.characters(categories=["L"]), min_size=4), min_size=1), st.sampled_from(TELEMETRY_LINES))
def test_no_word_survives_between_fields(words, line):
    text = b" ".join([line, *(word.encode() for word in words), line])
    assert filter_telemetry_text(text).translate(None, b' \n;{}"') == 2 * line.translate(None, b' \n;{}"')


@pytest.mark.parametrize(
    ("name", "codec", "format_cue"),
    [
        ("a.mp4", "mov_text", lambda text: len(text).to_bytes(2) + text + b"\0\0\0\x12hrefMustermann"),
        ("a.mov", "mov_text", lambda text: len(text).to_bytes(2) + text),
        ("a.mkv", "subrip", lambda text: text),
        ("a.mkv", "ass", lambda text: b"0,0,Default,Mustermann,0,0,0,," + text),
        ("a.webm", "webvtt", lambda text: text),
    ],
)
def test_subtitle_cue_loses_name_and_plate(inbox, out, name, codec, format_cue):
    fix = b"2026-05-04 12:35:19 N48.1173 E11.5167 54km/h"

    def add_subtitles(container, _video):
        stream = container.add_stream(codec) if codec == "ass" else container.add_mux_stream(codec)
        if codec == "ass":
            stream.codec_context.time_base = Fraction(1, 1000)
            stream.codec_context.subtitle_header = b"[Script Info]\nTitle: Mustermann\n\n[Events]\nFormat: Text\n"
        cues = [b"Driver: Erika Mustermann", b"Erika Mustermann M-AB 1234 " + fix]
        return [packet_for(stream, format_cue(cue), second) for second, cue in enumerate(cues)]

    video_codec = "libvpx-vp9" if name == "a.webm" else "libx264"
    source = write_clip(inbox / name, numbered(4), video_codec, rate=2, prepare=add_subtitles)
    result, dropped = redact_clip(source, out, **PAINT_CORNER)
    assert [time for time, cue in packets(result, "subtitle") if cue.endswith(fix)] == [1]
    assert not any(private in result.read_bytes() for private in (b"Mustermann", b"M-AB"))
    assert dropped == ["all but time, position, speed and sensor settings in stream 1"]


def test_subtitle_track_with_a_late_first_fix_survives(inbox, out):
    def add_subtitles(container, _video):
        stream = container.add_mux_stream("subrip")
        return [packet_for(stream, NMEA if second == 400 else b"no signal", second) for second in range(401)]

    source = write_clip(inbox / "a.mkv", numbered(2), prepare=add_subtitles)
    assert packets(redact_clip(source, out)[0], "subtitle") == [(400, NMEA)]


def test_garmin_binary_fix_survives(inbox, out):
    fix = b"PNDM" + struct.pack(">4xH2xii", 33, 574_000_000, 137_000_000)
    sample = len(fix).to_bytes(2) + fix

    def add_subtitles(container, _video):
        return [packet_for(container.add_mux_stream("mov_text"), sample, 0)]

    source = write_clip(inbox / "a.mp4", numbered(2), prepare=add_subtitles)
    assert packets(redact_clip(source, out)[0], "subtitle")[0] == (0, sample)


@pytest.mark.parametrize(
    ("sample_entry", "sample", "expected"),
    [
        (b"djmd", b"\x0a\x06dvtm_x\x2a\x0e1581F45TB21Q1AR\x01x", b"\x0a\x06dvtm_x\x2a\x0e00000000000000R\x01x"),
        (b"rtmd", b"\x81\x14\0\x0cILCE 5072108\x81\x0b\0\2\0d", b"\x81\x14\0\x0c000000000000\x81\x0b\0\2\0d"),
        (b"gpmd", b"DEVC" + encoded(noise(16, 16)), None),
    ],
    ids=["dji", "sony", "jpeg"],
)
def test_data_sample_loses_serial_numbers_and_pictures(inbox, out, tmp_path, sample_entry, sample, expected):
    def add_data_track(container, _video):
        stream = container.add_data_stream("bin_data")
        stream.time_base = Fraction(1, 1000)
        return [packet_for(stream, data, second) for second, data in enumerate([b"a fix", sample])]

    plain = write_clip(tmp_path / "a.mp4", numbered(4), rate=2, prepare=add_data_track)
    (inbox / "a.mp4").write_bytes(plain.read_bytes().replace(b"gpmd", sample_entry))
    result, dropped = redact_clip(inbox / "a.mp4", out, **PAINT_CORNER)
    assert packets(result, "data") == [(0, b"a fix")] + [(1, expected)] * bool(expected)
    assert sample_entry in result.read_bytes()
    assert dropped == ["all but time, position, speed and sensor settings in stream 1"]


@given(st.lists(st.tuples(st.integers(0, 600), st.binary(max_size=20) | st.just(bytes(300))), min_size=1))
def test_sei_messages_round_trip(messages):
    body = build_sei_body(SeiMessage(*message) for message in messages)
    assert parse_sei_messages(body) == messages
    assert b"\0\0\1" not in body


@given(st.binary(max_size=40))
def test_malformed_sei_yields_no_more_than_it_holds(body):
    assert sum(len(message.payload) for message in parse_sei_messages(body)) <= len(body)


def write_sei_clip(path, make_payload, codec="libx264", payload_type=5):
    """Writes 12 reordered frames, each with an SEI message of `make_payload(frame_number)`."""
    plain = write_clip(path.parent.parent / "plain.mp4", numbered(12), codec, gop_size=4)
    with av.open(str(plain)) as container, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(container.streams[0], opaque=True)
        for old in (packet for packet in container.demux() if packet.size):
            message = SeiMessage(payload_type, make_payload(round(old.pts * old.time_base * 25)))
            unit = (b"\x06" if codec == "libx264" else b"\x4e\x01") + build_sei_body([message])
            new = av.Packet(len(unit).to_bytes(4) + unit + bytes(old))
            for field in ("pts", "dts", "duration", "time_base", "is_keyframe"):
                setattr(new, field, getattr(old, field))
            new.stream = stream
            output.mux(new)
    return path


def decode_user_data(path):
    """Returns each frame's number and its unregistered user data as FFmpeg decodes it, without encoder banners."""
    with av.open(str(path)) as container:
        return [
            (number_in(frame.to_ndarray(format="rgb24")), bytes(side_data))
            for frame in container.decode(video=0)
            for side_data in frame.side_data[:]
            if side_data.type.name == "SEI_UNREGISTERED" and b"x26" not in bytes(side_data)
        ]


def make_text_payload(number):
    return UUID + b"lat=48.%04d lon=11.5167" % number


def make_tesla_payload(number):
    return b"BBBi\x08\x01\x18" + bytes([number]) + struct.pack("<BfBdBd", 0x25, 0, 0x59, 48.1173, 0x61, 11.5167)


def make_avchd_payload(number):
    return bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM\2\xb1N\0\0\0\xb2\0" + bytes([number, 0, 1])


@pytest.mark.parametrize("make_payload", [make_text_payload, make_tesla_payload, make_avchd_payload])
@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", PAINT_CORNER),
        ("a.mp4", "libx264", NOTHING_FOUND),
        ("a.mkv", "libx265", PAINT_CORNER | {"start": 0.1}),
        ("a.mov", "libx264", PAINT_CORNER | {"encoder": "hevc"}),
    ],
)
def test_sei_telemetry_stays_with_its_frame(inbox, out, make_payload, name, codec, options):
    result, dropped = redact_clip(write_sei_clip(inbox / name, make_payload, codec), out, **options)
    expected = [(number, make_payload(number)) for number in range(3 * ("start" in options), 12)]
    assert (decode_user_data(result), dropped) == (expected, [])


@ENCODED_AND_COPIED
def test_sei_text_loses_name_and_plate(inbox, out, options):
    source = write_sei_clip(inbox / "a.mp4", lambda number: make_text_payload(number) + b" Mustermann M-AB 1234")
    result, dropped = redact_clip(source, out, **options)
    assert decode_user_data(result) == [(number, make_text_payload(number)) for number in range(12)]
    assert dropped == ["SEI user data other than recognised time, position and sensor settings"]


@ENCODED_AND_COPIED
@pytest.mark.parametrize(
    ("payload_type", "payload", "description"),
    [(5, UUID + b"Erika", "SEI user data"), (4, b"\xb5\x001GA94\x03\x42\xff\xfcEr\xfcik\xff", "closed captions")],
    ids=["text", "captions"],
)
def test_sei_text_and_captions_are_dropped_and_reported(inbox, out, payload_type, payload, description, options):
    source = write_sei_clip(inbox / "a.mp4", lambda _: payload, payload_type=payload_type)
    result, (dropped,) = redact_clip(source, out, **options)
    assert payload[-6:] not in result.read_bytes()
    assert (dropped.startswith(description), len(pictures(result))) == (True, 12)


@pytest.mark.parametrize(
    ("make_payload", "encoder", "description"),
    [(lambda _: UUID + b"\1\xf0\2\xf1", "h264", "SEI user data"), (make_text_payload, "vp9", "per-frame time")],
)
def test_sei_that_cannot_be_carried_is_reported(inbox, out, make_payload, encoder, description):
    source = write_sei_clip(inbox / "a.mp4", make_payload)
    result, (dropped,) = redact_clip(source, out, encoder=encoder, **PAINT_CORNER)
    assert (decode_user_data(result), dropped.startswith(description)) == ([], True)
