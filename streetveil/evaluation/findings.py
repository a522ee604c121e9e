"""The figures of an evaluation, as they are stored in evaluation.json."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from streetveil.evaluation.coco_map import average_precision
from streetveil.evaluation.cover import LEVEL_SCORES, MAX_LEVEL, level_of
from streetveil.evaluation.grid import FAILED, PASSED, UNPROVEN, Cell, cells_of, choose_slices, worst_of
from streetveil.evaluation.matching import FALSE
from streetveil.evaluation.outcomes import Outcomes
from streetveil.evaluation.rates import chance_of_a_miss, weighted_rate
from streetveil.storage.journal import Entry

FORMAT_VERSION = 1
CROWD = 40


def findings_of(
    outcomes: Outcomes, thresholds: Mapping[str, float], slices: Sequence[str], most: float | None
) -> Entry:
    """`thresholds` names the classes. `most` is the gate's highest miss rate."""
    kinds = [kind for kind in thresholds if outcomes.seeking(kind).any()]
    names = choose_slices([one for kind in kinds for one in outcomes.objects(kind)], slices)
    cells = {kind: cells_of(kind, outcomes.objects(kind), outcomes.images, names) for kind in kinds}
    every_cell = [cell for kind in kinds for cell in cells[kind]]
    has_miss = np.zeros(len(outcomes.images), bool)
    has_miss[[one.image for kind in kinds for one in outcomes.objects(kind) if one.is_missed]] = True
    return {
        "format_version": FORMAT_VERSION,
        "images": len(outcomes.images),
        "area": float(np.average([entry["area"] for entry in outcomes.entries], weights=outcomes.weights)),
        "images_with_a_miss": weighted_rate(has_miss, outcomes.weights, np.arange(len(has_miss)))._asdict(),
        "classes": {kind: _class_findings(outcomes, kind, thresholds[kind], cells[kind][0]) for kind in kinds},
        "cells": [_cell_entry(cell, most) for cell in every_cell],
        "gate": None if most is None else _gate(every_cell, most),
    }


def _class_findings(outcomes: Outcomes, kind: str, threshold: float, whole: Cell) -> Entry:
    objects, images = outcomes.objects(kind), outcomes.weights[outcomes.seeking(kind)].sum()
    weights, rate = np.array([one.weight for one in objects]), whole.rate.rate or 0
    found: Entry = whole.rate._asdict() | {
        "objects_an_image": float(weights.sum() / images),
        "chance_of_a_miss": chance_of_a_miss(rate, weights.sum() / images),
        "chance_of_a_miss_in_a_crowd": chance_of_a_miss(rate, CROWD),
    }
    if not outcomes.has_scores:
        return found
    scores, matches, detection_weights = outcomes.detections(kind)
    is_acted_on = scores.astype(np.float32) >= np.float32(threshold)
    levels = range(max(int(level_of(scores.min(initial=threshold))), 1), MAX_LEVEL)
    misses, falses = outcomes.miss_curve(kind), outcomes.false_curve(kind)
    return found | {
        "threshold": threshold,
        "matched_recall": float(detection_weights[is_acted_on & (matches >= 0)].sum() / weights.sum())
        if objects
        else None,
        "false_regions_an_image": float(detection_weights[is_acted_on & (matches == FALSE)].sum() / images),
        **(average_precision(outcomes, kind) if objects else {}),
        "curve": [
            {
                "threshold": float(LEVEL_SCORES[n]),
                "miss_rate": misses[n],
                "false_regions_an_image": falses[n],
                "area": outcomes.area({kind: LEVEL_SCORES[n]}),
            }
            for n in levels
            if objects
        ],
    }


def _cell_entry(cell: Cell, most: float | None) -> dict[str, Any]:
    return {
        "class": cell.kind,
        "slices": cell.slices,
        **cell.rate._asdict(),
        "verdict": None if most is None else cell.verdict(most),
    }


def _gate(cells: Sequence[Cell], most: float) -> Entry:
    verdicts, worst = [cell.verdict(most) for cell in cells], worst_of(cells, most)
    return {
        "max_miss_rate": most,
        "verdict": worst.verdict(most),
        "worst_cell": {"name": worst.name, **_cell_entry(worst, most)},
        **{verdict: verdicts.count(verdict) for verdict in (PASSED, UNPROVEN, FAILED)},
    }
