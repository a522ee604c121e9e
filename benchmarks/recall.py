"""Misses and area on the test part, beside deface, from what the command line publishes.

python -m benchmarks.recall DATA DEFACE_ENVIRONMENT
"""

import itertools
import json
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import datasets, processes
from benchmarks.datasets import Labelled
from benchmarks.scoring import Mask, is_missed, print_table, rasterize_manifest_regions

WIDTHS_PX = {"face": (8, 16, 32, 96, 10**5), "plate": (8, 24, 48, 96, 10**5)}


class Trial:
    """One set, saved losslessly so that both tools see the same pixels."""

    def __init__(self, images: Sequence[Labelled], folder: Path) -> None:
        self.images, self.folder = images, folder
        (folder / "in").mkdir(parents=True)
        self.paths = [folder / "in" / f"{number:04}.bmp" for number in range(len(images))]
        for labelled, path in zip(images, self.paths, strict=True):
            labelled.image().save(path)

    def ours(self, *options: str, unit_px: int = 1) -> Iterator[Mask]:
        """With `unit_px` 8, regions are rounded out to blocks, as in a JPEG."""
        processes.streetveil("redact", *self.paths, "-o", self.folder / "out", *options)
        for line in (self.folder / "out.streetveil" / "manifest.jsonl").read_text().splitlines():
            entry = json.loads(line)
            yield rasterize_manifest_regions(entry["regions"], entry["height"], entry["width"], unit_px)

    def deface(self, environment: Path) -> Iterator[Mask]:
        processes.measure(
            [environment / "bin" / "python", "-I", Path(__file__).with_name("deface_masks.py"), *self.paths]
        )
        return (np.load(path.with_suffix(".npy")) for path in self.paths)

    def score(self, masks: Iterator[Mask], kind: str | None) -> list[str]:
        """Misses in all, misses by width, and mean area."""
        missed, widths, areas = [], [], []
        for labelled, mask in zip(self.images, masks, strict=True):
            truth = labelled.truth(kind or "face")
            missed += is_missed(mask, truth).tolist()
            widths += (truth[:, 2] - truth[:, 0]).tolist()
            areas.append(mask.mean())
        if kind is None:
            return [f"{np.mean(areas):.3%}"]
        bins = WIDTHS_PX[kind]
        by_width = zip(np.histogram(np.array(widths)[missed], bins)[0], np.histogram(widths, bins)[0], strict=True)
        return [
            f"{sum(missed)} of {len(missed)}",
            *(f"{lost} of {count}" for lost, count in by_width),
            f"{np.mean(areas):.2%}",
        ]


def main(data: Path, deface: Path, scratch: Path) -> None:
    faces = Trial(datasets.load(data, "test", "faces"), scratch / "faces")
    plates = Trial(datasets.load_plates(data, "test"), scratch / "plates")
    streets = Trial(datasets.load(data, "test", "streets"), scratch / "streets")
    for title, trial, kind in (("Faces", faces, "face"), ("Plates", plates, "plate"), ("Streets", streets, None)):
        bins = [
            f"{low}-{high} px" if high < 10**5 else f"{low}+ px"
            for low, high in itertools.pairwise(WIDTHS_PX.get(kind or "", ()))
        ]
        print_table(
            title,
            ["Tool", *(["Missed"] if kind else []), *bins, "Area"],
            [
                ["streetveil, int8", *trial.score(trial.ours("--precision=int8"), kind)],
                ["streetveil, float32", *trial.score(trial.ours("--precision=float32"), kind)],
                ["streetveil, int8, with JPEG blocks", *trial.score(trial.ours("--precision=int8", unit_px=8), kind)],
                ["deface", *trial.score(trial.deface(deface), kind)],
            ],
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(sys.argv[2]), Path(temporary))
