"""A merged foreground as a forest in world coordinates, and the voxels that belong to each of its nodes."""

from dataclasses import dataclass, replace

import numpy as np

from tubule._kernels.lazy import lazy
from tubule._kernels.shares import share_out
from tubule.foreground import Foreground, on_three_axes
from tubule.refining._kernels.forests import first_of_stretch, peel, sum_both_ways
from tubule.skeleton import skeletonize
from tubule.volume import Grid

_TILT, _ROUGH = 0.25, 0.15
"""By how much the logarithm of the widths varies from one end of a tree to the other, and from node to node."""
_MINOR = 0.1
"""A piece with less than this share of the longest one's length counts for less in the centre."""


@dataclass(frozen=True, eq=False)
class Tree:
    """Nodes with their places and radii in mm. Each parent follows its children, and a root's is -1.

    No anatomy says where the root is, so each piece has it at its centre of mass: "outward" from a node is its
    lighter side.
    """

    points: np.ndarray
    radii: np.ndarray
    parents: np.ndarray
    cuts: np.ndarray
    """(L, 2) the edges that were left out, one for each loop."""

    @classmethod
    def spanning(
        cls, points: np.ndarray, radii: np.ndarray, edges: np.ndarray, rng: np.random.Generator | None = None
    ) -> tuple["Tree", np.ndarray]:
        """Open each loop of a graph where it is narrowest. Also return the row that each node was.

        With `rng`, the openings and the roots move, as they do from one patient to the next.
        """
        widths = radii
        if rng is not None:
            tilt = (
                (points - points.mean(axis=0))
                @ rng.normal(0, _TILT, points.shape[1])
                / (points.std(axis=0).mean() + 1e-9)
            )
            widths = radii * np.exp(rng.normal(0, _ROUGH, len(radii)) + tilt.clip(-3, 3))
        widest_first = edges[np.argsort(-widths[edges].sum(axis=1), kind="stable")].astype(np.int64)
        steps = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
        rows, parents = peel(
            widest_first, np.bincount(edges.ravel(), steps.repeat(2), len(points)) * widths**2
        )
        one, other = (ends := np.argsort(rows)[edges]).T
        cuts = ends[(parents[one] != other) & (parents[other] != one)]
        return cls(points[rows], radii[rows], parents, cuts), rows

    @lazy
    def edges(self) -> np.ndarray:
        """(E, 2) rows of a child and its parent."""
        children = np.flatnonzero(self.parents >= 0)
        return np.column_stack([children, self.parents[children]])

    @lazy
    def steps(self) -> np.ndarray:
        """The distance from each node to its parent; 0 at a root."""
        return np.linalg.norm(self.points - self.points[self.parents], axis=1) * (self.parents >= 0)

    @lazy
    def lengths(self) -> np.ndarray:
        """Each node's share of the centreline. A piece is as long as it is wide, if its line is shorter."""
        halves = (self.steps + np.bincount(self.parents + 1, self.steps, len(self.steps) + 1)[1:]) / 2
        return np.where(halves > 0, halves, 2 * self.radii)

    @lazy
    def pieces(self) -> np.ndarray:
        """The root of each node's piece."""
        return first_of_stretch(self.parents, self.parents >= 0)

    @lazy
    def _weights(self) -> np.ndarray:
        # Small pieces are often false, and must not move the frame in which all others are seen.
        sizes = np.bincount(self.pieces, self.lengths)
        return self.lengths * np.minimum(1, sizes / (_MINOR * sizes.max()))[self.pieces]

    @lazy
    def centre(self) -> np.ndarray:
        """The middle of the centreline."""
        return np.average(self.points, axis=0, weights=self._weights)

    @lazy
    def spread(self) -> np.ndarray:
        """The deviation of the centreline from its middle, along each world axis."""
        return np.sqrt(
            np.average((self.points - self.centre) ** 2 + self.radii[:, None] ** 2, 0, self._weights)
        )

    def mirrored(self) -> "Tree":
        """Swap left and right."""
        return replace(self, points=self.points * np.r_[-1, np.ones(self.points.shape[1] - 1)])

    def sums(
        self, values: np.ndarray, reach: float, within: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sum (N, K) values by length outward from each node and inward, fading by 1/e over `reach` mm.

        The sums stop where a number for each node, `within`, changes.
        """
        decays = np.exp(-self.steps / reach)
        if within is not None:
            decays[within != within[self.parents]] = 0
        return sum_both_ways(self.parents, decays, values * self.lengths[:, None])

    def smoothed(self, values: np.ndarray, reach: float, within: np.ndarray | None = None) -> np.ndarray:
        """Average (N, K) values along the tree, as `sums` weighs them."""
        total = np.add(*self.sums(np.column_stack([values, np.ones(len(values))]), reach, within))
        return total[:, :-1] / total[:, -1:]


@dataclass(frozen=True, eq=False)
class Pose:
    """The map `points @ matrix + shift` from a scan's world into the template's. It keeps shapes."""

    matrix: np.ndarray
    shift: np.ndarray

    @property
    def scale(self) -> float:
        """By how much it enlarges."""
        return float(np.linalg.norm(self.matrix[0]))

    @property
    def angle(self) -> float:
        """By how many degrees it turns."""
        cosine = (np.trace(self.matrix) / self.scale - len(self.shift) + 2) / 2
        return float(np.degrees(np.arccos(np.clip(cosine, -1, 1))))

    def apply(self, tree: Tree) -> Tree:
        """Return a tree in the template's world."""
        return replace(tree, points=tree.points @ self.matrix + self.shift, radii=tree.radii * self.scale)


@dataclass(frozen=True, eq=False)
class Territories:
    """A tree, the `voxels` at which its nodes lie, and in `owners` the node of each voxel of its mask."""

    tree: Tree
    voxels: np.ndarray
    owners: np.ndarray

    @classmethod
    def trace(cls, mask: Foreground, grid: Grid) -> "Territories":
        """Skeletonise a mask that is not empty, with all classes as one."""
        skeleton = skeletonize(mask, spacing=grid.spacing, merge_classes=True, threads=1)
        radii = np.maximum(skeleton.radii, min(grid.spacing) / 2).astype(float)
        tree, rows = Tree.spanning(in_world(skeleton.voxels, grid), radii, skeleton.edges)
        seeds = mask.locate(skeleton.voxels[rows])
        one_class = np.ones(mask.count, np.int64)
        owners = share_out(
            mask.voxels, one_class, *mask.neighbours, on_three_axes(grid.spacing), seeds, tree.radii
        )
        return cls(tree, skeleton.voxels[rows], owners)

    @lazy
    def sizes(self) -> np.ndarray:
        """The number of voxels of each node."""
        return np.bincount(self.owners)

    def offsets(self, voxels: np.ndarray, nodes: np.ndarray, grid: Grid) -> np.ndarray:
        """Return the mm from some nodes to a voxel of each."""
        return in_world(voxels, grid) - self.tree.points[nodes]

    def shares(self, columns: np.ndarray, width: int, weights: np.ndarray | None = None) -> np.ndarray:
        """Return (N, width): the mean of the weights that each node's voxels put into (V, K) columns."""
        cells = (self.owners[:, None].astype(np.int64) * width + columns).ravel()
        totals = np.bincount(cells, None if weights is None else weights.ravel(), len(self.sizes) * width)
        return (totals.reshape(-1, width) / self.sizes[:, None]).astype(np.float32)


def in_world(voxels: np.ndarray, grid: Grid) -> np.ndarray:
    """Return RAS mm; for a picture, only the two axes that its plane mostly lies along."""
    ndim = len(grid.shape)
    spanned = np.sort(
        np.argsort(-np.linalg.norm(grid.affine[:3, :ndim] / grid.spacing, axis=1), kind="stable")[:ndim]
    )
    return grid.to_world(voxels[:, -ndim:])[:, spanned]
