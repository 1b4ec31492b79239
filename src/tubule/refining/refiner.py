"""Take one case through the steps of refining."""

import math
from dataclasses import dataclass, replace

import numpy as np

from tubule.findings import classes_at
from tubule.foreground import Foreground
from tubule.refining._kernels.forests import first_of_stretch
from tubule.refining.bridging import bridged
from tubule.refining.case import Case, Tracing
from tubule.refining.knowledge import Anatomy
from tubule.refining.namer import Guess, Namer
from tubule.refining.naming import NAMER_FLOOR, choose_names
from tubule.refining.pieces import painted
from tubule.refining.steps import Steps
from tubule.refining.sweeping import spared_nodes, swept

_BELIEF_FLOOR = 2e-2
"""The input is never taken to be certain of its names."""
_FORBIDDEN = 1e3
"""The nats of a name that a node may not have."""
_SETTLED = 0.97
"""The voxels of a node whose name is this likely all take that name."""
_EXPECTED = 0.6
"""A voxel may take a class that no node has, if this share of the cases shows it."""
_NEARBY, _NEARBY_REACH = 0.4, 0.04
"""A voxel's class gains this much if all nodes near it have it, along this share of the anatomy's size."""


@dataclass(frozen=True, eq=False)
class Outcome:
    """Refined `labels`, and what they came from: a `tracing`, and its voxels as they were `named` by the tree."""

    labels: Foreground
    tracing: Tracing
    named: Foreground

    @property
    def shares(self) -> np.ndarray:
        """(N, C): how much of each node has each class now. What is gone or unnamed counts as 0."""
        width = self.tracing.beliefs.shape[1]
        classes = classes_at(self.labels, self.tracing.labels.voxels)
        return self.tracing.territories.shares(np.where(classes < width, classes, 0)[:, None], width)


class Refiner:
    """Keeps what does not depend on the steps, so that validation can try many."""

    def __init__(self, case: Case, anatomy: Anatomy, namer: Namer) -> None:
        self.case, self.anatomy, self.namer = case, anatomy, namer
        self._guesses: dict[tuple[Tracing, bool], Guess] = {}
        self._spared: dict[Tracing, np.ndarray] = {}
        self._named: tuple[Steps, Foreground] | None = None

    def guess(self, tracing: Tracing, *, informed: bool) -> Guess:
        """Return what the namer makes of a tree alone or, if `informed` and it can, with the input's names."""
        informed = informed and self.namer.reads_beliefs and not self.case.bare
        if (tracing, informed) not in self._guesses:
            beliefs = tracing.beliefs if informed else None
            tree = tracing.territories.tree
            self._guesses[tracing, informed] = self.namer.guess(tree, self.anatomy, beliefs)
        return self._guesses[tracing, informed]

    def spared(self, tracing: Tracing) -> np.ndarray:
        """Flag the nodes of the islands that must stay."""
        if tracing not in self._spared:
            self._spared[tracing] = spared_nodes(self.case, tracing)
        return self._spared[tracing]

    def chances(self, tracing: Tracing, steps: Steps) -> np.ndarray:
        """Return the (N, C) probability of each name for each node, by the namer and the input together."""
        odds = self.guess(tracing, informed=steps.informed).chances
        if self.case.bare:
            return odds
        # The input has a say in which vessel a node is. Whether it is one, the input has said already.
        weight = Steps.rename if steps.rename is None else steps.rename
        vessels = (odds[:, 1:] + NAMER_FLOOR) * (tracing.beliefs[:, 1:] + _BELIEF_FLOOR) ** weight
        vessels *= (1 - odds[:, :1]).clip(0) / vessels.sum(axis=1, keepdims=True)
        return np.column_stack([odds[:, 0], vessels])

    def refined(self, steps: Steps) -> Outcome | None:
        """Take the steps that are kept. None if there is nothing to trace."""
        if (tracing := self.case.traced(steps.outline)) is None:
            return None
        naming = replace(steps, bridge=None, sweep=None, strict=False)
        if self._named is None or self._named[0] != naming:
            self._named = naming, self._name(tracing, naming)
        named = labels = self._named[1]
        guess = self.guess(tracing, informed=steps.informed)
        if steps.sweep is not None:  # First the specks, so that no bridge is built to one.
            labels = self._swept(labels, tracing, guess, 0, strict=False)
        labels = bridged(labels, self.case, self.anatomy, steps.bridge)
        if steps.sweep is not None:
            labels = self._swept(labels, tracing, guess, steps.sweep, strict=steps.strict)
        return Outcome(labels, tracing, named)

    def _name(self, tracing: Tracing, steps: Steps) -> Foreground:
        if steps.rename is None and steps.prune is None:
            return tracing.labels
        guess = self.guess(tracing, informed=steps.informed)
        chances = self.chances(tracing, steps)
        costs = -np.log(chances + NAMER_FLOOR)
        costs[:, 0] += _FORBIDDEN if steps.prune is None else steps.prune
        # The longest island is the tree itself, whose false branches may go.
        islands = guess.tree.pieces
        costs[self.spared(tracing) & (islands != np.bincount(islands, guess.tree.lengths).argmax()), 0] = (
            _FORBIDDEN
        )
        names = choose_names(guess.tree, costs, self.anatomy, guess.in_view, steps)
        if not self.case.bare:
            names = _continued(tracing, names)

        owners, own = tracing.territories.owners, tracing.labels.labels
        labels = names[owners]
        if self.case.bare:
            labels = self._split(tracing, names) if self.namer.splits else labels
            return painted(tracing.labels, np.where(labels > 0, labels, self.case.unnamed))
        # Where classes meet or lie side by side, the input draws the border better than a node's ball.
        exists = self.anatomy.presence == 1
        exists[names] = True
        keeps = (exists[own] & (chances[owners, own] >= steps.borders)) | (steps.rename is None)
        return painted(tracing.labels, np.where(keeps & (labels > 0), own, labels))

    def _split(self, tracing: Tracing, names: np.ndarray) -> np.ndarray:
        """Name the voxels of the unsure nodes one by one. Such a node may hold a border, or two fused vessels."""
        guess = self.guess(tracing, informed=False)
        owners = tracing.territories.owners
        labels = names[owners]
        is_name = np.eye(guess.chances.shape[1], dtype=np.float32)[names]
        unsure = np.flatnonzero((labels > 0) & (guess.chances[owners, labels] < _SETTLED))
        offsets = tracing.territories.offsets(tracing.labels.voxels[unsure], owners[unsure], self.case.grid)
        scores = self.namer.voxel_chances(guess, self.anatomy, owners[unsure], offsets)
        # A short link that most patients have may have no node of its own.
        scores *= is_name.any(axis=0) | (self.anatomy.presence * guess.in_view > _EXPECTED)
        scores += _NEARBY * guess.tree.smoothed(is_name, _NEARBY_REACH * self.anatomy.size)[owners[unsure]]
        labels[unsure] = 1 + scores[:, 1:].argmax(axis=1)
        return labels

    def _swept(
        self, labels: Foreground, tracing: Tracing, guess: Guess, share: float, *, strict: bool
    ) -> Foreground:
        # All of a bare mask stays. The atlas's sizes are those of the template, and not of this patient.
        spared = self.spared(tracing) | self.case.bare
        voxel = math.prod(self.case.grid.spacing) * guess.pose.scale**labels.ndim
        return swept(labels, tracing, spared, self.anatomy, voxel=voxel, share=share, strict=strict)


def _continued(tracing: Tracing, names: np.ndarray) -> np.ndarray:
    """Let the vessel beyond a gap keep the input's name, if the same name stands on the near side."""
    tree = tracing.territories.tree
    own = tracing.beliefs[:, 1:].argmax(axis=1) + 1
    near, far = np.r_[tracing.gaps, tracing.gaps[:, ::-1]].T
    far = far[(own[near] == own[far]) & (names[near] == own[near])]
    stretches = first_of_stretch(tree.parents, (own == own[tree.parents]) & (names == names[tree.parents]))
    return np.where(np.isin(stretches, stretches[far]) & (names > 0), own, names)
