"""The one pass over a level's logits, and the one pass that writes their gradient.

Both exist as a kernel for float32 on a CPU, and in few torch operations for everything else. Backward takes
the softmax again, so the gradient is the only tensor of the logits' size that is ever made.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tubule.execution.threads import map_threads
from tubule.losses import _sums_kernel as kernel
from tubule.losses.target import Target

_TILE = 2**26
"""Logits that torch takes at a time."""
_PIECE = 2**18
"""Voxels that a kernel takes at a time. They do not depend on the threads, so neither do the sums."""
_LOGITS_PER_THREAD = 2**20
"""Fewer are summed sooner than a thread starts."""


class Sums(NamedTuple):
    """What the losses need to know of one level's logits. Ignored voxels count nowhere.

    Attributes
    ----------
    mass : (B, C)
        Each class's probability, summed over the patch.
    hits, sizes : (B, C, R)
        A class's probability summed over its own voxels, and their number. With a tube, R is 2: outside it
        and inside.
    logarithms : (1,) or (2,)
        The sum of the true class's log-probability; with weights, also the weighted one.
    foreground : (B, 1, ...), if `merged`
        `sigmoid(best foreground logit - background logit)`.
    on_skeleton : (2, B, C), if a skeleton is given
        Hits and sizes on it, for a log: no gradient flows through them.
    """

    mass: Tensor
    hits: Tensor
    sizes: Tensor
    logarithms: Tensor
    foreground: Tensor
    on_skeleton: Tensor


def working_type(logits: Tensor) -> torch.dtype:
    """Return the type that probabilities and their sums are taken in: at least float32."""
    return torch.float64 if logits.dtype == torch.float64 else torch.float32


def suits_kernels(tensor: Tensor) -> bool:
    """Tell whether compiled loops may stand in for torch's operations on these values."""
    return tensor.device.type == "cpu" and tensor.dtype != torch.float64 and not torch.compiler.is_compiling()


def take_sums(
    logits: Tensor,
    target: Target,
    *,
    tube: Tensor | None = None,
    weights: Tensor | None = None,
    skeleton: Tensor | None = None,
    merged: bool = False,
) -> Sums:
    """Sum over (B, C, ...) logits. The maps are (B, 1, ...), and at most one of `tube` and `weights` is given."""
    if logits.shape[1] == 1:  # A sigmoid is the softmax beside a logit of 0.
        logits = torch.cat([torch.zeros_like(logits), logits], 1)
    weights = None if weights is None else weights.detach().to(working_type(logits))
    maps = target.labels, target.ignored, tube, weights, skeleton
    if suits_kernels(logits):
        return Sums(*_SumsByKernel.apply(logits.float(), merged, *maps))
    return Sums(*_ByTorch.apply(logits, merged, *maps))


class _ByTorch(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, merged: bool, *maps: Any) -> tuple[Tensor | None, ...]:
        labels, ignored, tube, weights, skeleton = maps
        dtype, index = working_type(logits), labels.long()
        logs, masses = [], []
        for tile in _tiles(logits):
            log_probabilities = logits[tile].log_softmax(1, dtype)
            logs.append(log_probabilities.gather(1, index[tile]))
            masses.append(_clear(log_probabilities.exp_(), ignored, tile).flatten(2).sum(2))
        log_true = _clear(torch.cat(logs, 2) if len(logs) > 1 else logs[0], ignored)
        logarithms = log_true.sum().view(1)
        if weights is not None:
            logarithms = torch.cat([logarithms, _clear(log_true * weights, ignored).sum().view(1)])
        true = _clear(log_true.exp_(), ignored)
        counted = true.new_ones(()).expand(true.shape) if ignored is None else (~ignored).to(dtype)

        def by_class(bins: Tensor, sides: int) -> Tensor:
            # Adding along one axis first keeps float32 sums accurate, and a GPU's threads off one address.
            sums = true.new_zeros(2, len(true), sides * logits.shape[1], *true.shape[3:])
            sums[0].scatter_add_(1, bins[:, 0], true[:, 0])
            sums[1].scatter_add_(1, bins[:, 0], counted[:, 0])
            return sums.flatten(3).sum(3).view(2, len(true), -1, sides)

        # With a region each class has two bins, outside it and inside.
        bins, sides = (index, 1) if tube is None else (tube.add(index, alpha=2), 2)
        hits, sizes = by_class(bins, sides)
        on_skeleton = None
        if skeleton is not None:
            _, on_skeleton = by_class(skeleton.add(index, alpha=2), 2).unbind(3)
        foreground = None
        if merged:
            margin = logits[:, 1:].amax(1, keepdim=True).to(dtype) - logits[:, :1]
            foreground = _clear(margin.sigmoid_(), ignored)
        ctx.save_for_backward(logits, index, bins, ignored, weights, true, foreground)
        ctx.mark_non_differentiable(sizes)
        return sum(masses[1:], masses[0]), hits, sizes, logarithms, foreground, on_skeleton

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *by_sums: Tensor) -> tuple[Tensor | None, ...]:
        logits, index, bins, ignored, weights, true, foreground = ctx.saved_tensors
        by = Sums(*by_sums)
        by_true = by.hits.flatten(1).gather(1, bins.flatten(1)).view(true.shape)
        by_log_true = by.logarithms[0].addcmul(true, by_true)
        if weights is not None:
            by_log_true.addcmul_(weights, by.logarithms[1])
        by_margin = None
        if foreground is not None:
            by_margin = foreground.addcmul(foreground, foreground, value=-1).mul_(by.foreground)
        gradient = torch.empty_like(logits)
        for tile in _tiles(logits):
            probabilities = logits[tile].softmax(1, true.dtype)
            part = probabilities * by.mass.view(*by.mass.shape, *[1] * (logits.ndim - 2))
            part.addcmul_(probabilities, part.sum(1, keepdim=True).add_(by_log_true[tile]), value=-1)
            part.scatter_add_(1, index[tile], by_log_true[tile])
            if by_margin is not None:
                _add_margin(part, logits[tile], by_margin[tile])
            gradient[tile] = _clear(part, ignored, tile)
        return gradient, *[None] * 6


def _tiles(logits: Tensor) -> list[tuple[slice, ...]]:
    """Cut the patch's first axis."""
    length = logits.shape[2]
    step = length if torch.compiler.is_compiling() else max(_TILE * length // logits.numel(), 1)
    return [(slice(None), slice(None), slice(start, start + step)) for start in range(0, length, step)]


def _clear(values: Tensor, ignored: Tensor | None, tile: tuple[slice, ...] = ()) -> Tensor:
    return values if ignored is None else values.masked_fill_(ignored[tile], 0)


def _add_margin(gradient: Tensor, logits: Tensor, by_margin: Tensor) -> None:
    gradient[:, :1].sub_(by_margin)
    if logits.shape[1] == 2:
        gradient[:, 1:].add_(by_margin)
        return
    best = logits[:, 1:] == logits[:, 1:].amax(1, keepdim=True)  # Tied classes share the gradient.
    gradient[:, 1:].addcmul_(best, by_margin / best.sum(1, keepdim=True, dtype=by_margin.dtype))


class _SumsByKernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, merged: bool, *maps: Any) -> tuple[Tensor | None, ...]:
        labels, ignored, tube, weights, skeleton = maps
        marks = tube if weights is None else weights
        ctx.save_for_backward(logits, labels, ignored, marks)
        foreground = logits.new_empty(labels.shape) if merged else None
        arrays = _arrays(logits, labels, ignored, marks, skeleton, foreground)
        batch, classes = logits.shape[:2]
        pieces = np.array(_in_pieces(kernel.add_sums, arrays)).reshape(batch, -1, kernel.ROWS, classes)
        table = pieces.sum(1).astype(np.float32)
        hits = np.stack([table[:, kernel.HITS], table[:, kernel.MARKED_HITS]], 2)
        sizes = np.stack([table[:, kernel.SIZE], table[:, kernel.MARKED_SIZE]], 2)
        if tube is None:
            hits, sizes = hits.sum(2, keepdims=True), sizes.sum(2, keepdims=True)
        logarithms = table[:, _logarithm_rows(weighted=weights is not None), 0].sum(0)
        on_skeleton = None
        if skeleton is not None:
            on_skeleton = torch.from_numpy(np.stack([table[:, kernel.THIN_HITS], table[:, kernel.THIN_SIZE]]))
        counts = torch.from_numpy(sizes)
        ctx.mark_non_differentiable(counts)
        mass = torch.from_numpy(table[:, kernel.MASS])
        return mass, torch.from_numpy(hits), counts, torch.from_numpy(logarithms), foreground, on_skeleton

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *by_sums: Tensor) -> tuple[Tensor | None, ...]:
        by, (logits, *maps) = Sums(*by_sums), ctx.saved_tensors
        table = np.zeros((logits.shape[0], kernel.ROWS, logits.shape[1]), np.float32)
        table[:, kernel.MASS] = by.mass.numpy()
        # Without a tube there is one sum of hits, which stands for both rows.
        table[:, [kernel.HITS, kernel.MARKED_HITS]] = by.hits.numpy().transpose(0, 2, 1)
        table[:, _logarithm_rows(weighted=len(by.logarithms) == 2), 0] = by.logarithms.numpy()
        *arrays, _, by_foreground = _arrays(logits, *maps, None, by.foreground)
        gradient = np.empty_like(arrays[0])
        _in_pieces(kernel.write_gradient, [*arrays, table, by_foreground, gradient])
        return torch.from_numpy(gradient.reshape(logits.shape)), *[None] * 6


def _logarithm_rows(*, weighted: bool) -> list[int]:
    return [kernel.LOGARITHM, kernel.WEIGHTED_LOGARITHM] if weighted else [kernel.LOGARITHM]


def _arrays(logits: Tensor, *maps: Tensor | None) -> list[np.ndarray]:
    """Return the logits as (B, C, V), with the channels first or last as they lie, and the maps as (B, V).

    The maps are those that `add_sums` takes. One that is not given is empty, and has its usual type.
    """
    batch, channels = logits.shape[:2]
    flat = logits.numpy().reshape(batch, channels, -1)
    rows = [
        np.empty((batch, 0), usual) if given is None else given.numpy().ravel().reshape(batch, -1)
        for given, usual in zip(maps, (np.uint8, bool, bool, bool, np.float32), strict=True)
    ]
    return [flat if flat[0].flags.forc else np.ascontiguousarray(flat), *rows]


def _in_pieces(function: Callable[..., Any], arrays: list[np.ndarray]) -> list[Any]:
    """Call a kernel on each piece of each sample, on as many of torch's threads as repay their start."""
    batch, _, voxels = arrays[0].shape
    calls = [
        (*[array[sample] for array in arrays], first, min(first + _PIECE, voxels))
        for sample in range(batch)
        for first in range(0, voxels, _PIECE)
    ]
    threads = max(1, min(torch.get_num_threads(), arrays[0].size // _LOGITS_PER_THREAD))
    return list(map_threads(lambda arguments: function(*arguments), calls, threads))
