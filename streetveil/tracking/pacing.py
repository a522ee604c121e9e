"""For how many frames a track waits for its object, and covers before and after it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, areas
from streetveil.geometry.candidates import compute_logits, compute_sigmoid

_LONGEST_GAP_S, _LONGEST_LEAD_S = 1.0, 0.4
_LEAST_PATIENCE, _LEAST_LEAD = 4, 3
_PATIENCE_A_SCORE, _LEAD_A_SCORE = 10, 2
_USUAL_RATE, _RATES = 30, (10, 240)
_SMALL_PX, _MOST_TIMES = 40, 2


@dataclass(frozen=True)
class Pacing:
    """Evidence is the sum of a track's confident scores. One doubtful sighting earns little, or flecks would last.

    Small objects get longer: they fade from the detector most, and cost little area.
    """

    rate: float
    score_temperature: float = 1

    def compute_evidence(self, scores: NDArray[Any]) -> NDArray[Any]:
        """Returns `scores` on the detector's scale, on which the timeouts are defined."""
        if self.score_temperature == 1:
            return scores
        return compute_sigmoid(compute_logits(scores) / self.score_temperature)

    def patience(self, evidence: NDArray[Any], boxes: Boxes) -> NDArray[np.intp]:
        """The most frames from one sighting to the next."""
        return self._frames(_LEAST_PATIENCE, _PATIENCE_A_SCORE * evidence, _LONGEST_GAP_S, boxes) + 1

    def lead(self, evidence: NDArray[Any], boxes: Boxes) -> NDArray[np.intp]:
        """The frames covered before the first sighting and after the last."""
        return self._frames(_LEAST_LEAD, _LEAD_A_SCORE * evidence, _LONGEST_LEAD_S, boxes)

    @property
    def reach(self) -> int:
        """No sighting matters to a frame further off than this."""
        surest_speck = np.array(np.inf), np.zeros(4)
        return int(2 * self.patience(*surest_speck) + self.lead(*surest_speck))

    def _frames(self, least: int, earned: NDArray[Any], most_s: float, boxes: Boxes) -> NDArray[np.intp]:
        rate, times = np.clip(self.rate, *_RATES), np.clip(_SMALL_PX / (np.sqrt(areas(boxes)) + 1e-6), 1, _MOST_TIMES)
        frames = (least + earned) * max(rate / _USUAL_RATE, 1)
        return np.asarray(np.minimum(times * frames, np.maximum(most_s * rate, least)), np.intp)
