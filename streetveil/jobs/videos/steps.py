"""A video's five steps with their settings bound. A failure is a field of the piece, and the later steps pass it on."""

import contextlib
import math
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streetveil.errors import cause_of
from streetveil.jobs.publishing import keep_current, settle
from streetveil.jobs.requirements import get_file_policy, resolve_requirements
from streetveil.jobs.steps import Steps
from streetveil.jobs.videos.copies import fetched, file_of
from streetveil.jobs.videos.covers import select_confident_tracks
from streetveil.jobs.videos.errors import describe_video_error, translate_ffmpeg_errors
from streetveil.jobs.videos.examining import examine_piece
from streetveil.jobs.videos.joining import join
from streetveil.jobs.videos.planning import plan_video
from streetveil.jobs.videos.rendering import render_piece
from streetveil.jobs.videos.splitting import split
from streetveil.jobs.videos.streams import build_pieces
from streetveil.protos.columns import FORMAT_VERSION
from streetveil.protos.records_pb2 import (
    REASON_REVIEWER,
    STATUS_FAILED,
    STATUS_PENDING,
    Frame,
    Piece,
    Plan,
    Receipt,
    Source,
)
from streetveil.reports.entries import receipt_entry, tracks_entry
from streetveil.storage.logs import RunStoppedError
from streetveil.video.options import VideoOptions

_MOST_ENCODER_THREADS, _ENCODER_THREADS_A_VIDEO = 4, 8


@dataclass(frozen=True)
class VideoSteps:
    steps: Steps
    options: VideoOptions
    workers: int
    out: Path | None
    """None for a job that only detects."""

    def whole(self, source: Source, spread: Callable[..., Any] = map, is_recorded: bool = True) -> Receipt:
        """All five steps. `spread` may give the pieces to other threads, where the video is on a disk."""
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(fetched(source) if source.status == STATUS_PENDING else contextlib.nullcontext())
            except OSError as error:
                source = Source.FromString(source.SerializeToString())
                source.status, source.cause = STATUS_FAILED, f"cannot read it: {cause_of(error)}"
            pieces = self.track(spread(self.examine, self.split(source)))
            return self.publish(spread(self.render, pieces), is_recorded) if self.out else self.record_tracks(pieces)

    def split(self, source: Source) -> list[Piece]:
        frame = Frame(source=source, model_id=self.steps.model.load().id)
        receipt, pieces = Receipt(format_version=FORMAT_VERSION, plan=Plan(frame=frame)), []
        if source.status == STATUS_PENDING:
            with _noting_failure(receipt):
                pieces = split(receipt, self.steps.policy, self.options, self.steps.work, self.out)
        return pieces or [Piece(receipt=receipt, count=1)]

    def examine(self, piece: Piece) -> Piece:
        piece = _copy_of(piece)
        if piece.HasField("stretch"):
            with _noting_failure(piece.receipt):
                finder = self.steps.model.load().finder
                piece.receipt.plan.frame.reused = not examine_piece(
                    piece, finder, self.steps.work, self.steps.journal, self.workers
                )
        return piece

    def track(self, examined: Iterable[Piece]) -> list[Piece]:
        receipt, pieces = _gathered(examined)
        if pieces:
            receipt.plan.frame.reused = all(piece.receipt.plan.frame.reused for piece in pieces)
            with _noting_failure(receipt):
                work, source = self.steps.work, receipt.plan.frame.source
                decision = work.load_decision(source.digest) if self.out else None
                plan_video(receipt, get_file_policy(self.steps.policy, source), work, decision)
                if receipt.plan.frame.source.status != STATUS_PENDING:
                    return [Piece(receipt=receipt, count=1)]
                drawn = [region for region in receipt.plan.regions if region.reason == REASON_REVIEWER]
                plan = Plan(frame=receipt.plan.frame, regions=drawn, dropped=receipt.plan.dropped)
                slim = Receipt(plan=plan, recipe_digest=receipt.recipe_digest)
                pieces = build_pieces(slim, [piece.stretch for piece in pieces])
                for piece in pieces[1:]:
                    frames = range(piece.stretch.first, piece.stretch.stop)
                    piece.receipt.plan.regions.extend(select_confident_tracks(receipt.plan.regions, frames))
                pieces[0].receipt.CopyFrom(receipt)
                return pieces
        return [Piece(receipt=receipt, count=1)]

    def render(self, piece: Piece) -> Piece:
        piece = _copy_of(piece)
        if piece.HasField("stretch") and piece.receipt.plan.frame.film.encoder:
            with _noting_failure(piece.receipt):
                self._render(piece)
        return piece

    def publish(self, rendered: Iterable[Piece], is_recorded: bool = True) -> Receipt:
        (receipt, pieces), out, work = _gathered(rendered), self.out, self.steps.work
        assert out
        was_rendered = bool(pieces and receipt.plan.frame.film.encoder)
        source, earlier = receipt.plan.frame.source, None
        with _noting_failure(receipt):
            earlier = work.load_last_receipt(out, source.name)
            if not source.HasField("requirements"):
                resolve_requirements(source, earlier, work, self.steps.policy, self.options)

        def make() -> None:
            if receipt.unchanged:
                keep_current(receipt, out, work)
            else:
                with translate_ffmpeg_errors():
                    join(receipt, earlier, pieces, self._render, self.options, out, work)

        settle(receipt, earlier, out, work, make, self.steps.policy.hold_from)
        shutil.rmtree(work.scratch(receipt), ignore_errors=True)
        if is_recorded:
            self.steps.journal.record(receipt.plan.frame.source, receipt_entry(receipt, out))
        if not was_rendered:
            self.steps.journal.count_step(1 if pieces else 2)
        return receipt

    def record_tracks(self, tracked: Iterable[Piece]) -> Receipt:
        """The boxes stay in the work folder, for the launcher to export."""
        receipt, _ = _gathered(tracked)
        with _noting_failure(receipt):
            if receipt.plan.frame.source.status == STATUS_PENDING:
                self.steps.work.store_tracked(receipt)
        self.steps.journal.record(receipt.plan.frame.source, tracks_entry(receipt.plan))
        self.steps.journal.count_step()
        return receipt

    def _render(self, piece: Piece) -> None:
        # Not by the number of workers: an encoder's bytes depend on its threads, and must be the same anywhere.
        threads = min(math.ceil(_ENCODER_THREADS_A_VIDEO / piece.count), _MOST_ENCODER_THREADS)
        policy = get_file_policy(self.steps.policy, piece.receipt.plan.frame.source)
        render_piece(piece, policy, self.options.quality, self.steps.work, self.steps.journal, threads)


def _gathered(unordered: Iterable[Piece]) -> tuple[Receipt, list[Piece]]:
    """The video's receipt so far, and its pieces in order; none if it has failed or needs no work."""
    # A runner may deliver a piece twice.
    by_index = {piece.index: _copy_of(piece) for piece in unordered}
    pieces, receipt = [by_index[index] for index in sorted(by_index)], Receipt()
    failed = (piece for piece in pieces if piece.receipt.plan.frame.source.status != STATUS_PENDING)
    receipt.CopyFrom(next(failed, pieces[0]).receipt)
    source = receipt.plan.frame.source
    if source.status == STATUS_PENDING and len(pieces) != pieces[0].count:
        source.status, source.cause = STATUS_FAILED, "the runner lost a piece of it; run again"
    return receipt, pieces if source.status == STATUS_PENDING and pieces[0].HasField("stretch") else []


def _copy_of(piece: Piece) -> Piece:
    """Beam's elements must stay as they are."""
    return Piece.FromString(piece.SerializeToString())


@contextlib.contextmanager
def _noting_failure(receipt: Receipt) -> Iterator[None]:
    try:
        yield
    except RunStoppedError:
        raise
    except Exception as error:
        source = receipt.plan.frame.source
        source.status, source.cause = STATUS_FAILED, describe_video_error(error, file_of(source))
