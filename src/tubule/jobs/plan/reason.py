"""Say in one plain sentence what the patch is, and why."""

from collections.abc import Sequence

import numpy as np

from tubule.planning import PatchPlan, fdps
from tubule.planning.rules import TIE
from tubule.wording import all_of, sides

_ALIKE = 0.02
"""Context lengths that differ by less than this share of the longest are told as equal."""


def why(
    patch: PatchPlan, dimensions: np.ndarray, context: np.ndarray, axes: Sequence[int], names: Sequence[str]
) -> str:
    """Explain a rule's result. The measures lie along the patch's sides, and `axes` are their file axes."""
    order = np.argsort(axes)
    before, after = (np.take(layout.patch, order) for layout in (patch.before, patch.after))
    named = np.take(names, sorted(axes))

    size = f"{sides(after)} {'voxels' if len(after) == 3 else 'pixels'} ({' x '.join(named)})"
    if (before == after).all():
        return f"The patch that the network sees stays {size}, because {_why_not(patch, dimensions)}."
    if patch.rule == "control":
        cause = "This rule tests whether size alone helps"
    elif patch.rule in ("fdps", "paper") and fdps(patch.before.patch, dimensions) == patch.before.patch:
        cause = "The planned patch does not fit the images or the network"
    elif patch.rule in ("fdps", "paper"):
        density = _most_and_least(dimensions[order], named, ("most densely", "most thinly"), TIE)
        cause = f"The vessels lie {density}"
    else:
        reach = _most_and_least(context[order], named, ("furthest", "least far"), _ALIKE * np.nanmax(context))
        cause = f"The vessels and their classes reach {reach}"
    changes = ", and ".join(
        f"{word} along {' and '.join(named[chosen])}"
        for word, chosen in (("shorter", after < before), ("longer", after > before))
        if chosen.any()
    )
    return (
        f"{cause}, so the patch that the network sees becomes {changes}: {size} instead of {sides(before)}."
    )


def _most_and_least(values: np.ndarray, names: np.ndarray, words: tuple[str, str], tie: float) -> str:
    """Name the axes with the highest and the lowest value, each with those that are within `tie` of it.

    >>> _most_and_least(np.array([0.223, 0.222, 0.1]), np.array(["x", "y", "z"]), ("most", "least"), 0.005)
    'most along the x and y axes and least along the z axis'
    """
    below_highest = np.nanmax(values) - values
    above_lowest = values - np.nanmin(values)
    if np.nanmax(below_highest) < tie:
        return "about equally along all axes"
    is_highest = (below_highest < tie) & (below_highest <= above_lowest)
    is_lowest = (above_lowest < tie) & ~is_highest
    return " and ".join(
        f"{word} along the {all_of(names[chosen].tolist())} {'axis' if chosen.sum() == 1 else 'axes'}"
        for word, chosen in zip(words, (is_highest, is_lowest), strict=True)
    )


def _why_not(patch: PatchPlan, dimensions: np.ndarray) -> str:
    if patch.rule == "unchanged":
        return "no other shape was asked for"
    if patch.rule not in ("fdps", "paper", "control"):
        return "no other shape that fits the network follows the reach of the vessels better"
    if len(set(patch.before.patch)) == 1:
        return "its sides are equal, which leaves none to swap"
    if patch.rule == "control":
        return "the paper's rule would not enlarge it"
    if fdps(patch.before.patch, dimensions) == patch.before.patch:
        return "the vessels lie no more densely along its long sides than along its short ones"
    return "swapping its sides would not suit the images, the network or the classes"
