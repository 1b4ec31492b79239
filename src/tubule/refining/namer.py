"""The classifier that names a node from its place in the tree, and from a network's beliefs if it knows them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.refining import perceptron
from tubule.refining.continuations import find_gaps
from tubule.refining.features import node_features, voxel_features
from tubule.refining.knowledge import Anatomy
from tubule.refining.template import Template
from tubule.refining.tree import Pose, Tree

_VIEWS = 4
"""A tree is named with its gaps open and closed, each also in a mirror, and each time with its loops cut anew."""
_POSE_NODES = 1000
"""The passes that only find the pose name about so many nodes."""
_AT_ONCE = 8192
"""So many rows are classified at a time, which bounds the memory."""


@dataclass(frozen=True, eq=False)
class Guess:
    """What a namer makes of a tree.

    Attributes
    ----------
    tree : Tree
        The same nodes under `pose`: on the `template` or, without one, round their own centre.
    chances : (N, C)
        How much of each node is no vessel, and how much is of each class.
    beliefs : (N, C) or None
        Those that it was given.
    """

    tree: Tree
    chances: np.ndarray
    pose: Pose
    template: Template | None
    beliefs: np.ndarray | None

    @lazy
    def in_view(self) -> np.ndarray:
        """The share of each class's usual course that the scan shows."""
        return self.template.in_view(self.tree.points) if self.template else np.ones(self.chances.shape[1])


@dataclass(frozen=True, eq=False)
class Namer:
    """Perceptrons whose answers are averaged.

    Attributes
    ----------
    template : Template or None
        What a tree is aligned with before it is named, if the classes have steady places.
    reads_beliefs : bool
        Whether it learned from predictions, and so takes a network's names as a further input.
    splits : bool
        Whether it learned to name single voxels too.
    """

    members: Sequence[perceptron.Layers]
    template: Template | None
    reads_beliefs: bool
    splits: bool = True

    def guess(self, tree: Tree, anatomy: Anatomy, beliefs: np.ndarray | None = None) -> Guess:
        """Find a tree's pose, and name its nodes in that."""
        pose = Pose(np.eye(tree.points.shape[1]), -tree.centre)
        nodes = np.arange(len(tree.radii))
        # Rough names give a rough pose, and the better names in that give the last one.
        for aligned in (False, True) if self.template else ():
            rows = nodes[:: 1 + len(nodes) // _POSE_NODES]
            chances = np.zeros((len(nodes), len(anatomy.partners)), np.float32)
            chances[rows] = self._chances(pose.apply(tree), anatomy, beliefs, rows, aligned=aligned)
            pose = self.template.fit(tree, chances)  # type: ignore[union-attr]

        tree = pose.apply(tree)
        chances = np.zeros((len(nodes), len(anatomy.partners)), np.float32)
        for view, rows, classes in _views(tree, anatomy):
            seen = None if beliefs is None else beliefs[rows][:, classes]
            chances[rows] += self._chances(view, anatomy, seen, nodes, aligned=bool(self.template))[
                :, classes
            ]
        return Guess(tree, chances / _VIEWS, pose, self.template, beliefs)

    def voxel_chances(
        self, guess: Guess, anatomy: Anatomy, nodes: np.ndarray, offsets: np.ndarray
    ) -> np.ndarray:
        """Return (V, C) probabilities for voxels at some `offsets`, in world mm, from their `nodes`."""
        rows, of_voxel = np.unique(nodes, return_inverse=True)
        features = self._features(guess.tree, anatomy, guess.beliefs, rows, aligned=bool(self.template))
        own = voxel_features(guess.tree, anatomy.size, nodes, offsets @ guess.pose.matrix)
        return np.concatenate(
            [self._classified(features[of_voxel[part]], own[part]) for part in _parts(len(nodes))]
        )

    def _chances(
        self, tree: Tree, anatomy: Anatomy, beliefs: np.ndarray | None, rows: np.ndarray, *, aligned: bool
    ) -> np.ndarray:
        features = self._features(tree, anatomy, beliefs, rows, aligned=aligned)
        middles = voxel_features(tree, anatomy.size, rows, 0 * tree.points[rows])
        return np.concatenate([self._classified(features[part], middles[part]) for part in _parts(len(rows))])

    def _features(
        self, tree: Tree, anatomy: Anatomy, beliefs: np.ndarray | None, rows: np.ndarray, *, aligned: bool
    ) -> np.ndarray:
        width = len(anatomy.partners) if self.reads_beliefs else 0
        return node_features(tree, anatomy.size, rows, beliefs if width else None, width, aligned=aligned)

    def _classified(self, of_nodes: np.ndarray, of_voxels: np.ndarray) -> np.ndarray:
        features = np.hstack([of_nodes, of_voxels])
        return np.mean([perceptron.classify(layers, features) for layers in self.members], axis=0)


def _views(tree: Tree, anatomy: Anatomy) -> Iterator[tuple[Tree, np.ndarray, np.ndarray]]:
    """Yield a tree as it might have been traced, the row that each node was, and what each class is there."""
    rng = np.random.default_rng(0)
    same = np.arange(len(anatomy.partners))
    mirrors = anatomy.is_symmetric and not anatomy.unpaired.any()
    edges, gaps = np.r_[tree.edges, tree.cuts], find_gaps(tree)
    between_tips = (np.bincount(edges.ravel(), minlength=len(tree.radii))[gaps] <= 1).all(axis=1)
    closed = np.r_[edges, gaps[between_tips & (tree.pieces[gaps[:, 0]] != tree.pieces[gaps[:, 1]])]]
    for number in range(_VIEWS):
        view, rows = Tree.spanning(
            tree.points, tree.radii, closed if number >= 2 else edges, rng if number else None
        )
        yield (view.mirrored(), rows, anatomy.partners) if mirrors and number % 2 else (view, rows, same)


def _parts(count: int) -> list[slice]:
    return [slice(start, start + _AT_ONCE) for start in range(0, max(count, 1), _AT_ONCE)]
