"""Where each class runs in a standard pose, and the turn, scale and shift that bring a named tree onto that.

Each node is drawn towards its own class's course, so a missing part of the tree does not move the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.refining.labelled_trees import Example
from tubule.refining.tree import Pose, Tree

_BLOBS = 8
"""So many Gaussians follow the course of each class."""
_NODES = 500
"""A pose has seven numbers, which so many nodes fix well enough."""
_CASES = 40
"""More cases than these would hardly change the template."""
_BLUR, _BLUR_OF_ONE = 0.03, 0.08
"""What is added to each blob's deviation, as a share of the anatomy's size: always, and for a single case."""
_TAILS = 4
"""The degrees of freedom of the blobs. Heavy tails keep misnamed nodes from pulling far."""
_STIFFNESS = 0.3
"""The pull towards no turn and no scale. It decides only where the nodes do not, as along one straight vessel."""
_LEAST_CLASSES, _MOST_SCATTER = 5, 0.45
"""A pose can be told from the names only if there are several classes, and each keeps to a part of the tree."""
_COARSE_STEPS, _FINE_STEPS = 6, 10
_ROUNDS = 3
"""So often are the cases laid on the template, and the template made anew from them."""


@dataclass(frozen=True, eq=False)
class Template:
    """A mixture of Gaussian blobs for each class, in mm. As elsewhere, row 0 is the background's.

    Attributes
    ----------
    shares : (C, B)
        Each blob's share of its class's length.
    means : (C, B, ndim)
    covariances : (C, B, ndim, ndim)
    """

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray

    @classmethod
    def learn(
        cls, examples: Sequence[Example], partners: np.ndarray, size: float, rng: np.random.Generator
    ) -> "Template | None":
        """Align the examples with each other. None if their classes have no steady places."""
        blur = size * np.hypot(_BLUR, _BLUR_OF_ONE / np.sqrt(len(examples)))
        examples = [examples[index] for index in rng.permutation(len(examples))[:_CASES]]
        if np.median([np.count_nonzero(np.unique(example.names)) for example in examples]) < _LEAST_CLASSES:
            return None
        trees = [replace(one.tree, points=one.tree.points - one.tree.centre) for one in examples]
        points, names = _pooled(trees, examples, partners)
        if _scatter(points, names) > _MOST_SCATTER * size:
            return None
        for _ in range(_ROUNDS):
            template = cls._of_nodes(points, names, len(partners), blur)
            poses = [template.fit(example.tree, example.truth) for example in examples]
            # The cases keep their mean size and pose, or the template would drift from round to round.
            left, scales, right = np.linalg.svd(np.mean([pose.matrix for pose in poses], axis=0))
            back = Pose((left @ right).T / np.mean([pose.scale for pose in poses]), 0 * scales)
            trees = [back.apply(pose.apply(one.tree)) for pose, one in zip(poses, examples, strict=True)]
            points, names = _pooled(trees, examples, partners)
        return cls._of_nodes(points, names, len(partners), blur)

    @classmethod
    def _of_nodes(cls, points: np.ndarray, names: np.ndarray, width: int, blur: float) -> "Template":
        ndim = points.shape[1]
        shares = np.zeros((width, _BLOBS))
        means = np.zeros((width, _BLOBS, ndim))
        covariances = np.tile(np.eye(ndim) * blur**2, (width, _BLOBS, 1, 1))
        for name in np.unique(names):
            own = points[names == name]
            for blob, members in enumerate(_halved(own, blur)):
                offsets = members - members.mean(axis=0)
                shares[name, blob] = len(members) / len(own)
                means[name, blob] = members.mean(axis=0)
                covariances[name, blob] += offsets.T @ offsets / len(members)
        return cls(shares, means, covariances)

    @lazy
    def _precisions(self) -> np.ndarray:
        return np.linalg.inv(self.covariances)

    @lazy
    def _heights(self) -> np.ndarray:
        return self.shares / np.sqrt(np.linalg.det(self.covariances))

    @lazy
    def _coarse(self) -> "Template":
        """One blob for each class, among which a pose cannot get stuck."""
        means = np.einsum("cb,cbi->ci", self.shares, self.means)[:, None]
        offsets = self.means - means
        between = np.einsum("cb,cbi,cbj->cij", self.shares, offsets, offsets)
        return Template(np.ones((len(means), 1)), means, (between + self.covariances.mean(axis=1))[:, None])

    def fit(self, tree: Tree, chances: np.ndarray) -> Pose:
        """Find the pose under which nodes with these (N, C) probabilities lie best on their classes."""
        names, ndim = chances.argmax(axis=1), tree.points.shape[1]
        weights = tree.lengths * chances.max(axis=1) ** 2 * (self.shares.sum(axis=1) > 0)[names]
        if not weights.any():
            return Pose(np.eye(ndim), -tree.centre)
        # Short classes have the most definite places, so they count for more than their length.
        weights = weights / np.sqrt(np.bincount(names, weights)[names] + 1e-9)
        rows = np.searchsorted(np.cumsum(weights), (np.arange(_NODES) + 0.5) / _NODES * weights.sum())
        points, names = tree.points[rows], names[rows]
        pose = Pose(np.eye(ndim), np.median(self._coarse.means[names, 0] - points, axis=0))
        for template in [self._coarse] * _COARSE_STEPS + [self] * _FINE_STEPS:
            pose = template._improved(pose, points, names)
        return pose

    def _improved(self, pose: Pose, points: np.ndarray, names: np.ndarray) -> Pose:
        """Take one Gauss-Newton step on the mean log likelihood of the nodes."""
        ndim = len(pose.shift)
        placed = points @ pose.matrix + pose.shift
        pulls, squares = self._pulls(placed, names)
        odds = self._heights[names] * (1 + squares / _TAILS) ** (-(_TAILS + ndim) / 2)
        weights = odds / odds.sum(axis=1, keepdims=True) * (_TAILS + ndim) / (_TAILS + squares)
        pull = np.einsum("nb,nbi->ni", weights, pulls)
        firmness = np.einsum("nb,nbij->nij", weights, self._precisions[names])

        motions, middle = _motions(ndim), placed.mean(axis=0)
        shifts = np.broadcast_to(np.eye(ndim), (len(points), ndim, ndim))
        slopes = np.concatenate([np.einsum("ni,mij->nmj", placed - middle, motions), shifts], axis=1)
        gradient = np.einsum("nmi,ni->m", slopes, pull) / len(points)
        hessian = (slopes @ firmness @ slopes.transpose(0, 2, 1)).mean(axis=0)
        # Shrinking a tree brings its nodes nearer to any blob, across their vessels, and must not gain by that.
        gradient[0] += ndim - 1
        taken = np.einsum("mij,ij->m", motions, pose.matrix) / (2 * pose.scale)
        taken[0] = np.log(pose.scale)
        gradient[: len(motions)] -= _STIFFNESS * taken
        hessian += _STIFFNESS * np.diag(np.arange(len(gradient)) < len(motions))

        step = np.linalg.solve(hessian, gradient)
        half_turn = np.tensordot(step[1 : len(motions)], motions[1:], 1) / 2
        matrix = np.linalg.solve(np.eye(ndim) - half_turn, np.eye(ndim) + half_turn)
        matrix *= np.exp(step[0].clip(-0.1, 0.1))
        return Pose(pose.matrix @ matrix, (pose.shift - middle) @ matrix + middle + step[len(motions) :])

    def _pulls(self, points: np.ndarray, names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how each blob of a node's class pulls at it, and its squared distance in deviations."""
        offsets = self.means[names] - points[:, None]
        pulls = np.einsum("nbij,nbj->nbi", self._precisions[names], offsets)
        return pulls, (pulls * offsets).sum(axis=2)

    def distances(self, points: np.ndarray, names: np.ndarray) -> np.ndarray:
        """Return how many deviations each point lies from the nearest blob of its class."""
        return np.sqrt(np.where(self.shares[names] > 0, self._pulls(points, names)[1], np.inf).min(axis=1))

    def in_view(self, points: np.ndarray) -> np.ndarray:
        """Return the share of each class's usual course that lies within the box round some points."""
        inside = ((self.means >= points.min(axis=0)) & (self.means <= points.max(axis=0))).all(axis=2)
        return (self.shares * inside).sum(axis=1)


def _motions(ndim: int) -> np.ndarray:
    """Return the matrices of a small enlargement, and of a small turn in each plane."""
    eye = np.eye(ndim)
    turns = [np.outer(one, other) - np.outer(other, one) for one, other in combinations(eye, 2)]
    return np.array([eye, *turns])


def _pooled(
    trees: Sequence[Tree], examples: Sequence[Example], partners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the places and classes of the nodes of all trees, with their mirror images if there are sides."""
    points = np.concatenate([tree.points for tree in trees])
    names = np.concatenate([example.names for example in examples])
    points, names = points[names > 0], names[names > 0]
    if (partners == np.arange(len(partners))).all():
        return points, names
    mirror = np.r_[-1, np.ones(points.shape[1] - 1)]
    return np.r_[points, points * mirror], np.r_[names, partners[names]]


def _scatter(points: np.ndarray, names: np.ndarray) -> float:
    """Return how far the nodes of the median class lie from its middle."""
    return float(np.median([np.linalg.norm(points[names == name].std(axis=0)) for name in np.unique(names)]))


def _halved(points: np.ndarray, least: float) -> list[np.ndarray]:
    """Cut the group of points that spreads most across its long axis, until there are enough or all are small."""
    groups = [points]
    while len(groups) < _BLOBS:
        spreads = [np.linalg.norm(group.std(axis=0)) for group in groups]
        if max(spreads) < 2 * least:
            break
        group = groups.pop(int(np.argmax(spreads)))
        offsets = group - group.mean(axis=0)
        along = offsets @ np.linalg.eigh(offsets.T @ offsets)[1][:, -1]
        groups += [group[along <= 0], group[along > 0]]
    return groups
