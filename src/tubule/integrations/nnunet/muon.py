"""The optimiser of a quick run, which learns in a few hundred steps what takes AdamW thousands."""

from collections.abc import Iterable
from typing import Any

import torch

RATE = 0.02
_MATRIX_RATE = 2.75
"""An orthogonal update is this many times the rate."""
_MOMENTUM, _MEMORY = 0.9, 0.99
_MATRIX_DECAY, _DECAY = 0.03, 0.01
_WARM_UP = 30
_QUINTIC, _ITERATIONS = (3.4445, -4.775, 2.0315), 4
"""Jordan et al.'s polynomial, whose iteration takes every singular value near to 1."""


class Muon(torch.optim.Optimizer):
    """Muon (Jordan et al., 2024) for the inner convolutions, and AdamW for the first, the last and the norms.

    Muon replaces a layer's momentum by the nearest orthogonal matrix, so that rare classes move the weights as
    much as the background does. torch's own takes no convolutions. The state has AdamW's names.
    """

    def __init__(self, weights: Iterable[torch.Tensor], precision: torch.dtype) -> None:
        super().__init__(weights, {"lr": RATE})
        self._precision = precision

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        for weight in (weight for weight in group["params"] if weight.grad is not None):
            if not (state := self.state[weight]):
                state |= {
                    "step": torch.zeros(()),
                    "exp_avg": torch.zeros_like(weight),
                    "exp_avg_sq": torch.zeros_like(weight),
                }
            count = float(state["step"].add_(1))
            rate = group["lr"] * min(1, count / _WARM_UP)
            mean = state["exp_avg"].lerp_(weight.grad, 1 - _MOMENTUM)
            if weight.ndim > 2 and weight.shape[1] > 4 and weight.shape[2:].numel() > 1:
                update = self._orthogonal(weight.grad.lerp(mean, _MOMENTUM).flatten(1)).view(weight.shape)
                weight.mul_(1 - rate * _MATRIX_RATE * _MATRIX_DECAY).sub_(update, alpha=rate * _MATRIX_RATE)
            else:
                square = state["exp_avg_sq"].lerp_(weight.grad.square(), 1 - _MEMORY)
                deviation = (square / (1 - _MEMORY**count)).sqrt_().add_(1e-8)
                weight.mul_(1 - rate * _DECAY).addcdiv_(mean, deviation, value=-rate / (1 - _MOMENTUM**count))

    def _orthogonal(self, matrix: torch.Tensor) -> torch.Tensor:
        matrix = (matrix / (matrix.norm() + 1e-7)).to(self._precision)
        (first, third, fifth) = _QUINTIC
        for _ in range(_ITERATIONS):
            gram = matrix @ matrix.T
            matrix = torch.addmm(
                matrix, torch.addmm(gram, gram, gram, beta=third, alpha=fifth), matrix, beta=first
            )
        return matrix
