"""Miss rates by slice and by crossing of slices, and the release gate on the worst of those cells."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streetveil.errors import UsageError
from streetveil.evaluation.outcomes import Seen
from streetveil.evaluation.rates import Rate, cluster_effect, weighted_rate
from streetveil.evaluation.slices import LIGHTS, SIZES
from streetveil.labels.truth import (
    BLIND,
    CAPTURED,
    CUT_FROM,
    PICKED_FOR,
    PROBABILITY,
    RUN,
    SPLIT,
    LabelledImage,
    attribute_name,
)

PASSED, UNPROVEN, FAILED = "passed", "unproven", "failed"
UNSTATED = "(not stated)"
MOST_VALUES, MOST_SLICES = 50, 12

_NO_SLICES = {
    PROBABILITY,
    BLIND,
    SPLIT,
    RUN,
    CAPTURED,
    "date_captured",
    CUT_FROM,
    PICKED_FOR,
    "rotation",
    "model_labelled",
}


@dataclass(frozen=True)
class Cell:
    kind: str
    slices: dict[str, str]
    rate: Rate

    @property
    def name(self) -> str:
        return ", ".join([self.kind, *(f"{name} {value}" for name, value in self.slices.items())])

    def verdict(self, most: float) -> str:
        """Only the upper bound can pass a cell, so one with too little data never does."""
        return PASSED if self.rate.high <= most else FAILED if (self.rate.rate or 0) > most else UNPROVEN


def choose_slices(objects: Sequence[Seen], asked: Sequence[str]) -> list[str]:
    """By default size, light, and each attribute that has several values, but not one for nearly every object."""
    values = defaultdict(set)
    for one in objects:
        for name, value in one.slices.items():
            values[name].add(value)
    if not asked:
        varied = (
            name for name, found in values.items() if len(found) <= MOST_VALUES and len(_values(objects, name)) > 1
        )
        return list(dict.fromkeys(["size", "light", *sorted(set(varied) - _NO_SLICES)]))[:MOST_SLICES]
    names = [attribute_name(name) for text in asked for name in text.split(",") if name.strip()]
    for name in (name for name in names if name != "class"):
        if not 0 < len(values.get(name, ())) <= MOST_VALUES:
            usable = sorted(name for name, found in values.items() if len(found) <= MOST_VALUES)
            raise UsageError(
                f"the labels have no slice {name!r} of up to {MOST_VALUES} values; choose from {', '.join(usable)}"
            )
    return [name for name in dict.fromkeys(names) if name != "class"]


def cells_of(kind: str, objects: Sequence[Seen], images: Sequence[LabelledImage], names: Sequence[str]) -> list[Cell]:
    """The whole class first. A crossing without objects is a cell too: nothing is known of it."""
    is_missed, weights = np.array([one.is_missed for one in objects], bool), np.array([one.weight for one in objects])
    # The tiles of one picture miss together, as the objects of one image do.
    clusters = np.unique(
        [images[one.image].attributes.get(CUT_FROM, f"#{one.image}") for one in objects], return_inverse=True
    )[1]
    names = [name for name in names if any(name in one.slices for one in objects)]
    values = {name: _values(objects, name) for name in names}
    cells, effect = [], cluster_effect(is_missed, weights, clusters) or 1
    for crossed in itertools.chain.from_iterable(itertools.combinations(names, count) for count in (0, 1, 2)):
        members = defaultdict(list)
        for row, one in enumerate(objects):
            members[tuple(one.slices.get(name, UNSTATED) for name in crossed)].append(row)
        for key in itertools.product(*(values[name] for name in crossed)):
            if (rows := members[key]) or UNSTATED not in key:
                rate = weighted_rate(is_missed[rows], weights[rows], clusters[rows], effect)
                cells.append(Cell(kind, dict(zip(crossed, key, strict=True)), rate))
    return cells


def worst_of(cells: Sequence[Cell], most: float) -> Cell:
    """The failed cell that most surely fails, else the one that is furthest from proven."""
    failed = [cell for cell in cells if cell.verdict(most) == FAILED]
    return max(failed, key=lambda cell: cell.rate.low) if failed else max(cells, key=lambda cell: cell.rate.high)


def _values(objects: Sequence[Seen], name: str) -> list[str]:
    order = {value: place for place, value in enumerate((*SIZES, *LIGHTS))}
    found = {one.slices.get(name, UNSTATED) for one in objects}
    return sorted(
        found, key=lambda value: (value == UNSTATED, order.get(value, -1), value.zfill(8) if value.isdigit() else value)
    )
