"""Cut across a vessel to find its middle, which depths cannot show in an oval, at an end or on thick slices."""

from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, routine
from tubule._kernels.neighbours import CENTRE, STRIDES
from tubule.skeleton._kernels.space import FEATURE, Space, Vector, dot3, moved, offset

FLATTEST = 6.0
"""A section reaches at most this many depths from a voxel on its ridge. A cut that goes on is along a vessel."""


class Chains(NamedTuple):
    """A skeleton being redrawn, in tables over all foreground voxels."""

    numbers: np.ndarray
    """The chain that runs through a voxel, or -1."""
    seen: np.ndarray
    """All 0 between uses. One spare item follows."""
    queue: np.ndarray
    path: np.ndarray
    """Room for a new stretch."""


class Slab(NamedTuple):
    """What a cut finds. `area` is 0 if that is no cross-section of one vessel."""

    shift: Vector
    """From the voxel that was cut through to the centroid, at right angles to the heading."""
    area: float
    reach: float
    """The greatest distance from the centroid."""


@routine
def cut(space: Space, chains: Chains, chain: int, start: int, heading: Vector, reach: float) -> Slab:
    """Flood the thinnest slab through `start`, across the unit vector `heading`, that holds together by faces.

    `reach` is that of the sections nearby, or 0. Close to an end, the depth says nothing of it.
    """
    queue, seen, spacing = chains.queue, chains.seen, space.spacing
    rises = (heading[0] * spacing[0], heading[1] * spacing[1], heading[2] * spacing[2])
    thickness = abs(rises[0]) + abs(rises[1]) + abs(rises[2])
    limit = (max(FLATTEST * space.depths[start], 2 * reach) + FEATURE) ** 2
    spare = np.uint32(len(space.links))
    queue[0], seen[start] = start, 1
    taken, count, total, alone = 0, 1, (0.0, 0.0, 0.0), True
    while taken < count and alone:
        voxel = np.uint32(queue[taken])
        taken += 1
        place, links = offset(space, start, voxel), space.links[voxel]
        total, height = moved(total, place, 1.0), dot3(place, heading)
        alone = ((chains.numbers[voxel] < 0) | (chains.numbers[voxel] == chain)) & (
            dot3(place, place) < limit
        )
        for axis, rise, step in (
            (0, rises[0], STRIDES[0]),
            (1, rises[1], STRIDES[1]),
            (2, rises[2], STRIDES[2]),
        ):
            for side in (-1, 1):
                bit = CENTRE + side * step
                other = np.uint32(voxel + side if axis == 2 else space.middle[voxel, bit // 3])
                other = other if links >> bit & 1 else voxel
                takes = (seen[other] == 0) & (2 * abs(height + side * rise) <= thickness)
                # A voxel that is not taken writes to the spare item instead, which spares a branch.
                seen[other if takes else spare], queue[np.uint64(count)] = 1, other
                count += takes
    shift, squared_reach = _across(moved((0.0, 0.0, 0.0), total, 1 / taken), heading), 0.0
    for member in queue[:count]:
        seen[member] = 0
        place = moved(_across(offset(space, start, member), heading), shift, -1.0)
        squared_reach = max(squared_reach, dot3(place, place))
    return Slab(shift, alone * count / thickness, np.sqrt(squared_reach))


@helper
def _across(vector: Vector, heading: Vector) -> Vector:
    return moved(vector, heading, -dot3(vector, heading))
