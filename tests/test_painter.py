import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import REGION, encoded, inside, noise, outside, shown, with_region

from streetveil.geometry.outlines import enclosing
from streetveil.geometry.shapes import Shapes
from streetveil.media.page import Page
from streetveil.redaction import raster
from streetveil.redaction.painter import Painter

WIDTH, HEIGHT = 100, 75


@st.composite
def shapes(draw):
    def span(whole):
        start = draw(st.integers(0, whole - 1))
        return start, draw(st.integers(start + 1, whole))

    spans = [(span(WIDTH), span(HEIGHT)) for _ in range(draw(st.integers(1, 4)))]
    boxes = np.array([(x[0], y[0], x[1], y[1]) for x, y in spans], float)
    forms = np.array([draw(st.sampled_from(["box", "ellipse", "mask"])) for _ in spans])
    points = np.random.default_rng(draw(st.integers(0, 99))).uniform(-0.2, 1.2, (len(boxes), 5, 2))
    outlines = np.where((forms == "mask")[:, None, None], enclosing(points), np.nan)
    return Shapes(boxes, forms == "ellipse", outlines=outlines)


def painted(pixels, boxes, is_ellipse, style, **options):
    return painted_shapes(pixels, Shapes(np.array(boxes, float), np.array(is_ellipse)), style, **options)


def painted_shapes(pixels, shapes, style, **options):
    page, seeds = Page(pixels.copy()), [(0, index) for index in range(len(shapes))]
    Painter(shapes, style, **{"noise_seeds": seeds} | options)(page.plane())
    return page.samples


@given(shapes(), st.sampled_from(["fill", "solid"]), st.sampled_from([np.uint8, np.uint16]))
def test_output_does_not_depend_on_what_the_regions_held(shapes, style, dtype):
    mask = raster.touched(shapes, (HEIGHT, WIDTH))
    first = noise(channels=4, dtype=dtype)
    second = np.where(mask[..., None], noise(channels=4, seed=1, dtype=dtype), first)
    assert np.array_equal(painted_shapes(first, shapes, style), painted_shapes(second, shapes, style))


@given(shapes(), st.sampled_from(["fill", "solid", "blocks"]))
def test_pixels_outside_the_regions_stay(shapes, style):
    if style == "fill":
        shapes = Shapes.of_boxes(shapes.boxes)  # Other shapes have a feather.
    untouched = ~raster.touched(shapes, (HEIGHT, WIDTH))
    assert np.array_equal(painted_shapes(noise(), shapes, style)[untouched], noise()[untouched])


@given(shapes())
def test_an_ellipse_contains_its_box(shapes):
    boxes = shapes.boxes
    as_boxes, as_ellipses = (
        raster.touched(Shapes(boxes, np.full(len(boxes), flag)), (HEIGHT, WIDTH)) for flag in (False, True)
    )
    assert as_ellipses[as_boxes].all()


@given(shapes())
def test_covered_share_counts_overlaps_once(shapes):
    share = raster.covered_share(shapes, WIDTH, HEIGHT)
    assert share == pytest.approx(raster.touched(shapes, (HEIGHT, WIDTH)).mean(), abs=2 / (WIDTH * HEIGHT))


def test_an_ellipse_has_an_ellipses_area():
    share = raster.covered_share(Shapes(np.array([[300.0, 300, 700, 600]]), np.array([True])), 1000, 1000)
    assert share == pytest.approx(0.4 * 0.3 * np.pi / 2, rel=0.02)


@pytest.mark.parametrize("style", ["fill", "solid"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("JPEG", {"subsampling": 0}),
        ("JPEG", {"subsampling": 1}),
        ("JPEG", {"subsampling": 2, "progressive": True}),
        ("PNG", {}),
        ("TIFF", {}),
        ("WEBP", {"lossless": True}),
    ],
)
def test_files_that_differ_only_inside_a_region_come_out_identical(kind, options, style):
    other = noise()
    inside(other)[:] = inside(noise(seed=1))
    first, second = (with_region(encoded(pixels, kind, **options), style=style) for pixels in (noise(), other))
    assert first == second


def test_fill_continues_its_surroundings():
    ramp = np.broadcast_to(np.linspace(50, 200, WIDTH).astype(np.uint8)[None, :, None], (HEIGHT, WIDTH, 3)).copy()
    spoiled = ramp.copy()
    inside(spoiled)[:] = 255
    assert np.abs(painted(spoiled, [REGION], [False], "fill").astype(int) - ramp).max() < 20


@pytest.mark.parametrize(("width", "blocks"), [(5, 1), (11, 1), (12, 2), (30, 5), (48, 8), (64, 8)])
def test_blocks_follow_the_formula(width, blocks):
    box = (3, 5, 3 + width, 5 + width)
    pixels = noise(dtype=np.uint16)
    before, after = inside(pixels, box), inside(painted(pixels, [box], [False], "blocks"), box)
    assert len(np.unique(after.reshape(-1, 3), axis=0)) == blocks**2
    if width % blocks == 0:
        means = before.reshape(blocks, width // blocks, blocks, -1, 3).mean((1, 3))
        jitter = after[:: width // blocks, :: width // blocks] - means
        assert abs(jitter.mean()) < 1
        assert blocks == 1 or 0 < jitter.std() < 0.04 * 65535


def test_blocks_are_counted_across_the_upright_width():
    after = inside(
        painted(noise(dtype=np.uint16), [(0, 0, 12, 48)], [False], "blocks", is_sideways=True), (0, 0, 12, 48)
    )
    assert (len(np.unique(after[:, 0], axis=0)), len(np.unique(after[0], axis=0))) == (8, 2)


def test_blocks_in_a_jpeg_keep_the_mean_and_lose_the_detail():
    before = encoded(noise(), quality=95)
    after = shown(with_region(before, style="blocks"))
    assert inside(after).mean() == pytest.approx(inside(shown(before)).mean(), abs=4)
    assert inside(after).std() < inside(shown(before)).std() / 3


def test_a_region_may_be_the_whole_picture():
    assert np.ptp(with_region(noise(), "0,0,100%,100%")) == 0


def test_float_pixels_keep_their_gaps_outside_and_have_none_inside():
    pixels = noise().astype(np.float32) / 255
    pixels[::7, ::5] = np.nan
    after = with_region(pixels)
    assert np.isfinite(inside(after)).all()
    assert np.array_equal(outside(after), outside(pixels), equal_nan=True)
