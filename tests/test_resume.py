import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from samples import astronaut, camera_exif, contents, encoded, manifest, shown, write_photos

from streetveil.models.folder import BUNDLED
from streetveil.storage.work import WorkFolder


@pytest.fixture
def rerun(cli, inbox, out):
    """After a first run, runs again; returns the files that cost inference and those that were written."""
    write_photos(inbox, 3)
    cli("redact", inbox, "-o", out)

    def run(*options):
        assert cli("redact", inbox, "-o", out, *options)[0] == 0
        return tuple([name for name, entry in manifest(out).items() if entry[key]] for key in ("inferred", "rewritten"))

    return run


ALL = ["00.jpg", "01.jpg", "02.jpg"]


def test_nothing_is_redone_when_nothing_changed(rerun, out):
    written = [path.stat().st_mtime_ns for path in sorted(out.iterdir())]
    assert rerun() == ([], [])
    assert [path.stat().st_mtime_ns for path in sorted(out.iterdir())] == written


@pytest.mark.parametrize(
    "option", ["--style=solid", "--threshold=1", "--grow=1", "--shape=ellipse", "--classes=person"]
)
def test_new_settings_need_no_inference_and_match_a_fresh_run(rerun, cli, inbox, out, tmp_path, option):
    assert rerun(option) == ([], ALL)
    cli("redact", inbox, "-o", tmp_path / "fresh", option)
    assert contents(out) == contents(tmp_path / "fresh")


def test_a_source_edited_behind_its_timestamp_is_redone(rerun, inbox):
    before = (inbox / "01.jpg").stat()
    (inbox / "01.jpg").write_bytes(encoded(astronaut()[:200, 150:300]).ljust(before.st_size, b"\0"))
    os.utime(inbox / "01.jpg", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert rerun() == (["01.jpg"], ["01.jpg"])


def test_deleted_output_is_written_again(rerun, out):
    (out / "00.jpg").unlink()
    assert rerun() == ([], ["00.jpg"])


def test_another_model_detects_again(rerun, tmp_path):
    model = shutil.copytree(BUNDLED, tmp_path / "model")
    assert rerun("--model", model)[0] == []
    described = json.loads((model / "model.json").read_text())
    described["thresholds"]["gate"] /= 2
    (model / "model.json").write_text(json.dumps(described))
    assert rerun("--model", model)[0] == ALL


def test_a_stored_frame_that_was_cut_short_is_not_believed(rerun, out):
    for stored in Path(f"{out}.streetveil/frames").rglob("*.pb"):
        stored.write_bytes(stored.read_bytes()[:10])
    assert rerun() == (ALL, [])


def test_a_source_that_now_fails_loses_its_output(rerun, cli, inbox, out):
    (inbox / "01.jpg").write_bytes(b"")
    assert cli("redact", inbox, "-o", out)[0] == 1
    assert sorted(contents(out)) == ["00.jpg", "02.jpg"]


def test_manifest_lists_outputs_of_earlier_runs(rerun, cli, inbox, out):
    (inbox / "02.jpg").write_bytes(encoded(astronaut()))
    cli("redact", inbox / "00.jpg", "-o", out)
    assert sorted(manifest(out)) == ["00.jpg", "01.jpg", "02.jpg"]


def test_folders_may_move(rerun, cli, inbox, out, tmp_path):
    for old, new in ((inbox, "photos"), (out, "safe"), (Path(f"{out}.streetveil"), "safe.streetveil")):
        old.rename(tmp_path / new)
    assert cli("redact", tmp_path / "photos", "-o", tmp_path / "safe", "--style=solid")[0] == 0
    assert not any(entry["inferred"] for entry in manifest(tmp_path / "safe").values())


def test_two_runs_cannot_share_a_work_folder(cli, inbox, out):
    with WorkFolder(Path(f"{out}.streetveil")).claimed():
        status, printed = cli("redact", inbox, "-o", out)
    assert (status, "another run" in printed) == (2, True)


def test_a_killed_run_leaves_whole_files_and_the_next_finishes(cli, inbox, out, tmp_path):
    write_photos(inbox / "plain", 60)
    write_photos(inbox / "posed", 60, exif=camera_exif())
    cli("redact", inbox, "-o", tmp_path / "expected")
    expected = contents(tmp_path / "expected")
    for published in (1, 25, 70):
        with subprocess.Popen([sys.executable, "-m", "streetveil", "redact", inbox, "-o", out, "-q"]) as run:
            while run.poll() is None and len(list(out.glob("*/*"))) < published:
                time.sleep(0.002)
            run.kill()
        assert len(contents(out)) >= published
        assert contents(out).items() <= expected.items()
    assert cli("redact", inbox, "-o", out)[0] == 0
    assert contents(out) == expected
    assert not list(tmp_path.rglob("*partial"))
    assert shown(out / "posed" / "59.jpg").shape == (319, 400, 3)


def test_a_source_is_the_same_through_a_link(rerun, cli, inbox, out, tmp_path):
    (tmp_path / "link").symlink_to(inbox)
    (inbox / "01.jpg").write_bytes(encoded(astronaut()))
    assert cli("redact", tmp_path / "link", "-o", out)[0] == 0
    assert shown(out / "01.jpg").shape == (512, 512, 3)
