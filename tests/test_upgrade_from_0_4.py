"""Directories written by release 0.4.0 open whole, and what people decided in them survives a new default model."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import av
import pytest
from markers import MARKER_MODEL, is_box_black
from samples import contents, manifest, shown

import streetveil
from streetveil.jobs.runs import load_run
from streetveil.protos.columns import candidates_of
from streetveil.protos.records_pb2 import Decision, Frame, Receipt, Span
from streetveil.reports.entries import receipt_entry
from streetveil.reviewing.opening import open_queue
from streetveil.storage.work import WorkFolder

FIXTURES, ORIGINAL_ROOT = MARKER_MODEL.parent, "/tmp/golden"
FACE_CENTRE, FIXED_BOX, DRAWN_BOX = (62, 50, 98, 96), (0, 120, 40, 160), (112, 120, 152, 152)


@pytest.fixture
def root(tmp_path, monkeypatch):
    """A copy of the fixtures, with the paths in its text files changed. Binary records keep the original paths."""
    monkeypatch.chdir(copy := shutil.copytree(FIXTURES, tmp_path / "golden"))
    for path in copy.rglob("*.json*"):
        path.write_text(path.read_text().replace(ORIGINAL_ROOT, str(copy)))
    (ledger,) = (copy / "screened" / "releases").iterdir()
    ledger.rename(ledger.with_stem(hashlib.sha256(bytes(copy.resolve() / "release")).hexdigest()[:32]))
    # Git does not store the modification times that the screening recorded.
    for record in map(json.loads, (copy / "screened" / "records.jsonl").read_text().splitlines()):
        os.utime(copy / "archive" / record["file"], ns=(int(record["stamp"].split()[1]),) * 2)
    return copy


def get_cover(path, *boxes):
    return [is_box_black(shown(Path(path)), box) for box in boxes]


def test_every_record_parses_without_unknown_or_changed_fields():
    types_by_directory = {"decisions": Decision, "receipts": Receipt, "frames": Frame}
    paths = list(FIXTURES.rglob("*.pb"))
    for path in paths:
        record_type = Span if "-by-" in path.parent.name else types_by_directory[path.relative_to(FIXTURES).parts[1]]
        (record := record_type.FromString(body := path.read_bytes()[8:])).DiscardUnknownFields()
        assert record.SerializeToString() == body, path
    assert len(paths) == 20


@pytest.mark.parametrize("name", ["published", "published-videos", "published-markers"])
def test_receipts_and_detections_match_the_stored_manifest(name):
    work = WorkFolder(FIXTURES / f"{name}.streetveil")
    for stored in map(json.loads, work.manifest_lines()):
        receipt = work.load_receipt(load_run(work)[1].out, stored["name"].encode())
        entry = json.loads(json.dumps(receipt_entry(receipt, Path(ORIGINAL_ROOT, name))))
        for key in stored.keys() - {"video", "regions"}:
            assert entry[key] == stored[key], key
        for old, new in zip(
            [stored.get("video", {}), *stored["regions"]], [entry.get("video", {}), *entry["regions"]], strict=True
        ):
            assert old.items() <= new.items()
        frame = receipt.plan.frame
        if frame.source.is_video:
            page = work.load_span(frame, 0).page
        else:
            page = work.load_frame(frame.model_id, frame.source.digest).pages[0]
        assert candidates_of(page).scores.max() > 0.9


def test_rerun_with_the_new_defaults_keeps_decisions_and_fixed_regions(root):
    summary = streetveil.redact("photos", "published", style="solid")
    assert (summary.ok, summary.done, summary.removed, summary.retained) == (True, 4, 1, 1)
    assert {path.stem: get_cover(path, FACE_CENTRE, FIXED_BOX, DRAWN_BOX) for path in Path("published").iterdir()} == {
        "added": [True, False, True],
        "dropped": [False, False, False],
        "fixed": [True, True, False],
        "released": [False, False, False],
    }
    for directory in ("frames", "decisions"):
        stored = contents(FIXTURES / "published.streetveil" / directory)
        assert stored.items() <= contents(root / "published.streetveil" / directory).items()


def test_fixed_region_follows_a_rename_and_is_withdrawn_by_name(root):
    Path("photos/fixed.jpg").rename("photos/renamed.jpg")
    assert streetveil.redact("photos/renamed.jpg", "published", style="solid").orphaned == 4
    assert get_cover("published/renamed.jpg", FIXED_BOX) == [True]
    streetveil.redact("photos/renamed.jpg", "published", style="solid", withdraw_region=["renamed.jpg:0,120,60,160"])
    assert get_cover("published/renamed.jpg", FIXED_BOX) == [False]


def test_video_rerun_keeps_its_fixed_and_drawn_regions(root):
    def get_covered_frames(box):
        with av.open("published-videos/clip.mp4") as container:
            frames = (frame.to_ndarray(format="rgb24") for frame in container.decode(video=0))
            return [index for index, pixels in enumerate(frames) if is_box_black(pixels, box)]

    assert streetveil.redact("videos", "published-videos", style="solid").ok
    assert list(map(get_covered_frames, (FACE_CENTRE, FIXED_BOX, DRAWN_BOX))) == [[*range(6)], [*range(6)], [2, 3, 4]]
    summary = streetveil.redact("videos", "published-videos", style="solid", withdraw_region=["0,75%,25%,100%"])
    assert (summary.retained, get_covered_frames(FIXED_BOX)) == (0, [])


def test_review_opens_with_its_decisions(root):
    queue = open_queue(WorkFolder(root / "published.streetveil"))
    queue.catch_up()
    assert {item.name for item in queue.items if item.digest not in queue.decided} == {"fixed.jpg"}
    assert all(queue.case_of(item).regions[0].kind == "face" for item in queue.items)
    assert contents(root / "published") == contents(FIXTURES / "published")


def test_backfill_to_the_new_model_keeps_every_region(root, cli):
    status, printed = cli("backfill", "published", "--style", "solid", "--max-detection-change", "3")
    assert status == 0, printed
    assert get_cover("published/fixed.jpg", FACE_CENTRE, FIXED_BOX) == [True, True]
    assert get_cover("published/added.jpg", FACE_CENTRE, DRAWN_BOX) == [True, True]
    assert manifest(root / "published")["removed.jpg"]["status"] == "removed"


@pytest.mark.parametrize(
    ("model", "threshold", "expected"),
    [(None, "plate=0.3", (None, "high")), (None, 0.5, (None, "normal")), ("model", 0.5, (0.5, "normal"))],
)
def test_threshold_for_the_old_bundled_model_becomes_a_sensitivity(root, model, threshold, expected):
    job = json.loads((path := root / "published.streetveil" / "job.json").read_text())
    job["settings"] |= {"model": model, "threshold": threshold}
    path.write_text(json.dumps(job))
    settings = load_run(WorkFolder(path.parent))[2]
    assert (settings.threshold, settings.sensitivity) == expected


def test_model_directory_detects_the_same_regions(root):
    (stored,) = manifest(root / "published-markers").values()
    assert streetveil.redact("markers", "published-markers", model="model", shape="box").ok
    (entry,) = manifest(root / "published-markers").values()
    assert [(region["class"], region["box"], region["score"]) for region in entry["regions"]] == [
        (region["class"], region["box"], pytest.approx(region["score"], abs=0.01)) for region in stored["regions"]
    ]


@pytest.mark.parametrize("rescreens", [False, True])
def test_screening_keeps_its_decisions(root, cli, rescreens):
    if rescreens:
        assert cli("screen", "archive", "-o", "screened", "--no-sheets")[0] == 0
    status, printed = cli("release", "screened", "-o", "release")
    assert status == 0, printed
    assert sorted(path.name for path in Path("release/site").iterdir()) == ["cleared.jpg", "empty.jpg"]
    assert "removed: 1" in printed
