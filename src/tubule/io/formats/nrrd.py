"""NRRD, with attached or detached header, and Slicer's segmentations. pynrrd parses the header."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import nrrd
import numpy as np

from tubule.colours import colour_bytes, css_colour
from tubule.errors import InputError
from tubule.io.atomic import replacing
from tubule.io.content import Content
from tubule.io.stored import SEVERAL_FILES, Segment, Stored, affine_from, header_unit
from tubule.io.streams import CHUNK_BYTES, Encoding, file_values, header_lines, write_values
from tubule.io.units import mm_per
from tubule.volume import Grid

_ENCODINGS: dict[str, Encoding] = {
    "raw": "raw",
    "gzip": "gzip",
    "gz": "gzip",
    "bzip2": "bzip2",
    "bz2": "bzip2",
}
_FLOAT_TYPES = {"float32": "float", "float64": "double"}
_SPATIAL_KINDS = {"domain", "space", "???", "none"}
_LPS = "left-posterior-superior"
_SIGNS_TO_RAS = {"ras": (1, 1, 1), "las": (-1, 1, 1)}  # Any other space is LPS, as in ITK.
_NO_SPACING = "tubule_spacing:=unknown"
_COLOUR = re.compile(r"\d+(\.\d*)?( \d+(\.\d*)?){2}")
_SEGMENT_FIELD = re.compile(r"Segment(\d+)_(\w+)")


@dataclass(frozen=True)
class _Header:
    """What an output keeps: the world space, its units, and the user's own key-value lines."""

    space: str
    units: tuple[str, ...] = ()
    lines: tuple[str, ...] = ()

    @property
    def to_ras(self) -> np.ndarray:
        """(4, 4) from the file's world coordinates to RAS mm."""
        words = self.space.lower().split("-")
        initials = "".join(word[:1] for word in words) if len(words) > 1 else words[0]
        sizes = [mm_per(unit) or 1 for unit in (*self.units, "", "", "")[:3]]
        return np.diag([*np.multiply(_SIGNS_TO_RAS.get(initials[:3], (-1, -1, 1)), sizes), 1.0])


def read(path: Path, ending: str) -> Stored:
    with path.open("rb") as file:
        # Decoded here, because pynrrd would drop the accents from names.
        lines = list(itertools.takewhile(bool, header_lines(file)))
        start = file.tell()
    fields = nrrd.read_header(lines)
    if missing := {"sizes", "type", "encoding"} - set(fields):
        raise InputError(f"its header is cut short or damaged: it has no '{min(missing)}'.")
    sizes = fields["sizes"].tolist()
    spatial = _spatial_axes(fields, sizes)
    others = [axis for axis in range(len(sizes)) if axis not in spatial and sizes[axis] != 1]
    if len(others) > 1 or len(spatial) < 2 or fields.get("dimension") != len(sizes):
        raise InputError(f"its shape is {tuple(sizes)}, but must be 2D or 3D. Save one volume per file.")
    channels = sizes[others[0]] if others else 1
    for unit in fields.get("space units") or [fields["units"][axis] for axis in spatial if "units" in fields]:
        header_unit(unit, path)
    grid = _grid(fields, lines, tuple(sizes[axis] for axis in spatial), spatial)
    name = fields.get("data file", fields.get("datafile"))
    if name is not None and SEVERAL_FILES.fullmatch(name):
        raise InputError("its voxels are spread over several files. Save it as one .nrrd file.")
    data_file = None if name is None else path.parent / name
    return Stored(
        grid,
        partial(_values, data_file or path, 0 if data_file else start, fields, grid.shape, channels),
        reverse=True,
        channels=channels,
        channel_axis=sum(axis > others[0] for axis in spatial) if others else 0,
        segments=_segments(fields, channels),
        side_file=data_file,
    )


def write(path: Path, ending: str, content: Content) -> None:
    grid, dtype = content.grid, content.dtype
    lines = [
        "NRRD0005",
        f"type: {_FLOAT_TYPES.get(dtype.name, dtype.name)}",
        f"dimension: {len(grid.shape)}",
        f"sizes: {nrrd.format_number_list(grid.shape)}",
        "endian: little",
        "encoding: gzip",
        *_geometry_lines(grid),
        *_segment_lines(content, every_class=ending.startswith(".seg")),
    ]
    with replacing(path) as temporary, temporary.open("wb") as file:
        if ending.endswith(".nrrd"):
            file.write("\n".join([*lines, "", ""]).encode())
            write_values(file, content.slabs(reverse=True), "gzip")
            return
        data_file = path.with_suffix(".raw.gz")
        file.write("\n".join([*lines, f"data file: {data_file.name}", ""]).encode())
        file.flush()
        with replacing(data_file) as data_temporary, data_temporary.open("wb") as data:
            write_values(data, content.slabs(reverse=True), "gzip")


def _spatial_axes(fields: Mapping[str, Any], sizes: list[int]) -> list[int]:
    kinds = fields.get("kinds", ["domain"] * len(sizes))
    axes = [axis for axis in range(len(sizes)) if kinds[axis].lower() in _SPATIAL_KINDS]
    if "space directions" in fields:
        axes = [axis for axis in axes if not np.isnan(fields["space directions"][axis]).all()]
    return axes[:3]


def _grid(fields: Mapping[str, Any], lines: list[str], shape: tuple[int, ...], spatial: list[int]) -> Grid:
    own = tuple(
        line
        for line in lines
        if re.match(r"[^#:]+:=", line) and not line.startswith(("Segment", _NO_SPACING))
    )
    if "space directions" in fields:
        axes = np.asarray(fields["space directions"], float)[spatial, :3]
        header = _Header(fields.get("space", _LPS), tuple(fields.get("space units", ()))[:3], own)
        affine = affine_from(axes, np.nan_to_num(fields.get("space origin", np.zeros(3))[:3]))
        # An editor may have set a spacing since, and kept our note.
        is_unknown = _NO_SPACING in lines and np.allclose(np.linalg.norm(axes, axis=1), 1)
        return Grid(shape, header.to_ras @ affine, not is_unknown, "space" in fields, header)
    spacings = np.asarray(fields.get("spacings", np.full(len(fields["sizes"]), np.nan)), float)[spatial]
    known = bool(np.isfinite(spacings).all())
    units = fields.get("units", [""] * len(fields["sizes"]))
    sizes = spacings * [mm_per(units[axis]) or 1 for axis in spatial] if known else np.ones(len(shape))
    header = _Header(_LPS, lines=own)
    affine = header.to_ras @ affine_from(np.diag(sizes), np.zeros(3))
    return Grid(shape, affine, has_spacing=known, has_orientation=False, header=header)


def _values(
    path: Path, start: int, fields: Mapping[str, Any], shape: tuple[int, ...], channels: int
) -> Iterator[np.ndarray]:
    dtype, encoding = _dtype(fields), fields["encoding"].lower()
    count = math.prod(shape) * channels
    skip = fields.get("byte skip", fields.get("byteskip", 0))
    with path.open("rb") as file:
        file.seek(start)
        for _ in itertools.islice(file, fields.get("line skip", fields.get("lineskip", 0))):
            pass
        start = file.tell()
        if encoding in ("ascii", "text", "txt"):
            yield from _text_values(file, dtype, count)
            return
    if encoding not in _ENCODINGS:
        raise InputError(f"its encoding is '{encoding}'. Save it as gzip or raw.")
    if skip == -1 and encoding == "raw":  # The values are the end of the file.
        start = max(path.stat().st_size - count * dtype.itemsize, start)
        skip = 0
    yield from file_values(
        path, _ENCODINGS[encoding], dtype, shape, channels=channels, start=start, skip=skip
    )


def _dtype(fields: Mapping[str, Any]) -> np.dtype:
    """Read a type in any of its C spellings, such as `uint16_t`, `ushort` and `unsigned short int`."""
    words = fields["type"].removesuffix("_t").replace("unsigned ", "u").removeprefix("signed ")
    name = words.removesuffix(" int").replace(" ", "").replace("char", "byte")
    dtype = np.dtype({"int": "i4", "uint": "u4", "float": "f4"}.get(name, name))
    if dtype.kind not in "iuf" or (
        dtype.itemsize > 1 and "endian" not in fields and fields["encoding"] in _ENCODINGS
    ):
        raise InputError(f"its type '{fields['type']}' is no number, or lacks a byte order. Export it again.")
    return dtype.newbyteorder(">" if fields.get("endian") == "big" else "<")


def _text_values(file: Any, dtype: np.dtype, count: int) -> Iterator[np.ndarray]:
    while lines := file.readlines(CHUNK_BYTES):
        values = np.array(b" ".join(lines).split()).astype(dtype)
        count -= len(values)
        if count < 0:
            raise InputError("it holds more values than its header declares. Export it again.")
        yield values
    if count:
        raise EOFError


def _segments(fields: Mapping[str, Any], layers: int) -> list[Segment]:
    found: dict[int, dict[str, str]] = {}
    for key, value in fields.items():
        if match := _SEGMENT_FIELD.fullmatch(key):
            found.setdefault(int(match[1]), {})[match[2]] = value
    # Before Slicer 4.11, each segment had a layer of its own.
    return [
        Segment(
            entry.get("Name") or entry.get("ID", f"Segment_{index + 1}"),
            int(entry.get("Layer", 0 if "LabelValue" in entry or layers == 1 else index)),
            int(entry.get("LabelValue", index + 1 if layers == 1 else 1)),
            css_colour(map(float, entry["Color"].split()))
            if _COLOUR.fullmatch(entry.get("Color", ""))
            else None,
        )
        for index, entry in sorted(found.items())
    ]


def _geometry_lines(grid: Grid) -> list[str]:
    header = grid.header if isinstance(grid.header, _Header) else _Header(_LPS)
    ndim = len(grid.shape)
    lines = [f"kinds: {' '.join(['domain'] * ndim)}"]
    affine = np.linalg.inv(header.to_ras) @ grid.affine + 0.0
    if grid.has_spacing or not np.allclose(affine, np.eye(4)):
        # ITK reads a 2D file as 2D only if its world is.
        world = 2 if ndim == 2 and header.space == _LPS and not affine[2, [0, 1, 3]].any() else 3
        lines += [
            f"space: {header.space.removesuffix('-time')}" if world == 3 else "space dimension: 2",
            f"space directions: {nrrd.format_matrix(affine[:world, :ndim].T)}",
            f"space origin: {nrrd.format_vector(affine[:world, 3])}",
        ]
        if not grid.has_spacing:
            lines.append(_NO_SPACING)
        if header.units:
            lines.append("space units: " + " ".join(f'"{unit}"' for unit in header.units[:world]))
    return [*lines, *header.lines]


def _segment_lines(content: Content, *, every_class: bool) -> Iterator[str]:
    if not (every_class or content.names):
        return
    extent = " ".join(f"0 {size - 1}" for size in (*content.grid.shape, 1)[:3])
    for index, value in enumerate(content.classes):
        colour = colour_bytes(value, content.colours)
        entry = {
            "ID": f"Segment_{value}",
            "Name": " ".join(content.names.get(value, f"Segment_{value}").split()),
            "Color": " ".join(f"{part / 255:.6f}" for part in colour),
            "Extent": extent,
            "LabelValue": value,
            "Layer": 0,
        }
        yield from (f"Segment{index}_{key}:={text}" for key, text in entry.items())
