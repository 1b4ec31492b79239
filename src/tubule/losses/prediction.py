"""A network's output as the terms see it: the sums of all levels together, and each level's maps."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tubule.losses.sums import Sums, working_type
from tubule.losses.target import Target, check_on_device


class Overlap(NamedTuple):
    """For each level, sample and foreground class: the voxels' probability of it, and their number."""

    hits: Tensor
    sizes: Tensor


class Level(NamedTuple):
    """One level of deep supervision, with the maps that its loss has prepared."""

    logits: Tensor
    target: Target
    maps: Tensor | None
    sums: Sums

    def by_class(self) -> Tensor:
        """Return the (B, C - 1, ...) probabilities, for the terms that cannot do without them."""
        logits = self.target.masked(self.logits).to(working_type(self.logits))
        return self.target.masked(logits.sigmoid() if logits.shape[1] == 1 else logits.softmax(1)[:, 1:])


class Prediction:
    """The sums of several levels along a first axis, so that a formula is evaluated once for them all.

    Attributes
    ----------
    mass : (L, B, C - 1)
        Each foreground class's probability, summed over the patch.
    overlap : Overlap
    logarithms, weighted_logarithms : (L,)
        The sum of the true class's log-probability. Without weights the two are equal.
    count : (L,)
        The voxels that are not ignored.
    """

    def __init__(self, levels: Sequence[Level]) -> None:
        self.levels = levels
        sums = [level.sums for level in levels]
        mass = torch.stack([each.mass for each in sums])
        hits = torch.stack([each.hits for each in sums])
        sizes = torch.stack([each.sizes for each in sums])
        logarithms = torch.stack([each.logarithms for each in sums])
        self.logarithms = logarithms[:, 0]
        self.weighted_logarithms = logarithms[:, -1]
        self.mass = mass[:, :, 1:]
        self._parts = Overlap(hits[:, :, 1:], sizes[:, :, 1:])
        self.overlap = Overlap(self._parts.hits.sum(3), self._parts.sizes.sum(3))
        self.count = sizes.sum((1, 2, 3))

    def in_tube(self) -> Overlap:
        """Return the part of the overlap that lies in the tube."""
        return Overlap(self._parts.hits[..., 1], self._parts.sizes[..., 1])


def as_logits(probabilities: Tensor) -> Tensor:
    """Return logits whose softmax, or sigmoid for one channel, gives these probabilities."""
    low, high = probabilities.detach().aminmax()
    check_on_device(
        ~((low < 0) | (high > 1)),
        "The output is declared to be probabilities, but is not within 0 and 1. Declare it as logits.",
    )
    # Added, not clamped: a probability of exactly 0 keeps a gradient, and one that fits its type.
    floor = max(torch.finfo(probabilities.dtype).tiny, 1e-12)
    probabilities = probabilities.to(working_type(probabilities))
    logits = (probabilities + floor).log()
    return logits - ((1 - probabilities) + floor).log() if logits.shape[1] == 1 else logits
