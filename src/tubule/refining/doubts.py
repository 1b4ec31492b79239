"""Where the names of a tree are likeliest to be wrong, and how good they should be on the whole."""

from typing import NamedTuple

import numpy as np

from tubule.findings import grouped
from tubule.refining._kernels.forests import first_of_stretch
from tubule.refining.tree import Tree

# Lengths are in units of the anatomy's size, which is about 50 mm for the vessels of a brain.
_MOST_DOUBTS = 50
_REACH = 0.05
"""The probabilities are averaged over this much of a vessel, as a border is always a little unsure."""
_UNSURE = 0.04
"""A stretch is in doubt where its name is wrong with at least this probability."""
_LONG, _MUCH = 0.25, 0.7
"""An error counts in full if it is this long, or holds this share of the class that it has or should have."""
_APART = 0.1
"""A doubt this near to a graver one is seen together with it, and counts for `_REPEATED` of its own weight."""
_REPEATED = 0.3
_LEAST_WEIGHT = 0.02


class Doubt(NamedTuple):
    """The `nodes` of a stretch, its least sure `node`, the likeliest `other` class, and how much it matters."""

    nodes: np.ndarray
    node: int
    other: int
    weight: float


def find_doubts(tree: Tree, names: np.ndarray, chances: np.ndarray, size: float) -> list[Doubt]:
    """Rank the stretches by how likely each is to hold an error that matters, given (N, C) probabilities.

    A node whose name is negative is not judged.
    """
    rows, lengths = np.arange(len(names)), tree.lengths
    rivals = chances.copy()
    rivals[rows, names] = rivals[names < 0] = 0
    wrong = rivals.sum(axis=1)
    rivals = tree.smoothed(rivals, _REACH * size, within=names)
    others = rivals.argmax(axis=1)
    unsure = rivals.sum(axis=1) >= _UNSURE
    # A stretch ends where its name does, or where its rival gives way to quite another.
    same_rival = rivals[tree.parents, others] > rivals[tree.parents].max(axis=1) / 2
    alike = unsure & unsure[tree.parents] & (names == names[tree.parents]) & same_rival
    named = np.bincount(names + 1, lengths, chances.shape[1] + 1)[1:]
    doubts = []
    for nodes in grouped(rows[unsure], first_of_stretch(tree.parents, alike)[unsure]):
        node = nodes[rivals[nodes].sum(axis=1).argmax()]
        peak = rivals[node].sum()
        name = names[node]
        other = others[node]
        extent = lengths[nodes] @ wrong[nodes] / peak
        full = min(_LONG * size, _MUCH * named[name], _MUCH * (named[other] + extent))
        doubts.append(Doubt(nodes, node, other, peak * min(1, extent / full) ** 2))
    return _spread_out(doubts, tree.points, _APART * size)


def _spread_out(doubts: list[Doubt], points: np.ndarray, apart: float) -> list[Doubt]:
    weights = np.array([doubt.weight for doubt in doubts])
    places = points[[doubt.node for doubt in doubts]]
    ranked: list[Doubt] = []
    while len(ranked) < _MOST_DOUBTS and weights.max(initial=0) >= _LEAST_WEIGHT:
        first = weights.argmax()
        ranked.append(doubts[first])
        weights[np.linalg.norm(places - places[first], axis=1) < apart] *= _REPEATED
        weights[first] = 0
    return ranked


def expected_dice(names: np.ndarray, chances: np.ndarray, volumes: np.ndarray) -> float:
    """Return the mean Dice over classes that these names have if the (N, C) probabilities are right."""
    width = chances.shape[1]
    named = np.bincount(names, volumes, width)
    shared = np.bincount(names, volumes * chances[np.arange(len(names)), names], width)
    true = np.where(named > 0, volumes @ chances, 1)
    # A class that no node has is missed, with a Dice of 0, about as likely as its best node belongs to it.
    counts = np.where(named > 0, 1, chances.max(axis=0))
    return float((2 * shared / (named + true))[1:].sum() / max(counts[1:].sum(), 1))
