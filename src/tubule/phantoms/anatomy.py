"""Noisy scans of an anatomy like the aorta's, on which the published comparison of the arms was run.

Any change to what a seed draws makes the figures in docs/results.md impossible to repeat.
"""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from tubule.phantoms.tubes import Phantom, Tube, draw, turned

NAMES = {
    1: "lower trunk",
    2: "middle trunk",
    3: "upper trunk",
    4: "left branch",
    5: "right branch",
    6: "front branch",
    7: "back branch",
}
NOISE = 0.5
"""The noise's deviation as a share of the vessels' contrast, which sets the difficulty."""

_SHAPE = (52, 48, 96)
_HEADINGS = {4: (-1.0, 0.0, -0.2), 5: (1.0, 0.0, -0.2), 6: (0.0, 1.0, -0.5), 7: (0.0, -1.0, -0.5)}


def anatomy_case(seed: int = 0, *, noise: float = NOISE) -> tuple[np.ndarray, Phantom]:
    """Return a float32 scan, and the phantom with its labels and true axes. Voxels are 1 mm, in RAS order.

    A winding trunk runs from foot to head, and widens from a radius of about 4 to 7. Like the aorta's, its
    zones begin where branches leave: the middle one at a left and a right branch, and the upper one at a
    front branch. A fourth leaves the lower zone backwards. Each forks, and thins to a radius of 1. All
    classes look alike, so only shape and position tell them apart.

    Examples
    --------
    >>> image, phantom = anatomy_case(seed=1)
    >>> image.shape, np.unique(phantom.labels).tolist()
    ((52, 48, 96), [0, 1, 2, 3, 4, 5, 6, 7])
    """
    rng = np.random.default_rng(seed)
    course = np.column_stack([rng.normal((26, 24), 1.5, (5, 2)), np.linspace(6, 87, 5)])
    trunk = Tube.through(course, radii=rng.uniform(0.92, 1.08) * np.array([4, 7]))
    back, sides, front = (rng.uniform((0.15, 0.36, 0.63), (0.23, 0.44, 0.71)) * len(trunk.points)).astype(int)
    tubes = [replace(trunk, labels=1 + np.digitize(np.arange(len(trunk.points)), [sides, front]))]
    for (label, heading), at in zip(_HEADINGS.items(), (sides, sides, front, back), strict=True):
        tubes += _branch(trunk.points[at], trunk.radii[at], heading + rng.normal(0, 0.15, 3), label, rng)
    labels = draw(tubes, _SHAPE, (1, 1, 1), roughness=0.3, seed=seed, overlap="first")

    contrast, background = (
        ndimage.gaussian_filter(rng.standard_normal(_SHAPE), 8, mode="wrap") for _ in range(2)
    )
    image = ndimage.gaussian_filter((labels > 0).astype(float), 0.6) * np.exp(
        0.15 * contrast / contrast.std()
    )
    image += 0.15 * background / background.std() + rng.normal(0, noise, _SHAPE)
    return image.astype(np.float32), Phantom(labels, (1.0, 1.0, 1.0), tubes)


def _branch(
    origin: np.ndarray, trunk_radius: float, heading: np.ndarray, label: int, rng: np.random.Generator
) -> list[Tube]:
    heading = heading / np.linalg.norm(heading)
    across = rng.normal(size=3)
    fork = origin + (trunk_radius + rng.uniform(5, 8)) * heading
    tubes = [Tube.through([origin, fork], (rng.uniform(2.0, 2.6), 1.5), label)]
    for side in (-1, 1):
        bend = fork + rng.uniform(4, 5) * turned(heading, side * rng.uniform(25, 40), across)
        tip = bend + rng.uniform(5, 8) * turned(heading, side * rng.uniform(45, 70), across)
        tubes.append(Tube.through([fork, bend, tip], (1.5, 1), label))
    return tubes
