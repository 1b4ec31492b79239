"""Score a model's predictions for cases of its data set."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tubule.dataset import Dataset
from tubule.errors import InputError
from tubule.jobs.evaluate import log_cautions, score_methods
from tubule.jobs.evaluate.case import CaseFiles, ScoringOptions
from tubule.jobs.evaluate.page import score_sections
from tubule.jobs.plan.request import Request
from tubule.metrics import Evaluation
from tubule.report import Section

REFINED, ALONE = "Refined", "Network alone"


def scoring_options(dataset: Dataset, *, findings: bool = True) -> ScoringOptions:
    """Return the options that read and score cases as they were read for training."""
    reading = replace(dataset.reading, names=dataset.names or None)
    return ScoringOptions(reading=reading, ignore=dataset.ignore, findings=findings)


@dataclass(frozen=True)
class Scorer:
    """`methods` has each method's label file for each case. The first is the one that is delivered."""

    dataset: Dataset
    request: Request
    methods: Mapping[str, Mapping[str, Path]]

    def score(self, *, findings: bool = True) -> Evaluation:
        """Score every case, or raise an error."""
        options = scoring_options(self.dataset, findings=findings)
        evaluation = score_methods(
            self._cases(), options, self.request.workers, delivered=next(iter(self.methods))
        )
        log_cautions(evaluation)
        if evaluation.errors:
            raise InputError("\n".join(evaluation.errors))
        return evaluation

    def sections(self, evaluation: Evaluation, changes: Mapping[str, Any]) -> tuple[Section, ...]:
        """Return the answer, the view and the tables of a report, given what refining changed in each case."""
        cases = self._cases()
        images = {name: self.dataset.cases[name].images for name in cases}
        options = scoring_options(self.dataset)
        threads = self.request.hardware.threads
        return score_sections(evaluation, cases, options, images, changes=changes, threads=threads)

    def _cases(self) -> dict[str, CaseFiles]:
        return {
            name: CaseFiles(
                self.dataset.cases[name].labels,
                {method: files[name] for method, files in self.methods.items()},
            )
            for name in next(iter(self.methods.values()))
        }
