"""Per-axis measures of a label map and of a data set: fractal dimension and context length."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.planning._box_kernel import count_rods, sum_positions
from tubule.planning.rules import TIE
from tubule.volume import Labels, as_foreground, spacing_of

_DISSENT = 0.2
"""The order of two axes is unstable when at least this share of the cases puts each of them on top."""


@dataclass(frozen=True, eq=False)
class CaseShape:
    """The measures of one label map, with one entry per array axis. An empty map has NaN throughout.

    Attributes
    ----------
    box_counts : tuple of arrays
        The occupied rods of length 2, 3, ... up to half the axis.
    run_length, centroid_spread : (ndim,) float
        The mean length of a foreground run, and the spread of the classes' centroids, in mm.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    box_counts: tuple[np.ndarray, ...]
    fractal_dimension: np.ndarray
    run_length: np.ndarray
    centroid_spread: np.ndarray


def fractal_dimension(labels: Labels) -> tuple[float, ...]:
    """Measure the box-counting dimension of the foreground along each array axis.

    A box is a rod of `r` voxels along the axis and one voxel across, on a grid that starts at index 0. The
    dimension is the least-squares slope of `ln N(r)` against `-ln r`, for every `r` from 2 to half the axis.

    Parameters
    ----------
    labels : 2D or 3D array_like of int, or Volume
        Uncropped labels. Every class counts as foreground.

    Returns
    -------
    tuple of float
        One value per axis; NaN for an empty map, and for an axis shorter than 6 voxels.

    Examples
    --------
    >>> line = np.zeros((12, 12), int)
    >>> line[5] = 1
    >>> [round(value, 1) for value in fractal_dimension(line)]
    [0.0, 0.9]
    """
    return tuple(_slope(counts) for counts, _ in _count(as_foreground(labels)))


def measure_shape(labels: Labels, *, spacing: ArrayLike | None = None) -> CaseShape:
    """Take every measure that the patch rules need from one label map."""
    foreground = as_foreground(labels)
    sizes = spacing_of(labels, spacing, foreground.ndim)
    box_counts, runs = zip(*_count(foreground), strict=True)
    run_length = spread = np.full(foreground.ndim, np.nan)
    if foreground.count:
        run_length = foreground.count / np.array(runs) * sizes
        spread = np.maximum(_centroid_spread(foreground), 0.5) * sizes
    dimensions = np.array([_slope(counts) for counts in box_counts])
    return CaseShape(foreground.shape, sizes, box_counts, dimensions, run_length, spread)


class DatasetShape:
    """The measures of a set of cases whose axes correspond. Cases without a value are left out.

    Attributes
    ----------
    fractal_dimension, fractal_spread : (ndim,) float
        Mean and standard deviation over the cases.
    context_length : (ndim,) float
        The median run length plus a third of the median centroid spread, in mm.
    """

    def __init__(self, cases: Sequence[CaseShape]) -> None:
        self.cases = list(cases)
        filled = [case for case in cases if np.isfinite(case.run_length).all()]
        if not filled:
            raise InputError("none of the label maps has any foreground, so there is no shape to measure.")
        self._dimensions = np.ma.masked_invalid([case.fractal_dimension for case in filled])
        self.fractal_dimension = self._dimensions.mean(axis=0).filled(np.nan)
        self.fractal_spread = self._dimensions.std(axis=0).filled(np.nan)
        self.run_length = np.median([case.run_length for case in filled], axis=0)
        self.centroid_spread = np.median([case.centroid_spread for case in filled], axis=0)
        self.context_length = self.run_length + self.centroid_spread / 3

    def unstable_pairs(self) -> list[tuple[int, int, int, int]]:
        """List the axes `a, b` whose order is disputed, with how many cases have `a` above and below."""
        pairs = []
        for a, b in combinations(range(self._dimensions.shape[1]), 2):
            differences = (self._dimensions[:, a] - self._dimensions[:, b]).compressed()
            above = int((differences >= TIE).sum())
            below = int((differences <= -TIE).sum())
            if min(above, below) >= max(1, _DISSENT * len(differences)):
                pairs.append((a, b, above, below))
        return pairs

    def box_curve(self, axis: int) -> np.ndarray:
        """Return the geometric mean of the box counts for lengths 2, 3, ... as far as most cases reach."""
        curves = [case.box_counts[axis] for case in self.cases if np.isfinite(case.fractal_dimension[axis])]
        if not curves:
            return np.empty(0)
        reach = sorted(map(len, curves))[len(curves) // 4]
        return np.exp(np.mean([np.log(curve[:reach]) for curve in curves if len(curve) >= reach], axis=0))


def _count(foreground: Foreground) -> list[tuple[np.ndarray, int]]:
    counted = []
    for axis, size in enumerate(foreground.shape, start=3 - foreground.ndim):
        if foreground.count:
            counts, runs = count_rods(foreground.runs, foreground.count, foreground.box, axis, size)
        else:
            counts, runs = np.zeros(size // 2 + 1, np.int64), 0
        counted.append((counts[2:], runs))
    return counted


def _slope(counts: np.ndarray) -> float:
    if len(counts) < 2 or not counts[0]:
        return float("nan")
    scales = -np.log(np.arange(2, len(counts) + 2))
    scales -= scales.mean()
    return float(scales @ np.log(counts / counts[0]) / (scales @ scales))


def _centroid_spread(foreground: Foreground) -> np.ndarray:
    """Return the standard deviation of the class centroids, or of one class's voxels, in voxels."""
    classes = foreground.classes
    sums = sum_positions(foreground.runs, classes.searchsorted(foreground.values), len(classes))
    centroids, squares = np.split(sums[:, 1:] / sums[:, :1], 2, axis=1)
    variances = centroids.var(axis=0) if len(sums) > 1 else (squares - centroids**2)[0]
    return np.sqrt(variances.clip(0))[-foreground.ndim :]
