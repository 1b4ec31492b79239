"""Describe an outcome: each change with its reason, the doubts, and the confidence in its names."""

from collections.abc import Iterator

import numpy as np

from tubule.findings import classes_at, grouped
from tubule.foreground import Foreground
from tubule.refining.calibration import Calibration
from tubule.refining.changes import Opinion, Place, Refined
from tubule.refining.doubts import expected_dice, find_doubts
from tubule.refining.pieces import Pieces
from tubule.refining.refiner import Outcome, Refiner
from tubule.refining.steps import Steps
from tubule.volume import Grid

_LEAST_NODES = 3
"""A change that holds fewer nodes lies at a vessel's wall, where probabilities have redrawn the outline."""
_SPECK_VOXELS = 2
"""A piece that is no longer than this along any axis is a speck."""
_UNNAMED_DOUBT = 0.5
_NO_CLASS = "it fits no class"


class Account:
    """The account of an `outcome` that a refiner reached by some `steps`. `unnamed` is the value of that class."""

    def __init__(
        self, refiner: Refiner, outcome: Outcome, steps: Steps, calibration: Calibration, unnamed: int
    ) -> None:
        self._case, self._anatomy, self._outcome = refiner.case, refiner.anatomy, outcome
        self._territories = outcome.tracing.territories
        self._guess = refiner.guess(outcome.tracing, informed=steps.informed)
        self._values = np.append(self._case.values, unnamed)
        self._redrawn = outcome.tracing.labels is not self._case.labels
        self._classes = classes_at(outcome.labels, outcome.tracing.labels.voxels)
        main = self._territories.shares(self._classes[:, None], len(self._values)).argmax(axis=1)
        self._gone, self._names = main == 0, self._column(main)
        self._chances = calibration.apply(refiner.chances(outcome.tracing, steps), self._names)

    def refined(self, grid: Grid, names: dict[int, str]) -> Refined:
        """Return the result on the input's grid."""
        territories, case, kept = self._territories, self._case, ~self._gone
        own = self._chances[territories.owners, self._column(self._classes)]
        means = np.bincount(self._classes, own) / np.bincount(self._classes).clip(1)
        named = np.setdiff1d(self._classes, [0, case.unnamed])
        dice = expected_dice(self._names[kept], self._chances[kept], territories.sizes[kept])
        return Refined(
            case.restored(self._outcome.labels, self._values[-1]),
            grid,
            names,
            sorted(self._changes(), key=lambda place: -place.voxels),
            list(self._doubts()),
            {int(self._values[number]): round(float(means[number]), 3) for number in named},
            expected_dice=round(dice, 3),
            opinion=Opinion(
                case.restored_indices(territories.voxels),
                case.values[1:],
                self._chances[:, 1:].astype(np.float32),
            ),
        )

    def _column(self, numbers: np.ndarray) -> np.ndarray:
        """To the namer, what is unnamed and what is no vessel are one."""
        return np.where(numbers == self._case.unnamed, 0, numbers)

    def _doubts(self) -> Iterator[Place]:
        territories = self._territories
        names = np.where(self._gone, -1, self._names)
        # The voxel that stands for a node has the node's class, and is the nearest such to its middle.
        voxels, owners = self._outcome.tracing.labels.voxels, territories.owners
        matches = (self._classes > 0) & (self._column(self._classes) == self._names[owners])
        # What has no name deserves a look, however sure the namer is that it knows none.
        chances = np.where(
            names[:, None] == 0, self._chances + _UNNAMED_DOUBT / len(self._values), self._chances
        )
        for doubt in find_doubts(self._guess.tree, names, chances, self._anatomy.size):
            name = names[doubt.node]
            own = voxels[np.flatnonzero(matches & (owners == doubt.node))]
            if name == 0:
                reason = _NO_CLASS
            elif doubt.other == self._anatomy.partners[name]:
                reason = "its side is uncertain"
            else:
                reason = "its name is uncertain" if doubt.other else "it may be no vessel of the atlas"
            yield self._place(
                "doubt",
                (name or self._case.unnamed, doubt.other),
                territories.tree.lengths[doubt.nodes].sum(),
                territories.sizes[doubt.nodes].sum(),
                self._nearest(own, territories.voxels[doubt.node]),
                self._chances[doubt.nodes, name].mean(),
                reason,
            )

    def _changes(self) -> Iterator[Place]:
        before = self._case.labels
        after = self._outcome.labels
        width = len(self._values)
        voxels = np.concatenate([before.voxels, after.voxels[before.locate(after.voxels) < 0]])
        old, new = classes_at(before, voxels), classes_at(after, voxels)
        differs = (old != new) | self._case.bare
        changed = Foreground.from_voxels(voxels[differs], (old * width + new)[differs], before.shape)
        pieces = Pieces(changed)
        nodes = self._outcome.tracing.nodes_at(changed.voxels)
        old, new = np.divmod(pieces.classes, width)
        lengths, node_counts = self._centreline_in(pieces, nodes)
        traced = pieces.mean(nodes >= 0) > 0
        by_tree = pieces.mean(classes_at(self._outcome.named, changed.voxels) == new[pieces.of_voxel]) > 0.5

        # All that a class gained at its wall is one change, and all that it lost is another.
        on_wall = self._redrawn & np.where(traced, (node_counts < _LEAST_NODES) & (new > 0), new == 0)
        groups = np.where(on_wall, -np.where(new > 0, new, width + old), np.arange(pieces.count))
        for rows in grouped(np.arange(changed.count), groups[pieces.of_voxel]):
            piece, own = pieces.of_voxel[rows[0]], changed.voxels[rows]
            was = old[piece]
            now = new[piece]
            sides = np.ptp(own, axis=0) + 1
            length = lengths[piece] or (sides[-before.ndim :] * self._case.grid.spacing).max()
            if on_wall[piece]:
                kind, reason, length = "outline", "the probabilities draw its wall so", 0
            else:
                kind, reason = self._verdict(was, now, sides, by_tree=by_tree[piece], traced=traced[piece])
            judged = traced[piece] and (by_tree[piece] or self._case.bare) and not on_wall[piece]
            chances = self._chances[nodes[rows][nodes[rows] >= 0], self._column(now)]
            classes = (
                now or (self._case.unnamed if self._case.bare else was),
                was if kind == "wrong_class" else None,
            )
            middle = self._nearest(own, own.mean(axis=0))
            yield self._place(
                kind, classes, length, len(rows), middle, chances.mean() if judged else None, reason
            )

    def _centreline_in(self, pieces: Pieces, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the length and the number of the nodes of which each piece holds most voxels."""
        territories, traced = self._territories, nodes >= 0
        keys, counts = np.unique(
            pieces.of_voxel[traced] * len(self._names) + nodes[traced], return_counts=True
        )
        piece, node = np.divmod(keys, len(self._names))
        held = counts > territories.sizes[node] / 2
        piece = piece[held]
        lengths = territories.tree.lengths[node[held]]
        return np.bincount(piece, lengths, pieces.count), np.bincount(piece, minlength=pieces.count)

    def _verdict(
        self, was: int, now: int, sides: np.ndarray, *, by_tree: bool, traced: bool
    ) -> tuple[str, str]:
        """Return the kind of a change, and its reason. One that the tree did not decide was swept."""
        if not now:
            kind = "speck" if sides.max() <= _SPECK_VOXELS else "false_branch"
            if self._case.bare:
                return kind, _NO_CLASS
            return kind, "it looks like no vessel of the atlas" if by_tree else "a stray piece of its class"
        if self._case.bare:
            return "unnamed", _NO_CLASS if now == self._case.unnamed else "named by its place in the tree"
        if was and by_tree:
            return "wrong_class", "named by its place in the tree"
        if was:
            return "wrong_class", "a stray piece, joined to the class that it touches"
        if traced:
            return "missed_branch", "all classes together are likely there"
        return "break", "the probabilities run on through the gap"

    def _nearest(self, voxels: np.ndarray, point: np.ndarray) -> np.ndarray:
        spacing = self._case.grid.spacing
        offsets = voxels[:, -len(spacing) :] - point[-len(spacing) :]
        return voxels[np.square(offsets * spacing).sum(axis=1).argmin(), -len(spacing) :]

    def _place(
        self,
        kind: str,
        classes: tuple[int, int | None],
        length: float,
        count: int,
        voxel: np.ndarray,
        confidence: float | None,
        reason: str,
    ) -> Place:
        grid, (label, other) = self._case.grid, classes
        return Place(
            kind,
            int(self._values[label]),
            None if other is None else int(self._values[other]),
            float(length),
            float(count * np.prod(grid.spacing)),
            int(count),
            tuple(grid.to_world(voxel).tolist()),
            tuple(self._case.restored_indices(voxel[None])[0].tolist()),
            None if confidence is None else round(float(confidence), 3),
            reason,
        )
