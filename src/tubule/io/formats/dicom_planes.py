"""Where DICOM frames lie: those of a segmentation, and those of the series that it refers to."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydicom import Dataset

from tubule.errors import InputError
from tubule.geometry import LPS_TO_RAS
from tubule.io.stored import affine_from
from tubule.volume import Grid

_SLICE_TOLERANCE = 0.1
"""Of the distance between slices."""

_SAME_PLACE = 1e-3
"""In mm, and for cosines. Files round each frame's numbers on their own."""


def frame_values(header: Dataset, group: str, key: str) -> list[Any]:
    """Return what each frame of a file has under `key`: in its own `group`, the shared one, or the header."""
    shared = [
        part[group][0] for part in header.get("SharedFunctionalGroupsSequence") or [] if part.get(group)
    ]
    common = (shared[0] if shared else header).get(key)
    frames = header.get("PerFrameFunctionalGroupsSequence")
    if not frames:
        return [common] * int(header.get("NumberOfFrames") or 1)
    return [own[0].get(key, common) if (own := frame.get(group)) else common for frame in frames]


def stack_frames(headers: Sequence[Dataset], steps: Sequence[float] = ()) -> tuple[Grid, np.ndarray]:
    """Return the grid of the frames of these files, as (column, row, slice), and the slice of each frame.

    Slices that no frame lies in are allowed. The distance between slices is the first of `steps` that fits, or
    else the least between two frames. A single slice without `steps` is 2D.
    """

    def table(group: str, key: str) -> np.ndarray | None:
        values = [value for header in headers for value in frame_values(header, group, key)]
        return np.array([list(value) for value in values], float) if all(values) else None

    shape = (int(headers[0].Columns), int(headers[0].Rows))
    positions = table("PlanePositionSequence", "ImagePositionPatient")
    directions = table("PlaneOrientationSequence", "ImageOrientationPatient")
    sizes = table("PixelMeasuresSequence", "PixelSpacing")
    if positions is None or directions is None or sizes is None:
        flat = Grid(shape, LPS_TO_RAS, has_spacing=False, has_orientation=False)
        count = sum(int(header.get("NumberOfFrames") or 1) for header in headers)
        return flat if sizes is None else flat.with_spacing(sizes[0, ::-1]), np.zeros(count, int)
    if max(np.ptp(directions, axis=0).max(), np.ptp(sizes, axis=0).max()) > _SAME_PLACE:
        raise InputError("its frames differ in direction or pixel size. Export one stack of parallel frames.")
    plane = directions[0].reshape(2, 3) * sizes[0, ::-1, None]
    grid = Grid(shape, LPS_TO_RAS @ affine_from(plane, positions[0]))
    normal = (LPS_TO_RAS @ grid.affine)[:3, 2]
    heights = positions @ normal
    gaps = np.diff(np.sort(heights))
    gaps = gaps[gaps > _SAME_PLACE]
    if not len(gaps) and not steps:
        return grid, np.zeros(len(heights), int)
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    for step in [*steps, *np.sort(gaps)[:1]]:
        count = int(np.rint(gaps / step).sum())
        # From the frames' own positions, which keeps the tilt of a gantry.
        onward = (last - first) / count if count else normal * step
        slices = np.rint((heights - heights.min()) / (onward @ normal)).astype(int)
        if (
            np.linalg.norm(positions - first - slices[:, None] * onward, axis=1).max()
            < _SLICE_TOLERANCE * step
        ):
            affine = LPS_TO_RAS @ affine_from(np.vstack([plane, onward]), first)
            return replace(grid, shape=(*shape, count + 1), affine=affine), slices
    raise InputError("its frames do not lie in one even stack of slices. Export one stack, resampled evenly.")
