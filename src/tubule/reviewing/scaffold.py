"""A mask's centrelines, with the thin slice across its vessel that each of their rows stands for."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tubule._kernels.neighbours import AROUND
from tubule._kernels.shares import share_out
from tubule.foreground import Foreground, on_three_axes
from tubule.refining.pieces import Pieces
from tubule.reviewing._sliding_kernel import slide_to_nearest
from tubule.skeleton import Skeleton, skeletonize
from tubule.volume import Volume

_SLIVER = 0.3
"""A piece with more than this share of its surface against other classes is part of their vessel. Half of a
lumen has 0.39, and round vessels that run side by side have under 0.2."""
_SIDE_BRANCH = 0.75
"""A branch that is thinner than this share of its junction starts at the wall, and not on the axis."""


@dataclass(frozen=True, eq=False)
class Scaffold:
    """What selections are made on. It is traced once, so that a correction never moves it.

    Attributes
    ----------
    skeleton : Skeleton
    numbers : (N,) int
        The number of the voxel in which each row lies.
    branches : (N,) int
        Each row's stretch between forks and tips. A fork belongs to its thickest arm.
    owners : (V,) int
        Each voxel's row.
    """

    skeleton: Skeleton
    numbers: np.ndarray
    branches: np.ndarray
    owners: np.ndarray

    @classmethod
    def trace(cls, volume: Volume) -> "Scaffold":
        """Trace a map that is not empty. Its classes keep touching vessels apart."""
        lumen = _without_slivers(volume.foreground)
        skeleton = skeletonize(Volume(lumen, volume.grid, volume.names), threads=1)
        numbers = lumen.locate(skeleton.voxels)
        branches, onward, buried = _branches(skeleton)
        seeds = np.flatnonzero(~buried)

        def shared(classes: np.ndarray) -> np.ndarray:
            spacing = on_three_axes(volume.spacing)
            radii = skeleton.radii[seeds].astype(float)
            return share_out(lumen.voxels, classes, *lumen.neighbours, spacing, numbers[seeds], radii)

        owners = shared(lumen.labels)
        if (owners < 0).any():  # A speck has no centreline of its own.
            owners = np.where(owners < 0, shared(np.ones_like(lumen.labels)), owners)
        # The balls say which branch a voxel belongs to. Along it, the nearest point gives planes across it.
        positions = volume.grid.to_world(lumen.voxels[:, -lumen.ndim :])
        return cls(
            skeleton,
            numbers,
            branches,
            slide_to_nearest(positions, seeds[owners], skeleton.centreline, onward),
        )

    def voxels_of(self, rows: np.ndarray) -> np.ndarray:
        """Flag the voxels of some rows, which are given by number or by flags."""
        chosen = np.zeros(len(self.numbers), bool)
        chosen[rows] = True
        return chosen[self.owners]


def _without_slivers(labels: Foreground) -> Foreground:
    """Let patches on a wall and halves of a lumen join their vessel, so that it has one centreline."""
    if len(labels.classes) == 1:
        return labels
    pieces = Pieces(labels)
    pairs, areas = pieces.contacts
    touching = np.bincount(pairs[:, 0], areas, pieces.count)
    around = np.bitwise_count(labels.neighbours[0] & AROUND)
    free = np.bincount(pieces.of_voxel, 3**labels.ndim - 1 - around, pieces.count)
    slivers = touching > _SLIVER * (touching + free)
    # The largest piece of each component stays, for the others to join.
    components = np.zeros(pieces.count, int)
    components[pieces.of_run] = labels.components()[1]
    largest_first = np.argsort(-pieces.sizes, kind="stable")
    slivers[largest_first[np.unique(components[largest_first], return_index=True)[1]]] = False
    return pieces.without(slivers)


def _branches(skeleton: Skeleton) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's branch, its two neighbours there, and whether it is buried in a thicker vessel."""
    topology, radii, points = skeleton.topology, skeleton.radii, skeleton.centreline
    bounds, all_rows, _ = topology.chains([])
    chains = [all_rows[start:stop] for start, stop in pairwise(bounds.tolist())]
    branches = len(chains) + np.arange(len(radii))
    buried = np.zeros(len(radii), bool)
    for branch, rows in sorted(enumerate(chains), key=lambda chain: radii[chain[1]].mean()):
        branches[rows] = branch
        for fork in (rows[0], rows[-1]):
            if topology.degrees[fork] > 2 and radii[rows].mean() < _SIDE_BRANCH * radii[fork]:
                inside = np.linalg.norm(points[rows] - points[fork], axis=1) < radii[fork]
                alike = skeleton.labels[rows] == skeleton.labels[fork]
                buried[rows[inside & alike & (topology.degrees[rows] == 2)]] = True

    steps = np.delete(np.arange(len(all_rows)), bounds[:-1])
    one, other = all_rows[steps - 1], all_rows[steps]
    along = (branches[one] == branches[other]) & ~buried[one] & ~buried[other]
    onward = np.full((2, len(radii)), -1)
    onward[0, one[along]], onward[1, other[along]] = other[along], one[along]
    return branches, onward, buried
