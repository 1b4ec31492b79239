"""A case's vessels as lines of points, with their diameters."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tubule.measuring import Columns, Measurements
from tubule.measuring.groups import least_rows
from tubule.report.packing import packed_table

_LUMEN = ("equivalent_diameter", "min_diameter", "max_diameter")
_DIAMETERS = (*_LUMEN, "reference_diameter", "inscribed_diameter", "whole_diameter")
"""In the order of DIAMETERS in scripts/explorer.js."""

_STEPS_IN_VOXEL = {"distance": 50, "place": 8, "diameter": 100}
_THINNED_STEPS = {"distance": 10, "place": 1, "diameter": 20}
"""How finely the page holds each kind of length. Figures in words come from the tables, and lose nothing."""


@dataclass(frozen=True)
class Curves:
    """The sections and the ends of every vessel, in the order of the vessels and then along each.

    Attributes
    ----------
    vessel, distance : (N,)
    points : (N, 3) float
        In RAS mm.
    diameters : (N, 6) float
        Each of `_DIAMETERS`, or NaN.
    is_essential : (N,) bool
        The rows that no thinning may drop: ends, edges of gaps, and what any table names.
    """

    vessel: np.ndarray
    distance: np.ndarray
    points: np.ndarray
    diameters: np.ndarray
    is_essential: np.ndarray

    def rows_of(self, vessel: int) -> slice:
        """Return the rows of a vessel, given its number."""
        return slice(*np.searchsorted(self.vessel, [vessel, vessel + 1]).tolist())


def curves_of(tables: Measurements) -> Curves:
    """Gather the curves of one case."""
    vessels, lesions = tables.vessels, tables.lesions
    sections = _rows(tables.profiles, np.isfinite(tables.profiles["vessel_distance"]))
    gaps = _rows(lesions, lesions["kind"] == "occlusion")
    # A vessel's ends and the middle of a gap have a place, but no diameter.
    parts = [
        (sections["vessel"], sections["vessel_distance"], points_of(sections)),
        (vessels["vessel"], np.zeros_like(vessels["length"]), points_of(vessels, "start_")),
        (vessels["vessel"], vessels["length"], points_of(vessels, "end_")),
        (gaps["vessel"], gaps["at"], points_of(gaps)),
    ]
    vessel, distance, points = map(np.concatenate, zip(*parts, strict=True))
    measured = _diameters(sections, tables.dissections)
    diameters = np.full((len(vessel), len(_DIAMETERS)), np.nan)
    diameters[: len(measured)] = measured
    is_essential = np.ones(len(vessel), bool)
    is_essential[: len(measured)] = _is_named(sections, measured, lesions)

    order = np.lexsort([distance, vessel])
    is_essential = is_essential[order]
    is_known = np.isfinite(diameters[order, 0])
    is_essential |= (is_known != np.roll(is_known, 1)) | (is_known != np.roll(is_known, -1))
    return Curves(vessel[order], distance[order], points[order], diameters[order], is_essential)


def packed_curves(curves: Curves, places: np.ndarray, voxel: float, stride: int = 1) -> dict[str, Any]:
    """Pack every `stride`-th row and the essential ones. `places` are the points in the page's coordinates."""
    kept = curves.is_essential.copy()
    kept[::stride] = True
    fineness = _STEPS_IN_VOXEL if stride == 1 else _THINNED_STEPS
    steps = {kind: voxel / count for kind, count in fineness.items()}
    columns = [
        curves.vessel[kept],
        curves.distance[kept] / steps["distance"],
        places[kept] / steps["place"],
        np.nan_to_num(curves.diameters[kept]) / steps["diameter"],
    ]
    return {"steps": steps, "curves": packed_table(np.rint(np.column_stack(columns)).astype(np.int64))}


def points_of(table: Columns, prefix: str = "") -> np.ndarray:
    """Return a table's (N, 3) points."""
    return np.column_stack([table[prefix + axis] for axis in "xyz"])


def _rows(table: Columns, is_chosen: np.ndarray) -> Columns:
    return {title: column[is_chosen] for title, column in table.items()}


def _diameters(sections: Columns, dissections: Columns) -> np.ndarray:
    whole = np.full(len(sections["vessel"]), np.nan)
    levels = zip(dissections["vessel"].tolist(), dissections["vessel_distance"].tolist(), strict=True)
    if whole_at := dict(zip(levels, dissections["whole_diameter"].tolist(), strict=True)):
        own = zip(sections["vessel"].tolist(), sections["vessel_distance"].tolist(), strict=True)
        whole = np.array([whole_at.get(level, np.nan) for level in own])
    columns = sections | {"whole_diameter": whole}
    diameters = np.column_stack([columns[title] for title in _DIAMETERS])
    diameters[sections["mark"] == "end", : len(_LUMEN)] = (
        np.nan
    )  # It cuts a rounded tip, and no table counts it.
    return diameters


def _is_named(sections: Columns, diameters: np.ndarray, lesions: Columns) -> np.ndarray:
    """Flag the sections in lesions, and each branch's extremes, among which are those of its vessel and class."""
    branch = sections["branch"]
    is_named = np.zeros(len(diameters), bool)
    for values in (diameters[:, 0], -diameters[:, 0]):
        rows = least_rows(branch, values, branch.max(initial=0) + 1)
        is_named[rows[rows >= 0]] = True
    # With all vessels end to end on one scale, a lesion is a range of the sorted sections.
    room = 2 * np.abs(sections["vessel_distance"]).max(initial=0) + 1
    along = room * sections["vessel"] + sections["vessel_distance"]
    starts, stops = (np.sort(room * lesions["vessel"] + lesions[end]) for end in ("start", "stop"))
    return is_named | (np.searchsorted(starts, along, "right") > np.searchsorted(stops, along, "left"))
