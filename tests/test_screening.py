"""screen: listing, the three sources of detections, triage, shards and resuming."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from archives import (
    IMAGES,
    SHORT,
    TALL,
    VIDEOS,
    edit,
    person,
    rows,
    see_people,
    triage,
    write_batch,
    write_flight,
    write_still,
)
from clips import number_in, numbered, scenery, write_clip
from hypothesis import given
from hypothesis import strategies as st
from labelled import read_json
from samples import astronaut, camera_exif, contents, encoded, opened
from servers import peer_python

from streetveil.screening.rule import Rule
from streetveil.storage.tables import as_text, from_text
from streetveil.video import sampling
from streetveil.video.index import read_index


@pytest.fixture
def calls(monkeypatch):
    return see_people(monkeypatch)


@pytest.fixture
def archive(inbox):
    write_still(inbox / "a/deer.jpg")
    write_still(inbox / "a/far.jpg", SHORT)
    write_still(inbox / "b/near.jpg", TALL)
    (inbox / "b/notes.txt").write_text("no media")
    return inbox


def test_an_archive_is_triaged_and_left_as_it_was(cli, calls, archive, out):
    (archive / "b/broken.jpg").write_bytes((archive / "a/deer.jpg").read_bytes()[:900])
    before = contents(archive)
    status, printed = cli("screen", archive, "-o", out)
    assert (status, "broken.jpg: truncated" in printed) == (1, True)
    assert list(triage(out).items()) == [
        ("b/broken.jpg", "failed"),
        ("b/near.jpg", "review"),
        ("a/deer.jpg", "release"),
        ("a/far.jpg", "release"),
    ]
    assert (rows(out / IMAGES)["b/near.jpg"]["reason"], contents(archive)) == ("person of 82 px", before)
    sheet = np.array(opened(out / rows(out / IMAGES)["b/near.jpg"]["sheet"]))
    assert (sheet[:224, :224, 0].astype(int) - sheet[:224, :224, 1] > 150).mean() > 0.1


def test_the_batch_file_has_the_shape_of_format_1_6(cli, calls, archive, out):
    write_flight(archive / "clip.mp4", 3, [(1, 2)])
    (archive / "bad.avi").write_bytes(b"junk")
    cli("screen", archive, "-o", out)
    batch = read_json(out / "megadetector.json")
    images = {image.pop("file"): image for image in batch["images"]}
    assert (set(batch), batch["info"]["format_version"]) == ({"info", "detection_categories", "images"}, "1.6")
    assert images["a/deer.jpg"] == {"detections": []}
    assert images["b/near.jpg"]["detections"][0]["bbox"] == pytest.approx([20 / 320, 0.01, 30 / 320, 0.41], abs=0.007)
    assert (images["clip.mp4"]["frames_processed"][:3], images["clip.mp4"]["frame_rate"]) == ([0, 1, 2], 5)
    assert images["bad.avi"] | {"failure": ""} == {
        "detections": None,
        "failure": "",
        "frame_rate": -1,
        "frames_processed": [],
    }
    line, _ = map(json.loads, (out / "person_frames.jsonl").read_text().splitlines())
    assert (line["file"], line["frame"], line["time_s"], line["identifiable"]) == ("clip.mp4", 5, 1, True)

    assert cli("screen", archive, "-o", out.with_name("again"), "--detections", out / "megadetector.json")[0] == 1
    for name in (IMAGES, VIDEOS):
        assert triage(out.with_name("again"), name) == triage(out, name)


def test_the_bundled_model_sends_a_face_alone_to_review(cli, inbox, out):
    (inbox / "wall.jpg").write_bytes(encoded(np.full((400, 600, 3), 120, np.uint8)))
    (inbox / "head.jpg").write_bytes(encoded(astronaut()[20:200:3, 140:320:3]))
    assert cli("screen", inbox, "-o", out)[0] == 0
    assert triage(out) == {"head.jpg": "review", "wall.jpg": "release"}


def test_real_trap_pictures(cli, data, out):
    cli("screen", data / "real" / "traps", "-o", out)
    found = triage(out)
    assert found.pop("speciesnet/african_elephants_truncated_file.jpg") == "failed"
    assert found.pop("speciesnet/human.jpg") == found.pop("animl/human_shoulder.jpg") == "review"


@pytest.mark.parametrize(
    ("detections", "wanted"),
    [
        ([person(80, 0.2)], "review"),
        ([person(79)], "release"),
        ([person(150, 0.199)], "release"),
        ([person(150, 0.1), person(20), person(150, category="1")], "release"),
        ([person(10) | {"face": True}], "review"),
        ([person(80, 1)], "review"),
        ([person(80, category="9")], "failed"),
        ([person(80) | {"bbox": [10, 10, 50, 90]}], "failed"),
        ([{"category": "2", "bbox": [0, 0, 1, 1]}], "failed"),
        (None, "failed"),
    ],
)
def test_the_rule_on_imported_detections(cli, inbox, out, tmp_path, detections, wanted):
    write_still(inbox / "a.jpg")
    write_still(inbox / "unmentioned.jpg")
    batch = write_batch(tmp_path / "md.json", [{"file": "a.jpg", "detections": detections, "failure": None}])
    assert cli("screen", inbox, "-o", out, "--detections", batch)[0] == 1
    assert triage(out) == {"a.jpg": wanted, "unmentioned.jpg": "failed"}


def test_a_height_is_of_the_upright_picture(cli, inbox, out, tmp_path):

    (inbox / "a.jpg").write_bytes(encoded(np.zeros((100, 400, 3), np.uint8), exif=camera_exif(6)))
    cli(
        "screen",
        inbox,
        "-o",
        out,
        "--detections",
        write_batch(tmp_path / "md.json", [{"file": "a.jpg", "detections": [person(50)]}]),
    )
    assert rows(out / IMAGES)["a.jpg"]["reason"] == "person of 100 px"


@pytest.mark.parametrize(
    ("written", "options"),
    [
        ("b\\near.jpg", []),
        ("./b/near.jpg", []),
        ("D:\\data\\in\\b\\near.jpg", []),
        ("in/b/near.jpg", []),
        ("E:/x/b/near.jpg", ["--prefix", "E:\\x"]),
    ],
)
def test_imported_paths_as_other_machines_write_them(cli, archive, out, tmp_path, written, options):
    images = [{"file": written, "detections": []}, {"file": written, "detections": [person(90, category="7")]}]
    cli(
        "screen",
        archive,
        "-o",
        out,
        "--detections",
        write_batch(tmp_path / "md.json", images, {"7": "Person"}),
        *options,
    )
    assert triage(out)["b/near.jpg"] == "review"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            '{"images": [{"file": "other/b/near.jpg", "detections": []}], "detection_categories": {"2": "person"}}',
            "--prefix",
        ),
        ('{"images": [], "detection_categories": {"1": "deer"}}', "says nothing of people"),
        ('{"images": [', "not MegaDetector's"),
        ("", "not MegaDetector's"),
    ],
)
def test_detections_of_something_else_are_refused(cli, archive, out, tmp_path, text, cause):
    (tmp_path / "md.json").write_text(text)
    status, printed = cli("screen", archive, "-o", out, "--detections", tmp_path / "md.json")
    assert (status, cause in printed, (out / IMAGES).exists()) == (2, True, False)


def test_a_real_megadetector_file(cli, data, inbox, out):
    path = data / "real" / "traps" / "megadetector" / "ena.md.4.1.0.json"
    images, picture = read_json(path)["images"][:1500], encoded(np.zeros((1080, 16, 3), np.uint8))
    for image in images:
        (inbox / image["file"]).write_bytes(picture)
    assert cli("screen", inbox, "-o", out, "--detections", path, "--no-sheets")[0] == 0
    wanted = {
        image["file"]
        for image in images
        if any(
            one["category"] == "2" and one["conf"] >= 0.2 and one["bbox"][3] * 1080 >= 79.5
            for one in image["detections"]
        )
    }
    assert len(wanted) > 20
    assert {file for file, verdict in triage(out).items() if verdict == "review"} == wanted


def megadetector(path, answer, sides=("height", "width")):
    """Gives `answer` whatever it sees."""
    make, kind = onnx.helper.make_tensor_value_info, onnx.TensorProto.FLOAT
    node = onnx.helper.make_node("Constant", [], ["output0"], value=onnx.numpy_helper.from_array(np.float32([answer])))
    graph = onnx.helper.make_graph(
        [node], "md", [make("images", kind, [1, 3, *sides])], [make("output0", kind, [1, *np.shape(answer)])]
    )
    onnx.save(onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8), path)
    return path


@pytest.mark.parametrize(("sides", "padding"), [(("height", "width"), 16), ((1280, 1280), 240)])
def test_megadetectors_rows_are_decoded(cli, inbox, out, tmp_path, sides, padding):
    write_still(inbox / "a.jpg")
    answer = [
        [640, padding + 400, 128, 400, 0.8, 0.1, 0.5, 0],
        [645, padding + 400, 128, 400, 0.5, 0.1, 0.5, 0],
        [640, padding + 400, 128, 400, 0.9, 0.9, 0, 0],
        [100, padding + 100, 50, 50, 0.01, 0, 0, 0.1],
    ]
    assert cli("screen", inbox, "-o", out, "--model", megadetector(tmp_path / "md.onnx", answer, sides))[0] == 0
    assert read_json(out / "megadetector.json")["images"][0]["detections"] == [
        {"category": category, "conf": conf, "bbox": [0.45, 0.25, 0.1, 0.5]}
        for category, conf in (("1", 0.81), ("2", 0.4))
    ]
    assert rows(out / IMAGES)["a.jpg"]["reason"] == "person of 100 px"


@pytest.mark.parametrize(
    ("columns", "sides", "cause"), [(8, (640, 640), "fixed at 640"), (6, (1280, 1280), "without NMS")]
)
def test_another_kind_of_export_is_refused(cli, archive, out, tmp_path, columns, sides, cause):
    status, printed = cli(
        "screen", archive, "-o", out, "--model", megadetector(tmp_path / "md.onnx", [[0] * columns], sides)
    )
    assert (status, cause in printed) == (2, True)


@pytest.mark.parametrize("given", ["b", "B/", "near.jpg", "b/*", "b\\near.jpg", "*/ne*"])
def test_exclusions(cli, calls, archive, out, given):
    assert cli("screen", archive, "-o", out, "--exclude", given)[0] == 0
    assert set(triage(out)) == {"a/deer.jpg", "a/far.jpg"}


def test_an_exclusion_that_matches_nothing_stops_the_run(cli, calls, archive, out):
    status, printed = cli("screen", archive, "-o", out, "--exclude", "TW07-CT5")
    assert (status, "matches nothing" in printed, calls) == (2, True, [])


def test_shards_merge_to_the_whole_and_only_when_all_are_done(cli, calls, archive, out, tmp_path):
    for number in range(40):
        write_still(archive / f"c/{number}.jpg", TALL if number % 7 else None, number)
    cli("screen", archive, "-o", tmp_path / "whole")
    for shard in ("1/3", "3/3"):
        assert cli("screen", archive, "-o", out, "--shard", shard)[0] == 0
    status, printed = cli("screen", archive, "-o", out, "--merge", 3)
    assert (status, "--shard 2/3" in printed, (out / IMAGES).exists()) == (2, True, False)
    cli("screen", archive, "-o", out, "--shard", "2/3", "--exclude", "a")
    assert "differ in exclusions" in cli("screen", archive, "-o", out, "--merge", 3)[1]
    cli("screen", archive, "-o", out, "--shard", "2/3")
    assert (cli("screen", archive, "-o", out, "--merge", 3)[0], len(calls)) == (0, 2 * 43)
    assert rows(out / IMAGES) == rows(tmp_path / "whole" / IMAGES)

    write_still(archive / "a/deer.jpg", TALL)
    assert (cli("screen", archive, "-o", out, "--merge", 3)[0], triage(out)["a/deer.jpg"]) == (1, "failed")


def test_the_slurm_template_runs_every_shard_and_then_merges(archive, out, tmp_path):
    (stand_in := tmp_path / "sbatch").write_text(
        "#!/usr/bin/env bash\ntasks=1\nwhile [[ $1 == --* ]]; do [[ $1 == --array=* ]] && tasks=${1#*1-}; shift; done\n"
        'for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task "$@" >&2; done\necho 7\n'
    )
    stand_in.chmod(0o755)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    script = Path(__file__).parents[1] / "templates" / "screen.slurm"
    subprocess.run([script, "2", archive, out, "--exclude", "b"], env=os.environ | {"PATH": path}, check=True)
    assert set(triage(out)) == {"a/deer.jpg", "a/far.jpg"}


def test_a_second_run_examines_only_what_changed_or_was_cut_short(cli, calls, archive, out):
    cli("screen", archive, "-o", out, "--workers", 1, "--classifier", "none")
    (log,) = out.glob("shards/*/*/*.jsonl")
    log.write_bytes(log.read_bytes()[:-20])
    write_still(archive / "a/deer.jpg", TALL)
    assert (cli("screen", archive, "-o", out, "--min-height", 40, "--classifier", "none")[0], len(calls)) == (0, 5)
    assert set(triage(out).values()) == {"review"}


def test_running_again_keeps_all_that_a_reviewer_typed(cli, calls, archive, out):
    cli("screen", archive, "-o", out)
    typed = {
        "b/near.jpg": {"decision": "release", "reviewer": "JB", "Site": "north; wet"},
        "a/far.jpg": {"decision": "remove", "notes": "a\nb"},
    }
    edit(out / IMAGES, typed, ";", "Screening, spring\n\n")
    (archive / "a/far.jpg").unlink()
    for _ in range(2):
        assert cli("screen", archive, "-o", out)[0] == 0
    assert all(cells.items() <= rows(out / IMAGES)[file].items() for file, cells in typed.items())
    assert triage(out)["a/far.jpg"] == "absent"

    write_still(archive / "b/near.jpg", TALL, seed=1)
    cli("screen", archive, "-o", out)
    row = rows(out / IMAGES)["b/near.jpg"]
    assert (row["decision"], row["reviewer"], "before the file changed" in row["notes"]) == ("", "JB", True)


def test_a_table_that_cannot_be_read_is_not_overwritten(cli, calls, archive, out):
    cli("screen", archive, "-o", out)
    (out / IMAGES).write_bytes(saved := (out / IMAGES).read_text().encode("utf-16"))
    status, printed = cli("screen", archive, "-o", out)
    assert (status, "CSV UTF-8" in printed, (out / IMAGES).read_bytes()) == (2, True, saved)


@given(st.text(st.sampled_from("=+-@' a\t"), min_size=1).map(lambda name: f"{name}.jpg"))
def test_a_name_is_never_a_formula_and_comes_back(name):
    assert (as_text(name).lstrip()[0] in "=+-@", from_text(as_text(name))) == (False, name)


def test_a_drone_is_sampled_half_as_often(cli, calls, inbox, out):
    for name in ("trap.mp4", "DJI_0001.MP4", "air/b.mp4"):
        (inbox / name).parent.mkdir(exist_ok=True)
        write_clip(inbox / name, [scenery()] * 30, rate=5)
    cli("screen", inbox, "-o", out, "--drone", "air")
    sampled = {image["file"]: image["frames_processed"][:3] for image in read_json(out / "megadetector.json")["images"]}
    assert sampled == {"trap.mp4": [0, 5, 10], "DJI_0001.MP4": [0, 10, 20], "air/b.mp4": [0, 10, 20]}


@pytest.mark.parametrize(
    ("name", "codec", "options"),
    [
        ("a.mp4", "libx264", {"x264-params": "keyint=250:scenecut=0"}),
        ("a.mp4", "libx264", {"x264-params": "keyint=17:scenecut=0:open-gop=1"}),
        ("a.mov", "libx265", {"x265-params": "log-level=none:pools=1:keyint=33:scenecut=0"}),
        ("a.mkv", "libx264", {"x264-params": "keyint=40:scenecut=0"}),
        ("a.avi", "mjpeg", {}),
        ("a.avi", "libx264", {"x264-params": "keyint=40:scenecut=0"}),
        ("a.avi", "mpeg4", {"qmax": "3", "g": "40"}),
        ("a.webm", "libvpx-vp9", {"g": "40"}),
    ],
)
def test_sampled_frames_have_the_requested_numbers(tmp_path, name, codec, options):
    fields = {"pix_fmt": "yuvj420p"} if codec == "mjpeg" else {}
    index = read_index(path := write_clip(tmp_path / name, numbered(140), codec, options=options, **fields))
    numbers = [0, 25, 40, 66, 91, 116, 139]
    seen = {
        number: number_in(frame.to_ndarray(format="rgb24"))
        for number, frame in sampling.sampled_frames(path, index, numbers)
    }
    # AVI does not say in which order its frames are shown.
    assert seen == pytest.approx(
        {number: number for number in numbers}, abs=3 * (name == "a.avi" and codec == "libx264")
    )


def test_a_rule_out_of_range_is_refused():
    with pytest.raises(ValueError, match="confidence"):
        Rule(confidence=20)


def test_megadetectors_own_validator_finds_nothing(cli, calls, archive, out):
    write_flight(archive / "clip.mp4", 3, [(1, 2)])
    for name in ("bad.avi", "bad.jpg", "old.mpg"):
        (archive / name).write_bytes(b"junk")
    cli("screen", archive, "-o", out)
    script = """
import sys
from megadetector.postprocessing.validate_batch_results import validate_batch_results
found = validate_batch_results(sys.argv[1])["validation_results"]
print(found["errors"], found["warnings"])
"""
    assert subprocess.check_output([peer_python(), "-I", "-c", script, out / "megadetector.json"]) == b"[] []\n"
