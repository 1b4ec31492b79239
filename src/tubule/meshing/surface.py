"""The closed, smooth surface of a label map."""

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import LPS_TO_RAS
from tubule.geometry.meshes import Mesh
from tubule.meshing._kernels.crossings import bin_triangles, crossing_corners
from tubule.meshing._kernels.marching import crossed_cubes, triangulate
from tubule.meshing._kernels.smoothing import area_vectors, relax, rings_of, spread
from tubule.meshing.cubes import cube_table
from tubule.volume import Volume

_ROUNDS, _PULL = 8, 0.7
"""Of smoothing, and how far each moves a point to its neighbours. More would shorten the thinnest vessels."""

_SETTLING_ROUNDS = 2
"""These only give volume back. One step overshoots in a thin vessel, whose area grows as it widens."""

_SPREADING = 10
"""Passes over which lost volume is shared, about 2 voxels. More would smooth more, and fill in short stenoses."""

_MOST_STEP = 0.5
"""In voxels. It keeps a speck, which has almost no area left, from bursting."""

_MOST_RETREATS = 12
"""Each halves the way back to the unsmoothed surface, so after these none of it is left."""


def surface_of(volume: Volume) -> Mesh:
    """Return one surface around all classes of a 3D label map, with the class behind each triangle.

    It is closed and does not cut itself. It has the pieces and loops of the voxels, and locally their volume.
    Time and memory follow the foreground.

    Examples
    --------
    >>> from tubule.volume import as_volume
    >>> mesh = surface_of(as_volume(np.ones((3, 3, 20), bool), spacing=(0.5, 0.5, 2)))
    >>> round(float(np.linalg.det(mesh.points[mesh.triangles]).sum() / 6))
    90
    """
    if volume.foreground.ndim != 3:
        raise InputError(f"its shape is {volume.grid.shape}, but a surface needs a 3D label map.")
    labels = volume.foreground
    voxels, steps, triangles, lacking = _marched(labels)
    start = voxels.astype(np.float32) + steps * np.float32(0.5)
    points = _untangled(_smoothed(start, triangles, lacking), start, triangles)

    corner = labels.box[0] - 1
    classes = labels.values[np.searchsorted(labels.offsets, labels.locate(voxels + corner), "right") - 1]
    to_lps = LPS_TO_RAS @ volume.affine
    axes = to_lps[:3, :3]
    turned = triangles if np.linalg.det(axes) > 0 else triangles[:, [0, 2, 1]]
    world = points @ axes.T + (axes @ corner + to_lps[:3, 3])
    return Mesh(world.astype(np.float32), turned.astype(np.int32, order="C"), classes[triangles[:, 0]])


def _marched(labels: Foreground) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    tables = labels.runs, labels.rows, labels.box
    cubes = np.empty((crossed_cubes(*tables, np.empty((0, 4), np.int32)), 4), np.int32)
    crossed_cubes(*tables, cubes)
    return triangulate(cubes, labels.box, *cube_table())


def _smoothed(start: np.ndarray, triangles: np.ndarray, lacking: np.ndarray) -> np.ndarray:
    """Smooth, and after each round push the wall out by the volume that its neighbourhood has lost.

    The steps of the voxels gain and lose side by side, so they stay away. A thin vessel loses all round, and
    so gets its width back.
    """
    bounds, nexts, lasts = rings_of(triangles, len(start))
    # Averaging keeps a sum in which each point counts once for itself and once for each neighbour.
    shares = 1 / (np.diff(bounds).astype(np.float32) + 1)
    points, first_areas = start, area_vectors(start, bounds, nexts, lasts)
    for number in range(_ROUNDS + _SETTLING_ROUNDS):
        if number < _ROUNDS:
            points = relax(points, bounds, nexts, _PULL)
        areas = area_vectors(points, bounds, nexts, lasts)
        halfway_areas = area_vectors((start + points) / 2, bounds, nexts, lasts)
        # Simpson's rule, which is exact here: the volume is a cubic of the way moved.
        gained = _dots(first_areas + 4 * halfway_areas + areas, points - start) / 6
        sizes = np.sqrt(_dots(areas, areas)) + np.float32(1e-9)
        nearby = spread(
            np.column_stack([(lacking - gained) * shares, sizes * shares]), bounds, nexts, _SPREADING
        )
        outward = (nearby[:, 0] / nearby[:, 1]).clip(-_MOST_STEP, _MOST_STEP)
        points = points + areas * (outward / sizes)[:, None]
    return points


def _untangled(points: np.ndarray, start: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Take the smoothing back where it made two walls cross, as in a pinhole. Volume meshers refuse that."""
    suspects = np.ones(len(points), bool)
    for _ in range(_MOST_RETREATS):
        entries = np.empty(bin_triangles(points, triangles, np.empty(0, np.int64)), np.int64)
        bin_triangles(points, triangles, entries)
        entries.sort()
        suspects = crossing_corners(points, triangles, entries, suspects)
        if not suspects.any():
            break
        points[suspects] = (points[suspects] + start[suspects]) / 2
    return points


def _dots(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)
