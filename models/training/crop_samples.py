"""Draws labelled batches for the crop networks. A batch depends only on the seed and the step."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, areas, centres, shared_areas, sides
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DETECTED_KINDS
from streetveil.labels.truth import LabelledImage
from streetveil.models.crops import MIN_BOX_SIDE_PX, build_pyramid
from streetveil.models.detector import Detector
from streetveil.models.folder import ModelFolder
from streetveil.models.network import Network
from streetveil.models.training.crop_specs import CROP_NETWORK_SPECS
from streetveil.models.training.crops import Crop
from streetveil.models.training.sampling import Sampler

UNKNOWN = -1
"""The target of a candidate about which the labels say nothing."""

_VIEW_PX, _CROPS_PER_TARGET = 320, 4
_MIN_DETECTOR_SCORE = 0.04
_MIN_POSITIVE_IOU, _MAX_NEGATIVE_IOU, _MAX_NEGATIVE_OVERLAP = 0.35, 0.08, 0.4
_BOX_JITTER = 0.06


class CandidateBatch(NamedTuple):
    crops: NDArray[np.uint8]
    class_ids: Indices
    targets: NDArray[np.float32]
    """1, 0 or UNKNOWN."""
    box_corrections: NDArray[np.float32]
    """dx, dy, log width and log height, from the candidate to its label. Valid where the target is 1."""


class CandidateSampler:
    """Runs the detector on augmented views, so that a network learns from the errors that it has to correct."""

    def __init__(
        self, images: Sequence[LabelledImage], network: str, model: ModelFolder, batch_size: int, seed: int
    ) -> None:
        self._views = Sampler(images, _VIEW_PX, 1, seed)
        self._network, self._model, self._batch_size, self._seed = network, model, batch_size, seed

    @functools.cached_property
    def _detector(self) -> Detector:
        """Opened on first use, because a session cannot be pickled for a loader process."""
        return Detector(Network(self._model, allows_cuda=False), (_MIN_DETECTOR_SCORE,) * len(DETECTED_KINDS), gate=0)

    def __getitem__(self, step: int) -> CandidateBatch:
        random, parts = np.random.default_rng([self._seed, step]), list[CandidateBatch]()
        while sum(len(part.crops) for part in parts) < self._batch_size:
            parts.append(self._sample_view(self._views.draw_crop(random), random))
        return CandidateBatch(*(np.concatenate(column)[: self._batch_size] for column in zip(*parts, strict=True)))

    def _sample_view(self, view: Crop, random: Generator) -> CandidateBatch:
        spec = CROP_NETWORK_SPECS[self._network]
        # Labels supply the positives that the detector misses. The random box keeps an empty view from giving nothing.
        corner, side_px = random.uniform(0, _VIEW_PX / 2, 2), random.uniform(8, _VIEW_PX / 2)
        boxes = np.vstack([view.boxes[view.is_learnt], np.r_[corner, corner + side_px]])
        class_ids = np.r_[view.kinds[view.is_learnt], random.choice(spec.class_ids)]
        extra = Candidates(boxes, np.full(len(boxes), _MIN_DETECTOR_SCORE, np.float32), class_ids)
        detected = self._detector(view.rgb).candidates
        candidates = Candidates.join([Candidates(detected.boxes, detected.scores, detected.kinds), extra])
        candidates = candidates[np.isin(candidates.kinds, spec.class_ids)]
        jitter = np.tile(sides(candidates.boxes), 2) * random.uniform(-_BOX_JITTER, _BOX_JITTER, (len(candidates), 4))
        candidates = candidates.with_boxes(candidates.boxes + jitter)

        targets, label_boxes = assign_targets(candidates, view)
        # Prefers the detector's errors: positives that it scores low, and other candidates that it scores high.
        errors = np.where(targets == 1, 1.2 - candidates.scores, candidates.scores)
        order = np.argsort(random.exponential(size=len(errors)) / errors)
        rows = np.concatenate([order[targets[order] == target][:_CROPS_PER_TARGET] for target in (1, 0, UNKNOWN)])
        selected = candidates[rows]
        crops = spec.extract_crops(build_pyramid(view.rgb), selected)
        return CandidateBatch(crops, selected.kinds, targets[rows], _encode_boxes(label_boxes[rows], selected.boxes))


def assign_targets(candidates: Candidates, view: Crop) -> tuple[NDArray[np.float32], Boxes]:
    """Returns each candidate's target, and the box of its label. A candidate without a label keeps its own box.

    A candidate is negative only if its class is labelled in full and it is clear of every label of that class.
    """
    boxes = candidates.boxes[:, None]
    intersections = shared_areas(boxes, view.boxes) * (candidates.kinds[:, None] == view.kinds)
    ious = intersections / (areas(boxes) + areas(view.boxes) - intersections)
    is_clear = ((ious < _MAX_NEGATIVE_IOU) & (intersections < _MAX_NEGATIVE_OVERLAP * areas(boxes))).all(1)
    targets = np.where(is_clear & ~view.unsought[candidates.kinds], 0, UNKNOWN).astype(np.float32)
    label_boxes = candidates.boxes.copy()
    if len(rows := np.flatnonzero(((ious := ious * view.is_learnt) >= _MIN_POSITIVE_IOU).any(1))):
        targets[rows], label_boxes[rows] = 1, view.boxes[ious[rows].argmax(1)]
    return targets, label_boxes


def _encode_boxes(boxes: Boxes, anchors: Boxes) -> NDArray[np.float32]:
    anchor_sides = sides(anchors).clip(MIN_BOX_SIDE_PX)
    offsets = (centres(boxes) - centres(anchors)) / anchor_sides
    return np.hstack([offsets, np.log(sides(boxes).clip(1) / anchor_sides)]).astype(np.float32)
