"""Which branch continues which: through a junction, into another class, or across a gap."""

from typing import NamedTuple

import numpy as np

from tubule.measuring._kernels.facing import THINNER, best_opposites
from tubule.measuring._kernels.outlooks import ARM_COLUMNS, Arms, look_along, match
from tubule.measuring.courses import angles, distances
from tubule.measuring.legs import Legs
from tubule.skeleton.sections import unit
from tubule.skeleton.topology import Topology

_ROUNDS = 3
"""Each round looks along an arm as far as the one before has followed it."""

_THICKNESS = 1.4
"""A pair whose one arm is e times thinner is as bad as one that turns by this many radians more."""

_STUB, _BULB, _SAME_WAY, _OTHER_CLASS = 0.3, 2.5, 0.8, 100.0
"""Further costs, in radians: of a stump, of a sac, of two arms that both leave or arrive, and of a new class."""

_SHARPEST, _SHARPEST_NEW_CLASS, _CROSSING = np.radians([110, 75, 35])
"""The greatest turns: of a vessel, into another class, and of a second vessel that crosses the first in 2D."""

_UNLIKE = 2.5
"""A line runs on into another class only if the one is less than this many times as wide as the other."""

_BETWEEN_ROOTS = 8.0
"""Two roots that face each other are two vessels if they are more than this many radii apart."""

_SHORTEST_PIECE = 2.0
"""A piece shorter than this many radii has no direction in which to look across a gap."""


class Pairing(NamedTuple):
    """For each arm of some `Legs`: the arm that continues it or -1, and what lies along it."""

    partners: np.ndarray
    at_tip: np.ndarray
    at_gap: np.ndarray
    arms: Arms


def pair_arms(topology: Topology, legs: Legs) -> Pairing:
    """Pair the arms of each junction: those of one class first, and of those the thickest and straightest."""
    cutter, count = topology.centreline.cutter, len(legs.ends)
    at_tip = np.bincount(legs.nodes)[legs.nodes] == 1
    pairs = _pairs_within(legs.nodes)
    arms = Arms(*(np.empty((count, *shape), kind) for shape, kind in ARM_COLUMNS))
    partners, is_end = np.full(count, -1), at_tip
    for round_ in range(_ROUNDS + 1):
        look_along(
            legs.courses.points,
            legs.radii,
            legs.ends,
            legs.classes,
            is_end,
            partners,
            min(cutter.grid.spacing),
            arms,
        )
        better = _best_partners(pairs, legs, arms, cutter.lumen.ndim) if round_ < _ROUNDS else partners
        if (better == partners).all():
            break
        partners, is_end = better, better < 0

    pieces = topology.parted.components[legs.rows[legs.ends]]
    # A vessel that leaves the scan and comes back is not closed.
    indices = cutter.to_indices(legs.courses.points[legs.ends])
    to_face = (np.minimum(indices, np.array(cutter.lumen.shape) - 1 - indices) - 1) * cutter.grid.spacing
    widths = np.maximum(legs.radii[legs.ends], arms.calibres)
    is_inside = to_face.min(axis=1) > widths + min(cutter.grid.spacing)
    tips, opposites = _across_gaps(legs, arms, partners, at_tip, np.where(is_inside, pieces, -1))
    # Nor is there a vessel between two trees that both start there, as across the root of the aorta.
    is_root = np.zeros(count, bool)
    is_root[np.searchsorted(legs.ends, legs.courses.firsts)] = [
        one.parent is None and not one.root_is_guessed for one in topology.branches
    ]
    places = legs.courses.points[legs.ends]
    is_far = distances(places[tips], places[opposites]) > _BETWEEN_ROOTS * arms.calibres[
        [tips, opposites]
    ].max(axis=0)
    tips, opposites = np.array([tips, opposites])[:, ~(is_far & is_root[tips] & is_root[opposites])]
    partners[partners[tips][partners[tips] >= 0]] = -1
    partners[tips] = opposites
    return Pairing(partners, at_tip, np.isin(np.arange(count), tips), arms)


def _across_gaps(
    legs: Legs, arms: Arms, partners: np.ndarray, at_tip: np.ndarray, pieces: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the arms that end at a gap, and those opposite them. A side branch may leave just before it.

    `pieces` has each arm's connected piece, or -1 at the scan's edge.
    """
    goes_on = (
        (partners >= 0)
        & (arms.calibres[partners] > THINNER * arms.calibres)
        & (arms.classes[partners] == arms.classes)
    )
    # A side branch ends on a vessel that runs past, and not at a gap.
    is_passed = np.bincount(legs.nodes, goes_on & goes_on[partners])[legs.nodes] > 0
    tips = np.flatnonzero(
        ~goes_on & ~is_passed & (pieces >= 0) & (arms.extents > _SHORTEST_PIECE * arms.calibres)
    )
    places = legs.courses.points[legs.ends[tips]]
    order = np.argsort(places[:, 0], kind="stable")
    tips = tips[order]
    opposites = best_opposites(
        places[order], Arms._make(column[tips] for column in arms), pieces[tips], at_tip[tips]
    )
    mutual = (opposites >= 0) & (opposites[opposites] == np.arange(len(tips)))
    return tips[mutual], tips[opposites[mutual]]


def _pairs_within(groups: np.ndarray) -> np.ndarray:
    """Return all (P, 2) pairs of items that are in one group."""
    order = np.argsort(groups, kind="stable")
    pairs = [np.zeros((0, 2), int)]
    for gap in range(1, np.bincount(groups).max(initial=0)):
        both = np.column_stack([order[:-gap], order[gap:]])
        pairs.append(both[groups[both[:, 0]] == groups[both[:, 1]]])
    return np.concatenate(pairs)


def _best_partners(pairs: np.ndarray, legs: Legs, arms: Arms, ndim: int) -> np.ndarray:
    (one, other), nodes = pairs.T, legs.nodes
    arriving = -arms.directions[one]
    leaving = arms.directions[other]
    link = unit(arms.places[other] - arms.places[one])
    # Two arms that are parallel but out of line make an S, which their directions alone would not show.
    is_apart = distances(arms.places[other], arms.places[one]) > arms.calibres[pairs].min(axis=1)
    bends = angles(arriving, leaving)
    turns = np.where(is_apart, (bends + angles(arriving, link) + angles(link, leaving)) / 2, bends)
    same_way = one % 2 == other % 2
    same_class = arms.classes[one] == arms.classes[other]
    costs = (
        turns
        - _THICKNESS * np.log(arms.calibres[pairs]).sum(axis=1)
        + np.select([arms.is_bulb, arms.is_stub], [_BULB, _STUB])[pairs].sum(axis=1)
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
    fits |= (legs.classes[one // 2] == legs.classes[other // 2]) & (np.bincount(nodes)[nodes[one]] == 2)
    chosen = np.flatnonzero(is_crossing | (fits & ~are_daughters))
    chosen = chosen[np.argsort(costs[chosen], kind="stable")]
    only_first = ~is_crossing & (same_way | (turns > _SHARPEST_NEW_CLASS))
    partners = np.full(len(nodes), -1)
    match(pairs[chosen], nodes[one[chosen]], only_first[chosen], partners)
    return partners
