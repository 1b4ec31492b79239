"""The formulas, each once, with one value for each level. `docs/losses.md` states them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.distributed
from torch import Tensor

from tubule.losses.prediction import Overlap, Prediction

_SMOOTH = 1e-5
"""nnU-Net's and Skeleton Recall's: an absent class scores 1, not 0 / 0."""


class Pooling(NamedTuple):
    """Over which samples and processes sums run before they are divided. Levels stay apart."""

    batch: bool = False
    processes: int = 1

    def groups(self, *sums: Tensor) -> Sequence[Tensor]:
        """Take sums of shape (L, B, C - 1), and add over the whole batch if it forms one group per class."""
        return self.joined(torch.stack(sums).sum(2, keepdim=True)).unbind() if self.batch else sums

    def joined(self, sums: Tensor) -> Tensor:
        """Add over the processes."""
        if self.processes == 1:
            return sums
        joined = sums.detach().clone()
        torch.distributed.all_reduce(joined)
        # Every process derives the same loss from here, so backward needs no exchange. The factor undoes
        # the mean that DistributedDataParallel takes of the gradients.
        return joined + self.processes * (sums - sums.detach())


def cross_entropy(prediction: Prediction, pooling: Pooling, *, weighted: bool = False) -> Tensor:
    """Mean over the voxels, with any weights inside the sum only."""
    total = pooling.joined(prediction.weighted_logarithms if weighted else prediction.logarithms)
    return total / -pooling.joined(prediction.count).clamp_min(1)


def tversky(mass: Tensor, overlap: Overlap, pooling: Pooling, *, extra: float, smooth: float) -> Tensor:
    """Negated mean Tversky index, where false positives cost `extra` and false negatives the rest of 1."""
    mass, hits, sizes = pooling.groups(mass, *overlap)
    return ((hits + smooth) / ((extra - 1) * sizes - smooth).sub(mass, alpha=extra)).mean((1, 2))


def dice(mass: Tensor, overlap: Overlap, pooling: Pooling, *, smooth: float = _SMOOTH) -> Tensor:
    """Negated mean Dice, `(2 hits + smooth) / (mass + sizes + smooth)`."""
    return tversky(mass, overlap, pooling, extra=0.5, smooth=smooth / 2)


def recall(overlap: Overlap, pooling: Pooling, *, skip_absent: bool) -> Tensor:
    """Negated mean recall. A group without voxels scores 1, or is skipped."""
    hits, sizes = pooling.groups(*overlap)
    negated = (hits + _SMOOTH) / (-_SMOOTH - sizes)
    if not skip_absent:
        return negated.mean((1, 2))
    present = sizes > 0
    return negated.where(present, 0).sum((1, 2)) / present.sum((1, 2)).clamp_min(1)


def cldice_sums(
    probabilities: Tensor, predicted_skeleton: Tensor, truth: Tensor, true_skeleton: Tensor
) -> Tensor:
    """Sum maps from 0 to 1 for `centreline_score`."""
    maps = predicted_skeleton * truth, predicted_skeleton, true_skeleton * probabilities, true_skeleton
    return torch.stack([each.sum() for each in maps])


def centreline_score(sums: list[Tensor], pooling: Pooling, *, smooth: float) -> Tensor:
    """The harmonic mean of precision and sensitivity. Each level gives a numerator and denominator of both."""
    numerators, denominators = (pooling.joined(torch.stack(sums)) + smooth).view(-1, 2, 2).unbind(2)
    return 2 / (denominators / numerators).sum(1)
