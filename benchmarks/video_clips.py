"""Clips with known truth: real faces and plates moved over real footage, with occlusion, shake and motion blur."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import av
import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks.simulator.textures import Cutting, Pixels, face_cuttings, plate_cuttings
from streetveil.evaluation.slices import LEAST_WIDTH_PX
from streetveil.geometry.boxes import Boxes, centres, sides

WIDTH, HEIGHT, RATE, FRAMES = 1280, 720, 30, 150
FOOTAGE = {
    "calibration": ("gopro_max_heromode.mp4", "egoblur_plates_fisheye.mp4"),
    "test": ("dashcam_highway.mp4", "mapillary_hevc_street.mp4", "gopro_karma_drone.mp4"),
}

_ACTORS = {"face": 12, "plate": 5}
_WIDTHS_PX = {"face": (14, 110), "plate": (24, 110)}
# How far the photo reaches to the left, top, right and bottom of the subject's middle, in its widths.
_SURROUNDINGS = {"face": (1.3, 1.2, 1.3, 2.4), "plate": (2.2, 1.7, 2.2, 0.9)}
_SHUTTER = np.linspace(-0.25, 0.25, 5)
_LEAST_VISIBLE_SHARE = 0.5


class Truth(NamedTuple):
    """One object in one frame."""

    kind: str
    actor: int
    width_px: float
    pixels: tuple[NDArray[np.intp], NDArray[np.intp]]
    """The rows and columns of its box's inscribed ellipse that are in sight."""


@dataclass(frozen=True)
class _Actor:
    kind: str
    rgba: NDArray[np.float32]
    box: Boxes
    widths_px: tuple[float, float]
    """At the clip's start and end."""
    middle: NDArray[np.float64]
    """Where it is half way through the clip."""
    velocity: NDArray[np.float64]
    sway: NDArray[np.float64]
    """Amplitudes, periods and phases."""

    def warp(self, frame: float) -> NDArray[np.float64]:
        width = self.widths_px[0] * (self.widths_px[1] / self.widths_px[0]) ** (frame / FRAMES)
        scale = width / sides(self.box)[0]
        sway = self.sway[0] * np.sin(2 * np.pi * frame / self.sway[1] + self.sway[2])
        place = self.middle + self.velocity * (frame - FRAMES / 2) + sway
        return np.column_stack([np.eye(2) * scale, place - scale * centres(self.box)])


def write_clips(data: Path, part: str, count: int, folder: Path) -> Iterator[tuple[Path, list[list[Truth]]]]:
    """Each clip with the truth of each of its frames."""
    cuttings = {"face": face_cuttings(data, part), "plate": plate_cuttings(data, part)}
    for seed, name in zip(range(count), itertools.cycle(FOOTAGE[part]), strict=False):
        random, truths = np.random.default_rng([seed, part == "test"]), list[list[Truth]]()
        actors = [_actor(kind, cuttings[kind], random) for kind, number in _ACTORS.items() for _ in range(number)]
        actors.sort(key=lambda actor: np.prod(actor.widths_px) * (1 if actor.kind == "face" else 0.2))
        write_video(folder / f"{seed}.mp4", _frames(data / "real" / "video" / name, actors, random, truths))
        yield folder / f"{seed}.mp4", truths


def write_video(path: Path, frames: Iterable[Pixels], size: tuple[int, int] = (WIDTH, HEIGHT)) -> None:
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"crf": "20", "preset": "veryfast", "g": "60"})
        stream.codec_context.width, stream.codec_context.height = size
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb)))
        container.mux(stream.encode())


def footage(path: Path, size: tuple[int, int]) -> Iterator[Pixels]:
    """Scaled to fill `size`, forward and back for ever."""
    with av.open(str(path)) as container:
        frames = []
        for frame in itertools.islice(container.decode(video=0), FRAMES):
            scale = max(size[0] / frame.width, size[1] / frame.height)
            rgb = frame.reformat(
                round(frame.width * scale), round(frame.height * scale), "rgb24", interpolation="LANCZOS"
            ).to_ndarray()
            top, left = (len(rgb) - size[1]) // 2, (rgb.shape[1] - size[0]) // 2
            frames.append(np.array(rgb[top : top + size[1], left : left + size[0]], np.uint8))
    return itertools.cycle(frames + frames[-2:0:-1])


def _actor(kind: str, cuttings: Sequence[Cutting], random: np.random.Generator) -> _Actor:
    cutting = cuttings[int(random.integers(len(cuttings)))]
    box, (least, most) = np.array(cutting.box), _WIDTHS_PX[kind]
    width = min(np.exp(random.uniform(np.log(least), np.log(most))), 1.5 * sides(box)[0])
    growth = np.exp(random.uniform(-0.4, 0.4))
    # Shrunk once and well, since warping aliases.
    shrink = min(1.5 * width / sides(box)[0], 1)
    rgb, box = cv2.resize(cutting.rgb, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA), box * shrink
    reach = np.tile(centres(box), 2) + np.multiply(_SURROUNDINGS[kind], [-1, -1, 1, 1]) * sides(box)[0]
    left, top, right, bottom = np.rint(reach).clip(0, rgb.shape[1::-1] * 2).astype(int)
    alpha = cv2.blur(np.pad(np.ones((bottom - top - 4, right - left - 4), np.float32), 2), (3, 3))
    rgba = np.dstack([rgb[top:bottom, left:right] * alpha[..., None], alpha]).astype(np.float32)
    speed, heading = np.exp(random.uniform(np.log(0.5), np.log(24))), random.normal(np.pi * random.integers(2), 0.2)
    velocity = speed * np.array([np.cos(heading), np.sin(heading)])
    middle = random.uniform([0, 60], [WIDTH, HEIGHT - 60]) - velocity * random.uniform(-0.35, 0.35) * FRAMES
    sway = random.uniform([[0, 0], [40, 14], [0, 0]], [[1.5 * width, 0.25 * width], [120, 24], [7, 7]])
    return _Actor(kind, rgba, box - [left, top] * 2, (width / growth, width * growth), middle, velocity, sway)


def _frames(
    path: Path, actors: Sequence[_Actor], random: np.random.Generator, truths: list[list[Truth]]
) -> Iterator[Pixels]:
    shake = cv2.GaussianBlur(random.normal(0, random.uniform(0, 10), (FRAMES + 2, 2)), (1, 0), 1, sigmaY=1.5)
    poles = random.uniform([0, -12, 12], [WIDTH, 12, 90], (3, 3))
    for number, background in zip(range(FRAMES), footage(path, (WIDTH, HEIGHT)), strict=False):
        offsets = [
            np.array([np.interp(number + 1 + when, range(FRAMES + 2), axis) for axis in shake.T]) for when in _SHUTTER
        ]
        moved = np.column_stack([np.eye(2), shake[number + 1]])
        rgb = cv2.warpAffine(background, moved, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT).astype(np.float32)
        owner = np.full((HEIGHT, WIDTH), -1, np.int8)
        for index, actor in enumerate(actors):
            warps = [
                actor.warp(number + when) + np.column_stack([np.zeros((2, 2)), by])
                for when, by in zip(_SHUTTER, offsets, strict=True)
            ]
            _draw(rgb, owner, index, actor.rgba, warps)
        for start, speed, width in poles:
            left = round((start + speed * number) % WIDTH + shake[number + 1, 0])
            columns = slice(max(left, 0), max(left + round(width), 0))
            rgb[:, columns], owner[:, columns] = (70 + width, 75 + width, 80 + width), -1
        found = (
            _truth(actor, index, actor.warp(number), shake[number + 1], owner) for index, actor in enumerate(actors)
        )
        truths.append([truth for truth in found if truth])
        yield rgb.clip(0, 255).astype(np.uint8)


def _draw(
    rgb: NDArray[np.float32],
    owner: NDArray[np.int8],
    index: int,
    rgba: NDArray[np.float32],
    warps: Sequence[NDArray[np.float64]],
) -> None:
    corners = np.hstack([warp @ [[0, rgba.shape[1]], [0, len(rgba)], [1, 1]] for warp in warps])
    left, top, right, bottom = (
        np.r_[corners.min(1), corners.max(1) + 1].clip(0, [WIDTH, HEIGHT] * 2).astype(int).tolist()
    )
    if left < right and top < bottom:
        origin = np.column_stack([np.zeros((2, 2)), [left, top]])
        smeared = np.mean([cv2.warpAffine(rgba, warp - origin, (right - left, bottom - top)) for warp in warps], 0)
        rgb[top:bottom, left:right] = rgb[top:bottom, left:right] * (1 - smeared[..., 3:]) + smeared[..., :3]
        owner[top:bottom, left:right][smeared[..., 3] > 0.5] = index


def _truth(
    actor: _Actor, index: int, warp: NDArray[np.float64], shake: NDArray[np.float64], owner: NDArray[np.int8]
) -> Truth | None:
    middle, radii = warp @ [*centres(actor.box), 1] + shake, sides(actor.box) * warp[0, 0] / 2
    (left, top), (right, bottom) = np.floor(middle - radii).astype(int), np.ceil(middle + radii).astype(int)
    y, x = np.mgrid[top:bottom, left:right]
    in_ellipse = np.hypot((x + 0.5 - middle[0]) / radii[0], (y + 0.5 - middle[1]) / radii[1]) <= 1
    in_picture = in_ellipse & (x >= 0) & (x < WIDTH) & (y >= 0) & (y < HEIGHT)
    y, x = y[in_picture], x[in_picture]
    in_sight = owner[y, x] == index
    if 2 * radii[0] < LEAST_WIDTH_PX or in_sight.sum() < _LEAST_VISIBLE_SHARE * in_ellipse.sum():
        return None
    return Truth(actor.kind, index, 2 * radii[0], (y[in_sight], x[in_sight]))
