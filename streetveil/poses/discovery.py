"""Finds the pose files and depth maps of a listing, and writes what they say into its sources."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from streetveil.errors import MediaError, UsageError, cause_of, printable
from streetveil.poses import files
from streetveil.poses.depth_files import attach_depth_maps, skip_depth_maps
from streetveil.poses.gpx import Track, read_gpx
from streetveil.poses.matching import Matcher
from streetveil.poses.merging import overlay
from streetveil.protos.records_pb2 import STATUS_FAILED, STATUS_PENDING, STATUS_SKIPPED, Source
from streetveil.storage.buckets import place_of
from streetveil.storage.listing import absolute, names_in
from streetveil.storage.places import AnyPath

_LISTED_FAULTS = 3


@dataclass
class Discovered:
    tracks: list[tuple[bytes, Track]] = field(default_factory=list)
    track_paths: list[bytes] = field(default_factory=list)
    outcomes: dict[str, str] = field(default_factory=dict)
    """What came of each pose file, by its path."""


class _PoseFile(NamedTuple):
    path: Path
    matcher: Matcher
    is_meant: bool
    """Plainly for poses, so that a fault in it is a failure."""


def discover(sources: list[Source], named: Sequence[AnyPath] = (), wants_poses: bool = True) -> Discovered:
    """A pose file is for the images in and below its folder, and one in `named` is for all.

    A fault in one that is named or among the inputs fails that file alone; `sources` grows by those not yet in it.
    """
    for path in named:
        if not place_of(path).is_file():
            raise UsageError(f"{printable(os.fspath(path))}: no such pose file")
    attach_depth_maps(sources)
    found = Discovered()
    images = [source for source in sources if source.status == STATUS_PENDING and not source.is_video]
    if not wants_poses or (len(images) < 2 and not named):
        return found

    given = list(dict.fromkeys(map(absolute, named)))
    wanted = [nearby for nearby in _nearby_files(images) if nearby.path not in given]
    if given:
        every_image = _matcher(images)
        wanted += [_PoseFile(path, every_image, True) for path in given]
    listed = {source.path: source for source in sources if source.status != STATUS_PENDING}
    for path, matcher, is_meant in wanted:
        outcome, is_fault = _use(path, matcher, path in given, sources, found)
        found.outcomes[str(path)] = outcome
        source = listed.get(os.fsencode(path))
        if source is None and path in given:
            sources.append(source := Source(path=os.fsencode(path), index=len(sources)))
        if source is not None:
            source.status, source.cause = STATUS_FAILED if is_fault and is_meant else STATUS_SKIPPED, outcome
    skip_depth_maps(sources)
    return found


def speaks_of_poses(folder: Path, is_above_input: bool) -> bool:
    """Whether it holds a pose file, or what may be depth maps."""
    names = names_in(folder)
    has_depth = "depth" in names or (not is_above_input and any("depth" in name for name in names))
    return has_depth or any(files.pose_files_among(folder, names.values(), by_name_alone=is_above_input))


def _use(path: Path, matcher: Matcher, is_named: bool, sources: list[Source], found: Discovered) -> tuple[str, bool]:
    """What came of it, and whether that is a fault."""
    try:
        with files.opening(path):
            if files.is_track(path):
                track, faults = read_gpx(path)
                count = track.points.shape[1]
                outcome = f"a track of {count} points" if count else "no track point has a time and a position"
                if count:
                    found.tracks.append((b"" if is_named else os.fsencode(os.path.join(path.parent, "")), track))
                    found.track_paths.append(os.fsencode(path))
            else:
                reading = files.read_poses(path, matcher)
                count, faults = len(reading.poses), reading.faults
                outcome = f"poses for {count} of the images" if count else "it gives a pose to none of the images"
                for index, pose in reading.poses.items():
                    pose.origin = os.fsencode(path)
                    overlay(sources[index].pose, pose)
    except MediaError as error:
        return f"not used: {cause_of(error)}", True
    if len(faults) > _LISTED_FAULTS:
        faults[_LISTED_FAULTS:] = [f"{len(faults) - _LISTED_FAULTS} more faults"]
    return printable("; ".join([*faults, outcome])), bool(faults) or (is_named and not count)


def _nearby_files(images: list[Source]) -> list[_PoseFile]:
    """Pose files with the images that they may be for; the one that should win comes last."""
    by_folder: dict[tuple[bytes, int], list[Source]] = defaultdict(list)
    for image in images:
        by_folder[os.path.dirname(image.path), image.name.count(b"/")].append(image)
    scopes: dict[tuple[Path, bool], list[Source]] = defaultdict(list)
    for (encoded, levels), held in by_folder.items():
        folder = place_of(encoded)
        # One level above the input too: OpenSfM and most rigs keep their poses beside `images`.
        for level, above in enumerate([folder, *folder.parents][: levels + 2]):
            scopes[above, level > levels] += held

    paths_in: dict[Path, dict[Path, bool]] = defaultdict(dict)
    for folder, is_above in scopes:
        paths_in[folder] |= dict(files.pose_files_among(folder, names_in(folder).values(), by_name_alone=is_above))
    nearby = []
    for folder, paths in paths_in.items():
        if paths:
            matcher = _matcher([*scopes[folder, False], *scopes[folder, True]])
            nearby += [_PoseFile(path, matcher, is_meant) for path, is_meant in paths.items()]
    return sorted(nearby, key=lambda one: (files.rank(one.path), len(one.path.parts), one.path))


def _matcher(images: list[Source]) -> Matcher:
    return Matcher({os.path.normpath(os.fsdecode(image.path)): image.index for image in images})
