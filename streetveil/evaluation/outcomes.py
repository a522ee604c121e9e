"""The scored images of a run as tables: objects, detections and area."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.evaluation.cover import COVERED_FROM_SHARE, MAX_LEVEL, level_of
from streetveil.evaluation.matching import FALSE
from streetveil.evaluation.scoring import counted
from streetveil.evaluation.slices import size_of
from streetveil.kinds import KINDS
from streetveil.labels.truth import Attributes, Label, LabelledImage
from streetveil.storage.journal import Entry

type Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Seen:
    """One labelled object that counts."""

    image: int
    label: Label
    slices: Attributes
    weight: float
    covered: float
    level: int
    """The highest level at which its own class covers it."""

    @property
    def is_missed(self) -> bool:
        return self.covered < COVERED_FROM_SHARE


class Outcomes:
    def __init__(self, scored: Sequence[tuple[LabelledImage, Entry]]) -> None:
        self.images, self.entries = [image for image, _ in scored], [entry for _, entry in scored]
        self.weights = np.array([image.weight for image in self.images])
        self.has_scores = all("scores" in entry for entry in self.entries)
        self._objects: dict[str, list[Seen]] = {kind: [] for kind in KINDS}
        shares: Counter[int] = Counter()
        for number, (image, entry) in enumerate(scored):
            for row in np.flatnonzero(counted(image)).tolist():
                label = image.labels[row]
                own = {"size": size_of(label.box[2] - label.box[0]), "light": entry["lights"][row]}
                level = entry["levels"][row][KINDS.index(label.kind)] if self.has_scores else 0
                slices = own | image.attributes | label.attributes | {"size": own["size"]}
                seen = Seen(number, label, slices, image.weight, entry["covered"][row], level)
                self._objects[label.kind].append(seen)
            shares.update({key: share * image.weight for key, share in entry.get("level_shares", ())})
        self._area_levels = np.array(list(shares), "<u8").view(np.uint8).reshape(-1, 8)[:, : len(KINDS)]
        self._area_shares = np.array(list(shares.values()), np.float64) / max(self.weights.sum(), 1e-9)

    def objects(self, kind: str) -> list[Seen]:
        return self._objects[kind]

    def seeking(self, kind: str) -> NDArray[np.bool_]:
        """The images in which it was looked for."""
        return np.array([kind in image.sought for image in self.images], bool)

    def area(self, thresholds: Mapping[str, float]) -> float:
        """The mean share of an image in grown regions, for thresholds among LEVEL_SCORES."""
        least = [level_of(thresholds[kind]) if kind in thresholds else MAX_LEVEL + 1 for kind in KINDS]
        return float(self._area_shares[(self._area_levels >= least).any(1)].sum())

    def detections(self, kind: str) -> tuple[Floats, NDArray[np.intp], Floats]:
        """Scores, matches and weights, in the images in which the class was looked for."""
        rows = [
            (score, label, image.weight)
            for image, entry in zip(self.images, self.entries, strict=True)
            if kind in image.sought
            for score, label, index in zip(entry["scores"], entry["matches"], entry["kinds"], strict=True)
            if KINDS[index] == kind
        ]
        scores, matches, weights = np.array(rows, np.float64).reshape(-1, 3).T
        return scores, matches.astype(np.intp), weights

    def miss_curve(self, kind: str) -> Floats:
        """The miss rate at each level, by the class's own regions."""
        levels, weights = ([getattr(one, name) for one in self.objects(kind)] for name in ("level", "weight"))
        return 1 - _from_each_level(levels, weights) / max(sum(weights), 1e-9)

    def false_curve(self, kind: str) -> Floats:
        """False regions an image at each level."""
        scores, matches, weights = self.detections(kind)
        is_false = matches == FALSE
        return np.asarray(
            _from_each_level(level_of(scores[is_false]), weights[is_false]) / self.weights[self.seeking(kind)].sum()
        )


def _from_each_level(levels: Any, weights: Any) -> Floats:
    return np.cumsum(np.bincount(np.asarray(levels, np.intp), weights, MAX_LEVEL + 1)[::-1], dtype=np.float64)[::-1]
