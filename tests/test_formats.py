"""Every format keeps its kind, depth, alpha and frames, and loses exactly its regions."""

import contextlib
import io
import struct

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from samples import (
    FACE,
    NOTHING_FOUND,
    XMP,
    astronaut,
    camera_exif,
    encoded,
    inside,
    is_black,
    noise,
    opened,
    outside,
    shown,
    with_region,
)

import streetveil
from streetveil import MediaError
from streetveil.media import heif_items, png_chunks

KINDS = ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF", "BMP"]
ANIMATED = ["PNG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF"]


def tiff(pixels, **options):
    stream = io.BytesIO()
    tifffile.imwrite(stream, pixels, **options)
    return stream.getvalue()


def frames_of(pixels, kind, **options):
    first, *others = map(Image.fromarray, pixels)
    return encoded(first, kind, save_all=True, append_images=others, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_the_face_goes_and_the_rest_stays(kind):
    before = encoded(astronaut(), kind)
    after = streetveil.redact(before, style="solid")
    assert opened(after).format == kind
    assert inside(shown(after), FACE).mean() < 6
    assert np.abs(shown(after)[300:].astype(int) - shown(before)[300:]).mean() < (
        3 if kind in ("WEBP", "HEIF", "AVIF") else 1e-9
    )


@pytest.mark.parametrize("kind", KINDS)
def test_without_a_region_no_pixel_changes(kind):
    before = encoded(noise(101, 77), kind)
    assert np.array_equal(shown(streetveil.redact(before, **NOTHING_FOUND)), shown(before))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF"])
def test_a_photo_stored_sideways_is_covered_and_still_shows_upright(kind, orientation):
    photo = astronaut()[:256, :384]
    undoing = {6: 8, 8: 6}.get(orientation, orientation)
    stored = shown(encoded(photo, "PNG", exif=camera_exif(undoing)))
    after = shown(streetveil.redact(encoded(stored, kind, exif=camera_exif(orientation).tobytes()), style="solid"))
    assert inside(after, FACE).mean() < 6
    assert np.abs(after[:, :120].astype(int) - photo[:, :120]).mean() < 8


@pytest.mark.parametrize(
    ("kind", "mode"),
    [("PNG", mode) for mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")]
    + [("TIFF", mode) for mode in ("1", "L", "LA", "P", "RGBA", "CMYK", "I;16", "I", "F")],
)
def test_lossless_modes_survive(kind, mode):
    channel_count = 3 if (kind, mode) == ("TIFF", "P") else 4  # A TIFF palette has no alpha.
    pixels = noise(channels=1, dtype=np.uint16) if mode == "I;16" else noise(channels=channel_count)
    image = Image.fromarray(pixels).convert(mode)
    before = encoded(image, kind)
    after = opened(with_region(before, style="solid"))
    assert after.mode == opened(before).mode
    assert np.array_equal(outside(np.array(after)), outside(np.array(opened(before))))
    assert len(np.unique(inside(np.array(after.convert("RGBA"))).reshape(-1, 4), axis=0)) == 1


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_a_small_palette_keeps_its_depth(bits):
    before = encoded(Image.fromarray(noise(101)).quantize(2**bits), "PNG", bits=bits, transparency=0)
    after = with_region(before)
    assert png_chunks.split(after)[0].depth == bits
    assert np.array_equal(outside(shown(after, "RGBA")), outside(shown(before, "RGBA")))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_16_bit_png(channels):
    pixels = noise(channels=channels, dtype=np.uint16)
    after = imagecodecs.png_decode(with_region(imagecodecs.png_encode(pixels), style="solid"))
    assert np.array_equal(outside(after), outside(pixels))
    assert not inside(after)[..., 0].any()


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "lzw", "predictor": True},
        {"compression": "zstd", "tile": (32, 32)},
        {"byteorder": ">", "bigtiff": True},
        {"planarconfig": "separate"},
    ],
)
def test_16_bit_tiff_layouts(options):
    pixels = noise(dtype=np.uint16)
    before = tiff(np.moveaxis(pixels, 2, 0) if "planarconfig" in options else pixels, photometric="rgb", **options)
    after = tifffile.imread(io.BytesIO(with_region(before, style="solid")))
    assert np.array_equal(outside(after), outside(pixels))
    assert not inside(after).any()
    copied = streetveil.redact(before, **NOTHING_FOUND)
    assert np.array_equal(tifffile.imread(io.BytesIO(copied)), tifffile.imread(io.BytesIO(before)))


@pytest.mark.parametrize(
    "save",
    [
        lambda rgb: tiff(rgb.astype(np.uint16) * 4, photometric="rgb"),
        lambda rgb: tiff(rgb[..., 1].astype(np.uint16) + 29_000),
        lambda rgb: tiff(np.where(np.arange(512) < 40, -9999, rgb[..., 1] / 255).astype(np.float32)),
        lambda rgb: tiff(~rgb[..., 1], photometric="miniswhite"),
        lambda rgb: tiff(rgb[..., 1] >> 4, bitspersample=4),
        lambda rgb: tiff(rgb, compression="jpeg"),
        lambda rgb: tiff(np.dstack([rgb * 0, rgb[..., 0] * 0, rgb]), photometric="rgb", planarconfig="contig"),
        lambda rgb: encoded(Image.fromarray(rgb).convert("CMYK")),
        lambda rgb: encoded(Image.fromarray(rgb).convert("CMYK"), "TIFF"),
        lambda rgb: encoded(Image.fromarray(rgb).quantize(), "PNG"),
        lambda rgb: encoded(np.dstack([rgb, rgb[..., 0] * 0]), "PNG"),
        lambda rgb: encoded(np.dstack([rgb, rgb[..., 0] * 0]), "WEBP", exact=True, lossless=True),
        lambda rgb: encoded(np.dstack([rgb * 0, ~rgb[..., 1]]), "PNG"),
        lambda rgb: encoded(rgb // 10),
    ],
    ids=[
        "10 bits in 16", "thermal", "float with gaps", "white is zero", "4 bits", "JPEG in TIFF", "in extra bands",
        "CMYK JPEG", "CMYK TIFF", "palette", "under alpha", "under WebP alpha", "drawn by alpha", "dark",
    ],
)  # fmt: skip
def test_a_face_is_found_however_it_is_stored(save):
    before = save(astronaut())
    best = streetveil.detect(before)[0]
    assert best.box == pytest.approx(FACE, abs=20)
    assert best.score > 0.5
    assert all(found.score < 0.5 for found in streetveil.detect(streetveil.redact(before)))


@pytest.mark.parametrize("kind", ["WEBP", "HEIF", "AVIF"])
@pytest.mark.parametrize("has_region", [False, True])
def test_alpha_survives_lossy_formats(kind, has_region):
    pixels = np.dstack([astronaut()[:150, :201], np.tile(np.arange(201, dtype=np.uint8), (150, 1))])
    before = encoded(pixels, kind, quality=95)
    after = shown(with_region(before) if has_region else streetveil.redact(before, **NOTHING_FOUND), "RGBA")
    assert np.abs(after[60:, :, 3].astype(int) - pixels[60:, :, 3]).mean() < 2


@pytest.mark.parametrize("bits", [10, 12])
def test_deep_avif_and_heic_stay_deep(bits):
    pixels = astronaut().astype(np.uint16) << (bits - 8)
    avif = imagecodecs.avif_encode(pixels, 90, speed=10, bitspersample=bits, primaries=9, transfer=16)
    after = streetveil.redact(avif, style="solid")
    assert imagecodecs.avif_decode(after)[300:].mean() == pytest.approx(pixels[300:].mean(), rel=0.02)
    assert inside(imagecodecs.avif_decode(after), FACE).mean() < 2**bits / 50
    assert b"nclx\0\x09\0\x10" in after

    heic = io.BytesIO()
    pillow_heif.encode("RGB;16", (512, 512), (pixels << (16 - bits)).tobytes(), heic, bit_depth=bits)
    after = pillow_heif.open_heif(io.BytesIO(streetveil.redact(heic.getvalue(), style="solid")))
    assert after.info["bit_depth"] == bits
    assert inside(np.array(after), FACE).mean() < 6
    assert np.array(after)[300:].mean() == pytest.approx(astronaut()[300:].mean(), abs=2)


def test_pixels_cropped_away_in_a_heic_are_not_passed_on():
    file = heif_items.read(encoded(astronaut(), "HEIF"))
    file.primary.properties.append(heif_items.Property(b"clap", struct.pack(">8i", 512, 1, 200, 1, 0, 1, 156, 1), True))
    after = heif_items.read(streetveil.redact(heif_items.write(file), **NOTHING_FOUND))
    assert struct.unpack(">4xII", after.primary.property(b"ispe")) == (512, 200)


def test_a_heic_picture_that_cannot_be_examined_fails_the_file():
    file = heif_items.read(frames_of([noise(), astronaut()], "HEIF"))
    file.items[-1].properties.append(heif_items.Property(b"auxC", bytes(8)))
    with pytest.raises(MediaError):
        streetveil.redact(heif_items.write(file))


def test_a_tiff_with_a_small_palette():
    colours = np.tile(np.arange(256, dtype=np.uint16) * 257, (3, 1))
    data = bytearray(tiff(noise(channels=1), photometric="palette", colormap=colours))
    # The same bytes, read as 4-bit indices into 16 colours.
    struct.pack_into("<H", data, data.index(struct.pack("<HHI", 258, 3, 1)) + 8, 4)
    struct.pack_into("<I", data, data.index(struct.pack("<HHI", 320, 3, 768)) + 4, 48)
    before, after = shown(bytes(data)), shown(with_region(bytes(data), style="solid"))
    assert np.array_equal(outside(after), outside(before))
    assert np.ptp(inside(after), (0, 1)).max() == 0


@pytest.mark.parametrize("kind", ANIMATED)
def test_every_frame_is_redacted(kind):
    shifts = (0, 100, -100)
    before = frames_of([np.roll(astronaut()[:240], shift, 1) for shift in shifts], kind, duration=[40, 80, 120], loop=3)
    after = opened(streetveil.redact(before, style="solid"))
    assert after.n_frames == 3
    for number, (frame, shift) in enumerate(zip(ImageSequence.Iterator(after), shifts, strict=True)):
        pixels = np.array(frame.convert("RGB"))
        assert is_black(pixels, np.add(FACE, [shift, 0] * 2))
        assert pixels.mean() > 80
        if kind not in ("TIFF", "HEIF"):
            assert frame.info["duration"] == 40 * (number + 1)


def test_the_still_before_a_png_animation_is_redacted_too():
    before = frames_of([astronaut(), noise(512, 512), noise(512, 512, seed=1)], "PNG", default_image=True)
    after = opened(streetveil.redact(before, style="solid"))
    assert (after.default_image, after.n_frames) == (True, 3)
    assert is_black(np.array(after), FACE)


def test_tiff_and_heic_thumbnails_are_dropped():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(noise(), subifds=1)
        writer.write(astronaut(), subfiletype=1)
        writer.write(astronaut(), subfiletype=1)
    assert len(streetveil.redact(stream.getvalue(), **NOTHING_FOUND)) < noise().size + 500

    before = encoded(astronaut(), "HEIF", thumbnails=[128])
    assert opened(before).info["thumbnails"]
    assert not opened(streetveil.redact(before, **NOTHING_FOUND)).info["thumbnails"]


def small_file(kind, animated):
    pixels = [noise(48, 40, seed=seed) for seed in range(2)]
    metadata = {"exif": camera_exif().tobytes(), "xmp": XMP}
    return frames_of(pixels, kind) if animated else encoded(pixels[0], kind, **metadata)


ALL_FILES = [(kind, False) for kind in KINDS] + [(kind, True) for kind in ANIMATED]


@pytest.mark.parametrize(("kind", "animated"), ALL_FILES)
def test_a_truncated_file_is_refused(kind, animated):
    whole = small_file(kind, animated)
    for share in (0.02, 0.3, 0.5, 0.7, 0.95):
        with pytest.raises(MediaError):
            streetveil.redact(whole[: int(share * len(whole))])


@pytest.mark.parametrize(("kind", "animated"), ALL_FILES)
def test_a_damaged_file_is_refused_or_comes_out_sound(kind, animated):
    whole = small_file(kind, animated)

    @given(st.lists(st.tuples(st.integers(0, min(len(whole) - 1, 900)), st.integers(0, 255)), min_size=1, max_size=3))
    def check(changes):
        damaged, after = bytearray(whole), None
        for place, value in changes:
            damaged[place] = value
        with contextlib.suppress(MediaError):
            after = with_region(bytes(damaged), "0,0,50%,50%")
        if after:
            assert streetveil.detect(after, min_score=1) == []

    check()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "TIFF", "HEIF", "AVIF", "GIF", "BMP"])
def test_past_500_megapixels_the_header_is_enough_to_refuse(kind):
    data = bytearray(encoded(noise(64, 64), kind, exif=camera_exif().tobytes()))
    if kind == "PNG":
        header, chunks, _ = png_chunks.split(bytes(data))
        data = png_chunks.join(header._replace(width=25_000, height=25_000), chunks)
    elif kind == "TIFF":
        for tag in (256, 257):
            struct.pack_into("<I", data, data.index(struct.pack("<HHI", tag, 4, 1)) + 8, 25_000)
    elif kind == "WEBP":
        data[24:30] = (24_999).to_bytes(3, "little") * 2
    else:
        marker, skip, layout = {
            "JPEG": (b"\xff\xc0", 5, ">HH"),
            "GIF": (b"GIF", 6, "<HH"),
            "BMP": (b"BM", 18, "<II"),
        }.get(kind, (b"ispe", 8, ">II"))
        struct.pack_into(layout, data, data.index(marker) + skip, 25_000, 25_000)
    with pytest.raises(MediaError, match="625 megapixels"):
        streetveil.redact(bytes(data))
