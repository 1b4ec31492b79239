"""Cross-sections at right angles to each branch, about a voxel apart."""

from typing import NamedTuple

import numpy as np

from tubule.measuring._average_kernel import average_along
from tubule.measuring.courses import Courses
from tubule.skeleton._kernels.sections import CLEAR, DIRECTIONS, END, JUNCTION, Cuts
from tubule.skeleton.sections import Cutter
from tubule.skeleton.topology import Topology

MARKS = {CLEAR: "", END: "end", JUNCTION: "junction"}

_NEAR, _FAR, _ALIKE = 0.7, 4.0, 0.25
"""To take out the grid's ripple, sizes are averaged along the branch: over `_NEAR` voxels, and then over `_FAR`
among the sections whose diameters differ by about `_ALIKE` voxels at most, which spares a stenosis."""

_OVAL = 0.25
"""Calliper widths within this many voxels of those of an oval of the same area differ only through the grid."""

_MOST_PER_SLICE = 20
"""Sections to the thickest side of a voxel. More would only repeat each other."""

_FLARE = 0.1
"""A section flares if it is longer, by this share of its least diameter, than the one half a radius on."""


class Sections(NamedTuple):
    """Where the sections lie, and what they measure. In 2D, `area` is NaN and each diameter is the width."""

    branch: np.ndarray
    distance: np.ndarray
    places: np.ndarray
    normals: np.ndarray
    area: np.ndarray
    equivalent_diameter: np.ndarray
    min_diameter: np.ndarray
    max_diameter: np.ndarray
    inscribed_diameter: np.ndarray
    curvature: np.ndarray
    mark: np.ndarray


def cut_branches(topology: Topology, courses: Courses) -> Sections:
    """Cut each branch into equal parts no longer than the finest spacing, and measure the middle of each."""
    line, coarsest = topology.centreline, topology.voxel_size
    cutter, finest = line.cutter, max(min(line.cutter.grid.spacing), coarsest / _MOST_PER_SLICE)
    counts = np.ceil(courses.lengths / finest - 1e-6).astype(int).clip(1)
    branch = np.arange(len(counts)).repeat(counts)
    steps = (courses.lengths / counts)[branch]
    distance = (np.arange(len(branch)) - (counts.cumsum() - counts)[branch] + 0.5) * steps

    rows, weights = courses.rows_around(branch, distance)
    radii, rows = (topology.radii[rows] * weights).sum(axis=1), topology.rows[rows]
    nearest = np.where(weights[:, 0] > 0.5, rows[:, 0], rows[:, 1])
    places, reach = courses.places(branch, distance), np.maximum(radii / 2, finest)
    normals = courses.directions(branch, distance - reach, distance + reach)
    cuts = cutter.cut(line.places, places, normals, radii, line.classes[nearest])

    mark = cuts.marks
    mark[(line.to_tip[rows] * weights).sum(axis=1) < cuts.widths.max(axis=1) / 2] = END
    mark[line.in_junction[rows].any(axis=1) | np.isnan(cuts.areas)] = JUNCTION
    _widen_junctions(mark, branch, cuts.widths, np.ceil(reach / finest).astype(int), finest)
    alone = mark != CLEAR
    stretches = ((np.diff(branch, prepend=0) != 0) | alone | np.roll(alone, 1)).cumsum()
    sizes = _sizes(cutter, cuts, normals, steps.clip(finest / 2), stretches)
    curvature = courses.curvatures(branch, distance, np.maximum(radii, 2 * coarsest))
    return Sections(branch, distance, places, normals, *sizes, 2 * radii, curvature, mark)


def _widen_junctions(
    mark: np.ndarray, branch: np.ndarray, widths: np.ndarray, span: np.ndarray, voxel: float
) -> None:
    """Also mark the sections that graze the mouth of another vessel: they flare to one side, towards a junction."""
    least, at = widths.min(axis=1), np.arange(len(mark))
    elongation = widths.max(axis=1) - least
    for way in (1, -1):
        beyond = (at + way * span).clip(0, len(at) - 1)
        flares = (elongation - elongation[beyond] > _FLARE * least + voxel / 2) & (branch[beyond] == branch)
        walked = mark[::way]
        before = np.maximum.accumulate(np.where((flares & (mark == CLEAR))[::way], 0, at))
        walked[walked[before] == JUNCTION] = JUNCTION


def _sizes(
    cutter: Cutter, cuts: Cuts, normals: np.ndarray, steps: np.ndarray, stretches: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return the area and the equivalent, least and greatest diameter, rid of the grid's ripple."""
    spacing, flat = np.array(cutter.grid.spacing), cutter.lumen.ndim == 2
    rows_per_voxel = np.linalg.norm(normals @ cutter.basis.T, axis=1) / steps
    sizes = np.column_stack([cuts.areas.astype(np.float32), cuts.widths])
    for voxels, tolerance in ((_NEAR, np.inf), (_FAR, _ALIKE * spacing.mean())):
        diameters = sizes[:, 0].copy() if flat else np.sqrt(sizes[:, 0] * np.float32(4 / np.pi))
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
