"""Other people's files, which are not part of the repository."""

import json
import shutil

import numpy as np
import pytest
from clips import first_frame, frame_times, packets, stream_types
from PIL import Image
from samples import NOTHING_FOUND, encoded, inside, is_black, opened, shown

import streetveil


def test_every_real_still_is_published_whole_and_holds_one_picture(data, inbox, out):
    shutil.copytree(data / "real", inbox, ignore=shutil.ignore_patterns("video"), dirs_exist_ok=True)
    summary = streetveil.redact(inbox, out)
    stills = {source.rpartition("/")[2] for source, _ in summary.failures}
    assert stills == {"pixel-motion-photo-shortened.jpg", "african_elephants_truncated_file.jpg"}
    for path in (path for path in out.rglob("*") if path.is_file()):
        content = path.read_bytes()
        assert shown(path).shape == shown(data / "real" / path.relative_to(out)).shape, path
        assert content.count(b"\xff\xd8\xff") <= 1, path
        assert content.count(b"ftyp") <= 1, path


@pytest.mark.parametrize("name", ["embedded/motion_photo.heic", "other/arrow.heic", "other/hopper.avif"])
def test_real_heif_without_regions_keeps_its_pixels(data, name):
    path = data / "real" / "formats" / name
    after = streetveil.redact(path, **NOTHING_FOUND)
    assert np.array_equal(shown(after), shown(path))
    assert opened(after).info.get("icc_profile") == opened(path).info.get("icc_profile")


def test_scenery_is_not_painted_over(data):
    # The network takes large blooms for faces.
    limits = {"orientation/Landscape_1.jpg": 0.03, "jpeg/flower_444.jpg": 0.16, "embedded/sugarshack.mpo": 0.03}
    for name, limit in limits.items():
        before = shown(data / "real" / "formats" / name)
        assert (streetveil.redact(before, style="solid") != before).any(2).mean() < limit, name


@pytest.fixture
def cars(data):
    """Calibration photos with their plates' boxes."""
    folder = data / "eval" / "calibration" / "plates"
    coco = json.loads((folder / "labels.json").read_text())
    names = {image["id"]: image["file_name"] for image in coco["images"]}
    return [
        (
            Image.open(folder / "images" / names[label["image_id"]]),
            np.cumsum(np.reshape(label["bbox"], (2, 2)), 0).ravel(),
        )
        for label in coco["annotations"][:20]
    ]


def scaled(image, box, scale):
    return image.resize((round(image.width * scale), round(image.height * scale))), box * scale


@pytest.mark.parametrize("width", [40, 600])
def test_plates_small_and_large(cars, width):
    for image, box in (scaled(image, box, width / (box[2] - box[0])) for image, box in cars):
        assert is_black(streetveil.redact(np.array(image), style="solid"), box)


def test_a_square_plate_of_two_lines(cars):
    for image, box in cars:
        rgb = np.array(image)
        left, top, right, _ = box.astype(int)
        plate, half = inside(rgb, box).copy(), (right - left) // 2
        inside(rgb, box)[:] = rgb[top - 4, left]
        square = (left + half // 2, top - len(plate), left + half // 2 + half, top + len(plate))
        inside(rgb, square)[:] = np.vstack([plate[:, :half], plate[:, half : 2 * half]])
        assert is_black(streetveil.redact(rgb, style="solid"), square)


def test_a_tiny_and_a_tilted_plate_in_a_large_street(data, cars):
    street = Image.open(data / "real/runs/opensfm_lund/images/05.jpg").resize((4000, 3000))
    tiny, tiny_box = scaled(*cars[0], 12 / (cars[0][1][3] - cars[0][1][1]))
    street.paste(tiny, (900, 2200))
    car, box = cars[1]
    plate = Image.new("1", car.size)
    plate.paste(1, tuple(box.astype(int)))
    street.paste(car.rotate(25, Image.Resampling.BICUBIC, expand=True), (2400, 1700))
    after = shown(streetveil.redact(encoded(street, quality=92), style="solid"))
    assert is_black(after, tiny_box + [900, 2200] * 2)
    y, x = np.nonzero(np.array(plate.rotate(25, expand=True)))
    assert (after[y + 1700, x + 2400].max(1) < 12).mean() > 0.98


@pytest.mark.parametrize(
    ("name", "streams", "covered"),
    [
        ("dashcam_highway.mp4", ["audio", "video"], None),
        ("face_bt601.mov", ["audio", "video"], "face"),
        ("gopro_max_heromode.mp4", ["video", "audio", "data", "data"], "plate"),
        ("iphone_dolby_vision.MOV", ["video", "audio"], None),
        ("phone_rotated_face_hevc.mp4", ["video", "video"], "face"),
    ],
)
@pytest.mark.parametrize("options", [{}, NOTHING_FOUND], ids=["defaults", "copied"])
def test_real_video_keeps_its_times_sound_and_telemetry(data, out, name, streams, covered, options):
    source, result = data / "real" / "video" / name, out / name
    summary = streetveil.redact(source, out, every=10, **options)
    assert summary.videos["copied"] if options else not covered or summary.regions[covered]
    assert (frame_times(result), stream_types(result)) == (frame_times(source), streams)
    assert (packets(result, "audio"), first_frame(result).rotation) == (
        packets(source, "audio"),
        first_frame(source).rotation,
    )
    telemetry = [[one for one in packets(path, "data") if one[1].startswith(b"DEVC")] for path in (source, result)]
    assert telemetry[0] == telemetry[1]
