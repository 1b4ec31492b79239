"""A training step inside nnU-Net, against its stock trainer. It needs no data.

The network and the patch volume are those that nnU-Net plans for the generated anatomy.
"""

from harness import print_header, print_row, seconds, seconds_in_turns  # isort: skip

import io
import os
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import numpy as np
import torch
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoMirroring import (
    nnUNetTrainerNoMirroring,
)

from tubule.integrations.nnunet.settings import Settings
from tubule.integrations.nnunet.trainer import TubuleTrainer
from tubule.jobs.anatomy import write_anatomy
from tubule.jobs.plan.request import Request
from tubule.jobs.train.workspace import Workspace
from tubule.wording import sides

LOSSES = ("skeleton-recall", "cbdice", "cal")
BATCHES = 12


def start(kind, project, name):
    with redirect_stdout(io.StringIO()):
        plans = project.plans() | {"continue_training": False}
        trainer = kind(plans, name, 0, project.description(), torch.device("cpu"))
        trainer.on_train_start()
    return trainer


def load_batches(trainer):
    np.random.seed(0)
    torch.manual_seed(0)
    return [next(trainer.dataloader_train) for _ in range(BATCHES)]


def steps(workspace, quick):
    project, trainers = workspace.project, {}
    for loss in LOSSES:
        workspace.add(name := f"{loss}_{quick}", Settings(rule="unchanged", loss=loss, quick=quick))
        workspace.preprocess(name)
        trainers[loss] = start(TubuleTrainer, project, name)
    trainers = {"stock": start(nnUNetTrainerNoMirroring, project, name), **trainers}
    calls = [partial(trainer.train_step, load_batches(trainer)[0]) for trainer in trainers.values()]
    times = seconds_in_turns(calls, 30 if quick else 4)
    patch = sides(project.configuration(name)["patch_size"])
    size = ", `--quick`" if quick else ""
    for (key, trainer), step in zip(trainers.items(), times, strict=True):
        loading = seconds(partial(load_batches, trainer), repeats=2) / BATCHES
        print_row(f"{patch}{size}", key, step, f"{times[0] / step:.2f}x", loading)


def main(scratch):
    write_anatomy(scratch / "data", seeds=range(10))
    workspace = Workspace.create(Request.of(scratch / "data", {"threads": 1}), scratch / "out")
    workspace.add("first", Settings())
    os.environ |= workspace.project.environment() | {"nnUNet_n_proc_DA": "0"}
    print_header("Patch", "Trainer", "Step (s)", "Speed-up", "Loading a batch (s)")
    for quick in (False, True):
        steps(workspace, quick)


if __name__ == "__main__":
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
