"""The tables of a cohort as the page lists them. It gets every row, and sorts and filters them itself."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tubule.measuring import Columns
from tubule.report.measurements.case import PackedCase
from tubule.report.packing import deflated

MAX_ROWS = 200_000
"""A cohort with more branches or generations leaves that table to its CSV file."""

_DIGITS = 6


class Column(NamedTuple):
    """A column's key, its title, and how scripts/rows.js writes its cells.

    In a title, {unit} stands for that of length, and {diameter} and {volume} for their words in 2D or 3D.
    """

    key: str
    title: str
    form: str


_CASE, _CAVEAT = Column("case", "Case", "case"), Column("caveat", "Caveat", "caveat")
_VESSEL, _CLASS = Column("vessel", "Vessel", "vessel"), Column("class", "Class", "class")
_LENGTH, _VOLUME = Column("length", "Length ({unit})", "size"), Column("volume", "{volume}", "size")
_DIAMETERS = (
    Column("equivalent_diameter", "Mean {diameter} ({unit})", "diameter"),
    Column("narrowest_diameter", "Narrowest ({unit})", "diameter"),
    Column("widest_diameter", "Widest ({unit})", "diameter"),
)
_WORST, _BRANCHES = Column("worst", "Worst lesion", "worst"), Column("branches", "Branches", "count")
_GENERATION = Column("generation", "Generation", "count")

SHOWN = {
    "lesions": (
        Column("rank", "Lesion", "lesion"),
        _VESSEL,
        _CASE,
        Column("percent", "Degree (%)", "count"),
        Column("diameter", "{Diameter} ({unit})", "diameter"),
        Column("reference_diameter", "Reference ({unit})", "diameter"),
        _LENGTH,
        _CAVEAT,
    ),
    "vessels": (
        _VESSEL,
        _CASE,
        _WORST,
        _LENGTH,
        *_DIAMETERS,
        Column("tortuosity", "Tortuosity", "ratio"),
        _CAVEAT,
    ),
    "cases": (
        _CASE,
        _WORST,
        Column("sound", "Lesions without a caveat", "count"),
        Column("doubtful", "With a caveat", "count"),
        Column("vessels", "Vessels", "count"),
        _LENGTH,
        _VOLUME,
    ),
    "classes": (_CLASS, _CASE, _LENGTH, _VOLUME, *_DIAMETERS, _BRANCHES, Column("tips", "Tips", "count")),
    "generations": (_CLASS, _CASE, _GENERATION, _BRANCHES, _LENGTH, _VOLUME, *_DIAMETERS),
    "branches": (
        Column("branch", "Branch", "name"),
        _VESSEL,
        _CASE,
        Column("parent", "Parent", "name"),
        _GENERATION,
        Column("strahler_order", "Strahler order", "count"),
        _LENGTH,
        *_DIAMETERS,
        Column("angle_to_parent", "Angle (°)", "count"),
        _CAVEAT,
    ),
}
_UNSHOWN = {
    "lesions": (
        *("lesion", "kind", "shape", "class", "severity", "at", "start", "stop", "x", "y", "z"),
        *("area", "min_diameter", "width_percent", "area_percent", "volume", "neck", "sac_diameter"),
    ),
    "vessels": ("class", "narrowest_at", "widest_at", "volume", "taper"),
    "branches": ("class", "start", "stop"),
}
"""What the page draws or spells out of a chosen row."""


def cohort_tables(cases: Sequence[PackedCase]) -> dict[str, Columns]:
    """Join the cases' tables, with `case` as a place in the list. Lesions are sorted, the worst first."""
    tables = {key: _joined(key, cases) for key in cases[0].tables}
    lesions = tables["lesions"]
    order = np.lexsort([-lesions["percent"], -np.nan_to_num(lesions["severity"]), lesions["caveat"] != ""])
    tables["lesions"] = {key: column[order] for key, column in lesions.items()} | {
        "rank": np.arange(len(order))
    }
    return tables | {"cases": _cases(tables, len(cases))}


def packed_rows(tables: Mapping[str, Columns], cases: Sequence[PackedCase]) -> str:
    """Pack the columns that the page reads, and each case's classes."""
    listed = {}
    for name, table in tables.items():
        keys = [*(column.key for column in SHOWN[name]), *_UNSHOWN.get(name, ())]
        listed[name] = {key: _cells(key, table[key]) for key in keys if key in table}
    content = {"tables": listed, "classes": [case.setting["classes"] for case in cases]}
    return deflated(json.dumps(content, separators=(",", ":"), allow_nan=False).encode())


def titled_columns(names: Sequence[str], cases: Sequence[PackedCase]) -> dict[str, dict[str, Any]]:
    """Return the title and the columns of some tables, in the words and units of these cases."""
    unit = " or ".join(sorted({case.setting["unit"] for case in cases}))
    if all(case.setting["is_2d"] for case in cases):
        words = {"diameter": "width", "Diameter": "Width", "volume": f"Area ({unit}²)"}
    else:
        words = {"diameter": "diameter", "Diameter": "Diameter", "volume": f"Volume ({unit}³)"}
    return {
        name: {
            "title": name.capitalize(),
            "columns": [
                column._replace(title=column.title.format(unit=unit, **words))._asdict()
                for column in SHOWN[name]
                if column != _CASE or len(cases) > 1
            ],
        }
        for name in SHOWN
        if name in names and (name != "cases" or len(cases) > 1)
    }


def _joined(name: str, cases: Sequence[PackedCase]) -> Columns:
    tables = [case.tables[name] for case in cases]
    keys = [key for key in tables[0] if all(key in table for table in tables)]
    numbers = np.arange(len(cases)).repeat([len(table["class"]) for table in tables])
    return {"case": numbers} | {key: np.concatenate([table[key] for table in tables]) for key in keys}


def _cases(tables: Mapping[str, Columns], count: int) -> Columns:
    lesions, classes = tables["lesions"], tables["classes"]
    is_sound = lesions["caveat"] == ""
    return {
        "case": np.arange(count),
        "sound": np.bincount(lesions["case"][is_sound], minlength=count),
        "doubtful": np.bincount(lesions["case"][~is_sound], minlength=count),
        "vessels": np.bincount(tables["vessels"]["case"], minlength=count),
        **{key: np.bincount(classes["case"], classes[key], count) for key in ("length", "volume")},
    }


def _cells(key: str, column: np.ndarray) -> list[Any]:
    """Round a column's numbers, so that they pack well. What is unknown or endless becomes null."""
    if key == "class":
        return list(map(str, column.tolist()))  # The key of a class, as `Stage` gives it.
    if column.dtype.kind != "f":
        return column.tolist()
    is_known = np.isfinite(column)
    largest = np.abs(column[is_known]).max(initial=0) or 1
    cells = column.round(max(_DIGITS - int(np.log10(largest)) - 1, 2)).astype(object)
    cells[~is_known] = None
    return cells.tolist()
