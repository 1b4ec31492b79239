"""`tubule ablate`: train several arms with several seeds in one workspace, and compare them."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tubule.ablation.arms import DEFAULTS, PAPER_TABLE, choose_arms
from tubule.errors import InputError
from tubule.execution.isolation import IsolatedError, call_isolated
from tubule.execution.stages import silent
from tubule.integrations.nnunet.records import RUN_RECORD, read_record
from tubule.io.atomic import PathLike
from tubule.jobs.ablate.design import plan_jobs, plan_table, select
from tubule.jobs.ablate.page import VIEW, keep_view
from tubule.jobs.ablate.results import DESIGN, RESULTS, Ablation, Job, claiming, collect
from tubule.jobs.ablate.script import write_script
from tubule.jobs.ablate.work import PRELOADED, do_job
from tubule.jobs.plan.request import Request
from tubule.jobs.source import Source
from tubule.jobs.train.scorer import scoring_options
from tubule.jobs.train.workspace import Workspace
from tubule.wording import sides

__all__ = ["Ablation", "ablate", "collect"]

_OF_ARMS = ("rule", "loss", "skeleton", "pretrained")

log = logging.getLogger("tubule")


def ablate(
    dataset: Source | PathLike,
    out: PathLike,
    *,
    arms: Sequence[str] = (),
    add: Sequence[str] = (),
    losses: Sequence[str] = (),
    seeds: int = 3,
    only: Sequence[str] = (),
    plan_only: bool = False,
    **options: Any,
) -> Ablation:
    """Train and score what is left of an ablation in `out`. A repeat may add arms and seeds.

    Each training has a process of its own, so a script must call this under `if __name__ == "__main__":`.

    Parameters
    ----------
    dataset : path or Source
        An nnU-Net raw folder, or one with `images/` and `labels/`.
    out : path
        A new folder, or an ablation to continue.
    arms, add : sequence of str
        Among `tubule.ablation.ARMS`. `add` adds to `arms`, which are by default the paper's and `defaults`.
    losses : sequence of str
        Those to train the paper's arms with.
    seeds : int
        Trainings of each arm. The option `seed` draws the split, and is the first of them.
    only : sequence of str
        Do only these jobs, each "ARM" or "ARM:SEED".
    plan_only : bool
        Stop after preprocessing and writing slurm.sh.
    **options
        As in `tubule.run`, but for those that the arms decide.

    Returns
    -------
    Ablation
        What has been found so far, with the plan and the jobs that failed.
    """
    request, out = Request.of(dataset, options), Path(out)
    if given := [name for name in _OF_ARMS if name in request.changes]:
        raise InputError(f"the arms of an ablation decide the {given[0]}, so leave it out.")
    if seeds < 1:
        raise InputError(f"seeds is {seeds}, but must be at least 1.")
    choose_arms(losses, [*arms, *add])  # Refuses a mistyped name before anything is written.
    workspace = Workspace.create(request, out, command="ablate", needs_test=True)
    settings = workspace.settings
    with claiming(out, [out / name for name in RESULTS], overwrite=request.overwrite):
        pass  # A table that the user has changed is refused now, and not after hours of training.
    # An ablation of release 0.1.0 stays finished, though the usual arms have gained one since.
    usual = [*PAPER_TABLE, DEFAULTS] if "defaults" in read_record(out / RUN_RECORD) else PAPER_TABLE
    wanted = [*(arms or usual), *add]
    chosen = choose_arms(losses, wanted, (settings.loss, settings.rule, settings.skeleton))
    numbers = range(settings.seed, settings.seed + seeds)
    asked = select([Job(arm.name, seed) for seed in numbers for arm in chosen], only)
    design, jobs = plan_jobs(workspace, chosen, numbers, asked)
    pending = [job for job in jobs if not job.finished(out, refined=workspace.refine)]
    plan = plan_table(workspace, design, jobs, pending, timed=plan_only or not only)
    if plan_only or not only:
        write_script(workspace, jobs, arms=wanted, loss=losses, seeds=[seeds])
    if pending and not plan_only:
        for name in dict.fromkeys(job.arm for job in pending):
            log.info(
                f"Arm {name}: patch {sides(design['arms'][name]['patch'])} ({' x '.join(design['axes'])})."
            )
        log.info(plan.note)
    if untrained := [job for job in pending if not workspace.project.fold(job.name, 0).finished]:
        workspace.preprocess(untrained[0].name)
    failures = [] if plan_only else _do_jobs(workspace, pending, design["seeds"][0])
    return replace(collect(out, overwrite=request.overwrite), plan=plan, failures=failures)


def _do_jobs(workspace: Workspace, jobs: list[Job], viewed_seed: int) -> list[str]:
    """Do the jobs in turn, but for those that another process is doing. Returns why any failed."""
    out, failures = workspace.out, []
    quiet = replace(workspace, request=replace(workspace.request, progress=silent))
    for number, job in enumerate(jobs, start=1):
        job.folder(out).mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(job.folder(out) / ".lock", blocking=False).acquire()
        except Timeout:
            log.info(f"Job {job} is running in another process.")
            continue
        with held:
            if job.finished(out, refined=workspace.refine):
                continue
            log.info(f"Job {number} of {len(jobs)}: {job}")
            try:
                call_isolated(partial(do_job, quiet, job, viewed=job.seed == viewed_seed), preload=PRELOADED)
            except IsolatedError as error:
                failures.append(f"Job {job} failed: {error}")
                log.warning(failures[-1])
        later = jobs[number:]
        if job.seed == viewed_seed and all(other.seed != viewed_seed for other in later):
            _keep_view(workspace)
        if later:
            collect(out, page=later[0].seed != job.seed, overwrite=workspace.request.overwrite)
    return failures


def _keep_view(workspace: Workspace) -> None:
    out, dataset, request = workspace.out, workspace.dataset, workspace.request
    with claiming(out, [out / VIEW], overwrite=request.overwrite) as claim, claim.writing():
        design = read_record(out / DESIGN)  # Another process may have added arms.
        first = {arm["title"]: Job(name, design["seeds"][0]) for name, arm in design["arms"].items()}
        if folders := {title: job.folder(out) for title, job in first.items() if job.finished(out)}:
            keep_view(out, folders, dataset, scoring_options(dataset), threads=request.hardware.threads)
