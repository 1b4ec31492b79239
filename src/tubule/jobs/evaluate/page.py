"""The report of a scoring, which `evaluate` writes as it is and `run` adds to."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tubule.dataset import open_dataset
from tubule.errors import InputError
from tubule.jobs.evaluate.case import ScoringOptions
from tubule.jobs.evaluate.pairing import CaseFiles
from tubule.jobs.evaluate.view import Shown, chosen_cases, read_scenes, view_section
from tubule.metrics import Evaluation
from tubule.report import Section, write_report
from tubule.report.answer import answer_section
from tubule.report.cells import Cells
from tubule.report.details import details_section
from tubule.wording import counted, some_of


def score_sections(
    evaluation: Evaluation,
    cases: Mapping[str, CaseFiles],
    settings: ScoringOptions,
    images: Mapping[str, Sequence[Path]],
    *,
    changes: Mapping[str, Mapping[str, Any]] | None = None,
    **running: Any,
) -> tuple[Section, Section, Section]:
    """Return the answer, the viewer and the tables for the result of `score_methods(cases, settings)`.

    `images` has the files of the cases whose image is known. If the first method is the second one refined,
    `changes` has each case's record of that. `running` are options of `read_scenes`.
    """
    first, *others = evaluation.methods
    refined = {name: {first: (others[0], record)} for name, record in (changes or {}).items()}
    shown = [
        Shown(name, cases[name], images.get(name, ()), refined.get(name, {}))
        for name in chosen_cases(evaluation)
    ]
    scenes = read_scenes(shown, settings, evaluation, **running)
    cells = Cells(evaluation, scenes)
    view = view_section(scenes, _which(len(scenes), len(evaluation.cases)))
    refused = [name for name, record in (changes or {}).items() if record.get("message")]
    cautions = [_refusals(refused, len(cases))] if refused else []
    return answer_section(cells, cautions), view, details_section(cells)


def report_scores(
    path: Path,
    evaluation: Evaluation,
    cases: Mapping[str, CaseFiles],
    settings: ScoringOptions,
    **running: Any,
) -> None:
    """Write the report of `tubule evaluate`."""
    methods = list(evaluation.methods)
    title = f"Tubule scores of {methods[0] if len(methods) == 1 else f'{len(methods)} methods'}"
    write_report(path, title, score_sections(evaluation, cases, settings, _images_beside(cases), **running))


def _which(shown: int, total: int) -> str:
    if shown == total:
        return "1 case." if total == 1 else f"{total} cases, the worst first."
    chosen = "the worst, then the median and the best" if shown > 4 else "the worst"
    return f"{shown} of {total:,} cases: {chosen}. To see another, give its two files to tubule evaluate."


def _refusals(refused: Sequence[str], total: int) -> str:
    return (
        f"Refining refused {len(refused)} of {counted(total, 'case')}, which count with the network's own "
        f"labels: {some_of(refused)}. Each one's list of changes says why."
    )


def _images_beside(cases: Mapping[str, CaseFiles]) -> dict[str, Sequence[Path]]:
    """Find the images of truths that lie in a data set's folder of labels."""
    images: dict[Path, Sequence[Path]] = {}
    with suppress(InputError, OSError):
        root = next(iter(cases.values())).truth.absolute().parent.parent
        images = {case.labels: case.images for case in open_dataset(root).cases.values()}
    return {name: images.get(case.truth.absolute(), ()) for name, case in cases.items()}
