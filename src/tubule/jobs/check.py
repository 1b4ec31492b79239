"""`tubule check`: every problem of a data set and of its split."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tubule.dataset import Problem, Split, Survey, check_dataset, split_cases
from tubule.dataset.facts import image_digest
from tubule.dataset.problems import collecting
from tubule.dataset.splitting import group_sizes
from tubule.execution.stages import Progress, silent
from tubule.io import list_images, read_image, warn_if_pixels
from tubule.io.atomic import PathLike
from tubule.jobs.source import Source

_VERSION = 2


@dataclass(frozen=True)
class ClassCount:
    """In how many cases and voxels a class occurs."""

    value: int
    name: str | None
    cases: int
    voxels: int


@dataclass(frozen=True)
class Checked:
    """What a data set holds, and what is wrong with it.

    Attributes
    ----------
    cases : int
    dimensions, channels : int or None
        As in most cases; None if none could be read.
    classes : list of ClassCount
    split : Split or None
        None if the cases cannot be split.
    groups : dict of int to int
        For each size, how many sets of related cases have it.
    declaration : Path or None
        The dataset.json that was found.
    ignore : int or None
        The value that it declares for unlabelled voxels.
    problems : list of Problem
        Errors first.
    """

    cases: int
    dimensions: int | None
    channels: int | None
    classes: list[ClassCount]
    split: Split | None
    groups: dict[int, int]
    declaration: Path | None
    ignore: int | None
    problems: list[Problem]

    @property
    def errors(self) -> list[Problem]:
        """The problems that stop a training."""
        return [problem for problem in self.problems if problem.severity == "error"]

    def to_json(self) -> dict[str, Any]:
        """Return what `tubule check --json` prints."""
        return {"format_version": _VERSION, **asdict(self)} | {
            "split": self.split and self.split.to_json(),
            "groups": [{"size": size, "count": count} for size, count in self.groups.items()],
            "declaration": self.declaration and str(self.declaration),
        }


def check(
    dataset: PathLike | Source, *, seed: int = 0, threads: int | None = None, progress: Progress = silent
) -> Checked:
    """Read every case of a data set once, and list all problems.

    Parameters
    ----------
    dataset : path or Source
        A `Source` also says how to read and split it.
    seed : int
        That of the split, as in `run`.
    threads : int, optional
        How many cases are read at once.
    progress : callable
        As in `tubule.predict`.

    Returns
    -------
    Checked
        What the data set holds, and its problems.
    """
    source = dataset if isinstance(dataset, Source) else Source(Path(dataset))
    opened = source.open()
    with progress("Reading", len(opened.cases)) as advance:
        survey = check_dataset(opened, threads=threads, advance=advance)
    problems, split = list(survey.problems), None
    with collecting(problems, "split"):
        split = split_cases(survey, split=source.split, groups=source.groups, seed=seed)
    with collecting(problems, "regions"):
        opened.require_plain_classes()
    with collecting(problems, "unreadable"):
        problems.extend(_leaks_into_unlabelled(survey))
    if source.groups and split and len(split.groups) == len(opened.cases):
        problems.append(Problem("split", f"{source.groups} keeps no two cases together.", "warning"))
    warn_if_pixels(facts.grid for facts in survey.cases.values())
    return Checked(
        cases=len(opened.cases),
        dimensions=survey.ndim if survey.cases else None,
        channels=survey.channels if survey.cases else None,
        classes=_count_classes(survey),
        split=split,
        groups=group_sizes(split.groups if split else ()),
        declaration=opened.declaration,
        ignore=opened.ignore,
        problems=sorted(problems, key=lambda problem: problem.severity),
    )


def _count_classes(survey: Survey) -> list[ClassCount]:
    names = survey.dataset.names
    cases: Counter[int] = Counter(dict.fromkeys(names, 0))
    voxels: Counter[int] = Counter()
    for facts in survey.cases.values():
        cases.update(facts.counts.keys() - {survey.dataset.ignore})
        voxels.update(facts.counts)
    return [ClassCount(value, names.get(value), cases[value], voxels[value]) for value in sorted(cases)]


def _leaks_into_unlabelled(survey: Survey) -> Iterator[Problem]:
    """Find cases that are also in an imagesTs without labels, which only `tubule predict` would meet."""
    dataset = survey.dataset
    folder = survey.dataset.root / "imagesTs"
    if not folder.is_dir() or folder in dataset.inputs or not survey.cases:
        return
    case_of = {facts.image_digest: dataset.cases[name] for name, facts in survey.cases.items()}
    for paths in list_images(folder, channels=survey.channels).values():
        if case := case_of.get(image_digest(read_image(paths))):
            message = (
                f"Duplicate cases: the test image {paths[0]} is the same as {case.images[0]}. Remove one."
            )
            yield Problem("duplicates", message)
