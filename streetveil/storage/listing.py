"""Turns the files, folders and globs that a user names into one Source for each file."""

import fnmatch
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from streetveil.errors import UsageError, cause_of, printable
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, Source
from streetveil.storage.buckets import SCHEME, BucketPath, place_of
from streetveil.storage.walking import Found, Walker

_WILDCARD = re.compile(r"[*?[]")


def list_sources(inputs: Sequence[str | os.PathLike[str]], own_folders: Sequence[Path] = ()) -> list[Source]:
    listed = list(stream_sources(inputs, own_folders))
    for index, source in enumerate(listed):
        source.index = index
    return listed


def stream_sources(inputs: Sequence[str | os.PathLike[str]], own_folders: Sequence[Path] = ()) -> Iterator[Source]:
    """Every file in order, with those that can't be processed already failed or skipped.

    Nothing in `own_folders`, where the run writes, is ever taken as input. Names are held only where two could meet.
    """
    names, missing = [os.fspath(path) for path in inputs], list[Found]()
    if strange := [name for name in names if "://" in name and not name.startswith(SCHEME)]:
        raise UsageError(f"{printable(strange[0])}: only local paths and gs:// are supported; copy or mount it first")
    may_meet, owners = len(names) > 1 or any(map(_WILDCARD.search, names)), dict[str, str]()
    seen: set[tuple[str, str]] = set()
    for given in names:
        is_empty = True
        for found in _expand(given, Walker(own_folders)):
            is_empty = False
            if may_meet:
                if found[:2] in seen:
                    continue
                seen.add(found[:2])
                if (
                    found.status == STATUS_PENDING
                    and (first := owners.setdefault(found.name, found.path)) != found.path
                ):
                    cause = f"it maps to the same output as {printable(first)}; name a folder that holds both"
                    found = found._replace(name="", status=STATUS_FAILED, cause=cause)
            yield source_of(found)
        if is_empty and not os.path.isdir(given):
            missing.append(Found(str(absolute(given)), "", STATUS_FAILED, "no such file or folder"))
            if len(missing) < len(names):
                yield source_of(missing[-1])
    if len(missing) == len(names):
        raise UsageError(
            f"no such file or folder: {', '.join(map(printable, names))}" if names else "no input is given"
        )


def path_of(source: Source) -> Path:
    return place_of(source.path)


def name_of(source: Source) -> str:
    return os.fsdecode(source.name)


def absolute(path: str | os.PathLike[str]) -> Path:
    """Keeps links as the user named them, unless `..` would then mean something else."""
    place = place_of(path)
    return place.resolve() if ".." in place.parts else place.absolute()


def names_in(folder: str | Path) -> dict[str, str]:
    """By their lower case; none if the folder can't be read."""
    place = place_of(folder)
    try:
        names = [path.name for path in place.iterdir()] if isinstance(place, BucketPath) else os.listdir(place)
    except OSError:
        return {}
    return {name.lower(): name for name in sorted(names)}


def source_of(found: Found) -> Source:
    path, name = os.fsencode(found.path), os.fsencode(found.name)
    return Source(
        path=path, name=name, status=found.status, cause=found.cause, is_video=found.is_video, stamp=found.stamp
    )


def _expand(given: str, walker: Walker) -> Iterator[Found]:
    if given.startswith(SCHEME):
        yield from _expand_in_bucket(BucketPath(given), walker)
    elif os.path.isdir(given):
        yield from walker.walk(absolute(given))
    elif os.path.lexists(given):
        yield walker.classify(str(path := absolute(given)), path.name, path.is_symlink())
    elif _WILDCARD.search(given):
        parts = Path(given).parts
        fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), parts))
        base = absolute(Path(*fixed))
        try:
            # Path.glob does not follow links round and round, as the glob module can.
            matches = sorted(base.glob(str(Path(*parts[len(fixed) :]))))
        except ValueError as error:
            raise UsageError(f"{printable(given)}: {error}") from error
        for match in itertools.filterfalse(walker.is_own, matches):
            name = match.relative_to(base).as_posix()
            if os.path.isdir(match):
                yield from walker.walk(match, f"{name}/".removeprefix("./"))
            else:
                yield walker.classify(str(match), name, match.is_symlink())


def _expand_in_bucket(place: BucketPath, walker: Walker) -> Iterator[Found]:
    """In a glob, * also crosses slashes."""
    fixed = list(itertools.takewhile(lambda part: not _WILDCARD.search(part), place.parts))
    try:
        if place.is_file():
            yield walker.classify(str(place), place.name, False, place.stat())
        elif place.is_dir():
            yield from walker.walk(place)
        elif len(fixed) < len(place.parts):
            pattern = "/".join(place.parts[len(fixed) :]).replace("**/", "*")
            found = walker.walk(BucketPath(*fixed))
            yield from (one for one in found if not one.name or fnmatch.fnmatchcase(one.name, pattern))
    except OSError as error:
        raise UsageError(printable(f"{place}: cannot read it: {cause_of(error)}")) from error
