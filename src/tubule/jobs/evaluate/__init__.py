"""`tubule evaluate`: pair files by name, score them, and write the result."""

import hashlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import Progress, silent
from tubule.execution.workers import Workers
from tubule.io.atomic import PathLike
from tubule.io.names import declaration_near, read_declared
from tubule.jobs.evaluate.case import ScoringOptions, common_unit, score_case
from tubule.jobs.evaluate.files import REPORT, evaluation_files, is_folder, write_evaluation
from tubule.jobs.evaluate.pairing import CaseFiles, pair_files
from tubule.metrics import Evaluation, Protocol, choose_protocol, sentences
from tubule.metrics.cohort import summarise
from tubule.metrics.evaluation import Scope
from tubule.selection import Choice, Selection

__all__ = ["CaseFiles", "ScoringOptions", "evaluate_files", "score_methods"]


def evaluate_files(
    truth: PathLike,
    predictions: PathLike | Sequence[PathLike],
    out: PathLike | None = None,
    *,
    protocol: str | Protocol | None = None,
    reading: io.Reading | None = None,
    structures: bool = False,
    classes: Choice | None = None,
    ignore: int | None = None,
    only_predicted: bool = False,
    pool: bool = False,
    findings: bool | None = None,
    min_length: float | None = None,
    skeletons: PathLike | None = None,
    branches: PathLike | None = None,
    edges: PathLike | None = None,
    boxes: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    memory: float | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """Score one or several methods' predictions against the truth, as `tubule evaluate` does.

    Parameters
    ----------
    truth : path
        A label map, or a folder of them.
    predictions : path or sequence of path
        For each method, a label map or a folder whose files are named like the truths. An nnU-Net model's
        folder, or those of its folds, stand for one method that is scored on the pooled validation cases.
    out : path, optional
        A folder for the report, JSON, CSV tables and points; or one .json or .csv file.
    protocol : str or Protocol, optional
        A challenge's name, or what `tubule.metrics.choose_protocol` returns.
    reading : Reading, optional
        How to read the files. Names come from a dataset.json near the truth unless it has some.
    structures : bool
        Read each folder as one label map, with one mask per structure.
    classes : str or iterable, optional
        Score these classes or groups alone, such as `"aorta=1+2,rest"`.
    ignore : int, optional
        The truth's value for unlabelled voxels, or 0 for none. By default that of the dataset.json.
    only_predicted : bool
        Score only the cases that every method has predicted. Otherwise an absent prediction is a miss.
    pool : bool
        Score all folders as one method, on the cases that they have, as folds of one cross-validation.
    findings : bool, optional
        Locate the faults, as `find_faults` does. By default, if `out` is a folder.
    min_length : float, optional
        Leave out shorter branches, wrong stretches and specks, in mm. By default three voxels, but all specks.
    skeletons, branches, edges, boxes : path, optional
        What a challenge supplies beside its truths: a file, or a folder whose files are named like them.
    overwrite : bool
        Replace files in `out` that this same call did not write.
    threads, scheduler, memory
        Where the cases run: in so many threads that reserve so many GB, or at a Dask scheduler's address.
    progress : Progress, optional
        Told of each case that is scored. By default nothing is shown.

    Returns
    -------
    Evaluation
        Cases that failed are in its `errors`, and lose no other case its scores.

    Raises
    ------
    InputError
        If nothing could be scored, or if some cases are in mm and others in pixels.
    """
    truth, out = Path(truth), None if out is None else Path(out)
    paths = list(map(Path, [predictions] if isinstance(predictions, str | os.PathLike) else predictions))
    beside = {"skeleton": skeletons, "branches": branches, "edges": edges, "box": boxes}
    supplied = {field: Path(path) for field, path in beside.items() if path}
    sources = [truth, *paths, *supplied.values()]
    if not paths:
        raise InputError("no prediction is given. Name at least one file or folder.")
    if absent := [path for path in sources if not path.exists()]:
        raise InputError(f"{absent[0]} does not exist.")
    pairing = pair_files(
        truth, paths, supplied, structures=structures, only_predicted=only_predicted, pool=pool
    )
    cases, methods = pairing.cases, list(pairing.unpaired)
    report = out / REPORT if out and is_folder(out) else None
    reading, ignore, found = _with_declared(reading or io.Reading(), ignore, truth)
    if len(cases) > 1:
        reading = reading.for_cohort(truth, {name: case.truth for name, case in cases.items()})
    search = bool(report) if findings is None else findings
    settings = ScoringOptions(
        choose_protocol(protocol), reading, ignore, Selection.of(classes), search, min_length
    )

    outputs = evaluation_files(out, methods, cases) if out else []
    # The file of names counts among the inputs, since a job's name must not change when a study moves.
    choices = replace(settings, reading=replace(reading, names=None)), only_predicted, pool
    with io.claiming(
        [*outputs, report] if report else outputs,
        job=f"evaluate {hashlib.sha256(ascii(choices).encode()).hexdigest()[:16]}",
        inputs=[*sources, reading.names_file],
        cohort=cases,
        overwrite=overwrite,
    ) as claim:
        evaluation = score_methods(cases, settings, Workers(threads, scheduler, memory, progress))
        # With one pair, a file that cannot be used leaves nothing to report.
        if not evaluation.cases or (evaluation.errors and len(cases) == len(methods) == 1):
            raise InputError("\n".join(evaluation.errors))
        evaluation = replace(
            evaluation,
            methods={
                name: replace(own, unpaired=pairing.unpaired[name])
                for name, own in evaluation.methods.items()
            },
            scope=replace(evaluation.scope, found=found, left_out=pairing.left_out, folds=pairing.folds),
        )
        log_cautions(evaluation)
        with claim.writing(sweep=True):
            if out:
                write_evaluation(evaluation, out)
            if report:
                from tubule.jobs.evaluate.page import report_scores  # Plotting is slow to import.

                report_scores(report, evaluation, cases, settings, threads=threads, memory=memory)
    return evaluation


def _with_declared(
    reading: io.Reading, ignore: int | None, truth: Path
) -> tuple[io.Reading, int | None, dict[str, str]]:
    """Take the names and the ignore value that were not given from a dataset.json, and say which were."""
    if not (file := declaration_near(truth)):
        return reading, ignore or None, {}
    declared, found = read_declared(file), {}
    place = Path(os.path.relpath(file, truth if truth.is_dir() else truth.parent)).as_posix()
    if declared.names and not reading.names:
        reading = replace(reading, names=declared.names)
        found["names"] = place
    if declared.ignore and ignore is None:
        ignore, found["ignore"] = declared.ignore, place
    return reading, ignore or None, found


def score_methods(
    cases: Mapping[str, CaseFiles],
    settings: ScoringOptions,
    workers: Workers,
    *,
    delivered: str | None = None,
) -> Evaluation:
    """Score cases that are paired already. The methods are ranked, unless one of them is `delivered`."""
    work = partial(score_case, settings=settings, threads=workers.threads_within(cases))
    scored, errors = workers.map("Scoring", work, cases)
    failed = {name: _naming(cases[name].truth, message) for name, message in errors.items()}
    cohorts = {}
    for method in next((case.predictions for case in cases.values()), [""]):
        names = {value: name for one in scored.values() for value, name in one.names[method].items()}
        cohorts[method] = replace(
            summarise({name: one.scores[method] for name, one in scored.items()}, settings.protocol, names),
            missing=[name for name in scored if not cases[name].predictions[method]],
            errors=failed
            | {name: one.errors[method] for name, one in scored.items() if method in one.errors},
        )
    unit = common_unit(scored, settings)
    return replace(
        Evaluation.of(cohorts, settings.protocol, unit, delivered=delivered),
        scope=Scope(settings.ignore, list(settings.classes.items)),
        skeletons={name: one.skeleton for name, one in scored.items() if one.skeleton},
    )


def _naming(truth: Path, message: str) -> str:
    return message if truth.name in message else f"{truth}: {message}"


def log_cautions(evaluation: Evaluation) -> None:
    """Say which settings were found, and warn of what else shaped the scores."""
    for sentence in sentences.found_settings(evaluation):
        io.mention(sentence)
    for sentence in sentences.warnings(evaluation):
        logging.getLogger("tubule").warning("%s", sentence)
