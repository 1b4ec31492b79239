"""Where each vessel starts and ends on its line.

An end depends on the vessel's own lumen alone: the middle of a flat cut or mouth, or the centre of a round tip.
"""

from typing import NamedTuple

import numpy as np

from tubule.measuring.lumens import Lumens
from tubule.measuring.profiles import Survey
from tubule.measuring.vessels import Lines
from tubule.skeleton.sections import unit

_INNER, _OUTER = 0.25, 0.7
"""Rays run along the axis in two rings, at these shares of the radius."""

_DROP = np.sqrt(1 - _INNER**2) - np.sqrt(1 - _OUTER**2)
"""In a round tip, the outer ring meets the wall this many radii before the inner one."""

_RAYS, _SAMPLES = 4, 20
"""To a ring, and to a ray."""

_REACH = 4.0
"""The rays are this many radii long. They start one radius back from the last section."""


class Spans(NamedTuple):
    """For each vessel, as (V, 2) for its start and end: its outermost sections, distances along, and places.

    `at_edge` flags the ends at a face of the array. `of_section` is each section's vessel, and `is_off` flags
    those that lie inside the parent or in a sac, and not on the vessel's course.
    """

    sections: np.ndarray
    along: np.ndarray
    places: np.ndarray
    at_edge: np.ndarray
    of_section: np.ndarray
    is_off: np.ndarray


def find_spans(lines: Lines, survey: Survey, lumens: Lumens, *, is_path: bool) -> Spans:
    """Find the ends of the vessels. A path keeps the ends that it was given."""
    stations = survey.stations
    along = survey.along()
    places = survey.course.points
    classes = lines.classes
    vessel, is_aside = lines.vessel[stations.leg], lines.is_aside[stations.leg]
    is_own = _is_inside(lumens, places, stations.lumen, classes[vessel])
    on_course = ~is_aside
    whole = _outermost(vessel, on_course, len(classes))
    has_own = np.bincount(vessel, is_own & on_course) > 0
    outer = np.where(has_own[:, None], _outermost(vessel, is_own & on_course, len(classes)), whole)

    ways, line = np.array([-1, 1]), stations.line
    # One rising scale for all lines.
    scale = np.where(np.diff(line, prepend=-1) != 0, 0, np.diff(along, prepend=0)).cumsum()
    radii = np.fmin(stations.radii, np.where(survey.is_measured, survey.cuts.widths.min(axis=1) / 2, np.nan))
    middles = outer.sum(axis=1, keepdims=True) // 2
    bases = np.searchsorted(scale, scale[outer] - ways * radii[outer])
    bases = bases.clip(np.minimum(outer, middles), np.maximum(outer, middles))
    headings = ways[:, None] * survey.normals[bases]
    lengths, walls = _to_ends(
        lumens, places[bases].reshape(-1, 3), headings.reshape(-1, 3), radii[bases].ravel(),
        stations.lumen[bases].ravel(), classes.repeat(2),
    )  # fmt: skip
    lengths = lengths.reshape(-1, 2)
    is_kept = np.isnan(lengths) | is_path
    half_steps = survey.course.shares[whole] / 2
    bases, lengths = np.where(is_kept, whole, bases), np.where(is_kept, half_steps, lengths)
    ends = along[bases] + ways * lengths
    points = places[bases] + (ways * lengths)[..., None] * survey.normals[bases]

    # The next vessel of a line takes over halfway between their ends.
    neighbours = (whole + ways).clip(0, len(line) - 1)
    goes_on = (line[neighbours] == line[whole]) & (neighbours != whole) & on_course[neighbours]
    limits = np.where(goes_on, (ends + ends[vessel[neighbours], [1, 0]]) / 2, ends)
    of_section, is_off = vessel.copy(), is_aside.copy()
    for end, way in enumerate(ways):
        beyond = ~is_aside & (way * (along - limits[vessel, end]) > 0)
        of_section[beyond & goes_on[vessel, end]] = vessel[neighbours[vessel, end]][
            beyond & goes_on[vessel, end]
        ]
        is_off |= beyond & ~goes_on[vessel, end] & (lines.joints[line, end] >= 0)
    indices = lumens.cutter.to_indices(walls)
    at_edge = ((indices < 0.5) | (indices > np.array(lumens.labels.shape) - 1.5)).any(axis=1).reshape(-1, 2)
    return Spans(whole, ends, points, at_edge & ~goes_on, of_section, is_off)


def _outermost(vessel: np.ndarray, flags: np.ndarray, count: int) -> np.ndarray:
    """Return the (V, 2) first and last flagged section of each vessel."""
    ends, at = np.zeros((count, 2), int), np.flatnonzero(flags)
    ends[vessel[at[::-1]], 0], ends[vessel[at], 1] = at[::-1], at
    return ends


def _is_inside(lumens: Lumens, places: np.ndarray, numbers: np.ndarray, classes: np.ndarray) -> np.ndarray:
    voxels = lumens.voxels_at(places)
    return (voxels >= 0) & (lumens.of_voxel[voxels] == numbers) & (lumens.labels.labels[voxels] == classes)


def _to_ends(
    lumens: Lumens,
    bases: np.ndarray,
    headings: np.ndarray,
    radii: np.ndarray,
    numbers: np.ndarray,
    classes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return how far ahead of some places their vessels end, or NaN, and where their axes meet the wall."""
    # In 2D the first axis is the picture's normal, so that `across` lies in the picture.
    across = unit(np.cross(headings, np.where(abs(headings[:, :1]) < 0.9, [1, 0, 0], [0, 1, 0])))
    up = np.cross(headings, across) if lumens.labels.ndim == 3 else across
    spokes = np.stack([across, -across, up, -up], axis=1)
    rings = radii[:, None, None, None] * np.array([_INNER, _OUTER])[:, None, None] * spokes[:, None]
    steps = (_REACH * radii + max(lumens.cutter.grid.spacing)) / _SAMPLES
    ahead = bases[:, None] + (steps[:, None] * np.arange(_SAMPLES))[..., None] * headings[:, None]
    samples = rings[:, :, :, None] + ahead[:, None, None]
    each = 2 * _RAYS * _SAMPLES
    inside = _is_inside(lumens, samples.reshape(-1, 3), numbers.repeat(each), classes.repeat(each))
    reached = inside.reshape(samples.shape[:-1]).argmin(
        axis=-1
    )  # 0 if a ray starts outside, or never leaves.
    with np.errstate(invalid="ignore"):
        inner, outer = (steps[:, None] * (reached.sum(axis=-1) / (reached > 0).sum(axis=-1) - 0.5)).T
    roundness = np.nan_to_num((inner - outer) / _DROP / radii, nan=1).clip(0, 1)
    lengths = np.maximum(inner - roundness * radii * np.sqrt(1 - _INNER**2), 0)
    return lengths, bases + np.nan_to_num(inner)[:, None] * headings
