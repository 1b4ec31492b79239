"""The branches, cut where a vessel may have ended and only a side branch goes on."""

from typing import NamedTuple

import numpy as np

from tubule.measuring._kernels.facing import find_shoulders
from tubule.measuring.courses import Courses
from tubule.skeleton.topology import Topology


class Legs(NamedTuple):
    """Stretches of branches. Arm `2 * n` is leg `n` seen from its start, and arm `2 * n + 1` the same from its end.

    Attributes
    ----------
    rows, courses, radii
        The points of all branches, in order.
    ends, nodes : (2 L,) int
        For each arm: the point that it starts at, and a number that it shares with the arms that meet it there.
    branch, classes : (L,) int
    """

    rows: np.ndarray
    courses: Courses
    radii: np.ndarray
    ends: np.ndarray
    nodes: np.ndarray
    branch: np.ndarray
    classes: np.ndarray

    @classmethod
    def of(cls, topology: Topology) -> "Legs":
        """Cut the branches at their shoulders. A stump there is too short for a branch of its own."""
        branches, parted = topology.branches, topology.parted
        rows = np.concatenate([np.zeros(0, int), *(branch.rows for branch in branches)])
        courses = Courses(topology.places[rows], np.array([len(branch.rows) for branch in branches], int))
        radii = topology.radii[rows].astype(float)
        cuts = np.zeros(0, int)
        if parted.components.any():  # A vessel in one piece has no gap to look across.
            cuts = find_shoulders(courses.along, radii, courses.firsts, courses.lasts)
        starts, stops = np.sort(np.append(courses.firsts, cuts)), np.sort(np.append(courses.lasts, cuts))
        ends = np.column_stack([starts, stops]).ravel()
        branch = courses.line[starts]
        nodes = np.unique(parted.clusters[rows[ends]], return_inverse=True)[1]
        classes = np.array([one.label for one in branches], np.int64)[branch]
        return cls(rows, courses, radii, ends, nodes, branch, classes)

    @property
    def lengths(self) -> np.ndarray:
        """(L,) along the skeleton."""
        return self.courses.along[self.ends[1::2]] - self.courses.along[self.ends[::2]]
