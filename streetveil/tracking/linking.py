"""Gives each candidate a track, one frame after another."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, centres, pairs_between, shifted, sides
from streetveil.geometry.columns import Columns
from streetveil.geometry.outlines import Outlined
from streetveil.tracking.pacing import Pacing
from streetveil.tracking.shots import Shots

type Floats = NDArray[np.floating[Any]]

# A gate's radius, in sizes of the object.
_GATE, _GATE_A_FRAME, _GATE_A_SIZE_MOVED, _WIDEST_GATE = 0.4, 0.06, 0.3, 4
_CONFIDENT_GATES, _GATE_WITHOUT_VELOCITY = 2, 1.5
_LEAST_SIZE_PX = 6
_MOST_LOG_GROWTH, _CONFIDENT_LOG_GROWTH = 0.3, 0.9
_LOG_GROWTH_A_FRAME = 0.02
_COST_A_FRAME, _COST_OF_DOUBT = 0.03, 0.7
_NEWEST_VELOCITY_SHARE = 0.35


@dataclass(frozen=True)
class Sightings(Outlined):
    frames: Indices
    boxes: Boxes
    scores: Floats
    kinds: Indices
    is_confident: NDArray[np.bool_]
    is_sure: NDArray[np.bool_]
    """Confident, and of a score that little else reaches."""
    steps: Floats
    """How far right and down each has moved by the next frame."""


@dataclass(frozen=True)
class _Tracks(Columns):
    ids: Indices
    kinds: Indices
    frames: Indices
    """Of the last sighting, as are the box and the step."""
    boxes: Boxes
    steps: Floats
    velocities: Floats
    sightings: Indices
    evidence: Floats


class Linker:
    def __init__(self, shots: Shots, pacing: Pacing, seam_px: int | None) -> None:
        self._shots, self._pacing, self._seam_px = shots, pacing, seam_px
        whole, pairs = np.empty(0, np.intp), np.empty((0, 2))
        self._live = _Tracks(whole, whole, whole, np.empty((0, 4)), pairs, pairs, whole, np.empty(0))
        self._next_id = 0
        self._evidence: dict[int, float] = {}

    def link(self, frame: int, seen: Sightings) -> tuple[Indices, Boxes]:
        """Returns each candidate's track and its box, which on a panorama goes on past the seam with its track."""
        live = self._live
        is_over = frame - live.frames > self._pacing.patience(live.evidence, live.boxes)
        live = self._without(is_over | (self._shots.shot[live.frames] != self._shots.shot[frame]))
        track, candidate, boxes = self._matches(live, frame, seen)

        gaps = (frame - live.frames[track])[:, None]
        velocities = (centres(boxes) - centres(live.boxes[track])) / gaps
        share = np.where(live.sightings[track, None] > 1, 1 - (1 - _NEWEST_VELOCITY_SHARE) ** gaps, 1)
        live.velocities[track] += share * (velocities - live.velocities[track])
        evidence = np.where(seen.is_confident, self._pacing.compute_evidence(seen.scores), 0)
        live.frames[track], live.boxes[track], live.steps[track] = frame, boxes, seen.steps[candidate]
        live.sightings[track] += 1
        live.evidence[track] += evidence[candidate]

        ids, placed = np.full(len(seen), -1), seen.boxes.copy()
        ids[candidate], placed[candidate] = live.ids[track], boxes
        new = np.flatnonzero(ids < 0)
        ids[new] = self._next_id + np.arange(len(new))
        self._next_id += len(new)
        born = _Tracks(ids, seen.kinds, seen.frames, placed, seen.steps, 0 * seen.steps, np.ones_like(ids), evidence)
        self._live = _Tracks.stacked([live, born[new]])
        return ids, placed

    def finish(self) -> tuple[Indices, Floats]:
        """The tracks that have a confident sighting, in order of birth, and the evidence of each."""
        self._without(np.ones(len(self._live), bool))
        ids = sorted(self._evidence)
        return np.array(ids, np.intp), np.array([self._evidence[one] for one in ids])

    def _without(self, is_over: NDArray[np.bool_]) -> _Tracks:
        is_noted = is_over & (self._live.evidence > 0)
        self._evidence.update(
            zip(self._live.ids[is_noted].tolist(), self._live.evidence[is_noted].tolist(), strict=True)
        )
        self._live = self._live[~is_over]
        return self._live

    def _matches(self, live: _Tracks, frame: int, seen: Sightings) -> tuple[Indices, Indices, Boxes]:
        """The cheapest pairs first, each track and candidate once."""
        gaps, camera = (frame - live.frames)[:, None], self._shots.camera
        own_steps = live.steps - (camera[live.frames + 1] - camera[live.frames])
        # Either it keeps its course in the picture, or it does what the pixels around it did, while the camera swings.
        moves = np.stack([live.velocities * gaps, own_steps * gaps + camera[frame] - camera[live.frames]])
        sizes = _sizes(live.boxes)
        radii: Floats = _GATE + _GATE_A_FRAME * (gaps - 1) + _GATE_A_SIZE_MOVED * np.abs(live.velocities) * gaps / sizes
        unknown_course = _GATE_WITHOUT_VELOCITY * np.sqrt(gaps) * (live.sightings == 1)[:, None]
        is_confirmed = live.evidence > 0
        wide = np.where(is_confirmed[:, None], np.maximum(radii * _CONFIDENT_GATES, unknown_course), radii)
        radii, wide = (np.minimum(one, _WIDEST_GATE) * sizes for one in (radii, wide))

        expected = centres(live.boxes) + moves
        track, candidate, turns = self._near(
            np.hstack([expected.min(0) - wide, expected.max(0) + wide]), live.kinds, seen
        )
        boxes = shifted(seen.boxes[candidate], turns)
        is_confident = seen.is_confident[candidate]
        gates = np.where(is_confident[:, None], wide[track], radii[track])
        distances = np.linalg.norm((centres(boxes) - expected[:, track]) / gates, axis=2).min(0, initial=np.inf)
        growth = np.abs(np.log(_sizes(boxes) / sizes[track])).mean(1)
        are_both = is_confident & is_confirmed[track]
        most_growth = np.where(are_both, _CONFIDENT_LOG_GROWTH, _MOST_LOG_GROWTH) + _LOG_GROWTH_A_FRAME * gaps[track, 0]
        fits = (distances < 1) & (growth < most_growth)
        costs = (
            distances
            + growth
            + _COST_A_FRAME * gaps[track, 0]
            - _COST_OF_DOUBT * (is_confident * 1 + is_confirmed[track])
        )

        pairs, taken_tracks, taken_candidates = [], set(), set()
        order = np.flatnonzero(fits)[np.argsort(costs[fits], kind="stable")]
        for pair, one, other in zip(order.tolist(), track[order].tolist(), candidate[order].tolist(), strict=True):
            if one not in taken_tracks and other not in taken_candidates:
                pairs.append(pair)
                taken_tracks.add(one)
                taken_candidates.add(other)
        chosen = np.array(pairs, np.intp)
        return track[chosen], candidate[chosen], boxes[chosen]

    def _near(self, gates: Boxes, kinds: Indices, seen: Sightings) -> tuple[Indices, Indices, Floats]:
        """Each track with the candidates centred in its gate, and how far round a panorama those must be moved."""
        points, rows, turns, laps = centres(seen.boxes), np.arange(len(seen)), np.zeros(len(seen)), np.zeros(len(gates))
        if self._seam_px:
            laps = centres(gates)[:, 0] // self._seam_px * self._seam_px
            rows, turns = np.tile(rows, 3), np.repeat([-self._seam_px, 0.0, self._seam_px], len(seen))
        dots = shifted(np.hstack([points - 0.5, points + 0.5])[rows], turns)
        track, dot = pairs_between(shifted(gates, -laps), kinds, dots, seen.kinds[rows])
        return track, rows[dot], turns[dot] + laps[track]


def _sizes(boxes: Boxes) -> Floats:
    """A plate is as free to move up as sideways, so neither side counts as under half the other."""
    both = sides(boxes)
    return np.asarray(np.maximum(np.maximum(both, both[:, ::-1] / 2), _LEAST_SIZE_PX))
