"""Peak memory on the largest panoramas, and on growing numbers of files.

python -m benchmarks.memory DATA
"""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image

from benchmarks import datasets, processes
from benchmarks.scoring import print_table

type Row = list[str]


def _row(name: str, source: Path, *options: str) -> Row:
    with tempfile.TemporaryDirectory() as fresh:
        cost = processes.streetveil("redact", source, "-o", Path(fresh, "out"), *options)
    return [name, f"{cost.peak_mb:.0f}", f"{cost.seconds:.1f}"]


def _panorama_rows(data: Path, scratch: Path) -> Iterator[Row]:
    panorama, path = datasets.street_panorama(data, datasets.PANORAMA_SIZE, 0), scratch / "panorama.jpg"
    with_beam = ("--workers=1", "--", "--runner=FnApiRunner")
    for name, subsampling, progressive in (("4:2:0", 2, False), ("4:4:4", 0, False), ("progressive 4:2:0", 2, True)):
        panorama.save(path, quality=90, subsampling=subsampling, progressive=progressive)
        yield _row(f"13312 x 6656, {name}, one worker", path, "--workers=1")
        yield _row(f"13312 x 6656, {name}, one worker, with Beam", path, *with_beam)


def _many_file_rows(data: Path, scratch: Path, has_position: bool) -> Iterator[Row]:
    streets = [labelled.image() for labelled in datasets.load(data, "test", "streets")]
    exif = Image.Exif()
    if has_position:
        exif[ExifTags.IFD.GPSInfo] = {1: "N", 2: (48.0, 0.0, 0.0), 3: "E", 4: (9.0, 0.0, 0.0)}
    folder = scratch / f"many-{has_position}"
    folder.mkdir()
    for number in range(10_000):
        # Every file differs, or stored frames would spare most of the work.
        left = 3 * (number // len(streets))
        streets[number % len(streets)].crop((left, 120, left + 512, 440)).save(folder / f"{number}.jpg", exif=exif)
        if number + 1 in (1_000, 10_000):
            yield _row(f"{number + 1:,} files of 512 x 320, {'with' if has_position else 'without'} GPS", folder)


def _rows(data: Path, scratch: Path) -> Iterator[Row]:
    yield from _panorama_rows(data, scratch)
    for has_position in (False, True):
        yield from _many_file_rows(data, scratch, has_position)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print_table("The whole process", ["Input", "Peak MB", "Seconds"], _rows(Path(sys.argv[1]), Path(temporary)))
