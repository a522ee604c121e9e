"""Adds the screening's four columns to an inventory or a Camtrap DP media.csv. Every other cell stays as it is."""

import csv
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from streetveil.screening.archive import plain_name
from streetveil.storage.tables import Table, as_text, from_text, open_table, writing_table

COLUMNS = ("privacyScreeningStatus", "privacyScreeningMethod", "privacyHumanReviewStatus", "privacyEvidencePath")
PATH_TITLES = ("filePath", "path", "relativePath", "file", "fileName")
NOT_SCREENED = ("not screened", "", "", "")

type Cells = tuple[str, str, str, str]


class InventoryMatch(NamedTuple):
    """The outcome for the archive file that an inventory row names."""

    name: str
    cells: Cells
    is_in_release: bool


def check_inventory(path: Path, path_title: str | None) -> None:
    with open_table(path, [path_title] if path_title else PATH_TITLES) as table:
        _namer(table, path_title)
        for cells in table.rows():
            if any(cells[len(table.titles) :]):
                raise table.fault(
                    "it has more cells than the header; put quotes around a value that holds the separator"
                )


def write_inventory(
    path: Path, target: Path, path_title: str | None, find: Callable[[str], InventoryMatch | None]
) -> int:
    """`find` comes from `build_path_matcher`. Returns how many rows name no file of the archive."""
    unmatched = 0
    with open_table(path, [path_title] if path_title else PATH_TITLES) as table:
        name_in, header = _namer(table, path_title), table.above[-1]
        line_end = header[len(header.rstrip("\r\n")) :] or "\n"
        added = [title for title in COLUMNS if table.column(title) is None]
        places = [
            len(table.titles) + added.index(title) if title in added else table.column(title) or 0 for title in COLUMNS
        ]
        start = "".join(table.above[:-1]) + table.separator.join([header.rstrip("\r\n"), *added]) + line_end
        target.parent.mkdir(parents=True, exist_ok=True)
        with writing_table(target, start) as stream:
            writer = csv.writer(stream, delimiter=table.separator, lineterminator=line_end)
            for cells in table.rows():
                row = cells[: len(table.titles)] + [""] * len(added)
                if any(map(str.strip, cells)):
                    found = find(name_in(cells))
                    unmatched += found is None
                    for place, cell in zip(places, found.cells if found else NOT_SCREENED, strict=True):
                        row[place] = as_text(cell)
                writer.writerow(row)
    return unmatched


def _namer(table: Table, path_title: str | None) -> Callable[[list[str]], str]:
    """Timelapse gives the folder and the file in two columns."""
    place, file = table.column(*([path_title] if path_title else PATH_TITLES)) or 0, table.column("file", "fileName")

    def name_in(cells: list[str]) -> str:
        name = plain_name(from_text(cells[place]))
        is_folder = file is not None and "://" not in name and not Path(name).suffix[1:].isalnum()
        return f"{name}/{plain_name(from_text(cells[file or 0]))}".lstrip("/" * (not name)) if is_folder else name

    return name_in


def build_path_matcher(
    directory: Path, archive: Path, by_name: Mapping[str, InventoryMatch]
) -> Callable[[str], InventoryMatch | None]:
    """Returns a lookup by the path from `directory` or from `archive`, or by a bare name that only one file has."""
    root, folder = (f"{plain_name(os.path.realpath(path))}/" for path in (archive, directory))
    by_own_name: dict[str, InventoryMatch | None] = {}

    def find(name: str) -> InventoryMatch | None:
        for path in (name if name.startswith("/") else folder + name, root + name):
            if (
                found := by_name.get(os.path.normpath(path).removeprefix(root).removeprefix(f"{archive}/"))
            ) or "://" in name:
                return found
        if "/" not in name and not by_own_name:
            for other, match in by_name.items():
                own = other.rpartition("/")[2]
                by_own_name[own] = None if own in by_own_name else match
        return by_own_name.get(name)

    return find
