"""Read images: grey, RGB, one file per channel, or a DICOM series."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.geometry import describe, reorientation_between
from tubule.io.atomic import PathLike
from tubule.io.formats import open_file
from tubule.io.messages import blaming
from tubule.io.stored import Stored
from tubule.volume import Grid, Image


def read_image(paths: PathLike | Sequence[PathLike], *, spacing: ArrayLike | None = None) -> Image:
    """Read a scan or a picture.

    Parameters
    ----------
    paths : path or sequence of path
        A file, or a folder with a DICOM series. Several paths are the channels of one image.
    spacing : array_like of float, optional
        Voxel size in mm along each array axis, for a file that has none or only a detector's.

    Returns
    -------
    Image
        The intensities as `(channels, *shape)`, in the index order of `read_labels`. Opacity is dropped.
    """
    files = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    first, *others = (_read_one(path, spacing) for path in files)
    arrays = [first.array]
    for path, image in zip(files[1:], others, strict=True):
        turn = reorientation_between(image.grid, first.grid)
        if turn is None:
            raise InputError(
                f"{path} and {files[0]} are channels of one image, but lie on different grids:\n"
                f"  {path}: {describe(image.grid)}\n  {files[0]}: {describe(first.grid)}\n"
                "Register them first."
            )
        arrays.append(turn.apply(image.array))
    return Image(np.concatenate(arrays), first.grid) if others else first


def read_grid(path: PathLike, *, spacing: ArrayLike | None = None) -> Grid:
    """Read the grid of an image from its header alone. See `read_image` for the parameters."""
    with blaming(path):
        return open_file(Path(path), spacing).grid


def _read_one(path: Path, spacing: ArrayLike | None) -> Image:
    with blaming(path):
        stored = open_file(path, spacing)
        values = _all_values(stored)
    shape, axis = stored.stored_shape, stored.channel_axis
    array = np.moveaxis(values.reshape(*shape[:axis], stored.channels, *shape[axis:]), axis, 0)
    if stored.palette is not None:
        colours = stored.palette if np.ptp(stored.palette, axis=1).any() else stored.palette[:, :1]
        array = colours.T.take(array[0], axis=1, mode="clip")
    if stored.colours and stored.channels % 2 == 0:
        array = array[:-1]
    if stored.scale != (1, 0):
        array = array * np.float32(stored.scale[0]) + np.float32(stored.scale[1])
    return Image(array.transpose(0, *range(len(shape), 0, -1)) if stored.reverse else array, stored.grid)


def _all_values(stored: Stored) -> np.ndarray:
    # Memory grows with the data that really arrive, not with what a damaged header declares.
    data, dtype = bytearray(), np.dtype("u1")
    for chunk in stored.chunks():
        dtype = np.dtype("u1") if chunk.dtype == bool else chunk.dtype.newbyteorder("=")
        data += np.ascontiguousarray(chunk, dtype).data
    return np.frombuffer(data, dtype)
