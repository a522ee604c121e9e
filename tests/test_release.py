"""release: decisions, withdrawing, and inventories."""

import csv
import shutil

import pytest
from archives import IMAGES, TALL, edit, person, see_people, write_batch, write_still
from samples import contents, inside, shown

from streetveil.protos.records_pb2 import VERDICT_RELEASE, VERDICT_REMOVE, Decision, Source
from streetveil.storage.sources import digest_of_file
from streetveil.storage.work import WorkFolder


@pytest.fixture
def results(cli, monkeypatch, inbox, tmp_path):
    see_people(monkeypatch)
    write_still(inbox / "a/deer.jpg")
    for seed, name in enumerate(("=1+1.jpg", "b/two.jpg", "b/três.jpg")):
        write_still(inbox / name, TALL, seed)
    assert cli("screen", inbox, "-o", tmp_path / "results")[0] == 0
    return tmp_path / "results"


@pytest.mark.parametrize(("delimiter", "above"), [(",", ""), (";", "sep=;\n"), ("\t", "Reviewed in May\n\n")])
def test_only_what_is_cleared_is_released(cli, results, inbox, out, delimiter, above):
    before = contents(inbox)
    assert (cli("release", results, "-o", out)[0], set(contents(out))) == (0, {"a/deer.jpg"})
    decisions = {"'=1+1.jpg": "RELEASE ", "b/two.jpg": "Redact", "a/deer.jpg": " Remove"}
    edit(results / IMAGES, {file: {"decision": word} for file, word in decisions.items()}, delimiter, above)
    assert "held: 1, removed: 1" in cli("release", results, "-o", out)[1]
    assert (set(contents(out)), contents(inbox)) == ({"=1+1.jpg", "b/two.jpg"}, before)
    assert contents(out)["=1+1.jpg"] == before["=1+1.jpg"]
    assert (inside(shown(out / "b/two.jpg"), TALL).astype(int) @ [1, -1, 0]).max() < 40


def test_a_decision_typed_over_the_triage_counts(cli, results, out):
    edit(results / IMAGES, {"b/two.jpg": {"triage": "Release"}, "a/deer.jpg": {"triage": "remove"}})
    cli("release", results, "-o", out)
    assert set(contents(out)) == {"b/two.jpg"}


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        ({"decision": "delete"}, "line 5: the decision 'delete'"),
        ({"decision": "?"}, "must be release"),
        ({"decision": "remove", "file": "a/dear.jpg"}, "no such file"),
    ],
)
def test_a_decision_that_is_not_understood_stops_the_release(cli, results, out, cells, cause):
    edit(results / IMAGES, {"a/deer.jpg": cells})
    status, printed = cli("release", results, "-o", out)
    assert (status, cause in printed, contents(out)) == (2, True, {})


def test_a_name_that_a_code_page_mangled_stops_the_release(cli, results, out):
    edit(results / IMAGES, {"b/três.jpg": {"decision": "remove"}})
    (results / IMAGES).write_bytes((results / IMAGES).read_text().encode("cp1252"))
    assert cli("release", results, "-o", out)[0] == 2


def test_no_decision_releases_a_file_that_failed_or_is_not_mentioned(cli, inbox, out, tmp_path):
    for name in ("a.jpg", "b.jpg"):
        write_still(inbox / name)
    batch = write_batch(tmp_path / "md.json", [{"file": "a.jpg", "failure": "image access failure"}])
    cli("screen", inbox, "-o", tmp_path / "results", "--detections", batch)
    edit(tmp_path / "results" / IMAGES, {name: {"decision": "release"} for name in ("a.jpg", "b.jpg")})
    assert (cli("release", tmp_path / "results", "-o", out)[0], contents(out)) == (1, {})


def test_redact_covers_what_only_megadetector_saw(cli, inbox, out, tmp_path):
    write_still(inbox / "a.jpg", (32, 20, 64, 120))
    batch = write_batch(tmp_path / "md.json", [{"file": "a.jpg", "detections": [person(100)]}])
    cli("screen", inbox, "-o", tmp_path / "results", "--detections", batch)
    edit(tmp_path / "results" / IMAGES, {"a.jpg": {"decision": "redact"}})
    assert cli("release", tmp_path / "results", "-o", out)[0] == 0
    assert (shown(out / "a.jpg").astype(int) @ [1, -1, 0]).max() < 40


def test_a_file_that_changed_after_screening_is_withdrawn(cli, results, inbox, out):
    cli("release", results, "-o", out)
    write_still(inbox / "a/deer.jpg", TALL)
    status, printed = cli("release", results, "-o", out)
    assert (status, "changed or went" in printed, contents(out)) == (1, True, {})


def test_a_withdrawn_deployment_leaves_the_release_and_nothing_else_does(cli, results, inbox, out):
    cli("release", results, "-o", out)
    (out / "README.txt").write_text("ours")
    cli("screen", inbox, "-o", results, "--exclude", "a")
    assert (cli("release", results, "-o", out)[0], set(contents(out))) == (0, {"README.txt"})


def test_links_and_copies(cli, results, inbox, out):
    for options, is_linked in ((["--link"], True), ([], False)):
        cli("release", results, "-o", out, *options)
        assert (out / "a/deer.jpg").samefile(inbox / "a/deer.jpg") == is_linked


def test_a_release_never_goes_into_the_archive_or_a_strangers_folder(cli, results, inbox, out):
    write_still(out / "a/deer.jpg", seed=9)
    assert [cli("release", results, "-o", place)[0] for place in (inbox / "public", out, results / "x")] == [2, 2, 2]


@pytest.mark.parametrize(
    ("on_page", "typed", "is_out"),
    [(VERDICT_RELEASE, "", True), (VERDICT_RELEASE, "remove", False), (VERDICT_REMOVE, "release", False)],
)
def test_the_stricter_of_page_and_table_holds(cli, results, inbox, out, on_page, typed, is_out):
    WorkFolder(results).store_decision(
        Decision(source=Source(digest=digest_of_file(inbox / "b/two.jpg")), verdict=on_page)
    )
    edit(results / IMAGES, {"b/two.jpg": {"decision": typed}})
    cli("release", results, "-o", out)
    assert ("b/two.jpg" in contents(out)) == is_out


@pytest.mark.parametrize(
    ("header", "paths"),
    [
        ("filePath", ["a/deer.jpg", "b\\two.jpg", "https://example.org/deer.jpg"]),
        ("File name", ["deer.jpg", "two.jpg", "x.jpg"]),
        ("RelativePath;File", ["a;deer.jpg", "b;two.jpg", ";x.jpg"]),
    ],
)
def test_an_inventory_gains_four_columns_and_keeps_every_cell(cli, results, out, tmp_path, header, paths):
    lines = [f"id;{header};note", *(f'00{number};{path};" 1,50; ""=x"" \xe9"' for number, path in enumerate(paths))]
    (inventory := tmp_path / "media.csv").write_bytes(saved := "\r\n".join(lines).encode("cp1252"))
    edit(results / IMAGES, {"b/two.jpg": {"decision": "remove"}})
    assert cli("release", results, "-o", out, "--inventory", inventory)[0] == 0
    before, after = (
        list(csv.reader(path.read_text("cp1252").splitlines(), delimiter=";"))
        for path in (inventory, out / "media.csv")
    )
    assert ([row[:-4] for row in after], inventory.read_bytes()) == (before, saved)
    assert [(row[-4], row[-2]) for row in after] == [
        ("privacyScreeningStatus", "privacyHumanReviewStatus"),
        ("released", "not required"),
        ("removed", "reviewed"),
        ("not screened", ""),
    ]
    assert ("person of 80 px" in after[1][-3], after[1][-1]) == (True, f"results/{IMAGES}")

    shutil.copyfile(out / "media.csv", inventory)
    cli("release", results, "-o", out, "--inventory", inventory)
    assert (out / "media.csv").read_bytes() == inventory.read_bytes()
