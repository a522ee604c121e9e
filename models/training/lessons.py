"""What the one training loop needs to know of each network: where it starts, what it is shown, and its loss."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from streetveil.labels.truth import LabelledImage
from streetveil.models.crop_network import convert_to_planar
from streetveil.models.folder import open_model_folder
from streetveil.models.training.architecture import MaskNetwork, TorchNetwork, load_network
from streetveil.models.training.batches import Batch, batch_of
from streetveil.models.training.crop_samples import UNKNOWN, CandidateBatch, CandidateSampler
from streetveil.models.training.crop_specs import CROP_NETWORK_SPECS
from streetveil.models.training.loss import Loss, flattened
from streetveil.models.training.mask_samples import MaskSampler, Pair
from streetveil.models.training.runs import Recipe, checkpoint_of, model_folder_of
from streetveil.models.training.sampling import Sampler

_BOX_LOSS_WEIGHT = 4


class Lesson(NamedTuple):
    network: Any
    sampler: Any
    """Gives a step's samples by its number."""
    collate: Callable[[Any], Any] | None
    loss: Callable[[Any], Tensor]


def detector_lesson(images: Sequence[LabelledImage], recipe: Recipe, device: torch.device) -> Lesson:
    network, loss = _started(TorchNetwork, recipe, device), Loss(recipe.crop_px, device)
    earlier = None if network.training else copy.deepcopy(network).requires_grad_(False)

    def loss_of(batch: Batch) -> Tensor:
        batch = batch.to(device)
        rgb = batch.rgb.permute(0, 3, 1, 2).float()
        with _halved_precision(device):
            answer = flattened(network(rgb))
            before = flattened(earlier(rgb)) if earlier and batch.unsought.any() else None
        return loss(answer, batch, before)

    return Lesson(network, Sampler(images, recipe.crop_px, recipe.batch, recipe.seed), batch_of, loss_of)


def mask_lesson(pairs: Sequence[Pair], recipe: Recipe, device: torch.device) -> Lesson:
    network = _started(MaskNetwork, recipe, device)

    def loss_of(batch: Sequence[Tensor]) -> Tensor:
        inputs, wanted = batch[0].to(device, memory_format=torch.channels_last), batch[1].to(device) / 255
        with _halved_precision(device):
            logits = network(inputs).float()
        sizes, chances = wanted.sum((2, 3)), logits.sigmoid()
        cross = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none").sum((2, 3))
        dice = 1 - 2 * (chances * wanted).sum((2, 3)) / (chances.sum((2, 3)) + sizes + 1)
        # A head on a distant person is a small part of its crop, and counts as much as a large one.
        return torch.masked_select(cross / sizes.clamp(min=30) + dice, sizes > 0).mean()

    return Lesson(network, MaskSampler(pairs, recipe.batch, recipe.seed), None, loss_of)


def build_candidate_lesson(
    images: Sequence[LabelledImage], recipe: Recipe, device: torch.device, backbone: nn.Module | None = None
) -> Lesson:
    """Trains the verifier or the classifier's head. Candidates of unknown target keep the starting network's score.

    Args:
        backbone: Frozen layers that turn crops into the network's input.
    """
    spec = CROP_NETWORK_SPECS[recipe.network]
    network = _started(spec.architecture, recipe, device)
    initial = None if network.training else copy.deepcopy(network).requires_grad_(False)

    def compute_loss(batch: CandidateBatch) -> Tensor:
        crops = torch.from_numpy(convert_to_planar(batch.crops, spec.channel_count)).to(device)
        with _halved_precision(device):
            inputs = backbone(crops) if backbone else crops
        class_ids, targets, corrections = (torch.from_numpy(column).to(device) for column in batch[1:])

        def predict(model: nn.Module) -> Tensor:
            with _halved_precision(device):
                outputs: Tensor = model(inputs).float()
            return outputs.reshape(*outputs.shape[:2], -1)[torch.arange(len(crops)), class_ids]

        outputs, is_known = predict(network), targets != UNKNOWN
        fallback = (predict(initial) if initial else outputs.detach())[:, 0].sigmoid()
        loss = nn.functional.binary_cross_entropy_with_logits(outputs[:, 0], torch.where(is_known, targets, fallback))
        if outputs.shape[1] > 1:
            errors = nn.functional.smooth_l1_loss(outputs[:, 1:], corrections, reduction="none", beta=0.05)
            loss = loss + _BOX_LOSS_WEIGHT * (errors.mean(1) * (targets == 1)).mean()
        return loss

    model = open_model_folder(model_folder_of(recipe.start))
    sampler = CandidateSampler(images, recipe.network, model, recipe.batch, recipe.seed)
    return Lesson(network, sampler, CandidateBatch._make, compute_loss)


def _started(architecture: type[nn.Module], recipe: Recipe, device: torch.device) -> Any:
    torch.manual_seed(recipe.seed)
    checkpoint = checkpoint_of(recipe.start, recipe.network)
    network: Any = load_network(checkpoint, architecture) if checkpoint else architecture()
    # Small batches of one camera would spoil a trained network's batch statistics, so those stay as they are.
    return network.to(device, memory_format=torch.channels_last).train(checkpoint is None)


def _halved_precision(device: torch.device) -> torch.autocast:
    has_bfloat16 = (
        torch.cuda.is_bf16_supported() if device.type == "cuda" else torch.cpu.get_capabilities().get("avx512_bf16")
    )
    return torch.autocast(device.type, torch.bfloat16, enabled=bool(has_bfloat16))
