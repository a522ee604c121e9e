"""Picks the tiles of a round of labelling from unlabelled captures."""

import datetime
import hashlib
import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from streetveil.errors import UsageError, cause_of
from streetveil.geometry.boxes import Box
from streetveil.jobs.associating import is_linkable, plan_runs
from streetveil.jobs.scoring import Survey
from streetveil.labelling import sampling, surveying, tasks
from streetveil.labelling.merits import Tiling
from streetveil.labels.pictures import read_rgb
from streetveil.labels.truth import CAPTURED, CUT_FROM, PICKED_FOR, PROBABILITY, RUN, Attributes
from streetveil.pipelines.scoring import Scoring, list_stills
from streetveil.poses.discovery import discover
from streetveil.protos.records_pb2 import Frame
from streetveil.reports.entries import detections_entry
from streetveil.storage.journal import Entry
from streetveil.storage.listing import path_of
from streetveil.storage.places import AnyPath, check_apart, check_new, make_folder

_LEAST_TILE_PX = 128


def pick(
    inputs: Sequence[AnyPath],
    out: Path,
    scoring: Scoring,
    count: int,
    tile_px: int,
    seed: int,
    tags: Attributes,
    weak_in: Path | None,
) -> tuple[list[tasks.Pick], list[str]]:
    """Writes the round's folder, and returns its picks with notes for the user."""
    settings, notes = scoring.settings, []
    if count < 1 or tile_px < _LEAST_TILE_PX or seed < 0:
        raise UsageError(f"pick at least 1 tile, of {_LEAST_TILE_PX} px or more, with a seed of 0 or more")
    check_new(out, "a round of labelling")
    check_apart(inputs, out, "output")
    weakness, sources = _weakness(weak_in) if weak_in else {}, list_stills(inputs, [scoring.work.root])
    entries = scoring.run(sources, Survey(tile_px), tracks=discover(sources, settings.pose_files).tracks)
    if not entries:
        raise UsageError("no image could be read" + "".join(": {}: {}".format(*one) for one in scoring.failures[:1]))
    frames = {index: Frame.FromString(bytes.fromhex(entry["frame"])) for index, entry in entries.items()}
    tiling = Tiling(frames, entries, tile_px)
    plans = list(
        plan_runs((one for one in frames.values() if is_linkable(one, settings.policy)), settings.policy, scoring.work)
    )
    for plan in plans:
        frames[plan.frame.source.index].view.CopyFrom(plan.frame.view)
    if not (disagreement := tiling.disagreement(plans)).any():
        notes.append("No views disagree, or none has a pose, so candidates just short of the threshold stand in.")
        disagreement = tiling.doubt()
    drawn = sampling.draw(disagreement, tiling.rarity(weakness), count, np.random.default_rng(seed))
    chosen = [(frames[index], box) for index, box in (tiling.tiles[row] for row in drawn.tiles)]
    picks, by_source = _named(chosen, drawn, tags), defaultdict(list)
    for one, (frame, _) in zip(picks, chosen, strict=True):
        by_source[frame.source.index].append(one)

    for task in (tasks.ASSISTED_TASK, tasks.BLIND_TASK):
        make_folder(tasks.tile_path(out, task, ""))
    with ThreadPoolExecutor(settings.worker_count) as pool:
        cut = pool.map(lambda index: _cut(by_source[index], frames[index], out, scoring), by_source)
        proposals = {name: found for part in cut for name, found in part.items()}
    model = next(iter(frames.values())).model_id
    tasks.write_round(out, picks, [proposals[one.name] for one in picks], list(settings.policy.thresholds), model)
    return picks, notes


def _named(chosen: Sequence[tuple[Frame, Box]], drawn: sampling.Draw, tags: Attributes) -> list[tasks.Pick]:
    """Names differ between rounds, so that one's corrections can't be taken for another's."""
    stem = hashlib.sha256(repr([(frame.source.digest, box) for frame, box in chosen]).encode()).hexdigest()[:6]
    picks, blind_numbers = [], np.cumsum(drawn.is_blind)
    for number, (frame, box) in enumerate(chosen):
        why = {PROBABILITY: repr(float(drawn.probabilities[number])), PICKED_FOR: drawn.reasons[number]}
        blind_name = f"{stem}-b{blind_numbers[number]:05}.png" if drawn.is_blind[number] else None
        source = str(path_of(frame.source))
        picks.append(tasks.Pick(f"{stem}-{number:06}.png", blind_name, source, box, _attributes(frame) | tags | why))
    return picks


def _weakness(path: Path) -> Mapping[str, float]:
    try:
        cells = json.loads((path / "evaluation.json" if path.is_dir() else path).read_bytes())["cells"]
        crossed = (cell for cell in cells if set(cell["slices"]) == {"size", "light"})
        return {surveying.cell_name(cell["class"], **cell["slices"]): float(cell["high"]) for cell in crossed}
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{path}: not an evaluation: {cause_of(error)}") from error


def _attributes(frame: Frame) -> Attributes:
    """Without poses, a folder is taken for a run."""
    attributes = {
        CUT_FROM: frame.source.digest[:16],
        RUN: frame.view.run or frame.pose.run or str(path_of(frame.source).parent),
    }
    # An earlier time counts from the start of its run, and is no date.
    if 1e8 < frame.pose.time_s < 1e10:
        moment = datetime.datetime.fromtimestamp(frame.pose.time_s, datetime.UTC)
        attributes[CAPTURED] = f"{moment:%Y-%m-%d %H:%M:%S}"
    return attributes


def _cut(picks: Sequence[tasks.Pick], frame: Frame, out: Path, scoring: Scoring) -> dict[str, list[Entry]]:
    """Writes one picture's tiles, and returns the proposals of each."""
    rgb, proposals = read_rgb(path_of(frame.source)), {}
    stored = scoring.work.load_frame(frame.model_id, frame.source.digest) or frame
    found = [one for one in detections_entry(stored, scoring.settings.policy)["detections"] if not one["page"]]
    for one in picks:
        left, top, right, bottom = map(int, one.box)
        for task, name in ((tasks.ASSISTED_TASK, one.name), (tasks.BLIND_TASK, one.blind_name)):
            if name:
                Image.fromarray(rgb[top:bottom, left:right]).save(tasks.tile_path(out, task, name), compress_level=1)
        boxes = (np.subtract(detection["box"], [left, top] * 2).clip(0, one.size * 2).round(2) for detection in found)
        proposals[one.name] = [
            detection | {"box": box.tolist()}
            for detection, box in zip(found, boxes, strict=True)
            if (box[2:] - box[:2]).min() >= 2
        ]
    return proposals
