"""Close an outline across the mouths of other vessels, as its own wall would run without them.

Here each class of the lumen is one vessel. `kin` has a row for each: the two that it starts and ends on, and its
family. Its border with a vessel that is none of these is a true wall.
"""

import math

import numpy as np

from tubule._kernels.jit import helper, routine
from tubule._kernels.runs import first_run_past, row_of
from tubule.skeleton._kernels.outlines import Lumen, Plane, index_at

_SHORTEST_WALL = 3
"""Fewer points between two mouths show no wall."""

_FLARE = 0.2
"""A mouth is widened by this share to either side, but by less the nearer that brings it to half the outline."""

_PARALLEL = 0.25
"""Two walls that part by less than this many lattice steps run side by side."""

_LEAST_CAP = 1.4
"""A wall that is fewer times as long as the mouth is wide spans under 160 degrees, and no longer shows its size."""

_WIDEST_ARC = math.radians(130)
"""Half the angle that a mended arc may span. Its size would run away towards a full circle."""


@routine
def vessel_at(lumen: Lumen, plane: Plane, x: float, y: float) -> int:
    """Return another vessel among the eight voxels around a place on the lattice, or 0."""
    box, runs = lumen.box, lumen.runs
    top, left = math.floor(index_at(plane, x, y, 0)), math.floor(index_at(plane, x, y, 1))
    front = math.floor(index_at(plane, x, y, 2))
    for i in range(max(top, box[0, 0]), min(top + 2, box[1, 0])):
        for j in range(max(left, box[0, 1]), min(left + 2, box[1, 1])):
            row = row_of(box, i, j)
            end = lumen.rows[row + 1]
            run = first_run_past(runs, lumen.rows[row], end, front)
            while run < end and runs[run, 2] <= front + 1:
                if lumen.values[run] not in plane.classes:
                    return lumen.values[run]
                run += 1
    return 0


@helper
def opens_into(kin: np.ndarray, own: int, other: int) -> bool:
    """Return whether the border between two vessels is a mouth."""
    return other > 0 and (
        other in (kin[own, 0], kin[own, 1])
        or own in (kin[other, 0], kin[other, 1])
        or kin[own, 2] == kin[other, 2]
    )


@routine
def neighbour_of(
    lumen: Lumen, plane: Plane, outline: np.ndarray, count: int, stride: int
) -> tuple[int, float]:
    """Return the vessel that most of an outline's contact is with, or 0, and the share of it that touches any."""
    favourite, lead, touching, looked = 0, 0, 0, 0
    for at in range(0, count, stride):
        other = vessel_at(lumen, plane, outline[0, at], outline[1, at])
        looked += 1
        if other:  # Boyer and Moore's majority vote.
            favourite = favourite if lead else other
            lead += 1 if other == favourite else -1
            touching += 1
    return favourite, touching / looked


@routine
def mend(
    lumen: Lumen,
    plane: Plane,
    kin: np.ndarray,
    outline: np.ndarray,
    count: int,
    least_span: int,
    is_open: np.ndarray,
    spare: np.ndarray,
) -> tuple[int, float]:
    """Replace each mouth by the arc that best continues `least_span` or more points of wall on its two sides.

    Return the new count, which is 0 without any wall, and the share of the new outline that is true wall.
    """
    if not _flag_mouths(lumen, plane, kin, outline, count, is_open):
        return count, 1.0
    _cut_to_waists(outline, count, is_open)
    first = 0
    while first < count and is_open[first]:
        first += 1
    if first == count:
        return 0, 0.0
    size, at, wall, arcs = 0, first, 0.0, 0.0
    while at < first + count:
        here, after = at % count, at + 1
        while is_open[after % count]:
            after += 1
        spare[0, size], spare[1, size] = outline[0, here], outline[1, here]
        size += 1
        dx, dy = outline[0, after % count] - outline[0, here], outline[1, after % count] - outline[1, here]
        chord = math.hypot(dx, dy)
        if after == at + 1 or not chord:
            wall += chord
        else:
            half = _half_angle(outline, count, is_open, here, after % count, max(int(chord), least_span))
            length = chord * half / math.sin(half) if half else chord
            parts = int(length) + 1
            if size + parts + first + count - after >= spare.shape[1]:
                return 0, 0.0
            for part in range(1, parts):
                # The chord to a point of an arc turns from the whole chord by half of the angle that remains.
                share = part / parts
                scale = math.sin(half * share) / math.sin(half) if half else share
                cosine, sine = scale * math.cos(half * (1 - share)), scale * math.sin(half * (1 - share))
                spare[0, size] = outline[0, here] + cosine * dx + sine * dy
                spare[1, size] = outline[1, here] + cosine * dy - sine * dx
                size += 1
            arcs += length
        at = after
    for at in range(size):
        outline[0, at], outline[1, at] = spare[0, at], spare[1, at]
    return size, wall / (wall + arcs) if wall else 0.0


@helper
def _flag_mouths(
    lumen: Lumen, plane: Plane, kin: np.ndarray, outline: np.ndarray, count: int, is_open: np.ndarray
) -> bool:
    last = -1
    for at in range(count):
        is_open[at] = opens_into(
            kin, plane.classes[0], vessel_at(lumen, plane, outline[0, at], outline[1, at])
        )
        last = at if is_open[at] else last
    if last < 0:
        return False
    # A wall flares on its way to a mouth.
    opened = 0
    for at in range(count):
        opened += is_open[at]
    flare = int(_FLARE * min(opened, max(count / 2 - opened, 0)) + 0.5)
    for way in (1, -1):
        left, start = 0, last
        for step in range(count):
            at = (start + way * step) % count
            was_open = is_open[at]
            is_open[at] = was_open or left > 0
            left = flare if was_open else left - 1
    last = count - 1
    while not is_open[last]:
        last -= 1
    last -= count
    for at in range(count):
        if is_open[at]:
            if at - last <= _SHORTEST_WALL:
                for between in range(last + 1, at):
                    is_open[between % count] = True
            last = at
    return True


@helper
def _cut_to_waists(outline: np.ndarray, count: int, is_open: np.ndarray) -> None:
    """Move each mouth inwards while that makes it no wider. Walls that do not close in are the other vessel's."""
    wall = 0.0
    for at in range(count):
        wall += 0.0 if is_open[at] or is_open[(at + 1) % count] else _gap(outline, at, (at + 1) % count)
    for first in range(count):
        if is_open[first] or not is_open[(first + 1) % count]:
            continue
        start, stop = first, (first + 1) % count
        while is_open[stop]:
            stop = (stop + 1) % count
        waist = _gap(outline, start, stop)
        while True:
            before, after = (start - 1) % count, (stop + 1) % count
            if is_open[before] or is_open[after] or stop in (start, before) or after == before:
                break
            chord, left = (
                _gap(outline, before, after),
                wall - _gap(outline, before, start) - _gap(outline, stop, after),
            )
            if chord > waist + _PARALLEL or left < _LEAST_CAP * chord:
                break
            is_open[start] = is_open[stop] = True
            start, stop, wall, waist = before, after, left, min(waist, chord)


@helper
def _gap(outline: np.ndarray, one: int, other: int) -> float:
    return math.hypot(outline[0, one] - outline[0, other], outline[1, one] - outline[1, other])


@helper
def _half_angle(
    outline: np.ndarray, count: int, is_open: np.ndarray, start: int, stop: int, span: int
) -> float:
    """Fit a circle through two points to the wall before the one and after the other.

    Return half the angle of its arc between them, or 0 where the wall is hollow, as at the neck of a sac.
    """
    dx, dy = outline[0, stop] - outline[0, start], outline[1, stop] - outline[1, start]
    chord = math.hypot(dx, dy)
    bent, mixed, flat, depth = 0.0, 0.0, 0.0, 0.0
    for way, end in ((-1, start), (1, stop)):
        taken = 0
        for step in range(1, count):
            at = (end + way * step) % count
            if is_open[at]:
                continue
            x, y = outline[0, at] - outline[0, start], outline[1, at] - outline[1, start]
            # On the circle, `power * sin(half) == inward * cos(half)`.
            power, inward = (x * (x - dx) + y * (y - dy)) / chord, (dx * y - dy * x) / chord
            bent, mixed, flat, depth = (
                bent + power**2,
                mixed + power * inward,
                flat + inward**2,
                depth + inward,
            )
            taken += 1
            if taken == span:
                break
    if depth <= 0:
        return 0.0
    return (
        min(math.atan2(2 * mixed, bent - flat) / 2 % math.pi, _WIDEST_ARC)
        if mixed > 0 or flat > bent
        else 0.0
    )
