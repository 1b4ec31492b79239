"""Widenings: fusiform ones all round the vessel, and sacs on its wall."""

from collections.abc import Iterable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tubule.measuring import caveats
from tubule.measuring.courses import distances
from tubule.measuring.lesions import FLANK, RIPPLE, Lesion, Surroundings
from tubule.measuring.sacs import measure_sac
from tubule.skeleton.sections import unit

_LEAST_ANEURYSM, _LEAST_SWELLING = 0.35, 0.12
"""For an aneurysm to be listed, the greatest width and the equivalent diameter must grow by these shares.
A lumen that only flattens is none."""

_SAC_LENGTH, _SAC_SHAPE = 1.15, 1.12
"""A sac is shorter along the vessel than this many of its widths, and its section is this much longer than wide."""

_OFF_CENTRE = {2: 0.25, 3: 0.1}
"""A sac moves a section's centroid by this share of what it adds to the width. In 2D, nothing else shows it."""

_STUMP = 0.9
"""A sac without a neck may be the stump of a branch, unless it has this share of its parent's width."""

_SLENDER, _FIN = 1.8, 0.7
"""So may one that is this many times higher than wide, or shorter than this share of its height."""

_SPIKE = 0.2
"""Within this share of its width from its widest place, even a ball narrows by only 8%."""

_SHORTEST = 4.0
"""In voxels. A shorter aneurysm has no shape to tell it by."""

_STEP = 0.15
"""A reference that changes by this share within an aneurysm's width has a step there."""

_SIDE_BY_SIDE, _NO_DEEPER = 1.1, 1.4
"""A fork explains a section up to this many times its vessels' widths in sum, and this many references deep.
A 2D picture has no depth. There, the stretch is no longer than that many of its widths."""

_STUB = 0.8
"""What is shorter than this share of its width shows no course of its own."""

_LONGEST = 10.0
"""A stretch of more than this many reference diameters is too far from the healthy lumen to be judged by it."""


def find_aneurysms(around: Surroundings, domes: Iterable[tuple[np.ndarray, float, int]]) -> list[Lesion]:
    """Return the stretches that are clearly wider than their reference.

    `domes` are the sacs that the skeleton has a branch for: their centres, radii and first sections.
    """
    sections, aneurysms, headings = around.sections, [], {}
    widths = np.where(around.is_whole, sections.max_diameter, 0)
    is_wide = widths - sections.reference > np.maximum(
        _LEAST_ANEURYSM * sections.reference, 2 * RIPPLE * sections.grain
    )
    is_wide &= around.ratios > 1 + _LEAST_SWELLING
    for first, last in around.runs(around.ratios > 1 + FLANK, is_wide):
        run = slice(first, last + 1)
        worst = first + _summit(np.where(is_wide[run], widths[run], 0), around.lengths[run].mean())
        lesion = around.lesion("aneurysm", first, worst, last, widths[worst])
        if (
            np.nanmax(sections.equivalent_diameter[run])
            < (1 + FLANK) * around.references_around(lesion).max()
        ):
            continue
        # At a step, the vessel before the fork sets the measure.
        widest_near = sections.reference[around.within(worst, worst, lesion.diameter)].max()
        if widest_near > (1 + _STEP) * lesion.reference_diameter:
            lesion.reference_diameter = widest_near
        lesion.reference_diameter *= around.healthy_ratio(lesion, sections.max_diameter)
        if lesion.percent >= 100 * _LEAST_ANEURYSM and around.is_borne_out(lesion):
            aneurysms.append(lesion)
            if _is_lopsided(around, lesion):
                headings[worst] = (
                    sections.cuts.centroids[worst] - lesion.place,
                    lesion.diameter - lesion.reference_diameter / 2,
                )
    for dome, radius, joint in domes:
        if holder := _holder_of(around, aneurysms, dome, radius, joint):
            offset = dome - holder.place
            headings[holder.worst] = offset, float(np.linalg.norm(offset)) + 2 * radius
    for lesion in aneurysms:
        if lesion.worst in headings:
            _describe_sac(around, lesion, *headings[lesion.worst])
        else:
            _describe_spindle(around, lesion)
        _doubt(around, lesion)
    return [one for one in aneurysms if np.isfinite(one.percent) or caveats.NO_NECK not in one.doubts]


def _summit(widths: np.ndarray, step: float) -> int:
    """Return where some widths peak. A spike, where a few sections graze another vessel, is passed over."""
    reach = int(_SPIKE * widths.max() / step)
    windows = sliding_window_view(np.pad(widths, reach), 2 * reach + 1)
    middles = np.sort(windows, axis=1)[:, reach]
    is_spike = widths > (1 + FLANK / 2) * middles
    return int((widths if (is_spike | (widths == 0)).all() else np.where(is_spike, 0, widths)).argmax())


def _is_lopsided(around: Surroundings, lesion: Lesion) -> bool:
    sections, ndim = around.sections, around.lumens.labels.ndim
    offset = np.linalg.norm(sections.cuts.centroids[lesion.worst] - lesion.place)
    return bool(
        lesion.length < _SAC_LENGTH * lesion.diameter
        and offset > _OFF_CENTRE[ndim] * (lesion.diameter - lesion.reference_diameter)
        and (ndim == 2 or lesion.diameter > _SAC_SHAPE * sections.min_diameter[lesion.worst])
    )


def _holder_of(
    around: Surroundings, aneurysms: list[Lesion], dome: np.ndarray, radius: float, joint: int
) -> Lesion | None:
    """Return the aneurysm whose sac a dome is. One that leans far, as on a fork, is in no section and is added."""
    sections = around.sections
    near = around.within(joint, joint, 3 * radius)
    apart = np.where(around.spans.is_off[near], np.inf, distances(sections.places[near], dome))
    foot = near.start + int(apart.argmin())
    height = float(apart.min())
    if np.isinf(height):
        return None
    at = around.along[foot]
    on_line = (one for one in aneurysms if around.line[one.worst] == around.line[foot])
    holder = next((one for one in on_line if one.start - radius < at < one.stop + radius), None)
    reference = holder.reference_diameter if holder else sections.reference[foot]
    # A ball's radius is known to about half a voxel, so it outdoes the sections only where they miss the dome.
    across = height + radius + np.fmin(reference / 2, height) - sections.grain[foot] / 2
    if holder:
        if height + radius < holder.diameter - reference:  # It is only a corner of a wider aneurysm.
            return None
        holder.diameter = max(holder.diameter, across)
    elif not across - reference < max(_LEAST_ANEURYSM * reference, 2 * RIPPLE * sections.grain[foot]):
        holder = around.lesion("aneurysm", foot, foot, foot, across)
        holder.start, holder.stop = at - radius, at + radius
        aneurysms.append(holder)
    return holder


def _describe_sac(around: Surroundings, lesion: Lesion, offset: np.ndarray, top: float) -> None:
    number = around.sections.stations.lumen[lesion.worst]
    wall = np.fmin(lesion.reference_diameter, top) / 2
    sac = measure_sac(around.lumens, number, lesion.place, unit(offset[None])[0], wall, top)
    lesion.shape = "saccular"
    lesion.neck = sac.neck
    lesion.sac_diameter = sac.diameter
    lesion.volume = sac.volume
    is_slender = lesion.diameter - lesion.reference_diameter > _SLENDER * sac.diameter
    if is_slender or not (sac.has_neck or sac.diameter > _STUMP * lesion.reference_diameter):
        lesion.doubts.add(caveats.NO_NECK)


def _describe_spindle(around: Surroundings, lesion: Lesion) -> None:
    along, is_whole = around.along[lesion.run], around.is_whole[lesion.run]
    sizes = around.sections.area if around.lumens.labels.ndim == 3 else around.sections.equivalent_diameter
    lesion.shape = "fusiform"
    lesion.volume = (
        np.interp(along, along[is_whole], sizes[lesion.run][is_whole]) @ around.lengths[lesion.run]
    )


def _doubt(around: Surroundings, lesion: Lesion) -> None:
    sections, worst, reference = around.sections, lesion.worst, lesion.reference_diameter
    height = lesion.diameter - reference
    if (
        not np.fmax(reference, np.fmin(height, lesion.diameter))
        > caveats.LEAST_REFERENCE * sections.grain[worst]
    ):
        lesion.doubts.add(caveats.UNRESOLVED)
    if lesion.length < _SHORTEST * sections.grain[worst]:
        lesion.doubts.add(caveats.UNRESOLVED)
    if not lesion.length < _LONGEST * reference:
        lesion.doubts.add(caveats.NO_REFERENCE)
    if lesion.length < _FIN * height:
        lesion.doubts.add(caveats.NO_NECK)
    sides = (
        sections.forks[around.within(worst, worst, lesion.diameter)].sum() if np.isfinite(reference) else 0
    )
    if around.lumens.labels.ndim == 2:
        is_flat = lesion.length < _NO_DEEPER * lesion.diameter
    else:
        is_flat = not sections.min_diameter[worst] > _NO_DEEPER * reference
    if (is_flat and lesion.diameter < _SIDE_BY_SIDE * (reference + sides)) or _is_a_stub(around, lesion):
        lesion.doubts.add(caveats.AT_FORK)


def _is_a_stub(around: Surroundings, lesion: Lesion) -> bool:
    """Tell whether the widening is all that is left of a thicker class, judged by the thin ones that leave it."""
    vessels = around.spans.of_section
    own = vessels[lesion.worst]
    start, end = around.spans.along[own]
    near = vessels[around.within(lesion.first, lesion.last, lesion.diameter)]
    if end - start > _STUB * lesion.diameter or (near == own).all():
        return False
    # A true aneurysm may pass through a short class, such as a zone of the aorta.
    wide = vessels[lesion.run][around.ratios[lesion.run] > 1 + _LEAST_ANEURYSM]
    return bool(lesion.length < _STUB * lesion.diameter or (wide == own).all())
