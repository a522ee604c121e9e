"""The `fill` style: independence of the regions' content, the feather, and stability in video."""

import io

import av
import cv2
import numpy as np
import pytest
from clips import pictures, walking_face, write_clip
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from samples import encoded, inside, noise, shown

import streetveil
from streetveil.geometry.boxes import sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import enclosing
from streetveil.geometry.shapes import Shapes
from streetveil.kinds import FACE, PLATE
from streetveil.media.formats import open_picture
from streetveil.media.planes import PixelPlane
from streetveil.protos.columns import set_candidates, shapes_of
from streetveil.protos.records_pb2 import Frame, Page
from streetveil.redaction import raster
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.painter import Painter
from streetveil.redaction.planning import plan_frame
from streetveil.redaction.policy import Policy, parse_region
from streetveil.redaction.rendering import render
from streetveil.video import index
from streetveil.video.pixels import planes_of

WIDTH, HEIGHT = 203, 123
THRESHOLDS = {"face": 0.5, "plate": 0.5}
# Two overlapping faces, a plate, and a face that the right edge or the seam cuts.
BOXES = [(30.3, 20.6, 61.2, 58.9), (55, 35, 70, 54), (100.5, 85, 150, 99.5), (185, 30, 215, 66)]
KINDS = [FACE, FACE, PLATE, FACE]


@st.composite
def mixed_shapes(draw):
    random, count = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(1, 5))
    corners = random.uniform(0, (WIDTH - 1, HEIGHT - 1), (count, 2))
    boxes = np.hstack([corners, np.minimum(corners + 2 ** random.uniform(0, 7, (count, 2)), (WIDTH, HEIGHT))])
    if draw(st.booleans()):
        boxes = np.hstack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])])
    names = random.choice(["box", "ellipse", "mask", "rounded"], count)
    corner_order = draw(st.sampled_from([1, -1]))
    outlines = enclosing(random.uniform(-0.2, 1.2, (count, 5, 2)))[:, ::corner_order]
    shapes = Shapes(boxes, names == "ellipse", outlines=np.where((names == "mask")[:, None, None], outlines, np.nan))
    rounded_boxes = np.hstack([boxes, sides(boxes) * random.choice([0.1, 0.5], (count, 1))])
    return shapes.with_rounded_boxes(names == "rounded", rounded_boxes[names == "rounded"])


def make_candidates(boxes, kinds):
    return Candidates(np.array(boxes, float), np.ones(len(boxes), np.float32), np.array(kinds))


def make_faces(boxes, width=WIDTH, height=HEIGHT, wraps=False):
    page = Page(width=width, height=height, wraps=wraps)
    return grown_shapes(make_candidates(boxes, [FACE] * len(boxes)), page, Policy(THRESHOLDS))[0]


def make_plan(boxes=BOXES, kinds=KINDS, wraps=False, **options):
    page = Page(width=WIDTH, height=HEIGHT, orientation=1, wraps=wraps)
    set_candidates(page, make_candidates(boxes, kinds))
    return plan_frame(Frame(pages=[page]), Policy(THRESHOLDS, **options))


def make_texture(width, height, sigma_px):
    values = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((height, width)), (0, 0), sigma_px)
    return (128 + 45 * values / values.std()).clip(0, 255).astype(np.uint8)[..., None]


def paint_samples(samples, shapes, sample_px=(1, 1), **options):
    peak = 1 if samples.dtype.kind == "f" else np.iinfo(samples.dtype).max
    rgb_matrix = peak * np.eye(3) if samples.shape[2] >= 3 else None
    plane = PixelPlane(
        samples.copy(),
        np.array([[0.0], [peak]]).repeat(samples.shape[2], 1),
        sample_px=sample_px,
        rgb_matrix=rgb_matrix,
    )
    Painter(shapes, "fill", **options)(plane)
    return plane.samples


@pytest.mark.parametrize("sample_px", [(1, 1), (2, 2), (2, 1)])
@given(mixed_shapes(), st.sampled_from(["u1", "u2", "u4", "f4", "f8"]), st.integers(1, 5), st.sampled_from([0, WIDTH]))
def test_samples_do_not_depend_on_the_content_of_any_shape(sample_px, shapes, dtype, channel_count, seam_px):
    plane_shape = -(-HEIGHT // sample_px[1]), -(-WIDTH // sample_px[0])
    is_inside = raster.touched(shapes.in_units(sample_px), plane_shape)
    first, other = np.random.default_rng(0).integers(0, 256, (2, *plane_shape, channel_count)).astype(dtype)
    if dtype[0] == "f":
        other[::3], other[1::3] = np.nan, -3e38
    outputs = [
        paint_samples(samples, shapes, sample_px, seam_px=seam_px).tobytes()
        for samples in (first, np.where(is_inside[..., None], other, first))
    ]
    assert outputs[0] == outputs[1]


def encode_palette_image(pixels, image_format):
    image, buffer = Image.fromarray(pixels[..., 0]), io.BytesIO()
    image.putpalette(noise(256, 1).tobytes())
    image.save(buffer, image_format, optimize=False)
    return buffer.getvalue()


ENCODERS = {
    "JPEG 4:4:4": lambda pixels: encoded(pixels, subsampling=0),
    "JPEG 4:2:2": lambda pixels: encoded(pixels, subsampling=1),
    "JPEG 4:2:0 progressive": lambda pixels: encoded(pixels, subsampling=2, progressive=True),
    "JPEG grey": lambda pixels: encoded(pixels[..., 0]),
    "PNG": lambda pixels: encoded(pixels, "PNG"),
    "PNG with alpha": lambda pixels: encoded(pixels[..., [0, 1, 2, 0]], "PNG"),
    "PNG 16-bit": lambda pixels: cv2.imencode(".png", pixels * np.uint16(257))[1].tobytes(),
    "PNG palette": lambda pixels: encode_palette_image(pixels, "PNG"),
    "GIF": lambda pixels: encode_palette_image(pixels, "GIF"),
    "TIFF float": lambda pixels: encoded(pixels[..., 0] / np.float32(255), "TIFF"),
    "BMP": lambda pixels: encoded(pixels, "BMP"),
    "WebP": lambda pixels: encoded(pixels, "WEBP", lossless=True),
}


@pytest.mark.parametrize("wraps", [False, True])
@pytest.mark.parametrize("encoding", ENCODERS)
def test_files_that_differ_only_inside_the_regions_give_identical_bytes(encoding, wraps):
    plan = make_plan(wraps=wraps, always=(parse_region("60,50,95,80"),))
    is_inside = raster.touched(shapes_of(plan.regions), (HEIGHT, WIDTH))[..., None]
    first, second = noise(WIDTH, HEIGHT), np.where(is_inside, noise(WIDTH, HEIGHT, seed=1), noise(WIDTH, HEIGHT))
    assert render(ENCODERS[encoding](first), plan) == render(ENCODERS[encoding](second), plan)


@given(mixed_shapes())
def test_jpeg_does_not_depend_on_the_content_of_any_shape(shapes):
    is_inside = raster.touched(shapes, (HEIGHT, WIDTH))[..., None]
    first, second = noise(WIDTH, HEIGHT), np.where(is_inside, noise(WIDTH, HEIGHT, seed=1), noise(WIDTH, HEIGHT))
    outputs = [open_picture(encoded(pixels)).render({0: Painter(shapes, "fill")}) for pixels in (first, second)]
    assert outputs[0] == outputs[1]


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le", "yuv444p12le"])
def test_video_frame_does_not_depend_on_the_content_of_the_regions(pixel_format):
    shapes, outputs = make_faces(BOXES, 204, 124), []
    for seed in (1, 2):
        planes, painter = planes_of(av.VideoFrame(204, 124, pixel_format)), Painter(shapes, "fill")
        for plane_index, plane in enumerate(planes):
            is_inside = raster.touched(shapes.in_units(plane.sample_px), plane.shape)[..., None]
            first, other = (noise(*plane.shape[::-1], seed=value)[..., :1] for value in (10 + plane_index, seed))
            plane.samples[:] = np.where(is_inside, other, first)
            painter(plane)
        outputs.append([plane.samples.tobytes() for plane in planes])
    assert outputs[0] == outputs[1]


def test_no_data_values_around_a_region_do_not_overflow_the_fill():
    samples, shapes = np.full((HEIGHT, WIDTH, 1), 0.5, np.float32), make_faces(BOXES)
    samples[::2] = np.finfo(np.float32).min
    filled = paint_samples(samples, shapes)[raster.touched(shapes, (HEIGHT, WIDTH))]
    assert 0 <= filled.min() <= filled.max() <= 0.5


def test_feather_fades_out_beyond_the_region():
    shapes, checkerboard = make_faces([(150, 100, 250, 200)], 400, 300), np.indices((300, 400)).sum(0) % 2 * 200
    output = paint_samples(checkerboard.astype(np.uint8)[..., None], shapes)[150, :, 0].astype(int)
    contrast, edge = np.abs(np.diff(output)), int(shapes.boxes[0, 2])
    assert contrast[200:edge].max() <= 2
    assert 50 < contrast[edge + 8] < 150
    assert np.abs(np.diff(contrast[200:])).max() < 25
    assert np.array_equal(output[edge + 17 :], checkerboard[150, edge + 17 :])


@pytest.mark.parametrize("encoding", ["PNG", "JPEG 4:4:4"])
def test_rectangle_has_no_feather_beside_a_feathered_shape(encoding):
    source = ENCODERS[encoding](noise(WIDTH, HEIGHT))
    output = render(source, make_plan(BOXES[:1], KINDS[:1], always=(parse_region("128,16,176,64"),)))
    is_changed = (shown(output) != shown(source)).any(2)[:, 110:]
    assert cv2.boundingRect(is_changed.astype(np.uint8)) == (128 - 110, 16, 48, 48)


def test_jpeg_has_no_steps_at_the_edges_of_replaced_blocks():
    source = encoded(make_texture(WIDTH, HEIGHT, 6)[..., 0], quality=95)
    step_ratios = {}
    for shape in ("rounded", "box"):
        plan = make_plan([(70, 35, 120, 90)], [FACE], shape=shape)
        steps = np.abs(np.diff(shown(render(source, plan), "L").astype(float)[16:108, 48:144], 2, axis=1)) ** 2
        step_ratios[shape] = np.mean([steps[:, 6::8], steps[:, 7::8]]) / np.mean([steps[:, 2::8], steps[:, 3::8]])
    assert step_ratios["rounded"] < 2 < 5 < step_ratios["box"]


def test_fill_and_feather_continue_across_the_seam():
    ramp = np.linspace(40, 220, 400).astype(np.uint8)[None, :, None].repeat(200, 0)
    source = np.roll(ramp, 200, 1)
    output = paint_samples(source, make_faces([(360, 70, 420, 130)], 400, 200, wraps=True), seam_px=400).astype(int)
    assert np.abs(output[:, 0] - output[:, -1]).max() <= 3
    beside_seam = paint_samples(noise(400, 200), make_faces([(327, 70, 387, 130)], 400, 200, wraps=True), seam_px=400)
    assert beside_seam[90:110, :2].std() < noise(400, 200).std() / 2


@pytest.mark.parametrize(("width_px", "max_step"), [(16, 4), (48, 2), (120, 1)])
def test_fill_changes_gradually_as_a_region_moves(width_px, max_step):
    background = make_texture(400, 300, 2)
    boxes = [np.array([0, 0, width_px, width_px]) + np.tile([100 + 0.5 * step, 80], 2) for step in range(24)]
    is_always_inside = np.all([raster.touched(make_faces([box], 400, 300), (300, 400)) for box in boxes], 0)
    frames = np.array([paint_samples(background, make_faces([box], 400, 300))[is_always_inside] for box in boxes])
    assert np.abs(np.diff(frames.astype(int), axis=0)).mean((1, 2)).max() < max_step


def test_fill_ignores_a_region_that_appears_elsewhere():
    background, face = make_texture(640, 360, 8), (400, 200, 460, 275)
    alone, together = (paint_samples(background, make_faces(boxes, 640, 360)) for boxes in ([face], [face, BOXES[0]]))
    assert np.abs(alone[150:, 300:].astype(int) - together[150:, 300:]).max() <= 1


@pytest.mark.parametrize("encoding", ["PNG", "PNG with alpha", "JPEG 4:2:2"])
@pytest.mark.parametrize(("kind", "score", "is_tinted"), [(FACE, 0.9, True), (FACE, 0.1, False), (PLATE, 0.9, False)])
def test_only_a_confident_face_is_tinted(encoding, kind, score, is_tinted):
    plan = make_plan([(60, 20, 140, 100)], [kind])
    plan.regions[0].score = score
    source = ENCODERS[encoding](np.full((HEIGHT, WIDTH, 3), 200, np.uint8))
    output = shown(render(source, plan), "RGBA")
    assert output[60, 100, :3].tolist() == pytest.approx((174, 146, 131) if is_tinted else (200, 200, 200), abs=4)
    assert np.array_equal(output[..., 3], shown(source, "RGBA")[..., 3])


def test_video_has_the_tint_of_a_still():
    frame = av.VideoFrame.from_ndarray(np.full((124, 204, 3), 200, np.uint8), "rgb24").reformat(format="yuv420p")
    painter = Painter(make_faces([(60, 20, 140, 100)]), "fill")
    for plane in planes_of(frame):
        painter(plane)
    assert frame.to_ndarray(format="rgb24")[60, 100].tolist() == pytest.approx((174, 146, 131), abs=5)


def test_video_fill_does_not_depend_on_the_split(tmp_path, monkeypatch):
    frames, boxes = zip(*walking_face(8), strict=True)
    source, colours = write_clip(tmp_path / "a.mp4", frames, gop_size=2), []
    for piece_frames in (240, 2):
        monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", piece_frames)
        assert streetveil.redact(source, tmp_path / f"{piece_frames}", workers=1).ok
        outputs = zip(pictures(tmp_path / f"{piece_frames}" / "a.mp4"), boxes, strict=True)
        colours.append(np.array([inside(rgb, box).mean((0, 1)) for rgb, box in outputs]))
    assert colours[0] == pytest.approx(colours[1], abs=2)
    assert (colours[1][:, 0] - colours[1][:, 2]).min() > 25
    assert np.abs(np.diff(colours[1], axis=0)).max() < 6
