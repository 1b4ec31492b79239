"""From a normalised image to its labels and probabilities."""

import logging
import math
import re
from dataclasses import astuple, replace
from typing import Any

import numpy as np
import torch

from tubule.execution.stages import Progress, silent
from tubule.foreground import Foreground
from tubule.inference.export import Export
from tubule.inference.resizing import ResampledImage, Resampling
from tubule.inference.speed import half_precision
from tubule.inference.tile_network import TileNetwork
from tubule.inference.tiling import TileAxis
from tubule.inference.window import Placement, Window
from tubule.probabilities import Probabilities

CPU = torch.device("cpu")
_BATCH_VOXELS = {"cpu": 2**17, "gpu": 2**21}
_SLIGHT_WORK = 2**19
"""Voxels of all tiles together, up to which nothing noticeable can be saved."""
_SWAP = (1, 0, 2)
_SHORT_OF_MEMORY = re.compile(
    "out of memory|insufficient memory|invalid buffer size|alloc(ation)?_failed|failed to allocate"
    "|unable to find (an engine|a valid cudnn algorithm)",
    re.IGNORECASE,
)
"""How CUDA, cuDNN, cuBLAS and Apple's backend say so. Only the first has an error class for it."""


def segment(
    image: np.ndarray,
    network: TileNetwork,
    resampling: Resampling | None = None,
    *,
    coarse: np.ndarray | None = None,
    step: float = 0.5,
    exact: bool = False,
    probabilities: bool = True,
    device: torch.device = CPU,
    progress: Progress = silent,
) -> tuple[Foreground, Probabilities]:
    """Blend a network's tiles over an image, and return the result on the image's own grid.

    Parameters
    ----------
    image : (channels, planes, rows, columns) float32
    network : TileNetwork
    resampling : Resampling, optional
        The grid that the network works on; by default the image's.
    coarse : (planes, rows, columns) int, optional
        An earlier stage's labels, which the network gets as its last channel.
    step : float
        The greatest distance between tiles, as a share of their side.
    exact : bool
        Run every tile in float32. Otherwise tiles overlap only near foreground, and 16 bits are used where
        the device is faster with them.
    probabilities : bool
        Without them, their support is empty. The labels are the same, and come sooner.
    device : torch.device
        If its memory is short, first the blend and then the network move to the CPU.

    Examples
    --------
    >>> bright = TileNetwork.of_logits(lambda tiles: torch.cat([1 - tiles, tiles], 1), (1, 2, 2), 2)
    >>> segment(np.eye(3, dtype="f")[None, None], bright)[0].to_array().tolist()
    [[[1, 0, 0], [0, 1, 0], [0, 0, 1]]]
    """
    resampling = resampling or Resampling(image.shape[1:])
    sides = list(zip(map(max, resampling.shape, network.patch), network.patch, strict=True))
    exact |= math.prod(len(TileAxis(size, side, step).starts) * side for size, side in sides) <= _SLIGHT_WORK
    if sides[1][0] / sides[1][1] > sides[0][0] / sides[0][1]:  # The window is then smaller along this axis.
        labels, found = segment(
            image.swapaxes(1, 2),
            _swapped(network),
            Resampling(*(_swap(sizes) for sizes in astuple(resampling))),
            coarse=None if coarse is None else coarse.swapaxes(0, 1),
            step=step,
            exact=exact,
            probabilities=probabilities,
            device=device,
            progress=progress,
        )
        return labels.transposed(_SWAP), found.turned(_SWAP)

    source = ResampledImage(
        torch.from_numpy(image), None if coarse is None else torch.from_numpy(coarse), resampling
    )

    @torch.inference_mode()
    def attempt(placement: Placement) -> tuple[Foreground, Probabilities]:
        half = None if exact else half_precision(placement.network)
        window = Window(
            source, network, step=step, every_tile=exact, doubts=probabilities, half=half, placement=placement
        )
        export = Export(window, network, resampling, image.shape[1:], probabilities=probabilities)
        with progress("Tiles", window.tiles) as advance:
            for complete in window.sweep(advance):
                export.take(complete)
        return export.result()

    on_gpu = {
        Placement(device, device, _BATCH_VOXELS["gpu"]): "tiles are blended on the CPU",
        Placement(device, CPU, 1): "the network runs on the CPU",
    }
    for placement, remedy in on_gpu.items() if device != CPU else ():
        try:
            return attempt(placement)
        except NotImplementedError:
            cause = f"torch {torch.__version__} lacks an operation on this GPU"
        except RuntimeError as error:
            if not _SHORT_OF_MEMORY.search(str(error)):
                raise
            cause = "The GPU's memory is short"
        logging.getLogger("tubule").warning(f"{cause}, so {remedy}, which is slower.")
    return attempt(Placement(CPU, CPU, _BATCH_VOXELS["cpu"]))


def _swap(items: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(items[axis] for axis in _SWAP)


def _swapped(network: TileNetwork) -> TileNetwork:
    return replace(
        network,
        forward=lambda tiles: network.forward(tiles.transpose(2, 3)).transpose(2, 3),
        patch=_swap(network.patch),
    )
