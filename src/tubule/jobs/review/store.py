"""A review's output folder.

A label file lies there only while its case is confirmed, and holds exactly what was confirmed. So whatever reads
the folder finds confirmed cases and no others. All else is in `review/`, in files that are no label maps.
"""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from tubule import io
from tubule.errors import InputError, check_format
from tubule.io.claims import Claim
from tubule.io.folders import candidates
from tubule.io.names import Declared
from tubule.jobs.review.case_log import CaseLog, Rating
from tubule.jobs.review.class_table import ClassTable
from tubule.refining import Atlas
from tubule.volume import Volume
from tubule.wording import class_name, some_of

FORMAT = 1
_DECLARATION, _CLASSES, _LOGS = "dataset.json", "review/classes.json", "review/logs"
_ATLAS = "review/learned/atlas.npz"
"""Two folders down, since a folder with a .npz file in it would pass for a case."""
QUEUE, PLACE = "review/queue.json", "review/place.json"


class Worked(NamedTuple):
    """What is kept in memory of a case's log."""

    outline: str
    output: str
    confirmed: bool
    classes: list[int]
    rating: Rating

    @classmethod
    def of(cls, log: CaseLog) -> "Worked":
        """Sum up a log."""
        rating = Rating.of(log.expected_dice, log.note)
        return cls(log.outline, log.output, log.confirmed is not None, log.classes, rating)


@contextmanager
def holding(folder: Path, maps: Mapping[str, Path], inputs: Iterable[Path | None]) -> Iterator["Store"]:
    """Keep other commands from writing the files of a review. A folder with other label maps is refused."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, but a review needs a folder for its results.")
    files = [_DECLARATION, _CLASSES, _ATLAS, QUEUE, PLACE]
    files += [
        name for case, path in maps.items() for name in (output_name(case, path), f"{_LOGS}/{case}.json")
    ]
    outputs = [folder / name for name in files]
    io.refuse_overwrite(outputs, filter(None, inputs))
    # The logs say which files are the review's, also after a copy, and when other inputs are added.
    with io.claiming(outputs, job="review", inputs=[], overwrite=True, folder=folder) as claim:
        yield Store(folder, claim)


def output_name(case: str, source: Path) -> str:
    """Return the name of a confirmed case's file."""
    return case + io.output_ending(source)


class Store:
    """Each method has written its files, whole, when it returns.

    Attributes
    ----------
    table : ClassTable
    worked : dict
        Each case that has a log, also one that is not among today's inputs.
    damaged : dict
        The message for each case whose log cannot be read.
    given : set of int
        The classes that dataset.json lists even if no confirmed case has them.
    declared : Declared
        The inputs' own dataset.json, whose channels are passed on.
    images : Path or None
        The folder of scans, to which dataset.json points.
    learned_over : str or None
        The digest of the given atlas whose place the learned one has taken.
    """

    def __init__(self, folder: Path, claim: Claim) -> None:
        self.folder = folder
        self.atlas_file = folder / _ATLAS
        self._claim = claim
        self.given, self.declared = set[int](), Declared()
        self.images: Path | None = None
        self.worked: dict[str, Worked] = {}
        self.damaged: dict[str, str] = {}
        self._saving = threading.Lock()
        for case in (path.stem for path in folder.glob(f"{_LOGS}/[!.]*.json")):
            try:
                self.worked[case] = Worked.of(self.log(case))
            except InputError as error:
                self.damaged[case] = str(error)
        self._refuse_foreign()
        self.table, self.learned_over = ClassTable(), None
        if self.worked or self.damaged:
            stored = check_format(io.read_json(folder / _CLASSES), FORMAT, folder / _CLASSES)
            with io.blaming(folder / _CLASSES):
                names = {int(value): str(name) for value, name in stored["names"].items()}
                self.table = ClassTable(names, set(stored["made"]))
                self.learned_over = stored["learned_over"]
        self._stored_names: dict[int, str] | None = None

    def _refuse_foreign(self) -> None:
        ours = {one.output for one in self.worked.values() if one.confirmed}
        found = (paths for case, paths in candidates(self.folder).items() if case not in self.damaged)
        if foreign := [path.name for paths in found for path in paths if path.name not in ours]:
            raise InputError(
                f"{self.folder} holds label maps that no review has confirmed there: {some_of(foreign, 3)}. "
                "Move them away, or choose another output."
            )
        if (self.folder / _DECLARATION).exists() and not (self.folder / _CLASSES).exists():
            raise InputError(
                f"{self.folder / _DECLARATION} exists already. Move it away, or choose another output."
            )

    def log(self, case: str) -> CaseLog:
        """Read a case's log."""
        return CaseLog.from_json(io.read_json(self.log_file(case)), self.log_file(case))

    def log_file(self, case: str) -> Path:
        """Return where a case's log lies."""
        return self.folder / _LOGS / f"{case}.json"

    def confirmed_file(self, case: str) -> Path | None:
        """Return a case's label file, if it is confirmed."""
        worked = self.worked.get(case)
        path = self.folder / worked.output if worked and worked.confirmed else None
        return path if path and path.is_file() else None

    def confirmed_files(self) -> list[Path]:
        """List the label files."""
        return list(filter(None, map(self.confirmed_file, sorted(self.worked))))

    def save(self, log: CaseLog, volume: Volume) -> None:
        """Store a case. Wherever this is cut off, there is a log, and a label file that exists agrees with it."""
        path = self.folder / log.output
        earlier = self.confirmed_file(log.case)
        if path.exists() and not earlier:
            raise InputError(f"{path} was put there by something else. Move it away.")
        with self._saving:
            self._save_classes()
            # One file at a time: while several are swapped in, none of them is there.
            with self._claim.writing():
                io.write_json(self.log_file(log.case), log.to_json())
                if earlier and not log.confirmed:  # Only now, so that it stays if the disk is full.
                    self._claim.adopt([earlier])
                    self._claim.remove([earlier])
            _flush(self.folder, self.log_file(log.case).parent)
            self.worked = self.worked | {log.case: Worked.of(log)}
            if log.confirmed:
                names = self.declare()
                if not earlier:
                    with self._claim.writing():
                        io.write_labels(path, volume.foreground, like=volume.grid, names=names)
                    _flush(self.folder)

    def _save_classes(self) -> None:
        if (names := self.table.names) is not self._stored_names:
            record = {"names": names, "made": sorted(self.table.made), "learned_over": self.learned_over}
            self._write(_CLASSES, {"format_version": FORMAT, **record})
            self._stored_names = names

    def declare(self) -> dict[int, str]:
        """Write dataset.json, since not every format can hold names. Return those for a label file."""
        used = self.given.union(*(one.classes for one in self.worked.values() if one.confirmed))
        labels = {"background": 0}
        for value in sorted(used):
            name = class_name(value, self.table.names)
            labels[f"{name} ({value})" if name in labels else name] = value
        record: dict[str, Any] = {"labels": labels, "reviewed_images": None}
        with suppress(InputError, TypeError):  # What the user has added stays.
            record |= io.read_json(self.folder / _DECLARATION) | {"labels": labels}
        if self.declared.channel_names:
            record["channel_names"] = dict(enumerate(self.declared.channel_names))
        if self.images:
            images, folder = self.images.resolve(), self.folder.resolve()
            seen = Path(os.path.relpath(images, folder)) if images.drive == folder.drive else images
            record["reviewed_images"] = seen.as_posix()
        self._write(_DECLARATION, record)
        return {value: name for value, name in self.table.named.items() if value in used}

    def save_atlas(self, atlas: Atlas, learned_over: str | None) -> None:
        """Keep a learned atlas."""
        with self._saving:
            with self._claim.writing():
                atlas.save(self.atlas_file)
            self.learned_over, self._stored_names = learned_over, None
            self._save_classes()

    def recall(self, name: str) -> dict[str, Any]:
        """Return what `remember` was given for `QUEUE` or `PLACE`, or nothing."""
        with suppress(InputError):
            return check_format(io.read_json(self.folder / name), FORMAT, name)
        return {}

    def remember(self, name: str, record: Mapping[str, Any]) -> None:
        """Keep what only spares time at the next start, if there is room."""
        with suppress(OSError):
            self._write(name, {"format_version": FORMAT, **record})

    def _write(self, name: str, record: Mapping[str, Any]) -> None:
        with self._claim.writing():
            io.write_json(self.folder / name, record)


def _flush(*folders: Path) -> None:
    """Make the files' new names outlast a power cut, on the systems that can."""
    for folder in folders:
        with suppress(OSError), ExitStack() as stack:
            descriptor = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, descriptor)
            os.fsync(descriptor)


def stamp(paths: Iterable[Path | None]) -> str:
    """Return what changes whenever one of some files is written, made or deleted."""
    found = []
    for path in filter(None, paths):
        with suppress(OSError):
            status = path.stat()
            found.append(f"{status.st_size} {status.st_mtime_ns}")
    return " ".join(found)
