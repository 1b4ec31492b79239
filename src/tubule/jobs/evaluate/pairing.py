"""Pair truths with each method's predictions, by name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, combinations
from pathlib import Path

from tubule import io
from tubule.errors import InputError
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.wording import some_of


@dataclass(frozen=True)
class CaseFiles:
    """A truth, each method's prediction or None, and the files that a challenge may supply beside them."""

    truth: Path
    predictions: dict[str, Path | None]
    skeleton: Path | None = None
    branches: Path | None = None
    edges: Path | None = None
    box: Path | None = None


@dataclass(frozen=True)
class Pairing:
    """The cases to score, each method's predictions that have no truth, and `Scope`'s `left_out` and `folds`."""

    cases: dict[str, CaseFiles]
    unpaired: dict[str, list[str]]
    left_out: list[str]
    folds: dict[str, int]


def pair_files(
    truth: Path,
    predictions: Sequence[Path],
    supplied: Mapping[str, Path],
    *,
    structures: bool = False,
    only_predicted: bool = False,
    pool: bool = False,
) -> Pairing:
    """Pair files or folders. `supplied` gives a file or folder for each of the other fields of `CaseFiles`.

    A folder is one label map with `structures`, or when it is set against a single file whose name it does
    not hold. See `evaluate_files` for the other options.
    """
    folds: dict[str, int] = {}
    files = [path for path in (truth, *predictions) if not path.is_dir()]
    if structures or files:
        truth, *paths = (path if structures else _namesake(files[0], path) for path in (truth, *predictions))
        truths = {io.case_name(truth): truth}
        offered = {
            name: dict.fromkeys(truths, path)
            for name, path in zip(_method_names(predictions), paths, strict=True)
        }
    else:
        truths = io.label_maps(truth)
        folders, folds = _folders_of_methods(predictions, pool)
        offered = {method: _offered(own, truth, truths) for method, own in folders.items()}
        if not any(offered.values()):
            io.label_maps(predictions[0])
    paired = {method: io.pair_cases(truths, own) for method, own in offered.items()}
    _refuse_strangers(paired)

    partial = [paired[method] for method in paired if only_predicted or method in folds]
    scored = {name: path for name, path in truths.items() if all(name in own for own in partial)}
    if not scored:
        raise InputError(f"no case in {truth} has a prediction from every method, so none can be scored.")
    extras = {field: _partners(scored, path) for field, path in supplied.items()}
    cases = {
        name: CaseFiles(
            path,
            {method: own.get(name) for method, own in paired.items()},
            **{field: own[name] for field, own in extras.items()},
        )
        for name, path in scored.items()
    }
    used = {path for own in paired.values() for path in own.values()}
    unpaired = {method: [name for name in own if own[name] not in used] for method, own in offered.items()}
    return Pairing(cases, unpaired, [name for name in truths if name not in scored], folds)


def _folders_of_methods(
    predictions: Sequence[Path], pool: bool
) -> tuple[dict[str, list[Path]], dict[str, int]]:
    """Return each method's folders, and their number for those methods that are cross-validations."""
    given = dict(zip(_method_names(predictions), predictions, strict=True))
    validations = {name: _validations(path) for name, path in given.items()}
    if pool:
        folders = [folder for name, path in given.items() for folder in validations[name] or [path]]
        return {"pooled folds": folders}, {"pooled folds": len(folders)}
    models: dict[Path, list[Path]] = {}
    for folder in chain.from_iterable(validations.values()):
        fold = FoldFolder.at(folder.parent)
        # A folder beside nnU-Net's own, such as validation_smoothed, belongs to another method.
        models.setdefault(fold.model if folder == fold.validation else fold.model / folder.name, []).append(
            folder
        )
    methods = {path: [path] for name, path in given.items() if not validations[name]} | models
    names = dict(zip(methods, _method_names(list(methods)), strict=True))
    return {names[path]: own for path, own in methods.items()}, {
        names[path]: len(models[path]) for path in models
    }


def _validations(path: Path) -> list[Path]:
    """Return the folders of validation cases that a path stands for: itself, its fold's, or its model's."""
    path = Path(os.path.normpath(path.absolute()))
    if _is_fold(path.parent):
        return [path] if path.name.startswith(FoldFolder.at(path.parent).validation.name) else []
    folds = [FoldFolder.at(path)] if _is_fold(path) else FoldFolder.all_in(path)
    return [fold.validation for fold in folds if _is_fold(fold.path) and fold.validation.is_dir()]


def _is_fold(path: Path) -> bool:
    """Tell whether a folder is a numbered fold's. The fold "all" has trained on its validation cases."""
    fold = FoldFolder.at(path)
    return isinstance(fold.fold, int) and fold.path == path


def _offered(folders: Sequence[Path], truth: Path, truths: Mapping[str, Path]) -> dict[str, Path]:
    """Return the predictions in one method's folders."""
    offered: dict[str, Path] = {}
    for folder in folders:
        own = io.list_cases(folder)
        if own and not io.pair_cases(truths, own):
            raise InputError(
                f"no name in {folder} ({some_of(own)}) matches one in {truth} ({some_of(truths)}). "
                "Give each prediction the name of its truth; the endings may differ."
            )
        if twice := [name for name in own if name in offered]:
            raise InputError(
                f"{offered[twice[0]]} and {own[twice[0]]} predict the same case, so their folders cannot be "
                "pooled. Score each alone."
            )
        offered |= own
    return offered


def _refuse_strangers(paired: Mapping[str, Mapping[str, Path]]) -> None:
    """Refuse to rank two methods that have no case in common, as the folds of one model have not."""
    for (one, own), (other, theirs) in combinations(paired.items(), 2):
        if own and theirs and own.keys().isdisjoint(theirs):
            raise InputError(
                f"{one} and {other} have no case in common, so they cannot be ranked. "
                "If they are folds of one cross-validation, give --pool to score them together."
            )


def _namesake(file: Path, source: Path) -> Path:
    """Return the case in a folder that is named like `file`; without one, `source` itself."""
    name = io.case_name(file)
    return io.pair_cases({name: file}, io.list_cases(source)).get(name, source) if source.is_dir() else source


def _partners(truths: Mapping[str, Path], source: Path) -> dict[str, Path]:
    """Return each case's file among those that a challenge supplies beside its truths."""
    if not source.is_dir() and len(truths) == 1:
        return dict.fromkeys(truths, source)
    texts = {path.stem: path for path in source.glob("*.txt")}
    found = io.pair_cases(truths, texts | io.list_cases(source))
    if lacking := [name for name in truths if name not in found]:
        raise InputError(f"{source} has no file for {some_of(lacking)}. Give each the name of its truth.")
    return found


def _method_names(paths: Sequence[Path]) -> list[str]:
    """Name each prediction by as much of its path as tells it from the others."""
    whole = [Path(os.path.normpath(path.absolute())) for path in paths]
    if len(set(whole)) < len(whole):
        raise InputError(f"{max(whole, key=whole.count)} is given twice. Name each prediction once.")
    for depth in range(1, max(len(path.parts) for path in whole) + 1):
        names = ["/".join([*path.parts[-depth:-1], io.case_name(path)]) for path in whole]
        if len(set(names)) == len(names):
            return names
    return [path.name for path in whole]
