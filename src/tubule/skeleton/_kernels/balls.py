"""Climb from a voxel to the centre of an inscribed ball."""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import kernel, routine
from tubule._kernels.neighbours import AROUND, neighbour
from tubule.skeleton._kernels.space import Space, gap

_INSIDE = 0.6
"""Where depth rises faster than this, a ball lies all but inside the next. Along a tube it hardly rises."""

_NARROWING = 0.45
"""An axis goes on while depth falls slower than this: more than the grid's noise, and less than in an end."""


@kernel
def balls_holding(space: Space, starts: np.ndarray) -> np.ndarray:
    """Return `ball_holding` for each of some voxels."""
    balls = np.empty_like(starts)
    for at in range(len(starts)):
        balls[at] = ball_holding(space, wide(starts[at]))
    return balls


@routine
def ball_holding(space: Space, start: int) -> int:
    """Climb the depths for as long as each ball lies inside the next."""
    voxel, best = -1, start
    while best != voxel:
        voxel, steepest = best, _INSIDE
        bits = wide(space.links[voxel]) & AROUND
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            slope = (space.depths[other] - space.depths[voxel]) / gap(space, voxel, other)
            if slope > steepest:
                best, steepest = other, slope
    return best


@routine
def farthest_ball(space: Space, owners: np.ndarray, start: int, behind: int) -> int:
    """Follow the axis from a ball away from the voxel `behind` it, up to its end or to what others own."""
    voxel, best = -1, start
    while best != voxel:
        voxel, most = best, space.depths[best] + _NARROWING * gap(space, behind, best)
        bits = wide(space.links[voxel]) & AROUND
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            merit = space.depths[other] + _NARROWING * gap(space, behind, other)
            if merit > most and (owners[other] < 0 or owners[voxel] >= 0) and owners[other] != other:
                best, most = other, merit
    return best
