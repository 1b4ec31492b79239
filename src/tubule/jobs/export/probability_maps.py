"""Stored probabilities as an image."""

import zipfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from tubule import io
from tubule.errors import InputError, concerning
from tubule.foreground import Foreground
from tubule.io.atomic import PathLike
from tubule.io.folders import candidates
from tubule.io.probabilities import find_probabilities, probabilities_path, read_probabilities
from tubule.probabilities import Probabilities
from tubule.selection import Choice, Selection
from tubule.volume import Grid, Image, Volume

WHOLE = 255
"""Probabilities are stored as parts of this."""


def read_probability_map(
    path: PathLike, *, classes: Choice | None = None, names: Mapping[int, str] | None = None
) -> Image:
    """Read the probability of any vessel, or of some classes, on the scan's grid.

    The stored form keeps steps of 1/255, and the four likeliest classes of each voxel. A voxel that is at least
    95% likely to be background is left out, and is 0 here.

    Parameters
    ----------
    path : path
        A label map that was predicted with its probabilities, by Tubule or by nnU-Net; or their own `.npz` file.
    classes : str, list or mapping, optional
        Add up these classes, by name or value. By default all that is not background.
    names : mapping of int to str, optional
        Class names, for a label map that has none.

    Returns
    -------
    Image
        With `array` of shape `(1, *grid.shape)`: float32 from 0 to 1, in the index order of the label map.
    """
    reading = io.Reading(names=names).near(path)
    parts, grid = probability_parts(probability_file(Path(path)), reading, Selection.of(classes))
    return Image(replace(parts, values=parts.values / WHOLE).to_array(np.float32)[None], grid)


def holds_probabilities(path: Path) -> bool:
    """Tell whether a file is Tubule's or nnU-Net's stored probabilities."""
    return bool({"background.npy", "probabilities.npy"} & _members(path))


def _members(path: Path) -> set[str]:
    if path.suffix.lower() == ".npz":
        with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
            return set(archive.namelist())
    return set()


def probability_file(path: Path) -> Path:
    """Return the file of a label map's probabilities; or the path itself, if it is one."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if found := path if holds_probabilities(path) else find_probabilities(path):
        return found
    raise InputError(
        f"{path} has no probabilities at {probabilities_path(path)}. Predict with --probabilities."
    )


def probability_parts(path: Path, reading: io.Reading, selection: Selection) -> tuple[Foreground, Grid]:
    """Return a map whose values are the probability in parts of `WHOLE`, and its grid."""
    like = _labels_of(path, reading)
    stored = read_probabilities(path, like)
    with concerning(path):
        parts = _sum_of(stored, selection, like.names or reading.class_names)
    voxels = stored.support.voxels[:, -stored.support.ndim :]
    return Foreground.from_voxels(voxels, parts, like.grid.shape), like.grid


def _labels_of(path: Path, reading: io.Reading) -> Volume:
    """Return the label map that gives the probabilities their grid and names, or else their own bare grid."""
    is_stock = "probabilities.npy" in _members(path)
    absolute = path.absolute()
    folder = absolute.parent if is_stock else absolute.parent.parent
    for labels in candidates(folder).get(io.case_name(path), []):
        if labels != absolute and find_probabilities(labels) == absolute:
            return io.read_labels(labels, spacing=reading.spacing)
    if is_stock:
        raise InputError(
            f"{path}: nnU-Net stores no grid with its probabilities. Put their label map beside them."
        )
    with io.blaming(path), np.load(path) as stored:
        shape = tuple(stored["shape"].tolist())
        is_placed = bool(stored["has_orientation"])
        grid = Grid(shape, stored["affine"], has_orientation=is_placed)
    return Volume(Foreground.from_voxels(np.empty((0, len(shape))), 1, shape), grid)


def _sum_of(stored: Probabilities, selection: Selection, names: Mapping[int, str]) -> np.ndarray:
    if not selection:
        return WHOLE - stored.background
    present = np.unique(stored.classes).tolist()
    chosen = list(selection.resolve(present, names)[0])
    if present and not {*present, *names} & set(chosen):
        raise InputError(
            f"it holds no probabilities of the chosen classes, only of {', '.join(map(str, present))}."
        )
    return stored.values.sum(axis=1, dtype=int, where=np.isin(stored.classes, chosen)).clip(max=WHOLE)
