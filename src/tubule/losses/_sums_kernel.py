"""The pass over float32 logits on a CPU, a block of voxels at a time, and the pass that writes their gradient.

Each loop is short and free of calls, so that it runs in vector registers. Arrays are one sample's, with the
voxels on the last axis. An empty one stands for a map that is not given.
"""

import numpy as np

from tubule._kernels.jit import kernel, vectorised

ROWS = 9
MASS, HITS, MARKED_HITS, SIZE, MARKED_SIZE, THIN_HITS, THIN_SIZE, LOGARITHM, WEIGHTED_LOGARITHM = range(ROWS)
"""The rows of the table of sums, which has a column for each class.

Mass is a class's probability everywhere. Hits are that probability on its own voxels, and size is their number:
on those of weight 0, on the marked ones of another weight, and on the thin skeleton. The true class's
logarithm is summed over all voxels, in column 0.
"""
_BLOCK = 1024
"""The voxels whose values for all classes stay in a core's cache."""
_ZERO, _HALF, _ONE = np.array([0, 0.5, 1], np.float32)
_LN_2, _LOG2_E = np.array([np.log(2), 1 / np.log(2)], np.float32)
_NEGLIGIBLE = np.float32(-60)
"""Lower logarithms give a probability of 0, since their products could be subnormal, which is slow."""
_EXP_SERIES = tuple((1 / np.cumprod([1, *range(1, 8)])).astype(np.float32)[::-1])
_ATANH_SERIES = tuple((2 / np.arange(9, 0, -2)).astype(np.float32))
_MANTISSA = 23
_AS_EXPONENT = np.float32(2**_MANTISSA + 127)
"""Added to a whole number, this leaves the exponent of that power of two in the lowest bits."""
_SQRT_HALF_BITS = np.float32(0.5**0.5).view(np.int32)


@kernel
def add_sums(
    logits: np.ndarray,
    labels: np.ndarray,
    ignored: np.ndarray,
    weights: np.ndarray,
    skeleton: np.ndarray,
    foreground: np.ndarray,
    first: int,
    last: int,
) -> np.ndarray:
    """Return the table of sums over the voxels from `first` to `last`, and fill in the merged `foreground`."""
    sums = np.zeros((ROWS, len(logits)))
    powers, classes = np.empty((len(logits), _BLOCK), np.float32), np.empty(_BLOCK, np.int32)
    weight, thin, log_true, total, scale, best = [np.zeros(_BLOCK, np.float32) for _ in range(6)]
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        here = classes[: stop - start]
        _read_labels(labels[start:stop], ignored[start:stop], here)
        _copy(weights[start:stop], weight)
        _copy(skeleton[start:stop], thin)
        _softmax(logits, start, here, powers, log_true, total, scale)
        _add_logarithms(here, log_true, total, weight, sums)
        for channel in range(len(logits)):
            _add_class(channel, here, powers[channel], scale, weight, thin, sums)
        if len(foreground):
            _best_foreground(powers, best)
            _merge(here, powers[0], best, foreground[start:stop])
    return sums


@kernel
def write_gradient(
    logits: np.ndarray,
    labels: np.ndarray,
    ignored: np.ndarray,
    weights: np.ndarray,
    by_sums: np.ndarray,
    by_foreground: np.ndarray,
    gradient: np.ndarray,
    first: int,
    last: int,
) -> None:
    """Take the derivatives by the results of `add_sums` to those by the logits."""
    powers, classes = np.empty((len(logits), _BLOCK), np.float32), np.empty(_BLOCK, np.int32)
    weight, by_log, expected, by_margin, scale, best, ties, part = [
        np.zeros(_BLOCK, np.float32) for _ in range(8)
    ]
    for start in range(first, last, _BLOCK):
        stop = min(start + _BLOCK, last)
        here = classes[: stop - start]
        _read_labels(labels[start:stop], ignored[start:stop], here)
        _copy(weights[start:stop], weight)
        _softmax(logits, start, here, powers, part, expected, scale)
        _by_logarithm(here, weight, by_sums[LOGARITHM, 0], by_sums[WEIGHTED_LOGARITHM, 0], by_log)
        _copy(by_log, expected)
        for channel in range(len(logits)):
            _add_expected(channel, here, powers[channel], scale, weight, by_sums, expected)
        if len(by_foreground):
            _best_foreground(powers, best)
            _by_margin(here, powers, best, by_foreground[start:stop], by_margin, ties)
        for channel in range(len(logits)):
            _by_logit(channel, here, powers[channel], scale, weight, by_sums, expected, by_log, part)
            if len(by_foreground):
                _add_margin(channel, powers[channel], best, by_margin, ties, part)
            _copy(part[: len(here)], gradient[channel, start:stop])


@vectorised
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for at in range(len(source)):
        target[at] = source[at]


@vectorised
def _read_labels(labels: np.ndarray, ignored: np.ndarray, classes: np.ndarray) -> None:
    _copy(labels, classes)
    for at in range(len(ignored)):
        known = classes[at]
        classes[at] = np.int32(-1) if ignored[at] else known


@vectorised
def _softmax(
    logits: np.ndarray,
    start: int,
    classes: np.ndarray,
    powers: np.ndarray,
    own: np.ndarray,
    total: np.ndarray,
    scale: np.ndarray,
) -> None:
    """Leave exp(logit - largest) in `powers`, their `total`, and the true class's exponent in `own`.

    `scale` turns powers into probabilities, and is 0 at ignored voxels.
    """
    count, largest = len(classes), scale
    largest[:], total[:] = -np.inf, 0
    for channel in range(len(logits)):
        row = powers[channel]
        _copy(logits[channel, start : start + count], row)
        for at in range(count):
            given, before = row[at], largest[at]
            row[at] = logit = given if classes[at] >= 0 else _ZERO
            largest[at] = logit if logit > before else before
    for channel in range(len(logits)):
        row = powers[channel]
        for at in range(count):
            exponent, before = row[at] - largest[at], own[at]
            own[at] = exponent if classes[at] == np.int32(channel) else before
            row[at] = exponent
        for at in range(count):
            row[at] = power = _exp(row[at])
            total[at] += power
    for at in range(count):
        inverse = _ONE / total[at]
        scale[at] = inverse if classes[at] >= 0 else _ZERO


@vectorised
def _add_logarithms(
    classes: np.ndarray, own: np.ndarray, total: np.ndarray, weight: np.ndarray, sums: np.ndarray
) -> None:
    plain = weighted = _ZERO
    for at in range(len(classes)):
        logarithm = own[at] - logarithm_of(total[at])
        product = logarithm * weight[at]
        plain += logarithm if classes[at] >= 0 else _ZERO
        weighted += product if classes[at] >= 0 else _ZERO
    sums[LOGARITHM, 0] += plain
    sums[WEIGHTED_LOGARITHM, 0] += weighted


@vectorised
def _add_class(
    channel: int,
    classes: np.ndarray,
    powers: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
    thin: np.ndarray,
    sums: np.ndarray,
) -> None:
    mass = hits = size = marked_hits = marked_size = thin_hits = thin_size = _ZERO
    for at in range(len(classes)):
        probability = powers[at] * scale[at]
        own = _ONE if classes[at] == np.int32(channel) else _ZERO
        marked, on_skeleton = own if weight[at] != 0 else _ZERO, own * thin[at]
        mass += probability
        hits += probability * (own - marked)
        size += own - marked
        marked_hits += probability * marked
        marked_size += marked
        thin_hits += probability * on_skeleton
        thin_size += on_skeleton
    sums[MASS, channel] += mass
    sums[HITS, channel] += hits
    sums[MARKED_HITS, channel] += marked_hits
    sums[SIZE, channel] += size
    sums[MARKED_SIZE, channel] += marked_size
    sums[THIN_HITS, channel] += thin_hits
    sums[THIN_SIZE, channel] += thin_size


@vectorised
def _best_foreground(powers: np.ndarray, best: np.ndarray) -> None:
    _copy(powers[1], best)
    for channel in range(2, len(powers)):
        row = powers[channel]
        for at in range(_BLOCK):
            power, before = row[at], best[at]
            best[at] = power if power > before else before


@vectorised
def _merge(classes: np.ndarray, background: np.ndarray, best: np.ndarray, foreground: np.ndarray) -> None:
    for at in range(len(classes)):
        share = best[at] / (best[at] + background[at])
        foreground[at] = share if classes[at] >= 0 else _ZERO


@vectorised
def _by_logarithm(
    classes: np.ndarray, weight: np.ndarray, plain: np.float32, weighted: np.float32, by_log: np.ndarray
) -> None:
    for at in range(len(classes)):
        both = plain + weighted * weight[at]
        by_log[at] = both if classes[at] >= 0 else _ZERO


@vectorised
def _add_expected(
    channel: int,
    classes: np.ndarray,
    powers: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
    by_sums: np.ndarray,
    expected: np.ndarray,
) -> None:
    by_mass, by_hits, by_marked = (
        by_sums[MASS, channel],
        by_sums[HITS, channel],
        by_sums[MARKED_HITS, channel],
    )
    for at in range(len(classes)):
        by_own = by_marked if weight[at] != 0 else by_hits
        by_probability = by_mass + (by_own if classes[at] == np.int32(channel) else _ZERO)
        expected[at] += powers[at] * scale[at] * by_probability


@vectorised
def _by_logit(
    channel: int,
    classes: np.ndarray,
    powers: np.ndarray,
    scale: np.ndarray,
    weight: np.ndarray,
    by_sums: np.ndarray,
    expected: np.ndarray,
    by_log: np.ndarray,
    part: np.ndarray,
) -> None:
    by_mass, by_hits, by_marked = (
        by_sums[MASS, channel],
        by_sums[HITS, channel],
        by_sums[MARKED_HITS, channel],
    )
    for at in range(len(classes)):
        probability = powers[at] * scale[at]
        own = probability * (by_marked if weight[at] != 0 else by_hits) + by_log[at]
        part[at] = probability * (by_mass - expected[at]) + (
            own if classes[at] == np.int32(channel) else _ZERO
        )


@vectorised
def _by_margin(
    classes: np.ndarray,
    powers: np.ndarray,
    best: np.ndarray,
    by_foreground: np.ndarray,
    by_margin: np.ndarray,
    ties: np.ndarray,
) -> None:
    """Differentiate by the best foreground logit's lead, and count the classes that share it."""
    background = powers[0]
    for at in range(len(classes)):
        both = best[at] + background[at]
        slope = by_foreground[at] * best[at] * background[at] / (both * both)
        by_margin[at] = slope if classes[at] >= 0 else _ZERO
    ties[:] = 0
    for channel in range(1, len(powers)):
        row = powers[channel]
        for at in range(_BLOCK):
            ties[at] += _ONE if row[at] == best[at] else _ZERO


@vectorised
def _add_margin(
    channel: int,
    powers: np.ndarray,
    best: np.ndarray,
    by_margin: np.ndarray,
    ties: np.ndarray,
    part: np.ndarray,
) -> None:
    for at in range(_BLOCK):
        whole = by_margin[at]
        share = whole / ties[at]
        part[at] += -whole if channel == 0 else share if powers[at] == best[at] else _ZERO


@vectorised
def _exp(exponent: np.float32) -> np.float32:
    """Of a number up to 0, as a power of two times a series. The C library's cannot be vectorised."""
    twos = np.floor(exponent * _LOG2_E + _HALF)
    rest = exponent - twos * _LN_2
    power = np.int32(np.float32(twos + _AS_EXPONENT).view(np.int32) << _MANTISSA).view(np.float32)
    value = _series(_EXP_SERIES, rest) * power
    return _ZERO if exponent < _NEGLIGIBLE else value


@vectorised
def logarithm_of(value: np.float32) -> np.float32:
    """Of a positive number, from its exponent and a series for the rest."""
    twos = np.int32(np.int32(np.float32(value).view(np.int32) - _SQRT_HALF_BITS) >> _MANTISSA)
    rest = value * np.int32((127 - twos) << _MANTISSA).view(np.float32)
    ratio = (rest - _ONE) / (rest + _ONE)
    return np.float32(twos) * _LN_2 + ratio * _series(_ATANH_SERIES, ratio * ratio)


@vectorised
def _series(coefficients: tuple[np.float32, ...], x: np.float32) -> np.float32:
    value = coefficients[0]
    for coefficient in coefficients[1:]:
        value = value * x + coefficient
    return value
