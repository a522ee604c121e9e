"""From a finished run to a model folder, checked against torch before it appears."""

import contextlib
import logging
import shutil
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import nn

from streetveil.errors import MediaError, UsageError
from streetveil.kinds import DETECTED_KINDS
from streetveil.labels.reading import read_labels
from streetveil.labels.truth import LabelledImage
from streetveil.models.backbone import fetch_backbone
from streetveil.models.crop_network import CropNetwork, convert_to_planar
from streetveil.models.folder import (
    CALIBRATION_FILE,
    CHECKPOINT_FILES,
    LARGE_CLASSIFIER_HEAD,
    MASKS_FILE,
    NETWORK_FILES,
    ModelFolder,
    check_name,
    open_model_folder,
    write_description,
)
from streetveil.models.large_classifier import LargeClassifier
from streetveil.models.masker import Masker
from streetveil.models.network import GATE_CHANNEL, STRIDES, Network, score_channels_of
from streetveil.models.prompts import CROP_PX, PROMPT_KINDS
from streetveil.models.training.architecture import MaskNetwork, load_network
from streetveil.models.training.crop_specs import CROP_NETWORK_SPECS, sample_crops
from streetveil.models.training.large_classifier_head import FrozenBackbone
from streetveil.models.training.quantise import quantise, quantise_crop_network
from streetveil.models.training.runs import LABELS_FILE, SCRATCH, SHIPPED, SHIPPED_CHECKPOINTS, Recipe, model_folder_of
from streetveil.models.training.sampling import Sampler
from streetveil.storage.places import check_new

MOST_FLOAT_ERROR, MOST_INT8_ERROR = 0.002, 0.05

_INT8_IMAGES, _PARITY_CROPS, _PARITY_PX = 300, 16, 320
_CROP_PARITY_COUNT = 256
_TELLING_SCORE = 0.1


class Parity(NamedTuple):
    float_error: float
    """The largest difference in any logit or box value."""
    int8_error: float | None
    """The mean difference in score, over the cells that either scores a little. Masks have no int8 network."""

    def __str__(self) -> str:
        rounded = "" if self.int8_error is None else f", and int8 scores within {self.int8_error:.3f} on average"
        return f"float32 within {self.float_error:.1g}{rounded}"


def export(run: Path, out: Path, name: str) -> Parity:
    """The networks that the run did not train come from the model that it started from."""
    recipe = Recipe.read(run)
    check_name(name)
    if not (checkpoint := run / CHECKPOINT_FILES[recipe.network]).exists():
        raise UsageError(f"{run}: this run has not finished; run its train command again")
    check_new(out, "a model")
    earlier, images = open_model_folder(model_folder_of(recipe.start)), read_labels([run / LABELS_FILE]).images
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".streetveil-", dir=out.parent) as scratch:
        folder = replace(earlier, path=Path(scratch, "model"), name=name)
        folder.path.mkdir()
        for file in _list_inherited_files(earlier, recipe.network):
            shutil.copyfile(file, folder.path / file.name)
        shutil.copyfile(checkpoint, folder.path / checkpoint.name)
        if recipe.network == "masks":
            parity = _export_masks(checkpoint, folder)
        elif recipe.network == "detector":
            parity = _export_detector(checkpoint, folder, images)
        elif recipe.network == LARGE_CLASSIFIER_HEAD:
            parity = _compare_large_classifier(checkpoint, folder, images)
        else:
            parity = export_crop_network(recipe.network, checkpoint, folder, images)
        if not (parity.float_error <= MOST_FLOAT_ERROR and (parity.int8_error or 0) <= MOST_INT8_ERROR):
            raise MediaError(f"the exported networks differ from torch's: {parity}")
        write_description(folder)
        (folder.path / "README.md").write_text(_card(name, recipe, images, parity), "utf-8")
        if out.exists():
            out.rmdir()
        folder.path.rename(out)
    return parity


def export_crop_network(name: str, checkpoint: Path, directory: ModelFolder, images: Sequence[LabelledImage]) -> Parity:
    """Writes the crop network `name` in float32 and int8, calibrated on the candidates of `directory`'s detector."""
    spec = CROP_NETWORK_SPECS[name]
    network, crops = (
        load_network(checkpoint, spec.architecture).eval(),
        sample_crops(spec, directory, _select_int8_images(images)),
    )
    float_path, int8_path = (directory.network_path(precision, name) for precision in NETWORK_FILES)
    parity_crops = crops[:: -(-len(crops) // _CROP_PARITY_COUNT)]
    example = torch.from_numpy(convert_to_planar(parity_crops, spec.channel_count))
    with _quietly(), torch.no_grad():
        _write_float(network, example[:2], {"crops": {0: "batch"}, spec.output_name: {0: "batch"}}, float_path)
        quantise_crop_network(float_path, crops, int8_path)
        expected = network(example)
    exact, rounded = (torch.from_numpy(CropNetwork(path).run(parity_crops)) for path in (float_path, int8_path))
    # The first value of each class is its logit.
    scores = torch.stack([expected, rounded]).reshape(2, *expected.shape[:2], -1)[..., 0].sigmoid()
    int8_errors = (scores[0] - scores[1]).abs()[scores.amax(0) > _TELLING_SCORE]
    return Parity(float((exact - expected).abs().max()), float(int8_errors.mean().nan_to_num()))


def _compare_large_classifier(checkpoint: Path, directory: ModelFolder, images: Sequence[LabelledImage]) -> Parity:
    """The bundled graph reads the checkpoint itself, so there is nothing to convert."""
    spec, backbone_path = CROP_NETWORK_SPECS[LARGE_CLASSIFIER_HEAD], fetch_backbone(announce=None)
    crops = sample_crops(spec, directory, _select_int8_images(images)[:_PARITY_CROPS])[:_PARITY_CROPS]
    network = nn.Sequential(FrozenBackbone(backbone_path), load_network(checkpoint, spec.architecture)).eval()
    with torch.no_grad():
        expected = network(torch.from_numpy(convert_to_planar(crops, spec.channel_count))).numpy()
    actual = LargeClassifier(backbone_path, head_path=directory.large_classifier_head_path).run(crops)
    return Parity(float(np.abs(actual - expected).max()), None)


def _list_inherited_files(earlier: ModelFolder, trained_network: str) -> Iterator[Path]:
    """Yields the files of the networks other than `trained_network`. A later file replaces one of the same name."""
    for network, checkpoint_name in CHECKPOINT_FILES.items():
        files = [earlier.network_path(precision, network) for precision in NETWORK_FILES]
        if network != trained_network and (network in ("masks", LARGE_CLASSIFIER_HEAD) or files[0].exists()):
            checkpoints = (directory / checkpoint_name for directory in (SHIPPED_CHECKPOINTS, earlier.path))
            yield from filter(Path.exists, [*files, *checkpoints])
    if trained_network == "masks" and (evidence := earlier.path / CALIBRATION_FILE).exists():
        yield evidence


def _select_int8_images(images: Sequence[LabelledImage]) -> list[Path]:
    """Returns the paths of at most `_INT8_IMAGES` evenly spaced images."""
    return [image.path for image in images[:: -(-len(images) // _INT8_IMAGES)]]


def _export_detector(checkpoint: Path, folder: ModelFolder, images: Sequence[LabelledImage]) -> Parity:
    network, outputs = load_network(checkpoint).eval(), [f"stride{stride}" for stride in STRIDES]
    free_axes = {name: {0: "batch", 2: f"{name}_rows", 3: f"{name}_columns"} for name in ("rgb", *outputs)}
    with _quietly():
        _write_float(network, torch.zeros(1, 3, 128, 128), free_axes, folder.network_path("float32"))
        quantise(folder.network_path("float32"), _select_int8_images(images), folder.network_path("int8"))
    return _parity(network, folder, images)


def _export_masks(checkpoint: Path, folder: ModelFolder) -> Parity:
    network = load_network(checkpoint, MaskNetwork).eval()
    crops = np.random.default_rng(0).integers(0, 256, (_PARITY_CROPS, 3 + PROMPT_KINDS, CROP_PX, CROP_PX), np.uint8)
    with _quietly(), torch.no_grad():
        free_axes = {"crops": {0: "batch"}, "logits": {0: "batch"}}
        _write_float(network, torch.from_numpy(crops), free_axes, folder.path / MASKS_FILE)
        wanted = network(torch.from_numpy(crops)).numpy()
    return Parity(float(np.abs(Masker(folder, finds_heads=True).logits(crops) - wanted).max()), None)


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter and the quantiser give advice that is for this code's authors."""
    level = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _write_float(network: nn.Module, example: torch.Tensor, free_axes: dict[str, dict[int, str]], path: Path) -> None:
    """`free_axes` names the input first, then the outputs."""
    first, *outputs = free_axes
    torch.onnx.export(
        network,
        (example,),
        path,
        input_names=[first],
        output_names=outputs,
        dynamic_axes=free_axes,
        opset_version=17,
        dynamo=False,
    )


def _parity(network: nn.Module, folder: ModelFolder, images: Sequence[LabelledImage]) -> Parity:
    """Through the code that will run the model."""
    exact, rounded = (Network(folder, precision, allows_cuda=False) for precision in NETWORK_FILES)
    float_errors, int8_errors = [], []
    for crop in Sampler(images, _PARITY_PX, _PARITY_CROPS, seed=0)[0]:
        with torch.no_grad():
            wanted = [
                cells[0].permute(1, 2, 0).numpy()
                for cells in network(torch.from_numpy(crop.rgb).permute(2, 0, 1)[None].float())
            ]
        float_maps, int8_maps = (
            one.run(np.asarray(cv2.cvtColor(crop.rgb, cv2.COLOR_RGB2RGBA), np.uint8)) for one in (exact, rounded)
        )
        for stride, cells in zip(STRIDES, wanted, strict=True):
            logits, boxes = cells[..., score_channels_of(stride)], cells[..., len(DETECTED_KINDS) : GATE_CHANNEL]
            float_errors += [
                np.abs(float_maps.logits[stride] - logits).max(),
                np.abs(float_maps.boxes[stride] - boxes).max(),
            ]
            scores = (
                torch.from_numpy(np.stack([logits, int8_maps.logits[stride]])[..., : len(DETECTED_KINDS)])
                .sigmoid()
                .numpy()
            )
            int8_errors += np.abs(scores[0] - scores[1])[scores.max(0) > _TELLING_SCORE].tolist()
    return Parity(float(np.max(float_errors)), float(np.mean(int8_errors or [0])))


def _card(name: str, recipe: Recipe, images: Sequence[LabelledImage], parity: Parity) -> str:
    counts = Counter(label.kind for image in images for label in image.labels if not label.is_ignored)
    start = {SCRATCH: "random weights", SHIPPED: "streetveil's bundled model, whose licence limits carry over"}
    length = f"{recipe.steps} steps" if recipe.steps else f"{recipe.minutes:g} minutes"
    return f"""# Model card: {name}

A streetveil detector of faces, licence plates, people and vehicles, with its gate and masks. Model folder format 1.

| | |
|---|---|
| Trained | the {recipe.network}, from {start.get(recipe.start, Path(recipe.start).name)} |
| On | {len(images)} images, with {", ".join(f"{count} {kind}" for kind, count in counts.most_common())} labels |
| For | {length} of {recipe.batch} crops of {recipe.crop_px} px, at a rate of {recipe.rate:g}, with seed {recipe.seed} |
| Against torch | {parity} |

Without a `calibration.json` beside this card, the thresholds in `model.json` are another model's: run
`streetveil calibrate`. Then measure it with `streetveil evaluate`, and add the data's source and licence here.
"""
