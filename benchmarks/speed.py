"""Whole-process time beside deface, on the same files in the same run.

python -m benchmarks.speed DATA DEFACE_ENVIRONMENT [streetveil options]
"""

import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from PIL import Image

from benchmarks import datasets, processes
from benchmarks.scoring import print_table

REPEATS = 3


def _saved(folder: Path, images: Iterable[Image.Image]) -> list[Path]:
    folder.mkdir()
    for number, image in enumerate(images):
        image.save(folder / f"{number}.jpg", quality=90)
    return sorted(folder.iterdir())


def _cases(data: Path, scratch: Path) -> Iterator[tuple[str, list[Path]]]:
    real = shutil.copytree(data / "real" / "panoramas", scratch / "real")
    real.chmod(0o755)
    yield "2 real panoramas, 14 and 17 MP", sorted(real.iterdir())
    tiled = (datasets.street_panorama(data, (5760, 2880), seed) for seed in range(6))
    yield "6 panoramas tiled from streets, 17 MP", _saved(scratch / "tiled", tiled)
    photos = _saved(scratch / "photos", datasets.photos(data))
    yield f"{len(photos)} photos, 1.5 MP", photos
    yield f"{len(photos[::3])} photos, 1.5 MP", photos[::3]
    yield f"{len(photos[::10])} photos, 1.5 MP", photos[::10]
    yield "One photo, 1.5 MP, cold start", photos[:1]


def _row(name: str, files: list[Path], deface: Path, options: Sequence[str]) -> list[str]:
    ours, theirs = [], []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as fresh:
            ours.append(processes.streetveil("redact", *files, "-o", Path(fresh, "out"), *options))
        theirs.append(processes.deface(deface, files))
    our_s, their_s = (statistics.median(cost.seconds for cost in costs) for costs in (ours, theirs))
    peaks = " / ".join(f"{max(cost.peak_mb for cost in costs):.0f}" for costs in (ours, theirs))
    return [name, f"{our_s:.2f}", f"{their_s:.2f}", f"{their_s / our_s:.1f}x", peaks]


def main(data: Path, deface: Path, options: Sequence[str]) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            f"Median of {REPEATS} runs",
            ["Input", "streetveil, s", "deface, s", "Ratio", "Peak MB, ours / deface"],
            (_row(name, files, deface, options) for name, files in _cases(data, Path(scratch))),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
