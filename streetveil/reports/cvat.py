"""CVAT's XML 1.1, for images and for video."""

from collections.abc import Iterable, Iterator
from typing import IO
from xml.etree.ElementTree import Element, SubElement, tostring

from streetveil.errors import printable
from streetveil.kinds import KINDS
from streetveil.storage.journal import Entry


def write_images(stream: IO[str], entries: Iterable[Entry]) -> None:
    def images() -> Iterator[Element]:
        for number, entry in enumerate(entries):
            size = {side: str(entry[side]) for side in ("width", "height")}
            image = Element("image", {"id": str(number), "name": printable(entry["name"]), **size})
            image.extend(_box(one, label=one["class"], source="auto") for one in entry["detections"])
            yield image

    _write(stream, _meta(None), (tostring(image, encoding="unicode") for image in images()))


def write_tracks(stream: IO[str], first: Entry, others: Iterable[Entry]) -> None:
    """Takes the entries of one video's frames. A track is held only until it ends."""

    def tracks() -> Iterator[str]:
        open_tracks: dict[tuple[int, bool], tuple[Entry, list[str]]] = {}
        count, frame = 0, first["frame"]
        for entry in (entry for part in ([first], others, [None]) for entry in part):
            frame, found = (entry["frame"], _by_track(entry["detections"])) if entry else (frame + 1, {})
            for key in [key for key in open_tracks if key not in found]:
                last, boxes = open_tracks.pop(key)
                # CVAT carries a track on to the end of the video, unless a box says that it has left.
                boxes += [_track_box(last, frame, is_outside=True)] * (frame < first["frames"])
                yield f'<track id="{count}" label="{last["class"]}" source="auto">\n{"".join(boxes)}</track>'
                count += 1
            for key, one in found.items():
                open_tracks[key] = one, open_tracks[key][1] if key in open_tracks else []
                open_tracks[key][1].append(_track_box(one, frame, is_outside=False))

    _write(stream, _meta(first), tracks())


def _by_track(detections: Iterable[Entry]) -> dict[tuple[int, bool], Entry]:
    """A track has one box a frame, so the second half of one across the seam gets a track of its own."""
    found: dict[tuple[int, bool], Entry] = {}
    for one in detections:
        found[one["track"], (one["track"], False) in found] = one
    return found


def _track_box(detection: Entry, frame: int, is_outside: bool) -> str:
    return (
        tostring(_box(detection, frame=str(frame), keyframe="1", outside=str(int(is_outside))), encoding="unicode")
        + "\n"
    )


def _box(detection: Entry, **attributes: str) -> Element:
    tag, corners = "box", dict(zip(("xtl", "ytl", "xbr", "ybr"), map(str, detection["box"]), strict=True))
    if "outline" in detection:
        tag, corners = "polygon", {"points": ";".join(f"{x},{y}" for x, y in detection["outline"])}
    box = Element(tag, {**attributes, "occluded": "0", **corners})
    SubElement(box, "attribute", name="score").text = str(detection["score"])
    return box


def _meta(video: Entry | None) -> Element:
    meta = Element("meta")
    task = SubElement(meta, "task")
    if video:
        frames = {"size": video["frames"], "start_frame": 0, "stop_frame": video["frames"] - 1}
        _add_fields(task, name=printable(video["name"]), mode="interpolation", **frames)
        _add_fields(SubElement(task, "original_size"), width=video["width"], height=video["height"])
        _add_fields(meta, source=printable(video["name"]))
    labels = SubElement(task, "labels")
    for kind in KINDS:
        label = SubElement(labels, "label")
        _add_fields(label, name=kind)
        attribute = SubElement(SubElement(label, "attributes"), "attribute")
        _add_fields(attribute, name="score", mutable=bool(video), input_type="text", default_value=1, values=1)
    return meta


def _add_fields(parent: Element, **fields: object) -> None:
    for name, value in fields.items():
        SubElement(parent, name).text = str(value)


def _write(stream: IO[str], meta: Element, parts: Iterable[str]) -> None:
    stream.write('<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n<version>1.1</version>\n')
    stream.write(tostring(meta, encoding="unicode") + "\n")
    stream.writelines(part + "\n" for part in parts)
    stream.write("</annotations>\n")
