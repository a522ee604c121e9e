"""The evaluation sets, and the larger inputs that are made from them."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from streetveil.evaluation.slices import LEAST_WIDTH_PX
from streetveil.geometry.boxes import Boxes, grown
from streetveil.kinds import KINDS

PANORAMA_SIZE = (13312, 6656)


@dataclass(frozen=True)
class Labelled:
    path: Path
    boxes: Boxes
    kinds: NDArray[np.intp]
    shrink: int = 1

    def image(self) -> Image.Image:
        with Image.open(self.path) as image:
            return image.convert("RGB").reduce(self.shrink)

    def rgb(self) -> NDArray[np.uint8]:
        return np.array(self.image())

    def truth(self, kind: str) -> Boxes:
        return self.boxes.compress(self.kinds == KINDS.index(kind), 0)


def load(data: Path, part: str, name: str, shrink: int = 1) -> list[Labelled]:
    """One set of `data`/eval, without ignored labels and those under LEAST_WIDTH_PX wide."""
    folder = data / "eval" / part / name
    coco = json.loads((folder / "labels.json").read_bytes())
    images = []
    for image in coco["images"]:
        labels = [
            label
            for label in coco["annotations"]
            if label["image_id"] == image["id"] and not label["iscrowd"] and label["bbox"][2] >= LEAST_WIDTH_PX * shrink
        ]
        boxes = np.array([label["bbox"] for label in labels], float).reshape(-1, 4) / shrink
        boxes[:, 2:] += boxes[:, :2]
        kinds = np.array([label["category_id"] - 1 for label in labels], np.intp)
        images.append(Labelled(folder / "images" / image["file_name"], boxes, kinds, shrink))
    return images


def load_plates(data: Path, part: str) -> list[Labelled]:
    return [image for shrink in (1, 3, 5) for image in load(data, part, "plates", shrink)]


def street_panorama(data: Path, size: tuple[int, int], seed: int) -> Image.Image:
    """Street scenes from top to bottom, which leaves the gate far less to skip than real sky and road do."""
    streets, random = load(data, "test", "streets"), np.random.default_rng(seed)
    panorama = Image.new("RGB", size)
    for top in range(0, size[1], 640):
        for left in range(0, size[0], 1280):
            panorama.paste(streets[random.integers(len(streets))].image(), (left, top))
    # With the seam inside a tile, the edges continue each other, as those of an untagged panorama must.
    return ImageChops.offset(panorama, 640, 0)


def lone_faces(data: Path, part: str, width_px: int, path: Path) -> Labelled:
    """Faces without bodies, scattered over a real field and its sky: the least that a gate can go by."""
    random, boxes = np.random.default_rng(0), []
    field = Image.open(data / "real" / "panoramas" / "ricoh_theta_R0014760.JPG")
    large = [(one, box) for one in load(data, part, "faces") for box in one.truth("face")[:1] if box[2] - box[0] > 50]
    for number, (labelled, box) in enumerate(large[:72]):
        size = (box[2:] - box[:2]) * width_px / (box[2] - box[0])
        corner = np.array([number % 12, number // 12]) * 430 + random.integers(50, 150, 2)
        head = labelled.image().crop(tuple(grown(box[None], 0.5, 0)[0]))
        field.paste(head.resize(tuple(np.rint(1.5 * size).astype(int)), Image.Resampling.BOX), tuple(corner))
        boxes.append([*(corner + size / 4), *(corner + size * 5 / 4)])
    field.save(path, quality=95)
    return Labelled(path, np.array(boxes), np.zeros(len(boxes), np.intp))


def photos(data: Path) -> Iterator[Image.Image]:
    """Faces, plates and streets of the test part, each resized to 1.5 megapixels."""
    for name in ("faces", "plates", "streets"):
        for labelled in load(data, "test", name)[:40]:
            image = labelled.image()
            scale = (1.5e6 / (image.width * image.height)) ** 0.5
            yield image.resize((round(image.width * scale), round(image.height * scale)), Image.Resampling.LANCZOS)
