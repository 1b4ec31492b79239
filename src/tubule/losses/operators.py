"""The steps that depend on masks alone, as torch operators, which `torch.compile` calls whole."""

import logging
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from tubule import skeleton as skeletons
from tubule.foreground import Foreground
from tubule.losses import morphology, patch_distance
from tubule.losses._mask_kernels import mark_ridge, mark_tube
from tubule.skeleton.thinning import thin


def _operator(signature: str, dtype: torch.dtype, anywhere: Callable, cpu: Callable | None = None) -> Any:
    """Register a function whose result has the shape of its first argument."""
    name, _, arguments = signature.partition("(")
    torch.library.define(f"tubule::{name}", f"({arguments} -> Tensor")
    torch.library.impl(f"tubule::{name}", "default", anywhere)
    torch.library.impl(f"tubule::{name}", "cpu", cpu or anywhere)
    torch.library.register_fake(
        f"tubule::{name}", lambda first, *_: first.new_empty(first.shape, dtype=dtype)
    )
    return getattr(torch.ops.tubule, name).default


def _ridge(mask: Tensor, iterations: int | None) -> Tensor:
    return morphology.ridge(mask.contiguous(), iterations)


def _tube(labels: Tensor, seeds: Tensor, radius: int, classes: int) -> Tensor:
    return morphology.tube(labels, seeds, radius, classes).contiguous()


def _ridge_by_kernel(mask: Tensor, iterations: int | None) -> Tensor:
    skeleton = torch.empty(mask.shape, dtype=torch.bool)
    for patch, ridge in zip(_patches(mask), _patches(skeleton), strict=True):
        mark_ridge(patch, morphology.unseen_depth(mask, iterations), ridge)
        if iterations is not None and patch.any() and not ridge.any() and not patch.all():
            _warn_too_thick(iterations)
    return skeleton


def _tube_by_kernel(labels: Tensor, seeds: Tensor, radius: int, classes: int) -> Tensor:
    patches = _patches(labels)
    where = np.flatnonzero(seeds.numpy())
    marked = np.zeros(patches.size, bool)
    mark_tube(patches, where, radius, marked)
    return torch.from_numpy(marked.reshape(labels.shape))


def _patches(maps: Tensor) -> np.ndarray:
    """Return (B, K, ...) maps as a row of 3D arrays."""
    return maps.contiguous().numpy().reshape(-1, *(1, *maps.shape[2:])[-3:])


@cache
def _warn_too_thick(iterations: int) -> None:
    logging.getLogger("tubule").warning(
        "A mask is too thick to have a soft skeleton with iterations=%d, so the loss cannot see it. "
        "Set iterations=None.",
        iterations,
    )


def _skeletonize(
    labels: Tensor, method: skeletons.Method | Literal["thinning"], spacing: Sequence[float] | None
) -> Tensor:
    patches = labels[:, 0].cpu().numpy()
    masks = np.zeros(labels.shape, bool)
    for patch, mask in zip(patches, masks[:, 0], strict=True):
        if method == "thinning":
            foreground = Foreground.from_array(patch)
            kept = thin(foreground, method="lee" if patch.ndim == 3 else "zhang")
            voxels = foreground.voxels[kept, -patch.ndim :]
        else:
            voxels = skeletons.skeletonize(patch, spacing=spacing, method=method, open_faces=True).voxels
        mask[tuple(voxels.T)] = True
    return torch.from_numpy(masks).to(labels.device)


distances = _operator(
    "distances(Tensor seeds, Tensor wanted)", torch.float32, patch_distance.by_torch, patch_distance.by_kernel
)
ridge = _operator("ridge(Tensor mask, int? iterations)", torch.bool, _ridge, _ridge_by_kernel)
tube = _operator(
    "tube(Tensor labels, Tensor seeds, int radius, int classes)", torch.bool, _tube, _tube_by_kernel
)
skeletonize = _operator("skeletonize(Tensor labels, str method, float[]? spacing)", torch.bool, _skeletonize)
