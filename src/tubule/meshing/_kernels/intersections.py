"""Find the triangles of a mesh that cut through each other. Points are in voxels, and none is below -2."""

import numpy as np

from tubule._kernels.jit import helper, kernel, routine

_BIN = 2.0
"""In voxels. A triangle then lies in about three bins."""

_SAME_SIDE = 0.2
"""Triangles whose normals all have this cosine with their mean are one sheet, which cannot cut itself."""

_TOUCH = 1e-7
"""Six times the volume below which four points count as lying in a plane."""


@helper
def _span(points: np.ndarray, triangles: np.ndarray, triangle: int, axis: int) -> tuple[float, float]:
    a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
    values = points[a, axis], points[b, axis], points[c, axis]
    return min(values), max(values)


@helper
def _bins(points: np.ndarray, triangles: np.ndarray, triangle: int, axis: int) -> range:
    low, high = _span(points, triangles, triangle, axis)
    return range(int(low / _BIN + 1), int(high / _BIN + 1) + 1)


@kernel
def bin_triangles(points: np.ndarray, triangles: np.ndarray, entries: np.ndarray) -> int:
    """Count the bins that each triangle reaches. Where there is room, list each as `bin << 32 | triangle`."""
    count = 0
    for triangle in range(len(triangles)):
        for i in _bins(points, triangles, triangle, 0):
            for j in _bins(points, triangles, triangle, 1):
                for k in _bins(points, triangles, triangle, 2):
                    if count < len(entries):  # Far bins may share a number, which costs only time.
                        entries[count] = (((i * 1021 + j) * 1021 + k) & 0x7FFFFFFF) << 32 | triangle
                    count += 1
    return count


@helper
def _normal(points: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float]:
    ux, uy, uz = points[b, 0] - points[a, 0], points[b, 1] - points[a, 1], points[b, 2] - points[a, 2]
    vx, vy, vz = points[c, 0] - points[a, 0], points[c, 1] - points[a, 1], points[c, 2] - points[a, 2]
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx


@helper
def _height(points: np.ndarray, a: int, b: int, c: int, d: int) -> float:
    x, y, z = _normal(points, a, b, c)
    return (
        x * (points[d, 0] - points[a, 0])
        + y * (points[d, 1] - points[a, 1])
        + z * (points[d, 2] - points[a, 2])
    )


@routine
def _pierces(points: np.ndarray, triangles: np.ndarray, one: int, other: int) -> bool:
    """Tell whether an edge of one triangle passes through the other."""
    a, b, c = triangles[other, 0], triangles[other, 1], triangles[other, 2]
    for corner in range(3):
        start, end = triangles[one, corner], triangles[one, (corner + 1) % 3]
        if start in (a, b, c) or end in (a, b, c):
            continue
        before, after = _height(points, a, b, c, start), _height(points, a, b, c, end)
        if min(before, after) < -_TOUCH and max(before, after) > _TOUCH:
            turn = _height(points, start, end, a, b)
            if turn * _height(points, start, end, b, c) > 0 and turn * _height(points, start, end, c, a) > 0:
                return True
    return False


@helper
def _is_one_sheet(normals: np.ndarray, members: np.ndarray) -> bool:
    x = y = z = 0.0
    for triangle in members:
        x, y, z = x + normals[triangle, 0], y + normals[triangle, 1], z + normals[triangle, 2]
    least = _SAME_SIDE * np.sqrt(x * x + y * y + z * z)
    for triangle in members:
        if not x * normals[triangle, 0] + y * normals[triangle, 1] + z * normals[triangle, 2] > least:
            return False
    return True


@helper
def _boxes_meet(boxes: np.ndarray, one: int, other: int) -> bool:
    meet = True
    for axis in range(3):
        meet &= (boxes[one, axis] < boxes[other, 3 + axis]) & (boxes[other, axis] < boxes[one, 3 + axis])
    return meet


@kernel
def crossing_corners(
    points: np.ndarray, triangles: np.ndarray, entries: np.ndarray, suspects: np.ndarray
) -> np.ndarray:
    """Flag the corners of triangles that cross, in the bins of sorted `entries` that hold a suspect point."""
    normals, boxes = np.empty((len(triangles), 3), np.float32), np.empty((len(triangles), 6), np.float32)
    is_suspect = np.empty(len(triangles), np.bool_)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        is_suspect[triangle] = suspects[a] | suspects[b] | suspects[c]
        x, y, z = _normal(points, a, b, c)
        size = np.sqrt(x * x + y * y + z * z)
        normals[triangle, 0], normals[triangle, 1], normals[triangle, 2] = x / size, y / size, z / size
        for axis in range(3):
            boxes[triangle, axis], boxes[triangle, 3 + axis] = _span(points, triangles, triangle, axis)
    flags, members = np.zeros(len(points), np.bool_), entries.astype(np.uint32)
    stop = 0
    while stop < len(entries):
        start, has_suspect = stop, False
        while stop < len(entries) and entries[stop] >> 32 == entries[start] >> 32:
            has_suspect |= is_suspect[members[stop]]
            stop += 1
        if not has_suspect or _is_one_sheet(normals, members[start:stop]):
            continue
        for first in range(start, stop):
            for second in range(first + 1, stop):
                one, other = members[first], members[second]
                if _boxes_meet(boxes, one, other) and (
                    _pierces(points, triangles, one, other) or _pierces(points, triangles, other, one)
                ):
                    for corner in range(3):
                        flags[triangles[one, corner]] = flags[triangles[other, corner]] = True
    return flags
