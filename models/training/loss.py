"""Focal and GIoU losses. An object learns at the best few cells round its centre, so that no size is too small."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from streetveil.kinds import DETECTED_KINDS
from streetveil.models.network import GATE_CHANNEL, GATE_STRIDE, MAX_LOG_SIZE, STRIDES
from streetveil.models.training.architecture import BOX_CHANNELS
from streetveil.models.training.batches import Batch

_CLASS_WEIGHTS = (1.2, 0.8, 0.3, 0.15)
_GATE_WEIGHT, _OCCUPIED_WEIGHT, _KEEPING_WEIGHT = 0.5, 4, 2
_FOCUS = 2
_PICKS, _LEAST_MERIT_SHARE = 4, 0.15
_FINEST_OBJECT_PX = 12


def overlaps(one: Tensor, other: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and GIoU."""

    def area(starts: Tensor, stops: Tensor) -> Tensor:
        width, height = (stops - starts).clamp(min=0).unbind(-1)
        return width * height

    (start, stop), (other_start, other_stop) = one.split(2, -1), other.split(2, -1)
    shared = area(start.maximum(other_start), stop.minimum(other_stop))
    union = area(start, stop) + area(other_start, other_stop) - shared + 1e-6
    hull = area(start.minimum(other_start), stop.maximum(other_stop)) + 1e-6
    return shared / union, shared / union + union / hull - 1


def flattened(maps: list[Tensor]) -> Tensor:
    """(crops, cells, channels), finest stride first."""
    return torch.cat([cells.flatten(2).mT for cells in maps], 1).float()


class Loss:
    def __init__(self, side_px: int, device: torch.device) -> None:
        counts = [side_px // stride for stride in STRIDES]
        grids = [torch.cartesian_prod(torch.arange(count), torch.arange(count)).flip(1) + 0.5 for count in counts]
        self._centres = torch.cat([grid * stride for grid, stride in zip(grids, STRIDES, strict=True)]).to(device)
        self._counts, self._level_strides = torch.tensor(counts, device=device), torch.tensor(STRIDES, device=device)
        self._strides = self._level_strides.repeat_interleave(self._counts**2)[:, None]
        self._firsts = (self._counts**2).cumsum(0) - self._counts**2
        self._nearby = torch.cartesian_prod(torch.arange(2), torch.arange(-1, 2), torch.arange(-1, 2)).to(device)
        self._class_weights = torch.tensor(_CLASS_WEIGHTS, device=device)
        # Crowds of tiny faces would drown the few large ones.
        self._emphasis = torch.ones(len(self._centres), len(DETECTED_KINDS), device=device)
        self._emphasis[:, DETECTED_KINDS.index("face")] = (self._strides[:, 0] / 8).clamp(1, 4) ** 0.7

    def __call__(self, answer: Tensor, batch: Batch, earlier: Tensor | None = None) -> Tensor:
        """`earlier` is the answer of the network that training began from, which stands in for missing labels."""
        crops, kinds, truths = batch.objects[:, :1].long(), batch.objects[:, 1:2].long(), batch.objects[:, None, 2:]
        cells, quality = self.assign(answer.detach(), crops, kinds, truths)
        logits, is_picked = answer[..., : len(DETECTED_KINDS)], quality > 0
        targets = torch.zeros(logits.shape, device=logits.device)
        targets.view(-1).scatter_reduce_(
            0, ((crops * logits.shape[1] + cells) * len(DETECTED_KINDS) + kinds).flatten(), quality.flatten(), "amax"
        )
        columns, rows = (self._centres // STRIDES[0]).long().unbind(1)
        is_known = (targets > 0) | ~(batch.unjudged[:, :, rows, columns].mT | batch.unsought[:, None])
        by_class = (_focal(logits, targets) * self._emphasis * is_known).sum((0, 1))

        misfits = (1 - overlaps(self._boxes(answer, crops, kinds, cells), truths)[1]) * is_picked
        by_class = by_class.index_add(0, kinds[:, 0], misfits.sum(1))
        # Each class is averaged over its own cells, or crowds of faces would drown the plates.
        picked = torch.zeros_like(by_class).index_add(0, kinds[:, 0], is_picked.sum(1).float())
        total = (by_class / picked.clamp(min=len(answer)) * self._class_weights).sum()
        total = total + _GATE_WEIGHT * self._gate_loss(answer, batch, earlier)
        return total if earlier is None else total + _KEEPING_WEIGHT * self._keeping_loss(answer, earlier, batch)

    def assign(self, answer: Tensor, crops: Tensor, kinds: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
        """Each object's picked cells, of the 3 x 3 round its centre at two strides, and the score each should give."""
        middles, extents = (truths[..., :2] + truths[..., 2:]) / 2, (truths[..., 2:] - truths[..., :2]).clamp(min=1)
        finest = (extents.prod(-1).sqrt() / _FINEST_OBJECT_PX).log2().floor().clamp(0, len(STRIDES) - 2).long()
        levels = finest + self._nearby[:, 0]
        places = (middles // self._level_strides[levels, None]).long() + self._nearby[:, 1:]
        counts = self._counts[levels]
        exists = ((places >= 0) & (places < counts[..., None])).all(-1)
        cells = (self._firsts[levels] + places[..., 1] * counts + places[..., 0]) * exists
        fits = overlaps(self._boxes(answer, crops, kinds, cells), truths)[0]
        distances = ((self._centres[cells] - middles) / (extents / 2).clamp(min=3.5)).square().sum(-1)
        merits = (
            (fits + 0.05) ** 2
            * (answer[crops, cells, kinds].sigmoid() + 0.02).sqrt()
            * (-0.7 * distances).exp()
            * exists
        )
        merits, picks = merits.topk(_PICKS)
        quality = (0.25 + 1.2 * fits.gather(1, picks)).clamp(max=1)
        return cells.gather(1, picks), quality * (merits > _LEAST_MERIT_SHARE * merits[:, :1])

    def _boxes(self, answer: Tensor, crops: Tensor, kinds: Tensor, cells: Tensor) -> Tensor:
        offsets = answer[..., BOX_CHANNELS].unflatten(-1, (len(DETECTED_KINDS), 4))[crops, cells, kinds]
        middles = self._centres[cells] + offsets[..., :2] * self._strides[cells]
        halves = offsets[..., 2:].clamp(max=MAX_LOG_SIZE).exp() * self._strides[cells] / 2
        return torch.cat([middles - halves, middles + halves], -1)

    def _gate_loss(self, answer: Tensor, batch: Batch, earlier: Tensor | None) -> Tensor:
        """Away from the labels, a crop is known to be empty only if every class was looked for."""
        cells, is_occupied = self._strides[:, 0] == GATE_STRIDE, batch.occupied.flatten(1)
        targets, weights = is_occupied.float(), torch.where(is_occupied, _OCCUPIED_WEIGHT, 1.0)
        is_unknown = ~is_occupied & batch.unsought.any(1, keepdim=True)
        if earlier is None:
            weights = weights * ~is_unknown
        else:
            targets = torch.where(is_unknown, earlier[:, cells, GATE_CHANNEL].sigmoid(), targets)
        return (
            binary_cross_entropy_with_logits(answer[:, cells, GATE_CHANNEL], targets, reduction="none") * weights
        ).mean()

    def _keeping_loss(self, answer: Tensor, earlier: Tensor, batch: Batch) -> Tensor:
        """Holds the classes that nobody looked for to their earlier scores and boxes, or they would be forgotten."""
        now, before = (cells[..., : len(DETECTED_KINDS)].sigmoid() for cells in (answer, earlier))
        drift = (answer - earlier)[..., BOX_CHANNELS].unflatten(-1, (len(DETECTED_KINDS), 4)).abs().mean(-1)
        changes = (now - before).abs() * (before + now.detach()) + drift * before**2
        by_class, sizes = ((part * batch.unsought[:, None]).sum((0, 1)) for part in (changes, before**2))
        return (by_class / sizes.clamp(min=len(answer)) * self._class_weights).sum()


def _focal(logits: Tensor, targets: Tensor) -> Tensor:
    return (
        binary_cross_entropy_with_logits(logits, targets, reduction="none")
        * (targets - logits.sigmoid()).abs() ** _FOCUS
    )
