"""nnU-Net's own post-processing, on the compact form: where it helps, keep only the largest piece.

The tests hold the choice and its result to those of nnU-Net's `determine_postprocessing`.
"""

import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.integrations.nnunet.folds import Fold, FoldFolder
from tubule.integrations.nnunet.summary import class_means, class_scores
from tubule.io import read_json

Groups = list[list[int]]
_KEEP_LARGEST = "remove_all_but_largest_component_from_segmentation"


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
        whole = [labels.classes.tolist()] if self.foreground else []
        return keep_largest(labels, whole + [[value] for value in self.classes])


def keep_largest(labels: Foreground, groups: Groups) -> Foreground:
    """Of each group of classes in turn, taken as one mask, keep the largest piece and any that tie with it."""
    for group in groups:
        inside = np.isin(labels.values, group)
        if inside.any():
            mask = Foreground(labels.shape, labels.runs[inside], labels.values[inside])
            piece = mask.components(by_class=False)[1]
            size = np.bincount(piece, mask.lengths)[piece]
            values = labels.values.copy()
            values[np.flatnonzero(inside)[size < size.max()]] = 0
            labels = labels.relabelled(values)
    return labels


def stored_groups(models: Sequence[Path], folds: Sequence[Fold]) -> tuple[Path, Groups]:
    """Return the file in which nnU-Net stored its choice for a model or an ensemble, and that choice.

    nnU-Net writes it twice, as a pickle and as JSON. Only the JSON is read, so no code is run.
    """
    file = _only_choice(models, folds)
    stored = read_json(file)
    try:
        unknown = set(stored["postprocessing_fns"]) - {_KEEP_LARGEST}
        steps = stored["postprocessing_kwargs"]
        if unknown or any(step.get("background_label", 0) for step in steps):
            raise InputError(f"{file} has a step that is not stock nnU-Net's. Apply it with that nnU-Net.")
        return file, [_members(step["labels_or_regions"]) for step in steps]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{file} is not the postprocessing.json of nnU-Net 2.") from error


def _only_choice(models: Sequence[Path], folds: Sequence[Fold]) -> Path:
    if len(models) == 1:
        first = models[0]
        places = [first, *sorted(first.glob("crossval_results_folds_*/"))]
        places += [FoldFolder(first, fold).validation for fold in folds]
    else:
        ensembles = sorted(models[0].parent.glob("ensembles/ensemble___*/"))
        names = {model.name for model in models}
        places = [folder for folder in ensembles if set(folder.name.split("___")[1:-1]) == names]
    found = [file for place in places if (file := place / "postprocessing.json").is_file()]
    of_these_folds = re.compile(rf"(crossval_results_folds|ensemble___.*__)_{'_'.join(map(str, folds))}")
    chosen = [file for file in found if of_these_folds.fullmatch(file.parent.name)] or found
    if len(chosen) > 1:
        raise InputError(
            f"{' and '.join(map(str, chosen))} each hold a post-processing. Pick the --folds of one."
        )
    if not chosen:
        pickled = [file for place in places if (file := place / "postprocessing.pkl").is_file()]
        cause = f" {pickled[0]} is not opened, since a pickle can run code." if pickled else ""
        raise InputError(
            f"{' with '.join(map(str, models))} has no postprocessing.json, which nnUNetv2_find_best_configuration "
            f"writes.{cause} Leave out --postprocess; tubule refine --keep-largest removes islands too."
        )
    return chosen[0]


def _members(stated: int | list[Any]) -> list[int]:
    """Return the classes of a label, of a region, or of a list of either."""
    if isinstance(stated, list):
        return [value for item in stated for value in _members(item)]
    return [operator.index(stated)]
