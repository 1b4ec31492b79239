"""The maps that the losses derive from labels and their skeleton."""

import torch
from torch import Tensor

from tubule.losses import operators
from tubule.losses._mask_kernels import weigh_centreline
from tubule.losses.sums import suits_kernels
from tubule.losses.target import Target

_CAL_OFFSET, _CAL_FACTOR = 0.05, -10.0
"""The two constants that CAL's authors have released."""


def tube(target: Target, skeleton: Tensor, radius: int, *, by_class: bool) -> Tensor:
    """Return the foreground within city-block distance `radius` of a boolean skeleton.

    With `by_class` a skeleton voxel marks only its own class. One that lies in an ignored voxel has no
    known class, so it marks any.
    """
    known = skeleton & target.foreground
    seeds = known if target.ignored is None else known | skeleton & target.ignored
    labels = target.labels if by_class else target.foreground.to(torch.uint8)
    return operators.tube(labels, seeds, radius, target.classes if by_class else 2)


def connectivity_weights(target: Target, skeleton: Tensor) -> Tensor:
    """Return CAL's weight map: about 30 on a boolean skeleton, falling to 1 towards the farthest wall."""
    foreground = target.foreground
    distances = operators.distances(skeleton & foreground, foreground)
    if suits_kernels(distances):
        for sample, mask in zip(distances.numpy(), foreground.numpy(), strict=True):
            weigh_centreline(sample.reshape(-1), mask.ravel(), _CAL_OFFSET, _CAL_FACTOR)
        return distances
    # No distance lies between 0 and 1. Without a skeleton they are infinite, and the ratio is NaN.
    farthest = distances.amax(tuple(range(2, distances.ndim)), keepdim=True).clamp_min(1)
    weights = (distances / farthest).nan_to_num_(nan=1).add_(_CAL_OFFSET).log_().mul_(_CAL_FACTOR)
    return weights.clamp_min_(1).where(foreground, 1)


def depth(mask: Tensor) -> Tensor:
    """Return the distance to the nearest voxel outside a boolean mask: infinite if it fills the patch."""
    return operators.distances(~mask, mask)
