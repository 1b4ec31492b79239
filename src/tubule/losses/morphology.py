"""Erosions, dilations and soft skeletons of (B, K, ...) tensors. Outside the patch there is nothing."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor


def dilate(values: Tensor) -> Tensor:
    """Return the largest value in the 3x3(x3) block around each voxel."""
    for axis in range(2, values.ndim):
        values = _Extreme.apply(values, (axis,), True)
    return values


def erode(values: Tensor) -> Tensor:
    """Return the least value of each voxel and its face neighbours."""
    return _Extreme.apply(values, tuple(range(2, values.ndim)), False)


def soft_skeleton(probabilities: Tensor, iterations: int = 10) -> Tensor:
    """Return clDice's differentiable skeleton of each channel of a (B, K, ...) map from 0 to 1.

    It is empty in a tube whose radius exceeds `iterations` voxels.
    """
    skeleton = None
    for _ in range(iterations + 1):
        eroded = erode(probabilities)
        peaks = (probabilities - dilate(eroded)).relu_()
        skeleton = peaks if skeleton is None else skeleton.addcmul(peaks, 1 - skeleton)
        probabilities = eroded
    assert skeleton is not None
    return skeleton


def ridge(mask: Tensor, iterations: int | None) -> Tensor:
    """Return the soft skeleton of a boolean mask; with `iterations=None`, at any thickness.

    Erosion number k removes the voxels at city-block depth k, so the skeleton is the set of voxels that
    no neighbour is deeper than, down to depth `iterations + 1`. That needs no loop over the erosions.
    """
    beyond = unseen_depth(mask, iterations)
    depth = city_block_depth(mask, range(2, mask.ndim), beyond)
    return mask & (dilate(depth) == depth) & (depth < beyond)


def unseen_depth(mask: Tensor, iterations: int | None) -> int:
    """Return the least city-block depth that cannot occur, or that the erosions do not reach."""
    return sum(mask.shape[2:]) if iterations is None else min(sum(mask.shape[2:]), iterations + 2)


def city_block_depth(mask: Tensor, axes: Sequence[int], limit: int) -> Tensor:
    """Return the number of steps along `axes` to the nearest voxel outside `mask`, at most `limit`."""
    depth = mask.to(torch.int16 if limit + max(mask.shape) < 2**15 else torch.int32).mul_(limit)
    for axis in axes:
        # The least of depth[j] + i - j over all j up to i is a running minimum, and so is that from i on.
        along = torch.arange(mask.shape[axis], dtype=depth.dtype, device=mask.device)
        along = along.view(-1, *[1] * (mask.ndim - 1 - axis))
        both = torch.stack([depth, depth.flip(axis)]).sub_(along).cummin(axis + 1).values.add_(along)
        depth = both[0].minimum(both[1].flip(axis))
    return depth


def tube(labels: Tensor, seeds: Tensor, radius: int, classes: int) -> Tensor:
    """Mark the foreground within city-block distance `radius` of a seed of its class, or of one on 0."""
    dtype, width = (torch.int8, 7) if classes <= 8 else (torch.int32, 31)
    marked = torch.zeros_like(seeds)
    everywhere = seeds & (labels == 0)
    for first in range(1, classes, width):  # Each class spreads in a bit of its own.
        bit = labels.int() - first
        own = ((bit >= 0) & (bit < width)).to(dtype) << bit.clamp_(0, width - 1).to(dtype)
        near = (own * seeds).masked_fill_(everywhere, -1)
        for _ in range(radius):
            before = near.clone()
            for here, there in _neighbours(range(2, labels.ndim)):
                near[here].bitwise_or_(before[there])
        marked |= (near & own).bool()
    return marked


def _neighbours(axes: Sequence[int]) -> Iterator[tuple[tuple[slice, ...], tuple[slice, ...]]]:
    """Yield indices of all voxels that have a neighbour in one direction, and of those neighbours."""
    for axis in axes:
        low, high = ((*[slice(None)] * axis, part) for part in (slice(None, -1), slice(1, None)))
        yield low, high
        yield high, low


class _Extreme(torch.autograd.Function):
    """The largest or least of each voxel and its neighbours along some axes.

    Pooling does the same, but several times slower, and keeps a 64-bit index for every voxel.
    """

    @staticmethod
    def forward(ctx: Any, values: Tensor, axes: tuple[int, ...], largest: bool) -> Tensor:
        extreme = values.clone()
        for here, there in _neighbours(axes):
            if largest:
                extreme[here].clamp_min_(values[there])
            else:
                extreme[here].clamp_max_(values[there])
        ctx.save_for_backward(values, extreme)
        ctx.axes = axes
        return extreme

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, by_extreme: Tensor) -> tuple[Tensor, None, None]:
        values, extreme = ctx.saved_tensors
        gradient = extreme.clone().eq_(values).mul_(by_extreme)
        unclaimed = by_extreme - gradient
        for here, there in _neighbours(ctx.axes):
            claimed = extreme[here].clone().eq_(values[there]).mul_(unclaimed[here])
            gradient[there].add_(claimed)
            unclaimed[here].sub_(claimed)
        return gradient, None, None
