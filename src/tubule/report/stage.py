"""Label maps as a page draws them. It gets their runs, from which it builds the surfaces itself."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tubule.colours import class_colour
from tubule.foreground import Foreground
from tubule.geometry import Reorientation
from tubule.report.packing import jpeg_url, packed_table
from tubule.volume import Grid, Image
from tubule.wording import class_name

MAX_RUNS, MAX_VOXELS, MAX_SIDE = 400_000, 8_000_000, 2048
"""A larger map is shown with larger voxels, so that it still turns smoothly."""

_IMAGE_SIDE = 1280
_BACKDROP_WHITE = 190
"""An image under labels is subdued, so that colour means a class and nothing else."""


class Stage:
    """Maps on one grid, turned to face the reader and made coarser if they are large.

    Attributes
    ----------
    maps : list of Foreground
        As they are drawn, on `grid`.
    classes : (C,) int
        Those of all maps. The page numbers them from 1.
    """

    def __init__(self, maps: Sequence[Foreground], grid: Grid) -> None:
        self._turn = _facing(grid)
        self._factor = 1
        self.flat = is_flat(grid)
        self.maps, self.grid = [self._turn.apply(one) for one in maps], self._turn.apply(grid)
        while _too_large(self.maps):
            self.maps = list(map(_halved, self.maps))
            self.grid = _halved_grid(self.grid)
            self._factor *= 2
        self.classes = np.unique(np.concatenate([one.classes for one in self.maps]))
        self._matrix = _display_matrix(self.grid)
        self._to_index = np.linalg.pinv(self.grid.affine[:3, : len(grid.shape)])

    def indices(self, positions: ArrayLike) -> np.ndarray:
        """Take RAS mm to indices of the `grid`."""
        return (np.asarray(positions) - self.grid.affine[:3, 3]) @ self._to_index.T

    def places(self, positions: ArrayLike) -> np.ndarray:
        """Take RAS mm to the page's own coordinates."""
        return self.indices(positions) @ self._matrix[:, -len(self.grid.shape) :].T

    def numbers(self, values: Any) -> Any:
        """Return the page's number for each class. One that no map has, as a doubt may name, gets 0."""
        if len(self.classes) == 1:  # A mask's value may differ from that in its findings.
            return np.sign(values)
        return np.where(np.isin(values, self.classes), np.searchsorted(self.classes, values) + 1, 0)

    def runs(self, labels: Foreground) -> str:
        """Pack one of the `maps`."""
        numbers = np.searchsorted(self.classes, labels.values) + 1
        return packed_table(np.column_stack([labels.runs[:, :3], labels.lengths, numbers]))

    def backdrop(self, image: Image | None) -> str | None:
        """Return an image on the maps' first grid as a URL, if that is flat."""
        if not (image and self.flat):
            return None
        channels = self._turn.apply(image.array)
        shown = channels if len(channels) == 3 else channels[:1]
        grey = shown.mean(axis=0, dtype=np.float32).reshape(channels.shape[-2:])
        known = grey[np.isfinite(grey)]
        low, high = np.percentile(known, (0.5, 99.8)) if len(known) else (0, 1)
        levels = np.nan_to_num((grey - low) / ((high - low) or 1)).clip(0, 1)
        return jpeg_url((_BACKDROP_WHITE * levels).astype(np.uint8), _IMAGE_SIDE)

    def to_json(self, names: Mapping[int, str]) -> dict[str, Any]:
        """Return all that the page must know to draw any of the maps."""
        grid = self.grid
        coarse = (
            f"This case is large, so its voxels are shown {self._factor} times as wide, which can close gaps."
        )
        axes = "RAS" if grid.has_orientation else "ijk"
        return {
            "shape": self.maps[0].shape3,
            "box": (_box(self.maps, whole=self.flat) - 0.5).tolist(),
            "matrix": self._matrix.tolist(),
            "voxel": float(np.median(grid.spacing[-2:] if self.flat else grid.spacing)),
            "unit": "mm" if grid.has_spacing else "px",
            "flat": self.flat,
            "axes": "" if self.flat else axes,
            "note": coarse if self._factor > 1 else "",
            # A key is text, since a large class value would not survive as a JavaScript number.
            "classes": [
                {"key": str(value), "name": class_name(value, names), "colour": class_colour(value)}
                for value in self.classes.tolist()
            ],
        }


def is_flat(grid: Grid) -> bool:
    """Tell whether a grid is 2D, or a volume of one slice."""
    return len(grid.shape) == 2 or 1 in grid.shape


def _facing(grid: Grid) -> Reorientation:
    """Make the last two axes of a flat grid its rows and columns. Files with an orientation have x first."""
    axes = list(range(len(grid.shape)))
    if not is_flat(grid):
        return Reorientation(tuple(axes))
    thin = [axes.pop(grid.shape.index(1))] if len(axes) == 3 else []
    return Reorientation((*thin, *(axes[::-1] if grid.has_orientation else axes)))


def _display_matrix(grid: Grid) -> np.ndarray:
    """Take indices to RAS; a flat grid, to the plane that the viewer sees from the top."""
    if not is_flat(grid):
        return grid.affine[:3, :3]
    down, across = grid.spacing[-2:]
    return np.array([[0, 0, across], [0, -down, 0], [0, 0, 0]])


def _box(maps: Sequence[Foreground], *, whole: bool) -> np.ndarray:
    boxes = np.array([one.box for one in maps if one.count])
    if whole or not len(boxes):
        return np.array([(0, 0, 0), maps[0].shape3])
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _too_large(maps: Sequence[Foreground]) -> bool:
    if sum(len(one.runs) for one in maps) > 4 * MAX_RUNS:  # Many methods must fit the page together.
        return True
    return any(
        len(one.runs) > MAX_RUNS or one.count > MAX_VOXELS or max(one.shape) > MAX_SIDE for one in maps
    )


def _halved(labels: Foreground) -> Foreground:
    """Keep each block of 2 x 2 x 2 voxels that has foreground, so that no thin vessel is lost."""
    shape = tuple((size + 1) // 2 for size in labels.shape)
    voxels = labels.voxels[:, -labels.ndim :] // 2
    first = np.unique(np.ravel_multi_index(tuple(voxels.T), shape), return_index=True)[1]
    return Foreground.from_voxels(voxels[first], labels.labels[first], shape)


def _halved_grid(grid: Grid) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world([0.5 if size > 1 else 0 for size in grid.shape])
    affine[:3, : len(grid.shape)] *= 2
    return replace(grid, shape=tuple((size + 1) // 2 for size in grid.shape), affine=affine)
