"""Straight tubes with an oval section, at any angle to the grid, whose sections are known exactly."""

from collections.abc import Sequence

import numpy as np


def oblique_tube(least: float, greatest: float, spacing: Sequence[float], seed: int) -> np.ndarray:
    """Return the mask of a tube with these two radii in mm, ten greatest radii long, in a random direction."""
    rng = np.random.default_rng(seed)
    sizes = np.array(spacing, float)
    frame = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    half = np.abs(frame[0]) * 5 * greatest + greatest + 2 * sizes
    centre = half + rng.random(3) * sizes
    steps = np.ix_(
        *(np.arange(0, 2 * end, size) - at for end, size, at in zip(half, sizes, centre, strict=True))
    )
    along, wide, narrow = (sum(map(np.multiply, steps, direction)) for direction in frame)
    beyond = np.maximum(np.abs(along) - 5 * greatest, 0)
    return (wide / greatest) ** 2 + (narrow**2 + beyond**2) / least**2 <= 1
