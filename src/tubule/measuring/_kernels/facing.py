"""Find the tips that face each other across a gap."""

import math

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule.measuring._kernels.outlooks import Arms, apart

_LONGEST, _LONGEST_IN_LOOP = 24.0, 10.0
"""A gap spans at most this many radii: between separate pieces, and between tips that are joined elsewhere."""

_ASKEW, _ASKEW_IN_LOOP = math.radians(38), math.radians(22)
"""Each tip points at the other to within this angle."""

_BENT, _ONE_ARC = math.radians(60), 0.6
"""Or to within this, if one arc runs through both: their sideways parts then differ by no more than the second."""

_SIDESTEP = 0.85
"""They never differ by more than this. Two such pieces are parallel, but not in line."""

_UNLIKE = 2.0
"""The one is at most this many times as wide as the other."""

THINNER = 0.78
"""What goes on with less than this share of a vessel's radius may be only its side branch."""

_SHOULDER_REACH, _HOLDS = 2.0, 0.9
"""A shoulder is judged over this many radii, and has this share of the radius that far behind it."""


@kernel
def best_opposites(tips: np.ndarray, arms: Arms, pieces: np.ndarray, is_free: np.ndarray) -> np.ndarray:
    """Return the tip that lines up best with each, or -1. The (T, 3) `tips` ascend in their first coordinate.

    A tip that is not free leads on into some other vessel. It counts only opposite another piece.
    """
    opposites, least = np.full(len(tips), -1), np.full(len(tips), np.inf)
    for one in range(len(tips)):
        for other in range(one + 1, len(tips)):
            if tips[other, 0] - tips[one, 0] > _LONGEST * arms.calibres[one] * math.sqrt(_UNLIKE):
                break
            in_loop = pieces[one] == pieces[other]
            if arms.classes[one] == arms.classes[other] and (
                not in_loop or (is_free[one] and is_free[other])
            ):
                cost = _misfit(tips, arms, one, other, in_loop)
                for tip, opposite in ((one, other), (other, one)):
                    if cost < least[tip]:
                        opposites[tip], least[tip] = opposite, cost
    return opposites


@helper
def _misfit(tips: np.ndarray, arms: Arms, one: int, other: int, in_loop: bool) -> float:
    radius, ratio = (
        math.sqrt(arms.calibres[one] * arms.calibres[other]),
        arms.calibres[one] / arms.calibres[other],
    )
    gap, span = apart(tips, one, other), apart(arms.places, one, other)
    if (
        gap > radius * (_LONGEST_IN_LOOP if in_loop else _LONGEST)
        or not 1 / _UNLIKE < ratio < _UNLIKE
        or not span
    ):
        return np.inf
    # An arm's direction leads from its tip into the vessel, away from the gap.
    first, second, onward = 0.0, 0.0, 0.0
    for axis in range(3):
        link = (arms.places[other, axis] - arms.places[one, axis]) / span
        first, second = (
            first - arms.directions[one, axis] * link,
            second + arms.directions[other, axis] * link,
        )
        onward += (tips[other, axis] - tips[one, axis]) * link
    sideways = 0.0
    for axis in range(3):
        link = (arms.places[other, axis] - arms.places[one, axis]) / span
        sideways += (arms.directions[one, axis] - arms.directions[other, axis] + (first + second) * link) ** 2
    angle = math.acos(max(min(first, second, 1.0), -1.0))
    is_arc = not in_loop and angle < _BENT and sideways < _ONE_ARC**2
    if (
        onward <= 0
        or sideways > _SIDESTEP**2
        or not (is_arc or angle < (_ASKEW_IN_LOOP if in_loop else _ASKEW))
    ):
        return np.inf
    return angle + math.sqrt(sideways) + gap / radius / _LONGEST + abs(math.log(ratio))


@kernel
def find_shoulders(along: np.ndarray, radii: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> np.ndarray:
    """Return the inner points of branches up to which the radius holds, and after which it stays much less."""
    is_shoulder = np.zeros(len(radii), np.bool_)
    for branch in range(len(firsts)):
        first, last = firsts[branch], lasts[branch]
        for way in (1, -1):
            found = -1
            for step in range(1, last - first):
                at = first + step if way > 0 else last - step
                behind = radii[_reached(along, at, -way, _SHOULDER_REACH * radii[at], first, last)]
                near = radii[_reached(along, at, way, _SHOULDER_REACH * behind, first, last)]
                far = radii[_reached(along, at, way, 2 * _SHOULDER_REACH * behind, first, last)]
                goes_on = abs(along[last if way > 0 else first] - along[at]) > _SHOULDER_REACH * behind
                if goes_on and max(near, far) < THINNER * behind and radii[at] > _HOLDS * behind:
                    found = at
                elif found >= 0 and abs(along[at] - along[found]) > radii[found]:
                    is_shoulder[found], found = True, -1
            if found >= 0:
                is_shoulder[found] = True
    return np.flatnonzero(is_shoulder)


@helper
def _reached(along: np.ndarray, start: int, way: int, distance: float, first: int, last: int) -> int:
    at = start
    while first <= at + way <= last and abs(along[at] - along[start]) < distance:
        at += way
    return at
