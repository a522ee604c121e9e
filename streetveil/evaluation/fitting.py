"""Fits a model's calibration by regularised logistic regression on its matched detections."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from streetveil.evaluation.matching import EXCUSED
from streetveil.evaluation.outcomes import Floats
from streetveil.evaluation.scoring import ABSENT_SCORE
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DEFAULT_KINDS, DETECTED_KINDS, KINDS
from streetveil.labels.truth import LabelledImage
from streetveil.models.calibration import Calibration, ClassCalibration, Weights, compute_features
from streetveil.storage.journal import Entry

_UNVERIFIED_PRIOR, _VERIFIED_PRIOR = Weights(0, 2.8), Weights(0, 2.2, 0.5)
PRIOR_CALIBRATION = Calibration(
    {
        kind: ClassCalibration(_UNVERIFIED_PRIOR, _VERIFIED_PRIOR if kind in DEFAULT_KINDS else None)
        for kind in DETECTED_KINDS
    }
)
"""The centre of the regulariser. The slopes are typical of networks that were trained with the focal loss."""

# Standard deviations. They keep a few easy, separable labels from producing extreme weights.
_PRIOR_DEVIATIONS = np.array(Weights(bias=1, detector=0.3, verifier=0.15, small=0.5, large=0.5))
_MIN_DETECTOR_WEIGHT = 0.1
_ENTRY_COLUMNS = ("boxes", "network_scores", "kinds", "matches")


def fit_class_calibration(matched: Sequence[tuple[LabelledImage, Entry]], kind: str) -> ClassCalibration:
    """Fits `kind` on the `match_detections` entries of the images in which it was labelled."""
    rows = [
        [*box, *network_scores, match >= 0, image.weight]
        for image, entry in matched
        if kind in image.sought
        for box, network_scores, class_id, match in zip(*(entry[name] for name in _ENTRY_COLUMNS), strict=True)
        if KINDS[class_id] == kind and match != EXCUSED
    ]
    if not rows:
        return PRIOR_CALIBRATION.classes[kind]
    table = np.array(rows, np.float64)
    network_scores = np.where(table[:, 4:6] == ABSENT_SCORE, np.nan, table[:, 4:6]).astype(np.float32)
    candidates = Candidates(table[:, :4], table[:, 4], np.zeros(len(table), np.intp), network_scores=network_scores)
    # Normalised, so that sampling weights do not inflate the evidence against the prior.
    columns = compute_features(candidates), table[:, 6], table[:, 7] / table[:, 7].mean()
    # Label sets of other classes rarely span the sizes that occur in use, so their size weights stay 0.
    free_weights = ["bias", "detector", *(("small", "large") if kind == "face" else ())]
    unverified = _fit_weights(*columns, _UNVERIFIED_PRIOR, free_weights)
    if not (is_verified := np.isfinite(candidates.verifier_scores)).any():
        return ClassCalibration(unverified)
    features, is_object, sample_weights = (column[is_verified] for column in columns)
    verified = _fit_weights(features, is_object, sample_weights, _VERIFIED_PRIOR, [*free_weights, "verifier"])
    return ClassCalibration(unverified, verified)


def _fit_weights(
    features: Floats, is_object: Floats, sample_weights: Floats, prior: Weights, free_weights: list[str]
) -> Weights:
    """Returns the maximum a posteriori weights. Those not named in `free_weights` keep their value in `prior`."""

    def compute_loss(weights: Floats) -> tuple[float, Floats]:
        logits, offsets = features @ weights, (weights - prior) / _PRIOR_DEVIATIONS
        loss = sample_weights @ (np.logaddexp(0, logits) - is_object * logits) + offsets @ offsets / 2
        return loss, features.T @ (sample_weights * (expit(logits) - is_object)) + offsets / _PRIOR_DEVIATIONS

    lower_bounds = {"detector": _MIN_DETECTOR_WEIGHT, "verifier": 0}
    bounds = [
        (lower_bounds.get(name), None) if name in free_weights else (value, value)
        for name, value in prior._asdict().items()
    ]
    result = minimize(compute_loss, np.array(prior, np.float64), jac=True, bounds=bounds, method="L-BFGS-B")
    return Weights(*result.x.round(3).tolist())
