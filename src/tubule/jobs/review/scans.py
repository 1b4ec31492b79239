"""A scan, cut along the axes of its label map, and how those planes are shown."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tubule import io
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import describe, reorientation_between
from tubule.geometry.resampling import to_index
from tubule.geometry.turning import nearest_axes
from tubule.report.stage import is_flat
from tubule.volume import Grid

_SENT_TYPES = ("uint8", "int16", "uint16")
"""Any other goes to the page as float32."""
_SAMPLES, _SURROUNDINGS = 20_000, 12
"""The first window suits this many values, in the vessels and up to so many voxels from them."""
# The plane's normal, right and up, each as an axis of RAS and a direction. The patient's left is on the right.
_PLANES = {
    "Axial": (2, (0, -1), (1, 1)),
    "Coronal": (1, (0, -1), (2, 1)),
    "Sagittal": (0, (1, -1), (2, 1)),
}


class Scan:
    """Reads a case's image. It may be stored in another order than the labels, or lie on another grid."""

    def __init__(self, paths: Sequence[Path], grid: Grid, spacing: Sequence[float] | None) -> None:
        image = io.read_image(paths if len(grid.shape) == 2 else paths[0], spacing=spacing)
        self._grid, self._own = grid, None
        array = image.array if len(image.array) == 3 and is_flat(grid) else image.array[:1]
        if turn := reorientation_between(_squeezed(image.grid), _squeezed(grid)):
            array = turn.apply(array.reshape(len(array), *_squeezed(image.grid).shape))
            self._array = array.reshape(len(array), *(1, *grid.shape)[-3:])
        elif grid.has_orientation and image.grid.has_orientation:
            self._array, self._own = array, image.grid
            if not self._nearest(np.array([(0, *grid.shape)[-3:]]) // 2)[1].all():
                raise InputError(f"{paths[0]} lies elsewhere in space than the labels, so it is not shown.")
        else:
            raise InputError(
                f"{paths[0]} is not shown, since it has {describe(image.grid)}, but the labels {describe(grid)}."
            )
        self.dtype = np.dtype(array.dtype if array.dtype.name in _SENT_TYPES else np.float32)

    def describe(self, labels: Foreground) -> dict[str, Any]:
        """Return what the page needs to show planes, with a window that suits the vessels and what is near."""
        rng = np.random.default_rng(0)
        shape = np.array(labels.shape3)
        points = rng.integers(0, shape, (_SAMPLES, 3))
        if labels.count:
            points = labels.voxels[rng.integers(0, labels.count, _SAMPLES)]
            points[::2] += rng.integers(-_SURROUNDINGS, _SURROUNDINGS + 1, points[::2].shape, np.int32)
        values = self._at(points.clip(0, shape - 1)).astype(float)
        values = values[np.isfinite(values)]
        low, high = np.percentile(values, (0.5, 99.5)) if len(values) else (0, 1)
        margin = 0.1 * (high - low) or 0.5
        return {
            "type": self.dtype.name,
            "channels": len(self._array),
            "window": [low - margin, high + margin],
        }

    def plane(self, axis: int, index: int) -> bytes:
        """Return little-endian (channels, rows, columns) values across one of the labels' three axes."""
        shape = (1, *self._grid.shape)[-3:]
        if not (0 <= axis < 3 and 0 <= index < shape[axis]):
            raise InputError(f"the scan has no plane {index} along axis {axis}.")
        if self._own is None:
            values = np.moveaxis(self._array, axis + 1, 0)[index]
        else:
            rest = np.indices(shape[:axis] + shape[axis + 1 :]).reshape(2, -1).T
            values = self._at(np.insert(rest, axis, index, axis=1))
        return np.ascontiguousarray(values, self.dtype.newbyteorder("<")).tobytes()

    def _at(self, points: np.ndarray) -> np.ndarray:
        if self._own is None:
            return self._array[:, *points.T]
        nearest, inside = self._nearest(points)
        return np.where(inside, self._array[:, *nearest.T], 0)

    def _nearest(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the nearest index of the scan's own grid, and whether the point lies in it."""
        assert self._own
        nearest = np.rint(to_index(self._grid, self._own, points[:, -len(self._grid.shape) :])).astype(int)
        clipped = nearest.clip(0, np.subtract(self._own.shape, 1))
        return clipped, (clipped == nearest).all(axis=1)


def planes_of(grid: Grid) -> list[dict[str, Any]]:
    """Say how to show slices: each one's `axis`, and the `matrix` from (0, row, column) to right and up."""
    spacing = np.array((1, *grid.spacing)[-3:])
    shape = (1, *grid.shape)[-3:]

    def plane(
        title: str, axis: int, right: tuple[int, int], up: tuple[int, int], sides: str
    ) -> dict[str, Any]:
        matrix = np.zeros((3, 3))
        for row, (along, sign) in enumerate((right, up)):
            matrix[row, along + (along < axis)] = sign * spacing[along]
        return {"title": title, "axis": axis, "matrix": matrix.tolist(), "sides": sides}

    if is_flat(grid) or not grid.has_orientation:
        shown = []
        for axis in [shape.index(1)] if is_flat(grid) else range(3):
            down, across = np.delete(range(3), axis).tolist()
            if grid.has_orientation:  # Such files have x first.
                down, across = across, down
            shown.append(plane(f"Across {'ijk'[axis]}", axis, (across, 1), (down, -1), ""))
        return shown
    world, forward = nearest_axes(grid.affine[:3, :3])

    def stored(direction: tuple[int, int]) -> tuple[int, int]:
        axis = world.index(direction[0])
        return axis, direction[1] if forward[axis] else -direction[1]

    def letter(direction: tuple[int, int]) -> str:
        return ("LR", "PA", "IS")[direction[0]][direction[1] > 0]

    return [
        plane(title, world.index(normal), stored(right), stored(up), letter(right) + letter(up))
        for title, (normal, right, up) in _PLANES.items()
    ]


def _squeezed(grid: Grid) -> Grid:
    """Slicer and ITK-SNAP save what is drawn on a picture as a volume of one slice."""
    return replace(grid, shape=grid.shape[:2]) if grid.shape[2:] == (1,) else grid
