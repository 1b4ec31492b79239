"""The file formats. Each module has `read(path, ending) -> Stored` and `write(path, ending, content)`.

A module, and the library behind it, is imported only when a file of its format is met.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tubule.checks import as_spacing
from tubule.io.content import Content
from tubule.io.endings import FORMATS, is_dicom, verified_ending, writable_ending
from tubule.io.messages import log
from tubule.io.stored import Segment, Stored
from tubule.volume import Grid

_SHEAR = 0.02  # Cosine between two axes; it biases a diagonal by about 1%.


def open_file(path: Path, spacing: ArrayLike | None = None, *, labels: bool = False) -> Stored:
    """Read the header of a file or a DICOM folder. Call it, and stream the result, within `blaming`."""
    if not labels and (path.is_dir() or is_dicom(path)):
        stored = import_module(f"{__name__}.dicom").read(path, use_detector=spacing is None)
    elif labels and is_dicom(path):
        stored = import_module(f"{__name__}.dicom_seg").read(path)
    else:
        ending = verified_ending(path)
        with np.errstate(all="ignore"):
            stored = import_module(f"{__name__}.{FORMATS[ending].module}").read(path, ending)
    if labels and stored.as_stack:  # Labels have no channels.
        stored = stored.as_stack()
    grid = stored.grid
    directions = grid.affine[:3, : len(grid.shape)] / grid.spacing
    if (cosine := np.abs(np.triu(directions.T @ directions, 1)).max()) > _SHEAR:
        log.warning(
            f"{path}: its grid is sheared by {np.degrees(np.arcsin(min(cosine, 1))):.1f} degrees, but "
            "distances assume right angles and will be biased. Resample it to an orthogonal grid."
        )
    return stored if spacing is None else replace(stored, grid=_with_spacing(grid, spacing, path))


def read_segments(path: Path) -> Sequence[Segment]:
    """Read only the classes that a label file names. Call it within `blaming`."""
    if is_dicom(path):
        return import_module(f"{__name__}.dicom_seg").read_segments(path)
    return open_file(path, labels=True).segments


def save(path: Path, content: Content) -> None:
    """Write a file, atomically, in the format of its ending."""
    ending = writable_ending(path)
    import_module(f"{__name__}.{FORMATS[ending].module}").write(path, ending, content)


def _with_spacing(grid: Grid, spacing: ArrayLike, path: Path) -> Grid:
    sizes = as_spacing(spacing, len(grid.shape))
    if not grid.has_spacing:
        return grid.with_spacing(sizes)
    if not np.allclose(sizes, grid.spacing, rtol=1e-3, atol=0):
        own = ", ".join(f"{size:g}" for size in grid.spacing)
        log.warning(f"{path} keeps its own spacing ({own} mm); the given one serves files that have none.")
    return grid
