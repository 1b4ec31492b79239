"""What refining did to a label map, and where its names are in doubt."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tubule.foreground import Foreground
from tubule.volume import Volume

FORMAT = 2
UNNAMED = "unnamed"
"""The name of the class that holds what fits no other."""


@dataclass(frozen=True)
class Place:
    """A change or a doubt, in the terms of a finding. Sizes are in mm, or in pixels without a spacing.

    Attributes
    ----------
    kind : str
        What was mended: "wrong_class", "false_branch", "speck", "break", "missed_branch", "unnamed" for a
        part of a bare mask, or "outline" for all that a class gained or lost at its wall and borders, where
        probabilities redrew them. Otherwise "doubt".
    label : int
        The class that the place has now, or had if it was removed.
    other_label : int or None
        The class that it had before; for a doubt, the likeliest other one. 0 is no vessel.
    length : float
        Along the centreline or, if that passes it by, the longest side of its box.
    volume, voxels : float, int
        Its size, and the number of its voxels.
    position, voxel : tuple
        Its middle in RAS mm, and as an array index. For a doubt, its least sure point.
    confidence : float or None
        The probability of its class, or of its being no vessel if it was removed. None if no probability
        decided the change.
    reason : str or None
        Why it was changed or is doubted, in a few words.
    """

    kind: str
    label: int
    other_label: int | None
    length: float
    volume: float
    voxels: int
    position: tuple[float, ...]
    voxel: tuple[int, ...]
    confidence: float | None
    reason: str | None = None


@dataclass(frozen=True, eq=False)
class Opinion:
    """The (N, K) `chances` of K class `values` at the (N, ndim) array indices of a tree's nodes."""

    voxels: np.ndarray
    values: np.ndarray
    chances: np.ndarray


@dataclass(frozen=True, eq=False)
class Refined(Volume):
    """A refined label map on its input's grid.

    Attributes
    ----------
    foreground, grid, names
        As in `Volume`.
    changes, doubts : list of Place
        Every change, the largest first; and the places to check, the likeliest errors first.
    confidence : dict
        How likely each vessel class's name is, from 0 to 1, on average over its voxels.
    message : str or None
        Why the input was left as it is, if the atlas does not fit it.
    expected_dice : float or None
        The mean Dice over classes that the names are expected to have, were the outlines right. Check a cohort
        from the lowest. None if nothing was judged.
    opinion : Opinion or None
        What `likeliest` looks up.
    before : Foreground or None
        The input's labels, if it had names of its own and was changed.
    """

    changes: list[Place] = field(default_factory=list)
    doubts: list[Place] = field(default_factory=list)
    confidence: dict[int, float] = field(default_factory=dict)
    message: str | None = None
    expected_dice: float | None = None
    opinion: Opinion | None = field(default=None, repr=False)
    before: Foreground | None = field(default=None, repr=False)

    def likeliest(self, voxels: ArrayLike, count: int = 5) -> list[tuple[int, float]]:
        """Return the likeliest classes of the vessel at a place, each with its probability.

        Parameters
        ----------
        voxels : (ndim,) or (N, ndim) array_like
            One array index, or several to be judged together. Each counts as the nearest traced point.
        count : int
            How many classes to return, the likeliest first. There are none if nothing was traced.
        """
        voxels = np.atleast_2d(voxels)
        if self.opinion is None or not voxels.size:
            return []
        from scipy.spatial import KDTree

        nearest = KDTree(self.opinion.voxels * self.spacing).query(voxels * self.spacing)[1]
        chances = self.opinion.chances[nearest].mean(axis=0)
        rows = np.argsort(-chances, kind="stable")[:count]
        return [(int(self.opinion.values[row]), float(chances[row])) for row in rows]

    def to_json(self) -> dict[str, Any]:
        """Return all but the voxels, as in a case's list of changes."""
        return {
            "unit": self.grid.unit,
            "message": self.message,
            "expected_dice": self.expected_dice,
            "confidence": self.confidence,
            "changes": list(map(asdict, self.changes)),
            "doubts": list(map(asdict, self.doubts)),
        }
