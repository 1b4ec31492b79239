"""The distance to the wall, which every method needs."""

import numpy as np

from tubule.foreground import Foreground
from tubule.skeleton._kernels.radii import radii_to_wall


def depths_of(
    foreground: Foreground, spacing: np.ndarray, *, open_faces: bool, links: np.ndarray | None = None
) -> np.ndarray:
    """Return each voxel's distance to the background. In an array without any, the faces count after all."""
    depths = foreground.distances(spacing.tolist(), open_faces=open_faces, links=links)
    if open_faces and np.isinf(depths).any():
        return foreground.distances(spacing.tolist(), links=links)
    return depths


def radii_of(mask: Foreground, spacing: np.ndarray, depths: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Return the radius to the wall at some voxels of a mask that has no inner walls and no filled pinholes."""
    present, middle = mask.neighbours
    return radii_to_wall(middle, present, depths, spacing[-mask.ndim :], numbers.astype(np.int32))
