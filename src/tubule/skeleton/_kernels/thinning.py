"""Thinning on tiles, with scikit-image's order of removal and so its result, voxel for voxel.

Lee, Kashyap and Chu (1994) in 3D or on one plane, and Zhang and Suen (1984) in 2D. Each pass finds the
exposed voxels of a whole tile at once, and tiles in which nothing more can go drop out.
"""

import numpy as np

from tubule._kernels.jit import helper, kernel
from tubule._kernels.neighbours import AROUND, FACES, OWN_ROW
from tubule._kernels.words import BODY, WIDTH, count_bits, count_voxels, exposed, list_bits, pattern_at

# The voxels of a pattern that lie in its middle layer across k, j and i.
_MID_K, _MID_J, _MID_I = 0o222222222, 0o070070070, 0o000777000
# Seen from the centre voxel, a step to a neighbour names a face, an edge or a corner of its cube.
_EDGES = 0o252505252
# The voxels of a pattern that have another after them, and before them, along k and along j.
_BEFORE_K, _AFTER_K, _BEFORE_J, _AFTER_J = 0o333333333, 0o666666666, 0o077077077, 0o770770770

# Each of Lee's passes peels one side: -j, +j, +k, -k, +i, -i. This is the row of the voxel on that side.
_SIDE_ROWS = (3, 5, OWN_ROW, OWN_ROW, 7, 1)

# The 3x3 patterns that each of the two passes removes. scikit-image adds some to the paper's.
_ZHANG = np.zeros((2, 512), np.uint8)
_ZHANG[0, [19, 22, 23, 26, 27, 30, 31, 50, 51, 52, 54, 55, 63, 89, 90, 91, 94, 95]] = 1
_ZHANG[0, [127, 152, 153, 176, 217, 219, 223, 308, 310, 311, 319, 436, 464, 472, 473, 475, 496, 500]] = 1
_ZHANG[1, [23, 26, 31, 50, 55, 88, 89, 91, 95, 152, 176, 208, 216, 217, 240, 244, 304, 306]] = 1
_ZHANG[1, [308, 310, 311, 408, 432, 436, 438, 439, 464, 472, 473, 496, 500, 502, 504, 505, 508]] = 1


@kernel
def thin_lee(mask: np.ndarray, around: np.ndarray, planar: bool) -> tuple[np.ndarray, bool]:
    """Return the words of Lee's skeleton, and whether a component was erased.

    A `planar` mask is peeled only within its plane.
    """
    words, loose = mask.copy(), mask & BODY
    active = np.arange(len(around))
    spots = np.empty(count_voxels(words) + 2, np.int64)
    patterns = np.empty(len(spots), np.int32)
    live, sides = len(active), 4 if planar else 6
    side = idle = 0
    erased = False
    while idle < sides:
        listed = kept = 0
        for at in range(live):
            tile = np.uint64(active[at])
            cover = words[around[tile, _SIDE_ROWS[side]]] >> (side == 2) << (side == 3)
            listed = list_bits(loose[tile] & ~cover, active[at], spots, listed)
            active[np.uint64(kept)] = active[at]
            kept += loose[tile] != 0
        live = kept

        for at in range(listed):
            patterns[at] = pattern_at(words, around, spots[at]) & AROUND
        candidates = 0
        for at in range(listed):
            spot, others = spots[at], patterns[at]
            if count_bits(others) > 1 and _keeps_euler_number(others) and _is_one_piece(others):
                spots[np.uint64(candidates)] = spot
                candidates += 1
            elif count_bits(others) < 3:  # The end or the middle of a curve stays for good.
                loose[spot >> 6] &= ~(1 << (spot & 63))

        # Candidates go one by one, unless those before have left their neighbours in pieces.
        idle += 1
        for at in range(candidates):
            spot = spots[at]
            others = pattern_at(words, around, spot) & AROUND
            if _is_one_piece(others):
                erased |= others == 0
                loose[np.uint64(spot >> 6)] &= ~(1 << (spot & 63))
                _remove(words, spot)
                idle = 0
        side = (side + 1) % sides
    return words, erased


@kernel
def thin_zhang(mask: np.ndarray, around: np.ndarray) -> tuple[np.ndarray, bool]:
    """Return the words of a planar mask's Zhang-Suen skeleton, and whether a component may be erased."""
    words = mask.copy()
    spots = np.empty(count_voxels(words) + 2, np.int64)
    # The last pass that removed a voxel near each tile. After two quiet passes, nothing in it can go.
    disturbed = np.zeros(len(words), np.int32)
    step = latest = 0
    erased = False
    while step - latest < 2:
        step += 1
        listed = candidates = 0
        for tile in range(len(around)):
            if step - disturbed[tile] <= 2:
                listed = list_bits(exposed(words, around, tile, True), tile, spots, listed)
        for at in range(listed):
            spot = spots[at]
            spots[np.uint64(candidates)] = spot
            candidates += _ZHANG[(step - 1) & 1, (pattern_at(words, around, spot) & _MID_I) >> 9]
        for at in range(candidates):
            tile, bit = spots[at] >> 6, spots[at] & 63
            _remove(words, spots[at])
            for holder in range(tile - (bit == 1), tile + 1 + (bit == WIDTH)):
                for row in range(OWN_ROW - 1, OWN_ROW + 2):
                    disturbed[around[holder, row]] = step
            latest = step
            erased |= pattern_at(words, around, spots[at]) == 0
    return words, erased


@helper
def _remove(words: np.ndarray, spot: int) -> None:
    tile, bit = spot >> 6, spot & 63
    words[np.uint64(tile)] &= ~(1 << bit)
    if bit == 1:
        words[tile - 1] &= BODY | 1
    elif bit == WIDTH:
        words[tile + 1] &= ~1


@helper
def _keeps_euler_number(others: int) -> bool:
    """Say whether the part of the centre's cube that its neighbours touch has Euler number 1."""
    touched = others | (others & _MID_K) << 1 | (others & _MID_K) >> 1
    touched |= (touched & _MID_J) << 3 | (touched & _MID_J) >> 3
    touched |= (touched & _MID_I) << 9 | (touched & _MID_I) >> 9
    return count_bits(touched) - 2 * count_bits(touched & _EDGES) == 1


@helper
def _is_one_piece(others: int) -> bool:
    """Say whether the neighbours form at most one 26-connected piece."""
    faces = others & FACES
    seed = faces if faces else others
    reached = _grow(_grow(seed & -seed) & others) & others
    while reached != others:
        grown = _grow(reached) & others
        if grown == reached:
            return False
        reached = grown
    return True


@helper
def _grow(bits: int) -> int:
    bits |= (bits & _BEFORE_K) << 1 | (bits & _AFTER_K) >> 1
    bits |= (bits & _BEFORE_J) << 3 | (bits & _AFTER_J) >> 3
    return bits | bits << 9 | bits >> 9
