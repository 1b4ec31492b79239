"""Tell where two classes open into each other from where they only lie side by side.

Lengths are in units of the largest spacing.
"""

from typing import NamedTuple

import numpy as np

from tubule._kernels.components import find, number_sets, unite
from tubule._kernels.intrinsics import lowest_bit
from tubule._kernels.jit import helper, kernel, routine
from tubule._kernels.neighbours import AROUND, dot, neighbour, neighbours_within, squared_gap
from tubule.skeleton._kernels.space import FEATURE, Space

NECK = 0.75
"""A contact narrower than this share of the thinner side's radius is a mere touch."""

_END_ON_NECK = 0.6
"""The same for a tube that runs into the contact head on, where voxel noise must not break it off."""

OPENING, DOUBTFUL, WALL = 0, 1, 2
"""`DOUBTFUL`: a tube ends beside another, as at a very sharp fork or where a long wall stops."""

_FULL_WIDTH = 0.85
"""A contact as wide as this share of both sides' radii is no neck at all."""

_COMPACT = 4.0
"""A cut across one tube, even a slanted or oval one, is at most this many radii long, plus `FEATURE`."""

_SIGHT = 2.5
"""A piece's course is seen where it leaves a sphere of this many radii, plus `FEATURE`: outside its own ball."""

_SLIVER = 0.55
"""What has less than this share of a piece's radius is a sliver on a wall, and no way out."""

_OPPOSITE = -0.6
"""A piece passes by if two of its ways out are further apart than this cosine: 127 degrees."""

_HEAD_ON = 0.65
"""A piece leads away from a contact within this cosine of its normal: 49 degrees."""

_NONE = np.int32(-1)
_STAYS, _ENDS_BESIDE, _LEADS_AWAY, _PASSES = 0, 1, 2, 3


class Contacts(NamedTuple):
    """What each contact is like."""

    kinds: np.ndarray
    widths: np.ndarray
    normals: np.ndarray
    """From its first side to its second, of any length."""
    branch_sides: np.ndarray
    """The side that is much the thinner, or -1."""
    has_course: np.ndarray
    """Whether the thinner side is seen to run somewhere, unlike a stub or a short link."""
    is_septum: np.ndarray
    """Whether both sides share one outer wall, with no neck between them."""


@kernel
def group_contacts(pairs: np.ndarray, keys: np.ndarray, voxel_count: int) -> tuple[int, np.ndarray]:
    """Return the number of contacts and each pair's. A contact is a connected patch of pairs with one key."""
    contact = np.arange(len(pairs), dtype=np.int32)
    latest = np.full(voxel_count, -1, np.int32)
    for pair in range(len(pairs)):
        for side in range(2):
            earlier = latest[pairs[pair, side]]
            if earlier >= 0 and keys[earlier] == keys[pair]:
                unite(contact, earlier, pair)
            latest[pairs[pair, side]] = pair
    return number_sets(contact), contact


@kernel
def judge_contacts(space: Space, pairs: np.ndarray, starts: np.ndarray) -> Contacts:
    """Judge each contact, whose voxel pairs are `pairs[starts[c]:starts[c + 1]]`."""
    voxels, spacing, depths = space.voxels, space.spacing, space.depths
    kinds, widths = np.full(len(starts) - 1, OPENING, np.uint8), np.zeros(len(starts) - 1)
    normals, branch_sides = np.zeros((len(kinds), 3)), np.full(len(kinds), -1)
    has_course, is_septum = np.zeros(len(kinds), np.bool_), np.zeros(len(kinds), np.bool_)
    seen, queue = np.zeros(len(depths) + 2, np.uint8), np.empty(len(depths), np.int32)
    for contact in range(len(kinds)):
        own = pairs[starts[contact] : starts[contact + 1]]
        one, other, width = own[0, 0], own[0, 1], 0.0
        normal = normals[contact]
        for pair in range(len(own)):
            if (depths[own[pair, 0]] + depths[own[pair, 1]]) / 2 > width:
                one, other = own[pair, 0], own[pair, 1]
                width = (depths[one] + depths[other]) / 2
            for axis in range(3):
                normal[axis] += (voxels[own[pair, 1], axis] - voxels[own[pair, 0], axis]) / spacing[axis]
        widths[contact] = width
        radius, other_radius = depths[_climb(space, one, _NONE)], depths[_climb(space, other, _NONE)]
        ratio = width / min(radius, other_radius)
        # Where three classes meet, two may touch only at the rim of a tube whose core is the third.
        core, other_core = _climb(space, one, other), _climb(space, other, one)
        two_tubes = (
            squared_gap(voxels, spacing, core, other_core) > max(depths[core], depths[other_core]) ** 2
        )
        is_septum[contact] = width > _FULL_WIDTH * max(radius, other_radius)
        side = 0 if radius < other_radius else 1  # The thinner side is cheaper to explore, and often decides.
        if min(radius, other_radius) < NECK * max(radius, other_radius):
            branch_sides[contact] = side
        if two_tubes and ratio < _END_ON_NECK:
            kinds[contact] = WALL
            continue
        start = _farthest(space, own, one)
        end = _farthest(space, own, start)
        compact = squared_gap(voxels, spacing, start, end) < (_COMPACT * width + FEATURE) ** 2
        if compact and not two_tubes and is_septum[contact]:
            continue  # A cut across one tube.

        halfway = _halfway(space, own, start, end)
        course = _course(space, _climb(space, own[halfway, side], _NONE), normal, 2.0 * side - 1, seen, queue)
        has_course[contact] = course != _STAYS
        if course == _LEADS_AWAY:
            continue
        kinds[contact] = DOUBTFUL
        # Two lumens in a short stretch of one wall end before their courses show, but their contact has one.
        divides = (
            not compact and not two_tubes and width > max(FEATURE, _END_ON_NECK * max(radius, other_radius))
        )
        if course == _STAYS and not divides:  # A stub or a short link has no course to compare with.
            continue
        other_course = _course(
            space, _climb(space, own[halfway, 1 - side], _NONE), normal, 1.0 - 2 * side, seen, queue
        )
        if other_course == _LEADS_AWAY:
            kinds[contact] = OPENING
        elif (
            other_course == course == _PASSES
            or (two_tubes and ratio < NECK)
            or (divides and course != _ENDS_BESIDE)
            or (divides and is_septum[contact] and other_course == _PASSES)
        ):
            kinds[contact] = WALL
    return Contacts(kinds, widths, normals, branch_sides, has_course, is_septum)


@helper
def _halfway(space: Space, pairs: np.ndarray, start: int, end: int) -> int:
    best, least = 0, np.inf
    for pair in range(len(pairs)):
        to_start = squared_gap(space.voxels, space.spacing, pairs[pair, 0], start)
        off = max(to_start, squared_gap(space.voxels, space.spacing, pairs[pair, 0], end))
        if off < least:
            best, least = pair, off
    return best


@helper
def _farthest(space: Space, pairs: np.ndarray, origin: int) -> int:
    best, most = origin, 0.0
    for pair in range(len(pairs)):
        gap = squared_gap(space.voxels, space.spacing, origin, pairs[pair, 0])
        if gap > most:
            best, most = pairs[pair, 0], gap
    return best


@routine
def _climb(space: Space, start: int, opposite: int) -> int:
    """Return the centre of the largest ball uphill from `start` that holds it, within its piece.

    Given an `opposite` voxel, the way may lead through any piece but that one's.
    """
    pieces, depths = space.pieces, space.depths
    voxel, best = -1, start
    while best != voxel:
        voxel = best
        bits = space.present[voxel] & AROUND
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            allowed = pieces[other] == pieces[start] if opposite < 0 else pieces[other] != pieces[opposite]
            holds = squared_gap(space.voxels, space.spacing, start, other) <= (depths[other] + 0.5) ** 2
            if allowed and holds and depths[other] > depths[best]:
                best = other
    return voxel


@routine
def _course(
    space: Space, centre: int, normal: np.ndarray, side: float, seen: np.ndarray, queue: np.ndarray
) -> int:
    """Return how `centre`'s piece leaves a sphere around it; `side * normal` points away from the contact."""
    voxels, spacing = space.voxels, space.spacing
    limit = (_SIGHT * space.depths[centre] + FEATURE) ** 2
    queue[0], seen[centre] = centre, 1
    taken, count, exits = 0, 1, 0
    while taken < count:
        voxel = queue[taken]
        if squared_gap(voxels, spacing, centre, voxel) <= limit:
            bits = space.present[voxel] & neighbours_within(seen, 0, 0, space.present, space.middle, voxel, 0)
            while bits:
                other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
                bits &= bits - 1
                if space.pieces[other] == space.pieces[centre]:
                    queue[count], seen[other] = other, 1
                    count += 1
        elif space.depths[voxel] > _SLIVER * space.depths[centre]:
            queue[taken], queue[exits] = queue[exits], voxel
            exits += 1
        taken += 1
    for voxel in queue[:count]:
        seen[voxel] = 0
    one, least = queue[0], 0.0
    for _ in range(2):
        other = one
        for voxel in queue[:exits]:
            if dot(voxels, spacing, centre, one, centre, voxel) < least:
                other, least = voxel, dot(voxels, spacing, centre, one, centre, voxel)
        one = other
    if least < _OPPOSITE * limit:
        return _PASSES
    away, squared_heading, squared_normal = 0.0, 0.0, 0.0
    for axis in range(3):
        heading = 0.0
        for voxel in queue[:exits]:
            heading += spacing[axis] * (voxels[voxel, axis] - voxels[centre, axis])
        away += side * normal[axis] * heading
        squared_heading, squared_normal = squared_heading + heading**2, squared_normal + normal[axis] ** 2
    if away > _HEAD_ON * np.sqrt(squared_heading * squared_normal):
        return _LEADS_AWAY
    return _ENDS_BESIDE if exits else _STAYS


@kernel
def join_groups(pairs: np.ndarray, count: int) -> np.ndarray:
    """Return the lowest member of the set that `pairs` put each of `count` members in."""
    parent = np.arange(count, dtype=np.int32)
    for pair in range(len(pairs)):
        unite(parent, pairs[pair, 0], pairs[pair, 1])
    for member in range(count):
        parent[member] = find(parent, member)
    return parent
