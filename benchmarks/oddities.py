"""Inputs that nothing was tuned to: very small, very large, very many and very crowded."""

import itertools
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pillow_heif
import tifffile
from PIL import Image

from benchmarks import datasets
from benchmarks.video_clips import footage, write_video
from streetveil.geometry.boxes import grown

TINY = np.zeros((64, 64, 3), np.uint8)
"""To load the model with."""

_FRAMES = 48


def _photo(data: Path, size: tuple[int, int]) -> Image.Image:
    return Image.open(data / "real" / "photos" / "crossing_crowd.jpg").convert("RGB").resize(size)


def _small_files(data: Path, folder: Path, count: int, size: tuple[int, int]) -> None:
    folder.mkdir()
    streets = [street.image() for street in datasets.load(data, "test", "streets")]
    for number in range(count):
        left, top = 3 * (number // len(streets)), 200
        streets[number % len(streets)].crop((left, top, left + size[0], top + size[1])).save(folder / f"{number}.jpg")


def _crowd(data: Path, path: Path) -> None:
    large = [(one, box) for one in datasets.load(data, "test", "faces") for box in one.truth("face")[:1]]
    heads = [one.image().crop(tuple(grown(box[None], 0.8, 0)[0])) for one, box in large if box[2] - box[0] > 50]
    picture = Image.new("RGB", (40 * 100, 25 * 120))
    for number, head in zip(range(1000), itertools.cycle(heads)):
        picture.paste(head.resize((100, 120)), (number % 40 * 100, number // 40 * 120))
    picture.save(path, quality=90)


def _video(data: Path, path: Path, size: tuple[int, int]) -> None:
    frames = footage(data / "real" / "video" / "shopping_street.mp4", size)
    write_video(path, itertools.islice(frames, _FRAMES), size)


def _run(data: Path, folder: Path) -> None:
    _small_files(data, folder, 2000, (640, 320))
    rows = (f"{number}.jpg,{48 + number * 4e-5:.6f},9,0,{number},90" for number in range(2000))
    (folder / "poses.csv").write_text("\n".join(["file,lat,lon,heading,time,fov", *rows]))


def _labelled(data: Path, folder: Path) -> None:
    """The test faces five times over, as distinct files."""
    source = data / "eval" / "test" / "faces"
    labels, images, annotations = json.loads((source / "labels.json").read_bytes()), [], []
    (folder / "images").mkdir(parents=True)
    for turn, image in itertools.product(range(5), labels["images"]):
        name = Path(image["file_name"]).name
        (folder / "images" / f"{turn}{name}").write_bytes((source / "images" / name).read_bytes() + bytes(turn))
        images.append(image | {"id": f"{turn} {image['id']}", "file_name": f"{turn}{name}"})
    for number, (turn, one) in enumerate(itertools.product(range(5), labels["annotations"])):
        annotations.append(one | {"id": number, "image_id": f"{turn} {one['image_id']}"})
    (folder / "labels.json").write_text(json.dumps(labels | {"images": images, "annotations": annotations}))


MAKERS: dict[str, Callable[[Path, Path], object]] = {
    "thumbnail.jpg": lambda data, path: _photo(data, (160, 120)).save(path),
    "10,000 small files": lambda data, path: _small_files(data, path, 10_000, (160, 120)),
    "200 MP.tif": lambda data, path: tifffile.imwrite(
        path, np.asarray(datasets.street_panorama(data, (16000, 12500), 0)), compression="zlib", tile=(512, 512)
    ),
    "1,000 faces.jpg": _crowd,
    "12 MP progressive.jpg": lambda data, path: _photo(data, (4000, 3000)).save(path, quality=92, progressive=True),
    "12 MP.png": lambda data, path: _photo(data, (4000, 3000)).save(path),
    "12 MP.heic": lambda data, path: pillow_heif.from_pillow(_photo(data, (4032, 3024))).save(path),
    "4K.mp4": lambda data, path: _video(data, path, (3840, 2160)),
    "360 5.7K.mp4": lambda data, path: _video(data, path, (5760, 2880)),
    "2,000 with poses": _run,
    "985 labelled": _labelled,
}


def made(data: Path, folder: Path, name: str) -> Path:
    """Kept in `folder` for the next run."""
    if not (path := folder / name).exists():
        MAKERS[name](data, partial := folder / f"partial {name}")
        shutil.move(partial, path)
    return path
