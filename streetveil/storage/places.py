"""Where a run may write. Outputs never share a folder with originals or with the work folder."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import UsageError, cause_of
from streetveil.media.formats import UNSUPPORTED_FORMATS, VIDEO, format_by_name
from streetveil.storage.buckets import SCHEME, BucketPath, place_of
from streetveil.storage.listing import absolute

WORK_SUFFIX = ".streetveil"

_WORK_MARKERS = ("always-redact", "receipts", "running")
_RUN_FILES = ("job.json", "manifest.jsonl", "manifest", "report.html")

type AnyPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Places:
    out: Path
    work: Path
    file_name: str = ""
    """Set when the user named the one output file, which `out` then holds."""

    @property
    def target(self) -> Path:
        return self.out / self.file_name

    def create(self) -> None:
        make_folder(self.out)
        make_folder(self.work, advice="; choose another with --work")


def make_folder(folder: Path, advice: str = "") -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"{folder}: cannot make this folder: {cause_of(error)}{advice}") from error


def check_new(folder: Path, content: str) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder}: give a new or empty folder for {content}")


def check_local(*written: AnyPath | None) -> None:
    for path in written:
        if path is not None and (not os.fspath(path) or "://" in os.fspath(path)):
            raise UsageError(f"{os.fspath(path)!r} is not a local path, which this command needs")


def check_reachable(*written: AnyPath | None) -> None:
    """Local, or in Cloud Storage."""
    check_local(*(path for path in written if not os.fspath(path or "").startswith(SCHEME)))


def choose_places(inputs: Sequence[AnyPath], output: AnyPath, work: AnyPath | None) -> Places:
    check_reachable(output, work)
    target = absolute(output)
    places = Places(target, absolute(work) if work else place_of(f"{target}{WORK_SUFFIX}"))
    if not work and isinstance(target, BucketPath) and len(target.parts) < 3:
        raise UsageError(f"{target}: a whole bucket has no place beside it; give --work, in another")
    if not work and isinstance(target, BucketPath) and target.is_bucket_public():
        raise UsageError(f"the bucket of {target} is public; set --work to a path in a private bucket")
    if format_by_name(target.name) not in (None, *UNSUPPORTED_FORMATS) and not target.is_dir():
        if len(inputs) != 1 or not place_of(inputs[0]).is_file():
            raise UsageError(
                f"{target} is named like an image or video, so it takes one existing file; name a folder for more"
            )
        named = format_by_name(os.fspath(inputs[0]))
        suffixes = {Path(path).suffix.lower() for path in (inputs[0], target)}
        if named not in (None, format_by_name(target.name)) or (named == VIDEO and len(suffixes) > 1):
            raise UsageError(f"{target}: the output keeps the input's format, so give it the same extension")
        places = Places(target.parent, places.work, target.name)
    if _holds(places.work, target) or _holds(target, places.work):
        raise UsageError(f"the work folder {places.work} and the output {target} must not hold one another")
    check_apart(inputs, target, "output")
    check_apart(inputs, places.work, "work folder")
    _reject_foreign_work_files(places.work)
    return places


def _reject_foreign_work_files(work_directory: Path) -> None:
    """Each run replaces `_RUN_FILES`, which is safe only in a directory that streetveil has used before."""
    if not any((work_directory / name).exists() for name in _WORK_MARKERS):
        for path in (work_directory / name for name in _RUN_FILES):
            if path.exists():
                raise UsageError(f"{path} was not written by `redact` and would be replaced; choose another --work")


def check_apart(inputs: Sequence[AnyPath], written: Path, role: str) -> None:
    for given in (one for one in inputs if os.path.exists(one) or os.fspath(one).startswith(SCHEME)):
        if _holds(given, written):
            raise UsageError(f"the {role} {written} is, or is inside, the input {given}; choose a place outside it")
        if _holds(written, given):
            raise UsageError(f"the input {given} is inside the {role} {written}; originals must stay out of it")


def _holds(outer: AnyPath, inner: AnyPath) -> bool:
    """Compares files as well as names, since case or a bind mount can make two names of one folder."""
    if any(os.fspath(path).startswith(SCHEME) for path in (outer, inner)):
        return place_of(inner).is_relative_to(place_of(outer)) and os.fspath(outer).startswith(SCHEME)
    outer, inner = Path(os.path.realpath(outer)), Path(os.path.realpath(inner))
    if inner.is_relative_to(outer):
        return True
    return os.path.exists(outer) and any(os.path.exists(up) and outer.samefile(up) for up in (inner, *inner.parents))
