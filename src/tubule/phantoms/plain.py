"""Single unbranched tubes of every plain kind, on which any centreline must be right."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from tubule.phantoms.tubes import Tube, turned, voxels_near


class PlainTube(NamedTuple):
    """A mask with the tube that it was drawn from. The tube's radius is the section's least."""

    mask: np.ndarray
    spacing: np.ndarray
    tube: Tube
    greatest_radius: float
    is_straight: bool
    has_flat_ends: bool

    def project(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far along the axis each point in mm lies, and its offset. The axis runs on past its ends."""
        axis = self.tube.points
        sample = KDTree(axis).query(points)[1]
        heading = np.gradient(axis, axis=0)[sample]
        steps = ((points - axis[sample]) * heading).sum(axis=1) / np.square(heading).sum(axis=1)
        along = (sample + steps) * self.tube.length / (len(axis) - 1)
        return along, points - axis[sample] - steps[:, None] * heading


def plain_tube(seed: int) -> PlainTube:
    """Draw a tube that is straight or curved, round or oval, with flat or round ends, in 2D or 3D.

    Half run along the grid's axes and diagonals, on or midway between voxel centres, where depths tie. Slices are
    up to 5 mm thick, but no thicker than 1.4 radii, so that the mask stays whole.
    """
    rng = np.random.default_rng(seed)
    ndim = rng.choice([2, 3, 3, 3])
    spacing = np.full(ndim, rng.choice([0.5, 0.7, 1.0]))
    if rng.random() < 0.5:
        spacing[rng.integers(ndim)] = rng.choice([1.25, 2.0, 2.5, 3.0, 5.0])
    radius = max(rng.choice([1.5, 2, 3, 4, 5, rng.uniform(1.5, 6)]), spacing.max() / 1.4)
    greatest = radius * (rng.choice([1, 1, 1, 1.5, 2, 3]) if ndim == 3 else 1)
    length = max(rng.uniform(45, 80), 7 * greatest)

    heading, towards, offset = rng.normal(size=(3, ndim))
    if rng.random() < 0.5:
        heading = rng.permutation([1, *rng.integers(-1, 2, ndim - 1)]) * rng.choice([spacing, np.ones(ndim)])
        towards = np.eye(ndim)[np.abs(heading).argmin()]
        offset = rng.integers(2, size=ndim) / 2
    heading = heading / np.linalg.norm(heading)
    side = turned(heading, 90, towards)

    # A curved tube is an arc or an S, and bends no tighter than three times its greatest radius.
    turn = rng.choice([0, 1]) * min(rng.uniform(0.8, 3), length / (3 * greatest))
    share = np.linspace(0, 1, 200)
    angles = turn * (share if rng.random() < 0.5 else np.sin(np.pi * share) / np.pi)
    steps = np.outer(np.cos(angles), heading) + np.outer(np.sin(angles), side)
    points = steps.cumsum(axis=0) * length / len(steps)
    points -= points[0]
    points += (np.ceil((greatest - points.min(axis=0)) / spacing) + 2 + offset % 1) * spacing
    tube = Tube.through(points, radius)

    shape = np.ceil((points.max(axis=0) + greatest) / spacing).astype(int) + 3
    plain = PlainTube(np.zeros(shape, bool), spacing, tube, greatest, not turn, rng.random() < 0.5)
    voxels = voxels_near(tube, greatest - radius, shape, spacing)
    along, offsets = plain.project(voxels * spacing)
    beyond = np.maximum(np.abs(along - tube.length / 2) - tube.length / 2, 0)
    squared = np.square(offsets).sum(axis=1)
    if ndim == 3:  # The oval's long side lies in the plane of the bend, or across it.
        across = np.square(offsets @ np.cross(heading, side))
        squared -= rng.choice([across, squared - across]) * (1 - (radius / greatest) ** 2)
    inside = (squared + beyond**2 <= radius**2 + 1e-9) & ((beyond < 1e-9) | (not plain.has_flat_ends))
    plain.mask[tuple(voxels[inside].T)] = True
    return plain
