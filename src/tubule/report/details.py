"""An evaluation in full, as tables to sort."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from tubule.findings import KINDS, Kind
from tubule.metrics import Evaluation, sentences
from tubule.metrics.ranking import Difference, verdict
from tubule.report.blocks import Block, Cell, Section, Table, Text
from tubule.report.cells import Cells
from tubule.wording import length_text, number

MAX_ROWS = 1000
"""A table keeps its worst rows, so that the page opens quickly however many cases there are."""

_MAX_CELLS = 5000  # Of the table of each class in each case, for the same reason.
_CONFUSIONS = 20  # Later ones are slivers at the borders of classes.
_KIND_TITLES = [kind.replace("_", " ").capitalize() for kind in KINDS]


def details_section(cells: Cells) -> Section:
    """Return the statistics, then the tables of classes and cases, each beginning with the worst."""
    evaluation = cells.evaluation
    tables = [*_medians(cells)]
    if len(evaluation.methods) > 1:
        tables += [_tests(cells), _findings(evaluation), *_classes_by_method(cells), _cases_by_method(cells)]
    if not evaluation.ranking:
        own = [*_classes(cells), _cases(cells), *_classes_by_case(cells), _confusions(cells)]
        whose = f" ({evaluation.delivered})" if len(evaluation.methods) > 1 else ""
        tables += [replace(table, title=table.title + whose) for table in own]
    blocks: list[Block] = [_cut(table, MAX_ROWS) for table in tables if table.rows]
    rules = f"{sentences.rules(evaluation)} {evaluation.protocol.empty_class_rule}"
    return Section("Tables", [Text(f"Click a column's title to sort by it. {rules}"), *blocks])


def _cut(table: Table, limit: int) -> Table:
    if len(table.rows) <= limit:
        return table
    return replace(
        table, rows=table.rows[:limit], title=f"{table.title}: the worst {limit:,} of {len(table.rows):,}"
    )


def _counts(counts: Mapping[Kind, int] | None) -> list[str]:
    return ["-" if counts is None else f"{counts.get(kind, 0):,}" for kind in KINDS]


def _medians(cells: Cells) -> Iterator[Table]:
    evaluation = cells.evaluation
    if len(evaluation.cases) < 2:
        return

    def cell(estimate: Mapping, metric: str) -> str:
        median = evaluation.text(estimate["median"], metric)
        quartiles = cells.span(estimate, ("q1", "q3"), metric)
        return f"{median} ({quartiles})" if quartiles else median

    rows = [
        [method or "All cases", *(cell(own.statistics[metric], metric) for metric in evaluation.metrics)]
        for method, own in evaluation.methods.items()
    ]
    yield Table(["Method", *map(evaluation.title, evaluation.metrics)], rows, title="Medians, with quartiles")


def _tests(cells: Cells) -> Table:
    evaluation = cells.evaluation

    def row(one: Difference) -> list[str]:
        metric = one["metric"]
        return [
            f"{one['method']} minus {one['against']}",
            evaluation.title(metric),
            verdict(one),
            evaluation.text(one["mean"], metric, "+"),
            cells.span(one, ("low", "high"), metric, "+") or "-",
            evaluation.text(one["median"], metric, "+"),
            *(f"{p:.1e}" if 0 < p < 1e-3 else number(p) for p in (one["p"], one["p_holm"])),
        ]

    rows = list(map(row, evaluation.differences)) if len(evaluation.cases) > 1 else []
    sizes = ["Mean difference", "95% interval", "Median difference"]
    header = ["Pair", "Score", "Verdict", *sizes, "Wilcoxon's p", "p after Holm's correction"]
    return Table(header, rows, text_columns=3, title="Paired tests")


def _findings(evaluation: Evaluation) -> Table:
    totals = {method: own.finding_counts for method, own in evaluation.methods.items()}
    rows = [[method, *_counts(counts)] for method, counts in totals.items() if counts is not None]
    return Table(["Method", *_KIND_TITLES], rows, title="Findings")


def _classes(cells: Cells) -> Iterator[Table]:
    evaluation, classes = cells.evaluation, cells.evaluation.lead.classes
    metrics = evaluation.class_metrics
    rows: list[list[str | Cell]] = [
        [
            cells.of_class(value),
            *(cells.score(classes[value]["statistics"][metric]["mean"], metric) for metric in metrics),
            *map(str, (classes[value]["in_truth"], classes[value]["missed"], classes[value]["spurious"])),
        ]
        for value in (evaluation.weakest_classes() if metrics else ())
    ]
    header = ["Class", *map(evaluation.title, metrics), "In the truth of", "Missed in", "Only predicted in"]
    yield Table(header, rows, title="Classes")
    rows = [
        [cells.of_class(value), str(classes[value]["spurious"])]
        for value in evaluation.invented_classes()
        if value in classes
    ]
    yield Table(["Class", "Cases that have it predicted"], rows, title="Classes that no truth has")


def _cases(cells: Cells) -> Table:
    evaluation = cells.evaluation
    searched = evaluation.lead.finding_counts is not None
    rows: list[list[str | Cell]] = [
        [
            cells.of_case(name),
            *(cells.score(evaluation.cases[name].summary[metric], metric) for metric in evaluation.metrics),
            *(_counts(evaluation.cases[name].finding_counts) if searched else ()),
        ]
        for name in evaluation.worst_cases()
    ]
    header = ["Case", *map(evaluation.title, evaluation.metrics), *(_KIND_TITLES if searched else ())]
    return Table(header, rows, title="Cases")


def _classes_by_case(cells: Cells) -> Iterator[Table]:
    evaluation = cells.evaluation
    classes = sorted(cells.evaluation.lead.classes)
    if min(len(evaluation.cases), len(classes)) < 2 or not evaluation.class_metrics:
        return
    metric = evaluation.class_metrics[0]

    def row(name: str) -> list[str | Cell]:
        scores = {value: own[metric] for value, own in evaluation.cases[name].per_class.items()}
        return [cells.of_case(name), *(cells.score(scores.get(value, math.nan), metric) for value in classes)]

    header = ["Case", *(cells.of_class(value).text for value in classes)]
    title = f"{evaluation.title(metric)} of each class in each case"
    table = Table(header, list(map(row, evaluation.worst_cases())), title=title)
    yield _cut(table, 1 + _MAX_CELLS // len(classes))


def _confusions(cells: Cells) -> Table:
    mistaken: dict[tuple[int, int], float] = {}
    totals: dict[int, float] = {}
    for case in cells.evaluation.cases.values():
        for true, row in (case.confusion or {}).items():
            totals[true] = totals.get(true, 0) + sum(row.values())
            for predicted, length in row.items():
                if length and predicted not in (0, true):
                    mistaken[true, predicted] = mistaken.get((true, predicted), 0) + length
    rows: list[list[str | Cell]] = [
        [*map(cells.of_class, pair), length_text(length, 1), f"{100 * length / totals[pair[0]]:.1f}"]
        for pair, length in sorted(mistaken.items(), key=lambda item: -item[1])
    ]
    header = ["Class", "Predicted as", f"Centreline ({cells.evaluation.unit})", "Share of the class (%)"]
    return _cut(Table(header, rows, text_columns=2, title="Confusions"), _CONFUSIONS)


def _classes_by_method(cells: Cells) -> Iterator[Table]:
    evaluation = cells.evaluation
    invented = cells.evaluation.invented_classes()
    classes = [*evaluation.weakest_classes(), *invented]
    if len(classes) < 2 or not evaluation.class_metrics:
        return
    metric = evaluation.class_metrics[0]
    columns = [
        {value: entry["statistics"][metric]["mean"] for value, entry in own.classes.items()}
        for own in evaluation.methods.values()
    ]

    def row(value: int) -> list[str | Cell]:
        name = cells.of_class(value)
        scores = (cells.score(column.get(value, math.nan), metric) for column in columns)
        return [replace(name, text=f"{name.text} (in no truth)") if value in invented else name, *scores]

    title = f"Classes, by {evaluation.title(metric)}"
    yield Table(["Class", *evaluation.methods], list(map(row, classes)), title=title)


def _cases_by_method(cells: Cells) -> Table:
    evaluation = cells.evaluation
    metric = cells.evaluation.metrics[0]
    rows = [
        [
            cells.of_case(case),
            *(cells.score(own.cases[case].summary[metric], metric) for own in evaluation.methods.values()),
        ]
        for case in evaluation.worst_cases()
    ]
    return Table(["Case", *evaluation.methods], rows, title=f"Cases, by {evaluation.title(metric)}")
