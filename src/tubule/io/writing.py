"""Write label maps and images."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tubule.errors import InputError, require
from tubule.io.atomic import PathLike
from tubule.io.content import Content
from tubule.io.formats import save
from tubule.volume import Grid, Image, Labels, Volume, as_foreground


def write_labels(
    path: PathLike,
    labels: Labels,
    like: Grid | Volume | Image,
    *,
    names: Mapping[int, str] | None = None,
    colours: Mapping[int, str] | None = None,
) -> None:
    """Write labels as unscaled integers, whole or not at all.

    Parameters
    ----------
    path : path
        Its ending picks the format. Missing folders are made.
    labels : array_like of int, Foreground or Volume
        In the index order of `like`.
    like : Grid, Volume or Image
        The input whose grid the output gets; in the same format, also its header.
    names : mapping of int to str, optional
        Class names, stored in NIfTI and NRRD files. By default those of `like`.
    colours : mapping of int to str, optional
        Colours such as `"#ff8000"`, stored with the names. By default those of Tubule's pictures.
    """
    # An array in Fortran order already lies as most formats store it.
    transposed = isinstance(labels, np.ndarray) and np.isfortran(labels)
    foreground = as_foreground(np.asarray(labels).T if transposed else labels)
    shape = foreground.shape[::-1] if transposed else foreground.shape
    grid = like if isinstance(like, Grid) else like.grid
    if shape != grid.shape:
        raise InputError(f"{path}: the labels have shape {shape}, but their grid has {grid.shape}.")
    names = getattr(like, "names", {}) if names is None else names
    save(Path(path), Content(foreground, grid, names, transposed, colours or {}))


def write_dicom_seg(
    path: PathLike,
    volume: Volume,
    series: PathLike,
    *,
    colours: Mapping[int, str] | None = None,
    automatic: bool = False,
    resample: bool = False,
) -> None:
    """Write labels as a DICOM segmentation of a series, whole or not at all. It needs the extra `dicom`.

    Parameters
    ----------
    path : path
        The file to write.
    volume : Volume
        Labels on the voxels of the series, in any storage order, and perhaps cropped. Others are refused.
    series : path
        A folder of DICOM slices, or one DICOM file.
    colours : mapping of int to str, optional
        As in `write_labels`.
    automatic : bool
        Record that a program alone made the labels. Otherwise they count as semi-automatic.
    resample : bool
        Move labels on another grid by nearest neighbour.
    """
    require("highdicom")
    from tubule.io.formats import dicom_seg_output

    dicom_seg_output.write(Path(path), volume, Path(series), colours or {}, automatic, resample)


def write_image(path: PathLike, image: Image) -> None:
    """Write an image of one channel, whole or not at all."""
    if image.array.shape != (1, *image.grid.shape):
        raise InputError(
            f"{path}: the image has shape {image.array.shape}, but a file takes {(1, *image.grid.shape)}."
        )
    save(Path(path), Content(image.array[0], image.grid))
