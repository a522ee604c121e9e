"""Scores the detector's person and face candidates with a crop classifier, best first."""

import functools
import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streetveil.kinds import FACE, PERSON
from streetveil.models import backbone
from streetveil.models.folder import ModelFolder
from streetveil.models.large_classifier import LargeClassifier
from streetveil.screening.appearance import Appearance
from streetveil.storage.sources import digest_of_file

AUTO, NONE = "auto", "none"
"""The values of `--classifier` that are not paths."""


class Thresholds(NamedTuple):
    """One class's operating point, chosen on the calibration split with `benchmarks/screening.py`."""

    floor: float
    """The detector score from which a candidate is considered."""
    detector_only: float
    """The detector score that confirms a candidate that no classifier has scored."""
    certain: float
    """The detector score that confirms a candidate whatever a classifier says."""
    small: float
    """The sum of the detector's and the classifier's logits that confirms a small candidate."""
    large: float
    """The same for a large candidate. It is lower, since false candidates that score high are nearly all small."""


THRESHOLDS = {PERSON: Thresholds(0.15, 0.25, 0.75, 1.25, -1), FACE: Thresholds(0.2, 0.3, 0.75, -1, -1)}

# A small and a large candidate's height over the image's. Thresholds are interpolated between the two.
_HEIGHT_FRACTIONS = (0.1, 0.3)
_MAX_CACHED_MARGINS = 256
_loading_lock = threading.Lock()


def compute_logit(score: float) -> float:
    score = min(max(score, 1e-6), 1 - 1e-6)
    return math.log(score / (1 - score))


class CandidateFeatures(NamedTuple):
    class_id: int
    detector_logit: float
    height_fraction: float
    """The box's height over the image's."""

    def compute_margin(self, classifier_logit: float) -> float:
        """Returns the sum of both logits minus the threshold for this class and size."""
        thresholds = THRESHOLDS[self.class_id]
        threshold = float(np.interp(self.height_fraction, _HEIGHT_FRACTIONS, (thresholds.small, thresholds.large)))
        return self.detector_logit + classifier_logit - threshold


class MarginCache:
    """Reuses a candidate's margin in later frames of a video, while its box shows the same object."""

    def __init__(self) -> None:
        self._entries = deque[tuple[Appearance, float]](maxlen=_MAX_CACHED_MARGINS)

    def get_or_compute(self, appearance: Appearance, compute: Callable[[], float]) -> float:
        for cached_appearance, cached_margin in self._entries:
            if appearance.matches(cached_appearance):
                return cached_margin
        self._entries.append((appearance, margin := compute()))
        return margin


@dataclass(frozen=True)
class ClassifierConfig:
    """Is sent to workers, which load the networks on first use."""

    model_directory: ModelFolder
    backbone_path: Path | None = None
    """None for the Hugging Face cache, which a worker on another machine fills for itself."""
    threads: int = 1

    @property
    def name(self) -> str:
        return "large classifier"

    @functools.cached_property
    def method(self) -> str:
        """Changes with anything that changes a margin."""
        return f"{backbone.SHA256} {digest_of_file(self.model_directory.large_classifier_head_path)}"

    def compute_margin(self, crop: NDArray[np.uint8], candidate: CandidateFeatures, uses_cuda: bool) -> float:
        """Returns the candidate's combined logit minus its threshold. `crop` has a batch dimension of 1."""
        head_path = self.model_directory.large_classifier_head_path
        with _loading_lock:
            network = _load_large_classifier(self.backbone_path, head_path, self.threads, uses_cuda)
        return candidate.compute_margin(float(network.run(crop)[0, candidate.class_id]))


@functools.lru_cache(maxsize=1)
def _load_large_classifier(
    backbone_path: Path | None, head_path: Path, threads: int, uses_cuda: bool
) -> LargeClassifier:
    # The launcher has announced the download already.
    path = backbone.find_local_backbone(backbone_path) if backbone_path else backbone.fetch_backbone(lambda _: None)
    return LargeClassifier(path, threads, uses_cuda, head_path)


def choose_classifier(
    option: str, model_directory: ModelFolder, threads: int, notify: Callable[[str], object] | None
) -> ClassifierConfig | None:
    """Resolves `--classifier`. Returns None for the detector alone.

    Args:
        option: `auto`, `none`, or the path of the backbone or of its directory.
        model_directory: May contain a fine-tuned head.
        threads: For each inference.
        notify: Receives the announcement of a download, and the warning about a fallback. None forbids downloads.
    """
    if option.lower() == NONE:
        return None
    if option.lower() != AUTO:
        return ClassifierConfig(model_directory, backbone.find_local_backbone(Path(option).absolute()), threads)
    try:
        backbone.fetch_backbone(notify)
    except backbone.BackboneUnavailableError as error:
        if notify:
            notify(
                f"The classifier's backbone is unavailable: {error}. Using the detector alone, which sends far more "
                f"files without people to review. To use a copy of {backbone.REPOSITORY}, pass --classifier DIR."
            )
        return None
    return ClassifierConfig(model_directory, None, threads)
