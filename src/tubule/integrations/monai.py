"""Skeleton transforms and losses for MONAI."""
# ruff: noqa: E402

from collections.abc import Callable, Hashable, Mapping
from copy import deepcopy
from typing import Any, Self

import numpy as np

from tubule.errors import InputError, check_choice, require

require("monai")

import torch
from monai.data import MetaTensor
from monai.transforms import Compose, MapTransform, Randomizable
from torch import Tensor

from tubule import losses
from tubule.losses.levels import Levels, as_list
from tubule.losses.target import check_on_device
from tubule.losses.whole_volume import skeleton_mask
from tubule.skeleton import METHODS, Method
from tubule.skeleton.carry import Markers

__all__ = [
    "CbDiceLoss",
    "ClDiceLoss",
    "ConnectivityAwareLoss",
    "KeepSkeletond",
    "SkeletonRecallLoss",
    "Skeletonized",
    "SoftClDiceLoss",
]

Data = Mapping[Hashable, Any]


class Skeletonized(MapTransform):
    """Add the skeleton of a whole label volume, as a mask of 0 and 1 on the same grid.

    It is deterministic, so `CacheDataset` and `PersistentDataset` keep its result. Put it after any change
    of spacing and before the first random transform. The spacing comes from the labels' affine.

    Parameters
    ----------
    keys : str or sequence of str
        The channel-first label maps.
    skeleton_keys : str or sequence of str
        Where their skeletons go.
    method : {"mpc", "paper", "lee"}
        See `tubule.skeletonize`.
    ignore_label : int, optional
        A label that counts as background.
    """

    def __init__(
        self,
        keys: Any = "label",
        skeleton_keys: Any = "skeleton",
        *,
        method: Method = "mpc",
        ignore_label: int | None = None,
        allow_missing_keys: bool = False,
    ) -> None:
        super().__init__(keys, allow_missing_keys)
        check_choice("method", method, METHODS)
        self.skeleton_keys = (skeleton_keys,) if isinstance(skeleton_keys, str) else tuple(skeleton_keys)
        if len(self.skeleton_keys) != len(self.keys):
            raise InputError(
                f"skeleton_keys is {skeleton_keys!r}, but needs one name for each of {self.keys}."
            )
        self.method, self.ignore_label = method, ignore_label

    def __call__(self, data: Data) -> dict[Hashable, Any]:
        result = dict(data)
        for key, skeleton_key in self.key_iterator(result, self.skeleton_keys):
            labels = result[key]
            spacing = labels.pixdim.tolist() if isinstance(labels, MetaTensor) else [1.0] * 3
            mask = skeleton_mask(str(key), _as_array(labels), spacing, self.method, self.ignore_label)
            result[skeleton_key] = _like(labels, mask)
        return result


class KeepSkeletond(Randomizable, MapTransform):
    """Run transforms that resample, and keep the skeleton thin and unbroken through them.

    List the skeleton among their keys, with the same nearest-neighbour mode and padding as the labels.
    Crops, pads, flips and quarter turns need no wrapping.

    Parameters
    ----------
    transform : transform or sequence of transforms
        Affine or elastic; they may also crop, and return several samples.
    key, label_key : str
        The skeleton, and the labels that it must stay aligned with.
    """

    def __init__(
        self, transform: Callable | list[Callable], key: str = "skeleton", label_key: str = "label"
    ) -> None:
        MapTransform.__init__(self, key)
        self.transform = transform if isinstance(transform, Compose) else Compose(transform)
        self.key, self.label_key = key, label_key

    def set_random_state(self, seed: int | None = None, state: np.random.RandomState | None = None) -> Self:
        """Seed the wrapped transforms, as `Compose` and the data loader's workers do."""
        self.transform.set_random_state(seed, state)
        return self

    def __call__(self, data: Data) -> dict[Hashable, Any] | list[dict[Hashable, Any]]:
        if self.key not in data:
            raise InputError(f"The data have no key {self.key!r}. Put Skeletonized before KeepSkeletond.")
        markers = Markers(_as_array(data[self.key])[0])
        result = self.transform({**data, self.key: _like(data[self.key], markers.array[None])})

        def redrawn(sample: Data) -> dict[Hashable, Any]:
            moved = _as_array(sample[self.key])[0]
            if self.label_key in data and np.array_equal(moved, markers.array):
                self._check_unmoved(data, sample)
            return {**sample, self.key: _like(sample[self.key], markers.redraw(moved)[None].astype(np.uint8))}

        return [redrawn(sample) for sample in result] if isinstance(result, list) else redrawn(result)

    def _check_unmoved(self, before: Data, after: Data) -> None:
        skeleton = _as_array(before[self.key])[0] != 0
        labels = _as_array(after[self.label_key])
        if labels.shape[1:] == skeleton.shape:
            was_inside = _as_array(before[self.label_key])[:, skeleton].any(0)
            if labels[:, skeleton][:, was_inside].any(0).all():
                return
        raise InputError(
            f"The transforms moved {self.label_key!r} but not {self.key!r}. Add it to their keys."
        )


def _as_array(image: Any) -> np.ndarray:
    return image.detach().cpu().numpy() if isinstance(image, Tensor) else np.asarray(image)


def _like(model: Any, array: np.ndarray) -> Any:
    """Give `array` the container, device, affine and history of `model`."""
    if not isinstance(model, Tensor):
        return array
    tensor = torch.from_numpy(array).to(model.device)
    if not isinstance(model, MetaTensor):
        return tensor
    return MetaTensor(
        tensor, meta=deepcopy(model.meta), applied_operations=deepcopy(model.applied_operations)
    )


class _MonaiHabits(losses.DiceCELoss):
    """Takes MONAI's arguments, and passes any others on to Tubule's loss.

    Parameters
    ----------
    softmax, sigmoid : bool
        The input is logits, of several channels or of one. With neither, it is probabilities.
    to_onehot_y : bool
        The target must have one channel of classes. Otherwise it may also be one-hot.
    batch : bool
        Score each class over the whole batch.
    include_background : False
        These losses score foreground classes only.
    """

    def __init__(
        self,
        *,
        include_background: bool = False,
        to_onehot_y: bool = False,
        sigmoid: bool = False,
        softmax: bool = False,
        batch: bool = False,
        reduction: str = "mean",
        **options: Any,
    ) -> None:
        if include_background:
            raise InputError(
                "The background has no skeleton, and is not scored. Set include_background=False."
            )
        if sigmoid and softmax:
            raise InputError("Set sigmoid=True for one channel or softmax=True for several, not both.")
        check_choice("reduction", reduction, ("mean",))
        options.setdefault("batch_dice", batch)
        super().__init__(inputs="logits" if sigmoid or softmax else "probabilities", **options)
        self.to_onehot_y, self.sigmoid = to_onehot_y, sigmoid

    def forward(  # type: ignore[override]
        self, input: Levels, target: Levels | Data, skeleton: Levels | None = None, **keywords: Any
    ) -> Tensor:
        """Return the total. `target` may be the batch itself, with the keys "label" and "skeleton"."""
        return super().forward(input, target, skeleton, **keywords)  # type: ignore[arg-type]

    def _evaluate(
        self,
        logits: Levels,
        labels: Levels | Data,
        skeleton: Levels | None,
        prepared: Levels | None,
        *,
        log: bool,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        if isinstance(labels, Mapping):
            labels, skeleton = labels["label"], labels.get("skeleton") if skeleton is None else skeleton
        channels = as_list("input", logits)[0].shape[1:2]
        if self.sigmoid and channels != (1,):
            raise InputError("sigmoid=True needs one channel: classes cannot overlap. Use softmax=True.")
        levels = [self._as_classes(level, channels) for level in as_list("target", labels)]  # type: ignore[arg-type]
        labels = levels[0] if isinstance(labels, Tensor) else levels
        return super()._evaluate(logits, labels, skeleton, prepared, log=log)

    def _as_classes(self, target: Tensor, channels: tuple[int, ...]) -> Tensor:
        if self.to_onehot_y or channels == (1,) or target.shape[1:2] != channels:
            return target
        target = target.float()
        check_on_device(
            ((target.amax(1) == 1) & (target.sum(1) == 1) & (target.amin(1) == 0)).all(),
            "A target with several channels must be one-hot. Soft and overlapping labels have no skeleton.",
        )
        values = torch.arange(target.shape[1], device=target.device).view(-1, *[1] * (target.ndim - 2))
        return (target * values).sum(1, keepdim=True)


class SkeletonRecallLoss(_MonaiHabits, losses.SkeletonRecallLoss):  # type: ignore[misc]
    """`tubule.losses.SkeletonRecallLoss` with MONAI's `softmax`, `sigmoid`, `to_onehot_y` and `batch`."""


class CbDiceLoss(_MonaiHabits, losses.CbDiceLoss):  # type: ignore[misc]
    """`tubule.losses.CbDiceLoss` with MONAI's `softmax`, `sigmoid`, `to_onehot_y` and `batch`."""


class ConnectivityAwareLoss(_MonaiHabits, losses.ConnectivityAwareLoss):  # type: ignore[misc]
    """`tubule.losses.ConnectivityAwareLoss` with MONAI's `softmax`, `sigmoid`, `to_onehot_y` and `batch`."""


class ClDiceLoss(_MonaiHabits, losses.ClDiceLoss):  # type: ignore[misc]
    """`tubule.losses.ClDiceLoss` with MONAI's `softmax`, `sigmoid`, `to_onehot_y` and `batch`."""


class SoftClDiceLoss(_MonaiHabits, losses.SoftClDiceLoss):  # type: ignore[misc]
    """`tubule.losses.SoftClDiceLoss` with MONAI's `softmax`, `sigmoid`, `to_onehot_y` and `batch`."""
