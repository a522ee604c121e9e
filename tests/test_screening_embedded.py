"""screen and release: images and videos inside a file, and frames between samples."""

import base64
import io
import struct
import zlib

import av
import numpy as np
import pillow_heif
import pytest
import tifffile
from archives import IMAGES, TALL, VIDEOS, edit, rows, see_people, triage, write_batch, write_flight
from clips import marked, remux, scenery, with_box, write_clip
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json
from PIL import Image, PngImagePlugin
from samples import contents, encoded, opened

from streetveil.media import heif_items, ifd
from streetveil.media.isobmff import box
from streetveil.media.jpeg_segments import segment
from streetveil.screening import carving

EMPTY = scenery((160, 112))
PERSON = marked(EMPTY, TALL)
RANDOM_BYTES = np.random.default_rng(0).bytes(200_000)


@pytest.fixture(autouse=True)
def detector_calls(monkeypatch):
    return see_people(monkeypatch)


def add_segments(*segments):
    jpeg = encoded(EMPTY)
    return jpeg[:2] + b"".join(segment(marker, payload) for marker, payload in segments) + jpeg[2:]


def build_exif(rgb, is_compressed=True):
    def build_entry(value):
        return ifd.Entry(ifd.LONG, struct.pack("<I", value))

    pixels = encoded(rgb) if is_compressed else rgb.tobytes()
    offset_tag, size_tag = (513, 514) if is_compressed else (273, 279)
    thumbnail = {256: build_entry(160), 257: build_entry(112), offset_tag: [pixels], size_tag: build_entry(len(pixels))}
    return b"Exif\0\0" + ifd.write([{296: build_entry(2)}, thumbnail], ifd.Layout("<"))


def build_extended_xmp(rgb):
    text = b'<rdf:Description GImage:Data="%b"/>' % base64.encodebytes(encoded(rgb)).replace(b"\n", b"&#xA;")
    header = b"http://ns.adobe.com/xmp/extension/\0" + b"0" * 32 + len(text).to_bytes(4)
    parts = [header + start.to_bytes(4) + text[start : start + 999] for start in range(0, len(text), 999)]
    return add_segments(*((0xE1, part) for part in parts))


def build_png_raw_profile(rgb):
    exif, info = build_exif(rgb), PngImagePlugin.PngInfo()
    info.add_text("Raw profile type exif", f"\nexif\n{len(exif):8}\n{exif.hex()}\n", zip=True)
    return encoded(EMPTY, "PNG", pnginfo=info)


def build_tiff(rgb, **main_options):
    with tifffile.TiffWriter(stream := io.BytesIO()) as writer:
        writer.write(EMPTY, **main_options)
        writer.write(rgb, subfiletype=1)
    return stream.getvalue()


def build_heif_thumbnail(rgb):
    files = []
    for pixels in (EMPTY, rgb):
        pillow_heif.from_pillow(Image.fromarray(pixels)).save(
            stream := io.BytesIO(), enc_params={"preset": "ultrafast"}
        )
        files.append(heif_items.read(stream.getvalue()))
    main, thumbnail = files
    thumbnail.primary.references[b"thmb"] = [main.primary]
    return heif_items.write(main._replace(items=main.items + thumbnail.items))


def build_video(rgb, path):
    return write_clip(path, [EMPTY, EMPTY, rgb, EMPTY]).read_bytes()


def build_two_streams(rgb, path):
    def add_stream(container, _main_stream):
        stream = container.add_stream("mpeg4", 25, width=160, height=112, bit_rate=10**6)
        frames = [av.VideoFrame.from_ndarray(pixels) for pixels in (EMPTY, rgb, EMPTY)]
        return [packet for frame in (*frames, None) for packet in stream.encode(frame)]

    return write_clip(path, [EMPTY] * 5, prepare=add_stream).read_bytes()


def build_cover_art(rgb, path):
    handler = box(b"hdlr", bytes(8), b"mdirappl", bytes(9))
    cover = box(b"covr", box(b"data", (27).to_bytes(4), bytes(4), encoded(rgb, "BMP")))
    metadata = box(b"udta", box(b"meta", bytes(4), handler, box(b"ilst", cover)))
    return with_box(build_video(EMPTY, path), [b"moov"], metadata)


def build_hidden_frames(rgb, path):
    source = write_clip(path.with_stem("source"), [EMPTY, rgb, *[EMPTY] * 8], options={"x264-params": "scenecut=0"})
    return remux([source], path, earlier_s=0.2).read_bytes()


BUILDERS = {
    "exif.jpg": lambda rgb, _: add_segments((0xE1, build_exif(rgb))),
    "uncompressed.jpg": lambda rgb, _: add_segments((0xE1, build_exif(rgb, is_compressed=False))),
    "jfif.jpg": lambda rgb, _: add_segments((0xE0, b"JFXX\0\x13\xa0\x70" + rgb.tobytes())),
    "photoshop.jpg": lambda rgb, _: add_segments((0xED, b"Photoshop 3.0\x008BIM\4\x0c" + bytes(34) + encoded(rgb))),
    "xmp.jpg": lambda rgb, _: build_extended_xmp(rgb),
    "mpf.jpg": lambda rgb, _: encoded(EMPTY, "MPO", save_all=True, append_images=[Image.fromarray(rgb)]),
    "nested.jpg": lambda rgb, _: encoded(EMPTY) + add_segments((0xE1, build_exif(rgb))),
    "motion.jpg": lambda rgb, path: encoded(EMPTY) + build_video(rgb, path.with_suffix(".mp4")),
    "appended.png": lambda rgb, _: encoded(EMPTY, "PNG") + encoded(rgb, "PNG"),
    "profile.png": lambda rgb, _: build_png_raw_profile(rgb),
    "exif.webp": lambda rgb, _: encoded(EMPTY, "WebP", exif=build_exif(rgb)),
    "reduced.tif": lambda rgb, _: build_tiff(rgb),
    "subifd.tif": lambda rgb, _: build_tiff(rgb, subifds=1),
    "thumbnail.heic": lambda rgb, _: build_heif_thumbnail(rgb),
    "cover.mp4": build_cover_art,
    "udta.mp4": lambda rgb, path: with_box(
        build_video(EMPTY, path), [b"moov"], box(b"udta", box(b"CNTH", encoded(rgb)))
    ),
    "streams.mp4": build_two_streams,
    "streams.mkv": build_two_streams,
    "hidden.mp4": build_hidden_frames,
    "one_frame.mp4": build_video,
}


def write_case(directory, name, rgb, prefix=""):
    (scratch := directory.with_name("scratch")).mkdir(exist_ok=True)
    (directory / f"{prefix}{name}").write_bytes(BUILDERS[name](rgb, scratch / name))


@pytest.mark.parametrize("name", BUILDERS)
def test_embedded_person_holds_the_file_and_embedded_scenery_does_not(cli, inbox, out, tmp_path, name):
    write_case(inbox, name, PERSON, "person-")
    write_case(inbox, name, EMPTY, "empty-")
    assert cli("screen", inbox, "-o", tmp_path / "results")[0] == 0
    table = rows(tmp_path / "results" / IMAGES) | rows(tmp_path / "results" / VIDEOS)
    assert (table[f"person-{name}"]["reason"][:11], table[f"empty-{name}"]["reason"]) == ("person of 8", "")
    sheet = np.array(opened(tmp_path / "results" / table[f"person-{name}"]["sheet"])).astype(int)
    assert (sheet[:224, :224, 0] - sheet[:224, :224, 1] > 150).mean() > 0.1
    cli("release", tmp_path / "results", "-o", out)
    assert contents(out) == {f"empty-{name}": contents(inbox)[f"empty-{name}"]}


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(encoded(EMPTY) + zlib.compress(RANDOM_BYTES[:9000]), id="unknown trailer"),
        pytest.param(add_segments(*((0xE3, RANDOM_BYTES[i : i + 50_000]) for i in (0, 50_000))), id="private segments"),
        pytest.param(encoded(EMPTY) + encoded(PERSON)[:-700], id="truncated preview"),
        pytest.param(add_segments((0xE1, build_exif(PERSON))), id="person in thumbnail"),
    ],
)
@pytest.mark.parametrize("decision", ["release", "redact"])
def test_no_decision_releases_hidden_content_of_a_still(cli, inbox, out, tmp_path, data, decision):
    (inbox / "a.jpg").write_bytes(data)
    cli("screen", inbox, "-o", results := tmp_path / "results")
    assert triage(results) == {"a.jpg": "review"}
    edit(results / IMAGES, {"a.jpg": {"decision": decision}})
    assert cli("release", results, "-o", out)[0] == 0
    assert len(contents(out)["a.jpg"]) < len(encoded(EMPTY)) + 100
    assert np.array_equal(opened(out / "a.jpg"), opened(data))


def test_padding_is_not_hidden_content(cli, inbox, out):
    (inbox / "a.jpg").write_bytes(encoded(EMPTY) + bytes(300_000) + b"camera trailer")
    cli("screen", inbox, "-o", out)
    assert triage(out) == {"a.jpg": "release"}


def test_video_with_unreferenced_data_is_not_copied(cli, inbox, out, tmp_path):
    (inbox / "a.mp4").write_bytes(build_video(EMPTY, tmp_path / "a.mp4") + box(b"free", RANDOM_BYTES))
    cli("screen", inbox, "-o", results := tmp_path / "results")
    edit(results / VIDEOS, {"a.mp4": {"decision": "release"}})
    assert ("belong to no stream" in cli("release", results, "-o", out)[1], contents(out)) == (True, {})


@pytest.mark.parametrize(("name", "codec"), [("a.avi", "mjpeg"), ("a.mkv", "mjpeg"), ("a.mp4", "libx264")])
def test_unchanged_frames_are_examined_once_an_interval(cli, inbox, out, name, codec):
    write_clip(inbox / name, [EMPTY] * 25, codec, rate=10, **{"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {})
    cli("screen", inbox, "-o", out)
    assert read_json(out / "megadetector.json")["images"][0]["frames_processed"] == [0, 10, 20]
    assert triage(out, VIDEOS) == {name: "release"}


def test_frames_skipped_after_a_person_are_examined_when_the_rule_no_longer_counts_that_person(cli, inbox, out):
    write_clip(inbox / "a.mp4", [marked(EMPTY, (20, 10, 40, 50)), PERSON, *[EMPTY] * 5])
    cli("screen", inbox, "-o", out, "--min-height", 30)
    assert rows(out / VIDEOS)["a.mp4"]["reason"] == "person of 40 px"
    cli("screen", inbox, "-o", out, "--merge", 1)
    assert "frames were skipped" in rows(out / VIDEOS)["a.mp4"]["reason"]
    cli("screen", inbox, "-o", out)
    assert rows(out / VIDEOS)["a.mp4"]["reason"] == "person of 82 px"


def test_release_examines_what_imported_detections_did_not_cover(cli, detector_calls, inbox, out, tmp_path):
    write_case(inbox, "exif.jpg", PERSON, "person-")
    write_case(inbox, "exif.jpg", EMPTY, "empty-")
    write_flight(inbox / "a.mp4", 2, [(0.4, 0.6)])
    (inbox / "a.gif").write_bytes(encoded(EMPTY, "GIF", save_all=True, append_images=[Image.fromarray(PERSON)]))
    images = [{"file": path.name, "detections": []} for path in inbox.iterdir() if path.suffix != ".mp4"]
    images.append({"file": "a.mp4", "detections": [], "frame_rate": 5, "frames_processed": [0, 5]})
    cli(
        "screen",
        inbox,
        "-o",
        results := tmp_path / "results",
        "--detections",
        write_batch(tmp_path / "md.json", images),
    )
    status, printed = cli("release", results, "-o", out)
    assert (status, "held: 3" in printed, set(contents(out))) == (0, True, {"empty-exif.jpg"})
    edit(results / VIDEOS, {"a.mp4": {"decision": "release"}})
    cli("release", results, "-o", out)
    assert set(contents(out)) == {"empty-exif.jpg", "a.mp4"}


def test_trimming_does_not_clear_a_person_in_another_stream(cli, inbox, out, tmp_path):
    write_case(inbox, "streams.mp4", PERSON, "DJI_")
    cli("screen", inbox, "-o", results := tmp_path / "results")
    (results / "drone_trim_plan.csv").write_text("file,approved,keep_from_s,keep_to_s\nDJI_streams.mp4,yes,0,0.2\n")
    assert "people are left" in cli("trim", "apply", results)[1]
    assert ("held: 1" in cli("release", results, "-o", out)[1], contents(out)) == (True, {})


@given(st.binary(max_size=200), st.binary(max_size=200), st.sampled_from(["JPEG", "PNG", "WebP"]))
def test_carving_finds_the_exact_range_between_arbitrary_bytes(before, after, format_name):
    image = encoded(EMPTY[:16, :16], format_name)
    spans = carving.find_media_spans(memoryview(before + image + after))
    assert (len(before), len(before) + len(image)) in spans


@given(st.sampled_from([b"\xff\xd8\xff\xe0", b"\0\0\0\x10ftypisom", b"RIFF\4\0\0\0WEBP", b"/9j/"]), st.binary())
def test_carving_stays_within_malformed_data(signature, rest):
    data = memoryview(signature + rest)
    assert all(0 <= start < stop <= len(data) for start, stop in carving.find_media_spans(data))
    assert all(image.startswith(b"\xff\xd8") for image in carving.decode_base64_images(data))
