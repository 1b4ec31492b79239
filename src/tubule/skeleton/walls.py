"""Prepare the space in which the default skeleton is traced: pinholes filled, walls raised."""

from collections import defaultdict
from itertools import combinations

import numpy as np

from tubule._kernels.neighbours import CENTRE, adjacent_pairs, unlink
from tubule.foreground import Foreground
from tubule.skeleton._kernels.contacts import (
    DOUBTFUL,
    WALL,
    Contacts,
    group_contacts,
    join_groups,
    judge_contacts,
)
from tubule.skeleton._kernels.pinholes import find_cavities, find_pinholes
from tubule.skeleton._kernels.search import highest_per_group
from tubule.skeleton._kernels.space import Space
from tubule.skeleton.depth import depths_of

SMALLEST_PIECE = 30
"""A connected piece of a class with this many voxels always has a skeleton."""

_PINHOLE = -1

_GRAZE = 0.1
"""A contact with less than this share of the one beside it is the edge of that mouth, whatever the branch does."""

_MOUTHS = 16
"""Only so many of a piece's largest openings are compared. A side branch has two or three; noise has thousands."""

_PINPOINT = 1.25
"""A contact this narrow is a single voxel's. It is a graze if the same two pieces have one twice as wide."""

_MOSTLY_WALLED, _NEARLY_ALL_WALLED = 0.5, 8.0
"""Walls between the same pieces, in multiples of a contact's size, that settle a doubt or overrule an opening."""


def as_pieces(foreground: Foreground) -> tuple[Foreground, np.ndarray]:
    """Return a map of the connected pieces of each class, counted from 1, with -1 in the pinholes.

    Also flag the pieces that must have a skeleton: the large ones, and the largest of each class.
    """
    count, of_run = foreground.components(by_class=True)
    sizes = np.bincount(of_run, foreground.lengths).astype(np.float32)
    classes = np.empty(count, np.int64)
    classes[of_run] = foreground.values
    values, class_numbers = np.unique(classes, return_inverse=True)
    required = sizes >= SMALLEST_PIECE
    required[highest_per_group(sizes, class_numbers.astype(np.int32), len(values))] = True

    pieces = Foreground(foreground.shape, foreground.runs, of_run + np.int64(1))
    holes = find_pinholes(foreground.runs, foreground.values, foreground.rows, foreground.box)
    holes = np.concatenate([holes, _bubbles(foreground, sizes[of_run]).voxels])
    if len(holes):
        distinct = np.unravel_index(
            np.unique(np.ravel_multi_index(holes.T, foreground.shape3)), foreground.shape
        )
        pieces = pieces.joined(Foreground.from_voxels(np.column_stack(distinct), _PINHOLE, foreground.shape))
    return pieces, required


def _bubbles(foreground: Foreground, sizes: np.ndarray) -> Foreground:
    """Return the cavities that are smaller than the piece around them. `sizes` has that for each run."""
    runs = foreground.runs
    cavities = find_cavities(foreground.runs, foreground.rows, foreground.box)
    before = np.flatnonzero(cavities >= 0)
    gaps = np.column_stack([runs[before][:, [0, 1, 3]], runs[before + 1, 2]])
    cavities = cavities[before]
    volumes = np.bincount(cavities, gaps[:, 3] - gaps[:, 2])
    around = np.zeros(len(volumes), np.float32)
    np.maximum.at(around, cavities, sizes[before])
    gaps = gaps[(volumes < around)[cavities]]
    return Foreground(foreground.shape, gaps, np.ones(len(gaps), np.int64))


def build_space(
    pieces: Foreground, required: np.ndarray, spacing: np.ndarray, *, open_faces: bool
) -> tuple[Space, np.ndarray, np.ndarray]:
    """Return the space, its links before pinholes were cut out, and each piece's vessel.

    A vessel is numbered by the lowest of the pieces that openings join.
    """
    present, middle = pieces.neighbours
    of_run = np.maximum(pieces.values - 1, _PINHOLE).astype(np.int32)
    of_voxel = np.repeat(np.append(of_run, np.int32(0)), np.append(pieces.lengths, 2))
    depths = depths_of(pieces, spacing, open_faces=open_faces)
    space = Space(pieces.voxels, spacing, present, middle, present.copy(), depths, of_voxel)

    pairs = adjacent_pairs(present, middle, of_voxel)
    sides = of_voxel[pairs[:, :2]]
    at_pinhole = (sides[:, 0] == _PINHOLE) | (sides[:, 1] == _PINHOLE)
    walls, openings = _sort_contacts(space, pairs[~at_pinhole], required)
    unlink(space.links, walls)
    if len(walls):
        space = space._replace(depths=depths_of(pieces, spacing, open_faces=open_faces, links=space.links))
    lumen = space.links.copy() if at_pinhole.any() else space.links
    unlink(space.links, pairs[at_pinhole])
    return space, lumen, join_groups(openings, len(required))


def _sort_contacts(space: Space, pairs: np.ndarray, required: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxel pairs that cross a wall, and the pairs of pieces that an opening joins."""
    if not len(pairs):
        return pairs, pairs
    swapped = space.pieces[pairs[:, 0]] > space.pieces[pairs[:, 1]]
    pairs[swapped] = pairs[swapped][:, [1, 0, 2]] * [1, 1, -1] + [0, 0, 2 * CENTRE]
    keys = space.pieces[pairs[:, 0]].astype(np.int64) * len(required) + space.pieces[pairs[:, 1]]
    by_key = np.argsort(keys, kind="stable")
    _, of_pair = group_contacts(pairs.take(by_key, axis=0), keys[by_key], len(space.depths))
    pairs = pairs.take(by_key[np.argsort(of_pair, kind="stable")], axis=0)
    sizes = np.bincount(of_pair)
    starts = np.append(0, sizes.cumsum())
    sides = space.pieces[pairs[starts[:-1], :2]]
    contacts = judge_contacts(space, pairs, starts)
    is_wall = _settle(contacts.kinds, contacts.widths, sizes, keys[by_key][starts[:-1]])

    is_wall &= ~_inside_forks(space, pairs, sizes, is_wall)

    # A speck of another class is part of the vessel that it lies on most, and no bridge to a second one.
    largest = highest_per_group(np.repeat(sizes, 2).astype(np.float32), sides.ravel(), len(required))
    is_wall[largest[~required & (largest >= 0)] // 2] = False

    mouths = _split_mouths(space, pairs, starts, contacts, is_wall)
    is_wall[[lesser for lesser, _, _ in mouths]] = True
    crosses_wall = np.repeat(is_wall, sizes)
    for lesser, wall, place in mouths:
        vessels = join_groups(sides[~is_wall], len(required))[sides[wall]]
        if contacts.is_septum[wall] and vessels[0] != vessels[1]:
            # The mouth shows that the two lumens open into each other here, so they do that without it.
            own = slice(starts[wall], starts[wall + 1])
            apart = np.linalg.norm(
                (space.voxels[pairs[own, 0]] - space.voxels[place]) * space.spacing, axis=1
            )
            is_wall[wall] = False
            crosses_wall[own] = apart > apart.min() + 2 * contacts.widths[lesser]
    return pairs[crosses_wall], sides[~is_wall]


def _split_mouths(
    space: Space, pairs: np.ndarray, starts: np.ndarray, contacts: Contacts, is_wall: np.ndarray
) -> list[tuple[int, int, int]]:
    """Find the side branches whose one mouth lies across a wall, so that paths would get round it through them.

    Return the mouth's lesser contact, the wall, and a voxel where they meet; larger contacts first.
    """
    sizes = np.diff(starts)
    sides = space.pieces[pairs[starts[:-1], :2]].tolist()
    walls, openings = defaultdict(list), defaultdict(list)
    for contact in np.argsort(-sizes, kind="stable").tolist():
        if is_wall[contact]:
            walls[frozenset(sides[contact])].append(contact)
        else:
            for side, piece in enumerate(sides[contact]):
                openings[piece].append((contact, side))

    def voxels(contact: int) -> np.ndarray:
        return pairs[starts[contact] : starts[contact + 1], :2]

    found = []
    for mouths in openings.values():
        for (greater, its_side), (lesser, side) in combinations(mouths[:_MOUTHS], 2):
            between = walls.get(frozenset((sides[greater][1 - its_side], sides[lesser][1 - side])))
            if not between or contacts.branch_sides[lesser] != side:
                continue
            # A link between two vessels has a mouth at each end, and those face opposite ways.
            facing = contacts.normals[greater] @ contacts.normals[lesser] * (1 if side == its_side else -1)
            if facing <= 0 or not (contacts.has_course[lesser] or sizes[lesser] < _GRAZE * sizes[greater]):
                continue
            for wall in between:
                meeting = voxels(lesser)[np.isin(voxels(lesser), voxels(wall), kind="table")]
                if len(meeting) and np.isin(voxels(lesser), voxels(greater), kind="table").any():
                    found.append((lesser, wall, meeting[space.depths[meeting].argmax()]))
    return sorted(found, key=lambda mouth: -sizes[mouth[0]])


def _settle(kinds: np.ndarray, widths: np.ndarray, sizes: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Flag the walls. The other contacts between the same two pieces, which share a key, decide a doubt."""
    _, firsts, couples = np.unique(keys, return_index=True, return_inverse=True)
    is_wall = kinds == WALL
    walled = np.bincount(couples, sizes * is_wall)[couples] / sizes
    like_the_walls = widths <= np.maximum.reduceat(widths * is_wall, firsts)[couples]
    pinpoint = widths < np.minimum(_PINPOINT, np.maximum.reduceat(widths, firsts)[couples] / 2)
    return (
        is_wall
        | ((kinds == DOUBTFUL) & (walled > _MOSTLY_WALLED))
        | (like_the_walls & (walled > _NEARLY_ALL_WALLED))
        | pinpoint
    )


def _inside_forks(space: Space, pairs: np.ndarray, sizes: np.ndarray, is_wall: np.ndarray) -> np.ndarray:
    """Flag the small contacts at whose edge both sides open into one third piece: they lie in its lumen."""
    contacts = np.repeat(np.arange(len(sizes)), sizes)
    voxels, numbers = np.unique(pairs[:, :2], return_inverse=True)
    opens = ~is_wall[contacts]
    beyond = np.full(len(voxels), -1)
    opening_size = np.zeros(len(voxels), int)
    beyond[numbers[opens]] = space.pieces[pairs[opens, 1::-1]]
    opening_size[numbers[opens]] = sizes[contacts[opens], None]
    one, other = numbers.T
    is_small = sizes[contacts] < opening_size[one] + opening_size[other]
    return np.bincount(contacts, (beyond[one] == beyond[other]) & is_small, len(sizes)) > 0
