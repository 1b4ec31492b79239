"""Close the gaps in a class, but only through voxels that a network thought might be vessel."""

import numpy as np

from tubule._kernels.graphs import spanning_forest
from tubule.foreground import Foreground, on_three_axes
from tubule.refining._kernels.fronts import meeting_fronts
from tubule.refining.case import Case
from tubule.refining.knowledge import Anatomy
from tubule.refining.pieces import Pieces

_MOST_VOXELS, _MOST_RADII = 8, 5
"""A bridge's length times its nats may be as many voxels, or usual radii if that is more. At 37% a mm costs one."""
_SUREST = 0.6
"""Even where the network is surer, a bridge pays for its length."""
_FACES = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)]


def bridged(labels: Foreground, case: Case, anatomy: Anatomy, least: float | None) -> Foreground:
    """Join pieces of one class by a short way on which no voxel's probability of foreground is below `least`."""
    pieces, probabilities = Pieces(labels), case.probabilities
    if least is None or probabilities is None or pieces.count == len(labels.classes):
        return labels
    voxels, rows = case.likely(least)
    space = Foreground.from_voxels(voxels, 1, labels.shape)
    chances = 1 - probabilities.background[rows] / 255
    sources = np.append(pieces.of_voxel, -1)[labels.locate(space.voxels)]
    spacing = on_three_axes(case.grid.spacing)
    tolls = -np.log(chances.clip(max=_SUREST))
    voxel = np.prod(spacing) ** (1 / labels.ndim)
    limit = max(_MOST_VOXELS * voxel, _MOST_RADII * np.exp(np.median(anatomy.log_radii[1:])))
    reached, costs, ways, meetings = meeting_fronts(
        space.voxels, *space.neighbours, spacing, sources, tolls, limit
    )

    trees = np.empty(pieces.count, int)
    trees[pieces.of_run] = labels.components()[1]
    (one, other) = reached[meetings].T
    totals = costs[meetings].sum(axis=1)
    # A class that comes in several pieces may have two side by side on one tree, and joining them makes a loop.
    apart = (trees[one] != trees[other]) | (np.append(anatomy.median_pieces, 0)[pieces.classes[one]] == 1)
    allowed = (pieces.classes[one] == pieces.classes[other]) & apart & (totals <= limit)
    meetings = meetings[allowed][np.argsort(totals[allowed], kind="stable")]
    ends = meetings[spanning_forest(reached[meetings], pieces.count)].ravel()
    added = np.zeros(space.count, bool)
    while len(ends := ends[sources[ends] < 0]):
        added[ends], ends = True, ways[ends]

    # A bridge takes the voxels beside it that are at least as likely, and so some of the vessel's width.
    way = np.flatnonzero(added)
    for step in _FACES:
        beside = space.locate(space.voxels[way] + step)
        free = (beside >= 0) & (sources[beside] < 0) & (reached[beside] == reached[way])
        added[beside[free & (chances[beside] >= chances[way])]] = True
    return labels.joined(
        Foreground.from_voxels(space.voxels[added], pieces.classes[reached[added]], labels.shape)
    )
