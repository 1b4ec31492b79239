"""Find the skeleton voxel that a point lies nearest to, or that a side branch points at."""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import helper, routine
from tubule._kernels.neighbours import CENTRE, neighbour
from tubule.skeleton._kernels.space import FEATURE, Sketch, Space, finest, gap

Ray = tuple[tuple[float, float, float], tuple[float, float, float]]
"""A point and a direction, in voxels."""

NO_RAY = ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0))

_ALONG = 0.95
"""The share of the distance along a ray that is forgiven. The rest stops a ray along the skeleton."""

_PRIOR = 3.0
"""Weight of the guess that a branch points at its parent: as much as a fit to three or four voxels."""


@routine
def fit_ray(space: Space, path: np.ndarray, parent: int) -> Ray:
    """Fit a straight axis to a path that leads towards `parent`; a short one is taken to point at it."""
    i = _fit_line(space, path, parent, 0)
    j = _fit_line(space, path, parent, 1)
    k = _fit_line(space, path, parent, 2)
    return (i[0], j[0], k[0]), (i[1], j[1], k[1])


@helper
def _fit_line(space: Space, path: np.ndarray, parent: int, axis: int) -> tuple[float, float]:
    """Return the mean of one coordinate, relative to the path's end, and its slope per step."""
    voxels, origin = space.voxels, space.voxels[path[-1], axis]
    mean, spread = 0.0, _PRIOR
    slope = _PRIOR * (voxels[parent, axis] - origin) / max(gap(space, parent, path[-1]), 1.0)
    for at in range(len(path)):
        # The depths around a voxel tell where between voxel centres the ridge runs.
        weight, moment = 0.0, 0.0
        bits = wide(space.links[path[at]])
        while bits:
            other = neighbour(space.present, space.middle, path[at], lowest_bit(bits))
            bits &= bits - 1
            weight += space.depths[other] ** 2
            moment += space.depths[other] ** 2 * (voxels[other, axis] - origin)
        along = at - (len(path) - 1) / 2
        mean, slope, spread = mean + moment / weight, slope + along * moment / weight, spread + along**2
    return mean / len(path), slope / spread


@routine
def slide(space: Space, sketch: Sketch, start: int, point: int, ray: Ray) -> int:
    """Walk along the skeleton from `start` while that comes closer to a ray placed relative to `point`."""
    voxel, best, least = -1, start, _miss(space, start, point, ray)
    while best != voxel:
        voxel = best
        bits = wide(sketch.joins[voxel])
        while bits:
            other = neighbour(space.present, space.middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            miss = _miss(space, other, point, ray)
            if miss < least:
                best, least = other, miss
    return voxel


@routine
def nearest_to(space: Space, sketch: Sketch, start: int, point: int) -> int:
    """`slide` towards `point`, and on over the stairs and hooks that lead away from it for less than a radius."""
    voxel, best = -1, start
    while best != voxel:
        voxel = best = slide(space, sketch, best, point, NO_RAY)
        bits = wide(sketch.joins[voxel])
        while bits:
            at, way = voxel, lowest_bit(bits)
            bits &= bits - 1
            for _ in range(int((space.depths[voxel] + FEATURE) / finest(space))):
                at = neighbour(space.present, space.middle, at, way)
                if gap(space, at, point) < gap(space, best, point):
                    best = at
                onward = sketch.joins[at] & ~(1 << (2 * CENTRE - way))
                if not onward:
                    break
                way = lowest_bit(wide(onward))
    return best


@helper
def _miss(space: Space, voxel: int, point: int, ray: Ray) -> float:
    squared, ahead, norm = 0.0, 0.0, 0.0
    for axis in range(3):
        offset = (space.voxels[voxel, axis] - space.voxels[point, axis] - ray[0][axis]) * space.spacing[axis]
        heading = ray[1][axis] * space.spacing[axis]
        squared, ahead, norm = squared + offset**2, ahead + offset * heading, norm + heading**2
    return squared - _ALONG * ahead**2 / norm if ahead > 0 else squared
