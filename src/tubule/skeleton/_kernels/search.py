"""Shortest-path searches over the foreground. Each visits a voxel once and serves every path of a skeleton."""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, prefetch
from tubule._kernels.jit import helper, kernel
from tubule._kernels.neighbours import (
    AROUND,
    CENTRE,
    ROWS,
    STRIDES,
    neighbour,
    neighbours_within,
    prefetch_rows,
)

_AHEAD = 4
"""How far along its queue a voxel is fetched into the cache."""


@kernel
def highest_per_group(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Return the first index of the highest value in each of `count` groups; -1 for an empty group."""
    best = np.full(count, -1, np.int32)
    for index in range(len(values)):
        group = groups[index]
        if group >= 0 and (best[group] < 0 or values[index] > values[best[group]]):
            best[group] = index
    return best


@kernel
def cheapest_paths(
    present: np.ndarray,
    middle: np.ndarray,
    links: np.ndarray,
    costs: np.ndarray,
    levels: np.ndarray,
    roots: np.ndarray,
    slack: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Return each voxel's predecessor on its cheapest path from a root, and the voxels, predecessors first.

    A path costs the sum of `costs` over its voxels, so the first neighbour to reach a voxel is its best.
    Within a component, voxels of one of the `levels` must cost the same. They then arrive in order of total
    cost, so each level is a plain queue, and the heap holds only the queues. A voxel may go ahead of its turn
    by `slack` times its own cost, which spares most heap operations; with 0 the search is exact.
    """
    tails = np.zeros(levels.max() + 2, np.int32)
    for level in levels:
        tails[np.uint32(level + 1)] += 1
    for level in range(1, len(tails)):
        tails[level] += tails[level - 1]
    heads = tails.copy()
    queued, totals = np.empty(len(links) + _AHEAD, np.int32), np.empty(len(links))
    heap, keys = np.empty(len(tails) + 2, np.int32), np.full(len(tails) + 2, np.inf)
    parents, order = np.full(len(links), -1, np.int32), np.empty(len(links), np.int32)
    seen = np.zeros(len(links) + 2, np.uint8)
    done = 0
    for root in roots:
        level = np.uint32(levels[root])
        seen[root], queued[tails[level]], totals[tails[level]] = 1, root, 0.0
        tails[level] += 1
        size = 0
        while True:
            # The queue in hand is out of the heap, and is served for as long as it stays the cheapest.
            at = np.uint32(heads[level])
            voxel, total = queued[at], totals[at]
            prefetch_rows(middle, queued[at + _AHEAD])
            prefetch(present, queued[at + _AHEAD])
            prefetch(links, queued[at + _AHEAD])
            order[done] = voxel
            done += 1
            bits = links[np.uint32(voxel)] & AROUND & neighbours_within(seen, 0, 0, present, middle, voxel, 0)
            while bits:
                other = np.uint64(neighbour(present, middle, voxel, lowest_bit(bits)))
                bits &= bits - 1
                joined = np.uint32(levels[other])
                place = np.uint32(tails[joined])
                seen[other], parents[other], queued[place], totals[place] = (
                    1,
                    voxel,
                    other,
                    total + costs[other],
                )
                tails[joined] = place + 1
                prefetch_rows(middle, other)  # A short queue gives no notice of what comes next.
                prefetch(present, other)
                prefetch(links, other)
                if place == heads[joined]:
                    size += 1
                    _sift_up(heap, keys, size, joined, totals[place])
            heads[level] = at + 1
            if at + 1 < tails[level]:
                if totals[at + 1] - slack * costs[np.uint32(voxel)] > keys[1]:
                    waiting, level = level, np.uint32(heap[1])
                    _sift_down(heap, keys, size, waiting, totals[at + 1])
            elif size:
                level, waiting, key = np.uint32(heap[1]), np.uint32(heap[size]), keys[size]
                keys[size] = np.inf
                size -= 1
                if size:
                    _sift_down(heap, keys, size, waiting, key)
            else:
                break
    return parents, order[:done]


@helper
def _sift_up(heap: np.ndarray, keys: np.ndarray, place: int, level: int, key: float) -> None:
    while place > 1 and keys[place >> 1] > key:
        heap[place], keys[place] = heap[place >> 1], keys[place >> 1]
        place >>= 1
    heap[place], keys[place] = level, key


@helper
def _sift_down(heap: np.ndarray, keys: np.ndarray, size: int, level: int, key: float) -> None:
    place = 1
    while 2 * place <= size:
        child = 2 * place + (keys[np.uint64(2 * place + 1)] < keys[np.uint64(2 * place)])
        if keys[np.uint64(child)] >= key:
            break
        heap[np.uint64(place)], keys[np.uint64(place)] = heap[np.uint64(child)], keys[np.uint64(child)]
        place = child
    heap[place], keys[place] = level, key


@kernel
def path_lengths(present: np.ndarray, middle: np.ndarray, steps: np.ndarray, roots: np.ndarray) -> np.ndarray:
    """Return the length of each voxel's shortest path from a root; `steps` is the length of each bit's step.

    Voxels less than one shortest step apart in length cannot improve each other, so they settle together.
    """
    lengths = np.full(len(present), np.inf, np.float32)
    front, ready = np.empty(len(present) + 1, np.int32), np.empty(len(present), np.int32)
    shortest = min(steps[CENTRE - STRIDES[0]], steps[CENTRE - STRIDES[1]], steps[CENTRE - STRIDES[2]])
    for root in roots:
        front[0], lengths[root] = root, 0.0
        size, limit = 1, 0.0
        while size:
            limit += shortest
            waiting, size, count = size, 0, 0
            for voxel in front[:waiting]:
                due = lengths[voxel] < limit
                front[np.uint64(size)] = ready[np.uint64(count)] = voxel
                size += not due
                count += due
            for at in range(count):
                voxel = np.uint32(ready[at])
                prefetch_rows(middle, ready[min(at + _AHEAD, count - 1)])
                bits, length = present[voxel], lengths[voxel]
                for row in range(ROWS):
                    first = middle[voxel, row] - 1
                    for column in range(3):
                        # An absent neighbour stands for the voxel itself, which its own length never improves.
                        is_there = bits >> (3 * row + column) & 1
                        other = np.uint32(first if is_there else voxel)
                        known = lengths[other]
                        front[np.uint64(size)] = other
                        size += known == np.inf
                        lengths[other] = min(known, length + steps[3 * row + column])
                        first += is_there if column else 1
    return lengths
