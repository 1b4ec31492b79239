"""What an ablation does in processes of their own. Only those load torch."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from tubule.ablation.comparison import ALONE, POSTPROCESSED, REFINED
from tubule.execution.stages import Hardware
from tubule.integrations.nnunet.postprocessing import Postprocessing
from tubule.integrations.nnunet.records import FORMAT
from tubule.io import json_text, read_labels, write_json, write_labels
from tubule.jobs.ablate.results import COST, RULE, Job, claiming
from tubule.jobs.evaluate.files import evaluation_files, write_evaluation
from tubule.jobs.run import predict_test_cases
from tubule.jobs.train.examples import Examples
from tubule.jobs.train.fold_atlas import learn_fold_atlas
from tubule.jobs.train.fold_network import train_network
from tubule.jobs.train.scorer import Scorer
from tubule.jobs.train.workspace import Workspace

PRELOADED = (__name__, "tubule.integrations.nnunet.launch", "tubule.integrations.nnunet.model")


def do_job(workspace: Workspace, job: Job, *, viewed: bool) -> None:
    """Train, then score the test cases at each stage. Only a job that the report shows needs findings."""
    from tubule.integrations.nnunet.devices import borrowed_torch

    out, project, request = workspace.out, workspace.project, workspace.request
    folder, rule = job.folder(out), None
    record = train_network(project, job.name, 0, request.hardware)
    if workspace.refine:
        examples = Examples(project.fold(job.name, 0), workspace.material, request.hardware, request.progress)
        with borrowed_torch(request.hardware.threads):
            learn_fold_atlas(examples)
            rule = _choose_postprocessing(workspace, examples)
        made = predict_test_cases(workspace, job.name, folder / REFINED, folder / "predictions")
        kept = _postprocess(workspace, made.unrefined, rule, folder / POSTPROCESSED)
        methods = {ALONE: made.unrefined, POSTPROCESSED: kept, REFINED: made.files}
    else:
        methods = {ALONE: predict_test_cases(workspace, job.name, folder / "predictions").files}
    evaluation = Scorer(workspace.dataset, request, methods).score(findings=viewed)
    files = [*evaluation_files(folder, methods, workspace.split.test), folder / COST, folder / RULE]
    with claiming(out, files, overwrite=request.overwrite) as claim, claim.writing(sweep=True):
        job.keep_cost(out, record)
        write_evaluation(evaluation, folder)
        if rule:
            write_json(folder / RULE, {"format_version": FORMAT, **asdict(rule)})


def time_steps(
    configurations: dict[str, dict[str, Any]], channels: int, outputs: int, hardware: Hardware
) -> dict[str, float]:
    """Return the seconds of one training step for each configuration, if the device is a CPU."""
    from tubule.integrations.nnunet import devices

    if devices.choose_device(hardware.device).type != "cpu":
        return {}
    sizes = {arm: json_text([own["patch_size"], own["architecture"]]) for arm, own in configurations.items()}
    distinct = {size: configurations[arm] for arm, size in sizes.items()}
    with devices.borrowed_torch(hardware.threads):
        seconds = {size: devices.cpu_step_seconds(own, channels, outputs) for size, own in distinct.items()}
    return {arm: seconds[size] for arm, size in sizes.items()}


def _choose_postprocessing(workspace: Workspace, examples: Examples) -> Postprocessing:
    cases = map(examples.read, examples.split["validation"])
    pairs = [(case.truth.foreground, case.labels.foreground) for case in cases if case.labels]
    truths, predictions = zip(*pairs, strict=True)
    return Postprocessing.choose(truths, predictions, workspace.classes.values, workspace.dataset.ignore)


def _postprocess(
    workspace: Workspace, predictions: dict[str, Path], rule: Postprocessing, folder: Path
) -> dict[str, Path]:
    files = {case: folder / path.name for case, path in predictions.items()}
    with claiming(workspace.out, files.values(), overwrite=workspace.request.overwrite) as claim:
        for case, path in predictions.items():
            labels = read_labels(path)
            with claim.writing():
                write_labels(files[case], rule.apply(labels.foreground), like=labels.grid, names=labels.names)
    return files
