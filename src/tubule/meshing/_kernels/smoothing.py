"""Loops over the points of a closed mesh and the ring of neighbours around each."""

import numpy as np

from tubule._kernels.jit import kernel

_ZERO = np.float32(0)


@kernel
def rings_of(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """List each point's triangles, from `bounds[point]` to `bounds[point + 1]`, by their next and last corners."""
    bounds = np.zeros(count + 2, np.uint32)
    for point in triangles.ravel():
        bounds[point + 2] += 1
    for point in range(count):
        bounds[point + 2] += bounds[point + 1]
    nexts, lasts = np.empty(triangles.size, np.uint32), np.empty(triangles.size, np.uint32)
    for triangle in range(len(triangles)):
        for corner in range(3):
            point = triangles[triangle, corner]
            slot = bounds[point + 1]
            nexts[slot] = triangles[triangle, (corner + 1) % 3]
            lasts[slot] = triangles[triangle, (corner + 2) % 3]
            bounds[point + 1] += 1
    return bounds[:-1], nexts, lasts


@kernel
def relax(points: np.ndarray, bounds: np.ndarray, ring: np.ndarray, share: float) -> np.ndarray:
    """Move each point by a `share` of the way to the mean of its ring."""
    moved, pull = np.empty_like(points), np.float32(share)
    for point in range(len(points)):
        x = y = z = _ZERO
        own_x, own_y, own_z = points[point, 0], points[point, 1], points[point, 2]
        for slot in range(bounds[point], bounds[point + 1]):
            other = ring[slot]
            x += points[other, 0] - own_x
            y += points[other, 1] - own_y
            z += points[other, 2] - own_z
        weight = pull / np.float32(bounds[point + 1] - bounds[point])
        moved[point, 0] = own_x + weight * x
        moved[point, 1] = own_y + weight * y
        moved[point, 2] = own_z + weight * z
    return moved


@kernel
def area_vectors(points: np.ndarray, bounds: np.ndarray, nexts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return each point's outward normal times its area: how the enclosed volume grows as the point moves."""
    vectors = np.empty_like(points)
    for point in range(len(points)):
        x = y = z = _ZERO
        own_x, own_y, own_z = points[point, 0], points[point, 1], points[point, 2]
        for slot in range(bounds[point], bounds[point + 1]):
            a, b = nexts[slot], lasts[slot]
            ax, ay, az = points[a, 0] - own_x, points[a, 1] - own_y, points[a, 2] - own_z
            bx, by, bz = points[b, 0] - own_x, points[b, 1] - own_y, points[b, 2] - own_z
            x += ay * bz - az * by
            y += az * bx - ax * bz
            z += ax * by - ay * bx
        vectors[point, 0], vectors[point, 1], vectors[point, 2] = x / 6, y / 6, z / 6
    return vectors


@kernel
def spread(pairs: np.ndarray, bounds: np.ndarray, ring: np.ndarray, passes: int) -> np.ndarray:
    """Average two values over each point and its ring, again and again. `pairs` is overwritten."""
    spare = np.empty_like(pairs)
    for _ in range(passes):
        for point in range(len(pairs)):
            first, second = pairs[point, 0], pairs[point, 1]
            for slot in range(bounds[point], bounds[point + 1]):
                first += pairs[ring[slot], 0]
                second += pairs[ring[slot], 1]
            weight = np.float32(1) / np.float32(bounds[point + 1] - bounds[point] + 1)
            spare[point, 0], spare[point, 1] = first * weight, second * weight
        pairs, spare = spare, pairs
    return pairs
