"""Try a device before a long run: its tests, then training, resuming and predicting beside stock nnU-Net.

A GPU gets a full-sized network. A CPU gets a small one, which shows only that all of this still works.
"""

import harness  # isort: skip

import argparse
import gc
import io
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoMirroring import (
    nnUNetTrainerNoMirroring,
)
from scipy import ndimage

import tubule
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet import devices, launch
from tubule.integrations.nnunet.records import read_record
from tubule.integrations.nnunet.settings import LOSSES, Settings
from tubule.io import write_image, write_labels
from tubule.jobs.plan.request import Request
from tubule.jobs.train.workspace import Workspace
from tubule.phantoms.anatomy import anatomy_case
from tubule.volume import Grid, Image
from tubule.wording import sides

ROOT = Path(__file__).parents[1]
CASES = 5
STOCK = "stock nnU-Net"


def write_cases(folder, zoom):
    for seed in range(CASES):
        image, phantom = anatomy_case(seed)
        image, labels = ndimage.zoom(image, zoom, order=1), ndimage.zoom(phantom.labels, zoom, order=0)
        grid = replace(Grid.from_spacing(image.shape, (1, 1, 1)), has_orientation=True)
        write_image(folder / "images" / f"case{seed}.nii.gz", Image(image[None], grid))
        write_labels(folder / "labels" / f"case{seed}.nii.gz", labels, like=grid)


def timed(function, device):
    """Return the seconds until a GPU has finished a call, or its CPU time, and the call's result."""
    clock = time.process_time if device.type == "cpu" else time.perf_counter
    wait = torch.get_device_module(device).synchronize
    wait()
    start, result = clock(), function()
    wait()
    return clock() - start, result


def loss_step(trainer, batch):
    """Return a call that runs the loss alone, forward and backward."""
    mixed = partial(torch.autocast, trainer.device.type, enabled=trainer.device.type == "cuda")
    with mixed():
        outputs = [
            level.detach().requires_grad_() for level in trainer.network(batch["data"].to(trainer.device))
        ]
    targets = [target.to(trainer.device) for target in batch["target"]]

    def step():
        with mixed():
            total = trainer.loss(outputs, targets)
        total.backward()

    return step


def step_costs(trainer, steps, scratch):
    """Return the median seconds of a step and of its loss, their peak bytes, and the seconds to save."""
    device, memory = trainer.device, devices.PeakMemory(trainer.device)
    trainer.on_train_start()
    trainer.network.train()
    trainer.loss.register_forward_hook(memory.sample)
    batches = [next(trainer.dataloader_train) for _ in range(steps)]
    trainer.dataloader_train = trainer.dataloader_val = None  # Their workers would disturb the clock.
    trainer.train_step(batches[0])  # Compiles, and lets cuDNN choose.
    memory.restart()
    times, results = zip(*(timed(partial(trainer.train_step, each), device) for each in batches), strict=True)
    if not all(np.isfinite(result["loss"]) for result in results):
        sys.exit(f"The loss is not finite: {results}")
    peak, alone = memory.bytes, loss_step(trainer, batches[0])
    loss = statistics.median(timed(alone, device)[0] for _ in range(steps + 1))
    saving = timed(partial(trainer.save_checkpoint, str(scratch / "trial.pth")), device)[0]
    return statistics.median(times), loss, peak, saving


def quick_step_seconds(project, device, steps):
    """Return the median seconds of a quick step. Each gets another batch, so that a changing shape would show."""
    with redirect_stdout(io.StringIO()):
        trainer = launch.make_trainer(project, "quick", 0, device)
        trainer.on_train_start()
    trainer.network.train()
    first, *batches = (next(trainer.dataloader_train) for _ in range(steps + 1))
    trainer.dataloader_train = trainer.dataloader_val = None
    trainer.train_step(first)
    return statistics.median(timed(partial(trainer.train_step, batch), device)[0] for batch in batches)


def train_and_resume(project, name, device):
    """Stop a fold after its first epoch, and continue it."""
    epochs = []

    def after_epoch(record):
        epochs.append(len(record["curves"]["train_loss"]))
        if epochs == [1]:
            raise InterruptedError

    options = {"device": device, "validate": False, "after_step": lambda: None, "after_epoch": after_epoch}
    with suppress(InterruptedError):
        launch.train_fold(project, name, 0, **options)
    launch.train_fold(project, name, 0, **options)
    curve = read_record(project.fold(name, 0).record)["curves"]["train_loss"]
    if epochs != [1, 2] or not project.fold(name, 0).finished or not np.isfinite(curve).all():
        sys.exit(f"{name} did not resume: it ran the epochs {epochs}, with the losses {curve}.")


def training(workspace, device, steps, scratch):
    project = workspace.project
    harness.print_header("Trainer", "Step (ms)", "Speed-up", "Loss (ms)", "Peak memory (GB)", "Saving (s)")
    for name in (STOCK, *LOSSES):
        with redirect_stdout(io.StringIO()):
            if name == STOCK:
                plans = project.plans() | {"continue_training": False}
                trainer = nnUNetTrainerNoMirroring(plans, LOSSES[0], 0, project.description(), device)
            else:
                trainer = launch.make_trainer(project, name, "all", device)
            step, loss, peak, saving = step_costs(trainer, steps, scratch)
        del trainer
        gc.collect()  # Or its network would count in the next one's memory.
        if name == STOCK:
            baseline = step
        harness.print_row(
            name, round(1000 * step), f"{baseline / step:.2f}x", 1000 * loss, peak / 1e9, saving
        )
    workspace.add("quick", Settings(quick=True, epochs=2, steps=2))
    print(f"\nA quick step takes {1000 * quick_step_seconds(project, device, steps):.0f} ms.")
    for name in (*LOSSES, "quick"):
        train_and_resume(project, name, device)
    print("\nEach loss, and a quick run, was stopped after one epoch and resumed to its end.")


def prediction(model, scan, device, scratch):
    def stock():
        predictor = nnUNetPredictor(use_mirroring=False, device=device, allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(model), [0])
        predictor.predict_from_files_sequential([[str(scan)]], [str(scratch / "stock")])

    def ours(name, **options):
        hardware = Hardware(device.type, threads=1)
        arguments = model, scan, scratch / f"{name}.nii.gz"
        tubule.predict(*arguments, folds=[0], refine=False, overwrite=True, hardware=hardware, **options)

    calls = {"stock": stock, "exact": partial(ours, "exact", exact=True), "default": partial(ours, "default")}
    harness.print_header("Predicting one scan", "Seconds", "Peak memory (GB)", "Voxels like stock's (%)")
    for name, call in calls.items():
        memory = devices.PeakMemory(device)
        with redirect_stdout(io.StringIO()), devices.borrowed_torch(1):
            call()  # Compiles.
            memory.restart()
            with torch.nn.modules.module.register_module_forward_hook(memory.sample):
                call()
            seconds = timed(call, device)[0]
        labels, expected = (tubule.read_labels(scratch / f"{each}.nii.gz").array for each in (name, "stock"))
        alike = np.mean(labels == expected)
        harness.print_row(name, seconds, memory.bytes / 1e9, f"{100 * alike:.2f}")
        if name == "exact" and alike < 0.98:  # A barely trained network has many near ties.
            sys.exit("Tubule's exact prediction differs from nnU-Net's.")


def main(device, scratch):
    small = device.type == "cpu"
    chosen = "reads_no_value or a_gpu" if small else "not compile"
    if subprocess.call(
        [sys.executable, "-m", "pytest", "-q", "tests/losses/test_devices.py", "-k", chosen], cwd=ROOT
    ):
        sys.exit("The tests of the device failed.")
    write_cases(scratch / "data", 1 / 3 if small else 3)
    workspace = Workspace.create(Request.of(scratch / "data", {}), scratch / "out")
    for loss in LOSSES:
        workspace.add(loss, Settings(rule="unchanged", loss=loss, epochs=2, steps=2))
    workspace.preprocess(LOSSES[0])
    configuration = workspace.project.configuration(LOSSES[0])
    print(
        f"\n{torch.cuda.get_device_name() if device.type == 'cuda' else device.type}, torch {torch.__version__}: "
        f"a batch of {configuration['batch_size']} patches of {sides(configuration['patch_size'])}"
    )
    os.environ |= workspace.project.environment() | launch.loader_workers(device, None)
    with devices.borrowed_torch(1):
        torch.backends.cudnn.benchmark = True  # As in training. `predict` leaves the switch off.
        training(workspace, device, 2 if small else 10, scratch)
    prediction(
        workspace.project.model_folder(LOSSES[0]), scratch / "data/images/case0.nii.gz", device, scratch
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--device", choices=["cuda", "mps", "cpu"], help="by default the best that torch finds"
    )
    began = time.time()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        try:
            main(devices.choose_device(parser.parse_args().device), Path(folder))
        except tubule.InputError as error:
            sys.exit(str(error))
    print(f"\nAll passed, in {math.ceil((time.time() - began) / 60)} min.")
