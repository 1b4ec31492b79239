"""What each branch measures: its sections in sum, its place in the tree and its volume."""

from typing import NamedTuple

import numpy as np

from tubule.measuring.courses import Courses, angles, nearest_of
from tubule.measuring.groups import extremes, least_rows, means, taken
from tubule.measuring.lumens import Lumens, claim
from tubule.measuring.profiles import Sections
from tubule.skeleton import Skeleton
from tubule.skeleton._kernels.sections import JUNCTION
from tubule.skeleton.topology import Topology

_CHORD_RADII, _CHORD_VOXELS = 3, 4
"""The length over which a branch's direction and diameter at a junction are taken."""


class Outsets(NamedTuple):
    """For the start and the end of each branch, as arms: its direction away from there, and its diameter."""

    directions: np.ndarray
    diameters: np.ndarray


def summaries(
    sections: Sections, curvature: np.ndarray, narrowing: np.ndarray, count: int
) -> dict[str, np.ndarray]:
    """Sum up the sections that count. `narrowing` is each one's stenosis in percent, or NaN."""
    at = np.flatnonzero(sections.counts)
    branch, distance = sections.stations.branch[at], sections.stations.distance[at]
    diameters = sections.equivalent_diameter[at]
    tightest = least_rows(branch, -narrowing[at], count)
    sizes = ("area", "equivalent_diameter", "min_diameter", "max_diameter")
    return {
        "sections": np.bincount(branch, minlength=count),
        **{title: means(branch, getattr(sections, title)[at], count) for title in sizes},
        "mean_curvature": means(branch, curvature[at], count),
        "max_curvature": taken(curvature[at], least_rows(branch, -curvature[at], count)),
        **extremes(branch, diameters, distance, count),
        "stenosis_percent": taken(narrowing[at], tightest).clip(0),
        "stenosis_at": taken(distance, tightest),
        "stenosis_diameter": taken(diameters, tightest),
        "reference_diameter": taken(sections.reference[at], tightest),
    }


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


def outsets(topology: Topology, courses: Courses, sections: Sections) -> Outsets:
    """Look at each branch just outside its junctions. One that is nowhere clear of them gives its whole chord."""
    branch = sections.stations.branch
    distance = sections.stations.distance
    count = len(courses.lengths)
    apart = sections.mark != JUNCTION
    first, last = np.full((2, count), np.nan)
    np.fmin.at(first, branch[apart], distance[apart])
    np.fmax.at(last, branch[apart], distance[apart])
    radii = np.array([one.mean_radius for one in topology.branches])
    spans = np.maximum(_CHORD_RADII * radii, _CHORD_VOXELS * topology.voxel_size)
    spans = np.where(np.isnan(first), courses.lengths, spans)
    first = np.fmin(first, courses.lengths - spans).clip(0)
    last = np.fmax(last, spans).clip(0, courses.lengths)
    directions = np.empty((count, 2, 3))
    diameters = np.empty((count, 2))
    for end, (near, far) in enumerate(((first, first + spans), (last, last - spans))):
        directions[:, end] = courses.directions(np.arange(count), near, far)
        within = sections.counts & ((distance - near[branch]) * (distance - far[branch]) <= 0)
        diameters[:, end] = means(branch[within], sections.equivalent_diameter[within], count)
    return Outsets(directions.reshape(-1, 3), diameters.ravel())


def angles_to_parents(arms: Outsets, parents: np.ndarray) -> np.ndarray:
    """Return the degrees by which each branch turns away from its parent; NaN for a root."""
    turns = angles(-arms.directions[2 * parents + 1], arms.directions[::2])
    return np.where(parents >= 0, np.degrees(turns), np.nan)


def row_owners(skeleton: Skeleton) -> np.ndarray:
    """Return the first branch of its own class that each row lies on, or -1."""
    owners = np.full(len(skeleton.voxels), -1)
    for number, branch in reversed(list(enumerate(skeleton.branches()))):
        owners[branch.rows[skeleton.labels[branch.rows] == branch.label]] = number
    return owners


def voxels_of_rows(lumens: Lumens, skeleton: Skeleton) -> np.ndarray:
    """Return how many voxels belong to each row of a skeleton, which may be a pruned form of that of `lumens`."""
    is_owned = row_owners(skeleton) >= 0
    whole_rows = skeleton.topology.rows
    rows, claims = np.flatnonzero(is_owned), lumens.row_of_voxel
    if len(whole_rows) < len(lumens.radii) or not lumens.is_by_class:
        claims = claim(lumens.labels, skeleton, rows, lumens.radii[whole_rows[rows]])
    counts = np.bincount(claims + 1, minlength=len(whole_rows) + 1)[1:]
    places = skeleton.topology.places
    # At the start of a side branch, a few rows still have the class of its parent.
    strays = np.flatnonzero(~is_owned & (counts > 0))
    for value in np.intersect1d(skeleton.labels[strays], skeleton.labels[rows]):
        own, lost = rows[skeleton.labels[rows] == value], strays[skeleton.labels[strays] == value]
        np.add.at(counts, own[nearest_of(places[own], places[lost])], counts[lost])
    return np.where(is_owned, counts, 0)
