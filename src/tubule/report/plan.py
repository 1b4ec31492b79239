"""A plan as tables and as the box-counting plot."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from tubule.io import replacing
from tubule.report.blocks import Facts, Figure, Gallery, Outlines, Section, Table, Text
from tubule.report.figures import line_chart
from tubule.wording import counted, number, sides

_RULE_TITLES = {
    "fdps": "FDPS, fitted to the network and its memory",
    "paper": "FDPS as in the paper",
    "control": "the starting patch, grown as large as the paper's",
    "context": "sides in proportion to the context",
    "unchanged": "the starting patch",
}

_FDPS_IN_BRIEF = (
    "FDPS gives the shortest side to the axis with the highest fractal dimension, where detail is densest."
)
_TERMS = (
    "A network sees a scan one patch at a time. A rule reshapes a starting patch, also called the parent.",
    "FDPS, the fractal dimension-based patch size, gives the shortest side to the axis with the highest fractal "
    "dimension, and the longest to that with the lowest. A high dimension means that vessels lie densely along "
    "an axis. The method's authors reason that much detail then fits in a short side, and that the network "
    "resolves it better there. tubule ablate tests whether that holds for your data.",
    "The dimension is found with rods. A rod is a row of voxels along one axis. The scan is cut into rods of one "
    "length, and those that hold vessel are counted. The faster that count falls as the rods grow longer, the "
    "higher the dimension.",
    "The context is how far the vessels and their classes reach along an axis.",
)


def plan_tables(plan: Mapping[str, Any]) -> list[Table | Text]:
    """Return what both the terminal and the report show of a plan, all in the order of the files' axes."""
    return [*_reason(plan), *_details(plan), Text(_FDPS_IN_BRIEF)]


def plan_section(plan: Mapping[str, Any]) -> Section:
    """Return the reason, the patch, the box-counting plot beside the patch to scale, and the tables."""
    patch = plan["patch"]
    boxes = {"Starting patch": patch["before"], "Chosen patch": patch["after"]}
    facts = Facts(
        {name: sides(_in_file_order(box, plan)) for name, box in reversed(boxes.items())}
        | {"Memory": f"x {patch['memory_ratio']:.2f}"},
        dict.fromkeys(boxes, "voxels") | {"Memory": "of what the starting patch needs"},
    )
    to_scale = Outlines(
        _patch_axes(plan),
        {
            name: _in_file_order([n * size for n, size in zip(box, patch["spacing"], strict=True)], plan)
            for name, box in boxes.items()
        },
        plan["unit"],
        "The patch, to scale.",
    )
    pictures = Gallery([to_scale, _box_counts(plan, "svg")])
    return Section("Plan", [*_reason(plan), facts, *map(Text, _TERMS), pictures, *_details(plan)])


def _reason(plan: Mapping[str, Any]) -> list[Text]:
    return [Text(plan["why"], is_answer=True)] if plan.get("why") else []  # 0.1.0 stored none.


def _in_file_order(values: Sequence[float], plan: Mapping[str, Any]) -> list[float]:
    """A plan stores patches as nnU-Net orders them."""
    return [value for _, value in sorted(zip(plan["patch"]["file_axes"], values, strict=True))]


def _patch_axes(plan: Mapping[str, Any]) -> list[str]:
    return [plan["axes"][axis] for axis in sorted(plan["patch"]["file_axes"])]


def _details(plan: Mapping[str, Any]) -> list[Table | Text]:
    patch, unit = plan["patch"], plan["unit"]
    rows = []
    for axis, name in enumerate(plan["axes"]):
        dimension = (
            f"{number(plan['fractal_dimension'][axis])} ± {number(plan['fractal_dimension_spread'][axis])}"
        )
        changes = ["-", "-"]
        if axis in patch["file_axes"]:
            index = patch["file_axes"].index(axis)
            before, after, size = (patch[key][index] for key in ("before", "after", "spacing"))
            changes = [f"{before} -> {after}", f"{before * size:.4g} -> {after * size:.4g}"]
        rows.append([f"{axis}  {name}", dimension, f"{plan['context_length'][axis]:.4g}", *changes])
    header = ["File axis", "Fractal dimension", f"Context ({unit})", "Patch (voxels)", f"Patch ({unit})"]
    rules = [
        [
            f"{rule} (chosen)" if rule == patch["rule"] else rule,
            _RULE_TITLES[rule],
            sides(_in_file_order(box, plan)),
        ]
        for rule, box in patch["rules"].items()
    ]
    pixels = " The files have no spacing, so distances are in pixels." if unit == "px" else ""
    return [
        Table(header, rows),
        Text(
            f"Dimensions are the mean ± standard deviation over {counted(len(plan['cases']), 'case')}. "
            f"The starting patch, or parent, comes from {patch['parent']}. The chosen one has "
            f"{patch['volume_ratio']:.2f} times its voxels and needs {patch['memory_ratio']:.2f} times its "
            f"memory.{pixels}"
        ),
        *map(Text, filter(None, [plan["unstable"], *patch["notes"], plan.get("quick")])),
        Table(["Rule", "Meaning", "Patch (voxels)"], rules, text_columns=2),
        Text(f"Every patch is given as {' x '.join(_patch_axes(plan))}."),
    ]


def save_box_counts(path: Path, plan: Mapping[str, Any]) -> None:
    """Write the box-counting plot as a PNG file."""
    with replacing(path) as temporary:
        temporary.write_bytes(_box_counts(plan, "png").data)


def _box_counts(plan: Mapping[str, Any], kind: Literal["png", "svg"]) -> Figure:
    measures = zip(plan["axes"], plan["fractal_dimension"], plan["box_counts"], strict=True)
    return line_chart(
        {f"{name}: {number(dimension)}": counts for name, dimension, counts in measures if counts},
        "Rods along each axis, as the geometric mean of the cases. The steeper a line, the higher the dimension.",
        start=2,
        x_label="rod length (voxels)",
        y_label="rods that hold foreground",
        logarithmic=True,
        kind=kind,
    )
