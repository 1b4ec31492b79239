"""Where a reviewer should look, and which names to offer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tubule.findings import grouped
from tubule.refining.pieces import Pieces, painted
from tubule.reviewing.editor import Editor, mirror_classes

MOST_PLACES = 50
"""No list is longer. The smallest changes beyond it are listed as one."""

_ASKED_PLACES, _ASKED_NAMES = 100, 8
"""At so many voxels of a selection the atlas is asked for so many names."""
_LEAST_CHANCE = 0.01
_BULK = 0.5
"""A class without a piece of this share comes in many, as a retina's veins do, and none of them is astray."""

Likeliest = Callable[[np.ndarray, int], list[tuple[int, float]]]
"""As `Refined.likeliest`."""


class Change(NamedTuple):
    """Voxels, by number, that refining took from class `old` to `new`. Both are None for the mixed remainder."""

    old: int | None
    new: int | None
    numbers: np.ndarray


def changes_by_refining(editor: Editor, refined: np.ndarray) -> list[Change]:
    """List the pieces in which the `refined` labels differ from the editor's unrefined ones, the largest first."""
    numbers = np.flatnonzero(refined != editor.unrefined)
    if not len(numbers):
        return []
    olds, news = (np.unique(one[numbers], return_inverse=True)[1] for one in (editor.unrefined, refined))
    kinds = np.zeros(len(refined), np.int64)
    kinds[numbers] = 1 + olds * (news.max() + 1) + news
    pieces = Pieces(painted(editor.support, kinds))
    ranks = np.argsort(np.argsort(-pieces.sizes, kind="stable")).clip(max=MOST_PLACES)
    groups = grouped(numbers, ranks[pieces.of_voxel])
    listed = [
        Change(int(editor.unrefined[one[0]]), int(refined[one[0]]), one) for one in groups[:MOST_PLACES]
    ]
    return listed + [Change(None, None, rest) for rest in groups[MOST_PLACES:]]


def loose_ends(editor: Editor, unnamed: int | None) -> list[int]:
    """Return a voxel of each piece that has no name or lies apart from the bulk of its class, the largest first.

    These are the doubts that need no atlas.
    """
    labelled = np.flatnonzero(editor.labels)
    pieces = Pieces(painted(editor.support, editor.labels))
    has_bulk = np.isin(pieces.classes, pieces.classes[pieces.shares >= _BULK])
    loose = np.flatnonzero((has_bulk & (pieces.ranks > 1)) | (pieces.classes == unnamed))
    largest = loose[np.argsort(-pieces.sizes[loose], kind="stable")[:MOST_PLACES]]
    kept = np.isin(pieces.of_voxel, largest)
    groups = grouped(labelled[kept], pieces.of_voxel[kept])
    return [middle_of(editor, numbers) for numbers in sorted(groups, key=len, reverse=True)]


def middle_of(editor: Editor, numbers: np.ndarray) -> int:
    """Return the one of some voxels that is nearest to their centre; one on a centreline, if any is."""
    axial = numbers[editor.scaffold.numbers[editor.scaffold.owners[numbers]] == numbers]
    numbers = axial if len(axial) else numbers
    places = editor.voxels[numbers] * editor.grid.spacing
    return int(numbers[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()])


def ranked_names(
    editor: Editor, selection: np.ndarray, likeliest: Likeliest | None
) -> dict[int, float | None]:
    """Return classes for a selection, the likeliest first, each with the atlas's probability if it has one.

    After the atlas's come the classes that the selection joins, its mirror image, and those given last.
    """
    numbers = np.flatnonzero(selection & (editor.labels > 0))
    if not len(numbers):
        return {}
    asked = numbers[np.linspace(0, len(numbers) - 1, _ASKED_PLACES).astype(int)]
    chances = dict(likeliest(editor.voxels[asked], _ASKED_NAMES)) if likeliest else {}
    ranked: dict[int, float | None] = {
        label: chance for label, chance in chances.items() if chance >= _LEAST_CHANCE
    }
    ends = editor.scaffold.numbers[editor.scaffold.skeleton.edges]
    ends = ends[selection[ends[:, 0]] != selection[ends[:, 1]]]
    own = editor.labels[numbers]
    mirrors = mirror_classes(editor.names)
    others = [
        *editor.labels[ends].ravel().tolist(),
        mirrors.get(int(own[len(own) // 2]), 0),
        *chances,
        *(label for step in reversed(editor.steps) for label in step.patch.new.classes.tolist()),
    ]
    ranked |= {label: None for label in others if label not in ranked}
    needless = (0, own[0]) if (own == own[0]).all() else (0,)
    return {label: chance for label, chance in ranked.items() if label not in needless}
