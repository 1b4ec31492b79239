"""Where, in a projection, a vessel of one class passes over another."""

from collections import Counter
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tubule._kernels.graphs import adjacency
from tubule.skeleton.connections import Connections

_HIDDEN_RADII, _HIDDEN_VOXELS = 6.0, 4
"""A class is hidden for no longer than this where it crosses another at 20 degrees."""

_COURSE_RADII, _COURSE_VOXELS = 3.0, 6
"""A vessel's course is taken over this length."""

_GOES_ON = np.cos(np.radians(65))
"""A vessel turns by less than this at a crossing. Two side branches that face each other turn by more."""

_FORKS = np.cos(np.radians(100))
"""A further daughter, of a fork that lies in the crossing, turns by less than this."""


class _Gap(NamedTuple):
    """The rows from one end of a class through others to its next end, and the cosine of its turn there."""

    rows: list[int]
    cosine: float


class Crossings:
    """The crossings of a 2D `graph` whose rows lie at `places`.

    Attributes
    ----------
    jumps : (J, 2) int
        The rows of a vessel's own class on either side of each.
    stubs : (S, 2) int
        The edges by which these lead to the axis of the other vessel.
    counts : Counter
        How many crossings each class takes part in.
    """

    def __init__(self, graph: Connections, places: np.ndarray, voxel_size: float) -> None:
        self._places = places @ (0, 1, 1j)
        self._voxel_size = voxel_size
        self._labels, self._radii = graph.labels.tolist(), graph.radii.tolist()
        starts, others, _ = adjacency(graph.edges.astype(np.int32), len(places))
        self._around = [others[start:stop].tolist() for start, stop in pairwise(starts.tolist())]
        borders = graph.edges[np.not_equal(*graph.labels[graph.edges].T)].tolist()
        gaps = [
            gap for one, other in borders for end in ((one, other), (other, one)) for gap in self._gaps(*end)
        ]

        jumps: list[tuple[int, int]] = []
        stubs: list[tuple[int, int]] = []
        jumped: set[int] = set()
        self.counts: Counter[int] = Counter()
        for rows, cosine in sorted(gaps, key=lambda gap: -gap.cosine):
            ends = [way for way in (rows, rows[::-1]) if way[1] in self._around[way[0]]]
            is_new = len(ends) == 2 and cosine > _GOES_ON
            is_daughter = len(ends) == 1 and cosine > _FORKS and bool(jumped & {rows[0], rows[-1]})
            is_daughter &= self._apart(rows[0], rows[-1]) < self._reach(rows[len(rows) // 2])
            if (is_new or is_daughter) and self._is_crossed(rows):
                jumps.append((rows[0], rows[-1]))
                jumped.update(jumps[-1])
                self.counts.update({self._labels[row] for row in rows})
                for way in ends:
                    stubs += self._detach(way)
        self.jumps, self.stubs = (
            np.array(pairs, graph.edges.dtype).reshape(-1, 2) for pairs in (jumps, stubs)
        )

    def _gaps(self, end: int, first: int) -> list[_Gap]:
        """Return the short ways from an end of a class, through `first`, to its other ends; each from one side."""
        label, gaps, seen = self._labels[end], [], {end, first}
        pending = [([end, first], self._radii[first])]
        for rows, radius in pending:
            if self._labels[rows[-1]] == label:
                if end < rows[-1] and any(len(self._around[row]) > 2 for row in rows[1:-1]):
                    gaps.append(_Gap(rows, self._straightness(end, rows[-1])))
            elif self._apart(end, rows[-1]) < _HIDDEN_RADII * radius + _HIDDEN_VOXELS * self._voxel_size:
                onward = [row for row in self._around[rows[-1]] if row not in seen]
                seen.update(onward)
                pending += [([*rows, row], max(radius, self._radii[row])) for row in onward]
        return gaps

    def _apart(self, one: int, other: int) -> float:
        return abs(self._places[one] - self._places[other])

    def _reach(self, row: int) -> float:
        return _COURSE_RADII * self._radii[row] + _COURSE_VOXELS * self._voxel_size

    def _straightness(self, one: int, other: int) -> float:
        """Return the least cosine among the turns of a vessel that jumps between two ends."""
        before, after = self._behind(one), self._behind(other)
        arriving = self._places[one] - before
        leaving = after - self._places[other]
        if not arriving or not leaving:
            return -1.0
        turns = leaving / arriving, (after - before) / arriving, (after - before) / leaving
        return float(np.cos(np.angle(turns)).min())

    def _behind(self, end: int) -> complex:
        """Return the middle of what a class has near one of its ends."""
        rows, reach = [end], self._reach(end)
        for at in rows:
            own = (row for row in self._around[at] if self._labels[row] == self._labels[end])
            rows += [row for row in own if row not in rows and self._apart(end, row) < reach]
        return complex(self._places[rows].mean())

    def _is_crossed(self, rows: list[int]) -> bool:
        """Tell whether another vessel comes to this way and leaves it, and does not only branch off."""
        arms = [other for row in rows[1:-1] for other in self._around[row] if other not in rows]
        return sum(self._labels[row] != self._labels[rows[0]] for row in arms) >= 2

    def _detach(self, rows: list[int]) -> list[tuple[int, int]]:
        """Remove and return the edges from the first row up to the vessel that it crosses."""
        edges = []
        for one, other in pairwise(rows):
            if other not in self._around[one]:
                break
            self._around[one].remove(other)
            self._around[other].remove(one)
            edges.append((one, other))
            if len(self._around[other]) > 1:
                break
        return edges
