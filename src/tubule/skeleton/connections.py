"""What follows from a skeleton's edges alone, before any length is known."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from tubule._kernels.graphs import cut_into_chains, spanning_forest
from tubule._kernels.lazy import lazy


@dataclass(frozen=True, eq=False)
class Connections:
    """The `edges` between the rows of a skeleton, with each row's radius and class."""

    edges: np.ndarray
    radii: np.ndarray
    labels: np.ndarray

    @lazy
    def degrees(self) -> np.ndarray:
        """Number of edges at each row."""
        return np.bincount(self.edges.ravel(), minlength=len(self.radii))

    def matrix(self, edges: np.ndarray, weights: np.ndarray | None = None) -> csr_array:
        """Return some of the edges as a symmetric matrix."""
        weights = np.ones(len(edges)) if weights is None else weights
        ends = np.concatenate([edges, edges[:, ::-1]]).astype(np.int32)
        return csr_array((np.tile(weights, 2), tuple(ends.T)), shape=(len(self.radii),) * 2)

    @lazy
    def components(self) -> np.ndarray:
        """The connected component of each row."""
        return self.components_by(self.edges)

    def components_by(self, edges: np.ndarray) -> np.ndarray:
        """Return a number for each row, shared by the rows that these edges connect."""
        return csgraph.connected_components(self.matrix(edges), directed=False)[1]

    def among(self, edges: np.ndarray) -> np.ndarray:
        """Flag those of the graph's own edges that are among these, either way round."""
        own, others = (
            np.sort(pairs, axis=1).astype(np.int64) @ (len(self.radii), 1) for pairs in (self.edges, edges)
        )
        return np.isin(own, others, kind="sort")

    def loop_cuts(self) -> np.ndarray:
        """Flag one edge of each loop: the narrowest."""
        widest_first = np.argsort(-self.radii[self.edges].sum(axis=1), kind="stable")
        cuts = np.empty(len(self.edges), bool)
        cuts[widest_first] = ~spanning_forest(self.edges[widest_first].astype(np.int32), len(self.radii))
        return cuts

    @lazy
    def clusters(self) -> np.ndarray:
        """A number for each row, shared by the junction voxels of one class that are joined to each other."""
        one, other = self.edges.T
        inner = (self.degrees[one] > 2) & (self.degrees[other] > 2) & (self.labels[one] == self.labels[other])
        return self.components_by(self.edges[inner])

    @lazy
    def junctions(self) -> np.ndarray:
        """The first row of each cluster of junction voxels."""
        rows = np.flatnonzero(self.degrees > 2)
        return rows[np.unique(self.clusters[rows], return_index=True)[1]]

    def chains(self, stops: np.ndarray | list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return what `cut_into_chains` does, with these rows as further stops."""
        flags = np.zeros(len(self.radii), bool)
        flags[stops] = True
        return cut_into_chains(self.edges.astype(np.int32), flags)
