"""The logistic model that maps a candidate's detector score, verifier score and box size to a probability."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import UsageError
from streetveil.geometry.boxes import sides
from streetveil.geometry.candidates import Candidates, compute_logits
from streetveil.kinds import DETECTED_KINDS

SMALL_SIDES_PX, LARGE_SIDES_PX = (6, 16), (64, 512)
"""The ranges of a box's long side over which the `small` and `large` features vary."""


class Weights(NamedTuple):
    """Coefficients of the probability's logit, in the column order of `compute_features`."""

    bias: float
    detector: float
    verifier: float = 0
    small: float = 0
    large: float = 0


class ClassCalibration(NamedTuple):
    unverified: Weights
    verified: Weights | None = None
    """None for a class that the verifier does not score."""


@dataclass(frozen=True)
class Calibration:
    classes: Mapping[str, ClassCalibration]
    """Has every class of DETECTED_KINDS."""

    @property
    def temperature(self) -> float:
        """How many times more widely the probabilities' logits spread than the detector's."""
        return self.classes["face"].unverified.detector

    def predict_logits(self, candidates: Candidates) -> NDArray[np.float64]:
        """Uses the `verified` weights for rows that have a verifier score, and `unverified` for the others."""
        table = np.array([(one.unverified, one.verified or one.unverified) for one in self._list_classes()])
        weights = table[candidates.kinds, np.isfinite(candidates.verifier_scores).astype(np.intp)]
        return np.asarray((weights * compute_features(candidates)).sum(1))

    def compute_detector_scores(self, probabilities: tuple[float, ...]) -> NDArray[np.float64]:
        """Returns, per class, the detector score at which an unverified mid-sized box has the given probability."""
        biases, slopes = np.array([one.unverified[:2] for one in self._list_classes()]).T
        return np.asarray(1 / (1 + np.exp((biases - compute_logits(np.array(probabilities))) / slopes)))

    def serialise(self) -> dict[str, Any]:
        return {
            class_name: {stage: weights._asdict() for stage, weights in one._asdict().items() if weights}
            for class_name, one in self.classes.items()
        }

    def _list_classes(self) -> list[ClassCalibration]:
        return [self.classes[class_name] for class_name in DETECTED_KINDS]


def parse_calibration(fields: Any) -> Calibration:
    """Reads the "calibration" object of model.json. Raises KeyError, TypeError or ValueError if it is malformed."""
    return Calibration(
        {
            class_name: ClassCalibration(
                **{stage: _parse_weights(one) for stage, one in dict(fields[class_name]).items()}
            )
            for class_name in DETECTED_KINDS
        }
    )


def compute_features(candidates: Candidates) -> NDArray[np.float64]:
    """Returns (n, 5): 1, the detector's logit, the verifier's logit or 0, and octaves under 16 px and over 64 px."""
    long_sides = sides(candidates.boxes).max(1)
    return np.column_stack(
        [
            np.ones(len(candidates)),
            compute_logits(candidates.detector_scores),
            np.nan_to_num(compute_logits(candidates.verifier_scores)),
            np.log2(SMALL_SIDES_PX[1] / long_sides.clip(*SMALL_SIDES_PX)),
            np.log2(long_sides.clip(*LARGE_SIDES_PX) / LARGE_SIDES_PX[0]),
        ]
    )


def _parse_weights(fields: Any) -> Weights:
    weights = Weights(**{name: float(value) for name, value in dict(fields).items()})
    if not (all(map(math.isfinite, weights)) and weights.detector > 0):
        raise UsageError(f"calibration weights must be finite, with detector > 0, got {fields}")
    return weights
