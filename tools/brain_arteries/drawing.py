"""Draw artery graphs as label maps, as different scans and annotators would show them."""

from collections.abc import Iterable

import networkx as nx
import numpy as np
from courses import Path, blind_paths, usual_paths
from graphs import CLASSES

from tubule import Volume
from tubule.foreground import Foreground
from tubule.volume import Grid

SPACING = 0.55
_BLIND = 0.2
"""This share of the patients has no usual courses, so that the namer does not depend on them."""
_NECK, _MOST_NECK = 0.6, 70
"""This share is scanned further down the neck than an MRA is, by up to so many mm."""
_CALIBRES = (0.7, 1.05)
"""The graphs' radii are those of a bright MRA. Other masks are thinner."""
_LEAST_RADIUS = 0.5
_DISTAL = ("M2", "A2", "P2")


def random_patient(graph: nx.Graph, rng: np.random.Generator) -> Volume:
    """Draw a graph with more or fewer of its twigs."""
    graph = _pruned(graph, rng)
    if rng.random() < _BLIND:
        paths = list(blind_paths(graph, rng).values())
    else:
        paths = usual_paths(graph, rng, rng.uniform(0, _MOST_NECK) if rng.random() < _NECK else 0)
    return drawn(paths, rng.uniform(*_CALIBRES))


def drawn(paths: Iterable[Path], calibre: float = 1) -> Volume:
    """Draw paths as unions of balls. Where several overlap, a voxel belongs to the one that it lies deepest in."""
    voxels, depths, values = [], [], []
    for path in paths:
        radii = np.maximum(calibre * path.radii, _LEAST_RADIUS)
        reach = int(radii.max() / SPACING) + 1
        cube = np.mgrid[(slice(-reach, reach + 1),) * 3].reshape(3, -1).T
        near = np.rint(path.points / SPACING).astype(int)[:, None] + cube
        depth = radii[:, None] - np.linalg.norm(near * SPACING - path.points[:, None], axis=2)
        voxels.append(near[depth > 0])
        depths.append(depth[depth > 0])
        values.append(np.repeat([CLASSES.index(name) + 1 for name in path.names], (depth > 0).sum(axis=1)))
    deepest_first = np.argsort(-np.concatenate(depths))
    places, labels = np.concatenate(voxels)[deepest_first], np.concatenate(values)[deepest_first]
    corner = places.min(axis=0) - 2
    shape = tuple((places.max(axis=0) - corner + 3).tolist())
    rows = np.unique(np.ravel_multi_index((places - corner).T, shape), return_index=True)[1]
    affine = np.diag([SPACING, SPACING, SPACING, 1])
    affine[:3, 3] = corner * SPACING
    affine[:2] *= -1  # From LPS to RAS.
    foreground = Foreground.from_voxels(places[rows] - corner, labels[rows], shape)
    return Volume(foreground, Grid(shape, affine), dict(enumerate(CLASSES, 1)))


def _pruned(graph: nx.Graph, rng: np.random.Generator) -> nx.Graph:
    """Cut tips off the distal trees, in none to four rounds, and the thinner the likelier."""
    graph = graph.copy()
    for _ in range(rng.integers(5)):
        tips = [node for node, degree in graph.degree if degree == 1]
        for one, other, edge in list(graph.edges(tips, data=True)):
            is_last = sum(name == edge["name"] for *_, name in graph.edges(data="name")) <= 2
            if edge["name"].endswith(_DISTAL) and not is_last and rng.uniform(0.4, 1.4) > edge["radius"]:
                graph.remove_edge(one, other)
    return graph
