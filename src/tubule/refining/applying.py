"""`refine`: check the input, choose how far to trust it, and account for the result."""

import logging
import math
from dataclasses import replace

import numpy as np

from tubule.checks import name_key
from tubule.errors import InputError
from tubule.execution.threads import one_blas_thread
from tubule.probabilities import Probabilities
from tubule.refining.atlas import Atlas
from tubule.refining.caution import MisfitError, cautiously, check_fit
from tubule.refining.changes import Account, Refined
from tubule.refining.gaps import bridged
from tubule.refining.learning import is_flooded
from tubule.refining.refiner import Refiner
from tubule.refining.steps import Steps
from tubule.volume import Labels, Volume, as_volume

_WHOLE = "a whole case of the atlas's anatomy"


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
        A whole case, 2D or 3D, in the atlas's class values. It is never changed.
    atlas : Atlas
    probabilities : Probabilities or (1 + classes, ...) array, optional
        The network's, on the volume's grid; in an array, the background's come first and then those of the
        classes 1, 2 and so on. Without them, no voxel is added.
    bare : bool, optional
        Whether to ignore the volume's classes and name it from nothing. By default, if it is a binary mask.
    warn : bool
        Log the result's `message`, if it has one.

    Returns
    -------
    Refined
        A volume on the same grid, with its `changes`, `doubts` and `confidence`. If the atlas does not fit, as
        with a cropped view or another anatomy, the labels are the input's and `message` says why. A bare mask
        is refused then.
    """
    volume = as_volume(volume)
    if isinstance(probabilities, np.ndarray):
        probabilities = Probabilities.from_channels(probabilities)
    refiner = atlas.refiner(volume, probabilities, bare=bare)
    draft = refiner.draft
    if not draft.bare:
        _check_numbering(volume, atlas)
    try:
        _check_kind(volume, atlas, probabilities)
        account = _account(refiner, atlas)
    except MisfitError as reason:
        if draft.bare:
            raise InputError(f"this mask cannot be named: {reason}. It must be {_WHOLE}.") from None
        message = f"The labels are left as they are: {reason}. Refining needs {_WHOLE}."
        if warn:
            logging.getLogger("tubule").warning(message)
        return Refined(volume.foreground, volume.grid, volume.names, message=message)
    return account.refined(volume.grid, atlas.names | ({} if draft.bare else volume.names))


@one_blas_thread
def assess(volume: Labels, atlas: Atlas) -> Refined:
    """Return a label map exactly as it is, with the atlas's doubts about it and its confidence in its names."""
    volume = as_volume(volume)
    known = np.isin(volume.foreground.values, [*atlas.classes, *atlas.solid])
    labels = replace(volume, foreground=volume.foreground.relabelled(volume.foreground.values * known))
    refiner = atlas.refiner(labels, None, bare=False)
    if (outlined := refiner.draft.outlined()) is None:
        return Refined(volume.foreground, volume.grid, volume.names)
    account = Account(refiner.draft, outlined.labels, outlined, refiner.chances(outlined, Steps()), False)
    return replace(account.refined(volume.grid, atlas.names | volume.names), foreground=volume.foreground)


def _account(refiner: Refiner, atlas: Atlas) -> Account:
    draft, anatomy = refiner.draft, atlas.anatomy
    # What was validated is how to treat a model's names, and a bare mask has none.
    steps = atlas.chosen if atlas.chosen and not draft.bare else Steps()
    redrawn = steps.outline is not None and draft.probabilities is not None
    labels, outlined = refiner.refined(steps), draft.outlined(steps.outline)
    if outlined is None:
        return Account(draft, labels, None, np.zeros((0, len(draft.values))), redrawn)
    if steps.kept:
        check_fit(outlined, labels, anatomy)
    # Validation has shown how far a model's own probabilities can be trusted. Any other labels may be right.
    if not (draft.bare or (atlas.chosen and draft.probabilities)):
        careful = cautiously(
            outlined, labels, refiner.unprompted(outlined), anatomy, math.prod(draft.grid.spacing)
        )
        if careful is not None:
            labels = bridged(careful, draft, anatomy, steps.bridge)
            steps = replace(steps, rename=Steps.rename)
    return Account(draft, labels, outlined, refiner.chances(outlined, steps), redrawn)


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


def _check_numbering(volume: Volume, atlas: Atlas) -> None:
    for value, name in volume.names.items():
        known = [other for other, called in atlas.names.items() if name_key(called) == name_key(name)]
        if known and value not in known and value in volume.foreground.classes:
            raise InputError(
                f"{name} is class {value} in the labels, but {known[0]} in the atlas. Number them alike."
            )
