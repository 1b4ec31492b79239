"""Find the diameter that a line would have without its lesions.

A healthy vessel narrows gently, steps down at a fork, and does not widen. Viterbi's search finds the course
of that kind which most of the line agrees with. The sections that agree are healthy, and the reference runs
through them.
"""

import math
from typing import NamedTuple

import numpy as np

from tubule._kernels.jit import helper, kernel, routine

_LEVEL = 0.025
"""The search takes diameters in steps of this share."""

_BIN = 0.4
"""The search pools sections over this many diameters."""

_MISS = 0.12
"""A section that is off by this share disagrees fully. How much further off it is makes no difference."""

_EVEN, _LEAST_SAY = 0.1, 0.15
"""A place has half the say if the vessel changes by this share within a diameter of it; at least the second."""

_LEAST_SAY_AT_END = 0.8
"""An end keeps more, since it may be all that is left in view beyond a long lesion."""

_WIDER = 0.8
"""A wide section disagrees a little less, so that in doubt it is dilated, and its neighbour is no stenosis."""

_TAPER = 0.08
"""The steepest healthy loss of diameter for each unit of length."""

_GENTLE, _BORDER, _JOINING, _ABRUPT = 0.8, 0.8, 2.0, 14.0
"""The length of disagreeing vessel that a unit change of diameter costs: by taper, at a new class, where another
vessel flows in, and anywhere else."""

_DEEPEST_STEP = 0.4
"""A fork leaves a line at least this share of its diameter. Short of that, it loses at most the branch's area."""

_AGAINST_FLOW = 0.5
"""Cost, in diameters, of narrowing towards the root, which may have been guessed."""

_HEALTHY, _GRAIN = 0.08, 0.25
"""A healthy section is off by no more than this share, and this many voxels."""

_SHOULDER = 0.5
"""A lesion's flanks reach this many diameters into what seems healthy."""

_LEAST_HEALTHY = 0.75
"""A line needs this many diameters of healthy length to have a reference."""

_COARSE, _FINE = 1.5, 0.3
"""The reference is smoothed over this many diameters; the search's steps, over this many."""


class Calibres(NamedTuple):
    """For each section of all lines: its distance along, its diameter or NaN, and the length that it speaks for.

    `forks` is (N, 3): the diameter of the branches that leave there leaning back, neither way, and on; else 0.
    `borders` flags a new class.
    """

    along: np.ndarray
    diameters: np.ndarray
    weights: np.ndarray
    forks: np.ndarray
    borders: np.ndarray


@kernel
def find_references(all_lines: Calibres, bounds: np.ndarray, voxel: float) -> tuple[np.ndarray, np.ndarray]:
    """Return each section's reference diameter, or NaN, and whether it is healthy."""
    references, healthy = np.full(len(all_lines.along), np.nan), np.zeros(len(all_lines.along), np.bool_)
    for line in range(len(bounds) - 1):
        part = slice(bounds[line], bounds[line + 1])
        along, weights = all_lines.along[part], all_lines.weights[part]
        sizes = Calibres(
            along, all_lines.diameters[part], weights, all_lines.forks[part], all_lines.borders[part]
        )
        count, low, high = len(along), np.inf, -np.inf
        logs = np.empty(count)
        for at in range(count):
            logs[at] = math.log(sizes.diameters[at])
            if weights[at] > 0:
                low, high = min(low, logs[at]), max(high, logs[at])
        if low > high:
            continue
        bins, edges = np.empty((count, 7)), np.empty(count + 1, np.int64)
        used = _pool(sizes, logs, low, voxel, bins, edges)
        _weigh(bins[:used], low)
        levels = np.empty(int((high - low) / _LEVEL) + 2)
        for level in range(len(levels)):
            levels[level] = math.exp(low + _LEVEL * level)
        costs, sources = np.empty((2, len(levels))), np.empty((used, len(levels)), np.int16)
        paths = np.empty((2, used), np.int64)
        onward = _search(bins[:used], levels, 1, costs, sources, paths[0])
        back = _search(bins[:used], levels, -1, costs, sources, paths[1])
        path = paths[1 if back + _AGAINST_FLOW * levels[paths[0, 0]] < onward else 0]
        work = np.empty((5, count))
        _spread(sizes, bins[:used], edges, path, low, work[0], work[1])
        if _judge(sizes, logs, work[0], voxel, healthy[part]):
            _draw_reference(sizes, logs, healthy[part], work, references[part])
    return references, healthy


_PLACE, _SIZE, _WEIGHT, _FORKS, _NEW_CLASS = 0, 1, 2, 3, 6
"""The columns of a bin. Its size is in levels, and its forks are squared diameters, in three columns."""


@routine
def _pool(
    sizes: Calibres, logs: np.ndarray, low: float, voxel: float, bins: np.ndarray, edges: np.ndarray
) -> int:
    """Fill `bins`, and `edges` with their first sections; return their count."""
    used, at, count = 0, 0, len(logs)
    while at < count:
        edges[used] = first = at
        row = bins[used]
        for column in range(len(row)):
            row[column] = 0
        reach = voxel
        while at < count and (at == first or sizes.along[at] - sizes.along[first] < reach):
            if sizes.weights[at] > 0:
                reach = max(_BIN * sizes.diameters[at], voxel)
                row[_SIZE] += sizes.weights[at] * (logs[at] - low) / _LEVEL
                row[_WEIGHT] += sizes.weights[at]
            for lean in range(3):
                row[_FORKS + lean] += sizes.forks[at, lean] ** 2
            row[_NEW_CLASS] += sizes.borders[at]
            at += 1
        row[_PLACE] = (sizes.along[first] + sizes.along[at - 1]) / 2
        row[_SIZE] /= row[_WEIGHT] if row[_WEIGHT] else 1
        used += 1
    edges[used] = count
    return used


@routine
def _weigh(bins: np.ndarray, low: float) -> None:
    """Give even stretches more say than the flanks and the peak of a lesion, however long that is."""
    for at in range(len(bins)):
        diameter, change = math.exp(low + _LEVEL * bins[at, _SIZE]), 0.0
        for way in (1, -1):
            other = at + way
            while 0 <= other < len(bins) and abs(bins[other - way, _PLACE] - bins[at, _PLACE]) < diameter:
                if bins[other, _WEIGHT]:
                    change = max(change, abs(bins[other, _SIZE] - bins[at, _SIZE]) * _LEVEL)
                other += way
        to_end = min(bins[at, _PLACE] - bins[0, _PLACE], bins[-1, _PLACE] - bins[at, _PLACE])
        least = _LEAST_SAY_AT_END if to_end < diameter / 2 else _LEAST_SAY
        bins[at, _WEIGHT] *= max(1 / (1 + (change / _EVEN) ** 2), least)


@routine
def _search(
    bins: np.ndarray, levels: np.ndarray, way: int, costs: np.ndarray, sources: np.ndarray, path: np.ndarray
) -> float:
    """Fill `path` with each bin's level, for a flow that runs with the bins if `way` is 1; return its cost."""
    count, top = len(bins), len(levels)
    before, now = costs[0], costs[1]
    for level in range(top):
        before[level] = 0
    first = 0 if way > 0 else count - 1
    for step in range(count):
        at = first + way * step
        last = at - way if step else at
        row, source = bins[at], sources[at]
        leaving, joining = row[_FORKS] + row[_FORKS + 1] + row[_FORKS + 2], row[_FORKS + 1 - way]
        taper = _TAPER * abs(row[_PLACE] - bins[last, _PLACE])
        for level in range(top):
            size = levels[level]
            now[level], source[level] = before[level], level
            forked = min(math.sqrt(size**2 + leaving), size / _DEEPEST_STEP)
            other = level + 1
            while other < top and levels[other] <= max(forked + taper, size * (1 + 1.5 * _LEVEL)):
                cost = before[other] + _GENTLE * max(levels[other] - forked, 0.1 * (levels[other] - size))
                if cost < now[level]:
                    now[level], source[level] = cost, other
                other += 1
            other = level - 1
            while other >= 0 and levels[other] ** 2 >= max(size**2 - joining, (_DEEPEST_STEP * size) ** 2):
                cost = before[other] + _JOINING * (size - levels[other])
                if cost < now[level]:
                    now[level], source[level] = cost, other
                other -= 1
        price = _BORDER if row[_NEW_CLASS] else _ABRUPT
        for level in range(1, top):
            _offer(now, source, level - 1, level, price * (levels[level] - levels[level - 1]))
        for level in range(top - 2, -1, -1):
            _offer(now, source, level + 1, level, price * (levels[level + 1] - levels[level]))
        for level in range(top):
            miss = (row[_SIZE] - level) * (_LEVEL / _MISS)
            before[level] = now[level] + row[_WEIGHT] * (min(miss, _WIDER) if miss > 0 else min(-miss, 1.0))
    best = 0
    for level in range(top):
        best = level if before[level] < before[best] else best
    total = before[best]
    for step in range(count - 1, -1, -1):
        path[first + way * step] = best
        best = sources[first + way * step, best]
    return total


@helper
def _offer(costs: np.ndarray, sources: np.ndarray, level: int, to: int, price: float) -> None:
    if costs[level] + price < costs[to]:
        costs[to], sources[to] = costs[level] + price, sources[level]


@routine
def _spread(
    sizes: Calibres,
    bins: np.ndarray,
    edges: np.ndarray,
    path: np.ndarray,
    low: float,
    logs: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Fill `logs` with the path's logarithm at each section, and `steps` with its steps at forks so far."""
    total = 0.0
    for at in range(len(bins)):
        has_step = bins[at, _NEW_CLASS] > 0 or (at > 0 and bins[at - 1, _NEW_CLASS] > 0)
        for lean in range(3):
            has_step |= bins[at, _FORKS + lean] > 0 or (at > 0 and bins[at - 1, _FORKS + lean] > 0)
        if at and has_step:
            total += _LEVEL * (path[at] - path[at - 1])
        for section in range(edges[at], edges[at + 1]):
            logs[section], steps[section] = low + _LEVEL * path[at], total


@routine
def _judge(sizes: Calibres, logs: np.ndarray, guide: np.ndarray, voxel: float, healthy: np.ndarray) -> bool:
    """Flag the sections that agree with the search and are on no lesion's flank; return whether they are enough."""
    count = len(logs)
    for at in range(count):
        healthy[at] = (
            sizes.weights[at] > 0
            and abs(logs[at] - guide[at]) < _HEALTHY + _GRAIN * voxel / sizes.diameters[at]
        )
    length = 0.0
    for at in range(count):
        length += sizes.weights[at] / sizes.diameters[at] if healthy[at] else 0.0
    return length >= _LEAST_HEALTHY


@routine
def _draw_reference(
    sizes: Calibres, logs: np.ndarray, healthy: np.ndarray, work: np.ndarray, references: np.ndarray
) -> None:
    """Run a smooth line through the healthy sections, straight across lesions, and with the search's steps."""
    guide, steps, weights, residuals, spare = work[0], work[1], work[2], work[3], work[4]
    count = len(logs)
    for at in range(count):
        weights[at] = sizes.weights[at] if healthy[at] else 0.0
        references[at] = math.exp(guide[at])
    for way in (1, -1):
        lesion = -way * np.inf
        for step in range(count):
            at = step if way > 0 else count - 1 - step
            if sizes.weights[at] > 0 and not healthy[at] and abs(logs[at] - guide[at]) > 2 * _HEALTHY:
                lesion = sizes.along[at]
            share = abs(sizes.along[at] - lesion) / (2 * _SHOULDER * references[at])
            weights[at] *= min(share, 1.0) ** 4
    for at in range(count):
        guide[at] -= steps[at]
    _tauten(sizes.along, weights, references, _FINE, guide, spare)
    for at in range(count):
        residuals[at] = logs[at] - steps[at] - guide[at] if healthy[at] else 0.0
    _tauten(sizes.along, weights, references, _COARSE, residuals, spare)
    for at in range(count):
        references[at] = math.exp(guide[at] + steps[at] + residuals[at])


@routine
def _tauten(
    along: np.ndarray,
    weights: np.ndarray,
    diameters: np.ndarray,
    reach: float,
    values: np.ndarray,
    spare: np.ndarray,
) -> None:
    """Replace values by a taut string that their weights pull on. It is straight where they have none."""
    pull, moment = 0.0, 0.0
    for at in range(len(values)):
        pull, moment = pull + weights[at], moment + weights[at] * values[at]
        slack = (along[min(at + 1, len(values) - 1)] - along[at]) / (reach * diameters[at]) ** 2
        spare[at] = 1 / (1 + pull * slack)
        values[at] = moment * slack * spare[at]
        pull, moment = pull * spare[at], moment * spare[at]
    values[-1] = moment / pull
    for at in range(len(values) - 2, -1, -1):
        values[at] += spare[at] * values[at + 1]
