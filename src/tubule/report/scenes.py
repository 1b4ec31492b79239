"""Pack a case for the viewer: its truth, each method's labels, and what is listed beside them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tubule.foreground import Foreground, as_points
from tubule.report.packing import packed_table
from tubule.report.stage import Stage
from tubule.skeleton import Skeleton, skeletonize
from tubule.volume import Image, Volume
from tubule.wording import class_name, finding_text, length_text

MAX_FINDINGS = 100
"""Of each kind. They come with the most important first."""

Record = Mapping[str, Any]
"""A finding, a change or a doubt, as it is stored."""
_Entry = tuple[str, Record, str]
"""The kind that the viewer knows a record by, the record, and its text."""


@dataclass(frozen=True)
class Layer:
    """A method's labels on the truth's grid, and what is listed beside them.

    `counts` has the totals of the findings, or is None if they were not searched for. Refined labels name
    the method that shows them `before` refining, and have the record of `refining`.
    """

    labels: Foreground
    note: str = ""
    findings: Sequence[Record] = ()
    counts: Mapping[Any, int] | None = None
    before: str | None = None
    refining: Mapping[str, Any] = field(default_factory=dict)


def scene(
    truth: Volume,
    layers: Mapping[str, Layer],
    *,
    skeleton: Skeleton | None = None,
    image: Image | None = None,
) -> dict[str, Any]:
    """Return a case as plain JSON. `image` lies on the truth's grid, and is shown only if that is flat.

    The truth is traced unless its `skeleton` is given.
    """
    stage = Stage([truth.foreground, *(layer.labels for layer in layers.values())], truth.grid)
    own, *predictions = stage.maps
    setting = stage.to_json(truth.names)
    methods = [
        {
            "name": name,
            "note": _note(layer),
            "runs": stage.runs(labels),
            "searched": layer.counts is not None,
            "before": layer.before,
            **_lists(layer, list(_entries(layer, truth.names, setting["unit"])), stage),
        }
        for (name, layer), labels in zip(layers.items(), predictions, strict=True)
    ]
    skeleton = skeleton or skeletonize(Volume(own, stage.grid), threads=1)
    voxels = np.rint(stage.indices(skeleton.grid.to_world(skeleton.voxels))).astype(np.int32)
    return setting | {
        "truth": stage.runs(own),
        "nodes": packed_table(np.column_stack([as_points(voxels), stage.numbers(skeleton.labels)])),
        "edges": packed_table(skeleton.edges),
        "image": stage.backdrop(image),
        "methods": methods,
    }


def _lists(layer: Layer, entries: Sequence[_Entry], stage: Stage) -> dict[str, Any]:
    """Return the totals of each kind, the entries to list, and how many more there are of each class."""

    def described(kind: str, label: int, other: int | None) -> dict[str, Any]:
        return {"kind": kind, "label": int(stage.numbers(label)), "other": int(stage.numbers(other or 0))}

    listed, rest = _first_of_each_kind(entries)
    unlisted = Counter((kind, record["label"], record["other_label"]) for kind, record, _ in rest)
    return {
        "counts": {**Counter(kind for kind, *_ in entries), **(layer.counts or {})},
        "findings": [
            {
                **described(kind, record["label"], record["other_label"]),
                "length": round(record["length"], 7),
                "position": stage.places(record["position"]).round(4).tolist(),
                "text": text,
            }
            for kind, record, text in listed
        ],
        "unlisted": [{**described(*key), "count": count} for key, count in unlisted.items()],
    }


def _note(layer: Layer) -> str:
    expected = layer.refining.get("expected_dice")
    hope = "" if expected is None else f"Refining expects its names to have a Dice of {expected:.2f}."
    return " ".join(filter(None, [layer.note, layer.refining.get("message"), hope]))


def _entries(layer: Layer, names: Mapping[int, str], unit: str) -> Iterator[_Entry]:
    def text(record: Record, link: str) -> str:
        value = record["other_label"]
        other = "" if value is None else f", {link} {class_name(value, names) if value else 'no vessel'}"
        words = f"{class_name(record['label'], names)}{other}, {length_text(record['length'], 1)} {unit}"
        if reason := record.get("reason"):  # Lists of format 1 give none.
            return f"{words}: {reason}"
        return words if record["confidence"] is None else f"{words}, {record['confidence']:.0%} sure"

    for one in layer.findings:
        yield one["kind"], one, finding_text(one, names, unit)
    for one in layer.refining.get("changes", ()):
        if one["kind"] != "outline":  # That lies all along a class's wall, and has no place to go to.
            yield f"changed_{one['kind']}", one, text(one, "was")
    for one in layer.refining.get("doubts", ()):
        yield "doubt", one, text(one, "or else")


def _first_of_each_kind(entries: Sequence[_Entry]) -> tuple[list[_Entry], list[_Entry]]:
    """Return the entries to list, and the rest."""
    by_kind: dict[str, list[_Entry]] = {}
    for entry in entries:
        by_kind.setdefault(entry[0], []).append(entry)
    listed = [entry for group in by_kind.values() for entry in group[:MAX_FINDINGS]]
    return listed, [entry for group in by_kind.values() for entry in group[MAX_FINDINGS:]]
