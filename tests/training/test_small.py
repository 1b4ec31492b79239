"""The small networks' sizes, and what a user is told about them."""

import inspect
import logging
import math
from contextlib import nullcontext
from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mirrored_tubes import tubule

from tubule import InputError, run
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet import muon
from tubule.integrations.nnunet.project import project_in
from tubule.integrations.nnunet.recipes import FIRST_QUICK, MEDIUM, QUICK
from tubule.integrations.nnunet.settings import Settings
from tubule.integrations.nnunet.small import SmallTraining
from tubule.jobs.plan.choice import _with_network
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source
from tubule.jobs.train import fold_network
from tubule.planning import Layout, PatchPlan
from tubule.planning.network import Network
from tubule.planning.parents import small_layout


def layout_of(recipe, ndim):
    parent = Layout((), Network.plain(ndim), (1.0,) * ndim, (512.0,) * ndim, 5)
    sizes = {name: getattr(recipe, name) for name in ("voxels", "features", "convolutions", "bias")}
    return small_layout(parent, **sizes)


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_medium_network_sees_more_than_a_quick_one(ndim):
    quick, medium = layout_of(QUICK[ndim], ndim), layout_of(MEDIUM[ndim], ndim)
    assert np.greater(medium.patch, quick.patch).all()
    assert medium.network.stages > quick.network.stages
    assert math.prod(medium.patch) <= MEDIUM[ndim].voxels


def test_a_medium_run_trains_and_predicts_with_its_own_row(data, tmp_path):
    tubule("run", data, "-o", tmp_path / "out", "--medium", "--epochs", 1, "--steps", 2, "--no-refine")
    configuration = project_in(tmp_path / "out").configuration("tubule")
    assert configuration["batch_size"] == MEDIUM[3].batch
    assert configuration["architecture"]["arch_kwargs"]["features_per_stage"][:2] == [*MEDIUM[3].features[:2]]
    assert len(list(tmp_path.glob("out/predictions/*.nii.gz"))) == 2
    assert "medium was true" in tubule("run", data, "-o", tmp_path / "out", "--quick", fails=True).stderr
    with pytest.raises(InputError, match="two sizes"):
        Settings(quick=True, medium=True)


def test_a_stored_run_keeps_its_recipe_and_its_network_can_be_fine_tuned():
    earlier = Settings.stored({"quick": True, "focus": True})
    assert earlier.recipe(3) == FIRST_QUICK[3] != Settings(quick=True).recipe(3)
    old, new = layout_of(FIRST_QUICK[3], 3), layout_of(QUICK[3], 3)
    assert (old.patch, old.network.options["features_per_stage"]) == ((40, 40, 40), [16, 16, 32, 64])
    assert (
        _with_network(PatchPlan("fdps", new, new, ()), old.network, small=True).after.network == old.network
    )


def test_the_rate_falls_in_a_straight_line_to_the_last_step():
    optimizer, rates = SimpleNamespace(param_groups=[{}]), []
    training = SmallTraining(QUICK[3], [8, 8, 8], epochs=2, steps=5, device=torch.device("cpu"))
    for epoch, step in np.ndindex(2, 5):
        training.set_rate(optimizer, epoch, step)
        rates.append(optimizer.param_groups[0]["lr"])
    assert rates == pytest.approx(np.linspace(muon.RATE, 0, 10, endpoint=False))
    replace(training, recipe=FIRST_QUICK[3]).set_rate(optimizer, 0, 0)
    assert optimizer.param_groups[0]["lr"] == rates[-1]


@pytest.mark.parametrize(
    ("options", "idle"),
    [
        ({"focus": False}, ["--no-focus"]),
        ({"focus": False, "medium": True}, []),
        ({"loss": "dice-ce", "skeleton": "lee"}, ["--skeleton"]),
        ({"loss": "dice-ce"}, []),
    ],
)
def test_an_option_that_would_do_nothing_says_so(options, idle, caplog):
    Request.of(".", options).settings(Settings())
    assert [message.partition(" has no effect")[0] for message in caplog.messages] == idle


def test_the_time_left_leaves_out_the_setting_up(monkeypatch, caplog):
    clock, opened = SimpleNamespace(now=0, monotonic=lambda: clock.now), []
    monkeypatch.setattr(fold_network, "time", clock)

    def progress(_description, total):
        opened.append((clock.now, total))
        return nullcontext(lambda: None)

    with caplog.at_level(logging.INFO, "tubule"), fold_network._Display(progress, 4, 10, 1) as display:
        for clock.now in range(3600, 3620, 2):  # An hour until the first step ends, then 2 s for each.
            display.after_step()
        display.after_epoch({"curves": {"train_loss": [1, 1], "pseudo_dice": [0, 0]}})
    assert opened == [(3600, 30)]
    assert caplog.messages[-1].endswith("; 40 s left")


def test_run_names_every_option():
    options = {field.name for kind in (Settings, Source, Hardware) for field in fields(kind)}
    assert options - set(inspect.signature(run).parameters) == {"path", "edition"}
