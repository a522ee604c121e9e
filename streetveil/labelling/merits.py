"""All the tiles of the surveyed pictures, and how much each is worth labelling."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np

from streetveil.labelling.sampling import Floats
from streetveil.labelling.surveying import disagreements, tile_numbers, tiles_of
from streetveil.protos.records_pb2 import Frame, Plan
from streetveil.storage.journal import Entry


class Tiling:
    """Pictures are known by the index of their source."""

    def __init__(self, frames: Mapping[int, Frame], surveys: Mapping[int, Entry], tile_px: int) -> None:
        self._surveys, self._tile_px = surveys, tile_px
        by_picture = {
            index: list(tiles_of(one.pages[0].width, one.pages[0].height, tile_px)) for index, one in frames.items()
        }
        self.tiles = [(index, box) for index, boxes in by_picture.items() for box in boxes]
        self._firsts = dict(
            zip(by_picture, itertools.accumulate(map(len, by_picture.values()), initial=0), strict=False)
        )

    def disagreement(self, plans: Iterable[Plan]) -> Floats:
        merits = np.zeros(len(self.tiles))
        for plan in plans:
            page, first = plan.frame.pages[0], self._firsts[plan.frame.source.index]
            np.add.at(merits, first + tile_numbers(disagreements(plan), page.width, page.height, self._tile_px), 1)
        return merits

    def doubt(self) -> Floats:
        return self._summed(doubt for survey in self._surveys.values() for doubt in survey["doubts"])

    def rarity(self, weakness: Mapping[str, float]) -> Floats:
        """Each cell of the slice grid gets an equal part, or one that follows its weakness."""
        found = [
            pair for survey in self._surveys.values() for pair in zip(survey["cells"], survey["scores"], strict=True)
        ]
        totals: Counter[str] = Counter()
        for cell, score in found:
            totals[cell] += score
        return self._summed(weakness.get(cell, 1) * score / totals[cell] for cell, score in found)

    def _summed(self, by_candidate: Iterable[float]) -> Floats:
        rows = [self._firsts[index] + tile for index, survey in self._surveys.items() for tile in survey["tiles"]]
        return np.bincount(np.array(rows, np.intp), list(by_candidate), len(self.tiles)).astype(np.float64)
