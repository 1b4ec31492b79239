"""A skeleton, and what can be asked of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from tubule._kernels.graphs import spanning_forest
from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.foreground import Foreground, as_points
from tubule.selection import Selection
from tubule.skeleton.traced import distinct_edges, edges_among
from tubule.volume import Grid

if TYPE_CHECKING:
    import networkx

    from tubule.skeleton.centreline import Centreline
    from tubule.skeleton.topology import Branch, ClassTotal, Topology

Root = ArrayLike | str | int
"""A point, or a class by its name or value."""

_NEAR = 3
"""A point may miss its vessel by this many voxels, or by the vessel's radius."""


class Route(NamedTuple):
    """The way between two skeleton voxels, with its radius profile.

    Attributes
    ----------
    rows : (M,) int
        Rows of the skeleton's `voxels`, in walking order.
    points : (M, 3) float
        Positions on the smooth centreline, in RAS mm.
    distances : (M,) float
        Length walked, in mm.
    radii : (M,) float
        In mm.
    labels : (M,) int
    """

    rows: np.ndarray
    points: np.ndarray
    distances: np.ndarray
    radii: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Skeleton:
    """A centreline graph. Methods that change it return a new one.

    Attributes
    ----------
    voxels : (N, ndim) int
        Array indices, in C order.
    edges : (E, 2) int
        Rows of `voxels` that are joined, each pair once. Joined voxels are neighbours.
    radii : (N,) float
        Radius in mm of the largest ball that fits there, to the wall.
    labels : (N,) int
        The class that each voxel lies in.
    grid : Grid
        Shape, spacing and world position of the label map.
    names : dict
        Class names, where the label map had them.
    chosen_roots : tuple of int
        Rows of `voxels` that `rooted_at` has chosen.
    root_classes : tuple of int
        The classes that `rooted_in` has chosen.
    lumen : Foreground
        The map that was traced, in whose cross-sections the smooth centreline is centred.
    """

    voxels: np.ndarray
    edges: np.ndarray
    radii: np.ndarray
    labels: np.ndarray
    grid: Grid
    names: dict[int, str]
    lumen: Foreground
    chosen_roots: tuple[int, ...] = ()
    root_classes: tuple[int, ...] = ()
    _whole: "tuple[Skeleton, np.ndarray] | None" = None
    """The skeleton that this was cut from, and the rows that it has there."""
    _is_path: bool = False
    """A path is one vessel, whatever the names of its classes say."""

    def __repr__(self) -> str:
        return f"<Skeleton of {len(self.voxels)} voxels and {len(self.edges)} edges in {self.grid.shape}>"

    @lazy
    def _line(self) -> "Centreline":
        # SciPy's graphs and linear algebra are slow to import, and training needs neither.
        from tubule.skeleton.centreline import Centreline
        from tubule.skeleton.connections import Connections
        from tubule.skeleton.sections import Cutter

        cutter = Cutter(self.lumen, self.grid, as_points(self.voxels))
        return Centreline(Connections(self.edges, self.radii, self.labels), cutter)

    @property
    def _origin(self) -> "tuple[Skeleton, np.ndarray]":
        return self._whole or (self, np.arange(len(self.voxels)))

    @lazy
    def topology(self) -> "Topology":
        """Components, roots, lengths and branches. The smooth centreline is built when a length is asked for."""
        from tubule.skeleton.topology import Topology
        from tubule.skeleton.trees import Choice

        whole, rows = self._origin
        names = {} if self._is_path else self.names
        choice = Choice(self.chosen_roots, self.root_classes)
        voxel_size = max(self.grid.spacing)
        return Topology(self.edges, self.radii, self.labels, whole._line, rows, voxel_size, names, choice)

    @property
    def points(self) -> np.ndarray:
        """(N, 3) world positions of the voxel centres, in RAS mm."""
        return self.grid.to_world(self.voxels)

    @property
    def centreline(self) -> np.ndarray:
        """(N, 3) where each row lies on the smooth centreline, in RAS mm. Lengths and exports follow these."""
        return self.topology.centreline.cutter.to_world(self.topology.places)

    @property
    def roots(self) -> np.ndarray:
        """The rows at which the trees start, one or more in a component: chosen, or from taper and fork angles."""
        return self.topology.roots

    @property
    def guessed_roots(self) -> np.ndarray:
        """Flags those of the `roots` that neither a choice nor the shape of the tree settles."""
        return self.topology.guessed_roots

    @property
    def parents(self) -> np.ndarray:
        """(N,) the row before each on the thickest way from its root; -1 at a root."""
        return self.topology.parents

    def beyond(self, row: int) -> np.ndarray:
        """Return (N,) flags for a row and for all that lies downstream of it."""
        return self.topology.beyond(row)

    @property
    def tips(self) -> np.ndarray:
        """The rows at which a vessel ends."""
        return np.flatnonzero(self.topology.parted.degrees == 1)

    @property
    def junctions(self) -> np.ndarray:
        """One row for each junction. Joined junction voxels count once, and touches and crossings not at all."""
        return self.topology.parted.junctions

    @property
    def loop_count(self) -> int:
        """Number of independent cycles."""
        return int((~spanning_forest(self.edges.astype(np.int32), len(self.voxels))).sum())

    def branches(self) -> "list[Branch]":
        """Return the stretches between tips, junctions and changes of class, parents first."""
        return self.topology.branches

    def class_totals(self) -> "dict[int, ClassTotal]":
        """Return the length, branches, tips and junctions of each class."""
        return self.topology.class_totals()

    def to_foreground(self) -> Foreground:
        """Return the compact form of `to_mask()`."""
        return Foreground.from_voxels(self.voxels, self.labels, self.grid.shape)

    def to_mask(self) -> np.ndarray:
        """Return an array like the labels: the class on the skeleton, 0 elsewhere."""
        mask = np.zeros(self.grid.shape, self.labels.dtype)
        mask[tuple(self.voxels.T)] = self.labels
        return mask

    def to_networkx(self) -> "networkx.Graph":
        """Return a graph of the rows, with `x`, `y`, `z` (RAS), `radius` and `label`, and edge `length`, in mm."""
        import networkx

        graph = networkx.Graph()
        columns = zip(
            self.centreline.tolist(), self.radii.tolist(), self.labels.astype(int).tolist(), strict=True
        )
        for row, ((x, y, z), radius, label) in enumerate(columns):
            graph.add_node(row, x=x, y=y, z=z, radius=radius, label=label)
        lengths = self.topology.lengths.tolist()
        graph.add_weighted_edges_from(zip(*self.edges.T.tolist(), lengths, strict=True), weight="length")
        return graph

    def nearest(self, point: ArrayLike, *, ras: bool = False) -> int:
        """Return the nearest row in the vessel at a point: an array index, or with `ras` a position in mm.

        Raises
        ------
        InputError
            If the point is farther from every vessel than 3 voxels and than that vessel's radius.
        """
        index = self._index(np.asarray(point, float), ras)
        spacing = self.grid.spacing
        if not len(self.voxels):
            raise InputError("the skeleton is empty, so it has no voxel to start from.")
        cutter = self.topology.centreline.cutter
        runs, ndim = cutter.lumen.runs, len(spacing)
        closest = np.column_stack([runs[:, :2], np.clip(index[-1], runs[:, 2], runs[:, 3] - 1)])[:, -ndim:]
        gaps = np.linalg.norm((closest - index) * spacing, axis=1)
        run = gaps.argmin()
        distances = np.linalg.norm((self.voxels - index) * spacing, axis=1)
        # The axis of a vessel that merely touches this one may be nearer than its own.
        strangers = cutter.classes[self.topology.rows] != cutter.lumen.values[run]
        row = int(np.where(strangers, 3 * distances + max(spacing), distances).argmin())
        if gaps[run] > max(_NEAR * max(spacing), self.radii[row]):
            unit = self.grid.unit
            position = self.grid.to_world(closest[run]).round(1).tolist()
            raise InputError(
                f"{np.asarray(point).tolist()}, read as {'RAS mm' if ras else 'an array index'}, lies "
                f"{gaps[run]:.3g} {unit} from the nearest vessel, which is at index "
                f"{closest[run].round().astype(int).tolist()}, or RAS {position}. Give a point inside a vessel."
            )
        return row

    def _index(self, point: np.ndarray, ras: bool) -> np.ndarray:
        shape, affine = self.grid.shape, self.grid.affine
        if ras and point.shape in ((3,), (len(shape),)) and np.isfinite(point).all():
            sides = affine[: len(point), : len(shape)]
            return np.linalg.lstsq(sides, point - affine[: len(point), 3], rcond=None)[0]
        if ras:
            raise InputError(f"{point.tolist()} is no position in RAS mm, which takes three numbers.")
        if point.shape != (len(shape),) or not ((point > -1) & (point < shape)).all():
            raise InputError(
                f"{point.tolist()} is not an index into an array of shape {shape}. If it is in mm, give --ras."
            )
        return point

    def rooted_at(self, point: ArrayLike, *, ras: bool = False) -> "Skeleton":
        """Add a root at the row `nearest` to a point. The vessels that are joined to it have only chosen roots."""
        roots = (*self.chosen_roots, self.nearest(point, ras=ras))
        return replace(self, chosen_roots=roots, _whole=self._origin)

    def rooted_in(self, classes: str | int) -> "Skeleton":
        """Add a root at the proximal end of a class, given by name or value, or of each in a list with commas.

        A class that the map lacks changes nothing, as a patient may lack a vessel. An unknown name is an error.
        """
        values, _ = Selection.of(classes).resolve(np.unique(self.labels), self.names)
        return replace(self, root_classes=(*self.root_classes, *values), _whole=self._origin)

    def path(self, start: ArrayLike, end: ArrayLike, *, ras: bool = False) -> Route:
        """Return the way between the rows `nearest` to two points. Where a loop gives a choice, the thick way."""
        rows = self.topology.way_between(self.nearest(start, ras=ras), self.nearest(end, ras=ras))
        distances = self.topology.distances_along(rows)
        return Route(rows, self.centreline[rows], distances, self.radii[rows], self.labels[rows])

    def pruned(self, length: float) -> "Skeleton":
        """Remove the spurs shorter than `length` mm, from junction to tip.

        Shorter spurs go first, and a junction's last two arms always stay, so no vessel is shortened or cut.
        A spur that holds a chosen root or the last of a class stays too.
        """
        if not 0 <= length < np.inf:
            raise InputError(f"the pruning length is {length}, but must be a finite length in mm, 0 or more.")
        return self._subset(self.topology.without_spurs(length))

    def along(self, route: Route) -> "Skeleton":
        """Keep only the voxels of a `path`, rooted at its start."""
        kept = np.zeros(len(self.voxels), bool)
        kept[route.rows] = True
        edges = distinct_edges(np.column_stack([route.rows[:-1], route.rows[1:]]))
        started = replace(self, chosen_roots=(int(route.rows[0]),), root_classes=(), _whole=self._origin)
        return replace(started, edges=edges, _is_path=True)._subset(kept)

    def _subset(self, kept: np.ndarray) -> "Skeleton":
        whole, rows = self._origin
        return replace(
            self,
            _whole=(whole, rows[kept]),
            voxels=self.voxels[kept],
            edges=edges_among(self.edges, kept).astype(np.intp),
            radii=self.radii[kept],
            labels=self.labels[kept],
            chosen_roots=tuple(int(kept[:root].sum()) for root in self.chosen_roots),
        )

    def loop_cuts(self) -> np.ndarray:
        """Flag one edge of each loop: the narrowest."""
        from tubule.skeleton.connections import Connections

        return Connections(self.edges, self.radii, self.labels).loop_cuts()

    def without_loops(self) -> "Skeleton":
        """Open every loop at its narrowest edge. The voxels stay."""
        return replace(self, edges=self.edges[~self.loop_cuts()], _whole=self._origin)


def rooted(skeleton: Skeleton, roots: Root | Sequence[Root] | None, *, ras: bool = False) -> Skeleton:
    """Return a skeleton with a root at each of some points and classes. Bare numbers in a list are one point."""
    if isinstance(roots, str | Real):
        return skeleton.rooted_in(str(roots))
    items = [] if roots is None else list(cast(Sequence[Root], roots))
    if len(items) > 1 and all(isinstance(item, Real) for item in items):
        return skeleton.rooted_at(np.array(items), ras=ras)
    for item in items:
        skeleton = rooted(skeleton, item, ras=ras)
    return skeleton
