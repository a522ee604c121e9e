"""Views of a record that describe one video stream of a file, so that each step handles one stream at a time."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from streetveil.protos.columns import find_video_stream, list_video_streams
from streetveil.protos.records_pb2 import Film, Frame, Piece, Receipt, Stretch
from streetveil.redaction.policy import Policy
from streetveil.storage.journal import Journal
from streetveil.video.index import read_index
from streetveil.video.looks import look_at
from streetveil.video.reels import Reel


def select_stream_receipt(receipt: Receipt, stream: Frame) -> Receipt:
    """Returns a copy of `receipt` with the page and film of `stream`, or `receipt` itself for the main stream."""
    if not stream.film.frame_offset:
        return receipt
    selected = Receipt.FromString(receipt.SerializeToString())
    selected.plan.frame.ClearField("extra_streams")
    selected.plan.frame.pages[0].CopyFrom(stream.pages[0])
    selected.plan.frame.film.CopyFrom(stream.film)
    return selected


def list_stream_receipts(receipt: Receipt) -> list[Receipt]:
    """Returns one receipt for each video stream, the main stream's first."""
    return [select_stream_receipt(receipt, stream) for stream in list_video_streams(receipt.plan.frame)]


def get_stream_policy(policy: Policy, stream: Frame) -> Policy:
    """Keep regions apply to the main stream only: the same coordinates show something else to another camera."""
    return replace(policy, keep=()) if stream.film.frame_offset else policy


def build_pieces(receipt: Receipt, stretches: Sequence[Stretch]) -> list[Piece]:
    """Returns a piece for each of `stretches`, with the receipt of the stream that holds its frames."""
    return [
        Piece(
            receipt=select_stream_receipt(receipt, find_video_stream(receipt.plan.frame, stretch.first)),
            index=index,
            count=len(stretches),
            stretch=stretch,
        )
        for index, stretch in enumerate(stretches)
    ]


def count_progress(journal: Journal, film: Film, first: int, stop: int) -> None:
    """Reports frames `first` to `stop` as done. The main stream's progress stands for the file's."""
    if not film.frame_offset:
        journal.count_part(first - film.first, stop - film.first, film.stop - film.first)


def open_reels(path: Path, video: Frame) -> list[Reel]:
    """Returns the requested frames of each video stream of the file at `path`, the main stream's first."""
    reels: list[Reel] = []
    for film in (stream.film for stream in list_video_streams(video)):
        first, stop = film.first - film.frame_offset, film.stop - film.frame_offset
        main = reels[0] if reels else None
        reels.append(Reel(path, read_index(path, film.stream), look_at(path, film.stream), first, stop, main))
    return reels
