"""Lengths, cross-sections, stenoses and volumes of the vessels in a label map."""

from typing import Any

from numpy.typing import ArrayLike

from tubule.measuring.columns import Columns, Measurements
from tubule.measuring.tables import tabulate
from tubule.skeleton.tracing import Tracing
from tubule.volume import Labels, as_volume

__all__ = ["Columns", "Measurements", "measure", "tabulate"]


def measure(
    labels: Labels, *, spacing: ArrayLike | None = None, threads: int | None = None, **tracing: Any
) -> Measurements:
    """Measure the vessels, lesions, junctions and cross-sections of a 2D or 3D label map.

    Parameters
    ----------
    labels : Volume, or array_like of int or bool
        Classes, with 0 for background. It is never changed.
    spacing : (ndim,) sequence of float, optional
        Voxel size in mm along each array axis. By default a volume's own, or 1.
    threads : int, optional
        By default all cores. The result does not depend on it.
    **tracing
        What to measure: `classes="aorta=1+2,rest"`, `root=` points or classes, `path=(start, end)`,
        `ras=True` for points in RAS mm, `prune=mm`, and the options of `skeletonize`.
        See `tubule.skeleton.tracing.Tracing`.

    Returns
    -------
    Measurements
        The tables, each a dict of columns. They have no rows if there is no foreground. A figure
        that the voxels cannot support is NaN, or its row has a `caveat`.

    Examples
    --------
    >>> import numpy as np
    >>> vessel = np.zeros((11, 60), np.uint8)
    >>> vessel[3:8, 2:58] = 1
    >>> measure(vessel, spacing=(0.5, 0.5)).branches["equivalent_diameter"].round(2).tolist()
    [2.5]
    """
    vessels = Tracing(**tracing).trace(as_volume(labels, spacing), threads)
    return tabulate(vessels, vessels.kept())
