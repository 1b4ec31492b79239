"""Plan the trainings of an ablation: each arm's configuration, which arms coincide, and what they cost."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from tubule.ablation import Arm
from tubule.ablation.text_tables import TextTable
from tubule.errors import InputError
from tubule.execution.isolation import call_isolated
from tubule.execution.stages import duration
from tubule.integrations.nnunet.records import FORMAT, read_record
from tubule.integrations.nnunet.settings import AS_PUBLISHED, ModelNotes
from tubule.io import write_json
from tubule.jobs.ablate.results import DESIGN, Job, claiming
from tubule.jobs.ablate.work import PRELOADED, time_steps
from tubule.jobs.plan.choice import Plan
from tubule.jobs.train.workspace import Workspace
from tubule.wording import sides

Design = dict[str, Any]
"""The content of design.json: every arm and seed that was ever asked for in a folder."""


def select(jobs: list[Job], only: Sequence[str]) -> list[Job]:
    """Return the jobs that `only` names, each as "ARM" or "ARM:SEED"; all, if it names none."""
    for word in only:
        if not any(word in (job.arm, str(job)) for job in jobs):
            raise InputError(
                f"there is no job {word!r}. Give ARM or ARM:SEED, with a seed from {jobs[0].seed} to "
                f"{jobs[-1].seed} and an arm among {', '.join(dict.fromkeys(job.arm for job in jobs))}."
            )
    return [job for job in jobs if not only or job.arm in only or str(job) in only]


def plan_jobs(
    workspace: Workspace, arms: Sequence[Arm], seeds: Sequence[int], asked: Sequence[Job]
) -> tuple[Design, list[Job]]:
    """Add arms and seeds to the folder's design. Returns it, and the trainings that the `asked` jobs need.

    No arm is ever dropped, so the table hides nothing.
    """
    out, path = workspace.out, workspace.out / DESIGN
    with claiming(out, [path], overwrite=workspace.request.overwrite, check_first=False) as claim:
        blank: Design = {"format_version": FORMAT, "arms": {}, "seeds": []}
        before = read_record(path) if path.exists() else blank
        grows = not ({arm.name for arm in arms} <= before["arms"].keys() and {*seeds} <= {*before["seeds"]})
        if grows and before["format_version"] == 1 and before["quick"]:
            raise InputError(
                f"{out} is from release 0.1.0, whose --quick trained otherwise. New arms or seeds "
                "would not compare with its own, so give them another -o."
            )
        plans = {arm: _add(workspace, arm, seeds[0]) for arm in arms}
        design = _extended(workspace, before, plans, seeds)
        trained = {name: arm["same_as"] or name for name, arm in design["arms"].items()}
        jobs = list(dict.fromkeys(Job(trained[job.arm], job.seed) for job in asked))
        for job in jobs:
            _add(workspace, Arm.of(job.arm, design["arms"][job.arm]), job.seed)
        if grows:
            with claim.writing():
                write_json(path, design)
    return design, jobs


def plan_table(
    workspace: Workspace, design: Design, jobs: Sequence[Job], pending: Sequence[Job], *, timed: bool
) -> TextTable:
    """List the arms, and in the note what is left to do. `timed` adds how long that takes on this CPU."""
    note = (
        f"{len(pending)} of {len(jobs)} trainings are left, each of {design['epochs']} epochs of "
        f"{design['steps']} steps."
    )
    project, hardware = workspace.project, workspace.request.hardware
    if timed and pending and hardware.device in (None, "cpu"):
        configurations = {job.arm: project.configuration(job.name) for job in pending}
        work = partial(time_steps, configurations, *project.network_ends(), hardware)
        if seconds := call_isolated(work, preload=PRELOADED):
            total = sum(seconds[job.arm] for job in pending) * design["epochs"] * design["steps"]
            note += f" Here, one after the other, they take roughly {duration(total)}."
    patch = f"Patch ({', '.join(design['axes'])})"
    rows = [
        [
            name,
            *(arm[key] for key in ("loss", "rule", "skeleton")),
            sides(arm["patch"]),
            f"{arm['memory_ratio']:.2f}",
            f"same as {arm['same_as']}" if arm["same_as"] else str(sum(job.arm == name for job in pending)),
        ]
        for name, arm in design["arms"].items()
    ]
    return TextTable(
        "Plan", ["Arm", "Loss", "Rule", "Skeleton", patch, "Relative memory", "To train"], rows, note, 4
    )


def _add(workspace: Workspace, arm: Arm, seed: int) -> Plan:
    own = replace(workspace.settings, seed=seed, rule=arm.rule, loss=arm.loss, skeleton=arm.skeleton)
    return workspace.add(Job(arm.name, seed).name, own if arm.additions else replace(own, **AS_PUBLISHED))


def _extended(workspace: Workspace, before: Design, plans: dict[Arm, Plan], seeds: Sequence[int]) -> Design:
    def training(name: str) -> list[Any]:
        """Return all that decides how an arm trains. Two arms with the same are trained once."""
        configuration = workspace.project.configuration(Job(name, seeds[0]).name)
        own = ModelNotes.of(configuration).settings
        settings = replace(
            own, rule="unchanged", focus=own.focus and own.size is not None
        )  # What has any effect.
        return [settings, *map(configuration.get, ("patch_size", "architecture", "batch_size", "batch_dice"))]

    plan, arms = next(iter(plans.values())), before["arms"]
    axes = [plan["axes"][axis] for axis in plan["patch"]["file_axes"]]
    shown = before.get("axes") or [axis for axis in plan["axes"] if axis in axes]
    for arm, own in plans.items():
        if arm.name not in arms:
            twin = next((name for name in arms if training(name) == training(arm.name)), None)
            arms[arm.name] = {key: value for key, value in asdict(arm).items() if key != "name"} | {
                "patch": np.take(own["patch"]["after"], list(map(axes.index, shown))).tolist(),
                "memory_ratio": own["patch"]["memory_ratio"],
                "notes": own["patch"]["notes"],
                "same_as": twin,
            }
    settings, *_ = training(next(iter(arms)))
    test = workspace.split.test
    group_of = {case: index for index, group in enumerate(workspace.split.groups) for case in group}
    return {
        "format_version": FORMAT,
        "dataset": workspace.request.source.path.resolve().name,
        "cases": list(test),
        "groups": before.get("groups") or [group_of[case] for case in test],
        "seeds": sorted({*before["seeds"], *seeds}),
        "epochs": settings.epochs,
        "steps": settings.steps,
        "quick": settings.quick,
        "medium": settings.medium,
        "axes": shown,
        "arms": arms,
    }
