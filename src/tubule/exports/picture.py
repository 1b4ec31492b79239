"""A picture of a skeleton over its labels, in the RAS coordinates of the tables."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tubule.colours import class_colour
from tubule.drawing import encoded
from tubule.foreground import Foreground
from tubule.io import replacing
from tubule.io.atomic import PathLike
from tubule.skeleton import Skeleton
from tubule.volume import Grid, Volume

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_IN_LEGEND = 48
_PIXELS = 1000
"""Along the longer side of a projection, at most."""

_ENDS = (("left", "right"), ("back", "front"), ("feet", "head"))


class WorldView(NamedTuple):
    """The world's axes that run across and up a picture."""

    across: int
    up: int


def views_of(grid: Grid) -> list[WorldView]:
    """Return the views from the front, the left and below, as a radiologist has them; in 2D, the map's own."""
    views = [WorldView(0, 2), WorldView(1, 2), WorldView(0, 1)]
    if len(grid.shape) == 3:
        return views
    return [max(views, key=lambda view: abs(np.linalg.det(grid.affine[list(view), :2])))]


def write_picture(path: PathLike, skeleton: Skeleton, volume: Volume | None) -> None:
    """Draw the skeleton in black with its tips as dots, over a see-through view of the classes."""
    from matplotlib.figure import Figure

    labels = volume.foreground if volume else skeleton.to_foreground()
    views = views_of(skeleton.grid)
    figure = Figure(figsize=(3 + 5 * len(views), 7.5), layout="constrained")
    for axes, view in zip(figure.subplots(1, len(views), squeeze=False)[0], views, strict=True):
        draw_view(axes, skeleton, labels, view)
    add_legend(figure, labels, skeleton.names, columns=2 + 2 * len(views))
    with replacing(path) as temporary:
        temporary.write_bytes(encoded(figure, "png", dpi=110, pil_kwargs={"compress_level": 3}))


def add_legend(figure: "Figure", labels: Foreground, names: dict[int, str], *, columns: int) -> None:
    """Name the colours below a figure, unless there are too many."""
    from matplotlib.patches import Patch

    classes = labels.classes.tolist()
    if 0 < len(classes) <= MOST_IN_LEGEND:
        handles = [Patch(color=class_colour(value)) for value in classes]
        titles = [f"{value} {names.get(value, '')}"[:32] for value in classes]
        figure.legend(handles, titles, loc="outside lower center", ncols=columns, frameon=False)


def draw_view(axes: "Axes", skeleton: Skeleton, labels: Foreground, view: WorldView) -> None:
    """Draw one projection of the labels and of the smooth centreline."""
    grid = skeleton.grid
    if labels.count:
        pixels, extent = _projection(labels, grid, view)
        axes.imshow(pixels, extent=extent, origin="lower", interpolation="none")
    points = skeleton.centreline[:, view]
    bounds, rows, _ = skeleton.topology.chains([])
    axes.plot(*np.insert(points[rows], bounds[1:-1], np.nan, axis=0).T, color="black", linewidth=0.7)
    axes.plot(*points[skeleton.topology.degrees < 2].T, ".", color="black", markersize=3)
    axes.invert_xaxis()
    for axis, direction, way in ((view.across, axes.xaxis, -1), (view.up, axes.yaxis, 1)):
        anatomy = ", {} to {}".format(*_ENDS[axis][::way]) if grid.has_orientation else ""
        direction.set_label_text(f"{'xyz'[axis]} ({grid.unit}){anatomy}")


def _projection(
    labels: Foreground, grid: Grid, view: WorldView
) -> tuple[np.ndarray, tuple[float, float, float, float]]:
    """Return RGBA bytes and their extent: the highest class in each line of sight, darker where it is thick."""
    from scipy import ndimage

    sides = grid.affine[list(view), : labels.ndim]
    origin = grid.affine[list(view), 3]
    points = sides @ labels.voxels[:, -labels.ndim :].T
    shadow = np.abs(sides).sum(axis=1)  # Of one voxel.
    low = points.min(axis=1) - 2 * shadow
    high = points.max(axis=1) + 2 * shadow
    # An odd number of pixels to a voxel keeps a grid that is not oblique free of stripes.
    parts = (shadow / max(min(shadow) / 3, max(high - low) / _PIXELS)).astype(int)
    parts = np.maximum(parts - 1 + parts % 2, 1)
    size = np.maximum(shadow / parts, max(high - low) / (2 * _PIXELS))
    shape = np.rint((high - low) / size).astype(int) + 1
    cells = np.rint((points - low[:, None]) / size[:, None]).astype(np.intp)
    pixels = cells[1] * shape[0] + cells[0]
    thickness = np.bincount(pixels, minlength=shape.prod()).reshape(shape[::-1]).astype(np.float32)
    ranks = np.zeros(shape.prod(), np.int32)
    of_run = np.searchsorted(labels.classes, labels.values).astype(np.int32) + 1
    np.maximum.at(ranks, pixels, of_run.repeat(labels.lengths))
    ranks = ndimage.maximum_filter(ranks.reshape(shape[::-1]), parts[::-1])
    thickness = ndimage.uniform_filter(thickness, parts[::-1]).clip(0)
    colours = [bytes(3), *(bytes.fromhex(class_colour(value)[1:]) for value in labels.classes.tolist())]
    opacity = np.where(ranks, 110 + 15 * np.rint(8 * np.sqrt(thickness / thickness.max())), 0).astype(
        np.uint8
    )
    (left, bottom) = origin + low - size / 2
    (right, top) = origin + low + (shape - 0.5) * size
    return np.dstack([np.array([*map(list, colours)], np.uint8)[ranks], opacity]), (left, right, bottom, top)
