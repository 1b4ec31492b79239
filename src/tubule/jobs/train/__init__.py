"""`tubule train`: train folds of one configuration, in the user's nnU-Net project or in a workspace."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tubule.errors import InputError, require
from tubule.execution.threads import thread_count
from tubule.integrations.nnunet.folds import Fold, FoldFolder
from tubule.integrations.nnunet.project import Project, environment, read_splits
from tubule.io.atomic import PathLike
from tubule.jobs.plan.addition import Addition, project_labels
from tubule.jobs.plan.choice import Plan
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source
from tubule.jobs.train.cross_validation import FOLDER, cross_validate
from tubule.jobs.train.examples import Examples, Material
from tubule.jobs.train.fine_tuning import check_pretrained, pretrained_checkpoint
from tubule.jobs.train.fold_atlas import learn_fold_atlas
from tubule.jobs.train.fold_network import announce, train_network
from tubule.jobs.train.seen import Recogniser
from tubule.jobs.train.validation import learned_nothing, validate
from tubule.jobs.train.workspace import Workspace
from tubule.metrics import Evaluation

CONFIGURATION = "tubule"
"""The name of the one configuration in the workspace of `run` and `train`."""

log = logging.getLogger("tubule")


@dataclass(frozen=True)
class TrainedModel:
    """A model's folder, which `tubule.predict` takes, and how its training went.

    Attributes
    ----------
    folder : Path
        The model's, with a folder for each fold.
    cross_validation : Evaluation or None
        The pooled scores of the validation cases, once several folds have finished.
    report : Path or None
        The page of those scores.
    warnings : list of str
        One for each fold that has learned nothing.
    """

    folder: Path
    cross_validation: Evaluation | None
    report: Path | None
    warnings: list[str]

    def __fspath__(self) -> str:
        return str(self.folder)


def train(
    dataset: Source | PathLike,
    out: PathLike | None = None,
    *,
    folds: Fold = 0,
    plans: str | None = None,
    name: str | None = None,
    **options: Any,
) -> TrainedModel:
    """Train some folds and learn their atlases, or continue wherever that stopped.

    Parameters
    ----------
    dataset : path or Source
        As in `tubule.run`, or the folder, name or number of an nnU-Net project.
    out : path, optional
        Where to prepare the data and train. Without it, the data set is a preprocessed nnU-Net project.
    folds : int or str
        A number, numbers such as "0,2", "each" for every fold in turn, or "all" for one model on all cases.
    plans, name : str, optional
        The plans of that project, and the name of the configuration to add to them.
    **options
        As in `tubule.run`.

    Returns
    -------
    TrainedModel
        The model's folder, and the pooled scores if several folds have finished.
    """
    require("nnunetv2")
    request = Request.of(dataset, options)
    if out is None:
        return _train_in_project(request, str(folds), plans, name)
    if plans or name:
        raise InputError("--plans and --name belong to an nnU-Net project, and cannot go with -o.")
    workspace = Workspace.create(request, Path(out))
    project = workspace.project
    chosen = project.folds(str(folds))
    train_in_workspace(workspace, chosen)
    material, recogniser = workspace.material, workspace.recogniser
    return _result(
        project, CONFIGURATION, chosen, material, recogniser, request, workspace.out, workspace.refine
    )


def train_in_workspace(workspace: Workspace, folds: list[Fold]) -> Plan:
    """Plan, preprocess, train and validate the workspace's configuration, and learn the folds' atlases."""
    from tubule.integrations.nnunet.devices import borrowed_torch

    project, request = workspace.project, workspace.request
    material, recogniser = workspace.material, workspace.recogniser
    with borrowed_torch(request.hardware.threads):
        plan = workspace.add(CONFIGURATION, workspace.settings)
        _log_plan(plan)
        if waiting := [fold for fold in folds if not project.fold(CONFIGURATION, fold).finished]:
            if not all(project.fold(CONFIGURATION, fold).begun for fold in waiting):
                held_out = [*workspace.split.test, *_validation_cases(project, waiting, material)]
                try:
                    check_pretrained(project, CONFIGURATION, held_out, recogniser)
                except InputError:
                    workspace.release()
                    raise
            announce(project, CONFIGURATION, waiting, request.hardware)
            workspace.preprocess(CONFIGURATION)
        for fold in folds:
            _train(project, CONFIGURATION, fold, material, recogniser, request, workspace.refine)
    return plan


def _train_in_project(request: Request, folds: str, plans: str | None, name: str | None) -> TrainedModel:
    project = Project.find(request.source.path, plans)
    if project is None:
        raise InputError(
            f"found no nnU-Net plans for {request.source.path}. Give -o OUT to prepare the data there, or "
            "point to a preprocessed project with nnUNet_preprocessed or --plans."
        )
    addition = Addition.choose(project, request, name)
    chosen = project.folds(folds)
    name, refine = addition.name, request.refine is not False
    project.description()  # Refuses regions before anyone is sent to preprocess them.
    _require_preprocessed(project, addition.parent)
    # nnU-Net validates with 8 processes on any machine, and reads this when it is first imported.
    exporters = os.environ.get("nnUNet_def_n_proc", str(min(thread_count(request.hardware.threads), 8)))  # noqa: SIM112
    with environment({"nnUNet_def_n_proc": exporters}):
        from tubule.integrations.nnunet.devices import borrowed_torch
        from tubule.integrations.nnunet.thin_vessels import warn_of_broken_classes

        with borrowed_torch(request.hardware.threads):
            if not addition.planned:
                _log_plan(addition.plan(request.source, request.workers))
            _require_previous_stage(project, name)
            material = _material(request.source, project, name)
            recogniser = Recogniser(material.dataset, request.workers, project.folder.parent)
            if fresh := [fold for fold in chosen if not project.fold(name, fold).begun]:
                check_pretrained(project, name, _validation_cases(project, fresh, material), recogniser)
                warn_of_broken_classes(project, name, material.dataset)
            if waiting := [fold for fold in chosen if not project.fold(name, fold).finished]:
                announce(project, name, waiting, request.hardware)
            for fold in chosen:
                _train(project, name, fold, material, recogniser, request, refine)
    return _result(project, name, chosen, material, recogniser, request, project.model_folder(name), refine)


def _validation_cases(project: Project, folds: list[Fold], material: Material) -> list[str]:
    splits = read_splits(project.folder) or []
    cases = (case for number, split in enumerate(splits) if number in folds for case in split["val"])
    return list(dict.fromkeys(material.names.get(case, case) for case in cases))


def _train(
    project: Project,
    name: str,
    fold: Fold,
    material: Material,
    recogniser: Recogniser,
    request: Request,
    refine: bool,
) -> None:
    hardware, progress = request.hardware, request.progress
    if not project.fold(name, fold).begun:
        recogniser.note_start(project.fold(name, fold), pretrained_checkpoint(project, name))
    train_network(project, name, fold, hardware, validate=not material.predicts, progress=progress)
    examples = Examples(project.fold(name, fold), material, hardware, progress)
    recogniser.note_training(examples.fold, [material.names[case] for case in examples.split["train"]])
    validate(examples, project)
    try:
        if refine:
            learn_fold_atlas(examples)
    except InputError as error:  # The network is good all the same.
        log.warning(f"Fold {fold} gets no atlas, so its predictions are not refined: {error}")


def _result(
    project: Project,
    name: str,
    folds: list[Fold],
    material: Material,
    recogniser: Recogniser,
    request: Request,
    out: Path,
    refine: bool,
) -> TrainedModel:
    from tubule.integrations.nnunet.devices import borrowed_torch

    model = project.model_folder(name)
    with borrowed_torch(request.hardware.threads):
        pooled = cross_validate(
            FoldFolder.all_in(model), material, recogniser, request, out / FOLDER, refine=refine
        )
    warnings = filter(None, (learned_nothing(project.fold(name, fold)) for fold in folds))
    return TrainedModel(model, pooled, out / FOLDER / "report.html" if pooled else None, list(warnings))


def _material(source: Source, project: Project, name: str) -> Material:
    """Return a project's cases, with their images if the raw folder has all and the network needs no more."""
    dataset = project_labels(source, project)
    configuration = project.configuration(name)
    known = [path.stem for path in (project.folder / configuration["data_identifier"]).glob("*.pkl")]
    if missing := sorted(set(known) - set(dataset.cases)):
        raise InputError(
            f"{project.folder} has the case {missing[0]!r}, which has no labels in {dataset.root}."
        )
    # A stage of a cascade is validated by nnU-Net, which hands each case on from the fold that held it out.
    predicts = not (configuration.get("next_stage") or configuration.get("previous_stage"))
    if predicts and (source.path / "imagesTr").is_dir():
        dataset = replace(source.open(), ignore=dataset.ignore)
    predicts = predicts and all(case in dataset.cases and dataset.cases[case].images for case in known)
    if not predicts:
        dataset = project_labels(source, project)
    return Material(dataset, {case: case for case in known}, project.description()["file_ending"], predicts)


def _log_plan(plan: Plan) -> None:
    for line in filter(None, [plan.get("why"), *plan["patch"]["notes"], plan["unstable"]]):
        log.info(line)


def _require_preprocessed(project: Project, name: str) -> None:
    plans = project.plans()
    data = project.folder / project.configuration(name)["data_identifier"]
    if not any(data.glob("*.pkl")):
        raise InputError(
            f"{data} holds no preprocessed cases. Run nnUNetv2_preprocess with "
            f"-plans_name {plans['plans_name']} -c {name}, or give -o OUT to prepare the data there."
        )
    if project.folder.name != plans["dataset_name"]:
        raise InputError(
            f"{project.plans_file} is for {plans['dataset_name']}, and must lie in a folder of that name."
        )


def _require_previous_stage(project: Project, name: str) -> None:
    configuration = project.configuration(name)
    if first := configuration.get("previous_stage"):
        coarse = project.model_folder(first) / "predicted_next_stage" / name
        cases = (path.stem for path in (project.folder / configuration["data_identifier"]).glob("*.pkl"))
        if missing := sorted(set(cases) - {path.stem for path in coarse.glob("*")}):
            raise InputError(
                f"the cascade's first stage has not predicted {missing[0]} into {coarse}. "
                f"Train it first, with -c {first} --fold each."
            )
