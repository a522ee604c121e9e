"""The two Python calls. One image stays in this process; with an output, they run the command line's job."""

import contextlib
import json
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypedDict, Unpack, overload

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import MediaError, UsageError
from streetveil.geometry.boxes import Box
from streetveil.jobs.examining import examine_bytes, examine_pages
from streetveil.jobs.settings import Settings
from streetveil.jobs.singles import plan_alone, redact_bytes
from streetveil.media.formats import HEAD_BYTES, VIDEO, format_by_content
from streetveil.media.limits import check_sizes
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page
from streetveil.pipelines.detect import detect_files
from streetveil.pipelines.engines import Engine
from streetveil.pipelines.redact import redact_files
from streetveil.redaction.policy import RegionSpec, Thresholds, least_scores
from streetveil.redaction.rendering import painters_for
from streetveil.reports.entries import detections_entry
from streetveil.reports.summary import Summary
from streetveil.storage.buckets import place_of
from streetveil.storage.journal import Entry
from streetveil.storage.listing import list_sources
from streetveil.storage.places import AnyPath
from streetveil.storage.sources import digest_of, read_source
from streetveil.storage.temporary import create_private_directory

__all__ = ["Detection", "MaskedDetection", "Summary", "detect", "redact"]

Encoded = bytes | bytearray | memoryview
type Paths = AnyPath | Sequence[AnyPath]


class Detection(NamedTuple):
    kind: str
    score: float
    box: Box
    """Left, top, right and bottom, in pixels of the upright image."""
    page: int
    """In a video, the frame."""


class MaskedDetection(NamedTuple):
    """What `detect` gives with `shape="mask"`."""

    kind: str
    score: float
    box: Box
    page: int
    outline: list[list[float]]
    """The x and y of each corner of a convex polygon: the mask, or the box where there is none."""


class DetectOptions(TypedDict, total=False):
    classes: str | Iterable[str]
    sensitivity: str
    grow: float
    shape: str
    lens: str
    every: int
    start: float | str | None
    end: float | str | None
    model: AnyPath | None
    precision: str
    workers: int | None


class RedactOptions(DetectOptions, total=False):
    threshold: Thresholds
    style: str
    blocks: int
    always_redact: Sequence[RegionSpec]
    keep: Sequence[RegionSpec]
    mute: bool
    quality: int | str
    encoder: str


class RunOptions(RedactOptions, total=False):
    poses: Paths
    clock_offset: float | str | None
    camera_yaw: float
    single_view: bool
    hold_doubtful: bool
    hold_from: float
    withdraw_region: Sequence[RegionSpec]


@overload
def redact(source: NDArray[Any], **options: Unpack[RedactOptions]) -> NDArray[Any]: ...
@overload
def redact(source: AnyPath | Encoded, **options: Unpack[RedactOptions]) -> bytes: ...
@overload
def redact(
    source: Paths,
    output: AnyPath,
    *,
    work: AnyPath | None = None,
    cluster: str | None = None,
    **options: Unpack[RunOptions],
) -> Summary: ...
def redact(
    source: Paths | Encoded | NDArray[Any],
    output: AnyPath | None = None,
    *,
    work: AnyPath | None = None,
    cluster: str | None = None,
    **options: Unpack[RunOptions],
) -> NDArray[Any] | bytes | Summary:
    """Destroys faces and plates.

    A path or bytes gives the bytes of the redacted file, and an array (grey, RGB or RGBA) a new array.
    With `output`, files, folders and globs are published there, and failures are in the Summary.
    """
    settings = Settings(**options)
    if output is not None:
        return redact_files(_paths(source), output, settings, work, Engine(cluster=cluster))
    if settings.holding_from < math.inf:
        raise UsageError("a file is held in a work folder; give an output")
    if settings.pose_files:
        raise UsageError("poses link the pictures of a run; give them all, and an output")
    if _is_video(source):
        with _video_job(source) as (path, scratch):
            _check(redact_files([path], scratch / "out", settings), source)
            return (scratch / "out" / path.name).read_bytes()
    with _naming(source):
        if isinstance(source, np.ndarray):
            page = _page_of(source)
            frame = examine_pages([page], Metadata(), settings.model_choice().load())
            if settings.style == "blocks":
                frame.source.digest = digest_of(page.samples.tobytes())
            for paint in painters_for(plan_alone(frame, settings)).values():
                paint(page.plane())
            return page.samples.reshape(source.shape)
        name = os.fsencode(source) if isinstance(source, str | os.PathLike) else b""
        return redact_bytes(_bytes_of(source), settings, name)[0]


@overload
def detect(
    source: AnyPath | Encoded | NDArray[Any], *, min_score: Thresholds = None, **options: Unpack[DetectOptions]
) -> list[Detection | MaskedDetection]: ...
@overload
def detect(
    source: Paths,
    output: AnyPath,
    *,
    min_score: Thresholds = None,
    format: str = "coco",
    work: AnyPath | None = None,
    **options: Unpack[DetectOptions],
) -> Summary: ...
def detect(
    source: Paths | Encoded | NDArray[Any],
    output: AnyPath | None = None,
    *,
    min_score: Thresholds = None,
    format: str = "coco",
    work: AnyPath | None = None,
    **options: Unpack[DetectOptions],
) -> list[Detection | MaskedDetection] | Summary:
    """Finds faces and plates, best first. By default these are the boxes that `redact` would grow and destroy.

    With `output`, the detections in files, folders and globs are written there, and failures are in the Summary.
    """
    settings = Settings(threshold=least_scores(min_score), **options)
    if output is not None:
        return detect_files(_paths(source), output, settings, format, work)
    if _is_video(source):
        with _video_job(source) as (path, scratch):
            _check(detect_files([path], scratch / "found.jsonl", settings, "jsonl"), source)
            with (scratch / "found.jsonl").open("rb") as lines:
                return [found for line in lines for found in _detections(json.loads(line))]
    model = settings.model_choice().load()
    with _naming(source):
        if isinstance(source, np.ndarray):
            frame = examine_pages([_page_of(source)], Metadata(), model)
        else:
            frame = examine_bytes(_bytes_of(source), model)
    return _detections(detections_entry(frame, settings.policy))


def _detections(entry: Entry) -> list[Any]:
    found = sorted(entry["detections"], key=lambda one: (one["page"], -one["score"]))
    plain = [Detection(one["class"], one["score"], tuple(one["box"]), one["page"]) for one in found]
    return [
        MaskedDetection(*fields, one["outline"]) if "outline" in one else fields
        for fields, one in zip(plain, found, strict=True)
    ]


def _is_video(source: object) -> bool:
    if isinstance(source, str | os.PathLike):
        return place_of(source).is_file() and any(listed.is_video for listed in list_sources([source]))
    return isinstance(source, Encoded) and format_by_content(bytes(source[:HEAD_BYTES])) == VIDEO


@contextlib.contextmanager
def _video_job(source: Any) -> Iterator[tuple[Path, Path]]:
    """A video is read several times and written in pieces, so it needs a file and a folder."""
    with create_private_directory("streetveil-video-") as scratch:
        path = scratch / "video" if isinstance(source, Encoded) else place_of(source)
        if isinstance(source, Encoded):
            path.write_bytes(source)
        yield path, scratch


def _check(summary: Summary, source: object) -> None:
    with _naming(source):
        for failure in summary.failures:
            raise MediaError(failure.cause)


def _paths(source: Any) -> list[AnyPath]:
    paths = list(source) if isinstance(source, list | tuple | Iterator) else [source]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise UsageError("an output goes with paths; bytes and arrays are returned instead")
    return paths


def _bytes_of(source: Any) -> bytes:
    if isinstance(source, Encoded):
        return bytes(source)
    if not isinstance(source, str | os.PathLike) or os.path.isdir(source):
        raise UsageError("give one image or video as a path, bytes or a NumPy array, or give an output for many")
    return read_source(place_of(source))


def _page_of(array: NDArray[Any]) -> Page:
    is_image = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if not is_image or array.dtype.kind not in "uif":
        raise UsageError(f"an array must be numbers in (height, width) or (height, width, 1 to 4), not {array.shape}")
    check_sizes([(array.shape[1], array.shape[0])])
    return Page(np.array(array, order="C"))


@contextlib.contextmanager
def _naming(source: object) -> Iterator[None]:
    try:
        yield
    except MediaError as error:
        if isinstance(source, str | os.PathLike):
            raise MediaError(f"{os.fspath(source)}: {error}") from error
        raise
