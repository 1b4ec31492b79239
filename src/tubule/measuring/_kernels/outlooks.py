"""Look along the arms of a junction, and pair them.

Arms are numbered as in `Legs`.
"""

import math
from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, kernel

_HORIZON = 14.0
"""An arm's calibre is its median radius over this many of its greatest radii, so that no lesion decides it."""

_CHORD_RADII, _CHORD_VOXELS = 3.0, 4.0
"""The length over which an arm's direction is taken."""

_STUB = 3.0
"""An arm that ends within this many of its greatest radii is a stump or a sac."""

_FADING = 1.5
"""An arm that is seen to its end has at most this many times the calibre of its last third."""

_BULB, _OFF_AXIS = 1.12, 0.8
"""A stub that grows this many times as wide is a sac. Within this share of a junction's radius, the skeleton may
be off the axis, and widens as it returns."""


class Arms(NamedTuple):
    """For each arm: its radius, a place just clear of its junction, its direction, and how far it was seen.

    `classes` passes over a class that ends at once: that of the parent, which the arm starts in. A stub ends soon,
    and a bulb is one that widens first.
    """

    calibres: np.ndarray
    places: np.ndarray
    directions: np.ndarray
    extents: np.ndarray
    classes: np.ndarray
    is_stub: np.ndarray
    is_bulb: np.ndarray


ARM_COLUMNS = ((), float), ((3,), float), ((3,), float), ((), float), ((), np.int64), ((), bool), ((), bool)
"""The shape of a row and the type of each column of `Arms`."""


@helper
def apart(places: np.ndarray, one: int, other: int) -> float:
    """Return the distance between two rows."""
    return math.sqrt(
        (places[one, 0] - places[other, 0]) ** 2
        + (places[one, 1] - places[other, 1]) ** 2
        + (places[one, 2] - places[other, 2]) ** 2
    )


@helper
def middle_of(values: np.ndarray) -> float:
    """Return a value within 1% of the median of some positive values."""
    low, high = np.inf, 0.0
    for value in values:
        low, high = min(low, value), max(high, value)
    while high > 1.01 * low > 0:
        guess, below = math.sqrt(low * high), 0
        for value in values:
            below += value < guess
        low, high = (low, guess) if 2 * below > len(values) else (guess, high)
    return (low + high) / 2


@kernel
def look_along(
    places: np.ndarray,
    radii: np.ndarray,
    ends: np.ndarray,
    classes: np.ndarray,
    is_end: np.ndarray,
    partners: np.ndarray,
    voxel: float,
    arms: Arms,
) -> None:
    """Fill `arms`. `ends` has the point at which each starts, and `partners` the arm that continues it, or -1."""
    most = len(radii) + len(ends)
    points, walked, sizes = np.empty(most, np.int64), np.empty(most), np.empty(most)
    for first in range(len(ends)):
        near = radii[ends[first]] + voxel
        arm, count, clear, distance, widest, ended = first, 0, 0, 0.0, 0.0, False
        value, narrowest, swelling = classes[first // 2], np.inf, 1.0
        while True:
            at, stop, way = ends[arm], ends[arm ^ 1], -1 if arm & 1 else 1
            for point in range(at, stop + way, way):
                distance += apart(places, point, points[count - 1]) if count else 0.0
                points[count], walked[count], sizes[count] = point, distance, radii[point]
                if distance > _OFF_AXIS * near:
                    narrowest = min(narrowest, radii[point])
                    swelling = max(swelling, radii[point] / (narrowest + voxel / 4))
                count += 1
                if distance < near:
                    clear = count
                    continue
                widest = max(widest, radii[point])
                if distance > near + _HORIZON * widest + _CHORD_VOXELS * voxel:
                    break
            else:
                ended, arm = is_end[arm ^ 1], partners[arm ^ 1]
                if arm >= 0 and arm != first:
                    if classes[arm // 2] == value:
                        continue
                    if value == classes[first // 2] and distance < near + radii[stop]:
                        value = classes[arm // 2]
                        continue
            break
        calibre = middle_of(sizes[min(clear, count - 1) : count])
        if ended:  # A short branch that leaves a sac has more points in the sac than outside.
            calibre = min(calibre, _FADING * middle_of(sizes[count - (count + 2) // 3 : count]))
        span = max(_CHORD_RADII * calibre, _CHORD_VOXELS * voxel)
        start = min(clear, count - 2)
        while start and distance - walked[start] < span / 2:
            start -= 1
        stop = start + 1
        while stop < count - 1 and walked[stop] - walked[start] < span:
            stop += 1
        length = apart(places, points[start], points[stop])
        for axis in range(3):
            arms.places[first, axis] = places[points[start], axis]
            offset = places[points[stop], axis] - places[points[start], axis]
            arms.directions[first, axis] = offset / length if length else 0.0
        arms.calibres[first], arms.extents[first] = calibre, distance
        arms.is_stub[first] = ended and distance < near + _STUB * max(widest, calibre)
        arms.classes[first], arms.is_bulb[first] = value, arms.is_stub[first] and swelling > _BULB


@kernel
def match(pairs: np.ndarray, groups: np.ndarray, only_first: np.ndarray, partners: np.ndarray) -> None:
    """Go through `pairs` in order, and make partners of those that are both still free.

    A pair that is flagged `only_first` is passed over once another of its group has been matched.
    """
    served = np.zeros(groups.max() + 1 if len(groups) else 0, np.bool_)
    for at in range(len(pairs)):
        one, other = pairs[at, 0], pairs[at, 1]
        if partners[one] < 0 and partners[other] < 0 and not (only_first[at] and served[groups[at]]):
            partners[one], partners[other], served[groups[at]] = other, one, True
