"""Marching cubes over runs. Only two planes of the bounding box are ever dense."""

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule._kernels.runs import row_of


@helper
def _paint(runs: np.ndarray, rows: np.ndarray, box: np.ndarray, i: int, plane: np.ndarray, fill: int) -> None:
    for run in range(rows[row_of(box, i, box[0, 1])], rows[row_of(box, i, box[1, 1])]):
        for k in range(runs[run, 2], runs[run, 3]):
            plane[runs[run, 1] - box[0, 1] + 1, k - box[0, 2] + 1] = fill


@kernel
def crossed_cubes(runs: np.ndarray, rows: np.ndarray, box: np.ndarray, cubes: np.ndarray) -> int:
    """Count the cubes with both filled and empty corners. As far as there is room, list them in `cubes`.

    Each row gets the cube's lowest corner, counted from one voxel before the box, and its pattern.
    """
    height, width = box[1, 1] - box[0, 1] + 2, box[1, 2] - box[0, 2] + 2
    below, above = np.zeros((height, width), np.uint8), np.zeros((height, width), np.uint8)
    seen_in_row = np.full(width, -1)
    count = 0
    for i in range(box[0, 0] - 1, box[1, 0]):
        _paint(runs, rows, box, i + 1, above, 1)
        for j in range(height - 1):
            row = row_of(box, i, box[0, 1] + j - 1)
            for pair in (row, row + height):  # The two rows of a plane have their runs in one stretch.
                for run in range(rows[pair], rows[pair + 2]):
                    for k in range(runs[run, 2] - box[0, 2], runs[run, 3] - box[0, 2] + 1):
                        if seen_in_row[k] == row:
                            continue
                        seen_in_row[k] = row
                        pattern = 0
                        for corner in range(4):
                            at = j + (corner >> 1), k + (corner & 1)
                            pattern |= (below[at] | above[at] << 4) << corner
                        if pattern == 255:
                            continue
                        if count < len(cubes):
                            cubes[count, 0], cubes[count, 1] = i - box[0, 0] + 1, j
                            cubes[count, 2], cubes[count, 3] = k, pattern
                        count += 1
        _paint(runs, rows, box, i, below, 0)
        below, above = above, below
    return count


@kernel
def triangulate(
    cubes: np.ndarray,
    box: np.ndarray,
    edges: np.ndarray,
    bounds: np.ndarray,
    table: np.ndarray,
    shortfall: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Put a point on each face between a filled and an empty voxel, and join the points by the `CubeTable`.

    Returns each point's filled voxel, as the cubes count them, and its step to the empty one; the triangles;
    and the volume that they lack around each point.
    """
    point_count = triangle_count = 0
    for pattern in cubes[:, 3]:
        triangle_count += bounds[pattern + 1] - bounds[pattern]
        for neighbour in (1, 2, 4):  # Each edge belongs to the cube whose lowest corner it leaves.
            point_count += (pattern ^ pattern >> neighbour) & 1
    voxels, steps = np.empty((point_count, 3), np.int32), np.zeros((point_count, 3), np.int8)
    triangles, lacking = np.empty((triangle_count, 3), np.uint32), np.zeros(point_count, np.float32)
    height, width = box[1, 1] - box[0, 1] + 2, box[1, 2] - box[0, 2] + 2
    # A slot counts only if its point names it back. So the slots need no clearing, and unused ones no memory.
    point_on, edge_of = np.empty((2, height, width, 3), np.int32), np.empty(point_count, np.int64)
    point_count = triangle_count = 0
    for cube in range(len(cubes)):
        pattern = cubes[cube, 3]
        for entry in range(bounds[pattern], bounds[pattern + 1]):
            for corner in range(3):
                edge = table[entry, corner]
                di, dj, dk, axis = edges[edge, 0], edges[edge, 1], edges[edge, 2], edges[edge, 3]
                i, j, k = cubes[cube, 0] + di, cubes[cube, 1] + dj, cubes[cube, 2] + dk
                point, key = point_on[i & 1, j, k, axis], ((i * height + j) * width + k) * 3 + axis
                if not (0 <= point < point_count and edge_of[point] == key):
                    point = point_count
                    point_count += 1
                    point_on[i & 1, j, k, axis], edge_of[point] = point, key
                    voxels[point, 0], voxels[point, 1], voxels[point, 2] = i, j, k
                    if pattern >> (4 * di + 2 * dj + dk) & 1:
                        steps[point, axis] = 1
                    else:
                        voxels[point, axis] += 1
                        steps[point, axis] = -1
                triangles[triangle_count, corner] = point
                lacking[point] += shortfall[pattern]
            triangle_count += 1
    return voxels, steps, triangles, lacking
