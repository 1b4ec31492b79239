"""An image along a vessel, laid out straight."""

import numpy as np
from scipy import ndimage

from tubule.skeleton.sections import unit
from tubule.volume import Image

_MOST_ROWS, _MOST_COLUMNS = 200, 1200


def straighten(image: Image, points: np.ndarray, distances: np.ndarray, *, reach: float) -> np.ndarray:
    """Sample an image on a ribbon that follows a centreline and does not twist.

    Parameters
    ----------
    image : Image
        On any grid. A colour image becomes grey; of other channels, the first is taken.
    points : (M, 3) float
        The centreline in RAS mm.
    distances : (M,) float
        Along it, rising, in mm.
    reach : float
        Half the ribbon's width in mm.

    Returns
    -------
    (rows, columns) float
        Rows run across from `-reach` to `reach`, and columns from the first distance to the last. NaN outside.
    """
    grid, step = image.grid, min(image.grid.spacing) / 4
    sides = grid.affine[:3, : len(grid.shape)]
    along = np.linspace(distances[0], distances[-1], int(np.clip(np.ptp(distances) / step, 2, _MOST_COLUMNS)))
    centres = np.column_stack([np.interp(along, distances, column) for column in points.T])
    # The ribbon turns gradually where the line has a corner, at a junction.
    turning = max(reach / 4 / (along[1] - along[0]), 1)
    tangents = unit(ndimage.gaussian_filter1d(np.gradient(centres, axis=0), turning, axis=0, mode="nearest"))
    if len(grid.shape) == 2:
        across = unit(np.cross(tangents, np.cross(*sides.T)))
    else:
        across, last = np.empty_like(tangents), np.eye(3)[np.abs(tangents[0]).argmin()]
        for at, tangent in enumerate(tangents):
            last = last - (last @ tangent) * tangent
            across[at] = last = last / np.linalg.norm(last)
    offsets = np.linspace(-reach, reach, 2 * int(np.clip(reach / step, 8, _MOST_ROWS // 2)) + 1)
    indices = (centres + offsets[:, None, None] * across - grid.affine[:3, 3]) @ np.linalg.pinv(sides).T
    channels = image.array if len(image.array) == 3 else image.array[:1]
    places = np.moveaxis(indices, -1, 0)
    return np.mean(
        [ndimage.map_coordinates(one, places, float, order=1, cval=np.nan) for one in channels], axis=0
    )
