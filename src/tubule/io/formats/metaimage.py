"""MetaImage (.mha, .mhd). SimpleITK does not tell where the voxels begin, so the header is read here."""

import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from tubule.errors import InputError
from tubule.geometry import LPS_TO_RAS
from tubule.io.atomic import replacing
from tubule.io.content import Content
from tubule.io.stored import SEVERAL_FILES, Stored, affine_from, header_unit, split_channels
from tubule.io.streams import Encoding, file_values, header_lines, write_values
from tubule.volume import Grid

_TYPES = {
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}
# Fields that describe the stored values or the grid. An output keeps all others.
_LAYOUT_PREFIXES = ("Element", "Binary", "Compressed", "ObjectType", "NDims", "DimSize", "HeaderSize")
_GEOMETRY = ("Offset", "TransformMatrix", "DistanceUnits")
_SIZE_DIGITS = 20


@dataclass(frozen=True)
class _Header:
    lines: tuple[str, ...]


def read(path: Path, ending: str) -> Stored:
    fields, start = _read_fields(path)
    sizes = [int(size) for size in fields["DimSize"].split()]
    shape, volumes = split_channels(sizes)
    components = int(fields.get("ElementNumberOfChannels", 1))
    kind = fields["ElementType"].removesuffix("_ARRAY")
    name = fields["ElementDataFile"]
    if len(sizes) != int(fields["NDims"]) or min(volumes, components) > 1 or kind not in _TYPES:
        raise InputError(
            f"it has shape {tuple(sizes)} and {components} x {kind} a voxel, which cannot be read."
        )
    if SEVERAL_FILES.fullmatch(name) or not _is_true(fields.get("BinaryData", "True")):
        raise InputError("its voxels are text, or are spread over several files. Save it as one .mha file.")
    dtype = np.dtype((">" if _is_true(fields.get("BinaryDataByteOrderMSB", "")) else "<") + _TYPES[kind])
    data_file = None if name.upper() == "LOCAL" else path.parent / name
    skip = int(fields.get("HeaderSize", 0))
    channels = volumes * components
    start = skip if skip > 0 else 0 if data_file else start
    if skip == -1:  # The values are the end of the file.
        start = max((data_file or path).stat().st_size - math.prod(shape) * channels * dtype.itemsize, start)
    encoding: Encoding = "zlib" if _is_true(fields.get("CompressedData", "")) else "raw"
    return Stored(
        _grid(fields, shape, len(sizes), header_unit(fields.get("DistanceUnits", ""), path)),
        partial(file_values, data_file or path, encoding, dtype, shape, channels=channels, start=start),
        reverse=True,
        channels=channels,
        channel_axis=len(shape) if components > 1 else 0,
        side_file=data_file,
    )


def write(path: Path, ending: str, content: Content) -> None:
    data_file = path.with_suffix(".zraw")
    with replacing(path) as temporary, temporary.open("wb") as file:
        if ending == ".mha":
            start = file.write(_header_bytes(content, "LOCAL", 0))
            write_values(file, content.slabs(reverse=True), "zlib")
            size = file.tell() - start
            file.seek(0)
            file.write(_header_bytes(content, "LOCAL", size))
            return
        with replacing(data_file) as data_temporary, data_temporary.open("wb") as data:
            write_values(data, content.slabs(reverse=True), "zlib")
            file.write(_header_bytes(content, data_file.name, data.tell()))
            file.flush()


def _is_true(text: str) -> bool:
    return text[:1] in ("T", "t", "1")


def _read_fields(path: Path) -> tuple[dict[str, str], int]:
    fields = {}
    with path.open("rb") as file:
        for line in filter(None, header_lines(file)):
            key, equals, value = (part.strip("\ufeff \t") for part in line.partition("="))
            if not equals:
                break
            fields[_SYNONYMS.get(key, key)] = value
            if key == "ElementDataFile":
                break
        start = file.tell()
    if missing := {"NDims", "DimSize", "ElementType", "ElementDataFile"} - set(fields):
        raise InputError(f"it has no whole MetaImage header: '{min(missing)}' is missing. Export it again.")
    return fields, start


def _grid(fields: dict[str, str], shape: tuple[int, ...], rank: int, mm: float) -> Grid:
    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        return np.array(fields[key].split(), float).reshape(default.shape) if key in fields else default

    spacing = numbers("ElementSpacing", numbers("ElementSize", np.ones(rank)))
    axes = numbers("TransformMatrix", np.eye(rank)) * spacing[:, None]
    affine = affine_from(axes[:3, :3] * mm, numbers("Offset", np.zeros(rank))[:3] * mm)
    own = (
        f"{key} = {text}" for key, text in fields.items() if not key.startswith(_LAYOUT_PREFIXES + _GEOMETRY)
    )
    return Grid(
        shape,
        LPS_TO_RAS @ affine,
        has_spacing="ElementSpacing" in fields or "ElementSize" in fields,
        has_orientation="TransformMatrix" in fields,
        header=_Header(tuple(own)),
    )


def _header_bytes(content: Content, data_name: str, size: int) -> bytes:
    def numbers(values: np.ndarray) -> str:
        return " ".join(map(repr, (np.ravel(values) + 0).tolist()))

    grid, ndim = content.grid, len(content.grid.shape)
    affine = LPS_TO_RAS @ grid.affine
    # A 2D file has a 2D world, so a plane that lies elsewhere is stored as one slice.
    rank = 3 if ndim == 3 or np.abs(affine[2, [0, 1, 3]]).max() > 1e-9 else 2
    spacing = np.linalg.norm(affine[:3, :rank], axis=0)
    lines = [
        "ObjectType = Image",
        f"NDims = {rank}",
        "BinaryData = True",
        "BinaryDataByteOrderMSB = False",
        "CompressedData = True",
        f"CompressedDataSize = {size:<{_SIZE_DIGITS}}",  # Padded, so that it can be filled in afterwards.
        f"TransformMatrix = {numbers((affine[:rank, :rank] / spacing).T)}",
        f"Offset = {numbers(affine[:rank, 3])}",
        *([f"ElementSpacing = {numbers(spacing)}"] if grid.has_spacing else []),
        *(grid.header.lines if isinstance(grid.header, _Header) else ()),
        f"DimSize = {numbers(np.array([*grid.shape, 1][:rank]))}",
        f"ElementType = { {code: name for name, code in _TYPES.items()}[content.dtype.str[1:]] }",
        f"ElementDataFile = {data_name}\n",
    ]
    return "\n".join(lines).encode()
