"""Narrowings, and the gaps where a vessel is closed."""

from collections.abc import Iterator

import numpy as np

from tubule.foreground import Foreground
from tubule.measuring import caveats
from tubule.measuring.lesions import FLANK, RIPPLE, Lesion, Surroundings

_LEAST_STENOSIS = 0.25
"""The equivalent diameter must fall by this share for a stenosis to be listed."""

_THROAT, _CLEAR_THROAT = 0.75, 2.5
"""A stenosis at a vessel's mouth is sound if it is this share of its depth over so many voxels of unmended wall."""

_LONG_GAP, _UNLIKE = 6.0, 1.6
"""Pieces so many diameters apart, or with diameters in this ratio, may line up by chance."""


def find_stenoses(around: Surroundings) -> Iterator[Lesion]:
    """Yield the stretches that are clearly narrower than their reference."""
    sections = around.sections
    diameters, grain = sections.equivalent_diameter, sections.grain
    is_deep = (
        (around.ratios <= 1 - _LEAST_STENOSIS)
        & (sections.reference - diameters > RIPPLE * grain)
        & sections.counts
    )
    for first, last in around.runs(around.ratios < 1 - FLANK, is_deep):
        run = slice(first, last + 1)
        worst = first + int(np.where(is_deep[run], diameters[run], np.inf).argmin())
        lesion = around.lesion("stenosis", first, worst, last, diameters[worst])
        if lesion.diameter > (1 - _LEAST_STENOSIS / 2) * around.references_around(lesion).min():
            continue
        in_throat = (1 - around.ratios[run] > _THROAT * lesion.percent / 100) & (sections.cuts.seen[run] == 1)
        if not around.is_borne_out(
            lesion, parent_is_healthy=around.lengths[run] @ in_throat > _CLEAR_THROAT * grain[worst]
        ):
            continue
        least = first + int(np.where(sections.counts[run], sections.min_diameter[run], np.inf).argmin())
        healthy_width = sections.reference[least] * around.healthy_ratio(lesion, sections.min_diameter)
        lesion.area, lesion.min_diameter = sections.area[worst], sections.min_diameter[least]
        lesion.width_percent = 100 * (1 - lesion.min_diameter / healthy_width)
        lesion.area_percent = 100 * (1 - lesion.area / (np.pi / 4 * lesion.reference_diameter**2))
        if (
            min(lesion.diameter / caveats.LEAST_LUMEN, lesion.reference_diameter / caveats.LEAST_REFERENCE)
            < grain[worst]
        ):
            lesion.doubts.add(caveats.UNRESOLVED)
        yield lesion


def find_occlusions(around: Surroundings, given: Foreground) -> Iterator[Lesion]:
    """Yield the gaps in the lines. `given` is the map with all its classes, chosen or not."""
    sections = around.sections
    lumens = around.lumens
    starts = around.sections.course.firsts[1:]
    step = min(lumens.cutter.grid.spacing) / 2
    for after in starts[around.line[starts] == around.line[starts - 1]].tolist():
        stumps = slice(after - 1, after + 1)
        (start, stop), (begin, end) = sections.places[stumps], around.along[stumps]
        shares = np.linspace(0, 1, int((end - begin) / step) + 2)
        places = start + shares[:, None] * (stop - start)
        voxels = lumens.voxels_at(places)
        gap = shares[(voxels < 0) | (lumens.of_voxel[voxels] != sections.stations.lumen[after])]
        # What another vessel fills, as where it crosses this one in 2D, is hidden and not closed.
        if (given.locate(np.rint(lumens.cutter.to_indices(places))) < 0).sum() <= len(gap) / 2:
            continue
        lesion = around.lesion("occlusion", after, after, after, 0.0)
        middle = gap[[0, -1]].mean()
        lesion.start, lesion.stop = begin + (end - begin) * gap[[0, -1]] + (-step / 2, step / 2)
        lesion.at, lesion.place = begin + (end - begin) * middle, start + (stop - start) * middle
        lesion.reference_diameter = sections.reference[stumps].mean()
        lesion.area = 0.0 if lumens.labels.ndim == 3 else np.nan
        thinner, thicker = np.sort(sections.reference[stumps])
        if np.isnan(thicker):
            lesion.doubts.add(caveats.NO_REFERENCE)
        if thinner < caveats.LEAST_REFERENCE * sections.grain[after]:
            lesion.doubts.add(caveats.UNRESOLVED)
        if lesion.length > _LONG_GAP * thinner or thicker > _UNLIKE * thinner:
            lesion.doubts.add(caveats.TWO_VESSELS)
        yield lesion
