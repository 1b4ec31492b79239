"""Which branch continues which: through a junction, into another class, or across a gap."""

from typing import NamedTuple

import numpy as np

from tubule.measuring._kernels.facing import best_opposites
from tubule.measuring._kernels.outlooks import Arms, look_along, match
from tubule.measuring.courses import angles, distances
from tubule.skeleton.sections import unit
from tubule.skeleton.topology import Topology

_ROUNDS = 3
"""Each round looks along an arm as far as the one before has followed it."""

_THICKNESS = 1.4
"""A pair whose one arm is e times thinner is as bad as one that turns by this many radians more."""

_STUB, _SAME_WAY, _OTHER_CLASS = 1.5, 0.8, 100.0
"""Further costs, in radians: of a stump or a sac, of two arms that both leave or arrive, and of a new class."""

_SHARPEST, _SHARPEST_NEW_CLASS, _CROSSING = np.radians([110, 75, 35])
"""The greatest turns: of a vessel, into another class, and of a second vessel that crosses the first in 2D."""

_UNLIKE = 2.5
"""A line runs on into another class only if the one is less than this many times as wide as the other."""

_SHORTEST_PIECE = 3.0
"""A piece shorter than this many radii has no direction in which to look across a gap."""


class Pairing(NamedTuple):
    """For each arm, as in `_kernels.outlooks`: its node, the arm that continues it or -1, and what lies along it."""

    nodes: np.ndarray
    partners: np.ndarray
    at_tip: np.ndarray
    arms: Arms


def pair_arms(topology: Topology) -> Pairing:
    """Pair the arms of each junction: those of one class first, and of those the thickest and straightest."""
    branches, voxel = topology.branches, min(topology.centreline.cutter.grid.spacing)
    rows = np.concatenate([np.zeros(0, int), *(branch.rows for branch in branches)])
    sizes = np.array([len(branch.rows) for branch in branches], int)
    ends = np.column_stack([sizes.cumsum() - sizes, sizes.cumsum() - 1]).ravel()
    classes = np.array([branch.label for branch in branches], np.int64).repeat(2)
    nodes, count = np.unique(topology.clusters[rows[ends]], return_inverse=True)[1], len(ends)
    at_tip, pairs = np.bincount(nodes)[nodes] == 1, _pairs_within(nodes)
    arms = Arms(
        np.empty(count), np.empty((count, 3)), np.empty((count, 3)), np.empty(count), np.empty(count, bool)
    )
    places, radii, partners = topology.places[rows], topology.radii[rows].astype(float), np.full(count, -1)
    for round_ in range(_ROUNDS + 1):
        look_along(places, radii, ends, at_tip, partners, voxel, arms)
        if round_ == _ROUNDS:
            break
        before, partners = (
            partners,
            _best_partners(pairs, nodes, classes, arms, topology.centreline.cutter.lumen.ndim),
        )
        if (before == partners).all():
            break
    tips = np.flatnonzero(at_tip & (arms.extents > _SHORTEST_PIECE * arms.calibres))
    tips = tips[np.argsort(places[ends[tips], 0], kind="stable")]
    pieces = topology.components[rows[ends[tips]]]
    opposites = best_opposites(
        places[ends[tips]], Arms._make(column[tips] for column in arms), classes[tips], pieces
    )
    mutual = (opposites >= 0) & (opposites[opposites] == np.arange(len(tips)))
    partners[tips[mutual]] = tips[opposites[mutual]]
    return Pairing(nodes, partners, at_tip, arms)


def _pairs_within(groups: np.ndarray) -> np.ndarray:
    """Return all (P, 2) pairs of items that are in one group."""
    order = np.argsort(groups, kind="stable")
    pairs = [np.zeros((0, 2), int)]
    for gap in range(1, np.bincount(groups).max(initial=0)):
        both = np.column_stack([order[:-gap], order[gap:]])
        pairs.append(both[groups[both[:, 0]] == groups[both[:, 1]]])
    return np.concatenate(pairs)


def _best_partners(
    pairs: np.ndarray, nodes: np.ndarray, classes: np.ndarray, arms: Arms, ndim: int
) -> np.ndarray:
    one, other = pairs.T
    arriving, leaving = -arms.directions[one], arms.directions[other]
    link = unit(arms.places[other] - arms.places[one])
    # Two arms that are parallel but out of line make an S, which their directions alone would not show.
    is_apart = distances(arms.places[other], arms.places[one]) > arms.calibres[pairs].min(axis=1)
    bends = angles(arriving, leaving)
    turns = np.where(is_apart, (bends + angles(arriving, link) + angles(link, leaving)) / 2, bends)
    same_way, same_class = one % 2 == other % 2, classes[one] == classes[other]
    costs = (
        turns
        - _THICKNESS * np.log(arms.calibres[pairs]).sum(axis=1)
        + _STUB * arms.is_stub[pairs].sum(axis=1)
    )
    costs += np.where(same_way, _SAME_WAY, 0) + np.where(same_class, 0, _OTHER_CLASS)

    # Two daughters of a thicker parent are two vessels, even if they leave it in a straight line.
    thickest = np.zeros((nodes.max(initial=0) + 1, 2))
    np.maximum.at(thickest, (nodes, np.arange(len(nodes)) % 2), np.where(arms.is_stub, 0, arms.calibres))
    are_daughters = same_way & (thickest[nodes[one], 1 - one % 2] > arms.calibres[pairs].max(axis=1))
    is_crossing = (ndim == 2) & (turns < _CROSSING) & (np.bincount(nodes)[nodes[one]] > 3)
    are_alike = arms.calibres[pairs].max(axis=1) < _UNLIKE * arms.calibres[pairs].min(axis=1)
    is_only_way = ~same_way | (np.bincount(nodes)[nodes[one]] == 2)
    fits = np.where(same_class, is_only_way | (turns < _SHARPEST), are_alike & (turns < _SHARPEST_NEW_CLASS))
    chosen = np.flatnonzero(is_crossing | (fits & ~are_daughters))
    chosen = chosen[np.argsort(costs[chosen], kind="stable")]
    only_first = ~is_crossing & (same_way | (turns > _SHARPEST_NEW_CLASS))
    partners = np.full(len(nodes), -1)
    match(pairs[chosen], nodes[one[chosen]], only_first[chosen], partners)
    return partners
