"""Muon (Jordan et al. 2024) for the hidden kernels, and AdamW for the rest."""

from typing import Any

import torch
from torch import Tensor, nn

_MOMENTUM, _DECAY = 0.93, 0.06
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_AS_LARGE_AS_ADAM = 0.2


class Optimiser:
    def __init__(self, network: nn.Module) -> None:
        # The first layer and the heads are no maps between features.
        named = dict(network.named_parameters())
        hidden = [name for name, weight in named.items() if weight.ndim == 4 and "out" not in name.split(".")][1:]
        self._kernels = [named.pop(name) for name in hidden]
        self._momenta = [torch.zeros_like(kernel) for kernel in self._kernels]
        self._rest = torch.optim.AdamW(named.values(), betas=(0.9, 0.98), weight_decay=0)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        self._rest.param_groups[0]["lr"] = rate
        self._rest.step()
        for kernel, momentum in zip(self._kernels, self._momenta, strict=True):
            assert kernel.grad is not None
            direction = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - _MOMENTUM), _MOMENTUM).flatten(1)
            size = _AS_LARGE_AS_ADAM * max(direction.shape) ** 0.5
            kernel.mul_(1 - rate * _DECAY).sub_(_orthogonal(direction).view(kernel.shape), alpha=rate * size)

    def state(self) -> dict[str, Any]:
        return {"momenta": self._momenta, "rest": self._rest.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self._rest.load_state_dict(state["rest"])
        for momentum, stored in zip(self._momenta, state["momenta"], strict=True):
            momentum.copy_(stored)


def _orthogonal(matrix: Tensor) -> Tensor:
    """The same directions, with singular values near 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    result: Tensor = matrix / (torch.linalg.matrix_norm(matrix) + 1e-7)
    for _ in range(_ITERATIONS):
        gram = result @ result.mT
        result = linear * result + (cubic * gram + quintic * gram @ gram) @ result
    return result
