"""Plain, ImageJ and OME TIFF, through tifffile."""

import logging
import math
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from tubule.checks import as_spacing
from tubule.errors import InputError
from tubule.io.atomic import replacing
from tubule.io.content import Content
from tubule.io.formats.picture_grids import grid_note, picture_grid
from tubule.io.messages import log, mention
from tubule.io.stored import Stored
from tubule.io.text_input import read_json
from tubule.io.units import mm_per

_NOTE_TAG = 65333  # In the range that is free for private use.
_INCH = 25.4
_MM_PER_RESOLUTION_UNIT = {2: _INCH, 3: 10.0, 4: 1.0, 5: 1e-3}
_PRINT_DPI = (1, 72, 96, 120, 144, 150, 180, 240, 300, 350, 360, 600, 720, 1200, 2400)
"""Editors and converters restate these in other units. None is a round length, so no microscope has them."""
_PRINT_DOTS_PER_CM = (1, 28, 37, 38, 59, 72, 96, 118, 236, 100 / 2.54, 200 / 2.54, 400 / 2.54)
"""The same rounded, or with only the unit changed; and those that are a true size where it is spelled out."""
_PRINT_TOLERANCE = 5e-4
"""Relative. It covers 72 dpi as 28.35 or 28.34 dots per cm."""
_NO_SIZES = (0.0, 0.0, 0.0)
_MAX_FLUORESCENCE_CHANNELS = 4
_LOSSY = {tifffile.COMPRESSION.JPEG, tifffile.COMPRESSION.OJPEG}

# tifffile logs damage and carries on. We raise instead, so its lines would only repeat the error.
_reading = ContextVar("reading", default=False)
logging.getLogger("tifffile").addFilter(lambda _: not _reading.get())


def read(path: Path, ending: str, *, as_stack: bool = False) -> Stored:
    with _opened(path) as tiff:
        sizes, axes, _ = _stack(tiff)
        first = tiff.pages.first
        channel = None if as_stack else _channel_axis(sizes, axes, tiff)
        shape = tuple(size for axis, size in enumerate(sizes) if axis != channel)
        if len(shape) > 3:
            raise InputError(
                f"its shape is {sizes} ({axes}), but must be 2D or 3D. Save one volume per file."
            )
        sidecar, spacing = _sidecar(path, len(shape))
        grid = picture_grid(shape, spacing or _spacing(tiff, len(shape), path), first.tags.valueof(_NOTE_TAG))
        return Stored(
            grid,
            partial(_planes, path),
            channels=1 if channel is None else sizes[channel],
            channel_axis=channel or 0,
            colours=channel is not None and axes[channel] == "S" and sizes[channel] <= 4,
            lossy=first.compression in _LOSSY,
            side_file=sidecar,
            as_stack=partial(read, path, ending, as_stack=True) if channel == 0 and len(shape) == 2 else None,
        )


def write(path: Path, ending: str, content: Content) -> None:
    grid = content.grid
    imagej = content.dtype.char in "BHf" and not ending.startswith(".ome")  # It has no other types.
    ome = not imagej and content.dtype.name not in ("int64", "uint64", "float16")
    metadata: dict[str, Any] = {"axes": "ZYX"[-len(grid.shape) :]}
    options: dict[str, Any] = {}
    if note := grid_note(grid):
        options["extratags"] = [(_NOTE_TAG, "s", 0, note, True)]
        if ome:
            for axis, size in zip(metadata["axes"], grid.spacing, strict=True):
                metadata |= {f"PhysicalSize{axis}": size, f"PhysicalSize{axis}Unit": "mm"}
        else:
            metadata |= {"unit": "mm", "spacing": grid.spacing[0]} if len(grid.shape) == 3 else {"unit": "mm"}
            options["resolution"] = (1 / grid.spacing[-1], 1 / grid.spacing[-2])
    with replacing(path) as temporary, tifffile.TiffWriter(temporary, imagej=imagej, ome=ome) as tiff:
        tiff.write(
            (plane for slab in content.slabs() for plane in slab),
            shape=grid.shape,
            dtype=content.dtype,
            photometric="minisblack",
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
            metadata=metadata,
            **options,
        )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    token = _reading.set(True)
    try:
        with tifffile.TiffFile(path) as tiff:
            _check_whole(tiff)
            yield tiff
    finally:
        _reading.reset(token)


def _check_whole(tiff: Any) -> None:
    """Notice a missing end, where tifffile would do without the last pages, or the tag with the spacing."""
    layout, file = tiff.tiff, tiff.filehandle
    if not len(tiff.pages):
        raise EOFError
    file.seek(tiff.pages.next_page_offset)
    if file.read(layout.offsetsize) != bytes(layout.offsetsize):  # The last readable page points to another.
        raise EOFError
    file.seek(start := tiff.pages.first.offset)
    for index in range(struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))[0]):
        offset = start + layout.tagnosize + index * layout.tagsize
        tag = tifffile.TiffTag.fromfile(tiff, offset=offset, validate=False)
        if tag.valueoffset and tag.valueoffset + tag.valuebytecount > file.size:
            raise EOFError


def _stack(tiff: Any) -> tuple[tuple[int, ...], str, list[Any]]:
    """Return the sizes and axis letters of the file's one image, and the series that hold it."""
    parts = [series for series in tiff.series if not series.keyframe.is_reduced]
    if len({(series.shape, series.dtype) for series in parts}) != 1:
        raise InputError(
            f"it holds images of shapes {[s.shape for s in parts[:4]]}. Save one image per file."
        )
    # Pages that were appended one by one are each a series.
    every = zip((len(parts), *parts[0].shape), "I" + parts[0].axes, strict=True)
    sizes, axes = zip(*((size, axis) for size, axis in every if size > 1 or axis in "YX"), strict=True)
    planes = math.prod(sizes) // parts[0].keyframe.size
    if (tiff.imagej_metadata or {}).get("images", 0) > planes * parts[0].keyframe.samplesperpixel:
        raise EOFError
    return tuple(map(int, sizes)), "".join(axes), parts


def _channel_axis(sizes: tuple[int, ...], axes: str, tiff: Any) -> int | None:
    """Tell channels from slices, which scripts often save under the name of channels or samples."""
    channel = next((axes.index(letter) for letter in "SC" if letter in axes), None)
    if channel is None or len(sizes) > 3:
        return channel
    if axes[channel] == "C":
        return channel if sizes[channel] <= _MAX_FLUORESCENCE_CHANNELS else None
    is_colour = tiff.pages.first.dtype.char in "BH" and sizes[channel] <= 4
    return channel if is_colour or not tiff.is_shaped else None


def _planes(path: Path) -> Iterator[np.ndarray]:
    with _opened(path) as tiff:
        for series in _stack(tiff)[2]:
            if series.is_truncated:  # ImageJ's large files have one page, followed by all the values.
                dtype = series.dtype.newbyteorder(tiff.byteorder)
                yield from _contiguous(path, series, dtype)
                continue
            for page in series.pages:
                if page is None:
                    raise EOFError
                ends = np.add(page.dataoffsets, page.databytecounts)
                if ends.max() > page.parent.filehandle.size or len(ends) < math.prod(series.keyframe.chunked):
                    raise EOFError
                yield page.asarray(maxworkers=1).reshape(-1)


def _contiguous(path: Path, series: Any, dtype: np.dtype) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        file.seek(series.dataoffset)
        for _ in range(series.size // series.keyframe.size):
            plane = np.fromfile(file, dtype, series.keyframe.size)
            if plane.size < series.keyframe.size:
                raise EOFError
            yield plane


def _sidecar(path: Path, ndim: int) -> tuple[Path | None, tuple[float, ...] | None]:
    """Read the `case.json` in which nnU-Net keeps the spacing of `case.tif` or `case_0000.tif`."""
    for stem in (path.stem, re.sub(r"_\d{4}$", "", path.stem)):
        if (sidecar := path.with_name(stem + ".json")).is_file():
            fields = read_json(sidecar)
            if isinstance(fields, dict) and "spacing" in fields:
                mention(f"In {path.parent}, a TIFF's spacing is taken from the .json of its name.")
                return sidecar, as_spacing(np.ravel(fields["spacing"])[-ndim:], ndim)
    return None, None


def _spacing(tiff: Any, ndim: int, path: Path) -> tuple[float, ...] | None:
    """Return mm along (page,) row and column, if the file states all of them."""
    depth, height, width = (_ome_sizes if tiff.is_ome else _tag_sizes)(tiff, path)
    if not (height and width) or (not depth and _is_among(_INCH, width, _PRINT_DPI)):
        return None
    if ndim == 2:
        return height, width
    if not depth:
        mention(
            f"{path} gives a pixel size ({height:g} x {width:g} mm) but no distance between pages, "
            "so it counts as having no spacing."
        )
    return (depth, height, width) if depth else None


def _mm(unit: str, path: Path) -> float:
    """Return the length of a unit; 0, which means no spacing, if it is none that we know."""
    if (mm := mm_per(unit)) is None and not unit.startswith("pixel"):
        log.warning(f"{path}: its unit '{unit}' is no known length, so it counts as having no spacing.")
    return mm or 0.0


def _ome_sizes(tiff: Any, path: Path) -> tuple[float, ...]:
    pixels = next(ElementTree.fromstring(tiff.ome_metadata).iterfind(".//{*}Pixels"))
    return tuple(
        float(pixels.get(f"PhysicalSize{axis}", 0)) * _mm(pixels.get(f"PhysicalSize{axis}Unit", "um"), path)
        for axis in "ZYX"
    )


def _tag_sizes(tiff: Any, path: Path) -> tuple[float, float, float]:
    """Return mm between pages, rows and columns from the resolution tags; 0 for what they do not give."""
    tags = tiff.pages.first.tags
    imagej = tiff.imagej_metadata or {}
    fractions = [tags.valueof(name, (0, 1)) for name in ("YResolution", "XResolution")]
    height, width = (length / count if count else 0.0 for count, length in fractions)
    unit = str(imagej.get("unit", "pixel"))
    if unit.startswith("pixel"):
        mm = _MM_PER_RESOLUTION_UNIT.get(tags.valueof("ResolutionUnit", 2), 0.0)
        sizes = 0.0, height * mm, width * mm
        return sizes if _is_calibrated(tags, mm, sizes[1:]) else _NO_SIZES
    mm = _mm(unit, path)
    sizes = (
        abs(float(imagej.get("spacing", 1))) * _mm(imagej.get("zunit", unit), path),  # It leaves out a 1.
        height * _mm(imagej.get("yunit", unit), path),
        width * mm,
    )
    # ImageJ takes the print resolution of a picture that it opens for a calibration, and saves it as one.
    is_for_print = mm == _INCH or _is_among(_INCH, sizes[2], _PRINT_DPI)
    return _NO_SIZES if is_for_print and "spacing" not in imagej else sizes


def _is_calibrated(tags: Any, unit: float, sizes: tuple[float, float]) -> bool:
    """Tell whether the plain resolution tags, in a `unit` of so many mm, are meant as the size of a pixel."""
    if str(tags.valueof("Software", "")).startswith("InsightToolkit"):
        return not np.allclose(sizes, 1)  # ITK states its spacing as dots per inch, and 1 mm if it has none.
    return unit != _INCH and not _is_among(10, sizes[1], _PRINT_DOTS_PER_CM)


def _is_among(length: float, pixel: float, resolutions: tuple[float, ...]) -> bool:
    """Tell whether a `pixel` size comes to one of some `resolutions`, in dots per `length`. Both are in mm."""
    return bool(np.isclose(pixel * np.array(resolutions), length, rtol=_PRINT_TOLERANCE, atol=0).any())
