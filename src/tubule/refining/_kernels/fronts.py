"""Searches over the voxels of a foreground, through its tables of neighbours."""

import heapq

import numpy as np

from tubule._kernels.intrinsics import lowest_bit
from tubule._kernels.jit import kernel
from tubule._kernels.neighbours import AROUND, FORWARD, distance_between, neighbour


@kernel
def borders(present: np.ndarray, middle: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the groups of each two neighbouring voxels that lie in different ones, as (E, 2)."""
    found = [np.int64(0) for _ in range(0)]
    for voxel in range(len(groups)):
        bits = present[voxel] & FORWARD
        while bits:
            other = neighbour(present, middle, voxel, lowest_bit(bits))
            bits &= bits - 1
            if groups[other] != groups[voxel]:
                found.append(np.int64(groups[voxel]))
                found.append(np.int64(groups[other]))
    return np.array(found).reshape(-1, 2)


@kernel
def meeting_fronts(
    voxels: np.ndarray,
    present: np.ndarray,
    middle: np.ndarray,
    spacing: np.ndarray,
    pieces: np.ndarray,
    tolls: np.ndarray,
    limit: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Grow all pieces into the voxels of piece -1, paying their toll for each mm, up to a `limit`.

    Return each voxel's piece, cost and predecessor, and the (E, 2) neighbours at which two pieces meet.
    """
    reached, costs, ways = pieces.copy(), np.where(pieces < 0, np.inf, 0.0), np.full(len(pieces), -1)
    front = [(0.0, voxel) for voxel in range(len(pieces)) if pieces[voxel] >= 0]
    meetings, done = [np.int64(0) for _ in range(0)], np.zeros(len(pieces), np.bool_)
    while front:
        cost, voxel = heapq.heappop(front)
        if done[voxel]:
            continue
        done[voxel], bits = True, present[voxel] & AROUND
        while bits:
            other = np.int64(neighbour(present, middle, voxel, lowest_bit(bits)))
            bits &= bits - 1
            if done[other]:
                if reached[other] != reached[voxel] and cost > 0:
                    meetings.append(voxel)
                    meetings.append(other)
            elif pieces[other] < 0:
                offer = cost + tolls[other] * distance_between(voxels, voxel, other, spacing)
                if offer < min(costs[other], limit):
                    reached[other], costs[other], ways[other] = reached[voxel], offer, voxel
                    heapq.heappush(front, (offer, other))  # type: ignore[misc]
    return reached, costs, ways, np.array(meetings).reshape(-1, 2)
