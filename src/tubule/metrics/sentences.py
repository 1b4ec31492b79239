"""An evaluation in words, for the terminal and the report alike. No sentence names a path."""

import math
from collections.abc import Iterator

import numpy as np

from tubule.metrics.catalogue import METRICS
from tubule.metrics.cohort import Cohort
from tubule.metrics.evaluation import Evaluation
from tubule.metrics.ranking import Difference, is_significant, verdict
from tubule.metrics.statistics import LEVEL
from tubule.wording import all_of, counted, some_of

CLEAR = (
    "A difference is clear if the 95% interval of its mean excludes zero, Wilcoxon's p is below 0.05 after "
    "Holm's correction, and the median does not point the other way."
)


def answer(evaluation: Evaluation) -> str:
    """Say who ranks first and how surely, or how the delivered method differs from the others."""
    first, *others = evaluation.methods
    if not evaluation.ranking:
        return " ".join(_against(evaluation, first, other) for other in others)
    best = evaluation.ranking[0]
    scored = counted(len(evaluation.cases), "case")
    if tied := [row.method for row in evaluation.ranking[1:] if row.rank == best.rank]:
        return f"{all_of([first, *tied])} share first place on {scored}. {_lead(evaluation, tied[0])}"
    kept = "" if math.isnan(best.kept) else f", and in {best.kept:.0%} of their resamples"
    return f"{first} ranks first on {scored}{kept}. {_lead(evaluation, others[0])}"


def _lead(evaluation: Evaluation, rival: str) -> str:
    first = next(iter(evaluation.methods))
    pair = [one for one in evaluation.differences if (one["method"], one["against"]) == (rival, first)]
    remarks: dict[str, list[str]] = {}
    for one in pair:
        if remark := _typical_case(evaluation, one):
            remarks.setdefault(remark, []).append(METRICS[one["metric"]].title)
    sentences = (f"In {all_of(titles)}, {remark}." for remark, titles in remarks.items())
    return " ".join([_clear_differences(evaluation, pair), *sentences])


def _clear_differences(evaluation: Evaluation, pair: list[Difference]) -> str:
    first, rival = pair[0]["against"], pair[0]["method"]
    sides = []
    for side, of_rival in (("better", "worse"), ("worse", "better")):
        if titles := [METRICS[one["metric"]].title for one in pair if verdict(one) == of_rival]:
            sides.append(f"{side} in {all_of(titles)}")
    if sides:
        # A case with an empty truth has a score only for a method that predicts something in it.
        shared = min(one["count"] for one in pair)
        where = (
            f", on the {shared} cases that have a score for both" if shared < len(evaluation.cases) else ""
        )
        return f"Against {rival}, {first} is clearly {' and '.join(sides)}{where}."
    # Even a lead in every case has a p of 2 in 2 ** cases, which the correction multiplies.
    needed = 1 + math.floor(math.log2(2 * len(evaluation.differences) / (1 - LEVEL)))
    if len(evaluation.cases) < needed:
        return f"No difference can be clear with fewer than {needed} cases."
    return f"No score differs clearly between {first} and {rival}."


def _typical_case(evaluation: Evaluation, difference: Difference) -> str:
    """Say what the mean hides about most cases; nothing if it hides nothing."""
    said = verdict(difference)
    if said != "mean and median disagree" and not (said == "unclear" and is_significant(difference)):
        return ""
    metric = difference["metric"]
    methods = (difference["method"], difference["against"])
    own, other = (
        np.array([evaluation.methods[method].cases[case].summary[metric] for case in evaluation.cases])
        for method in methods
    )
    gains = (own - other if METRICS[metric].higher_is_better else other - own).round(12)
    wins = dict(zip(methods, (np.sum(gains > 0), np.sum(gains < 0)), strict=True))
    seldom, often = sorted(methods, key=wins.__getitem__)
    most = f"{often} is better in {wins[often]} of {difference['count']} cases"
    if said == "unclear":
        return f"{most}, but the interval of the mean difference includes zero"
    return f"the mean and the median disagree: {seldom} has the better mean, but {most}"


def _against(evaluation: Evaluation, first: str, other: str) -> str:
    own = evaluation.summary
    theirs = evaluation.methods[other].summary
    scores = (
        f"{evaluation.title(one)} {evaluation.text(own[one], one)} against {evaluation.text(theirs[one], one)}"
        for one in evaluation.metrics
    )
    return f"{first[:1].upper()}{first[1:]} against {other}: {', '.join(scores)}."


def ranking_rule(evaluation: Evaluation) -> str:
    """Say what decides the ranking, and which of the challenge's scores it lacks."""
    protocol = evaluation.protocol
    rule = "the mean of" if protocol.ranked_by == "mean_score" else "their mean rank in"
    titles = all_of([METRICS[metric].title for metric in protocol.ranking_metrics])
    return f"Methods are ranked by {rule} {titles}."


def rules(evaluation: Evaluation) -> str:
    """Say how the scores were taken."""
    protocol, scope = evaluation.protocol, evaluation.scope
    metrics = protocol.metrics
    parts = [f"Protocol {protocol.name}"]
    if protocol.has_distances:
        parts.append(f"surfaces as in {protocol.surface}")
    parts += [f"{METRICS[one].title} of all classes merged" for one in protocol.merged if one in metrics]
    if trimmed := [METRICS[one].title for one in metrics if one in protocol.largest_component]:
        which = "" if len(trimmed) == len(metrics) else f" for {', '.join(trimmed)}"
        parts.append(f"only the prediction's largest component{which}")
    if scope.classes:
        parts.append(f"classes {', '.join(scope.classes)}")
    if scope.ignore:
        parts.append(f"voxels of value {scope.ignore} in the truth are ignored")
    sentences = ["; ".join(parts) + ".", *([ranking_rule(evaluation)] if evaluation.ranking else [])]
    if protocol.omitted:
        sentences.append(f"The challenge also ranks by {all_of(protocol.omitted)}, left out here.")
    return " ".join(sentences)


def found(cohort: Cohort) -> str:
    """Give the totals of a method's findings; nothing if they were not searched for."""
    if (counts := cohort.finding_counts) is None:
        return ""
    totals = ", ".join(counted(count, kind.replace("_", " ")) for kind, count in counts.items())
    skipped = sum(case.finding_counts is None for case in cohort.cases.values())
    where = f" in {len(cohort.cases) - skipped} of {len(cohort.cases)} cases" if skipped else ""
    return f"Findings{where}: {totals or 'none'}."


def cautions(evaluation: Evaluation) -> list[str]:
    """Say what shaped the scores without being asked for, and name the cases that are not what they seem."""
    return [*found_settings(evaluation), *warnings(evaluation)]


def warnings(evaluation: Evaluation) -> list[str]:
    """Return those cautions that bear on the figures."""
    return [*_scope(evaluation), *_cases(evaluation)]


def found_settings(evaluation: Evaluation) -> list[str]:
    """Say where the class names came from, if they were not given."""
    file = evaluation.scope.found.get("names")
    return [f"Class names were taken from {file}."] if file else []


def _scope(evaluation: Evaluation) -> Iterator[str]:
    scope = evaluation.scope
    if file := scope.found.get("ignore"):
        yield f"The value to ignore was taken from {file}. It is {scope.ignore}; --ignore 0 scores every voxel."
    for method, count in scope.folds.items():
        folds = f"{count} folds are pooled" if count > 1 else "one fold are scored"
        yield f"The validation cases of {folds}{_whose(evaluation, method)}."
    if scope.left_out:
        total = len(evaluation.cases) + len(scope.left_out)
        yield (
            f"Only cases with predictions are scored: {len(evaluation.cases)} of {total}. "
            f"Left out: {some_of(scope.left_out)}."
        )


def _cases(evaluation: Evaluation) -> Iterator[str]:
    for method, own in evaluation.methods.items():
        groups = {
            "No prediction, so scored as missed": own.missing,
            "Unusable prediction, so scored as missed": [case for case in own.errors if case in own.cases],
            "Failed, so not scored": [case for case in own.errors if case not in own.cases],
            "No truth, so not scored": own.unpaired,
        }
        for name, case in own.cases.items():
            for note in case.notes:
                groups.setdefault(note, []).append(name)
        whose = _whose(evaluation, method)
        yield from (f"{title}{whose}: {some_of(cases)}." for title, cases in groups.items() if cases)
    if any(own.missing for own in evaluation.methods.values()):
        yield "To score only the cases that have predictions, as for one fold, give --only-predicted."


def _whose(evaluation: Evaluation, method: str) -> str:
    return f" ({method})" if len(evaluation.methods) > 1 else ""
