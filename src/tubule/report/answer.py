"""The top of a report: the scores, the weakest classes and the worst cases; or how methods compare."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tubule.metrics import METRICS, Evaluation, sentences
from tubule.metrics.ranking import Difference, verdict
from tubule.report.blocks import Block, Facts, Gallery, Interval, Intervals, Section, Table, Text
from tubule.report.cells import Cells
from tubule.wording import counted, number, some_of

WORST = 6
"""So many classes and cases are plotted at the top, which fits one screen. The tables have the rest."""


def answer_section(cells: Cells, cautions: Sequence[str] = ()) -> Section:
    """Return what a reader wants first. `cautions` are those that the evaluation does not know of."""
    evaluation = cells.evaluation
    blocks = _ranking(cells) if evaluation.ranking else _means(cells)
    return Section("Scores", [*blocks, *map(Text, [*cautions, *sentences.cautions(evaluation)])])


def differences_plot(title: str, metric: str, rows: list[Interval]) -> Intervals:
    """Return a plot of paired differences, whose title says which side is better."""
    return Intervals(f"{title}: {'right' if METRICS[metric].higher_is_better else 'left'} is better", rows)


def _means(cells: Cells) -> Iterator[Block]:
    evaluation, lead = cells.evaluation, cells.evaluation.lead
    titles = {metric: evaluation.title(metric) for metric in evaluation.metrics}
    ranges = {title: cells.span(lead.statistics[one], ("low", "high"), one) for one, title in titles.items()}
    yield Facts({title: evaluation.text(lead.summary[one], one) for one, title in titles.items()}, ranges)
    cases = counted(lead.counts["cases"] - lead.counts["empty_cases"], "case")
    intervals = ", with their 95% intervals" if any(ranges.values()) else ""
    yield Text(f"Means over {cases} and {counted(len(lead.classes), 'class')}{intervals}.")
    if len(evaluation.methods) > 1:
        yield _methods(evaluation, {})
    elif found := sentences.found(lead):
        yield Text(found)
    yield Gallery(list(_worst(cells)))
    if invented := [value for value in evaluation.invented_classes() if value in lead.classes]:
        names = some_of(cells.of_class(value).text for value in invented)
        yield Text(f"Predicted, but in no truth: {names}. Each counts as a miss where it was predicted.")


def _worst(cells: Cells) -> Iterator[Intervals]:
    evaluation, lead = cells.evaluation, cells.evaluation.lead

    def plot(title: str, metric: str, rows: list[Interval]) -> Intervals:
        reach = evaluation.scale(metric) if METRICS[metric].kind == "share" else 0
        return Intervals(f"{title}, by {evaluation.title(metric)}", rows, reach)

    if len(classes := evaluation.weakest_classes()) > 1 and evaluation.class_metrics:
        metric = evaluation.class_metrics[0]
        rows = [
            cells.interval(cells.of_class(value), lead.classes[value]["statistics"][metric], metric)
            for value in classes[:WORST]
        ]
        yield plot("Weakest classes", metric, rows)
    if len(lead.cases) > 1:
        metric = evaluation.metrics[0]
        rows = [
            cells.interval(cells.of_case(case), {"mean": lead.cases[case].summary[metric]}, metric)
            for case in evaluation.worst_cases()[:WORST]
        ]
        yield plot("Worst cases", metric, rows)


def _methods(evaluation: Evaluation, places: dict[str, list[str]]) -> Table:
    """Return a row for each method: the columns of `places`, its means, and the total of its findings."""
    methods = evaluation.methods.values()
    columns = places | {
        evaluation.title(metric): [evaluation.text(own.summary[metric], metric) for own in methods]
        for metric in evaluation.metrics
    }
    totals = [own.finding_counts for own in methods]
    if any(counts is not None for counts in totals):
        columns["Findings"] = ["-" if counts is None else f"{sum(counts.values()):,}" for counts in totals]
    return Table(["Method", *columns], list(zip(evaluation.methods, *columns.values(), strict=True)))


def _ranking(cells: Cells) -> Iterator[Block]:
    evaluation, ranking = cells.evaluation, cells.evaluation.ranking
    yield Text(sentences.answer(evaluation), is_answer=True)
    places = {"Rank": [str(row.rank) for row in ranking]}
    kept = ""
    if not math.isnan(ranking[0].kept):
        places["Rank kept (%)"] = [number(100 * row.kept, 0) for row in ranking]
        kept = " Rank kept is how often a method has the same rank when the cases are drawn again at random."
    if evaluation.protocol.ranked_by == "mean_score":
        metric = evaluation.protocol.ranking_metrics[0]
        places["Mean score"] = [evaluation.text(row.mean_score, metric) for row in ranking]
    else:
        places["Mean rank"] = [number(row.mean_rank, 2) for row in ranking]
    yield _methods(evaluation, places)
    yield Text(f"{sentences.ranking_rule(evaluation)}{kept}")

    best = ranking[0].method
    plots: dict[str, list[Interval]] = {metric: [] for metric in evaluation.metrics}
    for one in (one for one in evaluation.differences if one["against"] == best):
        plots[one["metric"]].append(_difference(cells, one))
    yield Gallery([differences_plot(evaluation.title(metric), metric, own) for metric, own in plots.items()])
    yield Text(
        f"The plots show each method minus {best}, case by case, with 95% intervals. "
        f"A hollow dot marks no clear difference. {sentences.CLEAR}"
    )


def _difference(cells: Cells, difference: Difference) -> Interval:
    row = cells.interval(difference["method"], difference, difference["metric"])
    mean = cells.evaluation.text(difference["mean"], difference["metric"], "+")
    said = verdict(difference)
    return replace(row, text=f"{mean}, {said}", clear=said in ("better", "worse"))
