"""Stray pieces of a prediction, which raise the Betti-0 error but are too small or too round for a branch."""

import numpy as np

from tubule.findings import Finding
from tubule.findings.lookup import runs_at
from tubule.foreground import Foreground, on_three_axes
from tubule.metrics._overlap_kernel import intersect
from tubule.volume import Grid


def find_specks(
    truth: Foreground, prediction: Foreground, explained: np.ndarray, grid: Grid, least: float, most: int
) -> tuple[list[Finding], int]:
    """Return the `most` largest specks of at least `least` mm, and the number of all those.

    A speck is a connected piece of one predicted class that shares no voxel with that class in the truth,
    and that holds none of the (N, 3) `explained` points.
    """
    count, piece_of_run = prediction.components(by_class=True)
    own, true, _ = intersect(prediction.runs, truth.runs).T
    held = runs_at(prediction, explained)
    stray = np.ones(count, bool)
    stray[piece_of_run[own[prediction.values[own] == truth.values[true]]]] = False
    stray[piece_of_run[held[held >= 0]]] = False
    rows = np.flatnonzero(stray[piece_of_run])
    if not len(rows):
        return [], 0

    rows = rows[np.argsort(piece_of_run[rows], kind="stable")]
    _, starts, piece = np.unique(piece_of_run[rows], return_index=True, return_inverse=True)
    runs = prediction.runs[rows]
    spacing = on_three_axes(grid.spacing)
    firsts, lasts = runs[:, :3], runs[:, [0, 1, 3]] - [0, 0, 1]
    low, high = np.minimum.reduceat(firsts, starts), np.maximum.reduceat(lasts, starts)
    sizes = ((high - low + 1) * spacing)[:, -truth.ndim :].max(axis=1)
    middles = (firsts + lasts) // 2
    from_centre = np.square((middles - (low + high)[piece] / 2) * spacing).sum(axis=1)
    central = np.lexsort((from_centre, piece))[starts]

    def speck(index: int) -> Finding:
        voxel = middles[central[index], -truth.ndim :]
        label = int(prediction.values[rows[starts[index]]])
        position = tuple(grid.to_world(voxel).tolist())
        return Finding("speck", label, None, float(sizes[index]), None, position, tuple(voxel.tolist()))

    count = int(np.count_nonzero(sizes >= least))
    return list(map(speck, np.argsort(-sizes, kind="stable")[: min(count, most)])), count
