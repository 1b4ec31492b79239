"""Distances between the surfaces of two masks, by the conventions of four libraries."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tubule._kernels.nearest import nearest_in_patterns
from tubule.findings.lookup import nearest
from tubule.foreground import on_three_axes
from tubule.metrics.elements import element_sizes, find_elements
from tubule.tiles import Tiles


@dataclass(frozen=True)
class Convention:
    """What counts as the surface, and whether HD95 pools both directions or takes the larger."""

    surface: Literal["face border", "full border", "surface elements"]
    pooled: bool = False


CONVENTIONS = {
    "monai": Convention("face border"),
    "medpy": Convention("face border", pooled=True),
    "topcow": Convention("full border"),
    "surface_distance": Convention("surface elements"),
}
FROM_TRUTH, FROM_PREDICTION = range(2)
"""The two directions of a distance."""


class _Direction:
    """The distances from one surface to another.

    Most end within a voxel's own 3x3x3 block. The others stand as inf until a score needs them.
    """

    def __init__(
        self, source: Tiles, sizes: np.ndarray | None, target: Tiles, spacing: Sequence[float]
    ) -> None:
        self.source, self.sizes, self.target, self.spacing = source, sizes, target, spacing
        self.spots = source.spots()
        self.reach = 2.0 * min(spacing)  # Nothing outside the block is nearer than this.
        patterns = source.patterns(self.spots, within=target)
        self.known = nearest_in_patterns(patterns, on_three_axes(spacing), self.reach)

    def distances(self, up_to: float = np.inf) -> np.ndarray:
        """Return the distances, exact as far as `up_to`."""
        if self.reach < up_to:
            far = np.flatnonzero(self.known == np.inf)
            if len(far):
                points = self.source.points(self.spots[far])
                self.known[far] = nearest(self.target, points, self.spacing, reach=up_to)[0]
            self.reach = up_to
        return self.known

    def weights(self) -> np.ndarray:
        return np.ones(len(self.spots)) if self.sizes is None else self.sizes


class SurfaceDistances:
    """The distances in mm between the surfaces of two masks, neither of them empty."""

    def __init__(self, truth: Tiles, prediction: Tiles, spacing: Sequence[float], convention: str) -> None:
        self.convention = CONVENTIONS[convention]
        one, other = self._surface(truth, spacing), self._surface(prediction, spacing)
        self.directions = [_Direction(*one, other[0], spacing), _Direction(*other, one[0], spacing)]

    def _surface(self, mask: Tiles, spacing: Sequence[float]) -> tuple[Tiles, np.ndarray | None]:
        if self.convention.surface == "surface elements":
            elements = find_elements(mask)
            return Tiles.of(elements), element_sizes(spacing)[elements.labels]
        return mask.border(diagonal=self.convention.surface == "full border"), None

    def hd95(self) -> float:
        """Return the 95th percentile."""
        groups = [self.directions] if self.convention.pooled else [[one] for one in self.directions]
        return max(map(_percentile_95, groups))

    def hd(self) -> float:
        """Return the largest distance."""
        return float(max(one.distances().max() for one in self.directions))

    def mean(self, sides: Sequence[int] = (FROM_TRUTH, FROM_PREDICTION)) -> float:
        """Return the mean distance from the surface of the truth, of the prediction or of both."""
        chosen = [self.directions[side] for side in sides]
        return _weighted_mean(chosen, [one.distances() for one in chosen])

    def share_within(self, tolerance: float) -> float:
        """Return the share of both surfaces that lies within `tolerance` of the other."""
        limit = tolerance * (1 + 1e-6)  # Distances often equal a multiple of the spacing, but for rounding.
        return _weighted_mean(self.directions, [one.distances(limit) <= limit for one in self.directions])


def _weighted_mean(directions: list[_Direction], values: list[np.ndarray]) -> float:
    weights = np.concatenate([one.weights() for one in directions])
    return float(np.average(np.concatenate(values), weights=weights))


def _percentile_95(directions: list[_Direction]) -> float:
    sizes = directions[0].sizes
    if sizes is not None:
        distances = directions[0].distances()
        order = np.argsort(distances)
        return float(distances[order[np.searchsorted(np.cumsum(sizes[order]) / sizes.sum(), 0.95)]])
    count = sum(len(one.spots) for one in directions)
    position = 0.95 * (count - 1)
    below = int(position)
    above = min(below + 1, count - 1)
    reach = min(one.reach for one in directions)
    enough = sum(np.count_nonzero(one.known <= reach) for one in directions) > above
    distances = np.concatenate([one.known if enough else one.distances() for one in directions])
    distances.sort()
    return float(distances[below] + (position - below) * (distances[above] - distances[below]))
