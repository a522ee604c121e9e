"""Whole-process frames a second beside deface, on the same videos in the same run.

python -m benchmarks.video_speed DATA DEFACE_ENVIRONMENT
"""

import itertools
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks import processes
from benchmarks.scoring import print_table
from benchmarks.speed import REPEATS
from benchmarks.video_clips import footage, write_video
from streetveil.video.index import read_index

LOOPED_FRAMES = 240


def _cases(videos: Path, scratch: Path) -> Iterator[tuple[str, Path]]:
    for name, file in (
        ("Dashcam, 720p H.264", "dashcam_highway.mp4"),
        ("Street, 1376 x 1840 HEVC", "mapillary_hevc_street.mp4"),
    ):
        yield name, shutil.copyfile(videos / file, scratch / file)
    for name, file, size in (
        ("Dashcam looped, 720p H.264", "dashcam_highway.mp4", (1280, 720)),
        ("Street looped, 1080p H.264", "mapillary_hevc_street.mp4", (1920, 1080)),
    ):
        write_video(scratch / "looped.mp4", itertools.islice(footage(videos / file, size), LOOPED_FRAMES), size)
        yield name, scratch / "looped.mp4"


def _row(name: str, video: Path, deface: Path) -> list[str]:
    frames, runs = read_index(video).frames, []
    for _ in range(REPEATS):
        with tempfile.TemporaryDirectory() as fresh:
            ours = processes.streetveil("redact", video, "-o", Path(fresh, "out"))
        runs.append([cost.seconds for cost in (ours, processes.deface(deface, [video]))])
    rate, deface_rate = (frames / statistics.median(seconds) for seconds in zip(*runs, strict=True))
    return [name, str(frames), f"{deface_rate:.1f}", f"{rate:.1f}, {rate / deface_rate:.1f}x"]


def main(data: Path, deface: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        print_table(
            f"Frames a second, median of {REPEATS} runs",
            ["Input", "Frames", "deface", "streetveil"],
            (_row(name, video, deface) for name, video in _cases(data / "real" / "video", Path(scratch))),
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
