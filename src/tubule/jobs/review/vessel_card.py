"""The diameters and lesions of the vessel at a point."""

import json
from typing import Any

import numpy as np

from tubule.geometry.resampling import to_index
from tubule.io import json_text
from tubule.measuring import Measurements
from tubule.volume import Grid

_WORLD = Grid((1, 1, 1), np.eye(4))
_LESION_COLUMNS = ("kind", "at", "start", "stop", "diameter", "reference_diameter", "percent", "caveat")


def vessel_card(tables: Measurements, grid: Grid, point: np.ndarray, label: int) -> dict[str, Any] | None:
    """Describe the vessel of a class that passes nearest to an array index; None if the class has none."""
    sections = tables.profiles
    rows = np.flatnonzero(sections["class"] == label)
    if not len(rows):
        return None
    position = grid.to_world(point)
    vessel = int(
        sections["vessel"][rows[np.linalg.norm(_places(sections)[rows] - position, axis=1).argmin()]]
    )
    profile, lesions = tables.profile(vessel), tables.lesions
    if not len(profile["x"]):
        return None

    def points(table: dict[str, np.ndarray]) -> np.ndarray:
        return np.rint(to_index(_WORLD, grid, _places(table))).astype(int)

    row = int(np.flatnonzero(tables.vessels["vessel"] == vessel)[0])
    columns = ("length", "equivalent_diameter", "narrowest_diameter", "widest_diameter", "caveat")
    card = {column: tables.vessels[column][row] for column in columns} | {
        "here": int(np.linalg.norm(_places(profile) - position, axis=1).argmin()),
        "distances": profile["vessel_distance"],
        "diameters": profile["equivalent_diameter"],
        "points": points(profile),
        "lesions": [
            {column: lesions[column][at] for column in _LESION_COLUMNS} | {"point": points(lesions)[at]}
            for at in np.flatnonzero(lesions["vessel"] == vessel)
        ],
    }
    return json.loads(json_text(card))  # An unknown figure becomes null.


def _places(table: dict[str, np.ndarray]) -> np.ndarray:
    return np.column_stack([table["x"], table["y"], table["z"]])
