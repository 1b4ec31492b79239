"""Stenoses, aneurysms and occlusions: the stretches of a line that depart from its reference."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tubule.measuring import caveats
from tubule.measuring.courses import distances
from tubule.measuring.lumens import Lumens
from tubule.measuring.profiles import Sections
from tubule.measuring.sacs import measure_sac
from tubule.measuring.spans import Spans
from tubule.skeleton._kernels.sections import END
from tubule.skeleton.sections import unit

_FLANK = 0.1
"""A lesion reaches as far as the diameter is off its reference by this share."""

LEAST_STENOSIS, LEAST_ANEURYSM = 0.25, 0.35
"""The shares by which the equivalent diameter must fall, or the greatest width grow, for a lesion to be listed."""

_LEAST_SWELLING = 0.12
"""An aneurysm's equivalent diameter grows by this share too. A lumen that only flattens is none."""

_NEIGHBOURHOOD, _ENOUGH = 5.0, 0.4
"""Within so many reference diameters of a lesion, a side must have this many of healthy length."""

_SAC_LENGTH, _SAC_SHAPE = 1.0, 1.15
"""A sac is shorter along the vessel than this many of its widths, and its section is this much longer than wide."""

_STUMP = 0.9
"""A sac without a neck may be the stump of a branch, unless it has this share of its parent's width."""

_RIPPLE = 1.5
"""A change of diameter by fewer voxels than this, or over a shorter length, is the roughness of any mask."""

_FULL_GROWTH = 2.0
"""An aneurysm that adds this many reference diameters is as severe as an occlusion."""


@dataclass
class Lesion:
    """One row of the table. `section` is its worst, and `start`, `at` and `stop` are along the line."""

    kind: str
    section: int
    sections: slice
    place: np.ndarray
    start: float
    at: float
    stop: float
    diameter: float
    reference_diameter: float
    area: float = np.nan
    min_diameter: float = np.nan
    width_percent: float = np.nan
    area_percent: float = np.nan
    shape: str = ""
    volume: float = np.nan
    neck: float = np.nan
    sac_diameter: float = np.nan
    caveats: list[str] = field(default_factory=list)

    @property
    def percent(self) -> float:
        """By how much the diameter is below or above the reference."""
        return 100.0 if self.kind == "occlusion" else 100 * abs(self.diameter / self.reference_diameter - 1)

    @property
    def severity(self) -> float:
        """From 0 to 1, on one scale for all kinds; 0 without a reference."""
        share = float(np.nan_to_num(self.percent)) / 100
        return min(share / _FULL_GROWTH, 1) ** 0.5 if self.kind == "aneurysm" else share


class LesionFinder:
    """Finds the lesions among some sections.

    `is_dissected` flags those that lie beside the other lumen of a dissection.
    """

    def __init__(self, sections: Sections, spans: Spans, lumens: Lumens, is_dissected: np.ndarray) -> None:
        self.sections, self.spans, self.lumens, self.is_dissected = sections, spans, lumens, is_dissected
        stations, course = sections.stations, sections.course
        self.line, self.along = stations.line, sections.along
        self.lengths = np.maximum(course.steps, np.roll(course.steps, -1))
        self.is_whole = np.isfinite(sections.equivalent_diameter) & (sections.cuts.marks != END)
        self.ratios = np.where(self.is_whole, sections.equivalent_diameter / sections.reference, np.nan)
        self.grain = caveats.grain(lumens.cutter.basis, sections.normals, lumens.labels.ndim)
        self.bounds = np.flatnonzero(np.diff(self.line, prepend=-1, append=-1))

    def find(self, domes: np.ndarray, dome_radii: np.ndarray, dome_sections: np.ndarray) -> list[Lesion]:
        """Return all lesions, the worst first. The arguments give the sacs that the skeleton has a branch for."""
        aneurysms = list(self._aneurysms())
        for dome, radius, section in zip(domes, dome_radii.tolist(), dome_sections.tolist(), strict=True):
            self._add_sac(aneurysms, dome, radius, section)
        aneurysms = [one for one in aneurysms if caveats.NO_NECK not in one.caveats or np.isfinite(one.percent)]
        lesions = [*self._stenoses(), *aneurysms, *self._occlusions()]
        for lesion in lesions:
            if self.is_dissected[lesion.section]:
                lesion.caveats.append(caveats.DISSECTED)
        return sorted(lesions, key=lambda lesion: (bool(lesion.caveats), -lesion.severity))

    def _runs(self, flags: np.ndarray, peaks: np.ndarray) -> Iterator[tuple[int, int]]:
        """Yield the first and last section of each flagged stretch that holds a peak. Unmeasured ones part none."""
        known = np.flatnonzero(self.is_whole)
        flags, piece = flags[known], self.sections.course.line[known]
        joins_last = flags & np.roll(flags, 1) & (np.diff(piece, prepend=-1) == 0)
        firsts, lasts = np.flatnonzero(flags & ~joins_last), np.flatnonzero(flags & ~np.roll(joins_last, -1))
        passed = np.append(0, peaks[known].cumsum())
        is_long = self.along[known[lasts]] - self.along[known[firsts]] > (_RIPPLE - 1) * self.grain[known[firsts]]
        has_peak = (passed[lasts + 1] > passed[firsts]) & is_long
        return zip(known[firsts[has_peak]].tolist(), known[lasts[has_peak]].tolist(), strict=True)

    def _sides(self, first: int, last: int, reference: float) -> tuple[slice, slice]:
        """Return the sections of the line in the neighbourhood before and after a stretch."""
        low, high = self.bounds[self.line[first] : self.line[first] + 2]
        reach = _NEIGHBOURHOOD * reference
        start, stop = low + np.searchsorted(
            self.along[low:high], (self.along[first] - reach, self.along[last] + reach)
        )
        return slice(start, first), slice(last + 1, stop)

    def _references_around(self, first: int, last: int) -> np.ndarray:
        """Return the references along a stretch and next to it. What lies between them is the step at a fork."""
        before, after = self._sides(first, last, self.sections.reference[first] / _NEIGHBOURHOOD)
        return self.sections.reference[before.start : after.stop]

    def _healthy_shape(self, sides: tuple[slice, slice]) -> tuple[float, float]:
        """Return the least and the greatest width of the healthy sections on two sides, in equivalent diameters."""
        sections, at = self.sections, np.r_[sides]
        at = at[sections.is_healthy[at]]
        total = sections.equivalent_diameter[at].sum()
        return (
            (sections.min_diameter[at].sum() / total, sections.max_diameter[at].sum() / total)
            if total
            else (1, 1)
        )

    def _support(self, first: int, worst: int, last: int) -> list[str] | None:
        """Return the caveats that a lesion's two sides give it, or None if it is no lesion.

        A vessel that fades out towards a tip has no stenosis, and one that flares towards its mouth no aneurysm.
        """
        sections, course, reference = self.sections, self.sections.course, self.sections.reference[worst]
        departure, piece, found = self.ratios[worst] - 1, course.line[worst], []
        flanks = slice(course.firsts[piece], worst), slice(worst + 1, course.lasts[piece] + 1)
        for end, (side, flank) in enumerate(zip(self._sides(first, last, reference), flanks, strict=True)):
            outermost = self.bounds[self.line[worst] + end] - end
            vessel = self.spans.of_section[outermost]
            is_near = abs(self.along[outermost] - self.along[(first, last)[end]]) < _NEIGHBOURHOOD * reference
            at_edge = (is_near and self.spans.at_edge[vessel, end]) or (
                sections.cuts.marks[side] == END
            ).any()
            if not ((self.ratios[flank] - 1) / departure < 0.5).any():
                if not at_edge and sections.stations.is_free[piece, end] == (departure < 0):
                    return None
            elif self.lengths[side][sections.is_healthy[side]].sum() >= _ENOUGH * reference:
                continue
            found.append(caveats.AT_EDGE if at_edge else caveats.ONE_SIDED)
        return [caveats.NO_REFERENCE] if found == [caveats.ONE_SIDED] * 2 else list(dict.fromkeys(found))

    def _lesion(
        self, kind: str, first: int, worst: int, last: int, diameter: float, reference: float
    ) -> Lesion:
        start, stop = self.along[first] - self.lengths[first] / 2, self.along[last] + self.lengths[last] / 2
        lesion = Lesion(
            kind,
            worst,
            slice(first, last + 1),
            self.sections.places[worst],
            start,
            self.along[worst],
            stop,
            diameter,
            reference,
        )
        near = slice(
            max(worst - 2, self.bounds[self.line[worst]]), min(worst + 3, self.bounds[self.line[worst] + 1])
        )
        if not self.is_whole[near].all():
            lesion.caveats.append(
                caveats.AT_EDGE if (self.sections.cuts.marks[near] == END).any() else caveats.HIDDEN
            )
        return lesion

    def _stenoses(self) -> Iterator[Lesion]:
        sections = self.sections
        is_clear = sections.reference - sections.equivalent_diameter > _RIPPLE * self.grain
        ratios = np.where(sections.counts & is_clear, self.ratios, np.inf)
        for first, last in self._runs(self.ratios < 1 - _FLANK, ratios <= 1 - LEAST_STENOSIS):
            run = slice(first, last + 1)
            is_deep = ratios[run] <= 1 - LEAST_STENOSIS
            worst = first + int(np.where(is_deep, sections.equivalent_diameter[run], np.inf).argmin())
            if (doubts := self._support(first, worst, last)) is None:
                continue
            diameter, reference = sections.equivalent_diameter[worst], sections.reference[worst]
            if diameter > (1 - LEAST_STENOSIS / 2) * self._references_around(first, last).min():
                continue
            lesion = self._lesion("stenosis", first, worst, last, diameter, reference)
            least = first + int(np.where(sections.counts[run], sections.min_diameter[run], np.inf).argmin())
            healthy_width = (
                sections.reference[least] * self._healthy_shape(self._sides(first, last, reference))[0]
            )
            lesion.area, lesion.min_diameter = sections.area[worst], sections.min_diameter[least]
            lesion.width_percent = 100 * (1 - lesion.min_diameter / healthy_width)
            lesion.area_percent = 100 * (1 - lesion.area / (np.pi / 4 * reference**2))
            if min(diameter / caveats.LEAST_LUMEN, reference / caveats.LEAST_REFERENCE) < self.grain[worst]:
                doubts.insert(0, caveats.UNRESOLVED)
            lesion.caveats = list(dict.fromkeys(doubts + lesion.caveats))
            yield lesion

    def _aneurysms(self) -> Iterator[Lesion]:
        sections = self.sections
        widths = np.where(self.is_whole, sections.max_diameter, 0)
        peaks = (self.ratios > 1 + _LEAST_SWELLING) & (widths > (1 + LEAST_ANEURYSM) * sections.reference)
        peaks &= widths > sections.reference + 2 * _RIPPLE * self.grain
        for first, last in self._runs(self.ratios > 1 + _FLANK, peaks):
            run = slice(first, last + 1)
            worst = first + int(np.where(peaks[run], widths[run], 0).argmax())
            if sections.equivalent_diameter[run][self.is_whole[run]].max() < (1 + _FLANK) * self._references_around(first, last).max():
                continue
            sides = self._sides(first, last, sections.reference[worst])
            reference = sections.reference[worst] * self._healthy_shape(sides)[1]
            if (
                widths[worst] < (1 + LEAST_ANEURYSM) * reference
                or (doubts := self._support(first, worst, last)) is None
            ):
                continue
            lesion = self._lesion("aneurysm", first, worst, last, widths[worst], reference)
            lesion.caveats = list(dict.fromkeys(self._resolution(lesion) + doubts + lesion.caveats))
            offset = sections.cuts.centroids[worst] - lesion.place
            is_short = lesion.stop - lesion.start < _SAC_LENGTH * lesion.diameter
            if self.lumens.labels.ndim == 2:
                is_lopsided = np.linalg.norm(offset) > (lesion.diameter - reference) / 4
            else:
                is_lopsided = lesion.diameter > _SAC_SHAPE * sections.min_diameter[worst]
            if is_short and is_lopsided and np.linalg.norm(offset) > (lesion.diameter - reference) / 8:
                self._describe_sac(lesion, unit(offset[None])[0], lesion.diameter - reference / 2)
            else:
                known = first + np.flatnonzero(self.is_whole[run])
                sizes = sections.area if self.lumens.labels.ndim == 3 else sections.equivalent_diameter
                lesion.shape = "fusiform"
                lesion.volume = (
                    np.interp(self.along[run], self.along[known], sizes[known]) @ self.lengths[run]
                )
            yield lesion

    def _resolution(self, aneurysm: Lesion) -> list[str]:
        size = np.fmin(
            aneurysm.diameter / caveats.LEAST_REFERENCE, aneurysm.reference_diameter / caveats.LEAST_LUMEN / 2
        )
        return [caveats.UNRESOLVED] if size < self.grain[aneurysm.section] else []

    def _describe_sac(self, lesion: Lesion, heading: np.ndarray, top: float) -> None:
        section = lesion.section
        wall = np.fmin(lesion.reference_diameter / 2, top / 2)
        sac = measure_sac(
            self.lumens, self.sections.stations.lumen[section], lesion.place, heading, wall, top
        )
        lesion.shape, lesion.neck, lesion.sac_diameter, lesion.volume = "saccular", *sac[:3]
        lesion.caveats = [text for text in lesion.caveats if text != caveats.NO_NECK]
        if not sac.has_neck and not sac.diameter > _STUMP * lesion.reference_diameter:
            lesion.caveats.append(caveats.NO_NECK)

    def _add_sac(self, aneurysms: list[Lesion], dome: np.ndarray, radius: float, joint: int) -> None:
        """Describe the aneurysm that a dome lies in. A sac that leans far, as on a fork, is in no section."""
        sections, (low, high) = self.sections, self.bounds[self.line[joint] : self.line[joint] + 2]
        near = low + np.flatnonzero(abs(self.along[low:high] - self.along[joint]) < 3 * radius)
        apart = distances(sections.places[near], dome)
        foot, height = int(near[apart.argmin()]), float(apart.min())
        at = self.along[foot]
        holders = (one for one in aneurysms if self.line[one.section] == self.line[foot])
        lesion = next((one for one in holders if one.start - radius < at < one.stop + radius), None)
        if (
            lesion
            and lesion.shape == "fusiform"
            and height + radius < lesion.diameter - lesion.reference_diameter
        ):
            return
        reference = lesion.reference_diameter if lesion else sections.reference[foot]
        across = height + radius + np.fmin(reference / 2, height)
        if lesion is None:
            if across < (1 + LEAST_ANEURYSM) * reference:
                return
            lesion = Lesion(
                "aneurysm",
                foot,
                slice(foot, foot + 1),
                sections.places[foot],
                at - radius,
                at,
                at + radius,
                across,
                reference,
            )
            lesion.caveats = self._resolution(lesion) + (
                [caveats.NO_REFERENCE] if np.isnan(reference) else []
            )
            aneurysms.append(lesion)
        # An inscribed ball falls short of the wall, so it outdoes the sections only where they miss the dome.
        lesion.diameter = max(lesion.diameter, across - self.grain[foot] / 2)
        self._describe_sac(lesion, unit((dome - lesion.place)[None])[0], height + 2 * radius)

    def _occlusions(self) -> Iterator[Lesion]:
        sections, course = self.sections, self.sections.course
        afters = course.firsts[1:][self.line[course.firsts[1:]] == self.line[course.firsts[1:] - 1]]
        step = min(self.lumens.cutter.grid.spacing) / 2
        for after in afters.tolist():
            start, stop = sections.places[after - 1 : after + 1]
            span = self.along[after] - self.along[after - 1]
            shares = np.linspace(0, 1, int(span / step) + 2)
            places = start + shares[:, None] * (stop - start)
            voxels = self.lumens.voxels_at(places)
            is_own = (voxels >= 0) & (self.lumens.of_voxel[voxels] == sections.stations.lumen[after])
            gap = shares[~is_own]
            # What another vessel fills, as where it crosses this one in 2D, is hidden and not closed.
            if (voxels < 0).sum() <= len(gap) / 2:
                continue
            first, last = self.along[after - 1] + span * gap[[0, -1]] + (-step / 2, step / 2)
            middle, reference = gap[[0, -1]].mean(), sections.reference[after - 1 : after + 1].mean()
            place = start + middle * (stop - start)
            lesion = Lesion(
                "occlusion",
                after,
                slice(after, after),
                place,
                first,
                (first + last) / 2,
                last,
                0.0,
                reference,
            )
            lesion.area = 0.0 if self.lumens.labels.ndim == 3 else np.nan
            if np.isnan(reference):
                lesion.caveats.append(caveats.NO_REFERENCE)
            elif reference < caveats.LEAST_REFERENCE * self.grain[after]:
                lesion.caveats.append(caveats.UNRESOLVED)
            yield lesion
