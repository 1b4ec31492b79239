"""Remove from a traced graph what only touching walls and loop closing put there."""

import numpy as np

from tubule._kernels.graphs import adjacency
from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import helper, kernel
from tubule._kernels.neighbours import dot, neighbour
from tubule.skeleton._kernels.contacts import NECK
from tubule.skeleton._kernels.space import FEATURE, Space, gap

_LONE_NECK = 0.55
"""`NECK` for a chain that does not end at a junction just beyond it: a narrow stretch must not break a loop."""

_NOISE = 0.3
"""How much too small a depth may be, because the axis runs between voxel centres."""

_RIM = 1.5
"""A neck lies no further than this outside the ball next to it: the diagonal of a voxel."""

_SEARCH = 3.0
"""The vessel beyond a neck is looked for within this many radii and voxels of the junction."""

_IN_PLANE = 0.4
"""Half the thickness of a plane, so thin that a climb in it cannot step along the chain."""

_ARM = 2.0
"""An arm shows its direction at a voxel more than this many radii and voxels from its junction."""

_WAIST, _APART = 0.9, 1.5
"""Thick vessels only touch if the chain between them narrows to this share, and they lie this many radii apart."""


@kernel
def neck_ratios(
    space: Space,
    numbers: np.ndarray,
    degrees: np.ndarray,
    bounds: np.ndarray,
    nodes: np.ndarray,
    through: np.ndarray,
) -> np.ndarray:
    """Return, for the edge at which a chain squeezes out of a junction's wall, how narrow it is; else 1.

    The ratio is of the narrowest depth to the thinner of the junction and what lies just beyond.
    """
    ratios = np.ones(len(nodes) - len(bounds) + 1)
    depths = space.depths
    for chain in range(len(bounds) - 1):
        for step in (1, -1):
            start = bounds[chain] if step == 1 else bounds[chain + 1] - 1
            if degrees[nodes[start]] < 3:
                continue
            junction = numbers[nodes[start]]
            neck, at, beyond = start, start + step, 0.0
            while bounds[chain] <= at < bounds[chain + 1]:
                voxel, narrowest = numbers[nodes[at]], numbers[nodes[neck]]
                if (
                    gap(space, junction, voxel) <= depths[junction] + _RIM
                    and depths[voxel] < depths[narrowest]
                ):
                    neck, beyond = at, 0.0
                elif gap(space, narrowest, voxel) <= depths[voxel] + _RIM:
                    beyond = max(beyond, depths[voxel])
                elif gap(space, junction, voxel) > _SEARCH * (depths[junction] + 1):
                    break
                at += step
            ratio = (depths[numbers[nodes[neck]]] + _NOISE) / min(depths[junction], beyond)
            # Between two junctions lie two vessels side by side. Elsewhere it may be a narrow stretch of one.
            is_bridge = not bounds[chain] <= at < bounds[chain + 1] and degrees[nodes[at - step]] > 2
            if ratio < NECK:  # The chain may only have brushed the wall of something wider.
                before = numbers[nodes[max(neck - 2, bounds[chain])]]
                after = numbers[nodes[min(neck + 2, bounds[chain + 1] - 1)]]
                ratio = (_widest_across(space, numbers[nodes[neck]], before, after) + _NOISE) / min(
                    depths[junction], beyond
                )
            if ratio < (NECK if is_bridge else _LONE_NECK):
                edge = through[neck + (step == -1)]
                ratios[edge] = min(ratios[edge], ratio)
    return ratios


@helper
def _widest_across(space: Space, start: int, before: int, after: int) -> float:
    """Return the greatest depth uphill from `start` in the plane across the line from `before` to `after`."""
    thickness = _IN_PLANE * gap(space, before, after)
    voxel, best = -1, wide(start)
    while best != voxel:
        voxel = best
        bits = wide(space.links[voxel])
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            in_plane = abs(dot(space.voxels, space.spacing, before, after, start, other)) < thickness
            if in_plane and space.depths[other] > space.depths[best]:
                best = other
    return space.depths[best]


@kernel
def find_rungs(
    space: Space, numbers: np.ndarray, degrees: np.ndarray, bounds: np.ndarray, nodes: np.ndarray
) -> np.ndarray:
    """Flag the chains that only cross from one vessel to another that runs past it, wall to wall.

    This finds the touches of vessels too thin for a neck to show.
    """
    arms, sums = np.zeros((len(bounds) - 1, 2, 3)), np.zeros((len(numbers), 3))
    for chain in range(len(arms)):
        for side in range(2):
            start = bounds[chain + side] - side
            junction = numbers[nodes[start]]
            reach = min(int(_ARM * (space.depths[junction] + 1) + 1), bounds[chain + 1] - bounds[chain] - 1)
            along = numbers[nodes[start + reach * (1 - 2 * side)]]
            for axis in range(3):
                step = (space.voxels[along, axis] - space.voxels[junction, axis]) * space.spacing[axis]
                arms[chain, side, axis] = step / max(gap(space, junction, along), 1e-9)
                sums[nodes[start], axis] += arms[chain, side, axis]
    rungs = np.zeros(len(arms), np.bool_)
    for chain in range(len(arms)):
        one, other = numbers[nodes[bounds[chain]]], numbers[nodes[bounds[chain + 1] - 1]]
        walls = space.depths[one] + space.depths[other] + 1
        rungs[chain] = gap(space, one, other) <= walls and bounds[chain + 1] - bounds[chain] <= 2 * walls
        thinner, waist = min(space.depths[one], space.depths[other]), np.inf
        for node in nodes[bounds[chain] : bounds[chain + 1]]:
            waist = min(waist, space.depths[numbers[node]])
        # Where two thick vessels cross, their junctions lie inside each other's ball.
        rungs[chain] &= thinner <= FEATURE or (
            waist < _WAIST * thinner and gap(space, one, other) > _APART * thinner
        )
        for side in range(2):
            node, bend = nodes[bounds[chain + side] - side], 0.0
            for axis in range(3):
                bend += (sums[node, axis] - arms[chain, side, axis]) ** 2
            rungs[chain] &= degrees[node] == 3 and bend < 1  # The other two arms are over 120 degrees apart.
    return rungs


@kernel
def without_stubs(space: Space, numbers: np.ndarray, edges: np.ndarray, required: np.ndarray) -> np.ndarray:
    """Flag the nodes that remain once the spurs that hardly leave their junction's ball are gone.

    The last nodes of a `required` piece stay.
    """
    starts, others, _ = adjacency(edges, len(numbers))
    degrees = starts[1:] - starts[:-1]
    kept = np.ones(len(numbers), np.bool_)
    held = np.zeros(len(required), np.int32)
    for voxel in numbers:
        held[space.pieces[voxel]] += 1
    spur = np.empty(len(numbers), np.int32)
    for share in (0.0, 0.5, 1.0):  # Short stubs first: losing one can join its neighbour to a longer chain.
        for tip in range(len(numbers)):
            if degrees[tip] != 1 or not kept[tip]:
                continue
            count = _walk_to_junction(starts, others, degrees, kept, tip, spur)
            end, junction = numbers[tip], numbers[spur[count]]
            limit = space.depths[junction] + (FEATURE if space.pieces[end] == space.pieces[junction] else 0)
            if (
                degrees[spur[count]] < 3
                or count > _SEARCH * limit
                or gap(space, end, junction) > max(FEATURE, share * limit)
            ):
                continue
            needed = False
            for node in spur[:count]:
                piece = space.pieces[numbers[node]]
                held[piece] -= 1
                needed |= required[piece] and held[piece] == 0
            for node in spur[:count]:
                held[space.pieces[numbers[node]]] += needed
                kept[node] = needed
            degrees[spur[count]] -= not needed
    return kept


@helper
def _walk_to_junction(
    starts: np.ndarray, others: np.ndarray, degrees: np.ndarray, kept: np.ndarray, tip: int, spur: np.ndarray
) -> int:
    """Fill `spur` from `tip` to the next junction or tip, and return that one's place."""
    spur[0], count = tip, 0
    while count == 0 or degrees[spur[count]] == 2:
        for at in range(starts[spur[count]], starts[spur[count] + 1]):
            if kept[others[at]] and (count == 0 or others[at] != spur[count - 1]):
                spur[count + 1] = others[at]
        count += 1
    return count
