"""Small archives, in which a red mark stands for a person."""

import csv
import json

import clips
import numpy as np
from clips import marked, numbered, scenery, write_clip
from samples import encoded

from streetveil.geometry.candidates import Candidates
from streetveil.kinds import PERSON
from streetveil.models.detector import Detector, Sighting

IMAGES, VIDEOS, PLAN = "person_screening_images.csv", "person_screening_videos.csv", "drone_trim_plan.csv"
TALL, SHORT = (20, 2, 50, 84), (20, 10, 40, 50)


def see_people(monkeypatch):
    """Returns the list that counts the detector's calls."""
    calls, see_plates = clips.see_marks(monkeypatch), Detector.__call__

    def find(self, rgb, wraps=False, rows=None):
        found = see_plates(self, rgb).candidates
        return Sighting(Candidates(found.boxes, found.scores, np.full(len(found), PERSON)), 1)

    monkeypatch.setattr(Detector, "__call__", find)
    return calls


def write_still(path, box=None, seed=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    rgb = scenery((320, 200), seed)
    path.write_bytes(encoded(marked(rgb, box) if box else rgb, quality=95))
    return path


def write_flight(path, seconds, people_s, rate=5, keyint=5, **options):
    """`people_s` is pairs of times."""
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = (
        marked(rgb, TALL) if any(start <= number / rate < stop for start, stop in people_s) else rgb
        for number, rgb in enumerate(numbered(seconds * rate, (160, 112)))
    )
    return write_clip(path, frames, rate=rate, options={"x264-params": f"keyint={keyint}:scenecut=0"}, **options)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as stream:
        return {row["file"]: row for row in csv.DictReader(stream)}


def triage(results, name=IMAGES):
    return {file: row["triage"] for file, row in rows(results / name).items()}


def edit(path, changes, delimiter=",", above=""):
    """As a reviewer would: by file, the cells that they type."""
    table = [row | changes.get(file, {}) for file, row in rows(path).items()]
    with path.open("w", encoding="utf-8", newline="") as stream:
        stream.write(above)
        writer = csv.DictWriter(stream, list({title: 1 for row in table for title in row}), delimiter=delimiter)
        writer.writeheader()
        writer.writerows(table)


def write_batch(path, images, categories=None):
    categories = categories or {"1": "animal", "2": "person", "3": "vehicle"}
    path.write_text(json.dumps({"images": images, "detection_categories": categories, "info": {"detector": "md"}}))
    return path


def person(height_px, conf=0.9, category="2"):
    return {"category": category, "conf": conf, "bbox": [0.1, 0.1, 0.1, height_px / 200]}
