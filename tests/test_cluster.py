"""Dask, with real worker processes on loopback."""

import json
import logging
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest
from clips import walking_face, write_clip
from distributed import LocalCluster
from labelled import row_of, write_set
from samples import contents, manifest, write_photos


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=logging.CRITICAL, **options) as cluster:
        yield cluster


def without_times(out):
    return {name: entry | {"processed": None, "output": None} for name, entry in manifest(out).items()}


def test_a_cluster_publishes_what_one_machine_does(cli, cluster, mixed, out, tmp_path):
    write_clip(mixed / "walk.mp4", (rgb for rgb, _ in walking_face(6)))
    assert cli("redact", mixed, "-o", tmp_path / "local")[0] == 1
    assert cli("redact", mixed, "-o", out, "--cluster", cluster.scheduler_address)[0] == 1
    assert contents(out) == contents(tmp_path / "local")
    assert without_times(out) == without_times(tmp_path / "local")
    assert len(contents(out)) == 9


def test_a_worker_that_is_killed_midway_changes_nothing(cli, cluster, mixed, out, tmp_path):
    write_photos(mixed / "many", 40)
    cli("redact", mixed, "-o", tmp_path / "local")
    done_by_then = []

    def kill():
        while len(list(out.rglob("*.jpg"))) < 8:
            time.sleep(0.005)
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        done_by_then.append(len(contents(out)))

    threading.Thread(target=kill, daemon=True).start()
    cli("redact", mixed, "-o", out, "--cluster", cluster.scheduler_address)
    assert 8 <= done_by_then[0] < len(contents(out))
    assert contents(out) == contents(tmp_path / "local")
    assert [name for name, entry in manifest(out).items() if entry["status"] == "failed"] == ["bad.jpg"]


def test_screen_and_evaluate_give_the_same_on_a_cluster(cli, cluster, mixed, tmp_path):
    labels = write_set(tmp_path / "set", [(row_of(250, 200), {})] * 3)
    for name, options in (("local", []), ("dask", ["--cluster", cluster.scheduler_address])):
        cli("screen", mixed, "-o", tmp_path / name / "screened", *options)
        assert cli("evaluate", labels, "-o", tmp_path / name / "scored", *options)[0] == 0
    for path in ("screened/records.jsonl", "scored/evaluation.json"):
        assert (tmp_path / "dask" / path).read_text() == (tmp_path / "local" / path).read_text() != ""


def test_a_backfill_on_a_cluster(cli, cluster, mixed, out, tmp_path):
    for place, options in ((tmp_path / "local", []), (out, ["--cluster", cluster.scheduler_address])):
        cli("redact", mixed, "-o", place)
        before = contents(place)
        assert "Chosen: 8" in cli("backfill", f"{place}.streetveil", "--style", "solid", *options)[1]
    assert before != contents(out) == contents(tmp_path / "local")


def test_one_command_starts_a_cluster_on_loopback_and_outlasts_a_failing_store(cli, store, mixed, out, tmp_path):
    store.put(mixed, "gs://b/in")
    cli("redact", mixed, "-o", out)
    store.failing_share = 0.1
    command = [sys.executable, "-m", "streetveil", "redact", "gs://b/in", "-o", "gs://b/out", "--cluster", "local"]
    addresses, listeners = set(), set()
    with psutil.Popen([*command, "--workers", "2"], stderr=subprocess.PIPE, cwd=tmp_path, text=True) as launcher:
        while launcher.poll() is None:
            time.sleep(0.1)
            try:
                for process in (launcher, *launcher.children(recursive=True)):
                    for one in process.net_connections():
                        addresses |= {end.ip for end in (one.laddr, one.raddr) if end}
                        listeners |= {process.pid} if one.status == psutil.CONN_LISTEN else set()
            except psutil.Error:
                continue
        printed = launcher.stderr.read()
    assert (addresses, len(listeners), "Traceback" in printed) == ({"127.0.0.1"}, 3, False)
    assert store.faults > 10
    assert store.contents("gs://b/out") == contents(out)
    lines = store.contents("gs://b/out.streetveil")["manifest.jsonl"].splitlines()
    assert [entry["source"] for entry in map(json.loads, lines) if entry["status"] == "failed"] == ["gs://b/in/bad.jpg"]


@pytest.mark.parametrize(
    ("options", "said"),
    [("--cluster local -- --runner=FlinkRunner", "give no other"), ("-- --runner=DaskRunner", "give --cluster")],
)
def test_runners_that_contradict(cli, inbox, out, options, said):
    status, printed = cli("redact", inbox, "-o", out, *options.split())
    assert (status, said in printed, out.exists()) == (2, True, False)
