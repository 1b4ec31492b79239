"""The skeleton-weighted losses. Each adds its own terms to those of `DiceCELoss`."""

from collections.abc import Mapping
from typing import Any, ClassVar, Literal, Unpack

import torch
from torch import Tensor

from tubule.errors import InputError, check_choice
from tubule.losses import operators, terms
from tubule.losses.base import DiceCELoss, Options
from tubule.losses.cbdice import cbdice_sums
from tubule.losses.levels import Levels
from tubule.losses.maps import connectivity_weights, depth, tube
from tubule.losses.morphology import soft_skeleton
from tubule.losses.prediction import Prediction
from tubule.losses.target import Target
from tubule.losses.terms import Pooling

_CAL_FALSE_POSITIVE = 0.2
"""What CAL's authors charge for an extra voxel. A missed one costs the rest of 1."""
_CBDICE_SMOOTH = 1e-3
"""As in the code of cbDice's authors, for both of their centreline terms."""


class SkeletonRecallLoss(DiceCELoss):
    """Cross-entropy, Dice, and the recall on a thin tube around the skeleton (Kirchhoff et al. 2024).

    Parameters
    ----------
    absent : {"one", "skip"}
        A class without a tube scores a recall of 1, as published, or is left out of the mean.
    radius : int
        City-block radius of the tube in voxels; 0 is the bare skeleton.
    tube : {"class", "merged"}
        Whether a skeleton voxel marks only its own class, or any class nearby, as in the authors' code.
    **options
        See `DiceCELoss`.

    Examples
    --------
    >>> labels = torch.zeros(1, 1, 9, 9, dtype=torch.long)
    >>> labels[..., 3:6, :] = 1
    >>> logits = torch.zeros(1, 2, 9, 9)
    >>> round(SkeletonRecallLoss(terms="skeleton_recall")(logits, labels).item(), 3)
    -0.5
    """

    TERMS: ClassVar[Mapping[str, float]] = {"ce": 1.0, "dice": 1.0, "skeleton_recall": 1.0}

    def __init__(
        self,
        *,
        absent: Literal["one", "skip"] = "one",
        radius: int = 2,
        tube: Literal["class", "merged"] = "class",
        **options: Unpack[Options],
    ) -> None:
        super().__init__(**options)
        check_choice("absent", absent, ("one", "skip"))
        check_choice("tube", tube, ("class", "merged"))
        self.absent = absent
        self.radius = _as_count("radius", radius)
        self.tube = tube

    def _maps(self, target: Target, skeleton: Tensor) -> Tensor:
        return tube(target, skeleton, self.radius, by_class=self.tube == "class")

    def _extra_sums(self, maps: Tensor) -> dict[str, Any]:
        return {"tube": maps.bool()}

    def _own_terms(self, prediction: Prediction, pooling: Pooling) -> dict[str, Tensor]:
        return {
            "skeleton_recall": terms.recall(prediction.in_tube(), pooling, skip_absent=self.absent == "skip")
        }


class ConnectivityAwareLoss(DiceCELoss):
    """CAL: Dice, Tversky, and a cross-entropy that weighs the centreline most (Zhang and Gu 2023).

    The authors have not released their weight map. The default one is our reading of its constants;
    pass `weight_map` to use another. For the options see `DiceCELoss`.
    """

    TERMS: ClassVar[Mapping[str, float]] = {"dice": 1.0, "tversky": 1.0, "weighted_ce": 1.0}
    _maps_name = "the weight map"

    def forward(
        self,
        logits: Levels,
        labels: Levels,
        skeleton: Levels | None = None,
        *,
        prepared: Levels | None = None,
        weight_map: Levels | None = None,
    ) -> Tensor:
        """As `DiceCELoss.forward`. `weight_map` is (B, 1, ...), at full resolution or for each level."""
        if prepared is not None and weight_map is not None:
            raise InputError("Pass either weight_map or prepared, which is a weight map too.")
        return super().forward(
            logits, labels, skeleton, prepared=prepared if weight_map is None else weight_map
        )

    def _maps(self, target: Target, skeleton: Tensor) -> Tensor:
        return connectivity_weights(target, skeleton)

    def _extra_sums(self, maps: Tensor) -> dict[str, Any]:
        return {"weights": maps}

    def _own_terms(self, prediction: Prediction, pooling: Pooling) -> dict[str, Tensor]:
        return {
            "tversky": terms.tversky(
                prediction.mass, prediction.overlap, pooling, extra=_CAL_FALSE_POSITIVE, smooth=1
            ),
            "weighted_ce": terms.cross_entropy(prediction, pooling, weighted=True),
        }


class _CentrelineLoss(DiceCELoss):
    """A loss that also skeletonises the prediction."""

    reference_skeleton = "soft"

    def __init__(
        self, *, iterations: int | None = None, per_class: bool = False, **options: Unpack[Options]
    ) -> None:
        super().__init__(**options)
        self.iterations = None if iterations is None else _as_count("iterations", iterations)
        self.per_class = per_class

    def _masks(self, target: Target) -> Tensor:
        return target.by_class() if self.per_class else target.foreground

    def _extra_sums(self, maps: Tensor) -> dict[str, Any]:
        return {"merged": not self.per_class}

    def _score(self, prediction: Prediction, pooling: Pooling, smooth: float = _CBDICE_SMOOTH) -> Tensor:
        sums = [
            self._sums(
                level.by_class() if self.per_class else level.sums.foreground, level.target, level.maps
            )
            for level in prediction.levels
        ]
        return terms.centreline_score(sums, pooling, smooth=smooth)

    def _sums(self, probabilities: Tensor, target: Target, maps: Any) -> Tensor:
        """Return one level's part of `terms.centreline_score`; here that of clDice."""
        truth = self._masks(target).to(probabilities.dtype)
        return terms.cldice_sums(probabilities, self._predicted_skeleton(probabilities), truth, truth * maps)

    def _predicted_skeleton(self, probabilities: Tensor) -> Tensor:
        skeleton = operators.ridge(probabilities > 0.5, self.iterations)
        return skeleton.to(probabilities.dtype) * probabilities

    def _skeletonize(self, target: Target) -> Tensor:
        if self.skeleton != "reference":
            return super()._skeletonize(target)
        return operators.ridge(self._masks(target), self.iterations).amax(1, keepdim=True)

    def _maps(self, target: Target, skeleton: Tensor) -> Tensor:
        return (skeleton & target.foreground).to(torch.uint8)


class ClDiceLoss(_CentrelineLoss):
    """Twice the cross-entropy, Dice, and clDice on the skeleton of the thresholded prediction.

    This is clDice (Shit et al. 2021) as the cbDice authors train with it. See also `SoftClDiceLoss`.

    Parameters
    ----------
    iterations : int, optional
        Erosions of the soft skeleton, which is empty in a tube of a larger radius. By default there is
        no limit; the authors use 10.
    per_class : bool
        Skeletonise each class, so that the term sees a wrong class. As published, classes are merged.
    **options
        See `DiceCELoss`.
    """

    TERMS: ClassVar[Mapping[str, float]] = {"ce": 2.0, "dice": 1.0, "cldice": 1.0}

    def _own_terms(self, prediction: Prediction, pooling: Pooling) -> dict[str, Tensor]:
        return {"cldice": -self._score(prediction, pooling)}


class CbDiceLoss(_CentrelineLoss):
    """Twice the cross-entropy, Dice, and cbDice, which weighs thin and thick vessels alike (Shi et al. 2024).

    The cbDice term has no gradient on a wholly missed branch, so keep the other two. The parameters are
    those of `ClDiceLoss`.
    """

    TERMS: ClassVar[Mapping[str, float]] = {"ce": 2.0, "dice": 1.0, "cbdice": 1.0}
    _map_channels = 2

    def _maps(self, target: Target, skeleton: Tensor) -> Tensor:
        distances = depth(self._masks(target))
        if self.per_class:
            distances = distances.amax(1, keepdim=True)
        maps = distances.new_empty(len(distances), 2, *target.shape)
        maps[:, :1], maps[:, 1:] = super()._maps(target, skeleton), distances
        return maps

    def _own_terms(self, prediction: Prediction, pooling: Pooling) -> dict[str, Tensor]:
        return {"cbdice": -self._score(prediction, pooling)}

    def _sums(self, probabilities: Tensor, target: Target, maps: Any) -> Tensor:
        mask = probabilities > 0.5
        skeleton, distances = maps.detach().float().split(1, 1)
        if self.per_class:
            masks = self._masks(target)
            skeleton = skeleton * masks
            distances = distances.where(masks, 0)
        predicted = operators.ridge(mask, self.iterations), depth(mask)
        return cbdice_sums(probabilities, predicted, (skeleton, distances))


class SoftClDiceLoss(_CentrelineLoss):
    """The original clDice loss (Shit et al. 2021): half soft Dice and half soft clDice, each `1 - score`.

    Both run over all foreground classes at once. The gradient flows through the prediction's skeleton.

    Parameters
    ----------
    iterations : int
        Erosions of the prediction's soft skeleton, which is empty in a tube of a larger radius. The
        skeleton of the labels has no such limit.
    **options
        See `DiceCELoss`.
    """

    TERMS: ClassVar[Mapping[str, float]] = {"soft_dice": 0.5, "soft_cldice": 0.5}

    def __init__(self, *, iterations: int = 10, **options: Unpack[Options]) -> None:
        super().__init__(per_class=True, **options)
        self.soft_iterations = _as_count("iterations", iterations)

    def _predicted_skeleton(self, probabilities: Tensor) -> Tensor:
        return soft_skeleton(probabilities, self.soft_iterations)

    def _own_terms(self, prediction: Prediction, pooling: Pooling) -> dict[str, Tensor]:
        sums = torch.stack([prediction.mass, *prediction.overlap]).sum((2, 3), keepdim=True)
        mass, hits, size = pooling.joined(sums)
        return {
            "soft_dice": 1 + terms.dice(mass, terms.Overlap(hits, size), Pooling(), smooth=1),
            "soft_cldice": 1 - self._score(prediction, pooling, smooth=1),
        }


def _as_count(name: str, value: int) -> int:
    if value < 0 or value != int(value):
        raise InputError(f"{name} is {value}, but must be a whole number, 0 or more.")
    return int(value)
