"""Vary labelled trees as patients and predictions vary, and draw the nodes that the namer learns from."""

from dataclasses import dataclass, replace

import numpy as np

from tubule.refining._kernels.forests import first_of_stretch
from tubule.refining.features import belief_features, place_features
from tubule.refining.tree import Tree

_TURN = 0.12
_ZOOM = 0.08
_BEND = 0.04
_SHIFT = 0.06
_WIDTH = 0.15
_BROKEN = 0.08
_BALANCE = 0.6
"""Scores count all classes alike. A node is drawn by its class's size to the minus this power."""


@dataclass(frozen=True, eq=False)
class LabelledTree:
    """A tree with the (N, 1 + classes) true shares of each node, and a network's beliefs if it is a prediction.

    The share `unheard` of its variants goes without the beliefs.
    """

    tree: Tree
    truth: np.ndarray
    beliefs: np.ndarray | None = None
    unheard: float = 0.0

    def mirrored(self, partners: np.ndarray) -> "LabelledTree":
        """Swap left and right, and each class with its partner."""
        beliefs = None if self.beliefs is None else self.beliefs[:, partners]
        return LabelledTree(self.tree.mirrored(), self.truth[:, partners], beliefs, self.unheard)

    def drawn(
        self, count: int, size: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray | None, np.ndarray]:
        """Return the features of place and of belief, and the truth, of some nodes of a random variant."""
        tree, kept, false = _damaged(
            self.tree, self.truth.argmax(axis=1), size, rng, invent=self.beliefs is None
        )
        tree = _warped(tree, size, rng)
        truth = self.truth[kept]
        truth[false] = np.eye(truth.shape[1])[0]
        names = truth.argmax(axis=1)
        odds = tree.lengths / np.bincount(names, tree.lengths)[names] ** _BALANCE
        rows = rng.choice(len(odds), count, p=odds / odds.sum())
        beliefs = None
        if self.beliefs is not None and not (self.unheard and rng.random() < self.unheard):
            beliefs = belief_features(tree, size, self.beliefs[kept])[rows]
        return place_features(tree, size, rows), beliefs, truth[rows]


def _damaged(
    tree: Tree, names: np.ndarray, size: float, rng: np.random.Generator, *, invent: bool
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """Break thin vessels, lose some of the ends, and throw others about as false pieces.

    Also return the row that each node was, and which are false.
    """
    thin = tree.lengths / tree.radii**3
    breaks = rng.integers(1 + min(12, int(tree.lengths.sum() / size / 3 + 2)))
    joined = np.ones(len(thin), bool)
    joined[rng.choice(len(thin), breaks, p=thin / thin.sum())] = False
    # Each class is as likely to be broken as any other, since a short link decides what hangs on what.
    evenly = 1 / np.bincount(names)[names]
    joined[rng.choice(len(thin), rng.poisson(_BROKEN * evenly.sum()), p=evenly / evenly.sum())] = False
    pieces = first_of_stretch(tree.parents, joined)
    lengths = np.bincount(pieces, tree.lengths, len(thin))
    loose = np.flatnonzero(~joined & (lengths < 0.1 * lengths.sum()))
    kept = ~np.isin(pieces, loose[rng.random(len(loose)) < 0.5])
    edges = np.r_[tree.edges[joined[tree.edges[:, 0]]], tree.cuts[rng.random(len(tree.cuts)) < 0.7]]
    edges = edges[kept[edges].all(axis=1)]
    rows, points, edges = [np.flatnonzero(kept)], [tree.points[kept]], [(np.cumsum(kept) - 1)[edges]]
    for _ in range(rng.integers(4) * invent):
        chain = [rng.integers(len(thin))]
        for _ in range(int(rng.exponential(0.08 * size) / np.median(tree.lengths))):
            chain += [parent] if (parent := tree.parents[chain[-1]]) >= 0 else []
        first = sum(map(len, rows))
        edges.append(first + np.column_stack([np.arange(1, len(chain)), np.arange(len(chain) - 1)]))
        rows.append(np.array(chain))
        points.append(tree.points[chain] + rng.normal(0, 0.7 * size, tree.points.shape[1]))
    origins = np.concatenate(rows)
    damaged, order = Tree.spanning(np.concatenate(points), tree.radii[origins], np.concatenate(edges), rng)
    return damaged, origins[order], order >= len(rows[0])


def _warped(tree: Tree, size: float, rng: np.random.Generator) -> Tree:
    ndim = tree.points.shape[1]
    points = (tree.points - tree.centre) / size
    waves = np.sin(points @ rng.normal(0, 2, (ndim, 4)) + rng.uniform(0, 2 * np.pi, 4))
    turn = np.triu(rng.normal(0, _TURN, (ndim, ndim)), 1)
    matrix = (np.eye(ndim) + turn - turn.T) * np.exp(rng.normal(0, _ZOOM, ndim))
    points = (points + waves @ rng.normal(0, _BEND, (4, ndim))) @ matrix * size
    widths = np.exp(rng.normal(0, _WIDTH) + waves @ rng.normal(0, _WIDTH / 2, 4))
    warped = replace(tree, points=points, radii=tree.radii * widths)
    warped.centre[:] += rng.normal(0, _SHIFT * size, ndim)
    return warped
