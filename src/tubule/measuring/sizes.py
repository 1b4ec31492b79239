"""Areas and diameters of sections, rid of the ripple that voxels leave on a wall."""

import numpy as np

from tubule.measuring._kernels.averages import average_along
from tubule.skeleton._kernels.sections import DIRECTIONS, Cuts
from tubule.skeleton.sections import Cutter

_NEAR, _FAR, _ALIKE = 0.7, 4.0, 0.25
"""Sizes are averaged along the vessel: over `_NEAR` voxels, and then over `_FAR` among the sections whose
diameters differ by about `_ALIKE` voxels at most, which spares a stenosis."""

_OVAL = 0.25
"""Calliper widths within this many voxels of those of an oval of the same area differ only through the grid."""


def equivalent_diameters(areas: np.ndarray, ndim: int) -> np.ndarray:
    """Return the diameters of circles with the areas of `Cuts`, which in 2D are widths already."""
    return areas.copy() if ndim == 2 else np.sqrt(areas * (4 / np.pi))


def smooth_sizes(
    cutter: Cutter, cuts: Cuts, normals: np.ndarray, steps: np.ndarray, stretches: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the area and the equivalent, least and greatest diameter. Averages stay within a stretch."""
    spacing = np.array(cutter.grid.spacing)
    flat = cutter.lumen.ndim == 2
    rows_per_voxel = np.linalg.norm(normals @ cutter.basis.T, axis=1) / steps
    sizes = np.column_stack([cuts.areas.astype(np.float32), cuts.widths])
    for voxels, tolerance in ((_NEAR, np.inf), (_FAR, _ALIKE * spacing.mean())):
        diameters = equivalent_diameters(sizes[:, 0], cutter.lumen.ndim)
        sizes = average_along(sizes, stretches, voxels * rows_per_voxel, diameters, tolerance)
    area, widths = sizes[:, 0].astype(float), sizes[:, 1:]
    if flat:
        return np.full(len(area), np.nan), area, area, area
    # The squared width of an oval is a constant and one sine over half a turn.
    turns = np.linspace(0, 2 * np.pi, DIRECTIONS, endpoint=False, dtype=np.float32)
    fit = (1 + 2 * np.cos(turns - turns[:, None])) / DIRECTIONS
    ovals = np.sqrt(np.abs(np.square(widths) @ fit))
    equivalent = 2 * np.sqrt(area / np.pi)
    # Callipers rest on the crests of the ripple, which adds the same to every width. The area tells how much.
    least, greatest = ovals.min(axis=1), ovals.max(axis=1)
    ovals -= ((least + greatest) / 2 - np.hypot((greatest - least) / 2, equivalent))[:, None]
    grain = _OVAL**2 * (np.square(spacing) * (1 - np.square(normals))).max(axis=1)
    real = 1 - grain / np.maximum(np.square(widths - ovals).mean(axis=1), grain)
    widths = ovals + real[:, None].astype(np.float32) * (widths - ovals)
    return (
        area,
        equivalent,
        np.minimum(widths.min(axis=1), equivalent),
        np.maximum(widths.max(axis=1), equivalent),
    )
