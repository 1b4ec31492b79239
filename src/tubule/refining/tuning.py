"""Choose the steps of refining, and their strengths, by how they score on cases that the atlas has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tubule.foreground import Foreground
from tubule.geometry import match_labels
from tubule.metrics import choose_protocol
from tubule.metrics.scoring import CaseScorer
from tubule.refining.calibration import Calibration
from tubule.refining.labelled_trees import true_shares
from tubule.refining.learning import FEW_PREDICTIONS
from tubule.refining.refiner import Refiner
from tubule.refining.steps import Steps
from tubule.volume import as_volume

_CHOICES = {
    "outline": (None, 0.35, 0.5, 0.7, 0.85),
    "informed": (False, True),
    "rename": (0.0, 0.3, 1.0, 3.0),
    "borders": (0.02, 0.2, 0.6),
    "smoothing": (0.003, 0.02, 0.1, 0.3),
    "plausibility": (0.0, 0.015, 0.06, 0.2),
    "prune": (-1.0, 0.0, 1.0, 3.0),
    "bridge": (0.06, 0.2, 0.4),
    "strict": (False, True),
    "sweep": (0.02, 0.1, 0.5),
}
_MARGIN = 0.002
"""A few cases are noisy, so a strength changes only for this much of a gain."""
_SOUND = 0.5
"""Below this clDice the probabilities are noise, and voxels drawn from them would be invented."""
_CLDICE, _BETTI = 0.5, 0.03
_PROTOCOL = choose_protocol(metrics=("dice", "cldice", "betti0_error"))


def choose_steps(refiners: Sequence[Refiner], truths: Sequence[Foreground], case_count: int) -> Steps:
    """Tune one strength after another, then leave out each step that does not help.

    The score is Dice, plus half of clDice, less a little for each doubling of the Betti-0 error.
    `case_count` is the number of cases that the atlas has learned from.
    """
    if not refiners:
        return _without(Steps(), *Steps().kept)

    volumes = [as_volume(truth) for truth in truths]
    scorers = [CaseScorer(truth, _PROTOCOL, {}) for truth in volumes]

    @cache
    def means(steps: Steps) -> np.ndarray:
        rows = []
        for refiner, truth, scorer in zip(refiners, volumes, scorers, strict=True):
            case, outcome = refiner.case, refiner.refined(steps)
            labels = case.restored(outcome.labels if outcome else case.labels, unnamed=0)
            rows.append(
                list(scorer.score(match_labels(as_volume(labels), truth).foreground, 1).summary.values())
            )
        return np.nan_to_num(rows).mean(axis=0)

    def score(steps: Steps) -> float:
        dice, cldice, betti = means(steps)
        return dice + _CLDICE * cldice - _BETTI * np.log2(1 + betti)

    # A network knows its few training cases by heart, so on those the namer learns to trust it too much.
    steps = Steps(outline=0.5, informed=case_count > FEW_PREDICTIONS)
    for name, values in _CHOICES.items():
        best = max((replace(steps, **{name: value}) for value in values), key=score)  # type: ignore[arg-type]
        steps = best if score(best) > score(steps) + _MARGIN else steps
    if means(steps)[1] < _SOUND:
        steps = _without(steps, "outline", "bridge")
    for name in steps.kept:
        without = _without(steps, name)
        steps = steps if score(steps) > score(without) else without
    # Steps can help each other and still harm together.
    nothing = _without(steps, *steps.kept)
    return steps if score(steps) > score(nothing) else nothing


def calibrate(
    refiners: Sequence[Refiner], truths: Sequence[Foreground], steps: Steps, prior: Calibration
) -> Calibration:
    """Find how often the names that some steps give are right. The `truths` are in the cases' own numbers."""
    chances, right = [np.zeros(0)], [np.zeros(0)]
    for refiner, truth in zip(refiners, truths, strict=True):
        if outcome := refiner.refined(steps):
            names = outcome.shares.argmax(axis=1)
            rows = np.flatnonzero(names)
            chances.append(refiner.chances(outcome.tracing, steps)[rows, names[rows]])
            right.append(true_shares(outcome.tracing, truth)[rows, names[rows]])
    return prior.fitted(np.concatenate(chances), np.concatenate(right))


def _without(steps: Steps, *names: str) -> Steps:
    return replace(steps, **dict.fromkeys(names))  # type: ignore[arg-type]
