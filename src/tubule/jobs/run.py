"""`tubule run`: train, predict the test cases, score them and report."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tubule import io, report
from tubule.execution.stages import Hardware, Progress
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
class Run:
    """A finished run.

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

    def __fspath__(self) -> str:
        return str(self.out)


def run(
    dataset: Source | PathLike,
    out: PathLike,
    settings: Settings | None = None,
    *,
    quick: bool | None = None,
    medium: bool | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    rule: str | None = None,
    patch: Sequence[int] | None = None,
    loss: str | None = None,
    skeleton: str | None = None,
    focus: bool | None = None,
    mirror: str | None = None,
    mirror_axis: int | None = None,
    pretrained: PathLike | None = None,
    configuration: str | None = None,
    refine: bool | None = None,
    test: PathLike | None = None,
    split: str | None = None,
    groups: PathLike | None = None,
    channels: Sequence[str] | None = None,
    spacing: Sequence[float] | None = None,
    names: Mapping[int, str] | PathLike | None = None,
    priority: Sequence[str] | None = None,
    resample: bool | None = None,
    device: str | None = None,
    gpus: int | None = None,
    threads: int | None = None,
    hardware: Hardware | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Check, split, plan, train, predict, refine and score in `out`, or do what is left of that.

    A parameter that is None takes its default: in a run that is continued, the one that it began with.
    On macOS and Windows, a script must make this call under `if __name__ == "__main__":`.

    Parameters
    ----------
    dataset : path or Source
        An nnU-Net raw folder, or one with `images/` and `labels/`.
    out : path
        A new folder, or a run to continue.
    settings : Settings, optional
        The parameters from `quick` to `pretrained` as one object. Those given beside it win.
    quick : bool, optional
        Train a small network, for minutes on a CPU. By default it is nnU-Net's own, for hours on a GPU.
    medium : bool, optional
        Train a network that sees more of the anatomy than a quick one, for about an hour on a CPU.
    epochs, steps : int, optional
        Epochs, and steps in each. By default nnU-Net's 1000 and 250, or those of `quick` or `medium`.
    seed : int, default 0
        Seeds the split and the training.
    rule : {"fdps", "paper", "control", "context", "unchanged"}, default "fdps"
        How the patch's shape is chosen. "fdps" goes by the fractal dimension of the labels along each axis.
    patch : sequence of int, optional
        The patch that the rule starts from, in voxels along the axes as a plan prints them.
    loss : {"skeleton-recall", "cbdice", "cal", "cldice", "dice-ce"}, default "skeleton-recall"
        What is added to nnU-Net's Dice and cross-entropy. "dice-ce" adds nothing.
    skeleton : {"mpc", "paper", "paper-airway", "lee", "reference"}, default "mpc"
        The centrelines that the loss weighs: Tubule's own, those published for aortas or for airways,
        Lee's thinning, or what the loss's authors compute on each patch.
    focus : bool, default True
        With `quick` or `medium`, spend the few steps on the vessels and on background that looks like them.
    mirror : str, optional
        Flip left and right, and swap paired classes: "auto" pairs them by name, "L-ICA:R-ICA,5:7" gives the
        pairs, and "unpaired" swaps none. By default nothing is flipped.
    mirror_axis : int, optional
        The array axis from left to right, for files whose header does not tell.
    pretrained : path, optional
        A run, an nnU-Net model or a checkpoint, whose weights the training starts from.
    configuration : {"3d_fullres", "3d_lowres", "2d"}, optional
        The nnU-Net configuration to build on. By default "3d_fullres", or "2d" for pictures.
    refine : bool, default True
        Learn an atlas of the anatomy, and refine the network's labels with it.
    test : path, optional
        A fixed test set, laid out like `dataset`.
    split : str, default "6:1:3"
        The shares of training, validation and test cases, or a file that lists them.
    groups : path, optional
        A table of cases and their groups, such as patients. A group is never split.
    channels : sequence of str, optional
        What the images' channels are; "CT" gets nnU-Net's CT normalisation. By default from dataset.json.
    spacing : sequence of float, optional
        Voxel size in mm along each array axis, for files that have none.
    names : mapping of int to str, or path, optional
        The class names, or a file that lists them.
    priority : sequence of str, optional
        Where the masks of structures overlap, the one named first wins. By default an overlap is refused.
    resample : bool, default False
        Move labels that lie on another grid than their image, by nearest neighbour.
    device : {"cuda", "mps", "cpu"}, optional
        By default the first of these that the machine has.
    gpus : int, default 1
        Train on so many CUDA devices.
    threads : int, optional
        By default one for each usable core.
    hardware : Hardware, optional
        `device`, `gpus` and `threads` as one object.
    overwrite : bool
        Replace results in `out` that you have changed. A finished training is never done again.
    progress : callable, optional
        Takes a stage's name and size, and returns a context manager that yields the function to count a step.

    Returns
    -------
    Run
        The scores of the test cases, and where the model, the predictions and the report are.
    """
    options = dict(locals())  # At this point, just the parameters.
    del options["dataset"], options["out"]
    request, out = Request.of(dataset, options), Path(out)
    workspace = Workspace.create(request, out, needs_test=True)
    plan = train_in_workspace(workspace, [0])
    outputs = evaluation_files(out, [REFINED, ALONE], workspace.split.test)
    with claiming_results(out, [*outputs, out / REPORT], job="run", overwrite=request.overwrite) as claim:
        return _test_and_report(workspace, plan, claim)


def _test_and_report(workspace: Workspace, plan: Plan, claim: io.Claim) -> Run:
    out = workspace.out
    request = workspace.request
    fold = workspace.project.fold(CONFIGURATION, 0)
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
