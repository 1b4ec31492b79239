"""TopBrain's label maps as other patients and scans would show them, and the errors of a naming."""

from dataclasses import replace

import numpy as np
from scipy.sparse import coo_matrix, csgraph
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tubule import Volume
from tubule.foreground import Foreground

BASILAR, RIGHT_M1, LEFT_M1 = 1, 5, 7
FROM_M1 = ((RIGHT_M1, 17, 18), (LEFT_M1, 19, 20))


def upright(truth, _):
    return truth


def turned(truth, number):
    """By 20 to 35 degrees about a random axis."""
    rng = np.random.default_rng(number)
    axis = rng.normal(size=3)
    turn = Rotation.from_rotvec(axis / np.linalg.norm(axis) * rng.uniform(20, 35), degrees=True)
    matrix = np.eye(4)
    matrix[:3, :3] = turn.as_matrix()
    return replace(truth, grid=replace(truth.grid, affine=matrix @ truth.grid.affine))


def child(truth, _):
    return replace(truth, grid=truth.grid.with_spacing(np.multiply(truth.spacing, 0.7)))


def slab(truth, _):
    return _round_the_circle(truth, (np.inf, np.inf, 50))


def box(truth, _):
    return _round_the_circle(truth, (60, 50, 36))


def occluded(truth, number):
    labels = truth.foreground
    lost = np.isin(labels.values, FROM_M1[number % 2])
    return replace(truth, foreground=labels.relabelled(np.where(lost, 0, labels.values)))


def _round_the_circle(truth, sides):
    labels = truth.foreground
    points = truth.grid.to_world(labels.voxels)
    basilar = points[labels.labels == BASILAR]
    middle = basilar[basilar[:, 2].argmax()] + np.array([0, 8, -2])  # In front of the basilar tip.
    inside = (np.abs(points - middle) <= np.divide(sides, 2)).all(axis=1)
    kept = Foreground.from_voxels(labels.voxels[inside], labels.labels[inside], labels.shape)
    return replace(truth, foreground=kept)


def bare(truth):
    return Volume(truth.foreground.merged(), truth.grid)


def errors(truth, named):
    """Return the voxels, in mm, of each connected wrong stretch of 10 mm and 10 mm³, or of half a class."""
    labels = truth.foreground
    found = np.append(named.foreground.labels, 0)[named.foreground.locate(labels.voxels)]
    wrong = found != labels.labels
    voxels, true, found = labels.voxels[wrong], labels.labels[wrong], found[wrong]
    one, other = KDTree(voxels).query_pairs(1.8, output_type="ndarray").T
    alike = (true[one] == true[other]) & (found[one] == found[other])
    graph = coo_matrix((alike[alike], (one[alike], other[alike])), shape=(len(voxels),) * 2)
    count, pieces = csgraph.connected_components(graph, directed=False)
    sizes, stretches = np.bincount(labels.labels), []
    for piece in range(count):
        points = voxels[pieces == piece] * truth.spacing
        long = np.linalg.norm(np.ptp(points, axis=0)) >= 10 and len(points) * np.prod(truth.spacing) >= 10
        if long or len(points) > sizes[true[pieces == piece][0]] / 2:
            stretches.append(points)
    return stretches


def errors_found(truth, named, doubts=15, reach=5):
    """Tell for each error whether one of the first doubts lies within reach of it."""
    places = np.reshape([doubt.voxel for doubt in named.doubts[:doubts]], (-1, 3)) * truth.spacing
    return [bool((KDTree(points).query(places)[0] <= reach).any()) for points in errors(truth, named)]


def confidence_and_precision(truth, named):
    """Return for each class its confidence, and the share of its voxels that truly have it."""
    labels = named.foreground
    right = truth.foreground.labels[truth.foreground.locate(labels.voxels)] == labels.labels
    return [(sure, right[labels.labels == value].mean()) for value, sure in named.confidence.items()]
