"""Two passes over a video's candidates, holding a few hundred frames of them at a time.

The first links them into tracks. Only then is it known which tracks are ever confident, and the second covers those.

A track can stray to a forehead above a bar, or to something else nearby, and lose its object. So the sure sightings
are also linked by themselves, into chains, and the way along those is covered too.
"""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import IO

import numpy as np

from streetveil.geometry.boxes import Indices, shifted
from streetveil.geometry.outlines import CORNERS
from streetveil.tracking.filling import Tracked, fill
from streetveil.tracking.linking import Linker, Sightings
from streetveil.tracking.pacing import Pacing
from streetveil.tracking.shots import Shots

CHUNK_FRAMES = 256

_ROW = np.dtype(
    [
        *[("frames", "i8"), ("boxes", "f8", 4), ("scores", "f4"), ("kinds", "i8")],
        *[("is_confident", "?"), ("is_sure", "?"), ("steps", "f4", 2), ("track", "i8"), ("chain", "i8")],
        ("outlines", "f2", (CORNERS, 2)),
    ]
)


@dataclass(frozen=True)
class Chunk:
    frames: range
    tracked: Tracked
    """Tracks are numbered from 0, in order of birth."""
    left_out: Sightings
    """The candidates of tracks that are never confident."""


def track(
    batches: Iterable[Sightings],
    shots: Shots,
    pacing: Pacing,
    seam_px: int | None,
    spill: IO[bytes],
    chunk_frames: int = CHUNK_FRAMES,
) -> Iterator[Chunk]:
    """Takes the candidates in the order of their frames, in batches of whole frames. `spill` is an empty file."""
    count, linker, sure_linker = len(shots.shot), Linker(shots, pacing, seam_px), Linker(shots, pacing, seam_px)
    rows_by_frame = np.zeros(count + 1, np.int64)
    for batch in batches:
        rows = np.zeros(len(batch), _ROW)
        for name, column in (vars(batch) | {"outlines": batch.all_outlines()}).items():
            rows[name] = column
        for start, stop in itertools.pairwise(np.flatnonzero(np.diff(batch.frames, prepend=-1, append=count)).tolist()):
            frame = int(batch.frames[start])
            rows["track"][start:stop], rows["boxes"][start:stop] = linker.link(frame, batch[start:stop])
            if len(sure := start + np.flatnonzero(batch.is_sure[start:stop])):
                rows["chain"][sure] = sure_linker.link(frame, batch[sure])[0]
            rows_by_frame[frame + 1] = stop - start
        spill.write(rows.tobytes())

    (confirmed, evidence), offsets = linker.finish(), np.cumsum(rows_by_frame) * _ROW.itemsize
    for start in range(0, count, chunk_frames):
        wanted = range(start, min(start + chunk_frames, count))
        first, stop = offsets[[max(wanted.start - pacing.reach, 0), min(wanted.stop + pacing.reach, count)]].tolist()
        spill.seek(first)
        rows = np.frombuffer(spill.read(stop - first), _ROW)
        seen = Sightings(**{field.name: rows[field.name] for field in fields(Sightings)})
        seen, numbers = seen if seen.has_outline.any() else seen.without_outlines(), _numbers(rows["track"], confirmed)
        kept = numbers >= 0
        tracked = fill(seen[kept], numbers[kept], rows["chain"][kept], evidence, wanted, shots, pacing, seam_px)
        if seam_px:
            tracked = replace(tracked, boxes=shifted(tracked.boxes, -(tracked.boxes[:, 0] // seam_px) * seam_px))
        yield Chunk(wanted, tracked, seen[~kept & (seen.frames >= wanted.start) & (seen.frames < wanted.stop)])


def _numbers(ids: Indices, confirmed: Indices) -> Indices:
    """Each one's place among the confirmed, or -1."""
    places = confirmed.searchsorted(ids)
    return np.where(np.r_[confirmed, -1][places] == ids, places, -1)
