"""The networks in torch: stages of plain convolutions, which quantise well, and a way back up through them."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from streetveil.errors import UsageError
from streetveil.kinds import DETECTED_KINDS
from streetveil.models.crops import VERIFIER_CROP_PX
from streetveil.models.network import GATE_CHANNEL, INPUT_DEVIATION, PAD_VALUE
from streetveil.models.prompts import PROMPT_KINDS

HEAD_CHANNELS = 24
BOX_CHANNELS = slice(len(DETECTED_KINDS), GATE_CHANNEL)

_STAGE_WIDTHS, _STAGE_BLOCKS = (32, 48, 80, 128, 160), (0, 1, 2, 2, 1)
_STEM_WIDTH = 16
_LEVEL_WIDTHS, _LEVEL_DEPTHS = (32, 48, 64, 96, 128), (1, 1, 2, 2, 1)
_MASK_WIDTHS, _MASK_BLOCKS = (16, 32, 64, 96), (0, 0, 1, 1)
_VERIFIER_WIDTHS, _VERIFIER_BLOCKS, _VERIFIER_HEAD_WIDTH = (24, 48, 96, 160), (0, 1, 2, 2), 192
_CROP_MEAN, _CROP_DEVIATION = (*[PAD_VALUE] * 3, 0), (*[INPUT_DEVIATION] * 3, 1)
# Nearly every cell is background, and a typical box is a few cells wide.
_FIRST_LOGIT, _FIRST_LOG_SIZE = -6.0, 1.3
_FIRST_RESIDUAL_GAIN = 0.2


def _unit(inputs: int, outputs: int, size: int = 3, stride: int = 1, is_linear: bool = False) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), *([] if is_linear else [nn.ReLU(inplace=True)]))


class _Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        last: Any = _unit(width, width, is_linear=True)
        nn.init.constant_(last[1].weight, _FIRST_RESIDUAL_GAIN)
        self.body = nn.Sequential(_unit(width, width), last)

    def forward(self, features: Tensor) -> Tensor:
        return torch.relu(features + self.body(features))


def _head(width: int) -> nn.Conv2d:
    head, bias = nn.Conv2d(width, HEAD_CHANNELS, 1), torch.zeros(HEAD_CHANNELS)
    bias[: len(DETECTED_KINDS)] = _FIRST_LOGIT
    bias[BOX_CHANNELS].view(len(DETECTED_KINDS), 4)[:, 2:] = _FIRST_LOG_SIZE
    nn.init.normal_(head.weight, std=0.01)
    head.bias = nn.Parameter(bias)
    return head


class _Pyramid(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        widths = _LEVEL_WIDTHS
        self.lateral = nn.ModuleList(
            _unit(*pair, size=1, is_linear=True) for pair in zip(_STAGE_WIDTHS, widths, strict=True)
        )
        self.narrow = nn.ModuleList(
            _unit(*pair, size=1, is_linear=True) for pair in zip(widths[1:], widths, strict=False)
        )
        self.mix = nn.ModuleList(
            nn.Sequential(*(_unit(width, width) for _ in range(depth)))
            for width, depth in zip(widths, _LEVEL_DEPTHS, strict=True)
        )
        self.out = nn.ModuleList(map(_head, widths))

    def forward(self, stages: list[Tensor]) -> list[Tensor]:
        mixed: list[Tensor] = []
        for level in reversed(range(len(stages))):
            features = self.lateral[level](stages[level])
            if mixed:
                features = features + nn.functional.interpolate(self.narrow[level](mixed[0]), scale_factor=2.0)
            mixed.insert(0, self.mix[level](torch.relu(features)))
        return [head(features) for head, features in zip(self.out, mixed, strict=True)]


class TorchNetwork(nn.Module):
    """From (N, 3, H, W) RGB of 0 to 255 to the maps that a model folder's float32 network gives."""

    def __init__(self) -> None:
        super().__init__()
        first = _STAGE_WIDTHS[0]
        self.stages = nn.ModuleList(
            [nn.Sequential(_unit(3, _STEM_WIDTH, stride=2), _unit(_STEM_WIDTH, first, stride=2), _unit(first, first))]
        )
        for inputs, width, blocks in zip(_STAGE_WIDTHS, _STAGE_WIDTHS[1:], _STAGE_BLOCKS[1:], strict=False):
            self.stages.append(nn.Sequential(_unit(inputs, width, stride=2), *(_Block(width) for _ in range(blocks))))
        self.pyramid = _Pyramid()

    def forward(self, rgb: Tensor) -> list[Tensor]:
        features = [(rgb - PAD_VALUE) / INPUT_DEVIATION]
        for stage in self.stages:
            features.append(stage(features[-1]))
        maps: list[Tensor] = self.pyramid(features[1:])
        return maps


class MaskNetwork(nn.Module):
    """From the (N, 6, 64, 64) bytes of `prompts.inputs_of` to (N, 2, 32, 32) logits."""

    def __init__(self) -> None:
        super().__init__()
        widths = _MASK_WIDTHS
        self.stages = nn.ModuleList(
            nn.Sequential(_unit(inputs, width, stride=2), _Block(width) if blocks else _unit(width, width))
            for inputs, width, blocks in zip((3 + PROMPT_KINDS, *widths), widths, _MASK_BLOCKS, strict=False)
        )
        self.narrow = nn.ModuleList(
            _unit(*pair, size=1, is_linear=True) for pair in zip(widths[1:], widths, strict=False)
        )
        self.mix = nn.ModuleList(_unit(width, width) for width in widths[:-1])
        self.out = nn.Conv2d(widths[0], 2, 3, padding=1)

    def forward(self, crops: Tensor) -> Tensor:
        stages = [(crops.float() - PAD_VALUE) / INPUT_DEVIATION]
        for stage in self.stages:
            stages.append(stage(stages[-1]))
        features = stages.pop()
        for narrow, mix in zip(reversed(self.narrow), reversed(self.mix), strict=True):
            features = mix(torch.relu(stages.pop() + nn.functional.interpolate(narrow(features), scale_factor=2.0)))
        logits: Tensor = self.out(features)
        return logits


class VerifierNetwork(nn.Module):
    """Maps (N, 4, 64, 64) crops, RGB from 0 to 255 and a box mask from 0 to 1, to (N, 2, 5).

    For face and plate, the output holds a logit and the box correction: dx, dy, log width and log height.
    """

    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, width, blocks in zip((4, *_VERIFIER_WIDTHS), _VERIFIER_WIDTHS, _VERIFIER_BLOCKS, strict=False):
            layers += [_unit(inputs, width, stride=2), *(_Block(width) for _ in range(blocks))]
        self.body = nn.Sequential(*layers)
        final_side = VERIFIER_CROP_PX >> len(_VERIFIER_WIDTHS)
        pooling = nn.Conv2d(_VERIFIER_WIDTHS[-1], _VERIFIER_HEAD_WIDTH, final_side, bias=False)
        head = nn.Conv2d(_VERIFIER_HEAD_WIDTH, 2 * 5, 1)
        nn.init.normal_(head.weight, std=0.01)
        self.out = nn.Sequential(pooling, nn.BatchNorm2d(_VERIFIER_HEAD_WIDTH), nn.ReLU(), head)

    def forward(self, crops: Tensor) -> Tensor:
        mean, deviation = (crops.new_tensor(values)[:, None, None] for values in (_CROP_MEAN, _CROP_DEVIATION))
        outputs: Tensor = self.out(self.body((crops - mean) / deviation))
        return outputs.reshape(-1, 2, 5)


def load_network(checkpoint: Path, architecture: type[nn.Module] = TorchNetwork) -> nn.Module:
    network = architecture()
    try:
        network.load_state_dict(load_file(checkpoint))
    except (OSError, SafetensorError, RuntimeError) as error:
        raise UsageError(f"{checkpoint}: not a checkpoint of this network: {str(error).splitlines()[0]}") from error
    return network


def save_network(network: nn.Module, checkpoint: Path) -> None:
    save_file({name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}, checkpoint)
