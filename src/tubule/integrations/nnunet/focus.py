"""What Tubule adds to a small network's training: it spends the few steps on what a network finds hard.

With 40 classes that fill a thousandth of a scan, nearly every voxel of a patch is plain background, and each
class alone is too rare to be learned before the vessels are.
"""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import torch

from tubule.integrations.nnunet.sampling import TargetListLoss
from tubule.losses import DiceCELoss

_ON_A_CLASS = 0.6
"""The share of the patches that are drawn at a class. The others are drawn at background that looks like it."""
_LOOK_ALIKES = 8
"""Of so many random places, the one nearest in brightness is taken. More would find only vessels."""
_OFF_CENTRE = 1 / 3
"""A class lies up to this share of a side from the patch's centre, as it will in a tile."""
_OVERHANG = 0.1
"""At most this share of a side lies outside the image, where there is nothing to learn."""
_HARD_BACKGROUND = 1 / 16
"""The share of a batch's voxels that count beside its foreground."""
_LUCK = 2.0
"""Noise, in logits, that lets in some easy background too, or the network would never grow sure of it."""


class DrawnCases:
    """A dataset that draws a class, then a case that has it, then a place, whichever case it is asked for.

    nnU-Net's loader centres a foreground patch on one of a case's `class_locations`, and gets just that place.
    """

    def __init__(self, dataset: Any, patch: list[int], classes: list[int]) -> None:
        self.identifiers, self._dataset = dataset.identifiers, dataset
        self._patch = np.array([1, *patch][-3:])
        cases: dict[int, list[str]] = defaultdict(list)
        for case in self.identifiers:
            places = dataset.load_case(case)[-1]["class_locations"]
            for value in classes:
                if len(places.get(value, ())):
                    cases[value].append(case)
        self._cases = dict(sorted(cases.items()))
        # Between drawing by cases, which starves a rare class, and by classes, which wears out its few cases.
        self._odds = np.sqrt([len(found) for found in self._cases.values()])

    def load_case(self, case: str) -> tuple[Any, ...]:
        """Return the image, labels, previous stage's labels and properties, as nnU-Net's datasets do."""
        if not self._cases:
            return self._dataset.load_case(case)
        value = np.random.choice(list(self._cases), p=self._odds / self._odds.sum())
        image, *labels, properties = self._dataset.load_case(_one_of(self._cases[value]))
        place = _one_of(properties["class_locations"][value])[-3:]
        shape = np.array(image.shape[1:])
        patch = self._patch
        if np.random.random() < _ON_A_CLASS:
            place = place + np.round(patch * np.random.uniform(-_OFF_CENTRE, _OFF_CENTRE, 3))
        else:
            places = [place, *np.random.randint(shape, size=(_LOOK_ALIKES, 3))]
            own, *others = (image[(slice(0, 1), *map(slice, at, at + 1))].item() for at in places)
            place = places[1 + np.abs(np.subtract(others, own)).argmin()]
        margin = np.minimum(patch, shape) // 2 - (_OVERHANG * patch).astype(int)
        last = np.where(patch == 1, shape - 1, shape - margin)  # A 2D patch lies in one of the slices.
        centre = np.clip(place, margin, np.maximum(last, margin)).astype(int)
        return image, *labels, properties | {"class_locations": {value: np.r_[0, centre][None]}}


def _one_of(items: Any) -> Any:
    return items[np.random.randint(len(items))]


class FocusedLoss(TargetListLoss):
    """A loss at full resolution, and what `merged` and `coarse` add: see `Recipe`.

    Once it `watch`es a network, a training step takes the classes' softmax only on the foreground and on the
    background that looks most like it. Cross-entropy, as a mean over those, then weighs far more than usual.
    """

    def __init__(self, loss: DiceCELoss, *, merged: float, coarse: bool) -> None:
        super().__init__(loss)
        self.labels: torch.Tensor | None = None
        self._rows: torch.Tensor | None = None
        self._merged, self._coarse = merged, coarse
        self._coarse_loss = DiceCELoss(ignore_label=loss.ignore_label, batch_dice=loss.batch_dice)
        self._ignored = -1 if loss.ignore_label is None else loss.ignore_label

    def watch(self, heads: Any) -> None:
        """Let a U-Net's last output layer see only the voxels that count, whenever `labels` is set."""
        if self.loss.reference_skeleton != "soft":  # Thinning a prediction needs every voxel.
            heads[-1].forward = partial(self._logits, heads[-1])

    def _logits(self, head: Any, features: torch.Tensor) -> torch.Tensor:
        if self.labels is None:
            self._rows = None
            return type(head).forward(head, features)
        rows, weight = _as_rows(features), head.weight.flatten(1)
        self._rows = self._hard_rows(rows, weight, head.bias, self.labels.to(rows.device).flatten())
        # The number of rows changes in every step, and a convolution would be tuned anew for each shape.
        logits = torch.addmm(head.bias[:, None], weight, rows.index_select(0, self._rows).T)
        return _as_patch(logits, features.ndim)

    @torch.no_grad()
    def _hard_rows(
        self, rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, labels: torch.Tensor
    ) -> torch.Tensor:
        over_background = torch.addmm((bias[1:] - bias[0])[:, None], weight[1:] - weight[0], rows.T)
        hardness = over_background.amax(0) - _LUCK * torch.rand(len(labels), device=labels.device).log()
        counted = labels != self._ignored
        foreground = counted & (labels > 0)
        hardness.masked_fill_(foreground, torch.inf).masked_fill_(~counted, -torch.inf)
        count = min(len(labels), int(foreground.sum()) + 1 + int(_HARD_BACKGROUND * len(labels)))
        return hardness.topk(count, sorted=False).indices

    def forward(self, logits: list[torch.Tensor], targets: list[torch.Tensor]) -> torch.Tensor:
        levels, (thin, *prepared) = targets[: len(logits)], targets[len(logits) :]
        labels, thin, *prepared = map(self._chosen, [levels[0], thin, *prepared[:1]])
        scores = logits[0].float().contiguous()
        total, self.terms = self.loss.with_terms(scores, labels, thin, prepared=prepared)
        if self._merged and scores.shape[1] > 2:
            merged = torch.cat([scores[:, :1], scores[:, 1:].logsumexp(1, keepdim=True)], 1)
            vessels = torch.where(labels == self._ignored, labels, labels.clamp(max=1))
            merged_loss = self._merged * self.loss(merged, vessels, prepared=prepared)
            total = total + merged_loss
            self.terms["merged"] = merged_loss.detach()
        if not self._coarse:  # DistributedDataParallel waits for a gradient of every output.
            return total + sum(level[:0].sum() for level in logits[1:])
        coarse_loss = torch.zeros_like(total)
        for level in range(1, len(logits)):
            level_loss = self._coarse_loss(logits[level].float().contiguous(), levels[level])
            coarse_loss = coarse_loss + level_loss / 2**level
        self.terms["coarse"] = coarse_loss.detach()
        return total + coarse_loss

    def _chosen(self, maps: torch.Tensor) -> torch.Tensor:
        if self._rows is None:
            return maps
        return _as_patch(_as_rows(maps).index_select(0, self._rows).T, maps.ndim)


def _as_rows(maps: torch.Tensor) -> torch.Tensor:
    return maps.movedim(1, -1).flatten(0, -2)


def _as_patch(columns: torch.Tensor, ndim: int) -> torch.Tensor:
    """Return (channels, voxels) as a batch of one sample, whose voxels lie in a line along its first axis."""
    return columns.reshape(1, *columns.shape, *[1] * (ndim - 3))
