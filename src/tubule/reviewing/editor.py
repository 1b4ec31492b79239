"""Selections, corrections and their history."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from tubule._kernels.lazy import lazy
from tubule.errors import InputError
from tubule.findings import classes_at
from tubule.findings.differences import Patch
from tubule.foreground import Foreground
from tubule.refining.pieces import painted
from tubule.reviewing.scaffold import Scaffold
from tubule.sides import side_pairs
from tubule.volume import Labels, Volume, as_foreground, as_volume

_SLANT = 2.0
"""A border that is moved may have lain aslant, over this many radii."""


@dataclass(frozen=True, eq=False)
class Step:
    """One correction.

    Attributes
    ----------
    action : str
        The method that made it, such as "rename".
    patch : Patch
        The voxels that it changed, as they were (`old`) and as they became (`new`).
    """

    action: str
    patch: Patch


class Border(NamedTuple):
    """A border that can be moved to a point: the class beyond it, its distance in mm, and the voxels between."""

    label: int
    distance: float
    selection: np.ndarray


class Editor:
    """Corrects a label map along its vessels. No voxel outside a selection changes.

    A point is the array index of a labelled voxel. A selection is an array of flags, one for each of the
    editor's `voxels`, so selections combine with `&`, `|` and `~`. It ends in planes across the vessel.

    Parameters
    ----------
    labels : Volume or array
        2D or 3D. It is never changed.
    unrefined : Volume or array, optional
        The same case before refining, for `take_back`.
    steps : iterable of Step
        The history of an earlier editor of these labels, which is applied.

    Attributes
    ----------
    labels : (V,) int
        The class that each of the `voxels` has now, or 0.
    names : dict
        Class names, by which `swap_sides` finds left and right.
    steps, undone : list of Step
        What `undo` and `redo` would take, each from its end.

    Examples
    --------
    >>> mask = np.zeros((40, 40), int)
    >>> mask[2:38, 18:23], mask[19:22, 23:38] = 1, 1
    >>> editor = Editor(mask)
    >>> editor.rename(editor.branch((20, 33)), 2)
    >>> editor.volume.array[20, [20, 25, 35]].tolist()
    [1, 2, 2]
    >>> editor.undo()
    >>> bool((editor.volume.array == mask).all())
    True
    """

    def __init__(
        self, labels: Labels, *, unrefined: Labels | None = None, steps: Iterable[Step] = ()
    ) -> None:
        volume = as_volume(labels)
        earlier = volume.foreground if unrefined is None else as_foreground(unrefined)
        if earlier.shape != volume.grid.shape:
            raise InputError(
                f"the labels have shape {volume.grid.shape}, but before refining {earlier.shape}."
            )
        self.grid, self.names = volume.grid, dict(volume.names)
        self.steps, self.undone = list(steps), list[Step]()
        self._traced = volume.foreground
        for other in (earlier, *(step.patch.new for step in self.steps)):
            if (missing := self._traced.locate(other.voxels) < 0).any():
                self._traced = self._traced.joined(painted(other, np.where(missing, other.labels, 0)))
        self.support = self._traced.merged()
        self.labels = classes_at(volume.foreground, self.support.voxels)
        self.unrefined = classes_at(earlier, self.support.voxels)
        for step in self.steps:
            self._replace(*step.patch)

    @property
    def voxels(self) -> np.ndarray:
        """(V, ndim) indices of all voxels that are labelled, or were at some time."""
        return self.support.voxels[:, -self.support.ndim :]

    @property
    def volume(self) -> Volume:
        """The label map as it is now."""
        return Volume(painted(self.support, self.labels), self.grid, dict(self.names))

    @lazy
    def scaffold(self) -> Scaffold:
        """The centrelines, which the first selection traces."""
        return Scaffold.trace(Volume(self._traced, self.grid, self.names))

    def number_at(self, point: ArrayLike) -> int:
        """Return which of the `voxels` a point is."""
        index = np.asarray(point)
        is_index = index.shape == (self.support.ndim,) and index.dtype.kind in "iu"
        if not (is_index and ((index >= 0) & (index < self.grid.shape)).all()):
            raise InputError(f"{index.tolist()} is not an index into an array of shape {self.grid.shape}.")
        number = int(self.support.locate(index[None])[0])
        if number < 0 or not self.labels[number]:
            raise InputError(f"there is no vessel at {index.tolist()}.")
        return number

    def branch(self, point: ArrayLike) -> np.ndarray:
        """Select the branch at a point, as far as the next fork or change of name each way."""
        number, scaffold = self.number_at(point), self.scaffold
        own = scaffold.voxels_of(scaffold.branches == scaffold.branches[scaffold.owners[number]])
        return self._joined_to(number, own & self.same_name(point))

    def stretch(self, point: ArrayLike) -> np.ndarray:
        """Select all that hangs together with a point and has its name, through any forks."""
        return self._joined_to(self.number_at(point), self.same_name(point))

    def same_name(self, point: ArrayLike) -> np.ndarray:
        """Select the whole class of a point."""
        return self.labels == self.labels[self.number_at(point)]

    def beyond(self, point: ArrayLike, *, backwards: bool = False) -> np.ndarray:
        """Select all that lies beyond a point, away from the root; or `backwards`, the rest of its tree."""
        number = self.number_at(point)
        skeleton = self.scaffold.skeleton
        row = self.scaffold.owners[number]
        rows = skeleton.beyond(row)
        if backwards:
            components = skeleton.topology.components
            rows = (components == components[row]) & ~rows
            rows[row] = True
        return self._joined_to(number, self.scaffold.voxels_of(rows) & (self.labels > 0))

    def subtree(self, point: ArrayLike) -> np.ndarray:
        """Select the whole `branch` at a point, and all `beyond` it."""
        return self.branch(point) | self.beyond(point)

    def between(self, start: ArrayLike, end: ArrayLike) -> np.ndarray:
        """Select the way between two points, without its side branches. Through a loop it takes the thick way."""
        first, last = self.scaffold.owners[[self.number_at(start), self.number_at(end)]]
        present = self.labels[self.scaffold.numbers] > 0
        present[[first, last]] = True
        costs, before = self._search(first, present, thick=True)
        if np.isinf(costs[last]):
            raise InputError("no vessel joins the two points.")
        return self.scaffold.voxels_of(_way_back(before, last)) & (self.labels > 0)

    def borders(self, point: ArrayLike) -> list[Border]:
        """List the borders that could move to a point: one for each class that its own meets, the nearest first."""
        number, scaffold = self.number_at(point), self.scaffold
        row, own = scaffold.owners[number], self.labels[number]
        names = self.labels[scaffold.numbers]
        names[row] = own
        distances, before = self._search(row, names == own, thick=False)
        ends = np.concatenate([scaffold.skeleton.edges, scaffold.skeleton.edges[:, ::-1]])
        ends = ends[np.isfinite(distances[ends[:, 0]]) & ~np.isin(names[ends[:, 1]], (0, own))]
        ends = ends[np.argsort(distances[ends[:, 0]], kind="stable")]
        found = []
        for inside, outside in ends[np.sort(np.unique(names[ends[:, 1]], return_index=True)[1])]:
            past, _ = self._search(outside, names == names[outside], thick=False)
            slanted = np.flatnonzero(past <= _SLANT * scaffold.skeleton.radii[outside])
            way = scaffold.voxels_of(np.append(_way_back(before, inside), slanted))
            found.append(Border(int(names[outside]), float(distances[inside]), way & (self.labels == own)))
        return found

    def rename(self, selection: np.ndarray, label: int) -> None:
        """Give a selection a class, which may be a new one."""
        if label < 1:
            raise InputError(f"a class is a whole number from 1, but {label} was given.")
        self._change("rename", selection & (self.labels > 0), label)

    def remove(self, selection: np.ndarray) -> None:
        """Turn a selection into background."""
        self._change("remove", selection, 0)

    def move_border(self, point: ArrayLike, label: int | None = None) -> None:
        """Move the nearest border along the vessel to a point; with `label`, the nearest with that class."""
        borders = [border for border in self.borders(point) if label in (None, border.label)]
        if not borders:
            raise InputError("this vessel has no such border to move.")
        self._change("move_border", borders[0].selection, borders[0].label)

    def swap_sides(self, selection: np.ndarray | None = None) -> None:
        """Exchange the names of left and right, in a selection or else everywhere."""
        swapped = self.labels.copy()
        for label, mirrored in mirror_classes(self.names).items():
            swapped[self.labels == label] = mirrored
        chosen = self.labels > 0 if selection is None else selection
        if (swapped == self.labels)[chosen].all():
            raise InputError("no name here has a counterpart on the other side, as L-ICA has in R-ICA.")
        self._change("swap_sides", chosen, swapped)

    def take_back(self, selection: np.ndarray) -> None:
        """Give a selection the labels that it had before refining."""
        self._change("take_back", selection, self.unrefined)

    def undo(self) -> None:
        """Take back the last correction."""
        if not self.steps:
            raise InputError("there is nothing to undo.")
        self.undone.append(self.steps.pop())
        self._replace(self.undone[-1].patch.new, self.undone[-1].patch.old)

    def redo(self) -> None:
        """Make the correction again that was undone last."""
        if not self.undone:
            raise InputError("there is nothing to redo.")
        self.steps.append(self.undone.pop())
        self._replace(*self.steps[-1].patch)

    def _change(self, action: str, selection: np.ndarray, labels: np.ndarray | int) -> None:
        changed = selection & (self.labels != labels)
        if not changed.any():
            raise InputError("that would change nothing.")
        old, new = (painted(self.support, np.where(changed, one, 0)) for one in (self.labels, labels))
        self.labels = np.where(changed, labels, self.labels)
        self.steps.append(Step(action, Patch(old, new)))
        self.undone.clear()

    def _replace(self, old: Foreground, new: Foreground) -> None:
        self.labels = self.labels.copy()
        self.labels[self.support.locate(old.voxels)] = 0
        self.labels[self.support.locate(new.voxels)] = new.labels

    def _joined_to(self, number: int, flags: np.ndarray) -> np.ndarray:
        """Keep the flagged voxels that are connected to one of them."""
        mask = painted(self.support, flags.astype(np.int64))
        pieces = np.full(len(flags), -1)
        pieces[flags] = mask.components()[1].repeat(mask.lengths)
        return pieces == pieces[number]

    def _search(self, row: int, allowed: np.ndarray, *, thick: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the cost of the best way from a row to each other through those `allowed`, and the row before."""
        topology = self.scaffold.skeleton.topology
        kept = allowed[topology.edges].all(axis=1)
        costs = topology.lengths + 1e-9  # An edge within a junction has no length.
        if thick:
            costs = costs / np.square(topology.radii[topology.edges].mean(axis=1))
        graph = topology.matrix(topology.edges[kept], costs[kept])
        return csgraph.dijkstra(graph, indices=row, return_predecessors=True)


def mirror_classes(names: Mapping[int, str]) -> dict[int, int]:
    """Return the counterpart of each class that has one on the other side."""
    return {one: other for pair in side_pairs(names) for one, other in (pair, pair[::-1])}


def _way_back(before: np.ndarray, row: int) -> np.ndarray:
    rows = [row]
    while before[rows[-1]] >= 0:
        rows.append(before[rows[-1]])
    return np.array(rows)
