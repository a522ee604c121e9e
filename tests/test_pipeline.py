"""The Beam path."""

import json
import re
import subprocess
import sys
import time

import psutil
import pytest
from samples import camera_exif, contents, encoded, manifest, noise, write_photos

from streetveil.jobs import settings
from streetveil.jobs.settings import Settings
from streetveil.jobs.steps import Steps
from streetveil.pipelines.engines import Engine
from streetveil.pipelines.redact import redact_files
from streetveil.storage.work import WorkFolder

BEAM = ["--runner=DirectRunner"]

# Python's audit hooks don't see gRPC's sockets, so the process's own descriptors are watched as well.
WATCHED_RUN = """
import contextlib, os, sys, threading, time
seen = set()
events = ("socket.connect", "socket.bind", "socket.getaddr", "subprocess.", "urllib.")
sys.addaudithook(lambda event, _: event.startswith(events) and started and seen.add(event))
def watch():
    while True:
        for descriptor in os.listdir("/proc/self/fd"):
            with contextlib.suppress(OSError):
                if int(descriptor) > 2 and started and os.readlink(f"/proc/self/fd/{descriptor}").startswith("socket"):
                    seen.add("socket")
        time.sleep(0.005)
started = False
if sys.argv[3] == "beam":
    import streetveil.pipelines.graphs  # urllib3 probes loopback for IPv6 as it loads.
    import streetveil.pipelines.launching
    streetveil.pipelines.launching.MOST_FILES_WITHOUT_BEAM = 4
started = True
threading.Thread(target=watch, daemon=True).start()
from streetveil.cli.main import main
try:
    main(["redact", sys.argv[1], "-o", sys.argv[2], "--quiet"])
except SystemExit as stop:
    assert stop.code == 0
print(sorted(seen), "apache_beam" in sys.modules, os.environ["ORT_DISABLE_TELEMETRY"])
"""


@pytest.mark.parametrize("workers", [1, 3])
def test_beam_publishes_what_the_pool_does_and_counts_it(mixed, tmp_path, workers):
    pooled = redact_files([mixed], tmp_path / "pool", Settings(style="blocks"))
    summary = redact_files([mixed], tmp_path / "beam", Settings(style="blocks", workers=workers), engine=Engine(BEAM))
    assert contents(tmp_path / "beam") == contents(tmp_path / "pool")
    assert summary.failures == pooled.failures
    expected = {"files_published": 8, "files_failed": 1, "files_skipped": 1, "capture_runs": 2, "frames_inferred": 8}
    assert expected.items() <= summary.counters.items()
    assert summary.counters["regions"] == pooled.regions.total() >= 8


def test_a_long_job_is_beams(mixed, out, monkeypatch):
    monkeypatch.setattr("streetveil.pipelines.launching.MOST_FILES_WITHOUT_BEAM", 8)
    assert redact_files([mixed], out, Settings()).counters["files_published"] == 8


def test_files_without_a_pose_are_published_before_the_next_is_examined(mixed, out, monkeypatch):
    examine, published_before = Steps.examine, []

    def counting(steps, source):
        published_before.append(len(contents(out)))
        return examine(steps, source)

    monkeypatch.setattr(Steps, "examine", counting)
    redact_files([mixed / "plain"], out, Settings(workers=1), engine=Engine(BEAM))
    assert published_before == [0, 1, 2]


def test_a_file_that_the_runner_loses_is_a_failure(inbox, out, monkeypatch):
    write_photos(inbox, 2)
    monkeypatch.setattr("streetveil.pipelines.runners.run", lambda *_: {})
    assert len(redact_files([inbox], out, Settings(), engine=Engine(BEAM)).failures) == 2
    assert "no result" in manifest(out)["00.jpg"]["error"]


def test_detect_gives_the_same_through_beam(cli, mixed, tmp_path):
    cli("detect", mixed, "-o", tmp_path / "pool.json")
    cli("detect", mixed, "-o", tmp_path / "beam.json", "--", *BEAM)
    assert json.loads((tmp_path / "beam.json").read_text())["annotations"]
    assert (tmp_path / "beam.json").read_text() == (tmp_path / "pool.json").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize(("files", "way"), [(1, "pool"), (5, "beam")])
def test_a_local_run_opens_no_socket_and_starts_no_program(inbox, out, files, way):
    write_photos(inbox, files, exif=camera_exif())
    run = subprocess.run(
        [sys.executable, "-c", WATCHED_RUN, inbox, out, way], capture_output=True, text=True, check=True
    )
    assert (run.stdout.strip(), run.stderr) == (f"[] {way == 'beam'} 1", "")


def test_progress_shows_the_time_left(inbox, out, cli, monkeypatch):
    write_photos(inbox, 8)
    monkeypatch.setattr("streetveil.pipelines.launching._POLL_SECONDS", 0.001)
    monkeypatch.setattr("streetveil.cli.console._LOG_EVERY_SECONDS", 0)
    assert "/8 files, time left 0:0" in cli("redact", inbox, "-o", out)[1]


def test_a_run_whose_stored_frames_vanish_is_not_published(inbox, out, monkeypatch):
    write_photos(inbox, 2, exif=camera_exif())
    monkeypatch.setattr("streetveil.storage.work.WorkFolder.store_frame", lambda _work, _frame: None)
    assert len(redact_files([inbox], out, Settings()).failures) == 2
    assert contents(out) == {}


def test_small_files_in_other_processes_come_out_the_same(mixed, out, tmp_path, monkeypatch):
    expected = redact_files([mixed], tmp_path / "threads", Settings(workers=2), engine=Engine(BEAM))
    monkeypatch.setattr("streetveil.jobs.offloading.LEAST_FILES", 2)
    monkeypatch.setattr(Steps, "examine", None)
    summary = redact_files([mixed], out, Settings(workers=2), engine=Engine(BEAM))
    assert contents(out) == contents(tmp_path / "threads")
    assert (summary.failures, summary.counters) == (expected.failures, expected.counters)


def test_those_processes_die_with_their_launcher(inbox, out):
    for number in range(2000):
        (inbox / f"{number}.jpg").write_bytes(encoded(noise(seed=number)))
    with psutil.Popen([sys.executable, "-m", "streetveil", "redact", inbox, "-o", out, "--workers=2"]) as launcher:
        while launcher.poll() is None and len(list(out.glob("*"))) < 50:
            time.sleep(0.02)
        workers = [child for child in launcher.children() if "LokyProcess" in " ".join(child.cmdline())]
        launcher.kill()
    time.sleep(1)
    assert len(workers) == 2
    assert [worker for worker in workers if worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE] == []


def test_a_photo_loads_one_session_and_reads_its_receipt_once(inbox, out, monkeypatch):
    write_photos(inbox, 1)
    settings._load.cache_clear()
    settings._network.cache_clear()
    names, load = [], WorkFolder.load_last_receipt
    monkeypatch.setattr(WorkFolder, "load_last_receipt", lambda *given: names.append(given[2]) or load(*given))
    assert redact_files([inbox], out, Settings(workers=2)).done == 1
    assert (settings._network.cache_info().misses, len(names)) == (1, 1)


def test_a_photo_loads_no_library_that_it_does_not_need(inbox, out):
    write_photos(inbox, 1)
    command = [sys.executable, "-X", "importtime", "-m", "streetveil", "redact", inbox, "-o", out]
    loaded = set(re.findall(r"\| +(\w+)\n", subprocess.run(command, capture_output=True, text=True).stderr))
    assert loaded & {"cv2", "apache_beam", "av", "scipy", "torch", "tifffile", "loky"} == {"cv2"}
