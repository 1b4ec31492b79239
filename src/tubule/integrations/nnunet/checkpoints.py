"""Checkpoints that stock nnU-Net reads without Tubule, and that torch's restricted loader accepts."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tubule.errors import InputError
from tubule.io.atomic import replacing

_NUMPY_SCALAR = np.float64(0).__reduce__()[0]
_NUMPY_ARRAY = np.zeros(0).__reduce__()[0]
_PLAIN_TYPES = np.typecodes["AllInteger"] + np.typecodes["Float"] + "?U"
"""Arrays of objects stay out, since those may be anything."""
_HARMLESS: list[Any] = [
    _NUMPY_SCALAR,
    _NUMPY_ARRAY,
    (_NUMPY_SCALAR, "numpy.core.multiarray.scalar"),  # Their names before NumPy 2.
    (_NUMPY_ARRAY, "numpy.core.multiarray._reconstruct"),
    np.ndarray,
    np.dtype,
    *{type(np.dtype(code)) for code in _PLAIN_TYPES},
]


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Load tensors and plain values, and the NumPy numbers and arrays in a stock checkpoint. No code is run."""
    try:
        with torch.serialization.safe_globals(_HARMLESS):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError) as error:
        raise InputError(
            f"{path} is damaged, or holds objects that could run code when loaded, so it was not opened."
        ) from error
    if not isinstance(checkpoint, dict) or not {"network_weights", "init_args"} <= set(checkpoint):
        raise InputError(f"{path} is not an nnU-Net checkpoint.")
    return checkpoint


def portable_state(trainer: Any, network: torch.nn.Module) -> dict[str, Any]:
    """Return what nnU-Net would save, under the name of the stock trainer, whose network this is.

    nnU-Net builds it only on the way to a file, and reading that back would cost more than the saving.
    """
    log = trainer.logger.get_checkpoint()
    return {
        "network_weights": network.state_dict(),
        "optimizer_state": trainer.optimizer.state_dict(),
        "grad_scaler_state": trainer.grad_scaler and trainer.grad_scaler.state_dict(),
        "logging": _plain(log),
        "_best_ema": _plain(trainer._best_ema),
        "current_epoch": len(log["epoch_end_timestamps"]),
        "init_args": _plain(trainer.my_init_kwargs),
        "trainer_name": "nnUNetTrainer",
        "trained_by": type(trainer).__name__,
        "inference_allowed_mirroring_axes": trainer.inference_allowed_mirroring_axes,
    }


def on_cpu(state: Any, *, copy: bool = False) -> Any:
    """Bring a state's tensors to the CPU. With `copy`, further training leaves the result unchanged."""
    moved: dict[Any, torch.Tensor] = {}  # The decoder lists the encoder's weights again; they stay shared.

    def move(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: move(item) for key, item in value.items()}
        if not isinstance(value, torch.Tensor):
            return value
        place = value.data_ptr(), value.shape
        if place not in moved:
            moved[place] = value.to("cpu", copy=copy)
        return moved[place]

    return move(state)


def write_checkpoint(state: dict[str, Any], path: Path) -> None:
    """Write a state whole or not at all, so that it also opens on a machine without a GPU."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        try:
            torch.save(on_cpu(state), file)
        except RuntimeError as error:  # torch hides a full disk behind its failure to close the archive.
            raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value
