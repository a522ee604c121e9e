"""The image sets of `benchmarks.detection`, and each tool's cached candidates for them."""

import json
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks import datasets, processes
from streetveil.geometry.boxes import Boxes, grown
from streetveil.geometry.candidates import Candidates
from streetveil.jobs.examining import examine_bytes
from streetveil.jobs.settings import LoadedModel
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import Label, LabelledImage
from streetveil.protos.columns import set_candidates
from streetveil.protos.records_pb2 import Frame, Page

CLOSE_UP_WIDTH_PX, CLOSE_UP_MARGIN = 1000, 0.5
# Model-labelled, in the panorama's pixels: the heads of the operator and the walker.
PANORAMA_HEADS = {"gopro_max_GSAG2002.JPG": [(0, 1060, 560, 1660), (4490, 1420, 4690, 1640)]}

type Plate = tuple[NDArray[np.uint8], Boxes]
"""An image and the box of its plate."""


def load_sets(data: Path, split: str, cache: Path) -> dict[str, list[LabelledImage]]:
    """Generated plate images are written under `cache`."""
    root = data / "eval" / split
    plates = [(one.rgb(), one.boxes[0]) for one in datasets.load(data, split, "plates")]
    generators: dict[str, Callable[[], Iterator[Plate]]] = {
        "plates": lambda: ((one.rgb(), one.boxes[0]) for one in datasets.load_plates(data, split) if len(one.boxes)),
        "two-line": lambda: (_shrink(*_stack_plate(*plate), factor) for plate in plates for factor in (1, 2)),
        "close-up": lambda: (_zoom_plate(*plate) for plate in plates),
    }
    unlabelled = {
        "negatives": root / "negatives" / "images",
        "streets": root / "streets" / "images",
        "panoramas": data / "real" / "panoramas",
    }
    return {
        "faces": read_labels([root / "faces"]).images,
        **{name: _write_plates(generate(), cache / name) for name, generate in generators.items()},
        **{
            name: [LabelledImage(path.name, None, path=path) for path in sorted(directory.iterdir())]
            for name, directory in unlabelled.items()
        },
    }


def load_frames(cache_file: Path, detect: Callable[[], list[Frame]]) -> list[Frame]:
    """Calls `detect` only if `cache_file` does not exist."""
    if not cache_file.exists():
        cache_file.write_bytes(pickle.dumps(detect()))
    frames: list[Frame] = pickle.loads(cache_file.read_bytes())
    return frames


def detect_with_model(images: Sequence[LabelledImage], model: LoadedModel) -> list[Frame]:
    return [examine_bytes(image.path.read_bytes(), model) for image in images]


def detect_with_peer(images: Sequence[LabelledImage], environment: Path, peer: str) -> list[Frame]:
    """Runs peer_boxes.py in the virtual environment `environment`."""
    with tempfile.TemporaryDirectory() as scratch:
        script, output = Path(__file__).with_name("peer_boxes.py"), Path(scratch, "boxes.json")
        processes.measure([environment / "bin" / "python", "-I", script, peer, output, *(one.path for one in images)])
        results = json.loads(output.read_bytes())
    frames = []
    for image, result in zip(images, results, strict=True):
        with Image.open(image.path) as opened:
            page = Page(width=opened.width, height=opened.height)
        rows = np.array([[*row, 0][:6] for row in result]).reshape(-1, 6)
        set_candidates(page, Candidates(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.intp)))
        frames.append(Frame(pages=[page]))
    return frames


def _write_plates(plates: Iterator[Plate], directory: Path) -> list[LabelledImage]:
    directory.mkdir(parents=True, exist_ok=True)
    images = []
    for index, (rgb, box) in enumerate(plates):
        Image.fromarray(rgb).save(path := directory / f"{index}.bmp")
        images.append(LabelledImage(path.name, None, [Label("plate", tuple(box.tolist()))], path=path))
    return images


def _stack_plate(rgb: NDArray[np.uint8], box: Boxes) -> Plate:
    """Erases the plate, and pastes its left half above its right half at the same centre."""
    left, top, right, bottom = np.rint(box).astype(int).tolist()
    half_width, height = (right - left) // 2, bottom - top
    halves = np.vstack([rgb[top:bottom, start : start + half_width] for start in (left, left + half_width)])
    mask = cv2.rectangle(np.zeros(rgb.shape[:2], np.uint8), (left - 2, top - 2), (right + 2, bottom + 2), (1,), -1)
    stacked = np.asarray(cv2.inpaint(rgb, mask, 3, cv2.INPAINT_TELEA), np.uint8)
    x, y = left + half_width // 2, min(max(top - height // 2, 0), len(rgb) - 2 * height)
    stacked[y : y + 2 * height, x : x + half_width] = halves
    return stacked, np.array([x, y, x + half_width, y + 2 * height], float)


def _shrink(rgb: NDArray[np.uint8], box: Boxes, factor: int) -> Plate:
    return np.array(Image.fromarray(rgb).reduce(factor)), box / factor


def _zoom_plate(rgb: NDArray[np.uint8], box: Boxes) -> Plate:
    """Crops to the plate with a margin of CLOSE_UP_MARGIN of its width, and enlarges that to CLOSE_UP_WIDTH_PX."""
    window = grown(box[None], 0, (box[2] - box[0]) * CLOSE_UP_MARGIN / 2)[0]
    left, top, right, bottom = window.clip(0, np.tile(rgb.shape[1::-1], 2)).astype(int).tolist()
    scale = CLOSE_UP_WIDTH_PX / (right - left)
    zoomed = cv2.resize(rgb[top:bottom, left:right], None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
    return np.asarray(zoomed, np.uint8), (box - [left, top] * 2) * scale
