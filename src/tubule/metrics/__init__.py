"""Scores of a prediction against the truth, and the places where it fails."""

from tubule.findings import Finding
from tubule.metrics.betti import betti_numbers
from tubule.metrics.catalogue import METRICS
from tubule.metrics.cohort import CaseScores, Cohort
from tubule.metrics.evaluation import Evaluation
from tubule.metrics.faults import Faults, find_faults
from tubule.metrics.protocols import PROTOCOLS, Protocol, choose_protocol
from tubule.metrics.scoring import Scores, evaluate

__all__ = [
    "METRICS",
    "PROTOCOLS",
    "CaseScores",
    "Cohort",
    "Evaluation",
    "Faults",
    "Finding",
    "Protocol",
    "Scores",
    "betti_numbers",
    "choose_protocol",
    "evaluate",
    "find_faults",
]
