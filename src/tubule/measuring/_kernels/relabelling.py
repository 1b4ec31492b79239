"""Give the voxels of a map new classes, one by one."""

import numpy as np

from tubule._kernels.jit import kernel


@kernel
def split_runs(runs: np.ndarray, classes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the runs and values of a map whose voxels, in order, have these `classes`."""
    most = len(runs)
    for voxel in range(1, len(classes)):
        most += classes[voxel] != classes[voxel - 1]
    parts, values = np.empty((most, 4), np.int32), np.empty(most, np.int64)
    count, voxel = 0, 0
    for run in range(len(runs)):
        for k in range(runs[run, 2], runs[run, 3]):
            if k == runs[run, 2] or classes[voxel] != classes[voxel - 1]:
                parts[count, 0], parts[count, 1], parts[count, 2] = runs[run, 0], runs[run, 1], k
                values[count] = classes[voxel]
                count += 1
            parts[count - 1, 3] = k + 1
            voxel += 1
    return parts[:count], values[:count]
