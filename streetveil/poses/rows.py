"""Rows of text from the three shapes that a pose table comes in: CSV, JSON Lines and a JSON list."""

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from streetveil.errors import MediaError
from streetveil.poses.columns import Column, count_known, recognise
from streetveil.poses.numbers import is_missing
from streetveil.storage.tables import MOST_LINES_ABOVE_HEADER, best_header, split

_SEPARATORS = ",;\t| "


class Row(NamedTuple):
    place: str
    """Such as `line 7`."""
    cells: dict[str, str]
    """By known column, without the empty ones."""
    columns: dict[str, Column]
    fault: str = ""


def csv_rows(lines: Iterable[str]) -> Iterator[Row]:
    """The header is the line, with the separator, that names the most known columns. One must be the file's."""
    lines = iter(lines)
    head = list(itertools.islice(lines, MOST_LINES_ABOVE_HEADER))
    number, separator, titles = best_header(head, _SEPARATORS, lambda titles: count_known(titles) * (len(titles) > 1))
    if "file" not in (columns := recognise(titles)) or len(columns) < 2:
        raise MediaError("no header such as file,time,latitude,longitude,heading is found; it must be UTF-8 text")
    if "\0" in head[number - 1]:
        yield Row(f"line {number}", {}, columns, "it must be UTF-8 text; save it as CSV UTF-8")
    else:
        yield from _body(split(itertools.chain(head[number:], lines), separator), number, titles, columns)


def _body(reader: Any, above: int, titles: tuple[str, ...], columns: dict[str, Column]) -> Iterator[Row]:
    places = {name: titles.index(column.title) for name, column in columns.items()}
    for cells in reader:
        fault = ""
        if any(cell.strip() for cell in cells[len(titles) :]):
            fault = "it has more cells than the header; put quotes around a value that holds the separator"
        elif any("\n" in cell for cell in cells[-1:]) and len(cells) < len(titles):
            raise MediaError(f"line {above + reader.line_num}: a quote above it is never closed")
        present = ((name, cells[place]) for name, place in places.items() if place < len(cells))
        yield Row(f"line {above + reader.line_num}", _filled(present), columns, fault)


def jsonl_rows(lines: Iterable[str]) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                yield _json_row(f"line {number}", json.loads(line))
            except json.JSONDecodeError as error:
                yield Row(f"line {number}", {}, {}, f"not JSON: {error.msg}")


def list_rows(entries: list[Any]) -> Iterator[Row]:
    """Also mapillary_tools' description file, whose entries for videos and failed images give no position."""
    for number, entry in enumerate(entries, 1):
        if isinstance(entry, dict) and isinstance(compass := entry.get("MAPCompassHeading"), dict):
            # It copies a camera's placeholder of exactly 0.
            true_heading, magnetic_heading = (compass.get(key) or None for key in ("TrueHeading", "MagneticHeading"))
            entry = entry | {"heading": true_heading, "magnetic_heading": magnetic_heading}
        yield _json_row(f"entry {number}", entry)


def _json_row(place: str, entry: Any) -> Row:
    if not isinstance(entry, dict):
        return Row(place, {}, {}, "not a JSON object")
    columns = recognise(tuple(entry))
    values = ((name, entry[column.title]) for name, column in columns.items())
    return Row(place, _filled((name, str(value)) for name, value in values), columns)


def _filled(cells: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {name: text for name, cell in cells if not is_missing(text := cell.strip())}
