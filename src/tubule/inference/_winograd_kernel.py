"""A 3 x 3 x 3 convolution by Winograd's F(4, 3) along each axis (Lavin and Gray, arXiv:1509.09308).

A block of 4³ outputs depends on 6³ inputs. Once both those and the weights are transformed, it takes 6³ products
for a pair of channels, in the place of 4³ x 27. Arrays are channels last, and worked on `WIDTH` channels at a time.
"""

import numpy as np

from tubule._kernels.jit import helper, kernel, routine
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
def _spread_sums(source: np.ndarray, at: int, stride: int, target: np.ndarray, to: int, step: int) -> None:
    """Apply the transpose of `_transform_sums`, which takes a gradient back through it."""
    a, b = load(source, at), load(source, at + stride)
    c, d = load(source, at + 2 * stride), load(source, at + 3 * stride)
    even, odd, far_even, far_odd = a + c, b + d, a + 4 * c, 2 * b + 8 * d
    store(target, to, a)
    store(target, to + step, even + odd)
    store(target, to + 2 * step, even - odd)
    store(target, to + 3 * step, far_even + far_odd)
    store(target, to + 4 * step, far_even - far_odd)
    store(target, to + 5 * step, d)


@helper
def _corner(number: int, shape: tuple[int, ...]) -> tuple[int, int, int]:
    """Return the first output voxel of a block."""
    rows, columns = -(-shape[1] // OUTPUTS), -(-shape[2] // OUTPUTS)
    return number // columns // rows * OUTPUTS, number // columns % rows * OUTPUTS, number % columns * OUTPUTS


@helper
def _read_block(features: np.ndarray, number: int, channel: int, margin: int, block: np.ndarray) -> None:
    """Copy a block's 4³ voxels with a `margin` of 0 or 1 around them. What lies outside the array is zero."""
    depth, height, width, channels = features.shape
    plane, row, column = _corner(number, features.shape)
    side = OUTPUTS + 2 * margin
    for i in range(side):
        for j in range(side):
            for k in range(side):
                z, y, x = plane - margin + i, row - margin + j, column - margin + k
                to = i * _PLANE + j * _ROW + k * _COLUMN
                if 0 <= z < depth and 0 <= y < height and 0 <= x < width:
                    store(block, to, load(features, ((z * height + y) * width + x) * channels + channel))
                else:
                    store(block, to, spread(0))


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
def _gradient_into_points(block: np.ndarray, points: np.ndarray, to: int) -> None:
    """Apply the transpose of `_out_of_points`."""
    for row in range(0, OUTPUTS * _ROW, _ROW):
        for at in range(row, row + OUTPUTS * _COLUMN, WIDTH):
            _spread_sums(block, at, _PLANE, block, at, _PLANE)
    for plane in range(0, INPUTS * _PLANE, _PLANE):
        for at in range(plane, plane + OUTPUTS * _COLUMN, WIDTH):
            _spread_sums(block, at, _ROW, block, at, _ROW)
    step = points.shape[1]
    for row in range(INPUTS**2):
        _spread_sums(block, row * _ROW, _COLUMN, points, row * INPUTS * step + to, step)


@routine
def _inputs_into_points(
    parts: tuple[np.ndarray, np.ndarray], first: int, count: int, block: np.ndarray, points: np.ndarray
) -> None:
    """Transform some blocks. Each row of `points` then holds one block after the other, with all its channels."""
    to = 0
    for number in range(first, first + count):
        for features in parts:
            for channel in range(0, features.shape[3], WIDTH):
                _read_block(features, number, channel, 1, block)
                _into_points(block, points, to)
                to += WIDTH


@helper
def _add_products(
    inputs: np.ndarray, at: int, gradients: np.ndarray, first: int, count: int, totals: np.ndarray
) -> None:
    """Sum over blocks four input channels from `at` on, times `WIDTH` gradients from `first` on."""
    inward, outward = totals.shape
    to = at * outward + first
    a, b = load(totals, to), load(totals, to + outward)
    c, d = load(totals, to + 2 * outward), load(totals, to + 3 * outward)
    for number in range(count):
        gradient, place = load(gradients, number * outward + first), np.uint64(number * inward + at)
        a = a + inputs[place] * gradient
        b = b + inputs[place + np.uint64(1)] * gradient
        c = c + inputs[place + np.uint64(2)] * gradient
        d = d + inputs[place + np.uint64(3)] * gradient
    store(totals, to, a)
    store(totals, to + outward, b)
    store(totals, to + 2 * outward, c)
    store(totals, to + 3 * outward, d)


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
        _inputs_into_points(parts, first, count, block, inputs)
        for point in range(POINTS):
            for group in range(outward // WIDTH):
                for number in range(0, count, _ABREAST):
                    to = number * outward + group * WIDTH
                    _multiply(inputs[point], weights[point, group], sums[point], number * inward, to, outward)
        for number in range(count):
            for channel in range(0, outward, WIDTH):
                _out_of_points(sums, number * outward + channel, block)
                _write_block(block, first + number, channel, outputs)


@kernel
def add_weight_gradient(
    parts: tuple[np.ndarray, np.ndarray], gradient: np.ndarray, totals: np.ndarray, start: int, stop: int
) -> None:
    """Add what some blocks give to the gradient of the transformed weights, (POINTS, inputs, outputs)."""
    _, inward, outward = totals.shape
    block = np.empty(POINTS * WIDTH, np.float32)
    inputs = np.empty((POINTS, BLOCKS_AT_ONCE * inward + WIDTH), np.float32)
    gradients = np.empty((POINTS, BLOCKS_AT_ONCE * outward + WIDTH), np.float32)
    for first in range(start, stop, BLOCKS_AT_ONCE):
        count = min(BLOCKS_AT_ONCE, stop - first)
        _inputs_into_points(parts, first, count, block, inputs)
        for number in range(count):
            for channel in range(0, outward, WIDTH):
                _read_block(gradient, first + number, channel, 0, block)
                _gradient_into_points(block, gradients, number * outward + channel)
        for point in range(POINTS):
            for output in range(0, outward, WIDTH):
                for channel in range(0, inward, 4):
                    _add_products(inputs[point], channel, gradients[point], output, count, totals[point])
