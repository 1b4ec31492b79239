"""`skeletonize`: check the input, run one method, and wrap its graph."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from tubule.errors import InputError, check_choice
from tubule.execution.threads import thread_count
from tubule.foreground import Foreground
from tubule.skeleton.graph import Root, Skeleton, rooted
from tubule.skeleton.lee import trace_lee
from tubule.skeleton.mpc import trace_mpc
from tubule.skeleton.paper import PRESETS, trace_paper
from tubule.skeleton.traced import Traced
from tubule.volume import Grid, Labels, Volume, as_foreground, spacing_of

Method = Literal["mpc", "paper", "lee"]
METHODS: tuple[Method, ...] = get_args(Method)


def skeletonize(
    labels: Labels,
    *,
    spacing: ArrayLike | None = None,
    method: Method = "mpc",
    preset: str | tuple[float, float] | None = None,
    loops: bool = True,
    merge_classes: bool = False,
    open_faces: bool = False,
    root: Root | Sequence[Root] | None = None,
    threads: int | None = None,
) -> Skeleton:
    """Find the centrelines of a 2D or 3D label map.

    Parameters
    ----------
    labels : array_like of int or bool, or Volume
        Classes, with 0 for background. It is never changed.
    spacing : (ndim,) sequence of float, optional
        Voxel size in mm along each array axis. By default a volume's own, or 1.
    method : {"mpc", "paper", "lee"}
        `"mpc"` traces minimum-cost paths, gives every class a skeleton, keeps loops and keeps touching vessels
        apart. `"paper"` is MPC-Skel as published, a tree on the merged classes. `"lee"` thins the merged classes.
    preset : {"aorta", "airway"} or (float, float), optional
        For `"paper"` only: its alpha-2 and beta, which it multiplies by the largest spacing. By default `"aorta"`.
    loops : bool
        If false, every loop is opened at its narrowest edge.
    merge_classes : bool
        Trace all classes as one vessel, as `"paper"` and `"lee"` always do. Voxels still carry their class.
    open_faces : bool
        Take the array's faces for cuts through the vessels, as in a training patch, and not for walls.
    root : point, class or list of them, optional
        Where the trees start: nearest to an array index, or at the proximal end of a class, given by name or value.
        By default their taper and fork angles decide.
    threads : int, optional
        Threads over components, by default all cores. The result does not depend on it.

    Returns
    -------
    Skeleton
        Empty if there is no foreground.

    Examples
    --------
    >>> bar = np.zeros((9, 9, 30), np.uint8)
    >>> bar[2:7, 2:7, :] = 3
    >>> skeleton = skeletonize(bar, spacing=(0.5, 0.5, 0.5))
    >>> skeleton.voxels[[0, -1]].tolist()
    [[4, 4, 2], [4, 4, 27]]
    >>> branch = skeleton.branches()[0]
    >>> branch.label, branch.length, branch.mean_radius
    (3, 12.5, 1.25)
    """
    check_choice("method", method, METHODS)
    if preset is not None and method != "paper":
        raise InputError(
            f'preset belongs to method="paper", but the method is "{method}", which needs no settings.'
        )
    scale, margin = _paper_settings("aorta" if preset is None else preset)
    threads = thread_count(threads)
    foreground = as_foreground(labels)
    sizes = spacing_of(labels, spacing, foreground.ndim)
    # A 2D map has no steps along the first of the three axes, so any size within the others' range serves.
    sizes3 = np.array([max(sizes), *sizes][-3:])

    lumen = foreground if method == "mpc" and not merge_classes else foreground.merged()
    if not foreground.count:
        traced = Traced(foreground.voxels, np.zeros((0, 2), np.int32), np.zeros(0))
    elif method == "mpc":
        traced = trace_mpc(lumen, sizes3, open_faces=open_faces, threads=threads)
    elif method == "paper":
        largest = max(sizes)
        traced = trace_paper(
            lumen, sizes3, scale=scale * largest, margin=margin * largest, open_faces=open_faces
        )
    else:
        traced = trace_lee(lumen, sizes3, open_faces=open_faces)

    runs = np.searchsorted(foreground.offsets, foreground.locate(traced.voxels), side="right") - 1
    skeleton = Skeleton(
        voxels=traced.voxels[:, -foreground.ndim :].astype(np.intp),
        edges=traced.edges.astype(np.intp),
        radii=traced.radii,
        labels=foreground.values[runs].astype(_class_type(labels, foreground)),
        grid=_grid(labels, foreground, None if spacing is None else sizes),
        names=labels.names if isinstance(labels, Volume) else {},
        lumen=Foreground(lumen.shape, lumen.runs, lumen.values),  # Without its tables, which are large.
    )
    skeleton = skeleton if loops else skeleton.without_loops()
    return rooted(skeleton, root)


def _paper_settings(preset: str | tuple[float, float]) -> tuple[float, float]:
    if isinstance(preset, str):
        check_choice("preset", preset, PRESETS)
        return PRESETS[preset]
    if np.shape(preset) != (2,) or not all(0 <= value < 1e6 for value in preset):
        raise InputError(
            f"preset is {preset}, but must be a name or two numbers, each 0 or more and below 1e6."
        )
    return preset


def _class_type(labels: Labels, foreground: Foreground) -> np.dtype:
    if isinstance(labels, np.ndarray) and labels.dtype.kind in "biu":
        return labels.dtype
    return np.min_scalar_type(foreground.values.max(initial=0))


def _grid(labels: Labels, foreground: Foreground, spacing: tuple[float, ...] | None) -> Grid:
    if not isinstance(labels, Volume):
        return Grid.from_spacing(foreground.shape, spacing)
    if spacing is None or spacing == labels.spacing:
        return labels.grid
    stretch = [*np.divide(spacing, labels.spacing), 1.0, 1.0][:4]
    return replace(labels.grid, affine=labels.affine * stretch, has_spacing=True)
