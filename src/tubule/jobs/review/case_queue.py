"""The order of the cases, the atlas that rates them, and the work in the background that changes both."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.io.messages import log
from tubule.jobs.review.background import Background
from tubule.jobs.review.case_log import Rating
from tubule.jobs.review.cohort_work import Stage, Surveyed, learn, survey
from tubule.jobs.review.preparing import Preparer
from tubule.jobs.review.store import QUEUE, Store, stamp
from tubule.refining import Atlas
from tubule.refining.storage import changes_path

_REMEMBER_EVERY = 50
"""The figures are stored after this many cases, so that a kill loses few."""


class CaseQueue:
    """Lists the cases, least sure first. `preparer` is replaced whenever the atlas is."""

    def __init__(
        self, maps: Mapping[str, Path], store: Store, preparer: Preparer, atlas: Path | None
    ) -> None:
        self.maps, self.store, self.preparer = maps, store, preparer
        self.problems = dict(store.damaged)
        self._given = _digest(atlas) if atlas else None
        self._figures: dict[str, tuple[str, Rating]] = {}
        self._surveyed = 0
        self._survey: Background | None = None
        self._learner: Background | None = None
        self._learning: dict[str, Any] = {}
        self._starting, self._closed = threading.RLock(), False
        # A learned atlas takes the given one's place, until another is given.
        is_learned = store.atlas_file.is_file() and self._given in (None, store.learned_over)
        self._use(store.atlas_file if is_learned else atlas)

    def _use(self, file: Path | None) -> None:
        atlas = Atlas.load(file) if file else None
        if atlas:
            values = self.store.table.adopt(atlas.names, atlas.classes.tolist(), declared=True)
            self.store.given |= set(values.values()) if file != self.store.atlas_file else set()
        self.preparer = replace(self.preparer, atlas=atlas)
        self._basis = ascii([file and _digest(file), self.preparer.bare, self.preparer.reading.spacing])
        recalled = self.store.recall(QUEUE)
        figures = recalled.get("figures", {}) if recalled.get("basis") == self._basis else {}
        self._figures = {
            case: (figures[case][0], Rating(*figures[case][1]))
            for case in self.maps
            if case in figures and figures[case][0] == self._stamp(case)
        }

    def _stamp(self, case: str) -> str:
        return stamp([self.maps[case], changes_path(self.maps[case])])

    def start_survey(self) -> None:
        """Have every case read and rated."""
        with self._starting:
            if self._survey:
                self._survey.stop()
            if not self._closed:
                self._surveyed = 0
                work = partial(survey, self.preparer, self.maps, {*self._figures, *self.store.worked})
                self._survey = Background(work, self._note, self._end_survey)

    def _note(self, found: Surveyed) -> None:
        case, worked = found.case, self.store.worked.get(found.case)
        self.store.table.adopt(found.classes, found.classes)
        if found.problem:
            self.name_problem(case, found.problem)
        elif worked and worked.outline != found.outline:
            self.name_problem(case, self.other_input(case))
        elif found.rating:
            self._figures = self._figures | {case: (self._stamp(case), found.rating)}
        self._surveyed += 1
        if self._surveyed % _REMEMBER_EVERY == 0:
            self._remember()

    def _end_survey(self, failure: str | None) -> None:
        if failure:
            log.warning(f"Not all cases could be rated: {failure}")
        self._remember()
        self._surveyed = len(self.maps)

    def _remember(self) -> None:
        self.store.remember(QUEUE, {"basis": self._basis, "figures": self._figures})

    def name_problem(self, case: str, message: str) -> None:
        """Mark a case that cannot be opened, and say so in the terminal."""
        if self.problems.get(case) != message:
            log.warning(message)
        self.problems[case] = message

    def other_input(self, case: str) -> str:
        """Return the message for an input that is not the one that was reviewed."""
        return (
            f"{self.maps[case]}: its vessels are not those that were reviewed as '{case}' in {self.store.folder}. "
            "Put the earlier input back, or review this one into another folder."
        )

    def status(self, case: str) -> str:
        """Return "unseen", "corrected" or "confirmed"."""
        if case not in self.store.worked:
            return "unseen"
        return "confirmed" if self.store.confirmed_file(case) else "corrected"

    def _rating(self, case: str) -> Rating:
        worked = self.store.worked.get(case)
        return worked.rating if worked else self._figures.get(case, ("", Rating()))[1]

    def describe(self) -> dict[str, Any]:
        """Return the queue as the page takes it. A case's `id` is its place among the names."""
        cases = [
            {
                "id": index,
                "name": case,
                "status": self.status(case),
                "problem": self.problems.get(case),
                "expected": self._rating(case).expected_dice,
                "misfit": self._rating(case).misfit,
            }
            for index, case in sorted(enumerate(self.maps), key=lambda one: self._rating(one[1]).order)
        ]
        atlas = self.preparer.atlas
        return {
            "cases": cases,
            "surveyed": self._surveyed,
            "atlas": atlas and {"cases": atlas.case_count, "key": self._basis},
            "learning": self._learning,
        }

    def start_learning(self) -> None:
        """Learn an atlas from the confirmed cases, and then rate the unseen ones by it."""
        with self._starting:
            if not (files := self.store.confirmed_files()):
                raise InputError("no case is confirmed yet, so there is nothing to learn from.")
            if "stage" not in self._learning and not self._closed:
                self._learning = {"stage": Stage("Starting", 0, 1)._asdict()}
                reading = io.Reading(spacing=self.preparer.reading.spacing, names=self.store.table.named)
                work = partial(learn, files, reading, self.store.table.value_of("ignore"))
                self._learner = Background(work, self._learned, self._end_learning)

    def _learned(self, sent: Stage | Atlas) -> None:
        if isinstance(sent, Stage):
            self._learning = {"stage": sent._asdict()}
            return
        try:
            self.store.save_atlas(sent, self._given)
            with self._starting:
                if self._survey:
                    self._survey.stop()
                self._use(self.store.atlas_file)
                self.start_survey()
        except (InputError, OSError) as error:
            self._learning = {"failure": str(error)}

    def _end_learning(self, failure: str | None) -> None:
        failure = failure or self._learning.get("failure")
        self._learning = {"failure": failure} if failure else {}

    def stop_learning(self) -> None:
        """Keep the atlas that is in use."""
        if self._learner:
            self._learner.stop()
        self._learning = {}

    def close(self) -> None:
        """End all work in the background."""
        self._closed = True
        self.stop_learning()
        if self._survey:
            self._survey.stop()
            self._remember()


def _digest(file: Path) -> str:
    with io.blaming(file):
        return hashlib.sha256(file.read_bytes()).hexdigest()
