"""Write a file, or several that belong together, whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path

from tubule.errors import InputError

PathLike = str | os.PathLike[str]

_KEPT_OF_A_NAME = 48
"""Characters. They hold any ending, and keep a temporary's name below the systems' limit of 255 bytes."""


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a hidden path beside `path`, with the same ending, that takes its place if all goes well.

    Missing folders are made. After any error or interruption, `path` is as it was. Within `collecting`, the
    file takes its place together with the rest of the batch.
    """
    path, batch = Path(path), _current_batch.get()
    refuse_folder(path)
    temporary = _hidden_beside(path, batch.tag if batch else "")
    try:
        with naming(path):
            _create(temporary)  # Fails now, with the system's reason, in a read-only folder.
        with naming(path, temporary):
            yield temporary
            # A full disk or quota may show only when the data leave the cache.
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
            with suppress(OSError):  # Whoever could not read the old file must not read the new one.
                shutil.copymode(path, temporary)
            if batch:
                batch.add(path, temporary)
            else:
                temporary.replace(path)
    except BaseException:
        _discard(temporary)
        raise


def refuse_folder(path: Path) -> None:
    """Raise `InputError` if something other than a file has this name."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is a folder or a device, not a file. Name a file to write.")


@dataclass
class Batch:
    """Finished files that wait under hidden names, which start with a dot and the `tag`."""

    tag: str
    temporaries: dict[Path, Path] = field(default_factory=dict)

    def add(self, path: Path, temporary: Path) -> None:
        """Keep `temporary` as the next content of `path`."""
        if earlier := self.temporaries.get(path):
            _discard(earlier)
        self.temporaries[path] = temporary

    def swap_in(self, stale: Collection[Path]) -> None:
        """Put the files in their places and delete the `stale` ones. After an error, all is as it was."""
        if len(self.temporaries) == 1 and not stale:
            [(path, temporary)] = self.temporaries.items()
            with naming(path):
                temporary.replace(path)
            return
        # The old files leave before any new one comes, so not even a kill leaves new beside old.
        old = {
            path: _hidden_beside(path, self.tag)
            for path in [*reversed(self.temporaries), *stale]
            if os.path.lexists(path)
        }
        try:
            for path, hidden in old.items():
                with naming(path):  # Fails on Windows for a table that a spreadsheet has open.
                    path.replace(hidden)
            for path, temporary in self.temporaries.items():
                with naming(path):
                    temporary.replace(path)
        except BaseException:
            self._swap_back(old)
            raise
        for hidden in old.values():
            _discard(hidden)

    def _swap_back(self, old: dict[Path, Path]) -> None:
        for path, temporary in self.temporaries.items():
            if not temporary.exists():
                _discard(path)
        for path, hidden in old.items():
            with suppress(OSError):
                hidden.replace(path)


_current_batch: ContextVar[Batch | None] = ContextVar("batch", default=None)


@contextmanager
def collecting(batch: Batch) -> Iterator[None]:
    """Hold back in `batch` what this thread writes through `replacing`. What is not swapped in is deleted."""
    outer = _current_batch.set(batch)
    try:
        yield
    finally:
        _current_batch.reset(outer)
        for temporary in batch.temporaries.values():
            _discard(temporary)


def discard_leftovers(folder: Path, tag: str) -> None:
    """Delete the hidden files of a killed process's batches."""
    for leftover in folder.glob(f".{tag}*"):
        _discard(leftover)


class WriteError(OSError):
    """An output could not be written. The message names it and gives the system's reason."""

    def __str__(self) -> str:
        return f"Cannot write {self.filename}: {self.strerror}. Make room or choose another place."


@contextmanager
def naming(path: Path, temporary: Path | None = None) -> Iterator[None]:
    """Name `path` in the system's errors; given `temporary`, only in those that concern it."""
    try:
        yield
    except OSError as error:
        if temporary and str(error.filename) not in ("None", str(temporary)):
            raise
        raise WriteError(error.errno, error.strerror or str(error), str(path)) from error


def _create(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        path.touch(exist_ok=False)
    except FileNotFoundError:  # Another case has just deleted the folder's last file, and with it the folder.
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(exist_ok=False)


def _hidden_beside(path: Path, tag: str) -> Path:
    return path.with_name(f".{tag}{uuid.uuid4().hex[:12]}.{path.name[-_KEPT_OF_A_NAME:]}")


def _discard(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
