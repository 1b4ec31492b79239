"""What refining did to a label map, and where its names are in doubt."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from tubule.findings import classes_at, grouped
from tubule.foreground import Foreground
from tubule.refining.draft import Draft, Outlined
from tubule.refining.pieces import Pieces
from tubule.volume import Grid, Volume

FORMAT = 2
UNNAMED = "unnamed"
_LEAST_NODES = 3
_SURE = 0.7
"""A piece whose name is less likely than this is listed as a doubt."""


@dataclass(frozen=True)
class Place:
    """A change or a doubt, in the terms of a finding. Sizes are in mm, or in pixels without a spacing.

    Attributes
    ----------
    kind : str
        What was mended: "wrong_class", "false_branch", "speck", "break", "missed_branch", "unnamed" for a
        part of a bare mask, or "outline" for all that a class gained or lost at its wall and borders, where
        probabilities redrew them.
        Otherwise "doubt".
    label : int
        The class that the place has now, or had if it was removed.
    other_label : int or None
        The class that it had before; for a doubt, the likeliest other one. 0 is no vessel.
    length, volume : float
        Along the centreline, and of its `voxels`.
    position, voxel : tuple
        Its middle in RAS mm, and as an array index.
    confidence : float or None
        The probability of its class, or of its being no vessel if it was removed. None off the traced tree.
    """

    kind: str
    label: int
    other_label: int | None
    length: float
    volume: float
    voxels: int
    position: tuple[float, ...]
    voxel: tuple[int, ...]
    confidence: float | None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Opinion:
    """The probability of each class value at the (N, ndim) array indices of a tree's nodes."""

    voxels: np.ndarray
    values: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class Refined(Volume):
    """A refined label map on its input's grid.

    Attributes
    ----------
    changes, doubts : list of Place
        Every change, the largest first; and the pieces to check, the least sure first.
    confidence : dict
        How likely each vessel class's name is, from 0 to 1, on average over its voxels.
    message : str or None
        Why the input was left as it is, if the atlas does not fit it.
    """

    changes: list[Place] = field(default_factory=list)
    doubts: list[Place] = field(default_factory=list)
    confidence: dict[int, float] = field(default_factory=dict)
    message: str | None = None
    expected_dice: float | None = None
    opinion: Opinion | None = field(default=None, repr=False)

    def likeliest(self, voxel: Sequence[int], count: int = 5) -> list[tuple[int, float]]:
        """Return the `count` likeliest classes of the vessel nearest to an array index, with their chances."""
        if self.opinion is None:
            return []
        nearest = np.square((self.opinion.voxels - voxel) * self.spacing).sum(axis=1).argmin()
        chances = self.opinion.chances[nearest]
        rows = np.argsort(-chances, kind="stable")[:count]
        return [(int(self.opinion.values[row]), float(chances[row])) for row in rows]

    def to_json(self) -> dict[str, Any]:
        """Return all but the voxels, as a case's entry in changes.json."""
        return {
            "unit": self.grid.unit,
            "message": self.message,
            "expected_dice": self.expected_dice,
            "confidence": self.confidence,
            "changes": list(map(asdict, self.changes)),
            "doubts": list(map(asdict, self.doubts)),
        }


class Account:
    """Describes the `labels` made from a draft, on a tree whose nodes had these (N, C) `chances`.

    The outline was `redrawn` if it came from probabilities, and not from the input.
    """

    def __init__(
        self, draft: Draft, labels: Foreground, outlined: Outlined | None, chances: np.ndarray, redrawn: bool
    ) -> None:
        self._draft, self._labels, self._outlined, self._redrawn = draft, labels, outlined, redrawn
        # Voxels off the tree belong to a last node, with no length and no belief.
        self._chances = np.vstack([chances, np.zeros(len(draft.values))])
        owned = outlined and outlined.territories
        self._lengths = np.append(owned.tree.lengths / owned.sizes if owned else [], 0)
        self._spacing = np.array(draft.grid.spacing)
        self._flipped = np.isin(range(len(self._spacing)), draft.turn.flips)
        self._owners = np.append(owned.owners if owned else np.zeros(0, int), -1)

    def refined(self, grid: Grid, names: dict[int, str]) -> Refined:
        """Return the result on the input's grid."""
        labels, pieces = self._labels, Pieces(self._labels)
        nodes = self._nodes(labels.voxels)
        own = self._chances[nodes, labels.labels]
        means = np.bincount(labels.labels, own) / np.bincount(labels.labels, nodes >= 0).clip(1)
        doubts = []
        unsure = np.flatnonzero((pieces.mean(own) < _SURE * pieces.mean(nodes >= 0))[pieces.of_voxel])
        for rows in grouped(unsure, pieces.of_voxel[unsure]):
            label, totals = labels.labels[rows[0]], self._chances[nodes[rows]].sum(axis=0)
            totals[label] = -1
            doubts.append(
                self._place("doubt", labels.voxels[rows], nodes[rows], label, label, totals.argmax())
            )
        return Refined(
            self._draft.restored(labels),
            grid,
            names,
            sorted(self._changes(), key=lambda place: -place.voxels),
            sorted(doubts, key=lambda place: place.confidence or 0),
            {int(self._draft.values[label]): round(float(means[label]), 3) for label in labels.classes},
            expected_dice=round(float(means[labels.classes].mean()), 3) if labels.count else None,
            opinion=self._opinion(),
        )

    def _opinion(self) -> Opinion | None:
        if self._outlined is None:
            return None
        draft, firsts = self._draft, np.unique(self._outlined.territories.owners, return_index=True)[1]
        voxels = self._outlined.labels.voxels[firsts, -len(self._spacing) :]
        indices = np.empty_like(voxels)
        indices[:, list(draft.turn.axes)] = np.where(
            self._flipped, np.subtract(draft.grid.shape, 1) - voxels, voxels
        )
        return Opinion(indices, draft.values[1:], self._chances[:-1, 1:])

    def _nodes(self, voxels: np.ndarray) -> np.ndarray:
        return (
            self._owners[self._outlined.labels.locate(voxels)] if self._outlined else np.full(len(voxels), -1)
        )

    def _changes(self) -> Iterator[Place]:
        before, width = self._draft.labels, len(self._draft.values)
        added = before.locate(self._labels.voxels) < 0
        voxels = np.concatenate([before.voxels, self._labels.voxels[added]])
        old, new = classes_at(before, voxels), classes_at(self._labels, voxels)
        differs = (old != new) | self._draft.bare
        changed = Foreground.from_voxels(voxels[differs], (old * width + new)[differs], before.shape)
        pieces, nodes = Pieces(changed), self._nodes(changed.voxels)
        old, new = np.divmod(pieces.classes, width)
        traced = pieces.mean(nodes >= 0)
        # The centreline runs through a change that holds most of the voxels of a few nodes.
        keys, counts = np.unique(pieces.of_voxel * len(self._lengths) + nodes + 1, return_counts=True)
        piece_of, node_of = np.divmod(keys, len(self._lengths))
        on_axis = (
            np.bincount(piece_of, counts > 0.5 * np.r_[np.inf, self._sizes()][node_of], pieces.count)
            >= _LEAST_NODES
        )
        on_wall = self._redrawn & np.where(traced > 0, ~on_axis & (new > 0), new == 0)
        groups = np.where(on_wall, -np.where(new > 0, new, width + old), np.arange(pieces.count))[
            pieces.of_voxel
        ]
        for rows in grouped(np.arange(changed.count), groups):
            piece = pieces.of_voxel[rows[0]]
            was, now = old[piece], new[piece]
            if on_wall[piece]:
                kind = "outline"
            elif was and now:
                kind = "unnamed" if self._draft.bare else "wrong_class"
            elif was:
                kind = "false_branch" if np.ptp(changed.voxels[rows], axis=0).max() >= 2 else "speck"
            else:
                kind = "missed_branch" if traced[piece] else "break"
            yield self._place(
                kind,
                changed.voxels[rows],
                nodes[rows],
                now or was,
                now,
                was if kind == "wrong_class" else None,
            )

    def _sizes(self) -> np.ndarray:
        return self._outlined.territories.sizes if self._outlined else np.zeros(0)

    def _place(
        self, kind: str, voxels: np.ndarray, nodes: np.ndarray, label: int, now: int, other: int | None
    ) -> Place:
        draft, traced = self._draft, nodes[nodes >= 0]
        voxels, spacing = voxels[:, -len(draft.grid.shape) :], self._spacing
        middle = voxels[np.square((voxels - voxels.mean(axis=0)) * spacing).sum(axis=1).argmin()]
        length = (
            self._lengths[traced].sum() if len(traced) else ((np.ptp(voxels, axis=0) + 1) * spacing).max()
        )
        index = np.empty_like(middle)
        index[list(draft.turn.axes)] = np.where(
            self._flipped, np.subtract(draft.grid.shape, 1) - middle, middle
        )
        return Place(
            kind,
            int(draft.values[label]),
            None if other is None else int(draft.values[other]),
            0.0 if kind == "outline" else float(length),
            float(len(voxels) * spacing.prod()),
            len(voxels),
            tuple(draft.grid.to_world(middle).tolist()),
            tuple(index.tolist()),
            round(float(self._chances[traced, now].mean()), 3) if len(traced) else None,
        )
