"""YOLO's folders: a text file for each image, with a class and fractions of the picture on each line."""

import re
from pathlib import Path, PurePosixPath

import numpy as np
import yaml

from streetveil.errors import MediaError
from streetveil.labels.pictures import is_still, upright_size
from streetveil.labels.truth import LabelledImage, Reading, flat, hull_of
from streetveil.media.limits import MAX_SIDE_PX

_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names")
_NO_LABELS = re.compile(r"(classes|readme.*|train|val|valid|test)\.txt", re.IGNORECASE)
_FOLDERS_UP = 3
_LEAST_FRACTION, _MOST_FRACTION = -0.5, 1.5


def read_yolo(reading: Reading, images: Path | None) -> None:
    given = reading.path
    folder = given if given.is_dir() else given.parent
    names = _class_names(reading, given)
    # A folder of labels has its twin of images beside it.
    twin = Path(*("images" if part == "labels" else part for part in folder.parts))
    root = images or (twin if twin.is_dir() else folder)
    if "images" in folder.parts[-2:] and not any(folder.rglob("*.txt")):
        folder = Path(*folder.parts[:-2], *("labels" if part == "images" else part for part in folder.parts[-2:]))
    texts = {
        _key(path, folder): path
        for path in sorted(folder.rglob("*"))
        if path.suffix.lower() == ".txt" and not path.name.startswith(".")
    }
    unused = {path for path in texts.values() if not _NO_LABELS.fullmatch(path.name)}
    for path in sorted(filter(is_still, root.rglob("*"))):
        image = reading.add_image("", path.relative_to(root).as_posix(), (None, None), {})
        image.path = path
        if text := texts.get(_key(path, root)):
            unused.discard(text)
            reading.path = text
            _read_lines(reading, image, names)
            reading.path = given
    if unused:
        reading.path = min(unused)
        raise reading.fault("", f"no image of this name is in {root}; give their folder with --images")


def _key(path: Path, root: Path) -> PurePosixPath:
    return PurePosixPath(
        *(part for part in path.relative_to(root).with_suffix("").parts if part not in ("images", "labels"))
    )


def _class_names(reading: Reading, given: Path) -> dict[int, str]:
    nearby = (folder / name for folder in (given, *given.parents[:_FOLDERS_UP]) for name in _NAME_FILES)
    path = given if given.is_file() else next(filter(Path.is_file, nearby), None)
    if path is None:
        raise reading.fault(
            "", "no labels are here: give a COCO .json, a CVAT .xml, or a YOLO folder with data.yaml or classes.txt"
        )
    if path.suffix not in (".yaml", ".yml"):
        return dict(enumerate(filter(None, map(str.strip, _text_of(reading, path).splitlines()))))
    try:
        names = yaml.safe_load(path.read_bytes())["names"]
        return {
            int(number): str(name)
            for number, name in (names.items() if isinstance(names, dict) else enumerate(list[str](names)))
        }
    except (yaml.YAMLError, KeyError, TypeError, ValueError) as error:
        raise reading.fault(path.name, f"it must hold a list of names: {' '.join(str(error).split())}") from error


def _text_of(reading: Reading, path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise reading.fault(path.name, "not UTF-8 text") from error


def _read_lines(reading: Reading, image: LabelledImage, names: dict[int, str]) -> None:
    for number, line in enumerate(_text_of(reading, reading.path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        place = f"line {number}"
        index, *values = (reading.number(place, "it", word) for word in words)
        if index not in names:
            raise reading.fault(place, f"class {index:g} is not among the {len(names)} names")
        if len(values) < 4:
            raise reading.fault(place, "it must be a class, then centre x, centre y, width and height")
        if not all(_LEAST_FRACTION <= value <= _MOST_FRACTION for value in values):
            raise reading.fault(place, "YOLO takes fractions of the picture, from 0 to 1, and not pixels")
        x, y, across, down = values[:4]
        # A score may follow a box or a polygon.
        box = (
            hull_of(values[: len(values) // 2 * 2])
            if len(values) > 5
            else (x - across / 2, y - down / 2, x + across / 2, y + down / 2)
        )
        try:
            width, height = image.size = image.size or upright_size(image.path)
        except MediaError:
            # No picture has this size, so whoever opens it next names the cause, and goes on with the others.
            width, height = image.size = MAX_SIDE_PX + 1, 1
        polygons = flat([np.reshape(values[: len(values) // 2 * 2], (-1, 2)) * image.size]) if len(values) > 5 else ()
        box = box[0] * width, box[1] * height, box[2] * width, box[3] * height
        reading.add_label(place, image, names[int(index)], box, {}, polygons)
