"""Write a binary DICOM segmentation, the kind that every viewer opens.

highdicom makes the header. The frames are encoded here, straight from the runs: highdicom would need the dense
volume, and compare all of it with each class.
"""

import struct
from collections.abc import Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import highdicom
import numpy as np
import pydicom
from pydicom import Dataset
from pydicom.datadict import dictionary_VR, tag_for_keyword
from pydicom.valuerep import format_number_as_ds

from tubule.colours import colour_bytes
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry import LPS_TO_RAS, onto_grid
from tubule.io.atomic import replacing
from tubule.io.endings import is_dicom, is_dicom_seg
from tubule.io.formats.dicom import read_series
from tubule.io.formats.dicom_frames import frame_values
from tubule.io.formats.dicom_seg import VALUE_NOTE
from tubule.io.messages import blaming
from tubule.volume import Grid, Volume

_MOST_SEGMENTS = 2**16 - 1
_MOST_PIXEL_BYTES = 2**32 - 2
_MOST_NAME_BYTES = 64
_SERIES_NUMBER = 300
"""Slicer's for a segmentation. It sorts after the scans."""

_REQUIRED = ("SOPClassUID", "SOPInstanceUID", "SeriesInstanceUID", "StudyInstanceUID")
_MAY_BE_EMPTY = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


class _Slice(NamedTuple):
    """A slice of the scan: its file's header, its frame there if the file has several, and its position."""

    header: Dataset
    frame: int | None
    position: Any


def write(
    path: Path, volume: Volume, series: Path, colours: Mapping[int, str], automatic: bool, resample: bool
) -> None:
    with blaming(series):
        grid, slices = _slices_of(series)
    if len(grid.shape) == 3 and not volume.grid.has_orientation:
        raise InputError(
            f"the labels do not say where they lie in the body, so they cannot be put on {series}. "
            "Save them as NIfTI or NRRD with the scan's geometry."
        )
    labels = onto_grid(
        volume, grid, resample=resample, sources=("the label map", series)
    ).foreground.transposed()
    classes = sorted({*volume.names, *labels.classes.tolist()} - {0}) or [1]
    if len(classes) > _MOST_SEGMENTS:
        raise InputError(f"it has {len(classes):,} classes, but DICOM-SEG holds {_MOST_SEGMENTS:,}.")
    descriptions = [
        _description(number, value, volume.names, colours, automatic)
        for number, value in enumerate(classes, 1)
    ]
    with blaming(series):
        header = _header(grid, slices, descriptions)

    places = np.searchsorted(classes, labels.values) * len(slices) + labels.runs[:, 0]
    # The first and last slices are stored even if empty, so that readers get the whole grid of the scan.
    frames = np.union1d(places, [0, len(slices) - 1])
    header.NumberOfFrames = len(frames)
    size = -(-len(frames) * header.Rows * header.Columns // 16) * 2
    if size > _MOST_PIXEL_BYTES:
        raise InputError(
            f"its {len(frames):,} frames are past DICOM's limit of 4 GB. Choose fewer --classes."
        )
    with replacing(path) as temporary, temporary.open("wb") as file:
        pydicom.dcmwrite(file, header, enforce_file_format=True)
        file.write(_element("PerFrameFunctionalGroupsSequence", _frame_groups(frames, slices)))
        file.write(struct.pack("<HH2s2xI", 0x7FE0, 0x0010, b"OB", size))
        end = file.tell() + size
        file.writelines(_packed_frames(labels, np.searchsorted(frames, places), len(frames)))
        file.write(bytes(end - file.tell()))


def _slices_of(path: Path) -> tuple[Grid, list[_Slice]]:
    if not (path.is_dir() or is_dicom(path)) or is_dicom_seg(path):
        raise InputError(
            "it is no DICOM scan. A DICOM-SEG refers to the folder of a series, or to a DICOM file."
        )
    grid, files, headers, order = read_series(path, use_detector=False)
    for file, header in zip(files, headers, strict=True):
        if lacking := [key for key in _REQUIRED if not header.get(key)]:
            raise InputError(f"{file.name} has no {lacking[0]}, so a DICOM-SEG cannot refer to it.")
    frames = [
        _Slice(
            header, frame if "NumberOfFrames" in header else None, position if grid.has_orientation else None
        )
        for header in headers
        for frame, position in enumerate(
            frame_values(header, "PlanePositionSequence", "ImagePositionPatient"), 1
        )
    ]
    if len(frames) > 1 and not (
        grid.has_spacing and frames[0].position and frames[0].position != frames[1].position
    ):
        raise InputError(
            "its frames have no positions of their own, as in a film, so a DICOM-SEG cannot lie on them."
        )
    return grid, [frames[index] for index in order]


def _description(
    number: int, value: int, names: Mapping[int, str], colours: Mapping[int, str], automatic: bool
) -> Dataset:
    name = " ".join(names.get(value, "").replace("\\", "/").split()) or f"Segment_{value}"
    tissue = highdicom.sr.CodedConcept("85756007", "SCT", "Tissue")  # Slicer's default: names have no codes.
    family = highdicom.sr.CodedConcept("123110", "DCM", "Artificial Intelligence")
    description = highdicom.seg.SegmentDescription(
        number,
        name.encode(errors="replace")[:_MOST_NAME_BYTES].decode(errors="ignore"),
        segmented_property_category=tissue,
        segmented_property_type=tissue,
        algorithm_type="AUTOMATIC" if automatic else "SEMIAUTOMATIC",
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            "Tubule", family, version("tubule")
        ),
        display_color=highdicom.color.CIELabColor.from_rgb(*colour_bytes(value, colours)),
    )
    description.SegmentDescription = VALUE_NOTE.format(value)
    return description


def _header(grid: Grid, slices: list[_Slice], descriptions: list[Any]) -> Dataset:
    """Have highdicom segment one empty slice, and take that frame out again."""
    scan = slices[0].header
    header = highdicom.seg.Segmentation(
        [_plain_slice(grid, slices[0])],
        np.zeros(grid.shape[1::-1], np.uint8),
        "BINARY",
        descriptions[:1],
        series_instance_uid=highdicom.UID(),
        series_number=_SERIES_NUMBER,
        sop_instance_uid=highdicom.UID(),
        instance_number=1,
        manufacturer="Tubule",
        manufacturer_model_name="Tubule",
        software_versions=version("tubule"),
        device_serial_number="1",
        omit_empty_frames=False,
        content_label="SEGMENTATION",
        content_description="Segmentation",
        series_description="Segmentation",
    )
    header.SpecificCharacterSet = "ISO_IR 192"
    del header.PixelData, header.PerFrameFunctionalGroupsSequence, header.SourceImageSequence
    shared = header.SharedFunctionalGroupsSequence[0]
    shared.pop("SegmentIdentificationSequence", None)
    for measures in shared.get("PixelMeasuresSequence", ()) if len(grid.shape) == 2 else ():
        measures.pop("SpacingBetweenSlices", None)
    header.SegmentSequence, header.ContentCreatorName = descriptions, None
    scan.decode()
    header.copy_patient_and_study_information(scan)
    instances = {one.header.SOPInstanceUID: one.header.SOPClassUID for one in slices}
    references = [Dataset() for _ in instances]
    for reference, (instance, kind) in zip(references, instances.items(), strict=True):
        reference.ReferencedSOPClassUID, reference.ReferencedSOPInstanceUID = kind, instance
    header.ReferencedSeriesSequence[0].ReferencedInstanceSequence = references
    return header


def _plain_slice(grid: Grid, first: _Slice) -> Dataset:
    """Restate a slice in the one form that highdicom always takes, whatever the scanner or an anonymiser left."""
    plain, scan = Dataset(), first.header
    for key in (*_REQUIRED, *_MAY_BE_EMPTY):
        setattr(plain, key, scan.get(key) if key in _REQUIRED else None)
    plain.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    plain.Columns, plain.Rows = grid.shape[:2]
    plain.LossyImageCompression = scan.get("LossyImageCompression") or "00"
    if grid.has_spacing or first.position:
        plain.PixelSpacing = [format_number_as_ds(round(size, 8)) for size in grid.spacing[1::-1]]
    if first.position:
        plain.FrameOfReferenceUID = scan.get("FrameOfReferenceUID") or highdicom.UID()
        plain.ImagePositionPatient = first.position
        plain.ImageOrientationPatient = frame_values(
            scan, "PlaneOrientationSequence", "ImageOrientationPatient"
        )[0]
        axes = (LPS_TO_RAS @ grid.affine)[:3, :3]
        step = np.linalg.det(axes) / (grid.spacing[0] * grid.spacing[1])
        plain.SliceThickness = format_number_as_ds(round(step, 8))
        if len(grid.shape) == 3:
            plain.SpacingBetweenSlices = plain.SliceThickness
    return plain


def _element(keyword: str, content: bytes | str) -> bytes:
    """Encode one attribute as explicit little-endian. Through pydicom's objects, frames take ten times as long."""
    tag = divmod(tag_for_keyword(keyword) or 0, 1 << 16)
    kind = dictionary_VR(keyword)
    if isinstance(content, str):
        content = content.encode() + (b"\0" if kind == "UI" else b" ") * (len(content) % 2)
    return struct.pack("<HH2s2xI" if kind == "SQ" else "<HH2sH", *tag, kind.encode(), len(content)) + content


def _item(*elements: bytes) -> bytes:
    return struct.pack("<HHI", 0xFFFE, 0xE000, sum(map(len, elements))) + b"".join(elements)


def _sequence(keyword: str, *elements: bytes) -> bytes:
    return _element(keyword, _item(*elements))


def _code(keyword: str, value: str, meaning: str) -> bytes:
    fields = {"CodeValue": value, "CodingSchemeDesignator": "DCM", "CodeMeaning": meaning}
    return _sequence(keyword, *map(_element, fields, fields.values()))


def _frame_groups(frames: np.ndarray, slices: list[_Slice]) -> bytes:
    """Say for each frame which segment it shows, and in which slice of the scan."""
    purpose = _code("PurposeOfReferenceCodeSequence", "121322", "Source image for image processing operation")
    derivation = _code("DerivationCodeSequence", "113076", "Segmentation")
    preserved = _element("SpatialLocationsPreserved", "YES")
    segments, numbers = np.divmod(frames, len(slices))
    ranks = np.unique(numbers, return_inverse=True)[1]
    items = []
    for segment, number, rank in zip(segments.tolist(), numbers.tolist(), ranks.tolist(), strict=True):
        header, frame, position = slices[number]
        source = _sequence(
            "SourceImageSequence",
            _element("ReferencedSOPClassUID", header.SOPClassUID),
            _element("ReferencedSOPInstanceUID", header.SOPInstanceUID),
            _element("ReferencedFrameNumber", str(frame)) if frame else b"",
            preserved,
            purpose,
        )
        indices = np.array([segment + 1, rank + 1] if position else [segment + 1], "<u4")
        groups = [
            _sequence("DerivationImageSequence", source, derivation),
            _sequence("FrameContentSequence", _element("DimensionIndexValues", indices.tobytes())),
        ]
        if position:
            text = "\\".join(map(str, position))
            groups.append(_sequence("PlanePositionSequence", _element("ImagePositionPatient", text)))
        identity = _element("ReferencedSegmentNumber", struct.pack("<H", segment + 1))
        items.append(_item(*groups, _sequence("SegmentIdentificationSequence", identity)))
    return b"".join(items)


def _packed_frames(labels: Foreground, frame_of_run: np.ndarray, count: int) -> Iterator[bytes]:
    """Yield the frames' bits, eight frames at a time, since a single one need not end with a byte."""
    order = np.argsort(frame_of_run, kind="stable")
    runs = labels.runs[order]
    runs[:, 0] = frame_of_run[order]
    starts = range(0, count, 8)
    for start, group in zip(starts, np.split(runs, np.searchsorted(runs[:, 0], starts[1:])), strict=True):
        group[:, 0] -= start
        shape = (min(8, count - start), *labels.shape3[1:])
        pixels = Foreground(shape, group, np.ones(len(group), np.int64)).to_array(np.uint8)
        yield np.packbits(pixels, axis=None, bitorder="little").tobytes()
