"""`tubule run`: train, predict the test cases, score them and report."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tubule import io, report
from tubule.integrations.nnunet.folds import FoldFolder
from tubule.integrations.nnunet.records import RUN_RECORD, read_record
from tubule.integrations.nnunet.settings import Settings
from tubule.io.atomic import PathLike
from tubule.jobs.evaluate.files import REPORT, evaluation_files, write_evaluation
from tubule.jobs.plan.choice import Plan
from tubule.jobs.plan.request import Request
from tubule.jobs.predict.case import Delivery, ScanFiles
from tubule.jobs.predict.many import Predictions, deliver
from tubule.jobs.predict.predictor import Predictor
from tubule.jobs.source import Source
from tubule.jobs.train import CONFIGURATION, train_in_workspace
from tubule.jobs.train.fine_tuning import ALL_KNOWN, UNKNOWN_CASES, left_out_text
from tubule.jobs.train.run_folder import claiming_results
from tubule.jobs.train.scorer import ALONE, REFINED, Scorer
from tubule.jobs.train.validation import learned_nothing
from tubule.jobs.train.workspace import Workspace
from tubule.metrics import Evaluation

log = logging.getLogger("tubule")


@dataclass(frozen=True, eq=False)
class Run(Mapping[str, Any]):
    """A finished run. As a mapping, it is the content of its scores.json.

    Attributes
    ----------
    out, model : Path
        The run's folder and the model's. `tubule.predict` takes either.
    scores : Evaluation
        Those of the test cases: of the delivered predictions, and beside them of the network alone.
    predictions : dict of str to Path
        The delivered label file of each test case.
    warning : str or None
        What to do, if the model has learned nothing.
    """

    out: Path
    model: Path
    scores: Evaluation
    predictions: dict[str, Path]
    warning: str | None

    @property
    def summary(self) -> Mapping[str, float]:
        """The mean scores of the delivered predictions."""
        return self.scores.summary

    @property
    def report(self) -> Path:
        """The page with the scores, the view, the plan and the curves."""
        return self.out / REPORT

    @cached_property
    def _stored(self) -> dict[str, Any]:
        return self.scores.to_json()

    def __getitem__(self, key: str) -> Any:
        return self._stored[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._stored)

    def __len__(self) -> int:
        return len(self._stored)

    def __fspath__(self) -> str:
        return str(self.out)


def run(
    dataset: Source | PathLike,
    out: PathLike | Settings,
    settings: Settings | PathLike | None = None,
    **options: Any,
) -> Run:
    """Check, split, plan, train, predict, refine and score in `out`, or do what is left of that.

    Parameters
    ----------
    dataset : path or Source
        An nnU-Net raw folder, or one with `images/` and `labels/`.
    out : path
        A new folder, or a run to continue.
    settings : Settings, optional
        It may also stand before `out`.
    **options
        The command's options, such as `quick=True`, `loss="cal"`, `groups="patients.csv"`, `device="cpu"` or
        `refine=False`: any field of `Settings`, `Source` or `Hardware`, and `configuration`,
        `overwrite` and `progress`.
    """
    if isinstance(out, Settings):
        return run(dataset, settings, out, **options)  # type: ignore[arg-type]
    request, out = Request.of(dataset, options | {"settings": settings}), Path(out)
    workspace = Workspace.create(request, out, needs_test=True)
    plan = train_in_workspace(workspace, [0])
    outputs = evaluation_files(out, [REFINED, ALONE], workspace.split.test)
    with claiming_results(out, [*outputs, out / REPORT], job="run", overwrite=request.overwrite) as claim:
        return _test_and_report(workspace, plan, claim)


def _test_and_report(workspace: Workspace, plan: Plan, claim: io.Claim) -> Run:
    out, request, fold = workspace.out, workspace.request, workspace.project.fold(CONFIGURATION, 0)
    made = predict_test_cases(workspace, CONFIGURATION, out / "predictions", out / "network")
    methods = {REFINED: made.files, ALONE: made.unrefined} if made.changes else {ALONE: made.files}
    scored, cautions = _fit_to_score(workspace, fold)
    methods = {method: {case: files[case] for case in scored} for method, files in methods.items()}
    scorer = Scorer(workspace.dataset, request, methods)
    scores = scorer.score()
    answer, view, details = scorer.sections(scores, made.changes)
    if not workspace.refine and request.refine is None:
        log.info("This run is from before Tubule could refine. To refine its predictions, add --refine.")
    warning = learned_nothing(fold, scores.summary["dice"])
    warnings = [report.Text(text) for text in (warning, *cautions) if text]
    sections = [
        *([report.Section("Warning", warnings)] if warnings else []),
        answer,
        view,
        report.plan_section(plan),
        report.training_section(read_record(fold.record)),
        details,
        report.record_section(read_record(out / RUN_RECORD)),
    ]
    with claim.writing(sweep=True):
        write_evaluation(scores, out)
        report.write_report(out / REPORT, f"Tubule run on {request.source.path.resolve().name}", sections)
    return Run(out, fold.model, scores, made.files, warning)


def _fit_to_score(workspace: Workspace, fold: FoldFolder) -> tuple[list[str], list[str]]:
    """Return the test cases that no pretrained model has seen, and what a reader must know of the others."""
    recogniser, test = workspace.recogniser, workspace.split.test
    seen = recogniser.before(fold)
    known = recogniser.among(test, seen)
    if len(known) == len(test):
        scored, cautions = list(test), [ALL_KNOWN]
    else:
        scored = [case for case in test if case not in known]
        cautions = [left_out_text(known)] if known else []
    for caution in cautions:
        log.warning(caution)
    return scored, cautions if seen.is_complete else [*cautions, UNKNOWN_CASES]


def predict_test_cases(
    workspace: Workspace, name: str, folder: Path, unrefined: Path | None = None
) -> Predictions:
    """Predict with a configuration's fold 0 into `folder`. If they are refined, `unrefined` gets its own."""
    dataset, request, spacing = workspace.dataset, workspace.request, workspace.request.source.spacing
    hardware, progress = request.hardware, request.progress
    predictor = Predictor(
        workspace.project.model_folder(name),
        folds=[0],
        refine=workspace.refine,
        force=True,
        hardware=hardware,
    )
    cases = [ScanFiles.into(folder, case, dataset.cases[case].images) for case in workspace.split.test]
    delivery = Delivery(
        predictor.origin(),
        spacing=None if spacing is None else list(map(float, spacing)),
        unrefined=unrefined,
        read=lambda case: dataset.read(case)[0],
        refresh=True,
    )
    with claiming_results(
        workspace.out, delivery.outputs(cases), job="predict", overwrite=request.overwrite, check_first=False
    ) as claim:
        work = partial(delivery.predict, predictor, claim, progress=progress)
        made = deliver(work, cases, delivery, predictor, hardware=hardware, progress=progress)
    made.require_all()
    return made
