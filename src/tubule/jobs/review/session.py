"""What the page can ask for. Each call is safe from any thread, and an edit is on disk when it returns."""

import threading
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from tubule import io
from tubule.errors import InputError
from tubule.foreground import Foreground
from tubule.geometry.numbering import renumbered
from tubule.jobs.review import replies
from tubule.jobs.review.case_queue import CaseQueue
from tubule.jobs.review.open_case import OpenCase, Request
from tubule.jobs.review.preparing import Preparer, outline_digest
from tubule.jobs.review.scans import Scan
from tubule.jobs.review.store import PLACE, output_name, stamp
from tubule.jobs.review.vessel_card import vessel_card
from tubule.measuring import Measurements, measure
from tubule.volume import Grid

_KEPT_CASES, _KEPT_SCANS = 3, 2
"""The open case and the next one; and without its scan, the one before."""

Kept = TypeVar("Kept")


class StaleError(Exception):
    """The sender of a request saw the case as it no longer is."""


class NotSavedError(Exception):
    """An edit could not be stored, and does not count."""


@dataclass
class _Loaded:
    case: OpenCase
    preparer: Preparer
    stamp: str


class Session:
    """The cases of a queue, of which only a few are in memory. A case is given by its `id`."""

    def __init__(self, queue: CaseQueue, images: Mapping[str, tuple[Path, ...]] | None) -> None:
        self.queue = queue
        self.store = queue.store
        self.names = list(queue.maps)
        self._images = images
        self._locks = {name: (threading.Lock(), threading.Lock()) for name in self.names}
        self._cases: OrderedDict[str, _Loaded] = OrderedDict()
        self._scans: OrderedDict[str, Scan] = OrderedDict()
        self._measured: tuple[object, Measurements] | None = None
        self._keeping, self._measuring = threading.Lock(), threading.Lock()

    def overview(self) -> dict[str, Any]:
        """Return the queue, and the place at which the reviewer was last."""
        place = self.store.recall(PLACE)
        known = (
            {"id": self.names.index(place["case"]), "point": place["point"]}
            if place.get("case") in self._locks
            else None
        )
        return self.queue.describe() | {"folder": self.store.folder.resolve().name, "place": known}

    def mark_place(self, index: int, request: Request) -> None:
        """Remember where the reviewer is."""
        self.store.remember(PLACE, {"case": self.names[index], "point": request.get("point")})

    def case(self, index: int) -> dict[str, Any]:
        """Return all of a case but its scan."""
        with self.opened(index) as case:
            return {
                "geometry": replies.geometry(case),
                "state": self._state(case),
                "scan": self._images is not None,
            }

    def select(self, index: int, request: Request) -> dict[str, Any]:
        """Return a selection."""
        with self.opened(index, request) as case:
            return replies.selection(case, request["selection"])

    def edit(self, index: int, request: Request) -> dict[str, Any]:
        """Carry out an action and store it. Return the new state."""
        name = self.names[index]
        with self.opened(index, request) as case:
            if request["action"] == "confirm" and self.store.confirmed_file(name):
                return self._state(case)
            with self._keeping:  # Until it is stored, the case in memory is not the true one.
                loaded = self._cases.pop(name, None)
            log = case.log
            try:
                case.apply(request)
                self.store.save(case.log, case.editor.volume)
            except (InputError, OSError) as error:
                if case.log is not log:
                    raise NotSavedError(str(error)) from error
                self._keep(self._cases, name, loaded, _KEPT_CASES)
                raise
            self._keep(self._cases, name, loaded and replace(loaded, stamp=self._stamp(name)), _KEPT_CASES)
            return self._state(case)

    def vessel(self, index: int, request: Request) -> dict[str, Any] | None:
        """Measure the vessel at a point. Corrections go on meanwhile."""
        with self._measuring:
            with self.opened(index, request) as case:
                volume = case.editor.volume
                label = int(case.editor.labels[case.editor.number_at(request["point"])])
            key = index, request["revision"]
            if self._measured is None or self._measured[0] != key:
                self._measured = key, measure(volume, threads=1)
            return vessel_card(self._measured[1], volume.grid, np.array(request["point"]), label)

    def scan(self, index: int) -> dict[str, Any]:
        """Read a case's scan, and describe it."""
        with self.opened(index) as case:
            support = case.editor.support
        return self._scan(index).describe(support)

    def plane(self, index: int, axis: int, at: int) -> bytes:
        """Return a slice of a case's scan."""
        return self._scan(index).plane(axis, at)

    def _scan(self, index: int) -> Scan:
        name = self.names[index]
        if not self._images or name not in self._images:
            raise InputError(f"no scan is named like {name}.")
        with self._locks[name][1]:
            if (scan := self._scans.get(name)) is None:
                with self.opened(index) as case:
                    grid = case.editor.grid
                self._keep(self._scans, name, None, _KEPT_SCANS - 1)  # Room first, since scans are large.
                scan = Scan(self._images[name], grid, self.queue.preparer.reading.spacing)
            self._keep(self._scans, name, scan, _KEPT_SCANS)
            return scan

    def _state(self, case: OpenCase) -> dict[str, Any]:
        return replies.state(case) | {"status": self.queue.status(case.log.case)}

    @contextmanager
    def opened(self, index: int, request: Request | None = None) -> Iterator[OpenCase]:
        """Give a case to one thread at a time. A `request` must quote its revision."""
        name = self.names[index]
        with self._locks[name][0]:
            loaded = self._cases.get(name)
            # A new atlas names anew only what nobody has worked on: any other case starts from its log.
            if not loaded or loaded.preparer is not self.queue.preparer or loaded.stamp != self._stamp(name):
                try:
                    loaded = self._load(name)
                except InputError as error:
                    self.queue.name_problem(name, str(error))
                    raise
                self.queue.problems.pop(name, None)
            self._keep(self._cases, name, loaded, _KEPT_CASES)
            if request is not None and request["revision"] != loaded.case.revision:
                raise StaleError
            yield loaded.case

    def _stamp(self, name: str) -> str:
        return stamp([self.queue.maps[name], self.store.confirmed_file(name)])

    def _load(self, name: str) -> _Loaded:
        store, preparer = self.store, self.queue.preparer
        path, stamped = self.queue.maps[name], self._stamp(name)
        log = store.log(name) if name in store.worked or name in store.damaged else None
        volume = preparer.read(path)
        outline = outline_digest(volume.foreground)
        if log and log.outline != outline:
            raise InputError(self.queue.other_input(name))
        prepared = preparer.prepare(path, volume)
        output = output_name(name, path)
        log = log or OpenCase.first_log(prepared, case=name, input=path.name, outline=outline, output=output)
        file = store.confirmed_file(name)
        log = log if file else replace(log, confirmed=None)  # The file could not be written, or was deleted.
        outside = self._confirmed_labels(file, volume.grid) if file else None
        with io.blaming(store.log_file(name) if name in store.worked else path):
            case = OpenCase(log, prepared, store.table, outside)
        if case.editor.support.count:
            _ = case.editor.scaffold.skeleton.parents  # Now, so that the first selection is quick too.
        if case.log is not log:  # Another program has changed the confirmed file.
            store.save(case.log, case.editor.volume)
        return _Loaded(case, preparer, stamped)

    def _confirmed_labels(self, file: Path, grid: Grid) -> Foreground:
        table = self.store.table
        volume = io.read_labels(file, spacing=self.queue.preparer.reading.spacing, names=table.named)
        labels = io.onto_grid(volume, grid, sources=(file, "its input")).foreground
        return renumbered(labels, table.adopt(volume.names, labels.classes.tolist()))

    def _keep(self, kept: OrderedDict[str, Kept], name: str, item: Kept | None, most: int) -> None:
        """Note an item as the last used, and drop those used longest ago."""
        with self._keeping:
            if item:
                kept[name] = item
                kept.move_to_end(name)
            while len(kept) > most:
                kept.popitem(last=False)
