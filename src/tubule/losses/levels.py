"""Deep supervision: the levels' weights, and how maps reach the coarser ones."""

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from tubule.errors import InputError
from tubule.losses.target import plain

Levels = Tensor | Sequence[Tensor]
"""One tensor, or one for each level with the full resolution first."""


def as_list(name: str, levels: Levels, count: int | None = None) -> list[Tensor]:
    """Return a tensor as a list of one. A list must have `count` entries."""
    if not isinstance(levels, list | tuple):
        return [plain(name, levels)]  # type: ignore[arg-type]
    if not levels:
        raise InputError(f"The list of {name} is empty, but needs one tensor for each level.")
    if count is not None and len(levels) != count:
        raise InputError(
            f"The list of {name} has length {len(levels)}, but there are {count} levels. "
            "Give one tensor for each level, or the full-resolution tensor alone, outside a list."
        )
    return [plain(name, level) for level in levels]


def halving_weights(count: int) -> list[float]:
    """Return nnU-Net's weights: halved at each level, 0 for the last of several, and 1 in sum.

    >>> [round(7 * weight) for weight in halving_weights(4)], halving_weights(1)
    ([4, 2, 1, 0], [1.0])
    """
    if count == 1:
        return [1.0]
    weights = [2.0**-level for level in range(count - 1)] + [0.0]
    return [weight / sum(weights) for weight in weights]


def sample(tensor: Tensor, shape: Sequence[int]) -> Tensor:
    """Bring a (B, K, ...) map to `shape` as nnU-Net does labels: by the voxel at each block's centre."""
    for axis, size in enumerate(shape, 2):
        full = tensor.shape[axis]
        if full % size == 0:
            tensor = tensor[(*[slice(None)] * axis, slice(full // size // 2, None, full // size))]
        else:
            centres = (2 * torch.arange(size, device=tensor.device) + 1) * full // (2 * size)
            tensor = tensor.index_select(axis, centres)
    return tensor.contiguous()


def pool_skeleton(skeleton: Tensor, shape: Sequence[int]) -> Tensor:
    """Bring a thin (B, 1, ...) skeleton to `shape` unbroken, by the largest value in each block.

    >>> line = torch.zeros(1, 1, 4, 4, dtype=torch.uint8)
    >>> line[0, 0, 2] = 7
    >>> pool_skeleton(line, (2, 2))[0, 0].tolist()
    [[0, 0], [7, 7]]
    """
    # The blocks are those of torch's adaptive pooling, which is slower, and which MPS lacks in 3D.
    for axis, size in enumerate(shape, 2):
        full = skeleton.shape[axis]
        if full % size:
            edges = torch.arange(size + 1, device=skeleton.device)[:, None] * full
            steps = torch.arange(full // size + 2, device=skeleton.device)
            blocks = (edges[:-1] // size + steps).minimum((edges[1:] - 1) // size)
            skeleton = skeleton.index_select(axis, blocks.flatten())
        if full != size:
            skeleton = reduce(torch.maximum, skeleton.unflatten(axis, (size, -1)).unbind(axis + 1))
    return skeleton
