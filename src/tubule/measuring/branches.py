"""What each branch measures: its sections in sum, its stenosis, its place in the tree and its volume."""

import numpy as np

from tubule._kernels.shares import share_out
from tubule.foreground import Foreground, on_three_axes
from tubule.measuring.courses import Courses
from tubule.measuring.profiles import Sections
from tubule.skeleton import Skeleton
from tubule.skeleton._kernels.sections import CLEAR, JUNCTION
from tubule.skeleton.centreline import THIN
from tubule.skeleton.topology import Topology

SUMMARY = (
    *("area", "equivalent_diameter", "min_diameter", "max_diameter", "mean_curvature", "max_curvature"),
    *("narrowest_diameter", "narrowest_at", "widest_diameter", "widest_at"),
    *("stenosis_percent", "stenosis_at", "stenosis_diameter", "reference_diameter"),
)

_LINE_POINTS = 33
"""The reference's slope is taken from at most this many evenly spread sections."""

_LESION = 0.9
"""A section under this share of the first reference line has no say in the second."""


def summaries(sections: Sections, tips: np.ndarray) -> dict[str, np.ndarray]:
    """Sum up the unmarked sections of each branch. One without any has NaN throughout.

    `tips` has a row for each branch, which flags whether the vessel ends at its start and at its end.
    """
    count = len(tips)
    clear = Sections._make(column[sections.mark == CLEAR] for column in sections)
    bounds = np.searchsorted(clear.branch, np.arange(count + 1))
    means = np.array(
        [clear.area, clear.equivalent_diameter, clear.min_diameter, clear.max_diameter, clear.curvature]
    )
    table = np.full((count, len(SUMMARY)), np.nan)
    for branch in np.flatnonzero(np.diff(bounds)):
        part = slice(*bounds[branch : branch + 2])
        at, diameters = clear.distance[part], clear.equivalent_diameter[part]
        reference = reference_diameters(at, diameters)
        for way, is_tip in zip((1, -1), tips[branch], strict=True):
            if is_tip:  # A vessel that fades out and never widens again has no stenosis there.
                recovers = np.maximum.accumulate(diameters[::way])[::way] > (diameters + reference) / 2
                reference = np.where(recovers, reference, np.minimum(reference, diameters))
        narrowest, widest, tightest = diameters.argmin(), diameters.argmax(), (diameters / reference).argmin()
        table[branch] = (
            *means[:, part].mean(axis=1),
            clear.curvature[part].max(),
            *(diameters[narrowest], at[narrowest], diameters[widest], at[widest]),
            max(0, 100 * (1 - diameters[tightest] / reference[tightest])),
            *(at[tightest], diameters[tightest], reference[tightest]),
        )
    return {"sections": np.diff(bounds), **dict(zip(SUMMARY, table.T, strict=True))}


def reference_diameters(distances: np.ndarray, diameters: np.ndarray) -> np.ndarray:
    """Return the diameters that a branch would have without its lesions: a straight line that allows for taper.

    Its slope is Siegel's repeated median, which neither a stenosis nor an aneurysm can tilt.

    >>> reference_diameters(np.arange(7.0), np.array([8, 7.5, 7, 3, 6, 5.5, 5])).tolist()
    [8.0, 7.5, 7.0, 6.5, 6.0, 5.5, 5.0]
    """
    line, healthy = diameters, np.ones(len(diameters), bool)
    for _ in range(2):
        x, y = distances[healthy], diameters[healthy]
        if len(x) < 3:
            break
        few = np.linspace(0, len(x) - 1, min(len(x), _LINE_POINTS)).round().astype(int)
        others = few[(np.arange(len(few))[:, None] + np.arange(1, len(few))) % len(few)]
        slope = np.median(np.median((y[others] - y[few, None]) / (x[others] - x[few, None]), axis=1))
        line = (np.median(y - slope * x) + slope * distances).clip(diameters.min(), diameters.max())
        if (healthy := diameters >= _LESION * line).all():
            break
    return line


def strahler_orders(parents: np.ndarray) -> np.ndarray:
    """Return 1 for a branch without children, and one more wherever two of the highest order meet.

    `parents` come before their children, and are -1 for a root.

    >>> strahler_orders(np.array([-1, 0, 0, 1, 1])).tolist()
    [2, 2, 1, 1, 1]
    """
    orders, highest = np.ones(len(parents) + 1, int), np.zeros(len(parents) + 1, int)
    for branch, parent in reversed(list(enumerate(parents.tolist()))):
        if orders[branch] >= highest[parent]:
            orders[parent] = orders[branch] + (orders[branch] == highest[parent])
            highest[parent] = orders[branch]
    return orders[:-1]


def angles_to_parents(
    topology: Topology, courses: Courses, sections: Sections, parents: np.ndarray
) -> np.ndarray:
    """Return the degrees by which each branch turns away from its parent; NaN for a root.

    Each direction is a chord of three radii, or four voxels, from the first section that is clear of the junction.
    A branch without one gives its whole chord.
    """
    apart = sections.mark != JUNCTION
    first, last = np.full((2, len(parents)), np.nan)
    np.fmin.at(first, sections.branch[apart], sections.distance[apart])
    np.fmax.at(last, sections.branch[apart], sections.distance[apart])
    radii = np.array([branch.mean_radius for branch in topology.branches])
    spans = np.where(np.isnan(first), courses.lengths, np.maximum(3 * radii, 4 * topology.voxel_size))
    first = np.fmin(first, courses.lengths - spans).clip(0)
    last = np.fmax(last, spans).clip(0, courses.lengths)
    children = np.flatnonzero(parents >= 0)
    arriving = courses.directions(
        parents[children], (last - spans)[parents[children]], last[parents[children]]
    )
    leaving = courses.directions(children, first[children], (first + spans)[children])
    angles = np.full(len(parents), np.nan)
    angles[children] = np.degrees(np.arccos((arriving * leaving).sum(axis=1).clip(-1, 1)))
    return angles


def row_owners(skeleton: Skeleton) -> np.ndarray:
    """Return the first branch of its own class that each row lies on, or -1."""
    owners = np.full(len(skeleton.voxels), -1)
    for number, branch in reversed(list(enumerate(skeleton.branches()))):
        owners[branch.rows[skeleton.labels[branch.rows] == branch.label]] = number
    return owners


def _own_radii(skeleton: Skeleton) -> np.ndarray:
    """Return the radii, but at the start of a side branch its own, in place of the trunk's that it lies in."""
    radii = skeleton.radii.astype(float)
    for branch in skeleton.branches():
        if branch.mean_radius < THIN * skeleton.radii[branch.rows[0]]:
            inner = branch.rows[1:-1]
            radii[inner[np.logical_and.accumulate(radii[inner] > branch.mean_radius)]] = branch.least_radius
    return radii


def voxels_of_rows(labels: Foreground, skeleton: Skeleton) -> np.ndarray:
    """Return how many voxels belong to each row of a skeleton."""
    rows = np.flatnonzero(row_owners(skeleton) >= 0)
    spacing = on_three_axes(skeleton.grid.spacing)
    seeds, radii = labels.locate(skeleton.voxels[rows]), _own_radii(skeleton)[rows]
    owners = share_out(labels.voxels, labels.labels, *labels.neighbours, spacing, seeds, radii)
    counts = np.zeros(len(skeleton.voxels))
    counts[rows] = np.bincount(owners + 1, minlength=len(rows) + 1)[1:]
    return counts
