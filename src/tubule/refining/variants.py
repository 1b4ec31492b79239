"""Vary labelled trees as patients, scans and predictions vary."""

from dataclasses import dataclass, replace

import numpy as np

from tubule.refining._kernels.forests import first_of_stretch
from tubule.refining.tree import Tree

# Lengths are in units of the anatomy's size.
_MOST_BREAKS = 12
"""So many thin vessels are broken at most, and fewer in a small tree."""
_BROKEN = 0.16
"""Up to this share of the classes is broken too, however thick: a short link decides what hangs on what."""
_LOSABLE = 0.2
"""Half of the parts beyond a break are lost, as behind an occlusion, if they hold less of the tree than this."""
_KEPT_LOOPS = 0.7
_FALSE_PIECES, _FALSE_LENGTH, _THROWN = 3, 0.08, 0.7
"""So many short stretches at most are copied and thrown about so far, to show what is no vessel."""
_HALF_VIEW = (0.3, 0.9)
"""The range of a cropped view's half sides."""
_BROAD_WAVES, _FINE_WAVES = 2, 6
"""The wave numbers of the two bendings of space."""
_BROAD, _FINE, _SWAY = 0.055, 0.024, 0.02
"""The deviations by which those two and the swaying move a node. On brains, neither less nor more named better."""
_WIDTH, _LOCAL_WIDTH = 0.15, 0.1
"""The deviations of the logarithm of the widths: of all together, and from place to place."""
_SWAY_REACH = 0.3
"""Over this length a vessel sways as one, apart from its neighbours."""


@dataclass(frozen=True)
class Variation:
    """How far variants stray.

    Attributes
    ----------
    turn, stretch, shift : float
        Deviations of the whole tree: radians in each plane, the logarithm of each axis's scale, and its place.
    scales : tuple of float
        The least and the greatest scale of the whole.
    cropped : float
        The share of the variants that show only a slab or a box.
    aligned : bool
        Whether the variants stand for trees that were laid on the template.
    """

    turn: float
    stretch: float
    shift: float
    scales: tuple[float, float] = (1.0, 1.0)
    cropped: float = 0.0
    aligned: bool = False


def varied(
    tree: Tree, names: np.ndarray, size: float, variation: Variation, rng: np.random.Generator, *, strew: bool
) -> tuple[Tree, np.ndarray, np.ndarray]:
    """Return a random variant of a tree, the row that each of its nodes was, and which nodes are false.

    There are false ones only with `strew`.
    """
    seen = _view(tree, names, size, rng) if rng.random() < variation.cropped else np.ones(len(names), bool)
    rows, edges = _broken(tree, names, seen, size, rng)
    points, true_count = tree.points[rows], len(rows)
    for _ in range(rng.integers(_FALSE_PIECES + 1) if strew else 0):
        chain = _chain(tree, rng.choice(rows), rng.exponential(_FALSE_LENGTH * size))
        edges = np.r_[
            edges, len(rows) + np.column_stack([np.arange(1, len(chain)), np.arange(len(chain) - 1)])
        ]
        points = np.r_[points, tree.points[chain] + rng.normal(0, _THROWN * size, points.shape[1])]
        rows = np.r_[rows, chain]
    damaged, order = Tree.spanning(points, tree.radii[rows], edges, rng)
    return _warped(damaged, size, variation, rng), rows[order], order >= true_count


def _drawn(odds: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.choice(len(odds), count, p=odds / odds.sum())


def _view(tree: Tree, names: np.ndarray, size: float, rng: np.random.Generator) -> np.ndarray:
    """Flag the nodes in a box or a slab round one of them. Most slabs lie across the last axis, as scans do."""
    ndim = tree.points.shape[1]
    middle = tree.points[_drawn(1 / np.bincount(names)[names], 1, rng)]
    inside = np.abs(tree.points - middle) < size * rng.uniform(*_HALF_VIEW, ndim)
    return inside.all(axis=1) if rng.random() < 0.5 else inside[:, min(rng.integers(2 * ndim), ndim - 1)]


def _broken(
    tree: Tree, names: np.ndarray, seen: np.ndarray, size: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Break vessels and lose some of what lies beyond. Return the rows that are left, and the edges among them."""
    joined = np.ones(len(names), bool)
    evenly = 1 / np.bincount(names)[names]
    most = min(_MOST_BREAKS, int(tree.lengths.sum() / size / 3 + 2))
    joined[_drawn(tree.lengths / tree.radii**3, int(rng.integers(most + 1)), rng)] = False
    joined[_drawn(evenly, rng.poisson(rng.uniform(0, _BROKEN) * evenly.sum()), rng)] = False
    parts = first_of_stretch(tree.parents, joined)
    lengths = np.bincount(parts, tree.lengths, len(names))
    lost = ~joined & (lengths < _LOSABLE * lengths.sum()) & (rng.random(len(names)) < 0.5)
    kept = seen & ~lost[parts]
    kept = kept if kept.any() else seen
    edges = np.r_[tree.edges[joined[tree.edges[:, 0]]], tree.cuts[rng.random(len(tree.cuts)) < _KEPT_LOOPS]]
    return np.flatnonzero(kept), (np.cumsum(kept) - 1)[edges[kept[edges].all(axis=1)]]


def _chain(tree: Tree, node: int, length: float) -> list[int]:
    """Follow a vessel inwards from a node."""
    chain = [node]
    while length > 0 and tree.parents[chain[-1]] >= 0:
        length -= tree.steps[chain[-1]]
        chain.append(tree.parents[chain[-1]])
    return chain


def _warped(tree: Tree, size: float, variation: Variation, rng: np.random.Generator) -> Tree:
    ndim = tree.points.shape[1]
    points, sway = tree.points / size, _sway(tree, size, rng)
    broad, fine = _waves(points, _BROAD_WAVES, rng), _waves(points, _FINE_WAVES, rng)
    points = points + (_BROAD * broad + _FINE * fine + _SWAY * sway)[:, :ndim]
    widths = np.exp((_WIDTH * rng.normal() + _LOCAL_WIDTH * (broad + sway))[:, ndim])

    scale = np.exp(rng.uniform(*np.log(variation.scales)))
    half_turn = np.triu(rng.normal(0, variation.turn / 2, (ndim, ndim)), 1)
    half_turn -= half_turn.T
    matrix = np.linalg.solve(np.eye(ndim) - half_turn, np.eye(ndim) + half_turn)
    matrix *= np.exp(rng.normal(0, variation.stretch, ndim))
    return replace(tree, points=points @ matrix * scale * size, radii=tree.radii * widths * scale)


def _waves(points: np.ndarray, number: float, rng: np.random.Generator, count: int = 6) -> np.ndarray:
    """Return a smooth random field of unit deviation, with a column for each axis and one for the width."""
    ndim = points.shape[1]
    phases = points @ rng.normal(0, number, (ndim, count)) + rng.uniform(0, 2 * np.pi, count)
    return np.sin(phases.astype(np.float32)) @ rng.normal(0, (2 / count) ** 0.5, (count, ndim + 1))


def _sway(tree: Tree, size: float, rng: np.random.Generator) -> np.ndarray:
    """Return such a field that is smooth along the tree, and greater where the vessel is thin."""
    reach = _SWAY_REACH * size
    noise = (
        rng.normal(size=(len(tree.radii), tree.points.shape[1] + 1)) / np.sqrt(tree.lengths * reach)[:, None]
    )
    smooth = tree.smoothed(np.column_stack([np.add(*tree.sums(noise, reach)), tree.radii]), reach / 3)
    return smooth[:, :-1] * np.minimum(1.5, np.median(tree.radii) / smooth[:, -1:])
