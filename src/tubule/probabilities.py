"""What a network believes about the voxels that are not clearly background."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tubule.foreground import Foreground
from tubule.volume import Volume

SURE_BACKGROUND = 0.95
"""A voxel that is at least this likely to be background is left out."""

MOST_CLASSES = 4
"""How many foreground classes are kept for each voxel."""

_VOXELS_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Probabilities:
    """The likeliest classes of each voxel that may be foreground, out of 255, on the scan's own grid.

    Attributes
    ----------
    support : Foreground
        The mask of those voxels. The rows of the tables follow its voxel order.
    classes : (N, K) int
        The K <= 4 likeliest foreground classes, the likeliest first, in the values of the label maps.
    values : (N, K) uint8
        Their probabilities.
    background : (N,) uint8
        The probability of the background.

    Examples
    --------
    >>> found = Probabilities.from_channels(np.array([[[1, 0.2]], [[0, 0.2]], [[0, 0.6]]]))
    >>> found.support.to_array().tolist(), found.classes.tolist(), found.values.tolist()
    ([[0, 1]], [[2, 1]], [[153, 51]])
    """

    support: Foreground
    classes: np.ndarray
    values: np.ndarray
    background: np.ndarray

    @classmethod
    def from_channels(cls, channels: Iterable[np.ndarray]) -> "Probabilities":
        """Condense dense probabilities, given one class at a time: the background, then 1, 2 and so on."""
        planes = iter(channels)
        background = next(planes)
        unsure = background < SURE_BACKGROUND
        table = np.column_stack([as_bytes(plane[unsure]) for plane in planes])
        order = np.argsort(~table, axis=1, kind="stable")[:, :MOST_CLASSES]
        values = np.take_along_axis(table, order, axis=1)
        return cls(Foreground.from_array(unsure), order + 1, values, as_bytes(background[unsure]))

    def renumbered(self, mapping: Mapping[int, int]) -> "Probabilities":
        """Replace the classes that `mapping` lists."""
        if all(old == new for old, new in mapping.items()):
            return self
        present = np.unique(self.classes)
        table = np.array([mapping.get(value, value) for value in present.tolist()], np.int64)
        table = table.astype(np.min_scalar_type(table.max(initial=0)))
        return replace(self, classes=table[np.searchsorted(present, self.classes)])

    def turned(self, axes: Sequence[int], flips: Sequence[int] = ()) -> "Probabilities":
        """Change the storage order as a `Reorientation` with these `axes` and `flips` does."""
        if not flips and list(axes) == sorted(axes):
            return self
        support = self.support.transposed(axes).flipped(flips)
        tables = self.classes, self.values, self.background
        turned, done = [np.empty_like(table) for table in tables], 0
        for runs in np.array_split(support.runs, 1 + support.count // _VOXELS_AT_ONCE):
            voxels = Foreground(support.shape, runs, support.values[: len(runs)]).voxels[:, -support.ndim :]
            for axis in flips:
                voxels[:, axis] = support.shape[axis] - 1 - voxels[:, axis]
            numbers = self.support.locate(voxels[:, np.argsort(axes)])
            for table, target in zip(tables, turned, strict=True):
                target[done : done + len(numbers)] = table.take(numbers, axis=0)
            done += len(numbers)
        return Probabilities(support, *turned)


@dataclass(frozen=True, eq=False)
class Segmentation:
    """A network's labels for a scan, with the probabilities behind them; of no voxel, if none were asked for."""

    volume: Volume
    probabilities: Probabilities


def as_bytes(probabilities: np.ndarray) -> np.ndarray:
    """Round probabilities to parts of 255."""
    return np.rint(probabilities * np.float32(255)).clip(0, 255).astype(np.uint8)
