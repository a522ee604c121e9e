"""The two kinds of model, both answering in MegaDetector's terms."""

import functools
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from streetveil import kinds
from streetveil.errors import UsageError
from streetveil.geometry.boxes import pieces_in_picture, sides
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.settings import ModelChoice, Settings
from streetveil.models import runtime
from streetveil.models.crops import build_pyramid, extract_classifier_crops
from streetveil.models.detector import Detector
from streetveil.models.finder import Finder
from streetveil.models.folder import BUNDLED
from streetveil.models.megadetector import MegaDetector
from streetveil.models.remote import local_folder
from streetveil.screening.appearance import Appearance, encode_patch, extract_patch
from streetveil.screening.confirmation import (
    AUTO,
    THRESHOLDS,
    CandidateFeatures,
    ClassifierConfig,
    MarginCache,
    choose_classifier,
    compute_logit,
)
from streetveil.screening.rule import (
    ANIMAL,
    CONFIRMED_CONFIDENCE,
    MIN_CONFIDENCE,
    PERSON,
    USUAL_CONFIDENCE,
    VEHICLE,
    Rule,
)
from streetveil.storage.journal import Entry
from streetveil.storage.listing import absolute
from streetveil.storage.sources import digest_of_file

CATEGORIES = {ANIMAL: "animal", PERSON: "person", VEHICLE: "vehicle"}
METHOD_VERSION = 2
"""Raise it whenever the same networks would give other records, so that files are examined again."""

# Indexed by class: face, plate, person, vehicle.
_CLASS_FIELDS: list[Entry] = [{"category": PERSON, "face": True}, {}, {"category": PERSON}, {"category": VEHICLE}]
_PLATE_FLOOR, _VEHICLE_THRESHOLD = 0.999, 0.28
_loading = threading.Lock()


@dataclass(frozen=True)
class OwnSpotter:
    """The detector and the classifier. Confidences are shifted so that each threshold becomes 0.2.

    A face is a person with `face` set. A detection with `unclassified` set has the detector's confidence alone.
    """

    model: ModelChoice
    classifier: ClassifierConfig | None

    @property
    def name(self) -> str:
        return f"{self.model.load().id} with {self.classifier.name if self.classifier else 'no classifier'}"

    @property
    def method(self) -> str:
        classifier_method = self.classifier and self.classifier.method
        return f"{METHOD_VERSION} {self.name} {classifier_method} {self._detector_thresholds} {[*THRESHOLDS.values()]}"

    @functools.cached_property
    def _detector_thresholds(self) -> dict[int, float]:
        """By class. An uncalibrated model's own thresholds, which are raw scores too, apply where they are lower."""
        thresholds = {class_id: limits.detector_only for class_id, limits in THRESHOLDS.items()}
        thresholds[kinds.VEHICLE] = _VEHICLE_THRESHOLD
        if (directory := self.model.folder).path == BUNDLED or directory.calibration:
            return thresholds
        return {class_id: min(score, directory.act[kinds.KINDS[class_id]]) for class_id, score in thresholds.items()}

    def __call__(
        self, rgb: NDArray[np.uint8], wraps: bool, rule: Rule, cache: MarginCache | None = None
    ) -> list[Entry]:
        """Classifies the candidates that are large enough for `rule`, best first, until one is confirmed."""
        finder = self._build_finder()
        candidates = finder(rgb, wraps).candidates
        candidates = candidates[np.flatnonzero(candidates.kinds != kinds.PLATE)]
        candidates = candidates[np.argsort(-candidates.scores, kind="stable")]
        get_pyramid = functools.cache(lambda: build_pyramid(rgb))

        def classify(classifier: ClassifierConfig, index: int, features: CandidateFeatures) -> float:
            crop = extract_classifier_crops(get_pyramid(), candidates.boxes[[index]], candidates.kinds[[index]], wraps)
            return classifier.compute_margin(crop, features, finder.detector.network.provider == runtime.CUDA)

        size, detections, is_confirmed = {"width": rgb.shape[1], "height": rgb.shape[0]}, list[Entry](), False
        for index, detection in _convert_to_entries(candidates, rgb, wraps, _CLASS_FIELDS):
            class_id, logit = int(candidates.kinds[index]), compute_logit(candidates.scores[index])
            margin = logit - compute_logit(self._detector_thresholds[class_id])
            if class_id != kinds.VEHICLE and not is_confirmed and rule.is_large_enough(detection, size):
                bbox = tuple(detection["bbox"])
                appearance = Appearance(bbox, class_id == kinds.FACE, extract_patch(rgb, bbox))
                detection["patch"] = encode_patch(appearance.patch)
                if self.classifier:
                    compute = functools.partial(
                        classify, self.classifier, index, CandidateFeatures(class_id, logit, bbox[3])
                    )
                    margin = cache.get_or_compute(appearance, compute) if cache else compute()
                    certain_margin = logit - compute_logit(THRESHOLDS[class_id].certain)
                    margin = max(margin, certain_margin) if certain_margin >= 0 else margin
                    is_confirmed = _convert_to_confidence(margin) >= max(CONFIRMED_CONFIDENCE, rule.confidence)
            elif class_id != kinds.VEHICLE and self.classifier:
                detection["unclassified"] = True
            detections.append(detection | {"conf": _convert_to_confidence(margin)})
        return [detection for detection in detections if detection["conf"] >= MIN_CONFIDENCE]

    def _build_finder(self) -> Finder:
        """Returns a finder without the redaction cascade, since the thresholds here are of raw detector scores."""
        finder, thresholds = self.model.load().finder, self._detector_thresholds
        face_floor, person_floor = (min(THRESHOLDS[key].floor, thresholds[key]) for key in (kinds.FACE, kinds.PERSON))
        floors = (face_floor, _PLATE_FLOOR, person_floor, thresholds[kinds.VEHICLE])
        detector = Detector(finder.detector.network, floors, self.model.folder.gate)
        # Vegetation and animals often suggest a rotation, and the thresholds were chosen without that second pass.
        return replace(finder, detector=detector, estimates_orientation=False)


def _convert_to_confidence(margin: float) -> float:
    return round(0.5 + 0.5 * math.tanh((margin + compute_logit(USUAL_CONFIDENCE)) / 2), 3)


@dataclass(frozen=True)
class MegaSpotter:
    path: Path
    digest: str
    threads: int

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def method(self) -> str:
        return f"{METHOD_VERSION} {self.digest}"

    def __call__(
        self, rgb: NDArray[np.uint8], wraps: bool, rule: Rule, cache: MarginCache | None = None
    ) -> list[Entry]:
        with _loading:
            network = _mega_detector(self)
        class_fields = [{"category": category} for category in CATEGORIES]
        return [detection for _, detection in _convert_to_entries(network(rgb), rgb, False, class_fields)]


type Spotter = OwnSpotter | MegaSpotter


@functools.lru_cache(maxsize=1)
def _mega_detector(spotter: MegaSpotter) -> MegaDetector:
    return MegaDetector(local_folder(spotter.path), spotter.threads)


def open_spotter(
    model: str | None,
    workers: int,
    precision: str = "auto",
    classifier: str = AUTO,
    notify: Callable[[str], object] | None = print,
) -> Spotter:
    """See `choose_classifier` for `classifier` and `notify`. MegaDetector runs without a classifier."""
    if model and Path(model).suffix.lower() == ".pt":
        raise UsageError(
            f"{model}: export MegaDetector to ONNX with YOLOv5's export.py, or give its JSON with --detections"
        )
    if model and Path(model).suffix.lower() == ".onnx":
        if not (digest := digest_of_file(local_folder(model))):
            raise UsageError(f"{model}: no such file")
        _mega_detector(spotter := MegaSpotter(absolute(model), digest, 1))
        return spotter
    choice = Settings(model=model, precision=precision, workers=workers).model_choice(workers)
    return OwnSpotter(choice, choose_classifier(classifier, choice.folder, choice.threads, notify))


def _convert_to_entries(
    candidates: Candidates, rgb: NDArray[np.uint8], wraps: bool, class_fields: list[Entry]
) -> list[tuple[int, Entry]]:
    """Returns each candidate's index and MegaDetector entry, in order. A box across the seam gives two entries."""
    height, width = rgb.shape[:2]
    boxes, indices = pieces_in_picture(candidates.boxes, width, height, wraps)
    bboxes = (np.hstack([boxes[:, :2], sides(boxes)]) / ([width, height] * 2)).round(5).tolist()
    scores, class_ids = candidates.scores.tolist(), candidates.kinds.tolist()
    return [
        (index, class_fields[class_ids[index]] | {"conf": round(scores[index], 3), "bbox": bbox})
        for index, bbox in sorted(zip(indices.tolist(), bboxes, strict=True))
    ]
