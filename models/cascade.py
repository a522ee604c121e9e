"""The second stage of detection: verifies uncertain faces and plates, and turns scores into probabilities."""

import hashlib
import json
import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Indices, areas, grown, pairs_between, shared_areas
from streetveil.geometry.candidates import Candidates, compute_sigmoid
from streetveil.kinds import FACE, PLATE
from streetveil.models import runtime
from streetveil.models.calibration import Calibration
from streetveil.models.crop_network import CropNetwork
from streetveil.models.crops import Pyramid, extract_verifier_crops
from streetveil.models.folder import ModelFolder
from streetveil.models.network import Network

CASCADE_VERSION = 1
"""Increment when the same files would give other probabilities, so that stored detections are recomputed."""
MIN_DETECTOR_SCORE = 0.01
CROPS_PER_MEGAPIXEL = 14
"""The verifier's budget per megapixel of detector input. One crop costs about 0.8% of a megapixel."""

# By class. The gate and `plates.with_other_lines` need candidates this faint, whatever the probability floor.
_MAX_PROPOSAL_FLOORS = (0.05, 0.05, 0.15, 0.15)
_MIN_CROP_COUNT = 3
# The verifier moves a logit by about 2, so outside this range it rarely changes a decision.
_UNCERTAIN_LOGITS = (-7.0, 2.0)
_PIVOT_LOGIT, _PRIORITY_PER_OCTAVE = -2.5, 1.0
_CONFIDENT_DETECTOR_SCORE, _FRAGMENT_MARGIN, _MIN_FRAGMENT_OVERLAP = 0.5, 0.15, 0.8


@dataclass(frozen=True)
class Cascade:
    calibration: Calibration
    verifier: CropNetwork | None = None
    crops_per_megapixel: float = CROPS_PER_MEGAPIXEL

    def compute_digest(self) -> str:
        """Changes with everything here that changes the probabilities."""
        settings = [CASCADE_VERSION, self.calibration.serialise(), self.crops_per_megapixel]
        weights = self.verifier.path.read_bytes() if self.verifier else b""
        return hashlib.sha256(weights + json.dumps(settings, sort_keys=True).encode()).hexdigest()

    def compute_proposal_floors(self, probability_floors: tuple[float, ...]) -> tuple[float, ...]:
        """Returns, per class, the lowest detector score that can reach the probability floor."""
        scores = self.calibration.compute_detector_scores(probability_floors)
        return tuple(scores.clip(MIN_DETECTOR_SCORE, _MAX_PROPOSAL_FLOORS).tolist())

    def rescore(
        self,
        proposals: Candidates,
        pyramid: Pyramid,
        wraps: bool,
        tone_curve: NDArray[np.uint8] | None,
        detector_pixels: float,
    ) -> Candidates:
        """Returns `proposals`, less fragments of faces, with probabilities as scores and the networks' scores kept.

        Args:
            tone_curve: The lookup table that was applied to the detector's input, if any.
            detector_pixels: The detector's input area over all levels, which sets the verifier's budget.
        """
        proposals = proposals[~_find_face_fragments(proposals)]
        network_scores = np.column_stack([proposals.scores, np.full(len(proposals), np.nan)]).astype(np.float32)
        candidates = replace(proposals, network_scores=network_scores)
        logits = self.calibration.predict_logits(candidates)
        budget = _MIN_CROP_COUNT + self.crops_per_megapixel * detector_pixels / 1e6
        if self.verifier and len(rows := _select_uncertain(candidates, logits, budget)):
            crops = extract_verifier_crops(pyramid, candidates.boxes[rows], wraps)
            if tone_curve is not None:
                crops[..., :3] = tone_curve[crops[..., :3]]
            outputs = self.verifier.run(crops)[np.arange(len(rows)), candidates.kinds[rows]]
            network_scores[rows, 1] = compute_sigmoid(outputs[:, 0])
            logits[rows] = self.calibration.predict_logits(candidates[rows])
        return replace(candidates, scores=compute_sigmoid(logits))


def load_cascade(directory: ModelFolder, network: Network, threads: int = 1) -> Cascade | None:
    """Returns None for a model without a calibration. The verifier runs on the same device as `network`."""
    if not directory.calibration:
        return None
    path = directory.find_network(network.precision, "verifier")
    verifier = CropNetwork(path, threads, network.provider == runtime.CUDA) if path else None
    return Cascade(directory.calibration, verifier)


def _select_uncertain(candidates: Candidates, logits: NDArray[np.float64], budget: float) -> Indices:
    """Returns at most `budget` rows of uncertain faces and plates: large ones near the default thresholds first."""
    is_uncertain = (logits >= _UNCERTAIN_LOGITS[0]) & (logits <= _UNCERTAIN_LOGITS[1])
    rows = np.flatnonzero(is_uncertain & np.isin(candidates.kinds, (FACE, PLATE)))
    if len(rows) <= budget:
        return rows
    octaves = np.log2(areas(candidates.boxes[rows]).clip(1)) / 2
    priorities = _PRIORITY_PER_OCTAVE * octaves - np.abs(logits[rows] - _PIVOT_LOGIT)
    return rows[np.argsort(-priorities, kind="stable")[: math.floor(budget)]]


def _find_face_fragments(proposals: Candidates) -> NDArray[np.bool_]:
    """Flags each face box that lies inside the region of a confident, higher-scoring face."""
    confident = proposals[(proposals.kinds == FACE) & (proposals.scores >= _CONFIDENT_DETECTOR_SCORE)]
    regions = grown(confident.boxes, _FRAGMENT_MARGIN, 0)
    outer, inner = pairs_between(regions, confident.kinds, proposals.boxes, proposals.kinds)
    is_inside = shared_areas(regions[outer], proposals.boxes[inner]) >= _MIN_FRAGMENT_OVERLAP * areas(
        proposals.boxes[inner]
    )
    is_fragment = np.zeros(len(proposals), bool)
    is_fragment[inner[is_inside & (proposals.scores[inner] < confident.scores[outer])]] = True
    return is_fragment
