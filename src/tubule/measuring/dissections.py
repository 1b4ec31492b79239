"""The true and the false lumen of a dissection: two classes that run side by side within one wall."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from tubule.measuring.courses import Courses, distances, dots, nearest_of
from tubule.measuring.profiles import Survey
from tubule.measuring.sizes import equivalent_diameters

_FLAP = 0.2
"""The two lumens share at least this much of the one's outline. Vessels that merely touch share less."""

_SHORTEST = 1.5
"""They do so for this many diameters of the whole."""

_ONE_WALL, _FLATTEST = 0.93, 1.6
"""Together they fill this share of the oval with their least and greatest width, which are at most so far apart."""

_LEAST_WHOLE = 10.0
"""In voxels. In a thinner whole, two round vessels that touch look no different."""

_ALONG = np.cos(np.radians(45))
"""A level counts only where both lumens run along the whole, and not where one turns into the other."""

_NAMED = re.compile(r"(?<![a-z])(true|false)(?![a-z])", re.IGNORECASE)


class Dissection(NamedTuple):
    """The sections of a true lumen beside a false one, the nearest sections of that, and each level's sizes."""

    sections: np.ndarray
    false_sections: np.ndarray
    places: np.ndarray
    true_area: np.ndarray
    false_area: np.ndarray
    whole_max_diameter: np.ndarray


def find_dissections(survey: Survey, classes: np.ndarray, names: Mapping[int, str]) -> list[Dissection]:
    """Return the dissections. `classes` has that of each section.

    Classes that are named true and false count even with a flap between them. Of other pairs, the
    longer is the true lumen.
    """
    stations, cuts = survey.stations, survey.cuts
    if survey.ndim == 2 or len(np.unique(classes)) < 2:
        return []
    roles = {value: role[1].lower() for value, name in names.items() if (role := _NAMED.search(name))}
    is_true, is_false = (
        np.isin(classes, [value for value, role in roles.items() if role == word])
        for word in ("true", "false")
    )
    named = {
        (one, other)
        for one in set(stations.lumen[is_true].tolist())
        for other in set(stations.lumen[is_false].tolist())
    }
    # A flap runs across most of the whole, so each lumen is nearly as wide as that.
    touches = (cuts.contact > _FLAP) & ~(cuts.widths.max(axis=1) < _LEAST_WHOLE / _FLATTEST * survey.voxel)
    pairs, of_section = np.unique(
        np.column_stack([stations.lumen, cuts.beside])[touches], axis=0, return_inverse=True
    )
    lengths = np.bincount(of_section.ravel(), survey.course.steps[touches] / (2 * stations.radii[touches]))
    sizes = np.bincount(stations.lumen, minlength=len(survey.kin))
    shaped = {
        (one, other) if (sizes[one], other) > (sizes[other], one) else (other, one)
        for one, other in pairs[lengths > _SHORTEST].tolist()
        if survey.kin[one, 2] != survey.kin[other, 2] and sizes[other]
    }
    found = []
    for one, other in sorted(named | {pair for pair in shaped if pair[::-1] not in named}):
        is_named = (one, other) in named
        own, beside = stations.lumen == one, stations.lumen == other
        if is_named:
            own, beside = own & is_true, beside & is_false
        else:
            at = np.flatnonzero(own & (cuts.beside == other))
            own[: at.min(initial=len(own))] = own[at.max(initial=0) + 1 :] = False
        if (
            one != other
            and own.any()
            and (levels := _levels(survey, np.flatnonzero(own), np.flatnonzero(beside), is_named))
        ):
            found.append(levels)
    return found


def _is_shared(survey: Survey, sections: np.ndarray) -> np.ndarray:
    """Flag the sections of which another line of the same class has claimed a part."""
    classes = survey.kin[:, 2]
    return classes[survey.cuts.beside[sections]] == classes[survey.stations.lumen[sections]]


def _levels(survey: Survey, own: np.ndarray, others: np.ndarray, is_named: bool) -> Dissection | None:
    """Cut two lumens in the same planes, at right angles to the axis of the whole."""
    lumens, stations, places = survey.lumens, survey.stations, survey.course.points
    nearest = others[nearest_of(places[others], places[own])]
    offsets = places[nearest] - places[own]
    widths = np.fmax(survey.cuts.widths.max(axis=1), 3 * stations.radii)
    reach = np.fmax(widths[own], widths[nearest])
    is_beside = (distances(offsets, np.zeros(3)) < reach) & (
        abs(dots(offsets, survey.normals[nearest])) < reach / 4
    )
    own = own[is_beside]
    nearest = nearest[is_beside]
    reach = reach[is_beside]
    if len(own) < 3:
        return None
    true, false = (np.full((len(own), 3), stations.lumen[at[0]]) for at in (own, nearest))
    both = np.column_stack([true[:, 0], false[:, 1:]])
    no_axis = np.zeros((0, 3))
    stretches = np.diff(np.flatnonzero(np.diff(own, prepend=-2, append=-2) != 1))
    middle = (places[own] + places[nearest]) / 2
    axis = Courses(middle, stretches).smoothed(middle, np.ones(len(own)), reach / 2, survey.finest / 4)
    normals = axis.directions(axis.line, axis.along - reach / 4, axis.along + reach / 4)
    normals = np.where(axis.lengths[axis.line, None] > reach[:, None], normals, survey.normals[own])
    beside = places[nearest] - dots(places[nearest] - places[own], normals)[:, None] * normals
    whole = lumens.cutter.cut(no_axis, places[own], normals, reach / 2, both)
    true_area = lumens.cutter.cut(no_axis, places[own], normals, stations.radii[own], true).areas
    false_area = lumens.cutter.cut(no_axis, beside, normals, stations.radii[nearest], false).areas
    # Where the two touch, the difference is right even if the false lumen is in two parts or surrounds the true.
    are_joined = whole.areas > true_area + np.fmin(false_area, true_area) / 2
    false_area = np.where(are_joined, whole.areas - true_area, false_area)
    least, greatest = whole.widths.min(axis=1), whole.widths.max(axis=1)
    if not is_named:
        is_round = (
            are_joined
            & (whole.areas > _ONE_WALL * np.pi / 4 * least * greatest)
            & (greatest < _FLATTEST * least)
        )
        diameters = equivalent_diameters(whole.areas, 3)
        is_round &= diameters > _LEAST_WHOLE * survey.voxel
        if (axis.steps / diameters)[is_round].sum() < _SHORTEST:
            return None
    kept = (whole.marks == 0) & np.isfinite(true_area + false_area) & ~_is_shared(survey, own)
    kept &= lumens.of_voxel[lumens.voxels_at(beside)] == false[:, 0]  # Else the false lumen has ended.
    for sections in (own, nearest):
        kept &= abs(dots(normals, survey.normals[sections])) > _ALONG
    centres = np.where(are_joined[:, None], whole.centroids, (places[own] + beside) / 2)
    columns = own, nearest, centres, true_area, false_area, np.where(are_joined, greatest, np.nan)
    return Dissection._make(column[kept] for column in columns) if kept.any() else None
