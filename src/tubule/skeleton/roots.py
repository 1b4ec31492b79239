"""Where the trees of a skeleton start, from their taper and their fork angles.

The graph is cut into segments a few radii long, and each gets a direction. Widening costs something, as do
turning back at a fork, starting in the middle of a vessel, and flowing into a vessel that is fed from elsewhere.
The cheapest choice for the whole forest is found exactly. The costs act as negative log likelihoods.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.skeleton._kernels.directions import ARRIVES, LEAVES, ROOT, Prices, cheapest_directions
from tubule.skeleton.centreline import lengths_of
from tubule.skeleton.connections import Connections
from tubule.skeleton.sections import unit

_SPAN = 5.0
"""A segment's length in radii: enough to show its course at a fork, and to even out the grid's noise."""

_START = 1.5
"""Whether a vessel runs straight through a place is judged over this many radii. An arch bends within a span."""

_SHARP = np.cos(np.radians(70))
"""A segment ends at a bend of this angle. An ostium that has lost its tip to a side branch is such a bend."""

_WIDENING = 6.0
"""The cost of widening by a factor e. A vessel that doubles its width outweighs about four forks."""

_TURNING = 0.75
"""Times the cosine of a turn. A fork of 50 degrees then counts 1 for its direction."""

_RUNS_THROUGH = 6.0
"""The cost of a root in the middle of a straight vessel. An aneurysm's width is worth less."""

_NO_TIP = 1.5
"""The further cost of a root that is neither a free tip nor a fork, so that no mere bend becomes one."""

_HEAD_ON = 8.0
"""The further cost of two flows that meet in a straight vessel. A stenosis does not part a vessel in two."""

_STRAIGHT, _BENT = np.cos(np.radians(35)), np.cos(np.radians(80))
"""Those two costs are whole up to the first turn, and nothing from the second on."""

_MEETING_OWN, _MEETING_OTHER = 5.5, 3.5
"""The cost of flowing into a vessel of the same class, and of another: what a further root must be worth."""

_MEETING_TREE, _TREE_ENDS = 1.5, 5
"""The same for a piece of one class with this many ends or more. Such a tree shows its own direction reliably."""

_THIN_ROOT = 0.1
"""Times the logarithm of the radius. Where all else is equal, the thicker end wins."""

_SETTLED = 1.0
"""A direction is open if the reverse costs less than this more: one fork, or a taper of a sixth."""

_NEAR = 1.5
"""A root that could move by fewer segments than this is the same root."""


class Segments(NamedTuple):
    """Stretches of a forest. Arms `2 * s` and `2 * s + 1` are the two ends of segment `s`."""

    rows: np.ndarray
    """The row at which each arm starts."""
    next_rows: np.ndarray
    directions: np.ndarray
    """Of each arm, away from its row. Under 1 long where the segment is too short to show its course."""
    headings: np.ndarray
    """The unit vector along which each arm starts."""
    own_rows: np.ndarray
    """A row that has each arm's class: one at its far end, since a side branch starts inside its parent."""
    log_radii: np.ndarray
    spans: np.ndarray
    """The length of each segment as a share of the usual one."""


@dataclass(frozen=True, eq=False)
class Rooting:
    """The likeliest roots of a `graph` whose rows lie at `places`.

    A root at one of the rows that are flagged as `favoured` need not pay for meeting another tree.
    At the rows that are flagged as `hidden`, a vessel ends only because it runs into another.
    """

    graph: Connections
    places: np.ndarray
    voxel_size: float
    favoured: np.ndarray
    hidden: np.ndarray

    @lazy
    def _forest(self) -> Connections:
        graph = self.graph
        return Connections(graph.edges[~graph.loop_cuts()], graph.radii, graph.labels)

    def _walk(self, stops: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the bounds and rows of the chains, and the distance in radii that has been walked at each."""
        forest = self._forest
        bounds, rows, through = forest.chains(stops)
        radii = np.maximum(forest.radii[forest.edges].mean(axis=1), self.voxel_size)
        steps = lengths_of(forest.edges, self.places) / radii
        return bounds, rows, np.where(through >= 0, steps[through], 0).cumsum()

    def _sharp_bends(self) -> np.ndarray:
        """Return the row at the apex of each."""
        bounds, rows, walked = self._walk(np.zeros(0, int))
        sizes = np.diff(bounds)
        before = np.searchsorted(walked, walked - _SPAN / 2) - 1
        after = np.searchsorted(walked, walked + _SPAN / 2)
        inner = np.flatnonzero((before >= bounds[:-1].repeat(sizes)) & (after < bounds[1:].repeat(sizes)))
        here, back, on = (self.places[rows[at]] for at in (inner, before[inner], after[inner]))
        cosines = (unit(here - back) * unit(on - here)).sum(axis=1)
        sharp, cosines = inner[cosines < _SHARP], cosines[cosines < _SHARP]
        bends = (np.diff(sharp, prepend=-2) > 1).cumsum()
        sharpest_first = np.argsort(cosines, kind="stable")
        return rows[sharp[sharpest_first[np.unique(bends[sharpest_first], return_index=True)[1]]]]

    @lazy
    def _segments(self) -> Segments:
        bounds, rows, walked = self._walk(self._sharp_bends())
        firsts, lasts = bounds[:-1], bounds[1:] - 1
        chains = np.arange(len(firsts)).repeat(np.diff(bounds))
        totals = walked[lasts] - walked[firsts]
        counts = np.maximum((totals / _SPAN).round(), 1)
        shares = (walked - walked[firsts][chains]) / np.maximum(totals, 1e-9)[chains]
        parts = np.minimum(shares * counts[chains], counts[chains] - 1).astype(int)
        is_stop = np.diff(parts, prepend=0) != 0
        is_stop[firsts] = is_stop[lasts] = True
        stops = np.flatnonzero(is_stop)
        ends = np.column_stack([stops[:-1], stops[1:]])[chains[stops[:-1]] == chains[stops[1:]]]
        first, last = ends.T

        lengths = walked[last] - walked[first]
        log_radii = np.log(self.graph.radii[rows])
        # Steps count in radii, so that the wide start of a side branch, inside its parent, has little weight.
        weights = np.diff(walked, prepend=0) + 1e-6
        summed = (weights * (log_radii + np.roll(log_radii, 1)) / 2).cumsum()
        weights = weights.cumsum()
        means = (summed[last] - summed[first]) / (weights[last] - weights[first])
        chords = unit(self.places[rows[last]] - self.places[rows[first]])
        chords *= np.minimum(2 * lengths / _SPAN, 1)[:, None]
        inward = np.array([1, -1])
        near = np.searchsorted(walked, walked[ends] + _START * inward)
        near = near.clip(first[:, None] + (inward > 0), last[:, None] - (inward < 0))
        return Segments(
            rows=rows[ends.ravel()],
            next_rows=rows[(ends + inward).ravel()],
            directions=np.stack([chords, -chords], axis=1).reshape(-1, 3),
            headings=unit(self.places[rows[near.ravel()]] - self.places[rows[ends.ravel()]]),
            own_rows=rows[(ends + inward)[:, ::-1].ravel()],
            log_radii=means,
            spans=lengths / _SPAN,
        )

    @lazy
    def _nodes(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows at which segments end, and each arm's place among them."""
        return np.unique(self._segments.rows, return_inverse=True)

    @lazy
    def _is_tree(self) -> np.ndarray:
        """Flags the rows of the pieces of a class that are trees by themselves."""
        graph = self.graph
        pieces = graph.components_by(graph.edges[np.equal(*graph.labels[graph.edges].T)])
        return (np.bincount(pieces, graph.degrees == 1) >= _TREE_ENDS)[pieces]

    @lazy
    def _prices(self) -> Prices:
        segments, (rows, nodes) = self._segments, self._nodes
        degrees = np.bincount(nodes)
        arms = np.argsort(nodes, kind="stable")
        starts = np.append(0, degrees.cumsum())
        first_pair = np.append(0, np.square(degrees).cumsum())
        at = np.arange(len(rows)).repeat(np.square(degrees))
        row, column = np.divmod(np.arange(len(at)) - first_pair[at], degrees[at])
        feeder, other = arms[starts[at] + row], arms[starts[at] + column]

        log_radii = segments.log_radii.repeat(2)
        cosines = -(segments.directions[feeder] * segments.directions[other]).sum(axis=1)
        leaving = _WIDENING * np.maximum(log_radii[other] - log_radii[feeder], 0) - _TURNING * cosines
        straight, starts_straight = (
            np.interp(-(ways[feeder] * ways[other]).sum(axis=1), (_BENT, _STRAIGHT), (0, 1))
            for ways in (unit(segments.directions), segments.headings)
        )
        labels = self.graph.labels[segments.own_rows]
        is_own = labels[feeder] == labels[other]
        arriving = np.where(is_own, _MEETING_OWN, _MEETING_OTHER)
        arriving += np.where(is_own | (degrees[at] == 2), _HEAD_ON * straight, 0)
        arriving[~is_own & self._is_tree[segments.own_rows[other]]] = _MEETING_TREE

        # What only links two junctions is as thick as they are, and has no course.
        sizes = log_radii + np.log(np.linalg.norm(segments.directions, axis=1).clip(1e-3))
        is_trunk = sizes[feeder] == np.maximum.reduceat(sizes[arms], starts[:-1])[at]
        through = np.maximum.reduceat(
            np.where(is_trunk, np.maximum(straight, starts_straight), 0), first_pair[:-1]
        )
        through[self.graph.degrees[rows] > degrees] = 1  # Where a loop was opened, the vessel goes on.
        root = _RUNS_THROUGH * through - _THIN_ROOT * np.log(self.graph.radii[rows] / self.voxel_size)
        root[(degrees == 2) | self.hidden[rows]] += _NO_TIP
        root[self.favoured[rows]] -= _MEETING_OTHER + 2 * _SETTLED
        return Prices(starts, arms, root, first_pair, leaving, arriving)

    @lazy
    def _solution(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return cheapest_directions(self._prices, self._nodes[1])

    @lazy
    def roots(self) -> np.ndarray:
        """The rows at which a tree starts. Rows without an edge are left out."""
        return self._nodes[0][self._solution[0] == ROOT]

    @lazy
    def basins(self) -> np.ndarray:
        """A number for each row, shared by those that one root feeds."""
        segments, forest, (feeders, arrives, _) = self._segments, self._forest, self._solution
        meets = arrives & (feeders[self._nodes[1]] != np.arange(len(arrives)))
        meetings = np.column_stack([segments.rows[meets], segments.next_rows[meets]])
        return forest.components_by(forest.edges[~forest.among(meetings)])

    @lazy
    def guessed(self) -> np.ndarray:
        """Flags the `roots` from which a good stretch of vessel could as well run the other way."""
        segments, beyond = self._segments, self._solution[2]
        ends = segments.rows.reshape(-1, 2)
        gains = beyond[:, ARRIVES] - beyond[:, LEAVES]
        is_open = np.abs(gains[::2] - gains[1::2]) < _SETTLED
        stretches = self.graph.components_by(ends[is_open])
        count = len(stretches)
        open_spans = np.bincount(stretches[ends[is_open, 0]], segments.spans[is_open], count)
        spans = np.bincount(self.basins[segments.next_rows[::2]], segments.spans, count)
        return open_spans[stretches[self.roots]] >= np.minimum(_NEAR, spans[self.basins[self.roots]] / 2)

    def surcharges(self, tips: np.ndarray) -> np.ndarray:
        """Return how much dearer it is to have a root at each of these tips than not to, in units of a doubt."""
        rows = self._nodes[0]
        prices = self._prices
        beyond = self._solution[2]
        nodes = np.searchsorted(rows, tips)
        arms = prices.arms[prices.starts[nodes]]
        return (prices.root[nodes] + beyond[arms, LEAVES] - beyond[arms, ARRIVES]) / _SETTLED
