"""Turn measures and settings into a configuration of nnU-Net's plans."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tubule.dataset import Classes
from tubule.errors import InputError
from tubule.geometry.axes import AxisOrder
from tubule.integrations.nnunet.mirroring import plan_mirror
from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.settings import KEY, ModelNotes, Settings
from tubule.jobs.plan.choice import Plan, choose_patch, small_changes
from tubule.jobs.plan.measures import Measures
from tubule.planning.network import Network
from tubule.planning.parents import planned_layout, resolve


def configure(
    project: Project,
    measures: Measures,
    settings: Settings,
    *,
    parent: str,
    name: str,
    classes: Classes | None = None,
) -> tuple[Plan, dict[str, dict[str, Any]]]:
    """Return the plan, and the configurations that carry it out: one, or two for a cascade.

    `classes` is for a project whose labels were renumbered from the user's.
    """
    if not re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+)*", name):
        raise InputError(f"the name {name!r} must be letters and digits, with single _, . or - between them.")
    plans = project.plans()
    stock = project.configuration(parent)
    description = project.description()
    labels = {
        int(np.ravel(value)[0]): label for label, value in description["labels"].items() if label != "ignore"
    }

    reader = AxisOrder.of_reader(plans["image_reader_writer"], measures.frame.orientation)
    read_axes = [-1, *measures.frame.towards(reader, measures.ndim).axes][-3:]  # 2D images gain a first axis.
    axes = [read_axes[axis] for axis in plans["transpose_forward"]][-len(stock["patch_size"]) :]
    if -1 in axes:
        raise InputError(
            f"the labels are 2D, but the configuration {parent} of {project.plans_file} is for volumes."
        )
    layout = planned_layout(stock, len(labels))
    # For TIFF stacks nnU-Net reads the spacing from a file beside them, so it may know one where we do not.
    native = plans["original_median_spacing_after_transp"][-len(axes) :]
    scale = native if measures.in_pixels else 1
    source = f"{parent} in {plans['plans_name']}"
    pretrained = _pretrained_network(settings.pretrained) if settings.pretrained else None
    plan, patch = choose_patch(measures, layout, axes, settings, source, scale, pretrained)

    values = list(classes.values) if classes else sorted(set(labels) - {0})
    encoded = {value: index if classes else value for index, value in enumerate(values, start=1)}
    mirror = plan_mirror(
        settings,
        names={value: labels[index] for value, index in encoded.items()},
        encoded=encoded,
        orientation=measures.frame.orientation,
        ndim=measures.ndim,
        patch_axes=axes,
    )
    epochs, steps = settings.schedule(len(axes))
    notes = ModelNotes(
        replace(settings, epochs=epochs, steps=steps),
        mirror,
        measures.usual.orientation,
        in_pixels=measures.in_pixels and np.allclose(native, 1),
        classes=classes.to_json() if classes else None,
    )
    own: dict[str, Any] = {
        "inherits_from": parent,
        "patch_size": list(patch.after.patch),
        "architecture": patch.after.network.architecture,
        KEY: notes.to_json(),
    }
    if recipe := settings.recipe(len(axes)):
        own |= {"batch_size": recipe.batch, "batch_dice": True}
        plan["quick"] = small_changes(
            layout, patch.after, (stock["batch_size"], recipe.batch), settings, axes
        )
    if "next_stage" in stock:
        own["next_stage"] = None
    configurations = {name: own}
    # nnU-Net looks for a cascade's first stage under the same trainer, so that stage needs a twin as well.
    if first := stock.get("previous_stage"):
        twin = own["previous_stage"] = first + (
            name.removeprefix(parent) if name.startswith(f"{parent}_") else f"_{name}"
        )
        configurations |= configure(project, measures, settings, parent=first, name=twin, classes=classes)[1]
        configurations[twin]["next_stage"] = name
    plan["configuration"] = name
    return plan, configurations


def _pretrained_network(checkpoint: str) -> Network:
    from tubule.integrations.nnunet.checkpoints import read_checkpoint

    trained = read_checkpoint(Path(checkpoint))["init_args"]
    return planned_layout(resolve(trained["plans"], trained["configuration"]), 0).network
