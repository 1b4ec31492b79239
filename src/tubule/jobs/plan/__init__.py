"""`tubule plan`: measure a data set, and add a configuration to its nnU-Net project if it has one."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

from tubule.dataset import Dataset, split_cases
from tubule.errors import InputError
from tubule.integrations.nnunet.project import Project
from tubule.integrations.nnunet.settings import Settings
from tubule.io import claiming, write_json
from tubule.io.atomic import PathLike
from tubule.jobs.plan.addition import Addition, project_labels, trained_cases
from tubule.jobs.plan.choice import Plan, estimate_plan
from tubule.jobs.plan.measures import measure_cases
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source

log = logging.getLogger("tubule")


def plan(
    dataset: Source | PathLike,
    out: PathLike | None = None,
    *,
    plans: str | None = None,
    name: str | None = None,
    dry_run: bool = False,
    overwrite: bool = False,
    scheduler: str | None = None,
    **options: Any,
) -> Plan:
    """Measure the training cases and choose the patch. With `out`, write the plan, its plot and a report.

    Parameters
    ----------
    dataset : path or Source
        Label maps, a folder with `images/` and `labels/`, or an nnU-Net project.
    out : path, optional
        A folder for plan.json, box_counts.png and report.html.
    plans, name : str, optional
        The plans of an nnU-Net project, and the name of the configuration to add to them.
    dry_run : bool
        Leave those plans as they are.
    overwrite : bool
        Replace files in `out` that Tubule did not write, or that you have changed.
    scheduler : str, optional
        The address of a Dask cluster that measures the cases.
    **options
        As in `tubule.run`.

    Returns
    -------
    dict
        The content of plan.json.
    """
    request = Request.of(dataset, options)
    source = request.source
    workers = replace(request.workers, scheduler=scheduler)
    if project := Project.find(source.path, plans):
        addition = Addition.choose(project, request, name)
        labels = project_labels(source, project)
        cases = trained_cases(labels, project.folder)
    elif request.configuration or name:
        raise InputError(
            f"found no nnU-Net plans for {source.path}. Set nnUNet_preprocessed, or give --plans."
        )
    else:
        labels = source.open(labels_only=True)
        settings = request.settings(Settings())
        cases = _training_cases(source, labels, settings)

    files = [] if out is None else _outputs(Path(out), labels)
    inputs = [*source.inputs, *labels.files, project.plans_file if project else None]
    with claiming(files, job="plan", inputs=inputs, cohort=labels.cases, overwrite=overwrite) as claim:
        if project:
            write = not dry_run and _may_change(project, named=bool(plans))
            made = addition.plan(source, workers, write=write)
        else:
            made = estimate_plan(measure_cases(labels, cases, workers), settings)
        if files:
            from tubule import report

            plan_file, plot, page = files
            with claim.writing():
                write_json(plan_file, made)
                report.save_box_counts(plot, made)
                report.write_report(
                    page, f"Plan for {source.path.resolve().name}", [report.plan_section(made)]
                )
    return made


def _outputs(out: Path, dataset: Dataset) -> list[Path]:
    if out.resolve() in [folder.resolve() for folder in dataset.inputs]:
        raise InputError(f"{out} holds the cases, and the plot would pass for one. Choose another -o.")
    return [out / "plan.json", out / "box_counts.png", out / "report.html"]


def _may_change(project: Project, *, named: bool) -> bool:
    if named or not (project.folder / "labelsTr").is_dir():
        return True
    log.info(
        "The plans lie among the inputs, so they stay as they are. "
        f"To add to them, give --plans {project.plans_file}"
    )
    return False


def _training_cases(source: Source, dataset: Dataset, settings: Settings) -> list[str]:
    """Pick what nnU-Net would train on, or else what `tubule run` would. Bare label maps are all measured."""
    asked = source.split or source.groups or source.test
    if asked or ((dataset.root / "images").is_dir() and len(dataset.cases) >= 3):
        train = split_cases(dataset, split=source.split, groups=source.groups, seed=settings.seed).train
        log.info(
            f"Measuring the {len(train)} training cases of {len(dataset.cases)}, split as `tubule run` would."
        )
        return list(train)
    return trained_cases(dataset, dataset.root)
