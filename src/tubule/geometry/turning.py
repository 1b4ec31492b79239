"""Swap and flip axes, which changes how a volume is stored and not where it lies."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry.conventions import LPS_TO_RAS
from tubule.volume import Grid, Image, Volume

Spatial = TypeVar("Spatial", bound=Volume | Image | Grid | Foreground | np.ndarray)


@dataclass(frozen=True)
class Reorientation:
    """A change of storage order: new axis `n` is old axis `axes[n]`, reversed if `n` is in `flips`."""

    axes: tuple[int, ...]
    flips: tuple[int, ...] = ()

    @classmethod
    def to_lps(cls, grid: Grid) -> "Reorientation":
        """Return the change after which the axes run most nearly left, posterior and superior."""
        if not grid.has_orientation:
            return cls(tuple(range(len(grid.shape))))
        world, forward = nearest_axes((LPS_TO_RAS @ grid.affine)[:3, : len(grid.shape)])
        axes = tuple(np.argsort(world).tolist())
        return cls(axes, tuple(new for new, old in enumerate(axes) if not forward[old]))

    @property
    def inverse(self) -> "Reorientation":
        """The change that undoes this one."""
        return Reorientation(
            tuple(np.argsort(self.axes).tolist()), tuple(self.axes[new] for new in self.flips)
        )

    def apply(self, item: Spatial) -> Spatial:
        """Reorient a volume, image, grid or foreground, or the last axes of an array."""
        return item if not self.flips and list(self.axes) == sorted(self.axes) else self._changed(item)

    def _changed(self, item: Any) -> Any:
        if isinstance(item, Volume):
            return Volume(self._changed(item.foreground), self._changed(item.grid), item.names)
        if isinstance(item, Image):
            return Image(self._changed(item.array), self._changed(item.grid))
        if isinstance(item, Foreground):
            turned = item.transposed(self.axes)
            return turned.flipped(self.flips) if self.flips else turned
        if isinstance(item, Grid):
            shape = tuple(item.shape[axis] for axis in self.axes)
            affine = item.affine[:, [*self.axes, *range(len(shape), 4)]]
            for axis in self.flips:
                affine[:, 3] += affine[:, axis] * (shape[axis] - 1)
                affine[:, axis] *= -1
            return replace(item, shape=shape, affine=affine, header=None)
        leading = item.ndim - len(self.axes)
        turned = item.transpose(*range(leading), *(leading + axis for axis in self.axes))
        return np.flip(turned, tuple(leading + axis for axis in self.flips))


def to_lps(item: Spatial) -> Spatial:
    """Store a volume, image or grid in LPS order. One without an orientation stays as it is."""
    return Reorientation.to_lps(getattr(item, "grid", item)).apply(item)  # type: ignore[arg-type]


def axis_codes(grid: Grid) -> str | None:
    """Return the direction in which each array axis runs, such as "LPS"; None if the file does not say."""
    if not grid.has_orientation:
        return None
    world, forward = nearest_axes(grid.affine[:3, : len(grid.shape)])
    return "".join(("LR", "PA", "IS")[axis][up] for axis, up in zip(world, forward, strict=True))


def checked_codes(codes: str) -> str:
    """Return axis codes that a user gave, in capitals.

    >>> checked_codes("lps")
    'LPS'
    """
    letters = codes.strip().upper()
    counts = [letters.count(one) + letters.count(other) for one, other in ("LR", "PA", "IS")]
    if max(counts) > 1 or sum(counts) != len(letters) or len(letters) < 2:
        raise InputError(
            f"the orientation is {codes!r}, but must give the direction in which each array axis runs: one of "
            "L or R, one of P or A and one of I or S, such as LPS or RAS."
        )
    return letters


def nearest_axes(columns: np.ndarray) -> tuple[tuple[int, ...], list[bool]]:
    """Give each column a different row, along which it mostly runs; say whether it runs forward."""
    weights = np.abs(columns) / np.maximum(np.linalg.norm(columns, axis=0), 1e-300)
    each = np.arange(columns.shape[1])
    best = max(
        itertools.permutations(range(len(columns)), len(each)), key=lambda rows: weights[rows, each].sum()
    )
    return best, (columns[best, each] > 0).tolist()
