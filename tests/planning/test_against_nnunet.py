"""Properties of planned patches, on projects that nnU-Net's own planners made for random data sets."""

import io
import itertools
import json
from contextlib import redirect_stdout

import numpy as np
import pytest
import torch
from nnunetv2.experiment_planning.experiment_planners.default_experiment_planner import ExperimentPlanner
from nnunetv2.experiment_planning.experiment_planners.network_topology import get_pool_and_conv_props
from nnunetv2.experiment_planning.experiment_planners.residual_unets.residual_encoder_unet_planners import (
    nnUNetPlannerResEncM,
)
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from tubule.geometry.axes import AxisOrder
from tubule.integrations.nnunet.devices import build_network
from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.settings import Settings
from tubule.jobs.plan.choice import estimate_plan
from tubule.jobs.plan.configure import configure
from tubule.jobs.plan.measures import Measures
from tubule.planning import CaseShape, DatasetShape
from tubule.planning.network import Network
from tubule.planning.parents import planned_layout, resolve

NAME = "Dataset007_Random"


def stock_project(root, monkeypatch, planner, shape, spacing):
    """Let a stock planner plan for images of this shape and spacing, both in file order."""
    raw, preprocessed = root / "raw" / NAME, root / "preprocessed" / NAME
    description = {
        "channel_names": {"0": "MR"},
        "labels": {"background": 0, "a": 1, "b": 2},
        "numTraining": 20,
        "file_ending": ".nii.gz",
        "overwrite_image_reader_writer": "SimpleITKIO",
        "dataset": {"one": {"images": ["one_0000.nii.gz"], "label": "one.nii.gz"}},
    }
    fingerprint = {
        "spacings": [spacing[::-1]],
        "shapes_after_crop": [shape[::-1]],
        "median_relative_size_after_cropping": 1,
        "foreground_intensity_properties_per_channel": {},
    }
    for path, content in (
        (raw / "dataset.json", description),
        (preprocessed / "dataset_fingerprint.json", fingerprint),
    ):
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(content))
    monkeypatch.setenv("nnUNet_raw", str(raw.parent))
    monkeypatch.setenv("nnUNet_preprocessed", str(preprocessed.parent))
    monkeypatch.setenv("nnUNet_n_proc_DA", "1")
    with torch.device("meta"), redirect_stdout(io.StringIO()):
        planner(NAME).plan_experiment()
    return Project.find(raw)


def measures(shape, spacing, dimensions, lengths=(1.0, 1.0, 1.0)):
    counts = (np.array([4, 3]),) * 3
    case = CaseShape(shape, spacing, counts, np.array(dimensions), np.array(lengths), np.zeros(3))
    return Measures(
        ("one",), DatasetShape([case]), AxisOrder("LPS"), AxisOrder("LPS"), (), in_pixels=False, classes=2
    )


def run_on_meta(configuration):
    patch = configuration["patch_size"]
    with torch.device("meta"):
        network = build_network(configuration["architecture"], 1, 3)
        assert network(torch.empty(2, 1, *patch)).shape == (2, 3, *patch)
    return network.compute_conv_feature_map_size(patch)


@pytest.mark.parametrize("seed", range(8))
def test_planned_patches_are_safe_and_run_through_the_real_network(seed, tmp_path, monkeypatch):
    rng = np.random.default_rng(seed)
    spacing = tuple(np.roll([rng.choice([0.8, 1.2, 3.0, 5.0]), 0.7, 0.7], seed).tolist())
    shape = tuple(int(rng.uniform(40, 200) / size) + 8 for size in spacing)
    planner = nnUNetPlannerResEncM if seed % 2 else ExperimentPlanner
    project = stock_project(tmp_path, monkeypatch, planner, shape, spacing)
    plans = project.plans()
    for parent, rule in itertools.product(plans["configurations"], ("fdps", "context", "paper")):
        found = measures(shape, spacing, rng.choice([0.2, 0.3, 0.4, 0.5], 3), rng.uniform(3, 60, 3))
        settings = Settings(rule=rule, quick=rng.random() < 0.2)
        plan, added = configure(project, found, settings, parent=parent, name="mine")
        manager = PlansManager(plans | {"configurations": plans["configurations"] | added})
        own, stock = manager.get_configuration("mine").configuration, resolve(plans, parent)
        before, after, memory = planned_layout(stock, 3), planned_layout(own, 3), run_on_meta(own)
        assert after.memory == memory
        assert own["data_identifier"] == stock["data_identifier"]
        if parent in ("2d", "3d_fullres"):
            assert [spacing[axis] for axis in plan["patch"]["file_axes"]] == own["spacing"]
        if rule != "paper":
            assert memory <= before.memory
            assert (np.subtract(after.patch, after.network.divisors) < after.image).all()
            assert after.dummy_2d == before.dummy_2d or settings.quick


@pytest.mark.parametrize("thick", range(3))
def test_each_side_lands_on_the_axis_that_was_measured(thick, tmp_path, monkeypatch):
    shape, spacing = (150, 170, 190), tuple(1.0 + 0.01 * (axis == thick) for axis in range(3))
    project = stock_project(tmp_path, monkeypatch, ExperimentPlanner, shape, spacing)
    forward = project.plans()["transpose_forward"]
    for dimensions in itertools.permutations((0.2, 0.4, 0.6)):
        found = measures(shape, spacing, dimensions)
        plan, added = configure(project, found, Settings(rule="paper"), parent="3d_fullres", name="mine")
        in_plans_order = [dimensions[2 - axis] for axis in forward]
        assert (np.diff(np.take(added["mine"]["patch_size"], np.argsort(in_plans_order))) <= 0).all()
    assert len(set(plan["patch"]["before"])) > 1
    estimate = estimate_plan(found, Settings())["patch"]
    assert (estimate["before"], estimate["file_axes"]) == (
        plan["patch"]["before"],
        plan["patch"]["file_axes"],
    )


def test_strides_and_kernels_are_nnunet_s():
    rng = np.random.default_rng(0)
    for ndim in [2, 3] * 150:
        patch, spacing = rng.integers(4, 300, ndim).tolist(), rng.choice([0.4, 0.7, 1, 2.5, 5], ndim).tolist()
        _, strides, kernels, _, _ = get_pool_and_conv_props(spacing, patch, 4, 999999)
        options = Network.plain(ndim).derived(patch, spacing).options
        assert (options["strides"], options["kernel_sizes"]) == tuple(np.array([strides, kernels]).tolist())
