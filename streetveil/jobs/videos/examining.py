"""Decodes a piece, finds its candidates and measures its motion. The results wait in the work folder."""

import functools
import itertools
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from av.video.frame import VideoFrame

from streetveil.geometry.candidates import Candidates
from streetveil.jobs.videos.copies import file_of
from streetveil.jobs.videos.orientation import FinderSelector
from streetveil.jobs.videos.streams import count_progress
from streetveil.kinds import KINDS
from streetveil.models.detector import Sighting
from streetveil.models.finder import Finder
from streetveil.protos import records_pb2
from streetveil.protos.columns import FORMAT_VERSION, is_sampled, set_candidates
from streetveil.protos.records_pb2 import Film, Piece, Span
from streetveil.storage.journal import Journal
from streetveil.storage.work import WorkFolder
from streetveil.tracking.motion import Grey, Motion, measure, no_motion
from streetveil.video.decoding import HIDDEN, frames_of
from streetveil.video.looks import has_panorama_aspect
from streetveil.video.pixels import small_grey, upright_rgb
from streetveil.video.similarity import FrameSignature, compute_frame_signature, is_frame_similar

SPAN_FRAMES = 256

_NOTHING = Sighting(Candidates.join([]), 0)
_making_pool = threading.Lock()


class _Seen(NamedTuple):
    number: int
    sighting: Sighting
    motion: Motion
    is_examined: bool


class _FrameSampler:
    """Chooses which frames of one piece the detector sees."""

    def __init__(self, film: Film, first_frame_number: int) -> None:
        self._film, self._first_frame_number = film, first_frame_number
        self._examined: FrameSignature | None = None

    def select_frame(self, number: int, frame: VideoFrame) -> bool:
        """Returns False only for a frame that is similar to the last selected one. Takes the frames in order."""
        if self._film.every == 1:
            return True
        signature = compute_frame_signature(frame)
        # A span is stored on its own, so it must hold the frame from which its skipped frames take candidates.
        is_required = is_sampled(self._film, number) or not (number - self._first_frame_number) % SPAN_FRAMES
        if self._examined and not is_required and is_frame_similar(signature, self._examined):
            return False
        self._examined = signature
        return True


class _FramePool:
    """Shared by all the pieces in a process, so that one piece alone uses every core, and many hold no more frames."""

    def __init__(self, workers: int) -> None:
        self._threads, self._room = ThreadPoolExecutor(workers), threading.Semaphore(workers + 1)

    def submit(self, task: Callable[[], _Seen]) -> Future[_Seen]:
        self._room.acquire()
        future = self._threads.submit(task)
        future.add_done_callback(lambda _: self._room.release())
        return future


_pool_of = functools.cache(_FramePool)


def examine_piece(piece: Piece, finder: Finder, work: WorkFolder, journal: Journal, workers: int) -> bool:
    """Says whether that cost inference."""
    video, stretch, film = piece.receipt.plan.frame, piece.stretch, piece.receipt.plan.frame.film
    firsts = range(stretch.first, stretch.stop, SPAN_FRAMES)

    def count(first: int, stop: int) -> None:
        count_progress(journal, film, first, stop)

    if all(_is_span_reusable(work.load_span(video, first), video, stretch.stop) for first in firsts):
        count(stretch.first, stretch.stop)
        return False
    with _making_pool:
        pool = _pool_of(workers)
    pending: list[Future[_Seen]] = []
    for number, task in _tasks(piece, finder, max(workers // (4 * piece.count), 1)):
        # Not as soon as a span is full, since hidden frames may follow its last.
        if number in firsts[1:]:
            work.store_span(video, _span_of([future.result() for future in pending]))
            pending.clear()
        pending.append(pool.submit(task))
        if number != HIDDEN:
            count(number, number + 1)
    work.store_span(video, _span_of([future.result() for future in pending]))
    return True


def _is_span_reusable(span: Span | None, video: records_pb2.Frame, stretch_stop: int) -> bool:
    if span is None or span.stop != min(span.first + SPAN_FRAMES, stretch_stop):
        return False
    # Version 0.4.0 wrote no flags. It skipped frames without comparing them, and took any 2:1 video for a panorama.
    page = video.pages[0]
    return bool(span.examined_flags) or (video.film.every == 1 and (page.wraps or not has_panorama_aspect(page)))


def _tasks(piece: Piece, finder: Finder, threads: int) -> Iterator[tuple[int, Callable[[], _Seen]]]:
    """A frame's task is ready once the next frame is decoded."""
    video, page = piece.receipt.plan.frame, piece.receipt.plan.frame.pages[0]
    waiting: Callable[[Grey | None], _Seen] | None = None
    sampler, selector = _FrameSampler(video.film, piece.stretch.first), FinderSelector(finder, page)
    decoded = frames_of(file_of(video.source), video.film.stream, piece.stretch, threads)
    for number, frame in itertools.chain(decoded, [(piece.stretch.stop, None)]):
        if number == HIDDEN:
            if video.film.is_copyable:
                yield HIDDEN, functools.partial(_see, finder, page, HIDDEN, frame, None, None)
            continue
        grey = None if frame is None else small_grey(frame, page)
        if waiting:
            yield number - 1, functools.partial(waiting, grey)
        if frame is None or grey is None or number == piece.stretch.stop:
            return
        if sampler.select_frame(number, frame):
            waiting = functools.partial(_see, selector.select_finder(number, frame, grey), page, number, frame, grey)
        else:
            waiting = functools.partial(_see, finder, page, number, None, grey)


def _see(
    finder: Finder,
    page: records_pb2.Page,
    number: int,
    frame: VideoFrame | None,
    grey: Grey | None,
    following: Grey | None,
) -> _Seen:
    sighting = _NOTHING
    if frame is not None:
        rgb = upright_rgb(frame, page)
        sighting = finder(rgb, page.wraps)
        scale = [page.width / rgb.shape[1], page.height / rgb.shape[0]] * 2
        sighting = replace(sighting, candidates=sighting.candidates.with_boxes(sighting.candidates.boxes * scale))
    boxes = sighting.candidates.boxes
    if grey is None or following is None:
        return _Seen(number, sighting, no_motion(boxes), frame is not None)
    return _Seen(
        number, sighting, measure(grey, following, boxes, (page.width, page.height), page.wraps), frame is not None
    )


def _span_of(results: Sequence[_Seen]) -> Span:
    """A frame that was not examined gets the candidates of the examined frame that it is similar to."""
    shown = [seen for seen in results if seen.number != HIDDEN]
    for index, seen in enumerate(shown):
        if not seen.is_examined:
            sighting = replace(shown[index - 1].sighting, examined_share=0)
            steps = np.tile(seen.motion.shift, (len(sighting.candidates), 1))
            shown[index] = seen._replace(sighting=sighting, motion=seen.motion._replace(steps=steps))
    counts = [len(seen.sighting.candidates) for seen in shown]
    span = Span(
        format_version=FORMAT_VERSION,
        first=shown[0].number,
        stop=shown[-1].number + 1,
        frames=np.repeat([seen.number for seen in shown], counts).astype("<u4").tobytes(),
        steps=np.vstack([seen.motion.steps for seen in shown]).astype("<f4").tobytes(),
        motions=np.array([(*seen.motion.shift, seen.motion.change) for seen in shown], "<f4").tobytes(),
        examined_flags=bytes(seen.is_examined for seen in shown),
    )
    set_candidates(span.page, Candidates.join([seen.sighting.candidates for seen in shown]))
    span.page.examined_share = float(np.mean([seen.sighting.examined_share for seen in shown]))
    if len(shown) < len(results):
        hidden = Candidates.join([seen.sighting.candidates for seen in results if seen.number == HIDDEN])
        span.hidden_scores.extend(
            float(hidden.scores[hidden.kinds == kind].max(initial=0)) for kind in range(len(KINDS))
        )
    return span
