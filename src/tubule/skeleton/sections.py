"""Cross-sections of the map that a skeleton was traced in."""

from dataclasses import dataclass

import numpy as np

from tubule._kernels.lazy import lazy
from tubule._kernels.runs import index_rows
from tubule.foreground import Foreground
from tubule.skeleton._kernels.outlines import REMEMBERED, Lumen
from tubule.skeleton._kernels.sections import DIRECTIONS, Axis, Cuts, cut_sections
from tubule.volume import Grid


@dataclass(frozen=True, eq=False)
class Cutter:
    """Cuts a `lumen` on a `grid`, in which the skeleton has these (N, 3) `voxels`.

    Its places are in mm, in a frame of three axes that keeps the world's lengths and angles, on a sheared
    grid too. A 2D map is the plane where the first coordinate is 0.
    """

    lumen: Foreground
    grid: Grid
    voxels: np.ndarray

    @lazy
    def basis(self) -> np.ndarray:
        """(3, 3) the sides of a voxel as rows, so that `index @ basis` is a place."""
        ndim, basis = self.lumen.ndim, np.eye(3)
        sides = self.grid.affine[:3, :ndim]
        basis[-ndim:, -ndim:] = np.linalg.cholesky(sides.T @ sides)
        return basis

    def to_indices(self, places: np.ndarray) -> np.ndarray:
        """Return the (M, ndim) array indices, not whole, of places."""
        return (places @ np.linalg.inv(self.basis))[:, -self.lumen.ndim :]

    def to_world(self, places: np.ndarray) -> np.ndarray:
        """Return places as RAS mm."""
        return self.grid.to_world(self.to_indices(places))

    @lazy
    def classes(self) -> np.ndarray:
        """(N,) the lumen's class at each skeleton voxel."""
        lumen = self.lumen
        return lumen.values[np.searchsorted(lumen.offsets, lumen.locate(self.voxels), side="right") - 1]

    @lazy
    def _rows(self) -> np.ndarray:
        return index_rows(self.voxels, self.lumen.box)

    def cut(
        self,
        axis: np.ndarray,
        centres: np.ndarray,
        normals: np.ndarray,
        radii: np.ndarray,
        classes: np.ndarray,
        kin: np.ndarray | None = None,
    ) -> Cuts:
        """Measure a section at each centre. `axis` has the places of the skeleton's rows.

        `normals` are unit vectors, `radii` rough sizes, and `classes` three for each that count as inside.
        With `kin`, each class is one vessel, and is measured without the mouths of those that it opens into.
        """
        lumen, count = self.lumen, len(centres)
        cuts = Cuts(
            np.empty(count),
            np.empty((count, DIRECTIONS), np.float32),
            np.empty((count, 3)),
            np.zeros(count, np.uint8),
            np.zeros(count, bool),
            np.ones(count),
            np.zeros(count, np.int64),
            np.zeros(count),
        )
        cut_sections(
            Lumen(lumen.runs, lumen.values, lumen.rows, lumen.box, np.full((REMEMBERED, 3), -1)),
            Axis(np.ascontiguousarray(axis), self.classes, self._rows),
            np.array([0, *lumen.shape][-3:]),
            self.basis,
            np.linalg.inv(self.basis).T.copy(),
            np.ascontiguousarray(centres),
            np.ascontiguousarray(normals),
            np.ascontiguousarray(radii, float),
            np.ascontiguousarray(classes),
            np.zeros((0, 3), np.int64) if kin is None else kin,
            cuts,
        )
        return cuts


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale rows to length 1. One without length becomes the last axis."""
    norms = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(
        vectors, norms, out=np.broadcast_to([0.0, 0.0, 1.0], vectors.shape).copy(), where=norms > 0
    )
