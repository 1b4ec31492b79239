"""Find where a vessel goes on beyond a gap, as it does past an occlusion or a stretch too faint to see."""

import numpy as np

from tubule._kernels.graphs import walk_from
from tubule.refining._kernels.neighbourhoods import first_ahead
from tubule.refining.tree import Tree

_HEADING = 6
"""A tip points the way that its vessel took over its last so many radii."""
_LEAST_COSINE = 0.75
"""The vessel may bend by about 40 degrees in the gap."""
_MOST_RADII = 30
"""The longest gap. An occluded middle cerebral artery is missing over some 10 to 20 of its radii."""
_MOST_EXTENTS = 3
"""A gap is at most so many times as long as the smaller of its pieces: some speck lies ahead of most tips."""


def find_gaps(tree: Tree) -> np.ndarray:
    """Return (G, 2) nodes: a tip, and what it points at on the far side of a gap."""
    edges = np.r_[tree.edges, tree.cuts]
    arrows = np.r_[edges, edges[:, ::-1]]
    arrows = arrows[np.bincount(arrows[:, 0], minlength=len(tree.radii))[arrows[:, 0]] == 1]
    if not len(arrows):
        return arrows
    points = np.zeros((len(tree.radii), 3))
    points[:, : tree.points.shape[1]] = tree.points
    tips = arrows[:, 0]
    # A vessel narrows into its last node, so its width is taken a little way back.
    radii = tree.smoothed(tree.radii[:, None], _HEADING * float(np.median(tree.radii)))[:, 0]
    steps = np.linalg.norm(points[edges[:, 0]] - points[edges[:, 1]], axis=1)
    arrow, node = walk_from(edges, steps, len(points), arrows, _HEADING * radii[tips])[0].T
    directions = np.column_stack(
        [np.bincount(arrow, axis) for axis in (points[tips[arrow]] - points[node]).T]
    )
    directions = directions / (np.linalg.norm(directions, axis=1, keepdims=True) + 1e-12)

    order = np.argsort(points[:, 0])
    ranks = np.argsort(order)
    reaches = _MOST_RADII * radii[tips]
    ahead = first_ahead(
        points[order], radii[order], tree.pieces[order], ranks[tips], directions, reaches, _LEAST_COSINE
    )
    gaps = np.unique(np.sort(np.column_stack([tips, order[ahead]])[ahead >= 0]), axis=0)
    widths = np.linalg.norm(points[gaps[:, 0]] - points[gaps[:, 1]], axis=1) - tree.radii[gaps].sum(axis=1)
    extents = np.bincount(tree.pieces, tree.lengths)[tree.pieces] + 2 * tree.radii
    return gaps[widths <= _MOST_EXTENTS * extents[gaps].min(axis=1)]
