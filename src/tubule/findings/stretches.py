"""Cut a skeleton's graph into connected stretches, and place each in the world."""

import numpy as np

from tubule.findings.finding import Finding, Kind
from tubule.skeleton import Skeleton


class Stretches:
    """A skeleton whose stretches are arrays of its rows. `lengths` holds each row's share of the mm."""

    def __init__(self, line: Skeleton) -> None:
        self.line, self.spacing = line, line.grid.spacing
        self.labels = line.labels.astype(np.int64)
        self.lengths = np.bincount(line.edges.ravel(), line.topology.lengths.repeat(2) / 2, len(self.labels))

    def cut(self, chosen: np.ndarray, *keys: np.ndarray) -> list[np.ndarray]:
        """Return the rows of each connected stretch that is `chosen` and along which no key changes."""
        rows = np.flatnonzero(chosen)
        return grouped(rows, self.pieces(chosen, *keys)[rows])

    def pieces(self, chosen: np.ndarray, *keys: np.ndarray) -> np.ndarray:
        """Return a number for each row, shared within a stretch of `cut`."""
        from scipy.sparse import csgraph, csr_matrix

        one, other = self.line.edges.T
        joined = np.all([chosen[one], chosen[other], *(key[one] == key[other] for key in keys)], axis=0)
        graph = csr_matrix((joined[joined], (one[joined], other[joined])), shape=(len(chosen),) * 2)
        return csgraph.connected_components(graph, directed=False)[1]

    def main_class(self, rows: np.ndarray) -> int:
        """Return the class that most of the rows have."""
        classes, counts = np.unique(self.labels[rows], return_counts=True)
        return int(classes[counts.argmax()])

    def is_sliver(self, rows: np.ndarray) -> bool:
        """Tell whether a stretch is shorter than its vessel is wide, and no vessel ends in it."""
        has_tip = (self.line.topology.degrees[rows] < 2).any()
        return not has_tip and self.lengths[rows].sum() < 2 * self.line.radii[rows].max()

    def middle(self, rows: np.ndarray) -> np.ndarray:
        """Return the array index of the row that is nearest to the stretch's centre."""
        voxels = self.line.voxels[rows]
        return voxels[np.square((voxels - voxels.mean(axis=0)) * self.spacing).sum(axis=1).argmin()]

    def finding(
        self, kind: Kind, rows: np.ndarray, *, gap: float | None = None, other: int | None = None
    ) -> Finding:
        """Describe a stretch by its main class, its length and its middle."""
        voxel = self.middle(rows)
        length = float(self.lengths[rows].sum())
        position = tuple(self.line.grid.to_world(voxel).tolist())
        return Finding(kind, self.main_class(rows), other, length, gap, position, tuple(voxel.tolist()))


def grouped(items: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
    """Split items by their group's number, ascending, and keep their order within each."""
    order = np.argsort(groups, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(groups[order])) + 1) if len(items) else []
