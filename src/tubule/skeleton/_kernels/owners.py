"""Give each voxel to the skeleton voxel whose ball reaches it first."""

import numpy as np

from tubule._kernels.intrinsics import prefetch, wide
from tubule._kernels.jit import helper, kernel, routine
from tubule._kernels.neighbours import CENTRE, STRIDES, prefetch_rows
from tubule.skeleton._kernels.space import Sketch, Space

MARGIN = 1.0
"""A skeleton voxel owns what lies this far beyond its inscribed ball."""

_AHEAD = 8
"""How far along the queue a voxel is fetched into the cache."""


@routine
def claim(space: Space, sketch: Sketch, count: int) -> None:
    """Give the unowned voxels in the balls of the new skeleton voxels `queue[:count]` to the nearest of them."""
    owners, queue = sketch.owners, sketch.queue
    for voxel in queue[:count]:
        owners[voxel] = voxel
    taken, spare = 0, np.uint32(len(space.links))
    while taken < count:
        voxel = np.uint32(queue[taken])
        taken += 1
        coming = wide(queue[min(taken + _AHEAD, count - 1)])
        prefetch_rows(space.middle, coming)
        prefetch(space.links, coming)
        prefetch(space.voxels, 3 * coming)
        owner = np.uint32(owners[voxel])
        reach = (space.depths[owner] + MARGIN) ** 2
        # A face neighbour lies one known step on, so its own position need not be fetched.
        i = _offset(space, owner, voxel, 0)
        j = _offset(space, owner, voxel, 1)
        k = _offset(space, owner, voxel, 2)
        room = reach - i * i - j * j - k * k
        links = space.links[voxel]
        for axis, offset, step in ((0, i, STRIDES[0]), (1, j, STRIDES[1]), (2, k, STRIDES[2])):
            for side in (-1, 1):
                bit, size = CENTRE + side * step, space.spacing[axis]
                other = np.uint32(voxel + side if axis == 2 else space.middle[voxel, bit // 3])
                other = other if links >> bit & 1 else voxel
                takes = (owners[other] < 0) & (size * (size + 2 * side * offset) <= room)
                # A voxel that is not taken writes to the spare item instead, which spares a branch.
                other = other if takes else spare
                owners[other], sketch.ways[other], queue[np.uint64(count)] = owner, voxel, other
                count += takes


@helper
def _offset(space: Space, start: int, end: int, axis: int) -> float:
    return (space.voxels[end, axis] - space.voxels[start, axis]) * space.spacing[axis]


@kernel
def inherit_owners(sketch: Sketch, parents: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Return every voxel's owner, giving an unowned one that of its predecessor; -1 in a pinhole."""
    owners = sketch.owners[:-1].copy()
    for voxel in order:
        if owners[voxel] < 0:
            owners[voxel] = owners[parents[voxel]]
    return owners
