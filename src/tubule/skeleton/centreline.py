"""The smooth line, finer than the voxels, that stands behind every length and export.

Each row of the skeleton moves to the centroid of its cross-section, and a smoothing spline runs through those.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solveh_banded
from scipy.sparse import csgraph

from tubule._kernels.graphs import cut_into_chains, walk_from
from tubule._kernels.lazy import lazy
from tubule.skeleton._kernels.sections import CLEAR
from tubule.skeleton.connections import Connections
from tubule.skeleton.sections import Cutter, unit

_VOXELS, _RADII = 1.3, 0.7
"""The spline forgets what is shorter than this many voxels, or radii. A vessel cannot bend so sharply."""

_FIRST_ROWS = 2.0
"""The same length in rows, for the first draft, before the distance between rows is known."""

_ROUNDS = 2
"""Of centring. The second has the true direction where the voxels' path was off the axis."""

_SAME_WAY = np.cos(np.radians(6))
"""A section whose direction has changed by less than this is not cut again."""

_LEAST_STEP = 0.2
"""In voxels. A step across the axis, as from one slice to the next, still counts as this much along it."""

_DOUBT = 0.1
"""Weight of a voxel in a junction, where no centroid marks the axis."""

_STRAIGHT = np.cos(np.radians(35))
"""A junction's two thickest arms are one vessel, and smoothed as one, if they turn by less than this."""

_CLEAR_RADII, _CLEAR_VOXELS = 1.5, 2
"""An arm shows its own size and course only this far from its junction."""

THIN = 0.75
"""An arm with less than this share of its junction's radius starts inside another vessel."""

_MOST_STEPS = 300
"""The spline reaches over no more steps than this, or its equations would exceed double precision."""

_PINNED = 1e6
"""Weight of a row that must stay where it is."""

_FAR = 1e30
"""Stands for infinity, which would give NaN where it has no weight."""


class Arms(NamedTuple):
    """For each chain that leaves a junction: that row, the next, their edge, its radius and its direction.

    Arms are sorted by junction and thickest first. `rank` counts from 0 within each junction.
    """

    junction: np.ndarray
    next: np.ndarray
    edge: np.ndarray
    radius: np.ndarray
    direction: np.ndarray
    rank: np.ndarray


@dataclass(frozen=True, eq=False)
class Centreline:
    """The smooth course of a whole skeleton, built on first use. Its pruned forms and paths share it."""

    graph: Connections
    cutter: Cutter

    @lazy
    def _centres(self) -> np.ndarray:
        return self.cutter.voxels @ self.cutter.basis

    @lazy
    def _arms(self) -> Arms:
        graph, centres = self.graph, self._centres
        bounds, rows, through = graph.chains([])
        steps = np.linalg.norm(centres[rows] - centres[np.roll(rows, 1)], axis=1)
        walked = np.where(through >= 0, steps, 0).cumsum()
        ends = np.r_[bounds[:-1], bounds[1:] - 1]
        far_ends = np.r_[bounds[1:] - 1, bounds[:-1]]
        at_junction = graph.degrees[rows[ends]] > 2
        ends, far_ends = ends[at_junction], far_ends[at_junction]
        way, junction = np.sign(far_ends - ends), rows[ends]
        reach = _CLEAR_RADII * graph.radii[junction] + _CLEAR_VOXELS * max(self.cutter.grid.spacing)
        outside = np.searchsorted(walked, walked[ends] + way * reach)
        outside = rows[outside.clip(np.minimum(ends + way, far_ends), np.maximum(ends + way, far_ends))]
        order = np.lexsort([-graph.radii[outside], junction])
        direction = unit(centres[outside] - centres[junction])
        columns = junction, rows[ends + way], through[ends + (way > 0)], graph.radii[outside], direction
        rank = np.arange(len(order)) - np.searchsorted(junction[order], junction[order])
        return Arms._make([*(column[order] for column in columns), rank])

    @lazy
    def _strokes(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Chains that carry straight on through junctions: their bounds, their rows, and the ends to pin."""
        arms = self._arms
        edges = self.graph.edges.astype(np.int32)
        count = len(self._centres)
        first = np.arange(len(arms.rank)) - arms.rank
        straight = (arms.direction[first] * arms.direction[first + 1]).sum(axis=1) < -_STRAIGHT
        loose = ~straight | (arms.rank > 1)
        junction, edge = arms.junction[loose], arms.edge[loose]
        edges[edge, (edges[edge, 1] == junction).astype(int)] = count + np.arange(len(junction))
        bounds, nodes, _ = cut_into_chains(edges, np.zeros(count + len(junction), bool))
        pinned = nodes >= count
        rings = nodes[bounds[:-1]] == nodes[bounds[1:] - 1]
        pinned[bounds[1:][rings] - 1] = True
        return bounds, np.r_[np.arange(count), junction][nodes], pinned

    def _spline(
        self, targets: np.ndarray, weights: np.ndarray, steps: np.ndarray, reaches: np.ndarray
    ) -> np.ndarray:
        """Fit a smoothing spline to each stroke.

        For each row of the strokes, `steps` is the distance to the next, and `reaches` the length over which
        each array axis is smoothed.
        """
        bounds, rows, pinned = self._strokes
        inner = np.ones(len(rows))
        inner[bounds[:-1]] = inner[bounds[1:] - 1] = 0
        # A row bends by `back * before - (back + on) * here + on * after`, over its share of the length.
        on = 1 / steps
        back = 1 / np.roll(steps, 1)
        shares = (steps + np.roll(steps, 1)) / 2
        shares[bounds[:-1]], shares[bounds[1:] - 1] = steps[bounds[:-1]], steps[bounds[1:] - 2]
        goals = targets @ np.linalg.inv(self.cutter.basis)
        fitted = goals.copy()
        for axis in range(3 - self.cutter.lumen.ndim, 3):
            stiffness = inner * np.minimum(reaches[:, axis], _MOST_STEPS * shares) ** 4 / shares
            both = back + on
            bands = np.array(
                [
                    np.roll(stiffness * on**2, 1) + stiffness * both**2 + np.roll(stiffness * back**2, -1),
                    -stiffness * both * on - np.roll(stiffness * both * back, -1),
                    np.roll(stiffness * back * on, -1),
                ]
            )
            pull = np.where(pinned, _PINNED * (bands[0] + shares), weights[rows] * shares)
            bands[0] += pull
            # A side branch starts on its parent, which is in its place only after the first solve.
            for _ in range(1 + pinned.any()):
                goal = np.where(pinned, fitted[rows, axis], goals[rows, axis])
                solved = solveh_banded(bands, pull * goal, lower=True, check_finite=False)
                fitted[rows[~pinned], axis] = solved[~pinned]
        return fitted.round(8) @ self.cutter.basis  # A line along the grid then has its exact length.

    def _tangents(self, places: np.ndarray) -> np.ndarray:
        """Return half the step from the row before to the row after, at each row of the strokes."""
        bounds, rows, _ = self._strokes
        at, sizes = np.arange(len(rows)), np.diff(bounds)
        before = np.maximum(at - 1, bounds[:-1].repeat(sizes))
        after = np.minimum(at + 1, bounds[1:].repeat(sizes) - 1)
        return (places[rows[after]] - places[rows[before]]) / (after - before)[:, None]

    @lazy
    def _draft(self) -> np.ndarray:
        count = len(self._strokes[1])
        return self._spline(
            self._centres, np.ones(len(self._centres)), np.ones(count), np.full((count, 3), _FIRST_ROWS)
        )

    def _walk(self, arrows: np.ndarray, reaches: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        edges = self.graph.edges
        lengths = lengths_of(edges, self._draft)
        met, distances = walk_from(
            edges.astype(np.int32), lengths, len(self._draft), arrows.astype(np.int32, order="C"), reaches
        )
        return met[:, 0], met[:, 1], distances

    @lazy
    def in_junction(self) -> np.ndarray:
        """(N,) flags the rows at which a vessel is not yet apart from the others that it meets."""
        arms, radii = self._arms, self.graph.radii
        first = np.arange(len(arms.rank)) - arms.rank
        ball = radii[arms.junction]
        # A trunk is disturbed only as far as the mouth of its side branch reaches.
        margins = np.where(arms.radius < THIN * ball, ball, np.minimum(arms.radius[first + 2], ball))
        margins -= np.linalg.norm(self._draft[arms.next] - self._draft[arms.junction], axis=1)
        flags = self.graph.degrees > 2
        flags[
            self._walk(np.column_stack([arms.junction, arms.next])[margins >= 0], margins[margins >= 0])[1]
        ] = True
        return flags

    @lazy
    def classes(self) -> np.ndarray:
        """(N, 3) the classes that make up the lumen at each row: its own, and those that it is about to enter.

        A border between two classes is seldom at right angles to the axis, and must not pass for a stenosis.
        """
        own, edges = self.cutter.classes, self.graph.edges
        classes = np.repeat(own[:, None], 3, axis=1)
        arrows = edges[own[edges[:, 0]] != own[edges[:, 1]]]
        arrows = np.concatenate([arrows, arrows[:, ::-1]])
        reaches = 2 * self.graph.radii[arrows].max(axis=1) + max(self.cutter.grid.spacing)
        arrow, rows, distances = self._walk(arrows, reaches)
        order = np.argsort(-distances, kind="stable")
        rows, beyond = rows[order], own[arrows[arrow[order], 0]]
        for column in (1, 2):  # The nearest is written last, and stays.
            new = (classes[rows] != beyond[:, None]).all(axis=1)
            classes[rows[new], column] = beyond[new]
        return classes

    @lazy
    def places(self) -> np.ndarray:
        """(N, 3) the place of each row, in the cutter's frame."""
        if not len(self.graph.edges):
            return self._centres
        _, rows, pinned = self._strokes
        spacing, radii, centres = self.cutter.grid.spacing, self.graph.radii, self._centres
        reaches = np.maximum(_VOXELS * np.array([0, *spacing][-3:]), _RADII * radii[rows, None])
        steps = np.linalg.norm(self._tangents(self._draft), axis=1).clip(min(spacing) / 2)
        places = self._spline(centres, np.ones(len(centres)), steps, reaches)
        free = ~pinned & ~self.in_junction[rows]
        cut = rows[free]
        centroids = centres[cut]
        normals = np.zeros((len(cut), 3))
        trusted = np.zeros(len(cut), bool)
        for _ in range(_ROUNDS):
            tangents = unit(self._tangents(places))
            along = tangents[free]
            stale = ~trusted | ((along * normals).sum(axis=1) < _SAME_WAY)
            again, normals = cut[stale], along
            cuts = self.cutter.cut(places, places[again], along[stale], radii[again], self.classes[again])
            shifts = np.linalg.norm(cuts.centroids - places[again], axis=1)
            centroids[stale] = cuts.centroids
            trusted[stale] = (cuts.marks == CLEAR) & (shifts < radii[again] + max(spacing) / 2)
            # Each row stays level with its voxel, so that ends, radii and borders of classes keep their places.
            level = centroids + ((centres[cut] - centroids) * along).sum(axis=1, keepdims=True) * along
            targets = centres.copy()
            weights = np.where(self.graph.degrees == 1, 1, _DOUBT)
            targets[cut[trusted]] = level[trusted]
            weights[cut[trusted]] = 1
            onward = unit(tangents + np.roll(tangents, -1, axis=0))
            steps = ((targets[np.roll(rows, -1)] - targets[rows]) * onward).sum(axis=1)
            places = self._spline(targets, weights, steps.clip(_LEAST_STEP * min(spacing)), reaches)
        # Junction voxels that count as one lie in one place, so that no length falls between the branches.
        clusters = self.graph.clusters
        means = np.column_stack([np.bincount(clusters, column) for column in places.T])
        return (means / np.bincount(clusters)[:, None])[clusters]

    @lazy
    def to_tip(self) -> np.ndarray:
        """(N,) the length from each row to the nearest end of a vessel; very large where there is none."""
        edges = self.graph.edges
        tips = np.flatnonzero(self.graph.degrees == 1)
        if not len(tips):
            return np.full(len(self.places), _FAR)
        graph = self.graph.matrix(edges, lengths_of(edges, self.places))
        return np.minimum(csgraph.dijkstra(graph, indices=tips, min_only=True), _FAR)


def lengths_of(edges: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the length of each edge between these places."""
    return np.linalg.norm(places[edges[:, 0]] - places[edges[:, 1]], axis=1)
