"""The files of refining: an atlas as one .npz of plain arrays, and a case's changes as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tubule.errors import InputError, check_format
from tubule.io import blaming, case_name, replacing, write_json
from tubule.io.atomic import PathLike
from tubule.io.markups import slicer_points
from tubule.refining import changes
from tubule.refining.knowledge import Anatomy
from tubule.refining.namer import Namer
from tubule.refining.steps import Steps
from tubule.refining.tree import Tree
from tubule.wording import class_name

FORMAT = 1
_SHIPPED = Path(__file__).with_name("atlases")
_PLAIN = ("case_count", "largest", "has_spacing", "has_orientation")


def changes_path(labels: PathLike) -> Path:
    """Return where the changes of a refined label file are listed.

    >>> changes_path("out/a.nii.gz").as_posix()
    'out/a.changes.json'
    """
    return Path(labels).with_name(f"{case_name(labels)}.changes.json")


def doubts_path(labels: PathLike) -> Path:
    """Return where the doubts about a refined label file are kept as points for 3D Slicer."""
    return Path(labels).with_name(f"{case_name(labels)}.doubts.mrk.json")


def atlas_path(atlas: PathLike) -> Path:
    """Return the file of an atlas, given that or the name of one that comes with Tubule."""
    shipped = {path.stem: path for path in _SHIPPED.glob("*.npz")}
    return Path(atlas) if Path(atlas).is_file() else shipped.get(str(atlas), Path(atlas))


def _doubt_text(doubt: changes.Place, names: dict[int, str]) -> str:
    other = class_name(doubt.other_label, names) if doubt.other_label else "no vessel"
    return f"{class_name(doubt.label, names)}, {doubt.confidence:.0%} sure; or else {other}"


def write_changes(labels: PathLike, refined: changes.Refined) -> None:
    """List the changes and the doubts of a result beside its label file."""
    write_json(
        changes_path(labels), {"format_version": changes.FORMAT, "names": refined.names, **refined.to_json()}
    )
    points = (("doubt", _doubt_text(doubt, refined.names), doubt.position) for doubt in refined.doubts)
    write_json(doubts_path(labels), slicer_points(points))


def write(path: PathLike, atlas: Any) -> None:
    """Write an atlas. Its few settings are JSON text, in the array `notes`."""
    notes = {key: getattr(atlas, key) for key in _PLAIN} | {
        "names": atlas.names,
        "heard": atlas.namer.heard,
        "chosen": atlas.chosen and asdict(atlas.chosen),
        "layers": len(atlas.namer.layers),
    }
    arrays = vars(atlas.anatomy) | {f"layer_{index}": layer for index, layer in enumerate(atlas.namer.layers)}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez_compressed(
            file,
            format_version=FORMAT,
            notes=json.dumps(notes),
            classes=atlas.classes,
            solid=atlas.solid,
            **arrays,
        )


def read(path: PathLike) -> dict[str, Any]:
    """Return the fields of the atlas in a file."""
    with blaming(path), Path(path).open("rb") as file:
        try:
            stored = dict(np.lib.npyio.NpzFile(file))
            check_format({"format_version": int(stored["format_version"])}, FORMAT, "the atlas")
            return _fields(stored)
        except InputError:
            raise
        except Exception as error:  # Damaged bytes raise every kind of error.
            raise InputError("this is no atlas, or it is damaged. Make one with `tubule atlas`.") from error


def _fields(stored: dict[str, np.ndarray]) -> dict[str, Any]:
    notes, classes = json.loads(stored["notes"].item()), stored["classes"].astype(np.int64)
    anatomy = Anatomy(**{name: stored[name] for name in Anatomy.__dataclass_fields__})
    namer = Namer([stored[f"layer_{index}"] for index in range(notes["layers"])], notes["heard"])
    width, ndim = len(classes) + 1, anatomy.spreads.shape[1]
    shapes = [
        (2, ndim),
        (width,),
        (2, width),
        (2, width, ndim),
        (width,),
        (3, width),
        (width,),
        (width, width),
        (width,),
    ]
    # Kernels do not check indices, so every size is checked here, the namer's by naming one node.
    node = Tree(np.zeros((1, ndim)), np.ones(1), np.full(1, -1), np.zeros((0, 2), int))
    if (
        [array.shape for array in vars(anatomy).values()] != shapes
        or not all(np.isfinite(array).all() for array in (*vars(anatomy).values(), *namer.layers))
        or not (anatomy.spreads > 0).all()
        or (np.diff(classes, prepend=0) <= 0).any()
        or namer.probabilities(node, anatomy).shape != (1, width)
    ):
        raise ValueError("its arrays disagree")
    return {key: notes[key] for key in _PLAIN} | {
        "classes": classes,
        "solid": stored["solid"].astype(np.int64),
        "names": {int(value): str(name) for value, name in notes["names"].items()},
        "anatomy": anatomy,
        "namer": namer,
        "chosen": notes["chosen"] and Steps(**notes["chosen"]),
    }
