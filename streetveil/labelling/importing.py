"""Joins corrected tiles to their picks, and measures the labelling against its blind control."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from streetveil.evaluation.matching import FALSE, match
from streetveil.evaluation.rates import Rate, weighted_rate
from streetveil.evaluation.scoring import counted
from streetveil.geometry.candidates import Candidates
from streetveil.labelling.tasks import ASSISTED_TASK, Pick, read_round, tile_path
from streetveil.labels.reading import LabelSets, read_file
from streetveil.labels.truth import BLIND, LabelledImage


class Imported(NamedTuple):
    labels: LabelSets
    absent: int
    """Tiles that no file mentions."""
    control: Rate
    """What the assisted labels lack of the blind ones."""


def import_corrections(folder: Path, files: Sequence[Path], renames: Mapping[str, str]) -> Imported:
    picks, kinds = read_round(folder)
    corrected, other_classes = _corrections(picks, files, renames)
    images, lacks, weights, tiles = [], [], [], []
    for number, pick in enumerate(picks):
        assisted, blind = corrected.get(pick.name), corrected.get(pick.blind_name or "")
        if not (first := assisted or blind):
            continue
        attributes = {**first.attributes, **pick.attributes, **({BLIND: "yes"} if pick.blind_name else {})}
        image = LabelledImage(
            pick.name, pick.size, list(first.labels), attributes, kinds, tile_path(folder, ASSISTED_TASK, pick.name)
        )
        if assisted and blind:
            found = Candidates(blind.boxes, np.ones(len(blind.labels)), blind.kinds)
            is_new = match(found, assisted.boxes, assisted.kinds, ~counted(assisted)) == FALSE
            image.labels += [label for label, new in zip(blind.labels, is_new, strict=True) if new]
            lacks += is_new[counted(blind)].tolist()
            weights += [image.weight] * int(counted(blind).sum())
            tiles += [number] * int(counted(blind).sum())
        images.append(image)
    control = weighted_rate(np.array(lacks, bool), np.array(weights), np.array(tiles))
    return Imported(LabelSets(images, other_classes), len(picks) - len(images), control)


def _corrections(
    picks: Sequence[Pick], files: Sequence[Path], renames: Mapping[str, str]
) -> tuple[dict[str, LabelledImage], Counter[str]]:
    sizes = {name: pick.size for pick in picks for name in (pick.name, pick.blind_name) if name}
    corrected, other_classes = dict[str, LabelledImage](), Counter[str]()
    for file in files:
        reading = read_file(file, renames)
        other_classes.update(reading.other_classes)
        for image in reading.images:
            name = f"{PurePosixPath(image.name).stem}.png"
            if name not in sizes or name in corrected:
                raise reading.fault(
                    image.name, "it is corrected twice" if name in sizes else "this round has no such tile"
                )
            if image.size and image.size != sizes[name]:
                raise reading.fault(
                    image.name, "it is {} x {} here, and the tile {} x {}".format(*image.size, *sizes[name])
                )
            corrected[name] = image
    return corrected, other_classes
