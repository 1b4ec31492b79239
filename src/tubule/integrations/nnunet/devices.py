"""Where and with how many threads torch runs, and how long a CPU would take."""

import logging
import math
import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import psutil
import torch
from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

from tubule.errors import InputError
from tubule.execution.threads import thread_count
from tubule.planning.network import Network

_MOST_THREADS = 8
"""More do not speed up the small convolutions that are feasible on a CPU."""
_TIMED_VOXELS = 32**3
"""On a smaller patch, the time is mostly overhead."""
_FIRST_TORCH_FOR_MPS = "2.8"
"""Earlier ones lack the transposed 3D convolution there."""


def choose_device(name: str | None, gpus: int = 1) -> torch.device:
    """Return the named device, or by default the best that the machine has."""
    if gpus > 1 and (name not in (None, "cuda") or gpus > torch.cuda.device_count()):
        raise InputError(
            f"gpus is {gpus}, which needs that many CUDA devices; torch finds {torch.cuda.device_count()}."
        )
    present = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    if present["mps"] and name in (None, "mps") and torch.__version__ < _FIRST_TORCH_FOR_MPS:
        cause = f"Apple's GPU needs torch {_FIRST_TORCH_FOR_MPS} or later, and this is {torch.__version__}."
        if name:
            raise InputError(f"{cause} Upgrade torch, or give --device cpu.")
        logging.getLogger("tubule").warning(f"{cause} The CPU is used.")
        present["mps"] = False
    if name is not None and not present.get(name):
        raise InputError(
            f"device is {name!r}, but torch finds only {', '.join(filter(present.get, present))}."
        )
    return torch.device(name or next(filter(present.get, present)))


@contextmanager
def borrowed_torch(threads: int | None = None) -> Iterator[None]:
    """Leave the caller's torch switches and random generators as they were, whatever happens inside.

    Meanwhile torch uses the given number of threads; by default its own, within the usable cores.
    """
    cudnn = torch.backends.cudnn
    count = torch.get_num_threads()
    switches = (cudnn.benchmark, cudnn.deterministic)
    generators = random.getstate(), np.random.get_state()
    # Reading a GPU's generator would start CUDA, so only those that the caller can have used are kept.
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    torch.set_num_threads(threads or min(count, thread_count(None), _MOST_THREADS))
    try:
        with torch.random.fork_rng(gpus):
            yield
    finally:
        torch.set_num_threads(count)
        cudnn.benchmark, cudnn.deterministic = switches
        random.setstate(generators[0])
        np.random.set_state(generators[1])


class PeakMemory:
    """The most bytes that steps have needed: in tensors on a GPU, or else in the whole process."""

    def __init__(self, device: torch.device) -> None:
        self._device, self.bytes = device, 0

    def restart(self) -> None:
        """Forget CUDA's peak so far, which holds earlier networks and cuDNN's trials of its algorithms."""
        if self._device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(self._device)
            self.bytes = 0

    def sample(self, *_: Any) -> None:
        """Call this at the end of a forward pass, when most is in use. Only CUDA keeps a peak of its own."""
        if self._device.type == "cuda":
            used = torch.cuda.max_memory_allocated(self._device)
        elif self._device.type == "mps":
            used = torch.mps.current_allocated_memory()
        else:
            used = psutil.Process().memory_info().rss
        self.bytes = max(self.bytes, used)


def build_network(architecture: dict[str, Any], channels: int, outputs: int) -> torch.nn.Module:
    """Build the network of a plans `architecture` block, without deep supervision."""
    name, options, imports = (
        architecture[key] for key in ("network_class_name", "arch_kwargs", "_kw_requires_import")
    )
    return get_network_from_plans(
        name, options, imports, channels, outputs, allow_init=False, deep_supervision=False
    )


def cpu_step_seconds(configuration: dict[str, Any], channels: int, outputs: int) -> float:
    """Estimate one training step, by timing the network on a small patch."""
    network = build_network(configuration["architecture"], channels, outputs)
    patch = configuration["patch_size"]
    divisors = Network(configuration["architecture"]).divisors
    shrink = min(1, _TIMED_VOXELS / math.prod(patch)) ** (1 / len(patch))
    small = [
        min(side, max(2, round(side * shrink / divisor)) * divisor)
        for side, divisor in zip(patch, divisors, strict=True)
    ]
    for _ in range(2):  # The first pass also sets up the convolutions.
        start = time.perf_counter()
        network(torch.randn(2, channels, *small)).sum().backward()
    return (
        (time.perf_counter() - start)
        * configuration["batch_size"]
        * math.prod(patch)
        / (2 * math.prod(small))
    )
