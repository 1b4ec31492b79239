"""Start or continue one fold, in this process or through nnU-Net's DDP."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from nnunetv2.run.run_training import find_free_network_port, maybe_load_checkpoint, run_training

from tubule.errors import InputError
from tubule.execution.threads import thread_count
from tubule.integrations.nnunet.devices import borrowed_torch
from tubule.integrations.nnunet.project import TRAINER, Fold, Project, environment
from tubule.integrations.nnunet.trainer import TubuleTrainer
from tubule.io import read_json

_MOST_WORKERS = 12
"""nnU-Net's own number of loader processes for each GPU."""


def loader_workers(device: torch.device, threads: int | None, gpus: int = 1) -> dict[str, str]:
    """Return the variable that gives each GPU's loaders the cores that its training process leaves free.

    nnU-Net counts the machine's cores, not the job's. It adds half as many processes for validation, which
    work only while the others wait.
    """
    spare = min(max(1, thread_count(threads) // gpus - 1), _MOST_WORKERS)
    # On a CPU, loader processes would only take cores from the network, and their order is not repeatable.
    default = 0 if device.type == "cpu" else spare
    return {"nnUNet_n_proc_DA": os.environ.get("nnUNet_n_proc_DA", str(default))}


def make_trainer(project: Project, name: str, fold: Fold, device: torch.device) -> TubuleTrainer:
    """Build the trainer, at its last checkpoint if it has one. The project's variables must be set."""
    begun = project.fold(name, fold).begun
    # By name, nnU-Net would first import all of its own trainers, and torchvision with them.
    plans = project.plans() | {"continue_training": begun}
    description = read_json(project.folder / "dataset.json")
    trainer = TubuleTrainer(plans, name, fold, description, device)
    maybe_load_checkpoint(trainer, begun, validation_only=False)
    return trainer


def train_fold(
    project: Project,
    name: str,
    fold: Fold,
    *,
    device: torch.device,
    validate: bool,
    after_step: Callable[[], None],
    after_epoch: Callable[[dict[str, Any]], None],
    threads: int | None = None,
) -> None:
    """Train to the end, then with `validate` predict the validation cases. nnU-Net logs to its file only."""
    with (
        environment(project.environment() | loader_workers(device, threads)),
        borrowed_torch(threads if device.type == "cpu" else 1),  # Beside a GPU, the cores are the loaders'.
        Path(os.devnull).open("w", errors="ignore") as quiet,
        redirect_stdout(quiet),
    ):
        torch.backends.cudnn.benchmark = True
        trainer = make_trainer(project, name, fold, device)
        trainer.after_step, trainer.after_epoch = after_step, after_epoch
        trainer.threads = min(trainer.threads, thread_count(threads))
        if not project.fold(name, fold).finished:
            trainer.run_training()
        if validate:
            trainer.perform_actual_validation()


def train_fold_on_gpus(
    project: Project, name: str, fold: Fold, gpus: int, *, threads: int | None = None
) -> None:
    """Hand the fold to `nnUNetv2_train -num_gpus`, which also validates."""
    if gpus > (batch := project.configuration(name)["batch_size"]):
        raise InputError(
            f"gpus is {gpus}, but nnU-Net shares one batch among them, and {name} has a batch of {batch}."
        )
    ranks = loader_workers(torch.device("cuda"), threads, gpus) | {"OMP_NUM_THREADS": "1"}
    # nnU-Net would leave these two set.
    ranks["MASTER_ADDR"] = "localhost"
    ranks["MASTER_PORT"] = os.environ.get("MASTER_PORT") or str(find_free_network_port())
    with environment(project.environment() | ranks), _output_to_errors():
        arguments = project.folder.name, name, fold, TRAINER, project.plans_file.stem
        run_training(*arguments, num_gpus=gpus, continue_training=True)


@contextmanager
def _output_to_errors() -> Iterator[None]:
    """Keep standard output for the result, also in the processes started meanwhile."""
    sys.stdout.flush()
    kept = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)
