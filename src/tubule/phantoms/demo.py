"""Noisy scans of a branching vessel whose classes differ by position alone."""

import numpy as np
from scipy import ndimage

from tubule.phantoms.tubes import Phantom, Tube, draw, turned

NAMES = {1: "trunk", 2: "left branch", 3: "right branch", 4: "front branch"}

_SHAPE = (48, 36, 44)
_HEADINGS = {2: (-1.0, -0.15, 0.25), 3: (1.0, -0.15, 0.25), 4: (0.0, 1.0, 0.1)}
_NOISE = 0.45


def demo_case(seed: int = 0) -> tuple[np.ndarray, Phantom]:
    """Return a float32 scan, and the phantom with its labels and true axes. Voxels are 1 mm, in RAS order.

    A trunk rises through the volume, its radius tapering from 5 voxels. To the left, the right and the
    front leave branches that fork and thin to a radius of 1. All classes share one field of uneven contrast,
    on an uneven background, under noise that keeps the Dice of any threshold below 0.6.

    Examples
    --------
    >>> image, phantom = demo_case(seed=1)
    >>> image.shape == phantom.labels.shape, np.unique(phantom.labels).tolist()
    (True, [0, 1, 2, 3, 4])
    """
    rng = np.random.default_rng(seed)
    course = np.column_stack([rng.normal((24, 12), 1.2, (4, 2)), np.linspace(5, 38, 4)])
    tubes = [Tube.through(course, radii=(5, 3), labels=1)]
    for label, heading in _HEADINGS.items():
        for share in (rng.uniform(0.15, 0.35), rng.uniform(0.65, 0.85)):
            start = tubes[0].points[int(share * len(tubes[0].points))]
            tubes += _branch(start, heading + rng.normal(0, 0.15, 3), label, rng)
    labels = draw(tubes, _SHAPE, (1, 1, 1), roughness=0.2, seed=seed, overlap="first")
    vessels = ndimage.gaussian_filter((labels > 0).astype(np.float32), 0.5)
    contrast = 1 + 0.2 * _smooth_field(rng)
    background = 0.15 * _smooth_field(rng)
    image = vessels * contrast + background + rng.normal(0, _NOISE, _SHAPE)
    return image.astype(np.float32), Phantom(labels, (1.0, 1.0, 1.0), tubes)


def _branch(start: np.ndarray, heading: np.ndarray, label: int, rng: np.random.Generator) -> list[Tube]:
    heading = heading / np.linalg.norm(heading)
    radius = rng.uniform(1.5, 1.9)
    fork = start + rng.uniform(11, 14) * heading
    plane = rng.normal(size=3)
    tips = (fork + rng.uniform(7, 9) * turned(heading, side * rng.uniform(25, 45), plane) for side in (-1, 1))
    stem = Tube.through([start, fork], (rng.uniform(2.2, 2.8), radius), label)
    return [stem, *(Tube.through([fork, tip], (radius, 1), label) for tip in tips)]


def _smooth_field(rng: np.random.Generator) -> np.ndarray:
    field = ndimage.gaussian_filter(rng.standard_normal(_SHAPE, np.float32), 6, mode="wrap")
    return np.clip(field / field.std(), -2, 2)
