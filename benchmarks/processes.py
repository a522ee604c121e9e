"""Runs streetveil and deface as whole processes, and measures them."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple


class Cost(NamedTuple):
    seconds: float
    peak_mb: float


# Measured from a small parent: a child's peak memory starts at that of the process that forked it.
_MEASURE = """
import os, subprocess, sys, time
started = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(time.perf_counter() - started, usage.ru_maxrss / 1024)
sys.exit(bool(status))
"""


def measure(command: Sequence[str | Path]) -> Cost:
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    done = subprocess.run([sys.executable, "-c", _MEASURE, *command], capture_output=True, text=True, env=environment)
    if done.returncode:
        raise RuntimeError(f"{command[0]} failed:\n{done.stderr}")
    return Cost(*map(float, done.stdout.split()))


def streetveil(*arguments: str | Path) -> Cost:
    return measure([Path(sys.executable).with_name("streetveil"), *arguments])


def deface(environment: Path, files: Sequence[Path]) -> Cost:
    """With its defaults, so at native size. It writes beside its inputs, and those outputs are removed."""
    cost = measure([environment / "bin" / "deface", *files])
    for file in files:
        file.with_stem(f"{file.stem}_anonymized").unlink()
    return cost
