"""A lesion, and what its three kinds share: a stretch that departs from the reference, and its two sides."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from tubule.measuring import caveats
from tubule.measuring.lumens import Lumens
from tubule.measuring.profiles import Sections
from tubule.measuring.spans import Spans

FLANK = 0.1
"""A lesion reaches as far as the diameter is off its reference by this share."""

RIPPLE = 1.5
"""A wall that moves by fewer voxels than this, or over a shorter length, shows only the roughness of any mask."""

_NEIGHBOURHOOD, _ENOUGH = 5.0, 0.4
"""Within so many reference diameters of a lesion, a side must have this many of healthy length."""

_BESIDE = 2
"""The worst section may not be the true worst if one of so many to either side could not be measured."""

_FULL_GROWTH = 2.0
"""An aneurysm that adds this many reference diameters is as severe as an occlusion."""


@dataclass
class Lesion:
    """One row of the table. `first` to `last` are sections; `start`, `at` and `stop` are along the line."""

    kind: str
    first: int
    worst: int
    last: int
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
    doubts: set[str] = field(default_factory=set)

    @property
    def run(self) -> slice:
        """Its sections."""
        return slice(self.first, self.last + 1)

    @property
    def length(self) -> float:
        """Along the vessel."""
        return self.stop - self.start

    @property
    def percent(self) -> float:
        """By how much the diameter is below or above the reference."""
        return 100.0 if self.kind == "occlusion" else 100 * abs(self.diameter / self.reference_diameter - 1)

    @property
    def severity(self) -> float:
        """From 0 to 1, on one scale for all kinds: an aneurysm of 50% equals a stenosis of 50%."""
        return (
            min(self.percent / 100 / _FULL_GROWTH, 1) ** 0.5
            if self.kind == "aneurysm"
            else self.percent / 100
        )

    @property
    def caveat(self) -> str:
        """Its doubts as one text."""
        return "; ".join(text for text in caveats.OF_LESIONS if text in self.doubts)


class Surroundings:
    """Sections, and the questions that are asked of those around a lesion."""

    def __init__(self, sections: Sections, spans: Spans, lumens: Lumens) -> None:
        self.sections, self.spans, self.lumens = sections, spans, lumens
        self.line, self.along, self.lengths = sections.stations.line, sections.along, sections.course.shares
        self.is_whole = np.isfinite(sections.equivalent_diameter) & ~sections.at_face
        self.ratios = np.where(self.is_whole, sections.equivalent_diameter / sections.reference, np.nan)
        self.bounds = np.flatnonzero(np.diff(self.line, prepend=-1, append=-1))

    def runs(self, flags: np.ndarray, peaks: np.ndarray) -> Iterator[tuple[int, int]]:
        """Yield the first and last section of each flagged stretch that holds a peak. Unmeasured ones part none."""
        known = np.flatnonzero(self.is_whole)
        flags = flags[known]
        piece = self.sections.course.line[known]
        joins_last = flags & np.roll(flags, 1) & (np.diff(piece, prepend=-1) == 0)
        firsts = np.flatnonzero(flags & ~joins_last)
        lasts = np.flatnonzero(flags & ~np.roll(joins_last, -1))
        passed = np.append(0, peaks[known].cumsum())
        has_peak = passed[lasts + 1] > passed[firsts]
        firsts = known[firsts]
        lasts = known[lasts]
        lengths = self.along[lasts] - self.along[firsts] + self.lengths[firsts]
        kept = has_peak & (lengths > RIPPLE * self.sections.grain[firsts])
        return zip(firsts[kept].tolist(), lasts[kept].tolist(), strict=True)

    def lesion(self, kind: str, first: int, worst: int, last: int, diameter: float) -> Lesion:
        """Return a lesion of these sections, against the reference at the worst."""
        start = self.along[first] - self.lengths[first] / 2
        stop = self.along[last] + self.lengths[last] / 2
        place, reference = self.sections.places[worst], self.sections.reference[worst]
        return Lesion(kind, first, worst, last, place, start, self.along[worst], stop, diameter, reference)

    def within(self, first: int, last: int, reach: float) -> slice:
        """Return the sections of a stretch, and those of its line within `reach` of it."""
        low, high = self.bounds[self.line[first] : self.line[first] + 2].tolist()
        start, stop = (
            self.along[low:high].searchsorted((self.along[first] - reach, self.along[last] + reach)).tolist()
        )
        return slice(min(low + start, first), max(low + stop, last + 1))

    def references_around(self, lesion: Lesion) -> np.ndarray:
        """Return the references along a lesion and next to it. What lies between them is the step at a fork."""
        return self.sections.reference[self.within(lesion.first, lesion.last, lesion.reference_diameter)]

    def healthy_ratio(self, lesion: Lesion, widths: np.ndarray) -> float:
        """Return how some widths compare with the equivalent diameter in the healthy sections around a lesion."""
        around = self.within(lesion.first, lesion.last, _NEIGHBOURHOOD * lesion.reference_diameter)
        is_healthy = self.sections.is_healthy[around]
        total = self.sections.equivalent_diameter[around][is_healthy].sum()
        return widths[around][is_healthy].sum() / total if total else 1.0

    def is_borne_out(self, lesion: Lesion, *, parent_is_healthy: bool = False) -> bool:
        """Judge a lesion by its two sides, and add the doubts that they raise.

        A vessel that fades out towards a tip has no stenosis, and one that flares towards its mouth no aneurysm.
        With `parent_is_healthy`, the vessel that a line leaves serves as one side.
        """
        sections = self.sections
        worst = lesion.worst
        reach = _NEIGHBOURHOOD * lesion.reference_diameter
        departure = self.ratios[worst] - 1
        piece = sections.course.line[worst]
        around = self.within(lesion.first, lesion.last, reach)
        ends = self.bounds[self.line[worst] + np.arange(2)] - (0, 1)
        sides = slice(around.start, lesion.first), slice(lesion.last + 1, around.stop)
        flanks = (
            slice(sections.course.firsts[piece], worst),
            slice(worst + 1, sections.course.lasts[piece] + 1),
        )
        lacking = []
        for end, (side, flank, outermost) in enumerate(zip(sides, flanks, ends.tolist(), strict=True)):
            recovers = ((self.ratios[flank] - 1) / departure < 0.5).any()
            if (
                recovers
                and self.lengths[side] @ sections.is_healthy[side] >= _ENOUGH * lesion.reference_diameter
            ):
                continue
            is_last = around.start <= outermost < around.stop
            is_free = sections.stations.is_free[piece, end]
            if (is_last and self.spans.at_edge[self.spans.of_section[outermost], end]) or sections.at_face[
                side
            ].any():
                lacking.append(caveats.AT_EDGE)
            elif not recovers and is_free == (departure < 0):
                return False
            elif not (parent_is_healthy and is_last and sections.stations.in_mouth[outermost]):
                lacking.append(caveats.ONE_SIDED)
        lesion.doubts.update([caveats.NO_REFERENCE] if lacking == [caveats.ONE_SIDED] * 2 else lacking)
        beside = slice(max(worst - _BESIDE, ends[0]), min(worst + _BESIDE, ends[1]) + 1)
        if not self.is_whole[beside].all():
            lesion.doubts.add(caveats.AT_EDGE if sections.at_face[beside].any() else caveats.HIDDEN)
        return True
