"""Carry a skeleton through spatial augmentation: resampling breaks a thin line, so its points are moved."""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from tubule.errors import InputError
from tubule.foreground import Foreground, as_points

_EXACT_IN_FLOAT32 = 2**24
"""Frameworks resample in float32, which holds whole numbers up to this."""


@dataclass(frozen=True, eq=False)
class Polylines:
    """A skeleton as points in array indices, and the straight lines that join them.

    Attributes
    ----------
    points : (N, ndim) array of int or float
    edges : (E, 2) array of int
        Rows of `points`.

    Examples
    --------
    >>> line = Polylines.from_mask([[1, 1, 0]])
    >>> line.mapped([[1, 0], [0, 3]]).draw((1, 5)).astype(int).tolist()
    [[1, 1, 1, 1, 0]]
    """

    points: np.ndarray
    edges: np.ndarray

    @classmethod
    def from_mask(cls, mask: ArrayLike) -> Self:
        """Take the non-zero voxels of a thin mask, and join those that touch."""
        return cls.from_voxels(_nonzero(np.asarray(mask)))

    @classmethod
    def from_voxels(cls, voxels: np.ndarray) -> Self:
        """Join the distinct (N, ndim) array indices that touch, through corners too."""
        ndim = voxels.shape[1]
        spans = voxels.max(axis=0, initial=0) - voxels.min(axis=0, initial=0) + 2
        strides = np.cumprod([1, *spans[:0:-1]], dtype=np.int64)[::-1]
        keys = voxels @ strides
        order = np.argsort(keys)
        steps = np.array([step for step in product((-1, 0, 1), repeat=ndim) if step > (0,) * ndim])
        wanted = (steps @ strides)[:, None] + keys[order]
        found = order[np.searchsorted(keys[order], wanted).clip(max=len(keys) - 1)]
        touching = keys[found] == wanted
        return cls(voxels, np.column_stack([order[np.nonzero(touching)[1]], found[touching]]))

    def moved(self, points: np.ndarray) -> Self:
        """Give every point a new position, as any smooth deformation does."""
        return type(self)(points, self.edges)

    def mapped(self, matrix: ArrayLike, offset: ArrayLike = 0) -> Self:
        """Move every point `p` to `matrix @ p + offset`."""
        return self.moved(self.points @ np.asarray(matrix, float).T + offset)

    def within(self, low: ArrayLike, high: ArrayLike) -> Self:
        """Keep the points with `low <= p < high`, and the lines that may pass through that box."""
        below, above = self.points < low, self.points >= high
        sides = np.packbits(np.hstack([below, above]), axis=1)[:, 0]
        edges = self.edges[sides[self.edges[:, 0]] & sides[self.edges[:, 1]] == 0]
        kept = sides == 0
        kept[edges] = True
        return type(self)(self.points[kept], (np.cumsum(kept) - 1)[edges])

    def rasterize(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the (M, ndim) indices of `draw`'s voxels. Some occur several times."""
        near = self.within(-0.5, np.subtract(shape, 0.5))
        # Not np.rint: rounding halves to even would turn a shift by half a voxel into a staircase.
        ends = np.floor(near.points + 0.5).astype(np.int64)
        starts, stops = ends[near.edges[:, 0]], ends[near.edges[:, 1]]
        steps = np.abs(stops - starts).max(axis=1)
        gaps = np.maximum(steps - 1, 0)
        line = np.repeat(np.arange(len(gaps)), gaps)
        position = np.arange(len(line)) - (np.cumsum(gaps) - gaps)[line] + 1
        between = starts[line] + (stops - starts)[line] * (position / steps[line])[:, None]
        voxels = np.concatenate([ends, np.floor(between + 0.5).astype(np.int64)])
        return voxels[((voxels >= 0) & (voxels < shape)).all(axis=1)]

    def draw(self, shape: tuple[int, ...]) -> np.ndarray:
        """Return the boolean mask of the rounded points and of unbroken lines between joined ones."""
        mask = np.zeros(shape, bool)
        mask[tuple(self.rasterize(shape).T)] = True
        return mask


class Markers:
    """Follow a thin skeleton through a transform that tells nothing but its result, such as an elastic one.

    The voxels on and next to the skeleton are numbered. Resampled like labels, the numbers show where each
    skeleton point went, even one whose own voxel was dropped. That holds up to a shrinking by 2.

    Attributes
    ----------
    array : int32 array like `mask`
        The map to transform, by nearest neighbour.

    Examples
    --------
    >>> line = np.zeros((9, 8), bool)
    >>> line[4] = True
    >>> markers = Markers(line)
    >>> int(line[1::2, 1::2].sum()), int(markers.redraw(markers.array[1::2, 1::2]).sum())
    (0, 4)
    """

    def __init__(self, mask: np.ndarray) -> None:
        self._mask = mask != 0
        self._points = _nonzero(self._mask)
        self._steps = np.array(list(product((-1, 0, 1), repeat=mask.ndim)))
        around = (self._points[:, None] + self._steps).reshape(-1, mask.ndim)
        inside = np.flatnonzero(((around >= 0) & (around < mask.shape)).all(axis=1))
        marked, marker = np.unique(np.ravel_multi_index(around[inside].T, mask.shape), return_inverse=True)
        if len(marked) >= _EXACT_IN_FLOAT32:
            raise InputError(
                f"A skeleton of {len(self._points):,} voxels is too large to carry. Crop it first."
            )
        self.array = np.zeros(mask.shape, np.int32)
        self.array.flat[marked] = np.arange(1, len(marked) + 1)
        self._point_at = np.full((len(marked) + 1, len(self._steps)), -1, np.int32)
        point, step = np.divmod(inside, len(self._steps))
        self._point_at[marker + 1, step] = point

    def redraw(self, transformed: np.ndarray) -> np.ndarray:
        """Return the thin, unbroken skeleton on the grid of the transformed `array`, as a boolean mask."""
        if np.array_equal(transformed, self.array):
            return self._mask
        voxels = _nonzero(transformed)
        numbers = transformed[tuple(voxels.T)]
        if ((numbers % 1 != 0) | (numbers < 0) | (numbers >= len(self._point_at))).any():
            raise InputError(
                "A transform changed the skeleton's values. Resample it by nearest neighbour, pad it with 0, "
                "and keep intensity transforms off it."
            )
        if not len(voxels):
            return np.zeros(transformed.shape, bool)
        return self._lines(voxels, self._point_at[numbers.astype(np.intp)], transformed.shape).draw(
            transformed.shape
        )

    def _lines(self, voxels: np.ndarray, point_at: np.ndarray, shape: tuple[int, ...]) -> Polylines:
        # A sighting is a voxel that came from next to a point. Padding by reflection shows a point in
        # several places, so each connected group of its sightings is a copy of its own.
        voxel, step = np.nonzero(point_at >= 0)
        point = point_at[voxel, step]
        order = np.argsort(point, kind="stable")
        voxel, step, point = voxel[order], step[order], point[order]
        count, copy = _connected_groups(point, voxels[voxel])
        origins = np.empty((count, len(shape)), np.int64)
        origins[copy] = self._points[point]

        errors = np.abs(self._steps).sum(axis=1)[step]
        least = np.full(count, len(shape))
        np.minimum.at(least, copy, errors)
        best = errors == least[copy]
        votes = _matrix(copy[best], voxel[best], count, len(voxels))
        positions = (votes @ voxels) / votes.sum(axis=1)[:, None]
        # A point that is seen only from one side, and on a face, lies beyond that face.
        last = np.subtract(shape, 1)
        on_face = (((positions == 0) | (positions == last)) & (last > 0)).any(axis=1)
        one_sided = (_matrix(copy[best], step[best], count, len(self._steps)) @ self._steps).any(axis=1)
        kept = ~(on_face & one_sided)

        seen = _matrix(copy, voxel, count, len(voxels))[kept]
        touching = Polylines.from_voxels(voxels).edges
        neighbours = _matrix(touching[:, 0], touching[:, 1], len(voxels), len(voxels))
        near = seen @ (seen + seen @ neighbours).T
        pairs = np.column_stack(sparse.triu(near + near.T, 1).nonzero())
        gaps = np.abs(np.subtract(*origins[kept][pairs.T])).max(axis=1)
        return Polylines(positions[kept], pairs[gaps == 1])


def _connected_groups(owners: np.ndarray, voxels: np.ndarray) -> tuple[int, np.ndarray]:
    """Number the connected components of each owner's voxels. Rows are sorted by owner, then in C order."""
    # Stacking the owners along the first axis, a plane apart, lets one labelling serve them all.
    stacked = as_points(voxels)
    first = np.diff(owners, prepend=-1) > 0
    stacked[:, 0] = np.where(first, 2, np.diff(stacked[:, 0], prepend=0).clip(max=2)).cumsum()
    stacked[:, 1] -= np.minimum.reduceat(stacked[:, 1], np.flatnonzero(first))[first.cumsum() - 1]
    stack = Foreground.from_voxels(stacked, 1, (stacked.max(axis=0) + 1).tolist())
    count, of_run = stack.components()
    return count, np.repeat(of_run, stack.lengths)


def _nonzero(array: np.ndarray) -> np.ndarray:
    return np.column_stack(np.unravel_index(np.flatnonzero(array != 0), array.shape))


def _matrix(rows: np.ndarray, columns: np.ndarray, height: int, width: int) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows), np.int32), (rows, columns)), (height, width))
