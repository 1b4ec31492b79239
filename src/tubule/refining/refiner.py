"""Take one draft through the steps of refining."""

from dataclasses import replace

import numpy as np

from tubule.foreground import Foreground
from tubule.refining.draft import Draft, Outlined
from tubule.refining.gaps import bridged
from tubule.refining.knowledge import Anatomy
from tubule.refining.namer import Namer
from tubule.refining.naming import choose_names
from tubule.refining.pieces import Pieces, painted
from tubule.refining.steps import Steps

_NAMER_FLOOR, _BELIEF_FLOOR = 1e-3, 2e-2
"""Neither the namer nor the input is ever taken to be certain."""
_FORBIDDEN = 1e3
_SPECK, _SPECK_SHARE = 0.5, 0.02
"""A speck is below the first share of the smallest usual piece, and below the second of its class."""


class Refiner:
    """Keeps what does not depend on the steps, so that validation can try many."""

    def __init__(self, draft: Draft, anatomy: Anatomy, namer: Namer) -> None:
        self.draft, self.anatomy, self.namer = draft, anatomy, namer
        self._guesses: dict[Outlined, np.ndarray] = {}
        self._costs: tuple[object, np.ndarray] | None = None
        self._named: tuple[Steps, Foreground] | None = None

    def guesses(self, outlined: Outlined) -> np.ndarray:
        """Return the namer's (N, C) probabilities."""
        if outlined not in self._guesses:
            beliefs = None if self.draft.bare else outlined.beliefs
            self._guesses[outlined] = self.namer.probabilities(
                outlined.territories.tree, self.anatomy, beliefs
            )
        return self._guesses[outlined]

    def unprompted(self, outlined: Outlined) -> np.ndarray:
        """Return those that it gives without hearing the input's names."""
        if self.namer.heard:
            return self.namer.probabilities(outlined.territories.tree, self.anatomy)
        return self.guesses(outlined)

    def costs(self, outlined: Outlined, steps: Steps) -> np.ndarray:
        """Return the (N, C) nats of each name for each node, by the namer and the input together."""
        key = outlined, steps.rename, steps.prune
        if self._costs is None or self._costs[0] != key:
            self._costs = key, self._weighed(outlined, steps)
        return self._costs[1]

    def _weighed(self, outlined: Outlined, steps: Steps) -> np.ndarray:
        costs = -np.log(self.guesses(outlined) + _NAMER_FLOOR)
        if not self.draft.bare:
            own = -np.log(outlined.beliefs[:, 1:] + _BELIEF_FLOOR)
            # The input has a say in which vessel a node is. Whether it is one, the input has said already.
            weight = 1.0 if steps.rename is None else steps.rename
            chances = np.exp(-costs[:, 1:] - weight * (own - own.min(axis=1, keepdims=True)))
            vessel = 1 - self.guesses(outlined)[:, :1] + _NAMER_FLOOR
            costs[:, 1:] = -np.log(vessel * chances / chances.sum(axis=1, keepdims=True))
        costs[:, 0] += _FORBIDDEN if steps.prune is None else steps.prune
        return costs

    def chances(self, outlined: Outlined, steps: Steps) -> np.ndarray:
        """Return those costs as probabilities."""
        odds = np.exp(-self.costs(outlined, steps))
        return odds / odds.sum(axis=1, keepdims=True)

    def refined(self, steps: Steps) -> Foreground:
        """Return the labels after all steps that are kept."""
        naming = replace(steps, bridge=None, sweep=None, strict=False)
        if self._named is None or self._named[0] != naming:
            self._named = naming, self._name(naming)
        labels = self._named[1]
        if steps.sweep is not None:  # First, so that no bridge is built to a speck.
            labels = self._swept(labels, 0, strict=False)
        labels = bridged(labels, self.draft, self.anatomy, steps.bridge)
        return labels if steps.sweep is None else self._swept(labels, steps.sweep, strict=steps.strict)

    def _name(self, steps: Steps) -> Foreground:
        if (outlined := self.draft.outlined(steps.outline)) is None:
            return self.draft.labels.relabelled(0)
        if steps.rename is None and steps.prune is None:
            return outlined.labels
        owners, own = outlined.territories.owners, outlined.labels.labels
        names = choose_names(outlined.territories.tree, self.costs(outlined, steps), self.anatomy, steps)
        labels = names[owners]
        if not self.draft.bare:
            # Where classes meet or lie side by side, the input draws the border better than a node's ball.
            exists = self.anatomy.presence == 1
            exists[names] = True
            keeps = exists[own] & (self.chances(outlined, steps)[owners, own] >= steps.borders)
            labels = np.where((keeps | (steps.rename is None)) & (labels > 0), own, labels)
        return painted(outlined.labels, labels)

    def _swept(self, labels: Foreground, share: float, *, strict: bool) -> Foreground:
        pieces = Pieces(labels)
        volumes = pieces.sizes * np.prod(self.draft.grid.spacing)
        specks = volumes < _SPECK * self.anatomy.smallest[pieces.classes]
        surplus = pieces.ranks > self.anatomy.pieces[0 if strict else 2, pieces.classes]
        return pieces.without(specks & (pieces.shares < _SPECK_SHARE) | surplus & (pieces.shares < share))
