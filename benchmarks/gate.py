"""What the gate skips, and what it loses against the same detector without it.

python -m benchmarks.gate DATA [calibration|test]
"""

import dataclasses
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from benchmarks import datasets
from benchmarks.datasets import Labelled
from benchmarks.scoring import Examined, examine, is_missed, matches, print_table
from streetveil.jobs.settings import LoadedModel, Settings
from streetveil.protos.columns import candidates_of
from streetveil.redaction.planning import score_over_threshold


def with_gate(model: LoadedModel, gate: float) -> LoadedModel:
    detector = dataclasses.replace(model.finder.detector, gate=gate)
    return model._replace(finder=dataclasses.replace(model.finder, detector=detector))


def lost_detections(
    gated: Sequence[Examined], ungated: Sequence[Examined], act: Mapping[str, float]
) -> tuple[int, int]:
    """Of the ungated detections: how many have no gated candidate at all in their place, and how many there are."""
    lost = total = 0
    for with_it, without_it in zip(gated, ungated, strict=True):
        kept, found = candidates_of(with_it.frame.pages[0]), candidates_of(without_it.frame.pages[0])
        found = found[score_over_threshold(found, act) >= 1]
        lost += int((~(matches(found.boxes, kept.boxes) & (found.kinds[:, None] == kept.kinds)).any(1)).sum())
        total += len(found)
    return lost, total


def _lost_labels(gated: Sequence[Examined], ungated: Sequence[Examined], act: Mapping[str, float]) -> str:
    lost = total = 0
    for with_it, without_it in zip(gated, ungated, strict=True):
        truth = np.vstack([with_it.labelled.truth(kind) for kind in act])
        covered = ~is_missed(without_it.mask(act), truth)
        lost += int((covered & is_missed(with_it.mask(act), truth)).sum())
        total += int(covered.sum())
    return f"{lost} of {total}" if total else "no labels"


def main(data: Path, part: str, scratch: Path) -> None:
    settings = Settings(workers=1)
    model, act = settings.model_choice().load(), settings.policy.thresholds
    panoramas = sorted((data / "real" / "panoramas").iterdir())
    sets = {
        "faces": datasets.load(data, part, "faces"),
        "plates": datasets.load_plates(data, part),
        "streets": datasets.load(data, part, "streets"),
        "lone faces, 10 to 20 px": [datasets.lone_faces(data, part, px, scratch / f"{px}.jpg") for px in (10, 14, 20)],
        "real panoramas": [Labelled(path, np.empty((0, 4)), np.empty(0, np.intp)) for path in panoramas],
    }
    rows = []
    for name, images in sets.items():
        gated, ungated = examine(images, model), examine(images, with_gate(model, 0))
        skipped = 1 - np.mean([one.frame.pages[0].examined_share for one in gated])
        lost, total = lost_detections(gated, ungated, act)
        rows.append([name, f"{skipped:.0%}", f"{lost} of {total}", _lost_labels(gated, ungated, act)])
    print_table(
        f"The gate, on the {part} part", ["Set", "Area skipped", "Detections lost", "Covered objects lost"], rows
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), sys.argv[2] if len(sys.argv) > 2 else "test", Path(temporary))
