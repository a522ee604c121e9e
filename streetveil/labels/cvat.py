"""CVAT's XML for images. The attributes of an image's tags are the image's."""

import math
import re
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml import ElementTree

from streetveil.geometry.boxes import Box
from streetveil.geometry.outlines import corners_of, ovals_of
from streetveil.labels.truth import Polygons, Reading, flat, hull_of


def read_cvat(reading: Reading) -> None:
    try:
        root = ElementTree.fromstring(reading.path.read_bytes())
    except (ParseError, ValueError, LookupError) as error:
        raise reading.fault("", f"not well-formed XML: {error}") from error
    if root.tag != "annotations":
        raise reading.fault("", f"not CVAT's XML: its root is <{root.tag}>")
    if root.find("track") is not None:
        raise reading.fault("", "it holds tracks; export the task as CVAT for images, with its frames")
    for element in root.iter("image"):
        place, attributes = f"image id {element.get('id')}", dict[str, str]()
        for tag in element.iter("tag"):
            attributes |= _attributes(tag) or {tag.get("label", ""): "yes"}
        image = reading.add_image(place, element.get("name"), (element.get("width"), element.get("height")), attributes)
        for number, shape in enumerate((shape for shape in element if shape.tag != "tag"), 1):
            where, name = f"{place}, shape {number}", shape.get("label", "")
            if not name:
                raise reading.fault(where, "it has no label")
            if not reading.kind_of(name):
                reading.other_classes[name] += 1
                continue
            occlusion = {"occluded": "no" if shape.get("occluded", "0") == "0" else "yes"}
            box, polygons = _extent_of(shape, reading, where)
            reading.add_label(where, image, name, box, occlusion | _attributes(shape), polygons)


def _attributes(element: Element) -> dict[str, str]:
    return {name: child.text or "" for child in element.iter("attribute") if (name := child.get("name", "")) != "score"}


def _extent_of(shape: Element, reading: Reading, place: str) -> tuple[Box, Polygons]:
    """An ellipse, polygon or mask, and a turned box, are masks too."""

    def numbers(*names: str) -> list[float]:
        return [reading.number(place, name, shape.get(name)) for name in names]

    match shape.tag:
        case "box":
            left, top, right, bottom = numbers("xtl", "ytl", "xbr", "ybr")
            x, y, across, down = (left + right) / 2, (top + bottom) / 2, (right - left) / 2, (bottom - top) / 2
        case "ellipse":
            x, y, across, down = numbers("cx", "cy", "rx", "ry")
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            outlines = reading.run_outlines(place, shape.get("rle", "").replace(",", " ").split(), width, height)
            return (left, top, left + width, top + height), flat(one + np.array([left, top]) for one in outlines)
        case "polygon":
            points = reading.polygon(place, re.split("[,;]", shape.get("points", "").strip(" ;")))
            return hull_of(points), (points,)
        case _:
            raise reading.fault(place, f"a <{shape.tag}> has no area; draw a box, ellipse, polygon or mask")
    angle = math.radians(reading.number(place, "rotation", shape.get("rotation", 0)))
    centred = [-across, -down, across, down]
    turn = np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]])
    outline = (corners_of if shape.tag == "box" else ovals_of)(np.array(centred)) @ turn + [x, y]
    if angle:
        cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
        across, down = across * cos + down * sin, across * sin + down * cos
    return (x - across, y - down, x + across, y + down), flat([outline]) if angle or shape.tag != "box" else ()
