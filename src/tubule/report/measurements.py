"""The sections of the page that `tubule measure` writes."""

from collections.abc import Mapping

import numpy as np

from tubule.colours import class_colour
from tubule.foreground import Foreground
from tubule.measuring import Columns, Measurements
from tubule.report.blocks import Block, Cell, Facts, Section, Table, Text
from tubule.report.vessel_figures import profile_figures, tree_figures
from tubule.skeleton import Skeleton
from tubule.volume import Image
from tubule.wording import class_name, counted, length_text

_MOST_ROWS = 1000

_TITLES = {
    "case": "Case",
    "branch": "Branch",
    "class": "Class",
    "parent": "Parent",
    "generation": "Generation",
    "strahler_order": "Strahler order",
    "branches": "Branches",
    "tips": "Tips",
    "length": "Length",
    "volume": "{volume}",
    "equivalent_diameter": "Mean {diameter}",
    "narrowest_diameter": "Narrowest",
    "widest_diameter": "Widest",
    "stenosis_percent": "Stenosis (%)",
    "reference_diameter": "Reference",
    "angle_to_parent": "Angle (°)",
}

_PROFILES = (
    "Below are the largest vessels, with their branches' numbers along the top. The coloured line is the diameter "
    "of a circle with the section's area, or in 2D the width, and the band runs from the least diameter to the "
    "greatest. They stop where a section cuts a junction or an end. The grey line is the largest ball that fits."
)
_STENOSIS = (
    "Stenosis is the greatest loss of diameter against the reference: a straight line fitted to the same branch's "
    "diameters, which allows for taper. A dash means that every section of the branch cuts a junction or an end."
)


def case_section(
    name: str, tables: Measurements, skeleton: Skeleton, labels: Foreground, image: Image | None
) -> Section:
    """Return one case's pictures and branch table."""
    if not skeleton.branches():
        return Section(name, [Text("There is no vessel to measure.")])
    profiles, flat = profile_figures(tables, image), labels.ndim == 2
    return Section(
        name,
        [
            *tree_figures(skeleton, labels),
            *([Text(_PROFILES)] if profiles else []),
            *profiles,
            *_table("Branches", tables.branches, "branches.csv", flat),
            Text(_STENOSIS),
            *_table("Generations", tables.generations, "generations.csv", flat),
        ],
    )


def cohort_section(tables: Measurements, cases: int, drawn: int, errors: Mapping[str, str]) -> Section:
    """Return the totals, the failed cases, and the classes of all cases."""
    classes, flat = tables.classes, "width" in tables.profiles
    facts = {"Cases": f"{cases:,}", "Branches": f"{classes['branches'].sum():,}"}
    facts["Cross-sections"] = f"{len(tables.profiles['mark']):,}"
    marked = (tables.profiles["mark"] != "").sum()
    blocks: list[Block] = [Facts(facts, {"Cross-sections": f"{marked:,} cut a junction or an end"})]
    if errors:
        title = f"{counted(len(errors), 'case')} failed"
        blocks.append(Table(["Case", "Cause"], list(errors.items()), text_columns=2, title=title))
    if drawn < cases:
        blocks.append(
            Text(f"This page draws {drawn} of the cases; --pictures sets how many. The CSV files hold all.")
        )
    if len(classes["class"]):
        shown = {title: column for title, column in classes.items() if title != "case" or cases > 1}
        blocks += _table("Classes", shown, "classes.csv", flat)
    return Section("Summary", blocks)


def _table(title: str, table: Columns, file: str, flat: bool) -> list[Block]:
    unit = " or ".join(sorted(set(table["unit"])))
    words = {"volume": "Area" if flat else "Volume", "diameter": "width" if flat else "diameter"}
    keys = [key for key in _TITLES if key in table]
    columns = [_cells(key, table) for key in keys]
    header = [_TITLES[key].format(**words) for key in keys]
    blocks: list[Block] = [
        Table(header, list(zip(*columns, strict=True)), keys.index("class") + 1, f"{title}, in {unit}")
    ]
    if len(table["class"]) > _MOST_ROWS:
        blocks.append(
            Text(f"These are the first {_MOST_ROWS:,} rows. {file} has all {len(table['class']):,}.")
        )
    return blocks


def _cells(key: str, table: Columns) -> list[str] | list[Cell]:
    values = table[key][:_MOST_ROWS].tolist()
    if key == "class":
        names = dict(zip(values, table["name"], strict=False))
        return [Cell(class_name(value, names).replace(" ", "\xa0"), class_colour(value)) for value in values]
    if table[key].dtype.kind != "f":
        return ["" if key == "parent" and not value else str(value) for value in values]
    if key in ("stenosis_percent", "angle_to_parent"):
        return ["-" if np.isnan(value) else f"{value:.0f}" for value in values]
    decimals = {"length": 1, "volume": 1}.get(key, 2)
    return ["-" if np.isnan(value) else length_text(value, decimals) for value in values]
