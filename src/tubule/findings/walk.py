"""Follow one map's centreline through another map, and cut it into the stretches that this one lacks."""

from collections.abc import Iterator

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.findings.lookup import classes_at, nearest, runs_at
from tubule.findings.stretches import Stretches, grouped
from tubule.foreground import Foreground, as_points
from tubule.skeleton import Skeleton
from tubule.tiles import Tiles

_MARGIN = 2  # Voxels beyond a vessel's wall in which the other map still counts as the same vessel.


class Walk(Stretches):
    """A centreline and the class that `other` has at each of its rows.

    Where `other` has none, the line is *bare*. A bare stretch hangs on *anchors*, the covered rows beside it.
    """

    def __init__(self, line: Skeleton, other: Foreground) -> None:
        super().__init__(line)
        self.other, self.points = other, as_points(line.voxels)
        self.found = classes_at(other, self.points)
        self.bare = self.found == 0
        self._steps = np.concatenate([line.edges, line.edges[:, ::-1]])
        self.reach = line.radii + _MARGIN * max(self.spacing)

    def touches_bare(self, rows: np.ndarray) -> bool:
        """Tell whether a bare stretch hangs on one of the rows."""
        return bool(self._is_anchor[rows].any())

    @lazy
    def _stretch(self) -> np.ndarray:
        """A number for each row, shared within a bare stretch."""
        return self.pieces(self.bare)

    @lazy
    def _anchors(self) -> np.ndarray:
        """Rows `(bare stretch, anchor)`, ascending."""
        inner, outer = self._steps[self.bare[self._steps[:, 0]] & ~self.bare[self._steps[:, 1]]].T
        return np.unique(np.column_stack([self._stretch[inner], outer]), axis=0)

    @lazy
    def _is_anchor(self) -> np.ndarray:
        return np.bincount(self._anchors[:, 1], minlength=len(self.bare)) > 0

    @lazy
    def _anchor_count(self) -> np.ndarray:
        """For each bare row, the anchors of its stretch."""
        return np.bincount(self._anchors[:, 0], minlength=len(self.bare))[self._stretch]

    @lazy
    def _spanning(self) -> np.ndarray:
        """Flag the bare rows that lie between two anchors: what remains once free ends are peeled off."""
        kept = self.bare & (self._anchor_count > 1)
        here, there = self._steps.T
        degrees = np.bincount(here, minlength=len(kept))
        # Once a row has one neighbour left, the sum of its neighbours is that one.
        sums = np.bincount(here, there, len(kept)).astype(np.int64)
        ends = np.flatnonzero(kept & (degrees == 1))
        while len(ends):
            kept[ends] = False
            inward = sums[ends]
            np.subtract.at(degrees, inward, 1)
            np.subtract.at(sums, inward, ends)
            ends = np.unique(inward[kept[inward] & (degrees[inward] == 1)])
        return kept

    def gaps(self) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the rows and the width in mm of each span whose anchors `other` does not join nearby."""
        rows = np.flatnonzero(self._spanning)
        if not len(rows):
            return
        stretch, anchors = self._anchors[np.isin(self._anchors[:, 0], self._stretch[rows])].T
        nearby = self._other_near(np.union1d(rows, anchors))
        runs = runs_at(nearby, self.points[anchors])
        pieces = nearby.components()[1][runs]
        class_pieces = nearby.components(by_class=True)[1][runs]
        spans = grouped(rows, self._stretch[rows])
        for span, own in zip(spans, grouped(np.arange(len(anchors)), stretch), strict=True):
            ends = anchors[own]
            widest = self.line.radii[ends].argmax()
            # A vessel of another class that touches both ends does not mend the gap.
            one_class = self.found[ends] == self.found[ends[widest]]
            parted = (pieces[own] != pieces[own[widest]]) | (
                class_pieces[own] != class_pieces[own[widest]]
            ) & one_class
            if parted.any():
                yield (
                    span,
                    float(self._nearest_row(ends[~parted], self.points[ends[parted]], np.inf)[0].min()),
                )

    def _other_near(self, rows: np.ndarray) -> Foreground:
        """Return the part of `other` within reach of some ascending rows."""
        distances, closest = self._nearest_row(rows, self.other.voxels, self.reach[rows].max())
        near = distances <= self.reach[closest]
        return Foreground.from_voxels(self.other.voxels[near], self.other.labels[near], self.other.shape)

    def _nearest_row(
        self, rows: np.ndarray, points: np.ndarray, reach: float
    ) -> tuple[np.ndarray, np.ndarray]:
        targets = Foreground.from_voxels(self.points[rows], 1, self.other.shape)
        distances, closest = nearest(Tiles.of(targets), points, self.spacing, reach=reach)
        return distances, rows[targets.locate(closest)]

    def loose_branches(self, least: float, *, islands: bool) -> Iterator[np.ndarray]:
        """Yield the rows of each branch's bare part outside the spans, if `other` lacks `least` mm of it.

        With `islands`, a component that `other` lacks entirely is yielded however short it is.
        """
        loose = self._loose
        if not loose.any():
            return
        branch_of_row = np.full(len(loose), -1)
        for number, branch in reversed(list(enumerate(self.line.branches()))):
            branch_of_row[branch.rows] = number  # A junction stays with the parent.
        absent = self._absent
        lacking = self.lengths * absent
        parts = [rows for rows in self.cut(loose, branch_of_row) if not self.is_sliver(rows)]
        reported = [rows for rows in parts if absent[rows].any() and lacking[rows].sum() >= least]
        yield from reported
        if islands:
            seen = [self._stretch[rows[0]] for rows in reported]
            unseen = loose & (self._anchor_count == 0) & ~np.isin(self._stretch, seen)
            yield from (rows for rows in self.cut(unseen) if absent[rows].all())

    @property
    def off_centre(self) -> np.ndarray:
        """Flag the bare rows outside the spans that `other` passes close by."""
        return self._loose & ~self._absent

    @property
    def _loose(self) -> np.ndarray:
        return self.bare & ~self._spanning

    @lazy
    def _absent(self) -> np.ndarray:
        """Flag the loose rows at which `other` is not merely off centre."""
        absent = self._loose
        rows = np.flatnonzero(absent)
        if not len(rows):
            return absent
        reach = self.line.radii[rows] + max(self.spacing) / 2
        distances, beside = nearest(Tiles.of(self.other), self.points[rows], self.spacing, reach=reach.max())
        close = distances <= reach
        # The end of a vessel that stops short is close too, but belongs to a row that is covered.
        owners = self._nearest_row(np.arange(len(absent)), beside[close], np.inf)[1]
        absent[rows[close][self.bare[owners]]] = False
        return absent
