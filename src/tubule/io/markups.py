"""Lists of points in 3D Slicer's markups format."""

from collections.abc import Iterable, Sequence
from typing import Any

_SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def slicer_points(points: Iterable[tuple[str, str, Sequence[float]]]) -> dict[str, Any]:
    """Return the content of a .mrk.json file, given each point's kind, description and position in RAS mm."""
    entries = [
        {
            "id": str(number),
            "label": f"{kind} {number}",
            "description": description,
            "position": [-right, -front, up],
            "positionStatus": "defined",
            "locked": True,
        }
        for number, (kind, description, (right, front, up)) in enumerate(points, 1)
    ]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "controlPoints": entries,
    }
    return {"@schema": _SCHEMA, "markups": [markup]}
