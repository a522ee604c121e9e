"""MegaDetector's batch output: read from others, and written for Timelapse and AddaxAI."""

import codecs
import contextlib
import json
import mmap
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import msgspec

from streetveil.errors import UsageError, cause_of, printable
from streetveil.screening.archive import plain_name
from streetveil.screening.rule import PERSON, USUAL_CONFIDENCE
from streetveil.screening.spotters import CATEGORIES
from streetveil.storage.atomic import writing_text
from streetveil.storage.journal import Entry

_Fraction = Annotated[float, msgspec.Meta(ge=-1, le=2)]
_VIDEO_SUFFIXES = (".mp4", ".avi", ".mpeg", ".mpg", ".mov", ".mkv", ".flv")


class _Detection(msgspec.Struct, gc=False, omit_defaults=True):
    category: str
    conf: Annotated[float, msgspec.Meta(ge=0, le=1)]
    bbox: tuple[
        _Fraction, _Fraction, Annotated[float, msgspec.Meta(ge=0, le=2)], Annotated[float, msgspec.Meta(ge=0, le=2)]
    ]
    frame_number: int | None = None
    face: bool = False


class _Image(msgspec.Struct, gc=False):
    detections: list[_Detection] | None = None
    failure: str | None = None
    frame_rate: float | None = None
    frames_processed: list[int] | None = None


class _Named(msgspec.Struct, gc=False):
    file: str


class _Batch(msgspec.Struct):
    images: list[msgspec.Raw]
    detection_categories: dict[str, str]
    info: dict[str, Any] = msgspec.field(default_factory=dict)


class Batch:
    """Holds the file mapped and an index of it, so that a million entries take little more memory than the file."""

    def __init__(self, path: Path, archive: Path, prefix: str = "") -> None:
        try:
            with path.open("rb") as stream:
                data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
            batch = msgspec.json.decode(data[3:] if bytes(data[:3]) == codecs.BOM_UTF8 else data, type=_Batch)
            names = map(msgspec.json.Decoder(_Named).decode, batch.images)
            self._entries: dict[str, msgspec.Raw] = {}
            self._repeats: dict[str, list[msgspec.Raw]] = {}
            for named, raw in zip(names, batch.images, strict=True):
                if self._entries.setdefault(name := _below(named.file, archive.name, prefix), raw) is not raw:
                    self._repeats.setdefault(name, []).append(raw)
        except OSError as error:
            raise UsageError(f"{path}: cannot read it: {cause_of(error)}") from error
        except (ValueError, RecursionError) as error:
            raise UsageError(printable(f"{path}: not MegaDetector's batch output in UTF-8: {error}")) from error
        ours = {name: category for category, name in CATEGORIES.items()} | {"human": PERSON, "people": PERSON}
        self._categories = {
            key: ours.get(name.strip().lower(), f"10{key}") for key, name in batch.detection_categories.items()
        }
        if PERSON not in self._categories.values():
            raise UsageError(f"{path}: none of its detection_categories is person, so it says nothing of people")
        self.categories = {self._categories[key]: name for key, name in batch.detection_categories.items()}
        self.name = printable(str(batch.info.get("detector") or "MegaDetector"))
        self.example, self.matched = next(iter(self._entries), ""), 0
        self._archive_name = f"{plain_name(archive.name)}/"
        self._decode = msgspec.json.Decoder(_Image, strict=False).decode

    def fields_of(self, name: str) -> Entry:
        """A file that is listed twice gets both entries' detections, or the failure of either."""
        key = next(
            (key for key in (plain_name(name), self._archive_name + plain_name(name)) if key in self._entries), None
        )
        if key is None:
            return {"detections": None, "failure": "the detections do not mention it"}
        self.matched += 1
        try:
            images = list(map(self._decode, [self._entries[key], *self._repeats.get(key, ())]))
            found = [msgspec.to_builtins(one) for image in images for one in image.detections or ()]
            for one in found:
                one["category"] = self._categories[one["category"]]
        except (ValueError, KeyError) as error:
            return {"detections": None, "failure": printable(f"its entry in the detections is faulty: {error}")}
        for image in images:
            if image.failure is not None or image.detections is None or image.frames_processed == []:
                return {
                    "detections": None,
                    "failure": printable(f"the detector failed: {image.failure or 'no result'}"),
                }
        if rate := images[0].frame_rate:
            for one in found:
                one["time_s"] = round(one.get("frame_number", 0) / rate, 3)
            return {"detections": found, "frame_rate": rate, "frames_processed": images[0].frames_processed or []}
        return {"detections": found}


def _below(written: str, archive_name: str, prefix: str) -> str:
    """An absolute path counts from a folder that is named like the archive. Nothing is matched by its ending alone."""
    name = plain_name(written)
    if prefix:
        return name.removeprefix(f"{plain_name(prefix).rstrip('/')}/")
    if name.startswith("/") or name[1:3] == ":/":
        return name.partition(f"/{plain_name(archive_name)}/")[2] or name
    return name


@contextlib.contextmanager
def writing_batch(path: Path, detector: str, categories: dict[str, str]) -> Iterator[Callable[[Entry], None]]:
    """Format 1.6. Gives the function that takes each record."""
    thresholds = {"typical_detection_threshold": USUAL_CONFIDENCE, "conservative_detection_threshold": 0.05}
    info = {"format_version": "1.6", "detector": detector, "detector_metadata": thresholds}
    with writing_text(path) as stream:
        stream.write(json.dumps({"info": info, "detection_categories": categories})[:-1] + ', "images": [')
        separator = "\n"

        def write(record: Entry) -> None:
            nonlocal separator
            image = {"file": record["file"], "detections": record["detections"]}
            if record["detections"] is None:
                image["failure"] = record["failure"]
            if record["is_video"] or record["file"].lower().endswith(_VIDEO_SUFFIXES):
                is_sound = record["detections"] is not None
                image["frame_rate"] = record.get("frame_rate", 0.0) if is_sound else -1.0
                image["frames_processed"] = record.get("frames_processed", []) if is_sound else []
                image["detections"] = [{"frame_number": 0} | one for one in record["detections"]] if is_sound else None
            stream.write(separator + json.dumps(image))
            separator = ",\n"

        yield write
        stream.write("\n]}\n")
