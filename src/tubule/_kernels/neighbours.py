"""The 26 neighbours of every foreground voxel, in 40 bytes a voxel.

Voxels are numbered in C order. Bit `9 (di + 1) + 3 (dj + 1) + (dk + 1)` of `present[v]` says that voxel `v`
has a neighbour at that step; the centre bit, 13, is set too. Neighbours in one row have consecutive numbers,
so one number for each of the nine rows is enough: `middle[v, row]` is its first voxel at or after `v`'s `k`.
"""

import numpy as np

from tubule._kernels.intrinsics import lowest_bit, prefetch, wide
from tubule._kernels.jit import helper, kernel
from tubule._kernels.runs import row_of

CENTRE = 13
ROWS, OWN_ROW = 9, 4
STRIDES = (9, 3, 1)  # From a bit to that of the next neighbour along each axis.
AROUND = (1 << 27) - 1 - (1 << CENTRE)
FORWARD = AROUND >> (CENTRE + 1) << (CENTRE + 1)  # The 13 neighbours with higher numbers.
FACES = sum(1 << (CENTRE + side * stride) for stride in STRIDES for side in (-1, 1))
STEPS = np.indices((3, 3, 3)).reshape(3, 27).T - 1


@helper
def prefetch_rows(middle: np.ndarray, voxel: int) -> None:
    """Ask for a voxel's entries of `middle` ahead of their use."""
    prefetch(middle, ROWS * wide(voxel) + OWN_ROW)


@helper
def distance_between(voxels: np.ndarray, one: int, other: int, spacing: np.ndarray) -> float:
    """Return the mm between the centres of two voxels."""
    squared = 0.0
    for axis in range(3):
        squared += ((voxels[one, axis] - voxels[other, axis]) * spacing[axis]) ** 2
    return np.sqrt(squared)


@helper
def neighbour(present: np.ndarray, middle: np.ndarray, voxel: int, bit: int) -> int:
    """Return the number of the neighbour at `bit`, which must be present."""
    at = np.uint64(voxel)
    row = (bit * 11) >> 5  # bit // 3
    column = bit - 3 * row
    ahead = (column >> 1) & (present[at] >> (3 * row + 1))
    return middle[at, np.uint64(row)] - (column == 0) + ahead


@kernel
def link(
    voxels: np.ndarray,
    rows: np.ndarray,
    box: np.ndarray,
    offsets: np.ndarray,
    present: np.ndarray,
    middle: np.ndarray,
) -> None:
    """Fill `present` and `middle`, a row at a time, from nine dense buffers of the rows around it."""
    width = box[1, 2] - box[0, 2] + 2
    # An entry is `row << 35 | middle << 3 | bits`. Its row shows if it is stale, so nothing is ever cleared.
    entries = np.zeros(9 * width, np.int64)
    loaded, stamps, origins = np.full(9, -1), np.zeros(9, np.int64), np.zeros(9, np.int64)
    first = 0
    while first < len(voxels):
        i, j = voxels[first, 0], voxels[first, 1]
        for side in range(9):
            row = row_of(box, i + side // 3 - 1, j + side % 3 - 1)
            slot = side // 3 * 3 + wide(np.uint32(j + side) % np.uint32(3))
            stamps[side], origins[side] = row + 1, slot * width + 1 - box[0, 2]
            if loaded[slot] != row:
                loaded[slot] = row
                _spread(
                    voxels,
                    offsets[rows[row]],
                    offsets[rows[row + 1]],
                    (row + 1) << 35,
                    entries,
                    origins[side],
                )
        end = offsets[rows[row_of(box, i, j) + 1]]
        for voxel in range(np.uint64(first), np.uint64(end)):
            bits = 0
            for side in range(9):
                entry = entries[np.uint64(origins[side] + voxels[voxel, 2])]
                entry *= entry >> 35 == stamps[side] << 35 >> 35
                middle[voxel, side] = entry >> 3
                bits |= (entry & 7) << (3 * side)
            present[voxel] = bits
        first = end


@helper
def _spread(voxels: np.ndarray, first: int, end: int, stamp: int, entries: np.ndarray, origin: int) -> None:
    recent, previous = 0, -3
    for voxel in range(first, end):
        k = voxels[np.uint64(voxel), 2]
        recent, previous = recent >> min(k - previous, 3) | 4, k
        entries[np.uint64(origin + k - 1)] = stamp | (voxel - (recent >> 1 & 1)) << 3 | recent
        entries[np.uint64(origin + k)] = stamp | voxel << 3 | recent >> 1
        entries[np.uint64(origin + k + 1)] = stamp | (voxel + 1) << 3 | 1


@helper
def neighbours_within(
    values: np.ndarray,
    low: int,
    span: int,
    present: np.ndarray,
    middle: np.ndarray,
    voxel: int,
    first_row: int,
) -> int:
    """Return the bits, from `first_row` on, at which `low <= values[neighbour] <= low + span`, without branching.

    Bits of absent neighbours are arbitrary. `values` needs two spare items at its end.
    """
    at, limit = np.uint64(voxel), np.uint32(span)
    bits = 0
    for row in range(first_row, 9):
        level = middle[at, np.uint64(row)]
        before = np.uint32(values[np.uint64(max(level - 1, 0))] - low) <= limit
        beside = np.uint32(values[np.uint64(level)] - low) <= limit
        after = np.uint32(values[np.uint64(level + (present[at] >> (3 * row + 1) & 1))] - low) <= limit
        bits |= (before | beside << 1 | after << 2) << (3 * row)
    return bits


@helper
def squared_gap(voxels: np.ndarray, spacing: np.ndarray, one: int, other: int) -> float:
    """Return the squared distance between two voxels."""
    return dot(voxels, spacing, one, other, one, other)


@helper
def dot(
    voxels: np.ndarray, spacing: np.ndarray, start: int, end: int, other_start: int, other_end: int
) -> float:
    """Return the scalar product of two vectors, each from one voxel to another."""
    total = 0.0
    for axis in range(3):
        one = voxels[np.uint64(end), axis] - voxels[np.uint64(start), axis]
        other = voxels[np.uint64(other_end), axis] - voxels[np.uint64(other_start), axis]
        total += one * other * (spacing[axis] * spacing[axis])
    return total


@kernel
def adjacent_pairs(present: np.ndarray, middle: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """List each pair of neighbours in different `groups` once, as `(voxel, neighbour, bit)`.

    `groups` needs two spare items at its end.
    """
    crossing = np.empty(len(present), np.int32)
    count = 0
    for voxel in range(len(present)):
        bits = (
            present[voxel] & FORWARD & ~neighbours_within(groups, groups[voxel], 0, present, middle, voxel, 4)
        )
        crossing[voxel] = bits
        while bits:
            count += 1
            bits &= bits - 1
    pairs = np.empty((count, 3), np.int32)
    count = 0
    for voxel in range(len(present)):
        bits = wide(crossing[voxel])
        while bits:
            bit = lowest_bit(bits)
            pairs[count, 0], pairs[count, 1], pairs[count, 2] = (
                voxel,
                neighbour(present, middle, voxel, bit),
                bit,
            )
            count += 1
            bits &= bits - 1
    return pairs


@kernel
def unlink(links: np.ndarray, pairs: np.ndarray) -> None:
    """Clear the bits by which the `pairs` of `adjacent_pairs` reach each other."""
    for pair in range(len(pairs)):
        links[pairs[pair, 0]] &= ~(1 << pairs[pair, 2])
        links[pairs[pair, 1]] &= ~(1 << (2 * CENTRE - pairs[pair, 2]))
