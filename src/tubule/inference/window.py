"""The sliding window. It moves along the first axis, and holds only the planes that tiles still touch."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from tubule.inference.resizing import ResampledImage
from tubule.inference.tile_network import TileNetwork
from tubule.inference.tiling import TileAxis, matters, outer

Tile = tuple[int, ...]
"""A tile's number along each axis."""

_PLANES_PER_READ = 32
_MOST_OUTPUTS_IN_FLOAT32 = 16
"""More are summed in bfloat16, to halve the memory. float16 lacks the range for the weights at a tile's corners."""


@dataclass(frozen=True)
class Placement:
    """Where the network runs, where its outputs are blended, and how many voxels it gets at once."""

    network: torch.device
    blend: torch.device
    batch_voxels: int


class Window:
    """The weighted sums of the network's outputs over some planes of its grid, padded to hold a tile.

    Attributes
    ----------
    margins : list of int
        The padding before the image along each axis.
    first : int
        The plane that the arrays start with.
    sums, weights : (planes, rows, columns, outputs) and (planes, rows, columns) tensors
    unsure : (planes, rows, columns) bool array
        Where any tile saw something other than background; without `doubts`, a hint of a label.
    """

    def __init__(
        self,
        image: ResampledImage,
        network: TileNetwork,
        *,
        step: float,
        every_tile: bool,
        doubts: bool,
        half: torch.dtype | None,
        placement: Placement,
    ) -> None:
        self._image, self._network, self._half, self._placement = image, network, half, placement
        self._doubts = doubts
        shape = list(map(max, image.shape, network.patch))
        self.margins = [(padded - size) // 2 for padded, size in zip(shape, image.shape, strict=True)]
        self._axes = [TileAxis(size, side, step) for size, side in zip(shape, network.patch, strict=True)]
        self._cover = [range(len(axis.starts)) if every_tile else axis.cover for axis in self._axes]
        self.tiles = math.prod(len(axis.starts) for axis in self._axes)
        starts = self._axes[0].starts
        lead = max(starts[self._covering_layer(layer)] - start for layer, start in enumerate(starts))
        size = (min(shape[0], 1 + lead + network.patch[0]), *shape[1:])
        self.first = self._read = 0
        wide = half == torch.bfloat16 and network.weight.shape[1] > _MOST_OUTPUTS_IN_FLOAT32
        kind = torch.bfloat16 if wide else torch.float32
        device = placement.blend
        self._inputs = torch.zeros((*size, image.channels), device=device)
        self.sums = torch.zeros((*size, network.weight.shape[1]), dtype=kind, device=device)
        self.weights = torch.zeros(size, device=device)
        self.unsure, self._hints = np.zeros((2, *size), bool)
        gaussian = torch.from_numpy(outer([axis.weight for axis in self._axes])).to(device, kind)
        self._gaussian = gaussian.float()
        self._gaussians = gaussian[..., None]
        if (
            self.sums.shape[-1] <= _MOST_OUTPUTS_IN_FLOAT32
        ):  # torch is slow to broadcast along so short an axis.
            self._gaussians = self._gaussians.expand(*network.patch, self.sums.shape[-1]).contiguous()

    def sweep(self, advance: Callable[[], None]) -> Iterator[int]:
        """Run the tiles, a layer at a time. Yield the plane before which the sums are then complete.

        Tiles that cover the image come first. The others run only where they can change a label.
        """
        along, covered = self._axes[0], -1
        in_layer = list(itertools.product(*(range(len(axis.starts)) for axis in self._axes[1:])))
        in_cover = list(itertools.product(*self._cover[1:]))
        for layer, start in enumerate(along.starts):
            self._slide_to(start - 1)  # Interpolation still needs the last complete plane.
            if covered < layer:
                covered = self._covering_layer(layer)
                self._read_to(along.span(covered).stop)
                self._run([(covered, *tile) for tile in in_cover], advance)
            waiting = {(layer, *tile) for tile in in_layer}
            if covered == layer:
                waiting -= {(layer, *tile) for tile in in_cover}
            while due := [tile for tile in sorted(waiting) if self._matters(tile)]:
                self._run(due, advance)
                waiting.difference_update(due)
            for _ in waiting:
                advance()
            yield along.starts[layer + 1] if layer + 1 < len(along.starts) else along.span(layer).stop

    def _covering_layer(self, layer: int) -> int:
        return next(number for number in self._cover[0] if number >= layer)

    def _matters(self, tile: Tile) -> bool:
        return matters(self._axes, tile, self._hints[self._box(tile)])

    def _box(self, tile: Tile) -> tuple[slice, ...]:
        planes, *others = (axis.span(number) for axis, number in zip(self._axes, tile, strict=True))
        return slice(planes.start - self.first, planes.stop - self.first), *others

    def _slide_to(self, first: int) -> None:
        if (shift := first - self.first) <= 0:
            return
        kept = self._read - first
        masks = map(torch.from_numpy, (self.unsure, self._hints))
        for array in (self._inputs, self.sums, self.weights, *masks):
            for start in range(0, kept, shift):  # Pieces that do not overlap their source.
                stop = min(start + shift, kept)
                array[start:stop] = array[start + shift : stop + shift]
            array[kept : kept + shift] = 0
        self.first = first

    def _read_to(self, stop: int) -> None:
        margin, (depth, *sizes) = self.margins[0], self._image.shape
        rows, columns = (slice(low, low + size) for low, size in zip(self.margins[1:], sizes, strict=True))
        last = min(stop - margin, depth)
        offset = margin - self.first
        for start in range(max(self._read - margin, 0), last, _PLANES_PER_READ):
            slab = self._image.planes(slice(start, min(start + _PLANES_PER_READ, last)), self._inputs.device)
            self._inputs[start + offset : start + offset + slab.shape[1], rows, columns] = slab.movedim(0, -1)
        self._read = stop

    def _run(self, tiles: list[Tile], advance: Callable[[], None]) -> None:
        count = max(1, self._placement.batch_voxels // self._gaussian.numel())
        for first in range(0, len(tiles), count):
            self._run_batch([self._box(tile) for tile in tiles[first : first + count]], advance)

    def _run_batch(self, boxes: list[tuple[slice, ...]], advance: Callable[[], None]) -> None:
        device = self._placement.network
        inputs = torch.stack([self._inputs[box] for box in boxes]).movedim(-1, 1).to(device)
        with torch.autocast(device.type, self._half, enabled=self._half is not None):
            outputs = self._network.forward(inputs).movedim(1, -1)
        for box, output in zip(boxes, outputs, strict=True):
            marks = self._network.marks(output.flatten(end_dim=-2), doubts=self._doubts)
            unsure, hints = (mask.view(self._network.patch).cpu().numpy() for mask in marks)
            self.sums[box].addcmul_(output.to(self.sums), self._gaussians)
            self.weights[box].add_(self._gaussian)
            self.unsure[box] |= unsure
            self._hints[box] |= hints
            advance()
