"""Find a data set's folders, and pair images with labels."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from tubule.checks import name_key
from tubule.dataset.cases import Case, Dataset
from tubule.dataset.problems import Problem, collecting
from tubule.errors import InputError
from tubule.geometry.numbering import numbering_by_name
from tubule.io import Reading, mention, nothing_found, pair_cases, read_json
from tubule.io.atomic import PathLike
from tubule.io.folders import candidates, case_folders, channel_files, only_file, visible
from tubule.io.names import Declared, declaration_near, read_declared
from tubule.wording import counted

_REVIEWED_IMAGES = "reviewed_images"
"""The key under which `tubule review` notes, in its dataset.json, the way to the scans."""


class _Folders(NamedTuple):
    images: Path | None
    labels: Path


def open_dataset(
    path: PathLike,
    *,
    test: PathLike | None = None,
    spacing: Sequence[float] | None = None,
    names: Mapping[int, str] | None = None,
    priority: Sequence[str] = (),
    resample: bool = False,
    labels_only: bool = False,
) -> Dataset:
    """Pair the files of an nnU-Net raw folder, or of `images/` and `labels/`, without reading them.

    What cannot be paired is kept in `problems`, so that `check_dataset` can list everything at once.

    Parameters
    ----------
    path : path
        The data set.
    test : path, optional
        A fixed test set. By default `imagesTs` with `labelsTs`, where there are both.
    spacing, names, priority, resample
        As in `read_labels`. `names` takes the place of those in dataset.json.
    labels_only : bool
        Need no images, and also take a plain folder of label maps.
    """
    root = Path(path)
    folders = _find_folders(root, ("Tr", ""), labels_only)
    problems: list[Problem] = []
    cases = _pair(folders, problems, labels_only)
    file = declaration_near(folders.labels)
    declared = Declared()
    with collecting(problems, "unreadable"):
        declared = read_declared(file) if file else declared
    given = {value: name for value, name in (names or declared.names).items() if value != declared.ignore}
    _mention_declared(file, declared, has_names=bool(names))
    test_folders = _test_folders(root, test, labels_only)
    test_cases = _pair(test_folders, problems, labels_only) if test_folders else {}
    if test_folders and (other := declaration_near(test_folders.labels)):
        with collecting(problems, "names"):
            _check_same_classes(other, declared.names or given)
    # Many public sets number their training and test cases alike.
    test_cases = {f"{name}_test" if name in cases else name: case for name, case in test_cases.items()}
    for name in test_cases.keys() & cases.keys():
        raise InputError(
            f"{test_cases[name].labels} and {cases[name].labels} would both be '{name}'. Rename one."
        )
    cases |= {name: replace(case, name=name) for name, case in test_cases.items()}
    return Dataset(
        root,
        tuple(folder for folder in (*folders, *(test_folders or ())) if folder),
        cases,
        fixed_test=tuple(test_cases),
        declared=given,
        names=given,
        ignore=declared.ignore,
        regions=declared.regions,
        channel_names=declared.channel_names,
        problems=tuple(problems),
        declaration=file,
        reading=Reading(spacing=spacing, names=given, priority=priority, resample=resample),
    )


def _mention_declared(file: Path | None, declared: Declared, *, has_names: bool) -> None:
    found = {
        "class names": declared.names and not has_names,
        f"the ignore value {declared.ignore}": declared.ignore is not None,
        "channel names": declared.channel_names,
    }
    if taken := [what for what, is_taken in found.items() if is_taken]:
        mention(f"Taken from {file}: {', '.join(taken)}.")


def _check_same_classes(file: Path, names: Mapping[int, str]) -> None:
    """Refuse a test set that declares a class of the training set under another value."""
    own = read_declared(file).names
    for value, wanted in numbering_by_name(own, names).items():
        if value != wanted and name_key(names.get(wanted, "")) == name_key(own[value]):
            raise InputError(
                f"{file}: '{own[value]}' is {value} in the test set, but {wanted} in the training set. Relabel one."
            )


def _test_folders(root: Path, test: PathLike | None, labels_only: bool) -> _Folders | None:
    if test:
        return _find_folders(Path(test), ("Ts", "", "Tr"), labels_only)
    if (folders := _folders(root, "Ts")) and folders.images and _files(folders.labels, {}, []):
        mention(f"The cases in {folders.labels} are the test set.")
        return folders
    return None


def _folders(root: Path, suffix: str) -> _Folders | None:
    found = {path.name.lower(): path for path in visible(root) if path.is_dir()}
    images, labels = (found.get(stem + suffix.lower()) for stem in ("images", "labels"))
    return _Folders(images, labels) if labels else None


def _find_folders(root: Path, suffixes: Sequence[str], labels_only: bool) -> _Folders:
    folders = next(filter(None, (_folders(root, suffix) for suffix in suffixes)), None)
    if folders is None and not labels_only and _REVIEWED_IMAGES in (declared := _own_declaration(root)):
        return _Folders(_reviewed_images(root, declared[_REVIEWED_IMAGES]), root)
    if folders is None and not labels_only:
        inner = [
            path for path in visible(root) if path.is_dir() and (_folders(path, "") or _folders(path, "Tr"))
        ]
        hint = f" Did you mean {' or '.join(map(str, inner[:3]))}?" if inner else ""
        raise InputError(
            f"{root} is not a data set: it needs images/ and labels/, or imagesTr/ and labelsTr/.{hint}"
        )
    return folders or _Folders(None, root)


def _own_declaration(folder: Path) -> dict[str, Any]:
    """Return the dataset.json in the folder itself. One that is damaged is reported with the data set."""
    with suppress(InputError):
        if (file := folder / "dataset.json").is_file() and isinstance(declared := read_json(file), dict):
            return declared
    return {}


def _reviewed_images(root: Path, way: object) -> Path:
    if not isinstance(way, str):
        raise InputError(
            f"{root} was reviewed without scans. Give `tubule review` --images once, or put the folder beside "
            "images/ as labels/."
        )
    if not (images := (root / way).resolve()).is_dir():
        raise InputError(
            f"the scans that {root} was reviewed with are no longer in {images}. Give `tubule review` --images "
            "once, or put the folder beside images/ as labels/."
        )
    return images


def _files(folder: Path, partners: Mapping[str, object], problems: list[Problem]) -> dict[str, Path]:
    """Return a folder's cases. Beside files, a subfolder is a case only if it has a partner."""
    files = {}
    for name, paths in candidates(folder).items():
        files[name] = paths[0]
        with collecting(problems, "pairs"):
            only_file(name, paths)
    subfolders = {name: path for name, path in case_folders(folder).items() if not files or name in partners}
    return dict(sorted((subfolders | files).items()))


def _pair(folders: _Folders, problems: list[Problem], labels_only: bool) -> dict[str, Case]:
    image_files = _files(folders.images, candidates(folders.labels), problems) if folders.images else {}
    channels = channel_files(image_files)
    labels = _files(folders.labels, image_files | channels, problems)
    if not labels:
        raise nothing_found(folders.labels, "label maps")
    partners = pair_cases(labels, image_files)
    cases, unpaired = {}, []
    for name, path in labels.items():
        group = {} if name in image_files else channels.get(name, {})
        if missing := set(range(max(group, default=0))) - set(group):
            message = f"{path} has no image {name}_{min(missing):04d}, though it has later channels. Add it."
            unpaired.append(Problem("pairs", message))
        cases[name] = Case(
            name, tuple(group.values()) or ((partners[name],) if name in partners else ()), path
        )
    if not labels_only:
        problems += unpaired + _unpaired(cases, image_files, folders)
    return cases


def _unpaired(cases: Mapping[str, Case], image_files: Mapping[str, Path], folders: _Folders) -> list[Problem]:
    if folders.images is None:
        wanted = folders.labels.with_name("images" + folders.labels.name[len("labels") :])
        return [Problem("pairs", f"{wanted} is missing, so no label map has an image. Add the images.")]
    used = {path for case in cases.values() for path in case.images}
    others = {path.stem: path for path in visible(folders.images)}
    messages = [
        f"{case.labels} has no image named '{name}' in {folders.images}. "
        + (
            f"Convert {others[name].name} to PNG, TIFF or NIfTI."
            if name in others
            else "Add it, or remove the labels."
        )
        for name, case in cases.items()
        if not case.images
    ]
    unlabelled = [path for path in image_files.values() if path not in used]
    if unlabelled and _REVIEWED_IMAGES in _own_declaration(folders.labels):
        mention(f"Left out, since their cases are not confirmed: {counted(len(unlabelled), 'scan')}.")
    else:
        messages += [
            f"{path} has no label map of its name in {folders.labels}. Add one, or remove the image."
            for path in unlabelled
        ]
    return [Problem("pairs", message) for message in messages]
