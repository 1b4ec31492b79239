"""Find the cases that have left and right the wrong way round."""

import itertools
from collections import Counter
from collections.abc import Mapping

import numpy as np

from tubule.sides import side_pairs
from tubule.volume import Volume

_MIN_CASES = 4
_AGREEMENT = 0.75
_MAX_UNNAMED_CLASSES = 100

Extent = tuple[float, float]
"""Mean and standard deviation of a class along the left-right axis, in mm; right is positive."""


def lateral_extents(volume: Volume) -> dict[int, Extent]:
    """Return where each class lies from left to right; nothing for a file without an orientation."""
    foreground = volume.foreground
    if not volume.grid.has_orientation or foreground.ndim != 3:
        return {}
    middles = np.column_stack([foreground.runs[:, :2], (foreground.runs[:, 2:].sum(axis=1) - 1) / 2])
    x = volume.grid.to_world(middles)[:, 0]
    lengths = foreground.lengths.astype(float)
    within_run = (lengths**2 - 1) / 12 * volume.affine[0, 2] ** 2
    index = np.searchsorted(foreground.classes, foreground.values)
    counts = np.bincount(index, lengths)
    means = np.bincount(index, lengths * x) / counts
    deviations = np.sqrt(np.bincount(index, lengths * ((x - means[index]) ** 2 + within_run)) / counts)
    return dict(
        zip(foreground.classes.tolist(), zip(means.tolist(), deviations.tolist(), strict=True), strict=True)
    )


def swapped_pairs(
    extents: Mapping[str, Mapping[int, Extent]], names: Mapping[int, str]
) -> dict[str, list[tuple[int, int]]]:
    """Return the cases that look swapped, each with the (left, right) classes that lie the other way.

    Names such as L-ICA and R-ICA say which class belongs where. Without them, the other cases do.
    """
    pairs = side_pairs(names)
    commonest = Counter(value for extent in extents.values() for value in extent).most_common(
        _MAX_UNNAMED_CLASSES
    )
    candidates = pairs or list(itertools.permutations(sorted(value for value, _ in commonest), 2))
    if not candidates:
        return {}
    values, index = np.unique(candidates, return_inverse=True)
    left, right = index.reshape(-1, 2).T
    table = np.full((len(extents), len(values), 2), np.nan, np.float32)
    for row, extent in zip(table, extents.values(), strict=True):
        row[:] = [extent.get(value, (np.nan, np.nan)) for value in values.tolist()]
    # For each case and pair: how far the right class lies to the right, and how far is clearly so.
    gaps = table[:, right, 0] - table[:, left, 0]
    clear = table[:, right, 1] + table[:, left, 1] + 1e-3
    proper, wrong = gaps > clear, gaps < -clear
    if not pairs:
        seen = np.isfinite(gaps).sum(axis=0)
        usual = (seen >= _MIN_CASES) & (proper.sum(axis=0) >= _AGREEMENT * seen)
        wrong &= usual & ((wrong & usual).sum(axis=1) > (proper & usual).sum(axis=1))[:, None]
    return {
        case: [candidates[at] for at in np.flatnonzero(row)]
        for case, row in zip(extents, wrong, strict=True)
        if row.any()
    }
