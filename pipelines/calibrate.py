"""Derives a model folder's thresholds from labelled images, and writes them there with their evidence."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from streetveil.errors import UsageError
from streetveil.evaluation import calibrating
from streetveil.evaluation.cover import LEVEL_SCORES, MAX_LEVEL, level_of
from streetveil.evaluation.fitting import PRIOR_CALIBRATION, fit_class_calibration
from streetveil.evaluation.outcomes import Outcomes
from streetveil.evaluation.scoring import counted
from streetveil.geometry.candidates import compute_logits, compute_sigmoid
from streetveil.jobs.scoring import MatchDetections, ScoreModel, ScoreShadow
from streetveil.jobs.settings import ModelChoice
from streetveil.kinds import DETECTED_KINDS
from streetveil.labels.reading import LabelSets
from streetveil.labels.truth import SPLIT, LabelledImage
from streetveil.models.calibration import Calibration
from streetveil.models.folder import (
    CALIBRATION_FILE,
    DEFAULT_SENSITIVITY,
    SENSITIVITIES,
    ModelFolder,
    write_description,
)
from streetveil.pipelines.scoring import Scoring, list_stills, sources_of
from streetveil.protos.records_pb2 import STATUS_SKIPPED
from streetveil.storage.atomic import writing_text
from streetveil.storage.journal import Entry
from streetveil.storage.listing import path_of
from streetveil.storage.places import AnyPath, check_new, make_folder

GATES, GATE_MARGIN = (0.01, 0.005, 0.002), 10
"""A few thousand detections can't show a loss under 1 in 10,000, so a gate must lose none at so many times itself."""

_PROBABILITY_FLOOR_DIVISOR = 20
_MAX_GATE_LOSS_RATE = 1e-4


def calibrate(
    labels: LabelSets,
    area_inputs: Sequence[AnyPath],
    out: Path,
    scoring: Scoring,
    cost_ratio: float,
    area_budget: float,
) -> Entry:
    """The settings' classes share the budget. A class with too few labels keeps its thresholds."""
    settings, folder = scoring.settings, scoring.settings.folder
    _check(labels.images, out, folder.path, cost_ratio, area_budget)
    if "head" in settings.policy.thresholds:
        raise UsageError("heads take the threshold of faces; calibrate face")
    listed = list_stills(area_inputs, [scoring.work.root]) if area_inputs else []
    unlabelled = [LabelledImage("", None, path=path_of(source)) for source in listed if source.status != STATUS_SKIPPED]
    if area_inputs and not unlabelled:
        raise UsageError("--area-images names no image")
    counts = Counter(image.labels[row].kind for image in labels.images for row in np.flatnonzero(counted(image)))
    kinds = [kind for kind in DETECTED_KINDS if counts[kind] >= calibrating.LEAST_OBJECTS]
    if not kinds:
        raise UsageError(f"calibration needs at least {calibrating.LEAST_OBJECTS} labels of a class, 8 px wide or more")
    model = settings.model_choice(len(labels.images))
    if folder.calibration or folder.find_network("float32", "verifier"):
        folder = _fit_calibration(labels.images, kinds, model, scoring)
    scale = _get_score_scale(folder)
    ungated = model.tuned(dict.fromkeys(DETECTED_KINDS, scale.min_curve_score), 0, folder.calibration)
    outcomes = Outcomes(_run_scorer(ScoreModel(labels.images, DETECTED_KINDS, bool(unlabelled)), ungated, scoring))
    fleet = Outcomes(_run_scorer(ScoreModel(unlabelled, DETECTED_KINDS), ungated, scoring)) if unlabelled else outcomes

    observed = {kind: calibrating.probabilities(outcomes, kind) for kind in kinds}
    chances = {kind: LEVEL_SCORES if folder.calibration else observed[kind] for kind in kinds}
    misses = {kind: outcomes.miss_curve(kind) for kind in kinds}
    cost_levels = {kind: calibrating.cost_ratio_level(chances[kind], cost_ratio, scale) for kind in kinds}
    starts = {kind: level for kind, level in cost_levels.items() if kind in settings.policy.thresholds}
    fixed = {kind: folder.act[kind] for kind in settings.policy.thresholds if kind not in kinds}
    act = {**folder.act, **{kind: calibrating.covering_threshold(misses[kind], scale) for kind in kinds}}
    act |= calibrating.within_budget(starts, misses, fleet, area_budget, fixed)
    propagate = {**folder.propagate, **{kind: calibrating.choose_propagate(chances[kind], scale) for kind in kinds}}
    folder = _update_presets(replace(folder, act=act, propagate=propagate), kinds)
    floor = {**folder.floor, **{kind: _choose_floor(folder, kind, starts.get(kind)) for kind in kinds}}
    chosen = {kind: act[kind] for kind in settings.policy.thresholds}
    gate, trials = _gate([*labels.images, *unlabelled], chosen, ungated, scoring)

    evidence = {
        "format_version": 1,
        "images": len(outcomes.images),
        "area_images": len(fleet.images),
        "precision": ungated.load().finder.detector.network.precision,
        "cost_ratio": cost_ratio,
        "area_budget": area_budget,
        "area": round(fleet.area(chosen), 6),
        "gate": {"threshold": gate, "trials": trials},
        "classes": {
            kind: {
                "objects": len(outcomes.objects(kind)),
                "cost_ratio_threshold": float(LEVEL_SCORES[cost_levels[kind]]),
                "act": act[kind],
                **{sensitivity: thresholds[kind] for sensitivity, thresholds in folder.presets.items()},
                "floor": floor[kind],
                "propagate": propagate[kind],
                "miss_rate": round(misses[kind][level_of(act[kind])], 5),
                "curve": _curve(observed[kind].tolist(), misses[kind].tolist(), fleet, kind, scale),
            }
            for kind in kinds
        },
        "notes": labels.notes
        + [f"{kind} has too few labels, and is unchanged." for kind in DETECTED_KINDS if kind not in kinds],
    }
    if not _is_same(out, folder.path):
        make_folder(out)
        for file in filter(Path.is_file, folder.path.iterdir()):
            shutil.copyfile(file, out / file.name)
    with writing_text(out / CALIBRATION_FILE) as stream:
        stream.write(json.dumps(evidence) + "\n")
    write_description(replace(folder, path=out, floor=floor, gate=gate))
    return evidence


def _check(images: Sequence[LabelledImage], out: Path, model: Path, cost_ratio: float, area_budget: float) -> None:
    if not (cost_ratio > 0 and 0 < area_budget <= 1):
        raise UsageError("the cost ratio must be above 0, and the area budget a share like 0.005 or 0.5%")
    for image in images:
        if image.attributes.get(SPLIT) in ("test", "train"):
            raise UsageError(
                f"{image.name} is of the {image.attributes[SPLIT]} split; calibrate on the calibration split"
            )
    if not _is_same(out, model):
        check_new(out, "a calibrated copy")


def _is_same(one: Path, other: Path) -> bool:
    return one.resolve() == other.resolve()


def _run_scorer(
    scorer: ScoreModel | MatchDetections, model: ModelChoice, scoring: Scoring
) -> list[tuple[LabelledImage, Entry]]:
    entries = scoring.run(sources_of(scorer.images), scorer, model)
    if scoring.failures:
        raise UsageError("{}: {}; nothing was calibrated".format(*scoring.failures[0]))
    return list(zip(scorer.images, entries.values(), strict=True))


def _fit_calibration(
    images: Sequence[LabelledImage], kinds: Sequence[str], model: ModelChoice, scoring: Scoring
) -> ModelFolder:
    """Returns `model`'s directory with `kinds` refitted. The result does not depend on their earlier weights."""
    floors = dict.fromkeys(DETECTED_KINDS, calibrating.PROBABILITY_SCALE.min_curve_score)
    exhaustive = replace(model.tuned(floors, 0, PRIOR_CALIBRATION), crops_per_megapixel=math.inf)
    matched = _run_scorer(MatchDetections(images, DETECTED_KINDS), exhaustive, scoring)
    directory = model.folder if model.folder.calibration else _convert_to_probabilities(model.folder)
    fitted = {kind: fit_class_calibration(matched, kind) for kind in kinds}
    return replace(
        directory, calibration=Calibration({**(directory.calibration or PRIOR_CALIBRATION).classes, **fitted})
    )


def _convert_to_probabilities(directory: ModelFolder) -> ModelFolder:
    """Maps thresholds on detector scores through PRIOR_CALIBRATION, so that they select the same detections."""

    def convert_scores(scores: Mapping[str, float]) -> dict[str, float]:
        logits = PRIOR_CALIBRATION.temperature * compute_logits(np.array(list(scores.values())))
        return dict(zip(scores, compute_sigmoid(logits).tolist(), strict=True))

    act, floor, propagate = map(convert_scores, (directory.act, directory.floor, directory.propagate))
    return replace(directory, act=act, floor=floor, propagate=propagate, presets={})


def _get_score_scale(directory: ModelFolder) -> calibrating.ScoreScale:
    return calibrating.PROBABILITY_SCALE if directory.calibration else calibrating.DETECTOR_SCALE


def _update_presets(directory: ModelFolder, kinds: Sequence[str]) -> ModelFolder:
    """Derives the low and high thresholds of `kinds` from their `act`. Other classes keep theirs."""
    derived = replace(directory, presets={})
    presets = {
        name: {**directory.get_thresholds(name), **{kind: derived.get_thresholds(name)[kind] for kind in kinds}}
        for name in SENSITIVITIES
        if name != DEFAULT_SENSITIVITY
    }
    return replace(directory, presets=presets)


def _choose_floor(directory: ModelFolder, kind: str, cost_level: int | None) -> float:
    """`cost_level` is None for a class that is not redacted, whose faint candidates no other view promotes."""
    scale, act = _get_score_scale(directory), directory.act[kind]
    if not directory.calibration:
        return calibrating.choose_floor(1 if cost_level is None else LEVEL_SCORES[cost_level], act, scale)
    # Under the high preset, so that changing the sensitivity reuses stored detections.
    max_score = directory.presets["high"][kind] if cost_level is None else act / _PROBABILITY_FLOOR_DIVISOR
    return calibrating.choose_floor(1, max_score, scale)


def _gate(
    images: Sequence[LabelledImage], act: Mapping[str, float], ungated: ModelChoice, scoring: Scoring
) -> tuple[float, list[Entry]]:
    """A detection is lost if the gated detector leaves it showing even with its faintest candidates.

    Most weak detections are false, so where scores are probabilities each lost one counts by its probability.
    """
    acting, trials = replace(scoring, settings=replace(scoring.settings, threshold=act)), []
    floors = dict(zip(DETECTED_KINDS, ungated.floors, strict=True))
    faintest = replace(scoring.settings.policy, thresholds={kind: floors[kind] for kind in act})
    object_count = sum(label.kind in act for image in images for label in image.labels if not label.is_ignored)
    for gate in GATES:
        scorer = ScoreShadow(ungated.tuned(floors, GATE_MARGIN * gate, ungated.folder.calibration), faintest)
        sides = [entry["model"] for entry in acting.run(sources_of(images), scorer, ungated).values()]
        lost, found = sum(len(side["alone"]) for side in sides), sum(side["detections"] for side in sides)
        trials.append({"score": round(GATE_MARGIN * gate, 4), "lost": lost, "detections": found})
        expected_loss = sum(detection["score"] for side in sides for detection in side["alone"])
        if not lost or (ungated.folder.calibration and expected_loss < _MAX_GATE_LOSS_RATE * object_count):
            return gate, trials
    return 0, trials


def _curve(
    chances: list[float], misses: list[float], fleet: Outcomes, kind: str, scale: calibrating.ScoreScale
) -> dict[str, list[float]]:
    levels = range(level_of(scale.min_curve_score), MAX_LEVEL)
    return {
        "score": LEVEL_SCORES[levels].tolist(),
        "probability": [round(chances[level], 5) for level in levels],
        "miss_rate": [round(misses[level], 5) for level in levels],
        "area": [round(fleet.area({kind: LEVEL_SCORES[level]}), 6) for level in levels],
    }
