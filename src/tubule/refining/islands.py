"""Remove islands by a stated size or count. No atlas is needed, and none judges what goes."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tubule.errors import InputError
from tubule.findings import grouped
from tubule.foreground import Foreground
from tubule.refining.changes import Place, Refined
from tubule.selection import Selection
from tubule.skeleton import skeletonize
from tubule.skeleton.centreline import lengths_of
from tubule.volume import Grid, Labels, Volume, as_volume
from tubule.wording import counted

Limit = float | Mapping[str | int | None, float] | None
"""One number for every class, or one for each of some classes, where the key None stands for all others."""

_SPECK_VOXELS = 2
"""A piece that is no longer than this along any axis has no centreline to speak of."""


@dataclass(frozen=True)
class IslandLimits:
    """Which pieces of a class go. See `remove_islands`."""

    min_voxels: Limit = None
    min_volume: Limit = None
    keep_largest: Limit = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            for number in _as_mapping(limit).values():
                if not 0 < number < math.inf or (name != "min_volume" and number % 1):
                    kind = "number" if name == "min_volume" else "whole number"
                    raise InputError(f"{name} is {number:g}, but must be a {kind} above 0.")

    def __bool__(self) -> bool:
        return any(map(_as_mapping, vars(self).values()))


def remove_islands(
    volume: Labels, *, min_voxels: Limit = None, min_volume: Limit = None, keep_largest: Limit = None
) -> Refined:
    """Remove the small pieces of each class. A vessel beyond an occlusion is such a piece too.

    Voxels of one class that share a corner are one piece. Each limit is one number for all classes, or a
    mapping from classes, by name or value, to numbers; there the key None stands for all other classes.

    Parameters
    ----------
    volume : Volume or array
        2D or 3D labels. They are never changed.
    min_voxels : int or mapping, optional
        Remove pieces of fewer voxels.
    min_volume : float or mapping, optional
        Remove pieces of less volume, in mm³ (in 2D, mm²). The volume must have a spacing.
    keep_largest : int or mapping, optional
        Keep only so many pieces, the largest, and any as large as the last of those.

    Returns
    -------
    Refined
        A volume on the same grid, whose `changes` list each piece that was removed, the largest first.

    Examples
    --------
    >>> cleaned = remove_islands([[1, 1, 0, 1, 0, 2]], keep_largest={1: 1})
    >>> cleaned.array.tolist(), cleaned.changes[0].voxel
    ([[1, 1, 0, 0, 0, 2]], (0, 3))
    """
    volume = as_volume(volume)
    limits = IslandLimits(min_voxels, min_volume, keep_largest)
    if _as_mapping(min_volume) and not volume.grid.has_spacing:
        raise InputError("it has no spacing, so its volumes are unknown. Give --spacing, or --min-voxels.")
    labels = volume.foreground
    count, piece_of_run = labels.components(by_class=True)
    sizes = np.bincount(piece_of_run, labels.lengths, count)
    classes = np.zeros(count, np.int64)
    classes[piece_of_run] = labels.values
    reasons = _reasons(volume, sizes, classes, limits)
    goes = np.isin(piece_of_run, list(reasons))
    # Each island gets a class of its own, so that it is traced alone.
    islands = labels.relabelled(np.where(goes, piece_of_run + 1, 0))
    lengths = _lengths(islands, volume.grid, count)
    changes = []
    for rows in grouped(np.arange(islands.count), islands.labels):
        piece = int(islands.labels[rows[0]]) - 1
        voxels = islands.voxels[rows, -labels.ndim :]
        changes.append(_place(voxels, volume.grid, int(classes[piece]), lengths[piece], reasons[piece]))
    kept = labels.relabelled(np.where(goes, 0, labels.values))
    return Refined(kept, volume.grid, volume.names, changes=sorted(changes, key=lambda place: -place.voxels))


def _as_mapping(limit: Limit) -> Mapping[str | int | None, float]:
    if limit is None:
        return {}
    return limit if isinstance(limit, Mapping) else {None: limit}


def _by_class(limit: Limit, volume: Volume) -> dict[int, float]:
    stated = _as_mapping(limit)
    present = volume.foreground.classes.tolist()
    numbers = dict.fromkeys(present, stated[None]) if None in stated else {}
    for choice, number in stated.items():
        if choice is not None:
            numbers |= dict.fromkeys(Selection.of(choice).resolve(present, volume.names)[0], number)
    return numbers


def _reasons(volume: Volume, sizes: np.ndarray, classes: np.ndarray, limits: IslandLimits) -> dict[int, str]:
    """Return why each piece goes that does."""
    reasons: dict[int, str] = {}

    def remove_smaller(value: int, voxels: float, reason: str) -> None:
        reasons.update(dict.fromkeys(np.flatnonzero((classes == value) & (sizes < voxels)).tolist(), reason))

    for value, count in _by_class(limits.keep_largest, volume).items():
        if len(largest := np.sort(sizes[classes == value])[-int(count) :]):
            remove_smaller(value, largest[0], f"its class keeps {counted(int(count), 'piece')}")
    unit = "mm³" if volume.foreground.ndim == 3 else "mm²"
    for value, least in _by_class(limits.min_volume, volume).items():
        # Files round the spacing, and a piece of just that volume stays.
        remove_smaller(value, least / math.prod(volume.spacing) * (1 - 1e-6), f"under {least:g} {unit}")
    for value, least in _by_class(limits.min_voxels, volume).items():
        remove_smaller(value, least, f"under {counted(int(least), 'voxel')}")
    return reasons


def _lengths(islands: Foreground, grid: Grid, count: int) -> np.ndarray:
    """Return the length of each piece's centreline, where its class is its number plus 1."""
    if not islands.count:
        return np.zeros(count)
    skeleton = skeletonize(Volume(islands, grid))
    pieces = skeleton.labels[skeleton.edges[:, 0]].astype(np.int64) - 1
    return np.bincount(pieces, lengths_of(skeleton.edges, skeleton.centreline), count)


def _place(voxels: np.ndarray, grid: Grid, label: int, length: float, reason: str) -> Place:
    spacing = np.array(grid.spacing)
    sides = np.ptp(voxels, axis=0) + 1
    middle = voxels[np.square((voxels - voxels.mean(axis=0)) * spacing).sum(axis=1).argmin()]
    return Place(
        kind="speck" if sides.max() <= _SPECK_VOXELS else "false_branch",
        label=label,
        other_label=None,
        length=float(max(length, (sides * spacing).max())),  # A centreline stops short of the ends.
        volume=float(len(voxels) * spacing.prod()),
        voxels=len(voxels),
        position=tuple(grid.to_world(middle).tolist()),
        voxel=tuple(middle.tolist()),
        confidence=None,
        reason=reason,
    )
