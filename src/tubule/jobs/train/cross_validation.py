"""Pool the validation cases of several folds into one table and report."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from filelock import FileLock

from tubule.integrations.nnunet.folds import FoldFolder
from tubule.io import ending_of, write_labels
from tubule.jobs.evaluate.files import write_evaluation
from tubule.jobs.plan.request import Request
from tubule.jobs.train.examples import Examples, Material
from tubule.jobs.train.fold_atlas import lessons_and_trials, tried
from tubule.jobs.train.scorer import ALONE, REFINED, Scorer
from tubule.metrics import Evaluation
from tubule.refining import Atlas, Refined, refine
from tubule.refining.storage import write_changes
from tubule.report import Section, Table, Text, write_report
from tubule.wording import counted

FOLDER = "cross-validation"

_STAND_INS = 3
"""Training cases that choose the steps for a fold that validates on one case or group alone."""

log = logging.getLogger("tubule")


def cross_validate(
    folds: Sequence[FoldFolder], material: Material, request: Request, out: Path, *, refine: bool
) -> Evaluation | None:
    """Score each case by the finished fold that held it out, and write into `out`. None before two folds."""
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
    out.mkdir(parents=True, exist_ok=True)
    with FileLock(out / ".lock"):  # Folds that train side by side may end together.
        alone: dict[str, Path] = {}
        refined, changes, rows = {}, {}, []
        for examples in done:
            cases = [case for case in examples.split["validation"] if material.names[case] not in alone]
            for case in cases:
                if not examples.file(case).exists():
                    examples.read(case)
                alone[material.names[case]] = examples.file(case)
            for case, result in _refined_apart(examples, cases) if refine else ():
                name = material.names[case]
                refined[name] = out / "refined" / f"{name}{ending_of(alone[name])}"
                write_labels(refined[name], result.foreground, like=result.grid, names=result.names)
                write_changes(refined[name], result)
                changes[name] = result.to_json()
            rows.append([str(examples.fold.fold), ", ".join(material.names[case] for case in cases)])
        scorer = Scorer(
            material.dataset, request, {REFINED: refined, ALONE: alone} if refine else {ALONE: alone}
        )
        pooled = scorer.score()
        write_evaluation(pooled, out)
        how = Text(
            "Each case was predicted by the fold that did not train on it. The atlas that refined it neither "
            "learned from it nor chose its steps on it."
        )
        held = Section("Folds", [how, Table(["Fold", "Its validation cases"], rows, text_columns=2)])
        title = f"Tubule cross-validation on {request.source.path.resolve().name}"
        write_report(out / "report.html", title, [*scorer.sections(pooled, changes), held])
    return pooled


def _refined_apart(examples: Examples, cases: Sequence[str]) -> Iterator[tuple[str, Refined]]:
    """Refine each half of a fold's validation cases with the steps that help on the other half."""
    material, atlas = examples.material, Atlas.load(examples.fold.atlas)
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
