"""The CPU time of painting regions into decoded pixels: `python -m benchmarks.painting`."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from benchmarks.scoring import print_table
from streetveil.geometry.candidates import Candidates
from streetveil.geometry.shapes import Shapes
from streetveil.kinds import FACE
from streetveil.media.planes import PixelPlane
from streetveil.protos.records_pb2 import Page
from streetveil.redaction.growing import grown_shapes
from streetveil.redaction.painter import Painter
from streetveil.redaction.policy import Policy

_REPEAT_COUNT = 7


class Scene(NamedTuple):
    width: int
    height: int
    face_count: int
    face_widths_px: tuple[int, int]
    is_video: bool = False


SCENES = {
    "12 MP photo, 10 faces": Scene(4000, 3000, 10, (30, 250)),
    "12 MP crowd, 1,000 faces": Scene(4000, 3000, 1000, (10, 50)),
    "17 MP panorama, 2 regions of 1,500 px": Scene(5760, 2880, 2, (1500, 1501)),
    "1080p frame, 1 face": Scene(1920, 1080, 1, (60, 61), is_video=True),
    "1080p frame, 10 faces": Scene(1920, 1080, 10, (15, 100), is_video=True),
}


def build_shapes(scene: Scene, shape: str) -> Shapes:
    random, count = np.random.default_rng(0), scene.face_count
    sizes = random.uniform(*scene.face_widths_px, (count, 1)) * (1, 1.25)
    corners = random.random((count, 2)) * ((scene.width, scene.height) - sizes)
    faces = Candidates(np.hstack([corners, corners + sizes]), np.ones(count, np.float32), np.full(count, FACE))
    return grown_shapes(faces, Page(width=scene.width, height=scene.height), Policy({}, shape=shape))[0]


def build_planes(scene: Scene) -> list[PixelPlane]:
    """Returns noise: the three planes of 4:2:0 video, or one of RGB."""
    random = np.random.default_rng(0)
    return [
        PixelPlane(
            random.integers(0, 256, (scene.height // step, scene.width // step, channel_count), np.uint8),
            np.array([[0.0], [255.0]]).repeat(channel_count, 1),
            sample_px=(step, step),
            rgb_matrix=255 * np.eye(3, channel_count),
        )
        for step, channel_count in ([(1, 1), (2, 1), (2, 1)] if scene.is_video else [(1, 3)])
    ]


def measure_cpu_ms(function: Callable[[], object]) -> float:
    """Returns the minimum of several calls."""
    durations = []
    for _ in range(_REPEAT_COUNT):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return 1000 * min(durations)


def _measure_scene(scene: Scene, shape: str) -> str:
    shapes, planes = build_shapes(scene, shape), build_planes(scene)
    return f"{measure_cpu_ms(lambda: list(map(Painter(shapes, 'fill'), planes))):.1f}"


if __name__ == "__main__":
    rows = ([name, _measure_scene(scene, "rounded"), _measure_scene(scene, "box")] for name, scene in SCENES.items())
    print_table("CPU milliseconds of the style fill", ["Scene", "rounded", "box"], rows)
