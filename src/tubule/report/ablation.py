"""An ablation: its findings, the plot of its differences, and its tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np

from tubule.ablation.text_tables import (
    entry_title,
    findings,
    heading,
    scale,
    score_text,
    tables,
    verdict_text,
)
from tubule.report.answer import WORST, differences_plot
from tubule.report.blocks import Block, Gallery, Interval, Intervals, Section, Table, Text
from tubule.report.figures import line_chart
from tubule.wording import as_float, number


def ablation_sections(result: dict[str, Any]) -> list[Section]:
    """Return the answer, the plots of differences, and the other tables. `result` is what ablation.json holds."""
    shown: list[list[Block]] = [
        [Table(one.header, one.rows, one.text_columns, one.title), Text(one.note)] for one in tables(result)
    ]
    scores, *others = shown
    has_headline = result.get("best") or any(one["kind"] == "whole" for one in result.get("comparisons", ()))
    first, *rest = findings(result)
    sentences = [Text(first, is_answer=bool(has_headline)), *map(Text, rest)]
    answer: list[Block] = [*sentences, *scores, Gallery(list(_weakest(result)))]
    details = Section("Tables", [block for pair in others for block in pair])
    return [Section("Findings", answer), *_differences(result), details]


def _differences(result: dict[str, Any]) -> Iterator[Section]:
    """Plot what the paper's parts give apart from what Tubule adds."""
    arms = result["arms"].values()
    comparisons = result.get("comparisons", ())
    groups = {
        ("The paper's parts", "Each network alone, minus its baseline"): {
            arm["title"]: arm["differences"] for arm in arms if not arm.get("additions")
        },
        ("Tubule's additions", "Differences between two arms"): {
            ", minus ".join(entry_title(one[side], result) for side in ("first", "second")): one[
                "differences"
            ]
            for one in comparisons
        },
        ("After the network", "Post-processing and refining, each minus the same network alone"): {
            entry_title((name, stage), result): scored["differences"]
            for name, arm in result["arms"].items()
            for stage, scored in ({} if arm["same_as"] else arm.get("after", {})).items()
        },
    }
    for (title, text), compared in groups.items():
        rows = [row for row in compared.items() if row[1]]
        plots = [
            differences_plot(heading(metric, result), metric, [_difference(*row, metric) for row in rows])
            for metric in result["metrics"]
        ]
        note = Text(f"{text}, with 95% intervals. A hollow dot marks no clear difference.")
        yield Section(title, [note, Gallery(plots)] if rows else [])


def curves_section(folds: Mapping[str, Sequence[Mapping[str, Any]]]) -> Section:
    """Plot each arm's mean over the records of its seeds. Their losses do not compare."""
    charts = {"pseudo_dice": "Dice", "validation_present_recall": "skeleton recall"}
    figures = []
    for key, name in charts.items():
        means = {
            title: np.array([record["curves"][key] for record in records], float).mean(axis=0).tolist()
            for title, records in folds.items()
            if records
        }
        if curves := {title: curve for title, curve in means.items() if np.isfinite(curve).any()}:
            caption = f"The {name} on validation patches, as the mean over seeds."
            figures.append(line_chart(curves, caption, start=1, x_label="epoch", y_label=name))
    return Section("Training", [Gallery(figures)] if figures else [])


def _weakest(result: dict[str, Any]) -> Iterator[Intervals]:
    """Plot the classes and the cases with the lowest Dice, as means over the arms that were trained."""
    classes, cases = defaultdict(list), defaultdict(list)
    for arm in (arm for arm in result["arms"].values() if arm["seeds"] and not arm["same_as"]):
        for name, scores in arm["classes"].items():
            if scores.get("in_truth", True):
                classes[name].append(as_float(scores["dice"]))
        for seed in arm["values"]["dice"]:
            for name, value in zip(result["cases"], seed, strict=True):
                cases[name].append(as_float(value))
    for title, groups in (("Weakest classes", classes), ("Worst cases", cases)):
        known = {name: list(filter(math.isfinite, values)) for name, values in groups.items()}
        means = sorted((scale("dice") * fmean(values), name) for name, values in known.items() if values)
        if len(means) > 1:
            rows = [Interval(name, number(mean, 2), mean) for mean, name in means[:WORST]]
            yield Intervals(
                f"{title} of the networks alone, by {heading('dice', result)}", rows, scale("dice")
            )


def _difference(title: str, differences: Mapping[str, Any], metric: str) -> Interval:
    difference = differences[metric]
    mean, low, high = (scale(metric) * as_float(difference[key]) for key in ("mean", "low", "high"))
    text = f"{score_text(difference['mean'], metric, '+')}, {verdict_text(difference)}"
    return Interval(title, text, mean, low, high, clear=difference["verdict"] in ("better", "worse"))
