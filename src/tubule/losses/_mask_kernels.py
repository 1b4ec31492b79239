"""What the losses derive from the masks of a dense training patch, on a CPU. A 2D patch is one plane."""

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule.losses._sums_kernel import logarithm_of, vectorised

_ZERO, _ONE = np.array([0, 1], np.float32)
_LONGEST_SUM = 4096
"""Longer sums in float32 would lose digits."""


@kernel
def mark_tube(labels: np.ndarray, seeds: np.ndarray, radius: int, tube: np.ndarray) -> None:
    """Mark the voxels near each seed, a flat index into (B, ...) labels, that have its class; 0 is any."""
    (_, planes, rows, columns), flat = labels.shape, labels.reshape(-1)
    for seed in seeds:
        line, column = divmod(seed, columns)
        sample, plane = divmod(line // rows, planes)
        row, own = line % rows, flat[seed]
        for i in range(max(plane - radius, 0), min(plane + radius + 1, planes)):
            across = radius - abs(i - plane)
            for j in range(max(row - across, 0), min(row + across + 1, rows)):
                along = across - abs(j - row)
                start = ((sample * planes + i) * rows + j) * columns
                for k in range(max(column - along, 0), min(column + along + 1, columns)):
                    at = np.uintp(start + k)
                    if flat[at] == own if own else flat[at]:
                        tube[at] = True


@kernel
def mark_ridge(mask: np.ndarray, beyond: int, ridge: np.ndarray) -> None:
    """Mark the voxels of city-block depth below `beyond` that no neighbour is deeper than."""
    planes, rows, columns = mask.shape
    # A frame lets a plane be one long line. Steps that end in it, or start there, count for nothing.
    width, far = columns + 1, np.int16(beyond)
    frame = np.full((rows + 3, width), far)
    frame[1:-2, 1:] = 0
    depth = np.full((planes, rows + 3, width), far)
    for plane in range(planes):
        for row in range(rows):
            _fill(mask[plane, row], far, depth[plane, row + 1, 1:])
    lines, border = depth.reshape(planes, -1), frame.reshape(-1)
    for plane in range(1, planes):
        _step(lines[plane - 1], lines[plane])
    for plane in range(planes - 2, -1, -1):
        _step(lines[plane + 1], lines[plane])
    spare = border.copy()
    for plane in range(planes):
        line = lines[plane]
        while _spread(line, border, width, spare) and _spread(spare, border, width, line):
            pass
    peaks = np.zeros((rows + 3, width), np.bool_)
    for plane in range(planes):
        _deepest(lines[max(plane - 1, 0)], lines[plane], lines[min(plane + 1, planes - 1)], border, spare)
        _find_peaks(lines[plane], spare, width, far, peaks.reshape(-1))
        for row in range(rows):
            _fill(peaks[row + 1, 1:], True, ridge[plane, row])


@helper
def _fill(mask: np.ndarray, value: np.int16 | bool, target: np.ndarray) -> None:
    for at in range(len(mask)):
        target[at] = value * mask[at]


@helper
def _step(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(target)):
        target[at] = min(target[at], np.int16(source[at] + 1))


@helper
def _spread(source: np.ndarray, border: np.ndarray, width: int, target: np.ndarray) -> bool:
    """Take one step within a plane, and tell whether that changed anything."""
    left, here, right, below = source[width - 1 :], source[width:], source[width + 1 :], source[2 * width :]
    least, result, changed = border[width:], target[width:], np.int16(0)
    for at in range(len(below)):
        nearest = np.int16(min(min(source[at], below[at]), min(left[at], right[at])) + 1)
        result[at] = depth = max(min(here[at], nearest), least[at])
        changed = np.int16(changed | (depth ^ here[at]))
    return changed != 0


@helper
def _deepest(
    before: np.ndarray, here: np.ndarray, after: np.ndarray, border: np.ndarray, most: np.ndarray
) -> None:
    for at in range(len(most)):
        most[at] = max(max(before[at], here[at]), after[at]) - border[at]


@helper
def _find_peaks(line: np.ndarray, most: np.ndarray, width: int, far: np.int16, peaks: np.ndarray) -> None:
    level, below, depths, result = most[width:], most[2 * width :], line[width + 1 :], peaks[width + 1 :]
    for at in range(len(below) - 2):
        deepest = np.int16(1)
        for step in range(3):
            deepest = max(max(deepest, most[at + step]), max(level[at + step], below[at + step]))
        result[at] = (depths[at] >= deepest) & (depths[at] < far)


@kernel
def weigh_centreline(distances: np.ndarray, foreground: np.ndarray, offset: float, factor: float) -> None:
    """Turn one flat map of distances to the skeleton into CAL's weights; see `connectivity_weights`."""
    _weigh(
        distances, foreground, _ONE / _largest(foreground, distances), np.float32(offset), np.float32(factor)
    )


@vectorised
def _weigh(distances: np.ndarray, foreground: np.ndarray, scale: float, offset: float, factor: float) -> None:
    for at in range(len(distances)):
        weight = factor * logarithm_of(distances[at] * scale + offset)  # NaN without a skeleton.
        distances[at] = weight if foreground[at] & (weight > _ONE) else _ONE


@kernel
def add_cbdice(
    probabilities: np.ndarray,
    predicted: tuple[np.ndarray, ...],
    true: tuple[np.ndarray, ...],
    squared: bool,
    by_sums: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    """Return the sums of `cbdice_sums` for one flat map, or fill a `gradient` that is not empty.

    The pairs hold a skeleton and the distances to the background.
    """
    (on_predicted, depths), (on_true, true_depths) = predicted, true
    has_wall, true_has_wall = depths[0] < np.inf, true_depths[0] < np.inf
    bounded = np.float32(has_wall), np.float32(true_has_wall)
    scales = (
        _ONE / _largest(on_predicted, depths) if has_wall else _ONE,
        _ONE / _largest(on_true, true_depths) if true_has_wall else _ONE,
    )
    sums = np.zeros(4)
    for start in range(0, len(probabilities), _LONGEST_SUM):
        part = slice(start, start + _LONGEST_SUM)
        maps = probabilities[part], on_predicted[part], depths[part], on_true[part], true_depths[part]
        if len(gradient):
            _cbdice_gradient(maps, scales, bounded, squared, by_sums, gradient[part])
        else:
            _cbdice_sums(maps, scales, bounded, squared, sums)
    return sums


@helper
def _largest(where: np.ndarray, distances: np.ndarray) -> np.float32:
    """Return the largest distance there, at least 1. Positive floats compare as their bits do, which vectorises."""
    bits, largest = distances.view(np.int32), np.float32(1).view(np.int32)
    for at in range(len(bits)):
        value = bits[at]
        largest = max(largest, value if where[at] != 0 else np.int32(0))
    return np.int32(largest).view(np.float32)


@vectorised
def _coefficients(maps: tuple, at: int, scales: tuple, bounded: tuple, squared: bool) -> tuple:
    """Return the factors of the probability q in the four sums, of q² in the second and of 1 in the fourth."""
    _, skeleton, distances, true_skeleton, true_distances = maps
    (scale, true_scale), (has_wall, true_has_wall) = scales, bounded
    on_predicted, on_true = np.float32(skeleton[at]), np.float32(true_skeleton[at])
    depth, radius, inverse = _measure(on_predicted * has_wall, distances[at], scale, squared)
    true_depth, true_radius, true_inverse = _measure(
        on_true * true_has_wall, true_distances[at], true_scale, squared
    )
    return (
        (inverse * true_depth, inverse * true_radius, true_inverse * depth, true_inverse * radius),
        inverse * radius * (_ONE - on_true),
        true_inverse * true_radius * (_ONE - on_predicted),
    )


@vectorised
def _measure(on_skeleton: np.float32, distance: np.float32, scale: np.float32, squared: bool) -> tuple:
    depth = distance * scale if distance * scale < _ONE else _ONE
    inverse = on_skeleton * (_ONE + scale - depth)
    return depth, on_skeleton * depth, inverse * inverse if squared else inverse


@vectorised
def _cbdice_sums(maps: tuple, scales: tuple, bounded: tuple, squared: bool, sums: np.ndarray) -> None:
    first = second = third = fourth = _ZERO
    for at in range(len(maps[0])):
        q = maps[0][at]
        linear, second_square, fourth_constant = _coefficients(maps, at, scales, bounded, squared)
        in_first, in_second, in_third, in_fourth = linear
        first += in_first * q
        second += (in_second + second_square * q) * q
        third += in_third * q
        fourth += in_fourth * q + fourth_constant
    for index, value in enumerate((first, second, third, fourth)):
        sums[index] += value


@vectorised
def _cbdice_gradient(
    maps: tuple, scales: tuple, bounded: tuple, squared: bool, by_sums: np.ndarray, gradient: np.ndarray
) -> None:
    first, second, third, fourth = by_sums
    for at in range(len(gradient)):
        q = maps[0][at]
        linear, second_square, _ = _coefficients(maps, at, scales, bounded, squared)
        in_first, in_second, in_third, in_fourth = linear
        gradient[at] = (
            first * in_first
            + second * (in_second + (q + q) * second_square)
            + third * in_third
            + fourth * in_fourth
        )
