"""Radii to the wall, from depths, which run from one voxel's centre to that of a voxel outside."""

import numpy as np

from tubule._kernels.intrinsics import prefetch, wide
from tubule._kernels.jit import helper, kernel
from tubule._kernels.neighbours import CENTRE, prefetch_rows

_STEPS = (9, 3, 1)
"""From the centre bit to that of the face neighbour along each axis."""

_AHEAD = 4
"""How many voxels ahead the tables are fetched into the cache."""

_STEEP = 0.65
"""Where depth rises faster than this, a ball lies inside the next one. On a diagonal, an axis shows 0.71."""

_EQUAL = 1.1
"""An axis is as fine as the finest up to this factor."""

_WALL_GAP = (0.3, 0.1)
"""How many voxels beyond an oblique wall the nearest centre lies, in 2D and 3D: the mean on digital tubes."""


@kernel
def radii_to_wall(
    middle: np.ndarray,
    lumen: np.ndarray,
    depths: np.ndarray,
    spacing: np.ndarray,
    numbers: np.ndarray,
) -> np.ndarray:
    """Return the radius of the largest ball that is centred in or beside each voxel. `spacing` has 2 or 3 values.

    `lumen` has the steps into pinholes too, which are no wall.
    """
    radii, finest, first_axis = np.empty(len(numbers)), spacing.min(), 3 - len(spacing)
    for row in range(len(numbers)):
        coming = wide(numbers[min(row + _AHEAD, len(numbers) - 1)])
        prefetch_rows(middle, coming)
        prefetch(lumen, coming)
        prefetch(depths, coming)
        voxel = _ball_around(middle, lumen, depths, spacing, wide(numbers[row]))
        depth, squared_gain, slice_gain = float(depths[voxel]), 0.0, 0.0
        fine, thick, doubt = np.inf, np.inf, 0.0
        for axis in range(first_axis, 3):
            size, step = spacing[axis - first_axis], _STEPS[axis]
            limit = int(2 * depth / size) + 3
            back, near_back, far_back = _ray(middle, lumen, depths, voxel, -step, limit)
            on, near_on, far_on = _ray(middle, lumen, depths, voxel, step, limit)
            # Depths fall to both sides of the axis, so their slopes tell how high the ridge between two voxels is.
            low, high = min(near_back, near_on), max(near_back, near_on)
            fall = min(depth - low, high - (far_on if near_on > near_back else far_back))
            gain = max(0.0, (high - depth + fall) / 2)
            if depth < size:  # The nearest wall is within the slice.
                gain = min(gain, np.sqrt(depth**2 + size**2 / 4) - depth)
            squared_gain, slice_gain = squared_gain + gain**2, slice_gain + gain * (1 - finest / size)
            # A wall along the grid lies half a voxel before the first centre outside. An open face is none.
            half = (back + on - 1) * size / 2 if min(back, on) * size > depth - finest / 2 else np.inf
            if size < _EQUAL * finest:
                fine = min(fine, half)
            elif half < thick:
                thick, doubt = half, (size - finest) / 2
        # Across thick slices the wall may lie further out. A round vessel's width tells by how much.
        thick += min(doubt, max(0.0, 2 * doubt + thick - fine)) if doubt else 0.0
        peak = depth + np.sqrt(squared_gain) - _WALL_GAP[1 - first_axis] * finest
        radii[row] = min(peak, fine + slice_gain, thick)
    return radii


@helper
def _beside(middle: np.ndarray, voxel: int, step: int) -> int:
    return (
        voxel + step
        if abs(step) == 1
        else wide(middle[np.uint64(voxel), np.uint64(CENTRE + step) // np.uint64(3)])
    )


@helper
def _ray(
    middle: np.ndarray, lumen: np.ndarray, depths: np.ndarray, voxel: int, step: int, limit: int
) -> tuple[int, float, float]:
    """Return the steps to the first voxel outside, up to `limit`, and the depths at the first two."""
    steps, first, second = 1, 0.0, 0.0
    while steps < limit and lumen[np.uint64(voxel)] >> (CENTRE + step) & 1:
        voxel = _beside(middle, voxel, step)
        if steps == 1:
            first = depths[np.uint64(voxel)]
        elif steps == 2:
            second = depths[np.uint64(voxel)]
        steps += 1
    return steps, first, second


@helper
def _ball_around(
    middle: np.ndarray,
    lumen: np.ndarray,
    depths: np.ndarray,
    spacing: np.ndarray,
    voxel: int,
) -> int:
    """Return the centre of the ball that holds `voxel`'s, if only the grid kept the path from it."""
    best, near, walked, thickest = voxel, voxel, 0.0, 0.0
    while True:
        steepest, length = _STEEP, 0.0
        for axis in range(3 - len(spacing), 3):
            size = spacing[axis - 3]
            thickest = max(thickest, size)
            for step in (-_STEPS[axis], _STEPS[axis]):
                other = _beside(middle, voxel, step) if lumen[voxel] >> (CENTRE + step) & 1 else voxel
                slope = (depths[np.uint64(other)] - depths[np.uint64(voxel)]) / size
                if slope > steepest:
                    steepest, best, length = slope, other, size
        if best == voxel:
            return near
        voxel, walked = best, walked + length
        near = voxel if walked <= thickest else near
