"""What a user can set, checked once and turned into what workers need."""

import functools
import math
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from streetveil.errors import UsageError
from streetveil.kinds import DEFAULT_KINDS, DETECTED_KINDS
from streetveil.models.calibration import Calibration
from streetveil.models.cascade import CROPS_PER_MEGAPIXEL, MIN_DETECTOR_SCORE, Cascade, load_cascade
from streetveil.models.detector import METHOD_VERSION, Detector
from streetveil.models.finder import LENSES, Finder
from streetveil.models.folder import (
    BUNDLED,
    DEFAULT_SENSITIVITY,
    NETWORK_FILES,
    SENSITIVITIES,
    ModelFolder,
    open_model_folder,
)
from streetveil.models.masker import Masker
from streetveil.models.network import Network
from streetveil.models.remote import local_folder
from streetveil.poses.times import parse_offset_s
from streetveil.redaction.policy import (
    DEFAULT_GROW,
    DEFAULT_SHAPE,
    MOST_BLOCKS,
    USUAL_HOLD_FROM,
    Policy,
    RegionSpec,
    Thresholds,
    check_choice,
    parse_region,
    parse_thresholds,
    parse_withdrawn_region,
)
from streetveil.storage.places import AnyPath
from streetveil.storage.sources import stamp_of
from streetveil.video.options import DEFAULT_QUALITY, VideoOptions, parse_options

_WORKER_BYTES = 2**30
_loading = threading.Lock()


class LoadedModel(NamedTuple):
    finder: Finder
    id: str

    def describe(self) -> str:
        return f"{self.id} on {self.finder.detector.network.provider}"


@dataclass(frozen=True)
class ModelChoice:
    """Travels to workers in place of a session."""

    folder: ModelFolder = field(compare=False)
    precision: str
    floors: tuple[float, ...]
    threads: int
    stamps: tuple[str, ...]
    """Make a folder that was edited a different choice."""
    lens: str = "auto"
    finds_masks: bool = False
    finds_heads: bool = False
    finds_silhouettes: bool = False
    crops_per_megapixel: float = CROPS_PER_MEGAPIXEL
    allows_cuda: bool = True

    def tuned(self, floors: Mapping[str, float], gate: float, calibration: Calibration | None = None) -> ModelChoice:
        folder = replace(self.folder, gate=gate, calibration=calibration or self.folder.calibration)
        stamps = (*self.stamps, f"gate {gate} {folder.calibration}")
        return replace(self, folder=folder, floors=tuple(floors[kind] for kind in DETECTED_KINDS), stamps=stamps)

    def load(self) -> LoadedModel:
        """One session a process, shared by its threads."""
        with _loading:
            return _load(self)


@functools.lru_cache(maxsize=4)
def _network(choice: ModelChoice) -> Network:
    return Network(choice.folder, choice.precision, choice.threads, choice.allows_cuda)


@functools.lru_cache(maxsize=4)
def _load_cascade(choice: ModelChoice) -> Cascade | None:
    return load_cascade(choice.folder, _network(choice), choice.threads)


@functools.lru_cache(maxsize=16)
def _load(choice: ModelChoice) -> LoadedModel:
    """Choices that differ only in how the network is used share its session."""
    folder = choice.folder
    session_key = ModelChoice(
        folder, choice.precision, (), choice.threads, choice.stamps, allows_cuda=choice.allows_cuda
    )
    network, cascade = _network(session_key), _load_cascade(session_key)
    cascade = cascade and replace(cascade, crops_per_megapixel=choice.crops_per_megapixel)
    floors = choice.floors if cascade else tuple(max(floor, MIN_DETECTOR_SCORE) for floor in choice.floors)
    masker = None
    if choice.finds_masks:
        masker = Masker(folder, choice.finds_heads, choice.threads, choice.finds_silhouettes)
    settings = [*floors, METHOD_VERSION, choice.lens, masker and masker.digest]
    digest = folder.digest(network.precision, *settings, *([cascade.compute_digest()] if cascade else []))
    finder = Finder(Detector(network, floors, folder.gate, cascade), masker, choice.lens)
    return LoadedModel(finder, f"{folder.name}.{network.precision}.{digest}")


@dataclass(frozen=True)
class Settings:
    """The keyword arguments of the Python calls, and the options of the command line."""

    classes: str | Iterable[str] = DEFAULT_KINDS
    threshold: Thresholds = None
    grow: float = DEFAULT_GROW
    shape: str = DEFAULT_SHAPE
    style: str = "fill"
    always_redact: Sequence[RegionSpec] = ()
    keep: Sequence[RegionSpec] = ()
    poses: AnyPath | Sequence[AnyPath] = ()
    clock_offset: float | str | None = None
    camera_yaw: float = 0
    single_view: bool = False
    every: int = 1
    start: float | str | None = None
    end: float | str | None = None
    mute: bool = False
    quality: int | str = DEFAULT_QUALITY
    encoder: str = "auto"
    blocks: int = MOST_BLOCKS
    hold_doubtful: bool = False
    hold_from: float | None = None
    lens: str = "auto"
    model: str | os.PathLike[str] | None = None
    precision: str = "auto"
    workers: int | None = None
    sensitivity: str = DEFAULT_SENSITIVITY
    """Selects the model's thresholds for the classes that `threshold` does not name."""
    withdraw_region: Sequence[RegionSpec] = ()

    def override(self, **changes: Any) -> Settings:
        """Applies the `changes` that are not None. A different sensitivity discards the inherited `threshold`."""
        changes = {name: value for name, value in changes.items() if value is not None}
        if changes.get("sensitivity", self.sensitivity) != self.sensitivity:
            changes.setdefault("threshold", None)
        return replace(self, **changes)

    @functools.cached_property
    def folder(self) -> ModelFolder:
        return open_model_folder(local_folder(self.model) if self.model else BUNDLED)

    @functools.cached_property
    def policy(self) -> Policy:
        always, keep = (
            tuple(map(parse_region, [specs] if isinstance(specs, str) else specs))
            for specs in (self.always_redact, self.keep)
        )
        check_choice("sensitivity", self.sensitivity, SENSITIVITIES)
        thresholds = parse_thresholds(self.classes, self.threshold, self.folder.get_thresholds(self.sensitivity))
        withdrawn_specs = [self.withdraw_region] if isinstance(self.withdraw_region, str) else self.withdraw_region
        propagate = {} if self.single_view else self.folder.propagate
        return Policy(
            thresholds,
            self.grow,
            self.shape,
            self.style,
            always,
            keep,
            propagate,
            self.camera_yaw,
            self.blocks,
            self.holding_from,
            self.folder.score_temperature,
            withdrawn=tuple(map(parse_withdrawn_region, withdrawn_specs)),
        )

    def describe_high_thresholds(self) -> str | None:
        """Returns a warning if a stated threshold is a probability above that of the lowest sensitivity."""
        limits = self.folder.get_thresholds(SENSITIVITIES[0])
        excessive = [kind for kind, score in self.policy.thresholds.items() if score > limits[kind]]
        if not (excessive and self.folder.calibration):
            return None
        defaults = ",".join(f"{kind}={self.folder.act[kind]:g}" for kind in excessive)
        return f"--threshold covers less than --sensitivity low: it is a probability, and the default is {defaults}."

    @functools.cached_property
    def video(self) -> VideoOptions:
        return parse_options(self.every, self.start, self.end, self.mute, self.quality, self.encoder)

    @property
    def holding_from(self) -> float:
        usual = USUAL_HOLD_FROM if self.hold_doubtful else math.inf
        return usual if self.hold_from is None else self.hold_from

    @property
    def pose_files(self) -> Sequence[AnyPath]:
        return [self.poses] if isinstance(self.poses, str | os.PathLike) else self.poses

    @property
    def clock_offset_s(self) -> float | None:
        return None if self.clock_offset is None else parse_offset_s(self.clock_offset)

    @functools.cached_property
    def worker_count(self) -> int:
        if self.workers is not None and self.workers < 1:
            raise UsageError("workers must be at least 1")
        return self.workers or _affordable_workers()

    def model_choice(self, files: int = 1) -> ModelChoice:
        """With fewer files than workers, each file's inference gets several threads."""
        check_choice("precision", self.precision, ("auto", "float16", *NETWORK_FILES))
        check_choice("lens", self.lens, LENSES)
        asked, finds_heads = self.policy.thresholds, "head" in self.policy.thresholds
        for_heads = dict.fromkeys(("face", "person"), asked.get("head", 1))
        floors = tuple(
            min(self.folder.floor[kind], asked.get(kind, 1), for_heads.get(kind, 1)) for kind in DETECTED_KINDS
        )
        stamps = tuple(f"{path} {stamp_of(path)}" for path in sorted(self.folder.path.iterdir()))
        threads, finds_masks = max(self.worker_count // max(files, 1), 1), finds_heads or self.shape == "mask"
        finds_silhouettes = self.shape == "mask" and ("person" in asked or "vehicle" in asked)
        return ModelChoice(
            self.folder, self.precision, floors, threads, stamps, self.lens, finds_masks, finds_heads, finds_silhouettes
        )


def _affordable_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    if not hasattr(os, "sysconf"):
        return cores
    return max(min(cores, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // _WORKER_BYTES), 1)
