"""Resize a volume a slab at a time, with the values that scikit-image's `resize` gives for the whole."""

import math
from dataclasses import dataclass

import numpy as np
import torch

ORDERS = (0, 1, 3)
_SPLINE_REACH = 12
"""A cubic spline's dependence on a sample falls by a factor of 3.7 with each voxel."""
_ROWS_PER_PRODUCT = 32
_TIE_BREAK = 5e-7


@dataclass(frozen=True)
class Resampling:
    """The network's grid, which has the scan's extent, and the spline order along each axis.

    Attributes
    ----------
    shape : tuple of int
    image, coarse, logits : tuple of int
        Orders for the scan and for an earlier stage's labels on their way there, and for the way back.
    """

    shape: tuple[int, ...]
    image: tuple[int, ...] = (3, 3, 3)
    coarse: tuple[int, ...] = (1, 1, 1)
    logits: tuple[int, ...] = (1, 1, 1)


def taps(old: int, new: int, order: int) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each of `new` voxels in the place of `old` ones, the sources (ascending) and their weights.

    >>> [table.tolist() for table in taps(4, 2, 1)]
    [[[0, 1], [2, 3]], [[0.5, 0.5], [0.5, 0.5]]]
    """
    position = (old / new * (np.arange(new) + 0.5) - 0.5)[:, None]
    if old == new or order == 0:
        return np.floor(position + 0.5).astype(int), np.ones((new, 1), np.float32)
    reach = 1 if order == 1 else _SPLINE_REACH
    sources = np.floor(position).astype(int) + np.arange(1 - reach, reach + 1)
    if order == 1:
        weights = 1 - np.abs(position - sources)
    else:
        weights = np.zeros(sources.shape)
        for knot in np.floor(position) + np.arange(-1, 3)[:, None, None]:
            distance = np.abs(position - knot)
            basis = ((2 - distance) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
            weights += basis * math.sqrt(3) * (math.sqrt(3) - 2) ** np.abs(knot - sources).astype(int)
    return sources.clip(0, old - 1), weights.astype(np.float32)


class Resizer:
    """Resizes volumes of one shape, by products with banded matrices."""

    def __init__(self, old: tuple[int, ...], new: tuple[int, ...], orders: tuple[int, ...]) -> None:
        self._taps = list(map(taps, old, new, orders))
        self._in_plane = {axis: _bands(*self._taps[axis]) for axis in (1, 2) if old[axis] != new[axis]}
        self._same_depth = old[0] == new[0]

    def sources(self, planes: slice) -> slice:
        """Return the old planes that some new ones depend on."""
        used = self._taps[0][0][planes]
        return slice(used.min(), used.max() + 1)

    def __call__(self, slab: torch.Tensor, planes: slice) -> torch.Tensor:
        """Return some new planes, given their `sources`."""
        sources, weights = (table[planes] for table in self._taps[0])
        across = {} if self._same_depth else {0: _bands(sources - sources.min(), weights)}
        for axis, bands in (across | self._in_plane).items():
            rows = slab.reshape(math.prod(slab.shape[:axis]), slab.shape[axis], -1)
            parts = [
                rows[:, span, 0] @ band.to(slab.device).T
                if axis == 2
                else band.to(slab.device) @ rows[:, span]
                for span, band in bands
            ]
            slab = torch.cat(parts, 1).view(*slab.shape[:axis], -1, *slab.shape[axis + 1 :])
        return slab


def _bands(sources: np.ndarray, weights: np.ndarray) -> list[tuple[slice, torch.Tensor]]:
    bands = []
    for first in range(0, len(sources), _ROWS_PER_PRODUCT):
        used, shares = (table[first : first + _ROWS_PER_PRODUCT] for table in (sources, weights))
        band = np.zeros((len(used), np.ptp(used) + 1), np.float32)
        np.add.at(band, (np.arange(len(used))[:, None], used - used.min()), shares)
        bands.append((slice(used.min(), used.max() + 1), torch.from_numpy(band)))
    return bands


class ResampledImage:
    """An image on the network's grid, which is never held whole. `coarse` labels become one more channel."""

    def __init__(self, image: torch.Tensor, coarse: torch.Tensor | None, resampling: Resampling) -> None:
        self._image, self._coarse = image, coarse
        self.shape = resampling.shape
        self.channels = len(image) if coarse is None else len(image) + 1
        old = tuple(image.shape[1:])
        self._resize, self._resize_coarse, self._nearest = (
            Resizer(old, self.shape, orders) for orders in (resampling.image, resampling.coarse, (0, 0, 0))
        )
        # A spline may not overshoot the values that it mixes: those of its slice, if slices are not mixed.
        mixed = [axis + 1 for axis, order in enumerate(resampling.image) if order] or [1, 2, 3]
        self._bounds = []
        for bound in (image.amin(mixed, keepdim=True), image.amax(mixed, keepdim=True)):
            for axis in {0, 1, 2} - {number - 1 for number in mixed}:
                nearest = taps(old[axis], self.shape[axis], 0)[0][:, 0]
                bound = bound.index_select(axis + 1, torch.from_numpy(nearest))
            self._bounds.append(bound.expand(-1, self.shape[0], -1, -1))

    def planes(self, planes: slice, device: torch.device) -> torch.Tensor:
        """Return some planes along the first axis, as float32 `(channels, ...)`."""
        slab = self._image[:, self._resize.sources(planes)].to(device)
        slab = torch.stack([self._resize(channel, planes) for channel in slab])
        slab.clamp_(*(bound[:, planes].to(device) for bound in self._bounds))
        return slab if self._coarse is None else torch.cat([slab, self._labels(self._coarse, planes, device)])

    def _labels(self, labels: torch.Tensor, planes: slice, device: torch.device) -> torch.Tensor:
        """Give each voxel the class with the largest interpolated share; of equal ones, the nearest."""
        nearest = self._nearest(labels[self._nearest.sources(planes)].to(device).float(), planes)
        if labels.shape == self.shape:
            return nearest[None]
        slab = labels[self._resize_coarse.sources(planes)].to(device)
        winners, highest = torch.zeros_like(nearest), torch.zeros_like(nearest)
        for value in slab.flatten().bincount().nonzero()[:, 0].tolist():
            share = self._resize_coarse((slab == value).float(), planes) + _TIE_BREAK * (nearest == value)
            winners.masked_fill_(share > highest, value)
            highest = torch.maximum(highest, share)
        return winners[None]
