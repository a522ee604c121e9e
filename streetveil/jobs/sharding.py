"""Cuts a listing into the shards that workers take, as it streams by."""

import functools
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from streetveil.poses.discovery import Discovered, discover, speaks_of_poses
from streetveil.protos.records_pb2 import STATUS_PENDING, Shard, Source
from streetveil.storage.buckets import place_of
from streetveil.storage.places import AnyPath

MOST_SHARD_FILES, MOST_SHARD_BYTES = 256, 2**28

# A shard is a small part of what each worker has had so far, so that the last one keeps the others waiting little.
_SHARDS_A_WORKER = 16


@dataclass(kw_only=True)
class Census:
    files: int = 0
    pending: int = 0
    size: int = 0
    video_size: int = 0
    has_video: bool = False

    def counting(self, shards: Iterable[Shard]) -> Iterator[Shard]:
        for shard in shards:
            self.files += len(shard.sources)
            self.pending += sum(source.status == STATUS_PENDING for source in shard.sources)
            self.size += sum(map(_size_of, shard.sources))
            self.video_size += sum(_size_of(source) for source in shard.sources if source.is_video)
            self.has_video |= any(source.is_video for source in shard.sources)
            yield shard


def with_poses(
    sources: Iterable[Source], named: Sequence[AnyPath], wants_poses: bool
) -> Iterator[tuple[Iterable[Source], Discovered]]:
    """Only the sources in and below a folder with a pose file or depth maps are held together, or all for `named`."""
    speaks = functools.lru_cache(256)(speaks_of_poses)

    @functools.lru_cache(16)
    def scope_of(folder: bytes, levels: int) -> object:
        own = place_of(folder)
        nearby = enumerate([own, *own.parents][: levels + 2])
        return next((above for level, above in reversed(list(nearby)) if speaks(above, level > levels)), None)

    def scope(source: Source) -> object:
        return bool(named) or scope_of(os.path.dirname(source.path), source.name.count(b"/"))

    for is_scoped, group in itertools.groupby(_with_neighbours_scope(sources, scope), lambda pair: pair[0]):
        some: Iterable[Source] = (source for _, source in group)
        if not is_scoped:
            yield some, Discovered()
            continue
        held = list(some)
        for index, source in enumerate(held):
            source.index = index
        yield held, discover(held, named, wants_poses)


def _with_neighbours_scope(
    sources: Iterable[Source], scope: Callable[[Source], object]
) -> Iterator[tuple[object, Source]]:
    """What has no name, such as a folder that can't be read, must not part the pictures around it."""
    current = None
    for number, source in enumerate(sources):
        current = scope(source) if source.name or not number else current
        yield current, source


def sharded(groups: Iterable[tuple[Iterable[Source], Discovered]], workers: int) -> Iterator[Shard]:
    """Numbers the sources. A video is a shard by itself."""
    index, number = 0, 0
    for sources, found in groups:
        pose_files = [os.fsencode(f"{path}\0{said}") for path, said in found.outcomes.items()]
        shard, size = Shard(number=number, pose_files=pose_files), 0
        tracks = [start + b"\0" + path for (start, _), path in zip(found.tracks, found.track_paths, strict=True)]
        for source in sources:
            most = min(index // (_SHARDS_A_WORKER * workers), MOST_SHARD_FILES)
            if shard.sources and (
                len(shard.sources) >= most or size >= MOST_SHARD_BYTES or source.is_video or shard.sources[-1].is_video
            ):
                yield shard
                shard, size, number = Shard(number=number + 1), 0, number + 1
            source.index, source.shard, index = index, number, index + 1
            size += _size_of(source)
            shard.sources.append(source)
            shard.tracks[:] = tracks
        if shard.sources:
            number += 1
            yield shard


def _size_of(source: Source) -> int:
    return int(source.stamp.partition(" ")[0] or 0)
