"""Rewrite a trained convolutional network into an equal one that a CPU runs faster."""

import math
from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

from tubule.execution.threads import map_threads
from tubule.inference import winograd
from tubule.inference._norm_kernels import moments, rescale

_IS_X86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
"""Other processors keep torch's own layers, since the rewritten ones were timed only on these."""
_VOXELS_PER_ROW = 16
_VALUES_PER_THREAD = 2**22


def half_precision(device: torch.device) -> torch.dtype | None:
    """Return the 16-bit type that is faster than float32 on a device. A CPU that emulates one is slower."""
    if device.type == "cpu":
        has_instructions = _IS_X86 and torch.cpu._is_avx512_bf16_supported()
        # ONEDNN_MAX_CPU_ISA can forbid them.
        is_allowed = torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
        return torch.bfloat16 if has_instructions and is_allowed else None
    return torch.float16 if device.type == "cuda" else None


def accelerate(network: nn.Module) -> nn.Module:
    """Fuse, in place, the layers that follow a convolution in a network that will not be trained again."""
    for block in list(network.eval().requires_grad_(False).modules()):
        if type(block) is nn.Sequential:
            layers: list[nn.Module] = []
            for layer in block:
                if not (layers and isinstance(layers[-1], _Convolution) and layers[-1].absorb(layer)):
                    layers.append(_Convolution(layer) if _is_plain(layer) else layer)  # type: ignore[arg-type]
            del block[:]
            block.extend(layers)
    return network


def takes_two(block: nn.Sequential) -> bool:
    """Tell whether an accelerated block may be given a pair of tensors in the place of their concatenation."""
    return isinstance(block[0], _Convolution)


def _joined(parts: Sequence[torch.Tensor]) -> torch.Tensor:
    return torch.cat(list(parts), 1) if len(parts) > 1 else parts[0]


def _is_plain(layer: nn.Module) -> bool:
    return (
        (type(layer) is nn.Conv2d or type(layer) is nn.Conv3d)
        and (layer.padding_mode, layer.groups, max(layer.dilation)) == ("zeros", 1, 1)
        and not isinstance(layer.padding, str)
    )


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    layout = torch.channels_last_3d if tensor.ndim == 5 else torch.channels_last
    return tensor.contiguous(memory_format=layout)


class _Convolution(nn.Module):
    """A convolution with its norm and its leaky ReLU, which on a CPU share one channels-last array."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d) -> None:
        super().__init__()
        self.layer, self.slope = layer, 1.0
        self.norm: nn.InstanceNorm2d | nn.InstanceNorm3d | None = None
        self._kernels: dict[torch.dtype, torch.Tensor] = {}

    def absorb(self, layer: nn.Module) -> bool:
        """Take over the work of the next layer, if that can be done."""
        bare = self.slope == 1 and self.norm is None
        if type(layer) is nn.LeakyReLU and self.slope == 1:
            self.slope = layer.negative_slope
        elif bare and isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d) and layer.track_running_stats:
            self.layer = fuse_conv_bn_eval(self.layer, layer)
        elif (
            bare
            and isinstance(layer, nn.InstanceNorm2d | nn.InstanceNorm3d)
            and not layer.track_running_stats
        ):
            self.norm = layer
        else:
            return False
        return True

    def forward(self, features: torch.Tensor | tuple[torch.Tensor, torch.Tensor]) -> torch.Tensor:
        """Two tensors stand for their channels together, which then need not be copied into one."""
        layer = self.layer
        parts = features if isinstance(features, tuple) else (features,)
        if not (parts[0].is_cpu and _IS_X86 and torch.backends.mkldnn.is_available()):
            outputs = layer(_joined(parts))
            return functional.leaky_relu_(self.norm(outputs) if self.norm else outputs, self.slope)
        kind = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else torch.float32
        bias = None if self.norm else layer.bias  # A norm would take it out again.
        if kind == torch.float32 and winograd.suits(layer, parts):
            outputs = winograd.convolve(parts, layer.weight)
            if bias is not None:
                outputs.add_(bias)
        else:
            outputs = self._by_onednn(_joined(parts), bias, kind)
        if self.norm:
            for tile in outputs:
                _normalise(tile.flatten(end_dim=-2), self.norm, self.slope)
        else:
            functional.leaky_relu_(outputs, self.slope)
        return outputs.movedim(-1, 1)

    def _by_onednn(
        self, features: torch.Tensor, bias: torch.Tensor | None, kind: torch.dtype
    ) -> torch.Tensor:
        """Convolve, with the channels last. Left to choose, torch takes a far slower way for a small tile."""
        layer = self.layer
        if kind not in self._kernels:
            self._kernels[kind] = _channels_last(layer.weight.to(kind))
        outputs = torch.mkldnn_convolution(
            _channels_last(features.to(kind)),
            self._kernels[kind],
            None if bias is None else bias.to(kind),
            cast(tuple[int, ...], layer.padding),
            layer.stride,
            layer.dilation,
            layer.groups,
        )
        return outputs.movedim(1, -1).contiguous()


def _normalise(tile: torch.Tensor, norm: nn.InstanceNorm2d | nn.InstanceNorm3d, slope: float) -> None:
    """Apply a norm and a leaky ReLU to (voxels, channels) in place.

    torch's instance norm copies to channels first, and its group norm loses digits on a tile this large.
    """
    abreast = math.gcd(len(tile), _VOXELS_PER_ROW)
    threads = torch.get_num_threads()
    rows = (
        tile.view(torch.uint16 if tile.itemsize == 2 else torch.uint32)
        .numpy()
        .reshape(-1, abreast * tile.shape[1])
    )
    parts = np.array_split(rows, min(threads, 1 + rows.size // _VALUES_PER_THREAD))
    centre = tile[len(tile) // 2].float().numpy()
    sums = np.sum(
        list(map_threads(partial(moments, centre=np.tile(centre, abreast)), parts, len(parts))), axis=0
    )
    mean, square = sums.reshape(2, abreast, -1).sum(axis=1) / len(tile)
    weight, bias = (norm.weight.numpy(), norm.bias.numpy()) if norm.affine else (1, np.zeros_like(mean))
    gain = weight / np.sqrt(np.maximum(square - mean**2, 0) + norm.eps)
    mean, gain, bias = np.tile(np.array([centre + mean, gain, bias], np.float32), abreast)
    list(map_threads(lambda part: rescale(part, mean, gain, bias, np.float32(slope)), parts, len(parts)))
