"""Write the page: what was found in a sentence, and the explorer."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tubule.measuring import Columns
from tubule.report.blocks import Block, Explorer, Section, Table, Text
from tubule.report.measurements.case import PackedCase
from tubule.report.measurements.curves import packed_curves
from tubule.report.measurements.listing import MAX_ROWS, cohort_tables, packed_rows, titled_columns
from tubule.report.rendering import write_report
from tubule.wording import all_of, counted, length_text, number, some_of

MAX_BYTES = 20_000_000
"""Surfaces and scans fill the page up to this size, at which it still fits in a mail."""
LEAST_PICTURE_BYTES = 5_000_000
"""They have this much even where the curves alone fill it."""
MAX_POINTS = 600_000
"""Of all curves, of some 6 bytes each. Beyond it they are thinned, but keep every extreme and lesion."""

_WITHOUT_SCRIPT = 100
_PLURALS = {"occlusion": "occlusions", "stenosis": "stenoses", "aneurysm": "aneurysms"}
_READING = (
    "Lesions without a caveat come first, and among them the most severe. A caveat says why the voxels cannot "
    "support a figure. All figures are those of the labels, so check a lesion against its scan.",
    "A diameter is that of a circle with the area of the cross-section, or in 2D the vessel's width. An "
    "aneurysm's is its greatest width. The reference is the diameter that healthy lumen on both sides leads one "
    "to expect, and a lesion's degree is the percentage by which it is below or above that.",
)


def write_measurements(
    path: Path,
    title: str,
    cases: Mapping[str, PackedCase],
    errors: Mapping[str, str],
    *,
    pictures: int | None = None,
) -> None:
    """Write the page of at least one case. At most so many have their `pictures`, the worst first."""
    names, packed = list(cases), list(cases.values())
    tables = cohort_tables(packed)
    lesions = tables["lesions"]
    too_long = [name for name in ("generations", "branches") if len(tables[name]["case"]) > MAX_ROWS]
    listed = {name: table for name, table in tables.items() if name not in too_long}
    drawn = _drawn(packed, lesions, len(packed) if pictures is None else pictures)
    explorer = Explorer(
        titled_columns(list(listed), packed),
        packed_rows(listed, packed),
        dict(zip(names, drawn, strict=True)),
        _worst_lesions(lesions, names),
    )
    found: list[Block] = [Text(_answer(tables, names), is_answer=True), Text(_totals(tables, len(names)))]
    found += _dissections(cases)
    if errors:
        failed = f"{counted(len(errors), 'case')} failed"
        found.append(Table(["Case", "Cause"], list(errors.items()), text_columns=2, title=failed))
    notes = [*_READING, *_left_out(drawn, too_long)]
    write_report(
        path, title, [Section("", [*found, explorer]), Section("About this page", list(map(Text, notes)))]
    )


def _drawn(cases: Sequence[PackedCase], lesions: Columns, most: int) -> list[dict[str, Any]]:
    """Give every case its curves, and the worst ones their pictures while there is room."""
    stride = math.ceil(sum(len(case.places) for case in cases) / MAX_POINTS) or 1
    drawn = [
        case.setting | packed_curves(case.curves, case.places, case.setting["voxel"], stride)
        for case in cases
    ]
    for case in drawn:
        del case["classes"]  # They come with the rows.
    room = max(MAX_BYTES - len(json.dumps(drawn)), LEAST_PICTURE_BYTES)
    for index in list(dict.fromkeys([*lesions["case"].tolist(), *range(len(cases))]))[:most]:
        if (room := room - len(json.dumps(cases[index].pictures))) < 0:
            break
        drawn[index] |= cases[index].pictures
    return drawn


def _answer(tables: Mapping[str, Columns], names: Sequence[str]) -> str:
    lesions = tables["lesions"]
    if not len(tables["vessels"]["case"]):
        return "There is no vessel to measure."
    if not len(lesions["case"]):
        return "No stenosis, aneurysm or occlusion was found."
    if lesions["caveat"][0]:
        return "No lesion was found that is free of a caveat."
    kind, percent, unit = (lesions[key][0] for key in ("kind", "percent", "unit"))
    lesion = {
        "stenosis": f"a stenosis of {percent:.0f}%",
        "aneurysm": f"an aneurysm of {length_text(lesions['diameter'][0], 1)} {unit}",
        "occlusion": f"an occlusion of {length_text(lesions['length'][0], 1)} {unit}",
    }[kind]
    whose = f" of {names[lesions['case'][0]]}" if len(names) > 1 else ""
    return f"The worst lesion is {lesion} in {_vessel_name(lesions, 0)}{whose}."


def _totals(tables: Mapping[str, Columns], cases: int) -> str:
    lesions = tables["lesions"]
    is_sound = lesions["caveat"] == ""
    counts = Counter(lesions["kind"][is_sound].tolist())
    kinds = [
        f"{counts[kind]:,} {kind if counts[kind] == 1 else many}"
        for kind, many in _PLURALS.items()
        if counts[kind]
    ]
    parts = [f"{counted(len(tables['vessels']['case']), 'vessel')} in {counted(cases, 'case')}."]
    if cases == 1:
        parts = [f"{counted(len(tables['vessels']['case']), 'vessel')}.", *_largest_vessel(tables["vessels"])]
    if kinds:
        where = f", in {counted(len(np.unique(lesions['case'][is_sound])), 'case')}" if cases > 1 else ""
        parts.append(f"Without a caveat: {all_of(kinds)}{where}.")
    if doubtful := int((~is_sound).sum()):
        parts.append(f"With a caveat: {counted(doubtful, 'lesion')}.")
    return " ".join(parts)


def _largest_vessel(vessels: Columns) -> Iterator[str]:
    """Say where one patient's main vessel is narrowest and widest, which matters also without a lesion."""
    if not len(measured := np.flatnonzero(np.isfinite(vessels["widest_diameter"]))):
        return
    row = measured[vessels["volume"][measured].argmax()]
    narrowest, widest = (
        f"{length_text(vessels[f'{end}_diameter'][row], 1)} {vessels['unit'][row]}"
        for end in ("narrowest", "widest")
    )
    yield f"The largest, {_vessel_name(vessels, row)}, is {narrowest} at its narrowest and {widest} at its widest."


def _dissections(cases: Mapping[str, PackedCase]) -> Iterator[Text]:
    widths = {
        f"{length_text(case.widest_dissection, 1)} {case.setting['unit']}"
        + (f" in {name}" if len(cases) > 1 else "")
        for name, case in cases.items()
        if case.widest_dissection
    }
    if widths:
        yield Text(
            "Two lumens lie side by side, as in a dissection. Together, their greatest width is "
            f"{some_of(sorted(widths))}."
        )


def _vessel_name(table: Columns, row: int) -> str:
    return table["name"][row] or f"vessel {table['vessel'][row]}"


def _worst_lesions(lesions: Columns, names: Sequence[str]) -> Table:
    rows = [
        [
            names[lesions["case"][row]],
            _vessel_name(lesions, row),
            lesions["kind"][row],
            lesions["caveat"][row],
            number(lesions["percent"][row], 0),
            f"{number(lesions['diameter'][row], 2)} {lesions['unit'][row]}",
        ]
        for row in range(len(lesions["case"]))[:_WITHOUT_SCRIPT]
    ]
    header = ["Case", "Vessel", "Kind", "Caveat", "Degree (%)", "Diameter"]
    return Table(
        header, rows, text_columns=4, title="The worst lesions. The rest of this page needs JavaScript."
    )


def _left_out(drawn: Sequence[Mapping[str, Any]], too_long: Sequence[str]) -> Iterator[str]:
    """Say what the file holds of the scans, and what it has no room for."""
    if any(case.get("strips") or case.get("image") for case in drawn):
        yield "This file holds parts of the scans, so share it as you would share those."
    if (pictured := sum("runs" in case for case in drawn)) < len(drawn):
        yield (
            f"This page has the surfaces of {pictured:,} of the {counted(len(drawn), 'case')}, the worst first. "
            "The others are drawn from their centrelines, without a scan. To see all of one, measure it alone."
        )
    for name in too_long:
        yield f"The {name} are too many for this page. They are in {name}.csv."
