"""The steps of smoothing a closed mesh. They run over triangles, as loops over rings of points branch too much."""

import numpy as np

from tubule._kernels.jit import helper, kernel

Vector = tuple[float, float, float]

_THIRD = np.float32(1 / 3)
_TINY = np.float32(1e-9)


@helper
def _between(points: np.ndarray, start: int, end: int) -> Vector:
    return (
        points[end, 0] - points[start, 0],
        points[end, 1] - points[start, 1],
        points[end, 2] - points[start, 2],
    )


@helper
def _plus(u: Vector, v: Vector) -> Vector:
    return u[0] + v[0], u[1] + v[1], u[2] + v[2]


@helper
def _cross(u: Vector, v: Vector) -> Vector:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


@helper
def _add(sums: np.ndarray, point: int, u: Vector) -> None:
    sums[point, 0] += u[0]
    sums[point, 1] += u[1]
    sums[point, 2] += u[2]


@kernel
def relax(points: np.ndarray, triangles: np.ndarray, weights: np.ndarray) -> None:
    """Move each point by its weight times the sum of the ways to its neighbours."""
    sums = np.zeros_like(points)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        _add(sums, a, _between(points, a, b))
        _add(sums, b, _between(points, b, c))
        _add(sums, c, _between(points, c, a))
    for point in range(len(points)):
        for axis in range(3):
            points[point, axis] += weights[point] * sums[point, axis]


@kernel
def losses(
    points: np.ndarray, start: np.ndarray, triangles: np.ndarray, lacking: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each point's unit normal; and its area, and the volume that it lacks after its way from `start`."""
    normals, accounts = np.zeros_like(points), np.zeros((len(points), 2), np.float32)
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        u, v = _between(points, a, b), _between(points, a, c)
        first_u, first_v = _between(start, a, b), _between(start, a, c)
        area = _cross(u, v)
        # Simpson's rule gives the swept volume exactly, since the area is a quadratic of the way.
        mean = _plus(_plus(area, _cross(first_u, first_v)), _cross(_plus(u, first_u), _plus(v, first_v)))
        for corner in (a, b, c):
            _add(normals, corner, area)
            for axis in range(3):
                accounts[corner, 1] += mean[axis] * (start[corner, axis] - points[corner, axis])
    for point in range(len(points)):
        size = np.sqrt(normals[point, 0] ** 2 + normals[point, 1] ** 2 + normals[point, 2] ** 2) + _TINY
        for axis in range(3):
            normals[point, axis] /= size
        # A cross product is twice an area, of which each corner has a third; Simpson's weights add up to 6.
        accounts[point, 0], accounts[point, 1] = size / 6, lacking[point] + accounts[point, 1] / 36
    return normals, accounts


@kernel
def share_out(accounts: np.ndarray, triangles: np.ndarray) -> None:
    """Even both values out over each triangle in turn, forwards and then backwards. Their sums stay."""
    for order in (range(0, len(triangles), 1), range(len(triangles) - 1, -1, -1)):
        for triangle in order:
            a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
            for column in range(2):
                mean = (accounts[a, column] + accounts[b, column] + accounts[c, column]) * _THIRD
                accounts[a, column] = accounts[b, column] = accounts[c, column] = mean
