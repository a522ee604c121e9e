"""A workspace for rerun tests, with a 3 kB detector of coloured squares so that results do not depend on weights."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from clips import first_frame, write_clip
from samples import encoded, inside, shown

import streetveil
from streetveil.storage.atomic import write_whole

MARKER_MODEL = Path(__file__).with_name("golden") / "0.4.0" / "model"
FACE_BOX, PLATE_BOX = (16, 16, 64, 64), (128, 64, 176, 112)
FIXED_BOX, FIXED_SPEC = (0, 96, 48, 128), "0,96,48,128"


def create_marker_pixels(seed=0):
    pixels = np.full((128, 192, 3), 140 + 2 * seed, np.uint8)
    inside(pixels, FACE_BOX)[:], inside(pixels, PLATE_BOX)[:] = (255, 0, 255), (0, 255, 255)
    return pixels


def encode_markers(suffix, seed=0):
    pixels = create_marker_pixels(seed)
    if suffix != ".mp4":
        return encoded(pixels, "PNG")
    with tempfile.TemporaryDirectory() as directory:
        return write_clip(Path(directory, "clip.mp4"), [pixels] * 3).read_bytes()


def is_box_black(pixels, box):
    """Ignores a 4 px border, which video compression smears."""
    return inside(pixels, box)[4:-4, 4:-4].max() < 40


@dataclass
class Workspace:
    root: Path
    suffix: str

    def get_source(self, stem="a"):
        return self.root / "in" / f"{stem}{self.suffix}"

    def get_output(self, stem="a"):
        return self.root / "out" / f"{stem}{self.suffix}"

    @property
    def work_directory(self):
        return self.root / "out.streetveil"

    def write_file(self, path, content):
        write_whole(path, content, self.root)

    def add_source(self, stem="a", seed=0):
        self.write_file(self.get_source(stem), encode_markers(self.suffix, seed))

    def rename_source(self, old_stem, new_stem):
        self.write_file(self.get_source(new_stem), self.get_source(old_stem).read_bytes())
        self.get_source(old_stem).unlink()

    def redact(self, **options):
        options = {"model": MARKER_MODEL, "style": "solid", "workers": 1} | options
        return streetveil.redact(str(self.root / "in"), str(self.root / "out"), **options)

    def is_covered(self, box, stem="a"):
        content = self.get_output(stem).read_bytes()
        if self.suffix != ".mp4":
            return is_box_black(shown(content), box)
        with tempfile.NamedTemporaryFile(suffix=".mp4") as copy:
            Path(copy.name).write_bytes(content)
            return is_box_black(first_frame(copy.name).to_ndarray(format="rgb24"), box)

    def read_manifest(self):
        """Returns the entries by the stem of their source, and checks that none is listed twice."""
        entries = list(map(json.loads, (self.work_directory / "manifest.jsonl").read_bytes().splitlines()))
        entries_by_stem = {Path(entry["source"]).stem: entry for entry in entries}
        assert len(entries_by_stem) == len(entries)
        return entries_by_stem
