"""What the user wants destroyed, and how."""

import fnmatch
import functools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath

from streetveil.errors import UsageError
from streetveil.geometry.boxes import Box
from streetveil.kinds import KINDS
from streetveil.serialisation import JsonObject, compute_json_sha256

STYLES = ("fill", "solid", "blocks")
SHAPES = ("rounded", "box", "ellipse", "mask")
DEFAULT_SHAPE = "rounded"
DEFAULT_GROW = 0.3
GROW_RANGE = (0.15, 3.0)
LEAST_GROWTH_PX = 2
MOST_BLOCKS = 8
USUAL_HOLD_FROM = 1.0
LEAST_THRESHOLD = 0.0001
POLICY_FORMAT_VERSION = 2
"""Increment when a key of `Policy.serialise` changes meaning. Version 1 was the dataclass's `repr`."""

type Thresholds = float | str | Mapping[str, float] | None
type RegionSpec = str | Sequence[float]


@dataclass(frozen=True)
class FixedRegion:
    sides: tuple[tuple[float, bool], ...]
    """Left, top, right and bottom: each a number, and whether it is a percentage."""
    pattern: str = ""
    """The files that it is for; empty for all."""

    def applies_to(self, name: str) -> bool:
        names = (name, PurePath(name).name)
        return not self.pattern or any(self.pattern == one or fnmatch.fnmatch(one, self.pattern) for one in names)

    def box(self, width: int, height: int) -> Box:
        left, top, right, bottom = (
            number * whole / 100 if is_percentage else number
            for (number, is_percentage), whole in zip(self.sides, (width, height) * 2, strict=True)
        )
        return left, top, right, bottom

    def serialise(self) -> JsonObject:
        sides: list[list[float | str]] = [
            [float(number), "%" if is_percentage else "px"] for number, is_percentage in self.sides
        ]
        return {"files": self.pattern, "sides": sides}

    def format_sides(self) -> str:
        """Returns the stored form of `sides`, such as `0,85%,100%,100%`."""
        return ",".join(f"{number:.15g}{'%' * is_percentage}" for number, is_percentage in self.sides)

    @staticmethod
    def parse_sides(spec: str) -> FixedRegion:
        """The inverse of `format_sides`. `parse_region` validates user input."""
        return FixedRegion(tuple((float(side.removesuffix("%")), side.endswith("%")) for side in spec.split(",")))


@dataclass(frozen=True)
class Policy:
    thresholds: Mapping[str, float]
    """The kinds to destroy, each with the score from which it is."""
    grow: float = DEFAULT_GROW
    shape: str = DEFAULT_SHAPE
    style: str = "fill"
    always: tuple[FixedRegion, ...] = ()
    keep: tuple[FixedRegion, ...] = ()
    propagate: Mapping[str, float] = field(default_factory=dict)
    """By kind, the score from which a sighting is carried into other views; empty if none is."""
    camera_yaw_deg: float = 0
    blocks: int = MOST_BLOCKS
    hold_from: float = math.inf
    """The priority from which a file waits for review."""
    score_temperature: float = 1
    """The model's `score_temperature`: 1 unless its scores are calibrated probabilities."""
    withdrawn: tuple[FixedRegion, ...] = ()
    """Always-redact regions of earlier runs to remove. One without `sides` stands for all those of its files."""

    def serialise(self) -> JsonObject:
        """Returns every field under a stable key, except `hold_from` and `withdrawn`, which depend on earlier runs."""
        return {
            "format_version": POLICY_FORMAT_VERSION,
            "thresholds": {class_name: float(score) for class_name, score in self.thresholds.items()},
            "grow": float(self.grow),
            "shape": self.shape,
            "style": self.style,
            "always_redact": [region.serialise() for region in self.always],
            "keep": [region.serialise() for region in self.keep],
            "propagate": {class_name: float(score) for class_name, score in self.propagate.items()},
            "camera_yaw_deg": float(self.camera_yaw_deg),
            "blocks": int(self.blocks),
            **({"score_temperature": float(self.score_temperature)} if self.score_temperature != 1 else {}),
        }

    @functools.cached_property
    def digest(self) -> str:
        return compute_json_sha256(self.serialise())[:16]

    @property
    def links_views(self) -> bool:
        return bool(self.propagate)

    @property
    def has_calibrated_scores(self) -> bool:
        return self.score_temperature != 1

    def __post_init__(self) -> None:
        check_choice("style", self.style, STYLES)
        check_choice("shape", self.shape, SHAPES)
        if not GROW_RANGE[0] <= self.grow <= GROW_RANGE[1]:
            raise UsageError(
                f"grow is {self.grow:g}, and must be from {GROW_RANGE[0]:g} to {GROW_RANGE[1]:g}: "
                "0.3 makes each box 30% wider and taller, and a tighter box leaves edges of faces showing"
            )
        if not self.hold_from >= 0:
            raise UsageError(f"the priority to hold from is {self.hold_from:g}, and must be 0 or more")
        if self.blocks not in range(1, MOST_BLOCKS + 1):
            raise UsageError(f"blocks is {self.blocks}, and must be a whole number from 1 to {MOST_BLOCKS}")
        if not abs(self.camera_yaw_deg) <= 360:
            raise UsageError(f"camera yaw is {self.camera_yaw_deg:g}, and must be from -360 to 360 degrees")

    def check_patterns(self, names: Sequence[str]) -> None:
        """A mistyped file name must not leave its region unredacted without a word."""
        for region in (*self.always, *self.keep, *self.withdrawn):
            if region.pattern and not any(map(region.applies_to, names)):
                raise UsageError(f"a region is given for {region.pattern!r}, which matches no input file")


def check_choice(setting: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise UsageError(f"unknown {setting} {value!r}; choose from {', '.join(choices)}")


def parse_classes(classes: str | Iterable[str]) -> list[str]:
    kinds = [_kind(word) for word in _words(classes if isinstance(classes, str) else ",".join(classes))]
    if not kinds:
        raise UsageError(f"no class is chosen; choose from {', '.join(KINDS)}")
    return kinds


def parse_thresholds(
    classes: str | Iterable[str], stated: Thresholds, defaults: Mapping[str, float]
) -> dict[str, float]:
    """`classes` is like `face,plate`; `stated` is one score for all, or like `face=0.1,plate=0.4`."""
    kinds = parse_classes(classes)
    if isinstance(stated, Mapping):
        stated = ",".join(f"{kind}={score}" for kind, score in stated.items())
    thresholds = {kind: defaults[kind] for kind in KINDS if kind in kinds}
    words = _words(re.sub(r"\s*=\s*", "=", "" if stated is None else str(stated)))
    for word in sorted(words, key=lambda word: "=" in word):
        name, _, number = word.rpartition("=")
        if not LEAST_THRESHOLD <= (score := _number(number)) <= 1 or sum("=" not in word for word in words) > 1:
            raise UsageError(
                f"threshold {stated!r} must be from {LEAST_THRESHOLD:g} to 1, like 0.01 or face=0.005,plate=0.05"
            )
        if name and _kind(name) not in kinds:
            raise UsageError(f"a threshold is given for {name}, which is not among the classes")
        thresholds |= dict.fromkeys([_kind(name)] if name else kinds, score)
    return thresholds


def least_scores(stated: Thresholds) -> Thresholds:
    """For listing detections, 0 means as low as the detector goes."""
    return LEAST_THRESHOLD if 0 <= _number(str(stated)) < LEAST_THRESHOLD else stated


def parse_region(spec: RegionSpec) -> FixedRegion:
    """Reads `[FILES:]LEFT,TOP,RIGHT,BOTTOM`, in pixels or with %, or four numbers of pixels."""
    if not isinstance(spec, str | Iterable):
        raise UsageError("regions must be a list of boxes, like [(left, top, right, bottom)]")
    text = spec if isinstance(spec, str) else ",".join(map(str, spec))
    pattern, _, numbers = text.rpartition(":")
    words = _words(re.sub(r"\s+%", "%", numbers.strip(" ()[]")))
    sides = tuple((_number(word.removesuffix("%")), word.endswith("%")) for word in words)
    if len(sides) != 4 or not all(math.isfinite(number) for number, _ in sides):
        raise UsageError(f"region {text!r} must be LEFT,TOP,RIGHT,BOTTOM, like 0,2400,5760,2880 or 0,85%,100%,100%")
    if any(not is_percentage and 0 < number <= 1 for number, is_percentage in sides[2:]):
        raise UsageError(f"region {text!r} looks like fractions; give pixels, or percentages with %")
    for (start, start_unit), (stop, stop_unit) in (sides[::2], sides[1::2]):
        if start_unit == stop_unit and start >= stop:
            raise UsageError(f"region {text!r} is empty: it takes LEFT,TOP,RIGHT,BOTTOM, not a width and height")
    return FixedRegion(sides, pattern.strip())


def parse_withdrawn_region(spec: RegionSpec) -> FixedRegion:
    """Like `parse_region`, but also accepts `[FILES:]all`."""
    pattern, _, sides = spec.rpartition(":") if isinstance(spec, str) else ("", "", "")
    return FixedRegion((), pattern.strip()) if sides.strip().lower() == "all" else parse_region(spec)


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[,;\s]+", text.lower()) if word]


def _kind(word: str) -> str:
    kind = "person" if word == "people" else word.removesuffix("s")
    check_choice("class", kind if kind in KINDS else word, KINDS)
    return kind


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return math.nan
