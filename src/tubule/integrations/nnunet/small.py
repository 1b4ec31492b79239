"""How the small networks of `--quick` and `--medium` train otherwise than nnU-Net's own."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from nnunetv2.training.lr_scheduler.polylr import PolyLRScheduler

from tubule.inference import winograd
from tubule.inference.speed import half_precision
from tubule.integrations.nnunet import muon
from tubule.integrations.nnunet.recipes import Recipe

KEPT_BYTES = 2**30
"""Cases that stay in memory, in all loader processes together. Reading one would take as long as a step."""
_TURN = math.radians(15)
"""Turning a patch further hides which vessel is which."""
_ZOOM = (0.82, 1.22)
_WARPED = {2: 0.7, 3: 0.3}
"""The share of the patches that are turned, and of those that are zoomed. It is costly in 3D."""
_FOREGROUND_AT_FIRST = 0.05
"""Without this bias, the first steps go to learning that vessels are rare."""
_SETTLED = 0.03
"""Batch norm averages over this last share of the steps, in which the weights hardly move any more."""


@dataclass(frozen=True)
class SmallTraining:
    """The parts of a trainer that a recipe replaces. `epochs` and `steps` are those of the run."""

    recipe: Recipe
    patch: list[int]
    epochs: int
    steps: int
    device: torch.device

    @property
    def precision(self) -> torch.dtype:
        """The type that a CPU computes in. On a GPU, nnU-Net chooses."""
        half = half_precision(self.device) if self.device.type == "cpu" else None
        return half or torch.float32

    def prepare(self, network: Any) -> None:
        """Set a new network up for a short training."""
        if self.device.type == "cpu":
            network.to(memory_format=torch.channels_last if len(self.patch) == 2 else torch.channels_last_3d)
            winograd.for_training(network)
        if self.precision == torch.bfloat16:
            network.forward = torch.autocast("cpu", torch.bfloat16)(network.forward)
        for head in network.decoder.seg_layers:
            head.bias.data[1:] = math.log(_FOREGROUND_AT_FIRST / (len(head.bias) - 1))
        for layer in network.modules():
            if self.recipe.settles and isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.momentum = min(layer.momentum or 1, 1 / (_SETTLED * self.epochs * self.steps))

    def optimizers(self, network: torch.nn.Module) -> tuple[muon.Muon, PolyLRScheduler]:
        """Return Muon, since SGD with nnU-Net's momentum of 0.99 has hardly started after a thousand steps."""
        optimizer = muon.Muon(network.parameters(), self.precision)
        return optimizer, PolyLRScheduler(optimizer, muon.RATE, self.epochs)

    def set_rate(self, optimizer: torch.optim.Optimizer, epoch: int, step: int) -> None:
        """Lower the rate before a step. nnU-Net does so once an epoch, which in a few epochs ends too high."""
        if self.recipe.settles:
            optimizer.param_groups[0]["lr"] = muon.RATE * (1 - (epoch + step / self.steps) / self.epochs)

    def turning(self, source: np.ndarray) -> tuple[tuple[float, float], np.ndarray]:
        """Return the angles to turn a patch by, and the crop that those need where nnU-Net's is `source`."""
        patch = np.array(self.patch)
        margin = patch // 6
        return (-_TURN, _TURN), np.minimum(source, patch + 2 * margin)

    def lighten(self, transforms: list[Any]) -> None:
        """Make nnU-Net's augmentation cheaper and milder. Blurring would erase a vessel one voxel wide."""
        for transform in transforms:
            if isinstance(transform, SpatialTransform):
                transform.p_rotation = transform.p_scaling = _WARPED[len(self.patch)]
                transform.scaling, transform.mode_seg = _ZOOM, "nearest"
            inner = getattr(transform, "transform", None)
            if isinstance(inner, GaussianBlurTransform | SimulateLowResolutionTransform):
                transform.apply_probability = 0
