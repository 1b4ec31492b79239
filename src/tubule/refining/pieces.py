"""The connected pieces of each class, voxel by voxel."""

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.foreground import Foreground
from tubule.refining._kernels.fronts import borders


class Pieces:
    """The pieces of a label map. `of_voxel` follows its voxels, and all else has a row for each piece."""

    def __init__(self, labels: Foreground) -> None:
        self.labels = labels
        self.count, self.of_run = labels.components(by_class=True)
        self.sizes = np.bincount(self.of_run, labels.lengths, self.count)
        self.classes = np.zeros(self.count, np.int64)
        self.classes[self.of_run] = labels.values

    @lazy
    def of_voxel(self) -> np.ndarray:
        """Each voxel's piece."""
        return self.of_run.repeat(self.labels.lengths).astype(np.int64)

    @lazy
    def ranks(self) -> np.ndarray:
        """1 for the largest piece of each class, 2 for the next, and so on."""
        order = np.lexsort([-self.sizes, self.classes])
        ranks = np.empty(self.count, np.int64)
        ranks[order] = 1 + np.arange(self.count) - np.searchsorted(self.classes[order], self.classes[order])
        return ranks

    @lazy
    def shares(self) -> np.ndarray:
        """Each piece's share of its class."""
        return self.sizes / np.bincount(self.classes, self.sizes)[self.classes]

    @lazy
    def contacts(self) -> tuple[np.ndarray, np.ndarray]:
        """(E, 2) pieces that touch, each pair both ways, and at how many pairs of voxels."""
        one, other = borders(*self.labels.neighbours, self.of_voxel).T
        keys, areas = np.unique(np.r_[one * self.count + other, other * self.count + one], return_counts=True)
        return np.column_stack(np.divmod(keys, max(self.count, 1))), areas

    def mean(self, values: np.ndarray) -> np.ndarray:
        """Average a value of each voxel over each piece."""
        return np.bincount(self.of_voxel, values, self.count) / self.sizes

    def renamed(self, classes: np.ndarray) -> Foreground:
        """Give each piece a class, or 0 to remove it."""
        return self.labels.relabelled(classes[self.of_run])

    def without(self, dropped: np.ndarray) -> Foreground:
        """Let each dropped piece join the kept one that it touches most, or else remove it."""
        if not dropped.any():
            return self.labels
        classes = np.where(dropped, 0, self.classes)
        (pairs, areas) = self.contacts
        pairs = pairs[np.argsort(-areas, kind="stable")]
        while len(joins := pairs[(classes[pairs[:, 0]] == 0) & (classes[pairs[:, 1]] > 0)]):
            joining, first = np.unique(joins[:, 0], return_index=True)
            classes[joining] = classes[joins[first, 1]]
        return self.renamed(classes)


def painted(mask: Foreground, labels: np.ndarray) -> Foreground:
    """Give each voxel of a mask a class, or 0 to remove it."""
    begins = np.diff(labels, prepend=-1) != 0
    begins[mask.offsets[:-1]] = True
    starts = np.flatnonzero(begins)
    firsts = mask.voxels[starts]
    runs = np.column_stack([firsts, firsts[:, 2] + np.diff(starts, append=len(labels)).astype(np.int32)])
    return Foreground(mask.shape, runs, labels[starts]).relabelled(labels[starts])
