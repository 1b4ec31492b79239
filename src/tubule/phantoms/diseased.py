"""Vessels with one known lesion, in any pose and with side branches at and beside it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

import numpy as np
from scipy.spatial import KDTree

from tubule.errors import check_choice
from tubule.phantoms.tubes import turned

Kind = Literal["healthy", "stenosis", "fusiform", "saccular", "occlusion"]
KINDS: tuple[Kind, ...] = get_args(Kind)

_STEPS = 12
"""Samples of an axis to the main vessel's radius."""

_CLEARANCE = 0.4
"""Side branches keep this many of the main vessel's radii away from each other, and from it once they have left."""


@dataclass(frozen=True, eq=False)
class DiseasedVessel:
    """A label map with what is true of it. Sizes are in mm, and voxel `v` lies at `v * spacing`.

    Attributes
    ----------
    labels, spacing
        The main vessel is class 1.
    kind : str
    length : float
        Of the main vessel's axis: to the centre of a round end, and across an occlusion.
    place : (ndim,) float
        The middle of the lesion on that axis.
    reference : float
        The healthy equivalent diameter there.
    diameter : float
        A stenosis's least equivalent diameter, or an aneurysm's greatest width across the vessel. Else NaN.
    """

    labels: np.ndarray
    spacing: tuple[float, ...]
    kind: Kind
    length: float
    place: np.ndarray
    reference: float
    diameter: float

    @property
    def percent(self) -> float:
        """By how much `diameter` is below or above the reference."""
        return float(100 * abs(self.diameter / self.reference - 1))


class _Sweep(NamedTuple):
    """An oval swept along (M, ndim) points. Its (M, ndim, ndim) `ways` point along, and then along its axes.

    `radii` and `shifts` are (M, ndim - 1): its half axes, and where its centre lies. `is_round` is for each end.
    """

    points: np.ndarray
    ways: np.ndarray
    radii: np.ndarray
    shifts: np.ndarray
    is_round: tuple[bool, bool]

    @property
    def centres(self) -> np.ndarray:
        return self.points + np.einsum("ij,ijk->ik", self.shifts, self.ways[:, 1:])

    @property
    def reaches(self) -> np.ndarray:
        return self.radii.max(axis=1)


def diseased_vessel(
    kind: Kind, *, radius: float = 3.0, spacing: Sequence[float] = (0.5, 0.5, 0.6), seed: int = 0
) -> DiseasedVessel:
    """Draw a curved, tapering vessel with one lesion and up to four side branches, in 2D or 3D.

    The seed decides all else: pose, flat or round ends, whether the branches have classes of their own, their sizes
    and angles, the step down after each, and whether the lesion is eccentric or oval.

    Parameters
    ----------
    kind : {"healthy", "stenosis", "fusiform", "saccular", "occlusion"}
        A stenosis takes 50 to 75% of the diameter. An aneurysm adds 50 to 180% to the width.
    radius : float
        The healthy radius in the vessel's middle, in mm.
    spacing : (ndim,) sequence of float
        Voxel size in mm.
    seed : int

    Examples
    --------
    >>> vessel = diseased_vessel("stenosis", spacing=(0.5, 0.5), seed=1)
    >>> 50 <= vessel.percent <= 75
    True
    """
    check_choice("kind", kind, KINDS)
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    ndim = len(spacing)
    count = round(rng.uniform(20, 30) * _STEPS)
    along = np.arange(count) / _STEPS
    middle = round(count * rng.uniform(0.38, 0.62))
    points, ways = _winding(rng, np.linalg.qr(rng.normal(size=(ndim, ndim)))[0], count, rng.uniform(0, 0.1))
    half = {"stenosis": rng.uniform(1.3, 4), "fusiform": rng.uniform(3, 6)}.get(kind, rng.uniform(1, 3))
    nearby = rng.choice([0, -half, half, rng.uniform(-half, half)]) * _STEPS
    sites = [middle + round(nearby), *rng.integers(3 * _STEPS, count - 4 * _STEPS, 3)][
        : rng.choice([0, 1, 1, 2, 2, 3, 4])
    ]
    shares = rng.uniform(0.2, 0.75, len(sites))

    healthy = 1 - rng.uniform(0, 0.4) * (along - along[middle]) / along[-1]
    obeys_murray = rng.random() < 0.5
    for site, share in zip(sites, shares, strict=True) if obeys_murray else ():
        healthy *= 1 + (np.cbrt(1 - share**3) - 1) * np.clip((along - along[site]) / 1.5 + 0.5, 0, 1)
    healthy /= healthy[middle]
    radii, shifts = _lesion(rng, kind, healthy, (along - along[middle]) / half, ndim)
    main = _Sweep(points, ways, radii, shifts, (rng.random() < 0.6,) * 2)
    own, diameter = [main], np.nan
    if kind == "stenosis":
        diameter = 2 * radii.prod(axis=1).min() ** (1 / (ndim - 1))
    elif kind == "fusiform":
        diameter = 2 * radii.max()
    elif kind == "saccular":
        size = rng.uniform(0.8, 1.7)
        height = 1 + size * rng.uniform(0.25, 0.75)
        centre = points[[middle]] + height * turned(ways[middle, 0], 90, rng.normal(size=ndim))
        own.append(
            _Sweep(centre, ways[[middle]], np.full((1, ndim - 1), size), shifts[[middle]], (True, True))
        )
        diameter = 1 + height + size

    sides: list[_Sweep] = []
    for site, share in zip(sites, shares, strict=True):
        if radii[site].min() >= (healthy[site] / 2 if kind == "occlusion" else 0):
            sides += _side_branch(rng, own, sides, site, share * healthy[site])
    labels, corner = _drawn(rng, own, sides, np.array(spacing) / radius)
    place = (points[middle] - corner) * radius
    return DiseasedVessel(
        labels, tuple(spacing), kind, along[-1] * radius, place, 2 * radius, diameter * radius
    )


def _winding(
    rng: np.random.Generator, ways: np.ndarray, count: int, curvature: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return points from the origin on, in main radii, and directions that do not twist along them."""
    phases = (
        rng.uniform(0, 2 * np.pi, len(ways) - 1)
        + np.outer(np.arange(count), rng.uniform(0, 0.3, len(ways) - 1)) / _STEPS
    )
    frames = [ways]
    for bend in np.cos(phases[1:]) * curvature / _STEPS:
        last = frames[-1]
        moved = np.vstack([last[0] + bend @ last[1:], last[1:] - np.outer(bend, last[0])])
        frames.append(moved / np.linalg.norm(moved, axis=1, keepdims=True))
    all_ways = np.array(frames)
    return (all_ways[:, 0].cumsum(axis=0) - ways[0]) / _STEPS, all_ways


def _lesion(
    rng: np.random.Generator, kind: Kind, healthy: np.ndarray, offsets: np.ndarray, ndim: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return the half axes and shifts of a vessel whose lesion lies at `offsets` from -1 to 1."""
    plateau = rng.choice([0, 0, rng.uniform(0.1, 0.5)])
    bump = np.cos(np.pi / 2 * np.clip((abs(offsets) - plateau) / (1 - plateau), 0, 1)) ** 2
    if not plateau and rng.random() < 0.5:
        bump = np.exp(-0.5 * (offsets / 0.42) ** 2)
    peak, oval = np.ones((2, ndim - 1))
    if kind in ("stenosis", "fusiform"):
        peak *= 1 - rng.uniform(0.5, 0.75) if kind == "stenosis" else rng.uniform(1.5, 2.6)
        if ndim == 3 and rng.random() < 0.4:
            oval = rng.uniform(1, 2 if kind == "stenosis" else 1.25) ** np.array([0.5, -0.5])
    radii = healthy[:, None] * (1 + bump[:, None] * (peak * oval - 1))
    if kind == "occlusion":
        radii *= np.clip((abs(offsets[:, None]) - 1) / rng.choice([0.01, 0.5, 1]), 0, 1) ** 0.5
    towards = rng.normal(size=ndim - 1)
    towards *= rng.choice([0, rng.uniform(0.3, 1)]) * (kind != "occlusion") / np.linalg.norm(towards)
    return radii, abs(radii - healthy[:, None]) * towards


def _side_branch(
    rng: np.random.Generator, own: list[_Sweep], others: list[_Sweep], site: int, radius: float
) -> list[_Sweep]:
    """Return a branch from the middle of the lumen, unless it touches another part in all directions tried."""
    main, ndim = own[0], int(own[0].points.shape[1])
    for _ in range(10):
        degrees = float(rng.choice([rng.uniform(30, 90), rng.uniform(30, 130)]))
        heading = turned(main.ways[site, 0], degrees, rng.standard_normal(ndim))
        frame = np.linalg.qr(np.column_stack([heading, rng.normal(size=(ndim, ndim - 1))]))[0].T
        exit_ = (
            1.5
            * (max(part.reaches.max() for part in own) + len(own) - 1 + radius)
            / np.sin(np.radians(degrees))
        )
        count = round((exit_ + rng.uniform(1, 5)) * _STEPS)
        points, ways = _winding(rng, frame * (frame[0] @ heading), count, rng.uniform(0, 0.06))
        radii = np.linspace(radius, radius * rng.uniform(0.75, 1), count)[:, None].repeat(ndim - 1, axis=1)
        # Where the lumen is narrower than the branch, its mouth is too.
        mouth = 0.9 * main.radii[site].min()
        radii = np.minimum(
            radii,
            mouth + np.arange(count)[:, None] / _STEPS * rng.uniform(0.3, 0.8) * np.sin(np.radians(degrees)),
        )
        side = _Sweep(points + main.centres[site], ways, radii, np.zeros_like(radii), (True, True))
        outside = round(exit_ * _STEPS)
        if all(_gap(side, outside, part) > _CLEARANCE for part in own) and all(
            _gap(side, _STEPS, other) > _CLEARANCE for other in others
        ):
            return [side]
    return []


def _gap(side: _Sweep, first: int, other: _Sweep) -> float:
    apart = np.linalg.norm(side.centres[first::3, None] - other.centres[::3], axis=2)
    return float((apart - side.reaches[first::3, None] - other.reaches[::3]).min())


def _drawn(
    rng: np.random.Generator, own: list[_Sweep], sides: list[_Sweep], sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the label map, and the place of its first voxel."""
    parts = [*sides, *own]
    low = np.min([(part.centres - part.reaches[:, None]).min(axis=0) for part in parts], axis=0)
    high = np.max([(part.centres + part.reaches[:, None]).max(axis=0) for part in parts], axis=0)
    low -= (2 + rng.random(len(sizes))) * sizes
    labels = np.zeros(np.ceil((high - low) / sizes + 3).astype(int), np.uint8)
    classes = np.arange(len(sides)) + 2 if rng.random() < 0.4 else np.ones(len(sides), int)
    for part, value in zip(parts, [*classes, *[1] * len(own)], strict=True):
        near = np.zeros(labels.shape, bool)
        for centre, reach in zip(part.centres[::3] - low, part.reaches[::3] + 0.5, strict=True):
            near[
                tuple(
                    map(
                        slice,
                        *np.ceil([(centre - reach) / sizes, (centre + reach) / sizes]).clip(0).astype(int),
                    )
                )
            ] = True
        voxels = np.argwhere(near)
        labels[tuple(voxels[_holds(part, voxels * sizes + low)].T)] = value
    return labels, low


def _holds(part: _Sweep, places: np.ndarray) -> np.ndarray:
    nearest = KDTree(part.points).query(places)[1]
    last = len(part.points) - 1
    local = np.einsum("ijk,ik->ij", part.ways[nearest], places - part.points[nearest])
    radii = np.maximum(part.radii[nearest], 1e-9)
    squared = np.square((local[:, 1:] - part.shifts[nearest]) / radii).sum(axis=1)
    for beyond, is_round in zip(
        ((nearest == 0) & (local[:, 0] < 0), (nearest == last) & (local[:, 0] > 0)),
        part.is_round,
        strict=True,
    ):
        squared[beyond] += np.square(local[beyond, 0] / radii[beyond].min(axis=1)) if is_round else np.inf
    return squared <= 1
