"""The trainable part of the large classifier, and the frozen pretrained layers that feed it."""

from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file
from timm.models.convnext import ConvNeXt, ConvNeXtBlock
from torch import Tensor, nn

from streetveil.models.training.large_classifier_graph import INPUT_DEVIATION, INPUT_MEAN

_WIDTH, _CLASS_COUNT = 768, 3


class LargeClassifierHead(nn.Module):
    """Maps `FrozenBackbone` features to (N, 3) logits. Its parameters have the names that the ONNX graph expects."""

    def __init__(self) -> None:
        super().__init__()
        blocks = nn.ModuleDict({index: ConvNeXtBlock(_WIDTH) for index in "12"})
        self.stages: Any = nn.ModuleDict({"3": nn.ModuleDict({"blocks": blocks})})
        self.out = nn.Sequential(nn.LayerNorm(2 * _WIDTH, eps=1e-6), nn.Linear(2 * _WIDTH, _CLASS_COUNT))

    def forward(self, features: Tensor) -> Tensor:
        for block in self.stages["3"]["blocks"].values():
            features = block(features)
        logits: Tensor = self.out(torch.cat([features.mean((2, 3)), features[:, :, 1:3, 1:3].mean((2, 3))], 1))
        return logits


class FrozenBackbone(nn.Module):
    """Runs ConvNeXt-Tiny, less its last two blocks, on (N, 3, 128, 128) RGB from 0 to 255."""

    def __init__(self, backbone_path: Path) -> None:
        super().__init__()
        network: Any = ConvNeXt()
        network.load_state_dict(load_file(backbone_path))
        del network.stages[3].blocks[1:]
        self.layers = nn.Sequential(network.stem, network.stages).eval().requires_grad_(False)

    def forward(self, crops: Tensor) -> Tensor:
        features: Tensor = self.layers((crops - crops.new_tensor(INPUT_MEAN)[:, None, None]) / INPUT_DEVIATION)
        return features
