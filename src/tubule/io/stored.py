"""What every format's reader returns: a file's geometry, and a way to stream its values."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.io.messages import log
from tubule.io.units import mm_per
from tubule.volume import Grid

MAX_VOXELS = 2**35
MAX_PLANE = 2**30
"""Voxels in any plane of a volume: the tables that index runs have one entry for each."""
MAX_SIDE = 2**20
MAX_CHANNELS = 2**10
MAX_CLASSES = 2**20
_MAX_MM = 1e12

SEVERAL_FILES = re.compile(r"LIST( \w+)?|.*%\d*d.*( +-?\d+){2,}")
"""How a detached header says that each slice has a file."""


class Segment(NamedTuple):
    """A named structure, stored as `value` in one layer of a file, with its CSS colour if it has one."""

    name: str
    layer: int
    value: int
    colour: str | None = None


@dataclass(frozen=True, eq=False)
class Stored:
    """A file whose header has been read.

    Attributes
    ----------
    grid : Grid
        In the order of the array that users get.
    chunks : callable
        Yields the values as flat pieces, in storage order. A piece holds whole voxels.
        It raises unless the file holds exactly what the header declares.
    reverse : bool
        True if the grid's first axis runs fastest in the file.
    channels, channel_axis : int
        Values per voxel, and where their axis stands among the stored axes, slowest first.
    colours : bool
        True if the channels are red, green, blue and perhaps opacity, or grey and opacity.
    palette : (N, 3) uint8 or None
        The colours, if the values are indices into them.
    scale : (float, float)
        Slope and intercept that turn a stored value into the real one.
    segments : sequence of Segment
        The classes that the file names.
    lossy : bool
        True if compression has changed the values.
    side_file : Path or None
        A second file that is read: the values of a detached header, or the spacing of a TIFF.
    as_stack : callable or None
        Returns the other reading of a file whose planes may be channels or the slices of a thin stack.
    pieces : callable or None
        Stands in for `chunks` where a file holds no whole volume. It returns the runs of the segments in
        storage order, unsorted and perhaps overlapping.
    """

    grid: Grid
    chunks: Callable[[], Iterator[np.ndarray]]
    reverse: bool = False
    channels: int = 1
    channel_axis: int = 0
    colours: bool = False
    palette: np.ndarray | None = None
    scale: tuple[float, float] = (1.0, 0.0)
    segments: Sequence[Segment] = field(default=())
    lossy: bool = False
    side_file: Path | None = None
    as_stack: Callable[[], "Stored"] | None = None
    pieces: Callable[[], Foreground] | None = None

    def __post_init__(self) -> None:
        check_size(self.grid.shape, self.channels)
        axes = self.grid.affine[:3, : len(self.grid.shape)]
        if (
            not (np.abs(self.grid.affine) < _MAX_MM).all()
            or np.linalg.matrix_rank(axes, 1 / _MAX_MM) < axes.shape[1]
        ):
            raise InputError(
                f"its voxel size is zero, or its geometry is not finite: the axes are {axes.T.tolist()} and "
                f"the origin is {self.grid.affine[:3, 3].tolist()}. Export it again with a valid header."
            )

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The grid's sizes, slowest axis first."""
        return self.grid.shape[::-1] if self.reverse else self.grid.shape


def check_size(shape: Sequence[int], channels: int = 1) -> None:
    """Refuse a declared shape that is neither 2D nor 3D, or lies past the limits."""
    if len(shape) not in (2, 3) or min(*shape, channels) < 1:
        raise InputError(f"its shape is {tuple(shape)}, but must be 2D or 3D and not empty.")
    if channels > MAX_CHANNELS:
        raise InputError(
            f"its shape is {(*shape, channels)}, past the limit of {MAX_CHANNELS:,} channels or layers."
        )
    voxels = math.prod(shape)
    if voxels * channels > MAX_VOXELS or voxels // min(shape) > MAX_PLANE or max(shape) > MAX_SIDE:
        raise InputError(
            f"its header declares the shape {tuple(shape)}, past the limit of {MAX_VOXELS:,} voxels, "
            f"{MAX_PLANE:,} in a plane and {MAX_SIDE:,} along an axis. If the header is right, crop the file."
        )


def split_channels(sizes: Sequence[int]) -> tuple[tuple[int, ...], int]:
    """Return the spatial shape and the number of channels, where space comes first."""
    if sum(size != 1 for size in sizes[3:]) > 1:
        raise InputError(
            f"its shape is {tuple(map(int, sizes))}, but must be 2D or 3D. Save one volume per file."
        )
    return tuple(map(int, sizes[:3])), math.prod(map(int, sizes[3:]))


def header_unit(unit: str, path: Path) -> float:
    """Return the length in mm of a unit that a NRRD or MetaImage header names. By their custom it is mm."""
    if (mm := mm_per(unit)) is None and unit.strip("? "):
        log.warning(f"{path}: its unit of length, '{unit}', is unknown and is taken for mm.")
    return mm or 1.0


def affine_from(axes: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """Build a 4x4 affine from one row of two or three world components for each array axis."""
    affine = np.zeros((4, 4))
    affine[: axes.shape[1], : len(axes)] = axes.T
    affine[: len(origin), 3] = origin
    affine[3, 3] = 1
    if len(axes) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return affine
