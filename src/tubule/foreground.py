"""The compact form of a label map that reading, planning, skeletons and metrics share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from tubule._kernels import runs as run_kernels
from tubule._kernels.components import label_runs
from tubule._kernels.distance import distance_to_background
from tubule._kernels.lazy import lazy
from tubule._kernels.neighbours import link
from tubule.checks import as_classes
from tubule.errors import InputError

MAX_FOREGROUND = 2**31 - 2
"""Foreground voxels are numbered in 32 bits. The volume around them may be far larger."""

_RUNS_PER_BATCH = 1 << 16


@dataclass(frozen=True, eq=False)
class Foreground:
    """The non-zero voxels of a 2D or 3D label map, as runs along its last axis.

    Time and memory follow the foreground, not the volume. Voxels are numbered in C order whatever the
    layout of their source, so nothing computed from them depends on it. Tables always have three axes:
    a 2D map is the single plane `i = 0`. Derived tables are built on first use.

    Attributes
    ----------
    shape : tuple of int
        Shape of the dense map.
    runs : (R, 4) int32
        Rows `(i, j, start, stop)` in C order, each a longest stretch `[i, j, start:stop]` of one class.
    values : (R,) int64
        The class of each run.

    Examples
    --------
    >>> Foreground.from_array([[0, 7, 7], [2, 0, 0]]).runs.tolist()
    [[0, 0, 1, 3], [0, 1, 0, 1]]
    """

    shape: tuple[int, ...]
    runs: np.ndarray
    values: np.ndarray

    @classmethod
    def from_array(cls, labels: ArrayLike) -> "Foreground":
        """Scan a dense array once, in its memory order."""
        array = np.asarray(labels)
        if array.ndim not in (2, 3):
            raise InputError(f"labels have shape {array.shape}, but must be 2D or 3D. Drop any channel axis.")
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise InputError(f"labels have type {array.dtype}, but must be integers or booleans.")
        slowest_first = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
        if array.flags.c_contiguous:
            slowest_first.sort()
        stored = array.transpose(slowest_first)
        # A strided view is copied a slab at a time, never whole.
        slabs = [stored] if stored.flags.c_contiguous else np.array_split(stored, 1 + stored.nbytes // 2**22)
        return cls.from_chunks(slabs, stored.shape).transposed(np.argsort(slowest_first).tolist())

    @classmethod
    def from_chunks(
        cls,
        chunks: Iterable[np.ndarray],
        shape: Sequence[int],
        *,
        decode: Callable[[np.ndarray], np.ndarray] = as_classes,
    ) -> "Foreground":
        """Scan consecutive pieces, of any length, of a C-ordered volume that need never be whole.

        A chunk may be overwritten once the next is asked for. `decode` turns the stored non-zero values,
        of any type and byte order, into int64 classes.
        """
        runs = [np.empty((0, 4), np.int32)]
        values = [np.empty(0, np.int64)]
        count = 0
        for batch, stored in _scan(chunks, shape[-2], shape[-1]):
            count += int((batch[:, 3] - batch[:, 2]).sum(dtype=np.int64))
            if count > MAX_FOREGROUND:
                raise InputError(f"labels have more than {MAX_FOREGROUND:,} foreground voxels, the limit.")
            runs.append(batch.copy())
            values.append(decode(stored))
        return cls(
            tuple(map(int, shape)), *run_kernels.coalesce(np.concatenate(runs), np.concatenate(values))
        )

    @classmethod
    def from_voxels(cls, voxels: np.ndarray, labels: ArrayLike, shape: Sequence[int]) -> "Foreground":
        """Collect distinct array indices, given in any order, with their classes."""
        points = as_points(voxels)
        runs = np.column_stack([points, points[:, 2] + 1])
        return cls._sorted(tuple(shape), runs, np.broadcast_to(labels, len(runs)).astype(np.int64))

    @classmethod
    def _sorted(cls, shape: tuple[int, ...], runs: np.ndarray, values: np.ndarray) -> "Foreground":
        start = (runs[:, 0].astype(np.int64) * shape[-2] + runs[:, 1]) * shape[-1] + runs[:, 2]
        order = np.argsort(start, kind="stable")
        return cls(shape, *run_kernels.coalesce(runs.take(order, axis=0), values[order]))

    @property
    def ndim(self) -> int:
        """2 or 3."""
        return len(self.shape)

    @property
    def shape3(self) -> tuple[int, ...]:
        """The shape on the three axes of the tables."""
        return (1, *self.shape)[-3:]

    @property
    def count(self) -> int:
        """Number of foreground voxels."""
        return int(self.offsets[-1])

    @lazy
    def lengths(self) -> np.ndarray:
        """(R,) voxels in each run."""
        return self.runs[:, 3] - self.runs[:, 2]

    @lazy
    def offsets(self) -> np.ndarray:
        """(R + 1,) number of each run's first voxel, then the count."""
        offsets = np.zeros(len(self.runs) + 1, np.int32)
        np.cumsum(self.lengths, dtype=np.int32, out=offsets[1:])
        return offsets

    @lazy
    def classes(self) -> np.ndarray:
        """The classes that occur, ascending."""
        return np.unique(self.values[np.flatnonzero(np.diff(self.values, prepend=0))])

    @lazy
    def box(self) -> np.ndarray:
        """(2, 3) bounding box: its low corner and its exclusive high corner."""
        return run_kernels.bounds(self.runs)

    @lazy
    def rows(self) -> np.ndarray:
        """First run of each row; see `_kernels.runs.row_of`."""
        return run_kernels.index_rows(self.runs, self.box)

    @lazy
    def voxels(self) -> np.ndarray:
        """(N, 3) int32 indices of the voxels."""
        return run_kernels.expand(self.runs, self.count)

    @lazy
    def labels(self) -> np.ndarray:
        """(N,) class of each voxel."""
        return np.repeat(self.values, self.lengths)

    @lazy
    def neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        """The tables `present` and `middle`; see `_kernels.neighbours`."""
        # NumPy, unlike numba, asks for huge pages, which makes a large table much cheaper to touch.
        present = np.empty(self.count, np.int32)
        middle = np.empty((self.count, 9), np.int32)
        link(self.voxels, self.rows, self.box, self.offsets, present, middle)
        return present, middle

    def components(self, *, by_class: bool = False, diagonal: bool = True) -> tuple[int, np.ndarray]:
        """Return the number of connected components and each run's, counted from 0 in C order.

        Voxels connect through corners (26 or 8 neighbours), or with `diagonal=False` through faces only.
        With `by_class`, only voxels of one class connect.
        """
        return label_runs(self.runs, self.values, self.rows, self.box, by_class, diagonal)

    def distances(
        self, spacing: Sequence[float], *, open_faces: bool = False, links: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each voxel's Euclidean distance to the nearest background voxel centre, as float32.

        Outside the array is background, unless `open_faces` is set: a map without background is then
        infinitely deep. `links` replaces `present`, so that a cleared face bit acts as a wall.
        """
        present, middle = self.neighbours
        return distance_to_background(
            self.voxels,
            present if links is None else links,
            middle,
            on_three_axes(spacing),
            np.array(self.shape3),
            np.array([open_faces or self.ndim == 2, open_faces, open_faces]),
        )

    def locate(self, voxels: np.ndarray) -> np.ndarray:
        """Return the voxel number at each row of indices, or -1 in the background or outside the array."""
        return run_kernels.locate(self.runs, self.rows, self.box, self.offsets, as_points(voxels))

    def relabelled(self, values: ArrayLike) -> "Foreground":
        """Give each run a new class. Runs of class 0 go, so a boolean per run selects a mask."""
        per_run = np.broadcast_to(values, len(self.runs)).astype(np.int64)
        return Foreground(self.shape, *run_kernels.coalesce(self.runs, per_run))

    def without(self, value: int | None) -> "Foreground":
        """Turn one class, such as that of unlabelled voxels, into background."""
        return self.relabelled(self.values * (self.values != value)) if value in self.classes else self

    def piece_counts(self) -> dict[int, int]:
        """Return the number of connected pieces of each class."""
        first_runs = np.unique(self.components(by_class=True)[1], return_index=True)[1]
        values, counts = np.unique(self.values[first_runs], return_counts=True)
        return dict(zip(values.tolist(), counts.tolist(), strict=True))

    def merged(self) -> "Foreground":
        """Return the binary mask `labels > 0`."""
        return self if (self.values == 1).all() else self.relabelled(1)

    def by_class(self) -> dict[int, "Foreground"]:
        """Split into one map for each class, ascending."""
        order = np.argsort(self.values, kind="stable")
        groups = np.split(order, np.searchsorted(self.values[order], self.classes[1:]))
        return {
            value: Foreground(self.shape, self.runs.take(group, axis=0), self.values[group])
            for value, group in zip(self.classes.tolist(), groups, strict=False)
        }

    def joined(self, other: "Foreground") -> "Foreground":
        """Return the union with a map of the same shape that shares no voxel with this one."""
        runs, values = np.concatenate([self.runs, other.runs]), np.concatenate([self.values, other.values])
        return self._sorted(self.shape, runs, values)

    def transposed(self, axes: Sequence[int] | None = None) -> "Foreground":
        """Permute the axes, as `numpy.transpose` does."""
        axes = range(self.ndim)[::-1] if axes is None else axes
        shape = tuple(self.shape[axis] for axis in axes)
        first, second, last = axes if self.ndim == 3 else (0, axes[0] + 1, axes[1] + 1)
        if last != 2:
            return Foreground(
                shape, *run_kernels.transpose(self.runs, self.values, self.box, first, second, last)
            )
        return self if first == 0 else self._sorted(shape, self.runs[:, [1, 0, 2, 3]], self.values)

    def flipped(self, axes: Iterable[int]) -> "Foreground":
        """Reverse the given axes, as `numpy.flip` does."""
        runs = self.runs.copy()
        for axis in axes:
            column = axis + 3 - self.ndim
            if column == 2:
                runs[:, 2:] = self.shape[axis] - runs[:, :1:-1]
            else:
                runs[:, column] = self.shape[axis] - 1 - runs[:, column]
        return self._sorted(self.shape, runs, self.values)

    def to_array(self, dtype: DTypeLike | None = None, order: Literal["C", "F"] = "C") -> np.ndarray:
        """Return the dense map, by default in the smallest unsigned type that holds its classes."""
        dtype = np.min_scalar_type(self.values.max(initial=0)) if dtype is None else dtype
        if order == "F":
            return self.transposed().to_array(dtype).T
        array = np.zeros(self.shape3, dtype)
        run_kernels.paint(self.runs, self.values, array)
        return array.reshape(self.shape)


def as_points(voxels: np.ndarray) -> np.ndarray:
    """Return (N, 2) or (N, 3) array indices as the (N, 3) int32 rows that kernels take."""
    points = np.zeros((len(voxels), 3), np.int32)
    points[:, 3 - voxels.shape[1] :] = voxels
    return points


def on_three_axes(spacing: Sequence[float]) -> np.ndarray:
    """Return a 2D or 3D spacing as the kernels take it."""
    return np.array([1.0, *spacing][-3:], float)


def _scan(chunks: Iterable[np.ndarray], rows: int, columns: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield batches of runs with their stored values, in buffers that the next batch overwrites."""
    runs = np.empty((_RUNS_PER_BATCH, 4), np.int32)
    buffer = np.empty(_RUNS_PER_BATCH, np.uint64)
    offset = 0
    for chunk in chunks:
        # Bit patterns are compared, so four kernels serve every type and byte order.
        items = np.ravel(chunk).view(f"u{chunk.itemsize}")
        items.flags.writeable = False
        values = buffer.view(items.dtype)
        position = 0
        while position < len(items):
            count, position = run_kernels.scan(items, position, offset, rows, columns, runs, values)
            if count:
                yield runs[:count], values[:count].view(chunk.dtype)
        offset += len(items)
