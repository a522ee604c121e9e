"""Finds each picture's depth map, and keeps depth maps from being published: they can show a face's shape."""

import functools
import os
from collections.abc import Iterator, Sequence

from streetveil.poses.depth import is_depth_map
from streetveil.protos.records_pb2 import STATUS_PENDING, STATUS_SKIPPED, Source
from streetveil.storage.buckets import place_of
from streetveil.storage.listing import names_in, path_of


def attach_depth_maps(sources: Sequence[Source]) -> None:
    names = functools.cache(names_in)

    @functools.cache
    def mentions_depth(folder: bytes) -> bool:
        return any("depth" in name for name in names(os.fsdecode(folder)))

    for source in sources:
        own = os.path.dirname(source.path)
        if source.status == STATUS_PENDING and (mentions_depth(own) or mentions_depth(os.path.dirname(own))):
            places = _usual_places(os.fsdecode(source.path))
            paths = (place_of(folder) / names(folder)[name] for folder, name in places if name in names(folder))
            if path := next((path for path in paths if path != path_of(source) and is_depth_map(path)), None):
                source.pose.depth_path = os.fsencode(path)
    skip_depth_maps(sources)


def skip_depth_maps(sources: Sequence[Source]) -> None:
    in_use = {os.path.normpath(source.pose.depth_path) for source in sources if source.pose.depth_path}
    for source in sources:
        if in_use and os.path.normpath(source.path) in in_use and is_depth_map(path_of(source)):
            source.status, source.cause = STATUS_SKIPPED, "a depth map"


def _usual_places(image: str) -> Iterator[tuple[str, str]]:
    """Folders, and names in lower case."""
    folder, name = os.path.split(image)
    stem = os.path.splitext(name)[0].lower()
    for suffix in (".png", ".npy"):
        yield from ((folder, f"{stem}{joint}depth{suffix}") for joint in "._")
        yield from ((os.path.join(parent, "depth"), stem + suffix) for parent in (folder, os.path.dirname(folder)))
