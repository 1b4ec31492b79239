"""Probabilities beside a label file: Tubule's compact form, or what nnU-Net's `--save_probabilities` wrote."""

import math
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tubule.errors import InputError, check_format
from tubule.foreground import Foreground
from tubule.geometry import PICTURE, Reorientation, reorientation_between
from tubule.geometry.axes import AxisOrder
from tubule.io.atomic import PathLike, replacing
from tubule.io.folders import case_name
from tubule.io.messages import blaming
from tubule.probabilities import Probabilities
from tubule.volume import Grid, Volume

FORMAT = 1
_DENSE = "probabilities.npy"
_LEAST_BELIEVED = 0.5
"""Of the labelled voxels. Cleaning adds a few that the network doubts; another case's file backs next to none."""


def probabilities_path(labels: PathLike) -> Path:
    """Return where Tubule keeps the probabilities of a label file. In a subfolder, they are never a case.

    >>> probabilities_path("out/a.nii.gz").as_posix()
    'out/probabilities/a.npz'
    """
    return Path(labels).parent / "probabilities" / f"{case_name(labels)}.npz"


def find_probabilities(labels: PathLike) -> Path | None:
    """Return the probabilities file of a label file: Tubule's, or else nnU-Net's `.npz` of the same name."""
    ours = probabilities_path(labels)
    stock = Path(labels).with_name(f"{case_name(labels)}.npz")
    if ours.is_file():
        return ours
    if not stock.is_file() or stock == Path(labels):
        return None
    with blaming(stock):
        # A file that is cut short is no archive. Reading it will say so.
        return stock if not zipfile.is_zipfile(stock) or zipfile.Path(stock, _DENSE).exists() else None


def write_probabilities(path: PathLike, probabilities: Probabilities, grid: Grid) -> None:
    """Write probabilities with the grid that they lie on, whole or not at all."""
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(
            file,
            format_version=FORMAT,
            shape=grid.shape,
            affine=grid.affine,
            has_orientation=grid.has_orientation,
            runs=probabilities.support.runs,
            classes=probabilities.classes.astype(np.min_scalar_type(probabilities.classes.max(initial=0))),
            values=probabilities.values,
            background=probabilities.background,
        )


def read_probabilities(path: PathLike, like: Volume) -> Probabilities:
    """Read the probabilities of the label map `like`, in its storage order. Another scan's are refused."""
    with blaming(path):
        if Path(path).is_file() and not zipfile.is_zipfile(path):
            raise InputError("the file is cut short or damaged. Copy it again, or remove it.")
        with zipfile.ZipFile(path) as archive:
            is_stock = _DENSE in archive.namelist()
            found, turns = _stock(archive, like.grid) if is_stock else _compact(path, like.grid)
        fits = {turn: _fit(found, turn.inverse.apply(like.foreground)) for turn in turns}
        best = max(fits, key=fits.__getitem__, default=None)
        if best is None or fits[best].believed < _LEAST_BELIEVED * like.foreground.count:
            raise InputError("these probabilities do not fit the labels. Predict again, or remove the file.")
        return found.turned(best.axes, best.flips)


class _Fit(NamedTuple):
    """How many labelled voxels a network takes for vessel, and how many for their very class."""

    believed: int
    named: int


def _fit(found: Probabilities, labels: Foreground) -> _Fit:
    """Compare by the likeliest class. To be in the support tells nothing: an unsure model's is the whole scan."""
    rows = found.support.locate(labels.voxels)
    rows, classes = rows[rows >= 0], labels.labels[rows >= 0]
    is_vessel = found.values[rows].max(axis=1, initial=0) >= found.background[rows]
    is_named = is_vessel & (found.classes[rows, :1] == classes[:, None]).any(axis=1)
    return _Fit(int(is_vessel.sum()), int(is_named.sum()))


def _compact(path: PathLike, grid: Grid) -> tuple[Probabilities, list[Reorientation]]:
    """Return our own file's content, and the turn that brings it onto `grid` if there is one."""
    with np.load(path) as stored:
        check_format({key: stored[key].item() for key in stored if key == "format_version"}, FORMAT, "it")
        shape = tuple(stored["shape"].tolist())
        runs = stored["runs"].astype(np.int32)
        support = Foreground(shape, runs, np.ones(len(runs), np.int64))
        found = Probabilities(support, stored["classes"].astype(int), stored["values"], stored["background"])
        own = Grid(shape, stored["affine"], has_orientation=bool(stored["has_orientation"]))
    starts = np.ravel_multi_index(runs[:, :3].T, support.shape3)
    if (
        ((support.lengths < 1) | (runs[:, 3] > shape[-1])).any()
        or (np.diff(starts) < support.lengths[:-1]).any()
        or found.classes.shape != found.values.shape
        or not len(found.values) == len(found.background) == support.count
    ):
        raise ValueError("its tables disagree")
    if shape == grid.shape and not (own.has_orientation and grid.has_orientation):
        return found, [Reorientation(tuple(range(len(shape))))]
    turn = reorientation_between(own, grid)
    return found, [turn] if turn else []


def _stock(archive: zipfile.ZipFile, grid: Grid) -> tuple[Probabilities, list[Reorientation]]:
    """Return nnU-Net's, and the turn for each reader that can have made them. Its note of which is a pickle."""
    ndim, own = len(grid.shape), AxisOrder.of(grid)
    found = Probabilities.from_channels(_channels(archive, ndim))
    as_stored = Reorientation(tuple(range(ndim)))
    backwards = Reorientation(tuple(range(ndim))[::-1])
    # The usual one comes first, and so wins where the labels fit several alike.
    turns = [as_stored, backwards] if grid.header is PICTURE else [backwards, as_stored]
    turns.append(AxisOrder("RAS").reversed().towards(own, ndim))
    shape = found.support.shape
    return found, [turn for turn in turns if tuple(shape[axis] for axis in turn.axes) == grid.shape]


def _channels(archive: zipfile.ZipFile, ndim: int) -> Iterator[np.ndarray]:
    """Yield one class at a time, since all of them can take tens of gigabytes."""
    with archive.open(_DENSE) as file:
        np.lib.format.read_magic(file)
        (count, *shape), fortran, dtype = np.lib.format.read_array_header_1_0(file)
        if fortran or dtype.kind != "f":
            raise InputError("its array is not stored as nnU-Net stores probabilities.")
        sums = np.zeros(1)
        for _ in range(count):
            channel = np.frombuffer(file.read(math.prod(shape) * dtype.itemsize), dtype)
            sums = sums + channel[:: 1 + len(channel) // 1000]
            yield channel.reshape(shape[-ndim:])
    if not np.allclose(sums, 1, atol=0.05):
        raise InputError(
            "its probabilities do not add up to 1, as with a model of regions, so they cannot guide the "
            "labels. Move the file away."
        )
