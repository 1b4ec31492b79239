"""A mask as 64-bit words, of which only those that touch it are stored.

A tile is 62 voxels of one row, in bits 1 to 62 of its word. Bits 0 and 63 repeat the voxels on either side,
so the 3x3x3 block around any voxel lies in nine words. Tiles are sorted in C order, and one more, empty,
stands last for all that are absent.

A voxel's *spot* is `64 * tile + bit`. Its *pattern* holds its block, with the bits of `_kernels.neighbours`.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers
from numba.extending import intrinsic

from tubule._kernels.jit import helper, kernel

WIDTH = 62
BODY = (1 << WIDTH + 1) - 2


@intrinsic
def _count_bits(_context: Any, bits: Any) -> Any:
    """Return the number of set bits of an integer."""

    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return bits(bits), emit


# Kernels call these without numba's typing context. Both counts of zeros are 64 for 0.
count_bits: Any = _count_bits
leading_zeros: Any = numbers.leading_zeros
trailing_zeros: Any = numbers.trailing_zeros


@kernel
def pack(runs: np.ndarray, per_plane: int, per_row: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each tile's sort key, the indices `(i, j, k)` of its bit 0, and its word.

    Keys grow by `per_plane` along `i` and by `per_row` along `j`.
    """
    room = 1
    for run in range(len(runs)):
        room += (runs[run, 3] + WIDTH) // WIDTH - (runs[run, 2] + WIDTH - 1) // WIDTH + 1
    keys, origins, words = np.empty(room, np.int64), np.empty((room, 3), np.int32), np.zeros(room, np.int64)
    count = 0
    for run in range(len(runs)):
        i, j, start, stop = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        for column in range((start + WIDTH - 1) // WIDTH, (stop + WIDTH) // WIDTH + 1):
            key, k = i * per_plane + j * per_row + column, (column - 1) * WIDTH - 1
            tile = count
            while tile > 0 and keys[tile - 1] >= key:  # Earlier runs of this row may have opened it.
                tile -= 1
            count = max(count, tile + 1)
            keys[tile] = key
            origins[tile, 0], origins[tile, 1], origins[tile, 2] = i, j, k
            words[tile] |= (-1 << max(start - k, 0)) & ~(-2 << min(stop - 1 - k, 63))
    keys[count] = 1 << 62
    return keys[: count + 1], origins[:count], words[: count + 1]


@kernel
def find_rows(keys: np.ndarray, others: np.ndarray, per_plane: int, per_row: int) -> np.ndarray:
    """Return, for each tile, the nine tiles around it in another mask of the same shape, or in its own."""
    absent = len(others) - 1
    around = np.empty((len(keys) - 1, 9), np.uint32)
    before = level = after = 0
    for tile in range(len(around)):
        before = _find_in_plane(others, before, keys[tile] - per_plane, per_row, absent, around, tile, 0)
        level = _find_in_plane(others, level, keys[tile], per_row, absent, around, tile, 3)
        after = _find_in_plane(others, after, keys[tile] + per_plane, per_row, absent, around, tile, 6)
    return around


@helper
def _find_in_plane(
    keys: np.ndarray,
    first: int,
    key: int,
    per_row: int,
    absent: int,
    around: np.ndarray,
    tile: int,
    slot: int,
) -> int:
    first = _seek(keys, first, key - per_row)
    other = first
    for step in range(3):
        wanted = key + (step - 1) * per_row
        other = _seek(keys, other, wanted)
        around[tile, slot + step] = other if keys[np.uint64(other)] == wanted else absent
    return first


@helper
def _seek(keys: np.ndarray, at: int, key: int) -> int:
    at += keys[np.uint64(at)] < key  # Usually enough, and not a branch to mispredict.
    while keys[np.uint64(at)] < key:
        at += 1
    return at


@helper
def pattern_at(words: np.ndarray, around: np.ndarray, spot: int) -> int:
    """Return the pattern of the voxel at `spot`."""
    tile, shift = np.uint64(spot >> 6), (spot - 1) & 63
    pattern = 0
    for row in range(9):
        pattern |= (words[around[tile, row]] >> shift & 7) << 3 * row
    return pattern


@helper
def list_bits(bits: int, tile: int, spots: np.ndarray, count: int) -> int:
    """Append the spots of a tile's `bits` to `spots[:count]`, which needs two to spare; return the count."""
    end = count + count_bits(bits)
    while True:
        for _ in range(2):  # Most tiles hold no more, so the loop's end is predictable.
            spots[np.uint64(count)] = tile << 6 | trailing_zeros(bits)
            bits &= bits - 1
            count += 1
        if bits == 0:
            return end


@helper
def exposed(words: np.ndarray, around: np.ndarray, tile: int, planar: bool) -> int:
    """Return the bits of a tile whose voxels lack a face neighbour."""
    word = words[tile]
    inside = word << 1 & word >> 1 & words[around[tile, 3]] & words[around[tile, 5]]
    if not planar:
        inside &= words[around[tile, 1]] & words[around[tile, 7]]
    return word & ~inside & BODY


@helper
def count_voxels(words: np.ndarray) -> int:
    """Return the number of voxels in a mask."""
    count = 0
    for tile in range(len(words)):
        count += count_bits(words[tile] & BODY)
    return count


@kernel
def list_spots(words: np.ndarray) -> np.ndarray:
    """Return the spots of all voxels, in C order."""
    spots = np.empty(count_voxels(words) + 2, np.int64)
    count = 0
    for tile in range(len(words)):
        count = list_bits(words[tile] & BODY, tile, spots, count)
    return spots[:count]


@kernel
def list_points(spots: np.ndarray, origins: np.ndarray) -> np.ndarray:
    """Return the indices `(i, j, k)` of spots."""
    points = np.empty((len(spots), 3), np.int32)
    for at in range(len(spots)):
        tile = np.uint64(spots[at] >> 6)
        points[at, 0], points[at, 1] = origins[tile, 0], origins[tile, 1]
        points[at, 2] = origins[tile, 2] + (spots[at] & 63)
    return points


@kernel
def list_patterns(spots: np.ndarray, words: np.ndarray, around: np.ndarray) -> np.ndarray:
    """Return the patterns of spots."""
    patterns = np.empty(len(spots), np.int32)
    for at in range(len(spots)):
        patterns[at] = pattern_at(words, around, spots[at])
    return patterns


@kernel
def border(words: np.ndarray, around: np.ndarray, planar: bool, diagonal: bool) -> np.ndarray:
    """Return the words of the voxels that lack a face neighbour, or with `diagonal` any neighbour."""
    shell = np.zeros(len(words), np.int64)
    for tile in range(len(around)):
        if diagonal:
            inside = -1
            for row in range(3 * planar, 9 - 3 * planar):
                inside &= words[around[tile, row]]
            shell[tile] |= words[tile] & ~(inside & inside << 1 & inside >> 1) & BODY
        else:
            shell[tile] |= exposed(words, around, tile, planar)
        shell[tile + 1] |= shell[tile] >> WIDTH & 1
        if shell[tile] & 2:
            shell[tile - 1] |= -1 << 63
    return shell
