"""Data sets: pair their files, check them, number their classes and split their cases."""

from tubule.dataset.cases import Case, Dataset
from tubule.dataset.classes import Classes
from tubule.dataset.facts import CaseFacts
from tubule.dataset.layout import open_dataset
from tubule.dataset.problems import Problem
from tubule.dataset.splitting import Split, related_cases, split_cases
from tubule.dataset.survey import Survey, check_dataset

__all__ = [
    "Case",
    "CaseFacts",
    "Classes",
    "Dataset",
    "Problem",
    "Split",
    "Survey",
    "check_dataset",
    "open_dataset",
    "related_cases",
    "split_cases",
]
