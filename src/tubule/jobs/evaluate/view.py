"""Read the cases that a report's viewer shows."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.execution.memory import reserve
from tubule.execution.threads import thread_count
from tubule.execution.workers import Workers
from tubule.foreground import Foreground
from tubule.geometry import Reorientation, reorientation_between
from tubule.jobs.evaluate.case import ScoringOptions, read_compared
from tubule.jobs.evaluate.pairing import CaseFiles
from tubule.metrics import Evaluation
from tubule.report import Section, Text, Viewer
from tubule.report.scenes import Layer, scene
from tubule.report.stage import is_flat
from tubule.volume import Grid, Image, Volume

Scenes = dict[str, dict[str, Any]]

MAX_CASES = 24
MAX_BYTES = 12_000_000
"""More cases would make the page slow to write, and too large for a mail."""

_BYTES_PER_VOXEL = 200  # At the peak, for each foreground voxel of the largest map, with some room.
_logger = logging.getLogger("tubule")


@dataclass(frozen=True)
class Shown:
    """A case's name and files. For each `refined` method: the method that it came from, and its changes."""

    name: str
    files: CaseFiles
    images: Sequence[Path] = ()
    refined: Mapping[str, tuple[str, Mapping[str, Any]]] = field(default_factory=dict)


def chosen_cases(evaluation: Evaluation) -> list[str]:
    """Pick the worst cases, and the median and the best to compare them with, in order of priority."""
    methods = evaluation.methods.values()
    scored = [case for case in evaluation.worst_cases() if any(own.cases[case].per_class for own in methods)]
    # A prediction that is absent scores worst of all, but has nothing to show.
    lost = set.intersection(*({*own.missing, *own.errors} for own in methods))
    cases = [case for case in scored if case not in lost] or scored
    landmarks = [cases[len(cases) // 2], cases[-1]] if cases else []
    return list(dict.fromkeys([*cases[:3], *landmarks, *cases]))[:MAX_CASES]


def read_scenes(
    cases: Sequence[Shown],
    settings: ScoringOptions,
    evaluation: Evaluation,
    *,
    threads: int | None = None,
    memory: float | None = None,
) -> Scenes:
    """Pack the cases in order until the page is full, and return them with the worst first."""
    scenes: Scenes = {}
    room, batch = MAX_BYTES, thread_count(threads)
    work = partial(_read_scene, settings=settings, evaluation=evaluation)
    for start in range(0, len(cases), batch):
        some = {case.name: case for case in cases[start : start + batch]}
        done, errors = Workers(threads, memory=memory).map("Drawing", work, some)
        for name, message in errors.items():
            _logger.warning("The report cannot show %s: %s", name, message)
        for name, packed in done.items():
            if (room := room - len(json.dumps(packed))) >= 0:
                scenes[name] = packed
        if room < 0:
            break
    return {name: scenes[name] for name in evaluation.worst_cases() if name in scenes}


def view_section(scenes: Scenes, note: str) -> Section:
    """Return the viewer under a note on its cases; nothing if there are none."""
    if any(one["image"] for one in scenes.values()):
        note += " This file holds their images, so share it as you would share those."
    return Section("View", [Text(note), Viewer(scenes)] if scenes else [])


def _read_scene(case: Shown, settings: ScoringOptions, evaluation: Evaluation) -> dict[str, Any]:
    truth, labels = read_compared(case.files, settings)
    image = _read_image(case.images, truth.grid) if case.images and is_flat(truth.grid) else None
    turn = Reorientation.to_lps(truth.grid)  # So that a picture looks the same however it is stored.
    methods = [method for method in evaluation.methods if method in labels]
    maps = [truth.foreground, *map(labels.__getitem__, methods)]
    classes = {value for own in evaluation.methods.values() for value in own.classes}
    if len(classes) == 1 and len({value for one in maps for value in one.classes.tolist()}) == 1:
        # Masks saved as 0/1 and as 0/255 are one class in the tables, and so get one colour.
        maps = [one.relabelled(*classes) for one in maps]
    with reserve(_BYTES_PER_VOXEL * max(one.count for one in maps)):
        layers = {
            method: _layer(turn.apply(own), evaluation, method, case.name)
            for method, own in zip(methods, maps[1:], strict=True)
        }
        for method, (before, record) in case.refined.items():
            layers[method] = replace(layers[method], before=before, refining=record)
        named = turn.apply(Volume(maps[0], truth.grid, evaluation.names))
        skeleton = evaluation.skeletons.get(case.name)
        return scene(named, layers, skeleton=skeleton, image=image and turn.apply(image))


def _layer(labels: Foreground, evaluation: Evaluation, method: str, name: str) -> Layer:
    case = evaluation.methods[method].cases[name]
    scores = (
        f"{evaluation.title(one)} {evaluation.text(case.summary[one], one)}" for one in evaluation.metrics
    )
    note = " ".join(f"{sentence}." for sentence in (", ".join(scores), *case.notes))
    return Layer(labels, note, list(map(vars, case.findings or ())), case.finding_counts)


def _read_image(files: Sequence[Path], grid: Grid) -> Image | None:
    """Return the image on the labels' grid. Without it, the labels are shown alone."""
    try:
        image = io.read_image(files)
    except InputError as error:
        _logger.warning("The report leaves out an image: %s", error)
        return None
    turn = reorientation_between(image.grid, grid)
    return replace(turn.apply(image), grid=grid) if turn else None
