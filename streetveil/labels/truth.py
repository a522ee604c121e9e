"""Labelled images, whatever format they came in, and the checks that every format shares."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from streetveil.errors import UsageError, printable
from streetveil.geometry.boxes import Box, Boxes, Indices
from streetveil.geometry.outlines import Outline, polygons_of
from streetveil.kinds import KINDS
from streetveil.media.limits import MAX_PIXELS

PROBABILITY, BLIND, SPLIT, RUN, CITY, CAPTURED = "sampling_probability", "blind", "split", "run", "city", "captured"
PICKED_FOR, CUT_FROM = "picked_for", "cut_from"
"""The attributes of an image that mean something here."""

type Attributes = dict[str, str]
type Polygons = tuple[tuple[float, ...], ...]
"""Each is x, y, x, y and so on."""

_NAMES = {
    "face": r"(human)?faces?",
    "plate": r"(vehicle|car)?(licen[cs]e|number|registration)?plates?|licen[cs]es?",
    "person": r"persons?|people|pedestrians?|riders?",
    "vehicle": r"vehicles?|cars?|trucks?|bus(es)?|vans?|motor(cycle|bike)s?",
    "head": r"(human|backof)?heads?(back|front|face)?",
}
_YES_OR_NO = {"true": "yes", "false": "no"}
_OVERHANG_PX = 2


@dataclass(frozen=True)
class Label:
    kind: str
    box: Box
    is_ignored: bool = False
    """Neither a miss nor a false region counts here, and nothing is learnt."""
    attributes: Attributes = field(default_factory=dict)
    polygons: Polygons = field(default=(), repr=False)
    """Its mask, if it has one."""

    @property
    def points(self) -> Outline:
        return np.array([number for polygon in self.polygons for number in polygon], np.float64).reshape(-1, 2)


@dataclass
class LabelledImage:
    name: str
    size: tuple[int, int] | None
    """Upright, if the labels state it."""
    labels: list[Label] = field(default_factory=list)
    attributes: Attributes = field(default_factory=dict)
    sought: frozenset[str] = frozenset()
    """The classes that were looked for. Of the others, nothing is known."""
    path: Path = field(default_factory=Path)

    @property
    def boxes(self) -> Boxes:
        return np.array([label.box for label in self.labels], np.float64).reshape(-1, 4)

    @property
    def kinds(self) -> Indices:
        return np.array([KINDS.index(label.kind) for label in self.labels], np.intp)

    @property
    def weight(self) -> float:
        """How many images of the whole it stands for."""
        return 1 / float(self.attributes.get(PROBABILITY, 1))

    @property
    def is_blind(self) -> bool:
        return self.attributes.get(BLIND, "no") not in ("no", "0")


@dataclass
class Reading:
    """One file of labels, as it is being read."""

    path: Path
    renames: Mapping[str, str]
    images: list[LabelledImage] = field(default_factory=list)
    other_classes: Counter[str] = field(default_factory=Counter)

    def fault(self, place: str, cause: str) -> UsageError:
        return UsageError(printable(f"{self.path}: {f'{place}: ' if place else ''}{cause}"))

    def kind_of(self, name: str) -> str | None:
        word = letters_of(name)
        return self.renames.get(word) or next((kind for kind in KINDS if re.fullmatch(_NAMES[kind], word)), None)

    def add_image(self, place: str, name: Any, size: Sequence[Any], attributes: Mapping[str, Any]) -> LabelledImage:
        if not isinstance(name, str) or not name.strip():
            raise self.fault(place, "the image has no file name")
        width, height = (round(self.number(place, "its size", side)) if side not in (None, "") else 0 for side in size)
        if min(width, height) < 0:
            raise self.fault(place, f"its size is {width} x {height}")
        image = LabelledImage(name.strip().replace("\\", "/"), (width, height) if width and height else None)
        image.attributes = attributes_of(attributes)
        if PROBABILITY in image.attributes:
            if not 0 < (chance := self.number(place, PROBABILITY, image.attributes[PROBABILITY])) <= 1:
                raise self.fault(place, f"{PROBABILITY} is {chance:g}, and must be above 0 and at most 1")
            image.attributes[PROBABILITY] = repr(chance)
        self.images.append(image)
        return image

    def add_label(
        self,
        place: str,
        image: LabelledImage,
        name: str,
        box: Box,
        attributes: Mapping[str, Any],
        polygons: Polygons = (),
    ) -> None:
        left, top, right, bottom = box
        if right < left or bottom < top:
            raise self.fault(place, f"the box {[round(side, 2) for side in box]} has a negative width or height")
        width, height = image.size or (math.inf, math.inf)
        if left > width + _OVERHANG_PX or top > height + _OVERHANG_PX or min(right, bottom) < -_OVERHANG_PX:
            raise self.fault(place, f"the box {[round(side, 2) for side in box]} lies outside {image.name}")
        if kind := self.kind_of(name):
            stated = attributes_of(attributes)
            is_ignored = any(stated.pop(flag, "no") not in ("no", "0") for flag in ("ignore", "iscrowd", "is_crowd"))
            image.labels.append(Label(kind, box, is_ignored or right == left or bottom == top, stated, polygons))
        else:
            self.other_classes[name] += 1

    def polygon(self, place: str, values: Sequence[Any]) -> tuple[float, ...]:
        if len(values) < 6 or len(values) % 2:
            raise self.fault(place, "a polygon needs three or more pairs of numbers")
        return tuple(self.number(place, "points", value) for value in values)

    def run_outlines(self, place: str, runs: Sequence[Any], line_px: Any, lines: Any) -> list[Outline]:
        """Of a mask that is given as lengths off and on by turns, line after line. Points are along, then across."""
        length, count, *steps = (int(self.number(place, "its mask", value)) for value in (line_px, lines, *runs))
        if min(length - 1, count - 1, *steps) < 0 or sum(steps) > length * count or length * count > MAX_PIXELS:
            raise self.fault(place, "its mask's run lengths don't fit its size")
        # Only the lines in use are drawn: a mask is a speck in a panorama.
        steps = steps[: len(steps) // 2 * 2] or [0, 0]
        first, steps[0] = divmod(steps[0], length)
        cells = np.repeat(np.arange(len(steps) + 1, dtype=np.uint8) % 2, [*steps, -sum(steps) % length])
        return (
            [outline + np.array([0, first]) for outline in polygons_of(cells.reshape(-1, length))]
            if cells.any()
            else []
        )

    def number(self, place: str, what: str, value: Any) -> float:
        try:
            if math.isfinite(number := float(value)) and not isinstance(value, bool):
                return number
        except TypeError, ValueError, OverflowError:
            pass
        advice = "; write decimals with a point" if isinstance(value, str) and "," in value else ""
        raise self.fault(place, f"{what} holds {str(value)[:40]!r}, which is no number{advice}")


def letters_of(name: str) -> str:
    return re.sub(r"[\W_]+", "", name.casefold())


def plain_text(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text.casefold()).split())


def attribute_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", plain_text(name))


def attributes_of(stated: Mapping[str, Any]) -> Attributes:
    """Plain values as text, in one case and spacing, so that `Night` and `night ` are one slice."""
    plain = {name: value for name, value in stated.items() if isinstance(value, str | int | float)}
    texts = {
        attribute_name(name): plain_text(re.sub(r"^(\d+)\.0$", r"\1", str(value))) for name, value in plain.items()
    }
    return {name: _YES_OR_NO.get(text, text) for name, text in texts.items() if text}


def flat(outlines: Iterable[Outline]) -> Polygons:
    return tuple(tuple(outline.ravel().tolist()) for outline in outlines)


def hull_of(coordinates: Sequence[float]) -> Box:
    """Of x, y, x, y and so on."""
    return min(coordinates[::2]), min(coordinates[1::2]), max(coordinates[::2]), max(coordinates[1::2])
