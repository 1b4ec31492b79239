"""A case and a selection as the page takes them. Classes are numbered from 1 in the table's order; 0 is none."""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np

from tubule.colours import class_colour
from tubule.jobs.review.open_case import OpenCase, Request
from tubule.jobs.review.scans import planes_of
from tubule.refining import UNNAMED
from tubule.report.stage import is_flat
from tubule.reviewing.hints import middle_of, ranked_names
from tubule.sides import side_pairs
from tubule.wording import class_name

_UNNAMED_COLOUR = "#a9b1ba"


def geometry(case: OpenCase) -> dict[str, Any]:
    """Return what no correction changes: the grid, and the runs of all voxels that can have a label."""
    editor = case.editor
    grid, support = editor.grid, editor.support
    runs = np.column_stack([support.runs, support.values])
    middle = np.array(support.shape3) // 2
    if support.count:
        middle = support.voxels[middle_of(editor, editor.scaffold.numbers)]
    return {
        "key": hashlib.sha256(runs.tobytes() + grid.affine.tobytes()).hexdigest()[:16],
        "ndim": len(grid.shape),
        "shape": support.shape3,
        "runs": runs.ravel().tolist(),
        "box": ((support.box if support.count else np.array([(0, 0, 0), support.shape3])) - 0.5).tolist(),
        "middle": middle.tolist(),
        "matrix": grid.affine[:3, :3].tolist(),
        "flat": is_flat(grid),
        "planes": planes_of(grid),
        "voxel": float(np.median(grid.spacing)),
        "unit": "mm" if grid.has_spacing else "px",
        "axes": "RAS" if grid.has_orientation else "ijk",
        "unrefined": _packed(editor.unrefined, _numbering(case)) if case.log.unrefined else None,
    }


def state(case: OpenCase) -> dict[str, Any]:
    """Return the labels as they are now, with the lists beside them."""
    editor = case.editor
    log = case.log
    names = case.table.names
    number = _numbering(case)
    changes = [
        {
            "old": None if change.old is None else number(change.old),
            "new": None if change.new is None else number(change.new),
            "voxels": len(change.numbers),
            "point": editor.voxels[middle_of(editor, change.numbers)].tolist(),
            "settled": bool((editor.labels[change.numbers] != case.first_labels[change.numbers]).all()),
        }
        for change in case.changes
    ]
    return {
        "revision": case.revision,
        "note": log.note,
        "has_sides": bool(side_pairs(names)),
        "classes": [
            {
                "name": class_name(value, names),
                "colour": _UNNAMED_COLOUR if name == UNNAMED else class_colour(value),
            }
            for value, name in names.items()
        ],
        "labels": _packed(editor.labels, number),
        "present": list(map(number, editor.volume.foreground.classes.tolist())),
        "doubts": [
            {
                "point": doubt["voxel"],
                "label": number(doubt["label"]),
                "other_label": number(doubt["other_label"]),
            }
            | {key: doubt[key] for key in ("confidence", "reason", "settled")}
            for doubt in case.doubts()
        ],
        "changes": changes,
        "history": [entry["text"] for entry in log.corrections],
        "undone": [entry["text"] for entry in reversed(log.undone)],
    }


def selection(case: OpenCase, request: Request) -> dict[str, Any]:
    """Return a selection's voxels, with what can be done to it."""
    editor = case.editor
    chosen = case.select(request)
    number = _numbering(case)
    editor.names = case.table.named
    topology = editor.scaffold.skeleton.topology
    on_axis = chosen[editor.scaffold.numbers]
    labels, counts = np.unique(editor.labels[chosen], return_counts=True)
    ranked = ranked_names(editor, chosen, case.likeliest)
    ranked.pop(case.table.value_of(UNNAMED) or 0, None)
    return {
        "voxels": _packed(chosen, int),
        "length": float(topology.lengths @ on_axis[topology.edges].mean(axis=1)),
        "classes": list(map(number, labels[np.argsort(-counts, kind="stable")].tolist())),
        "names": [
            {"class": number(label), "chance": chance} for label, chance in ranked.items() if number(label)
        ],
        "borders": [
            {"class": number(border.label), "distance": border.distance}
            for border in ([] if request["mode"] == "change" else editor.borders(request["point"]))
        ],
        "refined": bool(
            ((case.first_labels != editor.unrefined) & (editor.labels != editor.unrefined))[chosen].any()
        ),
    }


def _numbering(case: OpenCase) -> Callable[[int | None], int]:
    numbers: dict[int | None, int] = {value: number for number, value in enumerate(case.table.names, 1)}
    return lambda value: numbers.get(value, 0)


def _packed(values: np.ndarray, number: Callable[[int], int]) -> dict[str, list[int]]:
    """Return where each stretch of equal values starts, and its number."""
    starts = np.flatnonzero(np.append(True, values[1:] != values[:-1])[: len(values)])
    return {"starts": starts.tolist(), "values": list(map(number, values[starts].tolist()))}
