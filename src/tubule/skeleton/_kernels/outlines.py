"""Follow the wall of a lumen in a plane, at a cost that follows the outline and not the area.

The wall lies where the mask, interpolated linearly between voxel centres, is one half.
"""

import math
from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, routine
from tubule._kernels.runs import first_run_past, row_of

Vector = tuple[float, float, float]

_STRETCH_BITS, _ROW_BITS, _PLANE_BITS = 5, 6, 5
"""Rows are looked up 32 voxels at a time. Two such stretches are kept in each of 64 rows of 32 planes."""
_STRETCH = 1 << _STRETCH_BITS
REMEMBERED = 2 << (_ROW_BITS + _PLANE_BITS)
_KEYS_PER_ROW = 1 << 31


class Lumen(NamedTuple):
    """The tables of a `Foreground`, and a (`REMEMBERED`, 3) table of -1 for stretches of rows already looked up."""

    runs: np.ndarray
    values: np.ndarray
    rows: np.ndarray
    box: np.ndarray
    recent: np.ndarray


class Plane(NamedTuple):
    """A square lattice in array indices, and the classes that count as inside on it. `era` changes with those."""

    origin: Vector
    across: Vector
    up: Vector
    classes: tuple[int, int, int]
    era: int


@routine
def _stretch(lumen: Lumen, plane: Plane, row: int, first: int) -> int:
    """Return a stretch of a row from `first` on, and the voxel after it, as bits."""
    runs, end, bits = lumen.runs, lumen.rows[row + 1], 0
    run = first_run_past(runs, lumen.rows[row], end, first)
    while run < end and runs[run, 2] <= first + _STRETCH:
        if lumen.values[run] in plane.classes:
            bits |= (1 << min(runs[run, 3] - first, _STRETCH + 1)) - (1 << max(runs[run, 2] - first, 0))
        run += 1
    return bits


@helper
def _along_row(lumen: Lumen, plane: Plane, i: int, j: int, k: int, share: float) -> float:
    box, recent = lumen.box, lumen.recent
    if not (box[0, 0] <= i < box[1, 0] and box[0, 1] <= j < box[1, 1]):
        return 0.0
    row, stretch = row_of(box, i, j), k >> _STRETCH_BITS
    slot = np.uint64(((i << _ROW_BITS | j & (1 << _ROW_BITS) - 1) << 1 | stretch & 1) & REMEMBERED - 1)
    key = row * _KEYS_PER_ROW + stretch
    if (recent[slot, 0] != key) | (recent[slot, 1] != plane.era):
        recent[slot, 0], recent[slot, 1] = key, plane.era
        recent[slot, 2] = _stretch(lumen, plane, row, k & -_STRETCH)
    bits = recent[slot, 2] >> (k & _STRETCH - 1)
    return (bits & 1) * (1 - share) + (bits >> 1 & 1) * share


@helper
def index_at(plane: Plane, x: float, y: float, axis: int) -> float:
    """Return one array index of a place on the lattice."""
    return plane.origin[axis] + x * plane.across[axis] + y * plane.up[axis]


@helper
def excess(lumen: Lumen, plane: Plane, x: float, y: float) -> float:
    """Return by how much the interpolated mask exceeds one half: positive inside the wall."""
    a, b, c = index_at(plane, x, y, 0), index_at(plane, x, y, 1), index_at(plane, x, y, 2)
    i, j, k = math.floor(a), math.floor(b), math.floor(c)
    a, b, c = a - i, b - j, c - k
    near = (1 - b) * _along_row(lumen, plane, i, j, k, c) + b * _along_row(lumen, plane, i, j + 1, k, c)
    far = (1 - b) * _along_row(lumen, plane, i + 1, j, k, c) + b * _along_row(
        lumen, plane, i + 1, j + 1, k, c
    )
    return (1 - a) * near + a * far - 0.5


@helper
def find_inside(lumen: Lumen, plane: Plane, reach: int, ways: int) -> tuple[bool, int, int]:
    """Look for the lumen at the origin, then ever farther out: across alone if `ways` is 2, or in 4 ways."""
    if excess(lumen, plane, 0.0, 0.0) > 0:
        return True, 0, 0
    for distance in range(1, reach + 1):
        for way in range(ways):
            step = distance * (1 - 2 * (way & 1))
            x, y = step * (way < 2), step * (way >= 2)
            if excess(lumen, plane, float(x), float(y)) > 0:
                return True, x, y
    return False, 0, 0


@routine
def outer_wall(
    lumen: Lumen, plane: Plane, x: int, y: int, way: int, longest: int, outline: np.ndarray
) -> int:
    """Walk across, `way` being 1 or -1, from a place inside to the wall, past any enclosed hole.

    Fill the two rows of `outline` anticlockwise from there, and return their length: 0 if that exceeds `longest`.
    """
    here = excess(lumen, plane, float(x), float(y))
    while True:
        ahead = excess(lumen, plane, float(x + way), float(y))
        if here > 0 >= ahead:
            count = _follow(lumen, plane, x, y, way, here, ahead, longest, outline)
            if not count or area_and_centre(outline, count)[0] >= 0:
                return count
        x, here = x + way, ahead
        if here <= 0 and abs(x) > outline.shape[1]:
            return 0


@helper
def hole_around(lumen: Lumen, plane: Plane, x: int, y: int, longest: int, outline: np.ndarray) -> float:
    """Return the area, in lattice squares, of the enclosed hole that a place lies in; 0 if it lies in none."""
    outer = 0.0
    for at in range(x, x - longest, -1):
        inner = excess(lumen, plane, float(at), float(y))
        if inner > 0:
            count = _follow(lumen, plane, at, y, 1, inner, outer, 2 * longest, outline) if at < x else 0
            return max(-area_and_centre(outline, count)[0], 0.0) if count else 0.0
        outer = inner
    return 0.0


@routine
def _follow(
    lumen: Lumen,
    plane: Plane,
    first_x: int,
    first_y: int,
    way: int,
    inner: float,
    outer: float,
    longest: int,
    outline: np.ndarray,
) -> int:
    """March a lattice edge along the wall. It runs from `(x, y)` inside, one step `(dx, dy)` to the outside."""
    x, y, dx, dy = first_x, first_y, way, 0
    for count in range(longest):
        share = inner / (inner - outer)
        outline[0, count], outline[1, count] = x + share * dx, y + share * dy
        beside = excess(lumen, plane, float(x - dy), float(y + dx))
        if beside <= 0:
            dx, dy, outer = -dy, dx, beside
        else:
            corner = excess(lumen, plane, float(x - dy + dx), float(y + dx + dy))
            if corner <= 0:
                x, y, inner, outer = x - dy, y + dx, beside, corner
            else:
                x, y, dx, dy, inner = x - dy + dx, y + dx + dy, dy, -dx, corner
        if x == first_x and y == first_y and dx == way:
            return count + 1
    return 0


@routine
def area_and_centre(outline: np.ndarray, count: int) -> tuple[float, float, float]:
    """Return a polygon's signed area and its centroid."""
    twice, x, y = 0.0, 0.0, 0.0
    last_x, last_y = outline[0, count - 1], outline[1, count - 1]
    for at in range(count):
        cross = last_x * outline[1, at] - last_y * outline[0, at]
        twice = twice + cross
        x = x + cross * (last_x + outline[0, at])
        y = y + cross * (last_y + outline[1, at])
        last_x, last_y = outline[0, at], outline[1, at]
    return twice / 2, x / (3 * twice), y / (3 * twice)


@helper
def smooth_outline(outline: np.ndarray, count: int, half: int, smoothed: np.ndarray) -> None:
    """Fit a parabola through `half` points to either side of each point. Unlike a mean, that keeps bends."""
    # Savitzky and Golay's weights.
    total = (2 * half + 3) * (2 * half + 1) * (2 * half - 1) / 3
    for axis in range(2):
        for at in range(2 * half):
            outline[axis, count + at] = outline[axis, at]
        for at in range(count):
            smoothed[axis, at] = 0
        for tap in range(2 * half + 1):
            weight = (3 * half * (half + 1) - 1 - 5 * (tap - half) ** 2) / total
            for at in range(count):
                smoothed[axis, at] += weight * outline[axis, np.uint64(at + tap)]
