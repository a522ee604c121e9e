"""Writes a release's Camtrap DP package. The standard allows no extra columns, so the evidence is a side table."""

import contextlib
import csv
import hashlib
import json
import posixpath
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from streetveil.errors import UsageError, cause_of, printable
from streetveil.screening import carving
from streetveil.screening.archive import plain_name
from streetveil.screening.inventory import COLUMNS, NOT_SCREENED, InventoryMatch
from streetveil.storage.tables import Table, as_text, from_text, open_table

DESCRIPTOR_FILE, EVIDENCE_RESOURCE, EVIDENCE_FILE = "datapackage.json", "privacy-screening", "privacy_screening.csv"

_REQUIRED_COLUMNS = ("mediaID", "filePath", "filePublic")
# Any other resource could hold images, which only screening may put into a release.
_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".md", ".json", ".geojson", ".yaml", ".yml")


@dataclass(frozen=True)
class CamtrapPackage:
    media_path: Path
    descriptor_path: Path | None = None
    """None for a media table without a package descriptor."""

    @property
    def directory(self) -> Path:
        return (self.descriptor_path or self.media_path).parent

    def list_other_tables(self) -> list[Path]:
        """Returns the local tables and schemas that the descriptor names, except the two that are rewritten."""
        resources = _read_descriptor(self.descriptor_path)["resources"] if self.descriptor_path else []
        paths = dict.fromkeys(
            self.directory / name
            for resource in resources
            if resource.get("name") != EVIDENCE_RESOURCE
            for key in ("path", "schema", "dialect")
            for name in _list_local_paths(resource.get(key))
        )
        for path in paths:
            name = PurePosixPath(path.as_posix())
            if ".." in name.parts or not path.resolve().is_relative_to(self.directory.resolve()):
                raise UsageError(printable(f"{self.descriptor_path}: the resource {path} is outside the package"))
            if path.suffix.lower() not in _TABLE_SUFFIXES or not path.is_file():
                cause = "is not a text table, and cannot be screened" if path.is_file() else "is missing"
                raise UsageError(printable(f"{self.descriptor_path}: the resource {path} {cause}"))
        return [path for path in paths if path != self.media_path]

    def write(self, directory: Path, name_prefix: str, match_path: Callable[[str], InventoryMatch | None]) -> int:
        """Writes all files of the package into the empty `directory`. Returns the count of unscreened rows.

        Args:
            directory: Receives the descriptor and the tables.
            name_prefix: The package's directory in the release, with a trailing slash, or an empty string.
            match_path: Looks up a `filePath` value.
        """
        media_target = directory / self.media_path.relative_to(self.directory)
        media_target.parent.mkdir(parents=True, exist_ok=True)
        unscreened_count = self._write_tables(media_target, directory / EVIDENCE_FILE, name_prefix, match_path)
        for path in self.list_other_tables():
            (target := directory / path.relative_to(self.directory)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
        if self.descriptor_path:
            text = json.dumps(_update_descriptor(self.descriptor_path, media_target), indent=2, ensure_ascii=False)
            (directory / DESCRIPTOR_FILE).write_text(text + "\n", "utf-8")
        return unscreened_count

    def _write_tables(
        self, media_target: Path, evidence_target: Path, prefix: str, match_path: Callable[[str], InventoryMatch | None]
    ) -> int:
        unscreened_count = 0
        with (
            open_table(self.media_path, *([title] for title in _REQUIRED_COLUMNS)) as table,
            _open_csv_writer(media_target, table) as media_writer,
            _open_csv_writer(evidence_target) as evidence_writer,
        ):
            id_index, path_index, public_index = (table.column(title) or 0 for title in _REQUIRED_COLUMNS)
            # Version 0.4.0 appended the evidence columns to the media table.
            indices = [index for index, title in enumerate(table.titles) if title not in COLUMNS]
            media_writer.writerow([table.titles[index] for index in indices])
            evidence_writer.writerow(["mediaID", *COLUMNS])
            for cells in (cells for cells in table.rows() if any(map(str.strip, cells))):
                match = match_path(plain_name(from_text(cells[path_index])))
                unscreened_count += match is None
                if match and match.is_in_release and match.name.startswith(prefix):
                    cells[path_index] = match.name.removeprefix(prefix)
                # A URL's visibility does not depend on this release.
                if not (match.is_in_release if match else "://" in cells[path_index]):
                    cells[public_index] = "false"
                    _clear_thumbnail(cells, table.column("exifData"))
                media_writer.writerow([cells[index] for index in indices])
                evidence_writer.writerow([cells[id_index], *map(as_text, match.cells if match else NOT_SCREENED)])
        return unscreened_count


def open_package(path: Path) -> CamtrapPackage | None:
    """Takes a `datapackage.json` or an inventory. Returns None for an inventory that is no Camtrap DP media table."""
    if path.suffix.lower() == ".json":
        names = _list_local_paths(_find_media_resource(_read_descriptor(path)).get("path"))
        if len(names) != 1:
            raise UsageError(printable(f"{path}: expected a resource named media, with one local CSV file as its path"))
        return CamtrapPackage(path.parent / names[0], path)
    try:
        with open_table(path, *([title] for title in _REQUIRED_COLUMNS)):
            pass
    except UsageError:
        return None
    for descriptor_path in (directory / DESCRIPTOR_FILE for directory in path.parents[:2]):
        if descriptor_path.is_file():
            names = _list_local_paths(_find_media_resource(_read_descriptor(descriptor_path)).get("path"))
            if [descriptor_path.parent / name for name in names] == [path]:
                return CamtrapPackage(path, descriptor_path)
    return CamtrapPackage(path)


def _read_descriptor(path: Path) -> dict[str, Any]:
    try:
        descriptor = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        cause = cause_of(error) if isinstance(error, OSError) else error
        raise UsageError(printable(f"{path}: cannot read the package descriptor: {cause}")) from error
    resources = descriptor.get("resources") if isinstance(descriptor, dict) else None
    if not isinstance(resources, list) or not all(isinstance(resource, dict) for resource in resources):
        raise UsageError(printable(f"{path}: expected a data package descriptor with a list of resources"))
    return dict(descriptor)


def _find_media_resource(descriptor: dict[str, Any]) -> dict[str, Any]:
    return next((resource for resource in descriptor["resources"] if resource.get("name") == "media"), {})


def _list_local_paths(value: object) -> list[str]:
    paths = value if isinstance(value, list) else [value]
    return [posixpath.normpath(path) for path in paths if isinstance(path, str) and "://" not in path]


def _update_descriptor(path: Path, media_target: Path) -> dict[str, Any]:
    descriptor = _read_descriptor(path)
    media = _find_media_resource(descriptor)
    if "bytes" in media:
        media["bytes"] = media_target.stat().st_size
    if "hash" in media:
        with media_target.open("rb") as stream:
            media["hash"] = f"sha256:{hashlib.file_digest(stream, 'sha256').hexdigest()}"
    evidence = {
        "name": EVIDENCE_RESOURCE,
        "path": EVIDENCE_FILE,
        "description": "How each media file was screened for identifiable people, and the outcome.",
        "profile": "tabular-data-resource",
        "format": "csv",
        "mediatype": "text/csv",
        "encoding": "utf-8",
        "schema": {
            "fields": [{"name": title, "type": "string"} for title in ("mediaID", *COLUMNS)],
            "foreignKeys": [{"fields": "mediaID", "reference": {"resource": "media", "fields": "mediaID"}}],
        },
    }
    others = [resource for resource in descriptor["resources"] if resource.get("name") != EVIDENCE_RESOURCE]
    return descriptor | {"resources": [*others, evidence]}


@contextlib.contextmanager
def _open_csv_writer(path: Path, template: Table | None = None) -> Iterator[Any]:
    """The writer uses the separator and line ending of `template`."""
    line_end = "\r\n" if template and template.above[-1].endswith("\r\n") else "\n"
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as stream:
        yield csv.writer(stream, delimiter=template.separator if template else ",", lineterminator=line_end)


def _clear_thumbnail(cells: list[str], exif_index: int | None) -> None:
    """Empties the `exifData` cell if it holds an image, as the output of `exiftool -json -b` does."""
    if exif_index is not None:
        text = cells[exif_index].replace("\\/", "/").encode(errors="replace")
        if any(carving.decode_base64_images(memoryview(text))):
            cells[exif_index] = ""
