"""Doing published files again, and watching their rates."""

import datetime
import json
import shutil
import threading

import numpy as np
import pytest
from clips import marked, scenery, see_marks
from hypothesis import given
from hypothesis import strategies as st
from samples import contents, encoded, is_black, manifest, shown

from streetveil.geometry.candidates import Candidates
from streetveil.jobs.backfilling import Backfilling, Selection
from streetveil.models.detector import Detector, Sighting
from streetveil.models.folder import BUNDLED
from streetveil.protos.records_pb2 import VERDICT_REDACT, Decision, Receipt, Region, Source
from streetveil.reports.monitoring import Limits, monitor
from streetveil.storage.work import WorkFolder

MARK, ELSEWHERE = (40, 40, 80, 60), (150, 100, 165, 110)


@pytest.fixture
def work(cli, inbox, out, monkeypatch):
    """Three capture runs of two files, published."""
    calls = see_marks(monkeypatch)
    for number in range(6):
        (inbox / f"run{number // 2}").mkdir(exist_ok=True)
        picture = marked(scenery((320, 192), number), MARK)
        (inbox / f"run{number // 2}" / f"{number}.png").write_bytes(encoded(picture, "PNG"))
    assert cli("redact", inbox, "-o", out, "--style", "solid")[0] == 0
    calls.clear()
    monkeypatch.setattr(Detector, "calls", calls, raising=False)
    return f"{out}.streetveil"


@pytest.fixture
def new_model(tmp_path, monkeypatch):
    """Gives the options for a model that sees these boxes."""

    def make(*boxes):
        found = Candidates(
            np.reshape(boxes, (-1, 4)) * 1.0, np.full(len(boxes), 0.9, np.float32), np.ones(len(boxes), int)
        )
        monkeypatch.setattr(Detector, "__call__", lambda *_given, **_named: Sighting(found, 1))
        monkeypatch.setattr("streetveil.models.orientation.estimate_quarter_turns", lambda *_: 0)
        shutil.copytree(BUNDLED, folder := tmp_path / "model", dirs_exist_ok=True)
        (folder / "model.json").write_text((BUNDLED / "model.json").read_text().replace("street-", "next-"))
        return "--model", folder

    return make


def changed(out, before):
    return sorted(name[5] for name, content in contents(out).items() if before.get(name) != content)


def test_a_new_policy_needs_no_detector_and_renders_from_originals(cli, work, inbox, out, tmp_path):
    assert cli("backfill", work, "--style", "blocks")[0] == 0
    assert Detector.calls == []
    cli("redact", inbox, "-o", tmp_path / "fresh", "--style", "blocks")
    assert contents(out) == contents(tmp_path / "fresh")
    assert "Chosen: 0" in cli("backfill", work, "--style", "blocks")[1]
    assert len(manifest(out)) == 6


def test_a_new_model_uncovers_nothing_then_or_later(cli, work, inbox, out, new_model):
    model = new_model(ELSEWHERE)
    for command in (["backfill", work], ["redact", inbox, "-o", out, "--style", "solid"]):
        assert cli(*command, *model)[0] == 0
        pixels = shown(contents(out)["run0/0.png"])
        assert (is_black(pixels, MARK), is_black(pixels, ELSEWHERE)) == (True, True)
        assert [region["reason"] for region in manifest(out)["0.png"]["regions"]] == ["threshold", "earlier"]


def test_a_reviewers_region_stays(cli, work, out, new_model):
    drawn = Region(left=200, top=20, right=210, bottom=30)
    source = Source(digest=manifest(out)["0.png"]["source_sha256"])
    WorkFolder(out.with_name("out.streetveil")).store_decision(
        Decision(source=source, verdict=VERDICT_REDACT, added=[drawn])
    )
    assert cli("backfill", work, *new_model(MARK))[0] == 0
    assert is_black(shown(contents(out)["run0/0.png"]), (200, 20, 210, 30))


@pytest.mark.parametrize(
    ("boxes", "said"),
    [([], "detections would go from 6 to 0"), ([(0, 0, 200, 150)], "area would go"), ([MARK, ELSEWHERE], "6 to 12")],
)
def test_it_halts_out_of_bounds_with_nothing_rewritten(cli, work, out, new_model, boxes, said):
    before = contents(out), manifest(out)
    status, printed = cli("backfill", work, *new_model(*boxes))
    assert (status, said in printed, (contents(out), manifest(out))) == (3, True, before)


def test_originals_out_of_reach_do_not_empty_the_output(cli, work, inbox, out):
    before = contents(out)
    for path in inbox.rglob("*.png"):
        path.write_bytes(b"damaged")
    status, printed = cli("backfill", work, "--style", "blocks")
    assert (status, "6 files that were published now fail" in printed, contents(out)) == (3, True, before)


def test_a_dry_run_counts_and_changes_nothing(cli, work, out, new_model):
    before = contents(out), manifest(out)
    assert "Chosen: 6, of which 0 need" in cli("backfill", work, "--grow", "2", "--dry-run")[1]
    printed = cli("backfill", work, *new_model(MARK), "--run", "run1", "--dry-run", "--price", "1e7")[1]
    assert ("Chosen: 2, of which 2 need" in printed, "$0.00" in printed, "core-hours, $" in printed) == (
        True,
        False,
        True,
    )
    assert (contents(out), manifest(out)) == before


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--run run1", "23"),
        ("--run run[02] --from-model {model}", "0145"),
        ("--from-model street", ""),
        ("--since {today} --until {today}", "012345"),
        ("--until 2020/01/31", ""),
        ("--since 2999-01-01", ""),
        ("--failed", ""),
    ],
)
def test_what_is_chosen(cli, work, out, options, expected):
    before, entry = contents(out), manifest(out)["0.png"]
    options = options.format(today=entry["processed"][:10], model=entry["model"].split(".")[0]).split()
    assert cli("backfill", work, "--style", "blocks", *options)[0] == 0
    assert "".join(changed(out, before)) == expected
    assert [entry["status"] for entry in manifest(out).values()] == ["published"] * 6


def test_the_output_stands_for_its_work_folder(cli, work, out):
    assert ("Chosen: 6" in cli("backfill", out, "--style", "blocks")[1], "6 files" in cli("monitor", out)[1]) == (
        True,
        True,
    )


def test_failures_are_chosen_by_themselves(cli, work, inbox, out):
    (inbox / "run0" / "9.png").write_bytes(b"cut")
    cli("redact", inbox, "-o", out, "--style", "solid")
    (inbox / "run0" / "9.png").write_bytes(encoded(scenery(), "PNG"))
    before = contents(out)
    assert cli("backfill", work, "--failed")[0] == 0
    assert changed(out, before) == ["9"]


@given(st.floats(0.01, 1), st.floats(0.01, 1))
def test_a_larger_share_holds_a_smaller_and_takes_runs_whole(one, other):
    def taken(share, name):
        return {run for run in range(400) if Selection(share=share).takes(Source(name=b"%d/%b" % (run, name)), earlier)}

    earlier, (small, large) = Receipt(time="2027-01-01"), sorted([one, other])
    assert taken(small, b"a.jpg") == taken(small, b"b.jpg") <= taken(large, b"a.jpg")
    assert len(taken(small, b"a.jpg")) / 400 == pytest.approx(small, abs=0.1)


def test_a_second_backfill_at_the_same_time_is_refused(cli, work, inbox, out, tmp_path, monkeypatch):
    handle, started, results, go_on = Backfilling.handle, threading.Event(), [], threading.Event()

    def waiting(job, shard):
        started.set()
        go_on.wait(30)
        return handle(job, shard)

    monkeypatch.setattr(Backfilling, "handle", waiting)
    (first := threading.Thread(target=lambda: results.append(cli("backfill", work, "--style", "blocks")))).start()
    started.wait(30)
    status, printed = cli("backfill", work, "--style", "fill")
    go_on.set()
    first.join()
    cli("redact", inbox, "-o", tmp_path / "fresh", "--style", "blocks")
    assert (status, "another run" in printed, results[0][0]) == (2, True, 0)
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("options", ["--since 3/4/2027", "--share 0", "--failed --since 2027-01-01", "--style none"])
def test_wrong_usage(cli, work, options):
    assert cli("backfill", work, *options.split())[0] == 2


def entries_of(run, count, regions=("threshold",) * 2, day="2027-01-01", area=0.01, status="published"):
    fields = {"status": status, "processed": day, "capture_run": run, "area": area}
    return [fields | {"regions": [{"reason": reason} for reason in regions]}] * count


@pytest.mark.parametrize(
    ("odd", "said"),
    [
        ({}, []),
        ({"area": 0.04}, ["area above"]),
        ({"regions": ()}, ["detections below"]),
        ({"regions": ("threshold", "fallback")}, ["fallback rate"]),
        ({"status": "failed", "area": 0, "regions": ()}, ["failed is", "area below", "detections below"]),
    ],
)
def test_a_run_that_is_out_of_line_raises_its_alarm(odd, said):
    usual = [entry for run in "abcdefgh" for entry in entries_of(run, 90)]
    rows = list(monitor([*usual, *entries_of("odd", 30, day="2027-01-02", **odd)], Limits(), "2027-01-02"))
    assert [(row.by, row.name) for row in rows] == [("day", "2027-01-02"), ("run", "odd")]
    assert [" ".join(alarm.split()[:2]) for alarm in rows[1].alarms] == said


def test_monitor_gives_rates_and_its_alarm_as_a_status(cli, work):
    status, printed = cli("monitor", work, "--json")
    day, *runs = map(json.loads, printed.splitlines())
    assert (status, day["files"], day["detections"], [run["run"] for run in runs]) == (
        0,
        6,
        1,
        ["run0", "run1", "run2"],
    )
    assert (datetime.date.today() - datetime.date.fromisoformat(day["day"])).days in (-1, 0, 1)
    status, printed = cli("monitor", work, "--max-area", "1%", "--min-files", "2")
    assert (status, "ALARM: area is above 1.0%" in printed) == (3, True)
