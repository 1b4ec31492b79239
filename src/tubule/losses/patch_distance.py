"""The exact Euclidean distance transform, in voxels: a kernel on the CPU, and torch anywhere else."""

import math

import numpy as np
import torch
from torch import Tensor

from tubule.losses._distance_kernel import distance_to_seeds
from tubule.losses.morphology import city_block_depth

_PAIRS_AT_ONCE = 2**26
_SHORT = 2**15


def by_kernel(seeds: Tensor, wanted: Tensor) -> Tensor:
    """Return each wanted voxel's distance to the nearest seed of its channel: infinite without one.

    Both masks are boolean and (B, K, ...). Other voxels get 0.
    """
    # A 2D patch becomes planes of one row, because the first axis is the cheapest.
    shape = (-1, seeds.shape[2], seeds.shape[3] if seeds.ndim == 5 else 1, seeds.shape[-1])
    distances = np.empty(seeds.shape, np.float32)
    arrays = seeds.contiguous().numpy(), wanted.contiguous().numpy(), distances
    for patch in zip(*(array.reshape(shape) for array in arrays), strict=True):
        distance_to_seeds(*patch)
    return torch.from_numpy(distances)


def by_torch(seeds: Tensor, wanted: Tensor) -> Tensor:
    """Return the same as `by_kernel`, in steps that depend on the shape alone."""
    longest, *others = sorted(range(2, seeds.ndim), key=lambda axis: -seeds.shape[axis])
    sides = [seeds.shape[axis] - 1 for axis in (longest, *others)]
    far = math.isqrt(sum(side**2 for side in sides)) + 1
    # Every pair of positions on a line is tried, so bytes decide the time. Shifted down, the sums fit 16 bits
    # in a patch of up to 128³.
    dtype, shift = (torch.int16, _SHORT) if far**2 + sides[1] ** 2 < 2 * _SHORT else (torch.int32, 0)
    squared = city_block_depth(~seeds, [longest], far).int().square_().sub_(shift).to(dtype)
    for axis in others:
        lines = squared.movedim(axis, 0).contiguous()
        positions = torch.arange(len(lines), dtype=dtype, device=lines.device)
        costs = (positions[:, None] - positions).square_().view(len(lines), -1, *[1] * (lines.ndim - 1))
        best = torch.empty_like(lines)
        count = max(_PAIRS_AT_ONCE // lines.numel(), 1)
        for result, cost in zip(best.split(count), costs.split(count), strict=True):
            torch.amin(lines + cost, 1, out=result)
        squared = best.movedim(0, axis)
    distances = squared.to(torch.float32, memory_format=torch.contiguous_format).add_(shift).sqrt_()
    return distances.masked_fill_(distances >= far, torch.inf).where(wanted, 0).contiguous()
