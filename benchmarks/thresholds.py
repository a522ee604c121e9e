"""Runs `streetveil calibrate` as it was run for the bundled model, into a new directory.

python -m benchmarks.thresholds DATA NEW_MODEL_DIRECTORY [CALIBRATE_OPTION...]
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from PIL import Image

from benchmarks import datasets
from benchmarks.darkness import darkened
from streetveil.cli.main import main as streetveil
from streetveil.kinds import DEFAULT_KINDS
from streetveil.labels.truth import Label, LabelledImage
from streetveil.labels.writing import write_labels

COST_RATIO = 50


def _write_harder_plates(data: Path, directory: Path) -> Path:
    """These plates are all easy, so each is also shrunk, and darkened."""
    images: list[LabelledImage] = []
    for plate in datasets.load_plates(data, "calibration"):
        for rgb in (plate.rgb(), darkened(plate, gain=0.1)):
            Image.fromarray(rgb).save(path := directory / f"{len(images)}.bmp")
            labels = [Label("plate", tuple(box)) for box in plate.boxes.tolist()]
            images.append(LabelledImage(path.name, None, labels, sought=frozenset(["plate"]), path=path))
    write_labels(directory / "plates.json", images)
    return directory / "plates.json"


def _write_negatives(data: Path, directory: Path) -> Path:
    paths = sorted((data / "eval" / "calibration" / "negatives" / "images").iterdir())
    images = [LabelledImage(path.name, None, [], sought=frozenset(DEFAULT_KINDS), path=path) for path in paths]
    write_labels(directory / "negatives.json", images)
    return directory / "negatives.json"


def main(data: Path, output_directory: str, options: Sequence[str]) -> None:
    split = data / "eval" / "calibration"
    with tempfile.TemporaryDirectory() as scratch:
        generated = (write(data, Path(scratch)) for write in (_write_harder_plates, _write_negatives))
        labels = map(str, (split / "faces", split / "streets", *generated))
        budget = ["--area-images", str(split / "streets" / "images"), "--cost-ratio", str(COST_RATIO)]
        streetveil(["calibrate", *labels, *budget, "-o", output_directory, *options])


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), sys.argv[2], sys.argv[3:])
