"""Name outputs, and keep them apart from the inputs."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tubule.errors import InputError
from tubule.io.atomic import PathLike
from tubule.io.endings import ending_of, is_dicom
from tubule.io.formats import open_file
from tubule.io.messages import blaming
from tubule.io.names import declaration_near
from tubule.io.text_output import safe_name

_DATA_FILE_ENDINGS = {".nhdr": ".raw.gz", ".mhd": ".zraw"}


def refuse_overwrite(outputs: Iterable[PathLike], inputs: Iterable[PathLike]) -> None:
    """Raise `InputError` if writing any output would replace an input, under whatever name or link.

    A folder stands also for the scans and label maps in it and for its dataset.json, and a file for one
    beside it that holds its voxels or spacing.
    """
    existing = {_identity(path): path for path in with_data_files(outputs) if path.exists()}
    for source in _read(inputs) if existing else ():
        if source.exists() and (output := existing.get(_identity(source))):
            raise InputError(f"{output} would be written over the input {source}. Choose another output.")


def file_names(names: Iterable[str]) -> dict[str, str]:
    """Give each name a file name of its own that is valid on every system. A valid name keeps its spelling.

    >>> file_names(["scan 10:30", "scan 10_30"])
    {'scan 10:30': 'scan 10_30~2', 'scan 10_30': 'scan 10_30'}
    """
    chosen, taken = dict.fromkeys(names, ""), set()
    for name in sorted(chosen, key=lambda name: (safe_name(name) != name, name)):
        chosen[name], number = safe_name(name), 1
        while chosen[name].casefold() in taken:  # Windows and macOS ignore case.
            chosen[name] = f"{safe_name(name)}~{(number := number + 1)}"
        taken.add(chosen[name].casefold())
    return chosen


def _identity(path: Path) -> object:
    status = path.stat()
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(path.resolve())


def with_data_files(outputs: Iterable[PathLike]) -> Iterator[Path]:
    """Yield each output, and after a detached header also the file that takes its voxels."""
    for path in map(Path, outputs):
        yield path
        if ending := _DATA_FILE_ENDINGS.get(path.suffix.lower()):
            yield path.with_suffix(ending)


def _read(inputs: Iterable[PathLike]) -> Iterator[Path]:
    for source in map(Path, inputs):
        inside = source.iterdir() if source.is_dir() else ()
        for path in [source, *(path for path in inside if ending_of(path) or is_dicom(path))]:
            yield path
            if path.suffix.lower() in (*_DATA_FILE_ENDINGS, ".tif", ".tiff"):
                with suppress(InputError), blaming(path):  # Whoever reads a damaged header reports it.
                    yield open_file(path).side_file or path
        if declaration := declaration_near(source):
            yield declaration
