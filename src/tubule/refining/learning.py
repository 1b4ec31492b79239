"""Check the cases that an atlas learns from, and turn them into facts and examples."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tubule.checks import are_binary_masks
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import onto_grid, reorientation_between
from tubule.probabilities import Probabilities
from tubule.refining.case import Case, is_binary, unnamed_values
from tubule.refining.knowledge import CaseAnatomy
from tubule.refining.labelled_trees import Example, true_shares
from tubule.refining.solids import solid_classes
from tubule.volume import Labels, Volume, as_volume

MOST_CLASSES = 255
_CASES_FOR_SOLIDS = 5
FEW_PREDICTIONS = 20
"""The namer would learn so few by heart. Each is then traced at several outlines,
and its names are withheld half the time."""
_OUTLINES, _WITHHELD = (0.2, 0.5, 0.85), 0.5


class PredictedCase(NamedTuple):
    """A model's labels for a case, on the grid of its truth. `number` is the case's place among all."""

    number: int
    truth: Volume
    labels: Volume
    probabilities: Probabilities | None

    def prepared(self, classes: np.ndarray, solid: np.ndarray) -> Case:
        """Make the prediction ready for an atlas. A binary one is a bare mask, unless the atlas is binary too."""
        is_mask = is_binary(self.labels, self.probabilities)
        if is_mask and len(classes) == 1 and not len(solid):
            labels = replace(self.labels, foreground=self.labels.foreground.relabelled(classes[0]))
            return Case.of(labels, classes, solid, self.probabilities)
        return Case.of(self.labels, classes, solid, self.probabilities, bare=is_mask)

    def true_labels(self, classes: np.ndarray, solid: np.ndarray) -> Foreground:
        """Return the truth as `prepared` returns the prediction."""
        return _true_case(self.truth, classes, solid).labels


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
    for number, (truth, labels, beliefs) in enumerate(zip(truths, made, chances, strict=True)):
        if labels is not None:
            volume = as_volume(labels)
            if beliefs and (turn := reorientation_between(volume.grid, truth.grid)):
                beliefs = beliefs.turned(turn.axes, turn.flips)
            cases.append(
                PredictedCase(
                    number,
                    truth,
                    onto_grid(volume, truth.grid, sources=("a prediction", "its truth")),
                    beliefs,
                )
            )
    return cases


def class_values(truths: Sequence[Volume], predictions: Sequence[Volume]) -> tuple[list[int], dict[int, str]]:
    """Return the classes with their names. Among several, those that are only named or predicted count too."""
    values = _values(truths)
    names = {value: name for truth in truths for value, name in _named(truth).items() if value}
    if not values:
        raise InputError("all the labels are of the class 'unnamed'. An atlas needs vessels that have names.")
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
        if any(seen[value] < _CASES_FOR_SOLIDS for value in _values([truth])):
            seen.update(truth.foreground.classes.tolist())
            votes.update(set(solid_classes(truth.foreground, truth.grid)) & _values([truth]))
    return np.array(sorted(value for value in votes if 2 * votes[value] > seen[value]), np.int64)


def true_examples(
    truths: Sequence[Volume], classes: np.ndarray, solid: np.ndarray, advance: Callable[[], None]
) -> tuple[list[CaseAnatomy], list[Example]]:
    """Trace and measure each case that has a named vessel."""
    facts, examples = [], []
    for number, truth in enumerate(truths):
        case = _true_case(truth, classes, solid)
        named = case.labels.without(case.unnamed)
        if named.count and (tracing := case.traced()):
            facts.append(
                CaseAnatomy.of(named, math.prod(truth.spacing), tracing.territories.tree, tracing.beliefs)
            )
            examples.append(Example.of_truth(number, case, tracing))
        advance()
    return facts, examples


def predicted_examples(
    cases: Sequence[PredictedCase], classes: np.ndarray, solid: np.ndarray, advance: Callable[[], None]
) -> Iterator[Example]:
    """Yield the trees of the predictions that are not empty, with what their nodes truly are."""
    outlines, withheld = (_OUTLINES, _WITHHELD) if len(cases) <= FEW_PREDICTIONS else ((0.5,), 0.0)
    for made in cases:
        case, truth = made.prepared(classes, solid), made.true_labels(classes, solid)
        for tracing in filter(None, map(case.traced, outlines)):
            beliefs = None if case.bare else tracing.beliefs
            yield Example(
                made.number, tracing.territories.tree, true_shares(tracing, truth), None, beliefs, withheld
            )
        advance()


def _true_case(truth: Volume, classes: np.ndarray, solid: np.ndarray) -> Case:
    # One case's value for what is unnamed may be another case's class.
    labels = truth.foreground
    beyond = max([*classes, *solid]) + 1
    labels = labels.relabelled(np.where(np.isin(labels.values, unnamed_values(truth)), beyond, labels.values))
    return Case.of(replace(truth, foreground=labels), classes, solid)


def _named(volume: Volume) -> dict[int, str]:
    unnamed = unnamed_values(volume)
    return {value: name for value, name in volume.names.items() if value not in unnamed}


def _values(volumes: Iterable[Volume]) -> set[int]:
    return {
        value
        for volume in volumes
        for value in np.setdiff1d(volume.foreground.classes, unnamed_values(volume)).tolist()
    }
