"""The table of marching cubes: the triangles in a cube between eight voxel centres.

They are the faces of the convex hull of the filled corners and the middles of the edges that leave them
(Lachaud and Montanvert, 2000). So voxels that meet at a corner are joined, as everywhere in Tubule, and
neighbouring cubes always fit.
"""

import itertools
from functools import cache
from typing import NamedTuple

import numpy as np

_CORNERS = np.array(list(itertools.product((0, 1), repeat=3)))
_EDGES = np.array([(low, low + step) for step in (4, 2, 1) for low in range(8) if not low & step])

_FACE_SHARE = {(0, 0): 0, (1, 2): 1 / 8, (2, 2): 1 / 2, (2, 4): 3 / 4, (3, 2): 7 / 8, (4, 0): 1}
"""How much of a cube's face the hull covers, by the face's filled corners and crossed edges."""


class CubeTable(NamedTuple):
    """A pattern has bit `4 i + 2 j + k` set if corner `(i, j, k)` is filled.

    Attributes
    ----------
    edges : (12, 4) int
        Each edge's lower corner, and its axis.
    bounds : (257,) int
        Pattern `p` has the triangles from `bounds[p]` to `bounds[p + 1]`.
    triangles : (T, 3) int
        Their edges, anticlockwise from outside.
    shortfall : (256,) float
        How much less the triangles enclose than the voxels fill of the cube, for each corner of a triangle.
    """

    edges: np.ndarray
    bounds: np.ndarray
    triangles: np.ndarray
    shortfall: np.ndarray


@cache
def cube_table() -> CubeTable:
    """Work the table out."""
    filled = (np.arange(256)[:, None] >> np.arange(8) & 1).astype(bool)
    crossed = filled[:, _EDGES[:, 0]] != filled[:, _EDGES[:, 1]]
    lows, highs = _CORNERS[_EDGES[:, 0]], _CORNERS[_EDGES[:, 1]]
    # Slightly off the middles, no four points share a plane, so each face of a hull is one triangle.
    uneven = lows + (highs - lows) * (0.5 + 0.01 * np.sin(np.arange(12) ** 2 + 1))[:, None]
    triples = np.array([t for t in itertools.permutations(range(12), 3) if t[0] == min(t)])
    first, second, third = uneven[triples].transpose(1, 0, 2)
    offsets = np.concatenate([_CORNERS, uneven]) - first[:, None]
    ahead = np.einsum("tpx,tx->tp", offsets, np.cross(second - first, third - first)) > 1e-9
    hides_none = np.hstack([filled, crossed]).astype(float) @ ahead.T == 0
    cuts_cube = ahead[:, :8].any(axis=1)
    patterns, chosen = np.nonzero(crossed[:, triples].all(axis=2) & hides_none & cuts_cube)
    counts = np.bincount(patterns, minlength=256)

    # Seen from the cube's centre, the hull is a pyramid on each triangle and on each face's covered part.
    volumes = np.bincount(patterns, np.linalg.det((lows + highs)[triples[chosen]] / 2 - 0.5) / 6, 256)
    for axis, side in itertools.product(range(3), (0, 1)):
        on_face = _CORNERS[:, axis] == side
        kinds = zip(filled[:, on_face].sum(1), crossed[:, on_face[_EDGES].all(axis=1)].sum(1), strict=True)
        volumes += np.array([_FACE_SHARE[kind] for kind in kinds]) / 6
    return CubeTable(
        np.column_stack([lows, (highs - lows).argmax(axis=1)]),
        np.append(0, counts.cumsum()),
        triples[chosen],
        (filled.mean(axis=1) - volumes) / np.maximum(3 * counts, 1),
    )
