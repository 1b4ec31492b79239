"""The half of the trainer that keeps a fold's folder: its lock, log, record and checkpoints."""

import errno
import logging
import math
import os
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from filelock import FileLock, Timeout
from nnunetv2.training.nnUNetTrainer.variants.data_augmentation.nnUNetTrainerNoMirroring import (
    nnUNetTrainerNoMirroring,
)

from tubule.errors import InputError
from tubule.execution.threads import thread_count
from tubule.integrations.nnunet import checkpoints
from tubule.integrations.nnunet.devices import PeakMemory
from tubule.integrations.nnunet.fold_record import begin_record
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.log import TERM, Log
from tubule.integrations.nnunet.pretrained import load_pretrained
from tubule.integrations.nnunet.project import check_folds, read_splits
from tubule.integrations.nnunet.records import digest_files
from tubule.integrations.nnunet.settings import ModelNotes
from tubule.io import write_json
from tubule.io.atomic import WriteError

_SAVE_SECONDS, _SMALL_SAVE_SECONDS = 600, 30
"""A kill loses so much at most. A small network's checkpoint is written in a moment."""
_MOST_THREADS = 8
"""Each holds a whole case while it is hashed or skeletonised."""
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ResumableTrainer(nnUNetTrainerNoMirroring):
    """nnU-Net's trainer, safe to kill at any moment. Its loss must keep its last `terms`.

    It saves after its first epoch, and then whenever `save_seconds` have passed. The best epoch waits in
    memory until then. `after_step` and `after_epoch` may be replaced, to show progress. The latter gets the
    fold's record.
    """

    def __init__(
        self,
        plans: dict[str, Any],
        configuration: str,
        fold: int | str,
        dataset_json: dict[str, Any],
        device: torch.device,
    ) -> None:
        super().__init__(plans, configuration, fold, dataset_json, device)
        self.notes = ModelNotes.of(self.configuration_manager.configuration)
        self.settings = self.notes.settings
        self.threads = min(thread_count(None), _MOST_THREADS)
        self.save_every = math.inf  # nnU-Net would count epochs.
        self.save_seconds = _save_seconds(_SMALL_SAVE_SECONDS if self.settings.size else _SAVE_SECONDS)
        self.logger.local_logger = self._log = Log()
        self.after_step: Callable[[], None] = lambda: None
        self.after_epoch: Callable[[dict[str, Any]], None] = lambda record: None
        self._folder = FoldFolder.at(Path(self.output_folder))
        self._lock = FileLock(self._folder.path / ".lock", blocking=False)
        self._record: dict[str, Any] = {}
        self._warm = False
        self._best: dict[str, Any] | None = None
        self._saved_at = -math.inf

    def _bare_network(self) -> torch.nn.Module:
        network = self.network.module if self.is_ddp else self.network
        return getattr(network, "_orig_mod", network)  # What torch.compile wrapped.

    def print_to_log_file(self, *parts: Any, **options: Any) -> None:
        # nnU-Net writes in the locale's encoding, which may lack the letters of a class's name.
        escaped = (str(part).encode("ascii", "backslashreplace").decode() for part in parts)
        super().print_to_log_file(*escaped, **options)

    def do_split(self) -> tuple[list[str], list[str]]:
        # nnU-Net writes splits_final.json if there is none, and folds may start together.
        with FileLock(Path(self.preprocessed_dataset_folder_base, ".splits.lock")):
            # For a fold beyond the splits it would draw cases at random.
            check_folds(str(self.fold), read_splits(Path(self.preprocessed_dataset_folder_base)))
            return super().do_split()

    def run_training(self) -> None:
        try:
            super().run_training()
        except OSError as error:
            if error.errno in _DISK_FULL and error.filename is None:  # nnU-Net's own small files.
                raise WriteError(error.errno, error.strerror, self.output_folder) from error
            raise
        finally:
            self._lock.release()
            with _root_logger_kept():
                self.dataloader_train = self.dataloader_val = None  # This ends their workers.

    def get_dataloaders(self) -> tuple[Any, Any]:
        with _root_logger_kept():
            return super().get_dataloaders()

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        self._record = begin_record(self)
        if self.settings.pretrained and self.current_epoch == 0:
            load_pretrained(Path(self.settings.pretrained), self._bare_network())
            self._record["pretrained_sha256"] = digest_files([Path(self.settings.pretrained)])
        super().on_train_start()
        self._memory = PeakMemory(self.device)
        self.loss.register_forward_hook(self._memory.sample)
        if self.local_rank == 0:
            try:  # Only now, so that no loader process inherits the lock and keeps it after a kill.
                self._lock.acquire()
            except Timeout:
                raise InputError(f"another process is training in {self._folder.path}.") from None
            for leftover in self._folder.path.glob(".*.pth"):
                leftover.unlink()

    def train_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        output = super().train_step(batch) | self._last_terms()
        if not self._warm:
            self._warm = True
            self._memory.restart()
        self.after_step()
        return output

    def validation_step(self, batch: dict[str, Any]) -> dict[str, Any]:
        return super().validation_step(batch) | self._last_terms()

    def _last_terms(self) -> dict[str, float]:
        values = torch.stack([value.float() for value in self.loss.terms.values()]).tolist()
        return {TERM + name: value for name, value in zip(self.loss.terms, values, strict=True)}

    def on_train_epoch_end(self, train_outputs: list[dict[str, Any]]) -> None:
        super().on_train_epoch_end(train_outputs)
        self._log_terms("train", train_outputs)

    def on_validation_epoch_end(self, val_outputs: list[dict[str, Any]]) -> None:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # An unseen class has NaN.
            super().on_validation_epoch_end(val_outputs)
        self._log_terms("validation", val_outputs)

    def _log_terms(self, stage: str, outputs: list[dict[str, Any]]) -> None:
        keys = [key for key in outputs[0] if key.startswith(TERM)]
        ranks = [[[output[key] for key in keys] for output in outputs]]
        if self.is_ddp:
            ranks *= dist.get_world_size()
            dist.all_gather_object(ranks, ranks[0])
        means = np.ma.masked_invalid(np.concatenate(ranks)).mean(axis=0).filled(np.nan).tolist()
        terms = {key.removeprefix(TERM): mean for key, mean in zip(keys, means, strict=True)}
        for name, mean in terms.items():
            self.logger.log(f"{stage}_{TERM}{name}", mean, self.current_epoch)
        self.print_to_log_file(
            f"{stage} terms:", ", ".join(f"{name} {mean:.4f}" for name, mean in terms.items())
        )

    def on_epoch_end(self) -> None:
        super().on_epoch_end()
        if self.local_rank == 0:
            self._record |= {
                "seconds": self._log.epoch_seconds().sum(),
                "peak_memory": max(self._record["peak_memory"], self._memory.bytes),
                "curves": self._log.curves(),
            }
            if (
                self.current_epoch < self.num_epochs
                and time.monotonic() >= self._saved_at + self.save_seconds
            ):
                self.save_checkpoint(str(self._folder.checkpoint("latest")))
            self.after_epoch(self._record)

    def on_train_end(self) -> None:
        if self.local_rank == 0:
            self._log.plot(self.output_folder)  # nnU-Net's export needs the picture.
        super().on_train_end()

    def save_checkpoint(self, filename: str) -> None:
        if self.local_rank != 0 or self.disable_checkpointing:
            return
        state = checkpoints.portable_state(self, self._bare_network())
        if Path(filename) == self._folder.checkpoint("best"):  # Early on, that is nearly every epoch.
            self._best = checkpoints.on_cpu(state, copy=True)
            return
        if "curves" in self._record:  # A finished fold that is continued has nothing to add.
            write_json(self._folder.record, self._record)
        if self._best:  # First, since the other checkpoint says that this epoch has been seen.
            checkpoints.write_checkpoint(self._best, self._folder.checkpoint("best"))
        checkpoints.write_checkpoint(state, Path(filename))
        self._best, self._saved_at = None, time.monotonic()

    def load_checkpoint(self, filename_or_checkpoint: str) -> None:
        # nnU-Net would run any code in the file, so the restricted loader has to accept it first.
        checkpoints.read_checkpoint(Path(filename_or_checkpoint))
        super().load_checkpoint(filename_or_checkpoint)
        # Another device lays its weights out otherwise, and fused optimisers walk memory without looking.
        for weight, state in self.optimizer.state.items():
            for name, moment in state.items():
                if isinstance(moment, torch.Tensor) and moment.shape == weight.shape:
                    state[name] = torch.empty_like(weight).copy_(moment)


def _save_seconds(default: float) -> float:
    text = os.environ.get("TUBULE_SAVE_SECONDS", "").strip()
    if text and not text.isdecimal():
        raise InputError(f"TUBULE_SAVE_SECONDS is {text!r}, but must be a whole number of seconds.")
    return float(text or default)


@contextmanager
def _root_logger_kept() -> Iterator[None]:
    """batchgenerators' loaders log to the root logger, which without a handler installs one for good."""
    root, handler = logging.getLogger(), logging.NullHandler()
    root.addHandler(handler)
    try:
        yield
    finally:
        root.removeHandler(handler)
