"""What `detect` tells of a video: an entry for each frame, or a mask for an editor."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from av.video.frame import VideoFrame

from streetveil.geometry.shapes import Shapes
from streetveil.jobs.videos.covers import shapes_by_frame, tracked_by_frame
from streetveil.jobs.videos.planning import get_examined_flags, load_spans
from streetveil.jobs.videos.streams import list_stream_receipts, open_reels
from streetveil.protos.records_pb2 import Page, Receipt
from streetveil.redaction import raster
from streetveil.redaction.policy import Policy
from streetveil.reports.entries import detection_entries, source_entry
from streetveil.storage.atomic import partial_file, replacing
from streetveil.storage.journal import Entry
from streetveil.storage.listing import name_of, path_of
from streetveil.storage.work import WorkFolder
from streetveil.video.encoding import Encoding
from streetveil.video.index import read_index
from streetveil.video.looks import Look
from streetveil.video.muxing import write_silent_video
from streetveil.video.reels import Reel

_MASK_QUALITY = 10
_BLACK, _WHITE, _NO_COLOUR = 16, 235, 128


def frame_entries(receipt: Receipt, policy: Policy, work: WorkFolder) -> Iterator[Entry]:
    """Yields each frame's boxes as the tracker gave them: not grown, and clipped to the picture.

    An extra video stream is exported as a video of its own, named `NAME.stream-INDEX`.
    """
    for stream_receipt in list_stream_receipts(receipt):
        yield from _build_stream_entries(stream_receipt, policy, work)


def _build_stream_entries(receipt: Receipt, policy: Policy, work: WorkFolder) -> Iterator[Entry]:
    video, page, film = receipt.plan.frame, receipt.plan.frame.pages[0], receipt.plan.frame.film
    frames, seconds = range(film.first, film.stop), read_index(path_of(video.source), film.stream).seconds()
    examined_flags = b"".join(map(get_examined_flags, load_spans(video, work)))
    common = source_entry(video.source, "detected") | {
        "name": name_of(video.source) + (f".stream-{film.stream}" if film.frame_offset else ""),
        "width": page.width,
        "height": page.height,
    }
    for number, tracked in zip(frames, tracked_by_frame(receipt, frames, work), strict=True):
        frame_index = number - film.frame_offset
        found, rows = detection_entries(tracked.candidates, page, frame_index, policy)
        for one, track, is_confident in zip(
            found, tracked.tracks[rows].tolist(), tracked.is_confident[rows], strict=True
        ):
            one |= {"track": track, "reason": "threshold" if is_confident else "tracked"}
        yield common | {
            "frame": frame_index,
            "frames": film.frames,
            "time_s": round(float(seconds[frame_index]), 6),
            "sampled": bool(examined_flags[number - film.first]),
            "detections": found,
        }


def write_mask_video(target: Path, receipt: Receipt, policy: Policy, work: WorkFolder) -> None:
    """White where `redact` would destroy, upright, with a stream and a frame for each of the source's."""
    reels = open_reels(path_of(receipt.plan.frame.source), receipt.plan.frame)
    with contextlib.ExitStack() as stack:
        pieces = [stack.enter_context(partial_file(work.staging)) for _ in reels]
        for piece, stream_receipt, reel in zip(pieces, list_stream_receipts(receipt), reels, strict=True):
            _encode_masks(piece, stream_receipt, reel, policy, work)
        with replacing(target) as partial:
            write_silent_video(partial, pieces, reels)


def _encode_masks(piece: Path, receipt: Receipt, reel: Reel, policy: Policy, work: WorkFolder) -> None:
    page, film = receipt.plan.frame.pages[0], receipt.plan.frame.film
    blank = _mask_frame(Shapes.of_boxes(np.empty((0, 4))), page)
    encoding = Encoding("h264", _MASK_QUALITY, film.rate, Look(blank, reel.look.pixel_aspect), threads=0)
    all_shapes = shapes_by_frame(receipt, range(film.first, film.stop), policy, work)
    encoding.write((_mask_frame(shapes, page) for shapes, *_ in all_shapes), piece)


def _mask_frame(shapes: Shapes, page: Page) -> VideoFrame:
    is_even = not (page.width % 2 or page.height % 2)
    samples = np.full((page.height * 3 // (2 if is_even else 1), page.width), _NO_COLOUR, np.uint8)
    is_covered = raster.touched(shapes, (page.height, page.width))
    samples[: page.height] = is_covered.view(np.uint8) * np.uint8(_WHITE - _BLACK) + np.uint8(_BLACK)
    if is_even:
        return VideoFrame.from_ndarray(samples, "yuv420p")
    return VideoFrame.from_ndarray(samples.reshape(3, page.height, page.width), "yuv444p")
