"""What a closed surface encloses: how thin it gets, and its voxels."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry._ray_kernel import PARTS, hits
from tubule.geometry.conventions import LPS_TO_RAS
from tubule.geometry.meshes import Mesh
from tubule.volume import Grid

_WELD_BITS = 21
"""Points are one if they agree in this many bits of the surface's size: a little less than float32 holds."""

_MARGIN = 2
"""Voxels of background around the surface."""

_PROBES, _MOST_PROBES_ACROSS = 400_000, 2**14
"""The rays that look for the thinnest vessel are as far apart as if this many points covered the surface."""

_ASKEW = np.array([[1, 4, 8], [4, 7, -4], [-8, 4, -1]]) / 9
"""Turns the probes, so that a vessel along an axis cannot hide between two rows of them."""

_FACING = -0.5
"""The cosine between two normals below which the walls face each other. It leaves out edges and corners."""

_STEEP = 0.5
"""The least cosine between a ray and a normal. A ray that grazes the walls of a bend says nothing of its width."""

_LEAST_CHORDS = 12
"""Fewer chords than this are a flaw of the mesh, and no vessel."""


class _Chords(NamedTuple):
    """The stretches of rays inside the solid: the rays, and the (N, 2) depths and triangles of their ends."""

    rays: np.ndarray
    depths: np.ndarray
    triangles: np.ndarray


@dataclass(frozen=True, eq=False)
class Solid:
    """The inside of a closed surface, in LPS mm. With `is_oriented`, neighbouring triangles agree on a side."""

    points: np.ndarray
    triangles: np.ndarray
    is_oriented: bool

    @classmethod
    def inside(cls, mesh: Mesh) -> "Solid":
        """Join the points that lie in one place, and refuse a surface that is then not closed."""
        if not len(mesh.triangles):
            raise InputError(
                "it holds no triangles, so it is no surface. A centreline cannot stand in for one."
            )
        if not np.isfinite(mesh.points).all() or not 0 <= mesh.triangles.min() <= mesh.triangles.max() < len(
            mesh.points
        ):
            raise InputError(
                "the surface is broken: some of its points are missing or no numbers. Export it again."
            )
        points, numbers = _welded(mesh.points)
        triangles = numbers[mesh.triangles]
        starts = triangles.ravel()
        ends = triangles[:, [1, 2, 0]].ravel()
        edges = np.minimum(starts, ends) << 32 | np.maximum(starts, ends)
        forward = np.sort(edges[starts < ends])
        backward = np.sort(edges[starts > ends])
        is_oriented = np.array_equal(forward, backward)
        if not is_oriented:
            distinct, counts = np.unique(np.concatenate([forward, backward]), return_counts=True)
            if len(loose := distinct[counts % 2 == 1]):
                place = ", ".join(f"{value:.4g}" for value in points[loose[0] >> 32])
                raise InputError(
                    f"the surface is open or broken: {len(loose):,} edges lack a triangle on their other side, "
                    f"the first at ({place}) in LPS. Close it first, as with VMTK's vmtksurfacecapper."
                )
        return cls(points, triangles, is_oriented)

    @lazy
    def _area_vectors(self) -> np.ndarray:
        first, second, third = (self.points[corners] for corners in self.triangles.T)
        return np.cross(second - first, third - first) / 2

    def sizes(self) -> tuple[float, float]:
        """Estimate the volume, and the diameter of the thinnest vessel that is about as long as it is wide."""
        areas = np.linalg.norm(self._area_vectors, axis=1)
        pitch = max(np.sqrt(areas.sum() / _PROBES), np.ptp(self.points, axis=0).max() / _MOST_PROBES_ACROSS)
        sides = self.points[self.triangles] - self.points[self.triangles[:, [1, 2, 0]]]
        heights = 2 * areas / np.sqrt(np.einsum("ijk,ijk->ij", sides, sides).max(axis=1) + 1e-300)
        volumes, diameters = [], []
        for turn in (_ASKEW, np.roll(_ASKEW, 1, axis=0)):  # A vessel may run along the rays of one of them.
            turned = self.points @ turn.T / (pitch or 1)
            chords = self._chords(turned - turned.min(axis=0))
            lengths = np.diff(chords.depths)[:, 0] * pitch
            volumes.append(lengths.sum() * pitch**2)
            normals = self._area_vectors[chords.triangles] / (areas[chords.triangles, None] + 1e-300)
            along = normals @ turn[2]
            cosines = np.einsum("ij,ij->i", normals[:, 0], normals[:, 1]) * -np.sign(along.prod(axis=1))
            # In a round vessel, two points lie apart by the radius times the difference of their normals.
            facing = (cosines < _FACING) & (np.abs(along).min(axis=1) > _STEEP)
            widths = (lengths * np.abs(along).sum(axis=1))[facing] / (1 - cosines[facing])
            # What is thinner than its triangles are wide is a fin or a sharp edge: they could not go round it.
            diameters.append(widths[widths > heights[chords.triangles[facing]].max(axis=1)])
        volume = float(np.mean(volumes))
        ranked = np.sort(np.concatenate(diameters))
        if not volume:
            raise InputError(
                "the surface encloses nothing: it is flat, or each triangle has a twin facing it."
            )
        counts = np.arange(1, len(ranked) + 1)
        # A vessel's facing walls cast a shadow of about its diameter times its length.
        long_enough = ranked[(counts >= _LEAST_CHORDS) & (counts * pitch**2 >= ranked**2)]
        return volume, float(long_enough[0]) if len(long_enough) else volume ** (1 / 3)

    def grid_around(self, spacing: ArrayLike) -> Grid:
        """Return a grid along the axes of LPS that holds the surface."""
        sizes = np.asarray(spacing, float)
        low, high = self.points.min(axis=0), self.points.max(axis=0)
        shape = np.ceil((high - low) / sizes) + 2 * _MARGIN
        affine = np.diag([*sizes, 1])
        affine[:3, 3] = (low + high - (shape - 1) * sizes) / 2
        return Grid(tuple(map(int, shape)), LPS_TO_RAS @ affine)

    def voxels(self, grid: Grid) -> Foreground:
        """Return the mask of the voxels whose centres are inside, on a grid from `grid_around`."""
        origin = (LPS_TO_RAS @ grid.affine)[:3, 3]
        chords = self._chords((self.points - origin) / grid.spacing, grid.shape[1])
        runs = np.column_stack([*np.divmod(chords.rays, grid.shape[1]), np.ceil(chords.depths)]).astype(
            np.int32
        )
        holds_voxels = runs[:, 2] < runs[:, 3]
        return Foreground(grid.shape, runs, np.ones(len(runs), np.int64)).relabelled(holds_voxels)

    def _chords(self, points: np.ndarray, width: int = 2 * _MOST_PROBES_ACROSS) -> _Chords:
        """Follow a ray through each whole `(i, j)` along the last axis. No point is negative."""
        whole = np.rint(points * PARTS).astype(np.int64)
        found = np.empty((hits(whole, self.triangles, width, np.empty((0, 3), np.int64)), 3), np.int64)
        hits(whole, self.triangles, width, found)
        keys, triangles, sides = found.take(np.argsort(found[:, 0]), axis=0).T
        # Counting sides unites shells that overlap. Each ray ends outside, so one count serves all.
        inside = sides.cumsum() != 0 if self.is_oriented else np.arange(len(keys)) % 2 == 0
        ends = np.flatnonzero(np.diff(inside, prepend=False)).reshape(-1, 2)
        ends = ends[keys[ends[:, 0]] < keys[ends[:, 1]]]
        return _Chords(keys[ends[:, 0]] >> 32, (keys[ends] & 0xFFFFFFFF) / PARTS, triangles[ends])


def _welded(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct points, and the number that each has among them."""
    keys = np.zeros(len(points), np.int64)
    columns = np.array(points.T, float, order="C")
    size = np.ptp(columns, axis=1).max() or 1
    for column in columns:
        # Steps that divide the size evenly would have round numbers on their borders.
        steps = (column - column.min()) * ((2**_WELD_BITS - np.e) / size) + 1 / np.pi
        keys = keys << _WELD_BITS | steps.astype(np.int64)
    order = np.argsort(keys)
    is_new = np.diff(keys[order], prepend=-1) > 0
    numbers = np.empty(len(points), np.int64)
    numbers[order] = is_new.cumsum() - 1
    return points[order[is_new]].astype(float), numbers
