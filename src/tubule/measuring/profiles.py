"""Cross-sections of each line's own lumen, at right angles to it and about a voxel apart."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tubule.measuring._kernels.healthy import Calibres, find_references
from tubule.measuring.banks import bridge_mouths, wall_points
from tubule.measuring.caveats import grain
from tubule.measuring.courses import Courses, counting, distances, dots
from tubule.measuring.lumens import Lumens
from tubule.measuring.sizes import equivalent_diameters, smooth_sizes
from tubule.measuring.vessels import Lines
from tubule.skeleton._kernels.sections import CLEAR, END, JUNCTION, Cuts
from tubule.skeleton.sections import unit
from tubule.skeleton.topology import Topology

MARKS = {CLEAR: "", END: "end", JUNCTION: "junction"}

_MOST_PER_SLICE = 20
"""Sections to the thickest side of a voxel. More would only repeat each other."""

_REACH_RADII, _REACH_VOXELS = 0.6, 1.5
"""A line forgets what is shorter than this, where its sections show its axis."""

_MENDED, _DOUBTFUL = 0.15, 0.01
"""Weights on a line's course: of a mended section's centroid, and of a place where no section shows the axis."""

_LEAST_SEEN, _LEAST_SEEN_IN_MOUTH = 0.4, 0.7
"""A section is measured only if this share of its outline is true wall. A line that starts there needs more."""

_SLIVER, _SLIVER_IN_MOUTH = 0.7, 0.85
"""A section that touches another vessel, and has less than this share of the ball that fits there, is only a corner
of its lumen. Within the vessel that it leaves, nothing else shows where its wall is."""

_BULGE = 1.25
"""A section this many times as wide as its reference lies in an aneurysm. Its centroid may be far off the axis."""

_LEAST_CRESCENT = 6.0
"""In voxels. A thinner section with its centroid outside it is only ragged."""

_SHORT_BULGE = 1.5
"""A line runs straight past an aneurysm that is shorter than this many of its widths, and follows a longer one."""

_SAME_WAY, _SAME_PLACE = np.cos(np.radians(8)), 0.5
"""A section is cut again if it has turned by more than this, or has moved by this share of its radius."""

_MOST_ROUNDS = 3
"""Of centring. Only aneurysms and crescents need more than one."""

_END_WEIGHT = 0.7
"""A section near a tip may be cut short or askew, and has this much say in what is healthy."""


class Stations(NamedTuple):
    """Where the skeleton puts the sections, line after line. A piece is a stretch of a line between gaps.

    `is_free` flags the (P, 2) starts and ends of the pieces at which the lumen ends too.
    """

    leg: np.ndarray
    branch: np.ndarray
    distance: np.ndarray
    line: np.ndarray
    lumen: np.ndarray
    places: np.ndarray
    directions: np.ndarray
    radii: np.ndarray
    in_junction: np.ndarray
    in_mouth: np.ndarray
    piece_sizes: np.ndarray
    is_free: np.ndarray
    is_border: np.ndarray
    at_row: np.ndarray
    """For each row of the whole skeleton: the nearest section of the line that runs through it, or -1."""


@dataclass(frozen=True, eq=False)
class Sections:
    """What the sections measure. In 2D, `area` is NaN and each diameter is the width.

    `along` is the distance from the line's first section, `grain` a voxel's size in the section's plane, and
    `forks` the diameter of the branches that leave there. `counts` flags those that show their vessel's calibre.
    """

    stations: Stations
    course: Courses
    along: np.ndarray
    normals: np.ndarray
    grain: np.ndarray
    forks: np.ndarray
    cuts: Cuts
    at_face: np.ndarray
    reference: np.ndarray
    is_healthy: np.ndarray
    area: np.ndarray
    equivalent_diameter: np.ndarray
    min_diameter: np.ndarray
    max_diameter: np.ndarray
    mark: np.ndarray
    counts: np.ndarray

    @property
    def places(self) -> np.ndarray:
        """(M, 3) on the lines."""
        return self.course.points


def section_step(topology: Topology) -> float:
    """Return the greatest distance between sections."""
    return max(min(topology.centreline.cutter.grid.spacing), topology.voxel_size / _MOST_PER_SLICE)


def lay_out(topology: Topology, lines: Lines, lumens: Lumens) -> Stations:
    """Cut each leg into equal parts no longer than the finest spacing, with a section in the middle of each."""
    finest = section_step(topology)
    order = lines.entries // 2
    whole = topology.centreline
    legs = Courses(lines.track.places, lines.sizes)
    counts = np.ceil(legs.lengths / finest - 1e-6).astype(int).clip(1)
    entry = np.arange(len(counts)).repeat(counts)
    steps = legs.lengths / counts
    walked = (counting(counts) + 0.5) * steps[entry]
    before, after, share = legs.around(entry, walked)

    def between(values: np.ndarray) -> np.ndarray:
        return values[before] + share * (values[after] - values[before])

    rows = topology.rows[lines.rows]
    line = lines.line[order]
    classes = lines.track.classes[legs.firsts]
    is_first = np.diff(line, prepend=-1) != 0
    is_start = is_first | lines.pairing.at_gap[lines.entries]
    starts = (counts.cumsum() - counts)[is_start]
    ends = np.column_stack([lines.entries[is_start], lines.entries[np.roll(is_start, -1)] ^ 1])
    end_rows = topology.rows[lines.legs.rows[lines.legs.ends[ends]]]
    is_border = np.zeros(len(entry), bool)
    is_border[(counts.cumsum() - counts)[~is_first & (np.diff(classes, prepend=0) != 0)]] = True
    # A leg's first and last rows may be on another line, which it joins there.
    inner = np.where(before == legs.firsts[entry], after, before)
    lumen = (
        lumens.of_row[rows[inner]]
        if len(rows) and topology.rows.size < lumens.of_row.size
        else line[entry] + 1
    )
    nearest = np.divide(legs.along, steps[legs.line], out=np.zeros(len(rows)), where=legs.along > 0)
    nearest = (counts.cumsum() - counts)[legs.line] + np.minimum(nearest.astype(int), counts[legs.line] - 1)
    at_row = np.full(len(lumens.of_row), -1)
    is_own = lumens.of_row[rows] == lumen[nearest]
    at_row[rows[is_own]] = nearest[is_own]
    offsets = lines.legs.courses.along[lines.legs.ends[lines.entries]]
    return Stations(
        order[entry],
        lines.legs.branch[order[entry]],
        offsets[entry] + np.where(lines.entries[entry] % 2, -walked, walked),
        line[entry],
        lumen,
        legs.places(entry, walked),
        unit(legs.points[after] - legs.points[before]),
        between(lines.track.radii),
        whole.in_junction[rows[before]] | whole.in_junction[rows[after]],
        lines.in_mouth[before] | lines.in_mouth[after],
        np.diff(starts, append=len(entry)),
        lines.pairing.at_gap[ends] | (whole.graph.degrees[end_rows] == 1),
        is_border,
        at_row,
    )


class Survey:
    """Cuts the sections at some stations, and moves the lines to the middle of what they show."""

    def __init__(self, stations: Stations, lumens: Lumens, finest: float) -> None:
        self.stations, self.lumens, self.finest = stations, lumens, finest
        self.ndim = lumens.labels.ndim
        self.voxel = float(np.mean(lumens.cutter.grid.spacing))
        self.kin = lumens.kin.copy()
        self.course = Courses(stations.places, stations.piece_sizes)
        self.course = self._smoothed(
            stations.places, np.where(stations.in_junction, _DOUBTFUL, 1.0), stations.radii
        )
        self.normals = self._directions(self.course, stations.radii)
        self.forks = self._forks()
        self._walls = np.empty((len(stations.line) if self.ndim == 2 else 0, 2, 3))
        self.cuts = self._cut(slice(None))
        self._cut_at = self.course.points
        self._cut_along = self.normals
        self._bridge_mouths()

    def _smoothed(self, targets: np.ndarray, weights: np.ndarray, radii: np.ndarray) -> Courses:
        reaches = np.maximum(_REACH_RADII * radii, _REACH_VOXELS * self.voxel)
        return self.course.smoothed(targets, weights, reaches, self.finest / 4)

    def _directions(self, course: Courses, radii: np.ndarray) -> np.ndarray:
        reach = np.maximum(radii / 2, self.finest)
        chords = course.chords(course.line, course.along - reach, course.along + reach)
        return unit(np.where(course.lengths[course.line, None] > 0, chords, self.stations.directions))

    def _cut(self, chosen: np.ndarray | slice) -> Cuts:
        stations = self.stations
        (cutter, axis) = self.lumens.among(self.course.points, self.stations.lumen)
        numbers = stations.lumen[chosen, None].repeat(3, axis=1)
        places = self.course.points[chosen]
        normals = self.normals[chosen]
        cuts = cutter.cut(axis, places, normals, stations.radii[chosen], numbers, self.kin)
        if self.ndim == 2:
            self._walls[chosen] = wall_points(cuts, normals, places)
        return cuts

    def _bridge_mouths(self) -> None:
        if self.ndim == 2:
            bridge_mouths(self.cuts, self._walls, self.course, self.normals)

    def cut_again(self, chosen: np.ndarray) -> None:
        """Replace the flagged sections."""
        if chosen.any():
            for column, new in zip(self.cuts, self._cut(chosen), strict=True):
                column[chosen] = new
            self._cut_at = np.where(chosen[:, None], self.course.points, self._cut_at)
            self._cut_along = np.where(chosen[:, None], self.normals, self._cut_along)
            self._bridge_mouths()

    def keep_apart(self, one: int, other: int) -> None:
        """Take the border between two lumens for a wall, and not for a mouth."""
        for own, beside in ((one, other), (other, one)):
            self.kin[own, :2][self.kin[own, :2] == beside] = 0
        self.cut_again(np.isin(self.stations.lumen, (one, other)) & (self.cuts.seen < 1))

    @property
    def is_measured(self) -> np.ndarray:
        """Flags the sections that show enough of one stretch of wall, and of no other."""
        cuts, stations = self.cuts, self.stations
        shares = equivalent_diameters(cuts.areas, self.ndim) / (2 * stations.radii)
        is_sliver = (cuts.beside > 0) & (shares < np.where(stations.in_mouth, _SLIVER_IN_MOUTH, _SLIVER))
        is_seen = cuts.seen >= np.where(stations.in_mouth, _LEAST_SEEN_IN_MOUTH, _LEAST_SEEN)
        return is_seen & (cuts.marks != JUNCTION) & ~is_sliver

    def centre(self) -> None:
        """Move each line through the centroids of its own lumen, and straight past its short aneurysms."""
        for _ in range(_MOST_ROUNDS):
            is_unsettled = self._steer()
            has_moved = (
                distances(self.course.points, self._cut_at)
                > _SAME_PLACE * self.stations.radii + self.voxel / 2
            )
            is_stale = has_moved | (dots(self.normals, self._cut_along) < _SAME_WAY)
            self.cut_again(is_stale)
            if not (is_unsettled & is_stale).any():
                break

    def _steer(self) -> np.ndarray:
        """Move and turn the sections once. Flag those that may need more: in a short aneurysm or a crescent."""
        stations, cuts, places = self.stations, self.cuts, self.course.points
        diameters = equivalent_diameters(cuts.areas, self.ndim)
        widest = cuts.widths.max(axis=1)
        is_whole = self.is_measured & (cuts.marks != END)
        reference, _ = self._references(diameters, is_whole)
        bulges = (widest > _BULGE * reference + self.voxel) & (diameters > np.sqrt(_BULGE) * reference)
        is_crescent = is_whole & cuts.is_hollow & (diameters > _LEAST_CRESCENT * self.voxel)
        bulges = self._short_runs(bulges, np.where(is_whole, widest, 0))
        radii = np.where(
            is_whole & (bulges | is_crescent), np.maximum(diameters / 2, stations.radii), stations.radii
        )
        shifts = cuts.centroids - places
        shifts -= dots(shifts, self.normals)[:, None] * self.normals
        is_shown = is_whole & ~bulges & (dots(shifts, shifts) < np.square(radii + self.voxel))
        weights = np.where(is_shown, np.where(stations.in_junction | (cuts.seen < 1), _MENDED, 1), _DOUBTFUL)
        targets = np.where(
            is_shown[:, None], places + shifts, np.where(bulges[:, None], places, stations.places)
        )
        # A crescent's centroids give its direction, but its sections must start inside it.
        inner = np.where(cuts.is_hollow[:, None] & ~bulges[:, None], stations.places, targets)
        course = self._smoothed(inner, weights, np.where(is_crescent, stations.radii, radii))
        guide = (
            self._smoothed(np.where(is_crescent[:, None], targets, inner), weights, radii)
            if is_crescent.any()
            else course
        )
        self.course, self.normals = course, self._directions(guide, radii)
        return bulges | is_crescent

    def _short_runs(self, flags: np.ndarray, widths: np.ndarray) -> np.ndarray:
        """Keep the flagged stretches that are short for their width, and have their line go on to either side."""
        course, at = self.course, np.flatnonzero(flags)
        is_first = np.diff(at, prepend=-2) > 1
        firsts, lasts = at[is_first], at[np.roll(is_first, -1)]
        lengths = course.along[lasts] - course.along[firsts]
        piece = course.line[firsts]
        is_short = lengths < _SHORT_BULGE * np.maximum.reduceat(widths[at], np.flatnonzero(is_first))
        is_short &= (firsts > course.firsts[piece]) & (lasts < course.lasts[piece])
        kept = np.zeros(len(flags), bool)
        kept[at] = is_short[is_first.cumsum() - 1]
        return kept

    def _is_near_tip(self) -> np.ndarray:
        course = self.course
        reach = self.cuts.widths.max(axis=1) / 2
        is_free = self.stations.is_free[course.line]
        to_last = course.lengths[course.line] - course.along
        return (is_free[:, 0] & (course.along < reach)) | (is_free[:, 1] & (to_last < reach))

    def along(self) -> np.ndarray:
        """Return each section's distance from the first of its line, gaps included."""
        course, line = self.course, self.stations.line
        steps, after = course.steps.copy(), course.firsts
        steps[after] = distances(course.points[after], course.points[after - 1])
        walked = steps.cumsum()
        return walked - walked[np.searchsorted(line, line)]

    def _forks(self) -> np.ndarray:
        """Return the (M, 3) diameters of the branches that leave at each section, as `Calibres` has them."""
        stations, lumens = self.stations, self.lumens
        present = np.flatnonzero(stations.at_row[lumens.fork_rows] >= 0)
        at = stations.at_row[lumens.fork_rows[present]]
        forks = np.zeros((len(stations.line), 3))
        np.hypot.at(forks, (at, lumens.leans(present, self.normals[at])), lumens.fork_diameters[present])
        return forks

    def _references(self, diameters: np.ndarray, is_whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each section's reference diameter, and whether it is healthy."""
        weights = np.where(is_whole, self.course.shares * np.where(self._is_near_tip(), _END_WEIGHT, 1), 0)
        calibres = Calibres(self.along(), diameters, weights, self.forks, self.stations.is_border)
        bounds = np.flatnonzero(np.diff(self.stations.line, prepend=-1, append=-1))
        return find_references(calibres, bounds, self.voxel)

    def sizes(self, is_off: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the area, the three diameters, the mark, and whether each section counts.

        `is_off` flags the sections that lie inside another vessel.
        """
        course = self.course
        is_measured = self.is_measured & ~is_off
        cuts = self.cuts._replace(areas=np.where(is_measured, self.cuts.areas, np.nan))
        counts = is_measured & (cuts.marks != END) & ~self._is_near_tip()
        is_disturbed = ~is_measured | (counts & (self.stations.in_junction | (cuts.seen < 1)))
        stretches = ((np.diff(course.line, prepend=0) != 0) | ~counts | np.roll(~counts, 1)).cumsum()
        sizes = smooth_sizes(
            self.lumens.cutter, cuts, self.normals, course.shares.clip(self.finest / 2), stretches
        )
        return *sizes, np.where(is_disturbed, JUNCTION, np.where(counts, CLEAR, END)), counts

    def sections(self, is_off: np.ndarray) -> Sections:
        """Return the sizes with their references."""
        sizes, at_face = self.sizes(is_off), self.cuts.marks == END
        return Sections(
            self.stations,
            self.course,
            self.along(),
            self.normals,
            grain(self.lumens.cutter.basis, self.normals, self.ndim),
            self.forks.sum(axis=1),
            self.cuts,
            at_face,
            *self._references(sizes[1], np.isfinite(sizes[1]) & ~at_face),
            *sizes,
        )
