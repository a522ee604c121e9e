"""From a track's sightings to a box in every frame: between them, before and after."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Indices, centres, ranges, shifted, sides
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import Outlined, enclosing_groups
from streetveil.tracking.linking import Floats, Sightings
from streetveil.tracking.pacing import Pacing
from streetveil.tracking.shots import Shots

_INTO_GAP_FRAMES = 4
_COURSE_SIGHTINGS = 3
_SLACK_A_FRAME, _SLACK_A_PIXEL_MOVED = 0.02, 0.15
_BOW_A_PIXEL_MOVED = 0.5


@dataclass(frozen=True)
class Tracked(Outlined):
    """At most one box for each track and frame, in the order of the frames."""

    frames: Indices
    tracks: Indices
    boxes: Boxes
    kinds: Indices
    scores: Floats
    """0 where the track has no candidate."""
    is_confident: NDArray[np.bool_]

    @property
    def candidates(self) -> Candidates:
        return Candidates(self.boxes, self.scores, self.kinds, outlines=self.outlines)


def fill(
    seen: Sightings,
    tracks: Indices,
    chains: Indices,
    evidence: Floats,
    wanted: range,
    shots: Shots,
    pacing: Pacing,
    seam_px: int | None,
) -> Tracked:
    """`seen` must hold all the sightings within the pacing's reach of the wanted frames; `evidence` is by track."""
    order = np.lexsort((seen.frames, tracks))
    seen, tracks, chains = seen[order], tracks[order], chains[order]
    (sure,) = np.nonzero(seen.is_sure)
    along_chains = sure[np.lexsort((seen.frames[sure], chains[sure]))]
    pairs = np.hstack([_successive(np.arange(len(seen)), tracks), _successive(along_chains, chains)])
    leads = pacing.lead(evidence[tracks], seen.boxes)
    parts = [
        (np.arange(len(seen)), seen.frames, seen.boxes),
        _between(seen, pairs[0], pairs[1], shots, seam_px),
        *(_cast(seen, tracks, leads, way, shots, pacing) for way in (-1, 1)),
    ]
    rows, frames, boxes = map(np.concatenate, zip(*parts, strict=True))
    is_wanted = (frames >= wanted.start) & (frames < wanted.stop)
    is_wanted[is_wanted] = shots.shot[frames[is_wanted]] == shots.shot[seen.frames[rows[is_wanted]]]
    # The sort is stable, so a frame's own sighting comes first.
    kept = np.flatnonzero(is_wanted)[np.lexsort((tracks[rows[is_wanted]], frames[is_wanted]))]
    rows, frames, boxes = rows[kept], frames[kept], boxes[kept]
    (firsts,) = np.nonzero(np.diff(frames, prepend=-1) | np.diff(tracks[rows], prepend=-1))
    hulls = np.hstack([np.minimum.reduceat(boxes[:, :2], firsts), np.maximum.reduceat(boxes[:, 2:], firsts)])
    best, frames = seen[rows[firsts]], frames[firsts]
    is_own = best.frames == frames
    tracked = Tracked(frames, tracks[rows[firsts]], hulls, best.kinds, best.scores * is_own, best.is_confident & is_own)
    # Between sightings an object's place is a guess, and that gets a box.
    if (is_masked := is_own & best.has_outline).any():
        outlines = enclosing_groups(replace(seen[rows], boxes=boxes).borders(), firsts)
        return tracked.with_outlines(is_masked, outlines[is_masked])
    return tracked


def _successive(rows: Indices, groups: Indices) -> Indices:
    """(2, pairs): each of the rows with the next, where both are of one group."""
    return np.stack([rows[:-1], rows[1:]])[:, groups[rows[:-1]] == groups[rows[1:]]]


def _between(
    seen: Sightings, starts: Indices, stops: Indices, shots: Shots, seam_px: int | None
) -> tuple[Indices, Indices, Boxes]:
    """On the line from one sighting to a later one, with room for a bowed path and for the camera's shake."""
    pairs, frames = ranges(seen.frames[starts] + 1, seen.frames[stops])
    rows, later = starts[pairs], stops[pairs]
    start, stop = seen.frames[rows], seen.frames[later]
    share = ((frames - start) / (stop - start))[:, None]
    before, after = seen.boxes[rows], seen.boxes[later]
    if seam_px:
        after = shifted(after, np.rint((before - after)[:, 0] / seam_px) * seam_px)
    boxes = before + share * (after - before)
    shake = shots.camera[frames] - shots.camera[start] - share * (shots.camera[stop] - shots.camera[start])
    moved = np.abs(centres(after) - centres(before))
    slack = share * (1 - share) * (_BOW_A_PIXEL_MOVED * moved + _SLACK_A_FRAME * sides(boxes) * (stop - start)[:, None])
    return rows, frames, _spread(boxes, np.stack([0 * shake, shake]), slack)


def _cast(
    seen: Sightings, tracks: Indices, leads: Indices, way: int, shots: Shots, pacing: Pacing
) -> tuple[Indices, Indices, Boxes]:
    """Each sighting carried on along its course, forward in time or back.

    Onto a sighting in the next frame, this makes up for one box that is too small or off. Into a gap, it allows
    for a track that went on with another object.
    """
    rows = np.arange(len(seen))
    first, last = tracks.searchsorted(tracks), tracks.searchsorted(tracks, "right") - 1
    neighbour = (rows + way).clip(first, last)
    gaps = np.abs(seen.frames[neighbour] - seen.frames) - 1
    reach = np.where(neighbour == rows, leads, gaps.clip(1, _INTO_GAP_FRAMES))

    # From the sightings on both sides, which at a track's end are those that lead up to it.
    earlier, later = ((rows + side * _COURSE_SIGHTINGS).clip(first, last) for side in (-1, 1))
    near = np.abs(seen.frames[[earlier, later]] - seen.frames) <= pacing.reach // 2
    earlier, later = np.where(near, [earlier, later], rows)
    span, camera = (seen.frames[later] - seen.frames[earlier])[:, None], shots.camera
    course = (centres(seen.boxes[later]) - centres(seen.boxes[earlier])) / np.maximum(span, 1)
    pan = (camera[seen.frames[later]] - camera[seen.frames[earlier]]) / np.maximum(span, 1)
    course, pan = np.where(span > 0, [course, pan], [seen.steps, camera[seen.frames + 1] - camera[seen.frames]])

    rows, apart = ranges(np.ones_like(reach), reach + 1)
    frames, elapsed = seen.frames[rows] + way * apart, way * apart[:, None]
    swing = camera[frames.clip(0, len(camera) - 1)] - camera[seen.frames[rows]]
    moves = np.stack([course[rows] * elapsed, (course - pan)[rows] * elapsed + swing])
    is_next = gaps[rows] == 0
    moves[:, is_next] = way * seen.steps[rows if way > 0 else neighbour[rows]][is_next]
    slack = (_SLACK_A_FRAME * sides(seen.boxes[rows]) + _SLACK_A_PIXEL_MOVED * np.abs(course[rows])) * (
        apart[:, None] - 1
    )
    return rows, frames, _spread(seen.boxes[rows], moves, slack)


def _spread(boxes: Boxes, moves: Floats, slack: Floats) -> Boxes:
    """Holds each box after any of the (ways, boxes, 2) moves."""
    return np.hstack([boxes[:, :2] + moves.min(0) - slack, boxes[:, 2:] + moves.max(0) + slack])
