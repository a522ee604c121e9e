"""Regions without media: files in, one file of labels out."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from streetveil.errors import MediaError, UsageError, printable
from streetveil.jobs.masking import write_mask_image
from streetveil.jobs.reading import Detecting
from streetveil.jobs.settings import Settings
from streetveil.jobs.sharding import sharded
from streetveil.jobs.steps import Steps
from streetveil.media.formats import format_by_name
from streetveil.pipelines.engines import HERE, Engine
from streetveil.pipelines.launching import Launch, Watcher
from streetveil.poses.discovery import Discovered
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, Frame, Source
from streetveil.redaction.policy import check_choice
from streetveil.reports.entries import detections_entry
from streetveil.reports.exports import WRITERS, YOLO_CLASSES, yolo_name
from streetveil.reports.summary import Summary
from streetveil.storage.buckets import BucketPath
from streetveil.storage.journal import Entry, Journal
from streetveil.storage.listing import absolute, list_sources, name_of, path_of
from streetveil.storage.ownership import ForeignFileError, verify_export_ownership
from streetveil.storage.places import AnyPath, check_apart, check_local, make_folder
from streetveil.storage.work import WorkFolder

MASK = "mask"


def detect_files(
    inputs: Sequence[AnyPath],
    output: AnyPath,
    settings: Settings,
    export_format: str = "coco",
    work: AnyPath | None = None,
    engine: Engine = HERE,
    watcher: Watcher | None = None,
) -> Summary:
    check_local(output, work)
    summary = Summary(target := absolute(output))
    _check_target(inputs, target, export_format)
    with contextlib.ExitStack() as stack:
        if work:
            check_apart(inputs, absolute(work), "work folder")
        folder = WorkFolder(absolute(work or stack.enter_context(tempfile.TemporaryDirectory(prefix="streetveil-"))))
        sources = list_sources(inputs, [folder.root])
        if any(source.is_video and isinstance(path_of(source), BucketPath) for source in sources):
            raise UsageError("`detect` takes stills from a bucket, but no videos; copy those here first")
        images = (path_of(source) for source in sources if source.status == STATUS_PENDING)
        if target.exists() and any(target.samefile(one) for one in images if not isinstance(one, BucketPath)):
            raise UsageError(f"{target} is one of the inputs; choose another output")
        if export_format == "yolo":
            _fail_label_collisions(sources)
        launch = Launch(Journal(folder), settings.worker_count, engine, watcher)
        stack.enter_context(launch.listed(sharded([(sources, Discovered())], launch.workers), settings))
        steps = launch.steps(settings)
        summary.model = steps.model.load().describe()
        summary.counters = launch.run(
            Detecting(launch.journal, steps, launch.video_steps(settings, steps, None)), summary.model
        )
        entries = functools.partial(
            launch.journal.entries, lambda source: detections_entry(Frame(source=source), steps.policy)
        )
        for entry in entries():
            summary.add(entry)
        with summary.noting_failure(target):
            if export_format == MASK:
                _write_masks(target, entries(), steps)
            else:
                WRITERS[export_format](target, lambda: _frame_by_frame(entries(), steps))
    summary.stop_clock()
    return summary


def _frame_by_frame(entries: Iterable[Entry], steps: Steps) -> Iterator[Entry]:
    for entry in entries:
        if "video" in entry:
            from streetveil.jobs.videos.exporting import frame_entries

            yield from frame_entries(
                _found(steps.work.load_tracked(os.fsencode(entry["name"]))), steps.policy, steps.work
            )
        else:
            yield entry


def _write_masks(folder: Path, entries: Iterable[Entry], steps: Steps) -> None:
    make_folder(folder)
    for entry in (entry for entry in entries if entry["status"] == "detected"):
        target = folder / f"{entry['name']}.mask.{'mp4' if 'video' in entry else 'png'}"
        target.parent.mkdir(parents=True, exist_ok=True)
        if "video" in entry:
            from streetveil.jobs.videos.exporting import write_mask_video

            write_mask_video(
                target, _found(steps.work.load_tracked(os.fsencode(entry["name"]))), steps.policy, steps.work
            )
        else:
            write_mask_image(
                target, _found(steps.work.load_frame(entry["model"], entry["source_sha256"])), steps.policy
            )


def _found[R](record: R | None) -> R:
    if record is None:
        raise MediaError("detections left the work folder; run again")
    return record


def _check_target(inputs: Sequence[AnyPath], target: Path, export_format: str) -> None:
    check_choice("format", export_format, [*WRITERS, MASK])
    if export_format in ("yolo", MASK):
        check_apart(inputs, target, "output")
        if os.path.isfile(target) or (os.path.isdir(target) and any(target.iterdir())):
            # Labels already there may be a person's work, and would also pass for this run's.
            raise UsageError(
                f"{target}: {'masks' if export_format == MASK else 'YOLO labels'} need a new or empty folder"
            )
    elif target.is_dir() or format_by_name(target.name):
        raise UsageError(f"{target}: name a file for the labels, such as regions.json")
    elif target.exists() and not target.is_file():
        raise UsageError(f"{target}: not a regular file")
    else:
        try:
            verify_export_ownership(target)
        except ForeignFileError as error:
            raise UsageError(str(error)) from error
    make_folder(target.parent)


def _fail_label_collisions(sources: Sequence[Source]) -> None:
    owners = {YOLO_CLASSES: "the list of classes"}
    for source in sources:
        if source.status == STATUS_PENDING and not source.is_video:
            owner = owners.setdefault(yolo_name(name_of(source)), name_of(source))
            if owner != name_of(source):
                source.status, source.cause = STATUS_FAILED, f"its label file would be that of {printable(owner)}"
