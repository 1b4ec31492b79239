"""Let each voxel slide along its branch to the nearest point of the centreline."""

import numpy as np

from tubule._kernels.jit import helper, kernel


@kernel
def slide_to_nearest(
    positions: np.ndarray, owners: np.ndarray, points: np.ndarray, onward: np.ndarray
) -> np.ndarray:
    """Return new `owners`. `onward` is (2, N): each row's neighbour either way along its branch, or -1."""
    nearest = owners.copy()
    for voxel in range(len(owners)):
        least = _squared_distance(positions, voxel, points, owners[voxel])
        for way in range(2):
            row = onward[way, nearest[voxel]]
            while row >= 0:
                squared = _squared_distance(positions, voxel, points, row)
                if squared >= least:
                    break
                nearest[voxel], least = row, squared
                row = onward[way, row]
    return nearest


@helper
def _squared_distance(positions: np.ndarray, voxel: int, points: np.ndarray, row: int) -> float:
    squared = 0.0
    for axis in range(3):
        squared += (positions[voxel, axis] - points[row, axis]) ** 2
    return squared
