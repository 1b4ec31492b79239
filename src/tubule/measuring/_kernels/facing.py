"""Find the tips that face each other across a gap."""

import math

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule.measuring._kernels.outlooks import Arms, apart

_LONGEST, _LONGEST_IN_LOOP = 24.0, 10.0
"""A gap spans at most this many radii: between separate pieces, and between tips that are joined elsewhere."""

_ASKEW, _ASKEW_IN_LOOP = math.radians(32), math.radians(22)
"""Each tip points at the other to within this angle."""

_BENT, _ONE_ARC = math.radians(60), 0.45
"""Or to within this, if one arc runs through both: their sideways parts then differ by no more than the second."""

_UNLIKE = 2.0
"""The one is at most this many times as wide as the other."""


@kernel
def best_opposites(tips: np.ndarray, arms: Arms, classes: np.ndarray, pieces: np.ndarray) -> np.ndarray:
    """Return the tip that lines up best with each, or -1. The (T, 3) `tips` ascend in their first coordinate."""
    opposites, least = np.full(len(tips), -1), np.full(len(tips), np.inf)
    for one in range(len(tips)):
        for other in range(one + 1, len(tips)):
            if tips[other, 0] - tips[one, 0] > _LONGEST * arms.calibres[one] * math.sqrt(_UNLIKE):
                break
            if classes[one] == classes[other]:
                cost = _misfit(tips, arms, one, other, pieces[one] == pieces[other])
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
    if onward <= 0 or not (is_arc or angle < (_ASKEW_IN_LOOP if in_loop else _ASKEW)):
        return np.inf
    return angle + math.sqrt(sideways) + gap / radius / _LONGEST + abs(math.log(ratio))
