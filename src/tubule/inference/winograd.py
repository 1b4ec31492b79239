"""3 x 3 x 3 convolutions in float32 on a CPU, with an eighth of the multiplications. oneDNN has no such path."""

import itertools
import math
from collections.abc import Sequence
from functools import reduce

import numpy as np
import torch
from torch import nn

from tubule.execution.threads import map_threads
from tubule.inference._lanes import WIDTH
from tubule.inference._winograd_kernel import BLOCKS_AT_ONCE, OUTPUTS, POINTS, convolve_blocks

_LEAST_VOXELS = 2**11
"""On half as many, transforming the weights costs all that is saved."""
_ALONG_ONE_AXIS = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_WEIGHT_TRANSFORM = torch.from_numpy(reduce(np.kron, [_ALONG_ONE_AXIS] * 3)).float()


def suits(layer: nn.Conv2d | nn.Conv3d, parts: Sequence[torch.Tensor]) -> bool:
    """Tell whether `convolve` can take a layer's place for these features, and is faster."""
    channels = [layer.out_channels, *(part.shape[1] for part in parts)]
    return (
        (layer.kernel_size, layer.stride, layer.padding) == ((3, 3, 3), (1, 1, 1), (1, 1, 1))
        and all(count % WIDTH == 0 for count in channels)
        and parts[0][:, 0].numel() >= _LEAST_VOXELS
    )


def convolve(parts: Sequence[torch.Tensor], weight: torch.Tensor) -> torch.Tensor:
    """Convolve the channels of one or two tensors, padded with zeros. The result has its channels last."""
    first, *others = (part.float().movedim(1, -1).contiguous().numpy() for part in parts)
    second = others[0] if others else np.empty((*first.shape[:-1], 0), np.float32)
    weights, outputs = _transformed(weight).numpy(), torch.empty((*first.shape[:-1], len(weight)))
    blocks = math.prod(math.ceil(side / OUTPUTS) for side in first.shape[1:-1])
    threads = min(torch.get_num_threads(), math.ceil(blocks / BLOCKS_AT_ONCE))
    bounds = np.linspace(0, blocks, threads + 1).astype(int).tolist()

    def convolve_span(span: tuple[int, int]) -> None:
        for tile, result in enumerate(outputs.numpy()):
            convolve_blocks((first[tile], second[tile]), weights, result, *span)

    list(map_threads(convolve_span, list(itertools.pairwise(bounds)), threads))
    return outputs


def _transformed(weight: torch.Tensor) -> torch.Tensor:
    """Return the weights as the kernel takes them. They are eight times as large, and so are not kept."""
    by_tap = weight.flatten(2).unflatten(0, (-1, WIDTH)).permute(3, 0, 2, 1)
    return (_WEIGHT_TRANSFORM @ by_tap.flatten(1)).view(POINTS, *by_tap.shape[1:])
