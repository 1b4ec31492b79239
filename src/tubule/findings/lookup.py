"""What a label map holds at some points, or nearest to them."""

from collections.abc import Sequence

import numpy as np

from tubule._kernels.nearest import build_tree, search
from tubule.foreground import Foreground, on_three_axes
from tubule.tiles import Tiles


def nearest(
    mask: Tiles, points: np.ndarray, spacing: Sequence[float], *, reach: float = np.inf
) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance in mm from each of (N, 3) points to a mask, and the nearest voxel's indices.

    Past `reach` they are inf and -1.
    """
    return search(*build_tree(mask.origins, mask.words), points, on_three_axes(spacing), float(reach))


def runs_at(labels: Foreground, points: np.ndarray) -> np.ndarray:
    """Return the run that holds each point, or -1."""
    return np.searchsorted(labels.offsets, labels.locate(points), side="right") - 1


def classes_at(labels: Foreground, points: np.ndarray) -> np.ndarray:
    """Return the class at each point, or 0."""
    if len(points) < len(labels.runs):  # Not worth a table of all voxels.
        return np.append(labels.values, 0)[runs_at(labels, points)]
    return np.append(labels.labels, 0)[labels.locate(points)]
