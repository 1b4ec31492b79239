"""Choose the patch from the measures, and write down the plan that users read."""

import math
from dataclasses import replace
from typing import NotRequired, TypedDict

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.geometry.axes import AxisOrder
from tubule.integrations.nnunet.records import FORMAT
from tubule.integrations.nnunet.settings import Settings
from tubule.jobs.plan.measures import Measures
from tubule.jobs.plan.reason import why
from tubule.planning import RULES, Layout, PatchPlan, plan_patch
from tubule.planning.network import Network
from tubule.planning.parents import estimated_layout, small_layout
from tubule.planning.rules import round_up
from tubule.wording import sides

_PRETRAINED_GROWTH = 1.25
"""A pretrained network is taken over if it needs no more than so many times the planned one's memory."""


class PatchChoice(TypedDict):
    """The patch before and after a rule, in nnU-Net's axis order. `file_axes` has each side's file axis."""

    rule: str
    parent: str
    file_axes: list[int]
    spacing: list[float]
    before: list[int]
    after: list[int]
    volume_ratio: float
    memory_ratio: float
    notes: list[str]
    rules: dict[str, list[int]]


class Plan(TypedDict):
    """The content of plan.json. Lists with an entry for each axis are in file order."""

    format_version: int
    why: str
    cases: list[str]
    axes: list[str]
    unit: str
    fractal_dimension: list[float]
    fractal_dimension_spread: list[float]
    context_length: list[float]
    run_length: list[float]
    centroid_spread: list[float]
    unstable: str | None
    box_counts: list[list[float]]
    patch: PatchChoice
    quick: NotRequired[str]
    configuration: NotRequired[str]
    commands: NotRequired[dict[str, list[str]]]


def estimate_plan(measures: Measures, settings: Settings) -> Plan:
    """Plan without nnU-Net's plans, from an estimate of the patch that it would choose."""
    order = measures.frame.towards(
        AxisOrder.of_reader("SimpleITKIO", measures.frame.orientation), measures.ndim
    ).axes
    parent, axes = estimated_layout(measures.shape.cases, order, measures.classes + 1)
    return choose_patch(measures, parent, axes, settings, "an estimate of nnU-Net's default")[0]


def choose_patch(
    measures: Measures,
    parent: Layout,
    axes: list[int],
    settings: Settings,
    source: str,
    scale: ArrayLike = 1,
    pretrained: Network | None = None,
) -> tuple[Plan, PatchPlan]:
    """Apply the settings' rule to a parent whose sides lie along the measures' `axes`."""
    if recipe := settings.recipe(len(axes)):
        parent = small_layout(
            parent,
            voxels=recipe.voxels,
            features=recipe.features,
            convolutions=recipe.convolutions,
            bias=recipe.bias,
        )
        source += f", made small by --{settings.size}"
    notes: list[str] = []
    if settings.patch:
        parent = _given(parent, settings.patch, axes, notes)
        source = "--patch"
    small = recipe is not None and not settings.patch
    shape = measures.shape
    names = measures.frame.axis_names(measures.ndim)
    dimensions = shape.fractal_dimension[axes]
    context = shape.context_length[axes] * np.asarray(scale)
    patches = {
        rule: plan_patch(parent, rule, dimensions=dimensions, context_length=context, small=small)
        for rule in RULES
    }
    chosen = patches[settings.rule] = _with_network(
        patches[settings.rule], pretrained, small=recipe is not None
    )
    disputes = "; ".join(
        f"{names[a]} is above {names[b]} in {above} and below it in {below}"
        for a, b, above, below in shape.unstable_pairs()
    )
    plan: Plan = {
        "format_version": FORMAT,
        "why": why(chosen, dimensions, context, axes, names),
        "cases": list(measures.cases),
        "axes": names,
        "unit": "px" if measures.in_pixels else "mm",
        "fractal_dimension": shape.fractal_dimension.tolist(),
        "fractal_dimension_spread": shape.fractal_spread.tolist(),
        "context_length": shape.context_length.tolist(),
        "run_length": shape.run_length.tolist(),
        "centroid_spread": shape.centroid_spread.tolist(),
        "unstable": f"The ranking of the axes is not stable across cases: {disputes}." if disputes else None,
        "box_counts": [shape.box_curve(axis).round(1).tolist() for axis in range(measures.ndim)],
        "patch": {
            "rule": settings.rule,
            "parent": source,
            "file_axes": axes,
            "spacing": list(map(float, parent.spacing)),
            "before": list(parent.patch),
            "after": list(chosen.after.patch),
            "volume_ratio": math.prod(chosen.after.patch) / math.prod(parent.patch),
            "memory_ratio": chosen.after.memory / parent.memory,
            "notes": [*notes, *chosen.notes],
            "rules": {rule: list(patch.after.patch) for rule, patch in patches.items()},
        },
    }
    return plan, chosen


def _given(planned: Layout, patch: tuple[int, ...], axes: list[int], notes: list[str]) -> Layout:
    """Put a patch that is given in the order of the files' axes in the place of the planned one."""
    if len(patch) != len(axes):
        raise InputError(f"--patch has {len(patch)} sides, but the network is {len(axes)}D.")
    wanted = tuple(patch[sorted(axes).index(axis)] for axis in axes)
    layout = planned.resized(wanted)
    if layout.patch != wanted:
        notes.append("The given patch was padded to a multiple of the network's strides.")
    if layout.memory > planned.memory:
        notes.append(
            f"The given patch needs {layout.memory / planned.memory:.2f} times the planned one's memory."
        )
    return layout


def _with_network(patch: PatchPlan, pretrained: Network | None, *, small: bool) -> PatchPlan:
    """Take over the stages and strides of a pretrained network of the same kind: two data sets rarely agree.

    One `small` network stands in for any other, such as that of an earlier release.
    """

    def kind(network: Network) -> list[object]:
        return [network.architecture["network_class_name"], network.options["norm_op"]]

    def width(network: Network) -> int:
        return network.options["features_per_stage"][0]

    own = patch.after
    if pretrained is None or pretrained == own.network or kind(pretrained) != kind(own.network):
        return patch
    after = replace(own, network=pretrained, patch=round_up(own.patch, pretrained.divisors))
    alike = width(pretrained) == width(own.network) and after.memory <= _PRETRAINED_GROWTH * own.memory
    if not pretrained.fits(after.patch) or not (small or alike):
        return patch
    note = (
        "The network has the stages and strides of the pretrained one, and the patch is padded to fit them."
    )
    return replace(patch, after=after, notes=(*patch.notes, note))


def small_changes(
    stock: Layout, small: Layout, batches: tuple[int, int], settings: Settings, axes: list[int]
) -> str:
    """Say how a small network's training departs from nnU-Net's. `batches` has nnU-Net's size, then its own."""

    def describe(layout: Layout, batch: int, settings: Settings) -> str:
        epochs, steps = settings.schedule(len(layout.patch))
        patch = sides(np.take(layout.patch, np.argsort(axes)))
        network = layout.network
        return (
            f"{epochs} epochs of {steps} steps, each on {batch} patches of {patch}, with "
            f"{network.stages} stages from {network.options['features_per_stage'][0]} features"
        )

    stock_batch, small_batch = batches
    return (
        f"--{settings.size} trains {describe(small, small_batch, settings)}, using batch norm, the Muon "
        "optimiser and no blurring augmentations. "
        f"nnU-Net would train {describe(stock, stock_batch, Settings())}."
    )
