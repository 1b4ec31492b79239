"""The files of refining: an atlas as one .npz of plain arrays, and a case's changes as JSON."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from tubule.errors import InputError, check_format
from tubule.findings.differences import Patch
from tubule.io import blaming, case_name, replacing, write_json
from tubule.io.atomic import PathLike
from tubule.io.markups import slicer_points
from tubule.refining import changes
from tubule.refining.calibration import Calibration
from tubule.refining.features import node_features, voxel_features
from tubule.refining.knowledge import Anatomy
from tubule.refining.namer import Namer
from tubule.refining.steps import Steps
from tubule.refining.template import Template
from tubule.refining.tree import Tree
from tubule.wording import class_name

FORMAT = 2
_SHIPPED = Path(__file__).with_name("atlases")
_PLAIN = ("case_count", "largest", "has_spacing", "has_orientation")
_RECORDS: dict[str, type] = {"calibration": Calibration, "chosen": Steps, "model_calibration": Calibration}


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
    listed = {"format_version": changes.FORMAT, "names": refined.names, **refined.to_json()}
    if refined.before is not None:
        listed["patch"] = Patch.between(refined.before, refined.foreground).to_text()
    write_json(changes_path(labels), listed)
    points = (("doubt", _doubt_text(doubt, refined.names), doubt.position) for doubt in refined.doubts)
    write_json(doubts_path(labels), slicer_points(points))


def write(path: PathLike, atlas: Any) -> None:
    """Write an atlas. Its few settings are JSON text, in the array `notes`."""
    namer = atlas.namer
    notes = {key: getattr(atlas, key) for key in _PLAIN} | {
        "names": atlas.names,
        "members": [len(layers) for layers in namer.members],
        "reads_beliefs": namer.reads_beliefs,
        "splits": namer.splits,
    }
    notes |= {key: (record := getattr(atlas, key)) and asdict(record) for key in _RECORDS}
    arrays = {name: getattr(atlas.anatomy, name) for name in Anatomy.__dataclass_fields__}
    for member, layers in enumerate(namer.members):
        arrays |= {f"member_{member}_layer_{index}": layer for index, layer in enumerate(layers)}
    if namer.template:
        arrays |= {
            f"template_{name}": getattr(namer.template, name) for name in Template.__dataclass_fields__
        }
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
            notes = json.loads(stored["notes"].item())
            if stored["format_version"] == 1:
                _upgrade(stored, notes)
            return _fields(stored, notes)
        except InputError:
            raise
        except Exception as error:  # Damaged bytes raise every kind of error.
            raise InputError("this is no atlas, or it is damaged. Make one with `tubule atlas`.") from error


def _upgrade(stored: dict[str, np.ndarray], notes: dict[str, Any]) -> None:
    """Bring format 1 up to date. Its one perceptron gives no weight to the features that have come since."""
    layers = [stored[f"layer_{index}"] for index in range(notes["layers"])]
    node = _one_node(stored["spreads"].shape[1])
    rows = np.arange(1)
    width = len(stored["partners"]) if notes["heard"] else 0
    count = (
        node_features(node, 1, rows, None, width, aligned=False).size
        + voxel_features(node, 1, rows, node.points).size
    )
    layers[0] = np.insert(layers[0], [-1] * (count + 1 - len(layers[0])), 0, axis=0)
    stored |= {f"member_0_layer_{index}": layer for index, layer in enumerate(layers)}
    notes |= {
        "members": [len(layers)],
        "reads_beliefs": notes["heard"],
        "splits": False,
        "calibration": asdict(Calibration.expected(notes["case_count"])),
        "model_calibration": None,
    }


def _fields(stored: dict[str, np.ndarray], notes: dict[str, Any]) -> dict[str, Any]:
    anatomy = Anatomy(**{name: stored[name] for name in Anatomy.__dataclass_fields__})
    members = [
        [stored[f"member_{member}_layer_{index}"] for index in range(count)]
        for member, count in enumerate(notes["members"])
    ]
    template = None
    if "template_shares" in stored:
        template = Template(**{name: stored[f"template_{name}"] for name in Template.__dataclass_fields__})
    namer = Namer(members, template, notes["reads_beliefs"], notes["splits"])
    _check(stored, anatomy, namer)
    records = {key: notes[key] and kind(**notes[key]) for key, kind in _RECORDS.items()}
    return {
        **{key: notes[key] for key in _PLAIN},
        **records,
        "classes": stored["classes"].astype(np.int64),
        "solid": stored["solid"].astype(np.int64),
        "names": {int(value): str(name) for value, name in notes["names"].items()},
        "anatomy": anatomy,
        "namer": namer,
    }


def _check(stored: dict[str, np.ndarray], anatomy: Anatomy, namer: Namer) -> None:
    """Kernels do not check indices, so every size is checked here, the namer's by naming one node."""
    width = len(stored["classes"]) + 1
    ndim = anatomy.spreads.shape[1]
    shapes: dict[str, tuple[int, ...]] = {
        "spreads": (2, ndim),
        "log_lengths": (2, width),
        "places": (2, width, ndim),
        "pieces": (3, width),
        "contacts": (width, width),
    }
    shapes |= dict.fromkeys(("presence", "log_radii", "smallest", "partners"), (width,))
    if (
        any(stored[name].shape != shape for name, shape in shapes.items())
        or not all(np.isfinite(array).all() for name, array in stored.items() if name != "notes")
        or not (anatomy.spreads > 0).all()
        or (np.diff(stored["classes"].astype(np.int64), prepend=0) <= 0).any()
        or (anatomy.partners[anatomy.partners] != np.arange(width)).any()
        or namer.guess(_one_node(ndim), anatomy).in_view.shape != (width,)
    ):
        raise ValueError("its arrays disagree")


def _one_node(ndim: int) -> Tree:
    return Tree(np.zeros((1, ndim)), np.ones(1), np.full(1, -1), np.zeros((0, 2), int))
