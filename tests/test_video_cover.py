"""What is destroyed in a video, and what is left."""

import json
import tracemalloc

import cv2
import numpy as np
import pytest
from clips import (
    CORNER,
    FAINT,
    PAINT_CORNER,
    SIZE,
    SOLID,
    SURE,
    UNSEEN,
    first_frame,
    is_dark,
    marked,
    numbered,
    pictures,
    remux,
    scenery,
    see_marks,
    walking_face,
    write_clip,
)
from samples import manifest, noise, outside

import streetveil
from streetveil.jobs.videos import examining
from streetveil.video import index


def plate_at(number, step=5):
    return 10 + step * number, 40, 40 + step * number, 52


@pytest.mark.parametrize("piece_frames", [4, 7, 240])
@pytest.mark.parametrize("beam", [[], ["--", "--runner=FnApiRunner"]], ids=["pool", "beam"])
def test_a_plate_missed_in_four_frames_is_covered_in_all(cli, inbox, out, monkeypatch, piece_frames, beam):
    see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", piece_frames)
    monkeypatch.setattr(examining, "SPAN_FRAMES", 3)
    frames = [marked(scenery(), plate_at(n), UNSEEN if n in (0, 1, 9, 10) else SURE) for n in range(20)]
    write_clip(inbox / "a.mp4", frames, gop_size=2)
    assert cli("redact", inbox, "-o", out, "--style", "solid", *beam)[0] == 0
    assert [is_dark(rgb, plate_at(n)) for n, rgb in enumerate(pictures(out / "a.mp4"))] == [True] * 20
    (region,) = manifest(out)["a.mp4"]["regions"]
    assert (region["class"], region["frames"]) == ("plate", [0, 19])


def test_a_sighting_in_the_last_piece_covers_the_first(inbox, out, monkeypatch):
    see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 10)
    write_clip(
        inbox / "a.mp4", (marked(scenery(), plate_at(n, 1), SURE if n == 59 else FAINT) for n in range(60)), gop_size=10
    )
    streetveil.redact(inbox, out, **SOLID)
    assert all(is_dark(rgb, plate_at(n, 1)) for n, rgb in enumerate(pictures(out / "a.mp4")))


@pytest.mark.parametrize("every", [1, 3])
def test_a_real_face_with_a_bar_across_it_is_covered_throughout(inbox, out, every):
    frames, boxes = zip(*walking_face(20), strict=True)
    for number in (9, 10):
        frames[number][round(boxes[number][1]) + 4 : round(boxes[number][3]) - 8] = 200
    write_clip(inbox / "a.mp4", frames)
    streetveil.redact(inbox, out, every=every, **SOLID)
    result = pictures(out / "a.mp4")
    assert all(is_dark(rgb, np.add(box, [3, 3, -3, -3])) for rgb, box in zip(result, boxes, strict=True))
    assert np.mean([rgb.max(2) < 28 for rgb in result]) < 0.25


def test_cover_stops_at_a_scene_cut(inbox, out, monkeypatch):
    see_marks(monkeypatch)
    write_clip(inbox / "a.mp4", [scenery(seed=1)] * 8 + [marked(scenery(), plate_at(0))] * 8 + [scenery(seed=2)] * 8)
    streetveil.redact(inbox, out, **SOLID)
    assert [is_dark(rgb, plate_at(0)) for rgb in pictures(out / "a.mp4")] == [False] * 8 + [True] * 8 + [False] * 8
    assert manifest(out)["a.mp4"]["video"]["cuts"] == [8, 16]


def make_panorama():
    """Returns a 2:1 frame whose left edge continues its right edge."""
    return np.hstack([half := scenery((96, 96)), half[:, ::-1]])


@pytest.mark.parametrize("is_panorama", [False, True])
def test_untagged_2_to_1_video_wraps_only_if_its_edges_continue(inbox, out, monkeypatch, is_panorama):
    see_marks(monkeypatch)
    frame = marked(make_panorama() if is_panorama else scenery((192, 96)), (150, 40, 190, 52))
    write_clip(inbox / "a.mp4", [0 * frame] + [frame] * 9)
    streetveil.redact(inbox, out, grow=0.5, **SOLID)
    assert manifest(out)["a.mp4"]["panorama"] == is_panorama
    assert is_dark(pictures(out / "a.mp4")[5], (0, 44, 3, 48)) == is_panorama


def test_a_plate_is_followed_across_the_seam(inbox, out, monkeypatch):
    see_marks(monkeypatch)
    boxes = [plate_at(n + 24) for n in range(24)]
    write_clip(inbox / "a.mp4", (marked(make_panorama(), box, FAINT if n else SURE) for n, box in enumerate(boxes)))
    streetveil.redact(inbox, out, **SOLID)
    assert all(
        is_dark(rgb, box) and not is_dark(rgb, (90, 44, 94, 48))
        for rgb, box in zip(pictures(out / "a.mp4"), boxes, strict=True)
    )


@pytest.mark.parametrize(("degrees", "mirrored"), [(90, False), (-90, False), (180, False), (0, True), (90, True)])
def test_regions_are_upright_and_the_rotation_survives(inbox, out, degrees, mirrored):
    source = write_clip(
        inbox / "a.mp4", numbered(3), prepare=lambda _, video: video.set_display_rotation(degrees, mirrored)
    )
    streetveil.redact(inbox, out, **PAINT_CORNER)
    shown = np.rot90(pictures(out / "a.mp4")[0], degrees // 90)
    assert is_dark(shown[:, ::-1] if mirrored else shown, CORNER)
    assert bytes(first_frame(out / "a.mp4").side_data["DISPLAYMATRIX"]) == bytes(
        first_frame(source).side_data["DISPLAYMATRIX"]
    )


def test_a_change_of_size_keeps_each_frames_size_and_the_track(inbox, out, tmp_path, monkeypatch):
    see_marks(monkeypatch)
    monkeypatch.setattr(index, "LEAST_PIECE_FRAMES", 4)
    small = [marked(scenery(), plate_at(n), FAINT if n else SURE) for n in range(20)]
    parts = small[:10], [cv2.resize(rgb, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST) for rgb in small[10:]]
    remux(
        [write_clip(tmp_path / f"{n}.ts", part, gop_size=4, max_b_frames=0) for n, part in enumerate(parts)],
        inbox / "a.mp4",
    )
    assert streetveil.redact(inbox, out, **SOLID).ok
    result = pictures(out / "a.mp4")
    assert [rgb.shape[1] for rgb in result] == [160] * 10 + [320] * 10
    assert all(is_dark(rgb, np.multiply(plate_at(n), 1 + (n >= 10))) for n, rgb in enumerate(result))


@pytest.mark.parametrize("style", ["fill", "solid"])
@pytest.mark.parametrize("pix_fmt", ["yuv420p", "yuv422p10le"])
def test_what_a_region_held_changes_nothing_in_the_output(tmp_path, style, pix_fmt):
    results = []
    for seed in (1, 2):
        frames = list(numbered(4))
        for rgb in frames:
            rgb[14:34, 14:34] = noise(20, 20, seed=seed)
        source = write_clip(tmp_path / f"{seed}.mp4", frames, options={"crf": "-1", "qp": "0"}, pix_fmt=pix_fmt)
        results.append(streetveil.redact(source, **PAINT_CORNER | {"style": style}))
    assert results[0] == results[1]


def test_painting_does_not_reach_the_frames_that_are_predicted_from_it(inbox, out):
    source = write_clip(inbox / "a.mp4", (np.roll(scenery(), 6 * n, 1) for n in range(12)))
    streetveil.redact(inbox, out, quality="lossless", **PAINT_CORNER)
    around = np.add(CORNER, [-4, -4, 4, 4])
    assert all(
        np.array_equal(outside(one, around), outside(other, around))
        for one, other in zip(pictures(source), pictures(out / "a.mp4"), strict=True)
    )


def test_fine_texture_looks_like_the_source(inbox, out):
    grain = [np.dstack([noise(*SIZE, 1, seed)] * 3) for seed in range(25)]
    source = write_clip(inbox / "a.mp4", grain)
    streetveil.redact(inbox, out, **PAINT_CORNER)
    assert (
        min(
            cv2.PSNR(one[48:], other[48:]) for one, other in zip(pictures(source), pictures(out / "a.mp4"), strict=True)
        )
        > 40
    )


@pytest.mark.parametrize("options", [{"style": "blocks"}, {"shape": "ellipse", **SOLID}], ids=["blocks", "ellipse"])
def test_other_styles_and_a_keep_region(inbox, out, monkeypatch, options):
    see_marks(monkeypatch)
    frame = marked(marked(scenery(), (20, 40, 50, 52)), (110, 40, 140, 52))
    frame[44:48, 22:48:2] = frame[44:48, 112:138:2] = 255, 80, 80
    source = write_clip(inbox / "a.mp4", [frame] * 5)
    streetveil.redact(inbox, out, keep=["a.mp4:100,30,150,60"], quality=0, **options)
    before, after = pictures(source)[2], pictures(out / "a.mp4")[2]
    assert np.array_equal(after[:, 90:], before[:, 90:])
    assert (
        np.median(np.abs(np.diff(after[45, 24:46, 1].astype(int))))
        < 3
        < np.median(np.abs(np.diff(before[45, 24:46, 1].astype(int))))
    )


def test_sampling_is_told_in_the_receipt(cli, inbox, out, monkeypatch):
    calls = see_marks(monkeypatch)
    write_clip(inbox / "a.mp4", [marked(scenery(), plate_at(0))] * 21)
    _, printed = cli("redact", inbox, "-o", out, "--every", "3", "--style", "solid")
    video = manifest(out)["a.mp4"]["video"]
    assert (len(calls), video["examined_frames"], video["unexamined_frames"]) == (
        8,
        8,
        {"interpolated": 13, "left_out": 0},
    )
    assert "8 examined, 13 similar to an examined frame" in printed
    assert all(is_dark(rgb, plate_at(0)) for rgb in pictures(out / "a.mp4"))


def test_arrays_in_memory_do_not_grow_with_the_length(tmp_path, monkeypatch):
    see_marks(monkeypatch)
    frame, peaks = scenery(), []
    for left in range(4, 150, 12):
        frame = marked(marked(frame, (left, 10, left + 8, 18)), (left, 60, left + 8, 68), FAINT)
    for count in (600, 3000):
        source = write_clip(tmp_path / f"{count}.mp4", [frame] * count, options={"preset": "ultrafast"}, gop_size=9999)
        tracemalloc.start()
        streetveil.detect(source, tmp_path / "found.jsonl", format="jsonl", every=2)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert len(json.loads((tmp_path / "found.jsonl").read_text().splitlines()[-1])["detections"]) == 13
    # The candidates of the extra frames alone would take 2.2 MB.
    assert peaks[1] < peaks[0] + 1.2e6
