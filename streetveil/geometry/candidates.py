"""Scored boxes, held as columns so that thousands cost little."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.outlines import Outlined

_SCORE_EPSILON = 1e-7


@dataclass(frozen=True)
class Candidates(Outlined):
    boxes: NDArray[np.floating[Any]]
    """(n, 4): left, top, right, bottom."""
    scores: NDArray[np.floating[Any]]
    kinds: NDArray[np.intp]
    """Indices into KINDS."""
    network_scores: NDArray[np.float32] = field(default=None, kw_only=True)  # type: ignore[arg-type]
    """(n, 2): the detector's and the verifier's score where `scores` is a calibrated probability; otherwise NaN."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network_scores is None:
            object.__setattr__(self, "network_scores", np.full((len(self.boxes), 2), np.nan, np.float32))

    @property
    def detector_scores(self) -> NDArray[np.float32]:
        """The detector's own scores, whether or not `scores` is calibrated."""
        return np.where(np.isnan(self.network_scores[:, 0]), self.scores, self.network_scores[:, 0]).astype(np.float32)

    @property
    def verifier_scores(self) -> NDArray[np.float32]:
        """NaN for a candidate that was not verified."""
        return self.network_scores[:, 1]

    def with_boxes(self, boxes: NDArray[np.floating[Any]]) -> Self:
        """Outlines move and stretch with their boxes."""
        return replace(self, boxes=boxes)

    @staticmethod
    def join(parts: Sequence[Candidates]) -> Candidates:
        return Candidates.stacked([_NONE, *parts])


def compute_logits(scores: NDArray[np.floating[Any]]) -> NDArray[np.float64]:
    """Finite for scores of 0 and 1; NaN stays NaN."""
    clipped = scores.astype(np.float64).clip(_SCORE_EPSILON, 1 - _SCORE_EPSILON)
    return np.asarray(np.log(clipped / (1 - clipped)))


def compute_sigmoid(logits: NDArray[np.floating[Any]]) -> NDArray[np.float32]:
    return np.asarray(np.exp(-np.logaddexp(0, -logits)), np.float32)


_NONE = Candidates(np.empty((0, 4)), np.empty(0, np.float32), np.empty(0, np.intp))
