"""A 95% interval for a mean over both training seeds and test cases."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError
from tubule.metrics.statistics import LEVEL


class SeededMean(TypedDict):
    """A mean, the deviation `std` between its cases, and an interval that is NaN where none can be given."""

    mean: float
    std: float
    low: float
    high: float
    cases: int
    seeds: int


def mean_interval(
    values: ArrayLike, *, groups: ArrayLike | None = None, limits: tuple[float, float] = (-math.inf, math.inf)
) -> SeededMean:
    """Estimate the mean that endless new seeds would reach on endless new cases.

    Seeds and cases are crossed random effects: a lucky seed lifts every case, so more cases cannot make up
    for few seeds. Each of the two shares of the variance gets Student's factor for its own degrees of
    freedom. One factor for both, by Satterthwaite's rule, covers too little with three seeds.

    Parameters
    ----------
    values : (seeds, cases) array_like
        Scores, or paired differences of scores. A case with NaN for any seed is left out.
    groups : (cases,) array_like, optional
        Cases with the same entry, such as those of one patient, count as one draw.
    limits : (float, float)
        What the mean cannot exceed.

    Examples
    --------
    >>> interval = mean_interval([[1, 1, 1, 1], [2, 2, 2, 2], [3, 3, 3, 3]])
    >>> interval["mean"], round(interval["low"], 2), round(interval["high"], 2)
    (2.0, -0.48, 4.48)
    """
    table, units = _defined(values, groups)
    seeds, cases = table.shape
    mean = _mean(table)
    std = float(table.mean(axis=0).std(ddof=1)) if cases > 1 and math.isfinite(mean) else math.nan
    reach = half_width(table, groups=units)
    low, high = np.clip([mean - reach, mean + reach], *limits).tolist()
    return SeededMean(mean=mean, std=std, low=low, high=high, cases=cases, seeds=seeds)


def half_width(values: ArrayLike, *, groups: ArrayLike | None = None, seeds: int | None = None) -> float:
    """Return half the width of `mean_interval`, or NaN; with `seeds`, what to expect of so many seeds."""
    from scipy.special import stdtrit

    table, units = _defined(values, groups)
    mean = _mean(table)
    members = units[:, None] == np.unique(units)
    done, draws = len(table), members.shape[1]
    if min(done, draws) < 2 or not math.isfinite(mean):
        return math.nan
    deviations = (table - mean) @ members * draws / len(units)  # A column for each independent draw.
    by_seed, by_case = deviations.mean(axis=1), deviations.mean(axis=0)
    noise = np.square(deviations - by_seed[:, None] - by_case).sum() / ((done - 1) * (draws - 1))
    seeds = seeds or done
    # The seeds' means vary with the noise too, so it is taken out of the cases' share.
    variances = by_seed.var(ddof=1) / seeds, max(by_case.var(ddof=1) - noise / done, 0) / draws
    factors = stdtrit([seeds - 1, draws - 1], (1 + LEVEL) / 2)
    return math.sqrt(factors**2 @ variances)


def _defined(values: ArrayLike, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns without NaN, and the group of each."""
    table = np.asarray(values, float)
    if table.ndim != 2 or not len(table):
        raise InputError(f"values have the shape {table.shape}, but need a row of cases for each seed.")
    defined = ~np.isnan(table).any(axis=0)
    units = np.arange(len(defined)) if groups is None else np.asarray(groups)
    return table[:, defined], units[defined]


def _mean(table: np.ndarray) -> float:
    return sum(table.ravel().tolist()) / table.size if table.size else math.nan
