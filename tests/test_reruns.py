"""A rerun never destroys a user's file or an earlier output, and accounts for everything that is published."""

import errno
import json
import os
from pathlib import Path

import pytest
from markers import FACE_BOX, FIXED_BOX, FIXED_SPEC, MARKER_MODEL, Workspace, encode_markers

from streetveil.errors import MediaError, UsageError
from streetveil.jobs import publishing, redacting
from streetveil.jobs.videos import splitting
from streetveil.protos.records_pb2 import VERDICT_REMOVE
from streetveil.reviewing.opening import open_queue
from streetveil.storage.buckets import BucketPath, place_of
from streetveil.storage.work import WorkFolder


@pytest.fixture
def still_workspace(tmp_path):
    (created := Workspace(tmp_path, ".png")).add_source()
    return created


def raise_library_error(*_arguments, **_options):
    raise TypeError("unexpected keyword argument")


def break_libraries(monkeypatch):
    monkeypatch.setattr(publishing, "render_and_list_dropped", raise_library_error)
    monkeypatch.setattr(splitting, "container_of", raise_library_error)


@pytest.mark.parametrize("change", ["none", "settings", "hold", "corrupt source"])
def test_modified_output_is_kept_and_reported(workspace, change):
    workspace.redact()
    workspace.write_file(workspace.get_output(), retouched := encode_markers(workspace.suffix, seed=9))
    if change == "corrupt source":
        workspace.write_file(workspace.get_source(), b"truncated")
    summary = workspace.redact(**{"settings": {"grow": 1}, "hold": {"hold_from": 0}}.get(change, {}))
    assert workspace.get_output().read_bytes() == retouched
    assert summary.failures[0].cause.count("was modified after streetveil wrote it") == 1
    assert workspace.read_manifest()["a"]["earlier_output"] == {
        "state": "modified",
        "path": str(workspace.get_output()),
    }


def test_review_and_backfill_keep_a_modified_output(cli, still_workspace):
    still_workspace.redact()
    still_workspace.get_output().write_bytes(b"retouched")
    queue = open_queue(WorkFolder(still_workspace.work_directory))
    status, printed = cli("backfill", still_workspace.work_directory, "--grow", "0.35")
    assert (status, "was modified" in printed) == (1, True)
    still_workspace.get_output().unlink()
    still_workspace.redact()
    still_workspace.get_output().write_bytes(b"retouched")
    with pytest.raises(MediaError, match="was modified"):
        queue.decide(queue.items[0], VERDICT_REMOVE, [], [], "reviewer 1")
    assert still_workspace.get_output().read_bytes() == b"retouched"


@pytest.mark.parametrize("name", ["report.html", "job.json", "manifest/notes.txt"])
def test_existing_directory_is_refused_as_work_directory_if_its_files_would_be_replaced(still_workspace, name):
    (path := still_workspace.root / "project" / name).parent.mkdir(parents=True)
    path.write_text("a user's file")
    with pytest.raises(UsageError, match="choose another --work"):
        still_workspace.redact(work=still_workspace.root / "project")
    assert path.read_text() == "a user's file"


def test_output_is_still_owned_after_a_kill_between_receipt_and_rename(still_workspace, monkeypatch):
    def interrupt(*_arguments):
        raise KeyboardInterrupt

    still_workspace.redact(classes="plate")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(publishing, "move_whole", interrupt)
        still_workspace.redact()
    assert still_workspace.redact().ok
    assert still_workspace.is_covered(FACE_BOX)


@pytest.mark.parametrize("weaker_options", [{"grow": 0.2}, {"classes": "face", "style": "fill"}])
def test_failed_rerun_keeps_an_output_that_covers_the_new_settings(workspace, monkeypatch, weaker_options):
    workspace.redact(always_redact=[FIXED_SPEC])
    published = workspace.get_output().read_bytes()
    break_libraries(monkeypatch)
    summary = workspace.redact(**weaker_options)
    assert "TypeError" in summary.failures[0].cause
    assert [earlier.state for earlier in summary.earlier_outputs] == ["kept"]
    assert workspace.get_output().read_bytes() == published
    assert workspace.read_manifest()["a"]["output"] == str(workspace.get_output())


@pytest.mark.parametrize(
    ("earlier_options", "options"),
    [({"classes": "plate"}, {}), ({}, {"grow": 1}), ({}, {"always_redact": [FIXED_SPEC]}), ({"style": "blocks"}, {})],
)
def test_failed_rerun_moves_an_output_that_covers_too_little(workspace, monkeypatch, earlier_options, options):
    workspace.redact(**earlier_options)
    published = workspace.get_output().read_bytes()
    with monkeypatch.context() as patch:
        break_libraries(patch)
        summary = workspace.redact(**options)
    ((_, state, path),) = summary.earlier_outputs
    assert (state, place_of(path).read_bytes()) == ("withdrawn", published)
    assert path.startswith(str(workspace.work_directory)) and path in summary.failures[0].cause
    assert not workspace.get_output().exists()
    assert workspace.redact(**options).rewritten == 1


@pytest.mark.parametrize(("options", "expected_state"), [({"quality": "low"}, "kept"), ({"mute": True}, "withdrawn")])
def test_failed_rerun_compares_video_options(tmp_path, monkeypatch, options, expected_state):
    (workspace := Workspace(tmp_path, ".mp4")).add_source()
    workspace.redact()
    break_libraries(monkeypatch)
    assert workspace.redact(**options).earlier_outputs[0].state == expected_state


def test_full_disk_keeps_a_covering_output(still_workspace, monkeypatch):
    def write_to_full_disk(*_arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    still_workspace.redact()
    with monkeypatch.context() as patch:
        patch.setattr(WorkFolder, "store_receipt", write_to_full_disk)
        summary = still_workspace.redact(grow=0.2)
    assert "No space left" in summary.failures[0].cause
    assert still_workspace.read_manifest()["a"]["earlier_output"]["state"] == "kept"
    assert still_workspace.redact(grow=0.2).rewritten == 1


def test_output_of_a_source_that_became_corrupt_is_moved(workspace):
    workspace.redact()
    published = workspace.get_output().read_bytes()
    workspace.write_file(workspace.get_source(), b"truncated")
    assert place_of(workspace.redact().earlier_outputs[0].path).read_bytes() == published
    assert not workspace.get_output().exists()
    assert workspace.redact().earlier_outputs == []


@pytest.mark.parametrize("directory", ["receipts", "decisions"])
def test_unreadable_record_fails_the_file_and_changes_nothing(workspace, monkeypatch, directory):
    workspace.redact(always_redact=[FIXED_SPEC])
    published, path_type = workspace.get_output().read_bytes(), type(workspace.root)
    read_bytes = path_type.read_bytes

    def read_during_outage(path):
        if directory in path.parts:
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        return read_bytes(path)

    with monkeypatch.context() as patch:
        patch.setattr(path_type, "read_bytes", read_during_outage)
        summary = workspace.redact(grow=0.2)
    assert summary.failures[0].cause.startswith(f"cannot read {workspace.work_directory / directory}")
    assert workspace.get_output().read_bytes() == published
    assert (workspace.redact(grow=0.2).ok, workspace.is_covered(FIXED_BOX)) == (True, True)


def test_output_of_a_renamed_source_is_listed_as_an_orphan(workspace):
    workspace.redact(classes="plate")
    workspace.rename_source("a", "b")
    summary = workspace.redact()
    assert summary.orphans == [(str(workspace.get_output()), str(workspace.get_source()), ["face"])]
    expected = {"status": "published", "orphan": True, "missing_classes": ["face"], "modified": False}
    assert expected.items() <= workspace.read_manifest()["a"].items()
    assert str(workspace.get_output()) in summary.report.read_text().partition('id="orphans"')[2]
    workspace.get_output().unlink()
    assert (workspace.redact().orphaned, list(workspace.read_manifest())) == (0, ["b"])


def test_console_names_orphans_and_review_omits_them(cli, still_workspace):
    still_workspace.redact(classes="plate")
    still_workspace.rename_source("a", "b")
    root = still_workspace.root
    status, printed = cli("redact", root / "in", "-o", root / "out", "--model", MARKER_MODEL)
    assert status == 0
    assert f"Orphan: {root}/out/a.png: its source {root}/in/a.png is missing; not redacted in it: face" in printed
    assert [item.name for item in open_queue(WorkFolder(still_workspace.work_directory)).items] == ["b.png"]


def test_manifest_lists_every_batch_after_originals_move_away(workspace):
    for seed, stem in enumerate("bc", 1):
        workspace.redact()
        for source in list((workspace.root / "in").iterdir()):
            source.unlink()
        workspace.add_source(stem, seed)
    workspace.write_file(workspace.get_output("b"), b"retouched")
    summary, entries = workspace.redact(), workspace.read_manifest()
    assert (summary.ok, summary.done, summary.published_earlier) == (True, 1, 2)
    assert {stem: entry["output"] for stem, entry in entries.items()} == {
        stem: str(workspace.get_output(stem)) for stem in "abc"
    }
    assert [entries[stem]["modified"] for stem in "ab"] == [False, True]


def test_manifest_in_parts_lists_earlier_runs(store, monkeypatch):
    monkeypatch.setattr(redacting, "MOST_JOINED_SHARDS", 0)
    (workspace := Workspace(BucketPath("gs://b/survey"), ".png")).add_source()
    workspace.redact()
    workspace.rename_source("a", "b")
    workspace.redact()
    entries = map(json.loads, WorkFolder(workspace.work_directory).manifest_lines())
    assert [entry["name"] for entry in entries] == ["b.png", "a.png"]


@pytest.mark.parametrize("file_count", [0, 12])
def test_run_without_media_exits_1_and_names_skipped_files(cli, inbox, out, file_count):
    for index in range(file_count):
        (inbox / f"notes-{index:02}.txt").write_text("text")
    status, printed = cli("redact", inbox, "-o", out, "--model", MARKER_MODEL)
    assert (status, "nothing was published" in printed) == (1, True)
    if file_count:
        assert f"Skipped: {inbox}/notes-00.txt: not an image or video" in printed
        assert "and 2 more" in printed
        assert "notes-11.txt" in Path(f"{out}.streetveil", "report.html").read_text()


@pytest.mark.parametrize("export_format", ["coco", "jsonl", "cvat"])
def test_detect_replaces_only_its_own_unmodified_export(cli, still_workspace, export_format):
    labels = still_workspace.root / "labels"
    command = "detect", still_workspace.root / "in", "-o", labels, "--format", export_format, "--model", MARKER_MODEL
    assert [cli(*command, "--classes", classes)[0] for classes in ("face", "plate")] == [0, 0]
    labels.write_text(corrected := f"{labels.read_text()}\n")
    status, printed = cli(*command)
    assert (status, "was modified" in printed, labels.read_text()) == (2, True, corrected)


def test_detect_keeps_corrected_tracks_beside_its_export(cli, tmp_path):
    workspace = Workspace(tmp_path, ".mp4")
    workspace.add_source("a"), workspace.add_source("b")
    command = "detect", tmp_path / "in", "-o", tmp_path / "labels.xml", "--format", "cvat", "--model", MARKER_MODEL
    assert cli(*command)[0] == 0
    (tracks := tmp_path / "labels.videos" / "b.mp4.xml").write_text("corrected")
    assert (cli(*command)[0], tracks.read_text()) == (1, "corrected")
