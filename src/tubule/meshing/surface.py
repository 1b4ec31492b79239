"""The closed, smooth surface of a label map."""

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import LPS_TO_RAS
from tubule.geometry.meshes import Mesh
from tubule.meshing._kernels.intersections import bin_triangles, crossing_corners
from tubule.meshing._kernels.marching import crossed_cubes, triangulate
from tubule.meshing._kernels.smoothing import losses, relax, share_out
from tubule.meshing.cubes import cube_table
from tubule.volume import Volume

_PULL = 0.7
"""How much of the way to the mean of its neighbours a point moves in one pass."""

_PASSES = (2, 2, 2, 2, 0)
"""Of smoothing, in each round. More would shorten the thinnest vessels.

The last round only settles the volume: a step overshoots in a thin vessel, whose area grows as it widens.
"""

_SHARINGS = 2
"""They spread lost volume over about 2 voxels. More would smooth more, and fill in short stenoses."""

_MOST_STEP = 0.43
"""In voxels. It keeps a speck, which has almost no area left, from bursting: two give a lone voxel its volume."""

_BINS_PER_TRIANGLE = 4
"""A first guess at the room that the search for crossings needs."""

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
    points = start.copy()
    weights = (_PULL / np.bincount(triangles.ravel().view(np.int32))).astype(np.float32)
    for passes in _PASSES:
        for _ in range(passes):
            relax(points, triangles, weights)
        normals, accounts = losses(points, start, triangles, lacking)
        for _ in range(_SHARINGS):
            share_out(accounts, triangles)
        normals *= (accounts[:, 1:] / accounts[:, :1]).clip(-_MOST_STEP, _MOST_STEP)
        points += normals
    return points


def _untangled(points: np.ndarray, start: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Take the smoothing back where it made two walls cross, as in a pinhole. Volume meshers refuse that."""
    suspects = np.ones(len(points), bool)
    room = np.empty(_BINS_PER_TRIANGLE * len(triangles), np.int64)
    for _ in range(_MOST_RETREATS):
        while (count := bin_triangles(points, triangles, room)) > len(room):
            room = np.empty(count, np.int64)
        entries = room[:count]
        entries.sort()
        suspects = crossing_corners(points, triangles, entries, suspects)
        if not suspects.any():
            break
        points[suspects] = (points[suspects] + start[suspects]) / 2
    return points
