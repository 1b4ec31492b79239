"""Read label maps into their compact form, without ever holding the dense volume."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from tubule.checks import as_classes, name_key
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import PICTURE, onto_common_grid, onto_grid
from tubule.geometry.grids import holds
from tubule.geometry.numbering import renumbered, with_names
from tubule.io.atomic import PathLike
from tubule.io.blurred import looks_blurred, restored_mask
from tubule.io.colour_labels import classes_from_colours, packed
from tubule.io.endings import surface_ending
from tubule.io.folders import case_files, nothing_found
from tubule.io.formats import open_file
from tubule.io.messages import blaming, log
from tubule.io.stored import MAX_CLASSES, Stored
from tubule.io.structures import merge_structures
from tubule.volume import Volume

_NEAR_WHOLE = 0.05  # Labels that once went through scaled integers are off by up to about this much.


def read_labels(
    path: PathLike,
    *,
    spacing: ArrayLike | None = None,
    names: Mapping[int, str] | None = None,
    priority: Sequence[str] = (),
    resample: bool = False,
) -> Volume:
    """Read a label map, or a folder with one mask per structure.

    Parameters
    ----------
    path : path
        NIfTI, NRRD, MetaImage, GIPL, TIFF, NumPy, a picture such as PNG, DICOM-SEG, or a closed surface in STL
        or VTP; the ending picks the format.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis, for a file that has none. A surface otherwise gets voxels that
        resolve its thinnest vessel.
    names : mapping of int to str, optional
        Class names. Segments and masks that bear one of these names get its value.
    priority : sequence of str
        Names of structures, strongest first. An overlap that it does not decide is refused.
    resample : bool
        Move masks that lie on different grids to the first one's, by nearest neighbour.

    Returns
    -------
    Volume
        With `array` in the file's index order, `spacing` in mm, `affine` to RAS mm, and `names`.

    Raises
    ------
    InputError
        Naming the file, if it is missing, damaged, or holds anything but whole-number labels.
    """
    path = Path(path)
    priority = [priority] if isinstance(priority, str) else priority
    if path.is_dir():
        return _read_structures(path, spacing, names or {}, priority, resample)
    if surface_ending(path):
        from tubule.io.surface_files import read_filled

        return replace(read_filled(path, spacing), names=dict(names or {}))
    with blaming(path):
        stored = open_file(path, spacing, labels=True)
        foreground, own_names = _scan_sharp(stored, priority, path)
        if foreground.values.max(initial=0) > MAX_CLASSES and len(foreground.classes) > MAX_CLASSES:
            raise InputError(
                f"it has {len(foreground.classes):,} classes, past the limit of {MAX_CLASSES:,}."
            )
    volume = Volume(foreground.transposed() if stored.reverse else foreground, stored.grid, own_names)
    return with_names(volume, names) if names else volume


def _scan_sharp(stored: Stored, priority: Sequence[str], path: Path) -> tuple[Foreground, dict[int, str]]:
    """Scan labels. A blurred picture, also one that was saved as PNG since, is restored or refused."""
    if not stored.lossy:
        foreground, names = _scan(stored, priority)
        if stored.grid.header is not PICTURE or not looks_blurred(foreground):
            return foreground, names
        pixels = foreground.to_array()[..., None]
    else:
        pixels = np.concatenate(list(stored.chunks())).reshape(*stored.grid.shape, -1)
    mask = restored_mask(pixels)
    log.warning(f"Labels in {path.parent} are blurred, as by JPEG. They are cut at half of white.")
    return mask, {}


def _scan(stored: Stored, priority: Sequence[str]) -> tuple[Foreground, dict[int, str]]:
    """Return the classes in storage order, with their names."""
    shape = stored.stored_shape
    names = {segment.value: segment.name for segment in stored.segments}
    if stored.pieces:
        return merge_structures([stored.pieces()], names, priority), names
    if stored.colours and stored.channel_axis == len(shape):
        return classes_from_colours(Foreground.from_chunks(packed(stored.chunks(), stored.channels), shape))
    if stored.channels > 1 and not stored.segments:
        raise InputError(
            f"its shape is {(*stored.grid.shape, stored.channels)}, but labels are 2D or 3D with one value a "
            "voxel. Take the argmax of probabilities or one-hot channels, or save one volume per file."
        )
    if stored.channels > 1:
        return _merge_layers(stored, priority)
    foreground = _scan_values(stored, shape)
    if stored.palette is not None and _has_arbitrary_indices(stored.palette, foreground):
        rgb = (stored.palette[chunk] for chunk in stored.chunks())
        return classes_from_colours(Foreground.from_chunks(packed(rgb, 3), shape))
    return foreground, names


def _scan_values(stored: Stored, shape: tuple[int, ...]) -> Foreground:
    slope, intercept = stored.scale
    # A scaled integer lies within half a step of the class that it stands for.
    tolerance = max(_NEAR_WHOLE, min(abs(slope) / 2 + 1e-3, 0.45) if abs(slope) < 1 else 0)
    decode = partial(as_classes, tolerance=tolerance)
    if intercept:
        return Foreground.from_chunks(
            _rescaled(stored.chunks(), slope, intercept, tolerance), shape, decode=decode
        )
    scaled = decode if slope == 1 else lambda values: decode(values.astype(float) * slope)
    return Foreground.from_chunks(stored.chunks(), shape, decode=scaled)


def _rescaled(
    chunks: Iterable[np.ndarray], slope: float, intercept: float, tolerance: float
) -> Iterator[np.ndarray]:
    for chunk in chunks:
        values = chunk.astype(float) * slope + intercept
        values[np.abs(values) <= tolerance] = 0
        yield values


def _has_arbitrary_indices(palette: np.ndarray, indices: Foreground) -> bool:
    """Tell whether an editor chose the indices, as shows in black having another index than 0."""
    used = indices.classes[indices.classes < len(palette)]
    return bool(palette[0].any() and not palette[used].any(axis=1).all())


def _merge_layers(stored: Stored, priority: Sequence[str]) -> tuple[Foreground, dict[int, str]]:
    """Give each segment of Slicer's layers a class of its own: its stored value, if that is still free."""
    fresh = itertools.count(max(segment.value for segment in stored.segments) + 1)
    names: dict[int, str] = {}
    mappings: list[dict[int, int]] = [{} for _ in range(stored.channels)]
    for name, layer, value, _ in stored.segments:
        mappings[layer][value] = next(fresh) if value in names else value
        names[mappings[layer][value]] = name
    parts = []
    for index, (layer_map, mapping) in enumerate(zip(_layers(stored), mappings, strict=True)):
        if unknown := set(layer_map.classes.tolist()) - set(mapping):
            raise InputError(f"layer {index} holds the value {min(unknown)}, which belongs to no segment.")
        parts.append(renumbered(layer_map, mapping))
    return merge_structures(parts, names, priority), names


def _layers(stored: Stored) -> Iterator[Foreground]:
    """Scan all layers in one pass, as one long map, and take them apart."""
    shape, count = stored.stored_shape, stored.channels
    together = _scan_values(stored, (*shape[:-1], shape[-1] * count))
    places = np.ravel_multi_index(tuple(together.voxels.T), together.shape3)
    inner = math.prod(shape[stored.channel_axis :])
    layers = places // inner % count
    places = places // (inner * count) * inner + places % inner
    for layer in range(count):
        voxels = np.column_stack(np.unravel_index(places[layers == layer], shape))
        yield Foreground.from_voxels(voxels, together.labels[layers == layer], shape)


def _read_structures(
    folder: Path, spacing: ArrayLike | None, given: Mapping[int, str], priority: Sequence[str], resample: bool
) -> Volume:
    files = case_files(folder)
    if not files:
        raise nothing_found(folder, "masks")
    value_of = {name_key(name): value for value, name in given.items()}
    fresh = itertools.count(max(given, default=0) + 1)
    first = next(iter(files.values()))
    names, masks = dict(given), []
    for name, path in files.items():
        mask = read_labels(path, spacing=spacing)
        if len(mask.foreground.classes) > 1:
            raise InputError(
                f"{path}: it has {len(mask.foreground.classes)} classes, but in a folder that is read as one "
                "label map each file must be the mask of one structure."
            )
        value = value_of.get(name_key(name)) or next(fresh)
        names.setdefault(value, name)
        masks.append(Volume(mask.foreground.relabelled(value), mask.grid))
    widest = masks[0]
    for path, mask in zip(files.values(), masks, strict=True):
        wider, moved = onto_common_grid(widest, mask, resample=resample, sources=(first, path))
        # With `resample`, the first mask's grid is kept as long as it holds every label.
        if not resample or not holds(widest.grid, moved):
            widest = wider
    parts = [onto_grid(mask, widest.grid, resample=resample).foreground for mask in masks]
    with blaming(folder):
        return Volume(merge_structures(parts, names, priority), widest.grid, dict(sorted(names.items())))
