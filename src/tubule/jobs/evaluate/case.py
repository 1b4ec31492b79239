"""Read one case and score each method's prediction of it. This is what a thread or a Dask worker runs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from tubule import io
from tubule.checks import name_key
from tubule.errors import InputError
from tubule.execution.memory import reserve
from tubule.foreground import Foreground
from tubule.geometry import onto_grid, warn_if_pixels
from tubule.geometry.grids import holds
from tubule.io.text_input import read_text
from tubule.jobs.evaluate.pairing import CaseFiles
from tubule.metrics import PROTOCOLS, CaseScores, Protocol
from tubule.metrics.faults import TOO_DENSE, FaultFinder
from tubule.metrics.scored_part import ScoredPart, matched, own_grid
from tubule.metrics.scoring import ERASED_WARNING, CaseScorer
from tubule.selection import Selection
from tubule.skeleton import Skeleton
from tubule.volume import Grid, Volume
from tubule.wording import some_of

# Peak bytes for each foreground voxel of a pair, with some room.
_BYTES_TO_SCORE, _BYTES_FOR_FINDINGS = 120, 300
_OUTSIDE = "The prediction reaches past the truth's grid, where the truth counts as background"


@dataclass(frozen=True)
class ScoringOptions:
    """How to read and score every case. See `evaluate_files` for the fields."""

    protocol: Protocol = PROTOCOLS["default"]
    reading: io.Reading = field(default_factory=io.Reading)
    ignore: int | None = None
    classes: Selection = field(default_factory=Selection)
    findings: bool = False
    min_length: float | None = None


@dataclass(frozen=True)
class ScoredCase:
    """Each method's scores and class names. A prediction with an error was scored as an empty map."""

    scores: dict[str, CaseScores]
    names: dict[str, dict[int, str]]
    errors: dict[str, str]
    grid: Grid
    skeleton: Skeleton | None


def score_case(case: CaseFiles, settings: ScoringOptions, threads: int) -> ScoredCase:
    """Score every method. Only a fault in the truth's own files raises."""
    part, own, predictions, errors = _read(case, settings)
    unnamed = replace(settings.reading, names=None)
    tree = {
        name: part.of_tree(unnamed.labels(path), (path, case.truth))
        for name, path in (("skeleton", case.skeleton), ("branches", case.branches))
        if path
    }
    scorer = CaseScorer(part.truth, settings.protocol, tree, case.edges and _read_edges(case.edges))
    finder = FaultFinder(part.truth, own, min_length=settings.min_length, threads=threads)
    cost = _BYTES_FOR_FINDINGS if settings.findings else _BYTES_TO_SCORE
    scores, names = {}, {}
    for method, whole in predictions.items():
        with reserve(cost * (part.truth.foreground.count + whole.foreground.count)):
            prediction = part.of(whole)
            scored = scorer.score(prediction.foreground, threads)
            faults = finder.find(prediction.foreground) if settings.findings else None
        notes = {
            _OUTSIDE: whole.grid.shape != own.shape and not holds(own, prediction),
            ERASED_WARNING: scored.erased,
            TOO_DENSE: faults and faults.counts is None,
        }
        scores[method] = CaseScores.of(scored, faults, [note for note, applies in notes.items() if applies])
        names[method] = prediction.names | part.truth.names
    return ScoredCase(
        scores,
        names,
        errors,
        replace(own, header=None),
        _bare(finder.skeleton) if settings.findings else None,
    )


def common_unit(scored: Mapping[str, ScoredCase], settings: ScoringOptions) -> str:
    """Return the unit of all cases' lengths. Millimetres and pixels have no mean, so a mix is refused."""
    in_mm = [name for name, case in scored.items() if case.grid.has_spacing]
    in_pixels = [name for name, case in scored.items() if not case.grid.has_spacing]
    if in_mm and in_pixels and (settings.protocol.has_distances or settings.findings):
        raise InputError(
            f"some cases are measured in mm ({some_of(in_mm, 3)}), but others have no spacing and are in "
            f"pixels ({some_of(in_pixels)}), so their distances cannot be pooled. Give --spacing for those, "
            "score them apart, or leave out all lengths with --metrics dice,cldice --no-findings."
        )
    if not in_mm:
        warn_if_pixels(case.grid for case in scored.values())
    return "pixels" if in_pixels else "mm"


def _bare(skeleton: Skeleton) -> Skeleton:
    """Drop what a skeleton holds besides its graph, so that those of many cases fit in memory."""
    grid = replace(skeleton.grid, header=None)
    return replace(skeleton, grid=grid, lumen=skeleton.to_foreground())


def read_compared(case: CaseFiles, settings: ScoringOptions) -> tuple[Volume, dict[str, Foreground]]:
    """Return the truth and each method's prediction, as they were scored."""
    part, _, predictions, _ = _read(case, settings)
    return part.truth, {method: part.of(volume).foreground for method, volume in predictions.items()}


def _read(
    case: CaseFiles, settings: ScoringOptions
) -> tuple[ScoredPart, Grid, dict[str, Volume], dict[str, str]]:
    """Return the part to score, the truth's own grid, all predictions on one grid, and their errors."""
    truth = settings.reading.labels(case.truth)
    stored, read, errors = truth.grid, {}, {}
    for method, path in case.predictions.items():
        try:
            if path:
                truth, read[method] = _read_prediction(path, truth, case.truth, settings)
        except InputError as fault:
            errors[method] = str(fault)
    predictions = dict.fromkeys(case.predictions, Volume(truth.foreground.relabelled(0), truth.grid))
    predictions |= {method: onto_grid(volume, truth.grid) for method, volume in read.items()}
    own = own_grid(stored, truth.grid)
    part = ScoredPart(
        truth,
        own,
        ignore=settings.ignore,
        classes=settings.classes,
        box=_read_box(case.box) if case.box else None,
        binary=settings.protocol.classes == "binary",
    )
    return part, own, predictions, errors


def _read_prediction(
    path: Path, truth: Volume, source: Path, settings: ScoringOptions
) -> tuple[Volume, Volume]:
    reading = settings.reading
    # A folder of masks has no class values of its own, so the truth's names number it.
    read = (replace(reading, names=truth.names) if path.is_dir() else reading).labels(path)
    if path.is_dir() != source.is_dir() and settings.protocol.classes != "binary":
        _check_named(*((path, source, truth) if path.is_dir() else (source, path, read)))
    return matched(truth, read, resample=reading.resample, sources=(source, path))


def _check_named(folder: Path, file: Path, labels: Volume) -> None:
    """Refuse to guess which mask of a folder is which class of a file."""
    masks = io.list_cases(folder)
    if len(masks) > 1 and not set(map(name_key, masks)) & set(map(name_key, labels.names.values())):
        raise InputError(
            f"{folder} has one mask per structure, but no class of {file} bears any of their names. "
            "Give --names with the value of each structure, or --binary to score them as one."
        )


def _read_edges(path: Path) -> np.ndarray:
    with io.blaming(path):
        return np.lib.format.open_memmap(path, "r").copy()


def _read_box(path: Path) -> list[tuple[int, int]]:
    """Read TopCoW's region of interest, whose lines give its size and its location in voxels."""
    text = read_text(path)
    lines = [
        re.search(rf"^{key} \(Voxels\):((?:[ \t]+\d{{1,9}})+)\s*$", text, re.M)
        for key in ("Size", "Location")
    ]
    sizes, starts = (list(map(int, line[1].split())) if line else [] for line in lines)
    if not sizes or len(sizes) != len(starts):
        raise InputError(
            f"{path}: a box needs the lines 'Size (Voxels): X Y Z' and 'Location (Voxels): X Y Z'."
        )
    return [(start, start + size) for start, size in zip(starts, sizes, strict=True)]
