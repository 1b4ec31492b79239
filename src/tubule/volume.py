"""Label maps and images together with their place in the world."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tubule.checks import as_spacing
from tubule.foreground import Foreground


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an array lie.

    Attributes
    ----------
    shape : tuple of int
        Two or three sizes.
    affine : (4, 4) float
        Array index to RAS mm. A 2D index `(i, j)` is `(i, j, 0)`.
    has_spacing : bool
        False if neither the file nor the user gave a voxel size, so that distances are in pixels.
    has_orientation : bool
        False if the file does not say how its axes lie in the body.
    header : object
        What the reader kept so that an output can have its input's header.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    has_spacing: bool = True
    has_orientation: bool = True
    header: Any = None

    @classmethod
    def from_spacing(cls, shape: Sequence[int], spacing: ArrayLike | None = None) -> "Grid":
        """Return the grid of a bare array, whose axes are x, y and z."""
        sizes = (*as_spacing(spacing, len(shape)), 1.0)[:3]
        return cls(
            tuple(shape), np.diag([*sizes, 1.0]), has_spacing=spacing is not None, has_orientation=False
        )

    @property
    def spacing(self) -> tuple[float, ...]:
        """Voxel size in mm along each array axis."""
        return tuple(np.linalg.norm(self.affine[:3, : len(self.shape)], axis=0).tolist())

    @property
    def unit(self) -> str:
        """That of all lengths: "mm", or "pixels" without a spacing."""
        return "mm" if self.has_spacing else "pixels"

    def with_spacing(self, spacing: ArrayLike) -> "Grid":
        """Return the grid with voxels of another size, in mm along each array axis."""
        affine = self.affine.copy()
        affine[:3, : len(self.shape)] *= np.divide(as_spacing(spacing, len(self.shape)), self.spacing)
        return replace(self, affine=affine, has_spacing=True)

    def to_world(self, voxels: ArrayLike) -> np.ndarray:
        """Map (N, ndim) array indices, whole or not, to (N, 3) RAS mm."""
        return np.asarray(voxels) @ self.affine[:3, : len(self.shape)].T + self.affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Volume:
    """A label map with its grid and class names. The dense `array` is built only when asked for.

    Attributes
    ----------
    foreground : Foreground
        The labelled voxels, in compact form.
    grid : Grid
        Where they lie.
    names : dict of int to str
        The names of those classes that have one.
    """

    foreground: Foreground
    grid: Grid
    names: dict[int, str] = field(default_factory=dict)

    @cached_property
    def array(self) -> np.ndarray:
        """The labels as integers, in the file's index order."""
        return self.foreground.to_array()

    @property
    def spacing(self) -> tuple[float, ...]:
        """Voxel size in mm along each array axis."""
        return self.grid.spacing

    @property
    def affine(self) -> np.ndarray:
        """Array index to RAS mm."""
        return self.grid.affine


@dataclass(frozen=True, eq=False)
class Image:
    """A scan with its grid.

    Attributes
    ----------
    array : (channels, ...) array
        The intensities. The other axes are the grid's.
    grid : Grid
        Where the voxels lie.
    """

    array: np.ndarray
    grid: Grid


Labels = ArrayLike | Foreground | Volume


def as_foreground(labels: Labels) -> Foreground:
    """Return the compact form of an array, or the one that a volume already has."""
    if isinstance(labels, Volume):
        return labels.foreground
    return labels if isinstance(labels, Foreground) else Foreground.from_array(labels)


def as_volume(labels: Labels, spacing: ArrayLike | None = None) -> Volume:
    """Return a volume as it is and an array on a grid of pixels, unless a `spacing` is given."""
    if isinstance(labels, Volume):
        return (
            labels
            if spacing is None
            else Volume(labels.foreground, labels.grid.with_spacing(spacing), labels.names)
        )
    foreground = as_foreground(labels)
    return Volume(foreground, Grid.from_spacing(foreground.shape, spacing))


def spacing_of(labels: Labels, spacing: ArrayLike | None, ndim: int) -> tuple[float, ...]:
    """Return the checked `spacing`; without one, the volume's own, or 1 for a bare array."""
    return labels.spacing if spacing is None and isinstance(labels, Volume) else as_spacing(spacing, ndim)
