"""The centreline and branches of an airway tree, parsed as the ATM22 challenge does."""

from collections.abc import Callable

import numpy as np

from tubule._kernels.lazy import lazy
from tubule._kernels.neighbours import STEPS
from tubule.errors import InputError
from tubule.findings import nearest
from tubule.foreground import Foreground
from tubule.metrics.betti import filled, largest_component
from tubule.metrics.overlap import shared_by_classes
from tubule.tiles import Tiles

# These three are the challenge's own.
_LEAST_SEGMENT = 5  # Voxels of a piece of centreline that is a branch.
_DETECTED_SHARE = 0.8  # Of a branch's centreline, for it to count as detected.
_MOST_IN_BLOCK = 3  # Centreline voxels in the 3 x 3 x 3 block of one that is no junction.


class AirwayTree:
    """A truth's centreline, branch map and edges. Those that are not supplied are derived on first use.

    `thin` gives the (N, 3) centreline points of a mask. `edges` is (2, E): parents and children, each as a
    branch id minus 1.
    """

    def __init__(
        self,
        truth: Foreground,
        thin: Callable[[Foreground], np.ndarray],
        skeleton: Foreground | None = None,
        branches: Foreground | None = None,
        edges: np.ndarray | None = None,
    ) -> None:
        self.truth, self._thin = truth, thin
        self._skeleton, self._branches, self._edges = skeleton, branches, edges

    @lazy
    def trunk(self) -> Foreground:
        """The largest face-connected component, without cavities."""
        return filled(largest_component(self.truth, diagonal=False))

    @lazy
    def points(self) -> np.ndarray:
        """(N, 3) indices of the centreline."""
        points = self._thin(self.trunk) if self._skeleton is None else self._skeleton.voxels
        if not len(points):
            raise InputError(
                "the truth's centreline is empty, so the tree's scores are undefined. "
                "Check the truth, or supply a skeleton."
            )
        return points

    @lazy
    def segments(self) -> Foreground:
        """The centreline between its junctions, numbered from 1."""
        line = Foreground.from_voxels(self.points, 1, self.truth.shape)
        # The challenge counts neighbours with the array's edge repeated outwards.
        steps = STEPS if line.ndim == 3 else STEPS[STEPS[:, 0] == 0]
        blocks = np.clip(self.points[:, None] + steps, 0, np.array(line.shape3) - 1)
        crowding = (line.locate(blocks.reshape(-1, 3)) >= 0).reshape(len(blocks), -1).sum(axis=1)
        plain = Foreground.from_voxels(self.points[crowding <= _MOST_IN_BLOCK], 1, line.shape)
        _, piece_of_run = plain.components()
        kept = np.bincount(piece_of_run, plain.lengths) >= _LEAST_SEGMENT
        if not kept.any():
            raise InputError(
                f"the truth's centreline has no branch of {_LEAST_SEGMENT} voxels, so the tree's scores are "
                "undefined. Check the truth, or supply a branch map."
            )
        return plain.relabelled(np.where(kept, np.cumsum(kept), 0)[piece_of_run])

    @lazy
    def branches(self) -> Foreground:
        """The branch id of each voxel of the tree."""
        if self._branches is not None:
            return self._branches
        voxels, unit = self.trunk.voxels, (1.0,) * self.truth.ndim
        closest = nearest(Tiles.of(self.segments), voxels, unit)[1]
        ids = self.segments.labels[self.segments.locate(closest)]
        branches = Foreground.from_voxels(voxels, ids, self.truth.shape)
        while len(np.unique(renumbering := _merges(branches))) < len(renumbering):
            branches = branches.relabelled(renumbering[branches.values])
        return branches

    @lazy
    def edges(self) -> np.ndarray:
        """(2, E) parents and children, each as a branch id minus 1."""
        if self._edges is None:
            return _parents_and_children(self.branches) - 1
        edges = np.asarray(self._edges)
        count = int(self.branches.values.max(initial=0))
        if edges.ndim != 2 or len(edges) != 2 or not np.isin(edges, np.arange(count)).all():
            raise InputError(
                f"edges have shape {edges.shape}, but must be (2, E): parents and children, "
                f"each as a branch id minus 1, from 0 to {count - 1}."
            )
        return edges.astype(np.int64)

    def count_found(self, prediction: Foreground) -> int:
        """Return the number of centreline voxels that a prediction covers."""
        return int(np.count_nonzero(prediction.locate(self.points) >= 0))

    def count_detected(self, prediction: Foreground) -> tuple[int, int]:
        """Return the number of branches whose centreline a prediction covers to 80%, and of all branches."""
        numbers = self.branches.locate(self.points)
        ids = self.branches.labels[numbers[numbers >= 0]]
        if not len(ids):
            raise InputError(
                "the branch map holds no voxel of the centreline. Supply both on the truth's grid."
            )
        _, branch, lengths = np.unique(ids, return_inverse=True, return_counts=True)
        found = np.bincount(branch, prediction.locate(self.points[numbers >= 0]) >= 0)
        return int(np.count_nonzero(found / lengths >= _DETECTED_SHARE)), int(ids.max())


def _adjacent(branches: Foreground) -> np.ndarray:
    """Return the (2, E) pairs of branches that share a voxel face, each way round, ascending."""
    pairs = []
    for step in ([1, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 1]):
        shifted = Foreground(branches.shape, branches.runs + np.array(step, np.int32), branches.values)
        one, other, _ = shared_by_classes(branches, shifted)
        pairs += [[one, other], [other, one]]
    both = np.unique(np.concatenate(pairs, axis=1), axis=1)
    return both[:, both[0] != both[1]]


def _parents_and_children(branches: Foreground) -> np.ndarray:
    """Return the (2, E) adjacent branches of which the second is one hop further from the largest."""
    sizes = np.bincount(branches.values, branches.lengths)
    one, other = adjacent = _adjacent(branches)
    depths = np.full(len(sizes), -2)
    level, depth = np.array([sizes.argmax()]), 0
    while len(level):
        depths[level] = depth
        level = other[(depths[one] == depth) & (depths[other] < 0)]
        depth = depth + 1
    return adjacent[:, depths[one] + 1 == depths[other]]


def _merges(branches: Foreground) -> np.ndarray:
    """Return each id's new one, once the parents of one child are merged, and only children with parents."""
    count = int(branches.values.max())
    parents: dict[int, list[int]] = {}
    children: dict[int, list[int]] = {}
    for parent, child in _parents_and_children(branches).T.tolist():
        parents.setdefault(child, []).append(parent)
        children.setdefault(parent, []).append(child)
    merges = [(extra, first) for _, (first, *others) in sorted(parents.items()) for extra in others]
    marked = {extra for extra, _ in merges}
    for parent, (child, *siblings) in children.items():
        if not siblings and not {parent, child} & marked:
            merges.append((child, parent))
            marked.add(child)
    ids = np.arange(count + 1)
    while marked.intersection(ids.tolist()):
        for old, new in merges:
            ids[ids == old] = new
    return np.unique(ids, return_inverse=True)[1]
