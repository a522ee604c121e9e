"""Opens sets of labels by their kind of file, and finds their images."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import UsageError, cause_of
from streetveil.kinds import KINDS
from streetveil.labels.coco import read_coco
from streetveil.labels.cvat import read_cvat
from streetveil.labels.truth import LabelledImage, Reading, letters_of
from streetveil.labels.yolo import read_yolo
from streetveil.storage.listing import absolute
from streetveil.storage.places import AnyPath
from streetveil.storage.sources import is_readable_file

MOST_LABEL_BYTES = 2 * 2**30

_USUAL_FOLDERS = (".", "images", "images/default", "../images", "../images/default", "..")
_IN_A_FOLDER = ("labels.json", "annotations.xml", "_annotations.coco.json", "annotations/instances_default.json")
_PROBED_NAMES = 20


@dataclass(frozen=True)
class LabelSets:
    images: list[LabelledImage]
    other_classes: Counter[str]
    """How many labels of each class that is not ours were left out."""

    @property
    def notes(self) -> list[str]:
        others = ", ".join(f"{count} of {name!r}" for name, count in self.other_classes.most_common(10))
        return [f"Labels left out: {others}. --rename NAME=face takes a class in."] if others else []


def read_labels(paths: Sequence[AnyPath], images: AnyPath | None = None, renames: Iterable[str] = ()) -> LabelSets:
    """Raises for any fault in a file, naming the place: half of a set of labels would give a wrong figure."""
    found, renamed, seen = LabelSets([], Counter()), parse_renames(renames), dict[Path, Path]()
    if images is not None and not absolute(images).is_dir():
        raise UsageError(f"{images}: no such folder of images")
    for given in paths:
        reading = read_file(absolute(given), renamed, absolute(images) if images else None)
        if not reading.images:
            raise reading.fault("", "it names no image")
        labelled = frozenset(label.kind for image in reading.images for label in image.labels)
        if reading.other_classes and not labelled:
            names = ", ".join(map(repr, sorted(reading.other_classes)[:10]))
            raise reading.fault("", f"none of its classes ({names}) is {', '.join(KINDS)}; use --rename NAME=face")
        _find_images(reading, absolute(images) if images else None)
        for image in reading.images:
            # Tools list every class, used or not. A file with no label at all says that its images hold nothing.
            image.sought = image.sought or labelled or frozenset(KINDS)
            if image.path in seen:
                raise reading.fault(image.name, f"this image is labelled twice, also in {seen[image.path]}")
            seen[image.path] = reading.path
        found.images.extend(reading.images)
        found.other_classes.update(reading.other_classes)
    return found


def read_file(path: Path, renames: Mapping[str, str], images: Path | None = None) -> Reading:
    reading = Reading(next((path / name for name in _IN_A_FOLDER if (path / name).is_file()), path), renames)
    try:
        if reading.path.stat().st_size > MOST_LABEL_BYTES:
            raise reading.fault("", f"too large: the limit is {MOST_LABEL_BYTES >> 30} GiB a file; split it")
        match "" if reading.path.is_dir() else reading.path.suffix.lower():
            case ".json":
                read_coco(reading)
            case ".xml":
                read_cvat(reading)
            case "" | ".yaml" | ".yml" | ".names":
                read_yolo(reading, images)
            case _:
                raise reading.fault("", "give a COCO .json, a CVAT .xml, or a YOLO folder or its data.yaml")
    except OSError as error:
        raise reading.fault("", f"cannot read it: {cause_of(error)}") from error
    return reading


def parse_renames(renames: Iterable[str]) -> dict[str, str]:
    pairs = [pair.rpartition("=") for text in renames for pair in text.split(",") if pair.strip()]
    if wrong := [f"{old}{sign}{new}" for old, sign, new in pairs if not old or new.strip().lower() not in KINDS]:
        raise UsageError(f"rename {wrong[0]!r} must be like visage=face, with one of {', '.join(KINDS)}")
    return {letters_of(old): new.strip().lower() for old, _, new in pairs}


def _find_images(reading: Reading, images: Path | None) -> None:
    unplaced = [image for image in reading.images if image.path == Path()]
    folders = [images] if images else [reading.path.parent / name for name in _USUAL_FOLDERS]
    probed = unplaced[:: max(len(unplaced) // _PROBED_NAMES, 1)]
    counts = [sum(is_readable_file(folder / image.name) for image in probed) for folder in folders]
    if probed and not any(counts):
        raise reading.fault(
            "", f"its images, such as {probed[0].name}, are not in {folders[0]}; give their folder with --images"
        )
    for image in unplaced:
        image.path = absolute(folders[counts.index(max(counts))] / image.name)
