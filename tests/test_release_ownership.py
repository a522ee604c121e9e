"""release and trim apply replace or delete only files whose digest they recorded."""

import json
import os
import shutil

import pytest
from archives import IMAGES, PLAN, TALL, VIDEOS, edit, see_people, write_flight, write_still
from samples import contents


@pytest.fixture
def results(cli, monkeypatch, inbox, out, tmp_path):
    """`a/deer.jpg` is released, and `a/person.jpg` is held."""
    see_people(monkeypatch)
    write_still(inbox / "a/deer.jpg")
    write_still(inbox / "a/person.jpg", TALL)
    cli("screen", inbox, "-o", tmp_path / "results")
    cli("release", tmp_path / "results", "-o", out)
    return tmp_path / "results"


@pytest.mark.parametrize("name", ["a/deer.jpg", "a/person.jpg"])
@pytest.mark.parametrize("decision", ["", "release", "redact", "remove"])
def test_hand_edited_file_is_kept_and_named(cli, results, out, name, decision):
    expected = write_still(out / name, seed=7).read_bytes()
    edit(results / IMAGES, {name: {"decision": decision}})
    status, printed = cli("release", results, "-o", out)
    assert (status, contents(out)[name], f"Kept: {out / name}" in printed) == (0, expected, True)


def test_edit_that_preserves_size_and_modification_time_is_kept(cli, results, out):
    status = (path := out / "a/deer.jpg").stat()
    path.write_bytes(expected := path.read_bytes()[:-3] + b"\0\xff\xd9")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    edit(results / IMAGES, {"a/deer.jpg": {"decision": "remove"}})
    cli("release", results, "-o", out)
    assert path.read_bytes() == expected


def test_foreign_copy_of_a_held_original_is_a_failure(cli, results, inbox, out):
    shutil.copyfile(inbox / "a/person.jpg", out / "a/person.jpg")
    status, printed = cli("release", results, "-o", out)
    assert (status, "it is not cleared" in printed, "a/person.jpg" in contents(out)) == (1, True, True)


def test_originals_survive_a_symbolic_link_from_the_release(cli, results, inbox, out):
    expected = contents(inbox)
    shutil.rmtree(out / "a")
    (out / "a").symlink_to(inbox / "a")
    edit(results / IMAGES, {"a/deer.jpg": {"decision": "remove"}})
    assert (cli("release", results, "-o", out)[0], contents(inbox)) == (1, expected)


def test_hard_link_is_withdrawn_when_its_original_is_edited_in_place(cli, results, inbox, out):
    cli("release", results, "-o", out, "--link")
    write_still(inbox / "a/deer.jpg", TALL)
    cli("release", results, "-o", out, "--link")
    assert contents(out) == {}


def test_last_copy_is_never_deleted(cli, results, inbox, out):
    expected = contents(out)
    (inbox / "a/deer.jpg").unlink()
    assert (cli("release", results, "-o", out)[0], contents(out)) == (0, expected)
    edit(results / IMAGES, {"a/deer.jpg": {"decision": "remove"}})
    cli("release", results, "-o", out)
    assert (contents(out), list(contents(results / "withdrawn").values())) == ({}, list(expected.values()))


def test_ledger_without_digests_still_withdraws_only_its_own_copies(cli, results, out):
    (ledger,) = (results / "releases").iterdir()
    ledger.write_text("".join(f"\n{json.dumps(name)}" for name in ("a/deer.jpg", "a/person.jpg")))
    write_still(out / "a/person.jpg", seed=7)
    edit(results / IMAGES, {"a/deer.jpg": {"decision": "remove"}})
    cli("release", results, "-o", out)
    assert set(contents(out)) == {"a/person.jpg"}


def test_edited_subtitles_and_inventory_are_kept(cli, results, inbox, out):
    write_flight(inbox / "b.mp4", 1, [])
    (inbox / "b.srt").write_text("original")
    (inbox / "files.csv").write_text("id,path\n1,b.mp4\n")
    cli("screen", inbox, "-o", results)
    cli("release", results, "-o", out, "--inventory", inbox / "files.csv")
    for name in ("b.srt", "files.csv"):
        (out / name).write_text("edited")
    assert cli("release", results, "-o", out, "--inventory", inbox / "files.csv")[0] == 1
    edit(results / VIDEOS, {"b.mp4": {"decision": "remove"}})
    cli("release", results, "-o", out)
    assert contents(out) == {"a/deer.jpg": contents(inbox)["a/deer.jpg"], "b.srt": b"edited", "files.csv": b"edited"}


@pytest.mark.parametrize("cells", [{"approved": "no"}, {"keep_from_s": "4"}])
def test_edited_trim_is_kept(cli, results, inbox, cells):
    write_flight(inbox / "DJI_1.MP4", 6, [(0, 0.2)])
    cli("screen", inbox, "-o", results)
    cli("trim", "plan", results)
    edit(results / PLAN, {"DJI_1.MP4": {"approved": "yes"}})
    assert cli("trim", "apply", results)[0] == 0
    (results / "trimmed/DJI_1.MP4").write_bytes(b"edited")
    edit(results / PLAN, {"DJI_1.MP4": cells})
    assert "was modified" in cli("trim", "apply", results)[1]
    assert contents(results / "trimmed") == {"DJI_1.MP4": b"edited"}


def test_original_replaced_with_equal_size_and_modification_time_is_not_released(cli, results, inbox, out):
    shutil.rmtree(out)
    status = (path := inbox / "a/deer.jpg").stat()
    path.write_bytes(path.read_bytes()[:-3] + b"\0\xff\xd9")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (cli("release", results, "-o", out)[0], contents(out)) == (1, {})
