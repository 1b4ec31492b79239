"""Bring a truth and a prediction into the form that scores and findings take."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.execution.threads import map_threads
from tubule.foreground import Foreground
from tubule.geometry import match_labels, onto_common_grid, onto_grid, reorientation_between
from tubule.geometry.grids import Sources
from tubule.geometry.resampling import to_index
from tubule.selection import Choice, Selection
from tubule.volume import Grid, Labels, Volume, as_foreground

Box = Sequence[tuple[int, int]]

_WORTH_THREADS = 1 << 24  # Voxels of an array; scanning fewer takes no longer than starting a thread.


def as_pair(
    truth: Labels, prediction: Labels, spacing: ArrayLike | None, threads: int | None
) -> tuple[Volume, Volume, Grid]:
    """Return both maps as `matched` does, and the truth's own grid. An array lies on its partner's grid."""
    large = isinstance(truth, np.ndarray) and truth.size > _WORTH_THREADS
    one, other = map_threads(as_foreground, (truth, prediction), threads if large else 1)
    grids = [labels.grid for labels in (truth, prediction) if isinstance(labels, Volume)]
    if len(grids) < 2:
        check_same_shape(one.shape, other, "prediction")
    own = grids[0] if grids else Grid.from_spacing(one.shape)
    true, predicted = matched(
        truth if isinstance(truth, Volume) else Volume(one, own),
        prediction if isinstance(prediction, Volume) else Volume(other, own),
    )
    grid, own = true.grid, own_grid(own, true.grid)
    if spacing is not None:
        corner = to_index(grid, own, np.zeros(one.ndim))
        own = own.with_spacing(spacing)
        grid = _window(own, corner, grid.shape)
    return replace(true, grid=grid), replace(predicted, grid=grid), own


def matched(
    truth: Volume, prediction: Volume, *, resample: bool = False, sources: Sources = ("truth", "prediction")
) -> tuple[Volume, Volume]:
    """Return both maps in the truth's classes and on its grid, widened to lose no voxel of either.

    A truth without a spacing takes the prediction's.
    """
    true, moved = onto_common_grid(truth, prediction, resample=resample, sources=sources)
    grid = true.grid
    if not (grid.has_spacing or np.allclose(prediction.spacing, 1)):
        turn = reorientation_between(prediction.grid, grid)
        grid = grid.with_spacing(turn.apply(prediction.grid).spacing) if turn else grid
    return replace(true, grid=grid), replace(match_labels(moved, true), grid=grid)


def own_grid(stored: Grid, common: Grid) -> Grid:
    """Return the grid that a truth's indices refer to, after `matched` may have widened it or set a spacing."""
    return common if common.shape == stored.shape else stored


def check_same_shape(shape: tuple[int, ...], other: Foreground, name: str) -> None:
    """Raise `InputError` unless another map has the truth's shape."""
    if shape != other.shape:
        raise InputError(f"truth has shape {shape}, but {name} has {other.shape}. They must share a grid.")


class ScoredPart:
    """What counts in the maps of one case: the chosen classes, inside the box, where the truth is labelled.

    The box holds indices of the truth's `own` grid.
    """

    def __init__(
        self,
        truth: Volume,
        own: Grid,
        *,
        ignore: int | None = None,
        classes: Choice | Selection | None = None,
        box: Box | None = None,
        binary: bool = False,
    ) -> None:
        self._ignored = truth.foreground.relabelled(truth.foreground.values == ignore)
        self._names, self._grid, self._binary = truth.names, truth.grid, binary
        self._box = None
        if box is not None:
            corner = np.rint(to_index(own, truth.grid, np.zeros(len(own.shape)))).astype(int)
            self._box = _checked(box, len(own.shape)) + corner[:, None]
        self.selection = Selection.of(classes)
        self.truth = self.of(truth)

    def of(self, volume: Volume) -> Volume:
        """Return that part of a map on the truth's grid."""
        labels = volume.foreground
        if self._ignored.count:
            kept = self._ignored.locate(labels.voxels) < 0
            labels = Foreground.from_voxels(labels.voxels[kept], labels.labels[kept], labels.shape)
        chosen = self.selection.apply(Volume(labels, volume.grid, volume.names | self._names))
        return self._cropped(Volume(chosen.foreground.merged(), chosen.grid) if self._binary else chosen)

    def of_tree(self, volume: Volume, sources: Sources) -> Foreground:
        """Return the box's part of a skeleton or a map of branches that comes with the truth."""
        return self._cropped(onto_grid(volume, self._grid, sources=sources)).foreground

    def _cropped(self, volume: Volume) -> Volume:
        if self._box is None:
            return volume
        labels = _sliced(volume.foreground, self._box)
        return Volume(labels, _window(volume.grid, self._box[:, 0], labels.shape), volume.names)


def _window(grid: Grid, corner: np.ndarray, shape: tuple[int, ...]) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world(corner)
    return replace(grid, shape=shape, affine=affine)


def _checked(box: Box, ndim: int) -> np.ndarray:
    spans = np.array(box)
    if spans.shape != (ndim, 2) or not ((spans[:, 0] >= 0) & (spans[:, 0] < spans[:, 1])).all():
        raise InputError(f"box is {box}, but must be {ndim} pairs (start, stop), with 0 <= start < stop.")
    return spans


def _sliced(labels: Foreground, spans: np.ndarray) -> Foreground:
    """Return the part of a map between a start and a stop index on each axis, as slicing does."""
    low, high = np.array([(0, 1), *spans][-3:]).T
    sides = np.maximum(np.minimum(high, labels.shape3) - low, 0)
    runs = labels.runs - low[[0, 1, 2, 2]].astype(np.int32)
    runs[:, 2:] = runs[:, 2:].clip(0, sides[2])
    inside = ((runs[:, :2] >= 0) & (runs[:, :2] < sides[:2])).all(axis=1) & (runs[:, 2] < runs[:, 3])
    return Foreground(tuple(sides[-labels.ndim :].tolist()), runs[inside], labels.values[inside])
