"""Where the rays of a lattice pass through triangles. Integers keep a ray from slipping between two of them."""

import numpy as np

from tubule._kernels.jit import helper, kernel

PARTS = 256
"""Points are whole numbers of these parts of the distance between two rays."""


@helper
def _side(points: np.ndarray, start: int, end: int, x: int, y: int) -> tuple[int, int]:
    """Return twice the area between an edge and a ray, and its sign. A ray on the edge is moved a little."""
    dx, dy = points[end, 0] - points[start, 0], points[end, 1] - points[start, 1]
    area = dx * (y - points[start, 1]) - dy * (x - points[start, 0])
    return area, np.sign(area if area else -dy if dy else dx)


@helper
def _rays_in_row(points: np.ndarray, a: int, b: int, c: int, x: int) -> range:
    """Return the rays at `x` that may hit a triangle. Long, slanted ones fill little of their bounding box."""
    low, high = 2.0**40, 0.0
    for start, end in ((a, b), (b, c), (c, a)):
        before, after = x - points[start, 0], points[end, 0] - x
        if before * after >= 0 and before + after:
            y = points[start, 1] + (points[end, 1] - points[start, 1]) * (before / (before + after))
            low, high = min(low, y), max(high, y)
    return range(int(np.ceil((low - 1) / PARTS)), int((high + 1) / PARTS) + 1)


@kernel
def hits(points: np.ndarray, triangles: np.ndarray, width: int, found: np.ndarray) -> int:
    """Count the hits of the rays along the last axis. As far as there is room, list them in `found`.

    Each row gets `ray << 32 | depth`, the triangle, and 1 or -1 for its side. Ray `(i, j)` is `i * width + j`.
    """
    count = 0
    for triangle in range(len(triangles)):
        a, b, c = triangles[triangle, 0], triangles[triangle, 1], triangles[triangle, 2]
        xs = points[a, 0], points[b, 0], points[c, 0]
        for i in range(-(-min(xs) // PARTS), max(xs) // PARTS + 1):
            for j in _rays_in_row(points, a, b, c, i * PARTS):
                of_a, side = _side(points, b, c, i * PARTS, j * PARTS)
                of_b, second_side = _side(points, c, a, i * PARTS, j * PARTS)
                of_c, third_side = _side(points, a, b, i * PARTS, j * PARTS)
                if abs(side + second_side + third_side) < 3:
                    continue
                if count < len(found):
                    depth = (
                        float(of_a) * points[a, 2] + float(of_b) * points[b, 2] + float(of_c) * points[c, 2]
                    )
                    found[count, 0] = (i * width + j) << 32 | round(depth / (of_a + of_b + of_c))
                    found[count, 1], found[count, 2] = triangle, side
                count += 1
    return count
