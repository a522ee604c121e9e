"""Misses when an image is stored sideways or upside down with no orientation tag, and the cost for upright images.

python -m benchmarks.rotation DATA calibration|test
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.scoring import Examined, is_missed, print_table
from streetveil.jobs.examining import examine_pages
from streetveil.jobs.settings import Settings
from streetveil.media.metadata import Metadata
from streetveil.media.page import Page

IMAGE_COUNT = 60


def measure(data: Path, part: str, class_name: str, shrink: int) -> Iterator[list[object]]:
    """Both lenses are timed on each image in turn, so that other load on the machine affects them alike."""
    images = datasets.load(data, part, f"{class_name}s", shrink)[:IMAGE_COUNT]
    settings = [Settings(lens=lens, workers=1) for lens in ("plain", "auto")]
    models, thresholds = [one.model_choice().load() for one in settings], settings[0].policy.thresholds
    misses, cpu_seconds = np.zeros((2, 4), int), np.zeros((2, 4))
    for labelled in images:
        upright = labelled.rgb()
        for quarter_turns, lens_index in np.ndindex(4, 2):
            page, started = Page(np.ascontiguousarray(np.rot90(upright, quarter_turns))), time.process_time()
            frame = examine_pages([page], Metadata(), models[lens_index])
            cpu_seconds[lens_index, quarter_turns] += time.process_time() - started
            mask = np.ascontiguousarray(np.rot90(Examined(labelled, frame).mask(thresholds), -quarter_turns))
            misses[lens_index, quarter_turns] += is_missed(mask, labelled.truth(class_name)).sum()
    name = f"{sum(len(labelled.truth(class_name)) for labelled in images)} {class_name}s at 1/{shrink}"
    for index, one in enumerate(settings):
        relative_times = cpu_seconds[index, :2] / cpu_seconds[0, :2]
        yield [name, one.lens, *misses[index], *(f"{ratio:.2f}" for ratio in relative_times)]


def main(data: Path, part: str) -> None:
    sets = [("plate", 1), ("plate", 5), ("face", 1)]
    print_table(
        "Missed at each rotation",
        ["Objects", "--lens", "0°", "90°", "180°", "270°", "CPU time at 0°", "at 90°"],
        (row for class_name, shrink in sets for row in measure(data, part, class_name, shrink)),
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
