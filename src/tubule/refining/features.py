"""Describe each node by where it lies in the whole tree, and by what a network believes about it."""

import numpy as np

from tubule.refining._kernels.forests import density_around, landmarks
from tubule.refining._kernels.neighbourhoods import moments_around
from tubule.refining.tree import Tree

# Lengths are in units of the anatomy's size, so that one set serves a retina and an aorta.
_REACHES = (0.06, 0.25, 1.0, 100.0)
"""How far along the tree each of its summaries looks. The last sees a whole piece."""
_CELLS = (0.12, 0.3, 0.7)
"""The sides of the cells in which the centreline around a node is counted."""
_CLOSE = (0.28, 0.14, 0.07)
"""The radii within which the shape of the neighbourhood is taken. They tell two vessels that run side by side."""
_CLOSEST = 0.1
"""The same for a voxel."""
_MOST_SOURCES = 8000
"""Of a larger tree, every so many nodes stand for the others in those shapes."""
_TWIG = 0.1
"""A shorter side branch makes no fork."""
_FARTHEST = 5.0
"""A stray piece beyond this is counted as if it lay there, which bounds the grid of cells."""


def node_features(
    tree: Tree, size: float, rows: np.ndarray, beliefs: np.ndarray | None, width: int, *, aligned: bool
) -> np.ndarray:
    """Describe some nodes of a tree that is `aligned` with the template, or else lies round its centre.

    A namer that reads beliefs has a `width` of 1 + classes, whether or not it is given any. Stored namers depend
    on the order, so new features go last.
    """
    parts = [
        _place_features(tree, size, rows),
        np.zeros((len(rows), 3 * width)) if beliefs is None else _belief_features(tree, size, beliefs, rows),
        np.full((len(rows), 1), aligned),
        _moments(tree, size, tree.points[rows], _CLOSE).reshape(len(rows), 10 * len(_CLOSE)),
    ]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def voxel_features(tree: Tree, size: float, nodes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Describe voxels by their `offsets` from their nodes, and by the side on which the centreline passes them."""
    in_radii = offsets / tree.radii[nodes, None]
    around = _moments(tree, size, tree.points[nodes] + offsets, (_CLOSEST,))[:, 0, :4]
    parts = [np.arcsinh(in_radii), np.linalg.norm(in_radii, axis=1, keepdims=True), around]
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _place_features(tree: Tree, size: float, rows: np.ndarray) -> np.ndarray:
    """Return, for some nodes, their place and width, what lies each way along the tree, and what lies around."""
    points = tree.points / size
    widths = np.log(tree.radii / size)[:, None]
    here, ndim = points[rows], points.shape[1]
    # The side of the midline matters most near it.
    parts = [here, np.arcsinh(8 * here[:, :1]), widths[rows]]

    own = np.column_stack([np.ones(len(points)), points, widths])
    for reach in _REACHES:
        outward, inward = (side[rows] for side in tree.sums(own, reach * size))
        for side in (outward, inward + own[rows] * tree.lengths[rows, None]):
            mass, mean = side[:, :1], side[:, 1:] / side[:, :1]
            parts += [np.log(mass / size + 0.01), mean[:, :ndim] - here, mean[:, ndim:]]

    nodes, ways = landmarks(tree.parents, tree.steps, tree.lengths * tree.radii**2, _TWIG * size)
    for node, way in zip(nodes[rows].T, ways[rows].T, strict=True):
        parts += [np.arcsinh(4 * (points[node] - here)), widths[node], np.log(way[:, None] / size + 0.02)]

    bounded = points.clip(-_FARTHEST, _FARTHEST)
    for cell in _CELLS:
        cells = np.ones((len(points), 3))
        cells[:, -ndim:] += bounded / cell - np.floor(bounded.min(axis=0) / cell)
        parts.append(np.sqrt(density_around(cells, tree.lengths / (cell * size), rows, 2 * ndim - 3)))
    return np.concatenate(parts, axis=1, dtype=np.float32)


def _moments(tree: Tree, size: float, places: np.ndarray, reaches: tuple[float, ...]) -> np.ndarray:
    """Return how much vessel lies within each reach of some places, on which side, and along which axes."""
    padding = ((0, 0), (0, 3 - places.shape[1]))
    stride = 1 + len(tree.radii) // _MOST_SOURCES
    sources = np.argsort(tree.points[::stride, 0]) * stride
    points = np.ascontiguousarray(np.pad(tree.points[sources], padding).T) / size
    found = moments_around(
        points, tree.lengths[sources] * stride / size, np.pad(places, padding) / size, np.array(reaches)
    )
    found[..., 0] = np.sqrt(found[..., 0])
    found[..., 1:] = np.arcsinh(20 * found[..., 1:])
    return found


def _belief_features(tree: Tree, size: float, beliefs: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return, for some nodes, the (N, C) beliefs near them and far from them, and those of the whole case."""
    near, far = (tree.smoothed(beliefs, reach * size)[rows] for reach in (0.03, 0.4))
    whole = np.broadcast_to(tree.lengths @ beliefs / size, near.shape)
    return np.sqrt(np.hstack([near, far, whole]), dtype=np.float32)
