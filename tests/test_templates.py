"""The Flex templates, as far as they can be tried without Dataflow."""

import datetime
import functools
import json
import os
import re
import subprocess
import time
import tomllib
from pathlib import Path

import pytest
from archives import IMAGES
from samples import contents, write_photos

from streetveil import StreetveilError, UsageError
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.settings import LoadedModel, Settings
from streetveil.pipelines import flex
from streetveil.pipelines.detached import begin_run, end_run
from streetveil.protos.records_pb2 import Receipt
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Journal
from streetveil.storage.leases import Lease
from streetveil.storage.work import WorkFolder

FOLDER = Path(__file__).parents[1] / "templates" / "dataflow"
PLACES = {"redact": "--input=gs://b/in --output=gs://b/out", "screen": "--input=gs://b/in --output=gs://b/results"}
PLACES["backfill"] = "--work=gs://b/out.streetveil --style=solid"
EXAMPLES = ["0.5", "gs://b/x", "2027-01-31", "true", "solid", "mask", "plain", "high", "nvidia-l4"]


def launch(job, *more):
    return flex.build([f"--job={job}", *PLACES[job].split(), *more])


@pytest.mark.parametrize("job", flex.PARAMETERS)
def test_the_metadata_offers_what_the_pipeline_takes(job):
    stated = {one["name"]: one for one in json.loads((FOLDER / job / "metadata.json").read_text())["parameters"]}
    assert stated.keys() == {"job", "gpu", *flex.PARAMETERS[job]}
    assert {name for name, one in stated.items() if not one.get("isOptional")} == {"job", *flex.REQUIRED[job]}
    rules = {name: one.get("regexes", [""])[0] for name, one in stated.items()}
    arguments = [f"--{name}={next(filter(re.compile(rule).match, [*EXAMPLES, job]))}" for name, rule in rules.items()]
    name, given, others = flex.parse([*arguments, "--region=europe-west1"])
    assert (name, given.keys(), others) == (job, stated.keys(), ["--region=europe-west1"])


def test_the_scheduled_launch_has_the_pipelines_parameters():
    parameters = json.loads((FOLDER / "nightly.json").read_text())["launchParameter"]["parameters"]
    name, _, others = flex.parse([f"--{name}={value}" for name, value in parameters.items()])
    assert (name, [one.split("=")[0] for one in others]) == ("backfill", ["--sdk_container_image"])


def test_the_templates_pipelines_give_what_the_commands_do(cli, store, mixed, out):
    store.put(mixed, "gs://b/in")
    for job, command in (("redact", [mixed, "-o", out]), ("backfill", [f"{out}.streetveil", "--style", "solid"])):
        launch(job).run()
        cli(job, *command)
        assert store.contents("gs://b/out") == contents(out) != {}
        work = store.contents("gs://b/out.streetveil")
        assert (len(work["manifest.jsonl"].splitlines()), "running/lock" in work) == (10, False)
    with pytest.raises((StreetveilError, RuntimeError), match="halted, with nothing rewritten"):
        launch("backfill", "--grow=3").run()
    assert store.contents("gs://b/out") == contents(out)
    launch("screen").run()
    assert store.contents("gs://b/results")[IMAGES].count(b",review,") == 8


@pytest.mark.parametrize("job", flex.PARAMETERS)
def test_dataflows_job_graph_builds_offline(cli, store, mixed, job, tmp_path, monkeypatch):
    monkeypatch.setattr("apache_beam.internal.gcp.auth.get_service_credentials", lambda _options: None)
    store.put(mixed / "plain", "gs://b/in")
    cli("redact", "gs://b/in", "-o", "gs://b/out")
    options = (
        "--runner=DataflowRunner --project=project --region=r --temp_location=gs://b/temp --dry_run=true --no_auth"
    )
    pipeline = launch(
        job, "--gpu=nvidia-l4", "--sdk_container_image=image", "--sdk_location=container", *options.split()
    )
    pipeline.run()
    graph = pipeline.runner.job.proto_pipeline.components
    hints = {
        step.unique_name: graph.environments[step.environment_id].resource_hints.get("beam:resources:accelerator:v1")
        for step in graph.transforms.values()
        if step.environment_id
    }
    assert {name: hint for name, hint in hints.items() if hint} == {
        "WorkOnShards/Work": b"type:nvidia-l4;count:1;install-nvidia-driver:latest"
    }
    options = pipeline.runner.job.options.get_all_options()
    assert "no_use_multiple_sdk_containers" in options["experiments"]
    assert options["disk_size_gb"] == 50


def test_a_local_path_is_refused():
    with pytest.raises(UsageError, match="workers share no disk"):
        flex.build(["--job=redact", "--input=/photos", "--output=gs://b/out"])


def read_help_examples(job):
    parameters = json.loads((FOLDER / job / "metadata.json").read_text())["parameters"]
    examples = {parameter["name"]: parameter["helpText"].partition("Example: ")[2] for parameter in parameters}
    return {name: example for name, example in examples.items() if example}


def parse_help_examples(job):
    """Splits the parameters at commas, as gcloud does."""
    parameters = ",".join(f"{name}={example}" for name, example in read_help_examples(job).items())
    _, given, unknown = flex.parse([f"--job={job}", *PLACES[job].split(), *(f"--{p}" for p in parameters.split(","))])
    assert not unknown
    return given


def test_help_examples_survive_gcloud_and_mean_what_they_say():
    given = parse_help_examples("redact")
    policy = Settings(**{name: given[name] for name in read_help_examples("redact")}).policy
    assert (policy.thresholds, policy.grow, len(policy.always)) == ({"face": 0.005, "plate": 0.05}, 0.3, 2)
    assert parse_help_examples("backfill")["from_model"] == ["street-1", "street-2"]
    assert parse_help_examples("screen")["exclude"] == ["camp", "lab-*"]


@pytest.fixture
def photo_bucket(store, inbox):
    write_photos(inbox, 1)
    store.put(inbox, "gs://b/in")
    return store


@pytest.mark.parametrize("job", ["redact", "screen"])
def test_gpu_job_fails_if_cuda_does_not_start(photo_bucket, job, monkeypatch):
    monkeypatch.setattr("streetveil.models.runtime._has_nvidia_driver", lambda: False)
    with pytest.raises((StreetveilError, RuntimeError), match="gpu is set, but this worker runs"):
        launch(job, "--gpu=nvidia-l4").run()
    assert photo_bucket.contents("gs://b/out") == {}


def test_report_names_workers_model(photo_bucket, monkeypatch):
    pipeline = launch("redact")
    monkeypatch.setattr(LoadedModel, "describe", lambda _self: "the-workers-model")
    pipeline.run()
    assert b"the-workers-model" in photo_bucket.contents("gs://b/out.streetveil")["report.html"]


def test_job_fails_if_manifest_cannot_be_written(photo_bucket, monkeypatch):
    upload = BucketPath.upload

    def refuse_manifest(self, *arguments):
        if self.name == "manifest.jsonl":
            raise PermissionError
        upload(self, *arguments)

    monkeypatch.setattr(BucketPath, "upload", refuse_manifest)
    with pytest.raises((StreetveilError, RuntimeError), match="manifest"):
        launch("redact").run()


def test_workers_renew_lease(photo_bucket, monkeypatch):
    lock, settle, expiry_times = BucketPath("gs://b/out.streetveil/running/lock"), Redacting.settle, []
    monkeypatch.setattr("streetveil.storage.leases.CHECK_INTERVAL_S", 0.05)
    monkeypatch.setattr("streetveil.storage.leases._RENEWAL_AGE_S", 0)

    def settle_until_renewed(self, plan):
        deadline = time.monotonic() + 30
        while len(set(expiry_times)) < 2 and time.monotonic() < deadline:
            expiry_times.append(json.loads(lock.read_bytes())["until"])
        return settle(self, plan)

    monkeypatch.setattr(Redacting, "settle", settle_until_renewed)
    launch("redact").run()
    assert expiry_times[-1] > expiry_times[0]


def create_journal():
    return Journal(WorkFolder(BucketPath("gs://b/work")))


def raise_os_error():
    raise OSError("outage")


def test_failed_attempts_keep_lease_for_next_attempt(store):
    journal = create_journal()
    for run_step, succeed in ((begin_run, list), (end_run, str)):
        with pytest.raises(OSError, match="outage"):
            run_step(journal, raise_os_error)
        with pytest.raises(UsageError, match="another run"):
            begin_run(create_journal(), list)
        run_step(journal, succeed)
    assert not journal.work.lock.is_file()


def test_repeated_steps_change_nothing_after_run_has_ended(store):
    begin_run(journal := create_journal(), list)
    end_run(journal, str)
    Lease(journal.work.lock, "successor").acquire()
    expected = store.contents("gs://b")
    assert begin_run(journal, raise_os_error) == 0
    end_run(journal, raise_os_error)
    assert store.contents("gs://b") == expected


def test_halted_job_fails_on_every_attempt_and_releases_lease(store):
    begin_run(journal := create_journal(), list)
    for finish in (lambda: "halted", raise_os_error):
        with pytest.raises(StreetveilError, match="halted"):
            end_run(journal, finish)
        assert not journal.work.lock.is_file()


def test_only_last_journal_is_kept(store):
    for _ in range(3):
        begin_run(journal := create_journal(), list)
        end_run(journal, str)
    assert list(journal.work.journals.iterdir()) == [journal.folder]


def test_ten_nightly_launches_select_every_capture_run_once(cli, photo_bucket, monkeypatch):
    cli("redact", "gs://b/in", "-o", "gs://b/out")
    parameters = json.loads((FOLDER / "nightly.json").read_text())["launchParameter"]["parameters"]
    receipts = [Receipt() for _ in range(200)]
    for index, receipt in enumerate(receipts):
        receipt.plan.frame.source.name = b"run-%d/0.jpg" % index
    jobs = []
    monkeypatch.setattr(flex.graphs, "add_whole", lambda _pipeline, job, *_steps: jobs.append(job))
    for day in range(1, 11):
        monkeypatch.setattr(flex, "get_utc_date", functools.partial(datetime.date, 2027, 1, day))
        launch("backfill", *(f"--{name}={parameters[name]}" for name in ("share", "rotate")))
    counts = [sum(job.selection.takes(receipt.plan.frame.source, receipt) for job in jobs) for receipt in receipts]
    assert set(counts) == {1}


def test_image_is_built_for_x86_64_with_locked_beam_version(tmp_path):
    for program in ("docker", "gcloud"):
        (tmp_path / program).write_text(f'#!/bin/sh\necho {program} "$@"\n')
        (tmp_path / program).chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    commands = subprocess.check_output([FOLDER / "build.sh", "image", "gs://b/templates"], env=environment, text=True)
    packages = tomllib.loads((FOLDER.parents[1] / "uv.lock").read_text())["package"]
    (beam_version,) = (package["version"] for package in packages if package["name"] == "apache-beam")
    build_command = commands.splitlines()[0]
    assert "--platform linux/amd64 " in build_command
    assert f"BEAM={beam_version} " in build_command
