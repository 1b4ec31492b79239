"""The numbers by which a skeleton's files join the tables of `measure`."""

from typing import NamedTuple

import numpy as np

from tubule.skeleton import Skeleton


class Numbers(NamedTuple):
    """The branch and the vessel of each of some things, counted from 1; 0 for none."""

    branch: np.ndarray
    vessel: np.ndarray

    @classmethod
    def of_branches(cls, skeleton: Skeleton) -> "Numbers":
        """Number `skeleton.branches()`."""
        from tubule.measuring.vessels import vessel_numbers  # Writing a mask needs none of that.

        return cls(np.arange(len(skeleton.branches())) + 1, vessel_numbers(skeleton))

    def at(self, branches: np.ndarray) -> "Numbers":
        """Pick these branches by their numbers."""
        return Numbers(*(np.append(0, column)[branches] for column in self))

    def of_rows(self, skeleton: Skeleton) -> "Numbers":
        """Number the skeleton's rows. A junction counts for the branch that leads to it."""
        owners = np.zeros(len(skeleton.voxels), int)
        branches = list(enumerate(skeleton.branches(), 1))[::-1]
        for number, branch in branches:
            owners[branch.rows[0]] = number
        for number, branch in branches:
            owners[branch.rows[1:]] = number
        # The other voxels of a cluster of junction voxels lie on no branch of their own.
        clusters = skeleton.topology.parted.clusters
        first = np.full(len(owners), len(branches) + 1)
        np.minimum.at(first, clusters[owners > 0], owners[owners > 0])
        is_inner = (owners == 0) & (first[clusters] <= len(branches))
        return self.at(np.where(is_inner, first[clusters], owners))
