"""Each of `oddities` through each interface, and how much of the time is ONNX Runtime's.

python -m benchmarks.interfaces DATA FOLDER [NAME...]
"""

import resource
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import httpx

import streetveil
from benchmarks import oddities, processes
from benchmarks.scoring import print_table
from benchmarks.service import started
from streetveil.models.runtime import import_onnxruntime


def _command(path: Path, *options: str) -> processes.Cost:
    job = ("evaluate", path / "labels.json") if (path / "labels.json").exists() else ("redact", path)
    with tempfile.TemporaryDirectory() as fresh:
        return processes.streetveil(*job, "-o", Path(fresh, "out"), *options)


def _python(path: Path, **options: Any) -> None:
    if path.is_file():
        streetveil.redact(path, **options)
        return
    with tempfile.TemporaryDirectory() as fresh:
        assert streetveil.redact(path, Path(fresh, "out"), **options).ok


def _rest(path: Path, client: httpx.Client) -> None:
    if path.suffix != ".mp4":
        client.post("/v1/redact", files={"file": path.read_bytes()}).raise_for_status()
        return
    job = f"/v1/videos/{client.post('/v1/videos', files={'file': (path.name, path.read_bytes())}).json()['id']}"
    while client.get(job).json()["status"] in ("queued", "running"):
        time.sleep(0.1)
    client.get(f"{job}/result").raise_for_status()


def _seconds(action: Callable[..., object], *arguments: object) -> str:
    start = time.perf_counter()
    action(*arguments)
    return f"{time.perf_counter() - start:.3g}"


def _runtime_share(path: Path) -> str:
    """Of processor time, with one worker."""
    session, spent = import_onnxruntime().InferenceSession, [0.0]

    def timed(*given: Any, run: Any = session.run) -> Any:
        start = time.thread_time()
        result = run(*given)
        spent[0] += time.thread_time() - start
        return result

    streetveil.redact(oddities.TINY, workers=1)
    start = sum(resource.getrusage(resource.RUSAGE_SELF)[:2])
    with mock.patch.object(session, "run", timed):
        _python(path, workers=1)
    return f"{spent[0] / (sum(resource.getrusage(resource.RUSAGE_SELF)[:2]) - start):.0%}"


def rows(data: Path, folder: Path, names: list[str], client: httpx.Client) -> Iterator[list[str]]:
    streetveil.redact(oddities.TINY)
    for name in names:
        cost, others = _command(path := oddities.made(data, folder, name)), ["", "", ""]
        if not (path / "labels.json").exists():
            others = [
                _seconds(_python, path),
                _seconds(_rest, path, client) if path.is_file() else "",
                _runtime_share(path),
            ]
        clustered = _command(path, "--cluster=local").seconds
        yield [name, f"{cost.seconds:.3g}", *others[:2], f"{clustered:.3g}", f"{cost.peak_mb:.0f}", others[2]]


def main(data: Path, folder: Path, names: list[str]) -> None:
    folder.mkdir(exist_ok=True)
    with (
        started("serve", "--port=0", "--no-demo", "--max-image-mb=1000") as address,
        httpx.Client(base_url=address, timeout=600, trust_env=False) as client,
    ):
        header = ["Seconds", "Command", "Python", "REST", "Cluster", "Command's peak MB", "ONNX Runtime"]
        print_table("Every interface", header, rows(data, folder, names or list(oddities.MAKERS), client))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
