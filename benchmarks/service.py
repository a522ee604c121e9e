"""The service beside the Python call, and under load.

python -m benchmarks.service DATA
"""

import contextlib
import io
import itertools
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx

import streetveil
from benchmarks import datasets
from benchmarks.scoring import print_table

CLIENTS, LOAD_S, READINGS = 32, 120, 4


@contextlib.contextmanager
def started(*arguments: str | Path) -> Iterator[str]:
    """Gives the address that the command prints."""
    with subprocess.Popen(
        [Path(sys.executable).with_name("streetveil"), *arguments], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield re.findall(r"http://[^\s,]+", server.stdout.readline() if server.stdout else "")[0]
        finally:
            server.terminate()


def latency_row(name: str, files: Sequence[bytes], client: httpx.Client) -> list[str]:
    direct, served = [], []
    for data in files:
        times = [time.perf_counter()]
        streetveil.redact(data)
        times.append(time.perf_counter())
        client.post("/v1/redact", files={"file": data}).raise_for_status()
        direct.append(times[1] - times[0])
        served.append(time.perf_counter() - times[1])
    medians = [1000 * statistics.median(seconds) for seconds in (direct, served)]
    return [name, *(f"{median:.1f}" for median in medians), f"{medians[1] / medians[0] - 1:+.0%}"]


def load_row(files: Sequence[bytes], client: httpx.Client) -> list[str]:
    end, memory_mb = time.monotonic() + LOAD_S, []

    def hammer(first: int) -> list[int]:
        turns = itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(first))
        return [client.post("/v1/redact", files={"file": files[turn % len(files)]}).status_code for turn in turns]

    with ThreadPoolExecutor(CLIENTS) as pool:
        statuses = pool.map(hammer, range(CLIENTS))
        for _ in range(READINGS):
            time.sleep(LOAD_S / READINGS - 0.5)
            memory_mb.append(
                float(re.findall(r"\nprocess_resident_memory_bytes (\S+)", client.get("/metrics").text)[0]) / 1e6
            )
        return [str(dict(Counter(itertools.chain(*statuses)))), ", ".join(f"{reading:.0f}" for reading in memory_mb)]


def main(data: Path) -> None:
    photos = []
    for image in datasets.photos(data):
        image.save(stream := io.BytesIO(), "JPEG", quality=90)
        photos.append(stream.getvalue())
    panoramas = [path.read_bytes() for path in sorted((data / "real" / "panoramas").iterdir())]
    small = [labelled.path.read_bytes() for labelled in datasets.load(data, "test", "plates")]
    with (
        started("serve", "--port=0") as address,
        httpx.Client(base_url=address, timeout=120, trust_env=False) as client,
    ):
        sets = {"Photos, 1.5 MP": photos, "A real panorama": panoramas[:1] * 9, "Photos of cars, as they are": small}
        print_table(
            "Median ms", ["Input", "Python", "REST", "Added"], (latency_row(*pair, client) for pair in sets.items())
        )
        print_table(f"{CLIENTS} clients, {LOAD_S} s", ["Answers", "Resident MB"], [load_row(photos, client)])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
