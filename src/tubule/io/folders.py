"""Find the cases in a folder, and pair them by name."""

import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path

from tubule.errors import InputError
from tubule.io.atomic import PathLike
from tubule.io.endings import (
    FORMATS,
    READABLE,
    SURFACE_ENDINGS,
    ending_of,
    is_dicom,
    is_dicom_seg,
    surface_ending,
)
from tubule.wording import some_of

_CHANNEL = re.compile(r"(.+)_([0-9]{4})")
_OTHER_ENDINGS = (".seg.dcm", ".dcm", *SURFACE_ENDINGS)
_FLAT = ("pictures", "tiff", "npy")  # Formats that may hold a photograph.
_MAX_CHANNEL_FILES = 4  # More files of one stem than this, or than a model takes, are numbered cases.


def case_name(path: PathLike) -> str:
    """Return a file's name without its ending, with accents composed as on every system but macOS.

    >>> case_name("labels/Case 1.v2.seg.NRRD")
    'Case 1.v2'
    """
    path = Path(path)
    others = (ending for ending in _OTHER_ENDINGS if path.name.lower().endswith(ending))
    ending = "" if path.is_dir() else ending_of(path) or next(others, "")
    name = path.name if path.name not in ("", "..") else path.resolve().name
    return unicodedata.normalize("NFC", name[: len(name) - len(ending)])


def visible(folder: Path) -> list[Path]:
    """List a folder by name, without what systems, editors and archivers hide in it."""
    try:
        entries = sorted(folder.iterdir(), key=lambda path: path.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}.") from error
    return [path for path in entries if not path.name.startswith((".", "~$", "__MACOSX", "@eaDir"))]


def candidates(folder: Path) -> dict[str, list[Path]]:
    """Return the files in our formats, by case name."""
    entries = [path for path in visible(folder) if not path.is_dir()]
    kinds = {path: FORMATS[ending] for path in entries if (ending := ending_of(path))}
    # Beside scans, a JPEG, GIF, BMP or PPM is a preview.
    if any(kind.module not in _FLAT for kind in kinds.values()) or any(map(is_dicom, entries)):
        kinds = {path: kind for path, kind in kinds.items() if kind.writable}
    found: dict[str, list[Path]] = {}
    for path in [*kinds, *filter(is_dicom_seg, entries)]:
        found.setdefault(case_name(path), []).append(path)
    # So is one beside a picture of its name, and nnU-Net saves probabilities as .npz beside each prediction.
    # A DICOM-SEG, too, gives way to a label map of its name, from which it was as a rule exported.
    main = {path for path, kind in kinds.items() if kind.writable and ending_of(path) != ".npz"}
    return {name: [path for path in paths if path in main] or paths for name, paths in sorted(found.items())}


def nothing_found(folder: PathLike, wanted: str) -> InputError:
    """Return the error for a folder without any of the `wanted` files, naming what it holds instead."""
    others = [f"{path.name}/" if path.is_dir() else path.name for path in visible(Path(folder))]
    held = f" It holds {some_of(others, 4)}, in no format that is read here." if others else " It is empty."
    return InputError(f"{folder} holds no {wanted}.{held} Files must end in one of {READABLE}")


def only_file(name: str, paths: list[Path]) -> Path:
    """Return the one file of a case."""
    if len(paths) > 1:
        raise InputError(
            f"{' and '.join(map(str, paths))} are both the case '{name}'. Move one out of the folder."
        )
    return paths[0]


def case_files(folder: Path) -> dict[str, Path]:
    """Return the one file of each case."""
    return {name: only_file(name, paths) for name, paths in candidates(folder).items()}


def case_folders(folder: Path) -> dict[str, Path]:
    """Return the subfolders that hold masks or a DICOM series, by case name."""
    folders = (path for path in visible(folder) if path.is_dir())
    return {
        case_name(path): path for path in folders if candidates(path) or any(map(is_dicom, visible(path)))
    }


def list_cases(folder: PathLike) -> dict[str, Path]:
    """Return a folder's label maps by case name, leaving out hidden and stray files.

    In a folder without any, each subfolder of masks is a case, or else each surface.
    """
    return case_files(Path(folder)) or case_folders(Path(folder)) or _surface_files(Path(folder))


def _surface_files(folder: Path) -> dict[str, Path]:
    found: dict[str, list[Path]] = {}
    for path in filter(surface_ending, visible(folder)):
        found.setdefault(case_name(path), []).append(path)
    return {name: only_file(name, paths) for name, paths in found.items()}


def label_maps(source: Path, *, structures: bool = False) -> dict[str, Path]:
    """Return the label map at a path, or those in a folder, by case name. With `structures` a folder is one."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if structures or not source.is_dir():
        return {case_name(source): source}
    if not (cases := list_cases(source)):
        raise nothing_found(source, "label maps")
    return cases


def pair_cases(cases: Mapping[str, object], partners: Mapping[str, Path]) -> dict[str, Path]:
    """Return each case's partner: that of the same name, or else the same but for nnU-Net's `_0000`."""
    spare = {name.removesuffix("_0000"): path for name, path in partners.items() if name not in cases}
    found = {name: partners.get(name) or spare.pop(name.removesuffix("_0000"), None) for name in cases}
    return {name: path for name, path in found.items() if path}


def channel_files(files: Mapping[str, Path]) -> dict[str, dict[int, Path]]:
    """Group the files named like `case_0001` by case, and by channel within it."""
    groups: dict[str, dict[int, Path]] = {}
    for name, path in files.items():
        if match := _CHANNEL.fullmatch(name):
            groups.setdefault(match[1], {})[int(match[2])] = path
    return groups


def list_images(path: PathLike, *, channels: int = 1) -> dict[str, tuple[Path, ...]]:
    """Return the images at `path` by case name, each as the paths that `read_image` takes.

    `path` is a file, a DICOM series, or a folder of either. Files named `case_0000`, `case_0001` are the
    channels of `case`, except where a model of one channel meets a single stem: those are numbered cases.
    """
    path = Path(path)
    if not path.is_dir():
        stem = case_name(path).removesuffix("_0000")
        siblings = {name: paths[0] for name, paths in candidates(path.parent).items()} if channels > 1 else {}
        group = channel_files(siblings).get(stem, {})
        return {stem: tuple(group.values()) if group.get(0) == path else (path,)}
    scans = {name: paths for name, paths in candidates(path).items() if ending_of(paths[0])}
    files = {name: only_file(name, paths) for name, paths in scans.items()}
    if not files and any(is_dicom(file) and not is_dicom_seg(file) for file in visible(path)):
        return {case_name(path): (path,)}
    images: dict[str, tuple[Path, ...]] = {
        name: (file,) for name, file in (files or case_folders(path)).items()
    }
    groups = channel_files(files)
    for stem, group in groups.items():
        most = max(channels, _MAX_CHANNEL_FILES) if channels > 1 or len(groups) > 1 else 1
        if list(group) == list(range(len(group))) and len(group) <= most and stem not in files:
            for channel in group:
                del images[f"{stem}_{channel:04d}"]
            images[stem] = tuple(group.values())
    return dict(sorted(images.items()))


def pair_images(cases: Mapping[str, object], path: Path) -> dict[str, tuple[Path, ...]]:
    """Return the files of each case's scan. A single scan belongs to a single case whatever its name."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    scans = list_images(path)
    if len(cases) == len(scans) == 1 and (not path.is_dir() or path in next(iter(scans.values()))):
        return dict(zip(cases, scans.values(), strict=True))
    by_first_file = {files[0]: files for files in scans.values()}
    paired = pair_cases(cases, {name: files[0] for name, files in scans.items()})
    if lacking := [name for name in cases if name not in paired]:
        raise InputError(
            f"{path} has no scan for {len(lacking)} of the {len(cases)} label maps, such as '{lacking[0]}'. "
            "Give a folder of scans that are named like them."
        )
    return {name: by_first_file[file] for name, file in paired.items()}
