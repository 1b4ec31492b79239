"""The record, beside the outputs, of which files Tubule wrote there and what they held.

It is a journal with a line of JSON for each step, so adding a case costs the same however many there are, and
a kill or a full disk can spoil only the last line. A line that cannot be read is skipped: its files then count
as the user's, which is the safe side.
"""

import hashlib
import json
import os
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from filelock import FileLock

from tubule.errors import check_format
from tubule.io.atomic import naming

FORMAT = 1
FOLDER = ".tubule"

_POLL_SECONDS = 0.002
"""The lock is held for about a millisecond at a time."""
_HASH_DIGITS = 16
"""Enough to tell the inputs and the cases of one folder's results apart."""


@dataclass(frozen=True)
class Call:
    """A job and the places of its inputs.

    Each of `inputs` is a hash of some paths as seen from the outputs, and one of the same paths in full. The
    first survives moving a whole study, and the second moving the outputs alone. `cohort` has a hash of
    the name of each case that the outputs sum up.
    """

    job: str
    inputs: list[list[str]]
    cohort: frozenset[str] = frozenset()

    @classmethod
    def of(cls, job: str, inputs: Iterable[Path], cohort: Iterable[str], folder: Path) -> "Call":
        """Describe a call that writes to `folder`. Files within an input folder do not count, as it may grow."""
        places = dict.fromkeys(map(located, inputs))
        by_parent: dict[Path, list[Path]] = {}
        for place in places:
            if not any(parent in places for parent in place.parents):
                by_parent.setdefault(place.parent, []).append(place)
        hashes = [
            [_short_hash(_relative(place, folder) for place in group), _short_hash(map(str, group))]
            for group in by_parent.values()
        ]
        return cls(job, hashes, frozenset(_short_hash([name]) for name in cohort))

    def repeats(self, earlier: "Call") -> bool:
        """Tell whether this is the same job on the same inputs, with no case lost."""
        if self.job != earlier.job or len(self.inputs) != len(earlier.inputs):
            return False
        if not self.cohort >= earlier.cohort:
            return False
        return all(set(now) & set(then) for now, then in zip(self.inputs, earlier.inputs, strict=True))


@dataclass(frozen=True, eq=False)
class Result:
    """Files that were written together: the SHA-256 of each by its relative path, and what they came from."""

    call: Call
    files: dict[str, str]
    origin: dict[str, Any] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return its line of the journal."""
        call: dict[str, Any] = {
            "job": self.call.job,
            "inputs": self.call.inputs,
            "cohort": sorted(self.call.cohort),
        }
        return call | {"files": self.files, "origin": self.origin}

    @classmethod
    def from_json(cls, line: dict[str, Any]) -> "Result":
        """Read such a line. A damaged one raises `KeyError`, `TypeError` or `ValueError`."""
        inputs = [list(map(str, pair)) for pair in line["inputs"]]
        call = Call(line["job"], inputs, frozenset(line["cohort"]))
        return cls(call, dict(line["files"]), dict(line["origin"]) if line["origin"] else None)


class Manifest:
    """The journal of the outputs in `folder` and below it. Use its methods, but for `key`, within `locked`."""

    def __init__(self, folder: Path) -> None:
        self.folder = Path(os.path.realpath(folder))
        self.hidden = self.folder / FOLDER
        if self.hidden.exists() and not os.access(self.hidden, os.W_OK) and hasattr(os, "getuid"):
            self.hidden = self.folder / f"{FOLDER}-{os.getuid()}"  # Several users may share a folder.
        self._journal = self.hidden / "manifest.jsonl"
        self._forget()

    def __reduce__(self) -> tuple[Callable[[Path], "Manifest"], tuple[Path]]:
        return _of_this_worker, (self.folder,)

    def key(self, path: Path) -> str:
        """Return the relative path by which a file is listed."""
        return _relative(located(path), self.folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep all other threads and processes out, and catch up with what they have noted."""
        lock = FileLock(self.hidden / "lock")
        with naming(self.folder):
            while not lock.is_locked:
                self.hidden.mkdir(parents=True, exist_ok=True)
                with suppress(FileNotFoundError):  # A command that wrote nothing has just tidied up.
                    lock.acquire(poll_interval=_POLL_SECONDS)
        try:
            self._read_on()
            yield
        finally:
            lock.release()

    def results(self, key: str) -> list[Result]:
        """Return those that list a file, the newest first. Only an interrupted write leaves more than one."""
        return self._results.get(key, [])[::-1]

    def announce(self, result: Result) -> None:
        """List files before they take their places. Until `settle`, what they replace stays listed too."""
        self._append(result.to_json())

    def settle(self, written: Iterable[str], removed: Iterable[str] = ()) -> None:
        """Note that the announced files are in place, and that others are gone."""
        with suppress(OSError):  # Without the note, merely the old contents stay listed.
            self._append({"written": list(written), "removed": list(removed)})

    def tidy(self) -> None:
        """Drop the lines that no longer count, and the whole manifest if it lists nothing."""
        listed: dict[Result, list[str]] = {}
        for key, results in self._results.items():
            for result in results:
                listed.setdefault(result, []).append(key)
        with suppress(OSError):
            if not listed:
                self._journal.unlink(missing_ok=True)
                if [path.name for path in self.hidden.iterdir()] == ["lock"]:
                    (self.hidden / "lock").unlink()
            elif self._lines > 2 * len(listed):  # A result and its settling take two lines.
                kept = [
                    replace(result, files={key: result.files[key] for key in listed[result]})
                    for result in self._in_order
                    if result in listed
                ]
                shorter = self._journal.with_suffix(".new")
                shorter.write_bytes(_first_line() + b"".join(_line(result.to_json()) for result in kept))
                shorter.replace(self._journal)

    def _forget(self) -> None:
        self._results: dict[str, list[Result]] = {}
        self._in_order: list[Result] = []
        self._first_line, self._offset, self._lines = b"", 0, 0

    def _read_on(self) -> None:
        if not self._journal.exists():
            self._forget()
            return
        with self._journal.open("rb") as file:
            first_line = file.readline().rstrip()
            if first_line != self._first_line or file.seek(0, os.SEEK_END) < self._offset:
                self._forget()  # Another process has tidied the journal.
            file.seek(self._offset)
            for line in file:
                self._take(line)
            self._first_line, self._offset = first_line, file.tell()

    def _take(self, text: bytes) -> None:
        try:
            line = dict(json.loads(text))
            if "files" in line:
                self._list(Result.from_json(line))
            elif "written" in line:
                for key in line["written"]:
                    del self._results.get(key, [])[:-1]
                for key in line["removed"]:
                    self._results.pop(key, None)
        except (KeyError, TypeError, ValueError):
            line = {}
        if isinstance(line.get("format_version"), int):
            check_format(line, FORMAT, self._journal)
        elif text.strip():
            self._lines += 1

    def _list(self, result: Result) -> None:
        self._in_order.append(result)
        for key in result.files:
            self._results.setdefault(key, []).append(result)

    def _append(self, line: dict[str, Any]) -> None:
        with naming(self._journal), self._journal.open("ab") as file:
            file.write((b"" if file.tell() else _first_line()) + _line(line))
        self._read_on()


def digest(path: Path) -> str | None:
    """Return the SHA-256 of a file, or None if it cannot be read. Sizes and times would not survive a copy."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def located(path: Path) -> Path:
    """Return one name for a path, however its folder is spelled. A link to a file is a file of its own."""
    if path.is_dir():
        return Path(os.path.realpath(path))
    return Path(os.path.realpath(path.parent), path.name)


@lru_cache(maxsize=4)
def _of_this_worker(folder: Path) -> Manifest:
    """Share one manifest among a Dask worker's cases, so that each reads only the new lines."""
    return Manifest(folder)


def _first_line() -> bytes:
    """The `edition` tells readers that the journal was rewritten."""
    return json.dumps({"format_version": FORMAT, "edition": uuid.uuid4().hex}).encode()


def _line(content: dict[str, Any]) -> bytes:
    """The line break comes first, so that a line that was cut off cannot spoil the next."""
    return b"\n" + json.dumps(content).encode()


def _relative(place: Path, folder: Path) -> str:
    if place.drive != folder.drive:
        return place.as_posix()
    return os.path.relpath(place, folder).replace(os.sep, "/")


def _short_hash(texts: Iterable[str]) -> str:
    return hashlib.sha256(ascii(list(texts)).encode()).hexdigest()[:_HASH_DIGITS]
