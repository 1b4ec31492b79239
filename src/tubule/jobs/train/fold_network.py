"""Train the network of one fold, and say how it goes."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tubule.errors import InputError
from tubule.execution.stages import Hardware, Progress, duration, silent
from tubule.integrations.nnunet.folds import Fold
from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.records import read_record
from tubule.integrations.nnunet.settings import ModelNotes
from tubule.planning.network import Network

log = logging.getLogger("tubule")


def train_network(
    project: Project,
    name: str,
    fold: Fold,
    hardware: Hardware,
    *,
    validate: bool = False,
    progress: Progress = silent,
) -> dict[str, Any]:
    """Train one fold from where it stopped, and return its record: settings, curves, seconds, peak memory.

    `validate` adds nnU-Net's own prediction of the validation cases, which a cascade builds on.
    """
    from tubule.integrations.nnunet import devices, launch

    folder = project.fold(name, fold)
    configuration = project.configuration(name)
    if Network(configuration["architecture"]).stages < 2:
        raise InputError(
            f"the images are too small for a U-Net: the patch would be {configuration['patch_size']}."
        )
    device = devices.choose_device(hardware.device, hardware.gpus)
    awaited = [folder.summary]
    if following := configuration.get("next_stage"):
        awaited.append(folder.model / "predicted_next_stage" / following)
    validate = validate and not (folder.finished and all(path.exists() for path in awaited))
    if not folder.finished:
        folder.forget_results()
    if folder.finished and not validate:
        log.info(f"Fold {fold} is trained already.")
    elif hardware.gpus > 1:
        launch.train_fold_on_gpus(project, name, fold, hardware.gpus, threads=hardware.threads)
    else:
        epochs, steps = _schedule(configuration)
        done = len(read_record(folder.record)["curves"]["train_loss"]) if folder.begun else 0
        log.info(
            f"Skeletonising, then training fold {fold} on {device.type} for {epochs * steps:,} steps"
            + (f", from epoch {done} on." if done else ".")
        )

        with _Display(progress, epochs, steps, done) as display:
            launch.train_fold(
                project,
                name,
                fold,
                device=device,
                threads=hardware.threads,
                validate=validate,
                after_step=display.after_step,
                after_epoch=display.after_epoch,
            )
    return read_record(folder.record)


class _Display(ExitStack):
    """Shows a training's progress. Its clock starts after the first step, since setting up takes far longer."""

    def __init__(self, progress: Progress, epochs: int, steps: int, epochs_done: int) -> None:
        super().__init__()
        self._progress, self._epochs = progress, epochs
        self._left = (epochs - epochs_done) * steps
        self._advance: Callable[[], None] | None = None
        self._start, self._left_at_start = 0.0, 0

    def after_step(self) -> None:
        self._left -= 1
        if self._advance is None:
            self._start = time.monotonic()
            self._left_at_start = self._left
            self._advance = self.enter_context(self._progress("Training", self._left + 1))
        self._advance()

    def after_epoch(self, record: dict[str, Any]) -> None:
        last = {key: curve[-1] for key, curve in record["curves"].items()}
        terms = ", ".join(
            f"{key.removeprefix('train_')} {value:.3f}"
            for key, value in last.items()
            if key.startswith("train_")
        )
        epoch = len(record["curves"]["train_loss"])
        line = f"Epoch {epoch}/{self._epochs}: {terms}; validation Dice {last['pseudo_dice']:.3f}"
        if timed := self._left_at_start - self._left:
            line += f"; {duration((time.monotonic() - self._start) / timed * self._left)} left"
        log.info(line)


def announce(project: Project, name: str, folds: list[Fold], hardware: Hardware) -> None:
    """Warn how long a full-sized network will take, if it is to train on a CPU."""
    from tubule.integrations.nnunet import devices

    configuration = project.configuration(name)
    if ModelNotes.of(configuration).settings.size or devices.choose_device(hardware.device).type != "cpu":
        return
    step = devices.cpu_step_seconds(configuration, *project.network_ends())
    epochs, steps = _schedule(configuration)
    log.warning(
        f"On this CPU, {epochs} epochs of {steps} steps will take roughly "
        f"{duration(step * steps * epochs * len(folds))}. "
        "--quick and --medium size a run for a CPU; give that one a new -o or --name."
    )


def _schedule(configuration: dict[str, Any]) -> tuple[int, int]:
    return ModelNotes.of(configuration).settings.schedule(len(configuration["patch_size"]))
