"""The folder `OUT`: one checked data set, one split and one preprocessing, for any number of configurations.

`Workspace.create` and `add` come first. Then each configuration can be trained, and predicted with, by any
process that knows the folder. Every step skips what is finished, so repeating it continues it.
"""

import logging
import os
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock

from tubule.dataset import Classes, Dataset, Split, Survey, check_dataset, split_cases
from tubule.errors import InputError, check_choice, require
from tubule.geometry.axes import AxisOrder
from tubule.integrations.nnunet.mirroring import choose_axis, choose_pairs
from tubule.integrations.nnunet.project import Project, project_in
from tubule.integrations.nnunet.records import FORMAT, RUN_RECORD, read_record, refuse_changes, versions
from tubule.integrations.nnunet.settings import Settings
from tubule.io import Claim, to_lps, write_json
from tubule.jobs.plan.choice import Plan
from tubule.jobs.plan.configure import configure
from tubule.jobs.plan.measures import Measures, measure_cases
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source
from tubule.jobs.train.examples import Material
from tubule.jobs.train.run_folder import claiming_results, refuse_foreign
from tubule.jobs.train.seen import Recogniser
from tubule.jobs.train.staging import ENDING, Staging

DEMO_DATA = "demo_data"
"""The one data set that may lie in its own run's folder."""

_SPLIT = "split.json"
_READ_BACK = (DEMO_DATA, _SPLIT, "names.json")
"""What Tubule itself puts into the folder as an input."""
_FOLDS = 5
_REMEDY = "Repeat the first command to continue it, or choose another -o."

log = logging.getLogger("tubule")


@dataclass
class Workspace:
    """A checked and split data set, and the folder that belongs to it.

    Attributes
    ----------
    settings, refine
        What the request gives, and otherwise the defaults that the folder began with.
    """

    out: Path
    request: Request
    settings: Settings
    refine: bool
    survey: Survey
    split: Split
    staging: Staging

    @classmethod
    def create(
        cls, request: Request, out: Path, *, command: str | None = None, needs_test: bool = False
    ) -> "Workspace":
        """Check and split the data, and dedicate `out` to them and to the settings.

        Nothing is written before every check has passed. A `command` keeps the folder to itself.
        """
        source, hardware = request.source, request.hardware
        _check_means(request)
        stored = read_record(out / RUN_RECORD) if (out / RUN_RECORD).exists() else None
        if stored is None:
            refuse_foreign(out, [DEMO_DATA] if source.path == out / DEMO_DATA else [])
        defaults, refine = _defaults(stored)
        before = stored["settings"] if stored else {}
        settings = request.settings(defaults, before.get("pretrained"))
        job = asdict(settings) | {"configuration": request.configuration, "command": command}
        if stored:
            refuse_changes(asdict(defaults) | before, job, source=out, remedy=_REMEDY)

        dataset = source.open()
        dataset.require_plain_classes()
        _refuse_mixing(out, source, dataset)
        with request.progress("Checking", len(dataset.cases)) as advance:
            survey = check_dataset(dataset, threads=hardware.threads, advance=advance)
        survey.require_usable()
        if survey.ndim == 2 and request.configuration not in (None, "2d"):
            raise InputError(f"the images in {dataset.root} are 2D, so the configuration must be 2d.")
        sides = 2 if request.configuration == "2d" else survey.ndim
        if settings.patch and len(settings.patch) != sides:
            raise InputError(f"--patch has {len(settings.patch)} sides, but the network is {sides}D.")
        split = split_cases(survey, split=source.split, groups=source.groups, seed=settings.seed)
        if needs_test and not split.test:
            raise InputError("the split has no test cases to score. Change --split, or use `tubule train`.")

        seen = (*split.train, *split.validation)
        usual = AxisOrder.most_common(AxisOrder.of(survey.cases[name].grid) for name in seen)
        staging = Staging(survey.dataset, seen, survey.classes(seen), _channels(source, survey), usual)
        refine = refine if request.refine is None else request.refine
        workspace = cls(out, request, settings, refine, survey, split, staging)
        workspace._check_mirror()
        workspace._begin_or_continue(job)
        workspace._log_split()
        return workspace

    @property
    def dataset(self) -> Dataset:
        """The user's cases."""
        return self.survey.dataset

    @property
    def classes(self) -> Classes:
        """The classes that the networks learn."""
        return self.staging.classes

    @property
    def project(self) -> Project:
        """The nnU-Net project that holds the training and validation cases."""
        return project_in(self.out)

    @property
    def raw(self) -> Path:
        """The raw folder of that project."""
        return cast(Path, self.project.raw)

    @property
    def material(self) -> Material:
        """The training and validation cases, by the names that nnU-Net knows."""
        names = {identifier: name for name, identifier in self.staging.identifiers.items()}
        return Material(self.dataset, names, ENDING, groups=self.split.groups, staged=self.staging.staged)

    @property
    def recogniser(self) -> Recogniser:
        """Tells which of the cases a pretrained model has seen."""
        digests = {name: case.image_digest for name, case in self.survey.cases.items()}
        projects = self.project.folder.parent
        return Recogniser(
            self.dataset, self.request.workers, projects, self.split.groups, digests, keeps_names=False
        )

    @cached_property
    def measures(self) -> Measures:
        """The shapes of the training cases. Volumes are measured in LPS, however any of them is stored."""
        usual = self.staging.frame
        return measure_cases(
            self.dataset,
            self.split.train,
            self.request.workers,
            frames=(usual, AxisOrder("LPS") if len(usual.orientation or "") == 3 else usual),
            on_image_grid=True,
        )

    def add(self, name: str, settings: Settings) -> Plan:
        """Plan a configuration, after letting nnU-Net plan the data set if it has not yet."""
        project = self.project
        stored = self.out / "plans" / f"{name}.json"
        with FileLock(self.out / ".lock"):
            if not project.plans_file.exists():
                from tubule.integrations.nnunet import preparation

                log.info("Converting the cases for nnU-Net, and taking their fingerprint.")
                threads = self.request.hardware.threads
                with self.request.progress("Converting", len(self.staging.cases)) as advance:
                    description = self.staging.write(
                        self.raw, project.folder / "gt_segmentations", threads, advance
                    )
                write_json(project.folder / "dataset.json", description)
                preparation.plan(self.raw, project, threads)
            if not stored.exists() or name not in project.plans()["configurations"]:
                parent = self.request.configuration or project.default_parent()
                plan, configurations = configure(
                    project, self.measures, settings, parent=parent, name=name, classes=self.classes
                )
                project.add(configurations)
                with self._claiming([stored]) as claim, claim.writing():
                    write_json(stored, plan)
        return cast(Plan, read_record(stored))

    def preprocess(self, name: str) -> None:
        """Preprocess the cases for a configuration. Those with the same parent share the result."""
        from tubule.integrations.nnunet import preparation, thin_vessels

        with FileLock(self.out / ".lock"):
            for leftover in self.project.folder.glob(".partial*"):
                shutil.rmtree(leftover)
            broken = preparation.preprocess(self.raw, self.project, name, self.request.workers)
        values = (0, *self.classes.values)
        thin_vessels.warn_broken(
            {
                case: [values[index] for index in broken[own]]
                for case, own in self.staging.identifiers.items()
            },
            self.classes.names,
            "There it is thinner than a voxel, and another class lies in its way.",
        )

    def release(self) -> None:
        """Take back what planning wrote, unless any training has begun, so that other settings can follow."""
        own = [self.out / RUN_RECORD, self.out / _SPLIT, *self.out.glob("plans/*.json")]
        with self._claiming(own) as claim:
            if claim.owns(self.out / RUN_RECORD) and not self.project.results.exists():
                shutil.rmtree(self.out / "nnunet")
                claim.remove(path for path in own if path not in self.request.source.inputs)

    def _claiming(self, files: list[Path]) -> AbstractContextManager[Claim]:
        """Claim files that describe the run. Each is written once, so only writing it checks what is there."""
        return claiming_results(
            self.out, files, job="workspace", overwrite=self.request.overwrite, check_first=False
        )

    def _check_mirror(self) -> None:
        if self.settings.mirror is not None:
            labels = {index: name for name, index in self.classes.nnunet_labels().items()}
            names = {value: labels[index] for index, value in enumerate(self.classes.values, start=1)}
            choose_pairs(self.settings.mirror, names)
            choose_axis(self.settings, self.staging.frame.orientation, self.survey.ndim)

    def _found(self) -> dict[str, Any]:
        """Return what shapes the run because it lay in the data set, and not because it was given."""
        source, dataset = self.request.source, self.dataset
        found = {
            "description": dataset.declaration and os.path.relpath(dataset.declaration, dataset.root),
            "class names": None if source.names else dataset.names,
            "channel names": None if source.channels else dataset.channel_names,
            "ignore label": dataset.ignore,
            "test cases": None if source.test else dataset.fixed_test,
        }
        return {key: value for key, value in found.items() if value}

    def _log_split(self) -> None:
        parts = [set(part) for part in (self.split.train, self.split.validation, self.split.test)]
        text = "Split: {} training, {} validation and {} test cases".format(*map(len, parts))
        if self.request.source.groups or len(self.split.groups) < len(self.dataset.cases):
            counts = (sum(not part.isdisjoint(group) for group in self.split.groups) for part in parts)
            text += ", in {}, {} and {} groups of related cases".format(*counts)
        log.info(f"{text}.")

    def _begin_or_continue(self, job: dict[str, Any]) -> None:
        identity = {
            "channels": self.staging.channels,
            "classes": self.classes.to_json(),
            "split": {part: getattr(self.split, part) for part in ("train", "validation", "test")},
            "data": {
                name: {
                    "image": case.image_digest,
                    "labels": case.labels_digest,
                    "spacing": np.round(to_lps(case.grid).spacing, 6),
                }
                for name, case in self.survey.cases.items()
            },
        }
        with self._claiming([self.out / RUN_RECORD, self.out / _SPLIT]) as claim:
            if (self.out / RUN_RECORD).exists():
                before = read_record(self.out / RUN_RECORD)
                stored = {key: before[key] for key in identity} | {"settings": job | before["settings"]}
                refuse_changes(stored, identity | {"settings": job}, source=self.out, remedy=_REMEDY)
            else:
                record = {
                    "format_version": FORMAT,
                    "settings": job,
                    "defaults": asdict(Settings()) | {"refine": True},
                    "found": self._found(),
                    **identity,
                    "versions": versions(),
                    "identifiers": self.staging.identifiers,
                }
                with claim.writing():
                    write_json(self.out / RUN_RECORD, record)
            if not (self.out / _SPLIT).exists():
                with claim.writing():
                    write_json(self.out / _SPLIT, self.split.to_json())
            if not (self.project.folder / "splits_final.json").exists():
                write_json(self.project.folder / "splits_final.json", self._folds())

    def _folds(self) -> list[dict[str, list[str]]]:
        """Fold 0 is the split. In each further one, other groups of training cases validate."""
        groups = [group for group in self.split.groups if set(group) & set(self.split.train)]
        count = min(_FOLDS - 1, len(groups))
        held = [[name for group in groups[start::count] for name in group] for start in range(count)]
        identifiers = self.staging.identifiers
        return [
            {
                "train": [identifier for name, identifier in identifiers.items() if name not in validation],
                "val": [identifier for name, identifier in identifiers.items() if name in validation],
            }
            for validation in (self.split.validation, *held)
        ]


def _defaults(record: dict[str, Any] | None) -> tuple[Settings, bool]:
    """Return the settings that hold where none are given, and whether to refine. A run keeps its first ones."""
    if record is None:
        return Settings(), True
    stored = dict(record.get("defaults", {"refine": False}))  # Release 0.1.0 recorded none.
    refine = stored.pop("refine")
    return Settings.stored(stored), refine


def _check_means(request: Request) -> None:
    """Refuse now what would otherwise fail only after the preprocessing."""
    require("nnunetv2")
    check_choice(
        "With -o, the configuration", request.configuration or "2d", ("2d", "3d_fullres", "3d_lowres")
    )
    if request.hardware.device not in (None, "cpu") or request.hardware.gpus > 1:
        from tubule.integrations.nnunet.devices import choose_device

        choose_device(request.hardware.device, request.hardware.gpus)


def _refuse_mixing(out: Path, source: Source, dataset: Dataset) -> None:
    """Keep `out` apart from every input, so that none is ever written over or taken for a case."""
    root = out.resolve()
    for folder in dataset.inputs:
        if root.is_relative_to(folder.resolve()):
            raise InputError(f"{out} lies in {folder}, which holds inputs. Choose another -o.")
    for path in (*source.inputs, *dataset.files):
        place = path.resolve()
        if place.is_relative_to(root) and not any(place.is_relative_to(root / name) for name in _READ_BACK):
            raise InputError(f"the input {path} lies in {out}, where results are written. Move it out.")


def _channels(source: Source, survey: Survey) -> list[str]:
    if source.channels and len(source.channels) != survey.channels:
        raise InputError(f"--channels names {len(source.channels)}, but the images have {survey.channels}.")
    names = source.channels or survey.dataset.channel_names
    if len(names) == survey.channels:
        return list(names)
    return [f"channel {index}" for index in range(survey.channels)]
