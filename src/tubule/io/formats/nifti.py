"""NIfTI-1 and NIfTI-2. nibabel handles the header; the voxels are streamed."""

import io
import itertools
import logging
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from nibabel.nifti1 import Nifti1Extension, Nifti1Extensions, Nifti1Header
from nibabel.nifti2 import Nifti2Header
from nibabel.spatialimages import HeaderDataError

from tubule.colours import colour_bytes, css_colour
from tubule.errors import InputError
from tubule.geometry import LPS_TO_RAS
from tubule.io.atomic import replacing
from tubule.io.content import Content
from tubule.io.messages import log
from tubule.io.stored import Segment, Stored, split_channels
from tubule.io.streams import Encoding, decoded, file_values, read_exactly, write_values
from tubule.io.text_output import xml_text
from tubule.volume import Grid

_MM_PER_UNIT_CODE = {1: 1e3, 3: 1e-3}
_VECTOR_INTENT = 1007
_CARET_EXTENSION = 30
_NO_SPACING = b"voxel size unknown"
"""The description of a file whose voxels of 1 mm are made up. The format has no way of its own to say so."""
_SHEAR = 1e-4
"""The cosine between two axes from which on ITK refuses an sform."""
_CHANNELS = ("Red", "Green", "Blue")


def read(path: Path, ending: str) -> Stored:
    with decoded(path, _encoding(ending)) as stream:
        header, offset = _read_header(stream)
    rank = int(header["dim"][0])
    if not 1 <= rank <= 7:
        raise InputError(f"its header is damaged: it declares {rank} dimensions.")
    shape, channels = split_channels(header["dim"][1 : rank + 1].tolist())
    if header["intent_code"] == _VECTOR_INTENT and channels > 1 and shape[2] == 1:
        shape = shape[:2]  # The format has no other way to store a 2D image with channels.
    dtype, channel_axis = header.get_data_dtype(), 0
    if dtype.names and channels == 1:  # RGB
        channels = len(dtype.names)
        channel_axis = len(shape)
        dtype = np.dtype("u1")
    if dtype.kind not in "iuf" or dtype.itemsize > 8:
        raise InputError(f"its voxels have type {dtype}, but must be integers or floats.")
    slope, intercept = header.get_slope_inter()
    affine = _affine(header)
    stated = header["pixdim"][1 : len(shape) + 1]
    sizes = np.linalg.norm(header.get_sform()[:3, : len(shape)], axis=0)
    if header["qform_code"] and header["sform_code"] and not _forms_agree(header):
        log.warning(
            f"{path}: its qform and sform disagree. The sform is used; other programs may use the qform."
        )
    elif header["sform_code"] and not np.allclose(sizes, stated, rtol=0.01, atol=0):
        log.warning(
            f"{path}: its sform and pixdim disagree, with voxels of {_listed(sizes)} and of {_listed(stated)}. "
            "The sform is used; other programs may use pixdim."
        )
    oriented = bool(header["qform_code"] or header["sform_code"])
    has_spacing = header["descrip"] != _NO_SPACING or not np.allclose(stated, 1)
    return Stored(
        Grid(shape, affine, has_spacing=bool(has_spacing), has_orientation=oriented, header=header),
        partial(file_values, path, _encoding(ending), dtype, shape, channels=channels, skip=offset),
        reverse=True,
        channels=channels,
        channel_axis=channel_axis,
        scale=(1.0, 0.0) if slope is None else (float(slope), float(intercept or 0)),
        segments=[segment for extension in header.extensions for segment in _label_table(extension)],
    )


def write(path: Path, ending: str, content: Content) -> None:
    header = _header_for(content.grid)
    if not content.grid.has_spacing:
        header["descrip"] = _NO_SPACING
    elif header["descrip"] == _NO_SPACING:
        header["descrip"] = b""
    header.set_data_dtype(content.dtype)
    header.set_slope_inter(1, 0)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = header["vox_offset"] = 0
    header.extensions[:] = [extension for extension in header.extensions if not _label_table(extension)]
    if content.names:
        header.extensions.append(_label_table_extension(content.names, content.colours))
    prefix = io.BytesIO()
    header.write_to(prefix)
    pieces = itertools.chain([prefix.getvalue()], content.slabs(reverse=True))
    with replacing(path) as temporary, temporary.open("wb") as file:
        write_values(file, pieces, _encoding(ending))


def _encoding(ending: str) -> Encoding:
    return "gzip" if ending.endswith(".gz") else "raw"


def _read_header(stream: Any) -> tuple[Any, int]:
    """Return the header with its extensions, and where the voxels begin."""
    block = read_exactly(stream, 4)
    sizes = {int.from_bytes(block, "little"): "<", int.from_bytes(block, "big"): ">"}
    kind: Any = Nifti2Header if Nifti2Header.sizeof_hdr in sizes else Nifti1Header
    block += read_exactly(stream, kind.sizeof_hdr - 4)
    header = kind(block, sizes.get(kind.sizeof_hdr), check=False)
    if kind.sizeof_hdr not in sizes or header["magic"] != kind.single_magic:
        raise InputError("it has no NIfTI header. Correct its ending, or export it again.")
    # Repair what nibabel repairs, such as a negative or zero pixdim, without its messages.
    quiet = logging.Logger("nibabel", logging.CRITICAL + 1)
    header.check_fix(logger=quiet)
    offset = max(int(header["vox_offset"]), kind.single_vox_offset)
    rest = read_exactly(stream, offset - len(block))
    if rest[0]:
        swapped = header.endianness != kind().endianness
        header.extensions = Nifti1Extensions.from_fileobj(io.BytesIO(rest[4:]), len(rest) - 4, swapped)
    return header, offset


def _affine(header: Any) -> np.ndarray:
    affine = np.array(header.get_best_affine(), float)
    if not (header["qform_code"] or header["sform_code"]):  # As in ITK and Slicer. nibabel would centre it.
        affine = LPS_TO_RAS @ np.diag([*np.abs(affine.diagonal()[:3]), 1])
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header["xyzt_units"]) % 8, 1.0)
    return affine


def _listed(sizes: np.ndarray) -> str:
    return " x ".join(f"{size:g}" for size in sizes)


def _forms_agree(header: Any) -> bool:
    try:
        qform, sform = header.get_qform(), header.get_sform()
    except (ValueError, HeaderDataError):  # No rotation has this quaternion.
        return False
    if not np.isfinite(sform).all():
        return False
    tolerance = 0.01 * np.abs(sform[:3, :3]).max()
    return any(np.allclose(qform, form, rtol=0, atol=tolerance) for form in (sform, _upright(sform)))


def _is_sheared(affine: np.ndarray) -> bool:
    directions = affine[:3, :3] / (np.linalg.norm(affine[:3, :3], axis=0) + np.finfo(float).tiny)
    return bool(np.abs(np.triu(directions.T @ directions, 1)).max() > _SHEAR)


def _upright(affine: np.ndarray) -> np.ndarray:
    """Stack the slices at right angles, as ITK does with those of a tilted gantry. A qform holds no shear."""
    lengths = np.linalg.norm(affine[:3, :3], axis=0)
    directions, parts = np.linalg.qr(affine[:3, :3])
    upright = affine.copy()
    upright[:3, :3] = directions * np.where(parts.diagonal() < 0, -lengths, lengths)
    return upright


def _header_for(grid: Grid) -> Any:
    """Return a little-endian copy of the input's header, or a new one that states the grid."""
    header: Any = grid.header
    if isinstance(header, Nifti1Header) and np.array_equal(_affine(header), grid.affine):
        extensions = header.extensions
        header = header.as_byteswapped("<")
        header.extensions = Nifti1Extensions(extensions)
        header["dim"] = [len(grid.shape), *grid.shape, *[1] * (7 - len(grid.shape))]
        sform = header.get_sform()
        if header["sform_code"] and not header["qform_code"] and _is_sheared(sform):
            header.set_qform(_upright(sform), code=int(header["sform_code"]))
        return header
    header = (Nifti1Header if max(grid.shape) < 2**15 else Nifti2Header)(endianness="<")
    header.set_data_shape(grid.shape)
    header.set_sform(grid.affine, code="scanner")
    header.set_qform(_upright(grid.affine), code="scanner")
    header.set_xyzt_units("mm" if grid.has_spacing else "unknown")
    return header


def _label_table(extension: Any) -> list[Segment]:
    """Read the XML label table that TotalSegmentator and Connectome Workbench write."""
    if b"<LabelTable>" not in extension.content:
        return []
    labels = ElementTree.fromstring(extension.content.strip(b"\0 \r\n")).iter("Label")
    segments = [
        Segment((label.text or "").strip(), 0, int(label.attrib["Key"]), _colour(label)) for label in labels
    ]
    return [segment for segment in segments if segment.value > 0]


def _colour(label: ElementTree.Element) -> str | None:
    with suppress(KeyError, ValueError):
        return css_colour(float(label.attrib[channel]) for channel in _CHANNELS)
    return None


def _label_table_extension(names: Mapping[int, str], colours: Mapping[int, str]) -> Nifti1Extension:
    root = ElementTree.Element("CaretExtension")
    table = ElementTree.SubElement(ElementTree.SubElement(root, "VolumeInformation", Index="0"), "LabelTable")
    for value, name in names.items():
        shares = zip(_CHANNELS, colour_bytes(value, colours), strict=True)
        colour = {channel: f"{part / 255:.4f}" for channel, part in shares}
        ElementTree.SubElement(table, "Label", colour, Key=str(value), Alpha="1").text = xml_text(name)
    return Nifti1Extension(_CARET_EXTENSION, ElementTree.tostring(root, "utf-8"))
