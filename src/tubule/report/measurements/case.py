"""What the page needs of one case. It is made where the case is measured, while its labels are at hand."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tubule.geometry import Reorientation
from tubule.measuring import Columns, Measurements
from tubule.report.measurements.curves import Curves, curves_of, points_of
from tubule.report.measurements.strips import pack_strips
from tubule.report.stage import Stage, is_flat
from tubule.volume import Image, Volume


@dataclass(frozen=True, eq=False)
class PackedCase:
    """A case for the page.

    Attributes
    ----------
    tables : dict of str to Columns
        Those that the page lists. Lesions have their place in the page's coordinates, and branches their
        stretch of their vessel.
    setting : dict
        The grid and the classes, as `Stage` gives them.
    curves : Curves
    places : (N, 3) float
        The curves' points in the page's coordinates.
    pictures : dict
        The surface and the scan, which a large cohort has no room for in every case.
    widest_dissection : float
        The greatest width of a true and a false lumen together; 0 if none lie side by side.
    """

    tables: dict[str, Columns]
    setting: dict[str, Any]
    curves: Curves
    places: np.ndarray
    pictures: dict[str, Any]
    widest_dissection: float


def pack_case(tables: Measurements, labels: Volume, image: Image | None = None) -> PackedCase:
    """Pack the `tables` of one label map. Its `image` may lie on any grid."""
    curves, grid = curves_of(tables), labels.grid
    # A flat picture must look the same however it is stored. A volume does so by its matrix.
    turn = Reorientation.to_lps(grid) if is_flat(grid) else Reorientation((0, 1, 2))
    stage = Stage([turn.apply(labels.foreground)], turn.apply(grid))
    is_under = image and image.grid.shape == grid.shape and np.allclose(image.grid.affine, grid.affine)
    pictures = {
        "runs": stage.runs(stage.maps[0]),
        "image": stage.backdrop(turn.apply(image)) if image and is_under and stage.flat else None,
        "strips": pack_strips(tables, curves, labels, image) if image else None,
    }
    listed = {
        "lesions": tables.lesions | dict(zip("xyz", stage.places(points_of(tables.lesions)).T, strict=True)),
        "vessels": tables.vessels,
        "classes": tables.classes,
        "generations": tables.generations,
        "branches": tables.branches | _stretches(tables),
    }
    setting = stage.to_json(labels.names) | {"is_2d": len(grid.shape) == 2}
    dissection = float(np.fmax.reduce(tables.dissections["whole_max_diameter"], initial=0))
    return PackedCase(listed, setting, curves, stage.places(curves.points), pictures, dissection)


def _stretches(tables: Measurements) -> Columns:
    """Return where each branch's sections start and stop along its vessel."""
    rows = tables.profiles["branch"] - 1
    distances = tables.profiles["vessel_distance"]
    start, stop = np.full((2, len(tables.branches["branch"])), np.nan)
    np.fmin.at(start, rows, distances)
    np.fmax.at(stop, rows, distances)
    return {"start": start, "stop": stop}
