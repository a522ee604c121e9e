"""gs:// for inputs, outputs, work folders and models."""

import json

import pytest
from archives import IMAGES, TALL, see_people, write_still
from clips import walking_face, write_clip
from samples import astronaut, contents, encoded, manifest, noise, write_photos

from streetveil.models.folder import BUNDLED
from streetveil.storage.buckets import BucketPath

BEAM = ["--", "--runner=DirectRunner"]


def entries(store, work="gs://b/out.streetveil"):
    lines = store.contents(work)["manifest.jsonl"].splitlines()
    return {entry["source"].removeprefix("gs://b/in/"): entry for entry in map(json.loads, lines)}


@pytest.mark.parametrize(("failing_share", "way"), [(0, []), (0.1, []), (0.1, BEAM)])
def test_a_bucket_gets_the_bytes_that_a_folder_does(cli, store, mixed, out, failing_share, way):
    write_clip(mixed / "walk #1?.mp4", (rgb for rgb, _ in walking_face(6)))
    (mixed / "run 1" / "poses.csv").write_text("file,lat,lon,heading\n00.jpg,48,9,10\n01.jpg,48,9.0001,10\n")
    store.put(mixed, "gs://b/in")
    cli("redact", mixed, "-o", out)
    store.failing_share = failing_share
    status, printed = cli("redact", "gs://b/in", "-o", "gs://b/out", *way)
    assert (status, "gs://b/in/bad.jpg" in printed, store.faults > 10) == (1, True, bool(failing_share))
    assert store.contents("gs://b/out") == contents(out)
    assert len(contents(out)) == 9
    assert store.contents("gs://b/in") == contents(mixed)
    assert entries(store)["run 1/01.jpg"]["view"]["pose_file"] == "gs://b/in/run 1/poses.csv"
    assert [name for name in store.contents("gs://b/out.streetveil") if name.startswith("running")] == []


@pytest.mark.parametrize("remote", ["input", "output", "work"])
def test_any_one_place_may_be_a_bucket(cli, store, inbox, out, tmp_path, remote):
    write_photos(inbox, 2)
    store.put(inbox, "gs://b/in")
    cli("redact", inbox, "-o", tmp_path / "expected")
    places = {"input": inbox, "output": out, "work": tmp_path / "work"} | {remote: f"gs://b/{remote[:2]}"}
    assert cli("redact", places["input"], "-o", places["output"], "--work", places["work"])[0] == 0
    assert (store.contents("gs://b/ou") or contents(out)) == contents(tmp_path / "expected")


def test_a_second_run_writes_no_output_again(cli, store, inbox):
    write_photos(inbox, 2)
    store.put(inbox, "gs://b/in")
    cli("redact", "gs://b/in/", "-o", "gs://b/out/")
    before = store.generation_of("out/00.jpg")
    assert cli("redact", "gs://b/in", "-o", "gs://b/out")[0] == 0
    assert store.generation_of("out/00.jpg") == before != "0"
    assert [(entry["inferred"], entry["rewritten"]) for entry in entries(store).values()] == [(False, False)] * 2


def test_a_file_with_nothing_to_change_is_copied_on_the_server(cli, store):
    BucketPath("gs://b/in/wall.jpg").upload(wall := encoded(noise()))
    BucketPath("gs://b/in/face.jpg").upload(encoded(astronaut()))
    cli("redact", "gs://b/in", "-o", "gs://b/out")
    (copy,) = [line for line in store.asked if "rewriteTo" in line]
    assert "/o/in/wall.jpg/rewriteTo/b/b/o/out/wall.jpg" in copy
    assert f"ifSourceGenerationMatch={store.generation_of('in/wall.jpg')}" in copy
    assert store.contents("gs://b/out")["wall.jpg"] == wall


def test_a_permanent_error_is_one_files_failure(cli, store, inbox):
    write_photos(inbox, 2)
    store.put(inbox, "gs://b/in")
    store.forbidden = "/o/in/00.jpg"
    status, printed = cli("redact", "gs://b/in", "-o", "gs://b/out")
    assert (status, list(store.contents("gs://b/out"))) == (1, ["01.jpg"])
    assert "gs://b/in/00.jpg: cannot read it: Cloud Storage: Permission denied" in printed
    assert entries(store)["00.jpg"]["status"] == "failed"


def test_a_strangers_object_is_not_replaced(cli, store, inbox):
    write_photos(inbox, 1)
    BucketPath("gs://b/out/00.jpg").upload(b"theirs")
    assert cli("redact", inbox, "-o", "gs://b/out")[0] == 1
    assert store.contents("gs://b/out") == {"00.jpg": b"theirs"}


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("gs://b/in -o gs://b/in/out", "is inside"),
        ("gs://b/in -o gs://b", "give --work"),
        ("gs://b/none -o gs://b/out", "no such file"),
        ("gs://other/in -o gs://b/out", "no such file"),
    ],
)
def test_wrong_places_leave_no_trace(cli, store, arguments, said):
    BucketPath("gs://b/in/a.jpg").upload(encoded(noise()))
    status, printed = cli("redact", *arguments.split())
    assert (status, said in printed, list(store.contents("gs://b"))) == (2, True, ["in/a.jpg"])


def test_a_glob_and_a_single_object(cli, store, mixed, out, tmp_path):
    store.put(mixed, "gs://b/in")
    assert cli("redact", "gs://b/in/run*/00.jpg", "-o", out)[0] == 0
    assert sorted(contents(out)) == ["run 1/00.jpg", "run 2/00.jpg"]
    assert cli("redact", "gs://b/in/plain/00.jpg", "-o", tmp_path / "one.jpg")[0] == 0
    assert manifest(tmp_path / "one.jpg")["00.jpg"]["regions"]


def test_a_large_manifest_stays_in_parts(cli, store, inbox, monkeypatch):
    write_photos(inbox, 3)
    monkeypatch.setattr("streetveil.jobs.redacting.MOST_JOINED_SHARDS", 2)
    cli("redact", inbox, "-o", "gs://b/out")
    assert len(store.contents("gs://b/out.streetveil/manifest")) == 4, "3 shards, and earlier runs"
    assert "3 files" in cli("monitor", "gs://b/out.streetveil")[1]


def test_a_model_in_a_bucket(cli, store, inbox, out):
    store.put(BUNDLED, "gs://b/models/a")
    write_photos(inbox, 1)
    assert "1 face" in cli("redact", inbox, "-o", out, "--model", "gs://b/models/a/")[1]
    status, printed = cli("redact", inbox, "-o", out, "--model", "gs://b/models/z")
    assert (status, "no model.json" in printed) == (2, True)


def test_an_archive_in_a_bucket_is_screened_and_resumed(cli, store, inbox, monkeypatch):
    calls = see_people(monkeypatch)
    write_still(inbox / "site" / "person.jpg", TALL)
    write_still(inbox / "site" / "empty.jpg")
    store.put(inbox, "gs://b/in")
    for _ in range(2):
        assert cli("screen", "gs://b/in", "-o", "gs://b/results")[0] == 0
    results = store.contents("gs://b/results")
    (row,) = [line for line in results[IMAGES].splitlines() if b"person.jpg" in line]
    assert (b"review" in row, len(calls), any(name.startswith("crops/") for name in results)) == (True, 2, True)
