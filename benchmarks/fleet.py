"""What workers and Beam add, whether a long listing stays flat, and what one survey panorama costs.

python -m benchmarks.fleet DATA [workers] [listing] [panorama]
"""

import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import datasets, processes
from benchmarks.long_run import SUBURB
from benchmarks.scoring import print_table
from benchmarks.simulator.capture import SURVEY, capture
from benchmarks.simulator.outcomes import examine_run
from streetveil.jobs.associating import chunk_sequence, key_by_sequence, plan_runs
from streetveil.jobs.settings import Settings
from streetveil.pipelines.redact import redact_files
from streetveil.storage.work import WorkFolder

PANORAMAS, REPEATS, RUN_FRAMES = 96, 3, 12

_PLAIN_POOL = """
import sys
from concurrent.futures import ProcessPoolExecutor
from streetveil.jobs.settings import Settings
from streetveil.pipelines import launching, redact
def run(launch, job, _model):
    with ProcessPoolExecutor(launch.workers) as pool:
        list(pool.map(work_on, [job] * launch.shard_count, range(launch.shard_count)))
    return {}
def work_on(job, number):
    list(job.work_on(number))
launching.Launch.run = run
assert not redact.redact_files([sys.argv[1]], sys.argv[2], Settings(workers=2)).failures
"""


def worker_rows(data: Path, scratch: Path) -> Iterator[list[str]]:
    (folder := scratch / "panoramas").mkdir()
    for seed in range(PANORAMAS):
        datasets.street_panorama(data, (5760, 2880), seed).save(folder / f"{seed}.jpg", quality=90)
    ways = ["--workers 1", "--workers 2", "--workers 1 --cluster local", "--workers 2 --cluster local", "process pool"]
    seconds: dict[str, list[float]] = {way: [] for way in ways}
    for way in ways * REPEATS:
        with tempfile.TemporaryDirectory() as fresh:
            out = Path(fresh, "out")
            if way.startswith("--"):
                options = way.split() + ["--", "--runner=FnApiRunner"] * ("cluster" not in way)
                seconds[way].append(processes.streetveil("redact", folder, "-o", out, *options).seconds)
            else:
                seconds[way].append(processes.measure([sys.executable, "-c", _PLAIN_POOL, folder, out]).seconds)
    for way, some in seconds.items():
        yield [way, f"{statistics.median(some):.1f}", f"{min(some):.1f} to {max(some):.1f}"]


def listing_rows(_data: Path, scratch: Path) -> Iterator[list[str]]:
    random = np.random.default_rng(0)
    for count in (10_000, 100_000):
        for number in range(count):
            (folder := scratch / "small" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            small = Image.fromarray(random.integers(0, 255, (3, 4, 3), np.uint8))
            small.resize((64, 48), Image.Resampling.BILINEAR).save(folder / f"{number}.jpg")
        for options in ([], ["--cluster", "local"]):
            with tempfile.TemporaryDirectory() as fresh:
                cost = processes.streetveil("redact", scratch / "small", "-o", Path(fresh, "out"), *options)
            yield [" ".join([f"{count:,}", *options]), f"{1000 * cost.seconds / count:.2f}", f"{cost.peak_mb:.0f}"]


def _core_seconds(run: Path, style: str) -> float:
    """A file's, with the model loaded."""
    settings = Settings(workers=1, style=style)
    settings.model_choice().load()
    started = time.process_time()
    summary = redact_files([run], run.with_name("out"), settings, run.with_name("work"))
    assert not summary.failures
    return (time.process_time() - started) / len(list(run.glob("*.jpg")))


def _shuffled_bytes(street: Path) -> float:
    """The records of all three shuffles, with their keys."""
    frames, policy = examine_run(street, Settings(workers=1)), Settings().policy
    keyed = [key_by_sequence(frame) for frame in frames]
    chunked = chunk_sequence(keyed[0][0], [record for _, record in keyed], policy)
    total = sum(len(key) + len(record) for key, record in keyed)
    total += sum(len(chunk[0]) + len(record) for chunk, record in chunked)
    return (total + sum(plan.ByteSize() for plan in plan_runs(frames, policy, WorkFolder(street / "work")))) / len(
        keyed
    )


def panorama_rows(data: Path, scratch: Path) -> Iterator[list[str]]:
    size = SURVEY.width_px, SURVEY.width_px // 2
    for name in ("Real and rural, enlarged", "Simulated suburb", "Simulated crowd", "Tiled from streets"):
        run = scratch / "street" / "run"
        if name.startswith("Simulated"):
            with ProcessPoolExecutor(1) as apart:
                rig = SUBURB if "suburb" in name else SURVEY
                apart.submit(capture, data, "test", rig, RUN_FRAMES, 3, run.parent).result()
        else:
            run.mkdir(parents=True)
            real = (Image.open(path).resize(size) for path in sorted((data / "real" / "panoramas").iterdir()))
            tiled = (datasets.street_panorama(data, size, seed) for seed in range(2))
            for number, image in enumerate(real if name.startswith("Real") else tiled):
                image.save(run / f"{number}.jpg", quality=90)
        megabytes = statistics.mean(path.stat().st_size for path in run.glob("*.jpg")) / 1e6
        first, again = _core_seconds(run, "fill"), _core_seconds(run, "solid")
        shuffled = f"{_shuffled_bytes(run.parent):,.0f}" if name.startswith("Simulated") else "no poses"
        yield [name, f"{megabytes:.1f}", f"{first:.2f}", f"{again:.2f}", shuffled]
        shutil.rmtree(run.parent)


_PARTS = {
    "workers": (worker_rows, [f"{PANORAMAS} panoramas of 17 MP", "Seconds", "Range"]),
    "listing": (listing_rows, ["Files", "ms a file", "Peak MB of the largest process"]),
    "panorama": (panorama_rows, ["13312 x 6656", "MB", "Core-seconds", "With stored frames", "Shuffled bytes"]),
}

if __name__ == "__main__":
    for part in sys.argv[2:] or _PARTS:
        with tempfile.TemporaryDirectory() as folder:
            print_table(part, _PARTS[part][1], _PARTS[part][0](Path(sys.argv[1]), Path(folder)))
