"""Roots, lengths and branches of a skeleton's graph."""

import heapq
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.sparse import csgraph

from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.skeleton.centreline import Centreline, lengths_of
from tubule.skeleton.connections import Connections
from tubule.skeleton.parting import Parting
from tubule.skeleton.trees import Choice, Trees

_NARROWING = 0.8
"""A class that starts near a junction, with under this share of its radius, is a side branch's."""

_STUB_ROWS = 2
"""A class that holds no more rows than this at a junction only reaches into the chain."""


_LEAST_COST = 1e-6
"""An edge within a junction has no length, but must cost something."""


class Ways(NamedTuple):
    """For each row: the cost of the thickest way to it, the row before it or -1, and the row where it starts."""

    costs: np.ndarray
    before: np.ndarray
    starts: np.ndarray


@dataclass(frozen=True, eq=False)
class Branch:
    """A stretch of skeleton between tips, junctions and changes of class. Lengths are in mm.

    Attributes
    ----------
    rows : (M,) int
        Rows of the skeleton's `voxels`, from the end nearer the root, both ends included.
        Where it crosses another class in 2D, it skips the rows of that.
    label : int
        Its class. The start of a side branch, inside its thicker parent, counts as the side branch.
    length, mean_radius, least_radius : float
        The radii leave out what lies inside the ball of a junction, if anything else remains.
    tortuosity : float
        Length over the distance between its ends; infinite for a closed ring.
    generation : int
        Junctions passed on the way from the root.
    parent : int or None
        Its parent's place in the list of branches.
    root : int
        The place in the skeleton's `roots` of the root that it is reached from.
    root_is_guessed : bool
        The tree does not settle that root, so the branch's direction, generation and parent may be wrong.
    """

    rows: np.ndarray
    label: int
    length: float
    mean_radius: float
    least_radius: float
    tortuosity: float
    generation: int
    parent: int | None
    root: int
    root_is_guessed: bool


@dataclass
class ClassTotal:
    """What one class holds: its length in mm, and its counts."""

    length: float = 0.0
    branches: int = 0
    tips: int = 0
    junctions: int = 0


@dataclass(frozen=True, eq=False)
class Topology(Connections):
    """A graph on some `rows` of a centreline, and what follows from it. `voxel_size` is the largest spacing."""

    centreline: Centreline
    rows: np.ndarray
    voxel_size: float
    names: Mapping[int, str]
    choice: Choice

    @lazy
    def places(self) -> np.ndarray:
        """(N, 3) where the rows lie on the smooth centreline, in the frame of its cutter."""
        return self.centreline.places[self.rows]

    @lazy
    def lengths(self) -> np.ndarray:
        """Length of each edge along the smooth centreline."""
        return lengths_of(self.edges, self.places)

    def distances_along(self, rows: np.ndarray) -> np.ndarray:
        """Return the length walked at each of some consecutive rows."""
        places = self.places[rows]
        return np.append(0, np.linalg.norm(places[1:] - places[:-1], axis=1).cumsum())

    @lazy
    def _trees(self) -> Trees:
        graph = Connections(self.edges, self.radii, self.labels)
        planar = self.centreline.cutter.lumen.ndim == 2
        return Trees(Parting(graph, self.places, self.voxel_size, planar), self.names, self.choice)

    @property
    def parted(self) -> Connections:
        """The graph without the places where an artery only touches a vein, or two classes cross in 2D."""
        return self._trees.parted

    def _costs(self, edges: np.ndarray) -> np.ndarray:
        """Of each edge: its length over its section, so that a way through a loop keeps to the thick vessels."""
        sections = np.square(self.radii[edges].mean(axis=1) / self.voxel_size)
        return lengths_of(edges, self.places) / self.voxel_size / sections + _LEAST_COST

    def _search(self, sources: np.ndarray, edges: np.ndarray, closed: np.ndarray) -> Ways:
        """Find the thickest way from a source to each row. It takes a `closed` edge only if it must."""
        costs = self._costs(edges)
        graph = self.matrix(edges, np.where(closed, costs + costs.sum(), costs))
        if not len(sources):
            return Ways(np.zeros(0), np.zeros(0, int), np.zeros(0, int))
        costs, before, starts = csgraph.dijkstra(
            graph, indices=sources, min_only=True, return_predecessors=True
        )
        return Ways(costs, np.maximum(before, -1), starts)

    def _descend(self, roots: np.ndarray, basins: np.ndarray) -> Ways:
        """Search from roots, within the vessels and within `basins`, which has a number for each row."""
        parted = self.parted
        dropped = self.edges[:0] if parted.edges is self.edges else self.edges[~self.among(parted.edges)]
        closed = np.append(np.not_equal(*basins[parted.edges].T), np.ones(len(dropped), bool))
        return self._search(roots, np.concatenate([parted.edges, dropped]), closed)

    @lazy
    def _rooted(self) -> tuple[np.ndarray, np.ndarray, Ways]:
        trees = self._trees
        roots, guessed = trees.likeliest
        ways = self._descend(roots, trees.basins)
        if self.choice == Choice():
            return roots, guessed, ways
        roots, guessed = trees.with_choice(ways.costs)
        components = self.parted.components
        is_chosen = np.isin(components, components[np.setdiff1d(roots, trees.likeliest[0])])
        is_chosen |= np.isin(components, components[np.setdiff1d(trees.likeliest[0], roots)])
        return roots, guessed, self._descend(roots, np.where(is_chosen, -1, trees.basins))

    @property
    def roots(self) -> np.ndarray:
        """The rows at which the trees start: one or more in each component."""
        return self._rooted[0]

    @property
    def guessed_roots(self) -> np.ndarray:
        """Flags the `roots` that neither the user nor the tree's shape settles."""
        return self._rooted[1]

    @property
    def parents(self) -> np.ndarray:
        """The row before each on the way from its root; -1 at a root."""
        return self._rooted[2].before

    def beyond(self, row: int) -> np.ndarray:
        """Flag a row and all that is reached through it."""
        children = np.flatnonzero(self.parents >= 0)
        children = children[children != row]
        parts = self.components_by(np.column_stack([children, self.parents[children]]))
        return parts == parts[row]

    def way_between(self, start: int, end: int) -> np.ndarray:
        """Return the rows from `start` to `end`."""
        ways = self._search(np.array([start]), self.edges, self._trees.found.touches)
        if np.isinf(ways.costs[end]):
            raise InputError("the two points lie on vessels that are not connected, so no path joins them.")
        rows = [end]
        while rows[-1] != start:
            rows.append(ways.before[rows[-1]])
        return np.array(rows[::-1])

    def _chains_from_roots(self) -> list[tuple[np.ndarray, float]]:
        """Return each chain's rows from its upper end, and the cost of reaching its lower end through it."""
        parted, (costs, before, _) = self.parted, self._rooted[2]
        bounds, all_rows, through = parted.chains(self.roots)
        clusters, previous = parted.clusters, np.roll(all_rows, 1)
        steps = np.where(through >= 0, self._costs(parted.edges)[through], 0).cumsum()
        # A chain that closes a loop or joins two trees is reached from both ends. Most of it decides.
        votes = np.where(
            through >= 0, (before[all_rows] == previous).astype(int) - (before[previous] == all_rows), 0
        )
        votes = votes.cumsum()
        chains = []
        for start, stop in pairwise(bounds.tolist()):
            rows = all_rows[start:stop]
            if len(rows) > 2 or clusters[rows[0]] != clusters[rows[1]]:
                rows = rows[::-1] if votes[stop - 1] < votes[start] else rows
                is_way = before[rows[-1]] == rows[-2]
                chains.append((rows, costs[rows[0]] + steps[stop - 1] - steps[start] if is_way else np.inf))
        extents = np.bincount(parted.components[parted.edges[:, 0]], lengths_of(parted.edges, self.places))
        return sorted(
            chains, key=lambda chain: (-extents[parted.components[chain[0][0]]], costs[chain[0][0]])
        )

    @lazy
    def branches(self) -> list[Branch]:
        """The branches of the longest component first, and parents before their children."""
        chains = self._chains_from_roots()
        clusters = self.parted.clusters
        starts = self._rooted[2].starts
        numbers = {row: number for number, row in enumerate(self.roots.tolist())}
        branches: list[Branch] = []
        arrivals: dict[int, tuple[float, int | None]] = dict.fromkeys(clusters[self.roots], (0.0, None))
        walks = [rows for rows, _ in chains]
        for (rows, reached), labels in zip(chains, self._step_classes(walks), strict=True):
            parent = arrivals.get(clusters[rows[0]], (np.inf, None))[1]
            generation = 0 if parent is None else branches[parent].generation + 1
            root = numbers[starts[rows[0]]]
            own = self._outside_junctions(rows)
            for first, last in pairwise([0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]):
                part = slice(first, last + 1)
                radii = self.radii[rows[part][own[part]] if own[part].any() else rows[part]]
                length = float(self.distances_along(rows[part])[-1])
                chord = float(np.linalg.norm(self.places[rows[first]] - self.places[rows[last]]))
                sizes = length, float(radii.mean()), float(radii.min()), length / chord if chord else np.inf
                place = generation, parent, root, bool(self.guessed_roots[root])
                branches.append(Branch(rows[part], int(labels[first]), *sizes, *place))
                parent = len(branches) - 1
            if reached < arrivals.get(clusters[rows[-1]], (np.inf, None))[0]:
                arrivals[clusters[rows[-1]]] = (reached, parent)
        return branches

    def _from_first(self, rows: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.places[rows] - self.places[rows[0]], axis=1)

    def _outside_junctions(self, rows: np.ndarray) -> np.ndarray:
        """Flag the rows of a chain that lie in the ball of neither of its junctions."""
        outside = np.ones(len(rows), bool)
        for way in (1, -1):
            if self.degrees[end := rows[::way][0]] > 2:
                outside[::way] &= self._from_first(rows[::way]) >= self.radii[end]
        return outside

    def _step_classes(self, chains: list[np.ndarray]) -> list[np.ndarray]:
        """Return the class of each step of each chain: as a rule, the one that it leads into."""
        steps = []
        for rows in chains:
            labels = self.labels[rows].astype(np.int64)
            for inward, classes in ((rows, labels), (rows[::-1], labels[::-1])):
                if self.degrees[inward[0]] > 2 and (change := int((classes != classes[0]).argmax())):
                    radius = self.radii[inward[0]]
                    beyond = self.radii[inward[change : change + _STUB_ROWS + 1]].min()
                    near = self._from_first(inward)[change] < 2 * radius + self.voxel_size
                    if change <= _STUB_ROWS or (near and beyond < _NARROWING * radius):
                        classes[:change] = classes[change]
            steps.append(labels[1:])
        if not steps:
            return steps
        # A short class can lie wholly in junctions. It then keeps its own steps, or else those that touch it.
        classes = np.concatenate(steps)
        left = self.labels[np.concatenate([rows[:-1] for rows in chains])]
        entered = self.labels[np.concatenate([rows[1:] for rows in chains])]
        for label in np.setdiff1d(np.union1d(left, entered).astype(np.int64), classes):
            inner = (left == label) & (entered == label)
            taken = inner if inner.any() else (left == label) | (entered == label)
            classes[taken & np.isin(classes, classes[~taken])] = label
        return np.split(classes, np.cumsum([len(labels) for labels in steps[:-1]]))

    def class_totals(self) -> dict[int, ClassTotal]:
        """Add up the branches, tips and junctions of each class."""
        totals = {int(label): ClassTotal() for label in np.unique(self.labels)}
        for branch in self.branches:
            totals[branch.label].length += branch.length
            totals[branch.label].branches += 1
        for label in self.labels[self.parted.degrees == 1].tolist():
            totals[label].tips += 1
        for label in self.labels[self.parted.junctions].tolist():
            totals[label].junctions += 1
        return totals

    def without_spurs(self, length: float) -> np.ndarray:
        """Flag the rows that remain when spurs under `length` are removed, shortest first."""
        bounds, rows, through = self.chains([])
        steps = np.where(through >= 0, self.lengths[through], 0.0)
        links: dict[int, dict[int, tuple[int, float, np.ndarray]]] = {}
        for chain, (start, stop) in enumerate(pairwise(bounds.tolist())):
            for way, nodes in ((chain, rows[start:stop]), (~chain, rows[start:stop][::-1])):
                links.setdefault(int(nodes[0]), {})[way] = (
                    int(nodes[-1]),
                    steps[start:stop].sum(),
                    nodes[:-1],
                )

        kept = np.ones(len(self.radii), bool)
        _, classes, held = np.unique(self.labels, return_inverse=True, return_counts=True)
        # Each entry is a spur so far: its length, the row that it has reached, the way on, and its rows.
        spurs: list[tuple[float, int, int, list[np.ndarray]]]
        spurs = [(0.0, tip, next(iter(links[tip])), []) for tip in np.flatnonzero(self.degrees == 1).tolist()]
        while spurs and spurs[0][0] < length:
            walked, at, way, trail = heapq.heappop(spurs)
            if not trail or len(links[at]) == 2:
                way = next(onward for onward in links[at] if onward != way) if trail else way
                reached, step, passed = links[at][way]
                heapq.heappush(spurs, (walked + step, reached, ~way, [*trail, passed]))
            elif len(links[at]) > 2:
                spur = np.concatenate(trail)
                left = held - np.bincount(classes[spur], minlength=len(held))
                if left.all() and not np.isin(self.choice.rows, spur).any():
                    kept[spur], held = False, left
                    del links[at][way]
        return kept
