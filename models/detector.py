"""Finds candidates of every size in one picture: coarse passes, the gate, then tiles at native size."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, areas, grown, shifted
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DEFAULT_KINDS, KINDS
from streetveil.models.blankness import Blankness
from streetveil.models.cascade import Cascade
from streetveil.models.crops import Pyramid, build_pyramid
from streetveil.models.gate import wanted_cells
from streetveil.models.merging import merge, suppress
from streetveil.models.network import GATE_STRIDE, Network
from streetveil.models.plates import with_other_lines
from streetveil.models.tiling import Cells, all_cells, cut_out, plan_tiles, select_rows
from streetveil.models.tone import brightening_curve

METHOD_VERSION = 5
"""Raise it whenever the same network would give other candidates, so that stored frames are made again."""

_GATE_LEVEL = 2
_COARSE_AREA_FRACTION = 1 / 3
# The gate saves next to nothing on a picture this small, and has little to judge by.
_UNGATED_PIXELS = 640 * 640
# A coarse pass mostly guesses at what it sees this small, and a finer pass has seen it better.
_COARSE_LEAST_SIZE_PX = 24
# A panorama's stretched rows can hold unstretched faces: a pasted logo, or a flat 2:1 image whose edges match.
_MIN_HINT_SCORE_OUTSIDE_ROWS, _MIN_SCORE_OUTSIDE_ROWS = 0.1, 0.5
_LARGE_FACE_PX, _LARGE_FACE_SHARE, _MOST_DISCOUNT = 64, 0.05, 3


@dataclass(frozen=True)
class Sighting:
    candidates: Candidates
    examined_share: float
    """The share of the picture that was examined at native size."""


@dataclass(frozen=True)
class _Pass:
    found: Candidates
    is_cut: NDArray[np.bool_]
    gate_scores: NDArray[np.float32]
    examined_share: float


@dataclass(frozen=True)
class Detector:
    network: Network
    floors: tuple[float, ...]
    """For each kind."""
    gate: float
    """0 examines everything."""
    cascade: Cascade | None = None
    """With one, scores and `floors` are calibrated probabilities. Without, they are the network's own scores."""

    @functools.cached_property
    def _proposal_floors(self) -> tuple[float, ...]:
        return self.cascade.compute_proposal_floors(self.floors) if self.cascade else self.floors

    def discount(self, candidates: Candidates, odds_divisor: Any) -> Candidates:
        """Has the effect of dividing the odds of the network's own scores by `odds_divisor`."""
        return discounted(candidates, odds_divisor ** (self.cascade.calibration.temperature if self.cascade else 1))

    def __call__(self, rgb: NDArray[np.uint8], wraps: bool = False, rows: range | None = None) -> Sighting:
        """Takes upright (height, width, 3) pixels; `wraps` says that the left edge continues the right one.

        Outside `rows`, faces and plates need a high score, and only those seen at half size are examined at full size.
        """
        levels = build_pyramid(rgb)
        curve = brightening_curve(levels[_GATE_LEVEL])
        proposals = self._propose(levels, wraps, range(len(rgb)) if rows is None else rows, curve)
        candidates = proposals.candidates
        if self.cascade:
            detector_pixels = rgb.shape[0] * rgb.shape[1] * (proposals.examined_share + _COARSE_AREA_FRACTION)
            candidates = self.cascade.rescore(candidates, levels, wraps, curve, detector_pixels)
        candidates = with_other_lines(candidates)
        return replace(proposals, candidates=candidates[candidates.scores >= np.take(self.floors, candidates.kinds)])

    def _propose(self, levels: Pyramid, wraps: bool, rows: range, curve: NDArray[np.uint8] | None) -> Sighting:
        """Runs the network on every level of the pyramid, and merges its boxes."""
        height, width = levels[0].shape[:2]
        coarse = [self._examine(level, all_cells(*level.shape[1::-1]), wraps, curve) for level in levels[1:]]

        found, is_cut, hints = [], [], []
        for halvings, seen in enumerate(coarse, 1):
            scaled = seen.found.with_boxes(seen.found.boxes * 2**halvings)
            is_large = areas(seen.found.boxes) >= _COARSE_LEAST_SIZE_PX**2
            hints.append(scaled)
            found.append(scaled[is_large])
            is_cut.append(seen.is_cut[is_large])

        wanted, blankness = select_rows(all_cells(width, height), rows), Blankness.of_half_size(levels[1])
        if self.gate and width * height > _UNGATED_PIXELS:
            gates = {
                GATE_STRIDE * 2**halvings: seen.gate_scores for halvings, seen in enumerate(coarse[:_GATE_LEVEL], 1)
            }
            wanted = wanted & wanted_cells(gates, self.gate, hints[0], blankness, (width, height), wraps)
        if len(rows) < height:
            strong_hints = hints[0][hints[0].scores >= _MIN_HINT_SCORE_OUTSIDE_ROWS]
            wanted |= wanted_cells({}, 1, strong_hints, blankness, (width, height), wraps)
        native = self._examine(levels[0], wanted, wraps, curve)
        scored = Candidates.join([native.found, *found])
        # A calibration has its own term for box size.
        scored = scored if self.cascade else _discount_large_faces(scored, width * height)
        merged = merge(scored, np.concatenate([native.is_cut, *is_cut]), width if wraps else None)
        is_kept = (merged.scores >= np.take(self._proposal_floors, merged.kinds)) & ~blankness.is_blank(merged.boxes)
        is_kept_anywhere = (merged.kinds >= len(DEFAULT_KINDS)) | (merged.scores >= _MIN_SCORE_OUTSIDE_ROWS)
        is_kept &= is_kept_anywhere | _is_centred_in_rows(merged.boxes, rows, height)
        return Sighting(merged[is_kept], native.examined_share)

    def _examine(self, rgb: NDArray[np.uint8], wanted: Cells, wraps: bool, curve: NDArray[np.uint8] | None) -> _Pass:
        height, width = rgb.shape[:2]
        found, is_cut = [], [np.empty(0, bool)]
        gate_scores = np.zeros((-(-height // GATE_STRIDE), -(-width // GATE_STRIDE)), np.float32)
        examined = np.zeros(gate_scores.shape, bool)
        for tile in plan_tiles(wanted, wraps):
            pixels = cut_out(rgb, tile, wraps)
            pixels = pixels if curve is None else np.asarray(cv2.LUT(pixels, curve), np.uint8)
            result = self.network.detect(pixels, self._proposal_floors)
            in_tile = suppress(result.candidates)
            boxes = shifted(in_tile.boxes, *tile.window[:2])
            cut = tile.cuts(boxes)
            # A scrap at the window's edge is the next tile's to judge whole.
            kept = ~cut | tile.holds_centres(boxes)
            found.append(in_tile.with_boxes(boxes)[kept])
            is_cut.append(cut[kept])

            left, top, right, bottom = (side // GATE_STRIDE for side in tile.core)
            window_left, window_top, window_right, window_bottom = (side // GATE_STRIDE for side in tile.window)
            core = gate_scores[top:bottom, left:right]
            core[:] = result.gate_scores[top - window_top :, left - window_left :][: core.shape[0], : core.shape[1]]
            examined[window_top:window_bottom, max(window_left, 0) : window_right] = True
        return _Pass(Candidates.join(found), np.concatenate(is_cut), gate_scores, float(examined.mean()))


def _is_centred_in_rows(boxes: Boxes, rows: range, height: int) -> NDArray[np.bool_]:
    """Tests the middle half of each box, so that an object on the boundary of two ranges is kept in both."""
    top, bottom = grown(boxes, -0.5, -np.inf)[:, 1::2].T
    return np.asarray(((bottom >= rows.start) | (rows.start == 0)) & ((top <= rows.stop) | (rows.stop == height)))


def _discount_large_faces(found: Candidates, picture_pixels: int) -> Candidates:
    """Divides the odds of a face that is large both in pixels and beside its picture.

    Real ones that large score high, while flowers and rocks score just enough to cost a quarter of a photo.
    """
    large_px = max(_LARGE_FACE_PX, _LARGE_FACE_SHARE * picture_pixels**0.5)
    discount = np.where(
        found.kinds == KINDS.index("face"), (areas(found.boxes) ** 0.5 / large_px).clip(1, _MOST_DISCOUNT), 1
    )
    return discounted(found, discount)


def discounted(found: Candidates, odds_divisor: Any) -> Candidates:
    scores = found.scores / (found.scores + (1 - found.scores) * odds_divisor)
    return replace(found, scores=scores.astype(np.float32))
