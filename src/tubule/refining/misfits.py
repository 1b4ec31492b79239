"""Notice an input that the atlas cannot know, so that no anatomy is invented for it."""

import math

import numpy as np

from tubule.probabilities import Probabilities
from tubule.refining.knowledge import Anatomy, class_means
from tubule.refining.namer import Guess
from tubule.volume import Volume

FLOODED = 20
"""A prediction with this many times the largest case's foreground is noise, and would take long to trace."""
_SWAMPED, _SWAMPED_SHARE = 3, 0.08
"""So is one with this many times, if it also covers this share of its scan."""

_SCALES = (0.5, 2.0)
"""A tree may be half as large as the atlas's, as a newborn's is, or twice."""
_MOST_DEGREES = 60
"""The namer has hardly seen a greater turn, at which it may take one side for the other."""
_LEAST_CLASSES = 4
"""With fewer, nearly any tree can be laid on the template."""
_ON_COURSE = 2.5
"""A node lies on its class's course within so many deviations."""
_LEAST_MATCH = 0.32
"""With an atlas of brains, other organs and heads the wrong way round matched by 0.29 at most. Other labelled
brains matched by 0.65 or more, and masks with far more vessels than the atlas knew by 0.3 to 0.6."""
_USUAL = 0.8
"""A class that this share of the cases has is looked for."""

_SPREAD = 1.5
"""Without a template, a tree may spread this many times more or less than any of the atlas's."""
_MISPLACED, _MISPLACED_OF_ONE = 2.5, 4.0
"""And the median class may lie so many deviations from its usual middle. That says less among few classes."""
_MISSING = 0.35
"""This share of the classes that every case has may be missing."""


class MisfitError(Exception):
    """An input is not of the atlas's anatomy. The message says what shows that."""


def foreground_volume(volume: Volume) -> float:
    """Return the mm³ of all classes together."""
    return volume.foreground.count * math.prod(volume.spacing)


def is_flooded(volume: Volume, probabilities: Probabilities | None, largest: float) -> bool:
    """Tell whether a prediction has far more foreground than the `largest` case, in mm³."""
    likely = int(np.count_nonzero(probabilities.background < 128)) if probabilities else 0
    count = max(volume.foreground.count, likely)
    times = count * math.prod(volume.spacing) / largest
    return times > FLOODED or (times > _SWAMPED and count > _SWAMPED_SHARE * math.prod(volume.grid.shape))


def check_fit(guess: Guess, shares: np.ndarray, anatomy: Anatomy) -> None:
    """Raise `MisfitError` unless nodes with these (N, C) shares of the classes make a plausible case."""
    found = np.flatnonzero(shares[:, 1:].any(axis=0)) + 1
    if not len(found):
        raise MisfitError("none of it looks like the atlas's vessels")
    if not guess.template:
        _check_whole(guess, shares, anatomy, found)
    elif len(found) < _LEAST_CLASSES:
        raise MisfitError("it shows too few vessels to tell where they lie")
    elif _match(guess, shares.argmax(axis=1), anatomy) < _LEAST_MATCH:
        raise MisfitError("most of its vessels lie far from where the atlas has them")
    elif not _SCALES[0] <= 1 / guess.pose.scale <= _SCALES[1]:
        raise MisfitError(f"it would be {1 / guess.pose.scale:.2g} times as large as the atlas's cases")
    elif guess.pose.angle > _MOST_DEGREES:
        raise MisfitError(f"it would be turned by {guess.pose.angle:.0f} degrees, so its sides are uncertain")


def _match(guess: Guess, names: np.ndarray, anatomy: Anatomy) -> float:
    """Average two shares: of the classes that lies on their courses, and of the usual courses that is found.

    The second lets a tree have more vessels than the atlas knows, and the first lets it have fewer.
    """
    assert guess.template
    tree, width = guess.tree, len(anatomy.presence)
    on_course = guess.template.distances(tree.points, names) < _ON_COURSE
    sound = np.bincount(names, tree.lengths * on_course * guess.chances[np.arange(len(names)), names], width)
    found = np.unique(names[names > 0])
    usual = (anatomy.presence > _USUAL) & (guess.in_view > 0.5)
    if not len(found):
        return 0.0
    own = sound[found] / np.bincount(names, tree.lengths)[found]
    covered = sound[usual] / (np.exp(anatomy.log_lengths[0]) * guess.in_view)[usual]
    return (own.mean() + covered.clip(max=1).sum() / max(len(covered), 1)) / 2


def _check_whole(guess: Guess, shares: np.ndarray, anatomy: Anatomy, found: np.ndarray) -> None:
    tree = guess.tree
    weights = tree.lengths * (1 - shares[:, 0])
    centre = np.average(tree.points, axis=0, weights=weights)
    size = np.sqrt(np.average((tree.points - centre) ** 2 + tree.radii[:, None] ** 2, 0, weights).sum())
    least, most = np.linalg.norm(anatomy.spreads, axis=1)
    if not least / _SPREAD <= size <= most * _SPREAD:
        raise MisfitError(f"its vessels spread {size / anatomy.size:.2g} times as far as the atlas's")
    # The tree's centre moves with how much of it was labelled, so the classes are compared among themselves.
    places = class_means(tree, shares)[1][found]
    places -= np.median(places - anatomy.places[0, found], axis=0)
    if np.median(anatomy.distances(places, found)) > _MISPLACED + _MISPLACED_OF_ONE / len(found):
        raise MisfitError("most of its vessels lie far from where the atlas has them")
    usual = np.flatnonzero(anatomy.presence == 1)
    if (missing := len(np.setdiff1d(usual, found))) > max(1, _MISSING * len(usual)):
        raise MisfitError(f"it lacks {missing} of the {len(usual)} classes that every case of the atlas has")
