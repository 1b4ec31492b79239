"""Cut cross-sections of a lumen, and measure their outlines.

Places are in mm, in a frame whose axes follow the array's. `basis` maps an array index into it.
"""

import math
from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule._kernels.runs import row_of
from tubule.skeleton._kernels.mending import mend, neighbour_of, opens_into, vessel_at
from tubule.skeleton._kernels.outlines import (
    Lumen,
    Plane,
    Vector,
    area_and_centre,
    excess,
    find_inside,
    hole_around,
    index_at,
    outer_wall,
    smooth_outline,
)

CLEAR, END, JUNCTION = 0, 1, 2

DIRECTIONS = 32
"""Callipers over half a turn. The least width of a 3:1 oval is then missed by at most 1%."""

_COSINES = np.cos(np.arange(DIRECTIONS) * np.pi / DIRECTIONS).astype(np.float32)
_SINES = np.sin(np.arange(DIRECTIONS) * np.pi / DIRECTIONS).astype(np.float32)

_NARROW, _WIDE = 4, 12
"""Lattice steps to a radius: the first until a step reaches `_COARSEST_STEP`, and then the second."""

_LONGEST = 1024
"""Points on an outline: ten times round a wide vessel. A longer one runs along some other vessel."""

_LONGEST_PINHOLE = 32
"""In 2D, a hole with no more points than this around it, some 4 pixels across, is part of the vessel."""

_RIPPLE = 4.0
"""The outline is smoothed over this many voxels to either side, or callipers would rest on its staircase."""

_NARROWEST_MOUTH = 3.0
"""In voxels along an outline, with the half voxel to either side. The first look for one takes such steps."""

_COARSEST_STEP = 0.9
"""In voxels. With a step of a whole one, the lattice would beat against the grid."""

_SIDE_STEPS = 2, 4
"""The ways in which to look for the lumen from a centre outside it: along a line in 2D, and in a plane in 3D."""

_FEWEST_POINTS = 6
"""An outline with fewer is a single voxel's. Smoothing also reaches over no more than one such part of it."""

_MOST_ROUNDING, _MOST_HOLE = 0.75, 0.99
"""Shares of an area. The estimate of rounding fails on tiny outlines, and a hole must leave something."""

_AT_FACE = 0.25
"""An outline that reaches this many voxels past the outermost centres touches the array's face."""

_PARALLEL, _STEEP, _SLACK = 0.01, 0.7, 0.01
"""The squared sine below which two directions give no third; the cosine of 45 degrees; room for rounding."""


class Axis(NamedTuple):
    """The skeleton: its rows' places and classes, and their `index_rows` within the lumen's box."""

    positions: np.ndarray
    classes: np.ndarray
    rows: np.ndarray


class Cuts(NamedTuple):
    """For each section: area (in 2D, width), calliper widths, centroid, mark, and whether the centroid
    lies outside it, as in a crescent.

    Among vessels, also the share of its outline that is true wall, the vessel that it touches most, or 0,
    and the share that touches any.
    """

    areas: np.ndarray
    widths: np.ndarray
    centroids: np.ndarray
    marks: np.ndarray
    is_hollow: np.ndarray
    seen: np.ndarray
    beside: np.ndarray
    contact: np.ndarray


@helper
def _dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@helper
def _cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@helper
def _row(table: np.ndarray, row: int) -> Vector:
    return table[row, 0], table[row, 1], table[row, 2]


@helper
def _mapped(matrix: np.ndarray, a: Vector, scale: float) -> Vector:
    return (
        scale * _dot(_row(matrix, 0), a),
        scale * _dot(_row(matrix, 1), a),
        scale * _dot(_row(matrix, 2), a),
    )


@helper
def _carried(up: Vector, normal: Vector) -> Vector:
    """Return the direction across a new plane that turns least from the last one's."""
    across = _cross(up, normal)
    if _dot(across, across) < _PARALLEL:
        across = _cross((0.0, 1.0, 0.0) if abs(normal[1]) < _STEEP else (0.0, 0.0, 1.0), normal)
    norm = math.sqrt(_dot(across, across))
    return across[0] / norm, across[1] / norm, across[2] / norm


@kernel
def cut_sections(
    lumen: Lumen,
    axis: Axis,
    shape: np.ndarray,
    basis: np.ndarray,
    inverse: np.ndarray,
    centres: np.ndarray,
    normals: np.ndarray,
    radii: np.ndarray,
    classes: np.ndarray,
    kin: np.ndarray,
    cuts: Cuts,
) -> None:
    """Fill `cuts`. `shape` starts with 0 for a 2D map; `basis` has a voxel's three sides as its rows.

    A section is marked as a junction if another stretch of the axis runs through it, and as an end at a face
    of the array. One whose outline is too long to follow is a junction without sizes. If `kin` has rows, outlines
    are mended across the mouths of other vessels; see `mending`.
    """
    outline, smoothed = np.zeros((2, 2 * _LONGEST)), np.zeros((2, _LONGEST))
    lows, highs = np.empty(DIRECTIONS, np.float32), np.empty(DIRECTIONS, np.float32)
    is_open = np.empty(_LONGEST, np.bool_)
    flat, finest = shape[0] == 0, np.inf
    for side in range(flat, 3):
        finest = min(finest, math.sqrt(_dot(_row(basis, side), _row(basis, side))))
    voxel_volume = abs(_dot(_row(basis, 0), _cross(_row(basis, 1), _row(basis, 2))))
    up, era = (1.0, 0.0, 0.0), 0
    for at in range(len(centres)):
        centre, normal = _row(centres, at), _row(normals, at)
        across = _carried((1.0, 0.0, 0.0) if flat else up, normal)
        up = _cross(normal, across)
        step = (
            finest / 2
            if flat
            else max(finest / 2, min(radii[at] / _NARROW, _COARSEST_STEP * finest), radii[at] / _WIDE)
        )
        era += _row(classes, at) != _row(classes, at - 1)
        plane = Plane(
            _mapped(inverse, centre, 1.0),
            _mapped(inverse, across, step),
            _mapped(inverse, normal if flat else up, step),
            (classes[at, 0], classes[at, 1], classes[at, 2]),
            era,
        )
        # No vessel is thinner than a single file of voxels, where the interpolated mask falls under one half.
        pace = _mapped(inverse, normal, 1.0)
        area = voxel_volume * max(abs(pace[0]), abs(pace[1]), abs(pace[2]))
        width = area if flat else 2 * math.sqrt(area / math.pi)
        x, y, count, scale = 0.0, 0.0, 0, 0.0
        found, first_x, first_y = find_inside(
            lumen, plane, int(radii[at] / step) + 1, _SIDE_STEPS[0 if flat else 1]
        )
        if found and flat:
            for side in range(2):
                outer_wall(lumen, plane, first_x, 0, 2 * side - 1, _LONGEST_PINHOLE, outline)
                smoothed[0, side] = outline[0, 0]
            if len(kin):
                cuts.seen[at], cuts.beside[at] = _drop_mouth(lumen, plane, kin, smoothed)
                cuts.contact[at] = 0.5 if cuts.beside[at] else 0.0
            x, count = (smoothed[0, 0] + smoothed[0, 1]) / 2, 2
            area = width = max(area, (smoothed[0, 1] - smoothed[0, 0]) * step)
        elif found:
            count = outer_wall(lumen, plane, first_x, first_y, 1, _LONGEST, outline)
            if count and len(kin):
                stride = min(max(int(_NARROWEST_MOUTH * finest / step), 2), count // 4 + 1)
                cuts.beside[at], cuts.contact[at] = neighbour_of(lumen, plane, outline, count, stride)
                if cuts.beside[at]:
                    span = int(_RIPPLE * finest / step)
                    count, cuts.seen[at] = mend(lumen, plane, kin, outline, count, span, is_open, smoothed)
            if not count:
                cuts.marks[at] = JUNCTION
                area = width = np.nan
            else:
                inside, x, y = area_and_centre(outline, count)
                enclosed = inside * step**2 + _rounded_off(basis, across, up, step, inside * step**2)
                smooth_outline(
                    outline, count, min(count // _FEWEST_POINTS, int(_RIPPLE * finest / step)), smoothed
                )
                if enclosed > area and count >= _FEWEST_POINTS:
                    area, scale = enclosed, math.sqrt(enclosed / abs(area_and_centre(smoothed, count)[0]))
                else:
                    x, y, count = 0.0, 0.0, 0
        elif len(kin) and vessel_at(lumen, plane, 0.0, 0.0):
            cuts.seen[at] = 0.0
        if count:
            _callipers(smoothed, count, lows, highs)
            cuts.marks[at], other_x, other_y = _mark(
                lumen, axis, shape, basis, plane, smoothed, count, lows, highs,
                centre, normal, across, step, max(radii[at] / 2, finest),
            )  # fmt: skip
            # Unlike a bubble or a mouth, another vessel is no part of this one.
            if scale and cuts.seen[at] == 1 and not math.isnan(other_x):
                hole = hole_around(lumen, plane, round(other_x), round(other_y), count, outline) * step**2
                area -= min(hole + _rounded_off(basis, across, up, step, hole), _MOST_HOLE * area)
            cuts.is_hollow[at] = cuts.seen[at] == 1 and excess(lumen, plane, x, y) <= 0
            if cuts.is_hollow[at] and not len(kin):  # A skeleton must stay inside its lumen.
                x, y = 0.0, 0.0
        cuts.areas[at] = area
        for way in range(DIRECTIONS):
            cuts.widths[at, way] = (highs[way] - lows[way]) * scale if scale else width
        for side in range(3):
            cuts.centroids[at, side] = centre[side] + step * (x * across[side] + y * up[side])


@helper
def _drop_mouth(lumen: Lumen, plane: Plane, kin: np.ndarray, walls: np.ndarray) -> tuple[float, int]:
    """In 2D, move a wall that is a mouth onto the other one, so that the section's centroid is that.

    Return the share of the two that is true wall, and a vessel that one touches, or 0.
    """
    left, right = vessel_at(lumen, plane, walls[0, 0], 0.0), vessel_at(lumen, plane, walls[0, 1], 0.0)
    left_open, right_open = opens_into(kin, plane.classes[0], left), opens_into(kin, plane.classes[0], right)
    if left_open == right_open:
        return 0.0 if left_open else 1.0, max(left, right)
    walls[0, 0] = walls[0, 1] = walls[0, 1] if left_open else walls[0, 0]
    return 0.5 if (walls[0, 0] > 0) == left_open else 0.0, max(left, right)


@helper
def _rounded_off(basis: np.ndarray, across: Vector, up: Vector, step: float, area: float) -> float:
    """Return the area that interpolation and the polygon's chords take off a closed outline.

    Blur of variance v moves a wall inwards by v / 2 times its curvature, which adds up to a full turn.
    Linear interpolation has a variance of a sixth of the voxel's side squared.
    """
    a, b = _mapped(basis, across, 1.0), _mapped(basis, up, 1.0)
    variance = math.sqrt(_dot(a, a) * _dot(b, b) - _dot(a, b) ** 2) / 6
    return min(math.pi * (variance + step**2 / 8), _MOST_ROUNDING * area)


@helper
def _callipers(outline: np.ndarray, count: int, lows: np.ndarray, highs: np.ndarray) -> None:
    for way in range(DIRECTIONS):
        lows[way], highs[way] = np.inf, -np.inf
    for at in range(count):
        x, y = np.float32(outline[0, at]), np.float32(outline[1, at])
        for way in range(DIRECTIONS):
            reach = x * _COSINES[way] + y * _SINES[way]
            lows[way] = reach if reach < lows[way] else lows[way]
            highs[way] = reach if reach > highs[way] else highs[way]


@helper
def _mark(
    lumen: Lumen,
    axis: Axis,
    shape: np.ndarray,
    basis: np.ndarray,
    plane: Plane,
    outline: np.ndarray,
    count: int,
    lows: np.ndarray,
    highs: np.ndarray,
    centre: Vector,
    normal: Vector,
    across: Vector,
    step: float,
    own: float,
) -> tuple[int, float, float]:
    """Tell what a section cuts. The axis within `own` mm of its centre is its own.

    Also return where on the lattice the axis of another class passes between its callipers, or NaN.
    """
    stranger_x, stranger_y = np.nan, np.nan
    (top, bottom), (left, right), (front, back) = (
        _span(plane, outline, count, 0),
        _span(plane, outline, count, 1),
        _span(plane, outline, count, 2),
    )
    box, up, sides = lumen.box, _cross(normal, across), _mapped(basis, normal, 0.5)
    thickness = abs(sides[0]) + abs(sides[1]) + abs(sides[2])
    first, last = max(math.floor(left) - 1, box[0, 1]), min(math.ceil(right) + 1, box[1, 1] - 1)
    for i in range(max(math.floor(top) - 1, box[0, 0]), min(math.ceil(bottom) + 2, box[1, 0])):
        for row in range(axis.rows[row_of(box, i, first)], axis.rows[row_of(box, i, last) + 1]):
            place, value = _row(axis.positions, row), axis.classes[row]
            offset = (place[0] - centre[0], place[1] - centre[1], place[2] - centre[2])
            if abs(_dot(offset, normal)) > thickness:
                continue
            x, y = _dot(offset, across) / step, _dot(offset, up) / step
            if x * x + y * y > (own / step) ** 2:
                within = True
                for way in range(DIRECTIONS):
                    within &= lows[way] - _SLACK <= x * _COSINES[way] + y * _SINES[way] <= highs[way] + _SLACK
                if within and value in plane.classes:
                    return JUNCTION, np.nan, np.nan
                if within:
                    stranger_x, stranger_y = x, y
    # The wall lies half a voxel beyond the last voxel centre where a vessel touches a face.
    beyond = max(-left, -front, right + 1 - shape[1], back + 1 - shape[2])
    beyond = max(beyond, -top, bottom + 1 - shape[0]) if shape[0] else beyond
    return END if beyond > _AT_FACE else CLEAR, stranger_x, stranger_y


@helper
def _span(plane: Plane, outline: np.ndarray, count: int, axis: int) -> tuple[float, float]:
    low, high = np.inf, -np.inf
    for at in range(count):
        index = index_at(plane, outline[0, at], outline[1, at], axis)
        low, high = min(low, index), max(high, index)
    return low, high
