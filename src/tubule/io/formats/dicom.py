"""A DICOM series or multi-frame file, as an image. pydicom reads the headers, and SimpleITK the pixels."""

import tempfile
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pydicom
from pydicom import uid

from tubule.errors import InputError
from tubule.io.endings import is_dicom, is_dicom_seg
from tubule.io.folders import visible
from tubule.io.formats.dicom_frames import frame_count, frame_scales, place_frames
from tubule.io.stored import Stored, check_size
from tubule.volume import Grid

_PIXEL_GROUPS = (0x0028, 0x7FE0)
"""The groups of tags that describe the pixels and that hold them."""
_SCALING = ("RescaleSlope", "RescaleIntercept", "FrameIncrementPointer")
_SHORTEST_TAG = 8
"""Bytes of a tag and its length, which stand before the pixels."""


class Series(NamedTuple):
    """A scan's grid, its files with their headers, and the numbers of all their frames in the grid's order."""

    grid: Grid
    files: list[Path]
    headers: list[pydicom.Dataset]
    order: list[int]


def read_series(path: Path, *, use_detector: bool = True) -> Series:
    """Without `use_detector`, a file that gives only the size of the detector's pixels has no spacing."""
    files = _image_files(path) if path.is_dir() else [path]
    headers = [_header(file) for file in files]
    first = headers[0]
    if (series := len({header.get("SeriesInstanceUID") for header in headers})) > 1:
        raise InputError(f"it holds {series} DICOM series. Put each series in a folder of its own.")
    sizes = {(header.Columns, header.Rows, frame_count(header)) for header in headers}
    if len(files) > 1 and sizes != {(first.Columns, first.Rows, 1)}:
        raise InputError("its DICOM files differ in size or hold several frames each. Convert it to NIfTI.")
    check_size((first.Columns, first.Rows, len(files) * frame_count(first)))
    grid, order = place_frames(headers, path, use_detector=use_detector)
    return Series(grid, files, headers, order)


def read(path: Path, *, use_detector: bool = True) -> Stored:
    grid, files, headers, order = read_series(path, use_detector=use_detector)
    first = headers[0]
    if len(files) > 1:
        planes = partial(_slices, [(files[index], headers[index]) for index in order])
    else:
        planes = partial(_frames, files[0], first, order)
    has_palette = first.get("PhotometricInterpretation") == "PALETTE COLOR"
    channels = 3 if has_palette else int(first.get("SamplesPerPixel") or 1)
    return Stored(grid, planes, reverse=True, channels=channels, channel_axis=len(grid.shape))


def _image_files(folder: Path) -> list[Path]:
    # People save a segmentation beside the slices that it was drawn on.
    if files := [path for path in visible(folder) if is_dicom(path) and not is_dicom_seg(path)]:
        return files
    raise InputError("the folder holds no DICOM files. Name an image file, or the folder of one series.")


def _header(path: Path) -> pydicom.Dataset:
    damaged = f"{path.name} is damaged or holds no image. Copy it again, or move it out of the folder."
    with path.open("rb") as file:
        try:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            bits = header.Rows * header.Columns * header.BitsAllocated * frame_count(header)
        except Exception as error:  # Damaged bytes raise every kind of error.
            raise InputError(damaged) from error
        rest = path.stat().st_size - file.tell()
    # ITK pads pixels that are cut short. It does notice if they are compressed.
    syntax = header.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    if syntax.is_transfer_syntax and not (syntax.is_compressed or syntax.is_deflated):
        is_subsampled = header.get("PhotometricInterpretation") == "YBR_FULL_422"
        samples = 2 if is_subsampled else header.get("SamplesPerPixel") or 1
        tag_bytes = _SHORTEST_TAG if syntax.is_implicit_VR else _SHORTEST_TAG + 4
        if rest < tag_bytes + bits * samples // 8:
            raise InputError(f"{path.name} is cut short. Copy it again.")
    return header


def _slices(slices: Sequence[tuple[Path, pydicom.Dataset]]) -> Iterator[np.ndarray]:
    for path, header in slices:
        yield from _frames(path, header, [0])


def _frames(path: Path, header: pydicom.Dataset, order: Sequence[int]) -> Iterator[np.ndarray]:
    """Yield a file's frames in their real units, such as Hounsfield's."""
    has_groups = "SharedFunctionalGroupsSequence" in header or "PerFrameFunctionalGroupsSequence" in header
    if frame_count(header) == 1 and not has_groups:
        yield _decoded(path).astype(np.float32).ravel()
        return
    stored, scales = _unscaled(path), frame_scales(header)
    for index in order:
        slope, intercept = scales[index]
        yield (stored[index].ravel() * slope + intercept).astype(np.float32)


def _unscaled(path: Path) -> np.ndarray:
    """Decode a copy of the pixels alone. ITK scales frames by the first one's slope, or none, by their kind."""
    whole = pydicom.dcmread(path, force=True)
    bare = pydicom.Dataset()
    if "PixelData" not in whole and "FloatPixelData" not in whole:
        raise EOFError
    for group in _PIXEL_GROUPS:
        bare.update({element.tag: element for element in whole.group_dataset(group)})
    for keyword in (*_SCALING, "PixelSpacing"):
        bare.pop(keyword, None)
    bare.SOPClassUID = uid.MultiFrameGrayscaleWordSecondaryCaptureImageStorage
    bare.SOPInstanceUID = uid.generate_uid()
    bare.file_meta = pydicom.dataset.FileMetaDataset()
    bare.file_meta.TransferSyntaxUID = whole.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    with tempfile.TemporaryDirectory() as folder:
        pydicom.dcmwrite(copy := Path(folder, "pixels.dcm"), bare, enforce_file_format=True)
        del whole, bare
        return _decoded(copy)


def _decoded(path: Path) -> np.ndarray:
    import SimpleITK as sitk  # It is slow to load, and headers do not need it.

    return sitk.GetArrayFromImage(sitk.ReadImage(str(path), imageIO="GDCMImageIO"))
