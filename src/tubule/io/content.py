"""What every format's writer takes."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from tubule._kernels.runs import paint
from tubule.foreground import Foreground
from tubule.io.streams import CHUNK_BYTES
from tubule.volume import Grid


@dataclass(frozen=True, eq=False)
class Content:
    """Labels or one channel of intensities, with the grid and class names to store.

    With `transposed`, the axes of `values` are the grid's in reverse. `colours` are CSS colours that stand in
    for Tubule's own. With a `denominator`, a foreground holds no classes, but parts of that number.
    """

    values: Foreground | np.ndarray
    grid: Grid
    names: Mapping[int, str] = field(default_factory=dict)
    transposed: bool = False
    colours: Mapping[int, str] = field(default_factory=dict)
    denominator: int | None = None

    @property
    def classes(self) -> list[int]:
        """The classes that occur or have a name, ascending. Intensities have none."""
        if isinstance(self.values, np.ndarray) or self.denominator:
            return []
        return sorted({*self.names, *self.values.classes.tolist()} - {0})

    @property
    def dtype(self) -> np.dtype:
        """The little-endian type to store: for labels, the smallest that holds them."""
        if isinstance(self.values, np.ndarray):
            return np.dtype("u1") if self.values.dtype == bool else self.values.dtype.newbyteorder("<")
        if self.denominator:
            return np.dtype("<f4")
        return np.min_scalar_type(self.values.values.max(initial=0)).newbyteorder("<")

    def slabs(self, *, reverse: bool = False) -> Iterator[np.ndarray]:
        """Yield contiguous blocks of whole planes. With `reverse`, the grid's first axis runs fastest."""
        turn = reverse != self.transposed
        if isinstance(self.values, np.ndarray):
            array = self.values.T if turn else self.values
            for plane in array.reshape(-1, *array.shape[-2:]):
                yield np.ascontiguousarray(plane, self.dtype)[None]
            return
        foreground = self.values.transposed() if turn else self.values
        planes, *plane_shape = foreground.shape3
        dtype = self.dtype
        values = foreground.values / self.denominator if self.denominator else foreground.values
        step = max(CHUNK_BYTES // dtype.itemsize // math.prod(plane_shape), 1)
        starts = range(0, planes, step)
        edges = np.searchsorted(foreground.runs[:, 0], [*starts, planes])
        for start, low, high in zip(starts, edges, edges[1:], strict=False):
            slab = np.zeros((min(step, planes - start), *plane_shape), dtype)
            runs = foreground.runs[low:high].copy()
            runs[:, 0] -= start
            paint(runs, values[low:high], slab)
            yield slab
