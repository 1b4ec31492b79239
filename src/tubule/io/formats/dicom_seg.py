"""Read a DICOM segmentation, through pydicom: binary, label map, or fractional with only none and all."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
from pydicom.filereader import read_partial
from pydicom.pixels import iter_pixels
from pydicom.tag import Tag

from tubule.colours import css_colour
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.io.formats.dicom_frames import frame_count, frame_values, place_segment_frames
from tubule.io.stored import Segment, Stored, check_size
from tubule.io.streams import CHUNK_BYTES

VALUE_NOTE = "Tubule class {}"
"""DICOM counts segments from 1 without gaps, so a segment's description keeps the value of its class."""

_WHITE = np.array([0.95047, 1, 1.08883])  # D65, as dcmqi, Slicer and highdicom take it.
_XYZ_TO_RGB = np.array([[3.2406, -1.5372, -0.4986], [-0.9689, 1.8758, 0.0415], [0.0557, -0.2040, 1.0570]])


def read(path: Path) -> Stored:
    header = pydicom.dcmread(path, defer_size=CHUNK_BYTES)
    values, segments = _segments(header)
    if "PixelData" not in header:
        raise EOFError
    grid, slices = place_segment_frames(header)
    check_size(grid.shape)
    pieces = partial(_pieces, header, grid.shape[::-1], slices, values)
    return Stored(grid, partial(_frames, header), reverse=True, segments=segments, pieces=pieces)


def read_segments(path: Path) -> list[Segment]:
    """Read the segments alone. The frames, which follow them, take far longer."""
    last = Tag("SegmentSequence")
    with path.open("rb") as file:
        return _segments(read_partial(file, lambda tag, *_: tag > last))[1]


def _segments(header: pydicom.Dataset) -> tuple[dict[int, int], list[Segment]]:
    """Return the class of each segment's number, and the segments."""
    if "SegmentSequence" not in header:
        modality = header.get("Modality") or "unknown"
        raise InputError(f"it is DICOM of the modality {modality}, but labels must be a whole DICOM-SEG.")
    entries = {int(entry.SegmentNumber): entry for entry in header.SegmentSequence if entry.SegmentNumber}
    values = _class_values(entries)
    return values, [
        Segment(str(entry.get("SegmentLabel") or f"Segment_{number}"), 0, values[number], _colour(entry))
        for number, entry in entries.items()
    ]


def _class_values(entries: dict[int, pydicom.Dataset]) -> dict[int, int]:
    """Return each segment's class: its number, unless all have a different value noted."""
    pattern = VALUE_NOTE.format(r"([1-9]\d{0,17})")
    notes = {
        number: re.fullmatch(pattern, entry.get("SegmentDescription") or "")
        for number, entry in entries.items()
    }
    noted = {number: int(note[1]) for number, note in notes.items() if note}
    return noted if len(set(noted.values())) == len(entries) else {number: number for number in entries}


def _colour(entry: pydicom.Dataset) -> str | None:
    """Turn DICOM's scaled CIELab into sRGB."""
    if not (stored := entry.get("RecommendedDisplayCIELabValue")):
        return None
    lightness, a, b = np.array(stored) / 0xFFFF * (100, 255, 255) - (0, 128, 128)
    roots = (lightness + 16) / 116 + np.array([a / 500, 0, -b / 200])
    linear = (_XYZ_TO_RGB @ (_WHITE * np.where(roots > 6 / 29, roots**3, (roots - 4 / 29) * 108 / 841))).clip(
        0
    )
    return css_colour(np.where(linear > 0.0031308, 1.055 * linear ** (1 / 2.4) - 0.055, 12.92 * linear))


def _frames(header: pydicom.Dataset) -> Iterator[np.ndarray]:
    if header.BitsAllocated != 1 or header.file_meta.TransferSyntaxUID.is_encapsulated:
        yield from iter_pixels(header, raw=True)
        return
    # Bits run on from frame to frame, also where a frame does not end with a byte.
    packed = np.frombuffer(header.PixelData, np.uint8)
    count = frame_count(header) * header.Rows * header.Columns
    if 8 * len(packed) < count:
        raise EOFError
    if 8 * len(packed) >= count + 16:
        raise InputError("it holds more pixels than its header declares. Export it again.")
    for start in range(0, count, CHUNK_BYTES):
        yield np.unpackbits(packed[start // 8 :][: CHUNK_BYTES // 8], bitorder="little")[: count - start]


def _pieces(
    header: pydicom.Dataset, shape: tuple[int, ...], slices: np.ndarray, values: dict[int, int]
) -> Foreground:
    frames = Foreground.from_chunks(_frames(header), (len(slices), header.Rows, header.Columns))
    numbers = frames.values
    if header.SegmentationType != "LABELMAP":
        if frames.classes.tolist() not in ([], [1], [header.get("MaximumFractionalValue")]):
            raise InputError(
                "it is a fractional segmentation, which holds probabilities and no labels. Threshold it first."
            )
        of_frame = frame_values(header, "SegmentIdentificationSequence", "ReferencedSegmentNumber")
        numbers = np.array(of_frame, int)[frames.runs[:, 0]]
    used, inverse = np.unique(numbers, return_inverse=True)
    if unknown := set(used.tolist()) - set(values):
        raise InputError(f"it holds segment {min(unknown)}, but does not describe it. Export it again.")
    runs = frames.runs.copy()
    runs[:, 0] = slices[runs[:, 0]]
    return Foreground(shape, runs, np.array([values[number] for number in used.tolist()], np.int64)[inverse])
