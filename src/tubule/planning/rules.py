"""The two published rules that turn shape measures into a patch, exactly as published."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tubule.checks import as_spacing
from tubule.errors import InputError

TIE = 0.005
"""Fractal dimensions closer than this count as equal."""


def fdps(patch_size: ArrayLike, dimensions: ArrayLike) -> tuple[int, ...]:
    """Reassign the sides of a patch by fractal dimension: Eq. 2 of the paper, and nothing else.

    The axis of the highest dimension gets the smallest side, and that of the lowest the largest. An axis
    within 0.005 of an extreme takes that extreme's side, which changes the volume. If the extremes are that
    close, nothing changes. `tubule plan` goes on to fit the result to a network and its memory.

    Parameters
    ----------
    patch_size : (ndim,) array_like of int
    dimensions : (ndim,) array_like of float
        In the same axis order. An axis with NaN keeps its side.

    Returns
    -------
    tuple of int
        The new sides, in the same axis order.

    Examples
    --------
    >>> fdps((128, 96, 192), (0.44, 0.40, 0.53))
    (128, 192, 96)
    >>> fdps((112, 112, 176), (0.58, 0.58, 0.71))
    (176, 176, 112)
    """
    patch = _as_sides("patch_size", patch_size)
    values = np.asarray(dimensions, float)
    if values.shape != patch.shape or np.isinf(values).any():
        raise InputError(f"dimensions are {values.tolist()}, but must be {len(patch)} finite numbers.")
    ranked = np.flatnonzero(~np.isnan(values))
    if len(ranked) > 1:
        sides = np.sort(patch[ranked])
        # Rounded, so that a difference of exactly 0.005 in decimals is no tie.
        below_top = np.round(values[ranked].max() - values[ranked], 12)
        above_bottom = np.round(values[ranked] - values[ranked].min(), 12)
        if below_top.max() >= TIE:
            extreme = np.where(below_top < above_bottom, sides[0], sides[-1])
            patch[ranked] = np.where(np.minimum(below_top, above_bottom) < TIE, extreme, sides[1])
    return tuple(patch.tolist())


def context_patch(
    context_length: ArrayLike, *, spacing: ArrayLike, divisors: ArrayLike, budget: int = 128**3
) -> tuple[int, ...]:
    """Return the patch whose sides in mm are most nearly proportional to the context lengths.

    Its sides are multiples of `divisors`, and its volume is within 5% of `budget` voxels.

    Examples
    --------
    >>> context_patch((29.15, 28.29, 85.25), spacing=(1, 1, 1), divisors=(16, 16, 16))
    (96, 80, 272)
    """
    steps = _as_sides("divisors", divisors)
    lengths = np.asarray(context_length, float)
    if lengths.shape != steps.shape or not (np.isfinite(lengths) & (lengths > 0)).all():
        raise InputError(f"context_length is {lengths.tolist()}, but must be {len(steps)} positive numbers.")
    patches = lattice(steps, steps, [budget] * len(steps), 1.05 * budget)
    patches = patches[patches.prod(axis=1) >= 0.95 * budget]
    if not len(patches):
        raise InputError(f"no multiple of {steps.tolist()} is within 5% of {budget:,} voxels.")
    return most_similar(patches, lengths / as_spacing(spacing, len(steps)), budget)


def lattice(
    divisors: ArrayLike, smallest: ArrayLike, largest: Sequence[int] | np.ndarray, volume: float
) -> np.ndarray:
    """Return as rows all patches of at most `volume` voxels with sides on the lattice, between two limits."""
    patches = np.ones((1, 0), np.int64)
    for step, low, high in zip(np.asarray(divisors), np.asarray(smallest), largest, strict=True):
        room = np.minimum(volume // patches.prod(axis=1), high)
        options = np.maximum((room - low) // step + 1, 0).astype(np.int64)
        multiples = np.arange(options.sum()) - np.repeat(np.cumsum(options) - options, options)
        patches = np.column_stack([np.repeat(patches, options, axis=0), low + multiples * step])
    return patches


def most_similar(patches: np.ndarray, proportions: ArrayLike, volume: float) -> tuple[int, ...]:
    """Pick the row with the least squared error in log side ratios; among equals, the nearest in volume."""
    ratio_error = np.log(patches / np.asarray(proportions)).var(axis=1).round(12)
    return tuple(patches[np.lexsort([np.abs(patches.prod(axis=1) - volume), ratio_error])[0]].tolist())


def round_up(sides: ArrayLike, divisors: ArrayLike) -> tuple[int, ...]:
    """Round each side up to a multiple of its divisor."""
    steps = np.asarray(divisors).tolist()
    return tuple(math.ceil(side / step) * step for side, step in zip(np.asarray(sides), steps, strict=True))


def _as_sides(name: str, values: ArrayLike) -> np.ndarray:
    sides = np.asarray(values)
    if sides.shape not in ((2,), (3,)) or sides.dtype.kind not in "iuf" or not (sides >= 1).all():
        raise InputError(f"{name} is {sides.tolist()}, but must be 2 or 3 positive whole numbers.")
    if not np.isfinite(sides).all() or (sides % 1).any():
        raise InputError(f"{name} is {sides.tolist()}, but must be whole numbers of voxels.")
    return sides.astype(np.int64)
