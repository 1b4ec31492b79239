"""A case in memory: its editor and its log, which are kept in step."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tubule._kernels.lazy import lazy
from tubule.errors import InputError, check_choice
from tubule.findings.differences import Patch, labels_from_text, labels_to_text
from tubule.foreground import Foreground
from tubule.jobs.review.case_log import CaseLog, now
from tubule.jobs.review.class_table import ClassTable
from tubule.jobs.review.preparing import Start
from tubule.refining import UNNAMED
from tubule.reviewing import Editor, Step
from tubule.reviewing.hints import Change, changes_by_refining, loose_ends
from tubule.volume import Volume
from tubule.wording import class_name, some_of

ACTIONS = ("rename", "remove", "move_border", "swap_sides", "take_back", "undo", "redo", "confirm", "reopen")
_BY_ONE_POINT: dict[str, Callable[[Editor, Any], np.ndarray]] = {
    "branch": Editor.branch,
    "stretch": Editor.stretch,
    "class": Editor.same_name,
    "beyond": Editor.beyond,
    "subtree": Editor.subtree,
    "before": partial(Editor.beyond, backwards=True),
}
MODES = (*_BY_ONE_POINT, "between", "change")
_VERBS = {
    "move_border": "Moved a border: ",
    "take_back": "Took back: ",
    "other_program": "In another program: ",
}

Request = Mapping[str, Any]


class OpenCase:
    """The state that a `log` describes. `prepared` is what the input gives today, for its grid and its atlas.

    `outside` holds the labels of a confirmed file. If another program has changed those, that is one more step.
    """

    def __init__(
        self, log: CaseLog, prepared: Start, table: ClassTable, outside: Foreground | None = None
    ) -> None:
        self.log, self.table, self.likeliest = log, table, prepared.likeliest
        grid = prepared.volume.grid
        start = labels_from_text(log.start, grid.shape)
        unrefined = labels_from_text(log.unrefined, grid.shape) if log.unrefined else None
        steps = [
            Step(entry["action"], Patch.from_text(entry["patch"], grid.shape))
            for entry in (*log.corrections, *reversed(log.undone))
        ]
        volume = Volume(start, grid, table.named)
        self.editor = Editor(volume, unrefined=unrefined, steps=steps)
        for _ in log.undone:
            self.editor.undo()
        patch = outside and Patch.between(self.editor.volume.foreground, outside)
        if outside and patch and (patch.old.count or patch.new.count):
            step = Step("other_program", patch)
            self.editor = Editor(volume, unrefined=unrefined, steps=[*self.editor.steps, step])
            corrections = [*log.corrections, self._entry(step, None)]
            self.log = replace(log, corrections=corrections, undone=[], classes=outside.classes.tolist())
        self.first_labels = np.zeros_like(self.editor.labels)
        self.first_labels[self.editor.support.locate(start.voxels)] = start.labels

    @staticmethod
    def first_log(prepared: Start, **identity: Any) -> CaseLog:
        """Return the log of a case that nobody has worked on."""
        return CaseLog(
            **identity,
            expected_dice=prepared.expected_dice,
            note=prepared.note,
            doubts=prepared.doubts,
            start=labels_to_text(prepared.volume.foreground),
            unrefined=labels_to_text(prepared.unrefined) if prepared.unrefined else None,
        )

    @property
    def revision(self) -> str:
        """What a request must quote, to show that its sender saw the case as it is."""
        log = self.log
        history = (entry["patch"] for entry in (*log.corrections, *log.undone))
        parts = [log.start, log.unrefined, len(log.corrections), log.confirmed, *history]
        return hashlib.sha256(" ".join(map(str, parts)).encode()).hexdigest()[:16]

    @lazy
    def changes(self) -> list[Change]:
        """What refining changed."""
        return changes_by_refining(self.editor, self.first_labels)

    def doubts(self) -> list[dict[str, Any]]:
        """Return the atlas's doubts, which are `settled` once the place has another class; else the loose ends."""
        editor, found = self.editor, []
        for doubt in self.log.doubts:
            if (number := editor.support.locate(np.array([doubt["voxel"]]))[0]) >= 0:
                found.append(doubt | {"settled": bool(editor.labels[number] != self.first_labels[number])})
        if found or self.log.expected_dice is not None:
            return found
        unnamed = self.table.value_of(UNNAMED)
        for number in loose_ends(editor, unnamed):
            label = int(editor.labels[number])
            reason = None if label == unnamed else "apart from the rest"
            place = {"voxel": editor.voxels[number].tolist(), "label": label, "reason": reason}
            found.append(place | {"other_label": None, "confidence": None, "settled": False})
        return found

    def select(self, request: Request) -> np.ndarray:
        """Return the selection that the page describes."""
        editor, mode = self.editor, request["mode"]
        check_choice("mode", mode, MODES)
        if mode == "change":
            check_choice("change", request["change"], range(len(self.changes)))
            selection = np.zeros(len(editor.labels), bool)
            selection[self.changes[request["change"]].numbers] = True
            return selection
        point = request["point"]
        if mode == "between":
            selection = editor.between(point, request["end"])
        else:
            selection = _BY_ONE_POINT[mode](editor, point)
        return selection & editor.same_name(point) if request.get("one_name") else selection

    def apply(self, request: Request) -> None:
        """Carry out an action of the page. If that raises `InputError`, nothing has changed."""
        editor = self.editor
        action = request["action"]
        log = self.log
        check_choice("action", action, ACTIONS)
        editor.names, corrections, undone = self.table.named, log.corrections, log.undone
        if action == "undo":
            editor.undo()
            corrections, undone = corrections[:-1], [*undone, corrections[-1]]
        elif action == "redo":
            editor.redo()
            corrections = [*corrections, undone[-1]]
            undone = undone[:-1]
        elif action not in ("confirm", "reopen"):
            chosen = request.get("selection")
            self._correct(action, chosen, request)
            corrections = [*corrections, self._entry(editor.steps[-1], chosen and chosen.get("point"))]
            undone = []
        self.log = replace(
            log,
            corrections=corrections,
            undone=undone,
            classes=editor.volume.foreground.classes.tolist(),
            confirmed=now() if action == "confirm" else None,
        )

    def _correct(self, action: str, chosen: Request | None, request: Request) -> None:
        editor = self.editor
        if action == "swap_sides":
            editor.swap_sides(self.select(chosen) if chosen else None)
        elif not chosen:
            raise InputError("nothing is selected.")
        elif action == "move_border":
            editor.move_border(chosen["point"], self._class_of(request) if "class" in request else None)
        elif action == "rename":
            editor.rename(self.select(chosen), self._class_of(request))
        elif action == "remove":
            editor.remove(self.select(chosen))
        else:
            editor.take_back(self.select(chosen))

    def _class_of(self, request: Request) -> int:
        """The page numbers the table's classes from 1, since a large value would not survive in JavaScript."""
        if "name" in request:
            return self.table.add(str(request["name"]))
        values = list(self.table.names)
        check_choice("class", request["class"], range(1, len(values) + 1))
        return values[request["class"] - 1]

    def _entry(self, step: Step, point: Any) -> dict[str, Any]:
        old, new = (side.classes.tolist() for side in step.patch)
        was, became = (some_of([class_name(one, self.table.names) for one in side], 3) for side in (old, new))
        if step.action == "swap_sides":
            text = f"Swapped sides of {was}"
        else:
            change = (
                f"{was} to {became}" if old and new else f"removed {was}" if old else f"restored {became}"
            )
            text = _VERBS.get(step.action, "Renamed " if new else "") + change
        return {
            "time": now(),
            "action": step.action,
            "text": text[0].upper() + text[1:],
            "point": point,
            "voxels": max(side.count for side in step.patch),
            "from": old,
            "to": new,
            "patch": step.patch.to_text(),
        }
