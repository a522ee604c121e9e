"""The fraction of camera-trap images with and without people that `screen` sends to review, and its CPU time.

python -m benchmarks.screening DATA [test|calibration] [CLASSIFIER...]

DATA/eval/SPLIT/traps has the directories `people` and `no_people`. Their images are downscaled to about half size, so
the rule's pixel limits are halved. The calibration split also gets simulated variants, and other confidences.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from benchmarks import datasets
from benchmarks.scoring import print_table
from benchmarks.trap_pictures import Pixels, as_infrared
from streetveil.geometry.boxes import sides
from streetveil.labels.pictures import read_rgb
from streetveil.screening.examination import Examiner
from streetveil.screening.rule import MIN_CONFIDENCE, USUAL_CONFIDENCE, Rule
from streetveil.screening.spotters import open_spotter

RULE = Rule(min_height_px=40, min_face_px=5, has_slack=True)
MIN_CONFIDENCE_RULE = Rule(MIN_CONFIDENCE, RULE.min_height_px, RULE.min_face_px, has_slack=True)
CALIBRATION_CONFIDENCES = (0.05, 0.1, USUAL_CONFIDENCE, 0.4, 0.6, 0.8)
DISTANT_SCALE, CLOSE_FACE_COUNT, CLOSE_FACE_PX = 0.2, 40, 600


def generate_variants(data: Path) -> Iterator[tuple[str, Pixels]]:
    """Yields stand-ins for what the trap images lack: people in infrared, distant people, and faces at the lens."""
    random = np.random.default_rng(0)
    for path in sorted((data / "eval/calibration/traps/people").iterdir()):
        yield "People, simulated infrared", as_infrared(rgb := read_rgb(path), random)
        small = cv2.resize(rgb, None, fx=DISTANT_SCALE, fy=DISTANT_SCALE, interpolation=cv2.INTER_AREA)
        yield "People at a fifth of their size", np.pad(small, ((300, 300), (200, 200), (0, 0)), "mean")
    photos = (photo for photo in datasets.load(data, "calibration", "faces") if 0 < len(photo.boxes) <= 2)
    for photo in [photo for photo in photos if sides(photo.boxes)[:, 1].max() > 60][:CLOSE_FACE_COUNT]:
        left, top, right, bottom = photo.boxes[sides(photo.boxes)[:, 1].argmax()].astype(int).clip(0)
        margin_px, scale = round(0.3 * (right - left)), CLOSE_FACE_PX / (bottom - top)
        face = photo.rgb()[top:bottom, max(left - margin_px, 0) : right + margin_px]
        face = np.asarray(cv2.resize(face, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC), np.uint8)
        yield "A face that fills the image", face
        yield "The same, simulated infrared", as_infrared(face, random)


def measure_classifier(data: Path, split: str, classifier: str) -> list[list[str]]:
    spotter = open_spotter(None, 1, classifier=classifier)
    examiner, records, cpu_seconds = Examiner(spotter, RULE), defaultdict(list), defaultdict[str, float](float)
    paths = sorted((data / "eval" / split / "traps").glob("*people/*"))
    examiner.examine_still(paths[0].read_bytes())
    for path in paths:
        started = time.process_time()
        records[path.parent.name].append(examiner.examine_still(path.read_bytes()))
        cpu_seconds[path.parent.name] += time.process_time() - started
    for group, rgb in generate_variants(data) if split == "calibration" else ():
        records[group].append({"width": rgb.shape[1], "height": len(rgb), "detections": spotter(rgb, False, RULE)})
    rows = []
    for group, group_records in records.items():
        best = [
            max((hit["conf"] for hit in MIN_CONFIDENCE_RULE.identifiable(record)), default=0)
            for record in group_records
        ]
        confidences = CALIBRATION_CONFIDENCES if split == "calibration" else [USUAL_CONFIDENCE]
        counts = [str(sum(score >= confidence for score in best)) for confidence in confidences]
        rate = f"{len(best) / cpu_seconds[group]:.1f}" if group in cpu_seconds else ""
        rows.append([classifier, group, str(len(best)), *counts, rate])
    return rows


def main(data: Path, split: str = "test", *classifiers: str) -> None:
    cv2.setNumThreads(1)
    confidences = CALIBRATION_CONFIDENCES if split == "calibration" else [USUAL_CONFIDENCE]
    header = ["Classifier", "Group", "Images", *(f"Review at {value}" for value in confidences), "Per CPU-second"]
    rows = [
        row for classifier in classifiers or ("auto", "none") for row in measure_classifier(data, split, classifier)
    ]
    print_table(f"Screening, {split} split", header, rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
