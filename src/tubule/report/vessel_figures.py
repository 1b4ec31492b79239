"""Pictures of one case's measurements: the numbered tree, and diameters along its main vessels."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tubule.colours import class_colour
from tubule.exports.picture import MOST_IN_LEGEND, WorldView, add_legend, draw_view, views_of
from tubule.foreground import Foreground
from tubule.measuring import Columns, Measurements
from tubule.measuring.straightening import straighten
from tubule.report.blocks import Figure
from tubule.report.figures import figure_block
from tubule.skeleton import Skeleton
from tubule.volume import Image
from tubule.wording import class_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure as Canvas

_WIDTH = 12.0
"""Of every figure, in inches."""

_LEFT, _RIGHT, _BELOW, _ABOVE = 0.9, 0.12, 0.5, 0.1
"""Inches around a panel, for its ticks and titles. A layout engine would draw each figure twice."""

_MOST_VESSELS = 6
_MOST_NUMBERS = 600
_LEGEND_COLUMNS = 5
_FONT = 8
_GREY = "#8a96a3"


def tree_figures(skeleton: Skeleton, labels: Foreground) -> list[Figure]:
    """Draw the tree from each side, and number as many branches as there is room for."""
    from matplotlib import figure

    views, points = views_of(skeleton.grid), skeleton.centreline
    figures: list[Figure] = []
    extent = np.ptp(points, axis=0) + 4 * skeleton.radii.max()
    crowded = len(skeleton.branches()) > 60
    for shown in [[view] for view in views] if crowded else [views]:
        widths = extent[[view.across for view in shown]]
        height = (_WIDTH - len(shown)) * max(extent[view.up] for view in shown) / widths.sum()
        height = np.clip(height, 2, 11 if crowded else 8) + 0.6
        legend = 0 if figures else 0.25 * (min(len(labels.classes), MOST_IN_LEGEND) // _LEGEND_COLUMNS) + 0.45
        canvas = figure.Figure(figsize=(_WIDTH, height + legend))
        gap = _LEFT * len(shown) / (_WIDTH - _RIGHT - _LEFT * len(shown))
        grid = _margins(canvas, legend) | {"wspace": gap, "width_ratios": widths.clip(widths.max() / 4)}
        panels = canvas.subplots(1, len(shown), squeeze=False, gridspec_kw=grid)[0]
        for axes, view in zip(panels, shown, strict=True):
            draw_view(axes, skeleton, labels, view)
            axes.apply_aspect()  # Numbers need the final scale.
        if legend:
            add_legend(canvas, labels, skeleton.names, columns=_LEGEND_COLUMNS)
        numbered = set().union(
            *(_number(axes, skeleton, view) for axes, view in zip(panels, shown, strict=True))
        )
        caption = "The centrelines, with their branches numbered as in the table."
        if left := len(skeleton.branches()) - len(numbered):
            caption += f" There is no room here for {left:,} of the {len(skeleton.branches()):,} numbers."
        figures.append(figure_block(canvas, caption))
    return figures


def _margins(canvas: "Canvas", legend: float = 0) -> dict[str, Any]:
    height = canvas.get_figheight()
    sides = {"left": _LEFT / _WIDTH, "right": 1 - _RIGHT / _WIDTH}
    return sides | {"bottom": (legend + _BELOW) / height, "top": 1 - _ABOVE / height}


def _number(axes: "Axes", skeleton: Skeleton, view: WorldView) -> set[int]:
    """Write each branch's number on it, near its middle, unless it would cover another. Large ones go first."""
    from matplotlib.collections import PolyCollection

    points, branches = skeleton.centreline[:, view], skeleton.branches()
    on_paper = axes.transData.transform(points) * 72 / axes.figure.dpi / _FONT
    boxes, numbered = np.zeros((0, 3)), set()
    for index in np.argsort([-branch.length * branch.mean_radius for branch in branches])[:_MOST_NUMBERS]:
        rows, text = branches[index].rows, str(index + 1)
        rows = rows[(np.array([0.5, 0.65, 0.35, 0.8, 0.2, 0.92]) * len(rows)).astype(int)]
        apart, half = np.abs(on_paper[rows, None] - boxes[:, :2]), 0.32 * len(text) + 0.15
        free = ((apart[..., 0] > boxes[:, 2] + half) | (apart[..., 1] > 1.2)).all(axis=1)
        if free.any():
            row = rows[free.argmax()]
            x, y = points[row]
            axes.text(x, y, text, fontsize=_FONT, ha="center", va="center")
            boxes = np.vstack([boxes, [*on_paper[row], half]])
            numbered.add(int(index))
    halves = np.column_stack([boxes[:, 2], np.full(len(boxes), 0.55)])
    corners = (boxes[:, None, :2] + halves[:, None] * [(-1, -1), (1, -1), (1, 1), (-1, 1)]) * _FONT / 72
    inches = axes.figure.dpi_scale_trans
    backing = PolyCollection(list(corners), facecolor="white", alpha=0.8, zorder=2.5, transform=inches)
    axes.add_collection(backing, autolim=False)
    return numbered


def main_vessels(branches: Columns) -> list[np.ndarray]:
    """Return chains of rows of the branch table, largest first.

    At a fork, a chain follows the greatest volume of its own class, and else of any.
    """
    parents, classes = branches["parent"] - 1, branches["class"]
    beyond, own, onward = branches["volume"].copy(), branches["volume"].copy(), np.full(len(parents), -1)
    best = [(-1.0, -1.0)] * len(parents)
    for row in np.flatnonzero(parents >= 0)[::-1]:
        parent = parents[row]
        merit = (own[row] * (classes[row] == classes[parent]), beyond[row])
        own[parent], beyond[parent] = own[parent] + merit[0], beyond[parent] + merit[1]
        if merit > best[parent]:
            best[parent], onward[parent] = merit, row
    chains = [[row] for row in np.setdiff1d(np.arange(len(parents)), onward)]
    for chain in chains:
        while onward[chain[-1]] >= 0:
            chain.append(onward[chain[-1]])
    measured = [np.array(chain) for chain in chains if branches["sections"][chain].sum() > 1]
    return sorted(measured, key=lambda chain: -branches["volume"][chain].sum())


def profile_figures(tables: Measurements, image: Image | None) -> list[Figure]:
    """Draw the diameters along the largest vessels, each under its straightened image if there is one."""
    return [_profile(tables, chain, image) for chain in main_vessels(tables.branches)[:_MOST_VESSELS]]


def _profile(tables: Measurements, chain: np.ndarray, image: Image | None) -> Figure:
    from matplotlib import figure

    branches, unit = tables.branches, tables.branches["unit"][0]
    on_chain = np.isin(tables.profiles["branch"], chain + 1)
    profile = {title: column[on_chain] for title, column in tables.profiles.items()}
    along, clear = profile["root_distance"], profile["mark"] == ""
    start, widest = along[0] - profile["distance"][0], profile["max_diameter"][clear].max()
    borders = start + np.append(0, branches["length"][chain].cumsum())

    heights = [np.clip(_WIDTH * 2 * widest / np.ptp(borders), 0.8, 2.4)] * (image is not None) + [2.4]
    canvas = figure.Figure(figsize=(_WIDTH, sum(heights) + 0.3))
    grid = _margins(canvas) | {"hspace": 0.08, "height_ratios": heights}
    *above, axes = canvas.subplots(len(heights), squeeze=False, sharex=True, gridspec_kw=grid)[:, 0]
    if image is not None:
        reach = max(widest, np.ptp(borders) * heights[0] / _WIDTH / 2)
        ribbon = straighten(image, np.column_stack([profile[axis] for axis in "xyz"]), along, reach=reach)
        low, high = np.percentile(seen, (1, 99.5)) if len(seen := ribbon[np.isfinite(ribbon)]) else (0, 1)
        extent = (along[0], along[-1], -reach, reach)
        above[0].imshow(
            ribbon, "gray", vmin=low, vmax=high, extent=extent, aspect="auto", interpolation="none"
        )
        above[0].set(ylabel=unit, facecolor="black")

    axes.plot(along, profile["inscribed_diameter"], color=_GREY, linewidth=0.8)
    for value in np.unique(profile["class"]).tolist():
        shown, colour = np.where(clear & (profile["class"] == value), 1, np.nan), class_colour(value)
        axes.fill_between(
            along, shown * profile["min_diameter"], profile["max_diameter"], color=colour, alpha=0.3, lw=0
        )
        axes.plot(along, shown * profile["equivalent_diameter"], color=colour, linewidth=1.8)
    top = 1.15 * max(widest, profile["inscribed_diameter"].max())
    axes.vlines(borders[1:-1], 0, top, color="#dde2e7", linewidth=0.8, zorder=0)
    axes.set(xlim=borders[[0, -1]], ylim=(0, top), xlabel=f"distance from the root ({unit})")
    axes.set_ylabel(f"{'width' if 'width' in profile else 'diameter'} ({unit})")
    axes.spines[["top", "right"]].set_visible(False)
    for row, left, right in zip(chain, borders[:-1], borders[1:], strict=True):
        if right - left > np.ptp(borders) / 140 * len(str(row + 1)):
            axes.text((left + right) / 2, top, str(row + 1), fontsize=_FONT + 1, ha="center", va="top")

    names = dict(zip(branches["class"][chain].tolist(), branches["name"][chain], strict=True))
    numbers = f"branch{'es' * (len(chain) > 1)} {', '.join(map(str, chain + 1))}"
    return figure_block(canvas, f"{', '.join(class_name(value, names) for value in names)}: {numbers}.")
