"""A round of labelling on disk: the tiles of two tasks, their proposals, and the list of what was picked."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from streetveil.errors import UsageError, cause_of
from streetveil.geometry.boxes import Box
from streetveil.labels.truth import Attributes
from streetveil.reports.exports import write_coco, write_cvat
from streetveil.storage.atomic import writing_text
from streetveil.storage.journal import Entry

ASSISTED_TASK, BLIND_TASK = "assisted", "blind"
PICKS_FILE = "picks.json"


@dataclass(frozen=True)
class Pick:
    name: str
    """Of its image in the assisted task."""
    blind_name: str | None
    """Of the same pixels in the blind task, if it is of the control."""
    source: str
    box: Box
    attributes: Attributes

    @property
    def size(self) -> tuple[int, int]:
        return round(self.box[2] - self.box[0]), round(self.box[3] - self.box[1])


def tile_path(folder: Path, task: str, name: str) -> Path:
    return folder / task / "images" / name


def write_round(
    folder: Path, picks: Sequence[Pick], proposals: Sequence[list[Entry]], kinds: Sequence[str], model: str
) -> None:
    tasks = {
        ASSISTED_TASK: [(pick.name, pick, found) for pick, found in zip(picks, proposals, strict=True)],
        BLIND_TASK: sorted((pick.blind_name, pick, list[Entry]()) for pick in picks if pick.blind_name),
    }
    for task, tiles in tasks.items():
        (folder / task).mkdir(exist_ok=True)
        entries = [
            {"status": "detected", "name": name, "width": pick.size[0], "height": pick.size[1], "detections": found}
            for name, pick, found in tiles
        ]
        write_coco(folder / task / "coco.json", entries.__iter__)
        write_cvat(folder / task / "cvat.xml", entries.__iter__)
    with writing_text(folder / PICKS_FILE) as stream:
        json.dump(
            {"format_version": 1, "model": model, "classes": list(kinds), "tiles": list(map(asdict, picks))},
            stream,
            indent=1,
        )


def read_round(folder: Path) -> tuple[list[Pick], frozenset[str]]:
    """The picks, and the classes that are to be labelled."""
    try:
        stored = json.loads((folder / PICKS_FILE).read_bytes())
        return [Pick(**tile) for tile in stored["tiles"]], frozenset(stored["classes"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise UsageError(f"{folder}: not a folder made by `label pick`: {PICKS_FILE}: {cause_of(error)}") from error
