"""The layouts that a rule starts from: one in a plans file, an estimate of it, or a small one for a CPU."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tubule.errors import InputError
from tubule.planning.network import Network
from tubule.planning.patch import Layout
from tubule.planning.rules import round_up
from tubule.planning.shape import CaseShape

_STOCK_MEMORY = {2: 85e6 * 6, 3: 560e6}
"""Feature-map elements that nnU-Net allows one sample at its default of 8 GB."""
_STOCK_START = {2: 2048**2, 3: 256**3}


def resolve(plans: dict[str, Any], name: str) -> dict[str, Any]:
    """Return a configuration of nnU-Net's plans, with all that it inherits."""
    resolved: dict[str, Any] = {}
    seen = []
    current: str | None = name
    while current is not None:
        if current not in plans["configurations"]:
            known = ", ".join(plans["configurations"])
            raise InputError(f"the plans have no configuration {current!r}, only {known}.")
        if current in seen:
            raise InputError(f"the configuration {current!r} inherits from itself.")
        seen.append(current)
        resolved = plans["configurations"][current] | resolved
        current = plans["configurations"][current].get("inherits_from")
    return resolved


def planned_layout(configuration: dict[str, Any], outputs: int) -> Layout:
    """Read the layout of a resolved configuration."""
    if "architecture" not in configuration:
        raise InputError("these plans are from nnU-Net 2.2 or older. Run nnUNetv2_plan_experiment again.")
    return Layout(
        tuple(configuration["patch_size"]),
        Network(configuration["architecture"]),
        tuple(configuration["spacing"]),
        tuple(configuration["median_image_size_in_voxels"]),
        outputs,
    )


def estimated_layout(
    cases: Sequence[CaseShape], order: Sequence[int], outputs: int
) -> tuple[Layout, list[int]]:
    """Estimate nnU-Net's default layout from labels alone, which do not show how it will crop the images.

    `order` lists the cases' axes as nnU-Net's reader returns them. The list returned has the patch's.
    """
    spacings = np.array([case.spacing for case in cases])
    spacing = np.median(spacings, axis=0)
    image = np.median(np.round([case.shape for case in cases] * spacings / spacing), axis=0)
    axes = list(order)
    if len(axes) == 3:
        axes.insert(0, axes.pop(int(spacing[axes].argmax())))
        axes = axes[1:] if image[axes[0]] == 1 else axes
    blank = Layout((), Network.plain(len(axes)), tuple(spacing[axes]), tuple(image[axes]), outputs)
    budget = _STOCK_MEMORY[len(axes)]
    return _shrunk(blank, _STOCK_START[len(axes)], lambda layout: layout.memory <= budget, 99), axes


def small_layout(
    parent: Layout, *, voxels: int, features: Sequence[int], convolutions: Sequence[int], bias: bool
) -> Layout:
    """Return a plain U-Net of few stages, and a patch of at most `voxels` that is nearly a cube in mm."""
    ndim = len(parent.patch)
    options = {key: value for key, value in parent.network.options.items() if key != "n_blocks_per_stage"}
    options |= {
        "features_per_stage": list(features),
        "n_conv_per_stage": list(convolutions),
        "n_conv_per_stage_decoder": [1],
        "conv_bias": bias,
        # Statistics of one small patch are poor, and on a CPU batch norm is much the faster.
        "norm_op": f"torch.nn.modules.batchnorm.BatchNorm{ndim}d",
    }
    name = "dynamic_network_architectures.architectures.unet.PlainConvUNet"
    network = Network(parent.network.architecture | {"network_class_name": name, "arch_kwargs": options})
    blank = replace(parent, network=network)
    return _shrunk(blank, 2 * voxels, lambda layout: math.prod(layout.patch) <= voxels, len(features) - 1)


def _shrunk(blank: Layout, start: int, fits: Callable[[Layout], bool], halvings: int) -> Layout:
    """Begin with a cube in mm, and shorten the side that covers most of the image until the patch fits."""

    def padded(sides: np.ndarray) -> Layout:
        network = blank.network.derived(sides.tolist(), blank.spacing, halvings=halvings)
        return replace(blank, patch=round_up(sides, network.divisors), network=network)

    cube = 1 / np.array(blank.spacing)
    layout = padded(
        np.minimum(np.ceil(np.round(cube * (start / cube.prod()) ** (1 / len(cube)))), blank.image).clip(1)
    )
    while not fits(layout):
        sides = np.array(layout.patch)
        coverage = np.where(sides > np.array(layout.network.divisors), sides / blank.image, 0)
        axis = np.argsort(coverage, kind="stable")[-1]
        shorter = sides.copy()
        shorter[axis] -= layout.network.divisors[axis]
        # The shorter side may have a finer lattice, and then a smaller step is enough.
        sides[axis] -= padded(shorter).network.divisors[axis]
        layout = padded(sides)
    return layout
