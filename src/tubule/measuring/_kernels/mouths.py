"""Decide, where one line leaves another, which of its first points belong to that parent."""

from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule.measuring._kernels.outlooks import apart, middle_of

_WINDOW = 6.0
"""A line is compared with its parent for this many radii of their junction to either side."""

_SUNK, _LIFTED = -0.4, 1.5
"""The centre of a sac's dome lies within these heights above its parent's wall, in its own radii."""

_FAR = 2.0
"""A line is clear of its parent this many radii outside it."""

_NECK = 0.9
"""A sac has a neck if a ball of this share of its dome's radius cannot pass."""

_TOP = 1.5
"""A sac ends within this many of its radii beyond the centre of its dome."""

_BLISTER_RADIUS, _BLISTER_LIFT = 0.6, 0.7
"""Without a neck, a sac has this share of its parent's radius, and its centre is no more than so many radii out."""

_OUTGROWN, _FAR_OUTGROWN = 1.5, 2.0
"""A dome with a vessel beyond it is this many times as wide as that vessel: with a neck, and without."""

_LEAST_DOME = 1.5
"""In voxels. A smaller radius shows no shape."""

_FLARE = 1.15
"""Near its parent, a line's ball is cut down to this many calibres. The rest is the parent's lumen."""


class Track(NamedTuple):
    """The points of all lines, in order, with their radii, their classes, and those of their branches."""

    places: np.ndarray
    radii: np.ndarray
    labels: np.ndarray
    classes: np.ndarray
    line: np.ndarray
    firsts: np.ndarray
    lasts: np.ndarray


@kernel
def share_mouths(
    track: Track, joints: np.ndarray, calibres: np.ndarray, is_free: np.ndarray, voxel: float, finest: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each point's owning line, the radius with which it claims voxels, and whether it is at its parent.

    `joints`, `calibres` and `is_free` are (L, 2), for the start and the end of each line; a joint is the
    parent's point there, or -1. Also return the (L, 2) points at the centres of sacs, or -1, and flag the lines
    that are only a sac, and those that never get clear of their parent.
    """
    owners, radii = track.line.copy(), track.radii.copy()
    domes, is_sac = np.full(joints.shape, -1), np.zeros(len(joints), np.bool_)
    in_mouth = np.zeros(len(radii), np.bool_)
    is_stump = np.zeros(len(joints), np.bool_)
    beyond, sizes = np.empty(len(radii)), np.empty(len(radii))
    for line in range(len(joints)):
        size = track.lasts[line] - track.firsts[line] + 1
        for end in range(2):
            joint, calibre = joints[line, end], calibres[line, end]
            if joint < 0:
                continue
            first, way = (track.lasts[line], -1) if end else (track.firsts[line], 1)
            parent = track.line[joint]
            count = _heights(track, first, way, size, joint, finest, beyond)
            dome, is_whole, has_neck = _find_dome(
                track, first, way, size, count, beyond, joints[line, 1 - end] < 0, voxel, sizes
            )
            is_stranger = track.classes[first] != track.classes[joint]
            # Another class is a sac only if it has a neck and leads nowhere.
            if dome >= 0 and track.labels[first + way * dome] != track.classes[joint]:
                is_whole &= has_neck and is_free[line, 1 - end]
                dome = dome if is_whole else -1
            if dome >= 0:
                domes[line, end], is_sac[line] = first + way * dome, is_whole
                calibre = calibre if is_whole else _calibre_beyond(track, first, way, size, dome, sizes)
                count = size if is_whole else _heights_over(track, first, way, size, count, dome, beyond)
            is_stump[line] |= count == size and beyond[size - 1] < track.radii[first + way * (size - 1)] / 2
            is_inside = True
            for step in range(count):
                at = first + way * step
                in_mouth[at] |= is_whole or step <= dome or beyond[step] < _FAR * track.radii[at]
                if step <= dome or is_whole:
                    owners[at] = parent
                    continue
                is_parents = track.labels[at] == track.classes[joint]
                is_inside &= is_parents if is_stranger else beyond[step] < -calibre / 2
                if is_inside:
                    owners[at], radii[at] = parent, 0.0
                elif beyond[step] < track.radii[at]:
                    radii[at] = min(radii[at], _FLARE * calibre)
    return owners, radii, in_mouth, domes, is_sac, is_stump


@helper
def _heights(
    track: Track, first: int, way: int, size: int, joint: int, finest: float, beyond: np.ndarray
) -> int:
    """Fill `beyond` with how far a line's points lie outside its parent's balls; return how many are near."""
    parent, radii = track.line[joint], track.radii
    window = int(_WINDOW * (radii[joint] / finest + 1))
    low, high = max(joint - window, track.firsts[parent]), min(joint + window, track.lasts[parent])
    for step in range(size):
        at, least = first + way * step, np.inf
        for other in range(low, high + 1):
            least = min(least, apart(track.places, at, other) - radii[other])
        beyond[step] = least
        if least > _FAR * (radii[joint] + radii[at]):
            return step
    return size


@helper
def _heights_over(
    track: Track, first: int, way: int, size: int, count: int, dome: int, beyond: np.ndarray
) -> int:
    """Do as `_heights` for the points after a dome, which is then part of the parent."""
    centre = first + way * dome
    for step in range(dome + 1, size):
        height = apart(track.places, first + way * step, centre) - track.radii[centre]
        beyond[step] = min(height, beyond[step]) if step < count else height
        if height > track.radii[centre]:
            return step
    return size


@helper
def _find_dome(
    track: Track,
    first: int,
    way: int,
    size: int,
    count: int,
    beyond: np.ndarray,
    has_tip: bool,
    voxel: float,
    sizes: np.ndarray,
) -> tuple[int, bool, bool]:
    """Return the step at the dome of a sac that a line starts with, or -1; if it ends there; if it has a neck."""
    dome, radius, neck, narrowest = -1, _LEAST_DOME * voxel, np.inf, np.inf
    for step in range(count):
        here = track.radii[first + way * step]
        narrowest = min(narrowest, here)
        is_near = apart(track.places, first, first + way * step) < _FAR * (track.radii[first] + here)
        if is_near and here > radius and _SUNK * here < beyond[step] < _LIFTED * here:
            dome, radius, neck = step, here, narrowest
    if dome < 0:
        return -1, False, False
    has_neck = neck < _NECK * radius
    is_blister = radius > _BLISTER_RADIUS * track.radii[first] and beyond[dome] < _BLISTER_LIFT * radius
    rest = 0.0
    for step in range(dome + 1, min(size, dome + 2 * count + 2)):
        rest += apart(track.places, first + way * step, first + way * (step - 1))
    if has_tip and size <= dome + 2 * count + 2 and rest < (_TOP if has_neck else _BLISTER_LIFT) * radius:
        return (dome, True, has_neck) if has_neck or is_blister else (-1, False, False)
    ratio = (radius - voxel / 2) / _calibre_beyond(track, first, way, size, dome, sizes)
    if (has_neck and ratio > _OUTGROWN) or (is_blister and ratio > _FAR_OUTGROWN):
        return dome, False, has_neck
    return -1, False, False


@helper
def _calibre_beyond(track: Track, first: int, way: int, size: int, dome: int, sizes: np.ndarray) -> float:
    """Return the median radius of a line just outside the ball of a dome; infinity if it has no point there."""
    centre, count = first + way * dome, 0
    for step in range(dome + 1, size):
        height = apart(track.places, first + way * step, centre) / track.radii[centre] - 1
        if height > _FAR:
            break
        if height > 0:
            sizes[count] = track.radii[first + way * step]
            count += 1
    return middle_of(sizes[:count]) if count else np.inf
