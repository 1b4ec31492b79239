"""Pack a case for the viewer. The page gets runs, from which it builds the surfaces itself."""

import base64
import io
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tubule.colours import class_colour
from tubule.foreground import Foreground, as_points
from tubule.geometry import Reorientation
from tubule.report.blocks import Figure
from tubule.skeleton import Skeleton, skeletonize
from tubule.volume import Grid, Image, Volume
from tubule.wording import class_name, finding_text, length_text

MAX_RUNS, MAX_VOXELS, MAX_SIDE = 400_000, 8_000_000, 2048
"""A larger map is shown with larger voxels, so that it still turns smoothly."""
MAX_FINDINGS = 100
"""Of each kind. They come with the most important first."""

_IMAGE_SIDE = 1280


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
    """Return a case as plain JSON. `image` lies on the truth's grid, and is shown only if that `is_flat`.

    The truth is traced unless its `skeleton` is given.
    """
    turn = _facing(truth.grid)
    maps = [turn.apply(one) for one in (truth.foreground, *(one.labels for one in layers.values()))]
    grid, factor, flat = turn.apply(truth.grid), 1, is_flat(truth.grid)
    while _too_large(maps):
        maps, grid, factor = list(map(_halved, maps)), _halved_grid(grid), 2 * factor

    classes = np.unique(np.concatenate([one.classes for one in maps]))
    skeleton = skeleton or skeletonize(Volume(maps[0], grid), threads=1)
    matrix, unit = _display_matrix(grid), "mm" if grid.has_spacing else "px"
    to_index = np.linalg.pinv(grid.affine[:3, : len(grid.shape)])

    def indices(positions: Any) -> np.ndarray:
        return (positions - grid.affine[:3, 3]) @ to_index.T

    def labelled(values: Any) -> Any:
        """The page numbers the classes from 1. One that no map has, as a doubt may name, gets 0."""
        if len(classes) == 1:  # A mask's value may differ from that in its findings.
            return np.sign(values)
        return (np.searchsorted(classes, values) + 1) * np.isin(values, classes)

    def packed(kind: str, record: Record, text: str) -> dict[str, Any]:
        return {
            "kind": kind,
            "label": int(labelled(record["label"])),
            "other": int(labelled(record["other_label"] or 0)),
            "length": round(record["length"], 7),
            "position": (matrix[:, -len(grid.shape) :] @ indices(record["position"])).round(4).tolist(),
            "text": text,
        }

    methods = []
    for (name, layer), labels in zip(layers.items(), maps[1:], strict=True):
        entries = list(_entries(layer, truth.names, unit))
        listed, rest = _first_of_each_kind(entries)
        unlisted = Counter((kind, record["label"], record["other_label"] or 0) for kind, record, _ in rest)
        methods.append(
            {
                "name": name,
                "note": _note(layer),
                "runs": _packed_runs(labels, classes),
                "counts": {**Counter(kind for kind, *_ in entries), **(layer.counts or {})},
                "searched": layer.counts is not None,
                "findings": [packed(*entry) for entry in listed],
                "unlisted": [
                    {"kind": kind, "label": int(labelled(own)), "other": int(labelled(other)), "count": count}
                    for (kind, own, other), count in unlisted.items()
                ],
                "before": layer.before,
            }
        )
    voxels = np.rint(indices(skeleton.grid.to_world(skeleton.voxels))).astype(np.int32)
    nodes = np.column_stack([as_points(voxels), labelled(skeleton.labels)])
    coarse = f"This case is large, so its voxels are shown {factor} times as wide, which can close gaps."
    return {
        "shape": maps[0].shape3,
        "box": (_box(maps, whole=flat) - 0.5).tolist(),
        "matrix": matrix.tolist(),
        "voxel": float(np.median(grid.spacing[-2:] if flat else grid.spacing)),
        "unit": unit,
        "flat": flat,
        "axes": "" if flat else "RAS" if grid.has_orientation else "ijk",
        "note": coarse if factor > 1 else "",
        # A key is text, since a large class value would not survive as a JavaScript number.
        "classes": [
            {"key": str(value), "name": class_name(value, truth.names), "colour": class_colour(value)}
            for value in classes.tolist()
        ],
        "truth": _packed_runs(maps[0], classes),
        "nodes": _packed(nodes),
        "edges": _packed(skeleton.edges),
        "image": _backdrop(turn.apply(image.array)) if image and flat else None,
        "methods": methods,
    }


def is_flat(grid: Grid) -> bool:
    """Tell whether a grid is 2D, or a volume of one slice."""
    return len(grid.shape) == 2 or 1 in grid.shape


def _facing(grid: Grid) -> Reorientation:
    """Make the last two axes of a flat grid its rows and columns. Files with an orientation have x first."""
    axes = list(range(len(grid.shape)))
    if not is_flat(grid):
        return Reorientation(tuple(axes))
    thin = [axes.pop(grid.shape.index(1))] if len(axes) == 3 else []
    return Reorientation((*thin, *(axes[::-1] if grid.has_orientation else axes)))


def _display_matrix(grid: Grid) -> np.ndarray:
    """Take indices to RAS; a flat grid, to the plane that the viewer sees from the top."""
    if not is_flat(grid):
        return grid.affine[:3, :3]
    down, across = grid.spacing[-2:]
    return np.array([[0, 0, across], [0, -down, 0], [0, 0, 0]])


def _box(maps: Sequence[Foreground], *, whole: bool) -> np.ndarray:
    boxes = np.array([one.box for one in maps if one.count])
    if whole or not len(boxes):
        return np.array([(0, 0, 0), maps[0].shape3])
    return np.array([boxes[:, 0].min(axis=0), boxes[:, 1].max(axis=0)])


def _too_large(maps: Sequence[Foreground]) -> bool:
    if sum(len(one.runs) for one in maps) > 4 * MAX_RUNS:  # Many methods must fit the page together.
        return True
    return any(
        len(one.runs) > MAX_RUNS or one.count > MAX_VOXELS or max(one.shape) > MAX_SIDE for one in maps
    )


def _halved(labels: Foreground) -> Foreground:
    """Keep each block of 2 x 2 x 2 voxels that has foreground, so that no thin vessel is lost."""
    shape = tuple((size + 1) // 2 for size in labels.shape)
    voxels = labels.voxels[:, -labels.ndim :] // 2
    first = np.unique(np.ravel_multi_index(tuple(voxels.T), shape), return_index=True)[1]
    return Foreground.from_voxels(voxels[first], labels.labels[first], shape)


def _halved_grid(grid: Grid) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.to_world([0.5 * (size > 1) for size in grid.shape])
    affine[:3, : len(grid.shape)] *= 2
    return replace(grid, shape=tuple((size + 1) // 2 for size in grid.shape), affine=affine)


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


def _packed_runs(labels: Foreground, classes: np.ndarray) -> str:
    numbers = np.searchsorted(classes, labels.values) + 1
    return _packed(np.column_stack([labels.runs[:, :3], labels.lengths, numbers]))


def _packed(table: np.ndarray) -> str:
    """Deflate each column's steps, with their signs in the lowest bit and their low bytes first."""
    steps = np.diff(table.T, prepend=0).astype(np.int32).ravel()
    unsigned = ((steps << 1) ^ (steps >> 31)).astype("<u4")
    return base64.b64encode(zlib.compress(unsigned.view(np.uint8).reshape(-1, 4).T.tobytes(), 4)).decode()


def _backdrop(channels: np.ndarray) -> str:
    """Return the image in subdued grey, so that colour means a class and nothing else."""
    from PIL import Image as Picture

    grey = (
        channels[: 3 if len(channels) == 3 else 1].mean(axis=0, dtype=np.float32).reshape(channels.shape[-2:])
    )
    known = grey[np.isfinite(grey)]
    low, high = np.percentile(known, (0.5, 99.8)) if len(known) else (0, 1)
    levels = np.nan_to_num((grey - low) / ((high - low) or 1)).clip(0, 1)
    picture, buffer = Picture.fromarray((190 * levels).astype(np.uint8)), io.BytesIO()
    picture.thumbnail((_IMAGE_SIDE, _IMAGE_SIDE))
    picture.save(buffer, "JPEG", quality=85)
    return Figure(buffer.getvalue(), "image/jpeg").url
