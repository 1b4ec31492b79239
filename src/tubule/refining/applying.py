"""`refine` and `assess`: check the input, choose how far to trust it, and account for the result."""

import logging
import math
from dataclasses import replace

import numpy as np

from tubule.errors import InputError
from tubule.execution.threads import one_blas_thread
from tubule.findings import classes_at
from tubule.probabilities import Probabilities
from tubule.refining.account import Account
from tubule.refining.atlas import Atlas
from tubule.refining.bridging import bridged
from tubule.refining.case import Case, is_binary, unnamed_values
from tubule.refining.caution import cautiously
from tubule.refining.changes import UNNAMED, Refined
from tubule.refining.misfits import MisfitError, check_fit, is_flooded
from tubule.refining.own_values import atlas_values, in_own_values, in_values
from tubule.refining.refiner import Outcome, Refiner
from tubule.refining.steps import FOR_BARE_MASKS, Steps
from tubule.volume import Labels, Volume, as_volume


@one_blas_thread
def refine(
    volume: Labels,
    atlas: Atlas,
    *,
    probabilities: Probabilities | np.ndarray | None = None,
    bare: bool | None = None,
    remove_unnamed: bool = False,
    warn: bool = True,
) -> Refined:
    """Name and clean a prediction, or name a bare mask, by what an atlas knows of the whole tree.

    Parameters
    ----------
    volume : Volume or array
        2D or 3D labels. They are matched to the atlas's classes by name, or else by value, and never changed.
    atlas : Atlas
    probabilities : Probabilities or (1 + classes, ...) array, optional
        The network's, on the volume's grid; in an array, the background's come first and then those of the
        classes 1, 2 and so on. Without them, no voxel is added.
    bare : bool, optional
        Whether to ignore the volume's classes and name it from nothing. By default, if it is a binary mask.
    remove_unnamed : bool
        Remove the parts of a bare mask that fit no class. By default they stay, in the class "unnamed".
    warn : bool
        Log the result's `message`, if it has one.

    Returns
    -------
    Refined
        A volume on the same grid, with its `changes`, `doubts`, `confidence` and `expected_dice`. If the atlas
        does not fit, as with another anatomy, the labels are the input's and `message` says why. A bare mask
        is refused then.
    """
    volume = as_volume(volume)
    if isinstance(probabilities, np.ndarray):
        probabilities = Probabilities.from_channels(probabilities)
    if probabilities and probabilities.support.shape != volume.grid.shape:
        raise InputError(
            f"the probabilities have shape {probabilities.support.shape}, but the labels {volume.grid.shape}."
        )
    _check_dimensions(volume, atlas)
    is_mask = is_binary(volume, probabilities)
    if is_mask and len(atlas.classes) == 1 and not len(atlas.solid):  # Such an atlas has no names to give.
        atlas = replace(atlas, classes=volume.foreground.classes)
        bare = False
    bare = is_mask if bare is None else bare
    values = {} if bare else atlas_values(volume, atlas.names)
    matched = in_values(volume, values) if values else volume
    if not bare:
        _check_classes(matched, atlas)
    try:
        _check_kind(volume, atlas, probabilities)
        probabilities = probabilities and probabilities.renumbered(values)
        refined = _refined(matched, atlas, probabilities, bare=bare, remove_unnamed=remove_unnamed)
    except MisfitError as reason:
        if bare:
            raise InputError(f"this mask cannot be named: {reason}. It must be {_needed(atlas)}.") from None
        message = f"The labels are left as they are: {reason}. Refining needs {_needed(atlas)}."
        if warn:
            logging.getLogger("tubule").warning(message)
        return Refined(volume.foreground, volume.grid, volume.names, message=message)
    refined = in_own_values(refined, volume.names) if values else refined
    return replace(refined, before=volume.foreground) if refined.changes and not bare else refined


@one_blas_thread
def assess(volume: Labels, atlas: Atlas) -> Refined:
    """Return a label map exactly as it is, with an atlas's doubts about it and its confidence in its names.

    Parameters
    ----------
    volume : Volume or array
        Labels in the atlas's class values. Any other class counts as unnamed.
    atlas : Atlas

    Returns
    -------
    Refined
        It has no changes. If the atlas does not fit, it has no doubts either, and `message` says why.
    """
    volume = as_volume(volume)
    _check_dimensions(volume, atlas)
    unchanged = Refined(volume.foreground, volume.grid, atlas.names | volume.names)
    try:
        _check_kind(volume, atlas, None)
        refiner = Refiner(Case.of(volume, atlas.classes, atlas.solid), atlas.anatomy, atlas.namer)
        if (tracing := refiner.case.traced()) is None:
            return unchanged
        guess = refiner.guess(tracing, informed=False)
        check_fit(guess, refiner.chances(tracing, Steps()).round(), atlas.anatomy)
    except MisfitError as reason:
        return replace(unchanged, message=f"The labels are not judged: {reason}.")
    outcome = Outcome(tracing.labels, tracing, tracing.labels)
    found = Account(refiner, outcome, Steps(), atlas.calibration, atlas.unnamed).refined(
        volume.grid, unchanged.names
    )
    doubts = [
        replace(doubt, label=int(classes_at(volume.foreground, np.array([doubt.voxel]))[0]))
        for doubt in found.doubts
    ]
    return replace(found, foreground=volume.foreground, doubts=doubts)


def _refined(
    volume: Volume, atlas: Atlas, probabilities: Probabilities | None, *, bare: bool, remove_unnamed: bool
) -> Refined:
    case = Case.of(
        volume, atlas.classes, np.r_[atlas.solid, unnamed_values(volume)], probabilities, bare=bare
    )
    refiner = Refiner(case, atlas.anatomy, atlas.namer)
    names = atlas.names if bare else atlas.names | volume.names
    # What was validated is how to treat a model's names, and a bare mask has none.
    steps = FOR_BARE_MASKS if bare else atlas.chosen or Steps()
    if not case.traced(steps.outline):  # Redrawing the outline must not erase the whole case.
        steps = replace(steps, outline=None)
    if (outcome := refiner.refined(steps)) is None:
        return Refined(volume.foreground, volume.grid, names)
    if steps.kept:
        check_fit(refiner.guess(outcome.tracing, informed=steps.informed), outcome.shares, atlas.anatomy)

    calibration = atlas.calibration
    if bare:
        if remove_unnamed:
            outcome = replace(outcome, labels=outcome.labels.without(case.unnamed))
        if case.unnamed in outcome.named.classes:
            names = names | {atlas.unnamed: UNNAMED}
    elif atlas.chosen and probabilities:  # Validation has shown how far this model can be trusted.
        calibration = atlas.model_calibration or calibration
    else:
        outcome, steps = _careful(refiner, outcome, steps, atlas.case_count)
    return Account(refiner, outcome, steps, calibration, atlas.unnamed).refined(volume.grid, names)


def _careful(refiner: Refiner, outcome: Outcome, steps: Steps, case_count: int) -> tuple[Outcome, Steps]:
    case, anatomy = refiner.case, refiner.anatomy
    guess = refiner.guess(outcome.tracing, informed=False)
    if (labels := cautiously(outcome, guess, anatomy, case_count, math.prod(case.grid.spacing))) is None:
        return outcome, steps
    return replace(outcome, labels=bridged(labels, case, anatomy, steps.bridge)), replace(steps, rename=None)


def _needed(atlas: Atlas) -> str:
    return f"a {'case' if atlas.namer.template else 'whole case'} of the atlas's anatomy"


def _check_dimensions(volume: Volume, atlas: Atlas) -> None:
    if volume.foreground.ndim != atlas.ndim:
        raise InputError(
            f"the labels are {volume.foreground.ndim}D, but the atlas is of {atlas.ndim}D cases."
        )


def _check_classes(volume: Volume, atlas: Atlas) -> None:
    known = np.union1d(atlas.classes, atlas.solid)
    if len(unknown := np.setdiff1d(volume.foreground.classes, np.r_[known, unnamed_values(volume)])):
        raise InputError(
            f"the labels hold class {unknown[0]}, which the atlas does not know; its classes are "
            f"{', '.join(map(str, known))}. Use the atlas of these labels, or --bare to name them anew."
        )


def _check_kind(volume: Volume, atlas: Atlas, probabilities: Probabilities | None) -> None:
    """Raise `MisfitError` for what shows before any tracing."""
    grid = volume.grid
    if not volume.foreground.count:
        return
    if grid.has_spacing and not atlas.has_spacing and not np.allclose(grid.spacing, 1):
        raise MisfitError("it is measured in mm, but the atlas in pixels")
    if atlas.has_spacing and not grid.has_spacing:
        raise MisfitError("it has no spacing, but the atlas is measured in mm (see --spacing)")
    if atlas.has_orientation and not grid.has_orientation and atlas.anatomy.is_symmetric:
        raise MisfitError("it does not say which side is left, as the atlas's cases did")
    if is_flooded(volume, probabilities, atlas.largest):
        raise MisfitError("it has far more foreground than any case of the atlas")
