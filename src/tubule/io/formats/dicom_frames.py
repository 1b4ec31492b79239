"""What DICOM headers say of the size, place and scale of an image's frames.

ITK picks these tags by the kind of image, takes all from the first frame, and makes up what is missing.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from tubule.errors import InputError
from tubule.geometry import LPS_TO_RAS
from tubule.io.messages import log
from tubule.io.stored import affine_from
from tubule.volume import Grid

_SLICE_TOLERANCE = 0.1
"""Of the distance between slices."""
_SAME = 1e-3
"""In mm, and for cosines. Files round each frame's numbers on their own."""
_AT_THE_DETECTOR = ("ImagerPixelSpacing", "NominalScannedPixelSpacing", "ImagePlanePixelSpacing")
_CENTIMETRES = 3
"""The code for them in an ultrasound region."""


def frame_count(header: Dataset) -> int:
    """Return how many frames a file holds."""
    return int(header.get("NumberOfFrames") or 1)


def frame_values(header: Dataset, group: str, key: str) -> list[Any]:
    """Return what each frame of a file has under `key`: in its own `group`, the shared one, or the header."""
    tag = Tag(group)  # pydicom is slow to look a keyword up.

    def within(groups: Dataset, default: Any) -> Any:
        return own[0].get(key, default) if tag in groups and (own := groups[tag].value) else default

    common = header.get(key)
    for shared in header.get("SharedFunctionalGroupsSequence") or ():
        common = within(shared, common)
    frames = header.get("PerFrameFunctionalGroupsSequence")
    return [within(frame, common) for frame in frames] if frames else [common] * frame_count(header)


def frame_scales(header: Dataset) -> list[tuple[float, float]]:
    """Return the slope and the intercept of each frame of a file."""
    slopes = frame_values(header, "PixelValueTransformationSequence", "RescaleSlope")
    intercepts = frame_values(header, "PixelValueTransformationSequence", "RescaleIntercept")
    return [(float(slope or 1), float(shift or 0)) for slope, shift in zip(slopes, intercepts, strict=True)]


def place_frames(headers: Sequence[Dataset], source: Path, *, use_detector: bool) -> tuple[Grid, list[int]]:
    """Return the grid of one file's frames or of a series' slices, and their numbers in the grid's order."""
    first, count = headers[0], sum(map(frame_count, headers))
    described = len(first.get("PerFrameFunctionalGroupsSequence") or ())
    if described and described != frame_count(first):
        raise InputError(f"it holds {frame_count(first)} frames, but describes {described}. Export it again.")
    cosines = _common(_table(headers, "PlaneOrientationSequence", "ImageOrientationPatient", 6))
    directions = np.eye(2, 3) if cosines is None else cosines.reshape(2, 3)
    positions = _table(headers, "PlanePositionSequence", "ImagePositionPatient", 3)
    shape = [first.Columns, first.Rows]
    axes = [*directions]
    order = list(range(count))
    onward = None
    if count > 1:
        normal = np.cross(*directions)
        if positions is not None and (len(headers) > 1 or np.ptp(positions, axis=0).any()):
            order = np.argsort(positions @ normal, kind="stable").tolist()
            onward = _slice_step(positions[order])  # It keeps the tilt of a gantry.
        elif len(headers) > 1:
            raise InputError("its DICOM files do not say where they lie. Name one of them, or convert them.")
        elif distance := _frame_distance(first):
            onward = normal * distance
        shape.append(count)
        axes.append(normal if onward is None else onward)
    origin = np.zeros(3) if positions is None else positions[order[0]]
    unit_axes = np.array([axis / (np.linalg.norm(axis) or 1) for axis in axes])
    affine = LPS_TO_RAS @ affine_from(unit_axes, origin)
    grid = Grid(tuple(shape), affine, has_spacing=False, has_orientation=cosines is not None)
    is_film = count > 1 and onward is None
    if is_film or (sizes := _pixel_size(headers, source, use_detector)) is None:
        return grid, order
    depth = [] if onward is None else [np.linalg.norm(onward)]
    return grid.with_spacing([*sizes[::-1], *depth]), order


def place_segment_frames(header: Dataset) -> tuple[Grid, np.ndarray]:
    """Return the grid of a segmentation, and the slice of each frame. A slice may have several, or none."""
    shape = (header.Columns, header.Rows)
    count = frame_count(header)
    cosines = _common(_table([header], "PlaneOrientationSequence", "ImageOrientationPatient", 6))
    sizes = _common(_table([header], "PixelMeasuresSequence", "PixelSpacing", 2))
    positions = _table([header], "PlanePositionSequence", "ImagePositionPatient", 3)
    if positions is None or cosines is None:
        flat = Grid(shape, LPS_TO_RAS, has_spacing=False, has_orientation=False)
        return flat if sizes is None else flat.with_spacing(sizes[::-1]), np.zeros(count, int)
    if len(positions) != count:
        raise InputError(f"it holds {count} frames, but describes {len(positions)}. Export it again.")
    plane = cosines.reshape(2, 3) * (1 if sizes is None else sizes[::-1, None])
    normal = affine_from(plane, positions[0])[:3, 2]
    heights = positions @ normal
    first, last = positions[heights.argmin()], positions[heights.argmax()]
    gaps = np.diff(np.sort(heights))
    gaps = np.sort(gaps[gaps > _SAME])
    stated = _frame_distance(header)
    if not (stated or len(gaps)):
        return Grid(shape, LPS_TO_RAS @ affine_from(plane, first), sizes is not None), np.zeros(count, int)
    for step in [abs(stated), *gaps[:1]] if stated else gaps[:1]:
        span = int(np.rint(gaps / step).sum())
        onward = (last - first) / span if span else normal * step  # It keeps the tilt of a gantry.
        slices = np.rint((heights - heights.min()) / (onward @ normal)).astype(int)
        if (
            np.linalg.norm(positions - first - np.outer(slices, onward), axis=1).max()
            < _SLICE_TOLERANCE * step
        ):
            affine = LPS_TO_RAS @ affine_from(np.vstack([plane, onward]), first)
            return Grid((*shape, span + 1), affine, sizes is not None), slices
    raise InputError("its frames do not lie in one even stack of slices. Export one stack, resampled evenly.")


def _table(headers: Sequence[Dataset], group: str, key: str, width: int) -> np.ndarray | None:
    """Return a row of numbers for each frame, or None unless all frames have them."""
    rows: list[Any] = [value for header in headers for value in frame_values(header, group, key)]
    if not all(isinstance(row, Sequence) and len(row) == width for row in rows):
        return None
    return np.array([list(row) for row in rows], float)


def _common(table: np.ndarray | None) -> np.ndarray | None:
    """Return the row that all frames share. Zeros stand for a value that is not known."""
    if table is None or not table.any():
        return None
    if np.ptp(table, axis=0).max() > _SAME:
        raise InputError("its frames differ in direction or pixel size. Export one stack of parallel frames.")
    return table[0]


def _pixel_size(headers: Sequence[Dataset], source: Path, use_detector: bool) -> np.ndarray | None:
    """Return the mm between rows and between columns: in the patient if known, and else at the detector."""

    def stated(group: str, key: str) -> np.ndarray | None:
        sizes = _common(_table(headers, group, key, 2))
        return sizes if sizes is not None and (sizes > 0).all() else None

    first = headers[0]
    own = stated("PixelMeasuresSequence", "PixelSpacing")
    candidates = (stated("FramePixelDataPropertiesSequence", key) for key in _AT_THE_DETECTOR)
    detector = next((sizes for sizes in candidates if sizes is not None), None)
    if detector is None:
        return _ultrasound_size(first) if own is None else own
    # By the standard, a PixelSpacing that merely repeats the detector's has not been calibrated.
    if own is not None and (first.get("PixelSpacingCalibrationType") or not np.allclose(own, detector)):
        return own
    if not use_detector:
        return None
    log.warning(
        f"{source} gives only the size of the detector's pixels, {detector[0]:g} mm. The X-ray beam magnifies "
        "the patient, so lengths will be too great. Give the size in the patient with --spacing."
    )
    return detector


def _ultrasound_size(header: Dataset) -> np.ndarray | None:
    """Return the pixel size that all pictures of tissue on an ultrasound screen share."""
    sizes = {
        (10 * abs(region.PhysicalDeltaY), 10 * abs(region.PhysicalDeltaX))
        for region in header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
        and region.get("PhysicalDeltaX")
        and region.get("PhysicalDeltaY")
    }
    return np.array(sizes.pop()) if len(sizes) == 1 else None


def _frame_distance(header: Dataset) -> float | None:
    """Return the mm between frames that have no positions of their own."""
    if offsets := header.get("GridFrameOffsetVector"):
        return float(_slice_step(np.array(offsets, float)[:, None])[0])
    stated = frame_values(header, "PixelMeasuresSequence", "SpacingBetweenSlices")[0]
    distance = stated or header.get("SpacingBetweenSlices")
    return float(distance) if distance else None


def _slice_step(positions: np.ndarray) -> np.ndarray:
    steps = np.diff(positions, axis=0)
    step = steps.mean(axis=0)
    lengths = np.linalg.norm(steps, axis=1)
    if not np.linalg.norm(steps - step, axis=1).max() < _SLICE_TOLERANCE * np.linalg.norm(step):
        raise InputError(
            f"its slices lie {lengths.min():g} to {lengths.max():g} mm apart: some are missing or doubled. "
            "Export the whole series again."
        )
    return step
