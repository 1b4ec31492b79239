"""Find what a plane cuts off a vessel's end, and close the hole."""

import numpy as np

from tubule._kernels.jit import helper, kernel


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
def beyond_plane(
    points: np.ndarray,
    bounds: np.ndarray,
    ring: np.ndarray,
    seed: int,
    origin: np.ndarray,
    normal: np.ndarray,
    reach: float,
    taken: np.ndarray,
) -> np.ndarray:
    """Return the points that hang together with `seed` beyond a plane.

    Return none if one is farther from `origin` than `reach`, or if they touch a point that is `taken`.
    """
    found, seen = [np.int64(seed)], {np.int64(seed)}
    for point in found:  # The list grows as it is walked.
        if taken[point] or _height(points, point, origin, normal) <= 0:
            return np.empty(0, np.int64)
        x, y, z = points[point, 0] - origin[0], points[point, 1] - origin[1], points[point, 2] - origin[2]
        if x * x + y * y + z * z > reach * reach:
            return np.empty(0, np.int64)
        for slot in range(bounds[point], bounds[point + 1]):
            other = np.int64(ring[slot])
            if taken[other] or (other not in seen and _height(points, other, origin, normal) > 0):
                seen.add(other)
                found.append(other)
    return np.array(found)


@helper
def _height(points: np.ndarray, point: int, origin: np.ndarray, normal: np.ndarray) -> float:
    height = 0.0
    for axis in range(3):
        height += (points[point, axis] - origin[axis]) * normal[axis]
    return height


@kernel
def rim_of(beyond: np.ndarray, bounds: np.ndarray, nexts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return the edges that leave some points, as (inner, outer), anticlockwise as seen from those points.

    Return none unless they form a single ring.
    """
    inside, count, inner, outer = set(beyond), 0, -1, -1
    for point in beyond:
        for slot in range(bounds[point], bounds[point + 1]):
            if np.int64(nexts[slot]) not in inside:
                count, inner, outer = count + 1, point, np.int64(nexts[slot])
    rim = np.empty((count, 2), np.int64)
    for step in range(count):
        if step and inner == rim[0, 0] and outer == rim[0, 1]:
            return rim[:0]
        rim[step, 0], rim[step, 1] = inner, outer
        slot = np.int64(bounds[inner])
        while nexts[slot] != outer:
            slot += 1
        third = np.int64(lasts[slot])
        inner, outer = (third, outer) if third in inside else (inner, third)
    return rim


@helper
def _turn(outline: np.ndarray, a: int, b: int, c: int) -> float:
    ux, uy = outline[b, 0] - outline[a, 0], outline[b, 1] - outline[a, 1]
    return ux * (outline[c, 1] - outline[a, 1]) - uy * (outline[c, 0] - outline[a, 0])


@helper
def _ear_quality(outline: np.ndarray, after: np.ndarray, a: int, b: int, c: int) -> float:
    """Return a triangle's area over the squares of its sides; below 0 if it may not be cut off."""
    other = after[c]
    while other != a:
        if min(_turn(outline, a, b, other), _turn(outline, b, c, other), _turn(outline, c, a, other)) >= 0:
            return -1.0
        other = after[other]
    squares = 0.0
    for start, end in ((a, b), (b, c), (c, a)):
        squares += (outline[start, 0] - outline[end, 0]) ** 2 + (outline[start, 1] - outline[end, 1]) ** 2
    return _turn(outline, a, b, c) / squares


@kernel
def fill_outline(outline: np.ndarray) -> np.ndarray:
    """Split an anticlockwise polygon, which need not be convex, into triangles: the plumpest ear first."""
    count = len(outline)
    before, after, quality = np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count)
    for corner in range(count):
        before[corner], after[corner] = (corner - 1) % count, (corner + 1) % count
    for corner in range(count):
        quality[corner] = _ear_quality(outline, after, before[corner], corner, after[corner])
    triangles = np.empty((count - 2, 3), np.int64)
    for triangle in range(count - 2):
        ear = quality.argmax()
        a, c = before[ear], after[ear]
        triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2] = a, ear, c
        after[a], before[c], quality[ear] = c, a, -np.inf
        for corner in (a, c):
            quality[corner] = _ear_quality(outline, after, before[corner], corner, after[corner])
    return triangles
