"""Detections as COCO, JSON Lines, CVAT or YOLO. A failed file never appears as an image with nothing in it."""

import itertools
import json
from collections.abc import Callable, Iterable, Iterator
from operator import itemgetter
from pathlib import Path
from typing import IO

import numpy as np

from streetveil.geometry.outlines import area_of
from streetveil.kinds import KINDS
from streetveil.reports import cvat
from streetveil.storage.atomic import writing_text
from streetveil.storage.journal import Entry
from streetveil.storage.ownership import open_export

type Entries = Callable[[], Iterator[Entry]]
"""Starts a pass over all entries. Formats stream, and some need two passes."""

YOLO_CLASSES = "classes.txt"
VIDEOS_SUFFIX = ".videos"


def write_jsonl(path: Path, entries: Entries) -> None:
    with open_export(path) as stream:
        stream.writelines(json.dumps(entry) + "\n" for entry in entries())


def write_coco(path: Path, entries: Entries) -> None:
    def annotations() -> Iterator[Entry]:
        found = ((number, one) for number, entry in enumerate(_detected(entries), 1) for one in entry["detections"])
        for number, (image_id, detection) in enumerate(found, 1):
            left, top, right, bottom = detection["box"]
            size = round(right - left, 2), round(bottom - top, 2)
            yield (
                {
                    "id": number,
                    "image_id": image_id,
                    "category_id": KINDS.index(detection["class"]) + 1,
                    "bbox": [left, top, *size],
                    "area": round(size[0] * size[1], 2),
                    "iscrowd": 0,
                    "score": detection["score"],
                    "page": detection["page"],
                }
                | _present(detection, track_id="track")
                | _mask_fields(detection)
            )

    images = (
        {"id": number, "file_name": _image_name(entry), "width": entry["width"], "height": entry["height"]}
        | _present(entry, frame="frame", time_s="time_s")
        for number, entry in enumerate(_detected(entries), 1)
    )
    with open_export(path) as stream:
        stream.write('{"info": {"description": "Model-labelled by streetveil"}, "licenses": []')
        _write_member(stream, "categories", ({"id": number, "name": kind} for number, kind in enumerate(KINDS, 1)))
        _write_member(stream, "images", images)
        _write_member(stream, "annotations", annotations())
        stream.write("}\n")


def write_cvat(path: Path, entries: Entries) -> None:
    """A CVAT task is images or one video, so videos get files of their own unless one is all there is."""
    is_alone = len(list(itertools.islice(itertools.groupby(_detected(entries), itemgetter("name")), 2))) == 1
    videos = itertools.groupby((entry for entry in _detected(entries) if "frame" in entry), itemgetter("name"))
    for name, frames in videos:
        target = path if is_alone else path.with_suffix(VIDEOS_SUFFIX) / f"{name}.xml"
        target.parent.mkdir(parents=True, exist_ok=True)
        with open_export(target) as stream:
            cvat.write_tracks(stream, next(frames), frames)
        if is_alone:
            return
    with open_export(path) as stream:
        cvat.write_images(stream, (entry for entry in _detected(entries) if "frame" not in entry))


def write_yolo(folder: Path, entries: Entries) -> None:
    """A text file for each image, at the image's own path below `folder`."""
    folder.mkdir(parents=True, exist_ok=True)
    with writing_text(folder / YOLO_CLASSES) as stream:
        stream.writelines(f"{kind}\n" for kind in KINDS)
    for entry in _detected(entries):
        path = folder / yolo_name(_image_name(entry))
        path.parent.mkdir(parents=True, exist_ok=True)
        with writing_text(path) as stream:
            for detection in entry["detections"]:
                sides = zip(detection["box"], (entry["width"], entry["height"]) * 2, strict=True)
                left, top, right, bottom = (min(side / whole, 1) for side, whole in sides)
                numbers = [(left + right) / 2, (top + bottom) / 2, right - left, bottom - top]
                if "outline" in detection:
                    numbers = np.divide(detection["outline"], (entry["width"], entry["height"])).ravel().tolist()
                print(KINDS.index(detection["class"]), *(f"{number:.6f}" for number in numbers), file=stream)


def yolo_name(image_name: str) -> str:
    return Path(image_name).with_suffix(".txt").as_posix()


WRITERS = {"coco": write_coco, "jsonl": write_jsonl, "cvat": write_cvat, "yolo": write_yolo}


def _detected(entries: Entries) -> Iterator[Entry]:
    return (entry for entry in entries() if entry["status"] == "detected")


def _image_name(entry: Entry) -> str:
    """A video is as a folder of its frames, named as CVAT does."""
    return f"{entry['name']}/frame_{entry['frame']:06}.png" if "frame" in entry else str(entry["name"])


def _mask_fields(detection: Entry) -> Entry:
    if "outline" not in detection:
        return {}
    outline = np.array(detection["outline"])
    return {"segmentation": [outline.ravel().tolist()], "area": round(float(area_of(outline)), 2)}


def _present(entry: Entry, **keys: str) -> Entry:
    return {name: entry[key] for name, key in keys.items() if key in entry}


def _write_member(stream: IO[str], name: str, items: Iterable[Entry]) -> None:
    stream.write(f',\n"{name}": [')
    stream.writelines("," * bool(index) + "\n" + json.dumps(item) for index, item in enumerate(items))
    stream.write("\n]")
