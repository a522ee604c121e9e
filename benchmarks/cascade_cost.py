"""The CPU time that the cascade's crop networks add to `redact`, on one core.

python -m benchmarks.cascade_cost DATA

The baseline is the same model directory without those networks. The two alternate on each input.
"""

import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import streetveil
from benchmarks import datasets, processes
from benchmarks.scoring import print_table
from streetveil.models.folder import BUNDLED

IMAGE_COUNT, COLD_START_COUNT, VIDEO_RUN_COUNT, VIDEO_SECONDS = 20, 7, 3, 1


def _redact_in_process(path: Path, model: Path) -> float:
    started = time.process_time()
    streetveil.redact(path, model=model, workers=1, end=VIDEO_SECONDS if path.suffix == ".mp4" else None)
    return time.process_time() - started


def _redact_in_subprocess(path: Path, model: Path) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    with tempfile.TemporaryDirectory() as scratch:
        processes.streetveil("redact", path, "-o", Path(scratch, "output"), "--model", model, "--workers=1")
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def _compare_models(paths: Sequence[Path], models: Sequence[Path], redact: Callable[[Path, Path], float]) -> list[str]:
    baseline_s, cascade_s = map(sum, zip(*([redact(path, model) for model in models] for path in paths), strict=True))
    milliseconds = (f"{1000 * seconds / len(paths):,.0f}" for seconds in (baseline_s, cascade_s))
    return [*milliseconds, f"{1 - baseline_s / cascade_s:.1%}"]


def main(data: Path, model: Path | None = None) -> None:
    faces, streets, plates = (datasets.load(data, "calibration", name) for name in ("faces", "streets", "plates"))
    crowds = sorted(faces, key=lambda image: -len(image.boxes))
    photo_sets = {"Photos of faces": faces, "The most crowded": crowds, "Streets": streets, "Small photos": plates}
    cases = {name: [image.path for image in images[:IMAGE_COUNT]] for name, images in photo_sets.items()}
    cases["Real panoramas"] = sorted((data / "real" / "panoramas").iterdir())
    video = data / "real" / "video" / "shopping_street.mp4"
    cases[f"{VIDEO_SECONDS} s of a busy street's video"] = [video] * VIDEO_RUN_COUNT
    with tempfile.TemporaryDirectory() as scratch:
        without_crop_networks = shutil.ignore_patterns("verifier.*", "classifier.*")
        models = (
            shutil.copytree(model or BUNDLED, Path(scratch, "model"), ignore=without_crop_networks),
            model or BUNDLED,
        )
        # Loads the sessions and the video modules, which would otherwise count against the baseline.
        _compare_models([faces[0].path, video], models, _redact_in_process)
        rows = [[name, *_compare_models(paths, models, _redact_in_process)] for name, paths in cases.items()]
        rows.append(
            [
                "One photo, cold start",
                *_compare_models([streets[0].path] * COLD_START_COUNT, models, _redact_in_subprocess),
            ]
        )
    print_table("CPU ms a file", ["", "Detector alone", "Cascade", "Throughput lost"], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
