"""Predict many cases, and tell what became of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tubule import io
from tubule.errors import InputError
from tubule.execution.stages import Hardware, Progress, silent
from tubule.execution.workers import Workers
from tubule.jobs.predict.case import Delivery, ScanFiles
from tubule.jobs.predict.predictor import Predictor

_CASES_BESIDE_A_GPU = 3
"""One is read and one is written while the network runs on the third."""


@dataclass
class Predictions:
    """What became of each case.

    Attributes
    ----------
    files : dict of str to Path
        The label file of each case that has one.
    skipped : list of str
        Those among them that were finished before.
    failures : dict of str to str
        Why the others failed.
    probabilities : dict of str to Path
        Those files, if they were asked for.
    unrefined : dict of str to Path
        The network's own labels, which a run keeps beside the refined ones.
    changes : dict of str to dict
        What refining changed and doubts in each refined case.
    """

    files: dict[str, Path] = field(default_factory=dict)
    skipped: list[str] = field(default_factory=list)
    failures: dict[str, str] = field(default_factory=dict)
    probabilities: dict[str, Path] = field(default_factory=dict)
    unrefined: dict[str, Path] = field(default_factory=dict)
    changes: dict[str, dict[str, Any]] = field(default_factory=dict)

    def require_all(self) -> None:
        """Raise one error that lists every failure."""
        lines = list(self.failures.values())
        total = len(self.failures) + len(self.files)
        if lines:
            heading = [f"{len(lines)} of {total} cases failed:"] if total > 1 else []
            raise InputError("\n".join(heading + lines))


def deliver(
    work: Callable[[ScanFiles], bool],
    cases: Sequence[ScanFiles],
    delivery: Delivery,
    predictor: Predictor,
    *,
    hardware: Hardware,
    progress: Progress,
    scheduler: str | None = None,
) -> Predictions:
    """Call `work`, which is `delivery.predict` here or on a Dask worker, for each case."""
    from tubule.integrations.nnunet.devices import borrowed_torch

    at_once = 1 if str(predictor.device) == "cpu" else _CASES_BESIDE_A_GPU
    workers = Workers(at_once, scheduler, progress=progress if len(cases) > 1 or scheduler else silent)
    with borrowed_torch(hardware.threads):
        predicted_now, failures = workers.map("Predicting", work, {case.name: case for case in cases})

    result = Predictions(failures=failures)
    for case in (case for case in cases if case.name in predicted_now):
        files = delivery.wanted(case)
        result.files[case.name] = case.labels
        if not predicted_now[case.name]:
            result.skipped.append(case.name)
        if "probabilities" in files:
            result.probabilities[case.name] = files["probabilities"]
        if "unrefined" in files:
            result.unrefined[case.name] = files["unrefined"]
        if "changes" in files:
            result.changes[case.name] = io.read_json(files["changes"])
    return result
