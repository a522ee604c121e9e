"""COCO's JSON. Plain fields of an image or annotation beyond the format's own are its attributes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from streetveil.labels.truth import LabelledImage, Polygons, Reading, flat

SOUGHT = "labelled_classes"

_OWN_IMAGE_FIELDS = {"id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "url", "path"}
_OWN_LABEL_FIELDS = {
    "id",
    "image_id",
    "category_id",
    "area",
    "score",
    "page",
    "track_id",
    "num_keypoints",
    "segmentation",
}


def read_coco(reading: Reading) -> None:
    try:
        root = json.loads(reading.path.read_bytes())
    except json.JSONDecodeError as error:
        raise reading.fault(f"line {error.lineno}", f"not JSON: {error.msg}") from error
    except (ValueError, RecursionError) as error:
        raise reading.fault("", f"not JSON: {error}") from error
    names = {key: str(category.get("name", "")) for _, key, category in _items(reading, root, "categories")}
    images: dict[str, LabelledImage] = {}
    for place, key, item in _items(reading, root, "images"):
        size = item.get("width"), item.get("height")
        images[key] = reading.add_image(place, item.get("file_name"), size, _attributes(item, _OWN_IMAGE_FIELDS))
        sought = item.get(SOUGHT, [])
        if not isinstance(sought, list) or not all(kinds := [reading.kind_of(str(name)) or "" for name in sought]):
            raise reading.fault(place, f'{SOUGHT} must list classes, like ["face", "plate"]')
        images[key].sought = frozenset(kinds)
    for place, _, item in _items(reading, root, "annotations", needs_ids=False):
        for field, known in (("image_id", images), ("category_id", names)):
            if _key(item.get(field)) not in known:
                raise reading.fault(place, f"its {field}, {item.get(field)!r}, is not listed in the file")
        if not isinstance(bbox := item.get("bbox"), list) or len(bbox) != 4:
            raise reading.fault(place, "bbox must be [left, top, width, height]")
        left, top, width, height = (reading.number(place, "bbox", side) for side in bbox)
        image, name = images[_key(item["image_id"])], names[_key(item["category_id"])]
        if width > 0 and left + width <= 1 and top + height <= 1:
            raise reading.fault(place, f"bbox {bbox} looks like fractions; COCO takes pixels")
        polygons = _polygons(reading, place, item.get("segmentation")) if reading.kind_of(name) else ()
        box = left, top, left + width, top + height
        reading.add_label(place, image, name, box, _attributes(item, _OWN_LABEL_FIELDS), polygons)


def _polygons(reading: Reading, place: str, stated: Any) -> Polygons:
    if not stated:
        return ()
    if isinstance(stated, list):
        parts = stated if all(isinstance(part, list) for part in stated) else [stated]
        # Exporters leave a point or a line where a speck was.
        return tuple(reading.polygon(place, part) for part in parts if len(part) not in (0, 2, 4))
    size, counts = (stated.get(name) if isinstance(stated, dict) else None for name in ("size", "counts"))
    if not (isinstance(size, list) and len(size) == 2 and isinstance(counts, list | str)):
        raise reading.fault(place, "segmentation must be polygons, or run lengths with size and counts")
    runs = _unpacked(counts) if isinstance(counts, str) else counts
    return flat(polygon[:, ::-1] for polygon in reading.run_outlines(place, runs, *size))


def _unpacked(text: str) -> list[int]:
    """Five bits a character, lowest first; from the fourth on, a count is relative to the one before last."""
    runs: list[int] = []
    for word in re.findall("[P-o]{0,12}[0-O]", text):
        value = sum((ord(char) - 48 & 31) << 5 * place for place, char in enumerate(word))
        value -= (1 << 5 * len(word)) * bool(ord(word[-1]) - 48 & 16)
        runs.append(value + (runs[-2] if len(runs) > 2 else 0))
    return runs


def _items(reading: Reading, root: Any, part: str, needs_ids: bool = True) -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each with its place in words, and its id."""
    if not isinstance(root, dict) or not isinstance(root.get(part), list):
        raise reading.fault("", f"not COCO labels: it has no list of {part}")
    seen = set()
    for number, item in enumerate(root[part], 1):
        has_id = isinstance(item, dict) and item.get("id") is not None
        place = f"{part}, id {item['id']}" if has_id else f"{part}, entry {number}"
        if not isinstance(item, dict) or (needs_ids and not has_id):
            raise reading.fault(place, "it must be an object with an id")
        if (key := _key(item.get("id"))) in seen and needs_ids:
            raise reading.fault(place, "this id is used twice")
        seen.add(key)
        yield place, key, item


def _key(value: Any) -> str:
    return str(value).strip().removesuffix(".0")


def _attributes(item: dict[str, Any], own_fields: set[str]) -> dict[str, Any]:
    nested = item.get("attributes")
    return {name: value for name, value in item.items() if name not in own_fields} | (
        nested if isinstance(nested, dict) else {}
    )
