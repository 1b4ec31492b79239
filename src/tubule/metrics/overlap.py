"""Count the voxels that two label maps share."""

import numpy as np

from tubule.foreground import Foreground
from tubule.metrics._overlap_kernel import intersect


def shared_count(first: Foreground, second: Foreground) -> int:
    """Return the number of voxels that are non-zero in both maps."""
    return int(intersect(first.runs, second.runs)[:, 2].sum())


def shared_by_classes(first: Foreground, second: Foreground) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each pair of classes that share voxels, ascending, as two arrays, and the voxels they share."""
    one, other, lengths = intersect(first.runs, second.runs).T
    return tally(first.values[one], second.values[other], lengths)


def tally(
    first: np.ndarray, second: np.ndarray, amounts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the distinct pairs of two arrays, ascending, as two arrays, and their sums of `amounts`."""
    firsts, first_rank = np.unique(first, return_inverse=True)
    seconds, second_rank = np.unique(second, return_inverse=True)
    pairs, pair = np.unique(first_rank * len(seconds) + second_rank, return_inverse=True)
    return firsts[pairs // len(seconds)], seconds[pairs % len(seconds)], np.bincount(pair, amounts)


def majority(regions: Foreground, labels: Foreground, count: int) -> np.ndarray:
    """Return the commonest class in each of the regions 1 to `count`. Background votes; ties go lower."""
    region, label, votes = shared_by_classes(regions, labels)
    sizes = np.bincount(regions.values, regions.lengths, count + 1)
    most = sizes - np.bincount(region, votes, count + 1)
    winners = np.zeros(count + 1, np.int64)
    for number, value, share in zip(region.tolist(), label.tolist(), votes.tolist(), strict=True):
        if share > most[number]:
            most[number], winners[number] = share, value
    return winners[1:]
