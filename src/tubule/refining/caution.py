"""Leave labels that may be right as they are, but for their suspect pieces.

The namer is wrong more often than an expert or a good network. So unless validation has shown how far a model
can be trusted, the namer's word alone changes nothing: something else must be odd about a piece too.
"""

import numpy as np

from tubule.findings import classes_at
from tubule.foreground import Foreground
from tubule.refining.knowledge import Anatomy
from tubule.refining.namer import Guess
from tubule.refining.pieces import Pieces, painted
from tubule.refining.refiner import Outcome

_TRIFLE = 0.01
"""An odd piece may change if it holds less than this share of its class. Changing it wrongly costs little."""
_FOUND = 0.75
"""A class with less than this share of its least usual volume is mostly missing. None of its pieces is surplus."""
_ASTRAY = 4.0
"""A piece lies astray beyond so many deviations from where its class does."""
_ASTRAY_ODDITIES = 3
"""That says as much against it as so many other oddities."""
_DISORDER, _MOST_BLAME = 0.08, 0.25
"""Names are not worth keeping if this share of the average class is odd and disbelieved, where one piece counts for
a quarter of its class at most. Two such pieces never suffice."""


def cautiously(
    outcome: Outcome, guess: Guess, anatomy: Anatomy, case_count: int, voxel: float
) -> Foreground | None:
    """Take from an outcome only the input's suspect pieces. None if so much is suspect that all should be taken.

    `guess` is the namer's without the input's names, and `voxel` the volume of one.
    """
    labels, owners = outcome.tracing.labels, outcome.tracing.territories.owners
    pieces = Pieces(labels)
    offered = classes_at(outcome.labels, labels.voxels)
    oddities = _oddities(pieces, owners, guess, anatomy, voxel * guess.pose.scale**labels.ndim)
    contested = (oddities > 0) & (pieces.mean(offered != labels.labels) > 0.5)

    # An atlas of n cases has not seen what one patient in n has. So it never gives longer odds against a name.
    support = pieces.mean(guess.chances[owners, labels.labels])
    odds = np.clip((1 - support) / (support + 1e-9), 1, case_count)
    blame = pieces.shares[contested & (odds > min(4, case_count - 1))].clip(max=_MOST_BLAME).sum()
    if blame * case_count / (case_count + 3) > max(_DISORDER * len(labels.classes), 2 * _MOST_BLAME):
        return None

    # Both classes stand to lose: the one that a piece leaves, and the one that it joins.
    sizes = np.bincount(labels.labels, minlength=len(anatomy.presence))
    gained = pieces.sizes * pieces.mean(np.where(offered > 0, 1 / sizes[offered].clip(1), 0))
    at_stake = np.maximum(pieces.shares, gained.clip(max=1))
    suspect = contested & (at_stake < _TRIFLE * odds**oddities)
    return painted(labels, np.where(suspect[pieces.of_voxel], offered, labels.labels))


def _oddities(pieces: Pieces, owners: np.ndarray, guess: Guess, anatomy: Anatomy, voxel: float) -> np.ndarray:
    """Count what is odd about each piece: that it is one too many, touches what it never does, or lies astray."""
    pairs, classes = pieces.contacts[0], pieces.classes
    found = pieces.sizes / pieces.shares * voxel > _FOUND * anatomy.smallest[classes]
    surplus = found & (pieces.ranks > anatomy.most_pieces[classes])
    strange = np.zeros(pieces.count, bool)
    strange[pairs[anatomy.contacts[tuple(classes[pairs].T)] == 0, 0]] = True
    if guess.template:
        # One voxel stands for each node in each piece.
        rows = np.unique(pieces.of_voxel * len(guess.chances) + owners, return_index=True)[1]
        piece = pieces.of_voxel[rows]
        far = guess.template.distances(guess.tree.points[owners[rows]], classes[piece]) > _ASTRAY
        astray = np.bincount(piece, far) > np.bincount(piece) / 2
    else:  # Only the middle of a whole class is known, which says nothing of a fragment.
        middles = np.column_stack([pieces.mean(axis[owners]) for axis in guess.tree.points.T])
        astray = found & (pieces.ranks == 1) & (anatomy.distances(middles, classes) > _ASTRAY)
    return np.sum([surplus, strange & found & (pieces.ranks > 1), _ASTRAY_ODDITIES * astray], axis=0)
