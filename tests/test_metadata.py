import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageCms, PngImagePlugin
from PIL.ExifTags import IFD, Base
from samples import NOTHING_FOUND, SECRET, XMP, camera_exif, encoded, noise, opened, with_region

import streetveil
from streetveil.media import ifd, xmp
from streetveil.media.exif import allowed_exif

PROFILE = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()


def described(kind):
    exif, text = camera_exif(), PngImagePlugin.PngInfo()
    text.add_itxt("XML:com.adobe.xmp", XMP, zip=True)
    text.add_text("Comment", SECRET)
    if kind == "TIFF":
        exif[Base.XMLPacket] = XMP
    return encoded(noise(), kind, exif=exif.tobytes(), xmp=XMP, icc_profile=PROFILE, pnginfo=text) + SECRET.encode()


@pytest.mark.parametrize("has_region", [False, True])
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_place_time_and_projection_survive_and_names_do_not(kind, has_region):
    after = with_region(described(kind)) if has_region else streetveil.redact(described(kind), **NOTHING_FOUND)
    image = opened(after)
    exif = image.getexif()
    assert exif[Base.Make] == "Acme"
    assert exif.get_ifd(IFD.Exif) == {Base.DateTimeOriginal: "2026:05:04 03:02:01"}
    assert exif.get_ifd(IFD.GPSInfo) == {1: "S", 2: (33, 51, 36), 3: "E", 4: (151, 12, 0), 17: 270.5}
    assert image.info["icc_profile"] == PROFILE
    assert b"<GPano:ProjectionType>equirectangular<" in image.info["xmp"]
    assert b"<GPano:PoseHeadingDegrees>123.5<" in image.info["xmp"]
    assert SECRET.encode() not in after


def test_the_exif_thumbnail_is_dropped():
    thumbnail = encoded(noise(16, 16))
    main = {Base.Make: ifd.Entry(ifd.ASCII, b"Acme\0")}
    below = {
        Base.JpegIFOffset: [thumbnail],
        Base.JpegIFByteCount: ifd.Entry(ifd.LONG, struct.pack("<I", len(thumbnail))),
    }
    before = encoded(noise(), exif=b"Exif\0\0" + ifd.write([main, below], ifd.Layout("<")))
    assert opened(before).get_child_images()
    after = streetveil.redact(before, **NOTHING_FOUND)
    assert after.count(b"\xff\xd8\xff") == 1
    assert opened(after).getexif() == {Base.Make: "Acme"}


def test_an_allowed_field_cannot_carry_a_picture():
    exif = camera_exif()
    exif[Base.Model] = SECRET * 50
    before = encoded(
        noise(), exif=exif, xmp=XMP.replace(b"123.5", SECRET.encode() * 50), icc_profile=PROFILE + SECRET.encode()
    )
    assert SECRET.encode() not in streetveil.redact(before)


def test_imagemagicks_png_exif_is_read():
    stream, text = camera_exif().tobytes(), PngImagePlugin.PngInfo()
    text.add_text("Raw profile type exif", f"\nexif\n{len(stream):8}\n{stream.hex()}\n", zip=True)
    assert opened(streetveil.redact(encoded(noise(), "PNG", pnginfo=text))).getexif().get_ifd(IFD.GPSInfo)[17] == 270.5


def test_position_has_its_sign_and_a_zero_fix_is_none():
    exif = camera_exif()
    assert allowed_exif(exif.tobytes()).latitude_and_longitude_deg == pytest.approx((-33.86, 151.2))
    exif[IFD.GPSInfo] = {2: (0.0, 0.0, 0.0), 4: (0.0, 0.0, 0.0)}
    assert allowed_exif(exif.tobytes()).latitude_and_longitude_deg is None


def test_xmp_is_read_through_padding_and_never_expands_entities():
    assert xmp.filter_xmp(b"\n" + XMP + bytes(40)) == xmp.filter_xmp(XMP)
    assert xmp.filter_xmp(XMP)[0]["GPano:PoseHeadingDegrees"] == "123.5"
    assert xmp.filter_xmp(b'<!DOCTYPE x [<!ENTITY e "a">]>' + XMP.replace(b"123.5", b"&e;")) == ({}, ["unreadable XMP"])


@given(st.text(st.characters(codec="utf-8", categories=["L", "N", "P", "S"]), min_size=1, max_size=40))
def test_xmp_values_stay_text(value):
    assert xmp.filter_xmp(xmp.to_bytes({"tiff:Model": value}))[0] == {"tiff:Model": value}


@given(st.lists(st.tuples(st.integers(0, 250), st.integers(0, 255)), max_size=6), st.integers(0, 400))
def test_what_survives_of_damaged_exif_survives_again(changes, length):
    stream = bytearray(camera_exif().tobytes())
    for place, value in changes:
        stream[place] = value
    once = allowed_exif(bytes(stream[:length]))
    twice = allowed_exif(once.to_bytes())
    assert twice.to_bytes() == once.to_bytes()
    assert (twice.orientation, twice.latitude_and_longitude_deg) == (once.orientation, once.latitude_and_longitude_deg)
