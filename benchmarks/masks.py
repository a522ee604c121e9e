"""Masks beside boxes on plain and fisheye pictures, mask mAP, and the backs of heads, all through `evaluate`.

python -m benchmarks.masks DATA [CITYSCAPES]

CITYSCAPES holds those of AnonCityDT's test images that the models never saw, at any size.
"""

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks import datasets, processes, warps
from benchmarks.scoring import print_table
from streetveil.geometry.boxes import centres
from streetveil.labels.pictures import read_rgb
from streetveil.labels.reading import read_file, read_labels
from streetveil.labels.truth import LabelledImage
from streetveil.labels.writing import write_labels

WARPS = {"Plain": warps.plain, "Tunnel": warps.tunnel, "Round, rolled": warps.circular}
SEEN_FROM = json.loads(Path(__file__).with_name("seen_from.json").read_bytes())["behind"]
"""By image: the places, among its labels, of heads that are model-labelled as seen from behind."""


def warped_set(images: Sequence[LabelledImage], warp: Callable[..., warps.Warped], folder: Path) -> Path:
    def save(number: int, image: LabelledImage) -> LabelledImage:
        rgb, move = warp(read_rgb(image.path), number)
        Image.fromarray(rgb).save(path := folder / f"{number}.bmp")
        labels = image.labels if warp is warps.plain else [warps.moved_label(one, move) for one in image.labels]
        # The tunnel pushes a picture's corners out of it.
        labels = [one for one in labels if (np.abs(2 * centres(np.array(one.box)) / rgb.shape[1::-1] - 1) < 1).all()]
        return replace(image, path=path, size=rgb.shape[1::-1], labels=labels)

    folder.mkdir(parents=True)
    with ThreadPoolExecutor(2) as pool:
        write_labels(folder / "labels.json", list(pool.map(save, range(len(images)), images)))
    return folder / "labels.json"


def evaluated(labels: Path, *options: str) -> Any:
    processes.streetveil("evaluate", labels, "-o", labels.parent / "scored", "--slices", "class", *options)
    return json.loads((labels.parent / "scored" / "evaluation.json").read_bytes())


def shape_rows(data: Path, scratch: Path) -> Iterator[list[str]]:
    for kind in ("face", "plate"):
        images = read_labels([data / "eval" / "test" / f"{kind}s"]).images
        for name, warp in WARPS.items():
            labels = warped_set(images, warp, scratch / kind / name)
            runs = [evaluated(labels, f"--shape={shape}") for shape in ("mask", "box")]
            runs += [evaluated(labels, "--lens=plain")] if warp is warps.circular else []
            found = [run["classes"][kind] for run in runs]
            recalls = [f"{1 - one['rate']:.2%}" for one in found] + [""] * (3 - len(runs))
            areas = [f"{run['area']:.2%}" for run in runs[:2]]
            saved = f"{1 - runs[0]['area'] / runs[1]['area']:.0%}"
            yield [f"{name}, {found[0]['objects']} {kind}s", *recalls, *areas, saved]


def anon_city(data: Path, cityscapes: Path) -> Iterator[LabelledImage]:
    for image in read_file(data / "real" / "labels" / "anoncitydt" / "test_annotations.json", {}).images:
        stem = image.name.removesuffix("_leftImg8bit.png")
        for path in cityscapes.glob(f"{stem}*") if image.size and stem != image.name else ():
            scale = np.divide(Image.open(path).size, image.size or 1)
            labels = [warps.moved_label(label, scale.__mul__) for label in image.labels]
            for place in SEEN_FROM.get(stem, ()):
                labels[place] = replace(labels[place], attributes={"seen_from": "behind"})
            yield replace(image, path=path, labels=labels, sought=frozenset({"head", "plate"}))


def truth_rows(images: Sequence[LabelledImage], scratch: Path) -> Iterator[list[str]]:
    for name in ("Plain", "Tunnel"):
        labels = warped_set(images, WARPS[name], scratch / name)
        masks, boxes = (
            evaluated(labels, "--classes=head,plate", f"--shape={shape}", "--slices=seen_from")
            for shape in ("mask", "box")
        )
        for kind, found in masks["classes"].items():
            recalls = [f"{1 - run['classes'][kind]['rate']:.1%}" for run in (masks, boxes)]
            precisions = f"{found['mask_map']:.3f}", f"{found['mask_map_50']:.3f}"
            yield [f"{name}, {found['objects']} {kind}s", *precisions, *recalls]
        backs = [cell for run in (masks, boxes) for cell in run["cells"] if cell["slices"] == {"seen_from": "behind"}]
        yield [f"{name}, {backs[0]['objects']} from behind", "", "", *(f"{1 - cell['rate']:.1%}" for cell in backs)]
        yield [f"{name}, area", "", "", *(f"{run['area']:.3%}" for run in (masks, boxes))]


def time_rows(data: Path, scratch: Path) -> Iterator[list[str]]:
    (folder := scratch / "panoramas").mkdir()
    for seed in range(4):
        datasets.street_panorama(data, (5760, 2880), seed).save(folder / f"{seed}.jpg", quality=90)
    choices = ["--shape=box"], ["--shape=mask"], ["--shape=mask", "--classes=head,plate"], ["--lens=plain"]
    seconds = [
        [processes.streetveil("redact", folder, "-o", scratch / f"{turn}{one}", *one).seconds for one in choices]
        for turn in range(5)
    ]
    medians = np.median(seconds, 0)
    for options, median in zip(choices, medians, strict=True):
        yield [" ".join(options), f"{median:.2f}", f"{median / medians[0] - 1:+.0%}"]


def main(data: Path, cityscapes: Path | None = None) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        header = ["Set", "Recall: masks", "Boxes", "Boxes, unturned", "Area: masks", "Boxes", "Saved"]
        print_table("Masks and boxes", header, shape_rows(data, Path(scratch)))
        if cityscapes:
            rows = truth_rows(list(anon_city(data, cityscapes)), Path(scratch))
            print_table("AnonCityDT", ["Set", "Mask mAP", "At IoU 0.5", "Recall: masks", "Boxes"], rows)
        print_table("Four street panoramas", ["Options", "Seconds", "Change"], time_rows(data, Path(scratch)))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
