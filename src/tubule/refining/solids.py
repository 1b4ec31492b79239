"""Tell solid organs from vessels. A skeleton says nothing about them, so refining leaves them alone."""

import numpy as np

from tubule.foreground import Foreground
from tubule.refining.pieces import Pieces
from tubule.volume import Grid

_MOST_BULK = {2: 70, 3: 750}
"""Volume over the cube of the mean depth. A ball has 268, and a tube 170 for each diameter of its length."""
_LIKE = 0.55
"""A touching class of at least this share of the depth may be the same vessel running on."""


def solid_classes(labels: Foreground, grid: Grid) -> list[int]:
    """Return the classes that are compact, even together with the classes of like thickness that they touch."""
    from scipy.sparse import csgraph

    if len(labels.classes) < 2:
        return []
    parts = labels.by_class().values()
    # Distances run to the centres of the voxels outside, about half a voxel beyond the wall.
    depths = np.array([part.distances(grid.spacing).mean() for part in parts]) - min(grid.spacing) / 2
    volumes = np.array([part.count for part in parts]) * np.prod(grid.spacing)
    pieces = Pieces(labels)
    touching = np.zeros((len(depths),) * 2, bool)
    touching[tuple(np.searchsorted(labels.classes, pieces.classes)[pieces.contacts[0]].T)] = True
    limits = _MOST_BULK[labels.ndim] * depths**labels.ndim
    solid = []
    for index in np.flatnonzero((volumes < limits) & (depths > np.median(depths))):
        like = depths >= _LIKE * depths[index]
        groups = csgraph.connected_components(touching & like & like[:, None], directed=False)[1]
        group = groups == groups[index]
        # A chain of short zones is long, while each further chamber of an organ adds less than its own depth.
        if volumes[group].sum() < limits[group].max():
            solid.append(int(labels.classes[index]))
    return solid
