"""Fine-tunes on a simulated camera for ten minutes of one core, and scores before and after, all through the commands.

python -m benchmarks.new_camera DATA [train options]
"""

import json
import sys
import tempfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from benchmarks import processes
from benchmarks.scoring import print_table
from streetveil.labels.pictures import read_rgb
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import LabelledImage
from streetveil.labels.writing import write_labels

FALSE_REGIONS = 5


def _through_camera(image: LabelledImage, folder: Path) -> LabelledImage:
    """A night camera: monochrome from mostly red, soft, grainy, oversharpened and heavily compressed."""
    random = np.random.default_rng(zlib.crc32(image.name.encode()))
    grey = cv2.GaussianBlur(read_rgb(image.path) @ np.array([0.8, 0.15, 0.05]), (0, 0), 1.1)
    grey = 40 + 0.55 * grey + random.normal(0, 5, grey.shape) + random.normal(0, 3, (len(grey), 1))
    grey += 1.5 * (grey - cv2.GaussianBlur(grey, (0, 0), 1.5))
    path = folder / f"{image.path.stem}.jpg"
    Image.fromarray(grey.clip(0, 255).astype(np.uint8)).save(path, quality=40)
    return replace(image, path=path)


def _camera_set(images: Sequence[LabelledImage], folder: Path) -> Path:
    folder.mkdir()
    write_labels(folder / "labels.json", [_through_camera(image, folder) for image in images])
    return folder


def _figures(labels: Path, out: Path, kind: str, *model: str | Path) -> str:
    processes.streetveil("evaluate", labels, "-o", out, *model)
    found = json.loads((out / "evaluation.json").read_bytes())["classes"][kind]
    falses, misses = ([point[key] for point in found["curve"][::-1]] for key in ("false_regions_an_image", "miss_rate"))
    at_equal = f"; {np.interp(FALSE_REGIONS, falses, misses):.1%} at {FALSE_REGIONS}" if kind == "face" else ""
    return f"{found['rate']:.1%} at {found['false_regions_an_image']:.1f}{at_equal}"


def main(data: Path, scratch: Path, options: Sequence[str], part: str = "test") -> None:
    # Only faces are kept as labels, as in a team's first round.
    with_faces = [
        image for image in read_labels([data / "train"]).images if image.name.startswith(("wider", "mafa", "mask"))
    ]
    lessons = [
        replace(one, labels=[label for label in one.labels if label.kind == "face"], sought=frozenset(["face"]))
        for one in with_faces
    ]
    faces = data / "eval" / part / "faces"
    training = _camera_set(lessons, scratch / "train")
    testing = _camera_set(read_labels([faces]).images, scratch / "test")
    processes.streetveil("train", training, "-o", scratch / "run", *(options or ["--minutes", "10", "--workers", "1"]))
    processes.streetveil("export", scratch / "run", "-o", scratch / "model")
    sets = {
        "The new camera's faces": (testing, "face"),
        "General faces": (faces, "face"),
        "General plates": (faces.with_name("plates"), "plate"),
    }
    print_table(
        f"Missed, at so many false regions an image, after {len(lessons)} training images",
        ["", "Shipped", "Fine-tuned"],
        (
            [
                name,
                *(
                    _figures(labels, scratch / "report", kind, *model)
                    for model in ([], ["--model", f"{scratch}/model"])
                ),
            ]
            for name, (labels, kind) in sets.items()
        ),
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary), sys.argv[2:])
