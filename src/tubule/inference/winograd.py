"""3 x 3 x 3 convolutions in float32 on a CPU, with an eighth of the multiplications. oneDNN has no such path."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.autograd.function import once_differentiable

from tubule.execution.threads import map_threads
from tubule.inference._lanes import WIDTH
from tubule.inference._winograd_kernel import (
    BLOCKS_AT_ONCE,
    OUTPUTS,
    POINTS,
    add_weight_gradient,
    convolve_blocks,
)

_LEAST_VOXELS = 2**11
"""On half as many, transforming the weights costs all that is saved."""
_ALONG_ONE_AXIS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_WEIGHT_TRANSFORM = torch.from_numpy(reduce(np.kron, [_ALONG_ONE_AXIS] * 3)).float()


def suits(layer: nn.Conv2d | nn.Conv3d, parts: Sequence[torch.Tensor]) -> bool:
    """Tell whether `convolve` can take a layer's place for these features, and is faster."""
    channels = [layer.out_channels, *(part.shape[1] for part in parts)]
    return (
        (layer.kernel_size, layer.stride, layer.padding) == ((3, 3, 3), (1, 1, 1), (1, 1, 1))
        and (layer.padding_mode, layer.groups, layer.dilation) == ("zeros", 1, (1, 1, 1))
        and all(count % WIDTH == 0 for count in channels)
        and parts[0][:, 0].numel() >= _LEAST_VOXELS
    )


def convolve(parts: Sequence[torch.Tensor], weight: torch.Tensor) -> torch.Tensor:
    """Convolve the channels of one or two tensors, padded with zeros. The result has its channels last."""
    first, second = _channels_last(parts)
    weights = _transformed(weight).numpy()
    # torch aligns an array, for which a freed one of equal size is too small, so its heap would keep growing.
    outputs = np.empty((*first.shape[:-1], len(weight)), np.float32)

    def convolve_span(span: tuple[int, int]) -> None:
        for tile, result in enumerate(outputs):
            convolve_blocks((first[tile], second[tile]), weights, result, *span)

    _over_blocks(convolve_span, first.shape[1:-1])
    return torch.from_numpy(outputs)


def for_training(network: nn.Module) -> None:
    """Have a network's convolutions take this path, forward and backward, whenever it applies.

    Its weights and their names stay as they are.
    """
    for layer in network.modules():
        if type(layer) is nn.Conv3d:
            layer.forward = partial(_forward, layer)  # type: ignore[method-assign]


def _forward(layer: nn.Conv3d, features: torch.Tensor) -> torch.Tensor:
    is_float32 = features.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    if features.is_cpu and is_float32 and suits(layer, [features]):
        return _Differentiable.apply(features, layer.weight, layer.bias)
    return nn.Conv3d.forward(layer, features)


class _Differentiable(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any, features: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
    ) -> torch.Tensor:
        context.save_for_backward(features, weight)
        outputs = convolve([features.detach()], weight.detach())
        if bias is not None:
            outputs += bias
        return outputs.movedim(-1, 1).detach()  # torch lets no later layer change a view in place.

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        features, weight = (tensor.detach() for tensor in context.saved_tensors)
        needs_features, needs_weight, needs_bias = context.needs_input_grad
        gradient = gradient.contiguous(memory_format=torch.channels_last_3d)
        backwards = weight.flip(2, 3, 4).transpose(0, 1)
        return (
            convolve([gradient], backwards).movedim(-1, 1) if needs_features else None,
            _weight_gradient(features, gradient) if needs_weight else None,
            gradient.sum((0, 2, 3, 4)) if needs_bias else None,
        )


def _weight_gradient(features: torch.Tensor, gradient: torch.Tensor) -> torch.Tensor:
    (first, second), (outputs, _) = _channels_last([features]), _channels_last([gradient])
    inward, outward = features.shape[1], gradient.shape[1]

    def total_of_span(span: tuple[int, int]) -> np.ndarray:
        totals = np.zeros((POINTS, inward, outward), np.float32)
        for tile, own in enumerate(outputs):
            add_weight_gradient((first[tile], second[tile]), own, totals, *span)
        return totals

    totals = torch.from_numpy(reduce(np.add, _over_blocks(total_of_span, first.shape[1:-1])))
    return (_WEIGHT_TRANSFORM.T @ totals.flatten(1)).view(3, 3, 3, inward, outward).permute(4, 3, 0, 1, 2)


def _channels_last(parts: Sequence[torch.Tensor]) -> tuple[np.ndarray, np.ndarray]:
    """Return the two arrays that the kernels take. The second may have no channels."""
    first, *others = (part.float().movedim(1, -1).contiguous().numpy() for part in parts)
    return first, others[0] if others else np.empty((*first.shape[:-1], 0), np.float32)


def _over_blocks(work: Callable[[tuple[int, int]], Any], shape: Sequence[int]) -> list[Any]:
    """Share out the blocks of a volume among torch's number of threads."""
    blocks = math.prod(math.ceil(side / OUTPUTS) for side in shape)
    threads = min(torch.get_num_threads(), math.ceil(blocks / BLOCKS_AT_ONCE))
    bounds = np.linspace(0, blocks, threads + 1).astype(int).tolist()
    return list(map_threads(work, list(itertools.pairwise(bounds)), threads))


def _transformed(weight: torch.Tensor) -> torch.Tensor:
    """Return the weights as the kernel takes them. They are eight times as large, and so are not kept."""
    by_tap = weight.flatten(2).unflatten(0, (-1, WIDTH)).permute(3, 0, 2, 1)
    return (_WEIGHT_TRANSFORM @ by_tap.flatten(1)).view(POINTS, *by_tap.shape[1:])
