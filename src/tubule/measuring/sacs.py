"""A saccular aneurysm's own figures, from sections at right angles to the way that it points."""

from typing import NamedTuple

import numpy as np

from tubule.measuring.lumens import Lumens

_WIDEST = 2.0
"""A section wider than this many times the sac's height above the axis runs along the parent."""

_NECK = 0.94
"""A sac has a neck if a section near its base has under this share of the area of its dome's."""


class Sac(NamedTuple):
    """The greatest widths of its neck and its dome, and its volume beyond the neck. NaN if no section shows it."""

    neck: float
    diameter: float
    volume: float
    has_neck: bool


def measure_sac(
    lumens: Lumens, number: int, base: np.ndarray, heading: np.ndarray, wall: float, top: float
) -> Sac:
    """Measure the part of a lumen that lies between two distances from `base`, a place on its axis."""
    spacing = lumens.cutter.grid.spacing
    step = min(spacing) / 3
    heights = np.arange(wall - step, top + max(spacing), step)
    count = len(heights)
    places = base + heights[:, None] * heading
    normals = np.tile(heading, (count, 1))
    cuts = lumens.cut(places, normals, np.full(count, (top - wall) / 2), np.full((count, 3), number))
    voxels = lumens.voxels_at(cuts.centroids)
    is_inside = (voxels >= 0) & (cuts.widths.max(axis=1) < _WIDEST * top)
    if not is_inside.any():
        return Sac(np.nan, np.nan, np.nan, False)
    areas = np.where(is_inside, cuts.areas, 0)
    widths = np.where(is_inside, cuts.widths.max(axis=1), 0)
    # The dome is the section that most exceeds a narrower one before it. The first may still graze the parent.
    narrowest = np.minimum.accumulate(np.where(is_inside, areas, np.inf))
    dome = int((areas - narrowest).argmax())
    neck = int(np.where(is_inside, widths, np.inf)[: dome + 1].argmin())
    has_neck = bool(areas[neck] < _NECK * areas[dome])
    return Sac(float(widths[neck]), float(widths[neck:].max()), float(areas[neck:].sum() * step), has_neck)
