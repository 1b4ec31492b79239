"""Add a configuration to a user's own nnU-Net project."""

import logging
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from tubule.dataset import Dataset
from tubule.errors import InputError
from tubule.execution.workers import Workers
from tubule.geometry.axes import reorients
from tubule.integrations.nnunet.project import TRAINER, Project, read_splits
from tubule.integrations.nnunet.recipes import EDITION
from tubule.integrations.nnunet.settings import KEY, ModelNotes, Settings
from tubule.jobs.plan.choice import Plan
from tubule.jobs.plan.configure import configure
from tubule.jobs.plan.measures import measure_cases
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source

log = logging.getLogger("tubule")


@dataclass(frozen=True)
class Addition:
    """A configuration of Tubule's in a project, which need not be there yet."""

    project: Project
    parent: str
    name: str
    settings: Settings
    planned: bool

    @classmethod
    def choose(cls, project: Project, request: Request, name: str | None) -> "Addition":
        """Start from a stock configuration, or from one of Tubule's, whose settings stay unless changed."""
        request.source.refuse_splitting(
            f"{project.plans_file} belongs to a project, whose splits_final.json decides"
        )
        parent = request.configuration or project.default_parent()
        configurations = project.plans()["configurations"]
        own = ModelNotes.of(project.configuration(parent)).settings
        if KEY in configurations[parent] and "inherits_from" in configurations[parent]:
            parent, name = configurations[parent]["inherits_from"], name or parent
        name = name or f"{parent}_tubule"
        planned = KEY in configurations.get(name, {}) and configurations[name].get("inherits_from") == parent
        before = ModelNotes.of(configurations[name]).settings if planned else own
        defaults = before
        if any(
            request.changes.get(size, was) != was
            for size, was in [("quick", before.quick), ("medium", before.medium)]
        ):
            # Another size starts afresh, with its own schedule and today's recipe.
            defaults = replace(before, quick=False, medium=False, epochs=None, steps=None, edition=EDITION)
        settings = request.settings(defaults, before.pretrained)
        return cls(project, parent, name, settings, planned and settings == before)

    def plan(self, source: Source, workers: Workers, *, write: bool = True) -> Plan:
        """Measure the cases that the project trains on, and add the configuration to its plans."""
        project = self.project
        dataset = project_labels(source, project)
        measures = measure_cases(dataset, trained_cases(dataset, project.folder), workers)
        if measures.turned and write and not reorients(project.plans()["image_reader_writer"]):
            raise InputError(
                f"{dataset.cases[measures.turned[0]].labels} is stored in another orientation than most "
                f"cases ({len(measures.turned)} in all). This project's reader does not turn them, so sides "
                "are mixed up in its preprocessed data. Use `tubule train -o OUT`, which turns them, or set "
                '"overwrite_image_reader_writer": "NibabelIOWithReorient" in dataset.json and preprocess '
                "again."
            )
        plan, configurations = configure(project, measures, self.settings, parent=self.parent, name=self.name)
        if write:
            project.add(configurations)
            log.info(f"Added {' and '.join(configurations)} to {project.plans_file}.")
            plan["commands"] = _commands(source.path, project, list(configurations)[::-1])
        return plan


def project_labels(source: Source, project: Project) -> Dataset:
    """Open the raw folder's label maps, or else the copies among the preprocessed data."""
    copies = project.folder / "gt_segmentations"
    use_copies = copies.is_dir() and not (source.path / "labelsTr").is_dir()
    dataset = replace(source, path=copies if use_copies else source.path).open(labels_only=True)
    return replace(dataset, ignore=project.description()["labels"].get("ignore"))


def trained_cases(dataset: Dataset, folder: Path) -> list[str]:
    """Return the cases that any fold of a folder's splits trains on, since one configuration serves all."""
    if (splits := read_splits(folder)) is None:
        return [name for name in dataset.cases if name not in dataset.fixed_test]
    trained = {name for fold in splits for name in fold["train"]}
    if missing := sorted(trained - set(dataset.cases)):
        raise InputError(
            f"{folder / 'splits_final.json'} names {missing[0]!r}, which has no labels in {dataset.root}."
        )
    return [name for name in dataset.cases if name in trained]


def _commands(dataset: Path, project: Project, stages: list[str]) -> dict[str, list[str]]:
    """Return shell lines that train the stages in order. A cascade's first stage must run on every fold."""
    variables = " ".join(f"{name}={shlex.quote(value)}" for name, value in project.environment().items())
    plans = project.plans_file
    jobs = [(stage, fold) for stage in stages[:-1] for fold in project.folds("each")] + [(stages[-1], 0)]
    own = ["tubule", "train", str(dataset), "--plans", str(plans), "-c"]
    stock = ["-tr", TRAINER, "-p", plans.stem, "--c"]
    return {
        "tubule": [
            shlex.join([*own, stage, "--fold", "0" if stage == stages[-1] else "each"]) for stage in stages
        ],
        "nnunet": [
            f"{variables} {shlex.join(['nnUNetv2_train', project.folder.name, stage, str(fold), *stock])}"
            for stage, fold in jobs
        ],
    }
