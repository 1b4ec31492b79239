"""nnU-Net's own post-processing, on the compact form: where it helps, keep only the largest piece.

The tests hold the choice and its result to those of nnU-Net's `determine_postprocessing`.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tubule.foreground import Foreground
from tubule.integrations.nnunet.summary import class_means, class_scores


@dataclass(frozen=True)
class Postprocessing:
    """Whether only the largest piece of the whole foreground is kept, and then that of which classes."""

    foreground: bool = False
    classes: tuple[int, ...] = ()

    @classmethod
    def choose(
        cls,
        truths: Sequence[Foreground],
        predictions: Sequence[Foreground],
        classes: Sequence[int],
        ignore: int | None = None,
    ) -> "Postprocessing":
        """Decide on validation cases, by the mean Dice of each of a model's `classes`."""

        def dice(rule: Postprocessing) -> np.ndarray:
            pairs = zip(truths, map(rule.apply, predictions), strict=True)
            means = class_means([class_scores(truth, kept, classes, ignore) for truth, kept in pairs])
            return np.array([means[value]["Dice"] for value in classes])

        before, after = dice(cls()), dice(cls(foreground=True))
        # As in nnU-Net, a class that is in no validation case makes the mean NaN, and so rules this step out.
        foreground = bool(after.mean() > before.mean() and not (after < before).any())
        if len(classes) == 1:
            return cls(foreground)
        helps = dice(cls(foreground, tuple(classes))) > (after if foreground else before)
        return cls(foreground, tuple(np.compress(helps, classes).tolist()))

    def apply(self, labels: Foreground) -> Foreground:
        """Remove the pieces. Those that tie for the largest all stay."""
        if self.foreground:
            labels = _largest(labels, by_class=False, among=labels.classes.tolist())
        return _largest(labels, by_class=True, among=self.classes) if self.classes else labels


def _largest(labels: Foreground, *, by_class: bool, among: Sequence[int]) -> Foreground:
    piece = labels.components(by_class=by_class)[1]
    size = np.bincount(piece, labels.lengths)[piece]
    rivals = np.searchsorted(labels.classes, labels.values) * by_class
    largest = np.zeros(len(labels.classes))
    np.maximum.at(largest, rivals, size)
    return labels.relabelled(labels.values * ((size == largest[rivals]) | ~np.isin(labels.values, among)))
