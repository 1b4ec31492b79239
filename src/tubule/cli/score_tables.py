"""Print an evaluation."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import click

from tubule.cli.terminal import print_table, printable
from tubule.findings import KINDS
from tubule.metrics import Evaluation, sentences
from tubule.metrics.ranking import verdict
from tubule.wording import finding_text, length_text, number

_ROWS_SHOWN = 10


def print_scores(evaluation: Evaluation) -> None:
    """Print a ranking; or one method's cases, classes, summary and findings, and any method beside it."""
    if evaluation.ranking:
        _say(sentences.answer(evaluation) + "\n")
        _print_ranking(evaluation)
    else:
        _print_cases(evaluation)
        _print_classes(evaluation)
        _print_findings(evaluation)
    if len(evaluation.methods) > 1:
        _print_methods(evaluation)
    _say("\n" + sentences.rules(evaluation))


def _say(text: str) -> None:
    click.echo(printable(text))


def _print(evaluation: Evaluation, title: str, rows: Iterable[list[str]]) -> None:
    print_table([title, *map(evaluation.title, evaluation.protocol.metrics)], rows)


def _cells(evaluation: Evaluation, estimates: Mapping[str, Any], form: str, sign: str = "") -> list[str]:
    """Fill a form such as "{low} to {high}" from each score's estimate."""

    def cell(metric: str) -> str:
        fields = (field for field in estimates[metric] if f"{{{field}}}" in form)
        return form.format(
            **{key: evaluation.text(estimates[metric][key], metric, sign, 4) for key in fields}
        )

    return [cell(metric) if metric in estimates else "" for metric in evaluation.protocol.metrics]


def _values(evaluation: Evaluation, row: Mapping[str, float]) -> list[str]:
    return _cells(evaluation, {metric: {"value": value} for metric, value in row.items()}, "{value}")


def _print_cases(evaluation: Evaluation) -> None:
    """Print the cases; of many, the worst."""
    cases = evaluation.cases
    names = [name for name in cases if cases[name].per_class]
    title = "Case"
    if len(names) > _ROWS_SHOWN:
        names = evaluation.worst_cases()[:_ROWS_SHOWN]
        title = f"Worst {_ROWS_SHOWN} cases"
    if len(names) > 1:
        _print(evaluation, title, ([name, *_values(evaluation, cases[name].summary)] for name in names))
        click.echo()


def _print_classes(evaluation: Evaluation) -> None:
    cohort = evaluation.lead
    invented = evaluation.invented_classes()
    counts, statistics = cohort.counts, cohort.statistics
    rows = [
        [
            f"{value} {own['name'] or ''}".strip() + (" (in no truth)" if value in invented else ""),
            *_cells(evaluation, own["statistics"], "{mean}"),
        ]
        for value, own in sorted(cohort.classes.items(), key=lambda item: item[0] in invented)
        if len(cohort.classes) > 1 or own["name"]
    ]
    scored = counts["cases"] - counts["empty_cases"]
    forms = {
        f"Mean of {scored} cases": "{mean}",
        "Deviation": "{std}",
        "95% interval": "{low} to {high}",
        "Median": "{median}",
        "Quartiles": "{q1} to {q3}",
    }
    for title, form in (forms if scored > 1 else {"All": "{mean}"}).items():
        rows.append([title, *_cells(evaluation, statistics, form)])
    unmatched = counts["missed_classes"] or counts["spurious_classes"]
    if unmatched:
        rows.append(["Classes in both maps", *_values(evaluation, cohort.matched)])
    _print(evaluation, "Class", rows)
    if unmatched:
        _say(
            f"\nClasses missed: {counts['missed_classes']}; only predicted: {counts['spurious_classes']}. "
            f"{evaluation.protocol.empty_class_rule}"
        )
    if counts["empty_cases"]:
        _say(f"\nCases left out because they have no class: {counts['empty_cases']}.")


def _print_findings(evaluation: Evaluation) -> None:
    if totals := sentences.found(evaluation.lead):
        _say("\n" + totals)
    findings = [(name, one) for name, case in evaluation.cases.items() for one in case.findings or ()]
    rows = [
        [
            name,
            one.kind.replace("_", " "),
            finding_text(vars(one), evaluation.names, evaluation.unit),
            *(length_text(x, 1) for x in one.position),
        ]
        for name, one in sorted(findings, key=lambda entry: -entry[1].length)[:_ROWS_SHOWN]
    ]
    if rows:
        print_table(["Case", "Longest", "", "R", "A", "S"], rows, text_columns=3)


def _print_ranking(evaluation: Evaluation) -> None:
    by_score = evaluation.protocol.ranked_by == "mean_score"
    scale = evaluation.protocol.ranking_metrics[0]
    rows = (
        [
            row.rank,
            row.method,
            evaluation.text(row.mean_score, scale, digits=4) if by_score else number(row.mean_rank, 2),
            "-" if math.isnan(row.kept) else f"{row.kept:.0%}",
            *_values(evaluation, evaluation.methods[row.method].summary),
        ]
        for row in evaluation.ranking
    )
    titles = map(evaluation.title, evaluation.protocol.metrics)
    header = ["Rank", "Method", "Mean score" if by_score else "Mean rank", "Keeps rank", *titles]
    print_table(header, rows, text_columns=2)


def _print_methods(evaluation: Evaluation) -> None:
    methods = evaluation.methods
    first = next(iter(evaluation.methods))
    several = len(evaluation.cases) > 1
    if not evaluation.ranking:
        click.echo()
        _print(
            evaluation, "Mean", ([name, *_values(evaluation, own.summary)] for name, own in methods.items())
        )
    if several:
        click.echo()
        form = "{median} ({q1} to {q3})"
        rows = ([name, *_cells(evaluation, own.statistics, form)] for name, own in methods.items())
        _print(evaluation, "Median (quartiles)", rows)
        _print_differences(evaluation, first)
    totals = {name: counts for name, own in methods.items() if (counts := own.finding_counts) is not None}
    if totals:
        click.echo()
        header = ["Findings", *(kind.replace("_", " ").capitalize() for kind in KINDS)]
        print_table(header, ([name, *(own.get(kind, 0) for kind in KINDS)] for name, own in totals.items()))


def _print_differences(evaluation: Evaluation, first: str) -> None:
    _say(f"\nDifference from {first}, as each method minus it, case by case. {sentences.CLEAR}")
    rows = []
    for method in list(evaluation.methods)[1:]:
        pair = (one for one in evaluation.differences if (one["method"], one["against"]) == (method, first))
        own = {one["metric"]: one for one in pair}
        rows += [
            [method, *map(verdict, own.values())],
            ["  mean (95% interval)", *_cells(evaluation, own, "{mean} ({low} to {high})", "+")],
            ["  median", *_cells(evaluation, own, "{median}", "+")],
            ["  corrected p", *(f"{one['p_holm']:.2g}" for one in own.values())],
        ]
    _print(evaluation, "Method", rows)
