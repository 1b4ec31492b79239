"""Share a vessel's voxels out among the rows of its skeleton."""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, wide
from tubule._kernels.jit import kernel
from tubule._kernels.neighbours import AROUND, distance_between, neighbour


@kernel
def share_out(
    voxels: np.ndarray,
    labels: np.ndarray,
    present: np.ndarray,
    middle: np.ndarray,
    spacing: np.ndarray,
    seeds: np.ndarray,
    radii: np.ndarray,
) -> np.ndarray:
    """Return for each voxel the seed whose ball it lies deepest in or nearest to; -1 if none reaches it.

    Seeds are voxel numbers. They keep their own voxel, and spread within their class. The nearest seed would not
    do: a thin side branch would take a wedge out of its trunk.
    """
    count = len(voxels)
    owners, beyond = np.full(count, -1, np.int32), np.full(count, np.inf, np.float32)
    queue, queued = np.empty(count + 1, np.int32), np.zeros(count, np.bool_)
    for seed in range(len(seeds)):
        owners[seeds[seed]], beyond[seeds[seed]] = seed, -np.inf
        queue[seed], queued[seeds[seed]] = seeds[seed], True
    front, back = 0, len(seeds)
    while front != back:
        voxel = queue[front]
        front, queued[voxel] = (front + 1) * (front < count), False
        seed, bits = owners[voxel], wide(present[voxel]) & AROUND
        while bits:
            other = neighbour(present, middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            if owners[other] == seed or labels[other] != labels[voxel]:
                continue
            offered = np.float32(distance_between(voxels, other, seeds[seed], spacing) - radii[seed])
            if offered < beyond[other]:
                owners[other], beyond[other] = seed, offered
                if not queued[other]:
                    queue[back], queued[other] = other, True
                    back = (back + 1) * (back < count)
    return owners
