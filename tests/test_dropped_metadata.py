"""The licence credit survives, and all that is removed from a still is reported."""

import base64
import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, IptcImagePlugin, PngImagePlugin
from PIL.ExifTags import IFD, Base
from samples import NOTHING_FOUND, SECRET, XMP, camera_exif, encoded, manifest, noise, opened, with_region

from streetveil.media.formats import open_picture
from streetveil.media.iptc import filter_iptc
from streetveil.media.jpeg_segments import segment

AUTHOR, NOTICE = "City Survey Office", "© 2026 City Survey Office. " + "Licensed under CC BY-SA 4.0. " * 8
LICENCE_URL = "https://creativecommons.org/licenses/by-sa/4.0/"
CREDIT_XMP = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:cc="http://creativecommons.org/ns#"
 xmlns:xmpRights="http://ns.adobe.com/xap/1.0/rights/" xmpRights:Marked="True">
<dc:creator><rdf:Seq><rdf:li>{AUTHOR}</rdf:li></rdf:Seq></dc:creator><cc:license rdf:resource="{LICENCE_URL}"/>
<dc:rights><rdf:Alt><rdf:li xml:lang="x-default">{NOTICE}</rdf:li></rdf:Alt></dc:rights>
<dc:subject><rdf:Bag><rdf:li>{SECRET}</rdf:li></rdf:Bag></dc:subject>
</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()
KEPT_DATASETS = {(2, 55): b"20260304", (2, 80): AUTHOR.encode(), (2, 116): NOTICE.encode()}


def encode_datasets(datasets):
    return b"".join(struct.pack(">BBBH", 0x1C, *key, len(value)) + value for key, value in datasets.items())


def encode_resources(resources):
    return b"".join(
        struct.pack(">4sH2xI", b"8BIM", resource_id, len(value)) + value + bytes(len(value) % 2)
        for resource_id, value in resources.items()
    )


def insert_segment(jpeg, marker, payload):
    return jpeg[:2] + segment(marker, payload) + jpeg[2:]


def list_dropped(data):
    return open_picture(data).list_dropped()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_exif_and_xmp_credit_survives_and_the_rest_is_listed(image_format):
    exif, text = camera_exif(), PngImagePlugin.PngInfo()
    exif.update({Base.Artist: AUTHOR, Base.Copyright: NOTICE[2:]})
    text.add_itxt("XML:com.adobe.xmp", CREDIT_XMP)
    if image_format == "TIFF":
        exif[Base.XMLPacket] = CREDIT_XMP
    source = encoded(noise(), image_format, exif=exif.tobytes(), xmp=CREDIT_XMP, pnginfo=text)
    output = with_region(source)
    image = opened(output)
    assert (image.getexif()[Base.Artist], image.getexif()[Base.Copyright]) == (AUTHOR, NOTICE[2:])
    description = image.getxmp()["xmpmeta"]["RDF"]["Description"]
    assert description["creator"] == {"Seq": {"li": AUTHOR}}
    assert description["rights"] == {"Alt": {"li": {"lang": "x-default", "text": NOTICE.strip()}}}
    assert (description["license"], description["Marked"]) == ({"resource": LICENCE_URL}, "True")
    assert SECRET.encode() not in output
    assert list_dropped(source) == ["EXIF CameraOwnerName", "EXIF ImageDescription", "EXIF MakerNote", "XMP dc:subject"]
    assert list_dropped(output) == []


@pytest.mark.parametrize("image_format", ["JPEG", "TIFF", "PNG"])
def test_iptc_credit_and_date_survive_without_the_caption(image_format):
    resources = {0x040C: encoded(noise(8, 8)), 0x0404: encode_datasets(KEPT_DATASETS | {(2, 120): SECRET.encode()})}
    block, text = encode_resources(resources), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type iptc", f"\niptc\n{len(block):8}\n{block.hex()}\n", zip=True)
    source = encoded(noise(), image_format, pnginfo=text, tiffinfo={Base.ImageResources: block})
    if image_format == "JPEG":
        source = insert_segment(source, 0xED, b"Photoshop 3.0\0" + block)
    output = with_region(source)
    if image_format == "PNG":
        written = bytes.fromhex(opened(output).text["Raw profile type iptc"].split()[2])
        assert written == encode_resources({0x0404: encode_datasets(KEPT_DATASETS)})
    else:
        assert IptcImagePlugin.getiptcinfo(opened(output)) == KEPT_DATASETS
    assert list_dropped(source) == ["IPTC Caption-Abstract", "Photoshop thumbnail"]


@given(st.lists(st.tuples(st.integers(0, 300), st.integers(0, 255)), max_size=6), st.integers(0, 400))
def test_filtering_damaged_iptc_is_idempotent(changes, length):
    block = bytearray(encode_resources({0x0404: encode_datasets(KEPT_DATASETS)}))
    for index, value in changes:
        block[index] = value
    datasets, _ = filter_iptc(bytes(block[:length]))
    assert filter_iptc(datasets) == (datasets, [])


def test_png_text_keeps_credit_and_capture_time():
    expected = {"Author": AUTHOR, "Copyright": NOTICE, "Creation Time": "2026-03-04", "License": "CC BY 4.0 表示"}
    text = PngImagePlugin.PngInfo()
    for keyword, value in (expected | {"Description": SECRET}).items():
        text.add_text(keyword, value, zip=True)
    text.add(b"prVW", SECRET.encode())
    source = encoded(noise(), "PNG", pnginfo=text) + b"trailer"
    assert opened(with_region(source)).text == expected
    assert list_dropped(source) == ["PNG prVW chunk", "PNG text Description", "data after the image"]


@pytest.mark.parametrize("image_format", ["JPEG", "GIF"])
def test_a_comment_survives_only_as_a_copyright_notice(image_format):
    assert NOTICE.encode()[:200] in with_region(encoded(noise(), image_format, comment=NOTICE.encode()))
    source = encoded(noise(), image_format, comment=SECRET.encode())
    assert SECRET.encode() not in with_region(source)
    assert list_dropped(source) == [f"{image_format} comment"]


def test_gif_keeps_its_xmp_credit_and_its_frames():
    animation = encoded(noise(), "GIF", save_all=True, append_images=[Image.fromarray(noise(seed=1))])
    source = animation[:-1] + b"!\xff\x0bXMP DataXMP" + CREDIT_XMP + bytes([1, *range(255, -1, -1), 0]) + b";"
    output = with_region(source)
    assert (opened(output).n_frames, AUTHOR.encode() in output, SECRET.encode() in output) == (2, True, False)
    assert (list_dropped(source), list_dropped(output)) == (["XMP dc:subject"], [])


@pytest.mark.parametrize("encode", [bytes, base64.b64encode, base64.encodebytes])
def test_a_credit_cannot_carry_a_picture(encode):
    payload = encode(encoded(noise(8, 8)))
    exif = Image.Exif()
    exif[Base.Copyright] = payload
    source = encoded(noise(), exif=exif)
    assert payload in source
    assert payload not in with_region(source)
    assert list_dropped(source) == ["EXIF Copyright"]


def test_jpeg_segments_and_trailers_are_listed():
    source = encoded(noise(), "MPO", save_all=True, append_images=[Image.fromarray(noise(seed=1))])
    source = insert_segment(source, 0xE6, b"GoPro\0")
    source = insert_segment(source, 0xE1, b"http://ns.adobe.com/xmp/extension/\0")
    assert list_dropped(source) == ["JPEG APP6 segment", "MPF images", "data after the image", "extended XMP"]


def test_a_heif_thumbnail_is_listed():
    assert list_dropped(encoded(noise(), "HEIF", thumbnails=[64])) == ["HEIF thumbnail"]


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF", "BMP"])
def test_a_file_without_metadata_lists_nothing(image_format):
    assert list_dropped(encoded(noise(), image_format)) == []


def test_removals_reach_the_manifest_summary_and_report_in_every_run(cli, inbox, out):
    exif = Image.Exif()
    exif[IFD.Exif] = {Base.BodySerialNumber: SECRET}
    (inbox / "a.jpg").write_bytes(encoded(noise(), exif=exif, xmp=XMP))
    (inbox / "b.jpg").write_bytes(encoded(noise(seed=1), exif=exif))
    (inbox / "c.jpg").write_bytes(encoded(noise(seed=2)))
    for is_first_run in (True, False):
        status, printed = cli("redact", inbox, "-o", out, "--threshold", NOTHING_FOUND["threshold"])
        entries = manifest(out)
        assert (status, entries["a.jpg"]["rewritten"]) == (0, is_first_run)
        assert entries["a.jpg"]["dropped"] == ["EXIF BodySerialNumber", "XMP dc:description"]
        assert entries["c.jpg"]["dropped"] == []
        assert "EXIF BodySerialNumber (2), XMP dc:description (1)" in printed
        report = out.with_name("out.streetveil").joinpath("report.html").read_text()
        assert "EXIF BodySerialNumber</td><td>2<" in report
        assert SECRET not in report + printed + str(entries)
