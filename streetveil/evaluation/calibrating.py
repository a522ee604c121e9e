"""Chooses a model's thresholds from how it did on labelled images, and keeps the evidence for each."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from streetveil.errors import UsageError
from streetveil.evaluation.cover import LEVEL_SCORES, MAX_LEVEL, level_of
from streetveil.evaluation.matching import EXCUSED
from streetveil.evaluation.outcomes import Floats, Outcomes

LEAST_OBJECTS = 20
MOST_MISSES_BOUGHT = 0.25
"""A budget that costs more of a class than this is a mistake, such as portraits given for streets."""
WHOLE_OBJECTS_COVERED = 0.95
SURE_PROBABILITY = 0.25

_HIGHEST_LEVEL = int(level_of(0.9))


class ScoreScale(NamedTuple):
    """Limits on the thresholds of one type of score."""

    floors: tuple[float, ...]
    """Ascending. A new floor invalidates all stored detections, so there are few to choose from."""
    min_curve_score: float
    min_threshold: float
    min_propagate: float

    @property
    def min_level(self) -> int:
        return int(level_of(self.min_threshold))


DETECTOR_SCALE = ScoreScale((0.02, 0.05, 0.1, 0.15), 0.02, 0.03, 0.5)
PROBABILITY_SCALE = ScoreScale((0.0002, 0.001, 0.005, 0.02), 0.001, 0.002, 0.4)


def probabilities(outcomes: Outcomes, kind: str) -> Floats:
    """At each level, the chance that a detection is a labelled object. It never falls."""
    scores, matches, weights = outcomes.detections(kind)
    counts = matches != EXCUSED
    totals, hits = (
        np.bincount(level_of(scores[counts]), part[counts], MAX_LEVEL + 1)
        for part in (weights, weights * (matches >= 0))
    )
    if not len(seen := np.flatnonzero(totals)):
        return np.zeros(MAX_LEVEL + 1)
    return np.interp(
        np.arange(MAX_LEVEL + 1), seen, isotonic_regression(hits[seen] / totals[seen], weights=totals[seen]).x
    )


def cost_ratio_level(chances: Floats, cost_ratio: float, scale: ScoreScale) -> int:
    """From here on, covering costs less than risking a miss."""
    return int(np.clip(np.searchsorted(chances, 1 / (1 + cost_ratio), "right"), scale.min_level, _HIGHEST_LEVEL))


def within_budget(
    starts: Mapping[str, int], misses: Mapping[str, Floats], fleet: Outcomes, budget: float, fixed: Mapping[str, float]
) -> dict[str, float]:
    """Raises thresholds until the grown regions fit, each time where the most area goes for the least miss rate."""
    levels = dict(starts)

    def area(chosen: Mapping[str, int]) -> float:
        return fleet.area({**fixed, **{kind: float(LEVEL_SCORES[level]) for kind, level in chosen.items()}})

    while (spent := area(levels)) > budget:
        steps = [
            (
                min(spent - area(levels | {kind: n}), spent - budget) / (misses[kind][n] - misses[kind][level] + 1e-9),
                -n,
                kind,
            )
            for kind, level in levels.items()
            for n in range(level + 1, _HIGHEST_LEVEL + 1)
            if misses[kind][n] <= misses[kind][starts[kind]] + MOST_MISSES_BOUGHT
        ]
        if not steps or max(steps)[0] <= 0:
            raise UsageError(
                f"no safe threshold keeps the regions within {budget:.2%} of these images: they take {spent:.2%}; "
                "give images like those you publish with --area-images, or raise --area-budget"
            )
        _, negated, kind = max(steps)
        levels[kind] = -negated
    return {kind: float(LEVEL_SCORES[level]) for kind, level in levels.items()}


def covering_threshold(misses: Floats, scale: ScoreScale) -> float:
    """For people and vehicles, which no budget holds."""
    levels = range(scale.min_level, _HIGHEST_LEVEL + 1)
    fitting = (level for level in levels if misses[level] <= 1 - WHOLE_OBJECTS_COVERED + 1e-12)
    return float(LEVEL_SCORES[max(fitting, default=scale.min_level)])


def choose_floor(min_useful_score: float, max_score: float, scale: ScoreScale) -> float:
    """Returns the lowest floor from `min_useful_score` up, or else the highest one under `max_score`."""
    below = [floor for floor in scale.floors if floor < max_score] or [scale.floors[0]]
    return next((floor for floor in below if floor >= min_useful_score), below[-1])


def choose_propagate(chances: Floats, scale: ScoreScale) -> float:
    """Returns a whole tenth. A false detection that is carried into other views is painted in all of them."""
    level = min(int(np.searchsorted(chances, SURE_PROBABILITY)), _HIGHEST_LEVEL)
    return max(int(LEVEL_SCORES[level] * 10 + 1e-9) / 10, scale.min_propagate)
