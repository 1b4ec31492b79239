"""Check a whole data set, reading each case once."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from tubule.dataset.cases import Dataset
from tubule.dataset.classes import Classes
from tubule.dataset.comparisons import find_problems
from tubule.dataset.facts import CaseFacts, inspect_case
from tubule.dataset.problems import Problem
from tubule.errors import InputError
from tubule.execution.threads import map_threads, thread_count
from tubule.geometry.numbering import common_numbering

_MAX_DEFAULT_THREADS = 4  # Each holds a whole image.
_ERRORS_SHOWN = 20


@dataclass(frozen=True, eq=False)
class Survey:
    """What `check_dataset` found. Read cases through its `dataset`, which numbers them all alike."""

    dataset: Dataset
    cases: dict[str, CaseFacts]
    problems: tuple[Problem, ...]

    @property
    def ndim(self) -> int:
        """2 or 3, as in most cases."""
        return Counter(len(facts.grid.shape) for facts in self.cases.values()).most_common(1)[0][0]

    @property
    def channels(self) -> int:
        """The number of channels in most cases."""
        return Counter(facts.channels for facts in self.cases.values()).most_common(1)[0][0]

    def classes(self, case_names: Iterable[str] | None = None) -> Classes:
        """Return the classes that occur in the given cases; by default, in any."""
        dataset = self.dataset
        chosen = self.cases if case_names is None else case_names
        values = sorted({value for name in chosen for value in self.cases[name].counts} - {dataset.ignore})
        names = {value: dataset.names[value] for value in values if value in dataset.names}
        return Classes(tuple(values), names, dataset.ignore)

    def require_usable(self) -> None:
        """Raise one `InputError` with the errors; if there are none, log the warnings."""
        errors = [problem.message for problem in self.problems if problem.severity == "error"]
        if len(errors) > 1:
            listed = "".join(f"\n- {message}" for message in errors[:_ERRORS_SHOWN])
            rest = "\n`tubule check` lists them all." if len(errors) > _ERRORS_SHOWN else ""
            raise InputError(f"{self.dataset.root} has {len(errors)} problems:{listed}{rest}")
        if errors:
            raise InputError(errors[0])
        for problem in self.problems:
            logging.getLogger("tubule").warning(problem.message)


def check_dataset(
    dataset: Dataset, *, threads: int | None = None, advance: Callable[[], None] | None = None
) -> Survey:
    """Read every case and list every problem. `advance` is called after each case."""
    cases, problems = {}, list(dataset.problems)
    threads = threads or min(thread_count(None), _MAX_DEFAULT_THREADS)
    results = map_threads(partial(inspect_case, dataset), dataset.cases, threads)
    for name, (facts, own_problems) in zip(dataset.cases, results, strict=True):
        problems += own_problems
        if facts:
            cases[name] = facts
        if advance:
            advance()
    renumbering, names = common_numbering(
        {name: facts.counts.keys() - {dataset.ignore} for name, facts in cases.items()},
        {name: facts.names for name, facts in cases.items()},
        dataset.declared,
    )
    dataset = replace(dataset, renumbering=renumbering, names=names)
    cases = {name: facts.renumbered(renumbering[name]) for name, facts in cases.items()}
    return Survey(dataset, cases, (*problems, *find_problems(dataset, cases)))
