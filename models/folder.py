"""A model folder: the networks, and the thresholds that belong to their scores."""

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from streetveil.errors import UsageError, cause_of
from streetveil.kinds import DETECTED_KINDS, KINDS
from streetveil.models import remote
from streetveil.models.calibration import Calibration, parse_calibration
from streetveil.storage.atomic import writing_text

BUNDLED = Path(__file__).with_name("weights")
FORMAT_VERSION = 2
"""Version 2 has a "calibration", which makes thresholds probabilities. A model without one is written as version 1."""
NETWORK_FILES = {"float32": "detector.onnx", "int8": "detector.int8.onnx"}
MASKS_FILE, CALIBRATION_FILE = "masks.onnx", "calibration.json"
CROP_NETWORKS = ("verifier",)
LARGE_CLASSIFIER_HEAD = "large_classifier_head"
"""Its checkpoint is also the file that inference reads."""
CHECKPOINT_FILES = {"detector": "checkpoint.safetensors"} | {
    network: f"{network}.safetensors" for network in ("masks", LARGE_CLASSIFIER_HEAD, *CROP_NETWORKS)
}
SENSITIVITIES = ("low", "normal", "high")
DEFAULT_SENSITIVITY = "normal"
MIN_PROBABILITY = 0.0001

_USUAL_PROPAGATE = 0.5
# Multiplies the odds of `act`, at the temperature of the detector's own scores.
_PRESET_ODDS_FACTORS = {"low": 1.75, "high": 1 / 1.5}


@dataclass(frozen=True)
class ModelFolder:
    path: Path
    name: str
    act: Mapping[str, float]
    """By kind, the score from which a candidate is destroyed. Heads have the thresholds of faces."""
    floor: Mapping[str, float]
    """By kind, the score from which a candidate is stored."""
    propagate: Mapping[str, float]
    """By kind, the score from which a sighting is carried into other views."""
    gate: float
    """The gate score from which an area is examined at native size."""
    calibration: Calibration | None = None
    """With one, `act`, `floor`, `propagate` and `presets` are probabilities."""
    presets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """Replacements for `act`, by sensitivity and kind. One that is absent is derived from `act`."""

    @property
    def score_temperature(self) -> float:
        return self.calibration.temperature if self.calibration else 1

    def get_thresholds(self, sensitivity: str) -> Mapping[str, float]:
        """Returns the threshold of each kind for one of SENSITIVITIES."""
        if sensitivity == DEFAULT_SENSITIVITY:
            return self.act
        if sensitivity in self.presets:
            return self.presets[sensitivity]
        factor = _PRESET_ODDS_FACTORS[sensitivity] ** self.score_temperature
        return {kind: _scale_odds(score, factor) for kind, score in self.act.items()}

    def __getstate__(self) -> dict[str, Any]:
        """A worker has the bundled model somewhere else, and must fetch one from a bucket itself."""
        is_bundled = self.path.is_relative_to(BUNDLED)
        return vars(self) | {
            "path": self.path.relative_to(BUNDLED) if is_bundled else remote.origins.get(self.path, self.path)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        path = state["path"]
        vars(self).update(state, path=remote.local_folder(path) if isinstance(path, str) else BUNDLED / path)

    def network_path(self, precision: str, network: str = "detector") -> Path:
        """The float16 graph is derived from the float32 file when it is loaded."""
        file_name = NETWORK_FILES["float32" if precision == "float16" else precision]
        return self.path / file_name.replace("detector", network)

    def find_network(self, precision: str, network: str) -> Path | None:
        """Returns the file of `network` at `precision`, else its float32 file, else None."""
        return next(filter(Path.exists, (self.network_path(one, network) for one in (precision, "float32"))), None)

    @property
    def masks_path(self) -> Path:
        """Masks don't depend on which detector gave the box, so the bundled network serves a folder that has none."""
        return (self.path if (self.path / MASKS_FILE).exists() else BUNDLED) / MASKS_FILE

    @property
    def large_classifier_head_path(self) -> Path:
        """The bundled head serves a directory that has none."""
        path = self.path / CHECKPOINT_FILES[LARGE_CLASSIFIER_HEAD]
        return path if path.exists() else BUNDLED / path.name

    def digest(self, precision: str, *settings: object) -> str:
        """Changes with the network, the gate and any other settings that change the candidates."""
        network = hashlib.sha256(self.network_path(precision).read_bytes())
        network.update(repr((self.gate, *settings)).encode())
        return network.hexdigest()[:12]


def open_model_folder(path: Path = BUNDLED) -> ModelFolder:
    described = path / "model.json"
    try:
        fields = json.loads(described.read_bytes())
        if int(fields["format_version"]) > FORMAT_VERSION:
            raise UsageError("written by a newer streetveil; upgrade to use it")
        scores = fields["thresholds"]
        usual = dict.fromkeys(DETECTED_KINDS, _USUAL_PROPAGATE)
        act, floor, propagate = (
            _parse_class_scores(stated)
            for stated in (scores["act"], scores["floor"], usual | dict(scores.get("propagate", {})))
        )
        calibration = parse_calibration(fields["calibration"]) if "calibration" in fields else None
        presets = {name: _parse_class_scores(scores[name]) for name in _PRESET_ODDS_FACTORS if name in scores}
        folder = ModelFolder(path, fields["name"], act, floor, propagate, float(scores["gate"]), calibration, presets)
        check_name(folder.name)
        in_order = (0 < floor[kind] < act[kind] <= 1 and 0 < propagate[kind] <= 1 for kind in KINDS)
        if not (0 <= folder.gate < 1 and all(in_order)):
            raise UsageError("thresholds must lie between 0 and 1, with each floor under its act")
        low, high = (folder.get_thresholds(sensitivity) for sensitivity in _PRESET_ODDS_FACTORS)
        if unordered := [kind for kind in DETECTED_KINDS if not 0 < high[kind] <= act[kind] <= low[kind] <= 1]:
            raise UsageError(f"thresholds must satisfy 0 < high <= act <= low <= 1, unlike those of {unordered[0]}")
    except KeyError as error:
        raise UsageError(f"{described}: {error} is missing") from error
    except (OSError, UsageError) as error:
        raise UsageError(f"{described}: {cause_of(error)}") from error
    except (TypeError, ValueError) as error:
        raise UsageError(f"{described}: not a model description: {error}") from error
    return folder


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,63}", name):
        raise UsageError(f"a model's name takes up to 64 letters, digits, dots and hyphens, unlike {name!r}")


def write_description(folder: ModelFolder) -> None:
    by_role = {"act": folder.act, "floor": folder.floor, "propagate": folder.propagate, **folder.presets}
    thresholds = {role: {kind: scores[kind] for kind in DETECTED_KINDS} for role, scores in by_role.items()}
    described = {"format_version": 1, "name": folder.name, "thresholds": thresholds | {"gate": folder.gate}}
    if folder.calibration:
        described |= {"format_version": FORMAT_VERSION, "calibration": folder.calibration.serialise()}
    with writing_text(folder.path / "model.json") as stream:
        stream.write(json.dumps(described, indent=2) + "\n")


def _parse_class_scores(scores: Mapping[str, Any]) -> dict[str, float]:
    return {kind: float(scores["face" if kind == "head" else kind]) for kind in KINDS}


def _scale_odds(score: float, factor: float) -> float:
    """Rounds to two significant digits, without passing `score` or MIN_PROBABILITY."""
    scaled = float(f"{score * factor / (score * factor + 1 - score):.2g}")
    return max(scaled, score) if factor > 1 else min(max(scaled, MIN_PROBABILITY), score)
