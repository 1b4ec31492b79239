"""Gather the finished jobs of an ablation into its tables and report. This needs neither data nor torch."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tubule.ablation import documents
from tubule.ablation.comparison import REFINED, Result, Training, compare
from tubule.ablation.text_tables import TextTable
from tubule.errors import InputError
from tubule.integrations.nnunet.records import FORMAT, read_record
from tubule.io import Claim, read_json, write_csv, write_json, write_text
from tubule.io.atomic import PathLike
from tubule.jobs.ablate.page import report_ablation
from tubule.jobs.evaluate.files import REPORT, read_evaluation
from tubule.jobs.train.run_folder import claiming_results

DESIGN = "design.json"
RULE = "postprocessing.json"
"""What nnU-Net's post-processing chose in a job. Only a job that was scored at every stage has it."""
RESULTS = ("ablation.json", "ablation.csv", "ablation.md", "ablation.tex", REPORT)
_CHANGES = ".changes.json"
COST = "cost.json"
_SCORES = "scores.json"


@dataclass(frozen=True)
class Job:
    """One arm with one seed: a training, and the scoring of the test cases."""

    arm: str
    seed: int

    def __str__(self) -> str:
        return f"{self.arm}:{self.seed}"

    @property
    def name(self) -> str:
        """The name of its folder, and of its nnU-Net configuration."""
        return f"{self.arm}_seed{self.seed}"

    def folder(self, out: Path) -> Path:
        """Return where its predictions and scores go."""
        return out / "jobs" / self.name

    def finished(self, out: Path, *, refined: bool = False) -> bool:
        """Tell whether it has been scored, and with `refined` whether at every stage."""
        needed = [_SCORES, RULE] if refined else [_SCORES]
        return all((self.folder(out) / name).exists() for name in needed)

    def keep_cost(self, out: Path, record: dict[str, Any]) -> None:
        """Copy the cost from a fold's record, so that the results outlive the models."""
        keys = ("format_version", "seconds", "peak_memory", "device")
        write_json(self.folder(out) / COST, {key: record[key] for key in keys})

    def training(self, out: Path) -> Training:
        """Read what the finished job left."""
        cost = read_record(self.folder(out) / COST)
        scores = read_evaluation(self.folder(out) / _SCORES).to_json()
        return Training(
            scores,
            cost["seconds"],
            cost["peak_memory"],
            cost["device"],
            after=scores.get("beside", {}),
            refused=self._refused(out),
        )

    def _refused(self, out: Path) -> list[str]:
        """Return the cases whose list of changes says why refining left them as they were."""
        lists = sorted((self.folder(out) / REFINED).glob(f"*{_CHANGES}"))
        return [path.name.removesuffix(_CHANGES) for path in lists if read_json(path).get("message")]


@dataclass(frozen=True)
class Ablation:
    """What an ablation has found so far.

    Attributes
    ----------
    out : Path
        The ablation's folder.
    results : dict
        The content of ablation.json.
    plan : TextTable or None
        The arms with their patches, and what was left to train when the call began.
    failures : sequence of str
        Why jobs failed. The others went on.
    """

    out: Path
    results: Result
    plan: TextTable | None = None
    failures: Sequence[str] = ()

    @property
    def report(self) -> Path:
        """The page with the findings, the tables and the view."""
        return self.out / REPORT


def claiming(
    out: Path, files: Iterable[Path], *, overwrite: bool, check_first: bool = True
) -> AbstractContextManager[Claim]:
    """Claim files of an ablation, after any other process that is writing them."""
    return claiming_results(out, files, job="ablate", overwrite=overwrite, check_first=check_first)


def collect(out: PathLike, *, page: bool = True, overwrite: bool = False) -> Ablation:
    """Write the tables and the report from whatever has finished in an ablation's folder.

    Parameters
    ----------
    out : path
        The folder of the ablation.
    page : bool
        Also write the report, which takes longer than the tables.
    overwrite : bool
        Replace tables and a report that you have changed.

    Returns
    -------
    Ablation
    """
    out = Path(out)
    if not (out / DESIGN).exists():
        raise InputError(f"{out} has no {DESIGN}, so it is not the -o of an ablation.")
    # Reading stands within the claim, or a process that read earlier could write later.
    with claiming(out, [out / name for name in RESULTS], overwrite=overwrite) as claim:
        design = read_record(out / DESIGN)
        trainings = {
            name: {
                seed: job.training(out) for seed in design["seeds"] if (job := Job(name, seed)).finished(out)
            }
            for name, arm in design["arms"].items()
            if not arm["same_as"]
        }
        result = compare(design | {"format_version": FORMAT}, trainings)
        with claim.writing():
            write_json(out / "ablation.json", result)
            write_csv(out / "ablation.csv", *documents.records(result))
            write_text(out / "ablation.md", documents.markdown(result))
            write_text(out / "ablation.tex", documents.latex(result))
            if page:
                names = {arm: [Job(arm, seed).name for seed in seeds] for arm, seeds in trainings.items()}
                report_ablation(out, result, names)
    return Ablation(out, result)
