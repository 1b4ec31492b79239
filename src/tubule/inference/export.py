"""Bring complete planes back to the scan's grid. Only voxels near foreground are resampled."""

import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch

from tubule.foreground import Foreground
from tubule.inference.resizing import Resampling, taps
from tubule.inference.tile_network import TileNetwork
from tubule.inference.window import Window
from tubule.probabilities import MOST_CLASSES, SURE_BACKGROUND, Probabilities, as_bytes

_VOXELS_PER_SLAB = 2**22
_VOXELS_IN_CACHE = 2**14
_MOST_DOUBTS = 2**24
"""A weak model is never sure. Of a larger scan, each slab keeps its share of so many voxels, the likeliest."""
_SURELY_UNLABELLED = 129
"""Of 255. Where the background has more than half, no class can win."""


class Export:
    """Collects labels and probabilities on a grid of `shape`, as the window completes its planes."""

    def __init__(
        self,
        window: Window,
        network: TileNetwork,
        resampling: Resampling,
        shape: tuple[int, ...],
        *,
        probabilities: bool,
    ) -> None:
        self._window, self._network, self._shape = window, network, shape
        sources, self._shares = zip(*map(taps, resampling.shape, shape, resampling.logits), strict=True)
        self._sources = [table + margin for table, margin in zip(sources, window.margins, strict=True)]
        self._done, self._probabilities = 0, probabilities
        classes = max(network.regions, default=len(network.bias) - 1)
        self._kind = np.min_scalar_type(classes)
        self._kept = min(MOST_CLASSES, classes)
        self._labels: list[Foreground] = []
        self._support: list[Foreground] = []
        self._classes = bytearray()
        self._values = bytearray()
        self._background = bytearray()

    def take(self, complete: int) -> None:
        """Export each plane of the scan that depends only on the window's planes before `complete`."""
        stop = int(np.searchsorted(self._sources[0][:, -1], complete))
        depth = max(1, _VOXELS_PER_SLAB // (self._shape[1] * self._shape[2]))
        for start in range(self._done, stop, depth):
            self._export(slice(start, min(start + depth, stop)))
        self._done = stop

    def result(self) -> tuple[Foreground, Probabilities]:
        """Return what was taken."""
        classes = np.frombuffer(self._classes, self._kind).reshape(-1, self._kept)
        values, background = np.frombuffer(self._values, np.uint8), np.frombuffer(self._background, np.uint8)
        support = self._stacked(self._support)
        return self._stacked(self._labels), Probabilities(
            support, classes, values.reshape(classes.shape), background
        )

    def _export(self, planes: slice) -> None:
        sources = [self._sources[0][planes] - self._window.first, *self._sources[1:]]
        near = self._window.unsure
        for axis, table in enumerate(sources):
            near = np.logical_or.reduce([near.take(column, axis) for column in table.T])
        labels = np.zeros(near.shape, self._kind)
        support = np.zeros(near.shape, bool)
        shares = [self._shares[0][planes], *self._shares[1:]]
        rows = []
        for voxels, outputs in self._interpolated(near, sources, shares):
            decided, probabilities = self._network.decide(outputs)
            labels[voxels] = decided.cpu().numpy()
            if self._probabilities:
                unsure = probabilities[:, 0] < SURE_BACKGROUND
                support[voxels] = unsure.cpu().numpy()
                probabilities = probabilities[unsure]
                values, order = (table.cpu().numpy() for table in probabilities[:, 1:].topk(self._kept))
                background = probabilities[:, 0].cpu().numpy()
                rows.append(((order + 1).astype(self._kind), as_bytes(values), as_bytes(background)))
        if rows:
            self._keep(support, *map(np.concatenate, zip(*rows, strict=True)))
        self._labels.append(Foreground.from_array(labels))
        self._support.append(Foreground.from_array(support))

    def _keep(
        self, support: np.ndarray, classes: np.ndarray, values: np.ndarray, background: np.ndarray
    ) -> None:
        """Store a slab's classes, values and background, and clear from `support` what is beyond its share."""
        quota = _MOST_DOUBTS * support.size // math.prod(self._shape)
        if len(background) > quota:
            kept = background < max(np.partition(background, quota)[quota], _SURELY_UNLABELLED)
            support[support] = kept
            classes = classes[kept]
            values = values[kept]
            background = background[kept]
        self._classes.extend(classes.tobytes())
        self._values.extend(values.tobytes())
        self._background.extend(background.tobytes())

    def _interpolated(
        self, near: np.ndarray, sources: list[np.ndarray], shares: list[np.ndarray]
    ) -> Iterator[tuple[tuple[np.ndarray, ...], torch.Tensor]]:
        """Yield the marked voxels in batches, with the blend of the network's outputs at each."""
        sums = self._window.sums.flatten(end_dim=2)
        weights = self._window.weights
        marked = np.flatnonzero(near)
        for first in range(0, len(marked), _VOXELS_IN_CACHE):
            voxels = np.unravel_index(marked[first : first + _VOXELS_IN_CACHE], near.shape)
            choices = [
                list(zip((table.T * stride).take(at, 1), share.T.take(at, 1), strict=True))
                for table, share, at, stride in zip(sources, shares, voxels, weights.stride(), strict=True)
            ]
            outputs = weights.new_zeros(len(voxels[0]), sums.shape[1])
            for (i, along_i), (j, along_j), (k, along_k) in itertools.product(*choices):
                corner = torch.from_numpy(i + j + k).to(sums.device)
                share = torch.from_numpy(along_i * along_j * along_k).to(sums.device)
                share /= weights.view(-1).index_select(0, corner)
                outputs.addcmul_(sums.index_select(0, corner).float(), share[:, None])
            yield voxels, outputs

    def _stacked(self, slabs: list[Foreground]) -> Foreground:
        runs = np.concatenate([slab.runs for slab in slabs])
        starts = np.cumsum([0, *(slab.shape[0] for slab in slabs[:-1])], dtype=np.int32)
        runs[:, 0] += np.repeat(starts, [len(slab.runs) for slab in slabs])
        return Foreground(self._shape, runs, np.concatenate([slab.values for slab in slabs]))
