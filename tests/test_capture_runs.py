"""Association through the command line, with the real detector."""

import cv2
import numpy as np
import pytest
from PIL import Image
from samples import contents, inside, is_black, manifest, portrait, scene, shown

import streetveil
from streetveil.jobs.settings import Settings
from streetveil.pipelines.engines import Engine
from streetveil.pipelines.redact import redact_files
from streetveil.reports.runs import Route, Tally

FOCAL_PX, RANGE_M, FACE_PX, STEP_M = 1000, 4, 36, 0.3
FRAMES, HIDDEN = 5, 2


def drive(folder, columns=""):
    """A camera slides past a portrait. One frame is blank, as if the detector had seen nothing."""
    rows, boxes = [f"file,time,x,y,z,heading,pitch,roll,focal{columns}"], []
    for number in range(FRAMES):
        rgb, (box,) = scene(640, 480, [(420 - round(number * STEP_M * FOCAL_PX / RANGE_M), 150, FACE_PX)])
        if number == HIDDEN:
            rgb[:] = 150
        Image.fromarray(rgb).save(folder / f"{number}.png")
        rows.append(f"{number}.png,{number / 5},{number * STEP_M},0,2,0,0,0,{FOCAL_PX}")
        boxes.append(box)
    (folder / "poses.csv").write_text("\n".join(rows))
    return boxes


def test_a_face_that_one_frame_misses_is_covered_with_no_flag(cli, inbox, out):
    boxes = drive(inbox)
    status, printed = cli("redact", inbox, "-o", out, "--style", "solid")
    assert (status, "Poses: 5 of 5 usable, in 1 run" in printed) == (0, True)
    assert all(is_black(shown(out / f"{number}.png"), box) for number, box in enumerate(boxes))
    entry = manifest(out)["2.png"]
    assert [region["reason"] for region in entry["regions"]] == ["fallback"]
    assert entry["fallback_area"] == entry["area"] < 0.06
    assert entry["regions"][0]["identity"] == manifest(out)["0.png"]["regions"][0]["identity"] is not None
    report = (out.parent / "out.streetveil" / "report.html").read_text()
    assert all(
        part in report for part in ("5 of 5", "<polyline", "<td>100.0%</td>", "Fallbacks", "poses for 5 of the images")
    )
    assert not any(part in report for part in ("<script", "<img", "http:", "https:"))


def test_poses_that_arrive_later_cost_no_inference(cli, inbox, out):
    drive(inbox)
    cli("redact", inbox, "-o", out, "--single-view")
    assert manifest(out)["2.png"]["regions"] == []
    summary = streetveil.redact(inbox, out)
    assert (summary.inferred, summary.runs.total.fallbacks) == (0, 1)
    assert streetveil.redact(inbox, out).rewritten == 0


def test_redoing_part_of_a_run_uncovers_nothing(cli, inbox, out):
    drive(inbox)
    cli("redact", inbox, "-o", out)
    whole = manifest(out)["2.png"]["regions"]
    (inbox / "poses.csv").unlink()
    for inputs in (inbox / "2.png", inbox / "2.png", inbox):
        assert streetveil.redact(inputs, out).rewritten == 0
        assert manifest(out)["2.png"]["regions"] == whole != []


@pytest.mark.parametrize("option", [["--single-view"], ["--keep", "0,0,100%,100%"], ["--classes", "plate"]])
def test_what_neighbours_added_can_still_be_taken_away(cli, inbox, out, option):
    drive(inbox)
    cli("redact", inbox, "-o", out)
    cli("redact", inbox / "2.png", "-o", out, *option)
    assert manifest(out)["2.png"]["regions"] == []


@pytest.mark.parametrize("workers", [1, 3])
def test_beam_gives_what_the_pool_does(inbox, tmp_path, workers):
    drive(inbox)
    redact_files([inbox], tmp_path / "pool", Settings(style="blocks"))
    redact_files(
        [inbox], tmp_path / "beam", Settings(style="blocks", workers=workers), engine=Engine(["--runner=Direct"])
    )
    assert contents(tmp_path / "beam") == contents(tmp_path / "pool")
    assert manifest(tmp_path / "beam")["2.png"]["regions"]


def test_the_views_of_one_object_share_their_blocks_noise(inbox, out):
    """The portrait is the same in each frame, and lies at the same place in the detector's cells."""
    rows = ["file,time,x,y,z,heading,pitch,roll,focal"]
    for number in range(2):
        Image.fromarray(scene(640, 480, [(320 - 64 * number, 128, FACE_PX)])[0]).save(inbox / f"{number}.png")
        rows.append(f"{number}.png,{number / 5},{number * 0.256},0,2,0,0,0,{FOCAL_PX}")
    (inbox / "poses.csv").write_text("\n".join(rows))

    def faces(**options):
        streetveil.redact(inbox, out, style="blocks", **options)
        return [inside(shown(out / name), manifest(out)[name]["regions"][0]["box"]) for name in ("0.png", "1.png")]

    assert np.array_equal(*faces())
    assert not np.array_equal(*faces(single_view=True))


@pytest.mark.parametrize(("name", "nearer_m"), [("{}.depth.png", None), ("depth/{}.png", 1.5), ("{}_DEPTH.npy", 1.5)])
def test_depth_maps_are_found_used_and_never_published(inbox, out, name, nearer_m):
    drive(inbox)
    for number in range(FRAMES):
        path = inbox / name.format(number)
        depth_m = np.full((120, 160), (number == HIDDEN and nearer_m) or RANGE_M, float)
        path.parent.mkdir(exist_ok=True)
        np.save(path, depth_m) if name.endswith("npy") else cv2.imwrite(str(path), (depth_m * 1000).astype(np.uint16))
    summary = streetveil.redact(inbox, out)
    assert sorted(contents(out)) == [f"{number}.png" for number in range(FRAMES)]
    assert (summary.runs.total.fallbacks, summary.runs.total.for_review) == ((0, 1) if nearer_m else (1, 0))


def test_a_picture_with_a_depth_map_s_name_is_still_a_picture(inbox, out):
    for name in ("a.png", "a_depth.png"):
        Image.fromarray(portrait(40)[0]).save(inbox / name)
    assert streetveil.redact(inbox, out).done == 2


@pytest.mark.parametrize("content", [b"", b"\x93NUMPY\x01\x00\x03\x00{[(", np.zeros((9, 9)), np.array([{}]), None])
def test_a_bad_depth_map_is_noted_and_loses_nothing(inbox, out, content):
    drive(inbox, ",depth")
    table = (inbox / "poses.csv").read_text().replace(",1000\n", ",1000,d.npy\n")
    (inbox / "poses.csv").write_text(table)
    if content is not None:
        (inbox / "d.npy").write_bytes(content) if isinstance(content, bytes) else np.save(inbox / "d.npy", content)
    summary = streetveil.redact(inbox, out)
    assert (summary.ok, summary.done, summary.runs.total.fallbacks) == (True, FRAMES, 1)
    assert "depth map was not used" in manifest(out)["0.png"]["pose_note"]


def test_a_broken_pose_file_fails_alone(cli, inbox, out):
    drive(inbox)
    (inbox / "poses.csv").write_text("nothing useful")
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, f"Failed: {inbox / 'poses.csv'}: not used: no header" in printed) == (1, True)
    assert len(contents(out)) == FRAMES


@pytest.mark.parametrize("option", [("--clock-offset", "soon"), ("--camera-yaw", "nan"), ("--poses", "none.gpx")])
def test_wrong_options(cli, inbox, out, option):
    drive(inbox)
    assert (cli("redact", inbox, "-o", out, *option)[0], out.exists()) == (2, False)


def test_a_faulty_inventory_is_mentioned_and_fails_nothing(cli, inbox, out):
    drive(inbox)
    (inbox / "sightings.csv").write_text("file,lat,lon,species\n0.png,5,unknown,fox")
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, "line 2: lon 'unknown' is not a number" in printed) == (0, True)


def test_single_view_reads_no_pose_file(cli, inbox, out):
    drive(inbox)
    (inbox / "poses.csv").write_text("nothing useful")
    assert cli("redact", inbox, "-o", out, "--single-view")[0] == 0


def test_a_run_s_name_stays_text_in_the_report(inbox, out):
    drive(inbox, ",run")
    (inbox / "poses.csv").write_text((inbox / "poses.csv").read_text().replace(",1000", ",1000,<b>x"))
    report = streetveil.redact(inbox, out).report.read_text()
    assert ("&lt;b&gt;x" in report, "<b>x" in report) == (True, False)


def test_a_long_run_s_map_is_bounded_and_keeps_its_marks():
    route = Route()
    for number in range(20_000):
        route.add(number, 0, number, Tally(for_review=number == 777))
    points, bar_m, _ = route.drawing()
    assert (len(points) <= 500, [mark for *_, mark in points].count("review"), bar_m) == (True, 1, 5000)
    assert points[0][1] > points[-1][1]


def test_frames_that_cannot_be_linked_are_not_published_and_the_others_are(inbox, out, monkeypatch):
    drive(inbox)
    Image.fromarray(portrait(40)[0]).save(inbox / "alone.png")
    monkeypatch.setattr("streetveil.association.linking.link", lambda *_: np.empty(2**60, bool))
    assert len(streetveil.redact(inbox, out).failures) == FRAMES
    assert list(contents(out)) == ["alone.png"]
