"""Checks the labels and the run's folder, and trains. It is one machine's job, and uses no Beam."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import filelock
import torch

from streetveil.errors import MediaError, UsageError
from streetveil.geometry.candidates import Candidates
from streetveil.kinds import DETECTED_KINDS, HEAD
from streetveil.labelling.tasks import PICKS_FILE
from streetveil.labels.pictures import labelled_rgb
from streetveil.labels.reading import LabelSets
from streetveil.labels.truth import PICKED_FOR, SPLIT, LabelledImage
from streetveil.labels.writing import write_labels
from streetveil.models.backbone import fetch_backbone
from streetveil.models.cascade import load_cascade
from streetveil.models.detector import Detector
from streetveil.models.folder import LARGE_CLASSIFIER_HEAD, open_model_folder
from streetveil.models.network import Network
from streetveil.models.training import trainer
from streetveil.models.training.crop_specs import CROP_NETWORK_SPECS
from streetveil.models.training.large_classifier_head import FrozenBackbone
from streetveil.models.training.lessons import (
    Lesson,
    build_candidate_lesson,
    detector_lesson,
    mask_lesson,
)
from streetveil.models.training.mask_samples import Pair, pairs_of
from streetveil.models.training.runs import (
    FIXED_CROP_SIDES_PX,
    LABELS_FILE,
    RUN_FILE,
    SCRATCH,
    SHIPPED,
    Recipe,
    checkpoint_of,
    digest_of_labels,
    model_folder_of,
)
from streetveil.redaction.policy import check_choice
from streetveil.reports.summary import Failure
from streetveil.storage.listing import absolute
from streetveil.storage.places import make_folder

USUAL_MINUTES = 10
_DETECTOR_SIZES = {"cpu": (8, 256), "cuda": (64, 512)}
"""The batch size and the crop side, by device type."""
_CROP_NETWORK_BATCH_SIZE = 64
_FINE_RATE, _FRESH_RATE = 2e-4, 2.5e-3
_LOCK_FILE = "lock"


def train(
    labels: LabelSets,
    complete: Collection[str],
    folder: Path,
    network: str,
    start: str,
    steps: int | None,
    minutes: float | None,
    batch: int | None,
    crop_px: int | None,
    rate: float | None,
    seed: int,
    device_name: str,
    workers: int,
    say: Callable[[str], None],
) -> list[Failure]:
    """Returns the images that could not be read, and were left out."""
    check_choice("network", network, ("detector", *FIXED_CROP_SIDES_PX))
    device = trainer.choose_device(device_name)
    start = start if start in (SHIPPED, SCRATCH) or "://" in start else str(absolute(start))
    checkpoint_of(start, network)
    images = [replace(one, sought=one.sought & set(complete)) for one in _fit_for_training(labels.images, say)]
    if network != "masks":
        images = list(map(_for_the_detector, images))
    usual_batch, usual_px = (
        _DETECTOR_SIZES[device.type]
        if network == "detector"
        else (_CROP_NETWORK_BATCH_SIZE, FIXED_CROP_SIDES_PX[network])
    )
    recipe = Recipe(
        start,
        digest_of_labels(images),
        steps,
        USUAL_MINUTES if steps is None and minutes is None else minutes,
        usual_batch if batch is None else batch,
        usual_px if crop_px is None else crop_px,
        (_FRESH_RATE if start == SCRATCH else _FINE_RATE) if rate is None else rate,
        seed,
        network,
    )
    _check_folder(folder, recipe)
    with ThreadPoolExecutor(workers) as pool:
        opened = list(pool.map(_opened, images))
    images = [one for one in opened if isinstance(one, LabelledImage)]
    failures = [one for one in opened if isinstance(one, Failure)]
    lesson = _build_lesson(images, recipe, device, workers, say)

    def tell(progress: trainer.Progress) -> None:
        share = min(progress.share(recipe), 1)
        say(f"{share:.0%}: step {progress.step}, {progress.seconds:.0f} s, loss {progress.loss:.3f}")

    make_folder(folder)
    try:
        with filelock.FileLock(folder / _LOCK_FILE, timeout=0):
            recipe.write(folder)
            write_labels(folder / LABELS_FILE, images)
            say(f"{len(images)} images, from {start}, on {device.type}")
            trainer.train(lesson, recipe, folder, device, workers, tell)
    except filelock.Timeout as error:
        raise UsageError(f"{folder}: another run is using this folder") from error
    return failures


def _build_lesson(
    images: Sequence[LabelledImage], recipe: Recipe, device: torch.device, workers: int, say: Callable[[str], None]
) -> Lesson:
    labelled_classes = {label.kind for image in images for label in image.labels if not label.is_ignored}
    if not labelled_classes:
        raise UsageError("no image that can be read has a label to learn from")
    if recipe.network == "detector":
        return detector_lesson(images, recipe, device)
    if recipe.network == "masks":
        return mask_lesson(_pairs(images, recipe.start, workers), recipe, device)
    class_names = [DETECTED_KINDS[class_id] for class_id in CROP_NETWORK_SPECS[recipe.network].class_ids]
    if labelled_classes.isdisjoint(class_names):
        raise UsageError(f"the {recipe.network} learns from labels of {', '.join(class_names)}, and there are none")
    backbone = FrozenBackbone(fetch_backbone(say)).to(device) if recipe.network == LARGE_CLASSIFIER_HEAD else None
    return build_candidate_lesson(images, recipe, device, backbone)


def _fit_for_training(images: Sequence[LabelledImage], say: Callable[[str], None]) -> list[LabelledImage]:
    for image in images:
        if PICKED_FOR not in image.attributes and (image.path.parent.parent.parent / PICKS_FILE).exists():
            raise UsageError(f"{image.name} is a tile of a round; `label import` it first, which marks the blind ones")
        if image.attributes.get(SPLIT) in ("test", "calibration"):
            raise UsageError(f"{image.name} is of the {image.attributes[SPLIT]} split, which is never trained on")
    if blind := sum(image.is_blind for image in images):
        say(f"{blind} images are the blind control, and are left out")
    return [image for image in images if not image.is_blind]


def _for_the_detector(image: LabelledImage) -> LabelledImage:
    labels = [replace(label, polygons=()) for label in image.labels if label.kind in DETECTED_KINDS]
    return replace(image, labels=labels, sought=image.sought & set(DETECTED_KINDS))


def _pairs(images: Sequence[LabelledImage], start: str, workers: int) -> list[Pair]:
    folder = open_model_folder(model_folder_of(start))
    network, floors = Network(folder), tuple(folder.act[kind] for kind in DETECTED_KINDS)
    detector = Detector(network, floors, folder.gate, load_cascade(folder, network))

    def of_image(image: LabelledImage) -> list[Pair]:
        rgb, has_heads = labelled_rgb(image), HEAD in image.kinds
        found = detector(rgb).candidates if has_heads else Candidates.join([])
        return list(pairs_of(image, rgb, found[(-found.scores).argsort()]))

    with ThreadPoolExecutor(workers) as pool:
        pairs = [pair for some in pool.map(of_image, images) for pair in some]
    if not pairs:
        raise UsageError("no label is a polygon or mask of a plate, or of a head whose face or person can be found")
    return pairs


def _check_folder(folder: Path, recipe: Recipe) -> None:
    if (folder / RUN_FILE).exists():
        if changed := [name for name, value in vars(Recipe.read(folder)).items() if value != getattr(recipe, name)]:
            names = ", ".join(name.removesuffix("_digest").removesuffix("_px") for name in changed)
            raise UsageError(f"{folder} holds a run with other {names}; repeat those, or name another")
    elif folder.exists() and (not folder.is_dir() or any(path.name != _LOCK_FILE for path in folder.iterdir())):
        raise UsageError(f"{folder}: a new run needs a new or empty folder")


def _opened(image: LabelledImage) -> LabelledImage | Failure:
    try:
        height, width = labelled_rgb(image).shape[:2]
    except MediaError as error:
        return Failure(str(image.path), str(error))
    return replace(image, size=(width, height))
