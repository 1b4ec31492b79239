"""Pool the validation cases of several folds into one table and report."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tubule.integrations.nnunet.folds import FoldFolder
from tubule.io import Claim, ending_of, write_labels
from tubule.jobs.evaluate.files import REPORT, evaluation_files, write_evaluation
from tubule.jobs.plan.request import Request
from tubule.jobs.train.examples import Examples, Material
from tubule.jobs.train.fine_tuning import UNKNOWN_CASES, left_out_text
from tubule.jobs.train.fold_atlas import lessons_and_trials, tried
from tubule.jobs.train.run_folder import claiming_results
from tubule.jobs.train.scorer import ALONE, REFINED, Scorer
from tubule.jobs.train.seen import Recogniser
from tubule.metrics import Evaluation
from tubule.refining import Atlas, Refined, refine
from tubule.refining.storage import changes_path, doubts_path, write_changes
from tubule.report import Section, Table, Text, write_report
from tubule.wording import counted

FOLDER = "cross-validation"

_STAND_INS = 3
"""Training cases that choose the steps for a fold that validates on one case or group alone."""

log = logging.getLogger("tubule")


def cross_validate(
    folds: Sequence[FoldFolder],
    material: Material,
    recogniser: Recogniser,
    request: Request,
    out: Path,
    *,
    refine: bool,
) -> Evaluation | None:
    """Score each case by the finished fold that held it out, and write into `out`.

    A case that a pretrained model has seen is left out. Returns None before two folds, or if no case is left.
    """
    done = [
        Examples(fold, material, request.hardware, request.progress)
        for fold in folds
        if fold.fold != "all" and fold.finished and fold.summary.exists()
    ]
    if len(done) < 2:
        return None
    if refine and (lacking := [str(one.fold.fold) for one in done if not one.fold.atlas.exists()]):
        log.warning(f"The pooled table is without refining until you train --fold {','.join(lacking)} again.")
        refine = False
    log.info(f"Pooling the validation cases of {counted(len(done), 'fold')}.")
    held_out, cautions = _held_out(done, recogniser)
    for caution in cautions:
        log.warning(caution)
    alone = {material.names[case]: fold.file(case) for fold, cases in held_out for case in cases}
    if not alone:
        log.warning("No case is left to pool.")
        return None
    refined = {name: out / "refined" / f"{name}{ending_of(path)}" for name, path in alone.items()}
    labels = [file for path in refined.values() for file in (path, changes_path(path), doubts_path(path))]
    outputs = [*evaluation_files(out, [REFINED, ALONE], alone), out / REPORT, *(labels if refine else ())]
    with claiming_results(out.parent, outputs, job="cross-validation", overwrite=request.overwrite) as claim:
        changes: dict[str, Any] = {}
        for examples, cases in held_out:
            for case in cases:
                if not examples.file(case).exists():
                    examples.read(case)
            if refine:
                changes |= _write_refined(examples, cases, refined, claim)
        methods = {REFINED: refined, ALONE: alone} if refine else {ALONE: alone}
        scorer = Scorer(material.dataset, request, methods)
        pooled = scorer.score()
        sections = [*scorer.sections(pooled, changes), _folds_section(held_out)]
        if cautions:
            sections.insert(0, Section("Warning", list(map(Text, cautions))))
        title = f"Tubule cross-validation on {request.source.path.resolve().name}"
        with claim.writing(sweep=True):
            write_evaluation(pooled, out)
            write_report(out / REPORT, title, sections)
        if not refine:
            claim.remove(labels)
    return pooled


def _held_out(
    folds: Sequence[Examples], recogniser: Recogniser
) -> tuple[list[tuple[Examples, list[str]]], list[str]]:
    """Return each fold with the cases that it scores, and what a reader must know of its pretrained model."""
    held_out = []
    taken = set[str]()
    known = []
    is_complete = True
    for examples in folds:
        names = {
            case: examples.material.names[case] for case in examples.split["validation"] if case not in taken
        }
        taken.update(names)
        seen = recogniser.before(examples.fold)
        known += recogniser.among(names.values(), seen)
        is_complete = is_complete and seen.is_complete
        held_out.append((examples, [case for case, name in names.items() if name not in known]))
    cautions = [left_out_text(known)] if known else []
    return held_out, cautions if is_complete else [*cautions, UNKNOWN_CASES]


def _write_refined(
    examples: Examples, cases: Sequence[str], files: Mapping[str, Path], claim: Claim
) -> dict[str, Any]:
    """Refine a fold's cases into their `files`, and return what changed in each."""
    changes = {}
    for case, result in _refined_apart(examples, cases):
        name = examples.material.names[case]
        with claim.writing():
            write_labels(files[name], result.foreground, like=result.grid, names=result.names)
            write_changes(files[name], result)
        changes[name] = result.to_json()
    return changes


def _folds_section(held_out: Sequence[tuple[Examples, list[str]]]) -> Section:
    rows = [
        [str(examples.fold.fold), ", ".join(examples.material.names[case] for case in cases)]
        for examples, cases in held_out
    ]
    how = Text(
        "Each case was predicted by the fold that did not train on it. The atlas that refined it neither "
        "learned from it nor chose its steps on it."
    )
    return Section("Folds", [how, Table(["Fold", "Its validation cases"], rows, text_columns=2)])


def _refined_apart(examples: Examples, cases: Sequence[str]) -> Iterator[tuple[str, Refined]]:
    """Refine each half of a fold's validation cases with the steps that help on the other half."""
    material = examples.material
    atlas = Atlas.load(examples.fold.atlas)
    leader = {name: group[0] for group in material.groups for name in group}
    groups: dict[str, list[str]] = {}
    for case in cases:
        groups.setdefault(leader.get(material.names[case], material.names[case]), []).append(case)
    halves = [[case for group in list(groups.values())[start::2] for case in group] for start in (0, 1)]
    for own, others in (halves, halves[::-1]):
        if own:
            judges = others or lessons_and_trials(examples)[0][:_STAND_INS]
            chosen = tried(atlas, examples, judges)
            for case, example in zip(own, map(examples.read, own), strict=True):
                assert example.labels is not None
                yield case, refine(example.labels, chosen, probabilities=example.probabilities, warn=False)
