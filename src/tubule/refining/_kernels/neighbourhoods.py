"""What lies near each node in space, whether or not the tree leads there."""

import numpy as np

from tubule._kernels.jit import kernel


@kernel
def moments_around(
    sources: np.ndarray, masses: np.ndarray, places: np.ndarray, reaches: np.ndarray
) -> np.ndarray:
    """Return (places, reaches, 10): the mass within each reach, its mean offset and its second moments.

    `sources` are (3, N) positions that ascend along their first row, and `reaches` descend. Offsets are in reaches.
    """
    found = np.zeros((len(places), len(reaches), 10), np.float32)
    xs, ys, zs = sources[0], sources[1], sources[2]
    near = np.empty(len(masses) + 1, np.int64)
    for row in range(len(places)):
        x, y, z = places[row, 0], places[row, 1], places[row, 2]
        count = 0
        for source in range(np.searchsorted(xs, x - reaches[0]), np.searchsorted(xs, x + reaches[0])):
            near[count] = source
            if (ys[source] - y) ** 2 + (zs[source] - z) ** 2 < reaches[0] ** 2:
                count += 1
        for level in range(len(reaches)):
            sums, scale, kept = found[row, level], 1 / reaches[level], 0
            mass = mx = my = mz = xx = yy = zz = xy = xz = yz = 0.0
            for source in near[:count]:
                dx, dy, dz = (xs[source] - x) * scale, (ys[source] - y) * scale, (zs[source] - z) * scale
                closeness = 1 - dx * dx - dy * dy - dz * dz
                if closeness > 0:
                    near[kept] = source
                    kept += 1
                    weight = masses[source] * closeness * closeness
                    mass += weight
                    mx, my, mz = mx + weight * dx, my + weight * dy, mz + weight * dz
                    xx, yy, zz = xx + weight * dx * dx, yy + weight * dy * dy, zz + weight * dz * dz
                    xy, xz, yz = xy + weight * dx * dy, xz + weight * dx * dz, yz + weight * dy * dz
            count = kept
            if mass > 0:
                sums[0] = mass * scale
                for column, total in enumerate((mx, my, mz, xx, yy, zz, xy, xz, yz)):
                    sums[1 + column] = total / mass
    return found


@kernel
def first_ahead(
    points: np.ndarray,
    radii: np.ndarray,
    pieces: np.ndarray,
    tips: np.ndarray,
    directions: np.ndarray,
    reaches: np.ndarray,
    least_cosine: float,
) -> np.ndarray:
    """Return the nearest node in the cone ahead of each tip that is another tip or in another piece, or -1.

    The (N, 3) `points` ascend along their first axis. A cone begins as wide as the node that it looks for.
    """
    found, is_tip = np.full(len(tips), -1), np.zeros(len(points), np.bool_)
    is_tip[tips] = True
    xs = points[:, 0].copy()
    for row, tip in enumerate(tips):
        x, y, z = points[tip, 0], points[tip, 1], points[tip, 2]
        nearest = reaches[row]
        for node in range(np.searchsorted(xs, x - nearest), np.searchsorted(xs, x + nearest)):
            dx, dy, dz = xs[node] - x, points[node, 1] - y, points[node, 2] - z
            square = dx * dx + dy * dy + dz * dz
            if node != tip and square < nearest * nearest and (is_tip[node] or pieces[node] != pieces[tip]):
                along = dx * directions[row, 0] + dy * directions[row, 1] + dz * directions[row, 2]
                if along > 0 and along + radii[node] / 2 > least_cosine * np.sqrt(square):
                    found[row], nearest = node, np.sqrt(square)
    return found
