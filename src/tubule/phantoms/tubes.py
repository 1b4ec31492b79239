"""Tubes with known axes, and their label maps."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage
from scipy.spatial import KDTree

Overlap = Literal["deepest", "first", "last"]

AXIS_STEP = 0.25
"""Distance in mm between the samples of an axis."""


@dataclass(frozen=True, eq=False)
class Tube:
    """The union of balls along an axis, so that its ends are round.

    Attributes
    ----------
    points : (M, ndim) float
        Evenly spaced samples of the axis in mm; voxel `v` lies at `v * spacing`.
    radii : (M,) float
        In mm.
    labels : (M,) int
        The class at each sample.
    """

    points: np.ndarray
    radii: np.ndarray
    labels: np.ndarray

    @classmethod
    def through(cls, points: ArrayLike, radii: ArrayLike, labels: ArrayLike = 1) -> "Tube":
        """Follow a polyline. Several `radii` are spread evenly along it; several `labels` make equal zones.

        Examples
        --------
        >>> tube = Tube.through([(0, 0, 0), (3, 4, 0)], radii=(2, 1), labels=(1, 2))
        >>> round(tube.length, 6), float(tube.radii[10]), int(tube.labels[-1])
        (5.0, 1.5, 2)
        """
        corners = np.asarray(points, float)
        sizes = np.atleast_1d(radii)
        zones = np.atleast_1d(labels)
        along = np.concatenate([[0], np.linalg.norm(np.diff(corners, axis=0), axis=1).cumsum()])
        share = np.linspace(0, 1, max(2, round(along[-1] / AXIS_STEP) + 1))
        return cls(
            np.column_stack([np.interp(share * along[-1], along, column) for column in corners.T]),
            np.interp(share, np.linspace(0, 1, len(sizes)), sizes),
            zones[np.minimum((share * len(zones)).astype(int), len(zones) - 1)],
        )

    @property
    def length(self) -> float:
        """Length of the axis in mm."""
        return float(np.linalg.norm(np.diff(self.points, axis=0), axis=1).sum())


@dataclass(frozen=True, eq=False)
class Phantom:
    """A label map with the tubes that it was drawn from."""

    labels: np.ndarray
    spacing: tuple[float, ...]
    tubes: list[Tube]

    @classmethod
    def around(
        cls,
        tubes: Sequence[Tube],
        spacing: Sequence[float],
        *,
        roughness: float = 0.0,
        seed: int = 0,
        overlap: Overlap = "deepest",
    ) -> "Phantom":
        """Move the tubes into an array that just holds them, and `draw` them."""
        margin = 4 * roughness + 2 * max(spacing)
        low = np.min([(tube.points - tube.radii[:, None]).min(axis=0) for tube in tubes], axis=0) - margin
        high = np.max([(tube.points + tube.radii[:, None]).max(axis=0) for tube in tubes], axis=0) + margin
        moved = [replace(tube, points=tube.points - low) for tube in tubes]
        shape = np.ceil((high - low) / spacing).astype(int).tolist()
        labels = draw(moved, shape, spacing, roughness=roughness, seed=seed, overlap=overlap)
        return cls(labels, tuple(spacing), moved)


def draw(
    tubes: Sequence[Tube],
    shape: Sequence[int],
    spacing: Sequence[float],
    *,
    roughness: float = 0.0,
    seed: int = 0,
    overlap: Overlap = "deepest",
) -> np.ndarray:
    """Return the label map of the tubes. What lies outside the array is cut off.

    `roughness` is the standard deviation in mm by which walls move in and out, over about 1 mm along them.
    It is at most a quarter of the local radius, so that thin tubes stay whole. Where tubes overlap, a voxel
    goes to the one that it lies deepest in, or to the first or last.
    """
    sizes = np.asarray(spacing, float)
    noise = np.zeros(shape, np.float32)
    if roughness:
        noise = ndimage.gaussian_filter(
            np.random.default_rng(seed).standard_normal(shape, np.float32), 1 / sizes
        )
        noise = np.clip(noise / noise.std(), -2.5, 2.5)
    labels = np.zeros(shape, np.min_scalar_type(max((int(tube.labels.max()) for tube in tubes), default=0)))
    best = np.full(shape, -np.inf, np.float32)
    for index, tube in enumerate(tubes):
        voxels = voxels_near(tube, 2.5 * roughness, shape, sizes)
        distance, sample = KDTree(tube.points).query(voxels * sizes)
        at, radii = tuple(voxels.T), tube.radii[sample]
        depth = radii + noise[at] * np.minimum(roughness, radii / 4) - distance
        rank = {"deepest": depth, "first": np.full_like(depth, -index), "last": np.full_like(depth, index)}[
            overlap
        ]
        wins = (depth >= 0) & (rank > best[at])
        at = tuple(voxels[wins].T)
        labels[at], best[at] = tube.labels[sample[wins]], rank[wins]
    return labels


def voxels_near(tube: Tube, margin: float, shape: Sequence[int], spacing: np.ndarray) -> np.ndarray:
    """List the voxels in a coarse sleeve that holds the tube and `margin` mm around it."""
    near = np.zeros(shape, bool)
    for point, radius in zip(tube.points[::4], tube.radii[::4] + margin + 5 * AXIS_STEP, strict=True):
        low, high = np.maximum(np.ceil([(point - radius) / spacing, (point + radius) / spacing]), 0).astype(
            int
        )
        near[tuple(map(slice, low, high))] = True
    return np.column_stack(np.unravel_index(np.flatnonzero(near), shape))


def turned(direction: np.ndarray, degrees: float, towards: np.ndarray) -> np.ndarray:
    """Turn a unit vector by an angle, in the plane that it spans with `towards`."""
    across = towards - (towards @ direction) * direction
    return np.cos(np.radians(degrees)) * direction + np.sin(np.radians(degrees)) * across / np.linalg.norm(
        across
    )


def branching_tubes(
    start: ArrayLike,
    direction: ArrayLike,
    *,
    radii: tuple[float, float] = (6.0, 1.2),
    length: float = 40.0,
    generations: int = 5,
    label: int = 1,
    clearance: float = 3.0,
    seed: int = 0,
) -> list[Tube]:
    """Grow a tree of gently curved tubes that fork in two, parents first. All sizes are in mm.

    The radius tapers from `radii[0]` at `start` to `radii[1]` at the last tips. The trunk is about `length`
    long, and each generation 0.8 of the one before. A fork that would come within `clearance` of an
    unrelated tube is tried in other directions and then left out, so the tree has no loop.
    """
    rng = np.random.default_rng(seed)
    sizes = np.geomspace(*radii, generations + 1)

    def grow(origin: np.ndarray, heading: np.ndarray, generation: int) -> Tube:
        reach = length * 0.8**generation * rng.uniform(0.85, 1.15)
        share = np.linspace(0, 1, 12)[:, None]
        bend = 0.12 * share**2 * turned(heading, 90, rng.normal(size=len(heading)))
        return Tube.through(
            origin + reach * (share * heading + bend), sizes[generation : generation + 2], label
        )

    heading = np.asarray(direction, float)
    tubes = [grow(np.asarray(start, float), heading / np.linalg.norm(heading), 0)]
    pending = [(tubes[0], 1)]
    for parent, generation in pending:
        heading = (parent.points[-1] - parent.points[-2]) / np.linalg.norm(
            parent.points[-1] - parent.points[-2]
        )
        for _ in range(20 if generation < generations else 0):
            plane = rng.normal(size=len(heading))
            fork = [
                grow(parent.points[-1], turned(heading, side * rng.uniform(28, 48), plane), generation)
                for side in (-1, 1)
            ]
            if all(_gap(new, old) > clearance for new in fork for old in tubes if old is not parent):
                tubes += fork
                pending += [(tube, generation + 1) for tube in fork]
                break
    return tubes


def _gap(one: Tube, other: Tube) -> float:
    apart = np.linalg.norm(one.points[::4, None] - other.points[::4], axis=2)
    return float((apart - one.radii[::4, None] - other.radii[::4]).min())
