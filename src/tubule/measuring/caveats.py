"""Why a figure may be wrong. A table's `caveat` joins these phrases, and is empty where the figure is sound."""

from collections.abc import Mapping

import numpy as np

UNRESOLVED = "below the resolution"
AT_EDGE = "at the scan's edge"
ONE_SIDED = "healthy reference on one side only"
NO_REFERENCE = "no healthy reference"
GUESSED_ROOT = "guessed root"
HIDDEN = "partly hidden by another vessel"
DISSECTED = "one lumen of a dissection"
NO_NECK = "may be the stump of a branch"
AT_FORK = "may be the widening at a fork"
TWO_VESSELS = "may be two vessels"
OF_LESIONS = (UNRESOLVED, AT_EDGE, ONE_SIDED, NO_REFERENCE, HIDDEN, DISSECTED, NO_NECK, AT_FORK, TWO_VESSELS)

LEAST_LUMEN = 2.0
"""In voxels. A lumen under this has whatever diameter its single file of voxels gives it."""

LEAST_REFERENCE = 6.0
"""In voxels. In a thinner vessel, one voxel more or less changes a lesion by over 15 points."""


def joined(reasons: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return the `caveat` column of the rows that each phrase flags.

    >>> joined({"a": np.array([True, True, False]), "b": np.array([False, True, False])}).tolist()
    ['a', 'a; b', '']
    """
    codes = np.sum([flags.astype(int) << bit for bit, flags in enumerate(reasons.values())], axis=0)
    present, of_row = np.unique(codes, return_inverse=True)
    texts = [
        "; ".join(text for bit, text in enumerate(reasons) if code >> bit & 1) for code in present.tolist()
    ]
    return np.array(texts, object)[of_row]


def grain(basis: np.ndarray, normals: np.ndarray, ndim: int) -> np.ndarray:
    """Return the size of a voxel in the planes with these normals: the geometric mean over its directions there."""
    sides = basis[-ndim:, -ndim:]
    through = np.linalg.norm(normals[:, -ndim:] @ np.linalg.inv(sides), axis=1)
    return (abs(np.linalg.det(sides)) * through) ** (1 / (ndim - 1))
