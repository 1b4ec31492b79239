"""Each vessel's straightened scan and a few cross-sections, with the outline of its labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tubule.measuring import Measurements
from tubule.report.measurements.curves import Curves
from tubule.report.measurements.straightening import Ribbon, coverage, intensities
from tubule.report.packing import deflated, jpeg_url
from tubule.report.stage import is_flat
from tubule.volume import Grid, Image, Volume

MAX_SAMPLES = 3_000_000
"""Of one case, which is about 1 MB in the page. Vessels with lesions come first, and then the largest."""

_LEAST_REACH = 6
"""In voxels, to either side of the centreline, so that a thin vessel has surroundings."""
_SAMPLES_IN_VOXEL = 2
_LEAST_WIDTH, _MOST_WIDTH, _MOST_STEPS = 24, 128, 2000
"""In samples. The page shows a section at about the greatest width, and a strip at half the greatest length."""
_COVERAGE_LEVELS = 15
_DIRECTIONS = 24
"""A lesion is probed in so many directions for the one that shows it best."""
_MARGIN = 0.7
"""The greys reach beyond lumen and surroundings by this share of their contrast, so that calcium stands out."""


@dataclass(frozen=True)
class _Strip:
    """Rows of samples from `-reach` to `reach`: the steps of the ribbon, and then each section."""

    ribbon: Ribbon
    reach: float
    sections: dict[str, float]
    values: np.ndarray
    lumen: np.ndarray


def pack_strips(
    tables: Measurements, curves: Curves, labels: Volume, image: Image
) -> dict[int, dict[str, Any]]:
    """Return the pictures of as many vessels as fit, by their numbers."""
    vessels = tables.vessels
    worst = np.where(vessels["lesion"] > 0, vessels["lesion"], np.inf)
    strips, room = {}, MAX_SAMPLES
    for row in np.lexsort([-vessels["volume"], worst]).tolist():
        if room > 0 and vessels["length"][row] > 0:
            strips[row + 1] = strip = _cut(row, tables, curves, labels, image)
            room -= strip.values.size
    if not strips:
        return {}
    low, high = _window(list(strips.values()))
    return {
        vessel: {
            "from": float(strip.ribbon.distances[0]),
            "to": float(strip.ribbon.distances[-1]),
            "steps": len(strip.ribbon.distances),
            "reach": strip.reach,
            "sections": list(strip.sections.items()),
            "scan": jpeg_url(
                (255 * np.nan_to_num((strip.values - low) / (high - low)).clip(0, 1)).astype(np.uint8)
            ),
            "lumen": deflated(np.rint(_COVERAGE_LEVELS * strip.lumen).astype(np.uint8).tobytes()),
        }
        for vessel, strip in strips.items()
    }


def _cut(row: int, tables: Measurements, curves: Curves, labels: Volume, image: Image) -> _Strip:
    value = tables.vessels["class"][row]
    own = curves.rows_of(row + 1)
    lesions = np.flatnonzero(tables.lesions["vessel"] == row + 1)
    voxel, face = min(image.grid.spacing), _face(labels.grid)
    widths = np.append(curves.diameters[own], tables.lesions["diameter"][lesions])
    reach = float(np.fmax.reduce(widths, initial=_LEAST_REACH * max(voxel, min(labels.spacing))))
    width = int(np.clip(2 * reach / voxel * _SAMPLES_IN_VOXEL, _LEAST_WIDTH, _MOST_WIDTH))
    offsets = reach * (2 * (np.arange(width) + 0.5) / width - 1)
    count = int(np.clip(np.ptp(curves.distance[own]) / (2 * reach / width), 2, _MOST_STEPS))
    ribbon = Ribbon.along(curves.points[own], curves.distance[own], count, bend=reach / 2, face=face)

    def lumen_at(points: np.ndarray) -> np.ndarray:
        return coverage(labels.array, value, labels.grid, points)

    sections = {} if face is not None else _sections(row, lesions, tables, ribbon)
    if face is None and len(lesions):
        lesions = lesions[np.argsort(tables.lesions["at"][lesions])]
        places, kinds = tables.lesions["at"][lesions], tables.lesions["kind"][lesions]
        angles = [
            _best_angle(lumen_at(ribbon.section(place, offsets)), kind)
            for place, kind in zip(places, kinds, strict=True)
        ]
        ribbon = ribbon.turned(np.interp(ribbon.distances, places, np.unwrap(angles, period=np.pi)))
    points = np.concatenate(
        [ribbon.strip(offsets), *(ribbon.section(at, offsets) for at in sections.values())]
    )
    return _Strip(ribbon, reach, sections, intensities(image.array, image.grid, points), lumen_at(points))


def _face(grid: Grid) -> np.ndarray | None:
    """Return the normal of a flat grid's plane."""
    if not is_flat(grid):
        return None
    thin = grid.shape.index(1) if len(grid.shape) == 3 else 2
    return np.cross(*np.delete(grid.affine[:3, :3], thin, axis=1).T)


def _sections(row: int, lesions: np.ndarray, tables: Measurements, ribbon: Ribbon) -> dict[str, float]:
    """Return the distances at which to cut, under the keys by which scripts/captions.js asks for them."""
    vessels = tables.vessels
    places = {end: vessels[f"{end}_at"][row] for end in ("narrowest", "widest")}
    for lesion in lesions.tolist():
        at, start, stop, reference = (
            tables.lesions[key][lesion] for key in ("at", "start", "stop", "reference_diameter")
        )
        clear = np.nan_to_num(reference) / 2
        places |= {
            f"{lesion + 1} before": start - clear,
            f"{lesion + 1}": at,
            f"{lesion + 1} after": stop + clear,
        }
    return {key: float(at) for key, at in places.items() if ribbon.distances[0] <= at <= ribbon.distances[-1]}


def _best_angle(lumen: np.ndarray, kind: str) -> float:
    """Return the turn at which the ribbon cuts an aneurysm where it is widest, and a stenosis where narrowest."""
    angles = np.pi * np.arange(_DIRECTIONS) / _DIRECTIONS
    middle = (len(lumen) - 1) / 2
    along = np.arange(len(lumen)) - middle
    rows, columns = (np.rint(middle + np.outer(part(angles), along)).astype(int) for part in (np.sin, np.cos))
    chords = lumen[rows, columns].sum(axis=1)
    return float(angles[chords.argmax() if kind == "aneurysm" else chords.argmin()])


def _window(strips: list[_Strip]) -> tuple[float, float]:
    """Return the values of black and white. They are one for all of a case's vessels, so that those compare."""
    values = np.concatenate([strip.values[::3, ::3].ravel() for strip in strips])
    is_lumen = np.concatenate([strip.lumen[::3, ::3].ravel() for strip in strips]) > 0.5
    parts = [values[chosen & np.isfinite(values)] for chosen in (is_lumen, ~is_lumen)]
    parts = [part for part in parts if len(part)] or [np.zeros(1)]
    levels = [float(np.median(part)) for part in parts]
    # Without contrast agent, lumen and surroundings are alike, and their spread sets the window.
    spread = max(np.median(np.abs(part - level)) for part, level in zip(parts, levels, strict=True))
    margin = _MARGIN * float(max(np.ptp(levels), 3 * spread) or 1)
    return min(levels) - margin, max(levels) + margin
