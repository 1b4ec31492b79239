"""The exact Euclidean distance transform, on foreground voxels only.

It takes one axis at a time (Saito and Toriwaki 1994). The stretches of foreground along an axis are laid end
to end in one buffer, so that the search along them is a vector loop with no branch per voxel.
"""

import numpy as np

from tubule._kernels.intrinsics import wide
from tubule._kernels.jit import kernel, routine
from tubule._kernels.neighbours import CENTRE

_BLOCK = 64


@kernel
def distance_to_background(
    voxels: np.ndarray,
    links: np.ndarray,
    middle: np.ndarray,
    spacing: np.ndarray,
    shape: np.ndarray,
    open_axes: np.ndarray,
) -> np.ndarray:
    """Return each voxel's distance to the nearest voxel centre behind a missing face link.

    Along `open_axes` the array's faces are no boundary. The distance is infinite where there is none.
    """
    squared = np.empty(len(voxels), np.float32)
    _along_rows(voxels, links, np.float32(spacing[2]), shape[2], open_axes[2], squared)
    slots = np.empty(len(voxels), np.int32)
    margin = shape[:2].max() + _BLOCK + 2
    heights = np.empty(3 * len(voxels) + 2 * margin, np.float32)
    lines = np.empty(len(heights), np.int32)
    for axis in (1, 0):
        if shape[axis] == 1 and open_axes[axis]:
            continue
        step = 3 if axis else 9
        end = _lay_out(
            voxels,
            links,
            middle,
            axis,
            step,
            shape[axis],
            open_axes[axis],
            squared,
            slots,
            heights,
            lines,
            margin,
        )
        lines[:margin], lines[end : end + margin] = -1, -1
        heights[end : end + margin] = 0
        lowest = np.empty(end + _BLOCK, np.float32)
        for start in range(margin, end, _BLOCK):
            _lowest_parabola(
                heights, lines, start, np.float32(spacing[axis]), shape[axis], lowest[start : start + _BLOCK]
            )
        for voxel in range(len(voxels)):
            squared[voxel] = lowest[np.uint32(slots[voxel])]
    for voxel in range(len(voxels)):
        squared[voxel] = np.sqrt(squared[voxel])
    return squared


@routine
def _along_rows(
    voxels: np.ndarray, links: np.ndarray, size: float, length: int, is_open: bool, squared: np.ndarray
) -> None:
    far = 1 << 40
    steps = 0
    for voxel in range(len(voxels)):
        steps = steps * (links[voxel] >> (CENTRE - 1) & 1) + 1 + far * (is_open & (voxels[voxel, 2] == 0))
        squared[voxel] = steps
    for count in range(len(voxels)):
        voxel = np.uint64(len(voxels) - 1 - count)
        steps = (
            steps * (links[voxel] >> (CENTRE + 1) & 1)
            + 1
            + far * (is_open & (voxels[voxel, 2] == length - 1))
        )
        least = min(wide(squared[voxel]), steps)
        squared[voxel] = np.inf if least >= far else (np.float32(least) * size) ** 2


@routine
def _lay_out(
    voxels: np.ndarray,
    links: np.ndarray,
    middle: np.ndarray,
    axis: int,
    step: int,
    length: int,
    is_open: bool,
    squared: np.ndarray,
    slots: np.ndarray,
    heights: np.ndarray,
    lines: np.ndarray,
    end: int,
) -> int:
    """Copy each stretch along `axis` into `heights`, between its two ends, and return where the last stops.

    `slots` receives each voxel's place, and `lines` a number that the places of one stretch share.
    """
    ahead, behind = np.uint64((CENTRE + step) // 3), np.uint64((CENTRE - step) // 3)
    last = len(voxels) - 1
    for count in range(len(voxels)):  # First, how many voxels each stretch has left.
        voxel = np.uint64(last - count)
        slots[voxel] = 1 + slots[np.uint64(min(middle[voxel, ahead], last))] * (
            links[voxel] >> (CENTRE + step) & 1
        )
    for voxel in range(len(voxels)):
        goes_on = links[voxel] >> (CENTRE - step) & 1
        left, previous = slots[voxel], slots[np.uint64(min(middle[voxel, behind], last))]
        slot = (previous - end) * goes_on + end + 1
        line = slot + left
        # The end behind is written for every voxel, but only a stretch's first moves past it.
        heights[np.uint64(end)] = np.inf if is_open & (voxels[voxel, axis] == 0) else 0
        heights[np.uint64(line)] = np.inf if is_open & (voxels[voxel, axis] + left == length) else 0
        heights[np.uint64(slot)] = squared[voxel]
        lines[np.uint64(end)] = lines[np.uint64(line)] = lines[np.uint64(slot)] = line
        slots[voxel] = slot
        end += (left + 2) * (1 - goes_on)
    return end


@routine
def _lowest_parabola(
    heights: np.ndarray, lines: np.ndarray, start: int, size: float, length: int, lowest: np.ndarray
) -> None:
    """Fill one block with the least `heights[x + t] + (t * size)²` within each line."""
    for at in range(len(lowest)):
        lowest[at] = heights[np.uint64(start + at)]
    for reach in range(1, length + 1):
        rise, next_rise = (np.float32(reach) * size) ** 2, (np.float32(reach + 1) * size) ** 2
        unsettled = np.int32(0)
        for at in range(len(lowest)):
            here = np.uint64(start + at)
            before = np.uint64(start + at - reach)
            after = np.uint64(start + at + reach)
            best, left, right = lowest[at], heights[before] + rise, heights[after] + rise
            best = left if (lines[before] == lines[here]) & (left < best) else best
            best = right if (lines[after] == lines[here]) & (right < best) else best
            lowest[at] = best
            unsettled = np.int32(unsettled | (best > next_rise))
        if not unsettled:
            break
