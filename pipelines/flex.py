"""The launcher of Dataflow's Flex templates. It does not stay, so listing and closing are steps of the pipeline."""

import argparse
import copy
import datetime
import functools
import json
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from streetveil.errors import StreetveilError, UsageError
from streetveil.jobs.backfilling import Bounds, Selection, get_utc_date
from streetveil.jobs.job import Job
from streetveil.jobs.redacting import Redacting
from streetveil.jobs.settings import ModelChoice, Settings
from streetveil.jobs.sharding import Census
from streetveil.models.runtime import CUDA
from streetveil.pipelines import graphs
from streetveil.pipelines.backfill import Backfill
from streetveil.pipelines.detached import begin_run, end_run
from streetveil.pipelines.engines import Engine
from streetveil.pipelines.launching import Launch
from streetveil.pipelines.redact import Request
from streetveil.pipelines.runners import beam, new_pipeline
from streetveil.pipelines.screen import Screening
from streetveil.protos.records_pb2 import Shard
from streetveil.reports.summary import Summary
from streetveil.screening.archive import Archive
from streetveil.screening.archive import Shard as Part
from streetveil.screening.results import Results
from streetveil.screening.rule import Rule
from streetveil.screening.spotters import open_spotter
from streetveil.storage.atomic import write_whole
from streetveil.storage.buckets import BucketPath, place_of
from streetveil.storage.journal import Journal
from streetveil.storage.places import choose_places
from streetveil.storage.work import WorkFolder
from streetveil.transforms.shards import Accelerator

_MIN_GPU_DISK_GB = 50
# Shards grow to their full size after 4,096 files for each.
_NOMINAL_WORKERS = 8


def split_list(text: str) -> list[str]:
    """Items are separated by `|`, since `gcloud --parameters` splits its value at commas."""
    return [item.strip() for item in text.split("|") if item.strip()]


def normalize_list(text: str) -> str:
    """Returns the comma-separated spelling that `Settings` takes."""
    return ",".join(split_list(text))


def parse_boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"must be true or false, got {text!r}")
    return text.lower() == "true"


_POLICY: dict[str, Callable[[str], Any]] = {
    "model": str,
    "classes": normalize_list,
    "sensitivity": str,
    "threshold": normalize_list,
    "grow": float,
    "style": str,
    "shape": str,
    "lens": str,
}
PARAMETERS: dict[str, dict[str, Callable[[str], Any]]] = {
    "redact": {
        "input": str,
        "output": str,
        "work": str,
        "always_redact": split_list,
        "withdraw_region": split_list,
        "hold_from": float,
        **_POLICY,
    },
    "screen": {
        "input": str,
        "output": str,
        "exclude": split_list,
        "model": str,
        "confidence": float,
        "min_height": float,
    },
    "backfill": {
        **{
            "work": str,
            "from_model": split_list,
            "since": datetime.date.fromisoformat,
            "until": datetime.date.fromisoformat,
        },
        **{"capture_run": split_list, "failed": parse_boolean, "share": float, "rotate": parse_boolean},
        **{"max_area_growth": float, "max_detection_change": float, "max_fallback_rise": float, **_POLICY},
    },
}
REQUIRED = {"redact": ("input", "output"), "screen": ("input", "output"), "backfill": ("work",)}


class JobParts(NamedTuple):
    job: Job
    list_shards: Callable[[], Iterable[Shard]]
    finish: Callable[[], str | None]
    """Returns a message if the job is to end as failed."""
    model: ModelChoice
    """Must load on the GPU, if one is requested."""


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any], list[str]]:
    """The job, the parameters that were given, and Beam's options."""
    parser = argparse.ArgumentParser(allow_abbrev=False, argument_default=argparse.SUPPRESS)
    parser.add_argument("--job", choices=PARAMETERS, required=True)
    parser.add_argument("--gpu")
    name = parser.parse_known_args(arguments)[0].job
    for parameter, kind in PARAMETERS[name].items():
        parser.add_argument(f"--{parameter}", type=kind, required=parameter in REQUIRED[name])
    given, beam_args = parser.parse_known_args(arguments)
    return name, vars(given), beam_args


def build(arguments: Sequence[str]) -> beam.Pipeline:
    name, given, beam_args = parse(arguments)
    for parameter in {"input", "output", "work", "model"} & given.keys():
        if not isinstance(place_of(given[parameter]), BucketPath):
            raise UsageError(f"{parameter} must be a gs:// address, since workers share no disk")
    gpu_type = given.get("gpu")
    # One process a machine, and so one session a device, whose threads' tiles are batched.
    engine = Engine([*beam_args, *(["--experiments=no_use_multiple_sdk_containers"] if gpu_type else [])])
    pipeline = new_pipeline(engine, 1)
    parts, accelerator = _JOB_BUILDERS[name](given, engine), None
    if gpu_type:
        worker_options = pipeline.options.view_as(beam.options.pipeline_options.WorkerOptions)
        worker_options.disk_size_gb = max(worker_options.disk_size_gb or 0, _MIN_GPU_DISK_GB)
        # Dataflow's default driver can be older than CUDA 13 needs.
        hint = f"type:{gpu_type};count:1;install-nvidia-driver:latest"
        accelerator = Accelerator(hint, functools.partial(_verify_gpu, parts.model))
    graphs.add_whole(
        pipeline,
        parts.job,
        functools.partial(begin_run, parts.job.journal, parts.list_shards),
        functools.partial(end_run, parts.job.journal, parts.finish),
        accelerator,
    )
    return pipeline


def _verify_gpu(model: ModelChoice) -> None:
    if (loaded := model.load()).finder.detector.network.provider != CUDA:
        raise StreetveilError(
            f"gpu is set, but this worker runs {loaded.describe()}; build the image with EXTRAS=dataflow,gpu,"
            " and check in the job's log that the NVIDIA driver is version 580 or later"
        )


def _create_launch(engine: Engine, work_directory: Path) -> Launch:
    """Nothing is listed yet, so there may be videos."""
    return Launch(Journal(WorkFolder(work_directory)), _NOMINAL_WORKERS, engine, census=Census(has_video=True))


def _select_settings(given: dict[str, Any]) -> dict[str, Any]:
    names = (*_POLICY, "hold_from", "always_redact", "withdraw_region")
    return {name: given[name] for name in names if name in given} | {"workers": _NOMINAL_WORKERS}


def _close_job(job: Redacting, initial_summary: Summary) -> None:
    """Fills in a copy of `initial_summary`, so that a second attempt counts no file twice."""
    job.close(summary := copy.deepcopy(initial_summary))
    if not (summary.manifest and summary.report):
        raise StreetveilError("{}: {}".format(*summary.failures[-1]))


def _build_redact(given: dict[str, Any], engine: Engine) -> JobParts:
    inputs = [given["input"]]
    places = choose_places(inputs, given["output"], given.get("work"))
    request = Request(inputs, places, Settings(**_select_settings(given)))
    job = request.job(_create_launch(engine, places.work))
    summary = Summary(places.target, job.steps.model.load().id)

    def list_shards() -> Iterable[Shard]:
        request.begin(job.journal.work, attempt := Summary(places.target))
        if attempt.failures:
            raise StreetveilError("{}: {}".format(*attempt.failures[0]))
        return request.shards()

    return JobParts(job, list_shards, functools.partial(_close_job, job, summary), job.steps.model)


def _build_backfill(given: dict[str, Any], engine: Engine) -> JobParts:
    selection = Selection(
        models=given.get("from_model", ()),
        since=given.get("since"),
        until=given.get("until"),
        runs=given.get("capture_run", ()),
        failed=given.get("failed", False),
        share=given.get("share", 1),
        rotation_day=get_utc_date() if given.get("rotate") else None,
    )
    bounds = Bounds(
        given.get("max_area_growth", Bounds.area_times),
        given.get("max_detection_change", Bounds.detection_times),
        given.get("max_fallback_rise", Bounds.fallback_rise),
    )
    backfill = Backfill.of(place_of(given["work"]), _select_settings(given), selection, bounds)
    job = backfill.job(_create_launch(engine, backfill.request.places.work))
    summary = Summary(backfill.request.places.target, job.steps.model.load().id)

    def finish() -> str | None:
        verdict, work = job.verdict(), job.journal.work
        write_whole(work.root / "backfill.json", json.dumps(verdict).encode(), work.staging)
        if verdict["breaches"]:
            return f"halted, with nothing rewritten: {'; '.join(verdict['breaches'])}"
        _close_job(job, summary)
        return None

    return JobParts(job, backfill.request.shards, finish, job.steps.model)


def _build_screen(given: dict[str, Any], engine: Engine) -> JobParts:
    rule = Rule(given.get("confidence", Rule.confidence), given.get("min_height", Rule.min_height_px))
    results = Results(place_of(given["output"]))
    archive = results.retain_exclusions(Archive(place_of(given["input"]), given.get("exclude", [])))
    screening = Screening(archive, results, rule, _NOMINAL_WORKERS)
    # Records are filed by model id, which names the precision. Only float32 is the same with and without a GPU.
    spotter = open_spotter(given.get("model"), 1, "float32" if given.get("gpu") else "auto")
    job = screening.job(_create_launch(engine, results.shard_folder(Part())).journal, spotter, Part(), None)

    def finish() -> None:
        screening.mark_done(job, Part())
        screening.merge(1)

    return JobParts(job, functools.partial(screening.shards, job, Part()), finish, Settings().model_choice())


_JOB_BUILDERS = {"redact": _build_redact, "screen": _build_screen, "backfill": _build_backfill}


def main(arguments: Sequence[str]) -> None:
    build(arguments).run()
