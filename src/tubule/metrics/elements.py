"""Surface elements with their areas, as in DeepMind's `surface-distance` (Nikolov et al. 2018).

An element is a 2x2x2 block that holds both mask and background. Bit `4 a + 2 b + c` of its code is the voxel
`[a, b, c]` of the block. In 2D it is a 2x2 block, with `a = 0`.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np

from tubule._kernels.neighbours import CENTRE, STRIDES
from tubule.foreground import Foreground
from tubule.tiles import Tiles

# Lorensen's marching-cubes triangles for the codes of up to four voxels; fuller blocks are inverted. Each
# word is one triangle: its areas as projected along the three axes, in eighths of a voxel face.
_TRIANGLES = {
    "111": [1, 2, 4, 8, 16, 32, 64, 128],
    "220 220": [3, 12, 48, 192],
    "202 202": [5, 10, 80, 160],
    "111 111": [6, 9, 18, 20, 24, 33, 36, 40, 65, 66, 72, 96, 129, 130, 132, 144],
    "111 222 400": [7, 11, 13, 14, 112, 176, 208, 224],
    "400 400": [15, 240],
    "022 022": [17, 34, 68, 136],
    "040 111 222": [19, 35, 49, 50, 76, 140, 196, 200],
    "004 111 222": [21, 42, 69, 81, 84, 138, 162, 168],
    "111 111 111": [22, 41, 73, 97, 104, 134, 146, 148],
    "111 111 222 222": [23, 43, 77, 113, 142, 178, 212, 232],
    "022 022 111": [25, 38, 70, 98, 100, 137, 145, 152],
    "111 202 202": [26, 37, 74, 82, 88, 133, 161, 164],
    "022 111 202 333": [27, 39, 78, 114, 141, 177, 216, 228],
    "111 220 220": [28, 44, 52, 56, 67, 131, 193, 194],
    "022 111 220 333": [29, 46, 71, 116, 139, 184, 209, 226],
    "111 111 222 400": [30, 45, 75, 120, 135, 180, 210, 225],
    "040 040": [51, 204],
    "111 202 220 333": [53, 58, 83, 92, 163, 172, 197, 202],
    "040 111 111 222": [54, 57, 99, 108, 147, 156, 198, 201],
    "220 220 220 220": [60, 195],
    "004 004": [85, 170],
    "004 111 111 222": [86, 89, 101, 106, 149, 154, 166, 169],
    "202 202 202 202": [90, 165],
    "022 022 022 022": [102, 153],
    "111 111 111 111": [105, 150],
}


def find_elements(mask: Tiles) -> Foreground:
    """Return the elements as a map of their codes, one larger than the mask along each axis."""
    ndim = len(mask.shape)
    spots = mask.border(diagonal=True).spots()
    points = mask.points(spots)[:, 3 - ndim :]
    patterns = mask.patterns(spots)
    corners = np.array(list(product((0, 1), repeat=ndim)))
    full = (1 << len(corners)) - 1
    places, codes = [], []
    for own_bit, corner in enumerate(corners):
        shifts = (corners - corner) @ STRIDES[-ndim:] + CENTRE
        code = np.sum([(patterns >> shift & 1) << bit for bit, shift in enumerate(shifts.tolist())], axis=0)
        lowest_bit = code & -code  # An element is listed once, by its first voxel.
        listed_here = (lowest_bit == 1 << own_bit) & (code != full)
        places.append(points[listed_here] + 1 - corner)
        codes.append(code[listed_here])
    return Foreground.from_voxels(np.concatenate(places), np.concatenate(codes), [n + 1 for n in mask.shape])


def element_sizes(spacing: Sequence[float]) -> np.ndarray:
    """Return the area in mm² of each code, or in 2D its length in mm."""
    if len(spacing) == 2:
        lengths = np.full(16, np.linalg.norm(spacing) / 2)
        lengths[[0b0110, 0b1001]] *= 2
        lengths[[0b0101, 0b1010]], lengths[[0b0011, 0b1100]] = spacing
        return lengths
    eighths = np.prod(spacing) / np.array(spacing) / 8
    areas = np.zeros(256)
    for triangles, codes in _TRIANGLES.items():
        projected = np.array([list(map(int, triangle)) for triangle in triangles.split()]) * eighths
        areas[codes] = areas[255 - np.array(codes)] = np.linalg.norm(projected, axis=1).sum()
    return areas
