"""Describes each crop network for export, and samples the crops that calibrate its int8 ranges."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DETECTED_KINDS, FACE, PERSON, PLATE
from streetveil.labels.pictures import read_rgb
from streetveil.models.crops import (
    Pyramid,
    build_pyramid,
    extract_classifier_crops,
    extract_verifier_crops,
)
from streetveil.models.detector import Detector
from streetveil.models.folder import LARGE_CLASSIFIER_HEAD, ModelFolder
from streetveil.models.network import Network
from streetveil.models.training.architecture import VerifierNetwork
from streetveil.models.training.large_classifier_head import LargeClassifierHead

_MIN_DETECTOR_SCORE, _CROPS_PER_IMAGE = 0.1, 6


class CropNetworkSpec(NamedTuple):
    architecture: type[nn.Module]
    channel_count: int
    output_name: str
    class_ids: tuple[int, ...]
    extract_crops: Callable[[Pyramid, Candidates], NDArray[np.uint8]]


CROP_NETWORK_SPECS = {
    "verifier": CropNetworkSpec(
        VerifierNetwork,
        4,
        "outputs",
        (FACE, PLATE),
        lambda pyramid, found: extract_verifier_crops(pyramid, found.boxes),
    ),
    LARGE_CLASSIFIER_HEAD: CropNetworkSpec(
        LargeClassifierHead,
        3,
        "logits",
        (FACE, PLATE, PERSON),
        lambda pyramid, found: extract_classifier_crops(pyramid, found.boxes, found.kinds),
    ),
}
"""Has an entry for each of `folder.CROP_NETWORKS`, and one for the large classifier's head."""


def sample_crops(spec: CropNetworkSpec, directory: ModelFolder, image_paths: Sequence[Path]) -> NDArray[np.uint8]:
    """Returns crops of random detector candidates. An image without candidates contributes its central region."""
    detector = Detector(Network(directory), (_MIN_DETECTOR_SCORE,) * len(DETECTED_KINDS), directory.gate)
    random, crops = np.random.default_rng(0), []
    for rgb in map(read_rgb, image_paths):
        candidates = detector(rgb).candidates
        rows = random.permutation(np.flatnonzero(np.isin(candidates.kinds, spec.class_ids)))[:_CROPS_PER_IMAGE]
        central_box = np.array([[0.4, 0.4, 0.6, 0.6]]) * np.tile(rgb.shape[1::-1], 2)
        selected = candidates[rows] if len(rows) else Candidates(central_box, np.zeros(1), np.array([FACE]))
        crops.append(spec.extract_crops(build_pyramid(rgb), selected))
    return np.concatenate(crops)
