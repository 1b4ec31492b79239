"""Read a closed surface as a label map."""

import math
from pathlib import Path

from numpy.typing import ArrayLike

from tubule.checks import as_spacing
from tubule.errors import InputError
from tubule.geometry.solid import Solid
from tubule.io.endings import surface_ending
from tubule.io.formats import stl, vtp
from tubule.io.messages import blaming, log, mention
from tubule.io.stored import check_size
from tubule.volume import Volume

_BEST_ACROSS, _USUAL_VOXELS = 12, 1_000_000
"""Voxels across the thinnest vessel, as long as the whole solid takes no more than these: seconds to measure."""

_LEAST_ACROSS, _MOST_VOXELS = 4, 10_000_000
"""The same at the least, and the voxels that this may cost. Tracing them takes 1.5 GB."""

_WHOLE_ACROSS = 2
"""With fewer voxels across, a vessel may fall apart."""


def read_filled(path: Path, spacing: ArrayLike | None) -> Volume:
    """Return the mask of what an STL or VTP file encloses. Without a `spacing`, choose one and say so."""
    with blaming(path):
        if not path.stat().st_size:
            raise InputError("the file is empty. Copy or download it again.")
        solid = Solid.inside((stl if surface_ending(path) == ".stl" else vtp).read(path))
        grid = solid.grid_around(
            [_voxel_size(solid, path)] * 3 if spacing is None else as_spacing(spacing, 3)
        )
        try:
            check_size(grid.shape)
        except InputError:
            raise InputError(
                f"it would take {grid.shape} voxels, past the limit. Give a larger --spacing."
            ) from None
        mask = solid.voxels(grid)
        if not mask.count:
            raise InputError("it encloses no voxel's centre. Give a smaller --spacing.")
    return Volume(mask, grid)


def _voxel_size(solid: Solid, path: Path) -> float:
    volume, thinnest = solid.sizes()
    size = max(thinnest / _BEST_ACROSS, math.cbrt(volume / _USUAL_VOXELS))
    size = max(min(size, thinnest / _LEAST_ACROSS), math.cbrt(volume / _MOST_VOXELS))
    size = float(f"{size:.2g}")
    said = f"{path} is taken to be in mm, and filled with voxels of {size:g} mm: {thinnest / size:.1f} across its "
    said += f"thinnest vessel, of {thinnest:.2g} mm."
    if thinnest < _WHOLE_ACROSS * size:
        log.warning(
            f"{said} That vessel may fall apart. Smaller voxels, given with --spacing, need more memory."
        )
    else:
        mention(said)
    return size
