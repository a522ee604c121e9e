"""`streetveil redact` on a GPU beside the same cores alone, and how well float16 agrees with float32 on the CPU.

python -m benchmarks.gpu DATA
"""

import itertools
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import datasets, processes
from benchmarks.scoring import print_table
from streetveil.jobs.settings import Settings
from streetveil.kinds import KINDS
from streetveil.labels.pictures import read_rgb

FILE_COUNTS = {"Street panoramas": (16, 128), "Real panoramas": (128,), "Photos": (256,)}
PRECISIONS = ("int8", "float16")


def write_copies(jpegs: Sequence[Path], count: int, directory: Path) -> Path:
    """Each copy gets its own JPEG comment, since equal files are examined only once."""
    directory.mkdir()
    for index, jpeg in zip(range(count), itertools.cycle(jpegs)):
        content = jpeg.read_bytes()
        offset = 4 + int.from_bytes(content[4:6])
        (directory / f"{index}.jpg").write_bytes(content[:offset] + b"\xff\xfe\x00\x08%06d" % index + content[offset:])
    return directory


def measure_times(samples: Mapping[str, Sequence[Path]]) -> Iterator[list[str]]:
    for name, count in [(key, value) for key in samples for value in FILE_COUNTS[key]]:
        with tempfile.TemporaryDirectory() as scratch:
            inputs = write_copies(samples[name], count, Path(scratch, "in"))
            cpu_s, gpu_s = (
                processes.streetveil("redact", inputs, "-o", Path(scratch, one), "--single-view", "--precision", one)[0]
                for one in PRECISIONS
            )
            yield [f"{name}, {count}", f"{cpu_s:.1f}", f"{gpu_s:.1f}", f"{cpu_s / gpu_s:.2f}x"]


def measure_agreement(samples: Mapping[str, Sequence[Path]]) -> Iterator[list[object]]:
    settings = Settings(precision="float32")
    cpu = replace(settings.model_choice(), allows_cuda=False)
    finders = [model.load().finder for model in (cpu, Settings(precision="float16").model_choice())]
    thresholds = np.array([settings.policy.thresholds.get(class_name, np.inf) for class_name in KINDS])
    for name, paths in samples.items():
        counts = np.zeros(3, int)
        for rgb in map(read_rgb, paths):
            results = (finder(rgb, "panoramas" in name).candidates for finder in finders)
            expected, actual = (result.boxes[result.scores >= thresholds[result.kinds]] for result in results)
            is_close = (np.abs(expected[:, None] - actual).max(2) <= 1).any(1)
            counts += len(expected), len(actual), is_close.sum()
        yield [name, *counts]


def print_results(samples: Mapping[str, Sequence[Path]]) -> None:
    print_table("Whole process", ["Input", "CPU, int8, s", "GPU, float16, s", "Ratio"], measure_times(samples))
    print_table("Detections", ["Input", "CPU, float32", "GPU, float16", "Within 1 px"], measure_agreement(samples))


def main(data: Path) -> None:
    images = {
        "Street panoramas": (datasets.street_panorama(data, (5760, 2880), seed) for seed in range(2)),
        "Photos": itertools.islice(datasets.photos(data), 0, None, 8),
    }
    with tempfile.TemporaryDirectory() as scratch:
        for name, sequence in images.items():
            for index, image in enumerate(sequence):
                image.save(Path(scratch, f"{name} {index}.jpg"), quality=90)
        samples = {name: sorted(Path(scratch).glob(f"{name} *")) for name in images}
        print_results(samples | {"Real panoramas": sorted((data / "real" / "panoramas").iterdir())})


if __name__ == "__main__":
    main(Path(sys.argv[1]))
