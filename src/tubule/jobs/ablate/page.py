"""The report of an ablation. It is written after every job, and also where the data are not at hand."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tubule import io
from tubule.ablation.comparison import REFINED, STAGES
from tubule.dataset import Dataset
from tubule.integrations.nnunet.project import project_in
from tubule.integrations.nnunet.records import FORMAT, RUN_RECORD, read_record
from tubule.jobs.evaluate import CaseFiles, ScoringOptions
from tubule.jobs.evaluate.files import REPORT, read_evaluation
from tubule.jobs.evaluate.view import Shown, chosen_cases, read_scenes, view_section
from tubule.metrics import Evaluation
from tubule.refining.storage import changes_path
from tubule.report import plan_section, record_section, write_report
from tubule.report.ablation import ablation_sections, curves_section
from tubule.wording import counted

VIEW = "view.json"
_CASES = 5  # Each is packed for every arm, so fewer fit than in other reports.


def keep_view(
    out: Path,
    folders: Mapping[str, Path],
    dataset: Dataset,
    settings: ScoringOptions,
    *,
    threads: int | None = None,
) -> None:
    """Pack a few test cases for the viewer, given one finished job's folder for each arm's title."""
    cohorts, sources, before = {}, {}, {}
    for title, folder in folders.items():
        scored = read_evaluation(folder / "scores.json")
        cohorts[title] = scored.lead
        sources[title] = folder / "predictions"
        if REFINED in scored.methods:
            method = f"{title}, {STAGES[REFINED]}"
            cohorts[method] = scored.methods[REFINED]
            sources[method] = folder / REFINED
            before[method] = title
    evaluation = Evaluation.of(cohorts, scored.protocol, scored.unit)
    truths = {name: dataset.cases[name].labels for name in chosen_cases(evaluation)[:_CASES]}
    found = {
        one: io.pair_cases(truths, io.list_cases(path)) for one, path in sources.items() if path.is_dir()
    }
    files = {method: own for method, own in found.items() if own.keys() == truths.keys()}

    def shown(name: str) -> Shown:
        paths = {method: own[name] for method, own in files.items()}
        lists = {one: changes_path(paths[one]) for one in before if {one, before[one]} <= paths.keys()}
        refined = {one: (before[one], io.read_json(path)) for one, path in lists.items() if path.exists()}
        return Shown(name, CaseFiles(truths[name], dict(paths)), dataset.cases[name].images, refined)

    scenes = read_scenes(list(map(shown, truths if files else ())), settings, evaluation, threads=threads)
    io.write_json(out / VIEW, {"format_version": FORMAT, "scenes": scenes})


def report_ablation(out: Path, result: dict[str, Any], finished: Mapping[str, Sequence[str]]) -> None:
    """Write the page for the content of ablation.json. `finished` names each arm's finished jobs."""
    arms = result["arms"]
    findings, *differences, tables = ablation_sections(result)
    scenes = read_record(out / VIEW)["scenes"] if (out / VIEW).exists() else {}
    note = (
        f"{counted(len(scenes), 'test case')}, from the worst to the best, with the first seed of each arm."
    )
    folds = {arms[arm]["title"]: _fold_records(out, names) for arm, names in finished.items()}
    reshaped = (arm for arm in arms if arms[arm]["rule"] != "unchanged")
    plans = [path for arm in reshaped for path in sorted((out / "plans").glob(f"{arm}_seed*.json"))]
    sections = [
        findings,
        *differences,
        view_section(scenes, note),
        *(plan_section(read_record(path)) for path in plans[:1]),
        curves_section(folds),
        tables,
        record_section(read_record(out / RUN_RECORD)),
    ]
    write_report(out / REPORT, f"Tubule ablation on {result['dataset']}", sections)


def _fold_records(out: Path, names: Sequence[str]) -> list[dict[str, Any]]:
    """Read the records that are still there: the results outlive the models."""
    project = project_in(out)
    if not project.plans_file.exists():
        return []
    paths = (project.fold(name, 0).record for name in names)
    return [read_record(path) for path in paths if path.exists()]
