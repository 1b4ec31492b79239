"""Sample a scan along a vessel and across it."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from tubule.volume import Grid


@dataclass(frozen=True)
class Ribbon:
    """A strip that follows a vessel, at even steps.

    Attributes
    ----------
    distances : (M,) float
        Along the vessel.
    centres, tangents, across : (M, 3) float
        In RAS: the centreline, and unit vectors along it and across the strip.
    """

    distances: np.ndarray
    centres: np.ndarray
    tangents: np.ndarray
    across: np.ndarray

    @classmethod
    def along(
        cls, points: np.ndarray, distances: np.ndarray, count: int, *, bend: float, face: np.ndarray | None
    ) -> "Ribbon":
        """Return a ribbon of `count` steps that does not twist.

        Its direction is that of chords `bend` mm to either side, so that it turns gradually at a corner. In a
        flat image it stays in the plane, whose normal is `face`.
        """
        steps = np.linspace(distances[0], distances[-1], count)

        def at(places: np.ndarray) -> np.ndarray:
            return np.column_stack([np.interp(places, distances, column) for column in points.T])

        tangents = _unit(at(steps + bend) - at(steps - bend))
        if face is not None:
            return cls(steps, at(steps), tangents, _unit(np.cross(tangents, face)))
        # Any vectors across will do, once each is turned back by the angle that it makes with the one before.
        across = _unit(np.cross(tangents, np.eye(3)[np.abs(tangents).argmin(axis=1)]))
        aside = np.cross(tangents, across)
        twists = np.arctan2((across[:-1] * aside[1:]).sum(axis=1), (across[:-1] * across[1:]).sum(axis=1))
        return cls(steps, at(steps), tangents, across).turned(np.append(0, twists.cumsum()))

    def turned(self, angles: np.ndarray) -> "Ribbon":
        """Turn each step about its tangent, by radians."""
        aside = np.cross(self.tangents, self.across)
        return replace(self, across=np.cos(angles)[:, None] * self.across + np.sin(angles)[:, None] * aside)

    def step_at(self, distance: float) -> int:
        """Return the step that is nearest to a distance along the vessel."""
        return int(np.abs(self.distances - distance).argmin())

    def strip(self, offsets: np.ndarray) -> np.ndarray:
        """Return the (M, W, 3) points at these (W,) offsets across."""
        return self.centres[:, None] + offsets[:, None] * self.across[:, None]

    def section(self, distance: float, offsets: np.ndarray) -> np.ndarray:
        """Return the (W, W, 3) points of a cross-section. The strip runs through its middle row."""
        step = self.step_at(distance)
        across = self.across[step]
        aside = np.cross(self.tangents[step], self.across[step])
        return self.centres[step] + offsets[:, None] * across + offsets[:, None, None] * aside


def intensities(channels: np.ndarray, grid: Grid, points: np.ndarray) -> np.ndarray:
    """Interpolate an image at (..., 3) RAS points; NaN outside it. Colour becomes grey."""
    shown = channels if len(channels) == 3 else channels[:1]
    corners, is_inside = _corners(grid, points)
    values = sum(weights * channel[index] for index, weights in corners for channel in shown) / len(shown)
    return np.where(is_inside, values, np.nan).reshape(points.shape[:-1])


def coverage(labels: np.ndarray, value: int, grid: Grid, points: np.ndarray) -> np.ndarray:
    """Return how far each of (..., 3) RAS points lies in a class, from 0 to 1. Its outline is at a half."""
    corners, is_inside = _corners(grid, points)
    shares = sum(weights * (labels[index] == value) for index, weights in corners)
    return np.where(is_inside, shares, 0).reshape(points.shape[:-1])


def _corners(
    grid: Grid, points: np.ndarray
) -> tuple[list[tuple[tuple[np.ndarray, ...], np.ndarray]], np.ndarray]:
    """Return the index and the weight of each voxel around the points, and which points are in the grid."""
    to_index = np.linalg.pinv(grid.affine[:3, : len(grid.shape)])
    places = (to_index @ (points.reshape(-1, 3) - grid.affine[:3, 3]).T).astype(np.float32)
    last = np.array(grid.shape)[:, None] - 1
    is_inside = ((places >= -0.5) & (places <= last + 0.5)).all(axis=0)
    places = places.clip(0, last)
    below = places.astype(np.intp)
    shares = (places - below).astype(np.float32)
    sides = zip(
        zip(below, 1 - shares, strict=True),
        zip(np.minimum(below + 1, last), shares, strict=True),
        strict=True,
    )
    corners = []
    for corner in product(*sides):
        index, weights = zip(*corner, strict=True)
        corners.append((index, np.multiply.reduce(weights)))
    return corners, is_inside


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
