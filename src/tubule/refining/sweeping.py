"""Clear away specks and surplus pieces, but nothing that continues a vessel or that a network is sure of."""

import numpy as np

from tubule.foreground import Foreground
from tubule.refining.case import Case, Tracing
from tubule.refining.knowledge import Anatomy
from tubule.refining.pieces import Pieces

_SPECK, _SPECK_SHARE = 0.5, 0.02
"""A speck is below the first share of the smallest usual piece, and below the second of its class."""
_SURE = 0.95
"""A network is sure of an island if it gives most of its voxels this probability of foreground."""
_BELIEVED = 0.75
"""Below this, an island in a haze of faint probabilities may be a flicker about the threshold, not a vessel."""
_LEAST_VOXELS = 3
"""Fewer show no course that could continue a vessel."""
_MAJOR = 0.1
"""An island with this share of the longest one's length is a vessel that others can continue."""


def spared_nodes(case: Case, tracing: Tracing) -> np.ndarray:
    """Flag the nodes of each island that must not be removed."""
    tree, owners = tracing.territories.tree, tracing.territories.owners
    islands, count = tree.pieces, len(tree.pieces)
    sureness = case.sureness(tracing.labels.voxels)
    sizes = np.bincount(islands[owners], minlength=count)
    spared, believed = (
        np.bincount(islands[owners], sureness >= least, count) > sizes / 2 for least in (_SURE, _BELIEVED)
    )

    lengths = np.bincount(islands, tree.lengths, count)
    ends = islands[tracing.gaps]
    middles = tracing.territories.voxels[tracing.gaps].mean(axis=1).round().astype(int)
    flickers = (case.sureness(middles) > 0) & ~believed[ends].all(axis=1)
    ends = ends[(ends[:, 0] != ends[:, 1]) & ~flickers]
    near, far = np.r_[ends, ends[:, ::-1]].T
    vessel = lengths >= _MAJOR * lengths.max()
    # A faint vessel breaks into a row of islands, each of which continues the one before.
    while len(further := far[vessel[near] & ~vessel[far]]):
        vessel[further] = True
    spared[far[vessel[near] & (sizes[far] >= _LEAST_VOXELS)]] = True
    return spared[islands]


def swept(
    labels: Foreground,
    tracing: Tracing,
    spared: np.ndarray,
    anatomy: Anatomy,
    *,
    voxel: float,
    share: float,
    strict: bool,
) -> Foreground:
    """Merge or remove specks, and the pieces beyond a class's usual number that hold less than `share` of it.

    A piece joins the one that it touches most. An island goes, unless its nodes are `spared`. `voxel` is the
    volume of one, and `strict` takes the median for the usual number, not the 95th percentile.
    """
    pieces = Pieces(labels)
    # What is unnamed has no usual size or number.
    smallest = np.append(anatomy.smallest, 0)[pieces.classes]
    usual = np.append(anatomy.median_pieces if strict else anatomy.most_pieces, np.inf)[pieces.classes]
    dropped = (pieces.sizes * voxel < _SPECK * smallest) & (pieces.shares < _SPECK_SHARE)
    dropped |= (pieces.ranks > usual) & (pieces.shares < share)
    if not dropped.any():
        return labels

    nodes = tracing.nodes_at(labels.voxels)
    piece_of_node = np.full(len(spared) + 1, -1)
    piece_of_node[nodes] = pieces.of_voxel
    # Beyond an occlusion, a vessel may still touch its own branches, and must not take their name.
    across = piece_of_node[tracing.gaps]
    across = across[(across >= 0).all(axis=1) & (across[:, 0] != across[:, 1])]
    continuing = across[pieces.classes[across[:, 0]] == pieces.classes[across[:, 1]]]
    dropped[continuing[pieces.sizes[continuing] >= _LEAST_VOXELS]] = False

    islands = np.empty(pieces.count, int)
    islands[pieces.of_run] = labels.components()[1]
    by_size = np.argsort(-pieces.sizes, kind="stable")
    largest = by_size[np.unique(islands[by_size], return_index=True)[1]]
    lost = np.bincount(islands, ~dropped) == 0
    dropped[largest[lost & (pieces.mean(np.append(spared, False)[nodes])[largest] > 0.5)]] = False
    return pieces.without(dropped)
