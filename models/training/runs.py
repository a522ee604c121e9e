"""A training run's folder: what was asked for, and how far it has come."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from streetveil.errors import UsageError, cause_of
from streetveil.labels.truth import LabelledImage
from streetveil.models.crops import CLASSIFIER_CROP_PX, VERIFIER_CROP_PX
from streetveil.models.folder import BUNDLED, CHECKPOINT_FILES, LARGE_CLASSIFIER_HEAD
from streetveil.models.prompts import CROP_PX
from streetveil.models.remote import local_folder
from streetveil.storage.atomic import writing_text

SHIPPED, SCRATCH = "shipped", "scratch"
SHIPPED_CHECKPOINTS = Path(__file__).parent
RUN_FILE, STATE_FILE, LABELS_FILE = "run.json", "state.pt", "labels.json"
FIXED_CROP_SIDES_PX = {
    "masks": CROP_PX,
    "verifier": VERIFIER_CROP_PX,
    LARGE_CLASSIFIER_HEAD: CLASSIFIER_CROP_PX,
}
"""The input side of each network other than the detector."""


@dataclass(frozen=True)
class Recipe:
    """Equal recipes in steps give equal weights, on one machine."""

    start: str
    labels_digest: str
    steps: int | None
    minutes: float | None
    batch: int
    crop_px: int
    rate: float
    seed: int
    network: str = "detector"

    def __post_init__(self) -> None:
        if self.steps and self.minutes:
            raise UsageError("give the length in steps or in minutes, not both")
        if not ((self.steps or self.minutes or 0) > 0 and self.batch > 1 and 0 < self.rate < 1 and self.seed >= 0):
            raise UsageError(
                "the length must be above 0, the batch above 1, the rate from 0 to 1 and the seed 0 or more"
            )
        if self.crop_px != (fixed_px := FIXED_CROP_SIDES_PX.get(self.network, self.crop_px)):
            raise UsageError(f"the network {self.network!r} takes crops of {fixed_px} px only; leave --crop out")
        if self.network == "detector" and (self.crop_px % 64 or not 128 <= self.crop_px <= 1024):
            raise UsageError("the crop must be a multiple of 64 px, from 128 to 1024")

    def write(self, folder: Path) -> None:
        with writing_text(folder / RUN_FILE) as stream:
            json.dump({"format_version": 1, **asdict(self)}, stream, indent=2)

    @staticmethod
    def read(folder: Path) -> Recipe:
        try:
            fields = {"network": "detector"} | json.loads((folder / RUN_FILE).read_bytes())
            return Recipe(**{name: fields[name] for name in Recipe.__annotations__})
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise UsageError(f"{folder}: not a training run: {RUN_FILE}: {cause_of(error)}") from error


def digest_of_labels(images: Sequence[LabelledImage]) -> str:
    digest = hashlib.sha256(ascii([(image.name, image.labels, sorted(image.sought)) for image in images]).encode())
    for image in images:
        digest.update(b"".join(label.points.tobytes() for label in image.labels))
    return digest.hexdigest()


def checkpoint_of(start: str, network: str) -> Path | None:
    """Returns the checkpoint of `network` in `start`. A model without that network starts from the shipped one."""
    name, model = CHECKPOINT_FILES[network], model_folder_of(start)
    is_head = network == LARGE_CLASSIFIER_HEAD
    if start == SCRATCH:
        return None
    is_absent = model != BUNDLED and not (model / (name if is_head else f"{network}.onnx")).exists()
    if start == SHIPPED or (network != "detector" and is_absent):
        return (BUNDLED if is_head else SHIPPED_CHECKPOINTS) / name
    if not (path := local_folder(start) / name).is_file():
        raise UsageError(f"{start}: no {name} is there; start from {SHIPPED}, {SCRATCH}, a model or a finished run")
    return path


def model_folder_of(start: str) -> Path:
    """The model that lends its thresholds, and whichever network is not being trained."""
    is_model = start not in (SHIPPED, SCRATCH) and (local_folder(start) / "model.json").is_file()
    return local_folder(start) if is_model else BUNDLED
