"""The ends of a tree's centreline, and the planes square to it at which each could be cut."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tubule.skeleton import skeletonize
from tubule.volume import Volume

_MOST_RADII = 6.0
"""No end is cut back farther than this. It allows for a vessel that leaves the scan at 20 degrees to its face."""

_STEP_RADII = 0.5
"""From one plane to the next, and at least a voxel."""

_CHORD_RADII, _CHORD_VOXELS = 1.0, 2.0
"""The direction at a plane is that of the chord this far to both sides."""


@dataclass(frozen=True, eq=False)
class End:
    """A centreline from a tip inwards, in LPS mm.

    Attributes
    ----------
    places : (M, 3) float
    distances : (M,) float
        Of each place from the tip.
    room : float
        How far the vessel is on its own: up to the ball of its junction, or to its middle if it has none.
    radius, voxel : float
        The vessel's size near the tip, and a voxel's.
    label : int
        Its class.
    """

    places: np.ndarray
    distances: np.ndarray
    room: float
    radius: float
    voxel: float
    label: int

    @property
    def apex(self) -> np.ndarray:
        """A point by the wall that closes the end."""
        return self.places[0] + self._outward(0) * self.radius / 2

    def planes(self) -> Iterator[tuple[float, np.ndarray, np.ndarray]]:
        """Yield each plane's distance from the tip, its point on the centreline, and its outward normal."""
        step = max(_STEP_RADII * self.radius, self.voxel)
        for distance in np.arange(
            min(step, self.room / 2), min(self.room, _MOST_RADII * self.radius + step), step
        ):
            yield float(distance), self._at(distance), self._outward(distance)

    def _at(self, distance: float) -> np.ndarray:
        return np.array([np.interp(distance, self.distances, column) for column in self.places.T])

    def _outward(self, distance: float) -> np.ndarray:
        half = max(_CHORD_RADII * self.radius, _CHORD_VOXELS * self.voxel)
        chord = self._at(distance - half) - self._at(distance + half)
        return chord / (np.linalg.norm(chord) or 1)


def ends_of(volume: Volume, threads: int | None) -> list[End]:
    """Return the ends of all classes taken as one vessel, the thickest first."""
    skeleton = skeletonize(volume, merge_classes=True, open_faces=True, threads=threads)
    if not len(skeleton.edges):
        return []
    degrees, places = skeleton.topology.degrees, skeleton.centreline * (-1, -1, 1)
    bounds, chains, _ = skeleton.topology.chains([])
    voxel, ends = float(np.cbrt(np.prod(volume.spacing))), []
    for start, stop in pairwise(bounds.tolist()):
        for rows in (chains[start:stop], chains[start:stop][::-1]):
            if degrees[rows[0]] != 1:
                continue
            distances = np.append(0, np.linalg.norm(np.diff(places[rows], axis=0), axis=1).cumsum())
            radii = skeleton.radii[rows]
            room = distances[-1] / 2 if degrees[rows[-1]] == 1 else distances[-1] - radii[-1]
            near = distances <= np.minimum(max(room, 0), _MOST_RADII * np.maximum.accumulate(radii))
            label = Counter(skeleton.labels[rows[near]].tolist()).most_common(1)[0][0]
            ends.append(
                End(places[rows], distances, float(room), float(np.median(radii[near])), voxel, label)
            )
    return sorted(ends, key=lambda end: -end.radius)
