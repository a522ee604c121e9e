"""Decodes a piece again, destroys its regions in the decoded planes, and encodes it into the work folder."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av.video.frame import VideoFrame

from streetveil.geometry.orientation import is_sideways, stored_size
from streetveil.jobs.videos.copies import file_of
from streetveil.jobs.videos.covers import Destroyed, shapes_by_frame
from streetveil.jobs.videos.streams import count_progress
from streetveil.protos.records_pb2 import Page, Piece
from streetveil.redaction.painter import Painter
from streetveil.redaction.policy import Policy
from streetveil.redaction.raster import covered_share
from streetveil.storage.atomic import move_whole, partial_file
from streetveil.storage.journal import Journal
from streetveil.storage.work import WorkFolder
from streetveil.video.decoding import HIDDEN, frames_of
from streetveil.video.encoding import PIECE_FORMAT, Encoding
from streetveil.video.looks import look_at
from streetveil.video.pixels import planes_of


def piece_path(piece: Piece, work: WorkFolder) -> Path:
    return work.scratch(piece.receipt) / f"{piece.stretch.first}-{piece.stretch.stop}.{PIECE_FORMAT}"


def render_piece(piece: Piece, policy: Policy, quality: int, work: WorkFolder, journal: Journal, threads: int) -> None:
    """The piece's receipt gets its share of the video's area."""
    receipt, stretch, path = piece.receipt, piece.stretch, piece_path(piece, work)
    video, film, page = receipt.plan.frame, receipt.plan.frame.film, receipt.plan.frame.pages[0]
    wanted = film.stop - film.first
    if path.exists() and (done := work.load_scratch(receipt, path.stem, Piece)):
        receipt.area, piece.varies = done.receipt.area, done.varies
        count_progress(journal, film, stretch.first, stretch.stop)
        return
    encoding = Encoding(film.encoder, quality, film.rate, look_at(file_of(video.source), film.stream), threads)

    def painted() -> Iterator[VideoFrame]:
        decoded = frames_of(file_of(video.source), film.stream, stretch, max(threads // 2, 1))
        shown = (frame for number, frame in decoded if number not in (HIDDEN, stretch.stop))
        all_shapes = shapes_by_frame(receipt, range(stretch.first, stretch.stop), policy, work)
        for number, (frame, destroyed) in enumerate(zip(shown, all_shapes, strict=True), stretch.first):
            yield _painted(encoding.prepared(frame), destroyed, page, policy)
            receipt.area += covered_share(destroyed.shapes, page.width, page.height) / wanted
            count_progress(journal, film, number, number + 1)

    with partial_file(work.staging) as partial:
        piece.varies = encoding.write(painted(), partial)
        move_whole(partial, path)
    work.store_scratch(receipt, path.stem, piece)


def _painted(frame: VideoFrame, destroyed: Destroyed, page: Page, policy: Policy) -> VideoFrame:
    if len(destroyed.shapes):
        unit_px = np.divide(stored_size(page.width, page.height, page.orientation), (frame.width, frame.height))
        shapes = destroyed.shapes.as_stored(page.width, page.height, page.orientation).in_units(unit_px)
        paint = Painter(
            shapes,
            policy.style,
            is_sideways(page.orientation),
            destroyed.identities[:, None].tolist(),
            policy.blocks,
            frame.width if page.wraps else None,
            destroyed.is_confident,
        )
        for plane in planes_of(frame):
            paint(plane)
    return frame
