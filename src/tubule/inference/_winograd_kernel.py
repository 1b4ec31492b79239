"""A 3 x 3 x 3 convolution by Winograd's F(4, 3) along each axis (Lavin and Gray, arXiv:1509.09308).

A block of 4³ outputs depends on 6³ inputs. Once both those and the weights are transformed, it takes 6³ products
for a pair of channels, in the place of 4³ x 27. Arrays are channels last, and worked on `WIDTH` channels at a time.
"""

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule.inference._lanes import WIDTH, load, spread, store

OUTPUTS, INPUTS = 4, 6
"""The sides of a block."""
POINTS = INPUTS**3
_ABREAST = 6
"""Blocks that are multiplied at once. Their sums fill the registers of AVX2."""
BLOCKS_AT_ONCE = 8 * _ABREAST
"""Enough to repay reading the weights, and few enough to stay in the cache."""

_COLUMN, _ROW, _PLANE = WIDTH, INPUTS * WIDTH, INPUTS**2 * WIDTH
"""Strides within one block."""


@helper
def _transform_inputs(
    source: np.ndarray, at: int, stride: int, target: np.ndarray, to: int, step: int
) -> None:
    a, b, c = load(source, at), load(source, at + stride), load(source, at + 2 * stride)
    d, e, f = load(source, at + 3 * stride), load(source, at + 4 * stride), load(source, at + 5 * stride)
    even, odd = e - 4 * c, d - 4 * b
    far_even, far_odd = e - c, 2 * (d - b)
    store(target, to, 4 * a - 5 * c + e)
    store(target, to + step, even + odd)
    store(target, to + 2 * step, even - odd)
    store(target, to + 3 * step, far_even + far_odd)
    store(target, to + 4 * step, far_even - far_odd)
    store(target, to + 5 * step, 4 * b - 5 * d + f)


@helper
def _transform_sums(source: np.ndarray, at: int, stride: int, target: np.ndarray, to: int, step: int) -> None:
    a, b, c = load(source, at), load(source, at + stride), load(source, at + 2 * stride)
    d, e, f = load(source, at + 3 * stride), load(source, at + 4 * stride), load(source, at + 5 * stride)
    even, odd, far_even, far_odd = b + c, b - c, d + e, d - e
    store(target, to, a + even + far_even)
    store(target, to + step, odd + 2 * far_odd)
    store(target, to + 2 * step, even + 4 * far_even)
    store(target, to + 3 * step, odd + 8 * far_odd + f)


@helper
def _corner(number: int, shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the first output voxel of a block."""
    rows, columns = -(-shape[1] // OUTPUTS), -(-shape[2] // OUTPUTS)
    return number // columns // rows * OUTPUTS, number // columns % rows * OUTPUTS, number % columns * OUTPUTS


@helper
def _read_block(features: np.ndarray, number: int, channel: int, block: np.ndarray) -> None:
    depth, height, width, channels = features.shape
    plane, row, column = _corner(number, features.shape)
    to = 0
    for i in range(plane - 1, plane - 1 + INPUTS):
        for j in range(row - 1, row - 1 + INPUTS):
            for k in range(column - 1, column - 1 + INPUTS):
                if 0 <= i < depth and 0 <= j < height and 0 <= k < width:
                    store(block, to, load(features, ((i * height + j) * width + k) * channels + channel))
                else:
                    store(block, to, spread(0))
                to += WIDTH


@helper
def _write_block(block: np.ndarray, number: int, channel: int, outputs: np.ndarray) -> None:
    depth, height, width, channels = outputs.shape
    plane, row, column = _corner(number, outputs.shape)
    for i in range(min(OUTPUTS, depth - plane)):
        for j in range(min(OUTPUTS, height - row)):
            for k in range(min(OUTPUTS, width - column)):
                to = (((plane + i) * height + row + j) * width + column + k) * channels + channel
                store(outputs, to, load(block, i * _PLANE + j * _ROW + k * _COLUMN))


@helper
def _into_points(block: np.ndarray, points: np.ndarray, to: int) -> None:
    """Transform a block along its three axes, into column `to` of (POINTS, ...)."""
    for at in range(0, _PLANE, WIDTH):
        _transform_inputs(block, at, _PLANE, block, at, _PLANE)
    for plane in range(0, INPUTS * _PLANE, _PLANE):
        for at in range(plane, plane + _ROW, WIDTH):
            _transform_inputs(block, at, _ROW, block, at, _ROW)
    step = points.shape[1]
    for row in range(INPUTS**2):
        _transform_inputs(block, row * _ROW, _COLUMN, points, row * INPUTS * step + to, step)


@helper
def _out_of_points(points: np.ndarray, at: int, block: np.ndarray) -> None:
    """Transform column `at` of (POINTS, ...) along three axes, into the first 4³ voxels of a block."""
    stride = points.shape[1]
    for row in range(INPUTS**2):
        _transform_sums(points, row * INPUTS * stride + at, stride, block, row * _ROW, _COLUMN)
    for plane in range(0, INPUTS * _PLANE, _PLANE):
        for to in range(plane, plane + OUTPUTS * _COLUMN, WIDTH):
            _transform_sums(block, to, _ROW, block, to, _ROW)
    for row in range(0, OUTPUTS * _ROW, _ROW):
        for to in range(row, row + OUTPUTS * _COLUMN, WIDTH):
            _transform_sums(block, to, _PLANE, block, to, _PLANE)


@helper
def _multiply(inputs: np.ndarray, weights: np.ndarray, sums: np.ndarray, at: int, to: int, step: int) -> None:
    """Multiply `_ABREAST` blocks' channels, from `at` on, by (channels, WIDTH) weights."""
    channels = np.uint64(len(weights))
    a = b = c = d = e = f = spread(0)
    for channel in range(channels):
        weight, first = load(weights, channel * WIDTH), np.uint64(at + channel)
        a = a + inputs[first] * weight
        b = b + inputs[first + channels] * weight
        c = c + inputs[first + np.uint64(2) * channels] * weight
        d = d + inputs[first + np.uint64(3) * channels] * weight
        e = e + inputs[first + np.uint64(4) * channels] * weight
        f = f + inputs[first + np.uint64(5) * channels] * weight
    store(sums, to, a)
    store(sums, to + step, b)
    store(sums, to + 2 * step, c)
    store(sums, to + 3 * step, d)
    store(sums, to + 4 * step, e)
    store(sums, to + 5 * step, f)


@kernel
def convolve_blocks(
    parts: tuple[np.ndarray, np.ndarray], weights: np.ndarray, outputs: np.ndarray, start: int, stop: int
) -> None:
    """Compute the blocks from `start` to `stop`, counted in C order, from the channels of both `parts`.

    `weights` are transformed already, and shaped (POINTS, output channels / WIDTH, input channels, WIDTH).
    """
    inward, outward = weights.shape[2], outputs.shape[3]
    block = np.empty(POINTS * WIDTH, np.float32)
    # Rows of a power of two in length would all compete for the same few lines of the cache.
    inputs = np.zeros((POINTS, BLOCKS_AT_ONCE * inward + WIDTH), np.float32)
    sums = np.empty((POINTS, BLOCKS_AT_ONCE * outward + WIDTH), np.float32)
    for first in range(start, stop, BLOCKS_AT_ONCE):
        count = min(BLOCKS_AT_ONCE, stop - first)
        for number in range(count):
            to = number * inward
            for features in parts:
                for channel in range(0, features.shape[3], WIDTH):
                    _read_block(features, first + number, channel, block)
                    _into_points(block, inputs, to)
                    to += WIDTH
        for point in range(POINTS):
            for group in range(outward // WIDTH):
                for number in range(0, count, _ABREAST):
                    to = number * outward + group * WIDTH
                    _multiply(inputs[point], weights[point, group], sums[point], number * inward, to, outward)
        for number in range(count):
            for channel in range(0, outward, WIDTH):
                _out_of_points(sums, number * outward + channel, block)
                _write_block(block, first + number, channel, outputs)
