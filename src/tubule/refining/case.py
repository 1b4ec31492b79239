"""A label map made ready for an atlas: in one orientation, with consecutive class numbers, and traced."""

from dataclasses import dataclass, field

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.checks import are_binary_masks, name_key
from tubule.findings import classes_at
from tubule.foreground import Foreground
from tubule.geometry import Reorientation
from tubule.probabilities import Probabilities
from tubule.refining.changes import UNNAMED
from tubule.refining.continuations import find_gaps
from tubule.refining.pieces import painted
from tubule.refining.tree import Territories
from tubule.volume import Grid, Volume


@dataclass(frozen=True, eq=False)
class Tracing:
    """Labels with their tree, and the (N, C) beliefs that the input holds about each node."""

    labels: Foreground
    territories: Territories
    beliefs: np.ndarray

    @lazy
    def gaps(self) -> np.ndarray:
        """(G, 2) nodes between which a vessel is interrupted."""
        return find_gaps(self.territories.tree)

    def nodes_at(self, voxels: np.ndarray) -> np.ndarray:
        """Return the node that each voxel belongs to, or -1 outside the traced labels."""
        return np.append(self.territories.owners, -1)[self.labels.locate(voxels)]


@dataclass(frozen=True, eq=False)
class Case:
    """An input in LPS order.

    Attributes
    ----------
    labels : Foreground
        The vessels. Their number `n` stands for `values[n]`, and the next number for any other class.
    aside : Foreground
        What refining leaves alone, such as solid organs, in the input's own values.
    bare : bool
        Whether the vessels have no names of their own.
    turn : Reorientation
        From the input's storage order to this one.
    """

    labels: Foreground
    aside: Foreground
    grid: Grid
    values: np.ndarray
    probabilities: Probabilities | None
    bare: bool
    turn: Reorientation
    _tracings: dict[float | None, Tracing | None] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        volume: Volume,
        classes: np.ndarray,
        aside: np.ndarray,
        probabilities: Probabilities | None = None,
        *,
        bare: bool = False,
    ) -> "Case":
        """Prepare a volume for an atlas of these vessel `classes`, and set some others `aside`."""
        turn = Reorientation.to_lps(volume.grid)
        labels = turn.apply(volume.foreground)
        values = np.r_[0, classes]
        if bare:
            vessels, others = labels.merged(), labels.relabelled(0)
        else:
            is_aside = np.isin(labels.values, aside)
            numbers = _numbers(values, labels.values)
            vessels = labels.relabelled(np.where(is_aside, 0, np.where(numbers > 0, numbers, len(values))))
            others = labels.relabelled(np.where(is_aside, labels.values, 0))
        turned = probabilities and probabilities.turned(turn.axes, turn.flips)
        return cls(vessels, others, turn.apply(volume.grid), values, turned, bare, turn)

    @property
    def unnamed(self) -> int:
        """The number of the vessels that have none of the atlas's classes."""
        return len(self.values)

    def restored(self, labels: Foreground, unnamed: int) -> Foreground:
        """Return labels of this case in the input's values and storage order, with what was set aside."""
        values = np.append(self.values, unnamed)[labels.values]
        return self.turn.inverse.apply(labels.relabelled(values).joined(self.aside))

    def restored_indices(self, voxels: np.ndarray) -> np.ndarray:
        """Return the input's own (N, ndim) array indices of some voxels."""
        voxels = voxels[:, -len(self.grid.shape) :].copy()
        for axis in self.turn.flips:
            voxels[:, axis] = self.grid.shape[axis] - 1 - voxels[:, axis]
        return voxels[:, np.argsort(self.turn.axes)]

    def sureness(self, voxels: np.ndarray) -> np.ndarray:
        """Return the network's probability of foreground at each voxel; 0 without probabilities."""
        if self.probabilities is None:
            return np.zeros(len(voxels))
        at = self.probabilities.support.locate(voxels)
        found = np.zeros(len(voxels))
        found[at >= 0] = 1 - self.probabilities.background[at[at >= 0]] / 255
        return found

    def likely(self, least: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the voxels that have at least this probability of being vessel, and their rows in the tables."""
        assert self.probabilities
        support = self.probabilities.support
        rows = np.flatnonzero(self.probabilities.background <= 255 * (1 - least))
        runs = np.searchsorted(support.offsets, rows, side="right") - 1
        voxels = support.runs[runs, :3]
        voxels[:, 2] += rows - support.offsets[runs]
        free = classes_at(self.aside, voxels) == 0
        return voxels[free], rows[free]

    def traced(self, least: float | None = None) -> Tracing | None:
        """Trace the input, or all voxels of at `least` this probability of foreground. None if there are none."""
        least = least if self.probabilities else None
        if least not in self._tracings:
            labels = self.labels if least is None else self._redrawn(least)
            self._tracings[least] = self._trace(labels) if labels.count else None
        return self._tracings[least]

    def _likeliest(self, rows: np.ndarray) -> np.ndarray:
        """Return the numbers of the classes in some rows of the table of probabilities."""
        assert self.probabilities
        table = self.probabilities.classes[rows]
        if self.bare or (len(self.values) == 2 and not self.aside.count):
            return np.ones_like(table)
        return _numbers(self.values, table)

    def _redrawn(self, least: float) -> Foreground:
        voxels, rows = self.likely(least)
        own = classes_at(self.labels, voxels)
        mask = Foreground.from_voxels(voxels, 1, self.labels.shape)
        return painted(mask, np.where(own > 0, own, self._likeliest(rows)[:, 0]))

    def _trace(self, labels: Foreground) -> Tracing:
        territories = Territories.trace(labels, self.grid)
        own = labels.labels[:, None]
        if not (self.probabilities and self.probabilities.support.count):
            return Tracing(labels, territories, territories.shares(own, self.unnamed + 1)[:, :-1])
        # Where the network says nothing, as in a voxel that was painted later, the label itself counts.
        at = self.probabilities.support.locate(labels.voxels)
        weights = np.column_stack([self.probabilities.background[at], self.probabilities.values[at], 0 * at])
        weights = weights / np.float32(255)
        weights[at < 0] = np.eye(weights.shape[1])[-1]
        columns = np.column_stack([0 * at, self._likeliest(at), own])
        return Tracing(labels, territories, territories.shares(columns, self.unnamed + 1, weights)[:, :-1])


def is_binary(volume: Volume, probabilities: Probabilities | None) -> bool:
    """Tell whether a volume is a binary mask, and no prediction that happens to hold one of its classes."""
    found = volume.foreground.classes.tolist()
    several = probabilities is not None and probabilities.classes.shape[1] > 1
    return len(found) == 1 and are_binary_masks([found]) and not several


def unnamed_values(volume: Volume) -> np.ndarray:
    """Return the classes whose name says that they have none."""
    return np.array([value for value, name in volume.names.items() if name_key(name) == UNNAMED], np.int64)


def _numbers(values: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return the place of each class among ascending values, and 0 for one that is not among them."""
    numbers = np.searchsorted(values, classes).clip(max=len(values) - 1)
    return np.where(values[numbers] == classes, numbers, 0)
