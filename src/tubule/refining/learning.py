"""Check the cases that an atlas learns from, and turn them into facts and examples."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tubule.checks import are_binary_masks
from tubule.errors import InputError
from tubule.findings import classes_at
from tubule.geometry import onto_grid, reorientation_between
from tubule.probabilities import Probabilities
from tubule.refining.draft import Draft
from tubule.refining.knowledge import CaseAnatomy
from tubule.refining.solids import solid_classes
from tubule.refining.variants import LabelledTree
from tubule.volume import Labels, Volume, as_volume

MOST_CLASSES = 255
_CASES_FOR_SOLIDS = 5
FLOODED = 20
"""A prediction with this many times the largest case's foreground is noise, and would take long to trace."""
_FEW_PREDICTIONS = 20
"""The namer would learn so few by heart. Each is then traced at several outlines, and half the time not heard."""
_OUTLINES, _UNHEARD = (0.2, 0.5, 0.85), 0.5
_REAL = 1 / 3
"""A node with this share of true vessel is a vessel that was drawn too wide, and no false one."""


class PredictedCase(NamedTuple):
    """A model's labels for a case, on the grid of its truth."""

    truth: Volume
    labels: Volume
    probabilities: Probabilities | None


def checked(truths: list[Volume]) -> list[Volume]:
    """Refuse cases that are not of one kind, and give binary masks one value."""
    if not any(truth.foreground.count for truth in truths):
        raise InputError("an atlas needs at least one label map that is not empty.")
    if len({truth.foreground.ndim for truth in truths}) > 1:
        raise InputError("some label maps are 2D and some are 3D. An atlas is of one kind.")
    if len({truth.grid.has_spacing for truth in truths}) > 1:
        raise InputError("some label maps have a spacing and some have none. Give --spacing for those.")
    if len(_values(truths)) > 1 and are_binary_masks(truth.foreground.classes.tolist() for truth in truths):
        return [replace(truth, foreground=truth.foreground.merged(), names={}) for truth in truths]
    return truths


def predicted(
    truths: Sequence[Volume],
    predictions: Iterable[Labels | None] | None,
    probabilities: Iterable[Probabilities | None] | None,
) -> list[PredictedCase]:
    """Pair each prediction with its truth, and leave out the cases that have none."""
    made = [None] * len(truths) if predictions is None else list(predictions)
    chances = [None] * len(truths) if probabilities is None else list(probabilities)
    if not len(truths) == len(made) == len(chances):
        raise InputError(
            f"there are {len(truths)} label maps, but {len(made)} predictions and {len(chances)} probabilities. "
            "Give None for a case that has none."
        )
    cases = []
    for truth, labels, beliefs in zip(truths, made, chances, strict=True):
        if labels is not None:
            volume = as_volume(labels)
            if beliefs and (turn := reorientation_between(volume.grid, truth.grid)):
                beliefs = beliefs.turned(turn.axes, turn.flips)
            cases.append(
                PredictedCase(
                    truth, onto_grid(volume, truth.grid, sources=("a prediction", "its truth")), beliefs
                )
            )
    return cases


def class_values(truths: Sequence[Volume], predictions: Sequence[Volume]) -> tuple[list[int], dict[int, str]]:
    """Return the classes with their names. Among several, those that are only named or predicted count too."""
    values = _values(truths)
    names = {value: name for truth in truths for value, name in truth.names.items() if value}
    if len(values) > 1:
        masks = are_binary_masks(one.foreground.classes.tolist() for one in predictions)
        values |= set(names) | _values(() if masks else predictions)
    if len(values) > MOST_CLASSES:
        raise InputError(
            f"the labels have {len(values):,} classes, but an atlas holds at most {MOST_CLASSES}."
        )
    return sorted(values), {value: name for value, name in names.items() if value in values}


def solid_values(truths: Sequence[Volume]) -> np.ndarray:
    """Return the classes that are solid in most of the first few cases that have them."""
    seen, votes = Counter[int](), Counter[int]()
    for truth in truths:
        if any(seen[value] < _CASES_FOR_SOLIDS for value in truth.foreground.classes.tolist()):
            seen.update(truth.foreground.classes.tolist())
            votes.update(solid_classes(truth.foreground, truth.grid))
    return np.array(sorted(value for value in votes if 2 * votes[value] > seen[value]), np.int64)


def foreground_volume(volume: Volume) -> float:
    """Return the mm³ of all classes together."""
    return float(volume.foreground.count * np.prod(volume.spacing))


def is_flooded(volume: Volume, probabilities: Probabilities | None, largest: float) -> bool:
    """Tell whether a prediction has far more foreground than the `largest` case, in mm³."""
    likely = np.count_nonzero(probabilities.background < 128) if probabilities else 0
    return max(foreground_volume(volume), int(likely) * math.prod(volume.spacing)) > FLOODED * largest


def true_examples(
    truths: Sequence[Volume], classes: np.ndarray, solid: np.ndarray
) -> tuple[list[CaseAnatomy], list[LabelledTree]]:
    """Trace and measure each case that has a vessel."""
    facts, examples = [], []
    for truth in truths:
        if outlined := Draft.of(truth, classes, solid).outlined():
            tree = outlined.territories.tree
            facts.append(CaseAnatomy.of(outlined.labels, math.prod(truth.spacing), tree, outlined.beliefs))
            examples.append(LabelledTree(tree, outlined.beliefs))
    return facts, examples


def predicted_examples(
    cases: Sequence[PredictedCase], classes: np.ndarray, solid: np.ndarray
) -> Iterator[LabelledTree]:
    """Yield the trees of the predictions that are not empty, with what their nodes truly are."""
    outlines, unheard = (_OUTLINES, _UNHEARD) if len(cases) <= _FEW_PREDICTIONS else ((0.5,), 0.0)
    for case in cases:
        made = Draft.of(case.labels, classes, solid, case.probabilities, bare=None)
        truth = Draft.of(case.truth, classes, solid).labels
        for outlined in filter(None, map(made.outlined, outlines)):
            true_classes = classes_at(truth, outlined.labels.voxels)[:, None]
            shares = outlined.territories.shares(true_classes, len(made.values))
            vessel = 1 - shares[:, :1]
            real = (vessel / _REAL).clip(0, 1)
            shares = np.column_stack([1 - real, shares[:, 1:] * real / vessel.clip(1e-6)])
            yield LabelledTree(
                outlined.territories.tree, shares, None if made.bare else outlined.beliefs, unheard
            )


def _values(volumes: Iterable[Volume]) -> set[int]:
    return {value for volume in volumes for value in volume.foreground.classes.tolist()}
