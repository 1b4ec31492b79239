"""What planning must know about a U-Net: its strides and its memory, read from a plans `architecture` block.

The tests hold both to nnU-Net's own figures. They are worked out here so that planning needs no torch.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tubule.errors import InputError

_SMALLEST_FEATURE_MAP = 4
_PER_STAGE = {"n_conv_per_stage": 0, "n_blocks_per_stage": 0, "n_conv_per_stage_decoder": 1}
"""The lists of depths, and how much shorter than the stages each is."""
_WIDEST = {2: 512, 3: 320}
"""The most features that nnU-Net gives a stage."""


@dataclass(frozen=True)
class Network:
    """An `architecture` block of nnU-Net's plans: the plain U-Net or a residual-encoder preset."""

    architecture: dict[str, Any]

    def __post_init__(self) -> None:
        missing = {"strides", "features_per_stage", "n_conv_per_stage_decoder"} - set(self.options)
        if missing:
            raise InputError(
                f"the network {self.architecture['network_class_name']} has no {', '.join(sorted(missing))} "
                "in its plans. Tubule can plan for nnU-Net's U-Net and its residual-encoder presets."
            )

    @classmethod
    def plain(cls, ndim: int) -> "Network":
        """Return the widths and depths of nnU-Net's default U-Net, to be given strides by `derived`."""
        options = {
            "strides": [[1] * ndim],
            "features_per_stage": [min(32 * 2**stage, _WIDEST[ndim]) for stage in range(5)],
            "n_conv_per_stage": [2],
            "n_conv_per_stage_decoder": [2],
        }
        return cls({"network_class_name": "PlainConvUNet", "arch_kwargs": options})

    @property
    def options(self) -> dict[str, Any]:
        """The arguments of the network's class."""
        return self.architecture["arch_kwargs"]

    @property
    def stages(self) -> int:
        """The number of resolutions."""
        return len(self.options["strides"])

    @property
    def divisors(self) -> tuple[int, ...]:
        """The total stride along each axis, of which a patch side must be a multiple."""
        return tuple(np.prod(self.options["strides"], axis=0).tolist())

    def fits(self, patch: Sequence[int]) -> bool:
        """Tell whether the patch is on the stride lattice and leaves enough voxels to normalise over."""
        return not np.remainder(patch, self.divisors).any() and math.prod(patch) > math.prod(self.divisors)

    def with_options(self, **options: Any) -> "Network":
        """Return a copy with some arguments replaced."""
        return Network({**self.architecture, "arch_kwargs": {**self.options, **options}})

    def derived(self, patch: Sequence[float], spacing: Sequence[float], *, halvings: int = 99) -> "Network":
        """Return this kind of network with the strides that nnU-Net gives `patch`, or at most `halvings`."""
        sides, voxel = np.array(patch, float), np.array(spacing, float)
        strides, kernels = [np.ones(len(sides), int)], []
        wide = np.zeros(len(sides), bool)
        while True:
            long_enough = sides >= 2 * _SMALLEST_FEATURE_MAP
            halve = long_enough & (voxel < 2 * voxel[long_enough].min(initial=np.inf))
            halve &= np.prod(strides, axis=0) < 2.0**halvings
            if not halve.any() or (halve.sum() == 1 and sides[halve][0] < 3 * _SMALLEST_FEATURE_MAP):
                break
            wide |= voxel < 2 * voxel.min()  # A kernel spans a thick axis once the voxels are nearly cubes.
            kernels.append(np.where(wide, 3, 1))
            strides.append(np.where(halve, 2, 1))
            sides = np.ceil(sides / strides[-1])
            voxel = voxel * strides[-1]
        stages = len(strides)
        features = list(self.options["features_per_stage"])
        while len(features) < stages:
            features.append(max(features[-1], min(2 * features[-1], _WIDEST[len(sides)])))
        depths = {
            key: (self._per_stage(key) + self._per_stage(key)[-1:] * stages)[: stages - fewer]
            for key, fewer in _PER_STAGE.items()
            if key in self.options
        }
        return self.with_options(
            n_stages=stages,
            strides=np.array(strides).tolist(),
            kernel_sizes=np.array([*kernels, [3] * len(sides)]).tolist(),
            features_per_stage=features[:stages],
            **depths,
        )

    def memory(self, patch: Sequence[int], outputs: int) -> int:
        """Count the feature-map elements of one sample, which is nnU-Net's measure of GPU memory."""
        strides, features = self.options["strides"], self.options["features_per_stage"]
        voxels = (np.array(patch) // np.cumprod(strides, axis=0)).prod(axis=1)
        if "n_blocks_per_stage" in self.options:
            maps = 2 * np.array(self._per_stage("n_blocks_per_stage"))
            has_shortcut = (np.diff(features, prepend=features[0]) != 0) | (np.max(strides, axis=1) > 1)
            maps[has_shortcut] += 1
            maps[0] += 1  # The stem.
        else:
            maps = np.array(self._per_stage("n_conv_per_stage"))
        maps[:-1] += np.array(self._per_stage("n_conv_per_stage_decoder")[::-1], int) + 1
        return int((maps * features * voxels).sum() + outputs * voxels[0])

    def _per_stage(self, key: str) -> list[int]:
        value = self.options[key]
        return [value] * (self.stages - _PER_STAGE[key]) if isinstance(value, int) else list(value)
