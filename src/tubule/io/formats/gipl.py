"""GIPL. It has no orientation field: ITK and ITK-SNAP take its axes as left, posterior, superior."""

import itertools
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from tubule.errors import InputError
from tubule.geometry import LPS_TO_RAS, Reorientation
from tubule.io.atomic import replacing
from tubule.io.content import Content
from tubule.io.stored import Stored, affine_from, split_channels
from tubule.io.streams import Encoding, decoded, file_values, read_exactly, write_values
from tubule.volume import Grid

_HEADER = np.dtype(
    {
        "names": ["sizes", "type", "spacing", "origin", "magic"],
        "formats": [(">u2", 4), ">u2", (">f4", 4), (">f8", 4), ">u4"],
        "offsets": [0, 8, 10, 204, 252],
    }
)
_MAGIC = (0xEFFFE9B0, 0x2AE389B8)
_TYPES = {7: ">i1", 8: ">u1", 15: ">i2", 16: ">u2", 31: ">u4", 32: ">i4", 64: ">f4", 65: ">f8"}


def read(path: Path, ending: str) -> Stored:
    with decoded(path, _encoding(ending)) as stream:
        header = np.frombuffer(read_exactly(stream, _HEADER.itemsize), _HEADER)[0]
    if header["magic"] not in _MAGIC or header["type"] not in _TYPES:
        raise InputError(
            "it has no GIPL header of a known voxel type. Correct its ending, or export it again."
        )
    sizes = header["sizes"].tolist()
    shape, channels = split_channels([*sizes[:2], max(sizes[2], 1), max(sizes[3], 1)])
    ndim = 2 if shape[2] == 1 else 3  # ITK writes a 2D image as one slice.
    shape = shape[:ndim]
    dtype = np.dtype(_TYPES[header["type"]])
    affine = affine_from(np.diag(header["spacing"][:ndim]), header["origin"][:3])
    return Stored(
        Grid(shape, LPS_TO_RAS @ affine),
        partial(file_values, path, _encoding(ending), dtype, shape, channels=channels, skip=_HEADER.itemsize),
        reverse=True,
        channels=channels,
    )


def write(path: Path, ending: str, content: Content) -> None:
    turn = Reorientation.to_lps(content.grid)
    values = content.values
    if content.transposed:
        values = Reorientation(tuple(range(values.ndim))[::-1]).apply(values)
    content = replace(content, values=turn.apply(values), grid=turn.apply(content.grid), transposed=False)
    grid, dtype = content.grid, content.dtype.newbyteorder(">")
    affine, ndim = LPS_TO_RAS @ grid.affine, len(grid.shape)
    codes = [code for code, stored in _TYPES.items() if np.dtype(stored) == dtype]
    oblique = not np.allclose(affine[:3, :ndim] / grid.spacing, np.eye(3, ndim), atol=1e-5)
    if (grid.has_orientation and oblique) or max(grid.shape) >= 2**16 or not codes:
        raise InputError(
            f"{path}: GIPL cannot hold an oblique grid, an axis past 65,535 or 64-bit labels. Write .nii.gz."
        )
    header = np.zeros(1, _HEADER)
    header[0] = ((*grid.shape, 1, 1)[:4], codes[0], (*grid.spacing, 1, 1)[:4], (*affine[:3, 3], 0), _MAGIC[0])
    slabs = (slab.astype(dtype, copy=False) for slab in content.slabs(reverse=True))
    with replacing(path) as temporary, temporary.open("wb") as file:
        write_values(file, itertools.chain([header.tobytes()], slabs), _encoding(ending))


def _encoding(ending: str) -> Encoding:
    return "gzip" if ending.endswith(".gz") else "raw"
