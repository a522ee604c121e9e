"""Moves boxes between records and arrays, and sums over a frame's pages."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from streetveil.geometry.candidates import Candidates
from streetveil.geometry.outlines import CORNERS
from streetveil.geometry.shapes import Shapes
from streetveil.protos.records_pb2 import Film, Frame, Page, Region

FORMAT_VERSION = 1


def candidates_of(page: Page) -> Candidates:
    boxes = np.frombuffer(page.boxes, "<f4").reshape(-1, 4).astype(np.float64)
    found = Candidates(boxes, np.frombuffer(page.scores, "<f4"), np.frombuffer(page.kinds, np.uint8).astype(np.intp))
    if page.network_scores:
        found = replace(found, network_scores=np.frombuffer(page.network_scores, "<f4").reshape(-1, 2))
    if not page.outlined:
        return found
    outlines = found.all_outlines()
    outlines[np.frombuffer(page.outlined, "<u4")] = np.frombuffer(page.outlines, "<f4").reshape(-1, CORNERS, 2)
    return replace(found, outlines=outlines)


def set_candidates(page: Page, candidates: Candidates) -> None:
    page.boxes = candidates.boxes.astype("<f4").tobytes()
    page.scores = candidates.scores.astype("<f4").tobytes()
    page.kinds = candidates.kinds.astype(np.uint8).tobytes()
    has_network_scores = np.isfinite(candidates.network_scores).any()
    page.network_scores = candidates.network_scores.astype("<f4").tobytes() if has_network_scores else b""
    rows = np.flatnonzero(candidates.has_outline)
    page.outlined, page.outlines = rows.astype("<u4").tobytes(), candidates.outlines[rows].astype("<f4").tobytes()


def list_video_streams(frame: Frame) -> list[Frame]:
    """Returns `frame`, which describes a still or a video's main stream, and then its other video streams."""
    return [frame, *frame.extra_streams]


def find_video_stream(frame: Frame, frame_number: int) -> Frame:
    """Returns the video stream that holds `frame_number`."""
    return [stream for stream in list_video_streams(frame) if stream.film.frame_offset <= frame_number][-1]


def count_stream_pixels(stream: Frame) -> int:
    """Counts the pixels of a still's pages, or of the requested frames of one video stream."""
    return sum(page.width * page.height for page in stream.pages) * _repeats(stream)


def pixel_count(frame: Frame) -> int:
    return sum(map(count_stream_pixels, list_video_streams(frame)))


def examined_pixels(frame: Frame) -> float:
    """How many the gate let through to the native pass."""
    return sum(
        page.width * page.height * page.examined_share * _repeats(stream)
        for stream in list_video_streams(frame)
        for page in stream.pages
    )


def _repeats(frame: Frame) -> int:
    """A video's one page stands for all its wanted frames."""
    return frame.film.stop - frame.film.first or 1


def is_sampled(film: Film, number: int) -> bool:
    """Returns whether the detector sees frame `number` even if it is similar to an examined frame."""
    return not (number - film.first) % film.every or number == film.stop - 1


def count_examined_frames(film: Film) -> int:
    """A record from before 0.5.0 has no count, and its detector saw exactly the sampled frames."""
    return film.examined_frames or -(-(film.stop - film.first - 1) // film.every) + 1


def shapes_of(regions: Sequence[Region]) -> Shapes:
    boxes = np.array([(region.left, region.top, region.right, region.bottom) for region in regions], np.float64)
    shapes = Shapes(boxes.reshape(-1, 4), np.array([region.ellipse for region in regions], bool))
    if rows := [row for row, region in enumerate(regions) if region.rounded_box]:
        shapes = shapes.with_rounded_boxes(np.array(rows), np.array([regions[row].rounded_box[:] for row in rows]))
    if rows := [row for row, region in enumerate(regions) if region.outline]:
        corners = np.array([list(regions[row].outline) for row in rows])
        return shapes.with_outlines(np.array(rows), corners.reshape(-1, CORNERS, 2))
    return shapes
