"""The lumen of each line, apart from the others that it opens into."""

from dataclasses import dataclass

import numpy as np

from tubule._kernels.shares import share_out
from tubule.foreground import Foreground, on_three_axes
from tubule.measuring._kernels.relabelling import split_runs
from tubule.measuring.courses import dots
from tubule.measuring.vessels import Lines
from tubule.skeleton import Skeleton
from tubule.skeleton._kernels.sections import Cuts
from tubule.skeleton.sections import Cutter, unit

_LEFT_BEHIND = 1.4
"""A row that claims more than a cube of this many of its radii has the rest of its class, and keeps only so far."""

_LEANS = 0.3
"""A side branch leans along its parent if the cosine between them exceeds this."""


@dataclass(frozen=True, eq=False)
class Lumens:
    """The label map shared out among the lines of a whole skeleton. Line `n` has lumen `n + 1`.

    Attributes
    ----------
    labels : Foreground
        The map with its classes.
    cutter : Cutter
        Of the map of lumens. What no line reaches has the last number.
    of_voxel, row_of_voxel : (V,) int
        Each voxel's lumen, and the row of the skeleton that claimed it, or -1.
    of_row : (N,) int
        The lumen of the line that each row lies on.
    radii : (N,) float
        With which each row claims voxels.
    is_by_class : bool
        Rows have claimed only voxels of their own class.
    kin : (L + 2, 3) int
        See `skeleton._kernels.mending`.
    fork_rows, fork_diameters, fork_directions
        For each side branch: the row that it leaves its parent at, its calibre, and its direction.
    domes : (D, 2) int
        The row at the centre of each sac, and the row that it leaves its parent at.
    """

    labels: Foreground
    cutter: Cutter
    of_voxel: np.ndarray
    row_of_voxel: np.ndarray
    of_row: np.ndarray
    radii: np.ndarray
    is_by_class: bool
    kin: np.ndarray
    fork_rows: np.ndarray
    fork_diameters: np.ndarray
    fork_directions: np.ndarray
    domes: np.ndarray

    @classmethod
    def of(cls, labels: Foreground, skeleton: Skeleton, lines: Lines) -> "Lumens":
        """Give each voxel to the line whose balls it lies deepest in or nearest to."""
        track, count = lines.track, len(lines.ends)
        # A junction is on several lines. Its parent is written last, and stays.
        is_joint = np.zeros(len(lines.rows), bool)
        is_joint[np.column_stack([track.firsts, track.lasts])[lines.joints >= 0]] = True
        order = np.argsort(~is_joint, kind="stable")
        owners, of_row, radii = (
            np.zeros(len(skeleton.voxels) + 1, np.int32),
            *np.zeros((2, len(skeleton.voxels))),
        )
        rows = lines.rows[order]
        owners[rows] = lines.owners[order] + 1
        of_row[rows] = track.line[order] + 1
        radii[rows] = lines.radii[order]
        seeds = np.flatnonzero(owners)
        owners[-1] = count + 1

        lumen = labels if np.array_equal(skeleton.lumen.values, labels.values) else labels.merged()
        row_of_voxel = claim(lumen, skeleton, seeds, radii[seeds])
        of_voxel = owners[row_of_voxel]
        of_voxel[_left_behind(lumen, skeleton, lines, row_of_voxel)] = count + 1
        shared = Foreground(labels.shape, *split_runs(lumen.runs, of_voxel))

        kin = np.zeros((count + 2, 3), np.int64)
        kin[1:-1, :2] = np.where(lines.joints >= 0, lines.owners[lines.joints] + 1, 0)
        kin[1:-1, 2] = track.classes[(track.firsts + track.lasts) // 2] if lumen is labels else 1
        sides = (lines.joints >= 0) & ~lines.is_sac[:, None]
        arms = lines.pairing.arms
        has_dome = lines.domes >= 0
        return cls(
            labels,
            Cutter(shared, skeleton.grid, np.zeros((0, 3), np.int32)),
            of_voxel,
            row_of_voxel,
            of_row.astype(np.int64),
            radii,
            lumen is labels,
            kin,
            lines.rows[lines.joints[sides]],
            2 * arms.calibres[lines.ends[sides]],
            arms.directions[lines.ends[sides]],
            lines.rows[np.column_stack([lines.domes[has_dome], lines.joints[has_dome]])],
        )

    def voxels_at(self, places: np.ndarray) -> np.ndarray:
        """Return the number of the voxel at each of (M, 3) places, or -1."""
        return self.labels.locate(np.rint(self.cutter.to_indices(places)))

    def among(self, axis: np.ndarray, numbers: np.ndarray) -> tuple[Cutter, np.ndarray]:
        """Return a cutter that knows of those places on the axes that lie in their own lumens; and those."""
        voxels = self.voxels_at(axis)
        inside = np.flatnonzero((voxels >= 0) & (self.of_voxel[voxels] == numbers))
        inside = inside[np.argsort(voxels[inside], kind="stable")]
        return Cutter(self.cutter.lumen, self.cutter.grid, self.labels.voxels[voxels[inside]]), axis[inside]

    def cut(self, places: np.ndarray, normals: np.ndarray, radii: np.ndarray, numbers: np.ndarray) -> Cuts:
        """Cut the lumens with these (M, 3) numbers as one, whatever else passes through the sections."""
        return self.cutter.cut(np.zeros((0, 3)), places, normals, radii, numbers, self.kin)

    def leans(self, forks: np.ndarray, normals: np.ndarray) -> np.ndarray:
        """Return 0, 1 or 2 for side branches that lean against these directions, neither way, or with them."""
        return np.digitize(dots(unit(self.fork_directions[forks]), normals), [-_LEANS, _LEANS])


def _left_behind(lumen: Foreground, skeleton: Skeleton, lines: Lines, row_of_voxel: np.ndarray) -> np.ndarray:
    """Return the voxels of a class that goes on beside its line after that has passed into another."""
    track = lines.track
    spacing = np.array(skeleton.grid.spacing)
    is_mixed = np.zeros(len(lines.ends), bool)
    is_mixed[track.line[track.classes != track.classes[track.firsts][track.line]]] = True
    is_long = np.zeros(len(skeleton.voxels) + 1, bool)
    is_long[lines.rows[is_mixed[track.line]]] = True
    if is_long.any():
        volumes = np.roll(np.bincount(row_of_voxel + 1, minlength=len(is_long)), -1) * spacing.prod()
        is_long[:-1] &= volumes[:-1] > (_LEFT_BEHIND * (skeleton.radii + spacing.max())) ** lumen.ndim
    voxels = np.flatnonzero(is_long[row_of_voxel]) if is_long.any() else np.zeros(0, int)
    rows = row_of_voxel[voxels]
    apart = np.linalg.norm((lumen.voxels[voxels, -lumen.ndim :] - skeleton.voxels[rows]) * spacing, axis=1)
    return voxels[apart > _LEFT_BEHIND * skeleton.radii[rows]]


def claim(labels: Foreground, skeleton: Skeleton, rows: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Return for each voxel which of these rows of a skeleton it belongs to, or -1."""
    spacing = on_three_axes(skeleton.grid.spacing)
    seeds = labels.locate(skeleton.voxels[rows])
    return np.append(rows, -1)[
        share_out(labels.voxels, labels.labels, *labels.neighbours, spacing, seeds, radii)
    ]
