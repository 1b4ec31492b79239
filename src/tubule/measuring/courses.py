"""Many polylines, end to end on one scale, so that they can be sampled and smoothed together."""

import numpy as np
from scipy.linalg import solveh_banded

from tubule._kernels.lazy import lazy
from tubule.skeleton.sections import unit

_PAIRS_AT_ONCE = 1 << 20


class Courses:
    """Polylines through (N, 3) `places`, with `sizes` points each. A spot is a line and a distance along it.

    Attributes
    ----------
    firsts, lasts, lengths
        For each line.
    line, steps, along
        For each point: its line, and its distance from the point before and from the line's start.
    """

    def __init__(self, places: np.ndarray, sizes: np.ndarray) -> None:
        self.points = places
        self.line = np.arange(len(sizes)).repeat(sizes)
        self.firsts = sizes.cumsum() - sizes
        self.lasts = sizes.cumsum() - 1
        self.steps = distances(places, np.roll(places, 1, axis=0))
        self.steps[self.firsts] = 0
        self._walked = self.steps.cumsum()
        self.along = self._walked - self._walked[self.firsts][self.line]
        self.lengths = self.along[self.lasts]

    @lazy
    def shares(self) -> np.ndarray:
        """The length that each point stands for: half the way to each neighbour, or all of it to an only one."""
        on = np.roll(self.steps, -1)
        return np.where((self.steps > 0) & (on > 0), (self.steps + on) / 2, self.steps + on)

    def around(self, line: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the points before and after each spot, and the share of the way from the one to the other."""
        firsts, lasts = self.firsts[line], self.lasts[line]
        walked = self._walked[firsts] + np.minimum(np.maximum(distance, 0), self.lengths[line])
        before = np.maximum(np.minimum(np.searchsorted(self._walked, walked), lasts) - 1, firsts)
        after = np.minimum(before + 1, lasts)
        step = self.steps[after]
        return (
            before,
            after,
            np.divide(walked - self._walked[before], step, out=np.zeros(len(step)), where=step > 0),
        )

    def places(self, line: np.ndarray, distance: np.ndarray) -> np.ndarray:
        """Return where the spots lie. One beyond its line lies at that end."""
        before, after, share = self.around(line, distance)
        start = self.points.take(before, axis=0)
        return start + share[:, None] * (self.points.take(after, axis=0) - start)

    def chords(self, line: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the vector between two distances."""
        return self.places(line, stop) - self.places(line, start)

    def directions(self, line: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """Return the direction of the chord between two distances."""
        return unit(self.chords(line, start, stop))

    def curvatures(self, reach: np.ndarray) -> np.ndarray:
        """Return 1 / radius of the circle through three spots `reach` apart. Near an end they move inwards."""
        lengths = self.lengths[self.line]
        reach = np.minimum(reach, lengths / 2)
        middle = self.along.clip(reach, lengths - reach)
        a, b, c = (self.places(self.line, middle + way * reach) for way in (-1, 0, 1))
        twice_area = distances(np.cross(b - a, c - b), np.zeros(3))
        product = distances(a, b) * distances(b, c) * distances(a, c)
        return np.divide(2 * twice_area, product, out=np.full(len(product), np.nan), where=product > 0)

    def smoothed(
        self, targets: np.ndarray, weights: np.ndarray, reaches: np.ndarray, least_step: float
    ) -> "Courses":
        """Fit a smoothing spline to new places. At full weight, it forgets what is shorter than `reaches`."""
        if not len(targets):
            return self
        back = np.maximum(self.steps, least_step)
        on = np.roll(back, -1)
        shares = (back + on) / 2
        stiffness = reaches**4 / shares
        stiffness[self.firsts] = stiffness[self.lasts] = 0
        # A point bends by `before / back - here * both + after / on`, over its share of the length.
        both = 1 / back + 1 / on
        pull = weights * shares
        bands = np.array(
            [
                np.roll(stiffness / on**2, 1) + stiffness * both**2 + np.roll(stiffness / back**2, -1) + pull,
                -stiffness * both / on - np.roll(stiffness * both / back, -1),
                np.roll(stiffness / (back * on), -1),
            ]
        )
        fitted = solveh_banded(bands, pull[:, None] * targets, lower=True, check_finite=False)
        return Courses(np.ascontiguousarray(fitted), self.lasts - self.firsts + 1)


def distances(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the distances between two sets of (N, 3) places."""
    offsets = one - other
    return np.sqrt(dots(offsets, offsets))


def nearest_of(places: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return which of some places is nearest to each of a few others."""
    squares = dots(places, places)
    parts = 1 + len(places) * len(queries) // _PAIRS_AT_ONCE
    return np.concatenate(
        [(squares - 2 * part @ places.T).argmin(axis=1) for part in np.array_split(queries, parts)]
    )


def dots(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the scalar products of two sets of (N, 3) vectors."""
    return np.einsum("ij,ij->i", one, other)


def angles(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the radians between two sets of (N, 3) unit vectors."""
    return np.arccos(dots(one, other).clip(-1, 1))


def counting(sizes: np.ndarray) -> np.ndarray:
    """Count from 0 to each of `sizes` in turn.

    >>> counting(np.array([2, 3])).tolist()
    [0, 1, 0, 1, 2]
    """
    return np.arange(sizes.sum()) - (sizes.cumsum() - sizes).repeat(sizes)
