"""CSV files that go to a spreadsheet and come back."""

import contextlib
import csv
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from streetveil.errors import UsageError, cause_of, printable
from streetveil.storage.atomic import replacing

MOST_LINES_ABOVE_HEADER = 100
BYTE_ORDER_MARK = "\ufeff"

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'", " ")
_LONGEST_CELL = 2**24


def as_text(cell: str) -> str:
    """What no spreadsheet takes for a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and cell.startswith(_FORMULA_STARTS, 1) else cell


def key_of(title: str) -> str:
    """The same for `Keep from (s)` and `keep_from_s`."""
    return re.sub(r"[\W_]+", "", title.casefold())


def best_header(
    head: Sequence[str], separators: str, merit: Callable[[tuple[str, ...]], int]
) -> tuple[int, str, tuple[str, ...]]:
    """The line's number, separator and titles."""
    headers = (
        (number, separator, tuple(title.strip() for title in next(split([line.lstrip("# \ufeff")], separator), [])))
        for number, line in enumerate(head, 1)
        for separator in separators
    )
    return max(headers, key=lambda header: merit(header[2]), default=(0, "", ()))


def split(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


@dataclass(frozen=True)
class Table:
    path: Path
    above: list[str]
    """The lines down to the header, as they are."""
    separator: str
    titles: tuple[str, ...]
    reader: Any

    def column(self, *titles: str) -> int | None:
        """The place of the first of these that the table has."""
        keys = list(map(key_of, self.titles))
        for key in filter(keys.__contains__, map(key_of, titles)):
            if keys.count(key) > 1:
                raise UsageError(printable(f"{self.path}: two columns are named {self.titles[keys.index(key)]}"))
            return keys.index(key)
        return None

    def rows(self) -> Iterator[list[str]]:
        """Each has a cell for each title, or more if a note was typed beside the table."""
        for cells in self.reader:
            if len(cells) < len(self.titles) and any("\n" in cell for cell in cells[-1:]):
                raise self.fault("a quote above it is never closed")
            yield cells + [""] * (len(self.titles) - len(cells))

    def fault(self, cause: str) -> UsageError:
        return UsageError(printable(f"{self.path}: line {len(self.above) + self.reader.line_num}: {cause}"))


@contextlib.contextmanager
def open_table(path: Path, *needed: Sequence[str]) -> Iterator[Table]:
    """The header is the first line that has a title from each of `needed`. Bytes that are not UTF-8 pass through."""

    def merit(titles: tuple[str, ...]) -> int:
        keys = set(map(key_of, titles))
        return all(keys.intersection(map(key_of, choices)) for choices in needed) * min(len(titles), 2)

    csv.field_size_limit(_LONGEST_CELL)
    try:
        stream = path.open(encoding="utf-8", errors="surrogateescape", newline="")
    except OSError as error:
        raise UsageError(printable(f"{path}: cannot read it: {cause_of(error)}")) from error
    with stream:
        try:
            head = list(itertools.islice(stream, MOST_LINES_ABOVE_HEADER))
            number, separator, titles = best_header(head, ",;\t|", merit)
            if not merit(titles) or "\0" in head[number - 1]:
                wanted = " and ".join(" or ".join(choices) for choices in needed)
                raise UsageError(printable(f"{path}: no header with {wanted} is found; save it as CSV UTF-8"))
            body = csv.reader(itertools.chain(head[number:], stream), delimiter=separator)
            yield Table(path, head[:number], separator, titles, body)
        except csv.Error as error:
            raise UsageError(printable(f"{path}: not CSV: {error}")) from error


@contextlib.contextmanager
def writing_table(target: Path, start: str = BYTE_ORDER_MARK) -> Iterator[IO[str]]:
    """Without the mark, Excel would read UTF-8 as the system's code page."""
    with (
        replacing(target) as partial,
        partial.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream,
    ):
        stream.write(start)
        yield stream
