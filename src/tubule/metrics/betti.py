"""Betti numbers of a mask. Foreground connects through corners, and background through faces."""

import numpy as np

from tubule._kernels.neighbours import CENTRE, STEPS
from tubule.foreground import Foreground
from tubule.metrics._overlap_kernel import complement
from tubule.tiles import Tiles
from tubule.volume import Labels, as_foreground


def betti_numbers(mask: Labels) -> tuple[int, ...]:
    """Count the components, loops and cavities of the non-zero voxels.

    The foreground is 26-connected and the background 6-connected (8 and 4 in 2D). Outside the array is
    background, and nothing is filtered out first.

    Parameters
    ----------
    mask : array_like
        A 2D or 3D mask. The classes of a label map are merged.

    Returns
    -------
    tuple of int
        `(b0, b1, b2)`, or `(b0, b1)` in 2D.

    Examples
    --------
    >>> betti_numbers([[1, 1, 1], [1, 0, 1], [1, 1, 1]])
    (1, 1)
    """
    foreground = as_foreground(mask)
    components = foreground.components()[0]
    hollows = _background(foreground)[1] - 1
    if foreground.ndim == 2:
        return components, hollows
    return components, components + hollows - _euler_number(Tiles.of(foreground)), hollows


def filled(mask: Foreground) -> Foreground:
    """Return a binary mask with its cavities filled."""
    background, _, piece_of_run = _background(mask)
    return mask.merged().joined(background.relabelled(piece_of_run > 0))


def largest_component(labels: Foreground, *, diagonal: bool = True) -> Foreground:
    """Keep the largest component of the merged classes; of equals, the first in C order."""
    count, component_of_run = labels.components(diagonal=diagonal)
    if count < 2:
        return labels
    largest = np.bincount(component_of_run, labels.lengths).argmax()
    return labels.relabelled(np.where(component_of_run == largest, labels.values, 0))


def _background(mask: Foreground) -> tuple[Foreground, int, np.ndarray]:
    """Return the background around a mask, its number of pieces, and each run's. Piece 0 is the outside."""
    runs = complement(mask.runs, mask.rows, mask.box, mask.ndim == 2) if len(mask.runs) else mask.runs
    background = Foreground(mask.shape, runs, np.ones(len(runs), np.int64))
    count, piece_of_run = background.components(diagonal=False)
    return background, max(count, 1), piece_of_run


def _euler_gains() -> np.ndarray:
    """Return what a voxel adds to the Euler number, for each pattern of its 13 earlier neighbours."""
    # A step also names a cell of the voxel's cube: itself, a face, an edge or a corner.
    earlier = STEPS[:CENTRE]
    holders = ((earlier == 0) | (earlier == STEPS[:, None])).all(axis=2) @ (1 << np.arange(CENTRE))
    is_new = np.arange(1 << CENTRE)[:, None] & holders == 0
    return is_new @ (-1) ** (STEPS == 0).sum(axis=1)


_EULER_GAINS = _euler_gains().astype(np.int8)


def _euler_number(mask: Tiles) -> int:
    spots = mask.border(diagonal=True).spots()  # Inner voxels add nothing.
    return int(_EULER_GAINS[mask.patterns(spots) & len(_EULER_GAINS) - 1].sum())
