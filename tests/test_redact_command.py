"""What is published, and what bad input does to a run."""

import errno
import os
import pathlib
import shutil

import pytest
from samples import FACE, astronaut, contents, encoded, is_black, manifest, noise, shown, write_photos

from streetveil.jobs import publishing
from streetveil.storage import logs


def test_the_demo_says_where_its_result_is(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed = cli("demo")
    result = tmp_path / "streetveil-demo" / "astronaut.jpg"
    assert (status, str(result) in printed, "ExecutionProvider" in printed) == (0, True, True)
    assert abs(shown(result).astype(int) - astronaut())[70:170, 180:270].mean() > 20


def test_out_mirrors_the_input_and_holds_media_only(cli, inbox, out):
    write_photos(inbox / "a" / "b", 1)
    (inbox / "UPPER.JPEG").write_bytes(encoded(astronaut()))
    (inbox / "no extension").write_bytes(encoded(astronaut()))
    (inbox / "notes.txt").write_text("names")
    (inbox / "._00.jpg").write_bytes(b"\0\5\x16\7 resource fork")
    originals = contents(inbox)
    assert cli("redact", inbox, "-o", out, "--style", "solid")[0] == 0
    assert set(contents(out)) == {"a/b/00.jpg", "UPPER.JPEG", "no extension"}
    assert all(is_black(shown(data), FACE) for data in contents(out).values())
    assert contents(inbox) == originals
    entries = manifest(out)
    assert entries["notes.txt"]["status"] == entries["._00.jpg"]["status"] == "skipped"
    assert entries["00.jpg"]["output"] == str(out / "a/b/00.jpg")
    assert 0.1 < entries["00.jpg"]["area"] < entries["00.jpg"]["replaced_area"] < 0.3


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.jpg", b"just text", "not a JPEG image"),
        ("x.jpg", b"", "empty"),
        ("x.jpg", encoded(noise())[:2000], "truncated"),
        ("x.jpg", encoded(noise(), "PNG"), "mislabelled: it is a PNG"),
        ("x.mp4", b"\0\0\0\x18ftypisom", "video"),
        ("x.bin", b"\0\0\0\x18ftypisom", "video"),
        ("x.nef", encoded(noise(), "TIFF"), "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_and_the_rest_goes_on(cli, inbox, out, name, content, cause):
    write_photos(inbox, 5)
    (inbox / name).write_bytes(content)
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, len(contents(out))) == (1, 5)
    assert cause in manifest(out)[name]["error"]
    assert f"{inbox / name}: {manifest(out)[name]['error']}" in printed
    assert name in pathlib.Path(f"{out}.streetveil/report.html").read_text()


def test_an_unreadable_folder_is_named(cli, inbox, out, monkeypatch):
    write_photos(inbox, 1)
    (inbox / "locked").mkdir()
    listdir = os.scandir

    def refusing(folder):
        # Permission bits don't stop root, which CI may be.
        if str(folder).endswith("locked"):
            raise PermissionError(errno.EACCES, "Permission denied")
        return listdir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, list(contents(out))) == (1, ["00.jpg"])
    assert "locked: cannot read the folder: Permission denied" in printed


def test_links_and_pipes(cli, inbox, out, tmp_path):
    write_photos(tmp_path / "elsewhere", 1)
    targets = {
        "loop": inbox,
        "up": "..",
        "self.jpg": "self.jpg",
        "gone.jpg": "nowhere",
        "linked": tmp_path / "elsewhere",
    }
    for name, target in targets.items():
        (inbox / name).symlink_to(target)
    os.mkfifo(inbox / "pipe.jpg")
    assert cli("redact", inbox, "-o", out)[0] == 1
    assert list(contents(out)) == ["linked/00.jpg"]
    failed = {name: entry["error"] for name, entry in manifest(out).items() if entry["status"] == "failed"}
    assert set(failed) == {"loop", "up", "self.jpg", "gone.jpg", "pipe.jpg"}
    assert "symlink loop" in failed["loop"]


@pytest.mark.parametrize(
    "arguments",
    [
        "in -o in",
        "in -o in/sub",
        "in -o link/sub",
        "in -o .",
        "in/00.jpg -o in",
        "in/00.jpg -o in/00.jpg",
        "in/00.jpg -o x.png",
        "in -o x.jpg",
        "in -o out --work out/work",
        "in -o out --work in/work",
        "missing -o out",
        "s3://bucket/in -o out",
        "in -o out --style blur",
        "in -o out --grow 30",
        "in -o out --workers 0",
        "in -o out --model missing",
        "in -o out --always-redact typo.jpg:0,0,9,9",
        "in -o out -- --direct_running_mode=multi_threading",
        "in -o out -- --runner=NoSuchRunner",
    ],
)
def test_wrong_usage_writes_nothing(cli, inbox, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    write_photos(inbox, 1)
    (tmp_path / "link").symlink_to(inbox)
    before = sorted(tmp_path.rglob("*")), contents(tmp_path)
    status, printed = cli("redact", *arguments.split())
    assert (status, printed.startswith("Error: ")) == (2, True)
    assert (sorted(tmp_path.rglob("*")), contents(tmp_path)) == before


def test_one_file_may_name_its_output(cli, inbox):
    write_photos(inbox, 1)
    assert cli("redact", inbox / "00.jpg", "-o", inbox / "safe.jpg", "--style", "solid")[0] == 0
    assert is_black(shown(inbox / "safe.jpg"), FACE)


def test_a_glob_keeps_its_subfolders_and_never_takes_outputs(cli, inbox):
    write_photos(inbox / "day", 2)
    for _ in range(2):
        assert cli("redact", inbox / "**" / "*.jpg", "-o", inbox / "out")[0] == 0
    assert set(contents(inbox / "out")) == {"day/00.jpg", "day/01.jpg"}


def test_two_inputs_for_one_output(cli, tmp_path, out):
    write_photos(tmp_path / "a", 1)
    write_photos(tmp_path / "b", 2, quality=50)
    status, printed = cli("redact", tmp_path / "a", tmp_path / "b", tmp_path / "a", "-o", out)
    assert (status, len(contents(out)), printed.count("Failed")) == (1, 2, 1)
    assert f"{tmp_path}/b/00.jpg: it maps to the same output as {tmp_path}/a/00.jpg" in printed
    first = contents(out)
    for order in ("b", "ba"):
        status, printed = cli("redact", *(tmp_path / name for name in order), "-o", out)
        assert (status, contents(out)) == (1, first)
        assert "was made from another file" in printed


def test_a_file_that_streetveil_did_not_write_is_never_replaced(cli, inbox, out):
    write_photos(inbox, 2)
    out.mkdir()
    (out / "00.jpg").write_text("precious")
    assert cli("redact", inbox, "-o", out)[0] == 1
    assert (out / "00.jpg").read_text() == "precious"
    assert manifest(out)["01.jpg"]["status"] == "published"


def test_a_link_in_out_does_not_lead_to_the_originals(cli, inbox, out):
    write_photos(inbox / "sub", 1)
    cli("redact", inbox, "-o", out)
    originals = contents(inbox)
    shutil.rmtree(out / "sub")
    (out / "sub").symlink_to(inbox / "sub")
    assert cli("redact", inbox, "-o", out)[0] == 1
    assert contents(inbox) == originals


def test_a_source_that_changes_midway_is_not_published(cli, inbox, out, monkeypatch):
    write_photos(inbox, 1)
    monkeypatch.setattr(publishing, "read_source", lambda _path: encoded(astronaut()[:, ::-1].copy()))
    status, printed = cli("redact", inbox, "-o", out)
    assert (status, contents(out), "changed while" in printed) == (1, {}, True)


@pytest.mark.parametrize("journal_too", [False, True])
def test_a_full_disk_leaves_no_partial_file_and_the_next_run_finishes(cli, inbox, out, monkeypatch, journal_too):
    write_photos(inbox, 1)
    (inbox / "large.png").write_bytes(encoded(astronaut(), "PNG"))
    write_bytes = pathlib.Path.write_bytes

    def filling_up(path, data):
        write_bytes(path, data[:100_000])
        if len(data) > 100_000:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(pathlib.Path, "write_bytes", filling_up)
        if journal_too:
            patch.setattr(logs, "append", lambda *_: False)
        status, printed = cli("redact", inbox, "-o", out)
    assert (status, list(contents(out))) == (1, ["00.jpg"])
    assert f"large.png: cannot write {out}/large.png: No space left on device" in printed
    assert cli("redact", inbox, "-o", out)[0] == 0


def test_out_may_be_on_another_file_system(cli, inbox, out, monkeypatch):
    write_photos(inbox, 1)
    replace = os.replace

    def across(source, target):
        if (out in target.parents) != (out in source.parents):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        replace(source, target)

    monkeypatch.setattr(os, "replace", across)
    for style in ("fill", "solid"):
        assert cli("redact", inbox, "-o", out, "--style", style)[0] == 0
    assert list(contents(out)) == ["00.jpg"]
    assert is_black(shown(out / "00.jpg"), FACE)


def test_file_names_stay_text(cli, inbox, out):
    hostile, undecodable = "<script>alert(1)<&>\x1b[2J.jpg", os.fsdecode(b"caf\xe9 [1].jpg")
    (inbox / hostile).write_text("text")
    (inbox / undecodable).write_bytes(encoded(astronaut()))
    _, printed = cli("redact", inbox, "-o", out)
    report = pathlib.Path(f"{out}.streetveil/report.html").read_text()
    assert "&lt;script&gt;" in report
    assert not any(text in report for text in ("<script", "<img", "data:", "http:", "https:"))
    assert "\x1b" not in printed
    assert os.path.exists(manifest(out)[undecodable]["output"])


def test_a_region_for_a_file_applies_when_its_output_has_another_name(cli, inbox, tmp_path):
    (inbox / "a.png").write_bytes(encoded(noise(), "PNG"))
    options = "--style=solid", "--threshold=1", "--always-redact=a.png:10,10,50,50"
    assert cli("redact", inbox / "a.png", "-o", tmp_path / "safe.png", *options)[0] == 0
    assert is_black(shown(tmp_path / "safe.png"), (10, 10, 50, 50))
