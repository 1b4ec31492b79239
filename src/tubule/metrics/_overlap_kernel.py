"""Set operations on runs."""

import numpy as np

from tubule._kernels.jit import kernel
from tubule._kernels.runs import row_of


@kernel
def intersect(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a row `(run of first, run of second, shared voxels)` for each two runs that overlap."""
    shared = np.empty((len(first) + len(second), 3), np.int32)
    one = other = count = np.uint64(0)
    while one < len(first) and other < len(second):
        row = np.int64(first[one, 0]) << 32 | first[one, 1]
        other_row = np.int64(second[other, 0]) << 32 | second[other, 1]
        stop, other_stop = first[one, 3], second[other, 3]
        length = min(stop, other_stop) - max(first[one, 2], second[other, 2])
        shared[count, 0], shared[count, 1], shared[count, 2] = one, other, length
        level = row == other_row
        count += np.uint64(level & (length > 0))
        one += np.uint64((row < other_row) | level & (stop <= other_stop))
        other += np.uint64((row > other_row) | level & (stop >= other_stop))
    return shared[:count]


@kernel
def complement(runs: np.ndarray, rows: np.ndarray, box: np.ndarray, planar: bool) -> np.ndarray:
    """Return the background runs of the bounding box grown by one voxel; within its plane if `planar`."""
    gaps = np.empty((len(runs) + len(rows), 4), np.int32)
    count = 0
    for i in range(box[0, 0] - 1 + planar, box[1, 0] + 1 - planar):
        for j in range(box[0, 1] - 1, box[1, 1] + 1):
            row, start = row_of(box, i, j), box[0, 2] - 1
            for run in range(rows[row], rows[row + 1]):
                gaps[count, 0], gaps[count, 1], gaps[count, 2], gaps[count, 3] = i, j, start, runs[run, 2]
                count += start < runs[run, 2]
                start = runs[run, 3]
            gaps[count, 0], gaps[count, 1], gaps[count, 2], gaps[count, 3] = i, j, start, box[1, 2] + 1
            count += 1
    return gaps[:count]
