"""What the sliding window needs to know about a network, and what its outputs mean."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from tubule.probabilities import SURE_BACKGROUND

_UNSURE_ODDS = 1 - SURE_BACKGROUND
"""A little below the odds of foreground at the edge of the support, for classes and for regions alike."""
_HINT_ODDS = 1 / 3
"""Where one tile gives a class these odds against the background, another may well find it."""
_NEGLIGIBLE = -30.0
"""Lower logits are raised to this before `exp`, whose results near zero are slow to compute with."""
_VOXELS_IN_CACHE = 2**14


@dataclass(frozen=True, eq=False)
class TileNetwork:
    """A function of tiles, and the linear layer that turns its outputs into logits.

    Blending and resampling commute with that layer. So they work on its inputs, which may be far fewer than
    the classes, and it is applied only near foreground.

    Attributes
    ----------
    forward : callable
        From `(batch, channels, *patch)` to `(batch, outputs, *patch)`, on the device of its argument.
    patch : tuple of int
        Three sides. A 2D network has the side 1 first.
    weight, bias : (logits, outputs) and (logits,) float32
    regions : sequence of int
        Empty if the logits are a softmax's, the background first. Otherwise each logit is a sigmoid's, and
        paints its class over those before it.
    """

    forward: Callable[[torch.Tensor], torch.Tensor]
    patch: tuple[int, ...]
    weight: torch.Tensor
    bias: torch.Tensor
    regions: Sequence[int] = ()

    @classmethod
    def of_logits(
        cls,
        forward: Callable[[torch.Tensor], torch.Tensor],
        patch: Sequence[int],
        count: int,
        regions: Sequence[int] = (),
    ) -> "TileNetwork":
        """Describe a function that returns the `count` logits themselves."""
        return cls(forward, tuple(patch), torch.eye(count), torch.zeros(count), regions)

    def marks(self, outputs: torch.Tensor, *, doubts: bool) -> tuple[torch.Tensor, torch.Tensor]:
        """Mark a tile's (N, outputs) voxels that are not surely background, and those with a hint of a label.

        No mixture of voxels without the first mark is in doubt, and none without the second has a label.
        Without `doubts`, the first is the second.
        """
        weight = self.weight.to(outputs.device)
        bias = self.bias.to(outputs.device)[:, None]
        if not self.regions:
            weight, bias = weight[1:] - weight[0], bias[1:] - bias[0]
        highest, odds = outputs.new_zeros((2, len(outputs)), dtype=torch.float32)
        count = _VOXELS_IN_CACHE if outputs.is_cpu else len(outputs)
        for rows, best, total in zip(
            *(table.split(count) for table in (outputs, highest, odds)), strict=True
        ):
            margins = torch.addmm(bias, weight, rows.float().T)
            torch.amax(margins, 0, out=best)
            if doubts and best.max() > math.log(_UNSURE_ODDS / len(bias)):
                torch.sum(margins.clamp_(_NEGLIGIBLE, 0).exp_(), 0, out=total)
        if not highest.sum().isfinite():
            raise FloatingPointError("the network returned NaN or infinite values")
        hints = highest > math.log(_HINT_ODDS)
        return odds > _UNSURE_ODDS if doubts else hints, hints

    def decide(self, outputs: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the labels (N,) and the probabilities (N, classes) of float32 (N, outputs)."""
        logits = torch.addmm(self.bias.to(outputs.device), outputs, self.weight.to(outputs.device).T)
        if not self.regions:
            highest, labels = logits.max(1, keepdim=True)
            return labels[:, 0], logits.sub_(highest).clamp_(min=_NEGLIGIBLE).softmax(1)
        labels = logits.new_zeros(len(logits), dtype=torch.int64)
        probabilities = logits.new_zeros(len(logits), max(self.regions) + 1)
        probabilities[:, 0] = 1
        for value, logit in zip(self.regions, logits.T, strict=True):
            labels[logit > 0] = value
            probabilities *= torch.sigmoid(-logit)[:, None]
            probabilities[:, value] += torch.sigmoid(logit)
        return labels, probabilities
