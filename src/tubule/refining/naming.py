"""Choose the names of all nodes together, so that they change seldom and make a plausible anatomy."""

from dataclasses import replace

import numpy as np

from tubule.refining._kernels.forests import best_names, first_of_stretch
from tubule.refining.knowledge import Anatomy
from tubule.refining.steps import Steps
from tubule.refining.tree import Tree

NAMER_FLOOR = 1e-3
"""The namer is never taken to be certain."""
_NEVER_TOUCH = 5.0
"""The price of a change between classes that never touched. Those that always do pay 0.5."""
_AT_A_FORK = 0.5
_MOST_SURPRISE = 6.0
_ROUNDS = 12


def choose_names(
    tree: Tree, costs: np.ndarray, anatomy: Anatomy, in_view: np.ndarray, steps: Steps
) -> np.ndarray:
    """Return each node's class, or 0 for no vessel, given the (N, C) nats that each would cost it."""
    prices = np.minimum(0.5 - 0.5 * np.log(anatomy.contacts + 1e-9), _NEVER_TOUCH)
    prices[0] = prices[:, 0] = 1
    pairs = np.argwhere(prices < _NEVER_TOUCH)
    np.fill_diagonal(prices, 0)
    forks = np.bincount(tree.parents + 1, minlength=len(costs) + 1)[tree.parents + 1] > 1
    factors = steps.smoothing * np.where(forks, _AT_A_FORK, 1)
    costs = costs * (tree.lengths / anatomy.size)[:, None]
    names = best_names(tree.parents, costs, factors, pairs, prices[tuple(pairs.T)], _NEVER_TOUCH)
    # What a scan does not show is not missed, and is shorter.
    shown = np.log(in_view.clip(0.01)) * np.array([[1], [0]])
    anatomy = replace(
        anatomy, presence=anatomy.presence * np.maximum(in_view, 0.5), log_lengths=anatomy.log_lengths + shown
    )
    for _ in range(_ROUNDS if steps.plausibility else 0):
        if not _rename_stretches(tree, names, costs, prices, factors, anatomy, steps.plausibility):
            break
    return names


def _rename_stretches(
    tree: Tree,
    names: np.ndarray,
    costs: np.ndarray,
    prices: np.ndarray,
    factors: np.ndarray,
    anatomy: Anatomy,
    weight: float,
) -> bool:
    """Rename whole stretches where that makes the classes' numbers and lengths likelier. Tell whether any was."""
    firsts, stretch = np.unique(
        first_of_stretch(tree.parents, names == names[tree.parents]), return_inverse=True
    )
    own = names[firsts]
    lengths = np.bincount(stretch, tree.lengths)
    width = costs.shape[1]
    order = np.argsort(stretch, kind="stable")
    totals = np.add.reduceat(costs[order], np.searchsorted(stretch[order], np.arange(len(own))))

    hanging = firsts[tree.parents[firsts] >= 0]
    child = stretch[hanging]
    parent = stretch[tree.parents[hanging]]
    here = np.r_[child, parent]
    there = np.r_[parent, child]
    beside = np.zeros_like(totals)
    np.add.at(totals, here, np.tile(factors[hanging], 2)[:, None] * prices[own[there]])
    np.add.at(beside, (here, own[there]), 1)

    counts = np.bincount(own, minlength=width)
    sums = np.bincount(own, lengths, width)
    rows = np.arange(len(own))
    before = _surprise(anatomy, counts, sums)
    joining = _surprise(anatomy, counts + 1 - beside, sums + lengths[:, None]) - before
    leaving = (_surprise(anatomy, counts - 1, sums - lengths[:, None]) - before)[rows, own]
    changes = totals - totals[rows, own, None] + weight * (joining + leaving[:, None])
    changes[rows, own] = 0

    best, gains = changes.argmin(axis=1), changes.min(axis=1)
    # Each gain assumes that the neighbours stay, and so do the few other stretches of both classes.
    settled = np.zeros(len(own), bool)
    used = np.zeros(width, bool)
    renamed = own.copy()
    for row in np.argsort(gains, kind="stable")[: np.count_nonzero(gains < -1e-9)]:
        both = [own[row], best[row]]
        if not (settled[row] or used[both].any()):
            renamed[row], settled[there[here == row]] = best[row], True
            used[both], used[0] = counts[both] <= 3, False
    names[:] = renamed[stretch]
    return bool((renamed != own).any())


def _surprise(anatomy: Anatomy, counts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return the nats of each class's having so many pieces and so little length, along the last axis."""
    presence = anatomy.presence.clip(0.02, 0.98)
    extra = anatomy.mean_pieces - 1 + 0.02
    mean, deviation = anatomy.log_lengths
    shortness = (mean - np.log(lengths.clip(0) + 0.01 * anatomy.size)).clip(0) / np.hypot(deviation, 0.3)
    there = (
        np.minimum(shortness**2 / 2, _MOST_SURPRISE) - np.log(presence) + (counts - 1) * np.log1p(1 / extra)
    )
    return np.where(counts > 0, there, -np.log1p(-presence)) * (np.arange(len(mean)) > 0)
