"""Roots, lengths and branches of a skeleton's graph."""

import heapq
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csgraph

from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.skeleton.centreline import Centreline, lengths_of
from tubule.skeleton.connections import Connections

_NARROWING = 0.8
"""A class that starts near a junction, with under this share of its radius, is a side branch's."""

_TRUNK = 1.5
"""A branch between junctions outdoes an end branch as the root if it is this many times thicker."""

_STUB_ROWS = 2
"""A class that holds no more rows than this at a junction only reaches into the chain."""


@dataclass(frozen=True, eq=False)
class Branch:
    """A stretch of skeleton between tips, junctions and changes of class. Lengths are in mm.

    Attributes
    ----------
    rows : (M,) int
        Rows of the skeleton's `voxels`, from the end nearer the root, both ends included.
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
    """

    rows: np.ndarray
    label: int
    length: float
    mean_radius: float
    least_radius: float
    tortuosity: float
    generation: int
    parent: int | None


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
    chosen_roots: tuple[int, ...]
    voxel_size: float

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
    def roots(self) -> np.ndarray:
        """For each component: the last chosen root, the tip of the thickest end branch, or the widest row.

        A trunk that is far thicker than every end branch has lost its tip, as at an ostium. Its wider end serves.
        """
        bounds, rows, _ = self.chains([])
        merit = self.radii / (1 + self.radii) - 1
        thickness = (
            np.add.reduceat(self.radii[rows], bounds[:-1]) / np.diff(bounds) if len(rows) else np.zeros(0)
        )
        for ends in (rows[bounds[:-1]], rows[bounds[1:] - 1]):
            degrees = self.degrees[ends]
            inner = (thickness - self.voxel_size / 2) / _TRUNK
            np.maximum.at(merit, ends, np.select([degrees == 1, degrees > 2], [thickness, inner], -1))
        chosen = np.zeros(len(merit))
        chosen[list(self.chosen_roots)] = np.arange(len(self.chosen_roots)) + 1
        best_first = np.lexsort([-self.radii, -merit.round(9), -chosen])
        return best_first[np.unique(self.components[best_first], return_index=True)[1]]

    @lazy
    def _costs(self) -> np.ndarray:
        """Of each edge: its length over its section, so that a way through a loop keeps to the thick vessels."""
        sections = np.square(self.radii[self.edges].mean(axis=1) / self.voxel_size)
        return self.lengths / self.voxel_size / sections + 1e-9  # An edge within a junction has no length.

    def search(self, sources: np.ndarray | list[int]) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost of the thickest way from a source to each row, and the row before; negative if none."""
        if not len(sources):
            return np.zeros(0), np.zeros(0, int)
        graph = self.matrix(self.edges, self._costs)
        return csgraph.dijkstra(graph, indices=sources, min_only=True, return_predecessors=True)[:2]

    def way_between(self, start: int, end: int) -> np.ndarray:
        """Return the rows from `start` to `end`."""
        costs, predecessors = self.search([start])
        if np.isinf(costs[end]):
            raise InputError("the two points lie on vessels that are not connected, so no path joins them.")
        rows = [end]
        while rows[-1] != start:
            rows.append(predecessors[rows[-1]])
        return np.array(rows[::-1])

    @lazy
    def branches(self) -> list[Branch]:
        """The branches of the longest component first, and parents before their children."""
        costs, _ = self.search(self.roots)
        bounds, all_rows, through = self.chains(self.roots)
        extents = np.bincount(self.components[self.edges[:, 0]], self.lengths)
        chains = []
        for start, stop in pairwise(bounds.tolist()):
            rows = all_rows[start:stop]
            if len(rows) > 2 or self.clusters[rows[0]] != self.clusters[rows[1]]:
                rows = rows[::-1] if costs[rows[0]] > costs[rows[-1]] else rows
                chains.append((rows, costs[rows[0]] + self._costs[through[start + 1 : stop]].sum()))
        chains.sort(key=lambda chain: (-extents[self.components[chain[0][0]]], costs[chain[0][0]]))

        branches: list[Branch] = []
        arrivals: dict[int, tuple[float, int | None]] = dict.fromkeys(self.clusters[self.roots], (0.0, None))
        walks = [rows for rows, _ in chains]
        for (rows, reached), labels in zip(chains, self._step_classes(walks), strict=True):
            parent = arrivals[self.clusters[rows[0]]][1]
            generation = 0 if parent is None else branches[parent].generation + 1
            own = self._outside_junctions(rows)
            for first, last in pairwise([0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]):
                part = slice(first, last + 1)
                radii = self.radii[rows[part][own[part]] if own[part].any() else rows[part]]
                length = float(self.distances_along(rows[part])[-1])
                chord = float(np.linalg.norm(self.places[rows[first]] - self.places[rows[last]]))
                sizes = length, float(radii.mean()), float(radii.min()), length / chord if chord else np.inf
                branches.append(Branch(rows[part], int(labels[first]), *sizes, generation, parent))
                parent = len(branches) - 1
            if reached < arrivals.get(self.clusters[rows[-1]], (np.inf, None))[0]:
                arrivals[self.clusters[rows[-1]]] = (reached, parent)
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
                    radius, beyond = (
                        self.radii[inward[0]],
                        self.radii[inward[change : change + _STUB_ROWS + 1]].min(),
                    )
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
        for label in self.labels[self.degrees == 1].tolist():
            totals[label].tips += 1
        for label in self.labels[self.junctions].tolist():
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
                if left.all() and not np.isin(self.chosen_roots, spur).any():
                    kept[spur], held = False, left
                    del links[at][way]
        return kept
