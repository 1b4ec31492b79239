"""cbDice's four sums: the numerator and denominator of its precision, and those of its sensitivity."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tubule.losses._mask_kernels import add_cbdice
from tubule.losses.sums import suits_kernels


def cbdice_sums(
    probabilities: Tensor, predicted: tuple[Tensor, Tensor], true: tuple[Tensor, Tensor]
) -> Tensor:
    """Sum over (B, K, ...) maps. Each of the prediction's counts in proportion to `probabilities`.

    A pair holds a skeleton of 0 and 1, and the distances to the background: infinite where there is none.
    """
    if suits_kernels(probabilities):
        return _WeightsByKernel.apply(probabilities, *predicted, *true)
    ours, theirs = (_Geometry.measure(*pair, probabilities.dtype) for pair in (predicted, true))
    (our_skeleton, _), (their_skeleton, _) = predicted, true

    def weighted(constants: Tensor, weights: Tensor = probabilities) -> Tensor:
        return constants.ravel().dot(weights.ravel())

    # A radius is 0 off its own skeleton, so adding the other one there chooses between the two.
    only_ours = (ours.radius * ours.inverse_radius).masked_fill_(their_skeleton.bool(), 0)
    only_theirs = theirs.radius.masked_fill(our_skeleton.bool(), 0)
    sums = (
        weighted(theirs.depth.mul_(ours.inverse_radius)),
        weighted(theirs.radius.mul_(ours.inverse_radius).addcmul(only_ours, probabilities)),
        weighted(ours.depth.mul_(theirs.inverse_radius)),
        weighted(only_theirs.addcmul(ours.radius, probabilities), theirs.inverse_radius),
    )
    return torch.stack(sums)


class _Geometry(NamedTuple):
    """A mask as cbDice sees it. Lengths are relative to the largest radius on its skeleton."""

    depth: Tensor
    radius: Tensor
    inverse_radius: Tensor

    @classmethod
    def measure(cls, skeleton: Tensor, distances: Tensor, dtype: torch.dtype) -> "_Geometry":
        axes = tuple(range(2, skeleton.ndim))
        distances = distances.to(dtype)
        corner = distances[(slice(None), slice(None)) + (slice(1),) * len(axes)]  # Infinite only if all are.
        measured = skeleton.bool() & (corner < torch.inf)
        scale = distances.where(measured, 1).amax(axes, keepdim=True).reciprocal_()
        depth = (distances * scale).clamp_max_(1)
        return cls(depth, depth * measured, (scale + 1 - depth).mul_(measured).pow_(len(axes) - 1))


class _WeightsByKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *maps: Tensor) -> Tensor:
        ctx.save_for_backward(*maps)
        nothing = np.empty((maps[0].shape[:2].numel(), 0), np.float32)
        return torch.from_numpy(_for_each_map(maps, np.zeros(4, np.float32), nothing))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_sums: Tensor) -> tuple[Tensor | None, ...]:
        maps = ctx.saved_tensors
        gradient = torch.empty(maps[0].shape, dtype=torch.float32)
        _for_each_map(maps, by_sums.contiguous().numpy(), gradient.flatten(2).flatten(0, 1).numpy())
        return gradient, None, None, None, None


def _for_each_map(maps: tuple[Tensor, ...], by_sums: np.ndarray, gradients: np.ndarray) -> np.ndarray:
    arrays = [each.detach().numpy() for each in maps]
    sums = np.zeros(4)
    for at, gradient in zip(np.ndindex(*maps[0].shape[:2]), gradients, strict=True):
        probabilities, *flat = (array[at].ravel() for array in arrays)
        sums += add_cbdice(
            probabilities, tuple(flat[:2]), tuple(flat[2:]), maps[0].ndim == 5, by_sums, gradient
        )
    return sums.astype(np.float32)
