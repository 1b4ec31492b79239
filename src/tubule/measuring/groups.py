"""Sums and extremes of the rows of each group. A group without a row has NaN."""

import numpy as np


def means(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Return the mean of each group's values.

    >>> means(np.array([0, 0, 2]), np.array([1.0, 2, 5]), 3).tolist()
    [1.5, nan, 5.0]
    """
    sizes = np.bincount(groups, minlength=count)
    return np.bincount(groups, values, count) / np.where(sizes, sizes, np.nan)


def least_rows(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Return the first row with each group's least value, or -1. NaN is passed over."""
    least, rows = np.full(count, np.inf), np.full(count, -1)
    np.fmin.at(least, groups, values)
    found = np.flatnonzero(values == least[groups])[::-1]
    rows[groups[found]] = found
    return rows


def taken(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Return the values of some rows, and NaN for row -1."""
    return np.append(values, np.nan)[rows]


def extremes(
    groups: np.ndarray, diameters: np.ndarray, distances: np.ndarray, count: int
) -> dict[str, np.ndarray]:
    """Return the columns of each group's narrowest and widest place."""
    narrowest = least_rows(groups, diameters, count)
    widest = least_rows(groups, -diameters, count)
    return {
        "narrowest_diameter": taken(diameters, narrowest),
        "narrowest_at": taken(distances, narrowest),
        "widest_diameter": taken(diameters, widest),
        "widest_at": taken(distances, widest),
    }


def slopes(groups: np.ndarray, x: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Return the slope of each group's least-squares line."""
    x = x - means(groups, x, count)[groups]
    spread = means(groups, x**2, count)
    return means(groups, x * y, count) / np.where(spread > 0, spread, np.nan)
