"""Tells pose files from others, and reads one."""

import contextlib
import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from streetveil.errors import MediaError, cause_of
from streetveil.poses.matching import Matcher, Reading
from streetveil.poses.rows import Row, csv_rows, jsonl_rows, list_rows
from streetveil.poses.tables import read_table
from streetveil.storage.sources import is_readable_file

MAX_POSE_FILE_BYTES = 2 * 2**30
# Where two files speak of one picture, the higher rank wins. Tables have 1.
_RANKS = {"mapillary_image_description.json": 0, "reconstruction.json": 2}
_JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv", *_JSON_LINES_SUFFIXES)
_HEAD_BYTES = 2**15


def is_track(path: Path) -> bool:
    return path.suffix.lower() == ".gpx"


def pose_files_among(folder: Path, names: Iterable[str], by_name_alone: bool) -> Iterator[tuple[Path, bool]]:
    """Those with a usual name; and unless `by_name_alone`, tracks, and tables whose header gives a place to a file.

    Each comes with whether it is plainly meant for poses: without a camera angle, a table may be an inventory.
    """
    for name in names:
        stem, suffix = os.path.splitext(name.lower())
        # Text files need the name, since a folder of labels has one for each picture.
        has_usual_name = stem + suffix in _RANKS or (stem == "poses" and suffix in (*_TABLE_SUFFIXES, ".txt"))
        # A Mac leaves a hidden twin of each file on a memory card.
        may_be = not by_name_alone and suffix in (*_TABLE_SUFFIXES, ".gpx") and not name.startswith("._")
        if not ((has_usual_name or may_be) and is_readable_file(path := folder / name)):
            continue
        if has_usual_name or is_track(path):
            yield path, True
            continue
        columns = _known_columns(path)
        has_angle = bool(columns & {"heading", "qw"})
        # Labels have a file, x and y too.
        if columns >= {"file", "latitude", "longitude"} or (has_angle and columns >= {"file", "east", "north"}):
            yield path, has_angle


def rank(path: Path) -> int:
    return _RANKS.get(path.name.lower(), 1)


def _known_columns(path: Path) -> set[str]:
    with contextlib.suppress(OSError, MediaError, csv.Error, ValueError, RecursionError), path.open("rb") as stream:
        return next((set(row.columns) for row in _rows(path, io.BytesIO(stream.read(_HEAD_BYTES)))), set())
    return set()


@contextlib.contextmanager
def opening(path: Path) -> Iterator[None]:
    """Whatever stops a pose file from being read becomes a MediaError."""
    try:
        if path.stat().st_size > MAX_POSE_FILE_BYTES:
            raise MediaError(f"too large: the limit is {MAX_POSE_FILE_BYTES >> 30} GiB a pose file")
        yield
    except OSError as error:
        raise MediaError(f"cannot read it: {cause_of(error)}") from error
    except (csv.Error, ValueError, RecursionError) as error:
        raise MediaError(f"damaged, or not a pose file: {error}") from error


def read_poses(path: Path, matcher: Matcher) -> Reading:
    if path.suffix.lower() != ".json":
        with path.open("rb") as stream:
            return read_table(_rows(path, stream), path, matcher)
    entries = json.loads(path.read_bytes(), object_hook=_without_point)
    if not isinstance(entries, list):
        raise MediaError("it must be a JSON list: OpenSfM's reconstructions, or an entry for each image")
    if entries and isinstance(entries[0], dict) and "shots" in entries[0]:
        from streetveil.poses.opensfm import read_reconstructions

        return read_reconstructions(entries, path.parent, matcher)
    return read_table(list_rows(entries), path, matcher)


def _rows(path: Path, stream: Any) -> Iterator[Row]:
    lines = io.TextIOWrapper(stream, "utf-8-sig", "surrogateescape")
    return jsonl_rows(lines) if path.suffix.lower() in _JSON_LINES_SUFFIXES else csv_rows(lines)


def _without_point(entry: dict[str, Any]) -> dict[str, Any] | None:
    """Points are nearly all of a reconstruction, and are dropped as they are parsed."""
    return None if "coordinates" in entry and "color" in entry else entry
