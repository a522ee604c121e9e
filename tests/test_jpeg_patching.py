"""JPEG patching, verified with jpeglib's coefficient reader, which shares no code with streetveil."""

import io
import struct

import imagecodecs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from samples import NOTHING_FOUND, SECRET, encoded, inside, noise, opened, outside, shown, with_region
from scipy.fft import dctn

import streetveil
from streetveil import MediaError
from streetveil.media.formats import open_picture
from streetveil.media.jpeg_segments import segment

SAMPLINGS = {
    "444": [(1, 1)] * 3,
    "420": [(2, 2), (1, 1), (1, 1)],
    "422": [(2, 1), (1, 1), (1, 1)],
    "440": [(1, 2), (1, 1), (1, 1)],
    "411": [(4, 1), (1, 1), (1, 1)],
    "410": [(4, 2), (1, 1), (1, 1)],
    "thirds": [(1, 3), (1, 1), (1, 1)],
    "unequal chroma": [(2, 2), (2, 1), (1, 1)],
    "subsampled luma": [(1, 1), (2, 2), (2, 2)],
    "grey": [(1, 1)],
    "grey declared 2x2": [(2, 2)],
    "four components": [(2, 2), (1, 1), (1, 1), (2, 2)],
    "too many blocks to interleave": [(4, 2), (2, 2), (2, 1)],
}
LAYOUTS = {
    "non-interleaved": None,
    "baseline": {},
    "optimised": {"optimize": True},
    "restart markers": {"restart": 1},
    "progressive": {"progressive": True},
    "arithmetic": {"arithmetic": True},
}


def make_jpeg(width, height, sampling="420", layout="baseline", quality=90):
    """Assembles one greyscale scan of noise for each component, then transcodes the file to `layout`."""
    factors = SAMPLINGS[sampling]
    max_horizontal, max_vertical = np.max(factors, 0)
    frame, scans = struct.pack(">BHHB", 8, height, width, len(factors)), b""
    for index, (horizontal, vertical) in enumerate(factors):
        size = -(-width * horizontal // max_horizontal), -(-height * vertical // max_vertical)
        grey = encoded(noise(*size, channels=1, seed=index), quality=quality)
        frame += bytes([index + 1, horizontal << 4 | vertical, 0])
        scan_offset = grey.index(b"\xff\xda")
        scans += segment(0xDA, bytes([1, index + 1, 0, 0, 63, 0])) + grey[scan_offset + 10 : -2]
    tables = grey[grey.index(b"\xff\xdb") : grey.index(b"\xff\xc0")] + grey[grey.index(b"\xff\xc4") : scan_offset]
    data = b"\xff\xd8" + tables + segment(0xC0, frame) + scans + b"\xff\xd9"
    if LAYOUTS[layout] is None or sampling in ("grey declared 2x2", "too many blocks to interleave"):
        return data
    return bytes(imagecodecs.jpeg_transcode(data, **LAYOUTS[layout]))


@pytest.fixture(scope="module")
def read_coefficients(tmp_path_factory):
    jpeglib = pytest.importorskip("jpeglib", reason="jpeglib has no wheel for Linux on arm64")
    jpeglib.version.set("turbo210")
    path = tmp_path_factory.mktemp("coefficients") / "image.jpg"

    def read(data):
        path.write_bytes(data)
        image = jpeglib.read_dct(path)
        planes = [plane for plane in (image.Y, image.Cb, image.Cr, image.K) if plane is not None]
        return planes, [image.qt[slot] for slot in image.quant_tbl_no[: len(planes)]]

    return read


def assert_only_written_blocks_change(read_coefficients, source, fraction=0.3):
    random, writes = np.random.default_rng(0), []

    def write_random_blocks(plane):
        is_written = random.random(np.array(plane.shape) // 8) < fraction
        values = random.integers(0, 256, (is_written.sum(), 8, 8, 1)).astype(np.float32)
        values[::2] = values[::2, :1, :1]
        plane.write(*np.nonzero(is_written), values, None)
        assert np.array_equal(plane.read(*np.nonzero(is_written)), values)
        writes.append((is_written, values[..., 0]))

    output = open_picture(source).render({0: write_random_blocks})
    (source_planes, source_steps), (output_planes, output_steps) = map(read_coefficients, (source, output))
    assert np.array_equal(source_steps, output_steps)
    for before, after, steps, (is_written, values) in zip(
        source_planes, output_planes, source_steps, writes, strict=True
    ):
        assert np.array_equal(after[~is_written], before[~is_written])
        expected = dctn(values - 128.0, axes=(1, 2), norm="ortho") / steps
        assert np.abs(after[is_written] - expected.clip(-1023, 1023)).max(initial=0) <= 0.501
    return output


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("sampling", SAMPLINGS)
def test_only_written_blocks_change(read_coefficients, sampling, layout):
    source = make_jpeg(565, 53, sampling, layout)
    output = assert_only_written_blocks_change(read_coefficients, source)
    assert next(open_picture(output).pages()).samples.shape[:2] == (53, 565)


@settings(max_examples=40)
@given(
    width=st.integers(1, 700),
    height=st.integers(1, 70),
    sampling=st.sampled_from(["420", "422", "440", "thirds", "unequal chroma", "grey"]),
    quality=st.sampled_from([1, 30, 100]),
    fraction=st.sampled_from([0, 0.02, 0.5, 1]),
)
def test_only_written_blocks_change_at_any_size_and_quality(
    read_coefficients, width, height, sampling, quality, fraction
):
    assert_only_written_blocks_change(read_coefficients, make_jpeg(width, height, sampling, quality=quality), fraction)


@pytest.mark.parametrize(
    ("width", "height", "sampling", "layout"),
    [(65_500, 9, "440", "progressive"), (65_500, 17, "420", "baseline"), (17, 65_500, "420", "baseline")],
)
def test_maximum_frame_sizes_are_patched(read_coefficients, width, height, sampling, layout):
    assert_only_written_blocks_change(read_coefficients, make_jpeg(width, height, sampling, layout, quality=20))


def test_sixteen_bit_quantisation_tables_are_kept(read_coefficients):
    source = make_jpeg(100, 75, "grey")
    offset = source.index(b"\xff\xdb")
    table = segment(0xDB, b"\x10" + np.arange(250, 314, dtype=">u2").tobytes())
    source = source[:offset] + table + source[offset + 69 :].replace(b"\xff\xc0", b"\xff\xc1", 1)
    assert_only_written_blocks_change(read_coefficients, source)


@pytest.mark.parametrize("layout", ["baseline", "progressive", "non-interleaved"])
def test_planes_read_the_stored_samples(layout):
    source, planes = make_jpeg(600, 40, "unequal chroma", layout), []

    def read_all_blocks(plane):
        grid = np.array(plane.shape) // 8
        blocks = plane.read(*np.nonzero(np.ones(grid, bool))).reshape(*grid, 8, 8)
        planes.append(blocks.swapaxes(1, 2).reshape(plane.shape))

    open_picture(source).render({0: read_all_blocks})
    for index, (width, height) in enumerate([(600, 40), (600, 20), (300, 20)]):
        expected = shown(encoded(noise(width, height, channels=1, seed=index), quality=90), "L")
        assert np.array_equal(planes[index][:height, :width], expected)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(("mode", "subsampling"), [("RGB", 0), ("RGB", 1), ("RGB", 2), ("L", 0), ("CMYK", 0)])
def test_only_blocks_that_a_region_touches_change(read_coefficients, mode, subsampling, progressive):
    source = encoded(Image.fromarray(noise(101, 77)).convert(mode), subsampling=subsampling, progressive=progressive)
    output = with_region(source, style="solid")
    assert inside(shown(output), (22, 14, 58, 43)).max() < 8
    assert (opened(output).mode, opened(output).layer) == (mode, opened(source).layer)
    planes = zip(read_coefficients(source)[0], read_coefficients(output)[0], strict=True)
    for index, (before, after) in enumerate(planes):
        blocks = [(2, 1, 8, 6), (1, 1, 4, 6), (1, 0, 4, 3)][subsampling if index else 0]
        assert np.array_equal(outside(before, blocks), outside(after, blocks))
        assert not inside(after, blocks).reshape(-1, 64)[:, 1:].any()


@pytest.mark.parametrize("style", ["fill", "solid"])
@pytest.mark.parametrize("region", [(21, 13, 59, 44), (530, 37, 565, 53)], ids=["interior", "corner"])
@pytest.mark.parametrize("options", [{}, {"subsampling": 0}, {"progressive": True}])
def test_output_bytes_do_not_depend_on_the_region_content(options, region, style):
    """The corner region adjoins padding blocks, which the encoder derives from the region's own blocks."""
    outputs = set()
    for seed in (1, 2):
        pixels = noise(565, 53)
        inside(pixels, region)[:] = inside(noise(565, 53, seed=seed), region) // seed
        outputs.add(with_region(encoded(pixels, **options), region, style=style))
    assert len(outputs) == 1


@pytest.mark.parametrize("layout", LAYOUTS)
def test_unequal_chroma_sampling_is_redacted(layout):
    source = make_jpeg(100, 75, "unequal chroma", layout)
    output = shown(with_region(source, style="solid"))
    assert inside(output, (22, 14, 58, 43)).max() < 8
    assert np.array_equal(output[56:], shown(source)[56:])


@pytest.mark.parametrize(
    "trailer",
    [b"", SECRET.encode() * 9, SECRET.encode() * 9 + b"\xff\xd3ftyp\xff\xe1\xff\xff" + encoded(noise(8, 8))],
    ids=["none", "text", "markers"],
)
@pytest.mark.parametrize("layout", ["baseline", "restart markers", "progressive", "non-interleaved"])
@pytest.mark.parametrize("sampling", ["420", "unequal chroma"])
def test_a_complete_scan_needs_no_end_marker(sampling, layout, trailer):
    source = make_jpeg(100, 75, sampling, layout)
    output = streetveil.redact(source[:-2] + trailer, **NOTHING_FOUND)
    assert output.endswith(b"\xff\xd9")
    assert SECRET.encode() not in output
    assert np.array_equal(np.array(Image.open(io.BytesIO(output))), shown(source))


@pytest.mark.parametrize("ending", [b"", b"\xff\xd9"], ids=["no end marker", "end marker"])
@pytest.mark.parametrize("layout", ["baseline", "restart markers", "progressive", "non-interleaved"])
@pytest.mark.parametrize("sampling", ["420", "unequal chroma"])
def test_missing_scan_data_is_refused(sampling, layout, ending):
    source = make_jpeg(100, 75, sampling, layout)
    for length in (len(source) * 2 // 3, len(source) - 30):
        with pytest.raises(MediaError, match="truncated"):
            streetveil.redact(source[:length] + ending, **NOTHING_FOUND)


@pytest.mark.parametrize(
    ("layout", "marker"),
    [("progressive", b"\xff\xda"), ("non-interleaved", b"\xff\xda"), ("restart markers", b"\xff\xd2")],
)
@pytest.mark.parametrize("sampling", ["420", "unequal chroma"])
def test_a_file_cut_at_a_marker_is_refused(sampling, layout, marker):
    source = make_jpeg(100, 75, sampling, layout)
    with pytest.raises(MediaError, match="truncated"):
        streetveil.redact(source[: source.rindex(marker)], **NOTHING_FOUND)
