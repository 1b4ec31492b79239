"""The labelled trees that a namer learns from."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.findings import classes_at
from tubule.foreground import Foreground
from tubule.refining.case import Case, Tracing
from tubule.refining.tree import Pose, Tree

_VOXELS_PER_NODE = 8
_REAL = 1 / 3
"""A node with this share of true vessel is a vessel that was drawn too wide, and no false one."""


class VoxelSample(NamedTuple):
    """A few voxels of each node: their (N, K, ndim) `offsets` from it in mm, and their (N, K) classes.

    Class 0 is a voxel that nobody named.
    """

    offsets: np.ndarray
    names: np.ndarray

    def drawn(self, nodes: np.ndarray, width: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return the offset of one voxel of each node, and its shares of `width` classes."""
        picks = rng.integers(self.names.shape[1], size=len(nodes))
        shares = np.eye(width)[self.names[nodes, picks]]
        shares[:, 0] = 0
        return self.offsets[nodes, picks], shares


@dataclass(frozen=True, eq=False)
class Example:
    """The tree of a case's true labels, or of a prediction for it.

    Attributes
    ----------
    case : int
        The case's number.
    truth : (N, C)
        The true shares of each node. One that nobody named has none.
    voxels : VoxelSample or None
        Only true labels have them.
    beliefs : (N, C) or None
        A network's, if it gave names.
    withheld : float
        The share of the variants that go without the beliefs.
    """

    case: int
    tree: Tree
    truth: np.ndarray
    voxels: VoxelSample | None = None
    beliefs: np.ndarray | None = None
    withheld: float = 0.0

    @classmethod
    def of_truth(cls, number: int, case: Case, tracing: Tracing) -> "Example":
        """Take a traced label map as it is."""
        territories, labels = tracing.territories, tracing.labels
        sizes = territories.sizes[:, None]
        ranks = np.random.default_rng(number).integers(sizes, size=(len(sizes), _VOXELS_PER_NODE))
        rows = np.argsort(territories.owners, kind="stable")[np.cumsum(sizes)[:, None] - sizes + ranks]
        offsets = territories.offsets(
            labels.voxels[rows.ravel()], territories.owners[rows.ravel()], case.grid
        )
        names = np.where(labels.labels[rows] == case.unnamed, 0, labels.labels[rows])
        sample = VoxelSample(offsets.reshape(*rows.shape, -1).astype(np.float32), names.astype(np.uint8))
        return cls(number, territories.tree, tracing.beliefs, sample)

    @property
    def is_true(self) -> bool:
        """Whether the tree is that of the true labels."""
        return self.voxels is not None

    @lazy
    def names(self) -> np.ndarray:
        """Each node's main class; 0 if it is no vessel or has no name."""
        return self.truth.argmax(axis=1)

    def posed(self, pose: Pose) -> "Example":
        """Turn, scale and shift it."""
        voxels = self.voxels and VoxelSample(self.voxels.offsets @ pose.matrix, self.voxels.names)
        return replace(self, tree=pose.apply(self.tree), voxels=voxels)

    def mirrored(self, partners: np.ndarray, unpaired: np.ndarray) -> "Example":
        """Swap left and right, and each class with its partner. What is `unpaired` loses its name."""
        beliefs = None if self.beliefs is None else self.beliefs[:, partners]
        truth = np.where(unpaired, 0, self.truth[:, partners])
        voxels = self.voxels
        if voxels:
            mirror = np.r_[-1, np.ones(self.tree.points.shape[1] - 1)]
            voxels = VoxelSample(voxels.offsets * mirror, np.where(unpaired, 0, partners)[voxels.names])
        return Example(self.case, self.tree.mirrored(), truth, voxels, beliefs, self.withheld)


def true_shares(tracing: Tracing, truth: Foreground) -> np.ndarray:
    """Return (N, C): how far each node of a prediction is no vessel, and how far each class, by the true labels."""
    width = tracing.beliefs.shape[1]
    shares = tracing.territories.shares(classes_at(truth, tracing.labels.voxels)[:, None], width + 1)
    vessel = 1 - shares[:, :1]
    real = (vessel / _REAL).clip(0, 1)
    return np.column_stack([1 - real, shares[:, 1:width] * real / vessel.clip(1e-6)])
