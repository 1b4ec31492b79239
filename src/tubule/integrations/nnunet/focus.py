"""What Tubule adds to a quick run's training: it spends the few steps on what a network finds hard.

With 40 classes that fill a thousandth of a scan, nearly every voxel of a patch is plain background, and each
class alone is too rare to be learned before the vessels are.
"""

from collections import defaultdict
from typing import Any

import numpy as np
import torch

from tubule.integrations.nnunet.sampling import TargetListLoss

_ON_A_CLASS = 0.6
"""The share of the patches that are drawn at a class. The others are drawn at background that looks like it."""
_LOOK_ALIKES = 8
_OFF_CENTRE, _OVERHANG = 1 / 3, 0.1
_HARD_BACKGROUND = 1 / 16
"""The share of a batch's voxels that count beside its foreground."""
_LUCK = 2.0


class DrawnCases:
    """A dataset that draws a class, then a case that has it, then a place, whichever case it is asked for.

    nnU-Net's loader centres a foreground patch on one of a case's `class_locations`, and gets just that place.
    """

    def __init__(self, dataset: Any, patch: list[int], classes: list[int]) -> None:
        self.identifiers, self._dataset, self._patch = (
            dataset.identifiers,
            dataset,
            np.array([1, *patch][-3:]),
        )
        cases: dict[int, list[str]] = defaultdict(list)
        for case in self.identifiers:
            places = dataset.load_case(case)[-1]["class_locations"]
            for value in classes:
                cases[value] += [case] * bool(len(places.get(value, ())))
        self._cases = {value: found for value, found in cases.items() if found}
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
        centre = np.clip(place, margin, np.maximum(shape - margin - (patch == 1), margin)).astype(int)
        return image, *labels, properties | {"class_locations": {value: np.r_[0, centre][None]}}


def _one_of(items: Any) -> Any:
    return items[np.random.randint(len(items))]


class FocusedLoss(TargetListLoss):
    """A loss at full resolution, plus the same loss with all classes merged into one.

    Once it `watch`es a network, a training step takes the classes' softmax only on the foreground and on the
    background that looks most like it. That needs a loss that looks at each voxel alone.
    """

    def __init__(self, loss: Any) -> None:
        super().__init__(loss)
        self.labels: torch.Tensor | None = None
        self._rows: torch.Tensor | None = None

    def watch(self, heads: torch.nn.ModuleList) -> None:
        """Let a U-Net's output layers see only the voxels that count, whenever `labels` is set."""
        for coarse in heads[:-1]:
            coarse.register_forward_pre_hook(self._one_voxel)
        heads[-1].register_forward_pre_hook(self._hard_voxels)

    def _one_voxel(self, head: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        return None if self.labels is None else _as_patch(inputs[0], torch.zeros(1, dtype=torch.long))

    def _hard_voxels(self, head: Any, inputs: tuple[torch.Tensor]) -> torch.Tensor | None:
        if self.labels is None:
            return None
        (features,), labels = inputs, self.labels.to(head.weight.device).flatten()
        with torch.no_grad():
            weight = head.weight.flatten(1)
            margins = torch.addmm(
                (head.bias[1:] - head.bias[0])[:, None], weight[1:] - weight[0], _as_rows(features).T
            )
            # The noise lets in some easy background too, or the network would never grow sure of it.
            hardness = margins.amax(0) - _LUCK * torch.rand(len(labels), device=labels.device).log()
            counted = labels != (self.loss.ignore_label or -1)
            foreground = counted & (labels > 0)
            hardness.masked_fill_(foreground, torch.inf).masked_fill_(~counted, -torch.inf)
            count = min(len(labels), int(foreground.sum()) + 1 + int(_HARD_BACKGROUND * len(labels)))
            self._rows = hardness.topk(count, sorted=False).indices
        return _as_patch(features, self._rows)

    def forward(self, logits: list[torch.Tensor], targets: list[torch.Tensor]) -> torch.Tensor:
        maps = [targets[0], *targets[len(logits) :][:2]]  # The labels, the skeleton, and what was prepared.
        if self.labels is not None:
            maps = [_as_patch(one, self._rows) for one in maps]
        scores, (labels, thin, *prepared) = logits[0].float().contiguous(), maps
        total, self.terms = self.loss.with_terms(scores, labels, thin, prepared=prepared)
        if scores.shape[1] > 2:
            merged = torch.cat([scores[:, :1], scores[:, 1:].logsumexp(1, keepdim=True)], 1)
            vessels = torch.where(labels == (self.loss.ignore_label or -1), labels, labels.clamp(max=1))
            merged_loss = self.loss(merged, vessels, prepared=prepared)
            total, self.terms["merged"] = total + merged_loss, merged_loss.detach()
        # DistributedDataParallel waits for a gradient of every output.
        return total + sum(level[:0].sum() for level in logits[1:])


def _as_rows(maps: torch.Tensor) -> torch.Tensor:
    return maps.movedim(1, -1).flatten(0, -2)


def _as_patch(maps: torch.Tensor, rows: Any) -> torch.Tensor:
    """Return some voxels of a batch as one sample, in a line along its first axis."""
    chosen = _as_rows(maps).index_select(0, rows.to(maps.device))
    return chosen.view(1, -1, *[1] * (maps.ndim - 3), maps.shape[1]).movedim(-1, 1)
